//! The journal: what an apply is about to do, and what it has done since the state was last written.
//!
//! It is a run of small objects beside the state, so that recording progress costs the same at any
//! size. Each names the serial of the state that it goes on top of.

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_lang::Address;
use carina_schema::Attributes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ResourceState, State};
use crate::provider::{ClientToken, Identifier, RequestHandle};

pub(crate) const JOURNAL_VERSION: u32 = 1;

pub type Intents = BTreeMap<ClientToken, Intent>;

/// A request that may have reached the cloud, and whose end is not recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub address: Address,
    pub purpose: Purpose,
    /// For a create or update, the row as it will be, with the attributes that are sent. Secrets are digests.
    pub row: Arc<ResourceState>,
    pub opened: Timestamp,
    pub handle: Option<RequestHandle>,
    /// The object, as far as it is known.
    pub identifier: Option<Identifier>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Create,
    Update,
    Delete,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Segment {
    pub format_version: u32,
    pub lineage: String,
    pub write_id: String,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Exactly these were open when the state was written.
    StillOpen {
        intents: Intents,
    },
    Opened {
        token: ClientToken,
        intent: Intent,
    },
    Accepted {
        token: ClientToken,
        handle: RequestHandle,
        identifier: Option<Identifier>,
    },
    Closed {
        token: ClientToken,
    },
    /// An empty row is dropped.
    Row {
        address: Address,
        row: Arc<ResourceState>,
    },
    Exports {
        exports: Attributes,
    },
}

impl Entry {
    pub fn apply(self, state: &mut State, open: &mut Intents) {
        match self {
            Self::StillOpen { intents } => *open = intents,
            Self::Opened { token, intent } => {
                open.insert(token, intent);
            }
            Self::Accepted { token, handle, identifier } => {
                if let Some(intent) = open.get_mut(&token) {
                    intent.handle = Some(handle);
                    intent.identifier = identifier.or(intent.identifier.take());
                }
            }
            Self::Closed { token } => {
                open.remove(&token);
            }
            Self::Row { address, row } if row.is_empty() => {
                state.rows.remove(&address);
            }
            Self::Row { address, row } => {
                state.rows.insert(address, row);
            }
            Self::Exports { exports } => state.exports = exports,
        }
    }

    /// For a state that Carina has saved since, knowing nothing of the journal. Its rows are newer, so
    /// only objects that it lacks are added: as the row if there is none, and otherwise as deposed.
    pub fn salvage(self, state: &mut State, open: &mut Intents) {
        match self {
            Self::Row { address, row } => {
                let Some(identifier) = &row.identifier else { return };
                if state
                    .rows
                    .iter()
                    .any(|(other, held)| other.ty == address.ty && held.identifiers().any(|own| own == identifier))
                {
                    return;
                }
                match state.rows.get_mut(&address) {
                    Some(newer) => Arc::make_mut(newer).deposed.extend(row.as_deposed()),
                    None => {
                        state.rows.insert(address, row);
                    }
                }
            }
            Self::Exports { .. } => {}
            about_intents => about_intents.apply(state, open),
        }
    }
}

/// A segment's place: on top of which state, and in which order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId {
    pub serial: u64,
    pub sequence: u64,
}

impl SegmentId {
    pub fn prefix(state_key: &str) -> String {
        format!("{state_key}.journal/")
    }

    pub fn key(self, state_key: &str) -> String {
        format!("{}{:010}-{:010}.json", Self::prefix(state_key), self.serial, self.sequence)
    }

    pub fn parse(key: &str) -> Option<Self> {
        let (serial, sequence) = key.rsplit_once('/')?.1.strip_suffix(".json")?.split_once('-')?;
        Some(Self { serial: serial.parse().ok()?, sequence: sequence.parse().ok()? })
    }
}
