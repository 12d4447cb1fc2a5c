//! `/carina apply` on an open pull request.
//!
//! The command is judged whole before anything is queued: if one of its stacks would be blocked, it is refused with all
//! that is missing, and no stack is touched. The gate is asked again under the lock, as for a merge.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::backend::StateLocation;
use jiff::Timestamp;

use super::answer::{Answer, ApplyRequest, named_stacks, refused};
use crate::event::Origin;
use crate::forge::{Login, PullRequest, ReviewState};
use crate::gate::{self, Authority, Authorization, Blocker, Facts, LatestReviews, Request, Rules, mark_accepted};
use crate::records::{ApplyState, Listing, Located, PendingApply, PostedPlan, PullPlans, ReplyTo, Trigger, Work};
use crate::render::{Notice, Refusal};
use crate::repo::{AffectedStack, FreezePeriod, StackPath, affected_stacks};
use crate::workflow::apply::ApplyQueue;
use crate::workflow::apply::facts::{landed_applies, memberships_of, overriders};
use crate::workflow::context::JobContext;
use crate::workflow::plan::PullContext;
use crate::workflow::reviewers::{Pushers, latest_reviews, pushers};

/// The command, with all that it is judged by.
struct ApplyCommand<'a> {
    loaded: &'a PullContext,
    origin: &'a Origin,
    request: &'a ApplyRequest<'a>,
    reviews: LatestReviews,
    pushers: BTreeSet<Login>,
    now: Timestamp,
}

/// Writes a pending apply for each stack, or else names all that is missing and writes none.
pub(super) async fn enqueue(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    pull: PullRequest,
    origin: &Origin,
    request: &ApplyRequest<'_>,
) -> anyhow::Result<Answer> {
    if !queue.main.settings.apply_before_merge {
        return Ok(refused(Refusal::OnlyAfterMerge));
    }
    if pull.from_fork {
        return Ok(refused(Refusal::Fork));
    }
    let (comments, reviews) = tokio::try_join!(ctx.forge.comments(pull.number), ctx.forge.reviews(pull.number))?;
    let mut reviews = latest_reviews(ctx.forge, &pull, &reviews).await?;
    let mut loaded = PullContext::load(ctx, pull, None).await?;
    let Pushers { known: pushers, are_all } = pushers(ctx, &loaded.pull, &loaded.base_tip).await?;
    reviews.drop_approvals_of(&pushers);
    // It takes two people, so whoever asks does not approve too.
    reviews.drop_approvals_of(&BTreeSet::from([request.by.clone()]));
    for Located { record, .. } in &mut loaded.plans {
        record.find_posted(&comments);
    }
    let head = match loaded.head_or_refusal() {
        Ok(head) => head,
        Err(refusal) => return Ok(refused(refusal)),
    };
    let stacks = affected_stacks(&loaded.base, head, &loaded.requested_stacks(None).into_keys().collect());
    let chosen = match named_stacks(request.stacks, &stacks.iter().map(|stack| stack.path.clone()).collect()) {
        Ok(paths) => paths,
        Err(refusal) => return Ok(refused(refusal)),
    };

    let mut reasons = Vec::new();
    if loaded.pull.draft {
        reasons.push(Refusal::Draft);
    }
    if !are_all {
        reasons.push(Refusal::PushersUnknown);
    }
    let objectors = reviews.with(ReviewState::RequestsChanges);
    reasons.extend(objectors.map(|review| Refusal::ChangesRequested { by: review.by.clone() }));
    let command = ApplyCommand { loaded: &loaded, origin, request, reviews, pushers, now: (ctx.clock)() };
    let pending = judge_stacks(ctx, &command, &stacks, &chosen, &mut reasons).await?;
    if reasons.is_empty() && pending.is_empty() {
        reasons.push(Refusal::NothingToApply);
    }
    if !reasons.is_empty() {
        return Ok(Some(Notice::Refused { reasons }));
    }
    for Located { store, record } in pending {
        // From now on the stack is planned even if a push takes the change back, which must then be undone.
        let keep = |plans: Option<PullPlans>| {
            let mut plans = plans?;
            plans.request(None);
            plans.find_posted(&comments);
            plans.accept_if_approved(&command.reviews);
            Some(plans)
        };
        store.update_pull_plans(ctx.repo, loaded.pull.number, &record.location, keep).await?;
        store.update_pending_apply(ctx.repo, &record.trigger, &record.location, |_| Some(record.clone())).await?;
        queue.add_stores([store]);
    }
    Ok(None)
}

