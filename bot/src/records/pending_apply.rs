//! A merge, a direct push or an apply before the merge, until one stack has been brought up to it.
//!
//! A merge that affects three stacks has three of these. Each is written before anything is applied, and deleted only
//! once it is finished and its result is posted. So a job that dies leaves its work to the next, and those of a
//! stack are exactly what has landed since its last successful apply.
//!
//! ```text
//!            finish                       mark_posted
//! Queued ----------> Applied or Dropped --------------> (deleted)
//!  ^  |                      ^
//!  |  | finish               | finish, in another change's job
//!  |  +--------> Blocked, Failed or PutOff
//!  |    confirm or resume    |
//!  +-------------------------+
//! ```

use std::collections::BTreeSet;
use std::fmt;

use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, ReplaceRequest, uncovered};
use carina_lang::Address;
use jiff::Timestamp;
use uuid::Uuid;

use super::Work;
use crate::event::Origin;
use crate::finding::Finding;
use crate::forge::{CommentId, IssueNumber, Login, PostedAt, PullNumber};
use crate::gate::{AcceptedFinding, Authorization, Blocker, PendingChange, Spending};
use crate::markers::CommentKey;
use crate::problem::Problem;
use crate::repo::{ObjectId, StackPath};

#[derive(Clone, Debug)]
pub struct PendingApply {
    pub trigger: Trigger,
    pub path: StackPath,
    pub location: StateLocation,
    /// The default branch's commit that first had the change, or an open pull request's head.
    pub commit: ObjectId,
    /// The default branch before it, whose settings govern too: a change cannot loosen its own rules.
    pub before: ObjectId,
    pub created_at: Timestamp,
    /// Unknown for a direct push whose event was lost.
    pub author: Option<Login>,
    /// Unknown for a merge that an earlier release found.
    pub merged_by: Option<Login>,
    /// Who else changed the pull request by pushing to it.
    pub pushers: BTreeSet<Login>,
    pub replace: Vec<ReplaceRequest>,
    pub authorizations: Vec<Authorization>,
    pub accepted_findings: Vec<AcceptedFinding>,
    pub reply_to: ReplyTo,
    /// How often it has been queued again. It tells two results apart that have one check.
    pub round: u32,
    /// What has been done since it was last queued, across interruptions.
    pub work: Work,
    pub state: ApplyState,
    /// Where this state's result is on GitHub, once it is.
    pub posted: Option<PostedResult>,
}

/// Each `commit` is the one that was planned: the default branch's tip, or an open pull request's head.
#[derive(Clone, Debug)]
pub enum ApplyState {
    /// It waits for the bot.
    Queued,
    /// The gate refused the plan, and it waits for a person.
    Blocked {
        commit: ObjectId,
        blockers: Vec<Blocker>,
        plan_to_confirm: Option<Box<Plan>>,
    },
    /// It waits for a person: the cause will not pass, or has outlasted the tries.
    Failed {
        commit: ObjectId,
        problems: Vec<Problem>,
    },
    /// All is done but these deletes, of what other stacks still use. The stacks that read this one do not wait.
    PutOff {
        commit: ObjectId,
        deletes: Vec<Address>,
        /// The users that have a change waiting, which may let go.
        waits_for: Vec<StackPath>,
        /// Those that have none.
        kept_by: Vec<StackPath>,
    },
    Applied {
        commit: ObjectId,
    },
    /// What was to be applied is no longer there: the stack has another state, or the pull request another head.
    Dropped {
        commit: ObjectId,
    },
}

/// On whose behalf an apply runs. It prints as a part of the record's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    Merge(PullNumber),
    /// Direct pushes, up to this commit.
    Push(ObjectId),
    /// `/carina apply` on an open pull request.
    BeforeMerge(PullNumber),
    /// `/carina apply` on a drift issue.
    Drift(IssueNumber),
}

