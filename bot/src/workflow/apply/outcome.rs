//! Records how one stack's apply ended: its history entry, the stack's status and the pending applies' new state.
//!
//! They are written in that order. The last is what ends the work, so a job that dies before it is done again. A plan
//! that was blocked, or had nothing to do, gets no history entry.

use carina_core::apply::{ApplyReport, Status, TaskResult};
use carina_core::plan::Plan;
use jiff::Timestamp;

use super::order::StackApply;
use super::queue::finish_pending;
use crate::forge::RepoName;
use crate::gate::Blocker;
use crate::masking::mask;
use crate::problem::Problem;
use crate::records::{ApplyState, HistoryEntry, PendingApply, Work};
use crate::workflow::context::JobContext;

pub(super) struct Attempt<'a> {
    pub report: &'a ApplyReport,
    /// The first plan that was let through, and the pending applies as they then were.
    pub approved: Option<(Plan, Vec<PendingApply>)>,
    /// The requests that an interrupted apply had left open.
    pub recovered: Vec<TaskResult>,
    pub rejection: Option<Rejection>,
}

/// Why a plan was not let through.
pub(super) enum Rejection {
    Blocked(Vec<Blocker>, Box<Plan>),
    /// Another job has dealt with it, or will.
    NotOurs,
    /// The gate could not be asked. The stack stays queued.
    Error(anyhow::Error),
}

pub(super) async fn record_outcome(
    ctx: &JobContext<'_>,
    stack: &StackApply,
    attempt: Attempt<'_>,
) -> anyhow::Result<ApplyState> {
    let Attempt { report, approved, recovered, rejection } = attempt;
    let StackApply { store, location, .. } = stack;
    let authorized = stack.pending.iter().flat_map(|one| &one.authorizations).map(|one| &one.plan);
    let plans = Vec::from_iter(approved.iter().map(|(plan, _)| plan).chain(authorized));
    let work = Work::of(&recovered, report, &plans);
    let state = state_after(stack, report, rejection);

    if let Some((plan, pending)) = approved.filter(|(plan, _)| plan.has_changes() || !work.tasks.is_empty()) {
        store.add_history(&history_entry(ctx.repo, stack, plan, &pending, report.status, &work)).await?;
    }
    if let Some(pull) = stack.open_pull() {
        store.update_status(location, |status| status.note_created(ctx.repo, pull, work.created())).await?;
    } else if let Ok(ApplyState::Applied { commit }) = &state {
        store.update_status(location, |status| status.mark_applied(commit)).await?;
    }
    finish_pending(ctx, store, &stack.pending, state.as_ref().unwrap_or(&ApplyState::Queued), &work).await?;
    state
}

fn state_after(stack: &StackApply, report: &ApplyReport, rejection: Option<Rejection>) -> anyhow::Result<ApplyState> {
    let commit = stack.commit.clone();
    Ok(match (report.status, rejection) {
        (Status::Applied | Status::Partial, _) => ApplyState::Applied { commit },
        (Status::Failed, _) => {
            stack.failed(report.problems.iter().map(|problem| Problem::plain(&anyhow::anyhow!("{problem}"))).collect())
        }
        (Status::Declined, Some(Rejection::Blocked(blockers, plan))) => {
            ApplyState::blocked(commit, blockers, Some(*plan))
        }
        (Status::Declined, Some(Rejection::Error(error))) => return Err(error),
        (Status::Declined, Some(Rejection::NotOurs) | None) | (Status::Interrupted, _) => ApplyState::Queued,
    })
}

fn history_entry(
    repo: &RepoName,
    stack: &StackApply,
    mut plan: Plan,
    pending: &[PendingApply],
    status: Status,
    work: &Work,
) -> HistoryEntry {
    mask(&mut plan);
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
        plan,
        status,
        tasks: work.tasks.clone(),
    }
}
