//! Writes a pending apply for each stack that a merge or a push affects.
//!
//! They are written before anything is applied, so that a job that dies leaves its work to the next. A direct push gets
//! no authorization, and so waits to be confirmed.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::backend::StateLocation;
use carina_lang::S3Config;
use jiff::Timestamp;

use super::abandoned;
use super::authorize::{Reviewed, authorized_by, read_reviewed};
use super::cursor::{advance_cursors, read_cursors_up_to_tip, search_start};
use super::discover::{BranchUpdate, MergeFinder, Source};
use super::queue::ApplyQueue;
use crate::engine::PlanMode;
use crate::event::CheckSubject;
use crate::forge::{Conclusion, PullRequest};
use crate::markers::CommentKey;
use crate::records::{ApplyState, Located, PendingApply, RecordError, ReplyTo, StackStatus, Trigger, Work};
use crate::render::Notice;
use crate::repo::{CommitRange, ObjectId, StackPath, affected_stacks, plan_only};
use crate::workflow::checks::{APPLY_CHECK, finish_check, start_check};
use crate::workflow::comments::{post_job_error, put_unless_final};
use crate::workflow::context::{DefaultBranch, JobContext, location_of, state_of};
use crate::workflow::lag::NotKnownYet;
use crate::workflow::plan::requested_stacks;
use crate::workflow::recorded::{RecordedPlans, UnreadablePlans};

/// Enqueues `from_event`, and all that has landed since the cursor. Then it moves the cursor to the tip.
pub(super) async fn enqueue_new_commits(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    finder: &mut MergeFinder<'_>,
    mut from_event: Vec<BranchUpdate>,
) -> anyhow::Result<()> {
    let cursors = read_cursors_up_to_tip(ctx, queue, &from_event).await?;
    let start = search_start(ctx, &queue.main, finder, &cursors, &from_event).await?;
    let mut reached = start.clone();
    let searched = enqueue_up_to_tip(ctx, queue, finder, &mut from_event, &mut reached).await;
    // A long search can use up GitHub's rate limit, so the next job goes on from where this one stopped.
    if searched.is_err() && reached != start {
        advance_cursors(ctx, queue, &cursors, &reached).await;
    }
    searched?;
    for update in &from_event {
        enqueue_update(ctx, queue, update).await?;
    }
    advance_cursors(ctx, queue, &cursors, &queue.main.tip).await;
    find_merges_among_pushes(ctx, queue, finder).await
}

/// Starts at `reached`, and moves it on. What it comes across of `from_event` is taken from there.
async fn enqueue_up_to_tip(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    finder: &mut MergeFinder<'_>,
    from_event: &mut Vec<BranchUpdate>,
    reached: &mut ObjectId,
) -> anyhow::Result<()> {
    let mut walk = finder.walk(&queue.main, reached, &queue.main.tip).await?;
    while let Some(updates) = finder.next(&queue.main, &mut walk).await? {
        for found in &updates {
            let Some(told) = from_event.extract_if(.., |told| told.trigger() == found.trigger()).next() else {
                enqueue_update(ctx, queue, found).await?;
                continue;
            };
            // The event tells only of the last of several pushes in a row, and perhaps of only a rebase's last commits.
            let earlier = CommitRange { before: found.range.before.clone(), after: told.range.before.clone() };
            if ctx.git.contains(&earlier.before, &earlier.after).await? {
                enqueue_update(ctx, queue, &told).await?;
            } else if let Source::Merge(..) = told.source {
                enqueue_update(ctx, queue, found).await?;
            } else {
                enqueue_update(ctx, queue, &BranchUpdate { range: earlier, source: Source::Push(None) }).await?;
                enqueue_update(ctx, queue, &told).await?;
            }
        }
        reached.clone_from(&updates[0].range.after);
    }
    Ok(())
}