/// Which comment tells the result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplyTo {
    Commit(ObjectId),
    Command(CommentId),
    /// The job of some other pull request or push has ended the wait.
    OtherJob(Uuid),
}

#[derive(Clone, Debug, PartialEq)]
pub enum PostedResult {
    Comment(PostedAt),
    /// A click on the check's button brings `token` back.
    Check {
        token: String,
    },
}

/// A person's word to go on.
pub struct Confirmer<'a> {
    pub login: &'a Login,
    pub allow_destroy: bool,
    pub overrides_freeze: bool,
    /// They named the stack, or a folder or a glob that has it.
    pub names_stack: bool,
    /// Their comment. With none, they saw a check.
    pub command: Option<&'a Origin>,
}

impl PendingApply {
    pub fn is_queued(&self) -> bool {
        matches!(self.state, ApplyState::Queued)
    }

    /// Nothing is left to apply, confirm or retry. What a command alone has queued is never confirmed: it is asked for again.
    pub fn is_finished(&self) -> bool {
        self.state.is_final()
            || !self.is_queued() && matches!(self.trigger, Trigger::BeforeMerge(_) | Trigger::Drift(_))
    }

    /// Whether it has landed and waits for a person, so that the stack's exports are not those of the default branch.
    pub fn holds_up_readers(&self) -> bool {
        matches!(self.state, ApplyState::Blocked { .. } | ApplyState::Failed { .. }) && !self.is_finished()
    }

    /// The stacks that it waits for. It goes on by itself once they are applied.
    pub fn awaited_stacks(&self) -> Vec<&StackPath> {
        let followed = self.state.blockers().iter().filter_map(|blocker| match blocker {
            Blocker::Follows(first) => Some(first),
            _ => None,
        });
        match &self.state {
            _ if self.is_finished() => Vec::new(),
            ApplyState::PutOff { waits_for, .. } => waits_for.iter().collect(),
            _ => followed.collect(),
        }
    }

    /// Whether a rule's `after` or a freeze keeps it waiting.
    pub fn awaits_its_time(&self) -> bool {
        let blockers = self.state.blockers();
        !self.is_finished() && blockers.iter().any(|one| matches!(one, Blocker::After(_) | Blocker::Frozen(_)))
    }

    /// Those who are known to have written the change. None of them can approve it.
    pub fn contributors(&self) -> impl Iterator<Item = &Login> {
        self.author.iter().chain(&self.pushers)
    }

