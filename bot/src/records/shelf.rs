//! The records in one bucket.
//!
//! ```text
//! PREFIX/reviews/OWNER/REPO/SUBJECT/STACK.json   Entry
//! PREFIX/branches/OWNER/REPO.json                Cursor
//! PREFIX/stacks/STACK/ledger.json                Ledger
//! PREFIX/stacks/STACK/history/TIME-ID.json       ApplyRecord
//! ```

use std::sync::Arc;

use carina_core::backend::{
    Backend, BackendError, Condition, StateLocation, Version, get_patiently, patiently, put_confirmed,
};
use carina_core::provider::Connector;
use carina_lang::{BackendConfig, S3Config};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{ApplyRecord, Cursor, Entry, Ledger, Subject};
use crate::forge::RepoName;

const FORMAT_VERSION: u32 = 1;
const MOST_RACES: usize = 20;

#[derive(Clone)]
pub struct Shelf {
    backend: Arc<dyn Backend>,
    config: S3Config,
    prefix: String,
    /// It holds the records of states in other buckets too.
    is_central: bool,
}

/// Stands for a state's location in keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackId(String);

impl From<&StateLocation> for StackId {
    fn from(location: &StateLocation) -> Self {
        Self(hex::encode(&Sha256::digest(location.to_string())[..16]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryKey {
    pub repo: RepoName,
    pub subject: Subject,
    pub stack: StackId,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("cannot {doing} {place}")]
    Backend {
        doing: &'static str,
        place: String,
        #[source]
        source: BackendError,
    },
    #[error("{place} is not a record that this version of carina-bot can read: {problem}")]
    Unreadable { place: String, problem: String },
}

impl RecordError {
    pub fn cause(&self) -> Option<&BackendError> {
        match self {
            Self::Backend { source, .. } => Some(source),
            Self::Unreadable { .. } => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format_version: u32,
    /// Makes each body unique, so that a write whose answer was lost can be recognised.
    write_id: Uuid,
    record: T,
}

impl Shelf {
    pub(super) async fn open(
        connector: &dyn Connector,
        config: S3Config,
        prefix: &str,
        is_central: bool,
    ) -> Result<Self, RecordError> {
        let site = connector.backend(&BackendConfig::S3(config.clone())).await;
        let place = format!("s3://{}", config.bucket);
        let site = site.map_err(|source| RecordError::Backend { doing: "open", place, source })?;
        Ok(Self { backend: site.backend, config, prefix: prefix.to_owned(), is_central })
    }

    pub fn bucket(&self) -> &str {
        &self.config.bucket
    }

    /// Makes the state's bucket if it is missing and its stack asks for that. Only an apply may call this.
    pub async fn ensure_bucket(&self) -> Result<(), RecordError> {
        match patiently(|| self.backend.list("-")).await {
            Err(BackendError::NoBucket(_)) if self.config.auto_create => {
                patiently(|| self.backend.create()).await.map_err(self.failed("create the bucket for", ""))
            }
            _ => Ok(()),
        }
    }

    /// Of one subject, or of all.
    pub async fn entry_keys(&self, repo: &RepoName, subject: Option<&Subject>) -> Result<Vec<EntryKey>, RecordError> {
        let root = self.reviews_of(repo);
        let keys = self.list(&subject.map_or_else(|| root.clone(), |subject| format!("{root}{subject}/"))).await?;
        let parse = |key: &String| {
            let (subject, stack) = key.strip_prefix(&root)?.strip_suffix(".json")?.split_once('/')?;
            Some(EntryKey { repo: repo.clone(), subject: Subject::parse(subject)?, stack: StackId(stack.to_owned()) })
        };
        Ok(keys.iter().filter_map(parse).collect())
    }

    pub async fn entry(&self, key: &EntryKey) -> Result<Option<Entry>, RecordError> {
        let entry = self.read::<Entry>(&self.entry_path(key)).await?.map(|(entry, _)| entry);
        // A pull request may name any bucket, so what one bucket says about another's state counts for nothing.
        Ok(entry.filter(|entry| {
            let in_own_bucket = matches!(&entry.location, StateLocation::S3 { bucket, .. } if bucket == self.bucket());
            (in_own_bucket || self.is_central) && entry.key(&key.repo) == *key
        }))
    }

    /// Replaces the entry by what `change` makes of it, and returns that. `change` may be called again.
    pub async fn update_entry(
        &self,
        key: &EntryKey,
        change: impl Fn(Option<Entry>) -> Option<Entry>,
    ) -> Result<Option<Entry>, RecordError> {
        self.update(&self.entry_path(key), change).await
    }

    pub async fn cursor(&self, repo: &RepoName) -> Result<Option<Cursor>, RecordError> {
        Ok(self.read(&self.cursor_path(repo)).await?.map(|(cursor, _)| cursor))
    }

    pub async fn set_cursor(&self, repo: &RepoName, cursor: &Cursor) -> Result<(), RecordError> {
        self.update(&self.cursor_path(repo), |_| Some(cursor.clone())).await.map(drop)
    }

    pub async fn ledger(&self, location: &StateLocation) -> Result<Ledger, RecordError> {
        Ok(self.read(&self.stack_path(location, "ledger.json")).await?.map(|(ledger, _)| ledger).unwrap_or_default())
    }

    pub async fn update_ledger(
        &self,
        location: &StateLocation,
        change: impl Fn(&mut Ledger),
    ) -> Result<(), RecordError> {
        let changed = |ledger: Option<Ledger>| {
            let mut ledger = ledger.unwrap_or_default();
            change(&mut ledger);
            Some(ledger).filter(|ledger| *ledger != Ledger::default())
        };
        self.update(&self.stack_path(location, "ledger.json"), changed).await.map(drop)
    }

    pub async fn add_history(&self, record: &ApplyRecord) -> Result<(), RecordError> {
        let name = format!("history/{}-{}.json", record.at.strftime("%Y%m%dT%H%M%S%.6fZ"), Uuid::new_v4().simple());
        let key = self.stack_path(&record.plan.location, &name);
        self.write(&key, record, &Condition::Absent).await.map_err(self.failed("write", &key))
    }

    /// The newest `limit` applies, newest first.
    pub async fn history(&self, location: &StateLocation, limit: usize) -> Result<Vec<ApplyRecord>, RecordError> {
        let mut records = Vec::new();
        for key in self.list(&self.stack_path(location, "history/")).await?.iter().rev().take(limit) {
            records.extend(self.read(key).await?.map(|(record, _)| record));
        }
        Ok(records)
    }

    // GitHub's names ignore case, and its events do not always agree on one.
    fn reviews_of(&self, repo: &RepoName) -> String {
        format!("{}/reviews/{}/", self.prefix, repo.as_str().to_ascii_lowercase())
    }

    fn cursor_path(&self, repo: &RepoName) -> String {
        format!("{}/branches/{}.json", self.prefix, repo.as_str().to_ascii_lowercase())
    }

    fn entry_path(&self, key: &EntryKey) -> String {
        format!("{}{}/{}.json", self.reviews_of(&key.repo), key.subject, key.stack.0)
    }

    fn stack_path(&self, location: &StateLocation, name: &str) -> String {
        format!("{}/stacks/{}/{name}", self.prefix, StackId::from(location).0)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, RecordError> {
        match patiently(|| self.backend.list(prefix)).await {
            Err(BackendError::NoBucket(_)) => Ok(Vec::new()),
            listed => listed.map_err(self.failed("list", prefix)),
        }
    }

    async fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<(T, Version)>, RecordError> {
        let object = match get_patiently(&*self.backend, key).await {
            Ok(None) | Err(BackendError::NoBucket(_)) => return Ok(None),
            Ok(Some(object)) => object,
            Err(source) => return Err(self.failed("read", key)(source)),
        };
        let record =
            decode(&object.body).map_err(|problem| RecordError::Unreadable { place: self.place(key), problem })?;
        Ok(Some((record, object.version)))
    }

    async fn write(&self, key: &str, record: &impl Serialize, condition: &Condition) -> Result<(), BackendError> {
        let envelope = Envelope { format_version: FORMAT_VERSION, write_id: Uuid::new_v4(), record };
        let body = serde_json::to_vec(&envelope).map_err(|error| BackendError::Failed(error.to_string()))?;
        put_confirmed(&*self.backend, key, &body, condition).await.map(drop)
    }

    async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<Option<T>, RecordError> {
        for _ in 0..MOST_RACES {
            let (old, version) = self.read::<T>(key).await?.unzip();
            let before = serde_json::to_vec(&old).ok();
            let new = change(old);
            let written = match (&new, version) {
                _ if before.is_some() && before == serde_json::to_vec(&new).ok() => Ok(()),
                (Some(record), version) => {
                    self.write(key, record, &version.map_or(Condition::Absent, Condition::Matches)).await
                }
                (None, version) => patiently(|| self.backend.delete(key, version.as_ref())).await,
            };
            if !matches!(written, Err(BackendError::ConditionFailed)) {
                return written.map(|()| new).map_err(self.failed("write", key));
            }
        }
        Err(self.failed("write", key)(BackendError::ConditionFailed))
    }

    fn place(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket())
    }

    fn failed(&self, doing: &'static str, key: &str) -> impl FnOnce(BackendError) -> RecordError {
        let place = self.place(key);
        move |source| RecordError::Backend { doing, place, source }
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let envelope: Envelope<&serde_json::value::RawValue> = serde_json::from_slice(body).map_err(|e| e.to_string())?;
    if envelope.format_version != FORMAT_VERSION {
        return Err(format!("it has format version {}; upgrade carina-bot", envelope.format_version));
    }
    serde_json::from_str(envelope.record.get()).map_err(|error| error.to_string())
}
