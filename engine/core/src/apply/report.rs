//! What an apply tells its caller, while it runs and when it ends.

use std::time::Duration;

use carina_lang::Address;
use carina_schema::Attributes;
use serde::Serialize;

use crate::plan::{AttrDiff, Object, PutOff};
use crate::provider::Identifier;
use crate::state::{LockInfo, Purpose};

#[derive(Clone, Debug)]
pub enum Event {
    WaitingForLock(LockInfo),
    /// An earlier run left this request open, and it is being brought to an end.
    Recovering(Task),
    /// The approved plan has this many tasks.
    Applying {
        tasks: usize,
    },
    Started(Task),
    /// AWS has refused a request for now, and it will be sent again. It is told once for each cause.
    Delayed(Task, Delay),
    Finished(TaskResult),
}

/// What a refused request waits for. It prints as the end of "waiting for".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Delay {
    Access,
    Name,
    InUse,
    Busy,
    Service,
}

impl std::fmt::Display for Delay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Access => "a new role or policy to take effect",
            Self::Name => "its name to be free again",
            Self::InUse => "what uses it to let go",
            Self::Busy => "another operation on it to end",
            Self::Service => "AWS to get over an error of its own",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    /// For a wait, that of its target.
    pub address: Address,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Read,
    Wait,
}

impl From<Purpose> for Operation {
    fn from(purpose: Purpose) -> Self {
        match purpose {
            Purpose::Create => Self::Create,
            Purpose::Update => Self::Update,
            Purpose::Delete => Self::Delete,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TaskResult {
    pub task: Task,
    pub outcome: Outcome,
    pub identifier: Option<Identifier>,
    /// The resource afterwards, which has the values that its Unknowns took.
    pub attributes: Option<Object>,
    /// Where AWS stored something else than it was sent, and not merely in other words. `before` is what was sent.
    pub stored_otherwise: Vec<AttrDiff>,
    pub elapsed: Duration,
}

/// Secrets are already masked in every text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It exists and is recorded, but could not be read, or AWS ignored a part of the update.
    Partial {
        detail: String,
    },
    Failed {
        error: String,
        help: Option<String>,
    },
    /// The cloud may still be working on it. The next apply takes it up.
    Unsettled {
        detail: String,
    },
    /// Not begun, because `after` did not succeed or, with none, because the run was stopping.
    Skipped {
        after: Option<Address>,
    },
}

#[derive(Clone, Debug)]
pub struct ApplyReport {
    pub status: Status,
    /// In the order in which they ended.
    pub results: Vec<TaskResult>,
    /// As saved.
    pub exports: Attributes,
    /// What went wrong outside any task, such as an export with no value or a lost lock.
    pub problems: Vec<String>,
    /// The deletes that wait for other stacks, and so for another apply.
    pub put_off: Vec<PutOff>,
    /// At most deletes are left to do, and the exports are the new ones. The stacks that read this one can go on.
    pub is_built: bool,
    /// Something has failed that would fail again, unlike an outage or a lost lock.
    pub has_lasting_failure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Applied,
    /// Nothing failed, and something could not be confirmed.
    Partial,
    /// The approver refused the plan, or what was left of it once a loop's size was known.
    Declined,
    Failed,
    Interrupted,
}

impl ApplyReport {
    pub(super) fn empty(status: Status) -> Self {
        let (results, exports, problems, put_off) = Default::default();
        Self { status, results, exports, problems, put_off, is_built: false, has_lasting_failure: false }
    }

    pub(super) fn worsen(&mut self, status: Status) {
        self.status = self.status.max(status);
    }

    pub(super) fn fail(&mut self, problem: String) {
        self.has_lasting_failure = true;
        self.fail_for_now(problem);
    }

    pub(super) fn fail_for_now(&mut self, problem: String) {
        self.worsen(Status::Failed);
        self.problems.push(problem);
    }
}
