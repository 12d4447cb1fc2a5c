//! Reads a state together with its journal.
//!
//! An apply that died has left its latest work in the journal alone. A plan from the state file would make those
//! resources again.

use std::sync::Arc;

use carina_schema::{Attributes, Catalog, Data};
use futures::{StreamExt, TryStreamExt};

use super::format::{self, WRITTEN_VERSION};
use super::journal::{Intents, JOURNAL_VERSION, Segment, SegmentId};
use super::retained::RetainedList;
use super::{Deposed, Purpose};
use super::{ResourceState, State};
use crate::backend::{BackendError, Object, StateStore, Version, get_with_retry, with_retry};
use crate::digest::holds_digest;
use crate::error::Error;
use crate::provider::Identifier;

#[derive(Clone)]
pub struct Snapshot {
    /// With the journal's finished work in it.
    pub state: State,
    pub intents: Intents,
    pub stored: Stored,
    pub(crate) segments: Vec<SegmentId>,
    pub(crate) retained: RetainedList,
}

#[derive(Clone, Debug)]
pub enum Stored {
    NoBucket,
    Absent,
    Present { version: Version, format: u32 },
}

impl Snapshot {
    pub async fn read(store: &StateStore, catalog: &Catalog) -> Result<Self, Error> {
        let empty = |stored, retained| Self {
            state: State::new(),
            intents: Intents::new(),
            stored,
            segments: Vec::new(),
            retained,
        };
        let object = match get_with_retry(&*store.backend, &store.state_key).await {
            Err(BackendError::NoBucket(_)) if store.auto_create => {
                return Ok(empty(Stored::NoBucket, RetainedList::default()));
            }
            read => read.map_err(|error| store.failed("read", error))?,
        };
        let prefix = SegmentId::prefix(&store.state_key);
        let keys = with_retry(|| store.backend.list(&prefix))
            .await
            .map_err(|error| store.failed("list the journal of", error))?;
        let mut segments: Vec<SegmentId> = keys.iter().filter_map(|key| SegmentId::parse(key)).collect();
        segments.sort();
        let retained = RetainedList::read(store, &keys).await?;
        // A first apply may have begun between the two reads.
        let object = match object {
            None if !segments.is_empty() => read_object(store, &store.state_key).await?,
            object => object,
        };
        let Some(object) = object else {
            return if segments.is_empty() { Ok(empty(Stored::Absent, retained)) } else { Err(stray_journal(store)) };
        };
        let mut decoded = format::decode(&object.body, catalog).map_err(|error| store.problem(error))?;
        retained.restore(&mut decoded.state);
        let stored = Stored::Present { version: object.version, format: decoded.version };
        let mut snapshot = Self { state: decoded.state, intents: Intents::new(), stored, segments, retained };

        let serial = snapshot.state.serial;
        let relevant = |id: &SegmentId| id.serial == serial || id.serial < serial && !decoded.written_by_us;
        let wanted: Vec<SegmentId> = snapshot.segments.iter().copied().filter(relevant).collect();
        let read = |id: SegmentId| async move { Ok::<_, Error>((id, read_segment(store, id).await?)) };
        let mut reading = futures::stream::iter(wanted).map(read).buffered(16);
        // A segment is missing only if a running apply has just written a newer state.
        while let Some((id, Some(segment))) = reading.try_next().await? {
            if segment.lineage != snapshot.state.lineage {
                return Err(stray_journal(store));
            }
            for entry in segment.entries {
                if id.serial == serial {
                    entry.apply(&mut snapshot.state, &mut snapshot.intents);
                } else {
                    entry.salvage(&mut snapshot.state, &mut snapshot.intents);
                }
            }
        }
        Ok(snapshot)
    }

    /// The state, with what each open create or update may have made of its object. It is only for finding out what
    /// the stack uses: a run that was killed may have put something into another stack's network.
    pub fn with_open_requests(&self) -> State {
        let mut state = self.state.clone();
        for (token, intent) in self.intents.iter().filter(|(_, intent)| intent.purpose != Purpose::Delete) {
            let row = state.rows.entry(intent.address.clone()).or_insert_with(|| Arc::clone(&intent.row));
            Arc::make_mut(row).deposed.push(Deposed {
                key: token.to_string(),
                identifier: intent.identifier.clone().unwrap_or_else(|| Identifier(token.to_string())),
                attributes: intent.row.attributes.clone(),
                dependency_bindings: Vec::new(),
                provider_instance: None,
                creation: None,
                memory: None,
            });
        }
        state
    }

    pub fn exists(&self) -> bool {
        matches!(self.stored, Stored::Present { .. })
    }

    /// Each resource's attributes, without those that hold a secret. `None` if there is no state.
    pub(crate) fn attributes_by_name(&self) -> Option<Attributes> {
        let open = |row: &ResourceState| {
            let attributes = row.attributes.iter().filter(|(_, value)| !holds_digest(value));
            Data::Map(attributes.map(|(name, value)| (name.clone(), value.clone())).collect())
        };
        self.exists()
            .then(|| self.state.rows.iter().map(|(address, row)| (address.name.to_string(), open(row))).collect())
    }

    /// The stored format's version, if it is one that is read and never written over.
    pub fn later_format(&self) -> Option<u32> {
        match self.stored {
            Stored::Present { format, .. } if format > WRITTEN_VERSION => Some(format),
            _ => None,
        }
    }
}

/// `None` if there is no state yet.
pub async fn read_exports(store: &StateStore) -> Result<Option<Attributes>, Error> {
    let object = match get_with_retry(&*store.backend, &store.state_key).await {
        Err(BackendError::NoBucket(_)) if store.auto_create => None,
        read => read.map_err(|error| store.failed("read", error))?,
    };
    object.map(|object| format::decode_exports(&object.body).map_err(|error| store.problem(error))).transpose()
}

pub(crate) async fn read_object(store: &StateStore, key: &str) -> Result<Option<Object>, Error> {
    get_with_retry(&*store.backend, key).await.map_err(|error| store.failed("read", error))
}

async fn read_segment(store: &StateStore, id: SegmentId) -> Result<Option<Segment>, Error> {
    #[derive(serde::Deserialize)]
    struct Header {
        format_version: u32,
    }
    let key = id.key(&store.state_key);
    let Some(object) = read_object(store, &key).await? else { return Ok(None) };
    let damaged =
        |error| store.problem(format!("the journal entry {key} is damaged: {error}. Restore an earlier version of it"));
    match serde_json::from_slice::<Header>(&object.body).map_err(damaged)?.format_version {
        JOURNAL_VERSION => serde_json::from_slice(&object.body).map(Some).map_err(damaged),
        later => Err(store.problem(format!("its journal has version {later}. Use a later carina-bot"))),
    }
}

fn stray_journal(store: &StateStore) -> Error {
    store.problem(format!(
        "{} holds the journal of a state that is no longer there. Restore that state or, if it was given up on \
         purpose, delete the journal",
        SegmentId::prefix(&store.state_key)
    ))
}
