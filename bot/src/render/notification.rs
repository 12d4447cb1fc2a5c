//! The wording of notifications, as plain text.
//!
//! An error from AWS or from the files can quote a password, and a channel has more readers than a repository. So these
//! lines name things, and leave values and messages to the page that they link to.

use std::fmt::Display;

use carina_core::apply::{Operation, Outcome};
use carina_core::plan::Drift;

use super::blocking::moment;
use super::text::{Truncated, count, one_line};
use crate::gate::Blocker;
use crate::problem::Problem;
use crate::records::{ApplyState, Notification, PendingApply, TaskRecord, Topic, Trigger};

const MOST_LINES: usize = 10;
const LONGEST_LINE: usize = 300;

pub fn notification_title(topic: Topic) -> &'static str {
    match topic {
        Topic::Applied => "Applied",
        Topic::Failed => "Apply failed",
        Topic::Waiting => "Apply waiting",
        Topic::Drifted => "Drift",
    }
}

/// All that a person is told below the title. The first line names the stack.
pub fn notification_lines(notification: &Notification) -> Vec<String> {
    let Notification { path, commit, pull, by, details, .. } = notification;
    let verb = if pull.is_some() { "merged" } else { "pushed" };
    let by = by.as_ref().map(|login| format!(", {verb} by {login}")).unwrap_or_default();
    let first = format!("Stack {} at {}{by}", one_line(path.as_str(), LONGEST_LINE / 2), commit.short());
    [&first].into_iter().chain(details).map(|line| one_line(line, LONGEST_LINE)).collect()
}

pub fn outcome_details(pending: &PendingApply) -> Vec<String> {
    let tasks = &pending.work.tasks;
    let mut lines = Vec::from_iter(tasks.iter().filter_map(task_line));
    match &pending.state {
        ApplyState::Blocked { blockers, .. } => lines.extend(blockers.iter().map(|one| blocker_line(pending, one))),
        ApplyState::Failed { problems, .. } => lines.extend(problems.iter().map(problem_line)),
        ApplyState::PutOff { deletes, waits_for, kept_by, .. } => {
            let users = list(waits_for.iter().chain(kept_by));
            lines.push(format!("All is done but deleting {}, still used by {users}", list(deletes)));
        }
        ApplyState::Queued | ApplyState::Applied { .. } | ApplyState::Dropped { .. } => {}
    }
    lines.dedup();
    let mut lines = shortened(lines);
    let [created, updated, deleted] = [Operation::Create, Operation::Update, Operation::Delete]
        .map(|operation| tasks.iter().filter(|one| one.is_done() && one.task.operation == operation).count());
    if created + updated + deleted > 0 || matches!(pending.state, ApplyState::Applied { .. }) {
        lines.push(format!("{created} created, {updated} updated, {deleted} deleted"));
    }
    match pending.trigger {
        Trigger::BeforeMerge(_) => lines.push("Asked for before the merge".to_owned()),
        Trigger::Drift(_) => lines.push("Asked for to undo drift".to_owned()),
        Trigger::Merge(_) | Trigger::Push(_) => {}
    }
    lines
}

pub fn drift_details(drift: &Drift) -> Vec<String> {
    let vanished = drift.vanished.iter().map(|address| format!("{address} was deleted outside Carina"));
    let changed = drift.changed.iter().chain(&drift.unset).map(|one| format!("{} was changed in AWS", one.address));
    shortened(vanished.chain(changed).collect::<indexmap::IndexSet<_>>())
}

fn shortened(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let Truncated { mut items, more } = Truncated::of(lines, MOST_LINES).map(|line| one_line(&line, LONGEST_LINE));
    items.extend((more > 0).then(|| format!("And {more} more")));
    items
}

fn list<T: Display>(all: impl IntoIterator<Item = T>) -> Truncated<T> {
    Truncated::of(all, 3)
}

fn task_line(TaskRecord { task, outcome, .. }: &TaskRecord) -> Option<String> {
    let address = &task.address;
    let verb = match task.operation {
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Delete => "delete",
        Operation::Read => "read",
        Operation::Wait => "wait for",
    };
    match outcome {
        Outcome::Failed { error, .. } => {
            // AWS's own name for the error comes first, as in `AccessDenied: ...`.
            let is_code = |word: &&str| {
                word.starts_with(|c: char| c.is_ascii_uppercase()) && word.chars().all(|c| c.is_ascii_alphabetic())
            };
            let code = error.split_once(": ").map(|(first, _)| first).filter(is_code);
            Some(format!("Could not {verb} {address}{}", code.map(|code| format!(": {code}")).unwrap_or_default()))
        }
        Outcome::Partial { .. } => Some(format!("Done, but not confirmed for {address}")),
        Outcome::Unsettled { .. } => Some(format!("AWS may still be working on {address}")),
        Outcome::Done | Outcome::Skipped { .. } => None,
    }
}

fn problem_line(problem: &Problem) -> String {
    match problem {
        Problem::Error { location: Some(location), .. } => format!("There is an error at {location}"),
        Problem::Error { .. } => "An error stopped it, which the result shows".to_owned(),
        Problem::SharedState { with } => format!("It has the same state as {with}"),
        Problem::NotMigrated { .. } => "Its state has not been moved to its new place".to_owned(),
        Problem::NoLongerAStack => "It is no longer a stack".to_owned(),
    }
}

fn blocker_line(pending: &PendingApply, blocker: &Blocker) -> String {
    match blocker {
        Blocker::Differs(_) if pending.authorizations.is_empty() => "No plan of it was reviewed".to_owned(),
        Blocker::Differs(_) => "The plan is no longer the one that was reviewed".to_owned(),
        Blocker::NeedsAllowDestroy(what) => format!("It destroys {}, which needs --allow-destroy", list(what)),
        Blocker::NeedsApprovals { missing } => format!("It needs {}", count(missing, "more approval")),
        Blocker::NeedsApplier(appliers) => format!("Only {} may apply it", list(appliers)),
        Blocker::Held(hold) => format!("It is held by {}#{}", hold.repo, hold.pull),
        Blocker::Follows(first) => format!("{first} goes first, and was not applied"),
        Blocker::Conflict(_) => "It is in conflict with another stack".to_owned(),
        Blocker::Findings(findings) => format!("The guardrails stop it: {}", list(findings.iter().map(|one| &one.id))),
        Blocker::After(first) => format!("It goes after {}", list(first)),
        Blocker::Manual => "It is set to manual".to_owned(),
        Blocker::Frozen(period) => format!("It is frozen until {}", moment(period.until)),
    }
}
