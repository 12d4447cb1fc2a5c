//! The plans that an open pull request has shown for one stack: which counts as reviewed, and who approved it.
//!
//! A push or `/carina plan` makes a plan that a merge accepts. The bot also plans again by itself, when another merge
//! changes the stack. Nobody may have looked since, so what such a plan adds counts only once someone approves it.

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, ReplaceRequest, Uncovered, same_plan, uncovered};

use super::Fingerprint;
use crate::finding::Finding;
use crate::forge::{Comment, Login, PostedAt, PullNumber, PullReview, ReviewId, ReviewState};
use crate::gate::{AcceptedFinding, Authorization, LatestReviews, Spending};
use crate::markers::{CommentKey, Content, PlanStamp};
use crate::repo::{ObjectId, StackPath};

#[derive(Clone, Debug)]
pub struct PullPlans {
    pub pull: PullNumber,
    pub path: StackPath,
    pub location: StateLocation,
    /// The head that was last planned, or that could not be. `None` while the base is not the default branch.
    pub head: Option<ObjectId>,
    pub state: PlanState,
    /// The plan of the head before this one.
    pub earlier: Option<EarlierPlan>,
    /// The stack is planned whether or not the change affects it: `/carina plan` named it, or the pull
    /// request has been applied to it.
    pub requested: bool,
    pub replace: Vec<ReplaceRequest>,
    /// Those at `deny` or `confirm`, of the plan that the comment shows.
    pub findings: Vec<Finding>,
    pub accepted_findings: Vec<AcceptedFinding>,
    /// Of what the comment and the check show, from when both are written until either may be written again.
    pub shown: Option<Fingerprint>,
}

#[derive(Clone, Debug, Default)]
pub enum PlanState {
    /// The stack failed to plan or is no longer affected, so a merge authorizes nothing.
    #[default]
    Void,
    /// A person caused or approved the plan that the comment shows.
    Accepted(PostedPlan),
    /// The comment shows a later, automatic plan that differs. A merge still authorizes only `accepted`.
    Replanned { accepted: Option<PostedPlan>, latest: Box<PostedPlan> },
}

/// A plan as it was put before reviewers.
#[derive(Clone, Debug)]
pub struct PostedPlan {
    pub plan: Plan,
    /// The heads that have had this very plan, the newest last.
    pub heads: Vec<ObjectId>,
    /// Names the version of the comment that first showed it.
    pub digest: String,
    /// The record is written first, so this is false until the comment is known to be there.
    pub posted: bool,
    pub posted_at: PostedAt,
    /// Given before this plan was there to be seen.
    pub earlier_reviews: BTreeSet<ReviewId>,
}

#[derive(Clone, Debug)]
pub struct EarlierPlan {
    pub head: ObjectId,
    pub plan: Option<Plan>,
}

/// One planning of a pull request, which all its stacks share.
pub struct PlanRun {
    pub head: ObjectId,
    pub previous_head: Option<ObjectId>,
    /// Nobody pushed or asked: this head has been planned before.
    pub is_automatic: bool,
    pub digest: String,
    pub posted_at: PostedAt,
    pub earlier_reviews: BTreeSet<ReviewId>,
}

impl PullPlans {
    pub fn new(pull: PullNumber, path: StackPath, location: StateLocation) -> Self {
        let (head, state, earlier, replace, findings, accepted_findings) = Default::default();
        Self {
            pull,
            path,
            location,
            head,
            state,
            earlier,
            requested: false,
            replace,
            findings,
            accepted_findings,
            shown: None,
        }
    }

    /// From now on the stack is planned whether or not the change affects it. With no `replace`, that stays as it is.
    pub fn request(&mut self, replace: Option<Vec<ReplaceRequest>>) {
        self.requested = true;
        if let Some(replace) = replace {
            self.replace = replace;
        }
    }

