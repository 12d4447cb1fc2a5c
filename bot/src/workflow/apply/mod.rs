//! From what has landed on the default branch to what is applied, recorded and reported.
//!
//! An event is only a hint, and a job can die at any point. So every job that may apply does the same steps, on all that
//! is outstanding in the repository:
//!
//! 1. [`discover`] finds the merges and pushes since the [`cursor`].
//! 2. [`enqueue`] writes a pending apply for each stack that one affects, with what [`authorize`] makes of the review.
//! 3. [`order`] gathers the pending applies by stack, in dependency order.
//! 4. [`execute`] runs the engine's apply on each stack. Under the state's lock, [`approver`] collects the [`facts`] and
//!    asks the gate.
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
mod order;
mod outcome;
mod progress;
mod queue;
mod report;

pub(super) use queue::ApplyQueue;
pub(super) use report::check_token;

use self::discover::{BranchUpdate, MergeFinder};
use super::context::JobContext;

/// Enqueues and applies all that has landed, and finishes what earlier jobs have left. `from_event` is what the event
/// itself says has landed.
pub(super) async fn apply_landed(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    mut finder: MergeFinder<'_>,
    from_event: Vec<BranchUpdate>,
) -> anyhow::Result<()> {
    enqueue::enqueue_new_commits(ctx, queue, &mut finder, from_event).await?;
    process_queue(ctx, queue).await
}

/// Applies every pending apply that is queued, and posts each result that is not posted yet.
pub(super) async fn process_queue(ctx: &JobContext<'_>, queue: &mut ApplyQueue) -> anyhow::Result<()> {
    let mut pending = queue.pending_applies(ctx.repo).await?;
    if pending.iter().any(|one| one.record.is_queued()) {
        pending.retain(|one| !one.record.is_finished());
        let (before_merge, landed): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|one| one.record.trigger.is_before_merge());
        let stacks = order::landed_stacks(ctx, queue, landed).await?;
        execute::apply_stacks(ctx, queue, stacks).await?;
        for stacks in order::stacks_by_open_pull(ctx, &queue.main, before_merge).await? {
            execute::apply_stacks(ctx, queue, stacks).await?;
        }
        pending = queue.pending_applies(ctx.repo).await?;
    }
    report::post_results(ctx, pending).await
}
