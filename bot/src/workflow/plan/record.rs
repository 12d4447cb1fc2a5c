//! Records the plans of a pull request before they are posted, so that a merge can be held to them.
//!
//! A comment can be edited by any writer, and can fail to be posted. So the record says what was planned, and is marked
//! once the comment is known to show it.

use std::collections::BTreeMap;

use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, PlanDelta};
use futures::future::{join_all, try_join_all};

use super::{PlanRequest, PullContext};
use crate::access::Purpose;
use crate::finding::{Finding, Level};
use crate::forge::{Comment, PostedAt, RepoName};
use crate::gate::{Hold, LatestReviews};
use crate::records::{Cursor, Located, PlanRun, PullPlans, RecordStore};
use crate::render::{PlanPage, SinceLastPush};
use crate::repo::{ObjectId, StackIndex, StackPath, plan_only};
use crate::review::{MergeEffect, Review, StackNotices};
use crate::workflow::context::{JobContext, location_of, state_of};
use crate::workflow::reviewers::latest_reviews;

/// A pull request that has just been planned.
pub(super) struct PlannedPull<'a> {
    pub loaded: &'a PullContext,
    pub head: &'a StackIndex,
    pub request: Option<&'a PlanRequest>,
    pub comments: &'a [Comment],
}

/// A stack that the pull request affects now, or did when it was last planned.
struct Entry<'a> {
    path: &'a StackPath,
    store: anyhow::Result<RecordStore>,
    plan: Option<&'a Plan>,
    findings: &'a [Finding],
    is_affected: bool,
}

/// Also tells `page` what the records say. Returns the records as they now are.
pub(super) async fn record_plans(
    ctx: &JobContext<'_>,
    planned: &PlannedPull<'_>,
    page: &mut PlanPage<'_>,
) -> anyhow::Result<Vec<Located<PullPlans>>> {
    let PullContext { pull, plans, .. } = planned.loaded;
    if page.merge_effect != MergeEffect::MergeApplies {
        void_plans(ctx.repo, plans, None).await?;
        return Ok(Vec::new());
    }
    let entries = entries(ctx, planned, page.review).await;
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let (reviews, ()) = tokio::join!(ctx.forge.reviews(pull.number), start_cursor(ctx, planned.loaded));
    let reviews = reviews?;
    let mut latest = LatestReviews::default();
    if plans.iter().any(|one| one.record.state.replanned().is_some()) {
        latest = latest_reviews(ctx.forge, pull, &reviews).await?;
    }
    let is_known = plans.iter().any(|one| one.record.head.as_ref() == Some(&pull.head));
    let run = PlanRun {
        head: pull.head.clone(),
        previous_head: previous_head(plans, &pull.head),
        is_automatic: is_known && planned.request.is_none(),
        digest: page.digest(),
        posted_at: PostedAt { last_comment: planned.comments.iter().map(|comment| comment.id).max(), at: None },
        earlier_reviews: reviews.iter().map(|review| review.id).collect(),
    };
    let mut writes = Vec::new();
    for (location, entry) in &entries {
        writes.push(write_plans(ctx.repo, planned, location, entry, &run, &latest));
    }

    let (mut recorded, mut deltas) = (Vec::new(), Vec::new());
    for ((location, entry), written) in entries.iter().zip(join_all(writes).await) {
        let forbidden = ctx.engine.access_control.cloud(ctx.repo, location, Purpose::Apply).err();
        let mut notices = StackNotices { forbidden: forbidden.map(|why| why.0), ..StackNotices::default() };
        match written {
            Ok((Some(located), hold)) => {
                notices.held_by = hold.filter(|hold| !hold.is_by(ctx.repo, pull.number));
                notices.not_accepted = located.record.not_accepted();
                deltas.extend(delta(&located.record, entry).map(|delta| (entry.path.clone(), delta)));
                recorded.push(located);
            }
            Ok((None, _)) => {}
            Err(error) => notices.unrecorded = Some(format!("{error:#}")),
        }
        if entry.plan.is_some() {
            page.notices.insert(entry.path.clone(), notices);
        }
    }
    // After a failure or an automatic plan, a difference is not the push's doing.
    if page.review.failures() == 0 && recorded.iter().all(|one| one.record.state.replanned().is_none()) {
        page.since_last_push = run.previous_head.map(|head| SinceLastPush { head, deltas });
    }
    Ok(recorded)
}

