//! `/carina accept`. It accepts the findings that the person can have seen: in the plan comment while the pull request
//! is open, and in its result once it is merged.
//!
//! An acceptance authorizes nothing. It is kept beside the plan, and the gate looks for it when it finds the same again.

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;
use carina_core::plan::Plan;

use super::answer::{Answer, named_stacks, refused};
use crate::engine::PlanMode;
use crate::event::{Accept, EventKind, Origin};
use crate::finding::{Acceptance, Finding, Level};
use crate::forge::{Comment, Login, PullRequest, PullState};
use crate::gate::{AcceptedFinding, may_have_caused};
use crate::records::{Located, PendingApply, PostedResult, PullPlans, RecordStore, Trigger};
use crate::render::{Notice, Refusal};
use crate::repo::{Applier, StackPath};
use crate::workflow::apply::ApplyQueue;
use crate::workflow::apply::facts::{is_listed, landed_applies};
use crate::workflow::apply::governing::GuardrailReader;
use crate::workflow::context::JobContext;
use crate::workflow::plan::PullContext;
use crate::workflow::reviewers::pushers;

/// One stack's findings, as they were put before people.
struct Shown {
    path: StackPath,
    location: StateLocation,
    store: RecordStore,
    plan: Plan,
    findings: Vec<Finding>,
    /// Whether they were there to be seen when the comment was written.
    was_seen: bool,
    /// Who opened the pull request, or pushed to it.
    contributors: BTreeSet<Login>,
    /// Whoever accepts must be on each of these lists.
    accepters: Vec<Vec<Applier>>,
}

pub(super) async fn accept(
    ctx: &JobContext<'_>,
    pull: PullRequest,
    origin: &Origin,
    request: &Accept,
    comments: &[Comment],
) -> anyhow::Result<Answer> {
    let (number, is_open) = (pull.number, pull.state == PullState::Open);
    let shown = if is_open { in_plans(ctx, pull, origin, comments).await? } else { in_result(ctx, origin).await? };
    let meant = match shown.and_then(|shown| narrow(shown, request)) {
        Ok(meant) => meant,
        Err(refusal) => return Ok(refused(refusal)),
    };
    for stack in &meant {
        if let Some(refusal) = refusal_of(ctx, stack, &origin.by).await? {
            return Ok(refused(refusal));
        }
    }
    let acceptance = Acceptance { by: origin.by.clone(), reason: request.reason.clone() };
    for Shown { store, location, plan, findings, .. } in &meant {
        let add = |accepted: &mut Vec<AcceptedFinding>| {
            accepted.retain(|old| !findings.iter().any(|finding| old.is_about(finding)));
            accepted.extend(findings.iter().map(|finding| AcceptedFinding::new(finding, acceptance.clone(), plan)));
        };
        if is_open {
            let accept = |plans: Option<PullPlans>| {
                let mut plans = plans?;
                add(&mut plans.accepted_findings);
                Some(plans)
            };
            store.update_pull_plans(ctx.repo, number, location, accept).await?;
        } else {
            let accept = |pending: Option<PendingApply>| {
                let mut pending = pending?;
                add(&mut pending.accepted_findings);
                pending.resume(ctx.id);
                Some(pending)
            };
            store.update_pending_apply(ctx.repo, &Trigger::Merge(number), location, accept).await?;
        }
    }
    ctx.follow_with(if is_open {
        EventKind::PlanOutdated { pull: number }
    } else {
        EventKind::BranchMoved { push: None }
    });
    let each = |Shown { path, findings, .. }| findings.into_iter().map(move |finding| (path.clone(), finding));
    Ok(Some(Notice::Accepted { by: origin.by.clone(), findings: meant.into_iter().flat_map(each).collect() }))
}

async fn in_plans(
    ctx: &JobContext<'_>,
    pull: PullRequest,
    origin: &Origin,
    comments: &[Comment],
) -> anyhow::Result<Result<Vec<Shown>, Refusal>> {
    let PullContext { pull, main, base_tip, plans, out_of_reach, .. } = PullContext::load(ctx, pull, None).await?;
    if let Some(error) = main.settings_error {
        return Ok(Err(Refusal::BadSettings { error }));
    }
    if let Some(error) = out_of_reach.into_values().next() {
        return Err(error);
    }
    let mut contributors = pushers(ctx, &pull, &base_tip).await?.known;
    contributors.insert(pull.author.clone());
    let mut shown = Vec::new();
    for Located { store, mut record } in plans {
        record.find_posted(comments);
        let Some(latest) = record.state.latest() else { continue };
        shown.push(Shown {
            was_seen: latest.posted
                && latest.is_for(&pull.head)
                && latest.posted_at.precedes(origin.comment, origin.at),
            plan: latest.plan.clone(),
            path: record.path,
            location: record.location,
            store,
            findings: record.findings,
            contributors: contributors.clone(),
            accepters: Vec::from_iter(main.settings.accepters.clone()),
        });
    }
    Ok(Ok(shown))
}

