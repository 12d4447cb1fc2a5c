//! What the bot must remember: reviewed plans, holds and the history of applies.
//!
//! Anyone with write access can edit a comment, so a comment is never the record.

mod model;
mod shelf;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use carina_core::provider::Connector;
use carina_lang::{BackendConfig, S3Config};

pub use model::*;
pub use shelf::{EntryKey, RecordError, Shelf, StackId};

const DEFAULT_PREFIX: &str = "carina-bot";

/// Where records are kept: one bucket that the operator names, or else each state's own.
#[derive(Clone)]
pub struct Records {
    connector: Arc<dyn Connector>,
    home: Option<RecordsHome>,
}

/// `s3://BUCKET/PREFIX`
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct RecordsHome {
    bucket: String,
    prefix: String,
}

impl Records {
    pub fn new(connector: Arc<dyn Connector>, home: Option<RecordsHome>) -> Self {
        Self { connector, home }
    }

    /// The shelf for a stack. One with local state has none.
    pub async fn shelf(&self, backend: &BackendConfig) -> Result<Option<Shelf>, RecordError> {
        let BackendConfig::S3(state) = backend else { return Ok(None) };
        let (config, prefix) = match &self.home {
            None => (state.clone(), DEFAULT_PREFIX),
            Some(RecordsHome { bucket, prefix }) => {
                let region = state.region.clone().filter(|_| state.bucket == *bucket);
                (S3Config { bucket: bucket.clone(), region, auto_create: false, ..state.clone() }, prefix.as_str())
            }
        };
        Shelf::open(&*self.connector, config, prefix, self.home.is_some()).await.map(Some)
    }

    /// The distinct shelves of some stacks.
    pub async fn shelves<'a>(&self, backends: impl IntoIterator<Item = &'a BackendConfig>) -> Vec<Shelf> {
        let mut by_bucket = BTreeMap::new();
        for backend in backends {
            if let BackendConfig::S3(state) = backend {
                by_bucket.entry(self.home.as_ref().map_or(&state.bucket, |home| &home.bucket)).or_insert(backend);
            }
        }
        let mut shelves = Vec::new();
        for backend in by_bucket.into_values() {
            match self.shelf(backend).await {
                Ok(shelf) => shelves.extend(shelf),
                Err(error) => tracing::warn!("{:#}", anyhow::Error::from(error)),
            }
        }
        shelves
    }
}

impl FromStr for RecordsHome {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text.strip_prefix("s3://").unwrap_or_default();
        match rest.split_once('/').map_or((rest, ""), |(bucket, prefix)| (bucket, prefix.trim_matches('/'))) {
            ("", _) => Err("expected s3://BUCKET or s3://BUCKET/PREFIX".to_owned()),
            (bucket, "") => Ok(Self { bucket: bucket.to_owned(), prefix: DEFAULT_PREFIX.to_owned() }),
            (bucket, prefix) => Ok(Self { bucket: bucket.to_owned(), prefix: prefix.to_owned() }),
        }
    }
}

impl TryFrom<String> for RecordsHome {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
