//! What an apply writes only to be shown: its progress while it runs, and afterwards what the state has.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::order::StackApply;
use super::outcome::Ending;
use crate::records::{ApplyState, DriftNote, ProgressNote, RunningTask};
use crate::render::Activity;
use crate::workflow::context::JobContext;
use crate::workflow::display::{log_failure, write_inventory};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Even if nothing has changed, so that a reader can tell a slow apply from a dead one.
const WRITE_AT_LEAST_EVERY: Duration = Duration::from_secs(20);
/// The result and the stacks that follow wait for these writes.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_RUNNING: usize = 20;

/// Keeps the note current until `ended`, and then deletes it.
pub(super) async fn note_progress(
    ctx: &JobContext<'_>,
    stack: &StackApply,
    activity: impl Fn() -> Activity,
    ended: &CancellationToken,
) {
    if ctx.display.dashboard().is_none() {
        return;
    }
    let (started_at, mut written) = (Timestamp::now(), None::<(Activity, Instant)>);
    let writing = async {
        loop {
            sleep(LOOK_EVERY).await;
            let now = activity();
            let is_shown = |(shown, at): &(Activity, Instant)| *shown == now && at.elapsed() < WRITE_AT_LEAST_EVERY;
            // Whoever has the lock may be another job, whose note this is.
            if now.waiting_for.is_some() && now.tasks.is_none() || written.as_ref().is_some_and(is_shown) {
                continue;
            }
            let note = progress_note(&now, started_at);
            written = Some((now, Instant::now()));
            log_failure(stack.store.update_note(&stack.location, |_| Some(note.clone())).await.map_err(Into::into));
        }
    };
    ended.run_until_cancelled::<_>(writing).await.unwrap_or(());
    if written.is_some() && !ctx.shutdown.is_cancelled() {
        // One that stays is soon too old to be shown.
        let _ = timeout(PATIENCE, stack.store.update_note::<ProgressNote>(&stack.location, |_| None)).await;
    }
}

fn progress_note(activity: &Activity, started_at: Timestamp) -> ProgressNote {
    let running = activity.running.iter().take(MOST_RUNNING).map(|task| RunningTask {
        task: task.clone(),
        delay: activity.delayed.iter().find(|(delayed, _)| delayed == task).map(|(_, delay)| delay.to_string()),
    });
    let Activity { tasks, finished, .. } = *activity;
    ProgressNote { started_at, updated_at: Timestamp::now(), tasks, finished, running: running.collect() }
}

pub(super) async fn note_ending(ctx: &JobContext<'_>, stack: &StackApply, ending: &Ending) {
    let noting = async {
        if let Ending::Recorded(ApplyState::Applied { .. }) = ending {
            let what_is_left =
                |note: Option<DriftNote>| note.filter(|note| note.outlasts_apply && !stack.affected.deleted);
            log_failure(stack.store.update_note(&stack.location, what_is_left).await.map_err(Into::into));
        }
        if let (Some(_), Some(backend)) = (ctx.display.dashboard(), stack.index.backend(&stack.affected.path)) {
            write_inventory(ctx, &stack.store, backend).await;
        }
    };
    let _ = timeout(PATIENCE, ctx.shutdown.run_until_cancelled(noting)).await;
}
