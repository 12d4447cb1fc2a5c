//! A repository's pending applies, as one job sees them. They are the apply queue, which is apart from the service's
//! queue of jobs.
//!
//! They lie in as many buckets as the repository has states in. One bucket that is out of reach must not hold up the
//! stacks of the others, so its error is kept, and the job fails with it only once the rest is done.

use std::collections::{BTreeMap, BTreeSet};

use crate::forge::RepoName;
use crate::records::{ApplyState, Located, PendingApply, RecordLocation, RecordStore, Work};
use crate::workflow::context::{DefaultBranch, JobContext};

pub(in crate::workflow) struct ApplyQueue {
    pub main: DefaultBranch,
    stores: BTreeMap<RecordLocation, RecordStore>,
    /// The stores that could not be read or written. What follows their stacks waits.
    pub(super) out_of_reach: BTreeSet<RecordLocation>,
    first_error: Option<anyhow::Error>,
}

impl ApplyQueue {
    pub fn new(main: DefaultBranch) -> Self {
        Self { main, stores: BTreeMap::new(), out_of_reach: BTreeSet::new(), first_error: None }
    }

    pub fn add_stores(&mut self, stores: impl IntoIterator<Item = RecordStore>) {
        self.stores.extend(stores.into_iter().map(|store| (store.id().clone(), store)));
    }

    pub(super) fn reachable_stores(&self) -> Vec<RecordStore> {
        self.stores.values().filter(|store| !self.out_of_reach.contains(store.id())).cloned().collect()
    }

    /// Oldest first, in any state.
    pub async fn pending_applies(&self, repo: &RepoName) -> anyhow::Result<Vec<Located<PendingApply>>> {
        let mut pending = Vec::new();
        for store in self.reachable_stores() {
            pending.extend(store.locate(store.pending_applies(repo).await?.records));
        }
        pending.sort_by_key(|one| one.record.created_at);
        Ok(pending)
    }

    /// For an error that does not stop the rest of the work.
    pub(super) fn defer_error(&mut self, error: anyhow::Error) {
        tracing::warn!("{error:#}");
        self.first_error.get_or_insert(error);
    }

    /// Fails with the first error that was deferred, so that the job is run again.
    pub fn into_result(self) -> anyhow::Result<()> {
        self.first_error.map_or(Ok(()), Err)
    }
}

/// Records what has become of one stack in each of its pending applies.
pub(super) async fn finish_pending(
    ctx: &JobContext<'_>,
    store: &RecordStore,
    pending: &[PendingApply],
    state: &ApplyState,
    work: &Work,
) -> anyhow::Result<()> {
    let finish = |pending: Option<PendingApply>| {
        let mut pending = pending?;
        pending.finish(state, work, ctx.id);
        Some(pending)
    };
    for PendingApply { trigger, location, .. } in pending {
        store.update_pending_apply(ctx.repo, trigger, location, finish).await?;
    }
    Ok(())
}
