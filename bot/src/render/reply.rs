//! The short comments: answers to commands, refusals, and the errors of jobs.

use askama::Template;
use carina_core::backend::StateLocation;

use super::blocking::{FindingLine, moment};
use super::patch::{Delivered, NotCommitted, PatchView, fenced_diff};
use super::status::StatusPage;
use super::text::{Code, Fenced, PullLink, Truncated, count};
use crate::event::Mistake;
use crate::finding::{Finding, FindingId, Level};
use crate::fixes::Patch;
use crate::forge::{CheckReport, CommentId, Conclusion, Login, PullNumber};
use crate::gate::Hold;
use crate::markers::{CommentKey, Content, PENDING, PlanStamp};
use crate::repo::{Applier, FreezePeriod, ObjectId, SettingsError, StackPath};

const MAX_LISTED: usize = 12;

#[derive(Debug, Template)]
#[template(path = "reply/notice.md")]
pub enum Notice {
    #[template(block = "help")]
    Help,
    #[template(block = "status")]
    Status { page: StatusPage },
    #[template(block = "mistake")]
    Mistake { mistake: Mistake },
    #[template(block = "refused")]
    Refused { reasons: Vec<Refusal> },
    /// `url` is GitHub's own for the plan comment.
    #[template(block = "planned")]
    Planned { head: ObjectId, url: Option<String> },
    #[template(block = "no_stack")]
    NoStackAffected,
    #[template(block = "unlocked")]
    Unlocked { stacks: Vec<StackPath> },
    #[template(block = "accepted")]
    Accepted { by: Login, findings: Vec<(StackPath, Finding)> },
    #[template(block = "fixed")]
    Fixed { patch: Patch, delivered: Delivered },
    #[template(block = "patch_too_long")]
    PatchTooLong,
    #[template(block = "conflict")]
    Conflict { base_branch: String, files: Vec<String> },
    #[template(block = "too_large")]
    TooLarge { mebibytes: usize, is_preview: bool },
    #[template(block = "would_abandon_states")]
    WouldAbandonStates { states: Vec<StateLocation> },
    #[template(block = "abandoned_states")]
    AbandonedStates { states: Vec<StateLocation>, is_held: bool },
    #[template(block = "unreadable_reviews")]
    UnreadableReviews { stacks: Vec<StackPath>, errors: Vec<String> },
    #[template(block = "no_direct_push")]
    NoDirectPush,
    #[template(block = "superseded")]
    Superseded,
    #[template(block = "job_error")]
    JobError { error: String, retry: Retry },
}

/// What follows a job that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Automatic,
    /// Only if the cause may pass, as an outage does.
    IfItMayPass,
    ByHand,
}