    /// For the gate, without what only git can say.
    pub fn as_change(&self) -> PendingChange<'_> {
        PendingChange {
            authorizations: &self.authorizations,
            contributors: self.contributors().cloned().collect(),
            has_unknown_author: self.author.is_none(),
            is_queued: self.is_queued(),
            is_before_merge: self.trigger.is_before_merge(),
            ..PendingChange::default()
        }
    }

    pub fn lacks_only_approvals(&self) -> bool {
        let blockers = self.state.blockers();
        blockers.iter().any(|blocker| matches!(blocker, Blocker::NeedsApprovals { .. }))
            && blockers
                .iter()
                .all(|blocker| matches!(blocker, Blocker::NeedsApprovals { .. }) || blocker.lifts_by_itself())
    }

    /// A direct push may be found before its event arrives, and only that event says who pushed.
    pub fn learn_author(&mut self, author: Option<&Login>) {
        self.author = author.cloned().or(self.author.take());
    }

    /// Takes in what `job` has made of the stack. That is still `Queued` if the job was interrupted.
    ///
    /// One that waits for a person hears of it only if it ends the wait, and then gets a new comment.
    pub fn finish(&mut self, state: &ApplyState, work: &Work, job: Uuid) {
        let is_overtaken = self.holds_up_readers() && matches!(state, ApplyState::PutOff { .. });
        if is_overtaken || !self.is_queued() && !self.is_finished() && state.is_final() {
            self.queue_again(ReplyTo::OtherJob(job));
        }
        if self.is_queued() {
            self.work.add(work);
            self.state = state.clone();
        }
    }

    /// Takes what an apply has done out of what is authorized, and says whether that took anything out.
    ///
    /// A plan that waits to be confirmed loses the same steps, or confirming it later would authorize them again.
    pub fn spend(&mut self, spending: &Spending) -> bool {
        spending.trim_requests(&mut self.replace);
        let to_confirm = match &mut self.state {
            ApplyState::Blocked { plan_to_confirm, .. } => plan_to_confirm.as_deref_mut(),
            _ => None,
        };
        let plans = self.authorizations.iter_mut().map(|one| &mut one.plan).chain(to_confirm);
        plans.fold(false, |has_changed, plan| spending.trim(plan) | has_changed)
    }

    /// Drops each `--replace` that has no creation token and whose resource has since been `created` for this change.
    ///
    /// Release 0.1.0 kept a request after carrying it out, and gave the new object no token. Where that has the old
    /// one's identifier, only this tells them apart.
    pub fn drop_replacements_of<'a>(&mut self, created: impl IntoIterator<Item = &'a Address>) {
        for address in created {
            self.replace.retain(|request| request.creation.is_some() || !address.is_called(&request.address));
        }
    }

    /// Queues it again, in the `job` that has applied what it waited for. It gains no authorization by that.
    pub fn resume(&mut self, job: Uuid) {
        if !self.is_queued() && !self.is_finished() {
            self.queue_again(ReplyTo::OtherJob(job));
        }
    }

    /// Notes where the result for `reply_to` was posted. `None` if the record has served its purpose.
    pub fn mark_posted(mut self, reply_to: &ReplyTo, posted: &PostedResult) -> Option<Self> {
        // A command may have queued it again meanwhile.
        if self.is_queued() || self.reply_to != *reply_to {
            return Some(self);
        }
        self.posted = Some(posted.clone());
        // It has who asked so far, so that the next person to ask counts as approving.
        let is_kept = matches!((&self.trigger, &self.state), (Trigger::Drift(_), ApplyState::Blocked { .. }));
        (is_kept || !self.is_finished()).then_some(self)
    }

    /// Adds a person's word to each plan that they can have seen, and queues the apply again.
    ///
    /// `stack_contributors` wrote what waits on the stack. A plan to confirm has all of that in it, so none of
    /// them approves it.
    pub fn confirm(&mut self, by: &Confirmer, stack_contributors: &BTreeSet<Login>) {
        // If nobody knows who pushed, it may have been whoever confirms first.
        self.author.get_or_insert_with(|| by.login.clone());
        let is_contributor = self.contributors().any(|contributor| contributor == by.login);
        // Whoever has a failed stack tried again does not mean to release the manual ones behind it.
        let releases = by.names_stack || !self.state.blockers().iter().any(Blocker::awaits_turn);
        let confirmation = self.new_confirmation(by);
        self.authorizations.extend(confirmation);
        for authorization in self.authorizations.iter_mut().filter(|one| by.can_have_seen(&one.posted_at)) {
            authorization.appliers.insert(by.login.clone());
            if !(is_contributor || authorization.is_confirmation && stack_contributors.contains(by.login)) {
                authorization.approvers.insert(by.login.clone());
            }
            let is_what_they_saw = self.state.plan_to_confirm().is_none_or(|plan| covers(authorization, plan));
            authorization.allow_destroy |= by.allow_destroy && is_what_they_saw;
            authorization.is_released |= releases;
            authorization.freeze_overriders.extend(by.overrides_freeze.then(|| by.login.clone()));
        }
        self.queue_again(by.command.map_or_else(|| self.reply_to.clone(), |command| ReplyTo::Command(command.comment)));
    }

    /// An authorization for the plan to confirm, with nobody's word in it yet. None is needed if one covers that plan.
    fn new_confirmation(&self, by: &Confirmer) -> Option<Authorization> {
        let plan = self.state.plan_to_confirm()?;
        let posted_at = match self.posted.as_ref()? {
            PostedResult::Comment(at) => Some(*at).filter(|at| by.can_have_seen(at))?,
            PostedResult::Check { .. } => PostedAt::default(),
        };
        // One may fit the plan and yet not have counted, since something else filled in its Unknowns.
        let differs = self.state.blockers().iter().any(|blocker| matches!(blocker, Blocker::Differs(_)));
        (differs || !self.authorizations.iter().any(|one| covers(one, plan))).then(|| Authorization {
            plan: plan.clone(),
            posted_at,
            is_confirmation: true,
            planned_commit: self.state.planned_commit().cloned(),
            appliers: BTreeSet::new(),
            approvers: BTreeSet::new(),
            allow_destroy: false,
            is_released: false,
            freeze_overriders: BTreeSet::new(),
        })
    }

    fn queue_again(&mut self, reply_to: ReplyTo) {
        self.reply_to = reply_to;
        self.round = self.round.saturating_add(1);
        self.work = Work::default();
        self.state = ApplyState::Queued;
        self.posted = None;
    }
}

