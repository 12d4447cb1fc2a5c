//! Carries a plan out, under the lock.

mod report;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use carina_lang::Config;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use report::*;

use crate::error::Error;
use crate::plan::{Plan, PlanOptions};
use crate::provider::Connector;

/// Decides whether a plan may be carried out. It is asked under the lock, about a fresh plan, even an
/// empty one. It is asked again if a later round needs something that the first plan does not cover.
#[async_trait]
pub trait Approver: Send + Sync {
    async fn approve(&self, plan: &Plan) -> bool;

    /// Called once the state is saved, before the lock is released.
    async fn concluded(&self, _report: &ApplyReport) {}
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

#[derive(Clone, Debug)]
pub enum Locking {
    Off,
    /// `who` is shown to those who find the lock taken.
    On {
        who: String,
        wait: Duration,
    },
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
}

/// Locks, settles what an earlier run left open, plans, asks `approver`, applies, saves and unlocks.
/// An `Err` means that no part of the plan was begun.
pub async fn apply(
    _connector: Arc<dyn Connector>,
    _config: Arc<Config>,
    _options: &ApplyOptions,
    _approver: &dyn Approver,
) -> Result<ApplyReport, Error> {
    todo!()
}
