//! Makes notifications of outcomes and of drift. They are only written down here, and the courier sends them.

use carina_core::backend::StateLocation;
use carina_core::plan::Drift;
use carina_lang::BackendConfig;
use jiff::Timestamp;

use super::context::JobContext;
use crate::engine::PlanMode;
use crate::records::{
    ApplyState, Fingerprint, Located, Notification, PendingApply, RecordError, RecordStore, Topic, Trigger,
};
use crate::render::{DriftStatus, drift_details, drift_lines, outcome_details};
use crate::repo::{ObjectId, StackIndex, StackPath};
use crate::review::Review;

/// Every job that finds the same outcome gives it the same ID, so it is announced once.
pub(super) async fn announce_outcome(ctx: &JobContext<'_>, one: &Located<PendingApply>) -> Result<(), RecordError> {
    let pending @ PendingApply { trigger, location, reply_to, round, .. } = &one.record;
    let (topic, commit) = match &pending.state {
        ApplyState::Applied { commit } => (Topic::Applied, commit),
        ApplyState::Failed { commit, .. } => (Topic::Failed, commit),
        ApplyState::Blocked { commit, .. } | ApplyState::PutOff { commit, .. } => (Topic::Waiting, commit),
        // One that is dropped has changed nothing, and nobody need act on it.
        ApplyState::Queued | ApplyState::Dropped { .. } => return Ok(()),
    };
    let (page, by) = match trigger {
        Trigger::Merge(pull) => (format!("pull/{pull}"), pending.merged_by.clone()),
        Trigger::Push(commit) => (format!("commit/{commit}"), pending.author.clone()),
        Trigger::BeforeMerge(pull) => (format!("pull/{pull}"), None),
        Trigger::Drift(issue) => (format!("issues/{}", issue.0), None),
    };
    let notification = Notification {
        id: Fingerprint::of(&format!("{location} {trigger} {} {round} {}", reply_to.comment_key(), topic.word())),
        topic,
        at: Timestamp::now(),
        repo: ctx.repo.clone(),
        path: pending.path.clone(),
        commit: commit.clone(),
        pull: trigger.pull(),
        by,
        url: url_of(ctx, &page),
        details: outcome_details(pending),
    };
    ctx.courier.keep(&one.store, location, &notification).await
}

/// One stack's records that are out of reach keep no other's drift from being announced.
pub(super) async fn announce_drift(
    ctx: &JobContext<'_>,
    (index, tip): (&StackIndex, &ObjectId),
    review: &Review,
    statuses: &[(StackPath, DriftStatus)],
) -> anyhow::Result<()> {
    if !ctx.courier.wants(ctx.repo, Topic::Drifted) {
        return Ok(());
    }
    let mut first_failure = Ok(());
    for (path, status) in statuses {
        let Some(backend @ BackendConfig::S3(state)) = index.backend(path) else { continue };
        let stack = review.stacks.iter().find(|stack| stack.affected.path == *path);
        let found = match (status, stack.map(|stack| &stack.outcome)) {
            (DriftStatus::Drifted(issue), Some(Ok(annotated))) => {
                Some((&annotated.drift, format!("issues/{}", issue.0)))
            }
            (DriftStatus::DriftedWithoutIssue, Some(Ok(annotated))) => {
                Some((&annotated.drift, format!("tree/{}", ctx.default_branch)))
            }
            (DriftStatus::Steady, _) => None,
            _ => continue,
        };
        let announce = async {
            let store = ctx.record_store(state).await?;
            anyhow::Ok(note_drift(ctx, &store, &backend.into(), (path, tip), found).await?)
        };
        first_failure = first_failure.and(announce.await);
    }
    send_waiting(ctx, &ctx.record_stores(&[index]).await).await;
    first_failure
}

async fn note_drift(
    ctx: &JobContext<'_>,
    store: &RecordStore,
    location: &StateLocation,
    (path, tip): (&StackPath, &ObjectId),
    found: Option<(&Drift, String)>,
) -> Result<(), RecordError> {
    let now =
        found.as_ref().map(|(drift, page)| Fingerprint::of(&format!("{page}\n{}", drift_lines(drift).join("\n"))));
    let announced = store.announced(location).await?;
    if announced.drift == now {
        return Ok(());
    }
    if let Some(((drift, page), fingerprint)) = found.zip(now.as_ref()) {
        let notification = Notification {
            id: Fingerprint::of(&format!("{location} {fingerprint} {}", announced.drifts)),
            topic: Topic::Drifted,
            at: Timestamp::now(),
            repo: ctx.repo.clone(),
            path: path.clone(),
            commit: tip.clone(),
            pull: None,
            by: None,
            url: url_of(ctx, &page),
            details: drift_details(drift),
        };
        ctx.courier.keep(store, location, &notification).await?;
    }
    store.update_announced(location, |announced| announced.note_drift(now.as_ref())).await
}

/// Hands the courier what this job has kept, and what others have left. What is missed here is found by the next job.
pub(super) async fn send_waiting(ctx: &JobContext<'_>, stores: &[RecordStore]) {
    for store in stores {
        if let Err(error) = ctx.courier.pick_up(store, ctx.repo).await {
            tracing::warn!("cannot look for notifications to send: {}", error.with_causes());
        }
    }
}

/// [`send_waiting`] with no job to have found the stores.
pub(super) async fn send_left_over(ctx: &JobContext<'_>) -> anyhow::Result<()> {
    let Some(main) = ctx.fetch_default_branch_if_any().await? else { return Ok(()) };
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    send_waiting(ctx, &ctx.record_stores(&[&index]).await).await;
    Ok(())
}

fn url_of(ctx: &JobContext<'_>, page: &str) -> String {
    ctx.forge.web_url().map(|repo_url| format!("{repo_url}/{page}")).unwrap_or_default()
}
