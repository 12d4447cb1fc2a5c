//! From what has landed on the default branch to what is applied, recorded and reported.
//!
//! An event is only a hint, and a job can die at any point. So every job that may apply does the same steps, on all that
//! is outstanding in the repository:
//!
//! 1. [`discover`] finds the merges and pushes since the [`cursor`].
//! 2. [`enqueue`] writes a pending apply for each stack that one affects, with what [`authorize`] makes of the review.
//! 3. [`order`] gathers the pending applies by stack, in one graph.
//! 4. [`execute`] runs the engine's apply on each stack, as its [`standing`] among the others allows. Under the state's
//!    lock, [`approver`] collects the [`facts`], also from the stack's [`surroundings`] and its [`inspector`], and asks
//!    the gate.
//! 5. [`outcome`] writes the history entry and the new states, before the lock is released.
//! 6. [`report`] posts each result, and deletes the pending applies that are finished.

pub(super) mod abandoned;
mod approver;
mod authorize;
mod cursor;
pub(super) mod discover;
mod enqueue;
mod execute;
pub(super) mod facts;
pub(super) mod governing;
mod inspector;
mod notes;
mod order;
mod outcome;
mod progress;
mod queue;
mod report;
mod standing;
mod surroundings;

use std::collections::BTreeSet;

pub(super) use queue::ApplyQueue;
pub(super) use report::check_token;

use self::discover::{BranchUpdate, MergeFinder};
use super::context::JobContext;
use super::display::{list_stacks, log_failure, note_removals};
use crate::engine::PlanMode;
use crate::records::{ApplyState, Located, PendingApply, Trigger};
use crate::repo::StackPath;

/// Each look that finds a job's own merge overtaken means that yet another has landed meanwhile.
const MOST_LOOKS: usize = 5;

/// [`apply_landed`] for the job of a merge or a push, which answers for it: the job does not end well while that has
/// failed or is still queued, whichever job had it.
pub(super) async fn apply_own(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    finder: MergeFinder<'_>,
    from_event: Vec<BranchUpdate>,
) -> anyhow::Result<()> {
    let own: BTreeSet<_> = from_event.iter().map(BranchUpdate::trigger).collect();
    apply_landed(ctx, queue, finder, from_event).await?;
    let left_behind = |queue: &ApplyQueue| {
        let queued = queue.unfinished.iter().find(|one| one.is_queued() && own.contains(&one.trigger));
        queued.filter(|_| !queue.has_error()).map(|one| one.path.clone())
    };
    for look in 1.. {
        let Some(path) = left_behind(queue) else { break };
        anyhow::ensure!(look < MOST_LOOKS, "{path} is not applied yet: other jobs keep getting to it first");
        queue.main = ctx.fetch_default_branch(&[]).await?;
        apply_landed(ctx, queue, MergeFinder::new(ctx), Vec::new()).await?;
    }
    if let Some(damaged) = queue.damaged.iter().find(|one| own.iter().any(|trigger| one.is_of(trigger))) {
        queue.defer_error(damaged.clone().into());
    }
    // A run on a schedule or a dispatch has no merge of its own, and may be the only run that a merge gets.
    let all = queue.unfinished.iter().map(|one| one.trigger.clone());
    let answered_for = if own.is_empty() { all.filter(|one| matches!(one, Trigger::Merge(_))).collect() } else { own };
    report::recall_results(ctx, &queue.unfinished, &answered_for);
    Ok(())
}

/// Enqueues and applies all that has landed, and finishes what earlier jobs have left. `from_event` is what the event
/// itself says has landed.
pub(super) async fn apply_landed(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    mut finder: MergeFinder<'_>,
    from_event: Vec<BranchUpdate>,
) -> anyhow::Result<()> {
    enqueue::enqueue_new_commits(ctx, queue, &mut finder, from_event).await?;
    let tip = ctx.index(&queue.main, &queue.main.tip, PlanMode::Full).await?;
    list_stacks(ctx, &tip, &queue.reachable_stores()).await;
    process_queue(ctx, queue).await
}

/// Applies every pending apply that is queued, and posts each result that is not posted yet.
pub(super) async fn process_queue(ctx: &JobContext<'_>, queue: &mut ApplyQueue) -> anyhow::Result<()> {
    let mut pending = queue.pending_applies(ctx).await?;
    let may_go_on = |one: &PendingApply| one.is_queued() || one.awaits_its_time() || may_resume(one, &pending);
    let mut is_due = pending.iter().any(|one| may_go_on(&one.record));
    // A user that the files do not show is not waited for in the first round, and may have let go in it.
    for _ in 0..2 {
        if !is_due {
            break;
        }
        pending.retain(|one| !one.record.is_finished());
        let (before_merge, landed): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|one| one.record.trigger.is_before_merge());
        let rollout = order::landed_stacks(ctx, queue, landed).await?;
        execute::apply_stacks(ctx, queue, rollout).await?;
        for mut rollout in order::stacks_by_open_pull(ctx, &queue.main, before_merge).await? {
            let all = queue.pending_applies(ctx).await?.into_iter().map(|one| one.record);
            let landed = all.filter(|one| !one.is_finished() && !one.trigger.is_before_merge());
            rollout.waiting_elsewhere = landed.map(|one| one.path).collect();
            execute::apply_stacks(ctx, queue, rollout).await?;
        }
        pending = queue.pending_applies(ctx).await?;
        is_due = !queue.has_error() && pending.iter().any(|one| is_freed(&one.record, &pending));
    }
    queue.unfinished = pending.iter().map(|one| &one.record).filter(|one| !one.is_finished()).cloned().collect();
    log_failure(note_removals(ctx, &queue.main, &queue.reachable_stores(), &queue.unfinished).await);
    report::post_results(ctx, queue, pending).await
}

/// Whether a stack that it waits for no longer waits itself. The job that applied that one may have died since.
fn may_resume(one: &PendingApply, all: &[Located<PendingApply>]) -> bool {
    awaits_a_stack_without(one, all, PendingApply::holds_up_readers)
}

/// Whether its deletes were put off for a stack that has nothing left to apply.
fn is_freed(one: &PendingApply, all: &[Located<PendingApply>]) -> bool {
    matches!(one.state, ApplyState::PutOff { .. }) && awaits_a_stack_without(one, all, |other| !other.is_finished())
}

fn awaits_a_stack_without(one: &PendingApply, all: &[Located<PendingApply>], waits: fn(&PendingApply) -> bool) -> bool {
    let has_one = |path: &StackPath| all.iter().any(|other| other.record.path == *path && waits(&other.record));
    !one.awaited_stacks().into_iter().all(has_one)
}
