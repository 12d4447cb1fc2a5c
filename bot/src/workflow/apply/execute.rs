//! Applies stacks, each after those that it follows, and several at once where they are independent.
//!
//! A stack whose upstream waits is not applied. It is planned against what that upstream would export, so that a person
//! can read both plans and confirm them with one command.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use carina_core::apply::{ApplyOptions, Event, Locking, apply};
use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, PlanOptions};
use carina_core::provider::Connector;
use carina_core::{Error, Stack};
use carina_lang::{Config, Fields};
use futures::FutureExt;
use tokio::sync::mpsc;

use super::approver::GateApprover;
use super::facts::{self, Question};
use super::order::StackApply;
use super::progress::Progress;
use super::queue::{ApplyQueue, finish_pending};
use crate::access::Purpose;
use crate::engine::Engine;
use crate::problem::Problem;
use crate::records::{ApplyState, PendingApply, Work};
use crate::repo::StackPath;
use crate::stack_order::in_dependency_order;
use crate::workflow::context::{DefaultBranch, JobContext};
use crate::workflow::{Interrupted, Runtime};

/// Longer than a dead run's lock lives. The service then tries again; nothing would start the Action again.
const SERVICE_WAITS: Duration = Duration::from_secs(5 * 60);
const ACTION_WAITS: Duration = Duration::from_secs(60 * 60);

/// What became of a stack in this job, for those that follow it.
enum StackResult {
    Applied,
    /// It waits for a person. If it was planned, these would be its exports.
    Waiting(Option<Fields>),
    /// It is still queued: another job has it, or this one could not finish.
    StillQueued(Option<anyhow::Error>),
}

impl From<&ApplyState> for StackResult {
    fn from(state: &ApplyState) -> Self {
        match state {
            ApplyState::Queued => Self::StillQueued(None),
            ApplyState::Applied { .. } => Self::Applied,
            ApplyState::Blocked { .. } | ApplyState::Failed { .. } | ApplyState::Dropped { .. } => {
                Self::Waiting(state.plan_to_confirm().map(Plan::planned_exports))
            }
        }
    }
}

pub(super) async fn apply_stacks(
    ctx: &JobContext<'_>,
    queue: &mut ApplyQueue,
    stacks: Vec<StackApply>,
) -> anyhow::Result<()> {
    let affected: Vec<_> = stacks.iter().map(|stack| stack.affected.clone()).collect();
    let (main, stacks, progress) = (&queue.main, &stacks, &Progress::new(ctx, &stacks));
    let applying = in_dependency_order(&affected, |affected, upstreams| {
        let stack = stacks.iter().find(|stack| stack.affected.location == affected.location);
        let stack = stack.expect("each was taken from one of the stacks");
        async move {
            let result = apply_in_turn(ctx, main, stack, &upstreams, progress).await;
            (stack, result.unwrap_or_else(|error| StackResult::StillQueued(Some(error))))
        }
        .boxed()
    });
    let results = progress.while_running(applying).await;
    if ctx.shutdown.is_cancelled() && results.iter().any(|(_, result)| matches!(result, StackResult::StillQueued(_))) {
        progress.post_interrupted().await;
        return Err(Interrupted.into());
    }
    for (stack, result) in results {
        if let StackResult::StillQueued(Some(error)) = result {
            let error = error.context(format!("{} is not applied yet", stack.affected.path));
            progress.post_error(stack, &error).await;
            queue.defer_error(error);
        }
    }
    Ok(())
}

async fn apply_in_turn(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    stack: &StackApply,
    upstreams: &[Arc<(&StackApply, StackResult)>],
    progress: &Progress<'_>,
) -> anyhow::Result<StackResult> {
    if !stack.pending.iter().any(PendingApply::is_queued) {
        return Ok(StackResult::Waiting(None));
    }
    if ctx.shutdown.is_cancelled() || upstreams.iter().any(|one| matches!(one.1, StackResult::StillQueued(_))) {
        return Ok(StackResult::StillQueued(None));
    }
    let waiting = WaitingUpstreams::of(stack, upstreams);
    let state = if let Some(error) = &main.settings_error {
        finish_untouched(ctx, stack, stack.failed(vec![Problem::plain(&error.clone().into())])).await?
    } else if waiting.paths.is_empty() {
        apply_stack(ctx, main, stack, progress).await?
    } else {
        finish_untouched(ctx, stack, look_ahead(ctx, main, stack, waiting).await?).await?
    };
    Ok(StackResult::from(&state))
}

