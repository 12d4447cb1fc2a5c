//! What the service and the Action both turn their input into.
//!
//! An event is a hint. Its handler reads the present state of things, so one that is repeated, late or
//! lost does no harm. The queue stores events, so a change here must still read the stored ones.

mod command;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use command::{Accept, Command, Mistake, parse as parse_command};

use crate::forge::{CommentId, InstallationId, Login, PullNumber, RepoName};
use crate::repo::ObjectId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub repo: RepoName,
    pub default_branch: String,
    pub installation: Option<InstallationId>,
    #[serde(rename = "what")]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    /// Opened, reopened, pushed to, or given another base.
    PullChanged {
        pull: PullNumber,
    },
    /// Merged or not.
    PullClosed {
        pull: PullNumber,
    },
    /// An apply has changed a stack that the pull request plans.
    PlanOutdated {
        pull: PullNumber,
    },
    /// Someone asked for the plan check to run again.
    Rerun {
        pull: PullNumber,
        head: ObjectId,
        by: Login,
    },
    /// Someone asked for all of a commit's checks to run again, and GitHub names no pull request, as for a fork's.
    RerunAll {
        head: ObjectId,
        by: Login,
    },
    /// A comment is addressed to us. It is acknowledged at once, and leads to [`EventKind::Commanded`].
    Commented {
        origin: Origin,
        request: Result<Command, Mistake>,
    },
    Commanded {
        origin: Origin,
        command: Command,
    },
    /// The default branch moved, or it is time to see whether it has.
    BranchMoved {
        push: Option<Push>,
    },
    /// Someone confirms what direct pushes left pending.
    Confirmed(Confirmation),
    MergeGroup {
        head: ObjectId,
        base: ObjectId,
    },
}

/// The comment that holds a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub pull: PullNumber,
    pub comment: CommentId,
    pub by: Login,
    pub at: Option<Timestamp>,
    /// Then `pull` is that issue's number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_issue: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    pub before: ObjectId,
    pub after: ObjectId,
    pub by: Login,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confirmation {
    pub by: Login,
    pub seen: ConfirmedFrom,
    /// All that are pending, if empty.
    pub stacks: Vec<String>,
    pub allow_destroy: bool,
}

/// What the person who confirms was looking at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ConfirmedFrom {
    /// The check whose button they clicked.
    Check {
        commit: ObjectId,
        /// Names the result that the check showed.
        #[serde(rename = "offer")]
        token: String,
    },
    /// The branch when they started the workflow.
    Branch { tip: ObjectId },
}

/// A check's `external_id`. GitHub does not say which pull request a fork's check belongs to.
///
/// A check outlives the release that made it, so a new meaning takes a new word before the `:`.
#[derive(Clone, Debug, PartialEq)]
pub enum CheckSubject {
    Pull(PullNumber),
    MergeGroup { base: ObjectId },
    Apply { token: String },
}

impl CheckSubject {
    pub const APPLY_BUTTON: &str = "apply";
    pub const DESTROY_BUTTON: &str = "apply-destroy";

    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once(':')? {
            ("pull", number) => number.parse().ok().map(PullNumber).map(Self::Pull),
            ("group", base) => base.to_owned().try_into().ok().map(|base| Self::MergeGroup { base }),
            ("apply", token) => Some(Self::Apply { token: token.to_owned() }),
            _ => None,
        }
    }
}

impl fmt::Display for CheckSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pull(number) => write!(f, "pull:{number}"),
            Self::MergeGroup { base } => write!(f, "group:{base}"),
            Self::Apply { token } => write!(f, "apply:{token}"),
        }
    }
}

/// Each lane has its own workers, so that a long apply holds up no plan, and neither holds up a reaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Reply,
    Plan,
    Apply,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Reply, Self::Plan, Self::Apply];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reply => "reply",
            Self::Plan => "plan",
            Self::Apply => "apply",
        }
    }
}

impl EventKind {
    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::PullChanged { pull }
            | Self::PullClosed { pull }
            | Self::PlanOutdated { pull }
            | Self::Rerun { pull, .. } => Some(*pull),
            Self::Commented { origin, .. } | Self::Commanded { origin, .. } => Some(origin.pull),
            Self::BranchMoved { .. } | Self::Confirmed(_) | Self::MergeGroup { .. } | Self::RerunAll { .. } => None,
        }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Commented { .. }
            | Self::Commanded { command: Command::Help | Command::Unlock { .. } | Command::Status { .. }, .. } => {
                Lane::Reply
            }
            Self::PullChanged { .. }
            | Self::PlanOutdated { .. }
            | Self::Rerun { .. }
            | Self::RerunAll { .. }
            | Self::MergeGroup { .. }
            | Self::Commanded {
                command: Command::Plan { .. } | Command::Accept(_) | Command::Fix | Command::Keep,
                ..
            } => Lane::Plan,
            Self::PullClosed { .. }
            | Self::BranchMoved { .. }
            | Self::Confirmed(_)
            | Self::Commanded { command: Command::Apply { .. }, .. } => Lane::Apply,
        }
    }
}

impl Event {
    /// Events of one group are handled one at a time.
    pub fn group(&self) -> String {
        let (repo, lane) = (&self.repo, self.kind.lane());
        match (&self.kind, self.kind.pull()) {
            (EventKind::MergeGroup { head, .. }, _) => format!("{repo}/{}/{head}", lane.name()),
            (_, Some(pull)) if lane != Lane::Apply => format!("{repo}/{}/{pull}", lane.name()),
            _ => format!("{repo}/{}", lane.name()),
        }
    }
}
