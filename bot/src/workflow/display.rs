//! Writes the records that are only shown. A failure is logged and fails no job: the next job writes them again.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::Stack;
use carina_core::backend::StateLocation;
use carina_lang::BackendConfig;
use futures::StreamExt;

use super::context::{DefaultBranch, JobContext};
use super::plan::PullContext;
use crate::access::Purpose;
use crate::dashboard_url::{self, PublicUrl};
use crate::engine::{PlanMode, blocking};
use crate::records::{Buckets, FullPlan, Inventory, ListedStack, PendingApply, RecordStore, StackList, UnusableStack};
use crate::repo::{StackIndex, StackPath};

const STATES_AT_ONCE: usize = 8;

/// Who reads those records, which decides how many are written. Drift and removals are noted for everyone.
#[derive(Clone, Debug, Default)]
pub enum Display {
    /// `status`, which has the repository's files.
    #[default]
    Commands,
    /// The service's metrics, which need the list of stacks.
    Metrics,
    Dashboard(PublicUrl),
}

/// Of which stacks the inventory is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stocktaking {
    /// Those that have none, as after an upgrade.
    Missing,
    /// Also what Carina's own command line has changed.
    All,
}

impl Display {
    pub fn dashboard(&self) -> Option<&PublicUrl> {
        if let Self::Dashboard(url) = self { Some(url) } else { None }
    }
}

/// The stacks that have records, with the store that has them.
pub(super) async fn stacks_by_store(
    ctx: &JobContext<'_>,
    index: &StackIndex,
) -> anyhow::Result<Vec<(RecordStore, Vec<ListedStack>)>> {
    let mut by_place = BTreeMap::new();
    for (path, summary) in &index.stacks {
        if let Some(BackendConfig::S3(state)) = &summary.backend
            && let Ok(place) = ctx.record_location(state)
        {
            let reads = summary.upstreams.iter().map(|dir| StackPath::new(dir)).collect();
            let stack = ListedStack { reads, ..ListedStack::new(path.clone(), state) };
            by_place.entry(place).or_insert_with(|| (state, Vec::new())).1.push(stack);
        }
    }
    let mut stores = Vec::new();
    for (state, stacks) in by_place.into_values() {
        stores.push((ctx.record_store(state).await?, stacks));
    }
    Ok(stores)
}

pub(super) fn unusable_stacks(ctx: &JobContext<'_>, index: &StackIndex) -> Vec<UnusableStack> {
    let unusable = |path: &StackPath| match index.backend(path) {
        None => Some(UnusableStack::without_backend(path.clone())),
        Some(BackendConfig::Local { .. }) => None,
        Some(BackendConfig::S3(state)) => {
            ctx.record_location(state).err().map(|why| UnusableStack { path: path.clone(), problem: why.0 })
        }
    };
    index.stacks.keys().filter_map(unusable).collect()
}

/// Leaves a pointer to what waits in a bucket that has lost its last stack, since the files no longer lead there.
/// `stores` are those that the job has read, and `unfinished` is what it found in them.
pub(super) async fn note_removals(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    stores: &[RecordStore],
    unfinished: &[PendingApply],
) -> anyhow::Result<()> {
    if stores.len() < 2 {
        return Ok(());
    }
    let in_use = ctx.record_stores(&[&*ctx.index(main, &main.tip, PlanMode::Full).await?]).await;
    let left = Vec::from_iter(stores.iter().filter(|store| in_use.iter().all(|one| one.id() != store.id())).cloned());
    let listed = |one: &PendingApply| {
        let store = left.iter().find(|store| store.speaks_for(&one.location))?;
        Some(store.listed(one.path.clone(), one.location.clone()))
    };
    let waiting = Vec::from_iter(unfinished.iter().filter_map(listed));
    for store in in_use.iter().filter(|_| !left.is_empty()) {
        store.note_removals(ctx.repo, &left, &waiting).await?;
    }
    Ok(())
}

