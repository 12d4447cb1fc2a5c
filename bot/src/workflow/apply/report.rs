//! Posts the results of applies. A result is recorded first, so one that GitHub did not take is posted by a later job.

use std::collections::BTreeMap;

use crate::event::{CheckSubject, EventKind};
use crate::forge::{Forge, ForgeError, PostedAt, PullNumber};
use crate::markers::{AppliedStamp, CommentKey};
use crate::records::{ApplyState, Located, PendingApply, PostedResult, ReplyTo, Trigger};
use crate::render::{ResultKind, ResultPage, Size};
use crate::repo::ObjectId;
use crate::workflow::checks::{APPLY_CHECK, finish_check, start_check};
use crate::workflow::comments::{final_comment, put_comment};
use crate::workflow::context::JobContext;
use crate::workflow::{Handled, Runtime};

pub(super) async fn post_results(ctx: &JobContext<'_>, pending: Vec<Located<PendingApply>>) -> anyhow::Result<()> {
    // A pull request has a comment for each reply, and a commit has one check.
    let mut pages: BTreeMap<(Trigger, Option<ReplyTo>), Vec<Located<PendingApply>>> = BTreeMap::new();
    for one in pending {
        let PendingApply { trigger, reply_to, .. } = &one.record;
        pages.entry((trigger.clone(), trigger.pull().map(|_| reply_to.clone()))).or_default().push(one);
    }
    let mut first_failure = Ok(());
    for page in pages.into_values() {
        if page.iter().all(|one| !one.record.is_queued()) && page.iter().any(|one| one.record.posted.is_none()) {
            first_failure = first_failure.and(post_page(ctx, &page).await);
        }
    }
    first_failure
}

async fn post_page(ctx: &JobContext<'_>, located: &[Located<PendingApply>]) -> anyhow::Result<()> {
    let applies: Vec<_> = located.iter().map(|one| one.record.clone()).collect();
    let page =
        ResultPage { applies: &applies, repo_url: ctx.forge.web_url(), has_buttons: ctx.runtime == Runtime::Service };
    add_to_job_result(&mut ctx.handled(), &page);
    let posted = match &applies[0].trigger {
        Trigger::Merge(pull) | Trigger::BeforeMerge(pull) => post_comment(ctx.forge, *pull, &page).await?,
        Trigger::Push(commit) => post_check(ctx, commit, &page).await?,
    };
    for Located { store, record } in located {
        if !record.work.tasks.is_empty() || record.trigger.is_before_merge() {
            for pull in store.pulls_that_plan(ctx.repo, std::slice::from_ref(&record.location)).await? {
                ctx.follow_with(EventKind::PlanOutdated { pull });
            }
        }
        let mark = |pending: Option<PendingApply>| pending?.mark_posted(&record.reply_to, &posted);
        store.update_pending_apply(ctx.repo, &record.trigger, &record.location, mark).await?;
    }
    Ok(())
}

async fn post_comment(forge: &dyn Forge, pull: PullNumber, page: &ResultPage<'_>) -> Result<PostedResult, ForgeError> {
    let mut key = page.applies[0].reply_to.comment_key();
    let comments = forge.comments(pull).await?;
    if let Some(posted) = final_comment(&comments, &key) {
        // Another job may have posted it, from more stacks than this one knows of.
        let is_applied = page.applies.iter().all(|one| matches!(one.state, ApplyState::Applied { .. }));
        let is_uneventful = page.applies.iter().all(|one| one.work.tasks.is_empty());
        let is_included = is_applied && (is_uneventful || AppliedStamp::on(posted).includes(&page.stamp()));
        if is_included || posted.body.trim_end() == page.comment(&key).trim_end() {
            return Ok(PostedResult::Comment(PostedAt { last_comment: Some(posted.id), at: posted.updated_at }));
        }
        // These stacks were enqueued late, and that comment has the result of others.
        key = CommentKey::OtherJob(uuid::Uuid::new_v4());
    }
    let comment = put_comment(forge, pull, &comments, &key, &page.comment(&key)).await?;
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
    finish_check(ctx.forge, check, &page.check()).await?;
    Ok(PostedResult::Check { token })
}

/// Names the results that this job posts as checks, so that a click confirms the plan that its check showed.
pub(in crate::workflow) fn check_token(ctx: &JobContext<'_>) -> String {
    ctx.id.simple().to_string()
}

fn add_to_job_result(handled: &mut Handled, page: &ResultPage<'_>) {
    handled.summary.push_str(&page.body(Size::Comment));
    handled.summary.push('\n');
    for PendingApply { path, state, .. } in page.applies {
        handled.results.retain(|(other, _)| other != path);
        handled.results.extend(ResultKind::of(state).map(|kind| (path.clone(), kind)));
    }
    handled.conclusion = handled.results.iter().map(|(_, kind)| *kind).max().map(Into::into);
}
