//! Takes jobs from the queue, and decides what follows when one fails.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use carina_core::retry::Backoff;
use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tracing::Instrument;

use super::queue::{Claim, QueuedJob, Settlement};
use super::{Node, handler};
use crate::event::Lane;
use crate::forge::ForgeError;
use crate::render::Retry;
use crate::workflow::LONGEST_PLAN;

/// With the pauses below, they outlast a quarter of an hour's outage. Catching up covers a longer one.
const MAX_ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// Beyond the limit that the workflow keeps to by itself, so that it can still end its check.
const TIME_TO_REPORT: Duration = Duration::from_mins(1);
const QUEUE_PAUSE: Duration = Duration::from_secs(2);

pub(super) async fn fetch_jobs(node: Arc<Node>) {
    node.queue.fetch(&|| node.health.can_work(), &node.stopping).await;
}

pub(super) async fn work(node: Arc<Node>, lane: Lane) {
    while let Some(taken) = node.stopping.run_until_cancelled(node.queue.take(lane)).await {
        match taken {
            // A job gets this thread to itself. It may compute for seconds between two awaits, as when it hashes secrets.
            Ok(claim) => block_in_place(|| Handle::current().block_on(work_on(&node, lane, claim))),
            Err(error) => {
                tracing::error!("cannot take a job: {error:#}");
                node.stopping.run_until_cancelled(tokio::time::sleep(QUEUE_PAUSE)).await;
            }
        }
    }
}

async fn work_on(node: &Node, lane: Lane, claim: Claim) {
    let job = QueuedJob::decode(&claim.body);
    let known = job.as_ref().ok();
    let span = tracing::info_span!(
        "job",
        delivery = known.map(|job| &job.delivery),
        repo = known.map(|job| job.task.repo().as_str()),
        pull = known.and_then(|job| job.task.pull()).map(|pull| pull.0),
        task = known.map(|job| job.task.name()),
        attempt = claim.attempt,
    );
    let started = Instant::now();
    node.metrics.job_started(lane);
    let run = async {
        let settlement = match &job {
            Ok(job) => attempt(node, lane, job, claim.attempt).await,
            Err(error) => after_failure(error, claim.attempt, None),
        };
        node.metrics.job_ended(lane, report(&settlement, started.elapsed()), started.elapsed());
        settle(node, &claim, &settlement).await;
    };
    run.instrument(span).await;
}

async fn attempt(node: &Node, lane: Lane, job: &QueuedJob, attempt: u32) -> Settlement {
    if attempt > MAX_ATTEMPTS {
        return Settlement::GiveUp { reason: format!("it was begun {MAX_ATTEMPTS} times, and the last never ended") };
    }
    let retry = if attempt < MAX_ATTEMPTS { Retry::Automatic } else { Retry::ByHand };
    let limit = if lane == Lane::Apply { Duration::MAX } else { LONGEST_PLAN + TIME_TO_REPORT };
    let handling = AssertUnwindSafe(Box::pin(handler::handle(node, job, retry))).catch_unwind();
    let error = match tokio::time::timeout(limit, handling).await {
        Ok(Ok(Ok(()))) => return Settlement::Done,
        Ok(Ok(Err(error))) => error,
        Ok(Err(_)) => anyhow!("the job panicked"),
        Err(_) => anyhow!("the job took over an hour"),
    };
    if node.interrupt.is_cancelled() {
        return Settlement::Release;
    }
    let rate_limit = job.task.installation().and_then(|installation| node.github.rate_limited_for(installation));
    after_failure(&error, attempt, rate_limit)
}

fn after_failure(error: &anyhow::Error, attempt: u32, rate_limit: Option<Duration>) -> Settlement {
    tracing::warn!("{error:#}");
    // Something that is gone may only be too new for GitHub's replicas, so even that is tried a few times.
    let is_refusal = error
        .chain()
        .filter_map(|cause| cause.downcast_ref())
        .any(|cause| !matches!(cause, ForgeError::Unavailable(_)));
    if attempt >= if is_refusal { 3 } else { MAX_ATTEMPTS } {
        return Settlement::GiveUp { reason: format!("{error:#}") };
    }
    let mut pauses = Backoff::exact(FIRST_PAUSE, 3.0, LONGEST_PAUSE, MAX_ATTEMPTS as usize);
    let pause = pauses.nth(attempt.saturating_sub(1) as usize).unwrap_or(LONGEST_PAUSE);
    Settlement::Retry { after: pause.max(rate_limit.unwrap_or_default()) }
}

/// A job that stayed claimed would block its group, so this goes on for as long as a full disk stays full.
async fn settle(node: &Node, claim: &Claim, settlement: &Settlement) {
    let retries = if claim.receipt.lapses() { MAX_ATTEMPTS as usize - 1 } else { usize::MAX };
    let mut backoff = Backoff::exact(QUEUE_PAUSE, 1.0, QUEUE_PAUSE, retries);
    while let Err(error) = claim.receipt.settle(settlement).await {
        tracing::error!("cannot tell the queue how the job ended: {error:#}");
        if node.interrupt.run_until_cancelled(backoff.wait()).await != Some(true) {
            return;
        }
    }
}

/// Logs the ending, and returns its label for the metrics.
fn report(settlement: &Settlement, took: Duration) -> &'static str {
    let seconds = took.as_secs_f64();
    match settlement {
        Settlement::Done => {
            tracing::info!(seconds, "done");
            "done"
        }
        Settlement::Retry { after } => {
            tracing::warn!(seconds, "failed; trying again in {} seconds", after.as_secs());
            "failed"
        }
        Settlement::Release => {
            tracing::info!(seconds, "interrupted, and put back in the queue");
            "interrupted"
        }
        Settlement::GiveUp { reason } => {
            tracing::error!(seconds, "given up: {reason}");
            "given_up"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(error: ForgeError, rate_limit: Option<Duration>) -> Vec<u64> {
        let error = anyhow::Error::from(error).context("cannot plan");
        let pause = |attempt| match after_failure(&error, attempt, rate_limit) {
            Settlement::Retry { after } => Some(after.as_secs()),
            _ => None,
        };
        (1..100).map_while(pause).collect()
    }

    #[test]
    fn an_outage_is_waited_out_and_a_refusal_is_not() {
        assert_eq!(pauses(ForgeError::Unavailable(String::new()), None), [2, 6, 18, 54, 162, 300, 300]);
        assert_eq!(pauses(ForgeError::NotFound(String::new()), None), [2, 6]);
    }

    #[test]
    fn no_attempt_is_spent_before_a_rate_limit_ends() {
        assert_eq!(pauses(ForgeError::Unavailable(String::new()), Some(Duration::from_mins(40)))[0], 2400);
    }
}
