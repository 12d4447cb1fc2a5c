//! The sandbox's database. Every call is one transaction, so processes can share it.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::links::Links;
use crate::{Action, Call, Error, Place, Quirks, Resource};

const FORMAT_VERSION: u32 = 1;
const KEPT_CALLS: i64 = 500_000;

const TABLES: &str = "
    CREATE TABLE resources (id INTEGER PRIMARY KEY, account TEXT, region TEXT, type TEXT, identifier TEXT, properties TEXT,
        UNIQUE (account, region, type, identifier));
    -- Names and addresses that only one resource can hold.
    CREATE TABLE claims (claim TEXT PRIMARY KEY, resource INTEGER) WITHOUT ROWID;
    CREATE INDEX claims_by_resource ON claims (resource);
    -- IDs and ARNs that the sandbox has issued. The resource is null once it is deleted.
    CREATE TABLE handles (handle TEXT PRIMARY KEY, resource INTEGER) WITHOUT ROWID;
    CREATE INDEX handles_by_resource ON handles (resource);
    CREATE TABLE uses (handle TEXT, resource INTEGER, PRIMARY KEY (handle, resource)) WITHOUT ROWID;
    CREATE INDEX uses_by_resource ON uses (resource);
    CREATE TABLE operations (id INTEGER PRIMARY KEY, token TEXT UNIQUE, client_token TEXT, target TEXT, due INTEGER,
        request TEXT, outcome TEXT);
    CREATE INDEX operations_by_client_token ON operations (client_token);
    CREATE INDEX running_by_due ON operations (due) WHERE outcome IS NULL;
    CREATE INDEX running_by_target ON operations (target) WHERE outcome IS NULL;
    CREATE TABLE objects (bucket TEXT, key TEXT, PRIMARY KEY (bucket, key)) WITHOUT ROWID;
    CREATE TABLE calls (id INTEGER PRIMARY KEY, call TEXT);
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
";

type Result<T> = rusqlite::Result<T>;

/// A create, update or delete, as it was asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub action: Action,
    pub place: Place,
    pub type_name: String,
    pub identifier: Option<String>,
    /// The desired state or the patch.
    pub document: Json,
}

/// A request that was accepted.
#[derive(Serialize, Deserialize)]
pub(crate) struct Accepted {
    pub request: Request,
    pub fault: Option<crate::Effect>,
    /// Those in force when it was accepted.
    #[serde(default, skip_serializing_if = "Quirks::is_none")]
    pub quirks: Quirks,
}

pub(crate) struct Operation {
    pub token: String,
    /// When it finishes, in milliseconds since 1970.
    pub due: i64,
    pub accepted: Accepted,
    pub outcome: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub identifier: Option<String>,
    pub failure: Option<Failure>,
}

/// An error code and its message.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub code: String,
    pub message: String,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Failure {
        Failure { code: code.to_owned(), message: message.into() }
    }
}

/// A resource's row.
pub(crate) struct Stored {
    pub id: i64,
    pub resource: Resource,
}

pub(crate) fn connect(file: &Path) -> std::result::Result<Connection, Error> {
    let mut connection = Connection::open(file)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    connection.set_prepared_statement_cache_capacity(64);
    // A killed process loses nothing this way; only a power cut could, and it is only a sandbox.
    connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    match transaction.query_row("PRAGMA user_version", [], |row| row.get(0))? {
        0 => transaction.execute_batch(&format!("{TABLES} PRAGMA user_version = {FORMAT_VERSION}"))?,
        FORMAT_VERSION => {}
        found => return Err(Error::Version { file: file.to_owned(), found }),
    }
    transaction.execute_batch(crate::direct::TABLES)?;
    transaction.commit()?;
    Ok(connection)
}

/// An open transaction.
#[derive(Clone, Copy)]
pub(crate) struct Store<'a>(pub &'a Connection);

const RESOURCE: &str = "SELECT resources.id, account, region, type, identifier, properties FROM resources";
const OPERATION: &str = "SELECT token, due, request, outcome FROM operations";

