//! What the bot must remember: reviewed plans, holds and the history of applies.
//!
//! Anyone with write access can edit a comment, so a comment is never the record.

mod model;
mod shelf;
mod work;

use std::str::FromStr;
use std::sync::Arc;

use carina_core::provider::Connector;
use carina_lang::S3Config;

pub use model::*;
pub use shelf::{RecordError, Shelf};
pub use work::{Filled, Step, Work};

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
pub struct RecordsHome(ShelfId);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShelfId {
    bucket: String,
    prefix: String,
}

impl Records {
    pub fn new(connector: Arc<dyn Connector>, home: Option<RecordsHome>) -> Self {
        Self { connector, home }
    }

    /// Which shelf has the records of a state. Many states share one.
    pub fn shelf_id(&self, state: &S3Config) -> ShelfId {
        self.home.clone().unwrap_or_else(|| RecordsHome::beside(state)).0
    }

    pub async fn shelf(&self, state: &S3Config) -> Result<Shelf, RecordError> {
        let id = self.shelf_id(state);
        let config = if id.bucket == state.bucket {
            state.clone()
        } else {
            S3Config { bucket: id.bucket.clone(), region: None, auto_create: false, ..state.clone() }
        };
        Shelf::open(&*self.connector, id, config, self.home.is_some()).await
    }
}

impl RecordsHome {
    /// Whether an object lies among the records, which with no `home` are in every state's bucket.
    pub fn covers(home: Option<&Self>, bucket: &str, key: &str) -> bool {
        let (home_bucket, prefix) = home.map_or((bucket, DEFAULT_PREFIX), Self::place);
        home_bucket == bucket && key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/'))
    }

    /// Where a state's records are when the operator names no home.
    pub fn beside(state: &S3Config) -> Self {
        Self(ShelfId { bucket: state.bucket.clone(), prefix: DEFAULT_PREFIX.to_owned() })
    }

    /// The bucket and the prefix.
    pub fn place(&self) -> (&str, &str) {
        (&self.0.bucket, &self.0.prefix)
    }
}

impl FromStr for RecordsHome {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text.strip_prefix("s3://").unwrap_or_default();
        match rest.split_once('/').map_or((rest, ""), |(bucket, prefix)| (bucket, prefix.trim_matches('/'))) {
            ("", _) => Err("expected s3://BUCKET or s3://BUCKET/PREFIX".to_owned()),
            (bucket, "") => Ok(Self(ShelfId { bucket: bucket.to_owned(), prefix: DEFAULT_PREFIX.to_owned() })),
            (bucket, prefix) => Ok(Self(ShelfId { bucket: bucket.to_owned(), prefix: prefix.to_owned() })),
        }
    }
}

impl TryFrom<String> for RecordsHome {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
