//! Reads and writes records by key, in their versioned envelope, and never over another writer's change.

use std::sync::Arc;

use carina_core::backend::{
    Backend, BackendError, Condition, StateLocation, Version, get_with_retry, put_confirmed, with_retry,
};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Trigger;
use super::keys::stack_id;
use crate::stored::Storable;
use crate::versioned::{Unreadable, decode};

const FORMAT_VERSION: u32 = 1;
const MAX_RACES: usize = 20;
pub const READS_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Objects {
    pub backend: Arc<dyn Backend>,
    pub bucket: String,
    /// Why the repository's folder is not known. A read then fails, as it would find nothing under the wrong name.
    pub not_filed: Option<String>,
}

/// The records under one prefix. One that cannot be read is an error only for its own stack.
pub struct Listing<T> {
    pub records: Vec<T>,
    pub damaged: Vec<Damaged>,
}

/// A record that cannot be read. Only its key says what it is about.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{place} is not a record that this version of carina-bot can read: {problem}{}",
    if *.is_newer { "" } else { ". Restore an earlier version of it, or delete it" }
)]
pub struct Damaged {
    place: String,
    problem: String,
    /// A later release wrote it, so it is never overwritten.
    is_newer: bool,
}

impl Damaged {
    pub fn is_for(&self, location: &StateLocation) -> bool {
        self.place.ends_with(&format!("/{}.json", stack_id(location)))
    }

    pub fn is_of(&self, trigger: &Trigger) -> bool {
        self.place.rsplit('/').nth(1) == Some(&trigger.to_string())
    }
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
    #[error(transparent)]
    Unreadable(Damaged),
    #[error("cannot find this repository's records: {0}")]
    NotFiled(String),
}

impl RecordError {
    /// On one line, for where it is shown and not passed on.
    pub fn with_causes(self) -> String {
        format!("{:#}", anyhow::Error::from(self))
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format_version: u32,
    /// Makes each body unique, so that a write whose answer was lost can be recognised.
    write_id: Uuid,
    record: T,
}

impl Objects {
    /// Makes the bucket if a read of `probe` shows it to be missing.
    pub async fn ensure_bucket(&self, probe: &str) -> Result<(), RecordError> {
        match with_retry(|| self.backend.get(probe)).await {
            Err(BackendError::NoBucket(_)) => {
                self.backend.create().await.map_err(self.failed("create the bucket for", ""))
            }
            _ => Ok(()),
        }
    }

    /// Reading takes a missing bucket for an empty one. This fails for it.
    pub async fn check_bucket(&self, probe: &str) -> Result<(), RecordError> {
        with_retry(|| self.backend.get(probe)).await.map(drop).map_err(self.failed("read the records in", ""))
    }

    /// Writes an empty object, unless there is one.
    pub async fn mark(&self, key: &str) -> Result<(), RecordError> {
        put_confirmed(&*self.backend, key, &[], &Condition::Absent).await.map(drop).map_err(self.failed("write", key))
    }

    pub async fn add<T: Storable>(&self, key: &str, record: &T) -> Result<(), RecordError> {
        self.write(key, record, &Condition::Absent).await.map_err(self.failed("write", key))
    }

    /// Writes the record where there is none that can be read.
    pub async fn mend<T: Storable>(&self, key: &str, record: &T) -> Result<(), RecordError> {
        let object = get_with_retry(&*self.backend, key).await.map_err(self.failed("read", key))?;
        let condition = match object.map(|object| (self.decode::<T>(key, &object.body), object.version)) {
            Some((Ok(_), _)) => return Ok(()),
            Some((Err(damaged), _)) if damaged.is_newer => return Err(RecordError::Unreadable(damaged)),
            Some((Err(_), version)) => Condition::Matches(version),
            None => Condition::Absent,
        };
        self.write(key, record, &condition).await.map_err(self.failed("write", key))
    }

