//! What an apply changes in state without calling the cloud.
//!
//! A `moved` block renames a row, a `removed` block drops one, and an import or a changed directive is only written
//! down.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use carina_lang::{Facts, Fields, Reason, Resource, ResourceId, Step, Unknown, UpstreamId, Value};
use carina_schema::Attributes;

use super::record::expose;
use crate::diff::{Lesson, hash_last_write, omitted, restore};
use crate::plan::Change;
use crate::planner::desired::DesiredState;
use crate::planner::resending::ignored_paths;
use crate::planner::{Decision, Deletion, ExecutablePlan, Existing, FinalNames, PlannedAction};
use crate::secrets::{Agreement, Digests, SecretHasher, mark_secrets};
use crate::state::journal::Entry;
use crate::state::{LastWrite, ResourceState, State};

/// Moves, imports, what is forgotten, retained or has vanished, and fresh readings of what stays as it is.
pub(super) fn opening_entries(executable: &ExecutablePlan, stored: &State, digests: &Digests) -> Vec<Entry> {
    let matching = &executable.matching;
    let mut rows = matching.state.rows.clone();
    rows.retain(|address, _| !matching.forgotten.contains(address));
    for address in &executable.vanished {
        if let Some(row) = rows.get_mut(address) {
            *row = row.identifier.as_ref().map_or_else(|| Arc::clone(row), |gone| Arc::new(row.without(gone)));
        }
    }
    for (index, decision) in executable.decisions.iter().enumerate() {
        let Some(existing) = &decision.existing else { continue };
        let address = &matching.addresses[index];
        let hasher = digests.for_row(address);
        let row = match decision.action {
            PlannedAction::Keep => unchanged_row(executable, ResourceId(index), &decision.desired, existing, hasher),
            // An import that is about to change: it is ours from here on, whatever becomes of the change.
            _ if existing.row.attributes.is_empty() => ResourceState {
                attributes: hasher.hash_all(&mark_secrets(
                    &existing.current,
                    &decision.desired,
                    &Attributes::new(),
                    Agreement::Unsure,
                )),
                directives: executable.row(ResourceId(index), &DesiredState::default()).directives,
                ..(*existing.row).clone()
            },
            // It must hold although the change that comes with it may fail.
            _ => {
                let mut row = (*existing.row).clone();
                row.directives.retain |= executable.config.resources[index].directives.retain;
                row
            }
        };
        let deposed = rows.get(address).map(|row| row.deposed.clone()).unwrap_or_default();
        rows.insert(address.clone(), Arc::new(ResourceState { deposed, ..row }));
    }
    for Deletion { address, identifier, .. } in &executable.retained {
        if let Some(row) = rows.get_mut(address) {
            *row = Arc::new(row.without(identifier));
        }
    }
    let dropped = stored.rows.keys().filter(|address| !rows.contains_key(*address));
    let mut entries: Vec<Entry> =
        dropped.map(|address| Entry::Row { address: address.clone(), row: Arc::default() }).collect();
    let changed = rows.into_iter().filter(|(address, row)| stored.rows.get(address) != Some(row));
    entries.extend(changed.map(|(address, row)| Entry::Row { address, row }));
    entries
}

/// Drops the old object of each retained replacement, once all else is built. Until then it is deposed, so that a revert
/// can take it back.
pub(super) fn closing_entries(executable: &ExecutablePlan, state: &State) -> Vec<Entry> {
    let entry = |change: &Change| {
        let (row, old) = (state.rows.get(&change.address)?, change.identifier.as_ref()?);
        let is_deposed = row.deposed.iter().any(|one| one.identifier == *old);
        is_deposed.then(|| Entry::Row { address: change.address.clone(), row: Arc::new(row.without(old)) })
    };
    executable.plan.changes.iter().filter(|change| change.retained).filter_map(entry).collect()
}

