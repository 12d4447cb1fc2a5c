//! A person's word to go on with what has landed and is blocked, or has failed.
//!
//! A confirmation applies nothing itself. It adds the person to the authorization of the plan that they saw, and queues
//! the pending apply again. The gate then judges a fresh plan, so a plan that has changed since is blocked again.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::answer::{Answer, ApplyRequest, add_to_job_result, named_stacks, refused};
use crate::event::{Confirmation, ConfirmedFrom, Origin};
use crate::forge::{Forge, ForgeError};
use crate::gate::{self, Authority, Blocker, Facts, Request, Rules};
use crate::records::{Confirmer, Located, PendingApply, PostedResult};
use crate::render::{Notice, Refusal};
use crate::repo::{FreezePeriod, Settings};
use crate::workflow::apply::discover::MergeFinder;
use crate::workflow::apply::facts::{is_listed, memberships_of};
use crate::workflow::apply::{ApplyQueue, apply_landed, check_token, process_queue};
use crate::workflow::context::{DefaultBranch, JobContext};

/// The button on a direct push's check, or a workflow that was run by hand.
pub(in crate::workflow) async fn confirmed(ctx: &JobContext<'_>, confirmation: &Confirmation) -> anyhow::Result<()> {
    let Confirmation { by, seen, stacks, allow_destroy } = confirmation;
    let request = ApplyRequest { by, stacks, allow_destroy: *allow_destroy, overrides_freeze: false };
    if let Some(notice) = confirm_pushes(ctx, seen, &request).await? {
        add_to_job_result(&mut ctx.handled(), &notice);
    }
    Ok(())
}

async fn confirm_pushes(
    ctx: &JobContext<'_>,
    seen: &ConfirmedFrom,
    request: &ApplyRequest<'_>,
) -> anyhow::Result<Answer> {
    if !ctx.forge.may_write(request.by).await? {
        return Ok(refused(Refusal::NoWriteAccess { who: request.by.clone() }));
    }
    let mut queue = ApplyQueue::new(ctx.fetch_default_branch(&[]).await?);
    if let Some(refusal) = settings_refusal(&queue.main) {
        return Ok(refused(refusal));
    }
    apply_landed(ctx, &mut queue, MergeFinder::new(ctx), Vec::new()).await?;
    let pending = queue.pending_applies(ctx).await?;
    let mut meant = BTreeSet::new();
    for Located { record, .. } in &pending {
        if was_seen(ctx, record, seen).await? {
            meant.insert((record.trigger.clone(), record.location.clone()));
        }
    }
    let is_meant = |one: &PendingApply| meant.contains(&(one.trigger.clone(), one.location.clone()));
    let mut answer = confirm_pending(ctx, &queue.main, &pending, &is_meant, request, None).await?;
    if answer.is_none() {
        process_queue(ctx, &mut queue).await?;
    } else if meant.is_empty() && ctx.handled().conclusion.is_some() {
        // Catching up has just posted a result, and that is the answer.
        answer = None;
    } else if meant.is_empty() {
        let merges = pending.iter().map(|one| &one.record).filter(|one| !one.is_finished());
        let pulls: BTreeSet<_> = merges.filter_map(|one| one.trigger.pull()).collect();
        answer =
            if pulls.is_empty() { answer } else { refused(Refusal::OnlyMergesWait { pulls: Vec::from_iter(pulls) }) };
    }
    queue.take_error().map(|()| answer)
}

/// Whether its result is on a check that the person can have read. One that this very job has posted is not.
async fn was_seen(ctx: &JobContext<'_>, pending: &PendingApply, seen: &ConfirmedFrom) -> anyhow::Result<bool> {
    let (Some(PostedResult::Check { token: posted }), Some(planned)) =
        (&pending.posted, pending.state.planned_commit())
    else {
        return Ok(false);
    };
    Ok(match seen {
        ConfirmedFrom::Check { commit, token } => posted == token && pending.commit == *commit,
        ConfirmedFrom::Branch { tip } => *posted != check_token(ctx) && ctx.git.contains(tip, planned).await?,
    })
}

