//! The versions of a bucket's objects.
//!
//! The `objects` table has each key with any version, which is what keeps a bucket from being deleted. A key that is
//! only there, as an earlier release left it, is an empty object.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, Result, Row, params};

use crate::Resource;
use crate::store::Store;

pub(super) const UNVERSIONED: &str = "null";

/// A folder of an earlier release lacks these.
const TABLES: &str = "
    -- A delete marker has no body.
    CREATE TABLE IF NOT EXISTS object_versions (id INTEGER PRIMARY KEY, bucket TEXT, key TEXT, version TEXT, headers TEXT,
        body BLOB, UNIQUE (bucket, key, version));
    CREATE TABLE IF NOT EXISTS buckets_uploaded_to (bucket TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS copied_code (identifier TEXT PRIMARY KEY, body BLOB);
";

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectVersion {
    pub id: String,
    /// As a `GET` gives them: the ETag, the content type and the metadata.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub(super) struct Listed {
    pub key: String,
    pub id: String,
    pub is_delete_marker: bool,
}

pub(super) struct Versions<'a> {
    store: Store<'a>,
    name: &'a str,
    /// `None` if the sandbox has no bucket of that name.
    bucket: Option<Resource>,
}

pub(super) fn create_tables(store: Store) -> Result<()> {
    store.0.execute_batch(TABLES)
}

impl<'a> Versions<'a> {
    pub fn of(store: Store<'a>, name: &'a str) -> Result<Versions<'a>> {
        create_tables(store)?;
        Ok(Versions { store, name, bucket: store.resource_anywhere("AWS::S3::Bucket", name)?.map(|it| it.resource) })
    }

    pub fn owner(&self) -> Option<&String> {
        self.bucket.as_ref().map(|bucket| &bucket.place.account)
    }

    /// `Enabled` or `Suspended`.
    pub fn versioning(&self) -> Option<&str> {
        self.bucket.as_ref()?.properties["VersioningConfiguration"]["Status"].as_str()
    }

    pub fn was_uploaded_to(&self) -> Result<bool> {
        self.store.0.prepare_cached("SELECT 1 FROM buckets_uploaded_to WHERE bucket = ?")?.exists([self.name])
    }

    /// By default the newest. `None` for a delete marker too.
    pub fn find(&self, key: &str, version: Option<&str>) -> Result<Option<ObjectVersion>> {
        let sql = "SELECT coalesce(version, 'null'), headers, iif(version IS NULL, x'', body) FROM objects
            LEFT JOIN object_versions USING (bucket, key)
            WHERE bucket = ?1 AND key = ?2 AND (?3 IS NULL OR coalesce(version, 'null') = ?3) ORDER BY id DESC LIMIT 1";
        let read = |row: &Row| {
            let headers = row.get::<_, Option<String>>(1)?.and_then(|json| serde_json::from_str(&json).ok());
            let (id, body): (String, Option<Vec<u8>>) = (row.get(0)?, row.get(2)?);
            Ok(body.map(|body| ObjectVersion { id, headers: headers.unwrap_or_default(), body }))
        };
        Ok(self.store.0.prepare_cached(sql)?.query_row(params![self.name, key, version], read).optional()?.flatten())
    }

    /// By key, and then from the newest to the oldest.
    pub fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let sql = "SELECT key, coalesce(version, 'null'), version IS NOT NULL AND body IS NULL FROM objects
            LEFT JOIN object_versions USING (bucket, key)
            WHERE bucket = ?1 AND substr(key, 1, length(?2)) = ?2 ORDER BY key, id DESC";
        let read = |row: &Row| Ok(Listed { key: row.get(0)?, id: row.get(1)?, is_delete_marker: row.get(2)? });
        self.store.0.prepare_cached(sql)?.query_map([self.name, prefix], read)?.collect()
    }

    /// With no content it is a delete marker.
    pub fn add(&self, key: &str, id: &str, content: Option<&ObjectVersion>) -> Result<()> {
        let headers = content.and_then(|content| serde_json::to_string(&content.headers).ok());
        let row = params![self.name, key, id, headers, content.map(|content| &content.body)];
        self.store.0.execute("INSERT OR REPLACE INTO object_versions VALUES (NULL, ?, ?, ?, ?, ?)", row)?;
        self.store.0.execute("INSERT OR IGNORE INTO buckets_uploaded_to VALUES (?)", [self.name])?;
        self.store.put_object(self.name, key)
    }

    pub fn remove(&self, key: &str, id: &str) -> Result<()> {
        let of_key = "FROM object_versions WHERE bucket = ? AND key = ?";
        self.store.0.execute(&format!("DELETE {of_key} AND version = ?"), [self.name, key, id])?;
        if self.store.0.prepare_cached(&format!("SELECT 1 {of_key}"))?.exists([self.name, key])? {
            return Ok(());
        }
        self.store.delete_object(self.name, key)
    }
}
