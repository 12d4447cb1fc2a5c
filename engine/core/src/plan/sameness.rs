//! Whether two plans of one stack say the same, and where they differ.

use std::collections::{BTreeMap, BTreeSet};

use super::{AttrDiff, Plan};

/// The resources and exports in which a plan differs from an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanDelta {
    pub added: Vec<String>,
    pub altered: Vec<String>,
    pub dropped: Vec<String>,
}

impl PlanDelta {
    /// No plan is taken as an empty one.
    pub fn between(earlier: Option<&Plan>, now: Option<&Plan>) -> Self {
        let (earlier, now) = (earlier.map(content).unwrap_or_default(), now.map(content).unwrap_or_default());
        let mut delta = Self::default();
        for name in earlier.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            match (earlier.get(name), now.get(name)) {
                (None, _) => delta.added.push(name.clone()),
                (_, None) => delta.dropped.push(name.clone()),
                (before, after) if before != after => delta.altered.push(name.clone()),
                _ => {}
            }
        }
        delta
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Source lines do not count. What an Unknown waits for does, since it decides the value.
pub fn same_plan(one: &Plan, other: &Plan) -> bool {
    one.location == other.location && content(one) == content(other)
}

fn content(plan: &Plan) -> BTreeMap<String, Vec<serde_json::Value>> {
    let diffs = |diffs: &[AttrDiff]| -> Vec<_> {
        diffs.iter().map(|diff| serde_json::json!([diff.path, diff.before, diff.after])).collect()
    };
    let mut content: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in &plan.changes {
        content.entry(change.address.to_string()).or_default().push(serde_json::json!([
            change.action,
            change.target,
            change.identifier,
            change.creation,
            change.moved_from,
            change.imported,
            change.taken_back,
            change.after,
            diffs(&change.diffs),
            diffs(&change.directives),
        ]));
        if change.retained {
            content.entry(change.address.to_string()).or_default().push("retained".into());
        }
    }
    for (name, export) in plan.changed_exports() {
        content.insert(format!("exports.{name}"), vec![serde_json::json!(export.after)]);
    }
    content
}