async fn in_result(ctx: &JobContext<'_>, origin: &Origin) -> anyhow::Result<Result<Vec<Shown>, Refusal>> {
    let mut queue = ApplyQueue::new(ctx.fetch_default_branch(&[]).await?);
    if let Some(error) = &queue.main.settings_error {
        return Ok(Err(Refusal::BadSettings { error: error.clone() }));
    }
    let tip = ctx.index(&queue.main, &queue.main.tip, PlanMode::Full).await?;
    queue.add_stores(ctx.record_stores(&[&tip]).await);
    let mut pending = queue.pending_applies(ctx).await?;
    pending.retain(|one| one.record.trigger == Trigger::Merge(origin.pull));
    let (mut shown, mut reader) = (Vec::new(), GuardrailReader::new(ctx, &queue.main));
    for Located { store, record } in pending {
        let Some(plan) = record.state.plan_to_confirm() else { continue };
        let governing = reader.governing(&record).await?.guardrails;
        shown.push(Shown {
            path: record.path.clone(),
            location: record.location.clone(),
            store,
            plan: plan.clone(),
            findings: record.state.findings().cloned().collect(),
            was_seen: matches!(&record.posted, Some(PostedResult::Comment(at)) if at.precedes(origin.comment, origin.at)),
            contributors: record.contributors().cloned().collect(),
            accepters: [&queue.main.settings, &governing.settings].iter().flat_map(|one| one.accepters.clone()).collect(),
        });
    }
    Ok(Ok(shown))
}

/// Keeps the stacks and the findings that `request` means.
fn narrow(mut shown: Vec<Shown>, request: &Accept) -> Result<Vec<Shown>, Refusal> {
    let to_accept = shown.iter().flat_map(|stack| &stack.findings).filter(|one| one.level == Level::Confirm);
    let waiting: BTreeSet<_> = to_accept.filter(|one| one.blocks()).map(|one| one.id.clone()).collect();
    let stacks = named_stacks(&request.stacks, &shown.iter().map(|stack| stack.path.clone()).collect())?;
    let is_meant = |finding: &Finding| {
        let is_named = |name: &String| finding.resource.as_ref().is_some_and(|resource| resource.is_called(name));
        finding.id.0.eq_ignore_ascii_case(&request.id)
            && (request.resources.is_empty() || request.resources.iter().any(is_named))
    };
    shown.retain(|stack| stacks.is_empty() || stacks.contains(&stack.path));
    let mut denial = None;
    for Shown { path, findings, .. } in &mut shown {
        findings.retain(is_meant);
        for finding in findings.extract_if(.., |finding| finding.level == Level::Deny) {
            denial.get_or_insert_with(|| Refusal::Denied { stack: path.clone(), finding: finding.into() });
        }
    }
    shown.retain(|stack| !stack.findings.is_empty());
    if !shown.is_empty() {
        return Ok(shown);
    }
    let is_narrowed = !(request.stacks.is_empty() && request.resources.is_empty());
    Err(denial.unwrap_or(Refusal::NoSuchFinding {
        id: request.id.clone(),
        is_narrowed,
        waiting: Vec::from_iter(waiting),
    }))
}

async fn refusal_of(ctx: &JobContext<'_>, stack: &Shown, who: &Login) -> anyhow::Result<Option<Refusal>> {
    let landed = landed_applies(ctx.repo, &stack.store, &stack.location).await?;
    let mut own = landed.iter().map(PendingApply::as_change).filter(|change| change.contributors.contains(who));
    if stack.contributors.contains(who)
        || own.any(|change| stack.findings.iter().any(|finding| may_have_caused(&change, finding)))
    {
        return Ok(Some(Refusal::OwnFinding { stack: stack.path.clone(), who: who.clone() }));
    }
    for accepters in &stack.accepters {
        if !is_listed(ctx.forge, accepters, who).await? {
            return Ok(Some(Refusal::NotAnAccepter { accepters: accepters.clone() }));
        }
    }
    Ok((!stack.was_seen).then(|| Refusal::PlanIsNewer { stack: stack.path.clone() }))
}
