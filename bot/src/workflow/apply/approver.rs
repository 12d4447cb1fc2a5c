//! Answers the engine when it asks, under the state's lock, whether a fresh plan may be applied. It asks the gate, and
//! takes or releases the stack's hold. When the apply ends, it has `outcome` record that under the same lock.
//!
//! Two jobs can get the same merge. The second waits for the lock, reads the pending applies again, finds none queued
//! and does nothing. So a merge is applied once.

use async_trait::async_trait;
use carina_core::apply::{ApplyReport, Approver, TaskResult};
use carina_core::plan::{Change, Plan};
use tokio::sync::Mutex;

use super::facts::{self, Question};
use super::inspector::Inspector;
use super::order::StackApply;
use super::outcome::{Attempt, Ending, Rejection, record_outcome};
use super::queue::{reread_pending, update_pending};
use super::surroundings::{Objections, Surroundings};
use crate::event::EventKind;
use crate::gate::Spending;
use crate::records::{PendingApply, StackStatus};
use crate::repo::StackPath;
use crate::workflow::context::{DefaultBranch, JobContext};

pub(super) struct GateApprover<'a> {
    ctx: &'a JobContext<'a>,
    main: &'a DefaultBranch,
    stack: &'a StackApply,
    around: &'a Surroundings<'a>,
    waiting_predecessors: &'a [StackPath],
    inspector: Inspector<'a>,
    state: Mutex<ApproverState>,
}

/// The parts of an [`Attempt`] as they come in.
#[derive(Default)]
struct ApproverState {
    approved: Option<(Plan, Vec<PendingApply>)>,
    recovered: Vec<TaskResult>,
    rejection: Option<Rejection>,
    recorded: Option<anyhow::Result<Ending>>,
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

    async fn approve_request(&self, change: &Change) -> Result<(), String> {
        self.inspector.inspect_request(change).await
    }

    async fn finished(&self, report: &ApplyReport) {
        let recorded = self.record(report).await;
        self.state.lock().await.recorded = Some(recorded);
    }
}

impl<'a> GateApprover<'a> {
    pub fn new(
        ctx: &'a JobContext<'a>,
        main: &'a DefaultBranch,
        stack: &'a StackApply,
        around: &'a Surroundings<'a>,
        waiting_predecessors: &'a [StackPath],
        inspector: Inspector<'a>,
    ) -> Self {
        Self { ctx, main, stack, around, waiting_predecessors, inspector, state: Mutex::default() }
    }

    pub async fn note_recovered(&self, result: &TaskResult) {
        self.state.lock().await.recovered.push(result.clone());
    }

    /// What [`Approver::finished`] recorded, if the apply got that far.
    pub async fn take_recorded(&self) -> Option<anyhow::Result<Ending>> {
        self.state.lock().await.recorded.take()
    }

    /// Gives the pending applies as they now are, if the plan may be applied.
    async fn consider(&self, plan: &Plan) -> anyhow::Result<Result<Vec<PendingApply>, Rejection>> {
        let Self { ctx, main, stack, around, .. } = *self;
        let mut pending = reread_pending(ctx, stack).await?;
        pending.retain(|one| !one.is_finished());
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
            // Their comments name the hold, and an apply with nothing left to do would not have them planned again.
            for pull in stack.store.pulls_that_plan(ctx.repo, std::slice::from_ref(&stack.location)).await? {
                ctx.follow_with(EventKind::PlanOutdated { pull });
            }
        }

        if let Some((user, error)) = around.unread_user(plan) {
            return Ok(Err(Rejection::UnreadUser(user.clone(), error.clone())));
        }
        let Objections { conflicts, awaited } = around.objections(&stack.affected.path, plan).await;
        let is_first_plan = self.state.lock().await.approved.is_none();
        let landed = facts::landed_beneath(ctx, stack).await?;
        let question = Question {
            landed: &landed,
            plan: Some(plan),
            is_first_plan,
            pending: &pending,
            waiting_upstreams: &awaited,
            conflicts: &conflicts,
            findings: &self.inspector.inspect(plan, &[landed.as_slice(), &pending].concat()).await,
            waiting_predecessors: self.waiting_predecessors,
            hold: status.hold.as_ref().filter(|_| !has_own_hold),
        };
        let blockers = facts::ask_gate(ctx, main, stack, question).await?;
        if !blockers.is_empty() {
            return Ok(Err(Rejection::Blocked(blockers, Box::new(plan.clone()))));
        }
        if plan.has_changes() {
            if is_first_plan {
                self.spend_what_is_past(plan, &pending).await?;
            }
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

    /// An earlier apply may have died before it could record what it had used up, and so may this one.
    async fn spend_what_is_past(&self, plan: &Plan, pending: &[PendingApply]) -> anyhow::Result<()> {
        let spending = Spending::new(plan, &[]);
        let mut outdated = pending.to_vec();
        outdated.retain_mut(|one| one.spend(&spending));
        update_pending(self.ctx, &self.stack.store, &outdated, |one| _ = one.spend(&spending)).await
    }

    /// Whether a newer commit of the default branch has been applied than the one that this job has.
    async fn is_overtaken(&self, status: &StackStatus) -> anyhow::Result<bool> {
        let Some(begun) = &status.begun else { return Ok(false) };
        Ok(!self.ctx.git.contains(&self.main.tip, begun).await? && !self.ctx.is_still_tip(self.main).await?)
    }

    pub async fn record(&self, report: &ApplyReport) -> anyhow::Result<Ending> {
        let ApproverState { approved, recovered, rejection, .. } = std::mem::take(&mut *self.state.lock().await);
        let attempt = Attempt { report, approved, recovered, rejection, tally: self.inspector.take_tally() };
        record_outcome(self.ctx, self.stack, self.around, attempt).await
    }

    async fn update_status(&self, change: impl Fn(&mut StackStatus)) -> anyhow::Result<()> {
        Ok(self.stack.store.update_status(&self.stack.location, change).await?)
    }
}
