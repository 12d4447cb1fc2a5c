//! One node's queue, in a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, oneshot};

use super::{Claim, Depth, Queue, QueuedJob, Receipt, Settlement, sqlite_file};
use crate::event::Lane;

/// How soon a job that waited for its retry is noticed.
const POLL: Duration = Duration::from_secs(1);
const LARGEST_BATCH: usize = 256;
const GIVEN_UP_KEPT: u32 = 1000;

#[derive(Clone)]
pub struct SqliteQueue {
    requests: mpsc::Sender<Request>,
    arrivals: Arc<HashMap<Lane, Notify>>,
}

/// Runs inside a transaction, and returns what to do once that is known to have been committed or not.
type Request = Box<dyn FnOnce(&mut Store) -> Reply + Send>;
type Reply = Box<dyn FnOnce(&anyhow::Result<()>)>;

struct Store {
    connection: Connection,
    path: PathBuf,
    is_damaged: bool,
    /// How often the file has been replaced. A row's ID means nothing in a later file.
    generation: u64,
    /// `due_ms` counts from here, so that a step of the wall clock moves no retry.
    opened: Instant,
    /// Each lane serves the repositories in turn.
    last_served: HashMap<Lane, String>,
}

impl SqliteQueue {
    /// Jobs that were running when the last process ended wait again. No other process may have the file open.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let connection =
            sqlite_file::open(path).with_context(|| format!("cannot open the queue in {}", path.display()))?;
        let (requests, received) = mpsc::channel();
        let store = Store {
            connection,
            path: path.to_owned(),
            is_damaged: false,
            generation: 0,
            opened: Instant::now(),
            last_served: HashMap::new(),
        };
        std::thread::Builder::new().name("queue".to_owned()).spawn(move || store.serve(&received))?;
        Ok(Self { requests, arrivals: Arc::new(Lane::ALL.map(|lane| (lane, Notify::new())).into()) })
    }

    /// Work that finds the file damaged is done again in the new one.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Clone + Send + 'static,
    ) -> anyhow::Result<T> {
        let done = match self.once(work.clone()).await {
            Err(error) if sqlite_file::is_damage(&error) => self.once(work).await,
            done => done,
        };
        done.context("the queue's file failed")
    }

    async fn once<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (answer, answered) = oneshot::channel();
        let request: Request = Box::new(move |store| {
            let result = if store.is_damaged { Err(anyhow!("it is damaged")) } else { work(store).map_err(Into::into) };
            store.is_damaged |= result.as_ref().is_err_and(sqlite_file::is_damage);
            Box::new(move |committed| {
                let committed = committed.as_ref().map_err(|error| anyhow!("{error:#}"));
                let _ = answer.send(result.and_then(|value| committed.map(|()| value)));
            })
        });
        let _ = self.requests.send(request);
        answered.await.context("its thread has ended")?
    }
}

impl Store {
    /// Whatever arrived during one flush to disk shares the next.
    fn serve(mut self, requests: &mpsc::Receiver<Request>) {
        while let Ok(first) = requests.recv() {
            self.mend();
            let begun = self.connection.execute_batch("BEGIN");
            let batch = std::iter::once(first).chain(requests.try_iter()).take(LARGEST_BATCH);
            let mut replies = Vec::new();
            for request in batch {
                replies.push(request(&mut self));
                // A full disk ends the transaction, and what followed would be written though reported as failed.
                if self.connection.is_autocommit() || self.is_damaged {
                    break;
                }
            }
            let committed = begun.and_then(|()| self.connection.execute_batch("COMMIT")).map_err(anyhow::Error::from);
            self.is_damaged |= committed.as_ref().is_err_and(sqlite_file::is_damage);
            if !self.connection.is_autocommit() {
                let _ = self.connection.execute_batch("ROLLBACK");
            }
            replies.into_iter().for_each(|reply| reply(&committed));
        }
    }

    fn mend(&mut self) {
        if self.is_damaged {
            match sqlite_file::replace(&mut self.connection, &self.path) {
                Ok(()) => (self.is_damaged, self.generation) = (false, self.generation + 1),
                Err(error) => tracing::error!("{}: {error:#}", self.path.display()),
            }
        }
    }

    fn due_in(&self, time: Duration) -> i64 {
        i64::try_from((self.opened.elapsed() + time).as_millis()).unwrap_or(i64::MAX)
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
        let parameters = params![lane.name(), after_repo, self.due_in(Duration::ZERO)];
        self.connection.prepare_cached(sql)?.query_row(parameters, |row| Ok((row.get(0)?, row.get(1)?))).optional()
    }

    fn settle(&self, id: i64, how: &Settlement) -> rusqlite::Result<usize> {
        match how {
            Settlement::Done => self.execute("DELETE FROM jobs WHERE id = ?", [id]),
            Settlement::Retry { after } => {
                self.execute("UPDATE jobs SET running = 0, due_ms = ? WHERE id = ?", [self.due_in(*after), id])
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
            let (taken, generation) = self.with(move |store| Ok((store.take(lane)?, store.generation))).await?;
            if let Some((id, body, attempt)) = taken {
                // Several arrivals may have woken only one worker.
                self.arrivals[&lane].notify_one();
                return Ok(Claim { body, attempt, receipt: Box::new(Row { queue: self.clone(), id, generation }) });
            }
            let _ = tokio::time::timeout(POLL, self.arrivals[&lane].notified()).await;
        }
    }

    /// A full disk still lets the file be read, so it writes a row that needs a new page, and deletes it again.
    async fn probe(&self) -> anyhow::Result<Depth> {
        let write =
            "INSERT INTO jobs (lane, repo, job_group, task_digest, body) VALUES ('', '', '', x'', zeroblob(8192))";
        let sql = "SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM given_up)";
        self.with(move |store| {
            store.execute(write, [])?;
            store.execute("DELETE FROM jobs WHERE id = last_insert_rowid()", [])?;
            store.connection.query_row(sql, [], |row| Ok(Depth { unfinished: row.get(0)?, given_up: row.get(1)? }))
        })
        .await
    }
}

struct Row {
    queue: SqliteQueue,
    id: i64,
    generation: u64,
}

#[async_trait]
impl Receipt for Row {
    /// In a file that has been replaced since, the job is waiting again or is lost.
    async fn settle(&self, how: &Settlement) -> anyhow::Result<()> {
        let (id, generation, how) = (self.id, self.generation, how.clone());
        let settle =
            move |store: &mut Store| if store.generation == generation { store.settle(id, &how) } else { Ok(0) };
        self.queue.with(settle).await.map(drop)
    }

    fn lapses(&self) -> bool {
        false
    }
}