/// Asks again about each direct push that waits and that nobody has confirmed. GitHub may since have learnt that it
/// was a merge, whose pending applies then take its place.
async fn find_merges_among_pushes(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    finder: &mut MergeFinder<'_>,
) -> anyhow::Result<()> {
    let mut pushes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for one in queue.pending_applies(ctx).await? {
        let PendingApply { trigger, before, commit, authorizations, .. } = &one.record;
        if matches!(trigger, Trigger::Push(_)) && authorizations.is_empty() && !one.record.is_finished() {
            pushes.entry((before.clone(), commit.clone())).or_default().push(one);
        }
    }
    for ((before, after), pending) in pushes {
        if !ctx.git.contains(&queue.main.tip, &after).await? || !ctx.git.contains(&after, &before).await? {
            continue;
        }
        match finder.between(&queue.main, &before, &after).await {
            Ok(updates) if updates.iter().any(|update| matches!(update.source, Source::Merge(..))) => {
                replace_push(ctx, queue, &pending, updates).await?;
            }
            Err(error) if !error.is::<NotKnownYet>() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// `pending` are those of one push, and `updates` are what it has turned out to be.
async fn replace_push(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    pending: &[Located<PendingApply>],
    updates: Vec<BranchUpdate>,
) -> anyhow::Result<()> {
    let push = &pending[0].record;
    let (mut still_pushed, mut before) = (BTreeSet::new(), push.before.clone());
    for mut update in updates {
        if let Source::Push(by) = &mut update.source {
            by.clone_from(&push.author);
        }
        let Some(locations) = enqueue_update(ctx, queue, &update).await? else { return Ok(()) };
        if update.trigger() == push.trigger {
            (still_pushed, before) = (locations, update.range.before);
        }
    }
    if still_pushed.is_empty() && pending.iter().any(|one| one.record.posted.is_some()) {
        let subject = CheckSubject::Apply { token: String::new() };
        let check = start_check(ctx, APPLY_CHECK, &push.commit, &subject).await?;
        finish_check(ctx, check, &Notice::NoDirectPush.check(Conclusion::Cancelled)).await?;
    }
    for Located { store, record } in pending {
        let narrow = |old: Option<PendingApply>| {
            let kept = old.filter(|_| still_pushed.contains(&record.location))?;
            Some(PendingApply { before: before.clone(), ..kept })
        };
        store.update_pending_apply(ctx.repo, &record.trigger, &record.location, narrow).await?;
    }
    Ok(())
}

/// Gives the states that the update affects, or `None` if some of its work is left to a later job.
async fn enqueue_update(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    update: &BranchUpdate,
) -> anyhow::Result<Option<BTreeSet<StateLocation>>> {
    let CommitRange { before, after } = &update.range;
    let base = ctx.index(&queue.main, before, PlanMode::Full).await?;
    let head = ctx.index(&queue.main, after, PlanMode::Full).await?;
    queue.add_stores(ctx.record_stores(&[&base, &head]).await);
    let RecordedPlans { plans, unreadable, out_of_reach } = match &update.source {
        Source::Merge(pull, _) => {
            RecordedPlans::read(ctx.repo, &queue.reachable_stores(), pull.number, [&head, &base]).await
        }
        Source::Push(_) => RecordedPlans::default(),
    };
    // Passing over a store that did not answer would turn a reviewed merge into an unreviewed one.
    let mut is_complete = out_of_reach.is_empty();
    for (records, error) in out_of_reach {
        queue.out_of_reach.insert(records);
        queue.defer_error(error);
    }
    let requested = requested_stacks(&plans, &head).into_keys().chain(unreadable.iter().map(|one| one.path.clone()));
    let stacks = affected_stacks(&base, &head, &requested.collect());
    let mut reviewed = Reviewed::default();
    if let Source::Merge(pull, _) = &update.source
        && !(stacks.is_empty() && plans.is_empty())
    {
        reviewed = read_reviewed(ctx, pull, before, plans).await?;
        report_unreadable(ctx, pull, &unreadable).await?;
    }
    // Whoever merged under `plan_only` was told that merging applies nothing.
    let was_plan_only =
        plan_only::is_on(ctx.git, before, &base.tree).await? || plan_only::is_on(ctx.git, after, &head.tree).await?;
    if stacks.is_empty() {
        queue.main.forget(before);
    }
    let mut locations = BTreeSet::new();
    for stack in stacks {
        let Some(state) = state_of(&stack, &base, &head) else { continue };
        let Ok(records) = ctx.record_location(state) else { continue };
        locations.insert(location_of(state));
        let mut pending = new_pending(update, &stack.path, state, &reviewed);
        if was_plan_only {
            pending.authorizations.clear();
        }
        let written = if queue.out_of_reach.contains(&records) {
            Err(anyhow::anyhow!("the records of {} cannot be reached", location_of(state)))
        } else {
            write_pending(ctx, &queue.main, state, pending).await
        };
        if let Err(error) = written {
            if !matches!(error.downcast_ref(), Some(RecordError::Unreadable(_))) {
                queue.out_of_reach.insert(records);
            }
            let error = error.context(format!("{} is not applied yet", stack.path));
            if let Source::Merge(pull, _) = &update.source {
                post_job_error(ctx, pull.number, &CommentKey::NotQueued(after.clone()), &error).await;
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
    } else {
        queue.half_enqueued.insert(update.trigger());
    }
    Ok(is_complete.then_some(locations))
}

/// Those stacks get no authorization, and so wait to be confirmed. Their records stay as they are.
async fn report_unreadable(
    ctx: &JobContext<'_>,
    pull: &PullRequest,
    unreadable: &[UnreadablePlans],
) -> anyhow::Result<()> {
    if unreadable.is_empty() {
        return Ok(());
    }
    let (stacks, errors) = unreadable.iter().map(|one| (one.path.clone(), one.damage.to_string())).unzip();
    let key = CommentKey::UnreadableReviews(pull.head.clone());
    Ok(put_unless_final(ctx.forge, pull.number, &key, &Notice::UnreadableReviews { stacks, errors }.comment(&key))
        .await?)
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
        merged_by: if let Source::Merge(_, merge) = &update.source { Some(merge.by.clone()) } else { None },
        pushers: reviewed.pushers.clone(),
        replace: plans.map(|plans| plans.replace.clone()).unwrap_or_default(),
        authorizations: Vec::from_iter(authorization),
        accepted_findings: plans.map(|plans| plans.standing_acceptances(&reviewed.pushers)).unwrap_or_default(),
        reply_to: ReplyTo::Commit(update.range.after.clone()),
        round: 0,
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
    mut pending: PendingApply,
) -> anyhow::Result<()> {
    let store = ctx.record_store(state).await?;
    let StackStatus { applied, hold, .. } = match store.status(&pending.location).await {
        // The pending apply keeps the change until the status is mended. Its apply reads that again, and names it.
        Err(RecordError::Unreadable(_)) => StackStatus::default(),
        status => status?,
    };
    if let Some(hold) = hold.filter(|hold| pending.trigger.pull().is_some_and(|pull| hold.is_by(ctx.repo, pull))) {
        pending.drop_replacements_of(&hold.created);
    }
    if let Some(applied) = applied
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
