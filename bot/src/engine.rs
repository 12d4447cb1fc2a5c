//! The engine as the bot uses it: what a repository's code may see, and loading off the async threads.
//!
//! A pull request's files can call `env()` and `decrypt()`. They get only the variables that the operator allows, and a
//! preview gets nothing.

use std::collections::HashMap;
use std::sync::Arc;

use carina_core::Stack;
use carina_core::backend::StateLocation;
use carina_core::provider::Connector;
use carina_core::recent_reads::RecentReads;
use carina_lang::{Allowance, Answer, BackendConfig, Config, CutShort, Exposes, Host, Loader};
use carina_schema::Catalog;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::access::{AccessControl, Environment, Purpose};
pub(crate) use crate::blocking::blocking;
use crate::forge::RepoName;
use crate::policy::Evaluator;
use crate::problem::Problem;
use crate::repo::{
    AffectedStack, OtherRepositories, RepositoryFiles, Settings, StackIndex, StackPath, StateConflict, SummaryCache,
    Tree,
};
use crate::state_cache::StateCache;

/// For one repository.
pub struct Engine {
    pub access_control: Arc<dyn AccessControl>,
    pub repo: RepoName,
    pub catalog: Arc<Catalog>,
    pub caches: Caches,
    pub evaluator: Evaluator,
    /// With none, every plan reads everything.
    pub recent_reads: Option<RecentReads>,
}

/// What outlasts a job.
#[derive(Default)]
pub struct Caches {
    /// An outline may depend on `env()`, so what was seen with access must not answer for a fork.
    full: Arc<SummaryCache>,
    offline: Arc<SummaryCache>,
    pub(crate) states: StateCache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlanMode {
    Full,
    /// Nothing is read from state, AWS or the environment.
    Offline,
}

impl PlanMode {
    /// What one pull request may take, once to find its stacks and once more to plan them. Anybody can cause a preview.
    /// The limit for a full plan is only there to end what could never be finished.
    pub fn limit(self) -> usize {
        match self {
            Self::Full => 16 << 30,
            Self::Offline => 384 << 20,
        }
    }
}

impl Engine {
    /// `others` must have been made for the same `mode`.
    pub async fn index(
        &self,
        tree: Arc<Tree>,
        others: &Arc<OtherRepositories>,
        settings: &Settings,
        mode: PlanMode,
    ) -> StackIndex {
        let (environment, summaries) = match mode {
            PlanMode::Full => (Some(self.access_control.environment(&self.repo, None)), self.caches.full.clone()),
            PlanMode::Offline => (None, self.caches.offline.clone()),
        };
        let host = Arc::new(Limited { environment, kms: None });
        let files = Arc::new(RepositoryFiles::of_tree(tree.clone(), others.clone()));
        let (loader, settings) = (Loader::new(files, host, self.catalog.clone()), settings.clone());
        blocking(move || StackIndex::new(tree, loader, &settings, &summaries)).await
    }

    /// For a tree that a pull request proposes in place of `base`, which was made with the same `others` and `settings`.
    pub async fn index_change(
        &self,
        base: &StackIndex,
        tree: Arc<Tree>,
        others: &Arc<OtherRepositories>,
        settings: &Settings,
        allowance: &Allowance,
    ) -> Result<StackIndex, CutShort> {
        allowance.charge(tree.weight().saturating_sub(base.tree.weight()))?;
        let files = Arc::new(RepositoryFiles::of_tree(tree.clone(), others.clone()));
        let loader = Loader { files, allowance: allowance.clone(), ..base.loader.clone() };
        let (settings, summaries) = (settings.clone(), base.summaries.clone());
        let index = blocking(move || StackIndex::new(tree, loader, &settings, &summaries)).await;
        allowance.check().map(|()| index)
    }

    pub fn cloud(&self, location: &StateLocation, purpose: Purpose) -> Result<Arc<dyn Connector>, Vec<Problem>> {
        self.access_control.cloud(&self.repo, location, purpose).map_err(|error| vec![Problem::plain(&error.into())])
    }

    /// Loads a stack with what the policy lets it see. `index` must have been made with full access.
    pub async fn load(
        &self,
        index: &StackIndex,
        path: &StackPath,
        purpose: Purpose,
    ) -> Result<Arc<Config>, Vec<Problem>> {
        self.load_within(index, path, purpose, &Allowance::default()).await
    }

