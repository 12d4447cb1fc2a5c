//! One node's queue, in a file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, oneshot};

use super::{Claim, Depth, Queue, QueuedJob, Receipt, Settlement};
use crate::event::Lane;

const FORMAT_VERSION: u32 = 1;
/// How soon a job that waited for its retry is noticed.
const POLL: Duration = Duration::from_secs(1);
const LARGEST_BATCH: usize = 256;
const GIVEN_UP_KEPT: u32 = 1000;

/// `max_page_count` is a gibibyte: beyond it webhooks are refused, and the disk is not filled.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA max_page_count = 262144;
    CREATE TABLE IF NOT EXISTS jobs (
        id INTEGER PRIMARY KEY,
        lane TEXT NOT NULL,
        repo TEXT NOT NULL,
        job_group TEXT NOT NULL,
        task_digest BLOB NOT NULL,
        body TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        due_ms INTEGER NOT NULL DEFAULT 0,
        running INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX IF NOT EXISTS waiting ON jobs (lane, repo, id) WHERE running = 0;
    CREATE INDEX IF NOT EXISTS running ON jobs (job_group) WHERE running = 1;
    CREATE INDEX IF NOT EXISTS same_task ON jobs (task_digest);
    CREATE TABLE IF NOT EXISTS given_up (id INTEGER PRIMARY KEY, at TEXT NOT NULL, reason TEXT NOT NULL, body TEXT NOT NULL);
    PRAGMA user_version = 1;
    UPDATE jobs SET running = 0 WHERE running = 1;";

#[derive(Clone)]
pub struct SqliteQueue {
    requests: mpsc::Sender<Request>,
    arrivals: Arc<HashMap<Lane, Notify>>,
}

/// Runs inside a transaction, and returns what to do once that is known to have been committed or not.
type Request = Box<dyn FnOnce(&mut Store) -> Reply + Send>;
type Reply = Box<dyn FnOnce(&rusqlite::Result<()>)>;

struct Store {
    connection: Connection,
    /// Each lane serves the repositories in turn.
    last_served: HashMap<Lane, String>,
}

impl SqliteQueue {
    /// Jobs that were running when the last process ended wait again. No other process may have the file open.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            let connection = Connection::open(path)?;
            let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(version <= FORMAT_VERSION, "it has format version {version}; upgrade carina-bot");
            connection.execute_batch(SCHEMA)?;
            Ok(connection)
        };
        let connection = open().with_context(|| format!("cannot open the queue in {}", path.display()))?;
        let (requests, received) = mpsc::channel();
        let store = Store { connection, last_served: HashMap::new() };
        std::thread::Builder::new().name("queue".to_owned()).spawn(move || store.serve(&received))?;
        Ok(Self { requests, arrivals: Arc::new(Lane::ALL.map(|lane| (lane, Notify::new())).into()) })
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (answer, answered) = oneshot::channel();
        let request: Request = Box::new(move |store| {
            let result = work(store);
            Box::new(move |committed| {
                let committed = committed.as_ref().map_err(|error| anyhow!("{error}"));
                let _ = answer.send(result.map_err(anyhow::Error::from).and_then(|value| committed.map(|()| value)));
            })
        });
        let _ = self.requests.send(request);
        answered.await.context("the queue's thread has ended")?.context("the queue's file failed")
    }
}

impl Store {
    /// Whatever arrived during one flush to disk shares the next.
    fn serve(mut self, requests: &mpsc::Receiver<Request>) {
        while let Ok(first) = requests.recv() {
            let begun = self.connection.execute_batch("BEGIN");
            let batch = std::iter::once(first).chain(requests.try_iter()).take(LARGEST_BATCH);
            let mut replies = Vec::new();
            for request in batch {
                replies.push(request(&mut self));
                // A full disk ends the transaction, and what followed would be written though reported as failed.
                if self.connection.is_autocommit() {
                    break;
                }
            }
            let committed = begun.and_then(|()| self.connection.execute_batch("COMMIT"));
            if !self.connection.is_autocommit() {
                let _ = self.connection.execute_batch("ROLLBACK");
            }
            replies.into_iter().for_each(|reply| reply(&committed));
        }
    }

    fn execute(&self, sql: &str, parameters: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.connection.prepare_cached(sql)?.execute(parameters)
    }

