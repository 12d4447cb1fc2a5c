//! Keeps a comment current while a long apply runs.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use carina_core::apply::Event;
use tokio_util::sync::CancellationToken;

use super::applying::Errand;
use super::turn::Turn;
use crate::forge::PullNumber;
use crate::records::{Reply, Run};
use crate::render::{self, Activity, CommentKey};
use crate::repo::StackPath;

/// An apply that ends sooner posts only its result.
const FIRST_AFTER: Duration = Duration::from_secs(5);
const THEN_EVERY: Duration = Duration::from_secs(15);
/// A cancelled job has only seconds to live.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) struct Progress<'a> {
    turn: &'a Turn<'a>,
    /// The comments that will have the result, each with its stacks.
    audiences: BTreeMap<(PullNumber, Reply), Vec<StackPath>>,
    activities: Mutex<BTreeMap<StackPath, Activity>>,
}

impl<'a> Progress<'a> {
    pub fn new(turn: &'a Turn<'a>, errands: &[Errand]) -> Self {
        let mut audiences: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for errand in errands {
            for audience in errand.runs.iter().filter_map(audience) {
                audiences.entry(audience).or_default().push(errand.target.path.clone());
            }
        }
        Self { turn, audiences, activities: Mutex::default() }
    }

    /// A comment that is being posted when `work` ends is waited for, so that it cannot land on the result.
    pub async fn while_running<T>(&self, work: impl Future<Output = T>) -> T {
        let ended = CancellationToken::new();
        let working = async {
            let _end = ended.drop_guard_ref();
            work.await
        };
        let telling = async {
            let (mut pause, mut told) = (FIRST_AFTER, None);
            while ended.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
                let now = Some(self.activities().clone());
                if now != told {
                    self.turn.shutdown.run_until_cancelled(self.tell(render::Stage::Running)).await;
                }
                (pause, told) = (THEN_EVERY, now);
            }
        };
        tokio::join!(working, telling).0
    }

    pub fn begin(&self, path: &StackPath) {
        self.activities().insert(path.clone(), Activity::default());
    }

    pub fn note(&self, path: &StackPath, event: Event) {
        let mut activities = self.activities();
        let activity = activities.entry(path.clone()).or_default();
        match event {
            Event::WaitingForLock(holder) => activity.waiting_for = Some(holder.to_string()),
            Event::Settling(_) => activity.waiting_for = None,
            Event::Applying { tasks } => activity.tasks = Some(activity.finished + tasks),
            Event::Started(task) => activity.running.push(task),
            Event::Delayed(task, delay) => {
                activity.delayed.retain(|(other, _)| *other != task);
                activity.delayed.push((task, delay));
            }
            Event::Finished(result) => {
                activity.delayed.retain(|(task, _)| *task != result.task);
                activity.running.retain(|task| *task != result.task);
                activity.finished += 1;
            }
        }
    }

    pub async fn tell_interrupted(&self) {
        let _ = tokio::time::timeout(LAST_WORDS, self.tell(render::Stage::Interrupted)).await;
    }

    pub async fn tell_trouble(&self, errand: &Errand, error: &anyhow::Error) {
        for (pull, reply) in Vec::from_iter(errand.runs.iter().filter_map(audience)) {
            self.turn.tell_trouble(pull, &CommentKey::from(&reply), error).await;
        }
    }

    async fn tell(&self, stage: render::Stage) {
        for ((pull, reply), paths) in &self.audiences {
            let mut stacks = self.activities().clone();
            stacks.retain(|path, _| paths.contains(path));
            let key = CommentKey::from(reply);
            if let Err(error) = self.turn.put_unless_final(*pull, &key, &render::progress(&key, &stacks, stage)).await {
                tracing::info!("progress was not posted: {error}");
            }
        }
    }

    fn activities(&self) -> MutexGuard<'_, BTreeMap<StackPath, Activity>> {
        self.activities.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn audience(run: &Run) -> Option<(PullNumber, Reply)> {
    run.subject.pull().filter(|_| run.is_due()).map(|pull| (pull, run.reply.clone()))
}
