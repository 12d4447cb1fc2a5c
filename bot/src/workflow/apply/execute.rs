//! Takes each stack of a rollout through its two steps, and several at once where they are independent.
//!
//! A stack whose upstream waits is not applied. It is planned against what that upstream would export, so that a person
//! can read both plans and confirm them with one command. It goes on by itself once that upstream is applied.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use carina_core::apply::{ApplyOptions, Event, Locking, apply};
use carina_core::plan::PlanOptions;
use carina_core::provider::Connector;
use carina_core::{Error, Stack};
use carina_lang::{Config, Fields};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::approver::GateApprover;
use super::facts::{self, Question};
use super::inspector::Inspector;
use super::notes::{note_ending, note_progress};
use super::order::{Rollout, StackApply};
use super::outcome::Ending;
use super::progress::Progress;
use super::queue::{ApplyQueue, finish_untouched, reread_pending, update_pending};
use super::standing::{Standing, Standings};
use super::surroundings::Surroundings;
use crate::access::Purpose;
use crate::engine::Engine;
use crate::gate::Blocker;
use crate::neighbours::Neighbours;
use crate::problem::Problem;
use crate::records::{ApplyState, PendingApply};
use crate::render::Retry;
use crate::repo::{FreezePeriod, StackPath};
use crate::stack_order::{Phase, Step};
use crate::status::BOT_LOCK_HOLDER;
use crate::workflow::context::{DefaultBranch, JobContext};
use crate::workflow::{Interrupted, Runtime};

/// Longer than a dead run's lock lives. The service then tries again; nothing would start the Action again.
const SERVICE_WAITS: Duration = Duration::from_secs(5 * 60);
const ACTION_WAITS: Duration = Duration::from_secs(60 * 60);

struct Execution<'a> {
    ctx: &'a JobContext<'a>,
    main: &'a DefaultBranch,
    rollout: &'a Rollout,
    neighbours: Neighbours<'a>,
    progress: Progress<'a>,
    standings: Mutex<Standings<'a>>,
    errors: Mutex<Vec<(&'a StackApply, anyhow::Error)>>,
}

pub(super) async fn apply_stacks(ctx: &JobContext<'_>, queue: &mut ApplyQueue, rollout: Rollout) -> anyhow::Result<()> {
    let deleted = rollout.applies().filter(|stack| stack.affected.deleted);
    let execution = Execution {
        ctx,
        main: &queue.main,
        rollout: &rollout,
        neighbours: Neighbours::new(ctx.engine, &rollout.index, deleted.map(|one| (&one.affected.path, &*one.index))),
        progress: Progress::new(ctx, rollout.applies()),
        standings: Mutex::new(Standings::new(&rollout)),
        errors: Mutex::default(),
    };
    execution.progress.while_running(rollout.order.run(|step| execution.take(step).boxed())).await;
    let Execution { progress, standings, errors, .. } = execution;
    if ctx.shutdown.is_cancelled() && standings.into_inner().has_queued(0..rollout.members.len()) {
        progress.post_interrupted().await;
        return Err(Interrupted.into());
    }
    let mut deferred = Vec::new();
    for (stack, error) in errors.into_inner() {
        let error = error.context(format!("{} is not applied yet", stack.affected.path));
        progress.post_error(stack, &error).await;
        deferred.push(error);
    }
    deferred.into_iter().for_each(|error| queue.defer_error(error));
    Ok(())
}

