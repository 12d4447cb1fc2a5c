//! Plans a pull request, and brings its comment and its check up to date.
//!
//! The plans are recorded before they are posted, since a merge is held to the record. A push may arrive meanwhile, so
//! the pull request is read again just before posting and just after.

mod pull;
mod record;
mod unchanged;

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;
use carina_core::recent_reads::Recency;
use carina_lang::CutShort;
use jiff::Timestamp;

pub(super) use pull::{KEEP_BRANCHES, PullContext, requested_stacks};

use self::pull::{RequestedStacks, shows_full_plan};
use self::record::PlannedPull;
use self::unchanged::Posting;
use super::Interrupted;
use super::apply::abandoned::abandoned_states;
use super::checks::{PLAN_CHECK, finish_check_with, start_check, unless_read_only};
use super::comments::put_comment;
use super::context::{JobContext, NoHead};
use super::display::write_full_plan;
use super::reviewers::pushers;
use crate::engine::PlanMode;
use crate::event::{CheckSubject, EventKind};
use crate::forge::{CheckReport, Comment, CommentId, Conclusion, Forge, ForgeError, PullRequest};
use crate::markers::{CommentKey, Content, PlanStamp};
use crate::policy::PullFacts;
use crate::records::{FullPlan, Located, PendingApply, RecordStore};
use crate::render::{Notice, PlanPage, Retry, Revisions, Size, plan_check};
use crate::repo::{AffectedStack, ObjectId, Settings, StackIndex, affected_stacks};
use crate::review::{Comparison, MergeEffect, Review, Scrutiny, SourceLines};

/// What a person asked of a plan.
#[derive(Default)]
pub(super) struct PlanRequest {
    pub stacks: RequestedStacks,
    /// A writer vouches for this head, so it is planned with credentials whoever wrote it.
    pub vouched_for: bool,
    /// There is to be a comment even if no stack is affected.
    pub always_comments: bool,
}

/// What became of the plan comment.
pub(super) enum PlanComment {
    /// With its address.
    Posted(Option<String>),
    NotPosted,
    /// The pull request has been closed, or has another head or base.
    Superseded,
    /// An automatic plan is the one that the comment has. No check is started for it, so its report goes nowhere.
    Unchanged,
}

/// With no `request`, this is either the plan of a push or an automatic one.
pub(super) async fn plan_pull(
    ctx: &JobContext<'_>,
    pull: PullRequest,
    request: Option<&PlanRequest>,
) -> anyhow::Result<PlanComment> {
    ctx.note_planning(&pull);
    let (head, subject) = (pull.head.clone(), CheckSubject::Pull(pull.number));
    ctx.unrecorded_posts.lock().insert(pull.number);
    let keeps_check = !ctx.has_credentials && shows_full_plan(&ctx.forge.comments(pull.number).await?, &pull);
    let check = async { if keeps_check { Ok(None) } else { start_check(ctx, PLAN_CHECK, &head, &subject).await } };
    let (check, loaded) = tokio::join!(check, PullContext::load(ctx, pull, request));
    let check = check?;
    let mut posting = Posting::always();
    let (report, comment) = match async { plan_and_post(ctx, &loaded?, request, &mut posting).await }.await {
        Ok((report, comment)) => (Ok(report), comment),
        Err(error) => (Err(error), PlanComment::NotPosted),
    };
    finish_check_with(ctx, check, report).await?;
    posting.note_check_ended(ctx).await;
    Ok(comment)
}

/// An automatic plan. Its check starts only once there is something new to say.
pub(super) async fn plan_pull_again(ctx: &JobContext<'_>, pull: PullRequest) -> anyhow::Result<()> {
    ctx.note_planning(&pull);
    let (head, number, mut posting) = (pull.head.clone(), pull.number, Posting::only_if_new());
    let planning = async { plan_and_post(ctx, &PullContext::load_again(ctx, pull).await?, None, &mut posting).await };
    let report = match planning.await {
        Ok((_, PlanComment::Superseded | PlanComment::Unchanged)) => return Ok(()),
        // The next try may find nothing new, and on another node would leave a failed check as it is.
        Err(error) if ctx.retry == Retry::Automatic || error.is::<Interrupted>() => return Err(error),
        planned => planned.map(|(report, _)| report),
    };
    ctx.unrecorded_posts.lock().insert(number);
    finish_check_with(ctx, start_check(ctx, PLAN_CHECK, &head, &CheckSubject::Pull(number)).await?, report).await?;
    posting.note_check_ended(ctx).await;
    Ok(())
}