/// Runs the engine's apply, which asks the [`GateApprover`] under the state's lock.
async fn apply_stack(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    stack: &StackApply,
    progress: &Progress<'_>,
) -> anyhow::Result<ApplyState> {
    let (cloud, config) = match load(ctx.engine, stack).await {
        Ok(loaded) => loaded,
        Err(problems) => return finish_untouched(ctx, stack, stack.failed(problems)).await,
    };
    let (events, mut received) = mpsc::unbounded_channel();
    let approver = GateApprover::new(ctx, main, stack);
    let applying = async {
        let options = ApplyOptions { events: Some(events), ..apply_options(ctx, stack) };
        apply(cloud, config, &options, &approver).await
    };
    let following = async {
        let mut is_recovering = true;
        progress.begin(&stack.affected.path);
        while let Some(event) = received.recv().await {
            match &event {
                Event::Applying { .. } => is_recovering = false,
                Event::Finished(result) if is_recovering => approver.note_recovered(result).await,
                _ => {}
            }
            progress.note(&stack.affected.path, event);
        }
    };
    let (report, ()) = tokio::join!(applying, following);
    match (approver.take_recorded().await, report) {
        (Some(recorded), _) => recorded,
        // The state's bucket does not exist and was not needed, so there was no lock to record under.
        (None, Ok(report)) => approver.record(&report).await,
        (None, Err(Error::Interrupted)) => Ok(ApplyState::Queued),
        (None, Err(error @ Error::Locked { .. })) => Err(error.into()),
        (None, Err(error)) => finish_untouched(ctx, stack, stack.failed(Problem::from_engine(error))).await,
    }
}

fn apply_options(ctx: &JobContext<'_>, stack: &StackApply) -> ApplyOptions {
    let wait = if ctx.runtime == Runtime::Action { ACTION_WAITS } else { SERVICE_WAITS };
    let host = gethostname::gethostname();
    let who = format!("carina-bot@{} for {} at {}", host.to_string_lossy(), ctx.repo, stack.commit.short());
    ApplyOptions {
        plan: PlanOptions { replace: stack.replace(), ..PlanOptions::default() },
        locking: Locking::On { who, wait },
        interrupt: ctx.shutdown.clone(),
        ..ApplyOptions::new("")
    }
}

async fn load(engine: &Engine, stack: &StackApply) -> Result<(Arc<dyn Connector>, Arc<Config>), Vec<Problem>> {
    engine.check_conflict(&stack.affected, &stack.index, Some(Purpose::Apply)).await?;
    let config = engine.load(&stack.index, &stack.affected.path, Purpose::Apply).await?;
    let config = if stack.affected.deleted { Arc::new(config.emptied()) } else { config };
    Ok((engine.cloud(&stack.location, Purpose::Apply)?, config))
}

/// For a stack whose apply was never begun.
async fn finish_untouched(ctx: &JobContext<'_>, stack: &StackApply, state: ApplyState) -> anyhow::Result<ApplyState> {
    finish_pending(ctx, &stack.store, &stack.pending, &state, &Work::default()).await?;
    Ok(state)
}

struct WaitingUpstreams {
    paths: Vec<StackPath>,
    /// What they would export. `None` if one of them has no plan.
    exports: Option<BTreeMap<StateLocation, Fields>>,
}

impl WaitingUpstreams {
    fn of(stack: &StackApply, upstreams: &[Arc<(&StackApply, StackResult)>]) -> Self {
        let waiting = upstreams.iter().filter_map(|one| match &**one {
            (upstream, StackResult::Waiting(exports)) => Some((upstream, exports)),
            _ => None,
        });
        let paths = waiting.clone().map(|(upstream, _)| &upstream.affected.path);
        let exports: Option<_> =
            waiting.map(|(upstream, exports)| Some((upstream.location.clone(), exports.clone()?))).collect();
        Self {
            paths: stack.unreachable_upstream.iter().chain(paths).cloned().collect(),
            exports: exports.filter(|_| stack.unreachable_upstream.is_none()),
        }
    }
}

/// What a stack would do once its upstreams are applied, and what else it would then wait for.
async fn look_ahead(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    stack: &StackApply,
    waiting: WaitingUpstreams,
) -> anyhow::Result<ApplyState> {
    let planning = async {
        let options =
            PlanOptions { replace: stack.replace(), upstream_exports: waiting.exports?, ..PlanOptions::default() };
        let (cloud, config) = load(ctx.engine, stack).await.ok()?;
        Stack::open(cloud, &config.backend, &ctx.engine.catalog).await.ok()?.plan(&config, &options).await.ok()
    };
    let plan = planning.await;
    let question = Question {
        plan: plan.as_ref(),
        is_first_plan: true,
        pending: &stack.pending,
        waiting_upstreams: &waiting.paths,
        hold: None,
    };
    let blockers = facts::ask_gate(ctx, main, stack, question).await?;
    Ok(ApplyState::blocked(stack.commit.clone(), blockers, plan))
}