fn covers(authorization: &Authorization, plan: &Plan) -> bool {
    uncovered(plan, &[&authorization.plan]).is_empty()
}

impl Confirmer<'_> {
    fn can_have_seen(&self, posted_at: &PostedAt) -> bool {
        self.command.is_none_or(|command| posted_at.precedes(command.comment, command.at))
    }
}

impl ApplyState {
    /// No confirmation lifts a hold, so a stack that is held has no plan to confirm.
    pub fn blocked(commit: ObjectId, blockers: Vec<Blocker>, plan: Option<Plan>) -> Self {
        let is_held = blockers.iter().any(|blocker| matches!(blocker, Blocker::Held(_)));
        Self::Blocked { commit, blockers, plan_to_confirm: plan.filter(|_| !is_held).map(Box::new) }
    }

    /// Nothing more can be applied for it.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Applied { .. } | Self::Dropped { .. })
    }

    pub fn planned_commit(&self) -> Option<&ObjectId> {
        match self {
            Self::Queued => None,
            Self::Blocked { commit, .. }
            | Self::Failed { commit, .. }
            | Self::PutOff { commit, .. }
            | Self::Applied { commit }
            | Self::Dropped { commit } => Some(commit),
        }
    }

    pub fn blockers(&self) -> &[Blocker] {
        if let Self::Blocked { blockers, .. } = self { blockers } else { &[] }
    }

    /// Those that block it.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.blockers().iter().flat_map(|one| if let Blocker::Findings(found) = one { found.as_slice() } else { &[] })
    }

    pub fn plan_to_confirm(&self) -> Option<&Plan> {
        if let Self::Blocked { plan_to_confirm, .. } = self { plan_to_confirm.as_deref() } else { None }
    }
}

impl Trigger {
    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::Merge(number) | Self::BeforeMerge(number) => Some(*number),
            Self::Push(_) | Self::Drift(_) => None,
        }
    }

    /// The pull request or the issue that gets its result as a comment.
    pub fn thread(&self) -> Option<PullNumber> {
        if let Self::Drift(issue) = self { Some(issue.thread()) } else { self.pull() }
    }

    pub fn is_before_merge(&self) -> bool {
        matches!(self, Self::BeforeMerge(_))
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merge(number) => write!(f, "merge-{number}"),
            Self::Push(commit) => write!(f, "push-{commit}"),
            Self::BeforeMerge(number) => write!(f, "early-{number}"),
            Self::Drift(issue) => write!(f, "drift-{}", issue.0),
        }
    }
}

impl ReplyTo {
    pub fn comment_key(&self) -> CommentKey {
        match self {
            Self::Commit(commit) => CommentKey::Applied(commit.clone()),
            Self::Command(id) => CommentKey::Answer(*id),
            Self::OtherJob(job) => CommentKey::OtherJob(*job),
        }
    }
}
