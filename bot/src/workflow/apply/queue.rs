//! A repository's pending applies, as one job sees them. They are the apply queue, which is apart from the service's
//! queue of jobs.
//!
//! They lie in as many buckets as the repository has states in. One bucket that is out of reach must not hold up the
//! stacks of the others, so its error is kept, and the job fails with it only once the rest is done.

use std::collections::{BTreeMap, BTreeSet};

use super::order::StackApply;
use crate::records::{ApplyState, Damaged, Listing, Located, PendingApply, RecordLocation, RecordStore, Trigger, Work};
use crate::repo::{Ancestry, ObjectId};
use crate::workflow::context::{DefaultBranch, JobContext};

pub(in crate::workflow) struct ApplyQueue {
    pub main: DefaultBranch,
    stores: BTreeMap<RecordLocation, RecordStore>,
    /// The stores that could not be read or written. What follows their stacks waits.
    pub(super) out_of_reach: BTreeSet<RecordLocation>,
    /// The pending applies that could not be read when they were last listed.
    pub(super) damaged: Vec<Damaged>,
    /// The merges and pushes that still lack a pending apply for some stack.
    pub(super) half_enqueued: BTreeSet<Trigger>,
    /// What was left when the queue was last worked off, as it was before its results were posted.
    pub(super) unfinished: Vec<PendingApply>,
    first_error: Option<anyhow::Error>,
    /// A job lists the queue many times, and git is asked again only for a new commit or after a fetch.
    history: Option<History>,
}

struct History {
    tip: ObjectId,
    commits: BTreeSet<ObjectId>,
    ancestry: Ancestry,
}

impl ApplyQueue {
    pub fn new(main: DefaultBranch) -> Self {
        let (stores, out_of_reach, damaged, half_enqueued, unfinished) = Default::default();
        Self { main, stores, out_of_reach, damaged, half_enqueued, unfinished, first_error: None, history: None }
    }

    pub fn add_stores(&mut self, stores: impl IntoIterator<Item = RecordStore>) {
        self.stores.extend(stores.into_iter().map(|store| (store.id().clone(), store)));
    }

    pub(super) fn reachable_stores(&self) -> Vec<RecordStore> {
        self.stores.values().filter(|store| !self.out_of_reach.contains(store.id())).cloned().collect()
    }

    /// In the order in which they landed, and in any state.
    pub async fn pending_applies(&mut self, ctx: &JobContext<'_>) -> anyhow::Result<Vec<Located<PendingApply>>> {
        let mut pending = Vec::new();
        self.damaged.clear();
        for store in self.reachable_stores() {
            let Listing { records, damaged } = store.pending_applies(ctx.repo).await?;
            pending.extend(store.locate(records));
            self.damaged.extend(damaged);
        }
        self.put_in_order(ctx, &mut pending).await?;
        Ok(pending)
    }

    /// A clock may have been set back between two merges, or differ between two nodes. So the branch's history decides,
    /// and the times only order what that does not, such as the commits from before and after a rewrite.
    async fn put_in_order(
        &mut self,
        ctx: &JobContext<'_>,
        pending: &mut [Located<PendingApply>],
    ) -> anyhow::Result<()> {
        let mut times = BTreeMap::new();
        for Located { record, .. } in pending.iter().filter(|one| !one.record.trigger.is_before_merge()) {
            let latest = times.entry(record.commit.clone()).or_insert(record.created_at);
            *latest = record.created_at.max(*latest);
        }
        let is_enough =
            |known: &History| known.tip == self.main.tip && times.keys().all(|one| known.commits.contains(one));
        if times.len() > 1 && !self.history.as_ref().is_some_and(is_enough) {
            let ancestry = ctx.git.ancestry(times.keys().collect()).await?;
            self.history =
                Some(History { tip: self.main.tip.clone(), commits: times.keys().cloned().collect(), ancestry });
        }
        pending.sort_by_cached_key(|Located { record, .. }| {
            let is_earlier = |commit: &ObjectId| {
                *commit != record.commit
                    && self.history.as_ref().is_some_and(|known| known.ancestry.contains(&record.commit, commit))
            };
            let earlier = Vec::from_iter(times.iter().filter(|(commit, _)| is_earlier(commit)).map(|(_, time)| *time));
            (earlier.iter().copied().fold(record.created_at, Ord::max), earlier.len(), record.created_at)
        });
        Ok(())
    }

    /// Whether some of a merge's stacks are missing from its pending applies.
    pub(super) fn lacks_part_of(&self, trigger: &Trigger) -> bool {
        self.half_enqueued.contains(trigger) || self.damaged.iter().any(|one| one.is_of(trigger))
    }

    /// For an error that does not stop the rest of the work.
    pub(super) fn defer_error(&mut self, error: anyhow::Error) {
        tracing::warn!("{error:#}");
        self.first_error.get_or_insert(error);
    }

    pub(super) fn has_error(&self) -> bool {
        self.first_error.is_some()
    }

    /// Fails with the first error that was deferred, so that the job is run again.
    pub fn take_error(&mut self) -> anyhow::Result<()> {
        self.first_error.take().map_or(Ok(()), Err)
    }
}

/// Records what has become of a stack whose apply was never begun.
pub(super) async fn finish_untouched(
    ctx: &JobContext<'_>,
    store: &RecordStore,
    pending: &[PendingApply],
    state: &ApplyState,
) -> anyhow::Result<()> {
    update_pending(ctx, store, pending, |one| one.finish(state, &Work::default(), ctx.id)).await
}

/// Changes each of `pending` as it now is in the store. `change` may be called again.
pub(super) async fn update_pending(
    ctx: &JobContext<'_>,
    store: &RecordStore,
    pending: &[PendingApply],
    change: impl Fn(&mut PendingApply),
) -> anyhow::Result<()> {
    let changed = |pending: Option<PendingApply>| {
        let mut pending = pending?;
        change(&mut pending);
        Some(pending)
    };
    for PendingApply { trigger, location, .. } in pending {
        store.update_pending_apply(ctx.repo, trigger, location, changed).await?;
    }
    Ok(())
}

/// A stack's pending applies as they now are, less those that another job has deleted.
pub(super) async fn reread_pending(ctx: &JobContext<'_>, stack: &StackApply) -> anyhow::Result<Vec<PendingApply>> {
    let mut pending = Vec::new();
    for PendingApply { trigger, location, .. } in &stack.pending {
        pending.extend(stack.store.pending_apply(ctx.repo, trigger, location).await?);
    }
    Ok(pending)
}
