//! Keeps a comment current while a long apply runs. It is the comment that will have the result, marked as pending.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use carina_core::apply::{Event, Outcome};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::order::StackApply;
use crate::forge::PullNumber;
use crate::records::{PendingApply, ReplyTo};
use crate::render::{self, Activity};
use crate::repo::StackPath;
use crate::status::BOT_LOCK_HOLDER;
use crate::workflow::comments::{post_job_error, put_unless_final};
use crate::workflow::context::JobContext;

/// An apply that ends sooner posts only its result.
const FIRST_AFTER: Duration = Duration::from_secs(5);
const THEN_EVERY: Duration = Duration::from_secs(15);
/// A cancelled job has only seconds to live.
const INTERRUPTED_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Progress<'a> {
    ctx: &'a JobContext<'a>,
    /// The comments that will have the result, each with its stacks.
    comments: BTreeMap<(PullNumber, ReplyTo), Vec<StackPath>>,
    activities: Mutex<BTreeMap<StackPath, Activity>>,
    /// The stacks that another job of the bot was applying. It posts their progress, and ours could land on its result.
    with_other_job: Mutex<BTreeSet<StackPath>>,
}

impl<'a> Progress<'a> {
    pub fn new(ctx: &'a JobContext<'a>, stacks: impl Iterator<Item = &'a StackApply>) -> Self {
        let mut comments: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for stack in stacks {
            for comment in stack.pending.iter().filter_map(comment_of) {
                comments.entry(comment).or_default().push(stack.affected.path.clone());
            }
        }
        Self { ctx, comments, activities: Mutex::default(), with_other_job: Mutex::default() }
    }

    /// A comment that is being posted when `work` ends is waited for, so that it cannot land on the result.
    pub async fn while_running<T>(&self, work: impl Future<Output = T>) -> T {
        let ended = CancellationToken::new();
        let working = async {
            let _end = ended.drop_guard_ref();
            work.await
        };
        let posting = async {
            let (mut pause, mut posted) = (FIRST_AFTER, None);
            while ended.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
                let now = Some(self.activities().clone());
                if now != posted {
                    self.ctx.shutdown.run_until_cancelled(self.post(render::Stage::Running)).await;
                }
                pause = THEN_EVERY;
                posted = now;
            }
        };
        tokio::join!(working, posting).0
    }

    pub fn begin(&self, path: &StackPath) {
        self.activities().entry(path.clone()).or_default();
    }

    pub fn activity(&self, path: &StackPath) -> Activity {
        self.activities().get(path).cloned().unwrap_or_default()
    }

    pub fn note(&self, path: &StackPath, event: Event) {
        let mut activities = self.activities();
        let activity = activities.entry(path.clone()).or_default();
        match event {
            Event::WaitingForLock(holder) => {
                activity.waiting_for = Some(holder.to_string());
                self.with_other_job.lock().extend(holder.who.starts_with(BOT_LOCK_HOLDER).then(|| path.clone()));
            }
            Event::Recovering(_) => activity.waiting_for = None,
            Event::Applying { tasks } => {
                activity.tasks = Some(activity.finished + tasks);
                self.with_other_job.lock().remove(path);
            }
            Event::Started(task) => activity.running.push(task),
            Event::Delayed(task, delay) => {
                activity.delayed.retain(|(other, _)| *other != task);
                activity.delayed.push((task, delay));
            }
            Event::Finished(result) => {
                activity.delayed.retain(|(task, _)| *task != result.task);
                activity.running.retain(|task| *task != result.task);
                activity.finished += usize::from(matches!(result.outcome, Outcome::Done | Outcome::Partial { .. }));
            }
        }
    }

    pub async fn post_interrupted(&self) {
        let _ = tokio::time::timeout(INTERRUPTED_TIMEOUT, self.post(render::Stage::Interrupted)).await;
    }

    pub async fn post_error(&self, stack: &StackApply, error: &anyhow::Error) {
        for (pull, reply_to) in Vec::from_iter(stack.pending.iter().filter_map(comment_of)) {
            post_job_error(self.ctx, pull, &reply_to.comment_key(), error).await;
        }
    }

    async fn post(&self, stage: render::Stage) {
        for ((pull, reply_to), paths) in &self.comments {
            let mut stacks = self.activities().clone();
            stacks.retain(|path, _| paths.contains(path));
            let is_ours = stacks.keys().any(|path| !self.with_other_job.lock().contains(path));
            if !is_ours && !self.with_other_job.lock().is_empty() {
                continue;
            }
            let key = reply_to.comment_key();
            if let Err(error) =
                put_unless_final(self.ctx.forge, *pull, &key, &render::progress(&key, &stacks, stage)).await
            {
                tracing::info!("progress was not posted: {error}");
            }
        }
    }

    fn activities(&self) -> MutexGuard<'_, BTreeMap<StackPath, Activity>> {
        self.activities.lock()
    }
}

fn comment_of(pending: &PendingApply) -> Option<(PullNumber, ReplyTo)> {
    pending.trigger.thread().filter(|_| pending.is_queued()).map(|pull| (pull, pending.reply_to.clone()))
}
