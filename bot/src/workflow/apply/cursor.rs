//! Reads and moves the cursors, which say how far the default branch has been searched for merges and pushes.
//!
//! Each record store has its own. The search starts at the oldest, so a bucket that was out of reach for a while
//! misses nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::discover::BranchUpdate;
use super::queue::ApplyQueue;
use crate::engine::PlanMode;
use crate::records::{Cursor, RecordLocation};
use crate::repo::ObjectId;
use crate::workflow::context::JobContext;

pub(super) type Cursors = BTreeMap<RecordLocation, Option<ObjectId>>;

/// A cursor that is ahead of our fetch means that another job has seen a newer tip, so the branch is fetched again.
pub(super) async fn read_cursors_up_to_tip(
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
        let index = ctx.index(&queue.main, &commit, PlanMode::Full).await?;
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

pub(super) async fn advance_cursors(ctx: &JobContext<'_>, queue: &ApplyQueue, cursors: &Cursors) {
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
