//! Reads the states of a repository's other stacks, and plans those that matter, for [`crate::conflicts`] and for the
//! deletes that must be put off.
//!
//! A state alone can mislead: a stack whose `removed` block waits to be applied still has the object. So a stack whose
//! state is in the way is planned before anything is held against it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_core::claims::Claims;
use carina_core::plan::{Change, Plan, PlanOptions, Refresh};
use carina_core::state::{Edition, State, unchanged};
use carina_core::{Stack, open_store};
use carina_lang::BackendConfig;
use carina_schema::Catalog;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::access::Purpose;
use crate::conflicts::{Conflict, Parties, Party};
use crate::engine::Engine;
use crate::repo::{StackIndex, StackPath};

const READS_AT_ONCE: usize = 16;

/// The stacks whose state is in S3, and which the operator lets the bot plan. Each state is read once.
pub struct Neighbours<'a> {
    engine: &'a Engine,
    sources: BTreeMap<StackPath, Source<'a>>,
    /// So that stacks which begin together share one listing.
    listing: tokio::sync::Mutex<()>,
}

struct Source<'a> {
    index: &'a StackIndex,
    backend: &'a BackendConfig,
    is_deleted: bool,
    read: Mutex<Arc<OnceCell<Read>>>,
}

pub type Read = Result<Neighbour, Arc<carina_core::Error>>;

#[derive(Clone)]
pub struct Neighbour {
    pub path: StackPath,
    pub location: StateLocation,
    pub state: Arc<State>,
    held: Arc<Claims>,
    /// What its files would do to that state, if that was asked and they can be planned.
    pub plan: Option<Arc<Plan>>,
}

impl<'a> Neighbours<'a> {
    /// Each of `deleted` comes with an index from before its deletion.
    pub fn new(
        engine: &'a Engine,
        index: &'a StackIndex,
        deleted: impl IntoIterator<Item = (&'a StackPath, &'a StackIndex)>,
    ) -> Self {
        let deleted = deleted.into_iter().map(|(path, index)| (path, index, true));
        let mut sources = BTreeMap::new();
        for (path, index, is_deleted) in index.stacks.keys().map(|path| (path, index, false)).chain(deleted) {
            if let Some(backend @ BackendConfig::S3(_)) = index.backend(path)
                && engine.cloud(&backend.into(), Purpose::Plan).is_ok()
            {
                sources.insert(path.clone(), Source { index, backend, is_deleted, read: Mutex::default() });
            }
        }
        let locations: BTreeSet<StateLocation> = sources.values().map(|source| source.backend.into()).collect();
        engine.caches.states.retain(|location| locations.contains(location));
        Self { engine, sources, listing: tokio::sync::Mutex::default() }
    }

    pub async fn all(&self) -> BTreeMap<StackPath, Read> {
        self.read(self.sources.keys().collect()).await
    }

    pub async fn others(&self, path: &StackPath) -> BTreeMap<StackPath, Read> {
        self.read(self.sources.keys().filter(|other| *other != path).collect()).await
    }

    async fn read(&self, wanted: Vec<&StackPath>) -> BTreeMap<StackPath, Read> {
        self.recall(&wanted).await;
        let mut reads = Vec::new();
        for path in wanted {
            let source = &self.sources[path];
            reads.push(async move {
                let cell = source.read.lock().clone();
                let opening = async { Ok(self.neighbour(path, &self.open(source).await?)) };
                Some((path.clone(), cell.get_or_init(|| opening).await.clone()))
            });
        }
        gather(reads).await
    }

    /// Takes in those states that an earlier job has read and that are still the same.
    async fn recall(&self, wanted: &[&StackPath]) {
        let _listing = self.listing.lock().await;
        let mut by_bucket: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &path in wanted {
            let source = &self.sources[path];
            // If the stack is applied during the listing, this cell is no longer the one that is looked at.
            let cell = source.read.lock().clone();
            if let BackendConfig::S3(s3) = source.backend
                && !cell.initialized()
                && let Some(kept) = self.engine.caches.states.get(&source.backend.into())
            {
                by_bucket.entry(s3.bucket.clone()).or_default().push((
                    s3.key.as_str(),
                    path,
                    source.backend,
                    cell,
                    kept,
                ));
            }
        }
        for states in Vec::from_iter(by_bucket.into_values()) {
            let editions = states.iter().map(|(key, .., kept)| ((*key).to_owned(), kept.edition.clone())).collect();
            let same = self.unchanged(states[0].2, &editions).await.unwrap_or_default();
            for (_, path, backend, cell, kept) in states.iter().filter(|(key, ..)| same.contains(*key)) {
                let (state, held) = (kept.state.clone(), kept.held.clone());
                let _ = cell.set(Ok(Neighbour {
                    path: (*path).clone(),
                    location: (*backend).into(),
                    state,
                    held,
                    plan: None,
                }));
            }
        }
    }

