//! What an apply did, as its result and its stack's history tell it.

use std::collections::{BTreeSet, HashMap};

use carina_core::apply::{ApplyReport, Operation, Outcome, Status, Task, TaskResult};
use carina_core::plan::{Action, AttrDiff, Change, Plan, PlanValue};
use carina_lang::{Address, AttrPath, ResourceName};
use jiff::Timestamp;

use crate::finding::{Acceptance, Finding};
use crate::forge::{Login, PullNumber, RepoName};
use crate::masking::{mask_value, stored_otherwise};
use crate::repo::{ObjectId, StackPath};

/// One apply of one stack. It is written once, and never changed.
#[derive(Clone, Debug)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub repo: RepoName,
    pub path: StackPath,
    pub commit: ObjectId,
    pub pulls: BTreeSet<PullNumber>,
    pub before_merge: bool,
    pub appliers: BTreeSet<Login>,
    pub approvers: BTreeSet<Login>,
    /// Each with its acceptance.
    pub accepted_findings: Vec<Finding>,
    pub freeze_overriders: BTreeSet<Login>,
    /// Masked.
    pub plan: Plan,
    pub status: Status,
    pub tasks: Vec<TaskRecord>,
    /// `None` for an apply by the service or the Action.
    pub command_line: Option<CommandLine>,
}

/// Someone ran `apply` or `destroy` themselves. The entry has `USER@HOST` as its applier, and what git said of the
/// directory: the `origin` and the commit that was checked out, which is all zeros if there was none.
#[derive(Clone, Debug)]
pub struct CommandLine {
    pub is_destroy: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    pub tasks: Vec<TaskRecord>,
    /// The values that Unknowns took, masked.
    pub filled: Vec<Filled>,
    pub state_edits: Vec<StateEdit>,
}

/// What an apply did to state alone, with no request to AWS.
#[derive(Clone, Debug, PartialEq)]
pub enum StateEdit {
    Imported { address: Address, identifier: Option<String> },
    Moved { address: Address, from: ResourceName },
    Forgotten { address: Address, identifier: Option<String> },
}

#[derive(Clone, Debug)]
pub struct TaskRecord {
    pub task: Task,
    pub outcome: Outcome,
    pub identifier: Option<String>,
    /// Masked. `before` is what was sent.
    pub stored_otherwise: Vec<AttrDiff>,
}

#[derive(Clone, Debug)]
pub struct Filled {
    pub resource: ResourceName,
    pub path: AttrPath,
    pub value: PlanValue,
}

impl HistoryEntry {
    pub fn ending(&self) -> &'static str {
        match self.status {
            Status::Applied => "applied",
            Status::Partial => "applied, not all confirmed",
            Status::Declined => "stopped at what was not reviewed",
            Status::Failed => "failed",
            Status::Interrupted => "interrupted",
        }
    }

    /// Who took part and how, as lines of plain text.
    pub fn credits(&self) -> Vec<String> {
        let names = |people: &BTreeSet<Login>| match Vec::from_iter(people.iter().map(Login::as_str)) {
            names if names.is_empty() => "nobody".to_owned(),
            names => names.join(", "),
        };
        let how = match &self.command_line {
            Some(CommandLine { is_destroy: true }) => ", with `destroy` on the command line".to_owned(),
            Some(CommandLine { is_destroy: false }) => ", on the command line".to_owned(),
            None if self.before_merge => format!(", before the merge; approved by {}", names(&self.approvers)),
            None => format!("; approved by {}", names(&self.approvers)),
        };
        let mut lines = vec![format!("by {}{how}", names(&self.appliers))];
        if !self.freeze_overriders.is_empty() {
            lines.push(format!("freeze overridden by {}", names(&self.freeze_overriders)));
        }
        for finding in &self.accepted_findings {
            let Some(Acceptance { by, reason }) = &finding.acceptance else { continue };
            let on = finding.resource.as_ref().map(|resource| format!(" on {resource}")).unwrap_or_default();
            lines.push(format!("{}{on} accepted by {by}: {reason}", finding.id));
        }
        lines
    }
}

impl Work {
    /// `plans` say which values were not known: the fresh one, and those that were reviewed.
    pub fn of(recovered: &[TaskResult], report: &ApplyReport, plans: &[&Plan]) -> Self {
        // What an interruption left undone is for the run that resumes to tell.
        let is_done = |result: &&TaskResult| matches!(result.outcome, Outcome::Done | Outcome::Partial { .. });
        let is_told = |result: &&TaskResult| report.status != Status::Interrupted || is_done(result);
        let mut changes: HashMap<&Address, Vec<&Change>> = HashMap::new();
        for change in plans.iter().flat_map(|plan| &plan.changes) {
            changes.entry(&change.address).or_default().push(change);
        }
        let mut work = Self::default();
        for result in recovered.iter().filter(is_done).chain(report.results.iter().filter(is_told)) {
            let identifier = result.identifier.as_ref().map(ToString::to_string);
            work.tasks.push(TaskRecord {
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
        self.tasks.extend(more.tasks.iter().cloned());
        self.filled.extend(more.filled.iter().cloned());
        // An apply that could not save them plans them again.
        let new = Vec::from_iter(more.state_edits.iter().filter(|edit| !self.state_edits.contains(edit)).cloned());
        self.state_edits.extend(new);
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.state_edits.is_empty()
    }

    /// For an apply that goes on later, whose result is not to tell of failures that have passed.
    pub fn without_failures(mut self) -> Self {
        self.tasks.retain(|record| matches!(record.outcome, Outcome::Done | Outcome::Partial { .. }));
        self
    }

    pub fn created(&self) -> impl Iterator<Item = &Address> {
        let is_create = |record: &&TaskRecord| {
            record.task.operation == Operation::Create
                && matches!(record.outcome, Outcome::Done | Outcome::Partial { .. })
        };
        self.tasks.iter().filter(is_create).map(|record| &record.task.address)
    }
}

impl TaskRecord {
    /// Whether AWS carried it out, though that may not be confirmed.
    pub fn is_done(&self) -> bool {
        matches!(self.outcome, Outcome::Done | Outcome::Partial { .. })
    }
}

impl StateEdit {
    /// An apply records these before it sends anything.
    pub fn all_in(plan: &Plan) -> Vec<Self> {
        let mut edits = Vec::new();
        for change in &plan.changes {
            let address = || change.address.clone();
            let identifier = || change.identifier.as_ref().map(ToString::to_string);
            edits.extend(change.imported.map(|_| Self::Imported { address: address(), identifier: identifier() }));
            edits.extend(change.moved_from.clone().map(|from| Self::Moved { address: address(), from }));
            if change.action == Action::Forget {
                edits.push(Self::Forgotten { address: address(), identifier: identifier() });
            }
        }
        edits
    }
}

fn filled(result: &TaskResult, changes: &[&Change]) -> Vec<Filled> {
    let is_write = matches!(result.task.operation, Operation::Create | Operation::Update);
    let Some(mut now) = result.attributes.clone().filter(|_| is_write).map(PlanValue::Map) else { return Vec::new() };
    mask_value("", &mut now);
    let mut found: Vec<Filled> = Vec::new();
    for (path, _) in changes.iter().flat_map(|change| change.unknowns()) {
        if let Some(value) = now.at(&path.0).filter(|_| found.iter().all(|other| other.path != path)) {
            found.push(Filled { resource: result.task.address.name.clone(), value: value.clone(), path });
        }
    }
    found
}