    /// [`Objects::update`] for what can be made again, and so is written over if it is damaged.
    pub async fn redo<T: Storable>(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<(), RecordError> {
        match self.update(key, &change).await {
            Err(RecordError::Unreadable(damaged)) if !damaged.is_newer => {
                with_retry(|| self.backend.delete(key, None)).await.map_err(self.failed("write", key))?;
                self.update(key, &change).await.map(drop)
            }
            updated => updated.map(drop),
        }
    }

    pub async fn read_all<T: Storable>(
        &self,
        prefix: &str,
        belongs: impl Fn(&str, &T) -> bool,
    ) -> Result<Listing<T>, RecordError> {
        self.read_each(self.list(prefix).await?, belongs).await
    }

    pub async fn read_each<T: Storable>(
        &self,
        keys: Vec<String>,
        belongs: impl Fn(&str, &T) -> bool,
    ) -> Result<Listing<T>, RecordError> {
        let mut found = Listing { records: Vec::new(), damaged: Vec::new() };
        for keys in keys.chunks(READS_AT_ONCE) {
            for (key, read) in keys.iter().zip(join_all(keys.iter().map(|key| self.read::<T>(key))).await) {
                match read {
                    Ok(record) => {
                        found.records.extend(record.map(|(record, _)| record).filter(|one| belongs(key, one)))
                    }
                    Err(RecordError::Unreadable(damaged)) => found.damaged.push(damaged),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(found)
    }

    fn ensure_filed(&self) -> Result<(), RecordError> {
        self.not_filed.clone().map_or(Ok(()), |reason| Err(RecordError::NotFiled(reason)))
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, RecordError> {
        self.ensure_filed()?;
        match with_retry(|| self.backend.list(prefix)).await {
            Err(BackendError::NoBucket(_)) => Ok(Vec::new()),
            listed => listed.map_err(self.failed("list", prefix)),
        }
    }

    pub async fn read<T: Storable>(&self, key: &str) -> Result<Option<(T, Version)>, RecordError> {
        self.ensure_filed()?;
        let object = match get_with_retry(&*self.backend, key).await {
            Ok(None) | Err(BackendError::NoBucket(_)) => return Ok(None),
            Ok(Some(object)) => object,
            Err(source) => return Err(self.failed("read", key)(source)),
        };
        Ok(Some((self.decode(key, &object.body).map_err(RecordError::Unreadable)?, object.version)))
    }

    fn decode<T: Storable>(&self, key: &str, body: &[u8]) -> Result<T, Damaged> {
        let Envelope { record, .. } = decode(body, FORMAT_VERSION).map_err(|problem| Damaged {
            place: self.place(key),
            problem: problem.to_string(),
            is_newer: matches!(problem, Unreadable::Version(_)),
        })?;
        Ok(T::from_stored(record))
    }

    async fn write<T: Storable>(&self, key: &str, record: &T, condition: &Condition) -> Result<(), BackendError> {
        let envelope =
            Envelope { format_version: FORMAT_VERSION, write_id: Uuid::new_v4(), record: record.to_stored() };
        let body = serde_json::to_vec(&envelope).map_err(|error| BackendError::Failed(error.to_string()))?;
        // Reading has limits that writing lacks, such as how deep a value may nest.
        decode::<Envelope<T::Stored>>(&body, FORMAT_VERSION)
            .map_err(|problem| BackendError::Failed(format!("it could not be read back: {problem}")))?;
        put_confirmed(&*self.backend, key, &body, condition).await.map(drop)
    }

    /// Replaces the record by what `change` makes of it, and returns that. `change` may be called again.
    pub async fn update<T: Storable>(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<Option<T>, RecordError> {
        for _ in 0..MAX_RACES {
            let (old, version) = self.read::<T>(key).await?.unzip();
            let before = serde_json::to_vec(&old.to_stored()).ok();
            let new = change(old);
            let written = match (&new, version) {
                _ if before.is_some() && before == serde_json::to_vec(&new.to_stored()).ok() => Ok(()),
                (Some(record), version) => {
                    self.write(key, record, &version.map_or(Condition::Absent, Condition::Matches)).await
                }
                (None, version) => with_retry(|| self.backend.delete(key, version.as_ref())).await,
            };
            if !matches!(written, Err(BackendError::ConditionFailed)) {
                return written.map(|()| new).map_err(self.failed("write", key));
            }
        }
        Err(self.failed("write", key)(BackendError::ConditionFailed))
    }

    fn place(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    fn failed(&self, doing: &'static str, key: &str) -> impl FnOnce(BackendError) -> RecordError {
        let place = self.place(key);
        move |source| RecordError::Backend { doing, place, source }
    }
}