#[derive(Debug, Template)]
#[template(path = "reply/refusal.md")]
pub enum Refusal {
    #[template(block = "no_write_access")]
    NoWriteAccess { who: Login },
    #[template(block = "not_an_applier")]
    NotAnApplier { stack: StackPath, appliers: Vec<Applier> },
    #[template(block = "unknown_stack")]
    UnknownStack { name: String, known: Vec<StackPath> },
    #[template(block = "replace_needs_one_stack")]
    ReplaceNeedsOneStack,
    #[template(block = "closed")]
    Closed,
    #[template(block = "merged")]
    Merged,
    #[template(block = "draft")]
    Draft,
    #[template(block = "fork")]
    Fork,
    #[template(block = "conflict")]
    Conflict,
    #[template(block = "too_large")]
    TooLarge,
    #[template(block = "other_base")]
    OtherBase { default_branch: String },
    #[template(block = "plan_only")]
    PlanOnly,
    #[template(block = "only_after_merge")]
    OnlyAfterMerge,
    #[template(block = "bad_settings")]
    BadSettings { error: SettingsError },
    #[template(block = "pushed_since")]
    PushedSince,
    #[template(block = "not_planned")]
    NotPlanned { stack: StackPath },
    #[template(block = "unreadable_review")]
    UnreadableReview { stack: StackPath, error: String },
    #[template(block = "plan_is_newer")]
    PlanIsNewer { stack: StackPath },
    #[template(block = "goes_second")]
    GoesSecond { stack: StackPath, first: StackPath },
    #[template(block = "local_state")]
    LocalState { stack: StackPath },
    #[template(block = "changes_requested")]
    ChangesRequested { by: Login },
    #[template(block = "pushers_unknown")]
    PushersUnknown,
    #[template(block = "needs_approvals")]
    NeedsApprovals { stack: StackPath, missing: usize, outdated: bool },
    #[template(block = "needs_allow_destroy")]
    NeedsAllowDestroy { stack: StackPath },
    #[template(block = "held")]
    Held { stack: StackPath, hold: Hold, repo_url: Option<String> },
    #[template(block = "denied")]
    Denied { stack: StackPath, finding: Box<Finding> },
    #[template(block = "goes_after")]
    GoesAfter { stack: StackPath, first: Vec<StackPath> },
    #[template(block = "frozen")]
    Frozen { stack: StackPath, period: FreezePeriod },
    #[template(block = "no_such_finding")]
    NoSuchFinding { id: String, is_narrowed: bool, waiting: Vec<FindingId> },
    #[template(block = "not_an_accepter")]
    NotAnAccepter { accepters: Vec<Applier> },
    #[template(block = "own_finding")]
    OwnFinding { stack: StackPath, who: Login },
    #[template(block = "only_previewed")]
    OnlyPreviewed,
    #[template(block = "only_on_drift_issue")]
    OnlyOnDriftIssue,
    #[template(block = "only_on_pull")]
    OnlyOnPull,
    #[template(block = "drift_gone")]
    DriftGone,
    #[template(block = "not_looked_at")]
    NotLookedAt { why: String },
    #[template(block = "change_waits")]
    ChangeWaits { stack: StackPath },
    #[template(block = "nothing_to_undo")]
    NothingToUndo,
    #[template(block = "changes_exports")]
    ChangesExports { stack: StackPath },
    #[template(block = "nothing_to_apply")]
    NothingToApply,
    #[template(block = "only_merges_wait")]
    OnlyMergesWait { pulls: Vec<PullNumber> },
    #[template(block = "nothing_held")]
    NothingHeld,
}

impl Notice {
    pub fn body(&self) -> String {
        let text = super::markdown(self);
        match self {
            // Tidying the markdown would change a diff's blank lines.
            Self::Fixed { patch, delivered: Delivered::Patch(_) } => {
                format!("{text}\n{}", fenced_diff(patch).unwrap_or_else(|| super::markdown(&Self::PatchTooLong)))
            }
            _ => text,
        }
    }

    pub fn comment(&self, key: &CommentKey) -> String {
        match self {
            // A later try replaces it.
            Self::JobError { .. } => format!("{key}\n{PENDING}\n{}", self.body()),
            _ => format!("{key}\n{}", self.body()),
        }
    }

    /// In place of the plan of `head`.
    pub fn plan_comment(&self, head: &ObjectId) -> String {
        format!("{}\n{}\n{}", CommentKey::Plan, PlanStamp { head: head.clone(), content: Content::Notice }, self.body())
    }

    pub fn in_place_of_preview(&self, head: &ObjectId, last_comment: Option<CommentId>) -> String {
        let stamp = PlanStamp { head: head.clone(), content: Content::Preview { last_comment } };
        format!("{}\n{stamp}\n{}", CommentKey::Plan, self.body())
    }

    pub fn check(&self, conclusion: Conclusion) -> CheckReport {
        let summary = self.body();
        CheckReport {
            conclusion,
            title: heading(&summary),
            summary,
            details: None,
            annotations: Vec::new(),
            button: None,
        }
    }
}

/// A page's first line without `### Carina ...: `, as the title of a check.
pub(super) fn heading(page: &str) -> String {
    let line = page.lines().next().unwrap_or_default();
    line.split_once(": ").map_or(line, |(_, title)| title).to_owned()
}

fn pull_links(pulls: &[PullNumber]) -> Truncated<String> {
    Truncated::of(pulls, MAX_LISTED).map(|pull| format!("#{pull}"))
}

fn listed<T: std::fmt::Display>(items: &[T]) -> Truncated<Code> {
    Truncated::codes(items, MAX_LISTED)
}

fn plan_command(stack: &StackPath) -> Code {
    Code::long(format_args!("/carina plan {stack}"))
}
