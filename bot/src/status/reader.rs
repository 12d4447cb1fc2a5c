//! Finds a repository's records and stacks without its files, for the dashboard and the metrics.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use carina_core::backend::StateLocation;
use futures::future::join_all;
use moka::future::Cache;

use super::{Extent, StackOverview, Status, add_locks, gather};
use crate::access::{AccessControl, Purpose};
use crate::forge::{InstallationId, RepoId, RepoName};
use crate::records::{Buckets, ListedStack, RecordLocation, RecordStore, StackList};
use crate::repo::StackPath;

const STORES_KEPT_FOR: Duration = Duration::from_secs(30);
/// The next catch-up writes the list, which is then used in its place.
const LIST_FROM_HISTORY_KEPT_FOR: Duration = Duration::from_mins(10);
const REPOSITORIES_KEPT: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServedRepo {
    pub name: RepoName,
    /// `None` where a repository cannot be renamed.
    pub id: Option<RepoId>,
    pub default_branch: String,
    pub installation: Option<InstallationId>,
}

/// It is asked only if the operator's settings do not name the buckets, or one is not in the default region.
#[async_trait]
pub trait BucketFinder: Send + Sync {
    /// Those in which the default branch's stacks keep their states.
    async fn state_buckets(&self, repo: &ServedRepo) -> anyhow::Result<Buckets>;
}

pub struct Reader {
    access: Arc<dyn AccessControl>,
    finder: Arc<dyn BucketFinder>,
    stores: Cache<(RepoName, Option<RepoId>, String), RecordStore>,
    lists_from_history: Cache<(ServedRepo, RecordLocation), Vec<ListedStack>>,
}

/// One repository.
#[derive(Default)]
pub struct Overview {
    /// In the order of their paths.
    pub stacks: Vec<StackOverview>,
    /// What could not be read, and may hide stacks.
    pub problems: Vec<String>,
    /// The bot has not listed the stacks yet, so they are those that have a history, with no links between them.
    pub is_from_history: bool,
    pub stores: Vec<RecordStore>,
}

impl Overview {
    pub fn stack(&self, path: &StackPath) -> Option<&StackOverview> {
        self.stacks.iter().find(|stack| stack.path == *path)
    }

    pub fn count(&self, status: Status) -> usize {
        self.stacks.iter().filter(|stack| stack.status() == status).count()
    }

    pub fn store_of(&self, location: &StateLocation) -> Option<&RecordStore> {
        self.stores.iter().find(|store| store.speaks_for(location))
    }

    pub fn paths_where(&self, is_wanted: impl Fn(&StackOverview) -> bool) -> BTreeSet<StackPath> {
        self.stacks.iter().filter(|stack| is_wanted(stack)).map(|stack| stack.path.clone()).collect()
    }
}

impl Reader {
    pub fn new(access: Arc<dyn AccessControl>, finder: Arc<dyn BucketFinder>) -> Self {
        Self {
            access,
            finder,
            stores: Cache::builder().max_capacity(REPOSITORIES_KEPT).time_to_live(STORES_KEPT_FOR).build(),
            lists_from_history: Cache::builder()
                .max_capacity(REPOSITORIES_KEPT)
                .time_to_live(LIST_FROM_HISTORY_KEPT_FOR)
                .build(),
        }
    }

    /// It has no locks.
    pub async fn overview(&self, repo: &ServedRepo, extent: &Extent) -> Overview {
        let (stores, problems) = self.stores(repo).await;
        let mut all = Overview { problems, ..Overview::default() };
        let reads = Vec::from_iter(stores.iter().map(|store| self.in_store(repo, store, extent)));
        for part in join_all(reads).await {
            match part {
                Ok(part) => {
                    all.stacks.extend(part.stacks);
                    all.problems.extend(part.problems);
                    all.is_from_history |= part.is_from_history;
                }
                Err(error) => all.problems.push(format!("{error:#}")),
            }
        }
        // The operator may since have taken a state away from the repository.
        all.stacks.retain(|stack| stack.location.as_ref().is_none_or(|location| self.allows(repo, location)));
        // A stack that has become unusable may have records too. That it is unusable matters more.
        all.stacks.sort_by(|one, other| (&one.path, &one.location).cmp(&(&other.path, &other.location)));
        all.stacks.dedup_by(|next, first| next.path == first.path && first.location.is_none());
        Overview { stores, ..all }
    }

