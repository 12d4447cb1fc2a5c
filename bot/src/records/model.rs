//! The stored records. Each version of the program must be able to read what earlier ones wrote.

use std::collections::BTreeSet;
use std::fmt;

use carina_core::apply;
use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, ReplaceRequest, Uncovered};
use carina_lang::Address;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Step, Work};
use crate::forge::{CommentId, Conclusion, Login, PullNumber, RepoName, VerdictId};
use crate::repo::{Applier, ObjectId, StackPath};
use crate::review::Problem;

/// What an open pull request has put before reviewers for one stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub pull: PullNumber,
    pub path: StackPath,
    pub location: StateLocation,
    /// The head that was last planned, or that could not be. `None` while the base is not the default branch.
    pub head: Option<ObjectId>,
    /// The last plan that a person caused or approved.
    pub accepted: Option<Posting>,
    /// A later, automatic plan that differs. What it adds counts only once someone approves it.
    pub replanned: Option<Posting>,
    /// The plan of the head before this one.
    pub earlier: Option<EarlierPlan>,
    /// The stack is planned whether or not the change affects it: `/carina plan` named it, or the pull
    /// request has been applied to it.
    pub requested: bool,
    pub replace: Vec<ReplaceRequest>,
}

impl Proposal {
    pub fn new(pull: PullNumber, path: StackPath, location: StateLocation) -> Self {
        let (accepted, replanned, replace) = Default::default();
        Self { pull, path, location, head: None, accepted, replanned, earlier: None, requested: false, replace }
    }

    /// The plan that the comment shows.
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
    /// Names the version of the comment that first showed it.
    pub digest: String,
    /// The record is written first, so this is false until the comment is known to be there.
    pub posted: bool,
    pub showing: Showing,
    /// Given before this plan was there to be seen.
    pub earlier_verdicts: BTreeSet<VerdictId>,
}

impl Posting {
    pub fn is_for(&self, head: &ObjectId) -> bool {
        self.heads.last() == Some(head)
    }
}

/// When something appeared on a pull request. GitHub's clock has whole seconds, so the order of comments counts too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Showing {
    /// The newest comment just before.
    pub last_comment: Option<CommentId>,
    pub at: Option<Timestamp>,
}

impl Showing {
    pub fn was_by(&self, time: Option<Timestamp>) -> bool {
        self.at.zip(time).is_none_or(|(shown, time)| shown <= time)
    }

    /// Whether the author of a comment could have seen it.
    pub fn precedes(&self, comment: CommentId, written: Option<Timestamp>) -> bool {
        self.last_comment < Some(comment) && self.was_by(written)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlierPlan {
    pub head: ObjectId,
    pub plan: Option<Plan>,
}

/// On whose behalf an apply runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Merge(PullNumber),
    /// Direct pushes, up to this commit.
    Push(ObjectId),
    /// `/carina apply` on an open pull request.
    Early(PullNumber),
}

impl Subject {
    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::Merge(number) | Self::Early(number) => Some(*number),
            Self::Push(_) => None,
        }
    }

    pub fn is_early(&self) -> bool {
        matches!(self, Self::Early(_))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merge(number) => write!(f, "merge-{number}"),
            Self::Push(commit) => write!(f, "push-{commit}"),
            Self::Early(number) => write!(f, "early-{number}"),
        }
    }
}

/// One subject's apply of one stack. That of a merge or push is kept until the stack is fully applied, so a
/// stack's runs are exactly what has landed since its last successful apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub subject: Subject,
    pub path: StackPath,
    pub location: StateLocation,
    /// The default branch's commit that first had the change, or an open pull request's head.
    pub commit: ObjectId,
    /// The default branch before it, whose settings govern too: a change cannot loosen its own rules.
    pub before: ObjectId,
    pub created_at: Timestamp,
    /// Unknown for a direct push whose event was lost.
    pub author: Option<Login>,
    /// Who else changed the pull request by pushing to it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pushers: BTreeSet<Login>,
    pub replace: Vec<ReplaceRequest>,
    pub grants: Vec<Grant>,
    pub reply: Reply,
    /// What has been done for this reply, across interruptions.
    pub work: Work,
    /// `None` while it waits for the bot and not for a person.
    pub outcome: Option<Outcome>,
    /// The outcome is on GitHub.
    pub reported: bool,
}

