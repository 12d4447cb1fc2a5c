//! A pull request was merged, and is applied; or it was closed, and is told what it has left live.

use std::collections::BTreeSet;

use crate::engine::PlanMode;
use crate::forge::{PullNumber, PullRequest, PullState};
use crate::markers::CommentKey;
use crate::render::still_live;
use crate::repo::{CommitRange, affected_stacks};
use crate::workflow::apply::abandoned::report_abandoned_states;
use crate::workflow::apply::discover::MergeFinder;
use crate::workflow::apply::{ApplyQueue, apply_own};
use crate::workflow::comments::{post_job_error, put_comment};
use crate::workflow::context::{DefaultBranch, JobContext, state_of};
use crate::workflow::lag::NotKnownYet;
use crate::workflow::plan::review_stacks;
use crate::workflow::recorded::RecordedPlans;

pub(in crate::workflow) async fn pull_closed(ctx: &JobContext<'_>, number: PullNumber) -> anyhow::Result<()> {
    let pull = ctx.forge.pull_request(number).await?;
    match pull.state {
        PullState::Open => Ok(()),
        // The records are out of reach, so this is left to a later job, as a lost event is.
        _ if !ctx.has_credentials => Ok(()),
        PullState::Merged(_) if pull.base_branch == ctx.default_branch => merged(ctx, &pull).await,
        PullState::Merged(_) | PullState::Closed => closed_without_landing(ctx, &pull).await,
    }
}

async fn merged(ctx: &JobContext<'_>, pull: &PullRequest) -> anyhow::Result<()> {
    let mut queue = ApplyQueue::new(ctx.fetch_default_branch(&[]).await?);
    if queue.main.settings.plan_only {
        return Ok(());
    }
    let mut finder = MergeFinder::new(ctx);
    let update = finder.of_merge(pull, &queue.main).await?;
    let update =
        update.ok_or_else(|| NotKnownYet::Merge { branch: ctx.default_branch.to_owned(), pull: pull.number })?;
    let expects_result = affects_a_stack(ctx, &queue.main, &update.range).await?;
    let key = CommentKey::Applied(update.range.after.clone());
    if let Err(error) = apply_own(ctx, &mut queue, finder, vec![update]).await {
        if expects_result {
            post_job_error(ctx, pull.number, &key, &error).await;
        }
        return Err(error);
    }
    queue.take_error()
}

/// Only a stack that the bot applies counts.
async fn affects_a_stack(ctx: &JobContext<'_>, main: &DefaultBranch, range: &CommitRange) -> anyhow::Result<bool> {
    let base = ctx.index(main, &range.before, PlanMode::Full).await?;
    let head = ctx.index(main, &range.after, PlanMode::Full).await?;
    Ok(affected_stacks(&base, &head, &BTreeSet::new()).iter().any(|stack| state_of(stack, &base, &head).is_some()))
}

/// Forgets the pull request's plans, and says what it has left live. Its holds stay.
async fn closed_without_landing(ctx: &JobContext<'_>, pull: &PullRequest) -> anyhow::Result<()> {
    let main = ctx.fetch_default_branch(&[&pull.head]).await?;
    if main.settings.plan_only {
        return Ok(());
    }
    let tip = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    // A fork's files choose no bucket to read, and a fork holds nothing.
    let branch = if pull.from_fork { tip.clone() } else { ctx.index(&main, &pull.head, PlanMode::Full).await? };
    let mut held = BTreeSet::new();
    let stores = ctx.record_stores(&[&tip, &branch]).await;
    let recorded = RecordedPlans::read(ctx.repo, &stores, pull.number, [&tip, &branch]).await;
    for (_, location, store) in recorded.stacks() {
        if store.status(&location).await?.is_held_by(ctx.repo, pull.number) {
            held.insert(location);
        } else if recorded.unreadable.iter().all(|one| one.location != location) {
            store.update_pull_plans(ctx.repo, pull.number, &location, |_| None).await?;
        }
    }
    let abandoned = report_abandoned_states(ctx, pull, &recorded.plans, [&tip, &branch]).await?;
    held.retain(|location| !abandoned.contains(location));
    if held.is_empty() {
        return Ok(());
    }
    let key = CommentKey::Closed(pull.head.clone());
    let comments = ctx.forge.comments(pull.number).await?;
    if comments.iter().any(|comment| key.marks(comment)) {
        return Ok(());
    }
    let is_held = |location: Option<_>| location.is_some_and(|location| held.contains(&location));
    let paths = tip.stacks.keys().filter(|path| is_held(tip.location(path))).cloned().collect();
    let mut stacks = affected_stacks(&branch, &tip, &paths);
    stacks.retain(|stack| is_held(stack.location.clone()));
    let revert = review_stacks(ctx, &main.settings, &branch, &tip, &stacks, None).await?;
    let body = still_live(&key, &revert, ctx.default_branch);
    put_comment(ctx.forge, pull.number, &comments, &key, &body).await?;
    ctx.handled().summary.push_str(&body);
    Ok(())
}