    /// Takes in a new plan. With none, because the stack failed or is no longer affected, the old ones are void.
    pub fn revise(&mut self, plan: Option<&Plan>, run: &PlanRun) {
        self.shown = None;
        let is_push = self.head.as_ref().is_some_and(|head| *head != run.head);
        if self.head.replace(run.head.clone()).as_ref() != Some(&run.head) {
            let plan = self.state.latest().map(|latest| latest.plan.clone());
            self.earlier = run.previous_head.clone().map(|head| EarlierPlan { head, plan });
        }
        let Some(plan) = plan else {
            self.state = PlanState::Void;
            return;
        };
        let latest = self.to_post(plan, is_push, run);
        self.state = match self.state.accepted().cloned() {
            _ if !run.is_automatic || is_push => PlanState::Accepted(latest),
            Some(accepted) if !accepted.posted => PlanState::Accepted(latest),
            Some(accepted) if same_plan(&accepted.plan, plan) => PlanState::Accepted(accepted),
            accepted => PlanState::Replanned { accepted, latest: Box::new(latest) },
        };
        pin_replacements(&mut self.replace, plan);
    }

    /// For a pull request that has no plan at all. With no `head`, the next plan counts as caused by a person, who will
    /// have changed the base.
    pub fn void(&mut self, head: Option<&ObjectId>) {
        self.head = head.cloned();
        self.shown = None;
        self.earlier = None;
        self.state = PlanState::Void;
    }

    /// Notes that the plan of `recorded` is in the comment and the check, unless a later one has been recorded since.
    pub fn mark_shown(mut self, recorded: &Self, shown: &Fingerprint) -> Self {
        let plans = self.state.latest().zip(recorded.state.latest());
        if self.head == recorded.head && plans.is_none_or(|(now, then)| same_plan(&now.plan, &then.plan)) {
            self.shown = Some(shown.clone());
        }
        self
    }

    /// An apply before the merge uses up what the merge would authorize.
    pub fn spend(&mut self, spending: &Spending) {
        spending.trim_requests(&mut self.replace);
        for posted in self.state.plans_mut() {
            spending.trim(&mut posted.plan);
        }
    }

    /// Those that a merge carries over: a push that has filled in an Unknown has ended the acceptance.
    pub fn standing_acceptances(&self, pushers: &BTreeSet<Login>) -> Vec<AcceptedFinding> {
        let mut accepted = self.findings_accepted_by_others(pushers);
        let posted = || self.state.accepted().into_iter().chain(self.state.latest());
        accepted.retain(|one| posted().any(|posted| one.is_as_unknown_in(&posted.plan)));
        accepted
    }

    /// Someone who has accepted a finding and then pushed to the pull request has accepted their own change.
    pub fn findings_accepted_by_others(&self, pushers: &BTreeSet<Login>) -> Vec<AcceptedFinding> {
        self.accepted_findings.iter().filter(|one| !pushers.contains(&one.acceptance.by)).cloned().collect()
    }

    /// Notes that a plan has been posted, if our plan comment is among `comments` and shows it.
    pub fn find_posted(&mut self, comments: &[Comment]) {
        let Some(PlanStamp { head, content: Content::Plan { digest } }) = PlanStamp::among(comments) else { return };
        let at = comments.iter().find(|comment| CommentKey::Plan.marks(comment)).and_then(|one| one.updated_at);
        for plan in self.state.plans_mut().filter(|plan| !plan.posted && plan.is_for(&head) && plan.digest == digest) {
            plan.posted = true;
            plan.posted_at.at = at;
        }
    }

    /// An approval accepts what an automatic plan added.
    pub fn accept_if_approved(&mut self, reviews: &LatestReviews) {
        if let PlanState::Replanned { latest, .. } = &self.state
            && latest.posted
            && !latest.approvers(reviews).is_empty()
            && !self.not_accepted().is_empty()
        {
            self.state = PlanState::Accepted((**latest).clone());
        }
    }

