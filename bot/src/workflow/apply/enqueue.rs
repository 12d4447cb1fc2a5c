//! Writes a pending apply for each stack that a merge or a push affects.
//!
//! They are written before anything is applied, so that a job that dies leaves its work to the next. A direct push gets
//! no authorization, and so waits to be confirmed.

use std::collections::BTreeSet;

use carina_lang::S3Config;
use jiff::Timestamp;

use super::abandoned;
use super::authorize::{Reviewed, authorized_by, read_reviewed};
use super::cursor::{advance_cursors, read_cursors_up_to_tip};
use super::discover::{BranchUpdate, MergeFinder, Source};
use super::queue::ApplyQueue;
use crate::engine::PlanMode;
use crate::markers::CommentKey;
use crate::records::{ApplyState, Located, PendingApply, ReplyTo, Work};
use crate::repo::{ObjectId, Settings, StackPath, affected_stacks};
use crate::workflow::comments::post_job_error;
use crate::workflow::context::{DefaultBranch, JobContext, location_of, state_of};
use crate::workflow::plan::requested_stacks;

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

async fn enqueue_update(ctx: &JobContext<'_>, queue: &mut ApplyQueue, update: &BranchUpdate) -> anyhow::Result<()> {
    let base = ctx.index(&queue.main, &update.range.before, PlanMode::Full).await?;
    let head = ctx.index(&queue.main, &update.range.after, PlanMode::Full).await?;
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
        && let Err(error) = abandoned::report_abandoned_states(ctx, pull, &reviewed.plans, [&base, &head]).await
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
        let mut kept = old.unwrap_or_else(|| pending.clone());
        kept.learn_author(pending.author.as_ref());
        Some(kept)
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
