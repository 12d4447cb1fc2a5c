//! Finds a delete and a create that probably mean one resource, renamed or moved to another stack.

use std::collections::HashMap;

use carina_core::plan::{Action, Change, DeleteReason, Object, Plan};
use carina_lang::Address;
use carina_schema::{Catalog, TypeName};

use crate::review::{Lookalike, Review};

/// A value that more orphans than this share tells none of them apart.
const MAX_CANDIDATES: usize = 16;

/// A stack's position in the review, and a change's in its plan.
type Place = (usize, usize);

pub(in crate::review) fn find(review: &mut Review, catalog: &Catalog) {
    let plans =
        review.stacks.iter().enumerate().filter_map(|(at, stack)| Some((at, &stack.outcome.as_ref().ok()?.exact)));
    for ((stack, change), (other, address)) in lookalikes(plans, catalog) {
        let other = (other != stack).then(|| review.stacks[other].affected.path.clone());
        if let Ok(annotated) = &mut review.stacks[stack].outcome {
            annotated.notes[change].lookalike = Some(Lookalike { stack: other, address });
        }
    }
}

/// Each such delete, with the stack and the address of its create.
pub fn lookalikes<'a>(
    plans: impl Iterator<Item = (usize, &'a Plan)> + Clone,
    catalog: &Catalog,
) -> Vec<(Place, (usize, Address))> {
    let changes = || {
        plans
            .clone()
            .flat_map(|(stack, plan)| plan.changes.iter().enumerate().map(move |(at, change)| ((stack, at), change)))
    };
    let mut orphans_by_value: HashMap<Feature, Vec<(Place, &Change)>> = HashMap::new();
    for (place, orphan) in
        changes().filter(|(_, change)| change.action == Action::Delete { reason: DeleteReason::Orphan })
    {
        for feature in features(orphan, orphan.before.as_ref()) {
            orphans_by_value.entry(feature).or_default().push((place, orphan));
        }
    }
    if orphans_by_value.is_empty() {
        return Vec::new();
    }

    let mut claims: HashMap<Place, Vec<_>> = HashMap::new();
    for ((stack, _), create) in changes().filter(|(_, change)| change.action == Action::Create { vanished: false }) {
        let sharing = features(create, create.after.as_ref()).filter_map(|feature| orphans_by_value.get(&feature));
        let candidates = sharing.min_by_key(|orphans| orphans.len()).filter(|orphans| orphans.len() <= MAX_CANDIDATES);
        let mut matching = candidates.into_iter().flatten().filter(|(_, orphan)| could_be_one(orphan, create, catalog));
        if let (Some((place, _)), None) = (matching.next(), matching.next()) {
            claims.entry(*place).or_default().push((stack, create.address.clone()));
        }
    }
    claims
        .into_iter()
        .filter(|(_, creates)| creates.len() == 1)
        .map(|(place, mut one)| (place, one.remove(0)))
        .collect()
}

type Feature<'a> = (&'a TypeName, &'a str, String);

fn features<'a>(change: &'a Change, object: Option<&'a Object>) -> impl Iterator<Item = Feature<'a>> {
    let fields = object.into_iter().flatten();
    fields.filter_map(|(name, value)| Some((&change.address.ty, name.as_str(), serde_json::to_string(value).ok()?)))
}

/// At least half of what is written agrees, and nothing differs that would force a replacement anyway.
fn could_be_one(orphan: &Change, create: &Change, catalog: &Catalog) -> bool {
    let (Some(before), Some(after), Some(schema)) = (&orphan.before, &create.after, catalog.get(&create.address.ty))
    else {
        return false;
    };
    let known = after.iter().filter(|(_, value)| value.unknowns().is_empty());
    let (same, different): (Vec<_>, Vec<_>) = known.partition(|(name, value)| before.get(*name) == Some(value));
    orphan.target == create.target
        && same.len() >= different.len()
        && !different.iter().any(|(name, _)| schema.create_only.cursor().field(name).is_covered())
}
