//! Leaves a pull request alone when an automatic plan has nothing new to say.
//!
//! A merge has every open pull request on its stack planned again, and most plans stay as they were. Even reading each
//! one's comment and check would use up GitHub's limits, so the records say what those show.

use carina_core::plan::same_plan;
use carina_lang::BackendConfig;
use futures::future::try_join_all;

use super::{PullContext, merge_effect, revisions};
use crate::engine::PlanMode;
use crate::finding::Level;
use crate::forge::PullRequest;
use crate::records::{Fingerprint, Located, PullPlans};
use crate::render::{PlanPage, Size, plan_annotations};
use crate::review::{MergeEffect, Review, StackReview};
use crate::workflow::context::{DefaultBranch, JobContext};

/// Follows one plan from its review to the end of its check.
pub(super) struct Posting {
    only_if_new: bool,
    fingerprint: Option<Fingerprint>,
    /// Empty until the comment is posted.
    recorded: Vec<Located<PullPlans>>,
}

impl Posting {
    pub fn always() -> Self {
        Self { only_if_new: false, fingerprint: None, recorded: Vec::new() }
    }

    pub fn only_if_new() -> Self {
        Self { only_if_new: true, ..Self::always() }
    }

    pub async fn can_be_skipped(&mut self, ctx: &JobContext<'_>, loaded: &PullContext, review: &Review) -> bool {
        self.fingerprint = fingerprint(ctx, loaded, review);
        let Some(fingerprint) = self.fingerprint.as_ref().filter(|_| self.only_if_new) else { return false };
        let is_all_recorded = !ctx.unrecorded_posts.lock().contains(&loaded.pull.number);
        is_all_recorded && is_shown(loaded, review, fingerprint).await
    }

    /// The fingerprint leaves out holds and records that could not be written, so a page that has either gets none.
    pub fn note_posted(&mut self, page: &PlanPage<'_>, recorded: Vec<Located<PullPlans>>) {
        if page.notices.values().all(|notices| notices.held_by.is_none() && notices.unrecorded.is_none()) {
            self.recorded = recorded;
        }
    }

    /// If this fails, the next automatic plan only writes the comment and the check again.
    pub async fn note_check_ended(&self, ctx: &JobContext<'_>) {
        let Some(fingerprint) = &self.fingerprint else { return };
        let mut writes = Vec::new();
        for Located { store, record } in &self.recorded {
            let mark = move |now: Option<PullPlans>| Some(now?.mark_shown(record, fingerprint));
            writes.push(store.update_pull_plans(ctx.repo, record.pull, &record.location, mark));
        }
        match (try_join_all(writes).await, self.recorded.first()) {
            (Ok(_), Some(noted)) => _ = ctx.unrecorded_posts.lock().remove(&noted.record.pull),
            (Ok(_), None) => {}
            (Err(error), _) => tracing::warn!("{}", error.with_causes()),
        }
    }
}

/// Of all that the comment and the check would say but the base's commit and the age of the reads.
/// `None` if not all of that is known.
fn fingerprint(ctx: &JobContext<'_>, loaded: &PullContext, review: &Review) -> Option<Fingerprint> {
    let PullContext { pull, unreadable, out_of_reach, .. } = loaded;
    let effect = merge_effect(loaded, ctx.default_branch);
    if effect != MergeEffect::MergeApplies || !unreadable.is_empty() || !out_of_reach.is_empty() {
        return None;
    }
    let mut page = PlanPage::new(review, Some(revisions(ctx.forge, &pull.head, &pull.head, &pull.base_branch)), effect);
    page.tells_age_of_reads = false;
    let places = plan_annotations(&page).into_iter().map(|one| format!("{} {} {}\n", one.path, one.line, one.message));
    // The whole page is drawn once, and one that has to fit many times.
    let text = format!("{} {}\n{}{}", pull.head, page.has_failed(), page.body(Size::Whole), String::from_iter(places));
    Some(Fingerprint::of(&text))
}

/// The page masks secrets and shortens lists, so the plans and findings themselves must be the same too.
async fn is_shown(loaded: &PullContext, review: &Review, fingerprint: &Fingerprint) -> bool {
    let is_recorded = |stack: &StackReview| {
        let plans = loaded
            .plans
            .iter()
            .map(|one| &one.record)
            .find(|one| Some(&one.location) == stack.affected.location.as_ref());
        let (Some(plans), Ok(annotated)) = (plans, &stack.outcome) else { return false };
        plans.state.latest().is_some_and(|latest| latest.posted && same_plan(&latest.plan, &annotated.exact))
            && annotated.findings.iter().filter(|finding| finding.level != Level::Warn).eq(&plans.findings)
    };
    let is_in_s3 = |stack: &&StackReview| {
        let head = loaded.head.as_ref().unwrap_or(&loaded.base);
        !matches!(head.backend(&stack.affected.path), Some(BackendConfig::Local { .. }))
    };
    if loaded.plans.is_empty() || !review.stacks.iter().filter(is_in_s3).all(is_recorded) {
        return false;
    }
    for Located { store, record } in &loaded.plans {
        if record.shown.as_ref() != Some(fingerprint)
            || !store.status(&record.location).await.is_ok_and(|status| status.hold.is_none())
        {
            return false;
        }
    }
    true
}

/// Whether this very head has a full plan on record, so that nobody need be asked again whether it may have one.
pub(super) async fn was_planned_in_full(ctx: &JobContext<'_>, main: &DefaultBranch, pull: &PullRequest) -> bool {
    let Ok(index) = ctx.index(main, &main.tip, PlanMode::Full).await else { return false };
    let is_of_head = |plans: &PullPlans| plans.state.latest().is_some_and(|one| one.posted && one.is_for(&pull.head));
    for store in ctx.record_stores(&[&index]).await {
        if store.pull_plans(ctx.repo, pull.number).await.is_ok_and(|found| found.records.iter().any(is_of_head)) {
            return true;
        }
    }
    false
}