/// Plans `stacks` with credentials, outside any pull request. Nothing is recorded or posted.
pub(super) async fn review_stacks(
    ctx: &JobContext<'_>,
    settings: &Settings,
    base: &StackIndex,
    head: &StackIndex,
    stacks: &[AffectedStack],
    scrutiny: Option<Scrutiny<'_>>,
) -> anyhow::Result<Review> {
    review_alone(ctx, settings, [base, head], stacks, scrutiny, Goal::Changes).await
}

pub(super) async fn look_for_drift(
    ctx: &JobContext<'_>,
    settings: &Settings,
    index: &StackIndex,
    stacks: &[AffectedStack],
) -> anyhow::Result<Review> {
    review_alone(ctx, settings, [index, index], stacks, None, Goal::Drift).await
}

#[derive(PartialEq)]
enum Goal {
    Changes,
    Drift,
}

async fn review_alone(
    ctx: &JobContext<'_>,
    settings: &Settings,
    [base, head]: [&StackIndex; 2],
    stacks: &[AffectedStack],
    scrutiny: Option<Scrutiny<'_>>,
    goal: Goal,
) -> anyhow::Result<Review> {
    let (engine, mode, replace, waiting) = (ctx.engine, PlanMode::Full, &RequestedStacks::new(), &BTreeSet::new());
    let (finds_drift, allowance) = (goal == Goal::Drift, &ctx.allowance(usize::MAX));
    let comparison = Comparison {
        engine,
        settings,
        mode,
        base,
        head,
        replace,
        waiting,
        scrutiny,
        finds_drift,
        allowance,
        recency: Recency::Fresh,
    };
    let review = ctx.shutdown.run_until_cancelled(comparison.review(stacks)).await;
    review.filter(|_| !ctx.shutdown.is_cancelled()).ok_or(Interrupted)?
}

/// Plans every stack of the tip. Each change's cause is the base or drift.
pub(super) async fn review_default_branch(ctx: &JobContext<'_>) -> anyhow::Result<Review> {
    let main = ctx.fetch_default_branch(&[]).await?;
    if let Some(error) = main.settings_error {
        return Err(error.into());
    }
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let stacks = affected_stacks(&index, &index, &index.stacks.keys().cloned().collect());
    review_stacks(ctx, &main.settings, &index, &index, &stacks, None).await
}

pub(super) fn revisions(forge: &dyn Forge, head: &ObjectId, base: &ObjectId, base_branch: &str) -> Revisions {
    Revisions { head: head.clone(), base: base.clone(), base_branch: base_branch.to_owned(), repo_url: forge.web_url() }
}

async fn plan_and_post(
    ctx: &JobContext<'_>,
    loaded: &PullContext,
    request: Option<&PlanRequest>,
    posting: &mut Posting,
) -> anyhow::Result<(CheckReport, PlanComment)> {
    let PullContext { pull, main, base, .. } = loaded;
    let head = match &loaded.head {
        Ok(head) => head,
        Err(NoHead::CutShort(cause)) => return cut_short(ctx, loaded, *cause).await,
        Err(NoHead::Conflict(files)) => {
            let notice = Notice::Conflict { base_branch: pull.base_branch.clone(), files: files.clone() };
            return post_no_plan(ctx, loaded, &notice).await;
        }
    };
    let states = would_abandon(ctx, loaded, head).await?;
    if !states.is_empty() {
        return post_no_plan(ctx, loaded, &Notice::WouldAbandonStates { states }).await;
    }
    let requested = loaded.requested_stacks(request);
    let stacks = affected_stacks(base, head, &requested.keys().cloned().collect());
    let (engine, settings, mode) = (ctx.engine, &main.settings, loaded.mode);
    let landed = if stacks.is_empty() { Vec::new() } else { landed_applies(ctx, &loaded.stores).await };
    let waiting = &landed.iter().filter(|one| one.holds_up_readers()).map(|one| one.location.clone()).collect();
    let scrutiny = Some(scrutiny(ctx, loaded, landed).await?);
    let recency = if request.is_some() { Recency::Fresh } else { Recency::Recent };
    let (replace, allowance) = (&requested, &ctx.allowance(mode.limit()));
    let comparison = Comparison {
        engine,
        settings,
        mode,
        base,
        head,
        replace,
        waiting,
        scrutiny,
        finds_drift: false,
        allowance,
        recency,
    };
    let review = tokio::select! {
        biased;
        () = ctx.shutdown.cancelled() => return Err(Interrupted.into()),
        () = ctx.superseded.cancelled() => Err(CutShort::Stopped.into()),
        review = comparison.review(&stacks) => review,
    };
    let mut review = match review {
        Ok(review) => review,
        Err(error) => return cut_short(ctx, loaded, error.downcast()?).await,
    };
    review.lines = SourceLines::of(&review, &head.tree, &ctx.git.tree(&pull.head).await?, &base.tree).await;
    if posting.can_be_skipped(ctx, loaded, &review).await {
        return Ok((Notice::Superseded.check(Conclusion::Cancelled), PlanComment::Unchanged));
    }
    let Some(comments) = comments_if_current(ctx.forge, pull).await? else { return Ok(superseded()) };

    let revisions = revisions(ctx.forge, &pull.head, &loaded.base_tip, &pull.base_branch);
    let mut page = PlanPage::new(&review, Some(revisions), merge_effect(loaded, ctx.default_branch));
    let recorded =
        record::record_plans(ctx, &PlannedPull { loaded, head, request, comments: &comments }, &mut page).await?;

    let mut posted = PlanComment::NotPosted;
    let has_comment = comments.iter().any(|comment| CommentKey::Plan.marks(comment));
    let has_news = !stacks.is_empty() || page.has_failed() || !review.idle_rules.is_empty();
    let needs_comment = has_news || has_comment || request.is_some_and(|request| request.always_comments);
    if needs_comment && !loaded.yields_to(&comments) {
        if ctx.display.dashboard().is_some() {
            let in_full = page.in_full(&pull.head, Timestamp::now());
            page.full_plan_url = write_full_plan(ctx, loaded, &in_full).await;
        }
        let body = page.comment(&stamp(&page, pull, &comments), Size::Comment);
        let put = put_comment(ctx.forge, pull.number, &comments, &CommentKey::Plan, &body).await;
        if let Some(comment) = unless_read_only(ctx.runtime, put)? {
            posted = PlanComment::Posted(comment.url.clone());
            record::mark_posted(ctx.repo, &recorded, comment).await;
            posting.note_posted(&page, recorded);
            // A newer head's plan may have been posted just before ours, and must be put back.
            if !ctx.forge.pull_request(pull.number).await?.has_same_ends(pull) {
                ctx.follow_with(EventKind::PullChanged { pull: pull.number });
            }
        }
    }
    let (report, summary) = (plan_check(&page), page.body(Size::StepSummary));
    let mut handled = ctx.handled();
    handled.summary.push_str(&summary);
    handled.review = Some(review);
    Ok((report, posted))
}

