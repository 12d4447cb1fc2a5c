//! The records that are only shown: by `status`, the metrics and the dashboard. Nothing is decided by them.
//!
//! Each is masked when it is made, and can be made again. So one that is damaged is written over, and a failure to write
//! one stops nothing.

use std::collections::BTreeMap;

use carina_core::apply::{Operation, Outcome, Status, Task};
use carina_core::backend::StateLocation;
use carina_core::plan::{Action, Cause, Object, Plan, PlanValue, StateStamp, object};
use carina_core::state::State;
use carina_lang::{Address, S3Config};
use jiff::Timestamp;

use super::{HistoryEntry, StateEdit, state_in};
use crate::forge::IssueNumber;
use crate::masking::mask_value;
use crate::repo::{ObjectId, StackPath};
use crate::stored::Storable;

/// A record of which each stack has at most one, whichever repository asks.
pub trait StackNote: Storable {
    const FOLDER: &str;
}

/// The stacks of the default branch whose records are in one bucket.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StackList {
    pub stacks: Vec<ListedStack>,
    /// They belong to no bucket, so each list has them all.
    pub unusable: Vec<UnusableStack>,
}

/// A stack that can have no records, since its state is not known or is forbidden.
#[derive(Clone, Debug, PartialEq)]
pub struct UnusableStack {
    pub path: StackPath,
    pub problem: String,
}

/// The stacks whose removal waits in a bucket to which no stack of the default branch leads any longer. It lies in the
/// other buckets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Removals {
    pub stacks: Vec<ListedStack>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListedStack {
    pub path: StackPath,
    pub location: StateLocation,
    /// That of its state's bucket, if its `backend` names one.
    pub region: Option<String>,
    /// The stacks whose exports it reads.
    pub reads: Vec<StackPath>,
}

/// What a stack's state has, without the attributes.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// `None` if there is no state.
    pub state: Option<StateStamp>,
    pub resources: Vec<InventoryItem>,
    pub exports: BTreeMap<String, PlanValue>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InventoryItem {
    pub address: Address,
    pub identifier: Option<String>,
    /// What else AWS calls it: its ARN, its name and its `Name` tag.
    pub labels: Vec<String>,
}

/// The last look found drift.
#[derive(Clone, Debug, PartialEq)]
pub struct DriftNote {
    /// `None` if the repository has issues disabled.
    pub issue: Option<IssueNumber>,
    pub since: Timestamp,
    pub resources: Vec<Address>,
    /// Some of it is what an apply leaves as it is.
    pub outlasts_apply: bool,
    /// No command undoes it.
    pub is_plan_only: bool,
}

/// How far a running apply has got.
#[derive(Clone, Debug, PartialEq)]
pub struct ProgressNote {
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// `None` while it is planning.
    pub tasks: Option<usize>,
    pub finished: usize,
    pub running: Vec<RunningTask>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunningTask {
    pub task: Task,
    /// Why AWS has refused it for now, as the end of "waiting for".
    pub delay: Option<String>,
}

/// All that a pull request's comment would show if it had the room. It outlasts the merge.
#[derive(Clone, Debug)]
pub struct FullPlan {
    pub at: Timestamp,
    pub head: ObjectId,
    pub title: String,
    /// Markdown: what the comment has besides the stacks' sections.
    pub overview: String,
    pub stacks: Vec<FullStackPlan>,
}

#[derive(Clone, Debug)]
pub struct FullStackPlan {
    pub path: StackPath,
    /// Markdown: its section but for the changes.
    pub remarks: String,
    /// `None` if it could not be planned.
    pub plan: Option<Plan>,
    /// One for each change, or none.
    pub causes: Vec<Option<Cause>>,
}

impl StackNote for Inventory {
    const FOLDER: &str = "resources";
}

impl StackNote for DriftNote {
    const FOLDER: &str = "drift";
}

impl StackNote for ProgressNote {
    const FOLDER: &str = "progress";
}

impl ListedStack {
    pub fn new(path: StackPath, state: &S3Config) -> Self {
        let location = StateLocation::S3 { bucket: state.bucket.clone(), key: state.key.clone() };
        Self { region: state.region.clone(), ..Self::at(path, location) }
    }

    /// For a stack that is known only from another record.
    pub fn at(path: StackPath, location: StateLocation) -> Self {
        Self { path, location, region: None, reads: Vec::new() }
    }

