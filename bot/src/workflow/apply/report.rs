//! Posts the results of applies. A result is recorded first, so one that GitHub did not take is posted by a later job.
//!
//! Its notification is written down before it is marked as posted, and does not wait for GitHub.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::queue::ApplyQueue;
use crate::event::{CheckSubject, EventKind};
use crate::forge::{Forge, ForgeError, PostedAt, PullNumber};
use crate::markers::{AppliedStamp, CommentKey};
use crate::records::{ApplyState, Located, PendingApply, PostedResult, ReplyTo, Trigger};
use crate::render::{ResultKind, ResultPage};
use crate::repo::ObjectId;
use crate::workflow::announcing::{announce_outcome, send_waiting};
use crate::workflow::checks::{APPLY_CHECK, finish_check, start_check};
use crate::workflow::comments::{drop_copies, final_comment, put_comment};
use crate::workflow::context::JobContext;
use crate::workflow::{Handled, Runtime};

pub(super) async fn post_results(
    ctx: &JobContext<'_>,
    queue: &ApplyQueue,
    pending: Vec<Located<PendingApply>>,
) -> anyhow::Result<()> {
    let mut by_trigger: BTreeMap<Trigger, Vec<Located<PendingApply>>> = BTreeMap::new();
    let (mut first_failure, mut unannounced) = (Ok(()), BTreeSet::new());
    for one in pending {
        if !one.record.is_queued() && one.record.posted.is_none() {
            (ctx.observer)(&one.record);
            if let Err(error) = announce_outcome(ctx, &one).await {
                unannounced.insert(one.record.trigger.clone());
                first_failure = first_failure.and(Err(error.into()));
            }
        }
        by_trigger.entry(one.record.trigger.clone()).or_default().push(one);
    }
    for all in by_trigger.into_values() {
        // A pull request has a comment for each reply, and a commit has one check.
        let mut pages: BTreeMap<Option<&ReplyTo>, Vec<_>> = BTreeMap::new();
        for one in &all {
            pages.entry(one.record.trigger.thread().map(|_| &one.record.reply_to)).or_default().push(one);
        }
        for page in pages.into_values() {
            if page.iter().all(|one| !one.record.is_queued()) && page.iter().any(|one| one.record.posted.is_none()) {
                let posted = match post_page(ctx, queue, &page, &all).await {
                    Ok(posted) if !unannounced.contains(&page[0].record.trigger) => mark_page(ctx, page, &posted).await,
                    other => other.map(drop),
                };
                first_failure = first_failure.and(posted);
            }
        }
    }
    send_waiting(ctx, &queue.reachable_stores()).await;
    first_failure
}

/// Adds to the job's result what earlier jobs have posted of `triggers`, and is still not applied.
pub(super) fn recall_results(ctx: &JobContext<'_>, unfinished: &[PendingApply], triggers: &BTreeSet<Trigger>) {
    for trigger in triggers {
        let told = unfinished.iter().filter(|one| one.trigger == *trigger && one.posted.is_some());
        let applies = Vec::from_iter(told.cloned());
        applies.iter().for_each(ctx.observer);
        if !applies.is_empty() {
            add_to_job_result(&mut ctx.handled(), &page_of(ctx, &applies));
        }
    }
}

/// `all` are the pending applies of the same trigger, on whichever page.
async fn post_page(
    ctx: &JobContext<'_>,
    queue: &ApplyQueue,
    located: &[&Located<PendingApply>],
    all: &[Located<PendingApply>],
) -> anyhow::Result<PostedResult> {
    let applies: Vec<_> = located.iter().map(|one| one.record.clone()).collect();
    let page = page_of(ctx, &applies);
    add_to_job_result(&mut ctx.handled(), &page);
    Ok(match &applies[0].trigger {
        Trigger::BeforeMerge(pull) => post_comment(ctx.forge, *pull, &page).await?,
        Trigger::Drift(issue) => post_comment(ctx.forge, issue.thread(), &page).await?,
        Trigger::Merge(pull) => {
            let posted = post_comment(ctx.forge, *pull, &page).await?;
            let all = Vec::from_iter(all.iter().map(|one| one.record.clone()));
            // Until the last stack has its result, the check must not say that all went well.
            let is_whole = !all.iter().any(PendingApply::is_queued) && !queue.lacks_part_of(&applies[0].trigger);
            if is_whole || all.iter().any(|one| matches!(one.state, ApplyState::Failed { .. })) {
                post_check(ctx, &applies[0].commit, &page_of(ctx, &all)).await?;
            }
            posted
        }
        Trigger::Push(commit) => post_check(ctx, commit, &page).await?,
    })
}

