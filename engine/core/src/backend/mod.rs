//! Where state, locks, journals and the bot's records are kept.

mod local;
mod write;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use local::LocalBackend;
pub use write::{get_with_retry, put_confirmed, with_retry};

/// The folder of a state's bucket in which reviews and history are kept, unless they are given another place.
pub const RECORDS_PREFIX: &str = "carina-bot";

/// A store of objects with conditional writes: a bucket, or a directory. Each write is one attempt.
#[async_trait]
pub trait Backend: Send + Sync {
    /// `None` only when the store says that there is no such object.
    async fn get(&self, key: &str) -> Result<Option<Object>, BackendError>;

    async fn put(&self, key: &str, body: Vec<u8>, condition: Condition) -> Result<Version, BackendError>;

    /// With no `version`, deleting what is not there succeeds.
    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), BackendError>;

    /// Every key that starts with `prefix`, sorted.
    async fn list(&self, prefix: &str) -> Result<Vec<String>, BackendError>;

    /// The first keys that start with `prefix` and sort after `after`, with their versions. It is one request.
    async fn list_page(&self, prefix: &str, after: &str) -> Result<Page, BackendError>;

    /// Makes the missing bucket: private, versioned and encrypted. It takes several calls, and repeats each itself.
    async fn create(&self) -> Result<(), BackendError>;
}

#[derive(Clone, Debug)]
pub struct Object {
    pub body: Vec<u8>,
    pub version: Version,
}

pub struct Page {
    pub objects: BTreeMap<String, Version>,
    /// No key follows these.
    pub is_last: bool,
}

/// An ETag. It is opaque, and equal bodies may share one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Absent,
    Matches(Version),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum BackendError {
    /// Also when the object that a condition names is gone.
    #[error("the object was changed by someone else")]
    ConditionFailed,
    #[error("the bucket {0} does not exist")]
    NoBucket(String),
    #[error("access was denied: {0}")]
    Denied(String),
    /// A timeout, a server error or a lost race (409): a write may or may not have taken effect.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Failed(String),
}

/// Where one stack's state lives.
#[derive(Clone)]
pub struct StateStore {
    pub backend: Arc<dyn Backend>,
    pub state_key: String,
    pub lock_key: String,
    pub location: StateLocation,
    /// Whether an apply makes a missing bucket.
    pub auto_create: bool,
}

impl StateStore {
    /// A state in a bucket, or in whatever stands in for that bucket.
    pub fn in_bucket(backend: Arc<dyn Backend>, config: &carina_lang::S3Config) -> Self {
        Self {
            backend,
            state_key: config.key.clone(),
            lock_key: format!("{}.lock", config.key),
            location: StateLocation::S3 { bucket: config.bucket.clone(), key: config.key.clone() },
            auto_create: config.auto_create,
        }
    }

    /// A state in the file at `path`.
    pub fn in_file(path: &std::path::Path) -> Self {
        let name = |path: &std::path::Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            backend: Arc::new(LocalBackend::new(path.parent().unwrap_or(path))),
            state_key: name(path),
            lock_key: name(&path.with_extension("lock")),
            location: StateLocation::Local { path: path.to_owned() },
            auto_create: true,
        }
    }
}

/// A stack's identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StateLocation {
    Local { path: PathBuf },
    S3 { bucket: String, key: String },
}

impl From<&carina_lang::BackendConfig> for StateLocation {
    fn from(config: &carina_lang::BackendConfig) -> Self {
        match config {
            carina_lang::BackendConfig::Local { path } => Self::Local { path: path.clone() },
            carina_lang::BackendConfig::S3(s3) => Self::S3 { bucket: s3.bucket.clone(), key: s3.key.clone() },
        }
    }
}

impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { path } => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}
