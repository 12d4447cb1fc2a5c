//! Version 1 of the records, as they are written. See [`crate::stored`] for how to change one.

use carina_core::apply;
use carina_lang::ResourceName;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ApplyState, PlanState};
use crate::finding::FindingId;
use crate::forge::{self, CommentId, IssueNumber, Login, PullNumber, RepoName, ReviewId};
use crate::gate::{self, Blocker};
use crate::repo::{Applier, ObjectId, StackPath};
use crate::stored::plan::{Address, AttrDiff, Location, Plan, ReplaceRequest, StateLocation, Step, Uncovered, Value};
use crate::stored::{Storable, stored_as_is, stored_form};
use crate::{conflicts, finding, problem, records, repo};

stored_as_is!(Applier, CommentId, FindingId, IssueNumber, Login, ObjectId, PullNumber, RepoName, ReviewId, StackPath);

#[derive(Serialize, Deserialize)]
pub struct PullPlans {
    pull: PullNumber,
    path: StackPath,
    location: StateLocation,
    head: Option<ObjectId>,
    accepted: Option<PostedPlan>,
    replanned: Option<PostedPlan>,
    earlier: Option<EarlierPlan>,
    requested: bool,
    replace: Vec<ReplaceRequest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    accepted_findings: Vec<AcceptedFinding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shown: Option<records::Fingerprint>,
}

impl Storable for records::PullPlans {
    type Stored = PullPlans;

    fn to_stored(&self) -> PullPlans {
        PullPlans {
            pull: self.pull,
            path: self.path.clone(),
            location: self.location.to_stored(),
            head: self.head.clone(),
            accepted: self.state.accepted().map(Storable::to_stored),
            replanned: self.state.replanned().map(Storable::to_stored),
            earlier: self.earlier.to_stored(),
            requested: self.requested,
            replace: self.replace.to_stored(),
            findings: self.findings.to_stored(),
            shown: self.shown.clone(),
            accepted_findings: self.accepted_findings.to_stored(),
        }
    }

    fn from_stored(stored: PullPlans) -> Self {
        let state = match (Storable::from_stored(stored.accepted), Storable::from_stored(stored.replanned)) {
            (None, None) => PlanState::Void,
            (Some(accepted), None) => PlanState::Accepted(accepted),
            (accepted, Some(latest)) => PlanState::Replanned { accepted, latest: Box::new(latest) },
        };
        Self {
            pull: stored.pull,
            path: stored.path,
            location: Storable::from_stored(stored.location),
            head: stored.head,
            state,
            earlier: Storable::from_stored(stored.earlier),
            requested: stored.requested,
            replace: Storable::from_stored(stored.replace),
            findings: Storable::from_stored(stored.findings),
            shown: stored.shown,
            accepted_findings: Storable::from_stored(stored.accepted_findings),
        }
    }
}

stored_form! {
    struct PostedPlan for records::PostedPlan {
        plan: Plan,
        heads: Vec<ObjectId>,
        digest: String,
        posted: bool,
        #[serde(rename = "showing")]
        posted_at: PostedAt,
        #[serde(rename = "earlier_verdicts")]
        earlier_reviews: Vec<ReviewId>,
    }
}

stored_form! { struct PostedAt for forge::PostedAt { last_comment: Option<CommentId>, at: Option<Timestamp>, } }
stored_form! { struct EarlierPlan for records::EarlierPlan { head: ObjectId, plan: Option<Plan>, } }

#[derive(Serialize, Deserialize)]
pub struct PendingApply {
    subject: Trigger,
    path: StackPath,
    location: StateLocation,
    commit: ObjectId,
    before: ObjectId,
    created_at: Timestamp,
    author: Option<Login>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    merged_by: Option<Login>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pushers: Vec<Login>,
    replace: Vec<ReplaceRequest>,
    grants: Vec<Authorization>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    accepted_findings: Vec<AcceptedFinding>,
    reply: ReplyTo,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    round: Option<u32>,
    work: Work,
    /// `None` while it is queued.
    outcome: Option<Outcome>,
    reported: bool,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    ending: Ending,
    commit: ObjectId,
    obstacles: Vec<Obstacle>,
    problems: Vec<Problem>,
    offer: Option<Plan>,
    shown: Option<PostedResult>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Applied,
    Waiting,
    Failed,
}

