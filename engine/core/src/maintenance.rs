//! Changes to a state that change nothing in the cloud. Each runs under the lock.

use std::sync::Arc;

use carina_lang::{Address, BackendConfig, Config};
use carina_schema::Catalog;
use tokio_util::sync::CancellationToken;

use crate::apply::recompute_exports;
use crate::backend::{BackendError, Condition, StateLocation, put_confirmed};
use crate::diff::restore;
use crate::error::Error;
use crate::plan::{Goal, PlanOptions, Refresh};
use crate::planner::location_check::was_in;
use crate::planner::reads::{Answer, ReadKey, ReadSubject};
use crate::provider::{ClientToken, Connector};
use crate::secrets::{Agreement, mark_secrets};
use crate::session::{Locking, Session};
use crate::stack::{Stack, open_store};
use crate::state::journal::Entry;
use crate::state::snapshot::read_object;
use crate::state::writer::StateWriter;
use crate::state::{Intent, Snapshot, State, format};

pub struct Maintenance {
    pub connector: Arc<dyn Connector>,
    pub config: Arc<Config>,
    pub locking: Locking,
    pub interrupt: CancellationToken,
}

#[derive(Debug, Default)]
pub struct Refreshed {
    pub changed: Vec<Address>,
    pub vanished: Vec<Address>,
    /// Not found, and kept because their rows do not say where they are.
    pub unplaced: Vec<Address>,
}

/// Whether a pushed file must be a later version of the very state that it replaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    OnlyOlder,
    Anything,
}

impl Maintenance {
    /// Saves what the cloud now holds. What was written last time is kept, so a pending removal stays pending.
    pub async fn refresh(&self) -> Result<Refreshed, Error> {
        let session = self.begin(&self.config.backend).await?;
        let refreshed = async {
            let (mut stack, writer) = session.open(Arc::clone(&self.connector), self.catalog()).await?;
            let reading = self.interrupt.run_until_cancelled(self.reread(&mut stack, &writer));
            let refreshed = reading.await.ok_or(Error::Interrupted)??;
            writer.save().await.map(|()| refreshed)
        };
        let refreshed = refreshed.await;
        session.end(refreshed).await
    }

    async fn reread(&self, stack: &mut Stack, writer: &StateWriter) -> Result<Refreshed, Error> {
        // It depends on no resource's configuration.
        let (executable, connected) =
            stack.prepare(&self.config, &PlanOptions { goal: Goal::Reread, ..PlanOptions::default() }).await?;
        let mut refreshed = Refreshed::default();
        for (current_address, provider) in &executable.matching.routes {
            let address = executable.matching.moves.get(current_address).unwrap_or(current_address);
            let (Some(stored), Some(ty)) = (writer.row(address), self.catalog().get(&address.ty)) else { continue };
            let mut row = (*stored).clone();
            let target = &connected.context.targets[provider.0];
            let key = |identifier| ReadKey {
                target: target.clone(),
                ty: address.ty.clone(),
                about: ReadSubject::Object(identifier),
            };
            match stored.identifier.clone().map(key).and_then(|key| stack.observations.0.get(&key)) {
                Some(Answer::Found(observed)) => {
                    let current = mark_secrets(
                        &restore(&ty, observed, &row),
                        &Default::default(),
                        &row.attributes,
                        Agreement::Unsure,
                    );
                    row.attributes = stack.digests.for_row(address).hash_all(&current);
                    row.partial_read = None;
                    row.never_read = false;
                    if row.attributes != stored.attributes {
                        row.explicit = row.explicit.without_positions();
                        refreshed.changed.push(address.clone());
                    }
                }
                Some(Answer::Gone) if !was_in(&ty, &row, target) => {
                    refreshed.unplaced.push(address.clone());
                    continue;
                }
                Some(Answer::Gone) => {
                    row = stored.identifier.iter().fold(row, |row, gone| row.without(gone));
                    refreshed.vanished.push(address.clone());
                }
                Some(Answer::Unreadable(_)) | None => {}
            }
            for old in &stored.deposed {
                let read = connected.clouds[provider.0].read(&ty, &old.identifier, &old.attributes).await;
                if read
                    .map_err(|source| Error::Cloud { doing: format!("read the deposed {address}"), source })?
                    .is_none()
                {
                    row = row.without(&old.identifier);
                }
            }
            writer.record((row != *stored).then(|| Entry::Row { address: address.clone(), row: Arc::new(row) }));
        }
        stack.snapshot.state = writer.state();
        // While the configuration cannot be planned, the exports stay as they are.
        if let Ok((executable, _)) =
            stack.prepare(&self.config, &PlanOptions { refresh: Refresh::Stored, ..PlanOptions::default() }).await
        {
            let saved = &stack.snapshot.state.exports;
            let mut exports = recompute_exports(&executable, &|_| None, saved).0;
            // Adding or removing an export is a change to review, not a reading.
            exports = saved
                .iter()
                .map(|(name, old)| (name.clone(), exports.remove(name).unwrap_or_else(|| old.clone())))
                .collect();
            writer.record((exports != *saved).then_some(Entry::Exports { exports }));
        }
        refreshed.changed.sort();
        refreshed.vanished.sort();
        refreshed.unplaced.sort();
        Ok(refreshed)
    }

