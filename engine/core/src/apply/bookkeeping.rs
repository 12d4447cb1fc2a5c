//! What an apply changes in state without calling the cloud.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use carina_lang::{Facts, Fields, Reason, Resource, ResourceId, Step, Unknown, UpstreamId, Value};
use carina_schema::Attributes;

use super::conclusion::expose;
use crate::diff::{Lesson, omitted, restore, seal_last_write};
use crate::plan::resending::ignored_paths;
use crate::plan::wanted::Wanted;
use crate::plan::{Decision, Existing, Prepared, Verdict};
use crate::secrets::{Agreement, Digests, Sealer, mark};
use crate::state::journal::Entry;
use crate::state::{LastWrite, Row, State};

/// Moves, imports, forgotten and vanished rows, and fresh readings of what stays as it is.
pub(super) fn opening_entries(prepared: &Prepared, stored: &State, digests: &Digests) -> Vec<Entry> {
    let matching = &prepared.matching;
    let mut rows = matching.state.rows.clone();
    rows.retain(|address, _| !matching.forgotten.contains(address));
    for address in &prepared.vanished {
        if let Some(row) = rows.get_mut(address) {
            *row = row.identifier.as_ref().map_or_else(|| Arc::clone(row), |gone| Arc::new(row.without(gone)));
        }
    }
    for (index, decision) in prepared.decisions.iter().enumerate() {
        let Some(existing) = &decision.existing else { continue };
        let address = &matching.addresses[index];
        let sealer = digests.for_row(address);
        let row = match decision.verdict {
            Verdict::Keep => unchanged_row(prepared, ResourceId(index), &decision.written, existing, sealer),
            // An import that is about to change: it is ours from here on, whatever becomes of the change.
            _ if existing.row.attributes.is_empty() => Row {
                attributes: sealer.seal_all(&mark(
                    &existing.current,
                    &decision.written,
                    &Attributes::new(),
                    Agreement::Unsure,
                )),
                directives: prepared.row(ResourceId(index), &Wanted::default()).directives,
                ..(*existing.row).clone()
            },
            _ => (*existing.row).clone(),
        };
        let deposed = rows.get(address).map(|row| row.deposed.clone()).unwrap_or_default();
        rows.insert(address.clone(), Arc::new(Row { deposed, ..row }));
    }
    let dropped = stored.rows.keys().filter(|address| !rows.contains_key(*address));
    let mut entries: Vec<Entry> =
        dropped.map(|address| Entry::Row { address: address.clone(), row: Arc::default() }).collect();
    let changed = rows.into_iter().filter(|(address, row)| stored.rows.get(address) != Some(row));
    entries.extend(changed.map(|(address, row)| Entry::Row { address, row }));
    entries
}

/// The row of a resource that already is what `written` says.
pub(super) fn unchanged_row(
    prepared: &Prepared,
    id: ResourceId,
    written: &Fields,
    existing: &Existing,
    sealer: Sealer,
) -> Row {
    let Existing { row, observed, current, .. } = existing;
    let mut name_overrides = row.name_overrides.clone();
    name_overrides.retain(
        |attribute, name| matches!(written.get(attribute), Some(Value::String(now)) if now == name.temporary()),
    );
    let gaps =
        |observed: &Arc<Attributes>| omitted(&prepared.config.resources[id.0].schema, &expose(written), observed);
    Row {
        identifier: row.identifier.clone(),
        attributes: sealer.seal_all(&mark(current, written, &row.attributes, Agreement::InSync)),
        last_write: last_write(&prepared.config.resources[id.0], written, existing, sealer),
        never_read: row.never_read && observed.is_none(),
        protected: row.protected,
        partial_read: row.partial_read.clone().filter(|_| observed.is_none()),
        unreported: observed.iter().flat_map(gaps).map(|(path, _)| path).collect(),
        ..prepared.row(id, &Wanted { written: written.clone(), name_overrides })
    }
}

/// What is written now counts as written from here on, and today's read as its first. So a row that had no memory
/// gets one.
fn last_write(resource: &Resource, written: &Fields, existing: &Existing, sealer: Sealer) -> LastWrite {
    let Existing { row, siblings, drifted, .. } = existing;
    let old = &row.last_write;
    let is_current = || !old.unread && old.attempted.is_empty() && old.written == sealer.seal_all(written);
    let learnt = match &existing.observed {
        Some(observed) if !is_current() => {
            let (ty, sent) = (&*resource.schema, expose(written));
            let lesson = Lesson { ty, sent: &sent, read: &restore(ty, observed, row), siblings };
            &lesson.learn(old, &[drifted.as_slice(), &ignored_paths(resource)].concat())
        }
        _ => old,
    };
    seal_last_write(learnt, written, &row.attributes, sealer)
}

/// The exports as things now stand, and the names of those that have no value and keep their old one.
pub(crate) fn exports(
    prepared: &Prepared,
    actual: &dyn Fn(ResourceId) -> Option<Arc<Decision>>,
    saved: &Attributes,
) -> (Attributes, Vec<String>) {
    let (mut exports, mut unresolved) = (Attributes::new(), Vec::new());
    for export in &prepared.config.exports {
        let value = export.value.resolve(&Accomplished { prepared, actual }).ok();
        if value.as_ref().is_some_and(Value::holds_secret) {
            continue;
        }
        let known = value.and_then(|value| value.expose().ok());
        unresolved.extend(known.is_none().then(|| export.name.clone()));
        exports.extend(known.or_else(|| saved.get(&export.name).cloned()).map(|data| (export.name.clone(), data)));
    }
    (exports, unresolved)
}

/// The resources that the exports with no value refer to.
pub(super) fn awaited_by_exports(
    prepared: &Prepared,
    actual: &dyn Fn(ResourceId) -> Option<Arc<Decision>>,
) -> BTreeSet<ResourceId> {
    let mut awaited = BTreeSet::new();
    for export in &prepared.config.exports {
        let asked = RefCell::new(Vec::new());
        let noting = |id| {
            asked.borrow_mut().push(id);
            actual(id)
        };
        if !export
            .value
            .resolve(&Accomplished { prepared, actual: &noting })
            .is_ok_and(|value| value.find_unknown().is_none())
        {
            awaited.extend(asked.take());
        }
    }
    awaited
}

/// Other stacks must not be told of a value that was only planned.
struct Accomplished<'a> {
    prepared: &'a Prepared,
    actual: &'a dyn Fn(ResourceId) -> Option<Arc<Decision>>,
}

impl Facts for Accomplished<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let declared = &self.prepared.config.resources[resource.0];
        match ((self.actual)(resource), &self.prepared.decisions[resource.0]) {
            (Some(actual), _) => actual.lookup(declared, path),
            (None, planned) if !planned.verdict.acts() => planned.lookup(declared, path),
            (None, _) => {
                Some(Value::Unknown(Unknown::new(Reason::AfterApply { reference: declared.address.name.clone() })))
            }
        }
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.prepared.around.exports(upstream)
    }
}