impl Execution<'_> {
    async fn take(&self, Step { stack: position, phase }: Step) {
        let Some(stack) = self.rollout.members[position].apply() else { return };
        let taken = match phase {
            Phase::Apply => self.begin(position, stack).await,
            Phase::CleanUp => self.clean_up(position, stack).await,
        };
        let standing = taken.unwrap_or_else(|error| {
            self.errors.lock().push((stack, error));
            Some(Standing::Queued)
        });
        if let Some(standing) = standing {
            self.standings.lock().set(position, standing);
        }
    }

    /// `None` if the stack stays as it stands.
    async fn begin(&self, position: usize, stack: &StackApply) -> anyhow::Result<Option<Standing>> {
        let (resumed, waiting) = {
            let (standings, freezes) = (self.standings.lock(), self.freezes(stack));
            let resumed = Vec::from_iter(
                stack.pending.iter().filter(|one| standings.can_go_on(position, one, &freezes)).cloned(),
            );
            let is_due = *standings.of(position) == Standing::Queued || !resumed.is_empty();
            if !is_due || self.ctx.shutdown.is_cancelled() || standings.is_behind_queued(position) {
                return Ok(None);
            }
            (resumed, standings.waiting_before(position))
        };
        self.resume(stack, &resumed).await?;
        let state = if let Some(error) = &self.main.settings_error {
            stack.failed(vec![Problem::plain(&error.clone().into())])
        } else if let Some(damaged) = &stack.damaged {
            stack.failed(vec![Problem::plain(&damaged.clone().into())])
        } else if waiting.is_empty() {
            return self.attempt(position, stack, Phase::Apply).await.map(Some);
        } else {
            self.look_ahead(position, stack, waiting).await?
        };
        finish_untouched(self.ctx, &stack.store, &stack.pending, &state).await?;
        Ok(Some(Standing::of([&state].into_iter())))
    }

    /// Those that are in force. The job's result says when the first ends.
    fn freezes(&self, stack: &StackApply) -> Vec<FreezePeriod> {
        let freezes = stack.freezes((self.ctx.clock)());
        let mut handled = self.ctx.handled();
        handled.thaws_at = freezes.iter().map(|period| period.until).chain(handled.thaws_at).min();
        freezes
    }

    async fn clean_up(&self, position: usize, stack: &StackApply) -> anyhow::Result<Option<Standing>> {
        let is_resumed = {
            let standings = self.standings.lock();
            let must_wait =
                || self.ctx.shutdown.is_cancelled() || standings.has_queued(self.rollout.order.users(position));
            match standings.of(position) {
                Standing::Built if must_wait() => return Ok(Some(Standing::Queued)),
                // Earlier changes that have put deletes off must hear how those end, also if they fail.
                Standing::Built => standings.can_clean_up(stack),
                Standing::Resting if !stack.has_queued() && standings.can_clean_up(stack) && !must_wait() => true,
                _ => return Ok(None),
            }
        };
        if is_resumed {
            self.resume(stack, &stack.pending).await?;
        }
        self.attempt(position, stack, Phase::CleanUp).await.map(Some)
    }

    async fn resume(&self, stack: &StackApply, pending: &[PendingApply]) -> anyhow::Result<()> {
        // Another job may have resumed it meanwhile, and be done.
        let resume = |one: &mut PendingApply| {
            if one.state.blockers().iter().any(Blocker::lifts_by_itself)
                || matches!(one.state, ApplyState::PutOff { .. })
            {
                one.resume(self.ctx.id);
            }
        };
        update_pending(self.ctx, &stack.store, pending, resume).await
    }

    async fn attempt(&self, position: usize, stack: &StackApply, phase: Phase) -> anyhow::Result<Standing> {
        let (users, unsettled, predecessors) = {
            let mut standings = self.standings.lock();
            standings.note_tried(position);
            (standings.users(position), standings.unsettled(), standings.waiting_predecessors(position))
        };
        let around = Surroundings::read(&stack.affected.path, phase, &self.neighbours, users, unsettled).await;
        let ending = self.apply_stack(stack, &around, &predecessors).await;
        self.neighbours.forget(&stack.affected.path);
        let ending = ending?;
        note_ending(self.ctx, stack, &ending).await;
        Ok(match ending {
            Ending::Built => Standing::Built,
            Ending::Recorded(state) => Standing::of([&state].into_iter()),
            Ending::NotOurs => Standing::of(reread_pending(self.ctx, stack).await?.iter().map(|one| &one.state)),
        })
    }

    /// Runs the engine's apply, which asks the [`GateApprover`] under the state's lock.
    async fn apply_stack(
        &self,
        stack: &StackApply,
        around: &Surroundings<'_>,
        waiting_predecessors: &[StackPath],
    ) -> anyhow::Result<Ending> {
        let Self { ctx, main, progress, .. } = self;
        let fail = async |problems| {
            let state = stack.failed(problems);
            finish_untouched(ctx, &stack.store, &stack.pending, &state).await.map(|()| Ending::Recorded(state))
        };
        let (cloud, config) = match load(ctx.engine, stack).await {
            Ok(loaded) => loaded,
            Err(problems) => {
                // A file that git could not give is no mistake of the stack's, and the next try may get it.
                stack.index.tree.check_intact()?;
                return fail(problems).await;
            }
        };
        let (events, mut received) = mpsc::unbounded_channel();
        let inspector = Inspector::new(ctx.engine, stack, config.clone());
        let approver = GateApprover::new(ctx, main, stack, around, waiting_predecessors, inspector);
        let ended = CancellationToken::new();
        let applying = async {
            let _end = ended.drop_guard_ref();
            let options = ApplyOptions { events: Some(events), ..apply_options(ctx, stack, around) };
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
        let noting = note_progress(ctx, stack, || progress.activity(&stack.affected.path), &ended);
        let (report, (), ()) = tokio::join!(applying, following, noting);
        ctx.note_apply();
        match (approver.take_recorded().await, report) {
            (Some(recorded), _) => recorded,
            // The state's bucket does not exist and was not needed, so there was no lock to record under.
            (None, Ok(report)) => approver.record(&report).await,
            (None, Err(Error::Interrupted)) => Ok(Ending::Recorded(ApplyState::Queued)),
            (None, Err(error @ Error::Locked { .. })) => Err(error.into()),
            (None, Err(error)) if error.may_pass() && ctx.retry != Retry::ByHand => Err(error.into()),
            (None, Err(error)) => fail(Problem::from_engine(error)).await,
        }
    }

    /// What a stack would do once those that it follows are applied, and what else it would then wait for.
    async fn look_ahead(
        &self,
        position: usize,
        stack: &StackApply,
        waiting: Vec<(usize, Option<Fields>)>,
    ) -> anyhow::Result<ApplyState> {
        let Self { ctx, main, rollout, .. } = self;
        let paths = Vec::from_iter(waiting.iter().map(|(first, _)| rollout.members[*first].path.clone()));
        let exported =
            |(first, exports): (usize, Option<_>)| Some((rollout.members[first].apply()?.location.clone(), exports?));
        let exports: Option<BTreeMap<_, _>> = waiting.into_iter().map(exported).collect();
        let planning = async {
            let options =
                PlanOptions { replace: stack.replace(), upstream_exports: exports?, ..PlanOptions::default() };
            let (cloud, config) = load(ctx.engine, stack).await.ok()?;
            let mut opened = Stack::open(cloud, &config.backend, &ctx.engine.catalog).await.ok()?;
            Some((opened.plan(&config, &options).await.ok()?, config))
        };
        let (plan, config) = planning.await.unzip();
        let (landed, mut findings) = (facts::landed_beneath(ctx, stack).await?, Vec::new());
        if let Some((plan, config)) = plan.as_ref().zip(config) {
            let pending = [landed.as_slice(), &stack.pending].concat();
            findings = Inspector::new(ctx.engine, stack, config).inspect(plan, &pending).await;
        }
        let waiting_predecessors = &self.standings.lock().waiting_predecessors(position);
        let question = Question {
            landed: &landed,
            findings: &findings,
            waiting_predecessors,
            plan: plan.as_ref(),
            is_first_plan: true,
            pending: &stack.pending,
            waiting_upstreams: &paths,
            conflicts: &[],
            hold: None,
        };
        let blockers = facts::ask_gate(ctx, main, stack, question).await?;
        Ok(ApplyState::blocked(stack.commit.clone(), blockers, plan))
    }
}

fn apply_options(ctx: &JobContext<'_>, stack: &StackApply, around: &Surroundings) -> ApplyOptions {
    let wait = if ctx.runtime == Runtime::Action { ACTION_WAITS } else { SERVICE_WAITS };
    let host = gethostname::gethostname();
    let who = format!("{BOT_LOCK_HOLDER}{} for {} at {}", host.to_string_lossy(), ctx.repo, stack.commit.short());
    ApplyOptions {
        plan: PlanOptions { replace: stack.replace(), ..around.plan_options() },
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