/// A [`Blocker`]. `Gone` stands alone, for a pending apply that is dropped, and so does `PutOff`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Obstacle {
    Differs(Vec<Uncovered>),
    NeedsAllowDestroy(Vec<Address>),
    NeedsApprovals { missing: usize },
    NeedsApplier(Vec<Applier>),
    Held(Hold),
    Follows(StackPath),
    Conflict(Conflict),
    Findings(Vec<Finding>),
    After(Vec<StackPath>),
    Manual,
    Frozen(FreezePeriod),
    Gone,
    PutOff { deletes: Vec<Address>, waits_for: Vec<StackPath>, kept_by: Vec<StackPath> },
}

stored_form! {
    enum Conflict for conflicts::Conflict {
        Object { clash: Clash, object: String, ours: Address, other: StackPath, theirs: Address },
        SecretExport { name: String, other: StackPath },
    }
}

stored_form! {
    enum Clash for conflicts::Clash {
        ImportsDestroyed,
        ImportsManaged,
        NamePasses,
        NameTaken,
        DestroysClaimed,
        ManagedTwice,
        NoOrder,
        StillUsed,
    }
}

impl Storable for records::PendingApply {
    type Stored = PendingApply;

    fn to_stored(&self) -> PendingApply {
        let outcome = Outcome::of(&self.state).map(|outcome| Outcome { shown: self.posted.to_stored(), ..outcome });
        PendingApply {
            subject: self.trigger.to_stored(),
            path: self.path.clone(),
            location: self.location.to_stored(),
            commit: self.commit.clone(),
            before: self.before.clone(),
            created_at: self.created_at,
            author: self.author.clone(),
            merged_by: self.merged_by.clone(),
            pushers: self.pushers.to_stored(),
            replace: self.replace.to_stored(),
            grants: self.authorizations.to_stored(),
            accepted_findings: self.accepted_findings.to_stored(),
            reply: self.reply_to.to_stored(),
            round: Some(self.round).filter(|round| *round > 0),
            work: self.work.to_stored(),
            outcome,
            reported: self.posted.is_some(),
        }
    }

    fn from_stored(mut stored: PendingApply) -> Self {
        let mut pending = Self {
            trigger: Storable::from_stored(stored.subject),
            path: stored.path,
            location: Storable::from_stored(stored.location),
            commit: stored.commit,
            before: stored.before,
            created_at: stored.created_at,
            author: stored.author,
            merged_by: stored.merged_by,
            pushers: Storable::from_stored(stored.pushers),
            replace: Storable::from_stored(stored.replace),
            authorizations: Storable::from_stored(stored.grants),
            accepted_findings: Storable::from_stored(stored.accepted_findings),
            reply_to: Storable::from_stored(stored.reply),
            round: stored.round.unwrap_or_default(),
            work: Storable::from_stored(stored.work),
            posted: Storable::from_stored(stored.outcome.as_mut().and_then(|outcome| outcome.shown.take())),
            state: stored.outcome.map_or(ApplyState::Queued, Outcome::into_state),
        };
        if !pending.is_finished() && !pending.replace.is_empty() {
            let created = Vec::from_iter(pending.work.created().cloned());
            pending.drop_replacements_of(&created);
        }
        pending
    }
}

impl Outcome {
    fn of(state: &ApplyState) -> Option<Self> {
        let commit = state.planned_commit()?.clone();
        let waiting = Self {
            ending: Ending::Waiting,
            commit,
            obstacles: Vec::new(),
            problems: Vec::new(),
            offer: None,
            shown: None,
        };
        Some(match state {
            ApplyState::Queued => return None,
            ApplyState::Blocked { blockers, .. } => Self {
                obstacles: blockers.iter().map(Obstacle::of).collect(),
                offer: state.plan_to_confirm().map(Storable::to_stored),
                ..waiting
            },
            ApplyState::Failed { problems, .. } => {
                Self { ending: Ending::Failed, problems: problems.to_stored(), ..waiting }
            }
            ApplyState::PutOff { deletes, waits_for, kept_by, .. } => {
                let (deletes, waits_for, kept_by) = (deletes.to_stored(), waits_for.clone(), kept_by.clone());
                Self { obstacles: vec![Obstacle::PutOff { deletes, waits_for, kept_by }], ..waiting }
            }
            ApplyState::Applied { .. } => Self { ending: Ending::Applied, ..waiting },
            ApplyState::Dropped { .. } => Self { obstacles: vec![Obstacle::Gone], ..waiting },
        })
    }

