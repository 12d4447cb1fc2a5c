//! Writes a pending apply for each stack that a merge or a push affects.
//!
//! This is where a review becomes an authorization: the plan that was on the pull request when it was merged is copied
//! into the pending apply, with who merged and who had approved. A direct push gets none, and so waits to be confirmed.

use std::collections::{BTreeMap, BTreeSet};

use carina_lang::S3Config;
use jiff::Timestamp;

use super::discover::{BranchUpdate, MergeFinder, Source};
use super::holds;
use super::queue::ApplyQueue;
use crate::forge::{Login, Merge, PullRequest};
use crate::gate::{Authorization, LatestReviews};
use crate::markers::CommentKey;
use crate::records::{
    ApplyState, Cursor, Located, PendingApply, PullPlans, RecordLocation, RecordStore, ReplyTo, Work,
};
use crate::repo::{ObjectId, Settings, StackPath, affected_stacks};
use crate::review::Access;
use crate::workflow::comments::post_job_error;
use crate::workflow::context::{DefaultBranch, JobContext, location_of, state_of};
use crate::workflow::plan::requested_stacks;
use crate::workflow::reviewers::{Pushers, latest_reviews, pushers};

/// What a merged pull request's reviewers saw and said.
#[derive(Default)]
struct Reviewed {
    plans: Vec<Located<PullPlans>>,
    reviews: LatestReviews,
    pushers: BTreeSet<Login>,
}

type Cursors = BTreeMap<RecordLocation, Option<ObjectId>>;

/// Enqueues `from_event`, and all that has landed since the cursor. Then it moves the cursor to the tip.
pub(super) async fn enqueue_new_commits(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    finder: &mut MergeFinder<'_>,
    from_event: Vec<BranchUpdate>,
) -> anyhow::Result<()> {
    let cursors = read_cursors_up_to_tip(ctx, queue, &from_event).await?;
    let tip = queue.main.tip.clone();
    let mut oldest = None;
    for cursor in cursors.values().flatten().collect::<BTreeSet<_>>() {
        if ctx.can_get(cursor).await? && ctx.git.contains(oldest.unwrap_or(cursor), cursor).await? {
            oldest = Some(cursor);
        }
    }
    // With no cursor this is the bot's first look, and what landed before it is left alone.
    let start = oldest.or(from_event.first().map(|update| &update.range.before)).unwrap_or(&tip);
    let mut updates = finder.between(start, &tip).await?;
    updates.retain(|found| from_event.iter().all(|update| update.trigger() != found.trigger()));
    for update in updates.iter().chain(&from_event) {
        enqueue_update(ctx, queue, update).await?;
    }
    advance_cursors(ctx, queue, &cursors).await;
    Ok(())
}

/// A cursor that is ahead of our fetch means that another job has seen a newer tip, so the branch is fetched again.
async fn read_cursors_up_to_tip(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    from_event: &[BranchUpdate],
) -> anyhow::Result<Cursors> {
    loop {
        find_stores(ctx, queue, from_event).await?;
        let cursors = read_cursors(ctx, queue).await;
        let mut is_behind = false;
        for cursor in cursors.values().flatten().collect::<BTreeSet<_>>() {
            is_behind |= !ctx.git.contains(&queue.main.tip, cursor).await?;
        }
        if !is_behind || ctx.is_still_tip(&queue.main).await? {
            return Ok(cursors);
        }
        queue.main = ctx.fetch_default_branch(&[]).await?;
    }
}

/// A bucket whose last stack has just been deleted is named only by the commit before.
async fn find_stores(ctx: &JobContext<'_>, queue: &mut ApplyQueue, from_event: &[BranchUpdate]) -> anyhow::Result<()> {
    let last_step = ctx.git.line(None, &queue.main.tip, 1).await?;
    let ranges = last_step.iter().chain(from_event.iter().map(|update| &update.range));
    let commits: BTreeSet<_> = ranges.map(|range| range.before.clone()).chain([queue.main.tip.clone()]).collect();
    for commit in commits {
        let index = ctx.index(&queue.main, &commit, Access::Full).await?;
        queue.add_stores(ctx.record_stores(&[&index]).await);
    }
    Ok(())
}

