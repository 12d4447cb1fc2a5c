//! Decides which plan of a pull request counts as reviewed, and which approvals were given to it.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::plan::{Plan, ReplaceRequest, Uncovered, is_called, uncovered};

use crate::forge::{Comment, Login, Stance, Verdict, VerdictId};
use crate::records::{EarlierPlan, Posting, Proposal, Showing};
use crate::render::{CommentKey, Content, PlanStamp};
use crate::repo::ObjectId;
use crate::review::same_plan;

/// One planning of a pull request, which all its stacks share.
pub(super) struct Occasion {
    pub head: ObjectId,
    pub previous_head: Option<ObjectId>,
    /// Nobody pushed or asked: this head has been planned before.
    pub is_automatic: bool,
    pub digest: String,
    pub showing: Showing,
    pub earlier_verdicts: BTreeSet<VerdictId>,
}

/// Each writer's newest review, the author's excepted.
#[derive(Default)]
pub(super) struct Opinions(pub BTreeMap<Login, Verdict>);

impl Opinions {
    /// Their objections stand.
    pub fn drop_approvals_of(&mut self, people: &BTreeSet<Login>) {
        self.0.retain(|login, verdict| verdict.stance != Stance::Approves || !people.contains(login));
    }

    pub fn approvers_of(&self, posting: &Posting) -> BTreeSet<Login> {
        let is_for_it = |verdict: &&Verdict| {
            !posting.earlier_verdicts.contains(&verdict.id)
                && posting.showing.was_by(verdict.at)
                && verdict.commit.as_ref().is_some_and(|commit| posting.heads.contains(commit))
        };
        self.with(Stance::Approves).filter(is_for_it).map(|verdict| verdict.by.clone()).collect()
    }

    pub fn with(&self, stance: Stance) -> impl Iterator<Item = &Verdict> {
        self.0.values().filter(move |verdict| verdict.stance == stance)
    }
}

impl Proposal {
    /// Takes in a new plan. With none, because the stack failed or is no longer affected, the old ones are void.
    pub(super) fn revise(&mut self, plan: Option<&Plan>, occasion: &Occasion) {
        let is_push = self.head.as_ref().is_some_and(|head| *head != occasion.head);
        if self.head.replace(occasion.head.clone()).as_ref() != Some(&occasion.head) {
            let plan = self.current().map(|posting| posting.plan.clone());
            self.earlier = occasion.previous_head.clone().map(|head| EarlierPlan { head, plan });
        }
        let Some(plan) = plan else { return self.void() };
        let posting = self.posting_of(plan, is_push, occasion);
        let was_never_shown = self.accepted.as_ref().is_some_and(|accepted| !accepted.posted);
        if !occasion.is_automatic || is_push || was_never_shown {
            (self.accepted, self.replanned) = (Some(posting), None);
        } else {
            let is_accepted = self.accepted.as_ref().is_some_and(|accepted| same_plan(&accepted.plan, plan));
            self.replanned = (!is_accepted).then_some(posting);
        }
        pin_replacements(&mut self.replace, plan);
    }

    pub(super) fn void(&mut self) {
        (self.accepted, self.replanned) = (None, None);
    }

    /// Approvals carry over to the same plan on another head, and to a part of it on the same head.
    fn posting_of(&self, plan: &Plan, is_push: bool, occasion: &Occasion) -> Posting {
        let carries_over = |shown: &&Posting| {
            shown.posted && (same_plan(&shown.plan, plan) || (!is_push && uncovered(plan, &[&shown.plan]).is_empty()))
        };
        let Some(shown) = self.accepted.iter().chain(&self.replanned).find(carries_over) else {
            return Posting {
                plan: plan.clone(),
                heads: vec![occasion.head.clone()],
                digest: occasion.digest.clone(),
                posted: false,
                showing: occasion.showing,
                earlier_verdicts: occasion.earlier_verdicts.clone(),
            };
        };
        let others = shown.heads.iter().filter(|head| **head != occasion.head);
        Posting { plan: plan.clone(), heads: others.chain([&occasion.head]).cloned().collect(), ..shown.clone() }
    }

    /// Notes that a plan has been posted, if our plan comment is among `comments` and shows it.
    pub(super) fn find_posted(&mut self, comments: &[Comment]) {
        let Some(PlanStamp { head, content: Content::Plan { digest } }) = PlanStamp::among(comments) else { return };
        let shown_at = comments.iter().find(|comment| CommentKey::Plan.marks(comment)).and_then(|c| c.updated_at);
        for posting in self.accepted.iter_mut().chain(&mut self.replanned) {
            if !posting.posted && posting.is_for(&head) && posting.digest == digest {
                (posting.posted, posting.showing.at) = (true, shown_at);
            }
        }
    }

    /// An approval accepts what an automatic plan added.
    pub(super) fn accept_approved(&mut self, opinions: &Opinions) {
        let is_approved = |replanned: &Posting| replanned.posted && !opinions.approvers_of(replanned).is_empty();
        if !self.unconfirmed().is_empty() && self.replanned.as_ref().is_some_and(is_approved) {
            self.accepted = self.replanned.take();
        }
    }

    /// What the comment shows beyond the plan that a merge accepts.
    pub(super) fn unconfirmed(&self) -> Vec<Uncovered> {
        let accepted = Vec::from_iter(self.accepted.as_ref().map(|accepted| &accepted.plan));
        self.replanned.as_ref().map(|replanned| uncovered(&replanned.plan, &accepted)).unwrap_or_default()
    }
}

/// Ties each `--replace` to the object that was shown, so that its successor is not replaced too.
fn pin_replacements(requests: &mut [ReplaceRequest], plan: &Plan) {
    for request in requests.iter_mut().filter(|request| request.identifier.is_none()) {
        let change = plan.changes.iter().find(|change| is_called(&change.address, &request.address));
        request.identifier = change.and_then(|change| change.identifier.clone());
    }
}
