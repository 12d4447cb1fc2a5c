//! Records how one stack's apply ended: its history entry, the stack's status and the pending applies' new state.
//!
//! They are written in that order. The last is what ends the work, so a job that dies before it is done again. A plan
//! that was blocked, or had nothing to do, gets no history entry.

use std::sync::Arc;

use carina_core::apply::{ApplyReport, Outcome, Status, TaskResult};
use carina_core::plan::Plan;
use jiff::Timestamp;

use super::inspector::Tally;
use super::order::StackApply;
use super::queue::update_pending;
use super::surroundings::Surroundings;
use crate::forge::RepoName;
use crate::gate::{Blocker, Spending};
use crate::masking::mask_to_keep;
use crate::problem::Problem;
use crate::records::{ApplyState, HistoryEntry, PendingApply, PullPlans, RecordError, StateEdit, Work};
use crate::render::Retry;
use crate::repo::StackPath;
use crate::workflow::PassingFailure;
use crate::workflow::context::JobContext;

pub(super) struct Attempt<'a> {
    pub report: &'a ApplyReport,
    /// The first plan that was let through, and the pending applies as they then were.
    pub approved: Option<(Plan, Vec<PendingApply>)>,
    /// The requests that an interrupted apply had left open.
    pub recovered: Vec<TaskResult>,
    pub rejection: Option<Rejection>,
    pub tally: Tally,
}

/// Why a plan was not let through.
pub(super) enum Rejection {
    Blocked(Vec<Blocker>, Box<Plan>),
    /// Another job has dealt with it, or will.
    NotOurs,
    /// It deletes something, and this stack, which may use that, has a state that cannot be read.
    UnreadUser(StackPath, Arc<carina_core::Error>),
    /// The gate could not be asked. The stack stays queued.
    Error(anyhow::Error),
}

pub(super) enum Ending {
    Recorded(ApplyState),
    /// Only deletes are left, and the stack stays queued for its second step.
    Built,
    /// Its records say what the other job has made of it.
    NotOurs,
}

/// After an error the stack stays queued.
pub(super) async fn record_outcome(
    ctx: &JobContext<'_>,
    stack: &StackApply,
    around: &Surroundings<'_>,
    attempt: Attempt<'_>,
) -> anyhow::Result<Ending> {
    let Attempt { report, approved, recovered, rejection, tally } = attempt;
    let StackApply { store, location, .. } = stack;
    let plan = approved.as_ref().map(|(plan, _)| plan);
    let authorized = stack.pending.iter().flat_map(|one| &one.authorizations).map(|one| &one.plan);
    let mut work = Work::of(&recovered, report, &Vec::from_iter(plan.into_iter().chain(authorized)));
    work.state_edits = plan.map(StateEdit::all_in).unwrap_or_default();
    let spending = plan.map(|plan| Spending::new(plan, &report.results));
    let ending = match plan.zip(spending.as_ref()).filter(|_| was_only_stopped(report, &tally)) {
        Some((plan, spending)) => {
            let (mut left, blockers) = (plan.clone(), vec![Blocker::Findings(tally.stopping)]);
            spending.trim(&mut left);
            Ok(Ending::Recorded(ApplyState::blocked(stack.commit.clone(), blockers, Some(left))))
        }
        None => ending_of(ctx, stack, around, report, rejection),
    };
    let state = if let Ok(Ending::Recorded(state)) = &ending { state } else { &ApplyState::Queued };

    let has_acted = |plan: &Plan| {
        let only_waits = !report.put_off.is_empty() && plan.changed_exports().next().is_none();
        !work.is_empty() || plan.has_changes() && !only_waits
    };
    if let Some((plan, pending)) = approved.as_ref().filter(|(plan, _)| has_acted(plan)) {
        let entry = history_entry(ctx.repo, stack, plan.clone(), pending, report.status, &work);
        store.add_history(&HistoryEntry { accepted_findings: tally.accepted, ..entry }).await?;
    }
    if let Some(pull) = stack.open_pull() {
        store.update_status(location, |status| status.note_created(ctx.repo, pull, work.created())).await?;
        let spend = |plans: Option<PullPlans>| {
            let mut plans = plans?;
            spending.iter().for_each(|spending| plans.spend(spending));
            Some(plans)
        };
        store.update_pull_plans(ctx.repo, pull, location, spend).await?;
    } else if let ApplyState::Applied { commit } = state {
        store.update_status(location, |status| status.mark_applied(commit)).await?;
    }
    let work = if matches!(state, ApplyState::Queued) { work.without_failures() } else { work };
    let finish = |pending: &mut PendingApply| {
        spending.iter().for_each(|spending| _ = pending.spend(spending));
        pending.finish(state, &work, ctx.id);
    };
    update_pending(ctx, store, &stack.pending, finish).await?;
    ending
}

