//! Stops a running plan once its pull request has been closed or pushed to.
//!
//! A webhook may be late, or about something else, such as leaving draft. Stopping `/carina plan` for that would lose
//! what it asked for. So a webhook only has the pull request read again, and GitHub's answer decides.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::event::{Event, EventKind, Lane};
use crate::forge::{Forge, PullNumber, PullRequest};
use crate::github::GitHub;
use crate::workflow::Job;

/// The read is conditional, and so is free while nothing has changed.
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// The repository in lower case, since GitHub's events do not always agree on that.
type Key = (String, PullNumber);

/// What wakes the watch on each pull request that this node may be planning.
#[derive(Default)]
pub(super) struct RunningPlans(Mutex<HashMap<Key, Arc<Notify>>>);

/// It ends when it is dropped.
pub(super) struct Watch<'a> {
    all: &'a RunningPlans,
    key: Key,
    task: JoinHandle<()>,
}

impl RunningPlans {
    pub fn tell_of(&self, event: &Event) {
        if matches!(event.kind, EventKind::PullChanged { .. } | EventKind::PullClosed { .. })
            && let Some(news) = key(event).and_then(|key| self.0.lock().get(&key).cloned())
        {
            news.notify_one();
        }
    }

    /// With `is_one_of_several`, another node may get the webhook, so the watch does not wait for one.
    pub fn watch(&self, job: &Job<'_>, github: GitHub, is_one_of_several: bool) -> Option<Watch<'_>> {
        let key = key(job.event).filter(|_| job.event.kind.lane() == Lane::Plan)?;
        let news = Arc::new(Notify::new());
        self.0.lock().insert(key.clone(), news.clone());
        let watching = watch(github, job.planned_pull.clone(), job.superseded.clone(), news, is_one_of_several);
        // The job's own thread may compute for seconds.
        Some(Watch { all: self, key, task: tokio::spawn(watching.in_current_span()) })
    }
}

fn key(event: &Event) -> Option<Key> {
    Some((event.repo.as_str().to_ascii_lowercase(), event.kind.pull()?))
}

async fn watch(
    github: GitHub,
    planned: Arc<SetOnce<PullRequest>>,
    superseded: CancellationToken,
    news: Arc<Notify>,
    mut looks_by_itself: bool,
) {
    let planned = planned.wait().await;
    loop {
        tokio::select! {
            // GitHub's answer may lag behind its webhook.
            () = news.notified() => looks_by_itself = true,
            () = tokio::time::sleep(LOOK_EVERY), if looks_by_itself => {}
        }
        match github.pull_request(planned.number).await {
            Ok(now) if now.supersedes(planned) => return superseded.cancel(),
            Ok(_) => {}
            Err(error) => tracing::info!("cannot tell whether the plan is still wanted: {error}"),
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.task.abort();
        self.all.0.lock().remove(&self.key);
    }
}