    fn take(&mut self, lane: Lane) -> rusqlite::Result<Option<(i64, String, u32)>> {
        let after = self.last_served.get(&lane).map_or("", String::as_str);
        let next = match self.first_ready(lane, after)? {
            None if !after.is_empty() => self.first_ready(lane, "")?,
            found => found,
        };
        let Some((id, repo)) = next else { return Ok(None) };
        self.last_served.insert(lane, repo);
        self.connection
            .prepare_cached(
                "UPDATE jobs SET running = 1, attempts = attempts + 1 WHERE id = ? RETURNING body, attempts",
            )?
            .query_row([id], |row| Ok(Some((id, row.get(0)?, row.get(1)?))))
    }

    fn first_ready(&self, lane: Lane, after_repo: &str) -> rusqlite::Result<Option<(i64, String)>> {
        let sql = "SELECT id, repo FROM jobs WHERE running = 0 AND lane = ? AND repo > ? AND due_ms <= ?
                   AND job_group NOT IN (SELECT job_group FROM jobs WHERE running = 1) ORDER BY repo, id LIMIT 1";
        let parameters = params![lane.name(), after_repo, Timestamp::now().as_millisecond()];
        self.connection.prepare_cached(sql)?.query_row(parameters, |row| Ok((row.get(0)?, row.get(1)?))).optional()
    }

    fn settle(&self, id: i64, how: &Settlement) -> rusqlite::Result<usize> {
        match how {
            Settlement::Done => self.execute("DELETE FROM jobs WHERE id = ?", [id]),
            Settlement::Retry { after } => {
                let due = (Timestamp::now() + *after).as_millisecond();
                self.execute("UPDATE jobs SET running = 0, due_ms = ? WHERE id = ?", [due, id])
            }
            Settlement::Release => {
                self.execute("UPDATE jobs SET running = 0, attempts = attempts - 1 WHERE id = ?", [id])
            }
            Settlement::GiveUp { reason } => {
                let keep = "INSERT INTO given_up (at, reason, body) SELECT ?, ?, body FROM jobs WHERE id = ?";
                self.execute(keep, params![Timestamp::now().to_string(), reason, id])?;
                self.execute("DELETE FROM given_up WHERE id <= (SELECT max(id) FROM given_up) - ?", [GIVEN_UP_KEPT])?;
                self.settle(id, &Settlement::Done)
            }
        }
    }
}

#[async_trait]
impl Queue for SqliteQueue {
    /// A task that is already waiting is not queued twice, so one plan serves any number of pushes.
    async fn push(&self, job: &QueuedJob) -> anyhow::Result<()> {
        let (lane, group, body) = (job.task.lane(), job.task.group(), job.encode()?);
        let repo = job.task.repo().as_str().to_ascii_lowercase();
        let digest = Sha256::digest(serde_json::to_vec(&job.task)?).to_vec();
        self.with(move |store| {
            let renew = "UPDATE jobs SET body = ?, due_ms = 0 WHERE task_digest = ? AND running = 0";
            if store.execute(renew, params![body, digest])? == 0 {
                let add = "INSERT INTO jobs (lane, repo, job_group, task_digest, body) VALUES (?, ?, ?, ?, ?)";
                store.execute(add, params![lane.name(), repo, group, digest, body])?;
            }
            Ok(())
        })
        .await?;
        self.arrivals[&lane].notify_one();
        Ok(())
    }

    async fn take(&self, lane: Lane) -> anyhow::Result<Claim> {
        loop {
            if let Some((id, body, attempt)) = self.with(move |store| store.take(lane)).await? {
                // Several arrivals may have woken only one worker.
                self.arrivals[&lane].notify_one();
                return Ok(Claim { body, attempt, receipt: Box::new(Row { queue: self.clone(), id }) });
            }
            let _ = tokio::time::timeout(POLL, self.arrivals[&lane].notified()).await;
        }
    }

    async fn depth(&self) -> anyhow::Result<Depth> {
        let sql = "SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM given_up)";
        self.with(|store| {
            store.connection.query_row(sql, [], |row| Ok(Depth { unfinished: row.get(0)?, given_up: row.get(1)? }))
        })
        .await
    }
}

struct Row {
    queue: SqliteQueue,
    id: i64,
}

#[async_trait]
impl Receipt for Row {
    async fn settle(&self, how: &Settlement) -> anyhow::Result<()> {
        let (id, how) = (self.id, how.clone());
        self.queue.with(move |store| store.settle(id, &how)).await.map(drop)
    }
}