    /// `None` if the bucket cannot be listed. Each state is then read, and says for itself what is wrong.
    async fn unchanged(&self, one: &BackendConfig, editions: &BTreeMap<String, Edition>) -> Option<BTreeSet<String>> {
        let store = open_store(&*self.engine.cloud(&one.into(), Purpose::Plan).ok()?, one).await.ok()?;
        unchanged(&*store.backend, editions).await.ok()
    }

    /// Takes in a state that has been read anyway.
    pub fn note(&self, path: &StackPath, stack: &Stack) {
        if let Some(source) = self.sources.get(path) {
            *source.read.lock() = Arc::new(OnceCell::from(Ok(self.neighbour(path, stack))));
        }
    }

    /// For a stack that has been applied since it was read.
    pub fn forget(&self, path: &StackPath) {
        if let Some(source) = self.sources.get(path) {
            *source.read.lock() = Arc::default();
        }
    }

    /// Reads and plans these afresh, trusting their states, and so do those of `importers` that have an `import` block.
    pub fn plan(
        &self,
        paths: &BTreeSet<StackPath>,
        importers: &BTreeSet<StackPath>,
    ) -> BoxFuture<'_, BTreeMap<StackPath, Neighbour>> {
        let mut plans = Vec::new();
        for (path, source) in paths.union(importers).filter_map(|path| self.sources.get_key_value(path)) {
            let is_wanted = paths.contains(path);
            plans.push(async move {
                let config = self.engine.load(source.index, path, Purpose::Plan).await.ok()?;
                let config = if source.is_deleted { Arc::new(config.emptied()) } else { config };
                if !is_wanted && !config.may_import {
                    return None;
                }
                let mut stack = self.open(source).await.ok()?;
                let options = PlanOptions { refresh: Refresh::Stored, ..PlanOptions::default() };
                let plan = stack.plan(&config, &options).await.ok().map(Arc::new);
                Some((path.clone(), Neighbour { plan, ..self.neighbour(path, &stack) }))
            });
        }
        gather(plans)
    }

    /// What other stacks have against what a plan imports, names and destroys. `waiting` have changes yet to be applied.
    /// A state that cannot be read speaks for nothing here, or one damaged stack would stop all others.
    pub async fn against(&self, path: &StackPath, plan: &Plan, waiting: &BTreeSet<StackPath>) -> Vec<Conflict> {
        let catalog = &*self.engine.catalog;
        let held = Claims::destroyed_by(plan, catalog);
        if held.iter().chain(Claims::of_plan(plan, catalog).iter()).next().is_none() {
            return Vec::new();
        }
        let read = self.others(path).await;
        let mut others: BTreeMap<_, _> = read.into_iter().filter_map(|(path, read)| Some((path, read.ok()?))).collect();
        let own = Party { path, location: &plan.location, held: &held, plan: Some(plan) };
        let judge = |others: &BTreeMap<StackPath, Neighbour>| {
            Parties::new(std::iter::once(own).chain(others.values().map(Neighbour::party)), catalog).claimed_twice(path)
        };
        let in_the_way = judge(&others).iter().map(Conflict::other).cloned().collect();
        let destroys = plan.changes.iter().any(Change::destroys);
        let importers = waiting.iter().filter(|other| destroys && *other != path).cloned().collect();
        others.extend(self.plan(&in_the_way, &importers).await);
        judge(&others)
    }

    async fn open(&self, source: &Source<'_>) -> Result<Stack, Arc<carina_core::Error>> {
        let location = StateLocation::from(source.backend);
        let cloud = self.engine.access_control.cloud(&self.engine.repo, &location, Purpose::Plan);
        let cloud = cloud.map_err(|why| carina_core::Error::State { location, problem: why.0 })?;
        Ok(Stack::open(cloud, source.backend, &self.engine.catalog).await?)
    }

    fn neighbour(&self, path: &StackPath, stack: &Stack) -> Neighbour {
        let neighbour = Neighbour::new(path, self.sources[path].backend.into(), stack, &self.engine.catalog);
        if let location @ StateLocation::S3 { key, .. } = &neighbour.location {
            let edition = Edition::of(stack.snapshot(), key);
            self.engine.caches.states.put(location, edition, &neighbour.state, &neighbour.held);
        }
        neighbour
    }
}

impl Neighbour {
    pub fn new(path: &StackPath, location: StateLocation, stack: &Stack, catalog: &Catalog) -> Self {
        let state = Arc::new(stack.snapshot().with_open_requests());
        let held = Arc::new(Claims::of_state(&stack.snapshot().state, catalog));
        Self { path: path.clone(), location, state, held, plan: None }
    }

    pub fn party(&self) -> Party<'_> {
        Party { path: &self.path, location: &self.location, held: &self.held, plan: self.plan.as_deref() }
    }
}

fn gather<'a, T: Send + 'a>(
    work: Vec<impl Future<Output = Option<(StackPath, T)>> + Send + 'a>,
) -> BoxFuture<'a, BTreeMap<StackPath, T>> {
    futures::stream::iter(work).buffer_unordered(READS_AT_ONCE).filter_map(std::future::ready).collect().boxed()
}
