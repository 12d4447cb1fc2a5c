//! An open pull request needs a plan: it was pushed to, another apply has outdated its plan, or its check was run again.

use crate::event::EventKind;
use crate::forge::{Login, PullNumber, PullState};
use crate::repo::ObjectId;
use crate::workflow::context::JobContext;
use crate::workflow::plan::{PlanRequest, plan_pull, plan_pull_again};

pub(in crate::workflow) async fn pull_changed(ctx: &JobContext<'_>, number: PullNumber) -> anyhow::Result<()> {
    let pull = ctx.forge.pull_request(number).await?;
    if pull.state == PullState::Open {
        plan_pull(ctx, pull, None).await?;
    }
    Ok(())
}

/// An automatic plan. If the pull request turns out to be closed, that event was lost, and is made up for.
pub(in crate::workflow) async fn plan_outdated(ctx: &JobContext<'_>, number: PullNumber) -> anyhow::Result<()> {
    let pull = ctx.forge.pull_request(number).await?;
    match pull.state {
        PullState::Open => plan_pull_again(ctx, pull).await?,
        PullState::Merged(_) if pull.base_branch == ctx.default_branch => {}
        PullState::Merged(_) | PullState::Closed => ctx.follow_with(EventKind::PullClosed { pull: number }),
    }
    Ok(())
}

/// A writer's click on the current head's check counts as asking for the plan.
pub(in crate::workflow) async fn rerun(
    ctx: &JobContext<'_>,
    number: PullNumber,
    head: &ObjectId,
    by: &Login,
) -> anyhow::Result<()> {
    let pull = ctx.forge.pull_request(number).await?;
    if pull.state == PullState::Open {
        let is_asked_for = pull.head == *head && ctx.forge.may_write(by).await?;
        plan_pull(ctx, pull, is_asked_for.then(PlanRequest::default).as_ref()).await?;
    }
    Ok(())
}

pub(in crate::workflow) async fn rerun_all(ctx: &JobContext<'_>, head: &ObjectId, by: &Login) -> anyhow::Result<()> {
    for pull in ctx.forge.open_pulls_at(head).await? {
        ctx.follow_with(EventKind::Rerun { pull, head: head.clone(), by: by.clone() });
    }
    Ok(())
}