    pub async fn load_within(
        &self,
        index: &StackIndex,
        path: &StackPath,
        purpose: Purpose,
        allowance: &Allowance,
    ) -> Result<Arc<Config>, Vec<Problem>> {
        let location = index.location(path);
        let mut loader = Loader { allowance: allowance.clone(), ..index.loader.clone() };
        if let Some(location) = &location {
            let connector = self.cloud(location, purpose)?;
            loader.host = Arc::new(Limited {
                environment: Some(self.access_control.environment(&self.repo, Some(location))),
                kms: Some(Kms { connector, runtime: Handle::current(), decrypted: Mutex::default() }),
            });
        }
        let config = load_with(loader, path).await?;
        // Roles and rules were chosen by the location, so it must not turn out to be another.
        if location != Some((&config.backend).into()) {
            let error = anyhow::anyhow!("the `backend` block of {path} must not depend on a secret or another stack");
            return Err(vec![Problem::plain(&error)]);
        }
        // Permission to read a state's exports does not cover the rest of it, which `remote_state` would show.
        for upstream in config.upstreams.iter().filter(|upstream| upstream.exposes == Exposes::Resources) {
            self.cloud(&(&upstream.backend).into(), Purpose::Plan)?;
        }
        Ok(config)
    }

    /// Refuses a change that could orphan a whole state. With no `purpose`, no state is looked at.
    pub async fn check_conflict(
        &self,
        affected: &AffectedStack,
        head: &StackIndex,
        purpose: Option<Purpose>,
    ) -> Result<(), Vec<Problem>> {
        let problem = match &affected.conflict {
            None => return Ok(()),
            Some(StateConflict::SharedState { with }) => Problem::SharedState { with: with.clone() },
            Some(StateConflict::NoLongerAStack) => Problem::NoLongerAStack,
            Some(StateConflict::LocationChanged { from }) => {
                if let (Some(purpose), Some(to)) = (purpose, head.backend(&affected.path))
                    && self.is_migrated(from, to, purpose).await?
                {
                    return Ok(());
                }
                Problem::NotMigrated { from: from.into() }
            }
        };
        Err(vec![problem])
    }

    /// Whether nothing would be left behind. That some state is at `to` proves nothing: it may be another stack's.
    async fn is_migrated(
        &self,
        from: &BackendConfig,
        to: &BackendConfig,
        purpose: Purpose,
    ) -> Result<bool, Vec<Problem>> {
        let source = self.open(from, purpose).await?;
        if source.as_ref().is_some_and(|source| !has_resources(source)) {
            return Ok(true);
        }
        let Some(copy) = self.open(to, purpose).await? else { return Ok(false) };
        let Some(source) = source else { return Ok(has_resources(&copy)) };
        let (old, new) = (&source.snapshot().state, &copy.snapshot().state);
        Ok(copy.exists() && new.lineage == old.lineage && new.serial >= old.serial)
    }

    /// `None` for a local file, which only its owner has.
    async fn open(&self, backend: &BackendConfig, purpose: Purpose) -> Result<Option<Stack>, Vec<Problem>> {
        if matches!(backend, BackendConfig::Local { .. }) {
            return Ok(None);
        }
        let stack = Stack::open(self.cloud(&backend.into(), purpose)?, backend, &self.catalog).await;
        stack.map(Some).map_err(Problem::from_engine)
    }
}

fn has_resources(stack: &Stack) -> bool {
    let snapshot = stack.snapshot();
    !(snapshot.state.rows.is_empty() && snapshot.state.foreign.is_empty() && snapshot.intents.is_empty())
}

pub(crate) async fn load_with(loader: Loader, path: &StackPath) -> Result<Arc<Config>, Vec<Problem>> {
    let dir = path.dir().to_owned();
    let loaded = blocking(move || carina_lang::load(&loader, &dir)).await;
    loaded.map(Arc::new).map_err(|diagnostics| Problem::from_diagnostics(&diagnostics))
}

/// What it lacks is withheld, and so Unknown.
struct Limited {
    environment: Option<Environment>,
    kms: Option<Kms>,
}

struct Kms {
    connector: Arc<dyn Connector>,
    runtime: Handle,
    decrypted: Mutex<HashMap<Ciphertext, Result<String, String>>>,
}

/// The bytes, and the key that was named with them.
type Ciphertext = (Vec<u8>, Option<String>);

impl Host for Limited {
    fn env(&self, name: &str) -> Answer {
        let Some(environment) = &self.environment else { return Answer::Withheld };
        if !environment.allows(name) {
            return Answer::Refused(format!(
                "a pull request may not read the variable {name}; whoever runs the bot can allow it"
            ));
        }
        std::env::var(name).map_or_else(|_| Answer::Refused(format!("the variable {name} is not set")), Answer::Plain)
    }

    /// Always a secret: otherwise a pull request could print whatever the bot's role can decrypt.
    fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Answer {
        let Some(Kms { connector, runtime, decrypted }) = &self.kms else { return Answer::Withheld };
        let mut known = decrypted.lock();
        let answer = known.entry((ciphertext.to_vec(), key.map(str::to_owned))).or_insert_with(|| {
            let bytes = tokio::task::block_in_place(|| runtime.block_on(connector.decrypt(ciphertext, key)));
            String::from_utf8(bytes.map_err(|error| format!("KMS could not decrypt it: {error}"))?)
                .map_err(|_| "what KMS decrypted is not UTF-8 text".to_owned())
        });
        answer.clone().map_or_else(Answer::Refused, Answer::Secret)
    }
}