    fn into_state(mut self) -> ApplyState {
        let commit = self.commit;
        if let Some(Obstacle::PutOff { deletes, waits_for, kept_by }) =
            self.obstacles.pop_if(|obstacle| matches!(obstacle, Obstacle::PutOff { .. }))
        {
            return ApplyState::PutOff { commit, deletes: Storable::from_stored(deletes), waits_for, kept_by };
        }
        match (self.ending, self.obstacles.into_iter().map(Obstacle::into_blocker).collect()) {
            (Ending::Applied, _) => ApplyState::Applied { commit },
            (Ending::Failed, _) => ApplyState::Failed { commit, problems: Storable::from_stored(self.problems) },
            (Ending::Waiting, None) => ApplyState::Dropped { commit },
            (Ending::Waiting, Some(blockers)) => {
                let plan_to_confirm = self.offer.map(|plan| Box::new(Storable::from_stored(plan)));
                ApplyState::Blocked { commit, blockers, plan_to_confirm }
            }
        }
    }
}

impl Obstacle {
    fn of(blocker: &Blocker) -> Self {
        match blocker {
            Blocker::Follows(path) => Self::Follows(path.clone()),
            Blocker::Conflict(conflict) => Self::Conflict(conflict.to_stored()),
            Blocker::Differs(uncovered) => Self::Differs(uncovered.to_stored()),
            Blocker::NeedsApplier(appliers) => Self::NeedsApplier(appliers.clone()),
            Blocker::NeedsApprovals { missing } => Self::NeedsApprovals { missing: *missing },
            Blocker::NeedsAllowDestroy(addresses) => Self::NeedsAllowDestroy(addresses.to_stored()),
            Blocker::Held(hold) => Self::Held(hold.to_stored()),
            Blocker::Findings(findings) => Self::Findings(findings.to_stored()),
            Blocker::After(paths) => Self::After(paths.clone()),
            Blocker::Manual => Self::Manual,
            Blocker::Frozen(period) => Self::Frozen(period.to_stored()),
        }
    }

    fn into_blocker(self) -> Option<Blocker> {
        Some(match self {
            Self::Follows(path) => Blocker::Follows(path),
            Self::Differs(uncovered) => Blocker::Differs(Storable::from_stored(uncovered)),
            Self::NeedsApplier(appliers) => Blocker::NeedsApplier(appliers),
            Self::NeedsApprovals { missing } => Blocker::NeedsApprovals { missing },
            Self::NeedsAllowDestroy(addresses) => Blocker::NeedsAllowDestroy(Storable::from_stored(addresses)),
            Self::Held(hold) => Blocker::Held(Storable::from_stored(hold)),
            Self::Conflict(conflict) => Blocker::Conflict(Storable::from_stored(conflict)),
            Self::Findings(findings) => Blocker::Findings(Storable::from_stored(findings)),
            Self::After(paths) => Blocker::After(paths),
            Self::Manual => Blocker::Manual,
            Self::Frozen(period) => Blocker::Frozen(Storable::from_stored(period)),
            Self::Gone | Self::PutOff { .. } => return None,
        })
    }
}

stored_form! {
    enum Trigger for records::Trigger {
        Merge(pull: PullNumber),
        Push(commit: ObjectId),
        #[serde(rename = "early")]
        BeforeMerge(pull: PullNumber),
        Drift(issue: IssueNumber),
    }
}

stored_form! {
    enum ReplyTo for records::ReplyTo {
        Commit(commit: ObjectId),
        Command(comment: CommentId),
        #[serde(rename = "along")]
        OtherJob(job: Uuid),
    }
}