    /// Turns a state of Carina's version 21 into version 10. Gives the key of the backup.
    pub async fn convert(&self) -> Result<String, Error> {
        let session = self.begin(&self.config.backend).await?;
        let converted = async {
            let (store, (stack, writer)) =
                (&session.store, session.read(Arc::clone(&self.connector), self.catalog()).await?);
            let (Some(version), Some(original)) =
                (stack.snapshot.later_format(), read_object(store, &store.state_key).await?)
            else {
                return Err(store.problem("there is no state of version 21 to convert"));
            };
            let backup = format!("{}.v{version}-{}.backup", store.state_key, stack.snapshot.state.serial);
            put_confirmed(&*store.backend, &backup, &original.body, &Condition::Absent)
                .await
                .map_err(|error| store.failed("back up", error))?;
            writer.claim().await.map(|()| backup)
        };
        let converted = converted.await;
        session.end(converted).await
    }

    /// Copies the state at `from` to the configuration's backend. Gives the number of resources. A local
    /// source is then renamed, and one in S3 is left for whoever still points at it.
    pub async fn migrate(&self, from: &BackendConfig) -> Result<usize, Error> {
        let destination = open_store(&*self.connector, &self.config.backend).await?;
        if StateLocation::from(from) == StateLocation::from(&self.config.backend) {
            return Err(destination.problem("the configuration already points there. Change its backend first"));
        }
        let source = self.begin(from).await?;
        let migrated = async {
            let (stack, _) = source.open(Arc::clone(&self.connector), self.catalog()).await?;
            if !stack.exists() {
                return Err(source.store.problem("there is no state to migrate"));
            }
            if let (true, Err(BackendError::NoBucket(_))) =
                (destination.auto_create, destination.backend.get(&destination.lock_key).await)
            {
                destination
                    .backend
                    .create()
                    .await
                    .map_err(|error| destination.failed("create the bucket of", error))?;
            }
            let session = self.begin(&self.config.backend).await?;
            let copied = self.copy(&stack.snapshot, &session).await;
            session.end(copied).await?;
            if let StateLocation::Local { .. } = source.store.location {
                retire(&source, &stack.snapshot).await.map_err(|error| source.store.failed("set aside", error))?;
            }
            Ok(stack.snapshot.state.rows.len())
        };
        let migrated = migrated.await;
        source.end(migrated).await
    }

    async fn copy(&self, source: &Snapshot, session: &Session) -> Result<(), Error> {
        let store = &session.store;
        let there = session.open(Arc::clone(&self.connector), self.catalog()).await?.0.snapshot;
        if !(there.state.rows.is_empty() && there.state.foreign.is_empty() && there.intents.is_empty()) {
            return Err(store.problem("there is a state with resources already, and it is never written over"));
        }
        let mut copy = Snapshot { state: source.state.clone(), intents: source.intents.clone(), ..there };
        copy.state.serial = copy.state.serial.max(there.state.serial);
        StateWriter::new(store.clone(), copy, session.lease()).claim().await?;
        let desired = Snapshot::read(store, self.catalog()).await?.state;
        let is_same = desired.lineage == source.state.lineage && desired.rows == source.state.rows;
        if is_same {
            Ok(())
        } else {
            Err(store.problem("the copy does not read back as it was written. The source is untouched"))
        }
    }

    /// Saves a state file, such as the one that an apply kept when it could not write. Gives the number of resources.
    pub async fn push(&self, body: &[u8], overwrite: Overwrite) -> Result<usize, Error> {
        let session = self.begin(&self.config.backend).await?;
        let pushed = async {
            let store = &session.store;
            let mut state = format::decode(body, self.catalog())
                .map_err(|error| store.problem(format!("in the file to push, {error}")))?
                .state;
            let stored = session.open(Arc::clone(&self.connector), self.catalog()).await?.0.snapshot;
            if overwrite == Overwrite::OnlyOlder
                && stored.exists()
                && (state.lineage != stored.state.lineage || state.serial <= stored.state.serial)
            {
                return Err(store.problem(
                    "the file is not a later version of this state. To write over it all the same, pass --force",
                ));
            }
            state.serial = state.serial.max(stored.state.serial);
            stored.retained.restore(&mut state);
            let resources = state.rows.len();
            StateWriter::new(store.clone(), Snapshot { state, ..stored }, session.lease())
                .claim()
                .await
                .map(|()| resources)
        };
        let pushed = pushed.await;
        session.end(pushed).await
    }

    /// Gives up an open request that cannot be settled.
    pub async fn discard(&self, token: &ClientToken) -> Result<Intent, Error> {
        let session = self.begin(&self.config.backend).await?;
        let discarded = async {
            let (_, writer) = session.open(Arc::clone(&self.connector), self.catalog()).await?;
            let intent = writer
                .intents()
                .remove(token)
                .ok_or_else(|| session.store.problem(format!("no request {token} is open")))?;
            writer.record([Entry::Closed { token: token.clone() }]);
            writer.save().await.map(|()| intent)
        };
        let discarded = discarded.await;
        session.end(discarded).await
    }

    async fn begin(&self, backend: &BackendConfig) -> Result<Session, Error> {
        let store = open_store(&*self.connector, backend).await?;
        let on_wait =
            |holder: &crate::state::LockInfo| tracing::warn!("waiting for the lock, which is held by {holder}");
        Session::begin(store, "refresh", &self.locking, &self.interrupt, &on_wait).await
    }

    fn catalog(&self) -> &Catalog {
        &self.config.loader.catalog
    }
}

async fn retire(session: &Session, snapshot: &Snapshot) -> Result<(), BackendError> {
    let store = &session.store;
    let backup = format!("{}.migrated-{}", store.state_key, crate::random_hex(8));
    store.backend.put(&backup, format::encode(&snapshot.state), Condition::Absent).await?;
    for segment in &snapshot.segments {
        store.backend.delete(&segment.key(&store.state_key), None).await?;
    }
    store.backend.delete(&store.state_key, None).await?;
    snapshot.retained.clone().update(store, &State::new()).await
}
