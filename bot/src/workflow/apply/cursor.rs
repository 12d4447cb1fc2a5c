//! Reads and moves the cursors, which say how far the default branch has been searched for merges and pushes.
//!
//! Each record store has its own. The search starts at the oldest, so a bucket that was out of reach for a while
//! misses nothing. One that cannot be read is worked out again from the other records, and then replaced.

use std::collections::{BTreeMap, BTreeSet};

use carina_lang::BackendConfig;

use super::discover::{BranchUpdate, MergeFinder};
use super::queue::ApplyQueue;
use crate::engine::PlanMode;
use crate::records::{Cursor, RecordError, RecordLocation};
use crate::repo::{ObjectId, plan_only};
use crate::workflow::context::{DefaultBranch, JobContext, location_of};

pub(super) type Cursors = BTreeMap<RecordLocation, Position>;

pub(super) enum Position {
    At(ObjectId),
    Absent,
    Unreadable,
}

fn commits(cursors: &Cursors) -> BTreeSet<&ObjectId> {
    cursors.values().filter_map(|one| if let Position::At(commit) = one { Some(commit) } else { None }).collect()
}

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
        for cursor in commits(&cursors) {
            is_behind |= !ctx.git.contains(&queue.main.tip, cursor).await?;
        }
        if !is_behind || ctx.is_still_tip(&queue.main).await? {
            return Ok(cursors);
        }
        queue.main = ctx.fetch_default_branch(&[]).await?;
    }
}

/// Where the search for merges and pushes begins.
pub(super) async fn search_start(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    finder: &MergeFinder<'_>,
    cursors: &Cursors,
    from_event: &[BranchUpdate],
) -> anyhow::Result<ObjectId> {
    let mut starts = Vec::new();
    for cursor in commits(cursors) {
        if ctx.can_get(cursor).await? {
            starts.push(cursor.clone());
        }
    }
    let is_any_unreadable = cursors.values().any(|one| matches!(one, Position::Unreadable));
    if starts.is_empty() || is_any_unreadable {
        starts.extend(from_event.first().map(|update| update.range.before.clone()));
    }
    // On the bot's first look, what landed before is left alone, unless that was under `plan_only`.
    if commits(cursors).is_empty() && !cursors.is_empty() {
        starts.extend(plan_only::last_start(ctx.git, &main.tip).await?);
    }
    if is_any_unreadable {
        starts.extend(last_applied(ctx, main, cursors).await?);
        starts.extend(finder.still_recorded(main).await?.into_iter().map(|update| update.range.before));
    }
    let mut oldest = starts.first().unwrap_or(&main.tip);
    for start in &starts {
        if ctx.git.contains(oldest, start).await? {
            oldest = start;
        }
    }
    Ok(oldest.clone())
}

/// The commit that each stack was last brought up to, where its store's cursor cannot be read.
async fn last_applied(ctx: &JobContext<'_>, main: &DefaultBranch, cursors: &Cursors) -> anyhow::Result<Vec<ObjectId>> {
    let index = ctx.index(main, &main.tip, PlanMode::Full).await?;
    let mut found = Vec::new();
    for summary in index.stacks.values() {
        let Some(BackendConfig::S3(state)) = &summary.backend else { continue };
        if !ctx.record_location(state).is_ok_and(|records| matches!(cursors.get(&records), Some(Position::Unreadable)))
        {
            continue;
        }
        let applied = match ctx.record_store(state).await?.status(&location_of(state)).await {
            // That stack's own apply names the damage.
            Err(RecordError::Unreadable(_)) => None,
            status => status?.applied,
        };
        if let Some(commit) = applied
            && ctx.git.contains(&main.tip, &commit).await?
        {
            found.push(commit);
        }
    }
    Ok(found)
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
                cursors.insert(store.id().clone(), cursor.map_or(Position::Absent, |one| Position::At(one.commit)));
            }
            Err(RecordError::Unreadable(damaged)) => {
                tracing::warn!("{damaged}. Meanwhile, merges are looked for from each stack's last apply on");
                cursors.insert(store.id().clone(), Position::Unreadable);
            }
            Err(error) => {
                tracing::warn!("{}", error.with_causes());
                queue.out_of_reach.insert(store.id().clone());
            }
        }
    }
    cursors
}

/// `reached` is the tip, unless the search was cut short.
pub(super) async fn advance_cursors(ctx: &JobContext<'_>, queue: &ApplyQueue, cursors: &Cursors, reached: &ObjectId) {
    let new = Cursor { commit: reached.clone() };
    for store in queue.reachable_stores() {
        let written = match cursors.get(store.id()) {
            Some(Position::At(read)) if read == reached => continue,
            Some(Position::At(read)) => {
                if *reached != queue.main.tip && !ctx.git.contains(reached, read).await.unwrap_or(false) {
                    continue;
                }
                // If another job has moved it meanwhile, it may be further on.
                store.update_cursor(ctx.repo, |now| now.filter(|now| now.commit != *read).unwrap_or(new.clone())).await
            }
            Some(Position::Absent) | None => store.update_cursor(ctx.repo, |now| now.unwrap_or(new.clone())).await,
            Some(Position::Unreadable) => store.mend_cursor(ctx.repo, &new).await,
        };
        if let Err(error) = written {
            tracing::warn!("{}", error.with_causes());
        }
    }
}
