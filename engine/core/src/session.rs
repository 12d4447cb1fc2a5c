//! Holding a stack's lock for the length of a command.

use std::sync::Arc;
use std::time::Duration;

use carina_schema::Catalog;
use tokio_util::sync::CancellationToken;

use crate::backend::StateStore;
use crate::error::Error;
use crate::provider::Connector;
use crate::stack::Stack;
use crate::state::LockInfo;
use crate::state::lock::{Lease, Lock, LockRequest};
use crate::state::writer::StateWriter;

#[derive(Clone, Debug)]
pub enum Locking {
    Off,
    /// `who` is shown to those who find the lock taken.
    On {
        who: String,
        wait: Duration,
    },
}

/// The lock, if there is one to hold. The caller must [`Session::end`] it on every path.
pub(crate) struct Session {
    pub store: StateStore,
    lock: Option<Lock>,
}

impl Session {
    pub async fn begin(
        store: StateStore,
        operation: &'static str,
        locking: &Locking,
        interrupt: &CancellationToken,
        on_wait: &(dyn Fn(&LockInfo) + Sync),
    ) -> Result<Self, Error> {
        let lock = match locking {
            Locking::Off => None,
            Locking::On { who, wait } => {
                Some(Lock::acquire(&store, &LockRequest { operation, who, wait: *wait, interrupt, on_wait }).await?)
            }
        };
        Ok(Self { store, lock })
    }

    /// The state, in whatever version it has.
    pub async fn read(&self, connector: Arc<dyn Connector>, catalog: &Catalog) -> Result<(Stack, StateWriter), Error> {
        let stack = Stack::at(connector, self.store.clone(), catalog).await?;
        let writer = StateWriter::new(self.store.clone(), stack.snapshot.clone(), self.lease());
        Ok((stack, writer))
    }

    /// The state, which must be of a version that may be written over.
    pub async fn open(&self, connector: Arc<dyn Connector>, catalog: &Catalog) -> Result<(Stack, StateWriter), Error> {
        let (stack, writer) = self.read(connector, catalog).await?;
        match stack.snapshot.later_format() {
            Some(version) => Err(self.store.problem(format!(
                "the state has Carina's version {version}, which is never written over. `carina-bot state convert` converts it, one way"
            ))),
            None => Ok((stack, writer)),
        }
    }

    pub fn lease(&self) -> Lease {
        self.lock.as_ref().map_or_else(Lease::unlimited, Lock::lease)
    }

    /// Unlocks. If that fails the lock frees itself, so `outcome` is not spoilt by it.
    pub async fn end<T>(self, outcome: T) -> T {
        if let Some(lock) = self.lock
            && let Err(error) = lock.release().await
        {
            tracing::warn!("{}. The lock frees itself within two minutes", crate::error::chain(&error));
        }
        outcome
    }
}