    pub async fn overview_with_locks(&self, repo: &ServedRepo, extent: &Extent) -> Overview {
        let mut overview = self.overview(repo, extent).await;
        let cloud = |location: &_| self.access.cloud(&repo.name, location, Purpose::Plan).ok();
        let problem = add_locks(&mut overview.stacks, cloud).await;
        overview.problems.extend(problem);
        overview
    }

    pub fn allows(&self, repo: &ServedRepo, location: &StateLocation) -> bool {
        self.access.records(&repo.name, location).is_ok()
    }

    /// With what kept any of them from being opened.
    pub async fn stores(&self, repo: &ServedRepo) -> (Vec<RecordStore>, Vec<String>) {
        let home = self.access.all_records().home_bucket().map(|home| BTreeSet::from([home.to_owned()]));
        let may_be_elsewhere = home.is_none();
        let found = async || {
            let buckets = self.finder.state_buckets(repo).await;
            buckets.map_err(|error| format!("cannot find where its states are: {error:#}"))
        };
        let named = home.or_else(|| self.access.state_buckets(&repo.name));
        let are_all_known = named.is_some();
        let buckets: Buckets = match named {
            Some(named) => named.into_iter().map(|bucket| (bucket, None)).collect(),
            None => match found().await {
                Ok(found) => found,
                Err(problem) => return (Vec::new(), vec![problem]),
            },
        };
        let (mut stores, mut problems) = (Vec::new(), Vec::new());
        let (mut seen, mut to_open) = (BTreeSet::from_iter(buckets.keys().cloned()), VecDeque::from_iter(buckets));
        while let Some((bucket, region)) = to_open.pop_front() {
            let opening = async {
                match self.open(repo, &bucket, region.clone()).await {
                    // An `[[access]]` table names no region, and only the stacks' files do.
                    Err(error) if may_be_elsewhere && region.is_none() => {
                        let region = found().await.ok().and_then(|mut found| found.remove(&bucket)).flatten();
                        if region.is_some() { self.open(repo, &bucket, region).await } else { Err(error) }
                    }
                    opened => opened,
                }
            };
            match self.stores.try_get_with((repo.name.clone(), repo.id, bucket.clone()), opening).await {
                Ok(store) if are_all_known => stores.push(store),
                Ok(store) => {
                    match store.removals(&repo.name).await {
                        Ok(removals) => {
                            let allowed = removals.iter().filter(|stack| self.allows(repo, &stack.location));
                            let states =
                                allowed.filter_map(ListedStack::state).filter(|one| seen.insert(one.bucket.clone()));
                            to_open.extend(states.map(|state| (state.bucket, state.region)));
                        }
                        Err(error) => problems.push(error.with_causes()),
                    }
                    stores.push(store);
                }
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        (stores, problems)
    }

    async fn open(&self, repo: &ServedRepo, bucket: &str, region: Option<String>) -> anyhow::Result<RecordStore> {
        let store = self.access.all_records().store_for_bucket(bucket, region).await?;
        let Some(id) = repo.id else { return Ok(store) };
        let filing = store.folders().await?.filing_of(&repo.name, id);
        Ok(store.filed(filing))
    }

    async fn in_store(&self, repo: &ServedRepo, store: &RecordStore, extent: &Extent) -> anyhow::Result<Overview> {
        let (list, is_from_history) = match store.stack_list(&repo.name).await? {
            Some(list) => (list, false),
            // The cursor is the first record that a repository gets.
            None if store.cursor(&repo.name).await?.is_none() => return Ok(Overview::default()),
            None => {
                let read = async { store.stacks_in_history(&repo.name).await.map(|listing| listing.records) };
                let stacks = self.lists_from_history.try_get_with((repo.clone(), store.id().clone()), read).await?;
                (StackList { stacks, unusable: Vec::new() }, true)
            }
        };
        let (mut stacks, problems) = gather(store, &BTreeSet::from([repo.name.clone()]), list.stacks, extent).await;
        stacks.extend(list.unusable.into_iter().map(StackOverview::unusable));
        Ok(Overview { stacks, problems, is_from_history, stores: Vec::new() })
    }
}
