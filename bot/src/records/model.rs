//! The stored records. Each version of the program must be able to read what earlier ones wrote.

use std::collections::BTreeSet;
use std::fmt;

use carina_core::apply::{self, Task};
use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, Planned, ReplaceRequest, Uncovered};
use carina_lang::{Address, AttrPath};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::EntryKey;
use crate::forge::{CommentId, Login, PullNumber, RepoName, VerdictId};
use crate::repo::{Applier, ObjectId, StackPath};
use crate::review::Problem;

/// What brings a change to the default branch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Pull(PullNumber),
    /// Direct pushes, up to this commit.
    Push(ObjectId),
}

impl Subject {
    pub(super) fn parse(text: &str) -> Option<Self> {
        match text.split_once('-')? {
            ("pull", number) => number.parse().ok().map(PullNumber).map(Self::Pull),
            ("push", commit) => commit.to_owned().try_into().ok().map(Self::Push),
            _ => None,
        }
    }

    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::Pull(number) => Some(*number),
            Self::Push(_) => None,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pull(number) => write!(f, "pull-{number}"),
            Self::Push(commit) => write!(f, "push-{commit}"),
        }
    }
}

/// One subject's dealings with one stack, from its first plan until the stack is fully applied. So the
/// landed entries of a stack are exactly what has been merged since its last successful apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub subject: Subject,
    pub path: StackPath,
    pub location: StateLocation,
    /// If the subject deletes the stack, a commit that still has it.
    pub deleted_from: Option<ObjectId>,
    pub replace: Vec<ReplaceRequest>,
    pub phase: Phase,
    pub run: Option<Run>,
}

impl Entry {
    pub fn key(&self, repo: &RepoName) -> EntryKey {
        EntryKey { repo: repo.clone(), subject: self.subject.clone(), stack: (&self.location).into() }
    }

    pub fn proposal(&self) -> Option<&Proposal> {
        match &self.phase {
            Phase::Open(proposal) => Some(proposal),
            Phase::Landed(_) => None,
        }
    }

    pub fn landing(&self) -> Option<&Landing> {
        match &self.phase {
            Phase::Open(_) => None,
            Phase::Landed(landing) => Some(landing),
        }
    }

    /// It waits for the bot, not for a person.
    pub fn is_due(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.outcome.is_none())
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.run.as_ref()?.outcome.as_ref()
    }

    pub fn grants(&self) -> &[Grant] {
        self.run.as_ref().map_or(&[], |run| &run.grants)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Open(Box<Proposal>),
    Landed(Landing),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proposal {
    /// The last plan that a person caused or approved.
    pub accepted: Option<Posting>,
    /// A later, automatic plan that does more. It counts only once someone approves it.
    pub replanned: Option<Posting>,
    /// The plan of the head before this one.
    pub earlier: Option<EarlierPlan>,
    /// `/carina plan` named the stack, so it is planned whether or not the change affects it.
    pub requested: bool,
}

impl Proposal {
    pub fn current(&self) -> Option<&Posting> {
        self.replanned.as_ref().or(self.accepted.as_ref())
    }
}

/// A plan as it was put before reviewers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posting {
    pub plan: Plan,
    /// The heads that have had this very plan, the newest last.
    pub heads: Vec<ObjectId>,
    pub base: ObjectId,
    /// Names the review in the comment that shows it.
    pub review_id: String,
    /// The record comes first, so it is false until the comment is known to be there.
    pub posted: bool,
    pub posted_at: Option<Timestamp>,
    /// Given before this plan was there to be seen.
    pub earlier_verdicts: BTreeSet<VerdictId>,
    pub earlier_commands: BTreeSet<CommentId>,
}

impl Posting {
    pub fn is_for(&self, head: &ObjectId) -> bool {
        self.heads.last() == Some(head)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlierPlan {
    pub head: ObjectId,
    pub plan: Option<Plan>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landing {
    /// The default branch's commit that first had the change.
    pub commit: ObjectId,
    /// The branch before it, whose settings govern too: a change cannot loosen its own rules.
    pub settings_at: ObjectId,
    /// Unknown for a direct push whose event was lost.
    pub author: Option<Login>,
    /// For a deleted stack, the stacks that must first stop reading it.
    pub after: Vec<StackPath>,
    /// The state was here, and had not been moved to its new location.
    pub unmigrated_from: Option<StateLocation>,
}

/// An apply that is due or has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub reply: Reply,
    pub grants: Vec<Grant>,
    /// What has been done so far, across interruptions.
    pub work: Work,
    pub outcome: Option<Outcome>,
    /// The outcome is on GitHub.
    pub reported: bool,
}

impl Run {
    pub fn due(reply: Reply, grants: Vec<Grant>) -> Self {
        Self { reply, grants, work: Work::default(), outcome: None, reported: false }
    }
}

/// Which comment tells the result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Commit(ObjectId),
    Command(CommentId),
}

/// Leave to apply what one plan covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub plan: Plan,
    /// Written before the plan was there to be seen, so they cannot add to this grant.
    pub earlier_commands: BTreeSet<CommentId>,
    /// Who merged or confirmed.
    pub appliers: BTreeSet<Login>,
    /// Never the author.
    pub approvers: BTreeSet<Login>,
    pub allow_destroy: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// The commit that was planned: the default branch's, or an open pull request's head.
    pub commit: ObjectId,
    pub obstacles: Vec<Obstacle>,
    pub problems: Vec<Problem>,
    /// The plan that confirming would allow, if the grants do not cover it.
    pub offer: Option<Offer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub plan: Plan,
    pub earlier_commands: BTreeSet<CommentId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Applied,
    Waiting,
    Failed,
}

/// Why a plan is not applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Unreviewed,
    Differs(Vec<Uncovered>),
    NeedsAllowDestroy(Vec<Address>),
    NeedsApprovals {
        missing: usize,
    },
    NeedsApplier(Vec<Applier>),
    Held(Hold),
    /// A stack that must go first was not applied.
    Follows(StackPath),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub steps: Vec<Step>,
    /// The values that Unknowns took, masked.
    pub filled: Vec<Filled>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub task: Task,
    pub outcome: apply::Outcome,
    pub identifier: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filled {
    pub resource: String,
    pub path: AttrPath,
    pub value: Planned,
}

/// How far the default branch has been looked at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub commit: ObjectId,
}

/// What is true of a stack, whichever pull request asks. An apply changes it under the state's lock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The newest commit of the default branch on which an apply was begun.
    pub commit: Option<ObjectId>,
    pub hold: Option<Hold>,
}

/// An open pull request has been applied to the stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub repo: RepoName,
    pub pull: PullNumber,
    pub created: BTreeSet<Address>,
}

impl Hold {
    pub fn is_by(&self, repo: &RepoName, pull: Option<PullNumber>) -> bool {
        self.repo.as_str().eq_ignore_ascii_case(repo.as_str()) && Some(self.pull) == pull
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApplyRecord {
    pub at: Timestamp,
    pub repo: RepoName,
    pub path: StackPath,
    pub commit: ObjectId,
    pub pulls: BTreeSet<PullNumber>,
    pub before_merge: bool,
    pub appliers: BTreeSet<Login>,
    pub approvers: BTreeSet<Login>,
    /// Masked.
    pub plan: Plan,
    pub status: apply::Status,
    pub steps: Vec<Step>,
}
