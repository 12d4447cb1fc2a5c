//! Changes to a state that change nothing in the cloud. Each runs under the lock.

use std::sync::Arc;

use carina_lang::{Address, BackendConfig, Config};
use carina_schema::Catalog;
use tokio_util::sync::CancellationToken;

use crate::apply::recompute_exports;
use crate::backend::{BackendError, Condition, StateLocation, put_confirmed};
use crate::diff::restore;
use crate::error::Error;
use crate::plan::surroundings::{Answer, Question, Subject};
use crate::plan::whereabouts::was_in;
use crate::plan::{Goal, PlanOptions, Refresh};
use crate::provider::{ClientToken, Connector};
use crate::secrets::{Agreement, mark};
use crate::session::{Locking, Session};
use crate::stack::{Stack, open_site};
use crate::state::journal::Entry;
use crate::state::ledger::Ledger;
use crate::state::snapshot::read_object;
use crate::state::{Intent, Snapshot, format};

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
            let (mut stack, ledger) = session.open(Arc::clone(&self.connector), self.catalog()).await?;
            let reading = self.interrupt.run_until_cancelled(self.reread(&mut stack, &ledger));
            let refreshed = reading.await.ok_or(Error::Interrupted)??;
            ledger.save().await.map(|()| refreshed)
        };
        let refreshed = refreshed.await;
        session.end(refreshed).await
    }

    async fn reread(&self, stack: &mut Stack, ledger: &Ledger) -> Result<Refreshed, Error> {
        // Planning a destroy reads every row, and depends on no resource's configuration.
        let (prepared, connected) =
            stack.prepare(&self.config, &PlanOptions { goal: Goal::ForceDestroy, ..PlanOptions::default() }).await?;
        let mut refreshed = Refreshed::default();
        for (current_address, provider) in &prepared.matching.routes {
            let address = prepared.matching.moves.get(current_address).unwrap_or(current_address);
            let (Some(stored), Some(ty)) = (ledger.row(address), self.catalog().get(&address.ty)) else { continue };
            let mut row = (*stored).clone();
            let target = &connected.around.targets[provider.0];
            let question = |identifier| Question {
                target: target.clone(),
                ty: address.ty.clone(),
                about: Subject::Object(identifier),
            };
            match stored.identifier.clone().map(question).and_then(|question| stack.observations.0.get(&question)) {
                Some(Answer::Found(observed)) => {
                    let current =
                        mark(&restore(&ty, observed, &row), &Default::default(), &row.attributes, Agreement::Unsure);
                    row.attributes = stack.digests.for_row(address).seal_all(&current);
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
            ledger.record((row != *stored).then(|| Entry::Row { address: address.clone(), row: Arc::new(row) }));
        }
        stack.snapshot.state = ledger.state();
        // While the configuration cannot be planned, the exports stay as they are.
        if let Ok((prepared, _)) =
            stack.prepare(&self.config, &PlanOptions { refresh: Refresh::Stored, ..PlanOptions::default() }).await
        {
            let saved = &stack.snapshot.state.exports;
            let mut exports = recompute_exports(&prepared, &|_| None, saved).0;
            // Adding or removing an export is a change to review, not a reading.
            exports = saved
                .iter()
                .map(|(name, old)| (name.clone(), exports.remove(name).unwrap_or_else(|| old.clone())))
                .collect();
            ledger.record((exports != *saved).then_some(Entry::Exports { exports }));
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
            let (site, (stack, ledger)) =
                (&session.site, session.read(Arc::clone(&self.connector), self.catalog()).await?);
            let (Some(version), Some(original)) =
                (stack.snapshot.later_format(), read_object(site, &site.state_key).await?)
            else {
                return Err(site.problem("there is no state of version 21 to convert"));
            };
            let backup = format!("{}.v{version}-{}.backup", site.state_key, stack.snapshot.state.serial);
            put_confirmed(&*site.backend, &backup, &original.body, &Condition::Absent)
                .await
                .map_err(|error| site.failed("back up", error))?;
            ledger.claim().await.map(|()| backup)
        };
        let converted = converted.await;
        session.end(converted).await
    }

    /// Copies the state at `from` to the configuration's backend. Gives the number of resources. A local
    /// source is then renamed, and one in S3 is left for whoever still points at it.
    pub async fn migrate(&self, from: &BackendConfig) -> Result<usize, Error> {
        let destination = open_site(&*self.connector, &self.config.backend).await?;
        if StateLocation::from(from) == StateLocation::from(&self.config.backend) {
            return Err(destination.problem("the configuration already points there. Change its backend first"));
        }
        let source = self.begin(from).await?;
        let migrated = async {
            let (stack, _) = source.open(Arc::clone(&self.connector), self.catalog()).await?;
            if !stack.exists() {
                return Err(source.site.problem("there is no state to migrate"));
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
            if let StateLocation::Local { .. } = source.site.location {
                retire(&source, &stack.snapshot).await.map_err(|error| source.site.failed("set aside", error))?;
            }
            Ok(stack.snapshot.state.rows.len())
        };
        let migrated = migrated.await;
        source.end(migrated).await
    }

    async fn copy(&self, source: &Snapshot, session: &Session) -> Result<(), Error> {
        let site = &session.site;
        let there = session.open(Arc::clone(&self.connector), self.catalog()).await?.0.snapshot;
        if !(there.state.rows.is_empty() && there.state.foreign.is_empty() && there.intents.is_empty()) {
            return Err(site.problem("there is a state with resources already, and it is never written over"));
        }
        let mut copy = Snapshot { state: source.state.clone(), intents: source.intents.clone(), ..there };
        copy.state.serial = copy.state.serial.max(there.state.serial);
        Ledger::new(site.clone(), copy, session.lease()).claim().await?;
        let written = Snapshot::read(site, self.catalog()).await?.state;
        let is_same = written.lineage == source.state.lineage && written.rows == source.state.rows;
        if is_same {
            Ok(())
        } else {
            Err(site.problem("the copy does not read back as it was written. The source is untouched"))
        }
    }

    /// Saves a state file, such as the one that an apply kept when it could not write. Gives the number of resources.
    pub async fn push(&self, body: &[u8], overwrite: Overwrite) -> Result<usize, Error> {
        let session = self.begin(&self.config.backend).await?;
        let pushed = async {
            let site = &session.site;
            let mut state = format::decode(body, self.catalog())
                .map_err(|error| site.problem(format!("in the file to push, {error}")))?
                .state;
            let stored = session.open(Arc::clone(&self.connector), self.catalog()).await?.0.snapshot;
            if overwrite == Overwrite::OnlyOlder
                && stored.exists()
                && (state.lineage != stored.state.lineage || state.serial <= stored.state.serial)
            {
                return Err(site.problem(
                    "the file is not a later version of this state. To write over it all the same, pass --force",
                ));
            }
            state.serial = state.serial.max(stored.state.serial);
            let resources = state.rows.len();
            Ledger::new(site.clone(), Snapshot { state, ..stored }, session.lease()).claim().await.map(|()| resources)
        };
        let pushed = pushed.await;
        session.end(pushed).await
    }

    /// Gives up an open request that cannot be settled.
    pub async fn discard(&self, token: &ClientToken) -> Result<Intent, Error> {
        let session = self.begin(&self.config.backend).await?;
        let discarded = async {
            let (_, ledger) = session.open(Arc::clone(&self.connector), self.catalog()).await?;
            let intent = ledger
                .intents()
                .remove(token)
                .ok_or_else(|| session.site.problem(format!("no request {token} is open")))?;
            ledger.record([Entry::Closed { token: token.clone() }]);
            ledger.save().await.map(|()| intent)
        };
        let discarded = discarded.await;
        session.end(discarded).await
    }

    async fn begin(&self, backend: &BackendConfig) -> Result<Session, Error> {
        let site = open_site(&*self.connector, backend).await?;
        let on_wait =
            |holder: &crate::state::LockInfo| tracing::warn!("waiting for the lock, which is held by {holder}");
        Session::begin(site, "refresh", &self.locking, &self.interrupt, &on_wait).await
    }

    fn catalog(&self) -> &Catalog {
        &self.config.loader.catalog
    }
}

async fn retire(session: &Session, snapshot: &Snapshot) -> Result<(), BackendError> {
    let site = &session.site;
    let backup = format!("{}.migrated-{}", site.state_key, crate::random_hex(8));
    site.backend.put(&backup, format::encode(&snapshot.state), Condition::Absent).await?;
    for segment in &snapshot.segments {
        site.backend.delete(&segment.key(&site.state_key), None).await?;
    }
    site.backend.delete(&site.state_key, None).await
}