/// The row of a resource that already is what `desired` says.
pub(super) fn unchanged_row(
    executable: &ExecutablePlan,
    id: ResourceId,
    desired: &Fields,
    existing: &Existing,
    hasher: SecretHasher,
) -> ResourceState {
    let Existing { row, observed, current, .. } = existing;
    let mut name_overrides = row.name_overrides.clone();
    name_overrides.retain(
        |attribute, name| matches!(desired.get(attribute), Some(Value::String(now)) if now == name.temporary()),
    );
    let gaps =
        |observed: &Arc<Attributes>| omitted(&executable.config.resources[id.0].schema, &expose(desired), observed);
    ResourceState {
        identifier: row.identifier.clone(),
        creation: row.creation.clone(),
        attributes: hasher.hash_all(&mark_secrets(current, desired, &row.attributes, Agreement::InSync)),
        last_write: last_write(&executable.config.resources[id.0], desired, existing, hasher),
        never_read: row.never_read && observed.is_none(),
        protected: row.protected,
        partial_read: row.partial_read.clone().filter(|_| observed.is_none()),
        unreported: observed.iter().flat_map(gaps).map(|(path, _)| path).collect(),
        ..executable.row(id, &DesiredState { fields: desired.clone(), name_overrides })
    }
}

/// What is written now counts as written from here on, and today's read as its first. So a row that had no memory
/// gets one.
fn last_write(resource: &Resource, desired: &Fields, existing: &Existing, hasher: SecretHasher) -> LastWrite {
    let Existing { row, siblings, drifted, .. } = existing;
    let old = &row.last_write;
    let is_current = || !old.unread && old.attempted.is_empty() && old.written == hasher.hash_all(desired);
    let learnt = match &existing.observed {
        Some(observed) if !is_current() => {
            let (ty, sent) = (&*resource.schema, expose(desired));
            let lesson = Lesson { ty, sent: &sent, read: &restore(ty, observed, row), siblings };
            &lesson.learn(old, &[drifted.as_slice(), &ignored_paths(resource)].concat())
        }
        _ => old,
    };
    hash_last_write(learnt, desired, &row.attributes, hasher)
}

/// The exports as things now stand, and the names of those that have no value. If there are any, all keep their old
/// values: a new network's ID beside an old subnet's would be true of nothing.
pub(crate) fn exports(
    executable: &ExecutablePlan,
    actual: &dyn Fn(ResourceId) -> Option<Arc<Decision>>,
    saved: &Attributes,
) -> (Attributes, Vec<String>) {
    let (mut exports, mut unresolved) = (Attributes::new(), Vec::new());
    let (facts, planned) = (Accomplished { executable, actual }, |id: ResourceId| executable.decisions.get(id.0));
    for export in &executable.config.exports {
        let value =
            export.value.resolve(&FinalNames { facts: &facts, config: &executable.config, planned: &planned }).ok();
        if value.as_ref().is_some_and(Value::holds_secret) {
            continue;
        }
        match value.and_then(|value| value.expose().ok()) {
            Some(known) => drop(exports.insert(export.name.clone(), known)),
            None => unresolved.push(export.name.clone()),
        }
    }
    (if unresolved.is_empty() { exports } else { saved.clone() }, unresolved)
}

/// The resources that the exports with no value refer to.
pub(super) fn awaited_by_exports(
    executable: &ExecutablePlan,
    actual: &dyn Fn(ResourceId) -> Option<Arc<Decision>>,
) -> BTreeSet<ResourceId> {
    let mut awaited = BTreeSet::new();
    for export in &executable.config.exports {
        let asked = RefCell::new(Vec::new());
        let noting = |id| {
            asked.borrow_mut().push(id);
            actual(id)
        };
        if !export
            .value
            .resolve(&Accomplished { executable, actual: &noting })
            .is_ok_and(|value| value.find_unknown().is_none())
        {
            awaited.extend(asked.take());
        }
    }
    awaited
}

/// Other stacks must not be told of a value that was only planned.
struct Accomplished<'a> {
    executable: &'a ExecutablePlan,
    actual: &'a dyn Fn(ResourceId) -> Option<Arc<Decision>>,
}

impl Facts for Accomplished<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let declared = &self.executable.config.resources[resource.0];
        match ((self.actual)(resource), &self.executable.decisions[resource.0]) {
            (Some(actual), _) => actual.lookup(declared, path),
            (None, planned) if !planned.action.acts() => planned.lookup(declared, path),
            (None, _) => {
                Some(Value::Unknown(Unknown::new(Reason::AfterApply { reference: declared.address.name.to_string() })))
            }
        }
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.executable.context.exports(upstream)
    }
}
