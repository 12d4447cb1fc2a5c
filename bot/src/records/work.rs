//! What an apply did, as its result and its history tell it.

use std::collections::HashMap;

use carina_core::apply::{ApplyReport, Operation, Outcome, Status, Task, TaskResult};
use carina_core::plan::{AttrDiff, Change, Plan, Planned};
use carina_lang::{Address, AttrPath};
use serde::{Deserialize, Serialize};

use crate::review::{mask_value, stored_otherwise};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub steps: Vec<Step>,
    /// The values that Unknowns took, masked.
    pub filled: Vec<Filled>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub task: Task,
    pub outcome: Outcome,
    pub identifier: Option<String>,
    /// Masked. `before` is what was sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stored_otherwise: Vec<AttrDiff>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filled {
    pub resource: String,
    pub path: AttrPath,
    pub value: Planned,
}

impl Work {
    /// `plans` say which values were not known: the fresh one, and those that were reviewed.
    pub fn of(settled: &[TaskResult], report: &ApplyReport, plans: &[&Plan]) -> Self {
        // What an interruption left undone is for the run that resumes to tell.
        let is_done = |result: &&TaskResult| matches!(result.outcome, Outcome::Done | Outcome::Partial { .. });
        let is_told = |result: &&TaskResult| report.status != Status::Interrupted || is_done(result);
        let mut changes: HashMap<&Address, Vec<&Change>> = HashMap::new();
        for change in plans.iter().flat_map(|plan| &plan.changes) {
            changes.entry(&change.address).or_default().push(change);
        }
        let mut work = Self::default();
        for result in settled.iter().filter(is_done).chain(report.results.iter().filter(is_told)) {
            let identifier = result.identifier.as_ref().map(ToString::to_string);
            work.steps.push(Step {
                task: result.task.clone(),
                outcome: result.outcome.clone(),
                identifier,
                stored_otherwise: stored_otherwise(result),
            });
            work.filled.extend(filled(result, changes.get(&result.task.address).map_or(&[], Vec::as_slice)));
        }
        work
    }

    pub fn add(&mut self, more: &Self) {
        self.steps.extend(more.steps.iter().cloned());
        self.filled.extend(more.filled.iter().cloned());
    }

    pub fn created(&self) -> impl Iterator<Item = &Address> {
        let is_create = |step: &&Step| {
            step.task.operation == Operation::Create && matches!(step.outcome, Outcome::Done | Outcome::Partial { .. })
        };
        self.steps.iter().filter(is_create).map(|step| &step.task.address)
    }
}

fn filled(result: &TaskResult, changes: &[&Change]) -> Vec<Filled> {
    let is_write = matches!(result.task.operation, Operation::Create | Operation::Update);
    let Some(mut now) = result.attributes.clone().filter(|_| is_write).map(Planned::Map) else { return Vec::new() };
    mask_value("", &mut now);
    let mut found: Vec<Filled> = Vec::new();
    for (path, _) in changes.iter().flat_map(|change| change.unknowns()) {
        if let Some(value) = now.at(&path.0).filter(|_| found.iter().all(|other| other.path != path)) {
            found.push(Filled { resource: result.task.address.name.clone(), value: value.clone(), path });
        }
    }
    found
}