/// Gives a pending apply for each chosen stack that has changes, and adds to `reasons` what speaks against it. With
/// none `chosen`, all are.
async fn judge_stacks(
    ctx: &JobContext<'_>,
    command: &ApplyCommand<'_>,
    stacks: &[AffectedStack],
    chosen: &BTreeSet<StackPath>,
    reasons: &mut Vec<Refusal>,
) -> anyhow::Result<Vec<Located<PendingApply>>> {
    let (mut pending, mut left_out) = (Vec::new(), BTreeSet::new());
    let unapplied = unapplied_stacks(ctx, command, stacks, chosen).await?;
    for affected in stacks {
        let stack = affected.path.clone();
        let is_local = matches!(affected.location, Some(StateLocation::Local { .. }));
        match command.posted_plan(affected) {
            _ if is_local && chosen.contains(&stack) => reasons.push(Refusal::LocalState { stack }),
            _ if is_local => {}
            Some((_, posted)) if !posted.plan.has_changes() => {}
            _ if !chosen.is_empty() && !chosen.contains(&stack) => {
                left_out.insert(stack);
            }
            None => reasons.push(match command.loaded.unreadable.iter().find(|one| one.path == stack) {
                Some(one) => Refusal::UnreadableReview { stack, error: one.damage.to_string() },
                None => Refusal::NotPlanned { stack },
            }),
            Some((plans, posted)) => {
                let upstreams = Vec::from_iter(affected.after.iter().filter(|path| left_out.contains(*path)).cloned());
                reasons.extend(refusals(ctx, command, affected, &upstreams, &unapplied, plans, posted).await?);
                pending.push(Located { store: plans.store.clone(), record: command.pending(&plans.record, posted) });
            }
        }
    }
    Ok(pending)
}

/// The stacks that the command leaves with something to apply: the pull request's own change, or one that has landed.
async fn unapplied_stacks(
    ctx: &JobContext<'_>,
    command: &ApplyCommand<'_>,
    stacks: &[AffectedStack],
    chosen: &BTreeSet<StackPath>,
) -> anyhow::Result<BTreeMap<StackPath, StateLocation>> {
    let (mut unapplied, loaded) = (BTreeMap::new(), command.loaded);
    if !loaded.main.settings.has_order() {
        return Ok(unapplied);
    }
    for stack in stacks.iter().filter(|stack| !chosen.is_empty() && !chosen.contains(&stack.path)) {
        if command.posted_plan(stack).is_none_or(|(_, posted)| posted.plan.has_changes()) {
            unapplied.extend(stack.location.clone().map(|location| (stack.path.clone(), location)));
        }
    }
    for store in &loaded.stores {
        let Listing { records, damaged } = store.pending_applies(ctx.repo).await?;
        let landed = records.into_iter().filter(|one| !one.is_finished() && !one.trigger.is_before_merge());
        unapplied.extend(landed.map(|one| (one.path, one.location)));
        let all = loaded.base.stacks.keys().filter_map(|path| Some((path.clone(), loaded.base.location(path)?)));
        unapplied.extend(all.filter(|(_, location)| damaged.iter().any(|one| one.is_for(location))));
    }
    Ok(unapplied)
}