/// Whether nothing went wrong but that findings stopped some requests. Then it waits as if the gate had found them.
fn was_only_stopped(report: &ApplyReport, tally: &Tally) -> bool {
    let is_explained = |result: &TaskResult| match result.outcome {
        Outcome::Failed { .. } => tally.unsent.contains(&result.task.address),
        Outcome::Unsettled { .. } => false,
        Outcome::Done | Outcome::Partial { .. } | Outcome::Skipped { .. } => true,
    };
    report.status == Status::Failed
        && !tally.stopping.is_empty()
        && report.problems.is_empty()
        && report.results.iter().all(is_explained)
}

fn ending_of(
    ctx: &JobContext<'_>,
    stack: &StackApply,
    around: &Surroundings<'_>,
    report: &ApplyReport,
    rejection: Option<Rejection>,
) -> anyhow::Result<Ending> {
    let (commit, is_tried_again) = (stack.commit.clone(), ctx.retry != Retry::ByHand);
    // A delete may have failed because a user has it in a way that its state does not show.
    let has_only_deletes_left = report.is_built && report.problems.is_empty();
    Ok(Ending::Recorded(match (report.status, rejection) {
        (Status::Applied | Status::Partial, _) if report.put_off.is_empty() => ApplyState::Applied { commit },
        (Status::Applied | Status::Partial | Status::Failed, _)
            if has_only_deletes_left && around.has_turn_to_come() =>
        {
            return Ok(Ending::Built);
        }
        (Status::Applied | Status::Partial, _) => around.put_off(commit, &report.put_off),
        (Status::Failed, _) if !report.has_lasting_failure && is_tried_again => {
            return Err(PassingFailure(first_failure(report)).into());
        }
        (Status::Failed, _) => {
            stack.failed(report.problems.iter().map(|problem| Problem::plain(&anyhow::anyhow!("{problem}"))).collect())
        }
        (Status::Declined, Some(Rejection::Blocked(blockers, plan))) => {
            ApplyState::blocked(commit, blockers, Some(*plan))
        }
        (Status::Declined, Some(Rejection::UnreadUser(user, cause))) => {
            let may_pass = cause.may_pass();
            let error = anyhow::Error::from(cause).context(format!("{user} may use what this deletes"));
            if may_pass && is_tried_again {
                return Err(PassingFailure(format!("{error:#}")).into());
            }
            stack.failed(vec![Problem::plain(&error)])
        }
        // Damage does not pass, and a stack that stayed queued would fail every later job of the repository.
        (Status::Declined, Some(Rejection::Error(error))) => match error.downcast_ref() {
            Some(RecordError::Unreadable(_)) => stack.failed(vec![Problem::plain(&error)]),
            _ => return Err(error),
        },
        (Status::Declined, Some(Rejection::NotOurs)) => return Ok(Ending::NotOurs),
        (Status::Declined, None) | (Status::Interrupted, _) => ApplyState::Queued,
    }))
}

fn first_failure(report: &ApplyReport) -> String {
    let of_tasks = report.results.iter().filter_map(|result| match &result.outcome {
        Outcome::Failed { error: why, .. } | Outcome::Unsettled { detail: why } => {
            Some(format!("{}: {why}", result.task.address))
        }
        Outcome::Done | Outcome::Partial { .. } | Outcome::Skipped { .. } => None,
    });
    report.problems.iter().cloned().chain(of_tasks).next().unwrap_or_default()
}

fn history_entry(
    repo: &RepoName,
    stack: &StackApply,
    mut plan: Plan,
    pending: &[PendingApply],
    status: Status,
    work: &Work,
) -> HistoryEntry {
    mask_to_keep(&mut plan);
    let authorizations = || pending.iter().flat_map(|one| &one.authorizations);
    HistoryEntry {
        at: Timestamp::now(),
        repo: repo.clone(),
        path: stack.affected.path.clone(),
        commit: stack.commit.clone(),
        pulls: pending.iter().filter_map(|one| one.trigger.pull()).collect(),
        before_merge: stack.open_pull().is_some(),
        appliers: authorizations().flat_map(|one| one.appliers.clone()).collect(),
        approvers: authorizations().flat_map(|one| one.approvers.clone()).collect(),
        accepted_findings: Vec::new(),
        freeze_overriders: authorizations().flat_map(|one| one.freeze_overriders.clone()).collect(),
        plan,
        status,
        tasks: work.tasks.clone(),
        command_line: None,
    }
}
