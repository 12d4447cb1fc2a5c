//! Carries a plan out, under the lock.

mod body;
mod executor;
mod jobs;
mod last_word;
mod pending_update;
mod read_back;
mod record;
mod recover;
mod report;
mod request;
mod retry;
mod rounds;
mod state_only;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use carina_lang::Config;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use report::*;
pub(crate) use state_only::exports as recompute_exports;

use self::request::Stop;
use self::rounds::Rounds;
use crate::backend::{BackendError, StateStore, get_with_retry};
use crate::error::Error;
use crate::plan::{Change, Goal, Plan, PlanOptions};
use crate::provider::Connector;
pub use crate::session::Locking;
use crate::session::Session;
use crate::stack::{Stack, open_store};

/// How long running requests get to end after an interruption. A cancelled job is killed after ten seconds.
const GRACE: Duration = Duration::from_secs(3);

/// Decides whether a plan may be carried out. It is asked under the lock, about a fresh plan, even an
/// empty one. It is asked again if a later round needs something that the first plan does not cover.
/// Only when the state's bucket has yet to be made is it asked before there is a lock.
#[async_trait]
pub trait Approver: Send + Sync {
    async fn approve(&self, plan: &Plan) -> bool;

    /// Asked just before each create and update, with the values that the plan did not know filled in. A replacement
    /// that deletes first is also asked about before its delete, with what is known by then. An `Err` says why the
    /// request may not be sent, and fails its task.
    async fn approve_request(&self, _change: &Change) -> Result<(), String> {
        Ok(())
    }

    /// Called once the state is saved, before the lock is released.
    async fn finished(&self, _report: &ApplyReport) {}
}

#[derive(Clone)]
pub struct ApplyOptions {
    /// Its `refresh` is ignored: an apply always reads the cloud.
    pub plan: PlanOptions,
    pub locking: Locking,
    pub parallelism: usize,
    /// Once cancelled, the apply starts nothing, saves and unlocks within a few seconds.
    pub interrupt: CancellationToken,
    pub events: Option<UnboundedSender<Event>>,
    /// Where the state goes if its backend cannot be written.
    pub rescue_dir: PathBuf,
}

impl ApplyOptions {
    pub const DEFAULT_PARALLELISM: usize = 64;

    pub fn new(who: impl Into<String>) -> Self {
        Self {
            plan: PlanOptions::default(),
            locking: Locking::On { who: who.into(), wait: Duration::ZERO },
            parallelism: Self::DEFAULT_PARALLELISM,
            interrupt: CancellationToken::new(),
            events: None,
            rescue_dir: std::env::temp_dir(),
        }
    }

    fn tell(&self, event: Event) {
        // Nobody has to listen.
        if let Some(events) = &self.events {
            let _ = events.send(event);
        }
    }
}

/// Locks, recovers what an earlier run left open, plans, asks `approver`, applies, saves and unlocks.
/// An `Err` means that no part of the plan was begun.
pub async fn apply(
    connector: Arc<dyn Connector>,
    config: Arc<Config>,
    options: &ApplyOptions,
    approver: &dyn Approver,
) -> Result<ApplyReport, Error> {
    let stop = Stop { starting: options.interrupt.clone(), waiting: CancellationToken::new() };
    let rounds = Rounds { config: &config, options, approver, stop: &stop, approved: Vec::new() };
    let abandon_after_grace = async {
        stop.starting.cancelled().await;
        tokio::time::sleep(GRACE).await;
        stop.waiting.cancel();
        std::future::pending().await
    };
    tokio::select! {
        report = Box::pin(under_lock(connector, rounds)) => report,
        never = abandon_after_grace => never,
    }
}

async fn under_lock(connector: Arc<dyn Connector>, mut rounds: Rounds<'_>) -> Result<ApplyReport, Error> {
    let Rounds { config, options, .. } = rounds;
    let store = open_store(&*connector, &config.backend).await?;
    if let Some(status) = make_bucket(&connector, &store, &mut rounds).await? {
        return Ok(ApplyReport::empty(status));
    }
    let operation = if options.plan.goal == Goal::Converge { "apply" } else { "destroy" };
    let on_wait = |holder: &crate::state::LockInfo| options.tell(Event::WaitingForLock(holder.clone()));
    let session = Session::begin(store, operation, &options.locking, &options.interrupt, &on_wait).await?;
    let report = match session.open(connector, &config.loader.catalog).await {
        Ok((mut stack, writer)) => rounds.run(&mut stack, &writer).await,
        Err(error) => Err(error),
    };
    session.end(report).await
}

/// Makes a missing bucket, but only for a plan that is approved. Gives a status if the apply ends here.
async fn make_bucket(
    connector: &Arc<dyn Connector>,
    store: &StateStore,
    rounds: &mut Rounds<'_>,
) -> Result<Option<Status>, Error> {
    if !store.auto_create
        || !matches!(get_with_retry(&*store.backend, &store.lock_key).await, Err(BackendError::NoBucket(_)))
    {
        return Ok(None);
    }
    let mut stack = Stack::at(Arc::clone(connector), store.clone(), &rounds.config.loader.catalog).await?;
    let (executable, _) = rounds.prepare(&mut stack, &rounds.plan_options()).await?;
    if !rounds.approve(&executable.plan).await? {
        return Ok(Some(Status::Declined));
    }
    if !executable.plan.has_changes() {
        return Ok(Some(Status::Applied));
    }
    store.backend.create().await.map(|()| None).map_err(|error| store.failed("create the bucket of", error))
}