async fn read_cursors(ctx: &JobContext<'_>, queue: &mut ApplyQueue) -> Cursors {
    let mut cursors = Cursors::new();
    for store in queue.reachable_stores() {
        match store.cursor(ctx.repo).await {
            Ok(cursor) => {
                cursors.insert(store.id().clone(), cursor.map(|cursor| cursor.commit));
            }
            Err(error) => {
                tracing::warn!("{:#}", anyhow::Error::from(error));
                queue.out_of_reach.insert(store.id().clone());
            }
        }
    }
    cursors
}

async fn advance_cursors(ctx: &JobContext<'_>, queue: &ApplyQueue, cursors: &Cursors) {
    let tip = &queue.main.tip;
    for store in queue.reachable_stores() {
        let read = cursors.get(store.id()).and_then(Option::as_ref);
        if read == Some(tip) {
            continue;
        }
        // If another job has moved it meanwhile, it may be further on.
        let advance =
            |now: Option<Cursor>| now.filter(|now| Some(&now.commit) != read).unwrap_or(Cursor { commit: tip.clone() });
        if let Err(error) = store.update_cursor(ctx.repo, advance).await {
            tracing::warn!("{:#}", anyhow::Error::from(error));
        }
    }
}

async fn enqueue_update(ctx: &JobContext<'_>, queue: &mut ApplyQueue, update: &BranchUpdate) -> anyhow::Result<()> {
    let base = ctx.index(&queue.main, &update.range.before, Access::Full).await?;
    let head = ctx.index(&queue.main, &update.range.after, Access::Full).await?;
    if Settings::read(&*head.tree).is_ok_and(|settings| settings.plan_only) {
        return Ok(());
    }
    queue.add_stores(ctx.record_stores(&[&base, &head]).await);
    let reviewed = match &update.source {
        Source::Merge(pull, _) => read_reviewed(ctx, pull, &update.range.before, &queue.reachable_stores()).await?,
        Source::Push(_) => Reviewed::default(),
    };
    let mut is_complete = true;
    for stack in affected_stacks(&base, &head, &requested_stacks(&reviewed.plans, &head).into_keys().collect()) {
        let Some(state) = state_of(&stack, &base, &head) else { continue };
        let Ok(records) = ctx.record_location(state) else { continue };
        let written = if queue.out_of_reach.contains(&records) {
            Err(anyhow::anyhow!("the records of {} cannot be reached", location_of(state)))
        } else {
            write_pending(ctx, &queue.main, state, new_pending(update, &stack.path, state, &reviewed)).await
        };
        if let Err(error) = written {
            queue.out_of_reach.insert(records);
            let error = error.context(format!("{} is not applied yet", stack.path));
            if let Source::Merge(pull, _) = &update.source {
                post_job_error(ctx, pull.number, &CommentKey::NotQueued(update.range.after.clone()), &error).await;
            }
            queue.defer_error(error);
            is_complete = false;
        }
    }
    if let Source::Merge(pull, _) = &update.source
        && let Err(error) = holds::report_abandoned_states(ctx, pull, &reviewed.plans, [&base, &head]).await
    {
        queue.defer_error(error);
        is_complete = false;
    }
    // Until every stack has its pending apply, the next job needs the pull request's plans.
    if is_complete {
        for Located { store, record } in &reviewed.plans {
            store.update_pull_plans(ctx.repo, record.pull, &record.location, |_| None).await?;
        }
    }
    Ok(())
}