async fn cut_short(
    ctx: &JobContext<'_>,
    loaded: &PullContext,
    cause: CutShort,
) -> anyhow::Result<(CheckReport, PlanComment)> {
    match cause {
        _ if ctx.shutdown.is_cancelled() => Err(Interrupted.into()),
        CutShort::TooLarge { limit } => {
            let notice = Notice::TooLarge { mebibytes: limit >> 20, is_preview: loaded.mode == PlanMode::Offline };
            post_no_plan(ctx, loaded, &notice).await
        }
        CutShort::Stopped => {
            // It may have been reopened since, or GitHub may have answered from a replica that lags.
            let (pull, now) = (&loaded.pull, ctx.forge.pull_request(loaded.pull.number).await?);
            if !now.supersedes(pull) {
                ctx.follow_with(EventKind::PullChanged { pull: pull.number });
            }
            Ok(superseded())
        }
    }
}

/// The merges and pushes that have yet to be applied. This is only advice: the apply finds out for itself.
async fn landed_applies(ctx: &JobContext<'_>, stores: &[RecordStore]) -> Vec<PendingApply> {
    let mut landed = Vec::new();
    for store in stores {
        match store.pending_applies(ctx.repo).await {
            Ok(listing) => landed.extend(listing.records),
            Err(error) => tracing::warn!("{}", error.with_causes()),
        }
    }
    landed.retain(|one| !one.is_finished() && !one.trigger.is_before_merge());
    landed
}

/// The plans include what has `landed`, so what was accepted for that stays accepted.
async fn scrutiny<'a>(
    ctx: &JobContext<'_>,
    loaded: &'a PullContext,
    landed: Vec<PendingApply>,
) -> anyhow::Result<Scrutiny<'a>> {
    let PullContext { pull, main, plans, .. } = loaded;
    let mut scrutiny = Scrutiny::new(&main.guardrails, (ctx.clock)());
    scrutiny.pull_request = Some(PullFacts { number: pull.number, author: pull.author.clone() });
    for PendingApply { location, accepted_findings, .. } in landed {
        scrutiny.accepted.entry(location).or_default().extend(accepted_findings);
    }
    if plans.iter().any(|one| !one.record.accepted_findings.is_empty()) {
        let pushers = pushers(ctx, pull, &loaded.base_tip).await?.known;
        for Located { record, .. } in plans {
            let accepted = record.findings_accepted_by_others(&pushers);
            scrutiny.accepted.entry(record.location.clone()).or_default().extend(accepted);
        }
    }
    Ok(scrutiny)
}

