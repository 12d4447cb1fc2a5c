//! What a run's applies did, for its outputs. It is gathered as they end, so a run that fails later still tells it.

use std::collections::{BTreeMap, HashSet};

use carina_core::apply::{Operation, Task};

use crate::records::{PendingApply, Trigger};
use crate::render::ResultKind;
use crate::repo::StackPath;

#[derive(Default)]
pub(super) struct Applied {
    results: BTreeMap<(StackPath, Trigger), ResultKind>,
    /// Merges that were applied together each have all of the stack's tasks.
    done: HashSet<(StackPath, Task, Option<String>)>,
}

impl Applied {
    pub fn add(&mut self, pending: &PendingApply) {
        let PendingApply { path, trigger, state, work, posted, .. } = pending;
        self.results.extend(ResultKind::of(state).map(|kind| ((path.clone(), trigger.clone()), kind)));
        // What is posted already was done by another run.
        let tasks = work.tasks.iter().filter(|record| posted.is_none() && record.is_done());
        self.done.extend(tasks.map(|record| (path.clone(), record.task.clone(), record.identifier.clone())));
    }

    /// The lists are JSON, which is one line whatever a folder is called.
    pub fn outputs(&self) -> [(&'static str, String); 6] {
        let mut worst = BTreeMap::new();
        for ((path, _), kind) in &self.results {
            worst.entry(path).and_modify(|known: &mut ResultKind| *known = (*known).max(*kind)).or_insert(*kind);
        }
        let stacks = |wanted| {
            let paths = worst.iter().filter(|(_, kind)| **kind == wanted).map(|(path, _)| path.as_str());
            serde_json::Value::from_iter(paths).to_string()
        };
        let count = |operation| self.done.iter().filter(|(_, task, _)| task.operation == operation).count().to_string();
        [
            ("applied-stacks", stacks(ResultKind::Applied)),
            ("waiting-stacks", stacks(ResultKind::Waiting)),
            ("failed-stacks", stacks(ResultKind::Failed)),
            ("created", count(Operation::Create)),
            ("updated", count(Operation::Update)),
            ("deleted", count(Operation::Delete)),
        ]
    }
}
