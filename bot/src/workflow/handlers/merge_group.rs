//! A merge queue's commit gets the plan check, so that the queue can require it. Nothing is recorded: what the merge
//! authorizes is still the plan on its pull request.

use crate::engine::PlanMode;
use crate::event::CheckSubject;
use crate::forge::CheckReport;
use crate::render::{PlanPage, Size, plan_check};
use crate::repo::{ObjectId, affected_stacks};
use crate::review::{MergeEffect, Scrutiny};
use crate::workflow::checks::{PLAN_CHECK, finish_check_with, start_check};
use crate::workflow::context::JobContext;
use crate::workflow::plan::{review_stacks, revisions};

pub(in crate::workflow) async fn merge_group(
    ctx: &JobContext<'_>,
    head: &ObjectId,
    base: &ObjectId,
) -> anyhow::Result<()> {
    let check = start_check(ctx, PLAN_CHECK, head, &CheckSubject::MergeGroup { base: base.clone() }).await?;
    finish_check_with(ctx, check, plan_group(ctx, head, base).await).await
}

async fn plan_group(ctx: &JobContext<'_>, head: &ObjectId, base: &ObjectId) -> anyhow::Result<CheckReport> {
    let main = ctx.fetch_default_branch(&[head, base]).await?;
    let before = ctx.index(&main, base, PlanMode::Full).await?;
    let after = ctx.index(&main, head, PlanMode::Full).await?;
    let stacks = affected_stacks(&before, &after, &Default::default());
    let scrutiny = Some(Scrutiny::new(&main.guardrails, (ctx.clock)()));
    let review = review_stacks(ctx, &main.settings, &before, &after, &stacks, scrutiny).await?;
    let page =
        PlanPage::new(&review, Some(revisions(ctx.forge, head, base, ctx.default_branch)), MergeEffect::Unstated);
    let (report, summary) = (plan_check(&page), page.body(Size::StepSummary));
    let mut handled = ctx.handled();
    handled.summary = summary;
    handled.review = Some(review);
    Ok(report)
}