/// A stack that is only broken gets its own errors instead.
async fn would_abandon(
    ctx: &JobContext<'_>,
    loaded: &PullContext,
    head: &StackIndex,
) -> anyhow::Result<Vec<StateLocation>> {
    if loaded.pull.base_branch != ctx.default_branch {
        return Ok(Vec::new());
    }
    let mut found = abandoned_states(ctx.repo, &loaded.plans, [&loaded.base, head]).await?;
    found.retain(|one| head.stacks.get(&one.record.path).is_none_or(|summary| summary.backend.is_some()));
    Ok(found.iter().map(|one| one.record.location.clone()).collect())
}

fn merge_effect(loaded: &PullContext, default_branch: &str) -> MergeEffect {
    match loaded.mode {
        PlanMode::Offline => MergeEffect::Preview,
        PlanMode::Full if loaded.pull.base_branch != default_branch => {
            MergeEffect::OtherBase { default_branch: default_branch.to_owned() }
        }
        PlanMode::Full if loaded.main.settings.plan_only => MergeEffect::PlanOnly,
        PlanMode::Full => MergeEffect::MergeApplies,
    }
}

/// Fails the check, and voids the earlier plans.
async fn post_no_plan(
    ctx: &JobContext<'_>,
    loaded: &PullContext,
    notice: &Notice,
) -> anyhow::Result<(CheckReport, PlanComment)> {
    let pull = &loaded.pull;
    let Some(comments) = comments_if_current(ctx.forge, pull).await? else { return Ok(superseded()) };
    record::void_plans(ctx.repo, &loaded.plans, Some(&pull.head)).await?;
    ctx.handled().summary.push_str(&notice.body());
    let has_comment = comments.iter().any(|comment| CommentKey::Plan.marks(comment));
    // An earlier comment's link must not lead to a plan that no longer holds.
    if has_comment && !loaded.yields_to(&comments) {
        let (at, head, title) = (Timestamp::now(), pull.head.clone(), notice.check(Conclusion::Failure).title);
        write_full_plan(ctx, loaded, &FullPlan { at, head, title, overview: notice.body(), stacks: Vec::new() }).await;
    }
    let is_too_large = matches!(notice, Notice::TooLarge { .. });
    if loaded.yields_to(&comments) || (!has_comment && !is_too_large && !touches_a_stack(ctx, loaded).await?) {
        return Ok((notice.check(Conclusion::Failure), PlanComment::NotPosted));
    }
    // It stands for the preview, so that a writer can still ask for this commit's full plan.
    let body = match is_too_large && loaded.mode == PlanMode::Offline {
        true => notice.in_place_of_preview(&pull.head, previewed_after(pull, &comments)),
        false => notice.plan_comment(&pull.head),
    };
    let put = put_comment(ctx.forge, pull.number, &comments, &CommentKey::Plan, &body).await;
    let posted = unless_read_only(ctx.runtime, put)?.map_or(PlanComment::NotPosted, |one| PlanComment::Posted(one.url));
    Ok((notice.check(Conclusion::Failure), posted))
}

/// For a branch that cannot be merged: judged from where it left its base.
async fn touches_a_stack(ctx: &JobContext<'_>, loaded: &PullContext) -> anyhow::Result<bool> {
    let Some(start) = ctx.git.branch_point(&loaded.base_tip, &loaded.pull.head).await? else { return Ok(true) };
    let before = ctx.index(&loaded.main, &start, loaded.mode).await?;
    let Ok(after) = ctx.index_merged(&loaded.main, &start, &loaded.pull.head, loaded.mode).await? else {
        return Ok(true);
    };
    Ok(!affected_stacks(&before, &after, &Default::default()).is_empty())
}

/// `None` if the pull request is no longer the one that was planned.
async fn comments_if_current(forge: &dyn Forge, pull: &PullRequest) -> Result<Option<Vec<Comment>>, ForgeError> {
    let (now, comments) = tokio::try_join!(forge.pull_request(pull.number), forge.comments(pull.number))?;
    Ok((!now.supersedes(pull)).then_some(comments))
}

fn superseded() -> (CheckReport, PlanComment) {
    (Notice::Superseded.check(Conclusion::Cancelled), PlanComment::Superseded)
}

fn stamp(page: &PlanPage<'_>, pull: &PullRequest, comments: &[Comment]) -> PlanStamp {
    page.stamp(&pull.head, previewed_after(pull, comments))
}

/// A preview keeps the point in the conversation at which its head was first shown.
fn previewed_after(pull: &PullRequest, comments: &[Comment]) -> Option<CommentId> {
    match PlanStamp::among(comments) {
        Some(PlanStamp { head, content: Content::Preview { last_comment } }) if head == pull.head => last_comment,
        _ => comments.iter().map(|comment| comment.id).max(),
    }
}