impl Run {
    /// Those who are known to have written the change. None of them can approve it.
    pub fn writers(&self) -> impl Iterator<Item = &Login> {
        self.author.iter().chain(&self.pushers)
    }

    pub fn is_due(&self) -> bool {
        self.outcome.is_none()
    }

    pub fn make_due(&mut self, reply: Reply) {
        (self.reply, self.work, self.outcome, self.reported) = (reply, Work::default(), None, false);
    }

    /// Nothing is left for a person to confirm or retry.
    pub fn is_over(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.is_conclusive() || self.subject.is_early())
    }

    pub fn lacks_only_approvals(&self) -> bool {
        let obstacles = self.outcome.as_ref().map_or(&[][..], |outcome| &outcome.obstacles);
        obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::NeedsApprovals { .. }))
            && obstacles
                .iter()
                .all(|obstacle| matches!(obstacle, Obstacle::NeedsApprovals { .. } | Obstacle::Follows(_)))
    }
}

/// Which comment tells the result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Commit(ObjectId),
    Command(CommentId),
    /// The job of some other pull request or push has ended the wait.
    Along(Uuid),
}

/// Leave to apply what one plan covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub plan: Plan,
    /// A command from before this cannot add to the grant.
    pub showing: Showing,
    /// The plan was offered after the merge, and not reviewed before it.
    pub is_offer: bool,
    /// The default branch's commit of which an offer is the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offered_for: Option<ObjectId>,
    /// Who merged or confirmed.
    pub appliers: BTreeSet<Login>,
    /// Never one of the run's writers.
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
    /// The plan that confirming would allow.
    pub offer: Option<Plan>,
    /// Where it was reported.
    pub shown: Option<Shown>,
}

impl Outcome {
    pub fn new(ending: Ending, commit: ObjectId) -> Self {
        Self { ending, commit, obstacles: Vec::new(), problems: Vec::new(), offer: None, shown: None }
    }

    pub fn gone(commit: ObjectId) -> Self {
        Self { obstacles: vec![Obstacle::Gone], ..Self::new(Ending::Waiting, commit) }
    }

    /// Nothing more can be applied for it.
    pub fn is_conclusive(&self) -> bool {
        self.ending == Ending::Applied || self.obstacles.contains(&Obstacle::Gone)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    Comment(Showing),
    /// A click on the check's button brings `token` back.
    Check {
        token: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Applied,
    Waiting,
    Failed,
}

impl From<Ending> for Conclusion {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Applied => Self::Success,
            Ending::Waiting => Self::ActionRequired,
            Ending::Failed => Self::Failure,
        }
    }
}

/// Why a plan is not applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Differs(Vec<Uncovered>),
    NeedsAllowDestroy(Vec<Address>),
    NeedsApprovals {
        missing: usize,
    },
    NeedsApplier(Vec<Applier>),
    Held(Hold),
    /// A stack that must go first was not applied.
    Follows(StackPath),
    /// What was to be applied is no longer there: the stack has another state, or the pull request another head.
    Gone,
}

/// How far the default branch has been looked at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub commit: ObjectId,
}

/// What is true of a stack, whichever pull request asks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The newest commit of the default branch on which an apply was begun.
    pub begun: Option<ObjectId>,
    /// The newest that was applied in full.
    pub applied: Option<ObjectId>,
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
    pub fn is_by(&self, repo: &RepoName, pull: PullNumber) -> bool {
        self.repo.as_str().eq_ignore_ascii_case(repo.as_str()) && self.pull == pull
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