pub(super) fn state_buckets(index: &StackIndex) -> Buckets {
    let bucket = |path| match index.backend(path)? {
        BackendConfig::S3(state) => Some((state.bucket.clone(), state.region.clone())),
        BackendConfig::Local { .. } => None,
    };
    // Of two stacks in one bucket, the one that names its region counts.
    BTreeSet::from_iter(index.stacks.keys().filter_map(bucket)).into_iter().collect()
}

/// `index` is the default branch's tip. A store that has lost its last stack gets an empty list.
pub(super) async fn list_stacks(ctx: &JobContext<'_>, index: &StackIndex, stores: &[RecordStore]) {
    if matches!(ctx.display, Display::Commands) {
        return;
    }
    ctx.note_buckets(state_buckets(index));
    let listing = async {
        let by_store = stacks_by_store(ctx, index).await?;
        for store in stores {
            let own = by_store.iter().find(|(other, _)| other.id() == store.id());
            let stacks = own.map(|(_, stacks)| stacks.clone()).unwrap_or_default();
            let list = StackList { stacks, unusable: unusable_stacks(ctx, index) };
            log_failure(store.put_stack_list(ctx.repo, &list).await.map_err(Into::into));
        }
        Ok(())
    };
    log_failure(listing.await);
}

pub(super) async fn take_stock(ctx: &JobContext<'_>, of: Stocktaking) -> anyhow::Result<()> {
    let main = ctx.fetch_default_branch(&[]).await?;
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let by_store = stacks_by_store(ctx, &index).await?;
    // Otherwise the job that applies lists them, and this one could put back an older list.
    if main.settings.plan_only {
        list_stacks(ctx, &index, &Vec::from_iter(by_store.iter().map(|(store, _)| store.clone()))).await;
    }
    for (store, stacks) in &by_store {
        let has_one = if of == Stocktaking::All { BTreeSet::new() } else { store.noted::<Inventory>(stacks).await? };
        let backends =
            stacks.iter().filter(|one| !has_one.contains(&one.location)).filter_map(|one| index.backend(&one.path));
        let writes = Vec::from_iter(backends.map(|backend| write_inventory(ctx, store, backend)));
        futures::stream::iter(writes).buffer_unordered(STATES_AT_ONCE).collect::<()>().await;
    }
    Ok(())
}

pub(super) async fn write_inventory(ctx: &JobContext<'_>, store: &RecordStore, backend: &BackendConfig) {
    let location = StateLocation::from(backend);
    let writing = async {
        let cloud = ctx.engine.access_control.cloud(ctx.repo, &location, Purpose::Plan)?;
        let stack = Stack::open(cloud, backend, &ctx.engine.catalog).await?;
        let state = stack.exists().then(|| stack.snapshot().state.clone());
        let new = blocking(move || state.as_ref().map(Inventory::of).unwrap_or_default()).await;
        Ok(store.update_note(&location, |old| Some(new.unless_behind(old))).await?)
    };
    log_failure(writing.await);
}

/// Gives the page's address if it was written.
///
/// It goes where the dashboard will look, and a fork's files choose no bucket. So that is one of the base's.
pub(super) async fn write_full_plan(ctx: &JobContext<'_>, loaded: &PullContext, plan: &FullPlan) -> Option<String> {
    let url = ctx.display.dashboard()?.join(&dashboard_url::pull(ctx.repo, loaded.pull.number));
    let access = &ctx.engine.access_control;
    let are_buckets_named = access.all_records().home_bucket().is_some() || access.state_buckets(ctx.repo).is_some();
    let of_base = ctx.record_stores(&[&loaded.base]).await;
    for store in of_base.iter().chain(loaded.stores.iter().filter(|_| are_buckets_named && of_base.is_empty())) {
        match store.put_full_plan(ctx.repo, loaded.pull.number, plan).await {
            Ok(()) => return Some(url),
            Err(error) => log_failure(Err(error.into())),
        }
    }
    None
}

pub(super) fn log_failure(written: anyhow::Result<()>) {
    if let Err(error) = written {
        tracing::warn!("the status that is shown may be behind: {error:#}");
    }
}
