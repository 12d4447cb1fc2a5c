//! Uses authorizations up.
//!
//! An apply that fails half way leaves its authorizations in place, for what is left. What it has done is taken out of
//! them, and so is what its plan no longer had. Otherwise a resource that was created, and later removed on purpose,
//! could be created again on the strength of the first review.

use std::collections::{HashMap, HashSet};

use carina_core::apply::{Operation, Outcome, TaskResult};
use carina_core::plan::{Action, Change, DeleteReason, Plan, ReplaceOrder, ReplaceRequest};
use carina_lang::Address;

/// What an apply set out to do, and how far it got.
pub struct Spending<'a> {
    plan: &'a Plan,
    planned: HashMap<&'a Address, Vec<&'a Change>>,
    done: HashSet<(&'a Address, Operation)>,
}

impl<'a> Spending<'a> {
    /// `plan` is the first of the apply. With no `results`, only what that plan lacks is taken out.
    pub fn new(plan: &'a Plan, results: &'a [TaskResult]) -> Self {
        let mut planned: HashMap<_, Vec<_>> = HashMap::new();
        for change in &plan.changes {
            planned.entry(&change.address).or_default().push(change);
        }
        let task = |result: &'a TaskResult| (&result.task.address, result.task.operation);
        let is_done = |result: &&TaskResult| matches!(result.outcome, Outcome::Done | Outcome::Partial { .. });
        let mut done: HashSet<_> = results.iter().filter(is_done).map(task).collect();
        // One address can have several objects to delete. The next plan tells which of them are gone.
        let put_off = plan.put_off.iter().map(|one| (&one.address, Operation::Delete));
        for left in results.iter().filter(|result| !is_done(result)).map(task).chain(put_off) {
            done.remove(&left);
        }
        Self { plan, planned, done }
    }

    /// Cuts an authorized plan down to what is left to do, and says whether that took anything out.
    pub fn trim(&self, authorized: &mut Plan) -> bool {
        let mut has_changed = false;
        authorized.changes.retain_mut(|seen| {
            let left = self.left_of(seen);
            has_changed |= left.as_ref() != Some(&seen.action);
            left.map(|action| seen.action = action).is_some()
        });
        has_changed
    }

    /// Drops each `--replace` whose new object has been made.
    pub fn trim_requests(&self, requests: &mut Vec<ReplaceRequest>) {
        let created = Vec::from_iter(self.done.iter().filter(|(_, operation)| *operation == Operation::Create));
        requests.retain(|request| !created.iter().any(|(address, _)| address.is_called(&request.address)));
    }

    fn left_of(&self, seen: &Change) -> Option<Action> {
        let is_done = |operation| self.done.contains(&(&seen.address, operation));
        let planned = self.planned.get(&seen.address).map_or(&[][..], Vec::as_slice);
        // The first plan says nothing yet of the instances of a loop whose size it does not know.
        let is_open = self.plan.loops.iter().any(|pending| seen.address.name.is_instance_of(&pending.name));
        let writes = is_open || planned.iter().any(|change| !matches!(change.action, Action::Delete { .. }));
        let deletes = !is_done(Operation::Delete)
            && (is_open || planned.iter().any(|change| change.destroys() && change.is_to_same_object(seen)));
        let is_left = match (&seen.placeholder_for_loop, &seen.action) {
            (Some(name), _) => self.has_instances_left(name),
            (None, Action::Create { .. }) => writes && !is_done(Operation::Create),
            (None, Action::Update) => writes && !is_done(Operation::Update),
            (None, Action::Delete { .. }) => deletes,
            (None, Action::Replace { order, .. }) => {
                let renames =
                    matches!(order, ReplaceOrder::CreateFirst { temporary_name: Some(name) } if name.renamed_back);
                let is_written = is_done(Operation::Update) || !renames && is_done(Operation::Create);
                if writes && !is_written || renames && deletes {
                    true
                } else if seen.retained {
                    return writes.then_some(Action::Forget);
                } else {
                    return deletes.then_some(Action::Delete { reason: DeleteReason::Deposed });
                }
            }
            (None, Action::Forget | Action::Read | Action::Record) => writes,
        };
        is_left.then(|| seen.action.clone())
    }

    fn has_instances_left(&self, name: &str) -> bool {
        self.plan.loops.iter().any(|pending| pending.name == name)
            || self.planned.keys().any(|address| {
                address.name.is_instance_of(name)
                    && [Operation::Create, Operation::Update]
                        .iter()
                        .all(|write| !self.done.contains(&(*address, *write)))
            })
    }
}