async fn entries<'a>(
    ctx: &JobContext<'_>,
    planned: &PlannedPull<'a>,
    review: &'a Review,
) -> BTreeMap<StateLocation, Entry<'a>> {
    let mut entries = BTreeMap::new();
    for Located { store, record } in &planned.loaded.plans {
        let entry =
            Entry { path: &record.path, store: Ok(store.clone()), plan: None, findings: &[], is_affected: false };
        entries.insert(record.location.clone(), entry);
    }
    for stack in &review.stacks {
        if let Some(state) = state_of(&stack.affected, &planned.loaded.base, planned.head) {
            let plan = stack.outcome.as_ref().ok().map(|annotated| &annotated.exact);
            // Without the earlier record, an automatic plan would pass for one that a person caused.
            let unreached = ctx.record_location(state).ok().and_then(|id| planned.loaded.out_of_reach.get(&id));
            let store = match unreached {
                Some(error) => Err(anyhow::anyhow!("{error:#}")),
                None => ctx.record_store(state).await,
            };
            let findings = stack.outcome.as_ref().map_or(&[][..], |annotated| &annotated.findings);
            let entry = Entry { path: &stack.affected.path, store, plan, findings, is_affected: true };
            entries.insert(location_of(state), entry);
        }
    }
    entries
}

/// Gives the stack's hold too.
async fn write_plans(
    repo: &RepoName,
    planned: &PlannedPull<'_>,
    location: &StateLocation,
    entry: &Entry<'_>,
    run: &PlanRun,
    reviews: &LatestReviews,
) -> anyhow::Result<(Option<Located<PullPlans>>, Option<Hold>)> {
    let store = entry.store.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
    let pull = planned.loaded.pull.number;
    let requested = planned.request.and_then(|request| request.stacks.get(entry.path));
    let revise = |old: Option<PullPlans>| {
        let mut plans = old.unwrap_or_else(|| PullPlans::new(pull, entry.path.clone(), location.clone()));
        plans.path = entry.path.clone();
        if let Some(replace) = requested {
            // A name that matches nothing must not spoil every later plan.
            plans.request(Some(entry.plan.map(|_| replace.clone()).unwrap_or_default()));
        }
        plans.find_posted(planned.comments);
        plans.accept_if_approved(reviews);
        plans.revise(entry.plan, run);
        plans.findings = entry.findings.iter().filter(|finding| finding.level != Level::Warn).cloned().collect();
        let had_plan = plans.earlier.as_ref().is_some_and(|earlier| earlier.plan.is_some());
        (entry.is_affected || plans.requested || had_plan).then_some(plans)
    };
    let (plans, status) =
        tokio::try_join!(store.update_pull_plans(repo, pull, location, revise), store.status(location))?;
    Ok((plans.map(|record| Located { store: store.clone(), record }), status.hold))
}

/// If this fails, the comment itself still shows that the plan was posted.
pub(super) async fn mark_posted(repo: &RepoName, recorded: &[Located<PullPlans>], comment: Comment) {
    let comments = [comment];
    let find = |plans: Option<PullPlans>| {
        let mut plans = plans?;
        plans.find_posted(&comments);
        Some(plans)
    };
    let mut writes = Vec::new();
    for Located { store, record } in recorded {
        if record.state.latest().is_some_and(|latest| !latest.posted) {
            writes.push(store.update_pull_plans(repo, record.pull, &record.location, find));
        }
    }
    if let Err(error) = try_join_all(writes).await {
        tracing::warn!("{}", error.with_causes());
    }
}

pub(super) async fn void_plans(
    repo: &RepoName,
    plans: &[Located<PullPlans>],
    head: Option<&ObjectId>,
) -> anyhow::Result<()> {
    let void = |plans: Option<PullPlans>| {
        let mut plans = plans?;
        plans.void(head);
        Some(plans)
    };
    for Located { store, record } in plans {
        store.update_pull_plans(repo, record.pull, &record.location, void).await?;
    }
    Ok(())
}

/// From its first plan on, the bot answers for every merge, even one whose event is lost.
async fn start_cursor(ctx: &JobContext<'_>, loaded: &PullContext) {
    let (repo, tip) = (ctx.repo, &loaded.main.tip);
    let mut without_cursor = Vec::new();
    for store in &loaded.stores {
        match store.cursor(repo).await {
            Ok(Some(_)) => return,
            Ok(None) => without_cursor.push(store),
            Err(_) => {}
        }
    }
    // Without a cursor, the first job that applies looks for the same commit.
    let Ok(under_plan_only) = plan_only::last_start(ctx.git, tip).await else { return };
    let commit = under_plan_only.as_ref().unwrap_or(tip);
    for store in without_cursor {
        let start = |cursor: Option<Cursor>| cursor.unwrap_or(Cursor { commit: commit.clone() });
        // Writing the plans fails in the same way, and the comment then says why.
        let _ = store.update_cursor(repo, start).await;
    }
}

fn previous_head(plans: &[Located<PullPlans>], head: &ObjectId) -> Option<ObjectId> {
    plans.iter().find_map(|Located { record, .. }| match &record.head {
        Some(recorded) if recorded == head => record.earlier.as_ref().map(|earlier| earlier.head.clone()),
        other => other.clone(),
    })
}

fn delta(plans: &PullPlans, entry: &Entry<'_>) -> Option<PlanDelta> {
    let earlier = plans.earlier.as_ref().and_then(|earlier| earlier.plan.as_ref());
    Some(PlanDelta::between(earlier, entry.plan)).filter(|delta| !delta.is_empty())
}