/// Confirms those of `pending` that the person means, or else none. With no `command` they saw a check.
pub(super) async fn confirm_pending(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    pending: &[Located<PendingApply>],
    is_meant: &(dyn Fn(&PendingApply) -> bool + Sync),
    request: &ApplyRequest<'_>,
    command: Option<&Origin>,
) -> anyhow::Result<Answer> {
    let mut meant: Vec<_> = pending.iter().filter(|one| is_meant(&one.record) && !one.record.is_finished()).collect();
    if meant.is_empty() {
        return Ok(refused(Refusal::NothingToApply));
    }
    match named_stacks(request.stacks, &meant.iter().map(|one| one.record.path.clone()).collect()) {
        Ok(paths) => meant.retain(|one| paths.is_empty() || paths.contains(&one.record.path)),
        Err(refusal) => return Ok(refused(refusal)),
    }
    let mut reasons = Vec::new();
    for Located { record, .. } in &meant {
        reasons.extend(refusal_of(ctx.forge, &main.settings, record, request).await?);
        for period in frozen_periods(record) {
            if request.overrides_freeze && !is_listed(ctx.forge, &period.overriders, request.by).await? {
                reasons.push(Refusal::Frozen { stack: record.path.clone(), period: period.clone() });
            }
        }
    }
    if !reasons.is_empty() {
        return Ok(Some(Notice::Refused { reasons }));
    }
    for Located { store, record } in meant {
        let by = Confirmer {
            login: request.by,
            allow_destroy: request.allow_destroy,
            overrides_freeze: request.overrides_freeze && is_frozen(record, &main.settings, (ctx.clock)()),
            names_stack: !request.stacks.is_empty(),
            command,
        };
        let on_same_stack = pending.iter().map(|one| &one.record).filter(|one| one.location == record.location);
        let contributors = on_same_stack.flat_map(PendingApply::contributors).cloned().collect();
        let confirm = |pending: Option<PendingApply>| {
            let mut pending = pending?;
            pending.confirm(&by, &contributors);
            Some(pending)
        };
        store.update_pending_apply(ctx.repo, &record.trigger, &record.location, confirm).await?;
    }
    Ok(None)
}

fn frozen_periods(pending: &PendingApply) -> Vec<&FreezePeriod> {
    let blockers = pending.state.blockers().iter();
    blockers.filter_map(|blocker| if let Blocker::Frozen(period) = blocker { Some(period) } else { None }).collect()
}

/// An override that is given outside a freeze is not kept for the next. One that has failed was not blocked, and may be
/// frozen by now.
fn is_frozen(pending: &PendingApply, settings: &Settings, now: Timestamp) -> bool {
    !frozen_periods(pending).is_empty() || settings.freezes(&pending.location, now).any(|one| one.from <= now)
}

/// Only someone who is no applier is refused. Whatever else is missing, the apply's result says.
async fn refusal_of(
    forge: &dyn Forge,
    settings: &Settings,
    pending: &PendingApply,
    request: &ApplyRequest<'_>,
) -> Result<Option<Refusal>, ForgeError> {
    // Where an applier has already spoken, anyone with write access may add the approval that is missing.
    if pending.lacks_only_approvals() && !request.allow_destroy {
        return Ok(None);
    }
    let rules = Rules::of(std::slice::from_ref(settings), Some(&pending.location));
    let memberships = memberships_of(forge, &rules.appliers, request.by).await?;
    let appliers = BTreeSet::from([request.by.clone()]);
    let authority = Authority::Requested(Request { appliers, ..Request::default() });
    let blockers = gate::decide(&Facts::new(&rules, memberships, authority));
    Ok(blockers.into_iter().find_map(|blocker| match blocker {
        Blocker::NeedsApplier(appliers) => Some(Refusal::NotAnApplier { stack: pending.path.clone(), appliers }),
        Blocker::Follows(_)
        | Blocker::Conflict(_)
        | Blocker::Differs(_)
        | Blocker::NeedsApprovals { .. }
        | Blocker::NeedsAllowDestroy(_)
        | Blocker::Findings(_)
        | Blocker::After(_)
        | Blocker::Manual
        | Blocker::Frozen(_)
        | Blocker::Held(_) => None,
    }))
}

pub(super) fn settings_refusal(main: &DefaultBranch) -> Option<Refusal> {
    match &main.settings_error {
        Some(error) => Some(Refusal::BadSettings { error: error.clone() }),
        None => main.settings.plan_only.then_some(Refusal::PlanOnly),
    }
}
