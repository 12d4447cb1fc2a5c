//! The bot's part in one stack's apply, all of it under the state's lock: it asks the gate about the fresh plan, and
//! afterwards writes the history entry and the records' new states.
//!
//! Two jobs can get the same merge. The second waits for the lock, reads the pending applies again, finds none queued
//! and does nothing. So a merge is applied once.

use async_trait::async_trait;
use carina_core::apply::{ApplyReport, Approver, Status, TaskResult};
use carina_core::plan::Plan;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::facts::{self, Question};
use super::order::StackApply;
use super::queue::finish_pending;
use crate::event::EventKind;
use crate::gate::Blocker;
use crate::masking::mask;
use crate::problem::Problem;
use crate::records::{ApplyState, HistoryEntry, PendingApply, StackStatus, Work};
use crate::workflow::context::{DefaultBranch, JobContext};

pub(super) struct GateApprover<'a> {
    ctx: &'a JobContext<'a>,
    main: &'a DefaultBranch,
    stack: &'a StackApply,
    state: Mutex<ApproverState>,
}

#[derive(Default)]
struct ApproverState {
    /// The first plan that was let through, and the pending applies as they then were.
    approved: Option<(Plan, Vec<PendingApply>)>,
    /// The requests that an interrupted apply had left open.
    recovered: Vec<TaskResult>,
    rejection: Option<Rejection>,
    recorded: Option<anyhow::Result<ApplyState>>,
}

enum Rejection {
    Blocked(Vec<Blocker>, Box<Plan>),
    /// Another job has dealt with it, or will.
    NotOurs,
    Error(anyhow::Error),
}

#[async_trait]
impl Approver for GateApprover<'_> {
    async fn approve(&self, plan: &Plan) -> bool {
        let answer = self.consider(plan).await.unwrap_or_else(|error| Err(Rejection::Error(error)));
        let mut state = self.state.lock().await;
        match answer {
            Ok(pending) => {
                state.approved.get_or_insert((plan.clone(), pending));
            }
            Err(rejection) => state.rejection = Some(rejection),
        }
        state.rejection.is_none()
    }

    async fn finished(&self, report: &ApplyReport) {
        let recorded = self.record(report).await;
        self.state.lock().await.recorded = Some(recorded);
    }
}

impl<'a> GateApprover<'a> {
    pub fn new(ctx: &'a JobContext<'a>, main: &'a DefaultBranch, stack: &'a StackApply) -> Self {
        Self { ctx, main, stack, state: Mutex::default() }
    }

    pub async fn note_recovered(&self, result: &TaskResult) {
        self.state.lock().await.recovered.push(result.clone());
    }

    /// What [`Approver::finished`] recorded, if the apply got that far.
    pub async fn take_recorded(&self) -> Option<anyhow::Result<ApplyState>> {
        self.state.lock().await.recorded.take()
    }

    /// Gives the pending applies as they now are, if the plan may be applied.
    async fn consider(&self, plan: &Plan) -> anyhow::Result<Result<Vec<PendingApply>, Rejection>> {
        let Self { ctx, main, stack, .. } = *self;
        let mut pending = Vec::new();
        for PendingApply { trigger, location, .. } in &stack.pending {
            pending
                .extend(stack.store.pending_apply(ctx.repo, trigger, location).await?.filter(|one| !one.is_finished()));
        }
        if !pending.iter().any(PendingApply::is_queued) {
            return Ok(Err(Rejection::NotOurs));
        }
        let status = stack.store.status(&stack.location).await?;
        if self.is_overtaken(&status).await? {
            ctx.follow_with(EventKind::BranchMoved { push: None });
            return Ok(Err(Rejection::NotOurs));
        }
        let has_own_hold = pending.iter().filter_map(|one| one.trigger.pull()).any(|n| status.is_held_by(ctx.repo, n));
        if has_own_hold && stack.open_pull().is_none() {
            // From here on no commit that lacks the holder's merge is applied, so the hold has done its work.
            self.update_status(|status| {
                status.begin(&main.tip);
                status.release_hold();
            })
            .await?;
        }

        let question = Question {
            plan: Some(plan),
            is_first_plan: self.state.lock().await.approved.is_none(),
            pending: &pending,
            waiting_upstreams: &[],
            hold: status.hold.as_ref().filter(|_| !has_own_hold),
        };
        let blockers = facts::ask_gate(ctx, main, stack, question).await?;
        if !blockers.is_empty() {
            return Ok(Err(Rejection::Blocked(blockers, Box::new(plan.clone()))));
        }
        if plan.has_changes() {
            self.update_status(|status| {
                status.begin(&main.tip);
                if let Some(pull) = stack.open_pull() {
                    status.take_hold(ctx.repo, pull);
                }
            })
            .await?;
        }
        Ok(Ok(pending))
    }

    /// Whether a newer commit of the default branch has been applied than the one that this job has.
    async fn is_overtaken(&self, status: &StackStatus) -> anyhow::Result<bool> {
        let Some(begun) = &status.begun else { return Ok(false) };
        Ok(!self.ctx.git.contains(&self.main.tip, begun).await? && !self.ctx.is_still_tip(self.main).await?)
    }

    /// Writes the history entry, the stack's status and the pending applies' new state, in that order. The last is what
    /// ends the work, so a job that dies before it is done again.
    pub async fn record(&self, report: &ApplyReport) -> anyhow::Result<ApplyState> {
        let Self { ctx, stack, .. } = *self;
        let ApproverState { approved, recovered, rejection, .. } = std::mem::take(&mut *self.state.lock().await);
        let authorized = stack.pending.iter().flat_map(|one| &one.authorizations).map(|one| &one.plan);
        let plans = Vec::from_iter(approved.iter().map(|(plan, _)| plan).chain(authorized));
        let work = Work::of(&recovered, report, &plans);
        let state = state_after(stack, report, rejection);

        if let Some((plan, pending)) = approved.filter(|(plan, _)| plan.has_changes() || !work.tasks.is_empty()) {
            stack.store.add_history(&self.history_entry(plan, &pending, report.status, &work)).await?;
        }
        if let Some(pull) = stack.open_pull() {
            self.update_status(|status| status.note_created(ctx.repo, pull, work.created())).await?;
        } else if let Ok(ApplyState::Applied { commit }) = &state {
            self.update_status(|status| status.mark_applied(commit)).await?;
        }
        finish_pending(ctx, &stack.store, &stack.pending, state.as_ref().unwrap_or(&ApplyState::Queued), &work).await?;
        state
    }

    async fn update_status(&self, change: impl Fn(&mut StackStatus)) -> anyhow::Result<()> {
        Ok(self.stack.store.update_status(&self.stack.location, change).await?)
    }

    fn history_entry(&self, mut plan: Plan, pending: &[PendingApply], status: Status, work: &Work) -> HistoryEntry {
        mask(&mut plan);
        let authorizations = || pending.iter().flat_map(|one| &one.authorizations);
        HistoryEntry {
            at: Timestamp::now(),
            repo: self.ctx.repo.clone(),
            path: self.stack.affected.path.clone(),
            commit: self.stack.commit.clone(),
            pulls: pending.iter().filter_map(|one| one.trigger.pull()).collect(),
            before_merge: self.stack.open_pull().is_some(),
            appliers: authorizations().flat_map(|one| one.appliers.clone()).collect(),
            approvers: authorizations().flat_map(|one| one.approvers.clone()).collect(),
            plan,
            status,
            tasks: work.tasks.clone(),
        }
    }
}

/// An error is one that kept the gate from being asked. The stack then stays queued.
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
