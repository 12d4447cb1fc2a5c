//! Compares with what was last written: what has changed in the cloud since, and what a value was before AWS respelt it.

use carina_lang::Step;
use carina_schema::{Attributes, Data, ResourceType, Shape};

use super::merge::Merger;
use super::place::{Past, Place};
use super::{Comparison, KeyPath, Sibling, data_at, overlap};
use crate::digest::holds_digest;
use crate::plan::{AttrDiff, PlanValue};
use crate::secrets::SecretHasher;
use crate::state::ResourceState;

/// Compares the cloud with what was last written, as if the files had not been edited since. Where state does not say
/// what that was, its last read stands in.
pub(crate) fn mark_drift(
    diffs: &mut [AttrDiff],
    ty: &ResourceType,
    current: &Attributes,
    row: &ResourceState,
    siblings: &[Sibling],
    hasher: SecretHasher,
) {
    let paths = Vec::from_iter(diffs.iter().map(keys));
    let differs = |name: &String| paths.iter().any(|path| path.first() == Some(name));
    // Comparing a secret is slow, so one that does not matter here is left out.
    let written = row.last_write.written.iter().filter(|(name, value)| differs(name) || !holds_digest(value));
    let read = row.attributes.iter().filter(|(name, _)| differs(name));
    let last: Attributes = read.chain(written).map(|(name, value)| (name.clone(), value.clone())).collect();
    let drifted = compare_with_last(ty, &last, current, row, siblings, hasher).changed;
    for (diff, path) in diffs.iter_mut().zip(&paths) {
        diff.undoes_drift = drifted.iter().any(|other| overlap(path, other));
    }
}

/// Only the attributes of `last` count.
pub(crate) fn compare_with_last(
    ty: &ResourceType,
    last: &Attributes,
    current: &Attributes,
    row: &ResourceState,
    siblings: &[Sibling],
    hasher: SecretHasher,
) -> Comparison {
    let mut comparison = Merger { ty, hasher, row, siblings }.resource(last, current);
    for paths in [&mut comparison.changed, &mut comparison.drifted] {
        // An update of ours that ended in doubt may be what changed it.
        paths.retain(|path| last.contains_key(&path[0]) && !row.last_write.attempted.contains_key(&path[0]));
    }
    comparison
}

/// The elements of the list `name` that none of `known` stands for.
pub(crate) fn added_elements(
    ty: &ResourceType,
    name: &str,
    known: &[&Data],
    current: &Attributes,
    row: &ResourceState,
    hasher: SecretHasher,
) -> Vec<Data> {
    let list = Place::root(ty).field(Some(ty.root()), name);
    let (Shape::List(shape), Some(Data::List(elements))) = (list.shape, current.get(name)) else { return Vec::new() };
    let (merger, at) = (Merger { ty, hasher, row, siblings: &[] }, list.element(&shape.element));
    let is_known = |element: &Data| known.iter().any(|one| merger.value(at, one, element, Past::NONE).is_same());
    elements.iter().filter(|element| !is_known(element)).cloned().collect()
}

/// A revision cannot be edited, so whatever else a read shows of it is AWS's own order and additions. Without those, a new
/// image is one line.
pub(crate) fn show_as_last_written(diffs: &mut [AttrDiff], row: &ResourceState) {
    for diff in diffs.iter_mut().filter(|diff| !diff.undoes_drift && matches!(diff.before, Some(PlanValue::List(_)))) {
        if let Some(written) = data_at(&row.last_write.written, &keys(diff)).filter(|written| !holds_digest(written)) {
            diff.before = Some(written.into());
        }
    }
}

fn keys(diff: &AttrDiff) -> KeyPath {
    let key = |step: &Step| if let Step::Key(key) = step { Some(key.clone()) } else { None };
    diff.path.0.iter().map_while(key).collect()
}