/// Asks the gate about the posted plan, as if it were the fresh one.
async fn refusals(
    ctx: &JobContext<'_>,
    command: &ApplyCommand<'_>,
    affected: &AffectedStack,
    left_out_upstreams: &[StackPath],
    unapplied: &BTreeMap<StackPath, StateLocation>,
    Located { store, record }: &Located<PullPlans>,
    posted: &PostedPlan,
) -> anyhow::Result<Vec<Refusal>> {
    let ApplyCommand { loaded, origin, request, reviews, pushers, .. } = command;
    let stack = || affected.path.clone();
    if !posted.posted_at.precedes(origin.comment, origin.at) {
        // They asked for another plan, so what this one lacks is beside the point.
        let second =
            left_out_upstreams.iter().map(|first| Refusal::GoesSecond { stack: stack(), first: first.clone() });
        return Ok(second.chain([Refusal::PlanIsNewer { stack: stack() }]).collect());
    }
    let rules = Rules::of(std::slice::from_ref(&loaded.main.settings), Some(&record.location));
    let freezes = command.freezes(record);
    let lists = [rules.appliers.clone(), overriders(&freezes)].concat();
    let memberships = memberships_of(ctx.forge, &lists, request.by).await?;
    let landed = landed_applies(ctx.repo, store, &record.location).await?;
    let (mut findings, accepted) = (record.findings.clone(), record.findings_accepted_by_others(pushers));
    let accepted = landed.iter().flat_map(|one| &one.accepted_findings).chain(&accepted);
    mark_accepted(&mut findings, &posted.plan, accepted.filter(|one| one.is_as_unknown_in(&posted.plan)));
    let first = unapplied.iter().filter(|(_, first)| loaded.main.settings.goes_after(&record.location, first));
    let hold = store.status(&record.location).await?.hold;
    let approvers = posted.approvers(reviews);
    let outdated = reviews.with(ReviewState::Approves).count() > approvers.len();
    let blockers = gate::decide(&Facts {
        rules: &rules,
        memberships,
        plan: Some(&posted.plan),
        removes_stack: affected.deleted,
        waiting_upstreams: left_out_upstreams,
        // The posted plan has been compared with other stacks already, and the fresh one will be.
        conflicts: &[],
        findings: &findings,
        waiting_predecessors: &Vec::from_iter(first.map(|(path, _)| path.clone())),
        freezes: &freezes,
        hold: hold.as_ref().filter(|hold| !hold.is_by(ctx.repo, loaded.pull.number)),
        pending: landed.iter().map(PendingApply::as_change).collect(),
        authority: Authority::Requested(Request {
            appliers: BTreeSet::from([request.by.clone()]),
            approvers,
            allow_destroy: request.allow_destroy,
            overrides_freeze: request.overrides_freeze,
            is_before_merge: true,
        }),
    });
    let mut reasons = Vec::new();
    for blocker in blockers {
        reasons.push(match blocker {
            Blocker::Follows(first) => Refusal::GoesSecond { stack: stack(), first },
            Blocker::Differs(_) | Blocker::Conflict(_) => Refusal::PlanIsNewer { stack: stack() },
            Blocker::Findings(findings) => {
                reasons.extend(findings.into_iter().map(|one| Refusal::Denied { stack: stack(), finding: one.into() }));
                continue;
            }
            Blocker::NeedsApplier(appliers) => Refusal::NotAnApplier { stack: stack(), appliers },
            Blocker::NeedsApprovals { missing } => Refusal::NeedsApprovals { stack: stack(), missing, outdated },
            Blocker::NeedsAllowDestroy(_) => Refusal::NeedsAllowDestroy { stack: stack() },
            Blocker::After(first) => Refusal::GoesAfter { stack: stack(), first },
            Blocker::Manual => Refusal::OnlyAfterMerge,
            Blocker::Frozen(period) => Refusal::Frozen { stack: stack(), period },
            Blocker::Held(hold) => Refusal::Held { stack: stack(), hold, repo_url: ctx.forge.web_url() },
        });
    }
    Ok(reasons)
}

impl<'a> ApplyCommand<'a> {
    /// The plan of the newest commit, as the comment shows it.
    fn posted_plan(&self, stack: &AffectedStack) -> Option<(&'a Located<PullPlans>, &'a PostedPlan)> {
        let plans = self.loaded.plans.iter().find(|one| Some(&one.record.location) == stack.location.as_ref())?;
        let latest = plans.record.state.latest()?;
        (latest.posted && latest.is_for(&self.loaded.pull.head)).then_some((plans, latest))
    }

    /// Those that are in force.
    fn freezes(&self, plans: &PullPlans) -> Vec<FreezePeriod> {
        self.loaded.main.settings.freezes(&plans.location, self.now).filter(|one| one.from <= self.now).collect()
    }

    fn pending(&self, plans: &PullPlans, posted: &PostedPlan) -> PendingApply {
        let pull = &self.loaded.pull;
        let overrides_freeze = self.request.overrides_freeze && !self.freezes(plans).is_empty();
        let authorization = Authorization {
            allow_destroy: self.request.allow_destroy,
            is_released: true,
            freeze_overriders: overrides_freeze.then(|| self.request.by.clone()).into_iter().collect(),
            ..posted.authorization(self.request.by, &self.reviews)
        };
        PendingApply {
            trigger: Trigger::BeforeMerge(pull.number),
            path: plans.path.clone(),
            location: plans.location.clone(),
            commit: pull.head.clone(),
            before: self.loaded.main.tip.clone(),
            created_at: Timestamp::now(),
            author: Some(pull.author.clone()),
            pushers: self.pushers.clone(),
            replace: plans.replace.clone(),
            authorizations: vec![authorization],
            accepted_findings: plans.standing_acceptances(&self.pushers),
            reply_to: ReplyTo::Command(self.origin.comment),
            merged_by: None,
            round: 0,
            work: Work::default(),
            state: ApplyState::Queued,
            posted: None,
        }
    }
}
