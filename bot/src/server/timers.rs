//! What the service does unasked: catching up, going on after a freeze, looking for drift, and its own upkeep.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use carina_core::retry::Backoff;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Node;
use super::health::Ailment;
use super::queue::{QueuedJob, Task};
use crate::event::{Event, EventKind};
use crate::forge::RepoName;
use crate::github::Installed;

const PROBE_EVERY: Duration = Duration::from_secs(5);
const TRIM_EVERY: Duration = Duration::from_mins(1);
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const THAW_EVERY: Duration = Duration::from_secs(1);

/// When the freezes end that keep stacks waiting. Catching up finds them again after a restart.
#[derive(Default)]
pub(super) struct Thaws(Mutex<BTreeMap<(Timestamp, RepoName), Event>>);

impl Thaws {
    /// `event` is any of the same repository.
    pub fn expect(&self, at: Timestamp, event: &Event) {
        let wake = Event { kind: EventKind::BranchMoved { push: None }, ..event.clone() };
        self.0.lock().insert((at, event.repo.clone()), wake);
    }

    fn take_due(&self) -> Option<(Timestamp, Event)> {
        let mut all = self.0.lock();
        let ((at, _), event) = all.first_entry().filter(|first| first.key().0 <= Timestamp::now())?.remove_entry();
        Some((at, event))
    }
}

/// They stop when the set is dropped.
pub(super) fn start(node: &Arc<Node>, catch_up: Option<Duration>, drift: Option<Duration>) -> JoinSet<()> {
    let mut timers = JoinSet::new();
    timers.spawn(probe(Arc::clone(node)));
    timers.spawn(trim_cache(Arc::clone(node)));
    timers.spawn(go_on_after_freezes(Arc::clone(node)));
    if let Some(interval) = catch_up {
        timers.spawn(catch_up_at_start_and_on_installation(Arc::clone(node)));
        timers.spawn(every(Arc::clone(node), interval, "catch-up", Task::CatchUp));
    }
    if let Some(interval) = drift {
        timers.spawn(every(Arc::clone(node), interval, "drift", Task::Drift));
    }
    timers
}

async fn catch_up_at_start_and_on_installation(node: Arc<Node>) {
    loop {
        for_each_repository(&node, &format!("catch-up-{}", uuid::Uuid::new_v4()), Task::CatchUp).await;
        node.installed.notified().await;
    }
}

async fn go_on_after_freezes(node: Arc<Node>) {
    loop {
        sleep(THAW_EVERY).await;
        while let Some((at, event)) = node.thaws.take_due() {
            let job = QueuedJob::new(&format!("thaw-{}", at.as_second()), Task::Event(event.clone()));
            if let Err(error) = node.queue.push_once(&job).await {
                tracing::warn!("cannot queue the job that follows a freeze: {error:#}");
                node.thaws.expect(at, &event);
                break;
            }
        }
    }
}

/// Ticks fall on the clock's multiples of `interval`. So a restart puts nothing off, and all nodes send the same
/// jobs, of which a shared queue keeps one.
async fn every(node: Arc<Node>, interval: Duration, name: &str, task: fn(Installed) -> Task) {
    let now = || Timestamp::now().as_duration().unsigned_abs();
    let last_tick = |time: Duration| Duration::from_secs(time.as_secs() / interval.as_secs() * interval.as_secs());
    let mut last = last_tick(now());
    loop {
        // The clock may be set meanwhile. If that is back, its ticks count again from there.
        sleep((last + interval).saturating_sub(now()).min(interval).min(LONGEST_SLEEP)).await;
        let tick = last_tick(now());
        if tick > std::mem::replace(&mut last, tick) {
            for_each_repository(&node, &format!("{name}-{}", tick.as_secs()), task).await;
        }
    }
}

async fn for_each_repository(node: &Node, delivery: &str, task: fn(Installed) -> Task) {
    let is_worth_repeating = |error: &anyhow::Error| {
        tracing::warn!(delivery, "cannot queue a job for each repository: {error:#}");
        true
    };
    let backoff = Backoff::exact(Duration::from_secs(2), 2.0, Duration::from_secs(32), 5);
    // Each failure has been logged, and the next tick tries again.
    let _ = backoff.retry(|| enqueue_all(node, delivery, task), is_worth_repeating).await;
}

/// One installation's trouble does not keep the others waiting.
async fn enqueue_all(node: &Node, delivery: &str, task: fn(Installed) -> Task) -> anyhow::Result<()> {
    let mut outcome = Ok(());
    for installation in node.github.installations().await?.iter().filter(|one| one.suspended_at.is_none()) {
        let repositories = node.github.repositories(installation.id).await.unwrap_or_else(|error| {
            outcome = Err(error.into());
            Vec::new()
        });
        for installed in repositories.into_iter().filter(|installed| node.served.includes(&installed.repo)) {
            node.queue.push_once(&QueuedJob::new(delivery, task(installed))).await?;
        }
    }
    outcome
}

async fn probe(node: Arc<Node>) {
    loop {
        node.health.probe(&*node.queue, &node.metrics).await;
        if node.health.ailment() == Some(Ailment::DiskFull) {
            node.repositories.discard_idle().await;
        }
        sleep(PROBE_EVERY).await;
    }
}

async fn trim_cache(node: Arc<Node>) {
    loop {
        let bytes = node.repositories.trim().await;
        node.metrics.git_cache_bytes.set(i64::try_from(bytes).unwrap_or(i64::MAX));
        sleep(TRIM_EVERY).await;
    }
}