    /// What the comment shows beyond the plan that a merge authorizes.
    pub fn not_accepted(&self) -> Vec<Uncovered> {
        let PlanState::Replanned { accepted, latest } = &self.state else { return Vec::new() };
        uncovered(&latest.plan, &Vec::from_iter(accepted.as_ref().map(|accepted| &accepted.plan)))
    }

    /// Approvals carry over to the same plan on another head, and to a part of it on the same head.
    fn to_post(&self, plan: &Plan, is_push: bool, run: &PlanRun) -> PostedPlan {
        let carries_over = |shown: &&PostedPlan| {
            shown.posted && (same_plan(&shown.plan, plan) || (!is_push && uncovered(plan, &[&shown.plan]).is_empty()))
        };
        let Some(shown) = self.state.accepted().into_iter().chain(self.state.replanned()).find(carries_over) else {
            return PostedPlan {
                plan: plan.clone(),
                heads: vec![run.head.clone()],
                digest: run.digest.clone(),
                posted: false,
                posted_at: run.posted_at,
                earlier_reviews: run.earlier_reviews.clone(),
            };
        };
        let others = shown.heads.iter().filter(|head| **head != run.head);
        PostedPlan { plan: plan.clone(), heads: others.chain([&run.head]).cloned().collect(), ..shown.clone() }
    }
}

impl PlanState {
    /// The plan that a merge authorizes.
    pub fn accepted(&self) -> Option<&PostedPlan> {
        match self {
            Self::Void => None,
            Self::Accepted(accepted) => Some(accepted),
            Self::Replanned { accepted, .. } => accepted.as_ref(),
        }
    }

    pub fn replanned(&self) -> Option<&PostedPlan> {
        if let Self::Replanned { latest, .. } = self { Some(latest) } else { None }
    }

    /// The plan that the comment shows.
    pub fn latest(&self) -> Option<&PostedPlan> {
        self.replanned().or(self.accepted())
    }

    fn plans_mut(&mut self) -> impl Iterator<Item = &mut PostedPlan> {
        let plans = match self {
            Self::Void => [None, None],
            Self::Accepted(accepted) => [Some(accepted), None],
            Self::Replanned { accepted, latest } => [accepted.as_mut(), Some(&mut **latest)],
        };
        plans.into_iter().flatten()
    }
}

impl PostedPlan {
    pub fn is_for(&self, head: &ObjectId) -> bool {
        self.heads.last() == Some(head)
    }

    /// Those who approved a head with this plan, after it was there to be seen.
    pub fn approvers(&self, reviews: &LatestReviews) -> BTreeSet<Login> {
        let is_for_it = |review: &&PullReview| {
            !self.earlier_reviews.contains(&review.id)
                && self.posted_at.was_by(review.at)
                && review.commit.as_ref().is_some_and(|commit| self.heads.contains(commit))
        };
        reviews.with(ReviewState::Approves).filter(is_for_it).map(|review| review.by.clone()).collect()
    }

    /// What `applier` authorizes by merging, or by asking for an apply before the merge.
    pub fn authorization(&self, applier: &Login, reviews: &LatestReviews) -> Authorization {
        Authorization {
            plan: self.plan.clone(),
            posted_at: self.posted_at,
            is_confirmation: false,
            planned_commit: None,
            appliers: BTreeSet::from([applier.clone()]),
            approvers: self.approvers(reviews),
            allow_destroy: false,
            is_released: false,
            freeze_overriders: BTreeSet::new(),
        }
    }
}

/// Ties each `--replace` to the object that was shown, so that its successor is not replaced too.
fn pin_replacements(requests: &mut [ReplaceRequest], plan: &Plan) {
    for request in requests.iter_mut().filter(|request| request.identifier.is_none()) {
        if let Some(change) = plan.changes.iter().find(|change| change.address.is_called(&request.address)) {
            request.identifier.clone_from(&change.identifier);
            request.creation.clone_from(&change.creation);
        }
    }
}