async fn mark_page(
    ctx: &JobContext<'_>,
    mut located: Vec<&Located<PendingApply>>,
    posted: &PostedResult,
) -> anyhow::Result<()> {
    // Those that stay come first. A job that looks in between must not take them, alone, for a new result.
    located.sort_by_key(|one| one.record.is_finished());
    for Located { store, record } in located {
        if !record.work.is_empty() || record.trigger.is_before_merge() {
            for pull in store.pulls_that_plan(ctx.repo, std::slice::from_ref(&record.location)).await? {
                ctx.follow_with(EventKind::PlanOutdated { pull });
            }
        }
        ctx.send_follow_ups().await?;
        let mark = |pending: Option<PendingApply>| pending?.mark_posted(&record.reply_to, posted);
        store.update_pending_apply(ctx.repo, &record.trigger, &record.location, mark).await?;
    }
    Ok(())
}

fn page_of<'a>(ctx: &JobContext<'_>, applies: &'a [PendingApply]) -> ResultPage<'a> {
    ResultPage { applies, repo_url: ctx.forge.web_url(), has_buttons: ctx.runtime == Runtime::Service }
}

async fn post_comment(forge: &dyn Forge, pull: PullNumber, page: &ResultPage<'_>) -> Result<PostedResult, ForgeError> {
    let mut key = page.applies[0].reply_to.comment_key();
    let comments = forge.comments(pull).await?;
    if let Some(posted) = final_comment(&comments, &key) {
        // Another job may have posted it, from more stacks than this one knows of.
        let untold = || page.applies.iter().filter(|one| one.posted.is_none());
        let is_applied = untold().all(|one| matches!(one.state, ApplyState::Applied { .. }));
        let is_uneventful = untold().all(|one| one.work.is_empty());
        let is_included = is_applied && (is_uneventful || AppliedStamp::on(posted).includes(&page.stamp()));
        if is_included || posted.body.trim_end() == page.comment(&key).trim_end() {
            return Ok(PostedResult::Comment(PostedAt { last_comment: Some(posted.id), at: posted.updated_at }));
        }
        // These stacks were enqueued late, and that comment has the result of others. Jobs that find so at once agree
        // on the new key.
        let digest = Sha256::digest(page.comment(&key));
        key = CommentKey::OtherJob(Uuid::from_bytes(std::array::from_fn(|position| digest[position])));
    }
    let comment = put_comment(forge, pull, &comments, &key, &page.comment(&key)).await?;
    if comments.iter().all(|old| old.id != comment.id) {
        drop_copies(forge, pull, &key, &comment).await?;
    }
    let last_comment = comments.iter().chain([&comment]).map(|one| one.id).max();
    Ok(PostedResult::Comment(PostedAt { last_comment, at: comment.updated_at }))
}

async fn post_check(
    ctx: &JobContext<'_>,
    commit: &ObjectId,
    page: &ResultPage<'_>,
) -> Result<PostedResult, ForgeError> {
    let token = check_token(ctx);
    let check = start_check(ctx, APPLY_CHECK, commit, &CheckSubject::Apply { token: token.clone() }).await?;
    finish_check(ctx, check, &page.check()).await?;
    Ok(PostedResult::Check { token })
}

/// Names the results that this job posts as checks, so that a click confirms the plan that its check showed.
pub(in crate::workflow) fn check_token(ctx: &JobContext<'_>) -> String {
    ctx.id.simple().to_string()
}

fn add_to_job_result(handled: &mut Handled, page: &ResultPage<'_>) {
    handled.summary.push_str(&page.summary());
    handled.summary.push('\n');
    for PendingApply { path, state, .. } in page.applies {
        let kind = ResultKind::of(state);
        // That another change waits on the same stack must not hide a failure.
        if kind == Some(ResultKind::Waiting) && handled.results.contains(&(path.clone(), ResultKind::Failed)) {
            continue;
        }
        handled.results.retain(|(other, _)| other != path);
        handled.results.extend(kind.map(|kind| (path.clone(), kind)));
    }
    handled.conclusion = handled.results.iter().map(|(_, kind)| *kind).max().map(Into::into);
}
