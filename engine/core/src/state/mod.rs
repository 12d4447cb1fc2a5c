//! What is stored about a stack: its state, its lock and its journal.

mod edition;
mod explicit;
pub(crate) mod format;
pub(crate) mod journal;
mod last_write;
pub(crate) mod lock;
mod resource;
mod retained;
pub(crate) mod snapshot;
pub(crate) mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_lang::Address;
use carina_schema::Attributes;
use serde_json::value::RawValue;

pub use edition::{Edition, unchanged};
pub use explicit::Explicit;
pub use journal::{Intent, Intents, Purpose};
pub use last_write::LastWrite;
pub use lock::{force_unlock, live_lock};
pub use resource::{Deposed, NameOverride, PartialRead, ResourceState, RowMemory, StoredDirectives};
pub use snapshot::{Snapshot, Stored, read_exports};

pub use crate::lock_info::LockInfo;

#[derive(Clone, Debug)]
pub struct State {
    pub serial: u64,
    pub lineage: String,
    pub rows: BTreeMap<Address, Arc<ResourceState>>,
    pub foreign: Vec<ForeignRow>,
    pub exports: Attributes,
}

/// A row of a provider or type that is unknown here. It is written back as it was read.
#[derive(Clone, Debug)]
pub struct ForeignRow {
    pub label: String,
    raw: Box<RawValue>,
}

impl State {
    pub(crate) fn new() -> Self {
        Self {
            serial: 0,
            lineage: uuid::Uuid::new_v4().to_string(),
            rows: BTreeMap::new(),
            foreign: Vec::new(),
            exports: Attributes::new(),
        }
    }
}