impl Store<'_> {
    pub fn resource(self, place: &Place, type_name: &str, identifier: &str) -> Result<Option<Stored>> {
        let sql = format!("{RESOURCE} WHERE account = ? AND region = ? AND type = ? AND identifier = ?");
        self.one(&sql, [&place.account, &place.region, type_name, identifier], stored)
    }

    pub fn resource_in_any_case(self, place: &Place, type_name: &str, identifier: &str) -> Result<Option<Stored>> {
        let sql = format!("{RESOURCE} WHERE account = ? AND region = ? AND type = ? AND identifier = ? COLLATE NOCASE");
        self.one(&sql, [&place.account, &place.region, type_name, identifier], stored)
    }

    /// For a type whose identifiers are unique across all accounts and regions.
    pub fn resource_anywhere(self, type_name: &str, identifier: &str) -> Result<Option<Stored>> {
        self.one(&format!("{RESOURCE} WHERE type = ? AND identifier = ?"), [type_name, identifier], stored)
    }

    /// In order of identifier, starting after `after`.
    pub fn page(self, place: &Place, type_name: &str, after: &str, limit: u32) -> Result<Vec<Stored>> {
        let sql = format!(
            "{RESOURCE} WHERE account = ? AND region = ? AND type = ? AND identifier > ? ORDER BY identifier LIMIT ?"
        );
        self.all(&sql, params![place.account, place.region, type_name, after, limit], stored)
    }

    /// In that region, or in none.
    pub fn has_any(self, place: &Place, type_name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM resources WHERE account = ? AND region IN (?, '') AND type = ?";
        Ok(self.one(sql, [&place.account, &place.region, type_name], |_| Ok(()))?.is_some())
    }

    pub fn resources(self) -> Result<Vec<Stored>> {
        self.all(&format!("{RESOURCE} ORDER BY id"), [], stored)
    }

    pub fn insert(self, resource: &Resource, links: &Links) -> Result<()> {
        let Resource { place, type_name, identifier, properties } = resource;
        let row = params![place.account, place.region, type_name, identifier, AsJson(properties)];
        self.run("INSERT INTO resources VALUES (NULL, ?, ?, ?, ?, ?)", row)?;
        self.link(self.0.last_insert_rowid(), links)
    }

    pub fn replace(self, id: i64, properties: &Json, links: &Links) -> Result<()> {
        self.set_properties(id, properties)?;
        self.unlink(id)?;
        self.link(id, links)
    }

    pub fn set_properties(self, id: i64, properties: &Json) -> Result<()> {
        self.run("UPDATE resources SET properties = ? WHERE id = ?", params![AsJson(properties), id])
    }

    pub fn remove(self, id: i64) -> Result<()> {
        self.unlink(id)?;
        self.run("DELETE FROM resources WHERE id = ?", [id])
    }

    pub fn claimant(self, claim: &str) -> Result<Option<Stored>> {
        self.one(&format!("{RESOURCE} JOIN claims ON resource = resources.id WHERE claim = ?"), [claim], stored)
    }

    /// Another resource that uses this one.
    pub fn user_of(self, id: i64) -> Result<Option<Stored>> {
        let user = "SELECT uses.resource FROM handles JOIN uses USING (handle) WHERE handles.resource = ?1 AND uses.resource != ?1";
        self.one(&format!("{RESOURCE} WHERE id = ({user} LIMIT 1)"), [id], stored)
    }

    pub fn is_deleted(self, handle: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM handles WHERE handle = ? AND resource IS NULL", [handle], |_| Ok(()))?.is_some())
    }

    pub fn begin(self, operation: &Operation, client_token: Option<&str>, target: Option<&str>) -> Result<()> {
        let row = params![operation.token, client_token, target, operation.due, AsJson(&operation.accepted)];
        self.run("INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, NULL)", row)
    }

    pub fn finish(self, token: &str, outcome: &Outcome) -> Result<()> {
        self.run("UPDATE operations SET outcome = ? WHERE token = ?", params![AsJson(outcome), token])
    }

    pub fn operation(self, token: &str) -> Result<Option<Operation>> {
        self.one(&format!("{OPERATION} WHERE token = ?"), [token], operation)
    }

    pub fn operations(self) -> Result<Vec<Operation>> {
        self.all(&format!("{OPERATION} ORDER BY id"), [], operation)
    }

    pub fn latest_with_client_token(self, client_token: &str) -> Result<Option<Operation>> {
        self.one(&format!("{OPERATION} WHERE client_token = ? ORDER BY id DESC"), [client_token], operation)
    }

    pub fn is_busy(self, target: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM operations WHERE target = ? AND outcome IS NULL", [target], |_| Ok(()))?.is_some())
    }

    pub fn due(self, now: i64) -> Result<Vec<Operation>> {
        self.all(&format!("{OPERATION} WHERE outcome IS NULL AND due <= ? ORDER BY due, id"), [now], operation)
    }

    pub fn finished_after(self, time: i64) -> Result<Vec<Operation>> {
        self.all(&format!("{OPERATION} WHERE outcome IS NOT NULL AND due > ?"), [time], operation)
    }

    pub fn forget_finished_operations(self) -> Result<()> {
        self.run("DELETE FROM operations WHERE outcome IS NOT NULL", [])
    }

    pub fn objects(self, bucket: &str, limit: u32) -> Result<Vec<String>> {
        self.all("SELECT key FROM objects WHERE bucket = ? LIMIT ?", params![bucket, limit], |row| row.get(0))
    }

    pub fn put_object(self, bucket: &str, key: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO objects VALUES (?, ?)", [bucket, key])
    }

    pub fn delete_object(self, bucket: &str, key: &str) -> Result<()> {
        self.run("DELETE FROM objects WHERE bucket = ? AND key = ?", [bucket, key])
    }

    pub fn log(self, call: &Call) -> Result<()> {
        self.run("INSERT INTO calls VALUES (NULL, ?)", [AsJson(call)])?;
        let id = self.0.last_insert_rowid();
        if id % 1_000 == 0 { self.run("DELETE FROM calls WHERE id <= ?", [id - KEPT_CALLS]) } else { Ok(()) }
    }

    pub fn take_calls(self) -> Result<Vec<Call>> {
        let calls = self.all("SELECT call FROM calls ORDER BY id", [], |row| Ok(row.get::<_, AsJson<Call>>(0)?.0))?;
        self.run("DELETE FROM calls", [])?;
        Ok(calls)
    }

    pub fn counter(self, name: &str) -> Result<i64> {
        Ok(self.one("SELECT value FROM counters WHERE name = ?", [name], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn set_counter(self, name: &str, value: i64) -> Result<()> {
        self.run("INSERT OR REPLACE INTO counters VALUES (?, ?)", params![name, value])
    }

    pub fn reset_counters(self) -> Result<()> {
        self.run("DELETE FROM counters", [])
    }

    fn link(self, id: i64, links: &Links) -> Result<()> {
        let tables = [
            ("INSERT OR REPLACE INTO claims VALUES (?, ?)", &links.claims),
            ("INSERT OR REPLACE INTO handles VALUES (?, ?)", &links.handles),
            ("INSERT OR IGNORE INTO uses VALUES (?, ?)", &links.uses),
        ];
        tables.into_iter().try_for_each(|(sql, keys)| keys.iter().try_for_each(|key| self.run(sql, params![key, id])))
    }

    fn unlink(self, id: i64) -> Result<()> {
        self.run("DELETE FROM claims WHERE resource = ?", [id])?;
        self.run("UPDATE handles SET resource = NULL WHERE resource = ?", [id])?;
        self.run("DELETE FROM uses WHERE resource = ?", [id])
    }

    fn run(self, sql: &str, values: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(values).map(drop)
    }

    fn one<T>(self, sql: &str, values: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.0.prepare_cached(sql)?.query_row(values, read).optional()
    }

    fn all<T>(self, sql: &str, values: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(values, read)?.collect()
    }
}

fn stored(row: &Row) -> Result<Stored> {
    let place = Place { account: row.get(1)?, region: row.get(2)? };
    let properties = row.get::<_, AsJson<Json>>(5)?.0;
    Ok(Stored {
        id: row.get(0)?,
        resource: Resource { place, type_name: row.get(3)?, identifier: row.get(4)?, properties },
    })
}

fn operation(row: &Row) -> Result<Operation> {
    Ok(Operation {
        token: row.get(0)?,
        due: row.get(1)?,
        accepted: row.get::<_, AsJson<Accepted>>(2)?.0,
        outcome: row.get::<_, Option<AsJson<Outcome>>>(3)?.map(|outcome| outcome.0),
    })
}

/// A column that holds JSON text.
struct AsJson<T>(T);

impl<T: Serialize> ToSql for AsJson<T> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0)
            .map(ToSqlOutput::from)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> FromSql for AsJson<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(AsJson).map_err(|error| FromSqlError::Other(error.into()))
    }
}
