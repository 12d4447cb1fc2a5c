//! Tells which of a plan's differences overwrite a change that was made in the cloud.

use carina_lang::Step;
use carina_schema::{Attributes, ResourceType};

use super::merge::Merger;
use super::{Sibling, overlap};
use crate::digest::holds_digest;
use crate::plan::AttrDiff;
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
    let keys = |diff: &AttrDiff| {
        let key = |step: &Step| if let Step::Key(key) = step { Some(key.clone()) } else { None };
        Vec::from_iter(diff.path.0.iter().map_while(key))
    };
    let paths = Vec::from_iter(diffs.iter().map(keys));
    let differs = |name: &String| paths.iter().any(|path| path.first() == Some(name));
    // Comparing a secret is slow, so one that does not matter here is left out.
    let written = row.last_write.written.iter().filter(|(name, value)| differs(name) || !holds_digest(value));
    let read = row.attributes.iter().filter(|(name, _)| differs(name));
    let last: Attributes = read.chain(written).map(|(name, value)| (name.clone(), value.clone())).collect();
    let mut drifted = Merger { ty, hasher, row, siblings }.resource(&last, current).changed;
    // An update of ours that ended in doubt may be what changed it.
    drifted.retain(|path| last.contains_key(&path[0]) && !row.last_write.attempted.contains_key(&path[0]));
    for (diff, path) in diffs.iter_mut().zip(&paths) {
        diff.undoes_drift = drifted.iter().any(|other| overlap(path, other));
    }
}
