//! What the pages read, kept for a moment so that many visitors cost no more than one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use carina_core::backend::StateLocation;
use moka::future::Cache;

use crate::records::{HistoryFilter, Inventory, RecordError, RecordLocation, RecordStore};
use crate::repo::StackPath;
use crate::status::{Extent, Overview, Reader, ServedRepo};

const FRESH_FOR: Duration = Duration::from_secs(2);
/// Only looking at every stack finds a lock on one where nothing else goes on. In a large repository the first page
/// does not wait for that.
const LOOK_FOR_LOCKS_EVERY: Duration = Duration::from_secs(30);
const SEARCHED_AGAIN_AFTER: Duration = Duration::from_secs(30);
const OVERVIEWS_KEPT: u64 = 512;
const RESOURCES_KEPT: u64 = 200_000;
/// Of a stack that has no inventory yet.
const MOST_APPLIES_REPLAYED: usize = 200;

/// Clones share what is kept.
#[derive(Clone)]
pub(super) struct Library {
    pub reader: Arc<Reader>,
    overviews: Cache<(ServedRepo, Extent), Arc<Overview>>,
    /// As the last look at every stack found them.
    locked: Cache<ServedRepo, BTreeSet<StackPath>>,
    looked_for_locks: Cache<ServedRepo, ()>,
    searched: Cache<(RecordLocation, StateLocation), Arc<Inventory>>,
}

impl Library {
    pub fn new(reader: Arc<Reader>) -> Self {
        let size = |_: &_, inventory: &Arc<Inventory>| u32::try_from(inventory.resources.len() + 1).unwrap_or(u32::MAX);
        Self {
            reader,
            overviews: Cache::builder().max_capacity(OVERVIEWS_KEPT).time_to_live(FRESH_FOR).build(),
            locked: Cache::new(OVERVIEWS_KEPT),
            looked_for_locks: Cache::builder().time_to_live(LOOK_FOR_LOCKS_EVERY).build(),
            searched: Cache::builder()
                .weigher(size)
                .max_capacity(RESOURCES_KEPT)
                .time_to_live(SEARCHED_AGAIN_AFTER)
                .build(),
        }
    }

    pub async fn whole(&self, repo: &ServedRepo) -> Arc<Overview> {
        let overview = self.overview(repo, Extent::Whole).await;
        self.locked.insert(repo.clone(), overview.paths_where(|stack| stack.lock.is_some())).await;
        overview
    }

    /// Enough to say what needs attention.
    pub async fn notable(&self, repo: &ServedRepo) -> Arc<Overview> {
        let overview = self.overview(repo, Extent::Notable(self.locked.get(repo).await.unwrap_or_default())).await;
        if overview.stacks.iter().any(|stack| stack.applied.is_none())
            && self.looked_for_locks.entry_by_ref(repo).or_default().await.is_fresh()
        {
            let (library, repo) = (self.clone(), repo.clone());
            tokio::spawn(async move { library.whole(&repo).await });
        }
        overview
    }

    /// All that is known of that stack.
    pub async fn around(&self, repo: &ServedRepo, stack: &StackPath) -> Arc<Overview> {
        self.overview(repo, Extent::Notable(BTreeSet::from([stack.clone()]))).await
    }

    async fn overview(&self, repo: &ServedRepo, extent: Extent) -> Arc<Overview> {
        let read = async { Arc::new(self.reader.overview_with_locks(repo, &extent).await) };
        self.overviews.get_with((repo.clone(), extent.clone()), Box::pin(read)).await
    }

    /// For a search, which reads them all.
    pub async fn recent_inventory(
        &self,
        store: &RecordStore,
        location: &StateLocation,
    ) -> Result<Arc<Inventory>, Arc<RecordError>> {
        let read = async { Ok(Arc::new(inventory(store, location).await?.0)) };
        self.searched.try_get_with((store.id().clone(), location.clone()), read).await
    }
}

/// Also says whether it had to be made from the history, and so may lack what others have applied.
pub(super) async fn inventory(store: &RecordStore, location: &StateLocation) -> Result<(Inventory, bool), RecordError> {
    if let Some(inventory) = store.note(location).await? {
        return Ok((inventory, false));
    }
    let most = MOST_APPLIES_REPLAYED;
    Ok((Inventory::from_history(&store.history(location, &HistoryFilter::default(), most, most).await?.entries), true))
}
