//! What the bot must remember: reviewed plans, pending applies, holds and the history of applies.
//!
//! Anyone with write access can edit a comment, so a comment is never the record. Each record's file has its states and
//! all its transitions, with no I/O. `store` reads and writes them, under the names that `keys` gives
//! and in the forms that `format` gives.

mod display;
mod display_format;
mod filing;
mod format;
mod history;
mod history_filter;
mod keys;
mod objects;
mod outbox;
mod pending_apply;
mod pull_plans;
mod stack_status;
mod store;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use carina_core::provider::Connector;
use carina_lang::{Encryption, S3Config};

pub use display::{
    DriftNote, FullPlan, FullStackPlan, Inventory, InventoryItem, ListedStack, ProgressNote, Removals, RunningTask,
    StackList, StackNote, UnusableStack,
};
pub use filing::{Filing, Folders};
pub use history::{CommandLine, Filled, HistoryEntry, StateEdit, TaskRecord, Work};
pub use history_filter::{History, HistoryFilter};
pub use objects::{Damaged, Listing, RecordError};
pub use outbox::{Announced, Delivery, Fingerprint, Notification, Topic};
pub use pending_apply::{ApplyState, Confirmer, PendingApply, PostedResult, ReplyTo, Trigger};
pub use pull_plans::{EarlierPlan, PlanRun, PlanState, PostedPlan, PullPlans};
pub use stack_status::{Cursor, StackStatus};
pub use store::{Located, RecordStore};

const DEFAULT_PREFIX: &str = carina_core::backend::RECORDS_PREFIX;

/// Where records are kept: one bucket that the operator names, or else each state's own.
#[derive(Clone)]
pub struct Records {
    connector: Arc<dyn Connector>,
    home: Option<RecordsHome>,
}

/// `s3://BUCKET/PREFIX`, and then perhaps `?kms_key_id=KEY`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct RecordsHome {
    id: RecordLocation,
    kms_key: Option<String>,
}

/// Buckets that have states, each with its region if a `backend` names one.
pub type Buckets = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordLocation {
    bucket: String,
    prefix: String,
}

impl Records {
    pub fn new(connector: Arc<dyn Connector>, home: Option<RecordsHome>) -> Self {
        Self { connector, home }
    }

    /// Where the records of a state are. Many states share one place.
    pub fn location_of(&self, state: &S3Config) -> RecordLocation {
        self.home_of(state).id
    }

    pub async fn store(&self, state: &S3Config) -> Result<RecordStore, RecordError> {
        let home = self.home_of(state);
        let config = home.bucket_config(state);
        RecordStore::open(&*self.connector, home.id, config, self.home.is_some()).await
    }

    /// The store of the states in that bucket, for reading.
    pub async fn store_for_bucket(&self, bucket: &str, region: Option<String>) -> Result<RecordStore, RecordError> {
        self.store(&state_in(bucket, "", region)).await
    }

    /// The one bucket that has all records, if the operator has named one.
    pub fn home_bucket(&self) -> Option<&str> {
        self.home.as_ref().map(|home| home.place().0)
    }

    fn home_of(&self, state: &S3Config) -> RecordsHome {
        self.home.clone().unwrap_or_else(|| RecordsHome::beside(state))
    }
}

/// For reading a state of which only the place is known.
pub fn state_in(bucket: &str, key: &str, region: Option<String>) -> S3Config {
    let (bucket, key) = (bucket.to_owned(), key.to_owned());
    S3Config { bucket, key, region, encryption: Encryption::default(), auto_create: false }
}

impl RecordsHome {
    /// Whether an object lies among the records, which with no `home` are in every state's bucket.
    pub fn covers(home: Option<&Self>, bucket: &str, key: &str) -> bool {
        let (home_bucket, prefix) = home.map_or((bucket, DEFAULT_PREFIX), Self::place);
        home_bucket == bucket && key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/'))
    }

    /// Where a state's records are when the operator names no home.
    pub fn beside(state: &S3Config) -> Self {
        Self { id: RecordLocation { bucket: state.bucket.clone(), prefix: DEFAULT_PREFIX.to_owned() }, kms_key: None }
    }

    /// The bucket and the prefix.
    pub fn place(&self) -> (&str, &str) {
        (&self.id.bucket, &self.id.prefix)
    }

    pub fn encryption(&self) -> Encryption {
        self.kms_key.clone().map_or(Encryption::AsTheBucketDemands, Encryption::KmsKey)
    }

    /// How to open the bucket for the records of `state`. A stack's own KMS key is never used: stacks
    /// share records, and a pull request could name a key that its author can later take away.
    pub fn bucket_config(&self, state: &S3Config) -> S3Config {
        let encryption = match state.encryption {
            Encryption::NotRequested if self.kms_key.is_none() => Encryption::NotRequested,
            _ => self.encryption(),
        };
        let config = S3Config { encryption, ..state.clone() };
        if self.id.bucket == state.bucket {
            config
        } else {
            S3Config { bucket: self.id.bucket.clone(), region: None, auto_create: false, ..config }
        }
    }
}

impl FromStr for RecordsHome {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text.strip_prefix("s3://").unwrap_or_default();
        let (rest, kms_key) = match rest.split_once("?kms_key_id=") {
            Some((_, "")) => return Err("expected a key's ARN, ID or alias after `?kms_key_id=`".to_owned()),
            Some((rest, key)) => (rest, Some(key.to_owned())),
            None => (rest, None),
        };
        let (bucket, prefix) =
            match rest.split_once('/').map_or((rest, ""), |(bucket, prefix)| (bucket, prefix.trim_matches('/'))) {
                ("", _) => return Err("expected s3://BUCKET or s3://BUCKET/PREFIX".to_owned()),
                (bucket, "") => (bucket, DEFAULT_PREFIX),
                place => place,
            };
        Ok(Self { id: RecordLocation { bucket: bucket.to_owned(), prefix: prefix.to_owned() }, kms_key })
    }
}

impl TryFrom<String> for RecordsHome {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