stored_form! {
    struct Authorization for gate::Authorization {
        plan: Plan,
        #[serde(rename = "showing")]
        posted_at: PostedAt,
        #[serde(rename = "is_offer")]
        is_confirmation: bool,
        #[serde(rename = "offered_for", default, skip_serializing_if = "Option::is_none")]
        planned_commit: Option<ObjectId>,
        appliers: Vec<Login>,
        approvers: Vec<Login>,
        allow_destroy: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_released: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        freeze_overriders: Vec<Login>,
    }
}

stored_form! {
    struct Finding for finding::Finding {
        id: FindingId,
        level: Level,
        source: Source,
        message: String,
        resource: Option<Address>,
        path: Option<Vec<Step>>,
        location: Option<Location>,
        acceptance: Option<Acceptance>,
    }
}

stored_form! { enum Level for finding::Level { Deny, Confirm, Warn, } }
stored_form! { enum Source for finding::Source { BuiltIn, Repository, Operator, } }
stored_form! { struct Acceptance for finding::Acceptance { by: Login, reason: String, } }

stored_form! {
    struct AcceptedFinding for gate::AcceptedFinding { finding: Finding, acceptance: Acceptance, plan: Plan, }
}

stored_form! {
    struct FreezePeriod for repo::FreezePeriod { from: Timestamp, until: Timestamp, overriders: Vec<Applier>, }
}

stored_form! { enum PostedResult for records::PostedResult { Comment(at: PostedAt), Check { token: String }, } }

stored_form! {
    #[serde(tag = "kind")]
    enum Problem for problem::Problem {
        Error {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            code: Option<String>,
            message: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            help: Option<String>,
            text: String,
            location: Option<Location>,
        },
        SharedState { with: StackPath },
        NotMigrated { from: StateLocation },
        NoLongerAStack,
    }
}

stored_form! { struct Cursor for records::Cursor { commit: ObjectId, } }

stored_form! {
    struct StackStatus for records::StackStatus {
        begun: Option<ObjectId>,
        applied: Option<ObjectId>,
        hold: Option<Hold>,
    }
}

stored_form! { struct Hold for gate::Hold { repo: RepoName, pull: PullNumber, created: Vec<Address>, } }

stored_form! {
    struct HistoryEntry for records::HistoryEntry {
        at: Timestamp,
        repo: RepoName,
        path: StackPath,
        commit: ObjectId,
        pulls: Vec<PullNumber>,
        before_merge: bool,
        appliers: Vec<Login>,
        approvers: Vec<Login>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        accepted_findings: Vec<Finding>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        freeze_overriders: Vec<Login>,
        plan: Plan,
        status: Status,
        #[serde(rename = "steps")]
        tasks: Vec<TaskRecord>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        command_line: Option<CommandLine>,
    }
}

stored_form! { struct CommandLine for records::CommandLine { is_destroy: bool, } }
stored_form! { enum Status for apply::Status { Applied, Partial, Declined, Failed, Interrupted, } }

stored_form! {
    struct Work for records::Work {
        #[serde(rename = "steps")]
        tasks: Vec<TaskRecord>,
        filled: Vec<Filled>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        state_edits: Vec<StateEdit>,
    }
}

stored_form! {
    #[serde(tag = "kind")]
    enum StateEdit for records::StateEdit {
        Imported { address: Address, identifier: Option<String> },
        Moved { address: Address, from: ResourceName },
        Forgotten { address: Address, identifier: Option<String> },
    }
}

stored_form! {
    struct TaskRecord for records::TaskRecord {
        task: Task,
        outcome: TaskOutcome,
        identifier: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        stored_otherwise: Vec<AttrDiff>,
    }
}

stored_form! { struct Task for apply::Task { address: Address, operation: Operation, } }
stored_form! { enum Operation for apply::Operation { Create, Update, Delete, Read, Wait, } }

stored_form! {
    #[serde(tag = "kind")]
    enum TaskOutcome for apply::Outcome {
        Done,
        Partial { detail: String },
        Failed { error: String, help: Option<String> },
        Unsettled { detail: String },
        Skipped { after: Option<Address> },
    }
}

stored_form! { struct Filled for records::Filled { resource: ResourceName, path: Vec<Step>, value: Value, } }
