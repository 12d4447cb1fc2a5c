//! `/carina apply`. On an open pull request it asks for an apply before the merge. On a merged one it confirms what
//! waits, or tries again what failed.

use super::answer::{Answer, ApplyRequest, refused};
use super::before_merge;
use super::confirm::{confirm_pending, settings_refusal};
use crate::event::Origin;
use crate::forge::{Forge, PullRequest, PullState};
use crate::markers::CommentKey;
use crate::records::{PendingApply, ReplyTo, Trigger};
use crate::render::Refusal;
use crate::workflow::apply::discover::MergeFinder;
use crate::workflow::apply::{ApplyQueue, apply_landed, process_queue};
use crate::workflow::comments::final_comment;
use crate::workflow::context::JobContext;
use crate::workflow::plan::PullContext;

pub(super) async fn apply(
    ctx: &JobContext<'_>,
    pull: PullRequest,
    origin: &Origin,
    request: &ApplyRequest<'_>,
) -> anyhow::Result<Answer> {
    let mut queue = ApplyQueue::new(ctx.fetch_default_branch(&[]).await?);
    if let Some(refusal) = settings_refusal(&queue.main) {
        return Ok(refused(refusal));
    }
    if pull.base_branch != ctx.default_branch {
        return Ok(refused(Refusal::OtherBase { default_branch: ctx.default_branch.to_owned() }));
    }
    let mut finder = MergeFinder::new(ctx);
    let from_event = Vec::from_iter(finder.of_merge(&pull, &queue.main).await?);
    if pull.state == PullState::Open && !pull.from_fork {
        // An interrupted apply before the merge may have its records in a bucket that only this branch names.
        queue.add_stores(PullContext::load(ctx, pull.clone(), None).await?.stores);
    }
    apply_landed(ctx, &mut queue, finder, from_event).await?;

    // If this job is a second try, catching up has just taken up the first one's work.
    let pending = queue.pending_applies(ctx).await?;
    let is_under_way = pending.iter().any(|one| one.record.reply_to == ReplyTo::Command(origin.comment));
    let answer = if is_under_way || is_answered(ctx.forge, origin).await? {
        None
    } else if pull.state == PullState::Open {
        before_merge::enqueue(ctx, &mut queue, pull, origin, request).await?
    } else {
        let is_meant = |one: &PendingApply| one.trigger == Trigger::Merge(pull.number);
        confirm_pending(ctx, &queue.main, &pending, &is_meant, request, Some(origin)).await?
    };
    if answer.is_none() {
        process_queue(ctx, &mut queue).await?;
        queue.take_error()?;
    }
    Ok(answer)
}

pub(super) async fn is_answered(forge: &dyn Forge, origin: &Origin) -> anyhow::Result<bool> {
    Ok(final_comment(&forge.comments(origin.pull).await?, &CommentKey::Answer(origin.comment)).is_some())
}
