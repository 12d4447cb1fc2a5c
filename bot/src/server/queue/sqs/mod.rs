//! A queue that any number of nodes share: SQS, in FIFO mode.
//!
//! SQS cannot be asked for one lane, so a node receives whatever comes. What none of its workers has begun a moment
//! later goes back, for a node that is idle.

mod note;
mod received;
mod remote;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::received::Received;
use self::remote::{Outgoing, Remote};
use super::{Claim, Depth, Queue, QueuedJob, Task};
use crate::event::{Event, EventKind, Lane};

/// A repository's pull requests share this many groups in each lane, which bounds how many workers it can take
/// from other repositories. GitHub's limit on new content would not let it use many more.
const GROUPS_PER_REPOSITORY: u64 = 8;
const LONG_POLL: Duration = Duration::from_secs(10);
/// While jobs wait here, the node must come round to giving them back.
const SHORT_POLL: Duration = Duration::from_secs(1);
const LONGEST_WAIT_FOR_A_WORKER: Duration = Duration::from_secs(2);
/// For the other nodes to receive what this one has given back.
const HEAD_START: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// The body of a message that only shows that sending works again.
const PROBE: &str = r#"{"format_version":1,"probe":true}"#;

pub struct SqsQueue {
    remote: Arc<Remote>,
    /// Received and not begun, oldest first. SQS hands out one message of a group at a time, which bounds it.
    waiting: Mutex<VecDeque<Waiting>>,
    arrivals: HashMap<Lane, Notify>,
    /// Why the last receive failed.
    deafness: Mutex<Option<String>>,
}

struct Waiting {
    message: Received,
    lane: Lane,
    /// Of two `/carina plan` commands the later one counts, so neither may lose its place in its group.
    keeps_its_place: bool,
    since: Instant,
}

impl SqsQueue {
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        ensure!(url.ends_with(".fifo"), "`queue_url` must be the URL of a FIFO queue, and so end in .fifo");
        Ok(Self {
            remote: Arc::new(Remote::open(url).await?),
            waiting: Mutex::default(),
            arrivals: Lane::ALL.map(|lane| (lane, Notify::new())).into(),
            deafness: Mutex::default(),
        })
    }

    pub fn has_dead_letter_queue(&self) -> bool {
        self.remote.has_dead_letter_queue()
    }

    async fn send(&self, job: &QueuedJob, id_of: fn(&str) -> String) -> anyhow::Result<()> {
        let body = job.encode()?;
        self.remote.send(Outgoing { body: &body, group: &group_id(&job.task), id: &id_of(&body), note: None }).await
    }

    async fn receive(&self) -> anyhow::Result<()> {
        let poll = if self.waiting.lock().is_empty() { LONG_POLL } else { SHORT_POLL };
        let answer = self.remote.receive(poll).await;
        *self.deafness.lock() = answer.as_ref().err().map(|error| format!("{error:#}"));
        let Some(message) = answer? else { return Ok(()) };
        let message = Received::new(Arc::clone(&self.remote), message);
        if message.body() == PROBE {
            return message.delete().await;
        }
        let Some(message) = message.unless_paused().await? else { return Ok(()) };
        // What cannot be read goes to a plan worker, which fails it.
        let task = QueuedJob::decode(message.body()).ok().map(|job| job.task);
        let lane = task.as_ref().map_or(Lane::Plan, Task::lane);
        let is_command = matches!(
            task,
            Some(Task::Event(Event { kind: EventKind::Commented { .. } | EventKind::Commanded { .. }, .. }))
        );
        let keeps_its_place = is_command && lane != Lane::Apply;
        self.waiting.lock().push_back(Waiting { message, lane, keeps_its_place, since: Instant::now() });
        self.arrivals[&lane].notify_one();
        Ok(())
    }

    /// All go at once, so that the node does not pause for each. Returns whether any did.
    async fn give_back_if_overdue(&self) -> bool {
        let may_go = |one: &Waiting| !one.keeps_its_place || one.message.can_go_back_in_place();
        let going: VecDeque<_> = {
            let mut waiting = self.waiting.lock();
            if !waiting.iter().any(|one| may_go(one) && one.since.elapsed() >= LONGEST_WAIT_FOR_A_WORKER) {
                return false;
            }
            let (going, staying) = waiting.drain(..).partition(may_go);
            *waiting = staying;
            going
        };
        give_back(going).await;
        true
    }

    async fn give_back_all(&self) {
        let going = std::mem::take(&mut *self.waiting.lock());
        give_back(going).await;
    }
}

/// One that cannot be given back returns after the queue's visibility timeout.
async fn give_back(going: VecDeque<Waiting>) {
    let endings = join_all(going.iter().map(|one| one.message.give_back())).await;
    if let Some(error) = endings.into_iter().find_map(Result::err) {
        tracing::warn!("cannot give a job back to the queue: {error:#}");
    }
}

#[async_trait]
impl Queue for SqsQueue {
    /// SQS drops a message whose ID it has seen within five minutes, and a webhook that is sent again must be obeyed.
    async fn push(&self, job: &QueuedJob) -> anyhow::Result<()> {
        self.send(job, |_| Uuid::new_v4().to_string()).await
    }

    async fn push_once(&self, job: &QueuedJob) -> anyhow::Result<()> {
        self.send(job, hashed).await
    }

    async fn fetch(&self, can_work: &(dyn Fn() -> bool + Sync), stopping: &CancellationToken) {
        while !stopping.is_cancelled() {
            let pause = if !can_work() {
                self.give_back_all().await;
                PAUSE_AFTER_FAILURE
            } else if self.give_back_if_overdue().await {
                HEAD_START
            } else if let Some(Err(error)) = stopping.run_until_cancelled(self.receive()).await {
                tracing::error!("cannot take a job: {error:#}");
                PAUSE_AFTER_FAILURE
            } else {
                continue;
            };
            stopping.run_until_cancelled(sleep(pause)).await;
        }
        self.give_back_all().await;
    }

    async fn take(&self, lane: Lane) -> anyhow::Result<Claim> {
        loop {
            let next = {
                let mut waiting = self.waiting.lock();
                waiting.iter().position(|one| one.lane == lane).and_then(|position| waiting.remove(position))
            };
            if let Some(Waiting { message, .. }) = next {
                // Several arrivals may have woken only one worker.
                self.arrivals[&lane].notify_one();
                let (body, attempt) = (message.body().to_owned(), message.attempt());
                return Ok(Claim { body, attempt, receipt: Box::new(message) });
            }
            self.arrivals[&lane].notified().await;
        }
    }

    /// A node that is not ready is sent no webhooks, so none would show that sending works again.
    async fn probe(&self) -> anyhow::Result<Depth> {
        if self.remote.has_refused_to_send() {
            let id = &Uuid::new_v4().to_string();
            self.remote.send(Outgoing { body: PROBE, group: "probe", id, note: None }).await?;
        }
        if let Some(cause) = &*self.deafness.lock() {
            bail!("cannot receive: {cause}");
        }
        self.remote.depth().await
    }
}

/// Hashed, because SQS takes at most 128 ASCII characters.
fn group_id(task: &Task) -> String {
    match (task.lane(), task.pull()) {
        (Lane::Apply, _) | (_, None) => hashed(&task.group()),
        (lane, Some(pull)) => {
            let repo = task.repo().as_str().to_ascii_lowercase();
            hashed(&format!("{repo}/{}/{}", lane.name(), pull.0 % GROUPS_PER_REPOSITORY))
        }
    }
}

fn hashed(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
