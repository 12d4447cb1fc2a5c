//! `/carina fix`, which commits the blocks that a pull request's plan suggests to its branch.

use carina_core::backend::StateLocation;

use super::answer::{Answer, refused};
use crate::access::Purpose;
use crate::engine::PlanMode;
use crate::event::{EventKind, Origin};
use crate::fixes::{OpenStack, Patch, write_blocks};
use crate::forge::PullRequest;
use crate::render::{Delivered, NotCommitted, Notice, Refusal};
use crate::repo::{ObjectId, affected_stacks};
use crate::workflow::committing::{CommitRequest, Committed, commit, unless_refused};
use crate::workflow::context::JobContext;
use crate::workflow::plan::PullContext;

pub(super) async fn fix(ctx: &JobContext<'_>, pull: PullRequest, origin: &Origin) -> anyhow::Result<Answer> {
    let loaded = PullContext::load(ctx, pull, None).await?;
    let head = match loaded.head_or_refusal() {
        Ok(head) => head,
        Err(refusal) => return Ok(refused(refusal)),
    };
    if loaded.mode == PlanMode::Offline {
        return Ok(refused(Refusal::OnlyPreviewed));
    }
    let stacks = affected_stacks(&loaded.base, head, &loaded.requested_stacks(None).into_keys().collect());
    let (mut patch, mut opened) = (Patch::default(), Vec::new());
    for stack in stacks.iter().filter(|stack| !matches!(stack.location, Some(StateLocation::Local { .. }))) {
        let opening = async {
            ctx.engine.check_conflict(stack, head, Some(Purpose::Plan)).await?;
            OpenStack::open(ctx.engine, if stack.deleted { &loaded.base } else { head }, &stack.path).await
        };
        match opening.await {
            Ok(one) => opened.push(if stack.deleted { one.deleted() } else { one }),
            Err(problems) => patch.note_unplanned(&stack.path, &problems),
        }
    }
    write_blocks(opened, &ctx.engine.catalog, &mut patch).await;
    let delivered = if patch.files.is_empty() {
        Delivered::Nothing
    } else {
        push(ctx, &loaded, origin, &patch).await?.map_or_else(Delivered::Patch, Delivered::Commit)
    };
    Ok(Some(Notice::Fixed { patch, delivered }))
}

async fn push(
    ctx: &JobContext<'_>,
    PullContext { pull, main, .. }: &PullContext,
    origin: &Origin,
    patch: &Patch,
) -> anyhow::Result<Result<ObjectId, NotCommitted>> {
    if pull.from_fork {
        return Ok(Err(NotCommitted::Fork));
    }
    // A pull request can be opened from the default branch, and a commit there would pass no review.
    if pull.head_branch == ctx.default_branch {
        return Ok(Err(NotCommitted::DefaultBranch));
    }
    let subject = "Keep the objects whose declarations have moved";
    let request = CommitRequest { patch, parent: &pull.head, subject, by: &origin.by };
    let Committed { id, writer } = match commit(ctx, &main.settings, request).await? {
        Ok(committed) => committed,
        Err(why) => return Ok(Err(why)),
    };
    let pushed = unless_refused(writer.advance_branch(&pull.head_branch, &id).await)?;
    if pushed.is_ok() {
        // What a workflow's token pushes starts no run.
        ctx.follow_with(EventKind::PullChanged { pull: pull.number });
    }
    Ok(pushed.map(|()| id))
}