    pub fn state(&self) -> Option<S3Config> {
        let StateLocation::S3 { bucket, key } = &self.location else { return None };
        Some(state_in(bucket, key, self.region.clone()))
    }
}

impl UnusableStack {
    pub fn without_backend(path: StackPath) -> Self {
        let problem = "its `backend` block has a mistake, or its files do. `carina-bot validate` gives the cause";
        Self { path, problem: problem.to_owned() }
    }
}

impl Inventory {
    /// The whole state is masked as one value, so that a password is also hidden where an export or a name repeats it.
    pub fn of(state: &State) -> Self {
        let rows = state.rows.values().map(|row| {
            let identifier = row.identifier.iter().map(|identifier| PlanValue::String(identifier.to_string()));
            PlanValue::List([PlanValue::Map(object(&row.attributes))].into_iter().chain(identifier).collect())
        });
        let mut all = PlanValue::List(rows.chain([PlanValue::Map(object(&state.exports))]).collect());
        mask_value("", &mut all);
        let mut masked = if let PlanValue::List(masked) = all { masked } else { Vec::new() };
        let exports = if let Some(PlanValue::Map(exports)) = masked.pop() { exports } else { Object::new() };
        let item = |(address, row): (&Address, PlanValue)| {
            let PlanValue::List(parts) = row else { return None };
            let PlanValue::Map(attributes) = parts.first()? else { return None };
            let identifier = parts.get(1).and_then(text);
            let mut labels = labels_in(attributes);
            labels.retain(|label| Some(label) != identifier.as_ref());
            Some(InventoryItem { address: address.clone(), identifier, labels })
        };
        Self {
            state: Some(StateStamp { lineage: state.lineage.clone(), serial: state.serial }),
            resources: state.rows.keys().zip(masked).filter_map(item).collect(),
            exports,
        }
    }

    /// What these applies have left, for a stack that has no inventory yet. They are given newest first.
    pub fn from_history(entries: &[HistoryEntry]) -> Self {
        let mut resources: BTreeMap<Address, Option<String>> = BTreeMap::new();
        let mut exports = BTreeMap::new();
        for entry in entries.iter().rev() {
            for (name, export) in entry.plan.changed_exports().filter(|_| entry.status <= Status::Partial) {
                exports.insert(name.clone(), export.after.clone());
            }
            for edit in StateEdit::all_in(&entry.plan) {
                match edit {
                    StateEdit::Imported { address, identifier } => _ = resources.insert(address, identifier),
                    StateEdit::Forgotten { address, .. } => _ = resources.remove(&address),
                    StateEdit::Moved { address, from } => {
                        let identifier = resources.remove(&Address { name: from, ty: address.ty.clone() });
                        resources.insert(address, identifier.flatten());
                    }
                }
            }
            let done = entry.tasks.iter().filter(|one| matches!(one.outcome, Outcome::Done | Outcome::Partial { .. }));
            for record in done {
                let (address, identifier) = (&record.task.address, &record.identifier);
                match record.task.operation {
                    Operation::Create | Operation::Update => _ = resources.insert(address.clone(), identifier.clone()),
                    // A replacement may delete the old object after it has made the new one.
                    Operation::Delete if resources.get(address).is_some_and(|kept| kept != identifier) => {}
                    Operation::Delete => _ = resources.remove(address),
                    Operation::Read | Operation::Wait => {}
                }
            }
            let is_deleted = |action: &Action| matches!(action, Action::Delete { .. } | Action::Forget | Action::Read);
            for change in entry.plan.changes.iter().filter(|change| !is_deleted(&change.action)) {
                if let Some(known @ None) = resources.get_mut(&change.address) {
                    *known = change.identifier.as_ref().map(ToString::to_string);
                }
            }
        }
        Self {
            state: None,
            resources: Vec::from_iter(resources.into_iter().map(|(address, identifier)| InventoryItem {
                address,
                identifier,
                labels: Vec::new(),
            })),
            exports: exports.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        }
    }

    /// This one, or `stored` if that is of the same state or a later one. Two jobs may read in one order and write in the other.
    pub fn unless_behind(&self, stored: Option<Self>) -> Self {
        let is_as_new = |stored: &Self| {
            let stamps = self.state.as_ref().zip(stored.state.as_ref());
            stamps.is_some_and(|(own, other)| own.lineage == other.lineage && own.serial <= other.serial)
        };
        stored.filter(is_as_new).unwrap_or_else(|| self.clone())
    }
}

impl InventoryItem {
    /// `text` is in lower case.
    pub fn mentions(&self, text: &str) -> bool {
        let address = self.address.to_string();
        [&address].into_iter().chain(&self.identifier).chain(&self.labels).any(|own| own.to_lowercase().contains(text))
    }
}

fn labels_in(attributes: &Object) -> Vec<String> {
    let name_tag = match attributes.get("tags") {
        Some(PlanValue::Map(tags)) => tags.get("Name"),
        _ => None,
    };
    [attributes.get("arn"), attributes.get("name"), name_tag].into_iter().flatten().filter_map(text).collect()
}

fn text(value: &PlanValue) -> Option<String> {
    if let PlanValue::String(text) = value { Some(text.clone()) } else { None }
}