/// A read that fails is an error here: passing over it would turn a reviewed merge into an unreviewed one.
async fn read_reviewed(
    ctx: &JobContext<'_>,
    pull: &PullRequest,
    base: &ObjectId,
    stores: &[RecordStore],
) -> anyhow::Result<Reviewed> {
    let Pushers { known: pushers, are_all } = pushers(ctx, pull, base).await?;
    if !are_all {
        // The log may never come, and a merge cannot be asked for again.
        tracing::warn!(
            "GitHub does not say who pushed the head of pull request {}, so their approval counts",
            pull.number
        );
    }
    let mut plans = Vec::new();
    for store in stores {
        plans.extend(store.locate(store.pull_plans(ctx.repo, pull.number).await?));
    }
    if plans.is_empty() {
        return Ok(Reviewed { pushers, ..Reviewed::default() });
    }
    let (comments, reviews) = tokio::try_join!(ctx.forge.comments(pull.number), ctx.forge.reviews(pull.number))?;
    let mut reviews = latest_reviews(ctx.forge, pull, &reviews).await?;
    reviews.drop_approvals_of(&pushers);
    for Located { record, .. } in &mut plans {
        record.find_posted(&comments);
        record.accept_if_approved(&reviews);
    }
    Ok(Reviewed { plans, reviews, pushers })
}

fn new_pending(update: &BranchUpdate, path: &StackPath, state: &S3Config, reviewed: &Reviewed) -> PendingApply {
    let location = location_of(state);
    let plans = reviewed.plans.iter().map(|one| &one.record).find(|plans| plans.location == location);
    let (author, authorization) = match &update.source {
        Source::Merge(pull, merge) => {
            (Some(pull.author.clone()), plans.and_then(|plans| authorized_by(merge, pull, plans, &reviewed.reviews)))
        }
        Source::Push(by) => (by.clone(), None),
    };
    PendingApply {
        trigger: update.trigger(),
        path: path.clone(),
        location,
        commit: update.range.after.clone(),
        before: update.range.before.clone(),
        created_at: Timestamp::now(),
        author,
        pushers: reviewed.pushers.clone(),
        replace: plans.map(|plans| plans.replace.clone()).unwrap_or_default(),
        authorizations: Vec::from_iter(authorization),
        reply_to: ReplyTo::Commit(update.range.after.clone()),
        work: Work::default(),
        state: ApplyState::Queued,
        posted: None,
    }
}

/// A merge authorizes the accepted plan, if it was of the merged head and there to be seen.
fn authorized_by(
    merge: &Merge,
    pull: &PullRequest,
    plans: &PullPlans,
    reviews: &LatestReviews,
) -> Option<Authorization> {
    let accepted = plans.state.accepted()?;
    let was_seen = accepted.posted && accepted.is_for(&pull.head) && accepted.posted_at.was_by(merge.at);
    was_seen.then(|| accepted.authorization(&merge.by, reviews))
}

/// One that is there already stays as it is, except that it learns who pushed.
async fn write_pending(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    state: &S3Config,
    pending: PendingApply,
) -> anyhow::Result<()> {
    let store = ctx.record_store(state).await?;
    if let Some(applied) = store.status(&pending.location).await?.applied
        && includes(ctx, main, &applied, &pending.commit).await?
    {
        return Ok(());
    }
    store.ensure_bucket().await?;
    let write = |old: Option<PendingApply>| {
        let old = old.unwrap_or_else(|| pending.clone());
        Some(PendingApply { author: pending.author.clone().or(old.author.clone()), ..old })
    };
    store.update_pending_apply(ctx.repo, &pending.trigger, &pending.location, write).await?;
    Ok(())
}

/// Whether applying `applied` has applied `commit` too. It has not if the branch was then rewritten.
async fn includes(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    applied: &ObjectId,
    commit: &ObjectId,
) -> anyhow::Result<bool> {
    if ctx.git.contains(&main.tip, applied).await? {
        return Ok(ctx.git.contains(applied, commit).await?);
    }
    let newest = ctx.fetch(ctx.default_branch, &[]).await?;
    Ok(ctx.git.contains(&newest, applied).await? && ctx.git.contains(applied, commit).await?)
}
