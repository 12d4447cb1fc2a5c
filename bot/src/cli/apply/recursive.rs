//! `apply -r`: one plan of all the stacks, one question, and then each stack's two steps in their order.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use carina_core::apply::{ApplyOptions, ApplyReport, Approver, Status};
use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, PlanOptions, Refresh, uncovered};
use carina_core::state::State;
use carina_lang::Config;
use parking_lot::Mutex;

use super::{SharedArgs, apply_with_progress, conclude, says_yes};
use crate::cli::folder::{self, PlannedFolder};
use crate::cli::workspace::Workspace;
use crate::cli::{Exit, plan_text, terminal};
use crate::masking;
use crate::records::Records;
use crate::repo::StackPath;
use crate::review::order_of;
use crate::stack_order::{Phase, StackOrder, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    NotBegun,
    /// Only deletes are left, so the stacks that read it can go on.
    Built,
    Done,
    /// It has failed, or waits for a stack that has.
    Stopped,
}

struct Member<'a> {
    path: &'a StackPath,
    config: &'a Arc<Config>,
    approver: WithinShown,
    progress: Progress,
}

struct Rollout<'a> {
    top: &'a Workspace,
    records: Records,
    options: ApplyOptions,
    order: StackOrder,
    members: Vec<Member<'a>>,
    /// Each member's state, unless it has been applied since that was read.
    states: BTreeMap<StateLocation, Arc<State>>,
    has_doubts: bool,
}

pub(super) async fn apply(top: &Workspace, args: &SharedArgs) -> anyhow::Result<Exit> {
    let PlannedFolder { configs, review } = folder::plan(top, Refresh::Live).await?;
    folder::show(&review)?;
    if !folder::is_sound(&review) {
        bail!("nothing was applied, because of the errors above");
    }
    if review.has_changes() && !args.auto_approve && !says_yes().await {
        terminal::print("\nCancelled. The plan was not applied.\n")?;
        return Ok(Exit::Success);
    }
    let members = review.planned().filter_map(|(stack, annotated)| {
        let approver =
            WithinShown { shown: Mutex::new(vec![annotated.exact.clone()]), auto_approve: args.auto_approve };
        let (path, config) = configs.get_key_value(&stack.affected.path)?;
        Some(Member { path, config: config.as_ref().ok()?, approver, progress: Progress::NotBegun })
    });
    let rollout = Rollout {
        top,
        records: args.records.open(top),
        options: args.options()?,
        order: order_of(review.stacks.iter().map(|stack| &stack.affected)),
        members: members.collect(),
        states: BTreeMap::new(),
        has_doubts: false,
    };
    rollout.run().await
}

impl Rollout<'_> {
    async fn run(mut self) -> anyhow::Result<Exit> {
        for Step { stack, phase } in self.order.steps() {
            let due = if phase == Phase::Apply { Progress::NotBegun } else { Progress::Built };
            if self.members[stack].progress != due || self.options.interrupt.is_cancelled() {
                continue;
            }
            self.members[stack].progress = self.take(stack, phase).await.unwrap_or_else(|error| {
                terminal::show_error(&error.context(format!("{} is not applied", self.members[stack].path)));
                Progress::Stopped
            });
        }
        let left = self.members.iter().filter(|member| member.progress != Progress::Done);
        let left = Vec::from_iter(left.map(|member| member.path.as_str()));
        if left.is_empty() {
            terminal::print(&format!("\nUp to date: {}.\n", terminal::count(self.members.len(), "stack")))?;
            return Ok(if self.has_doubts { Exit::Attention } else { Exit::Success });
        }
        let left = terminal::inert(&left.join(", "));
        terminal::print(&format!("\nNot finished: {left}. Run it again to go on from here.\n"))?;
        Ok(if self.options.interrupt.is_cancelled() { Exit::Interrupted } else { Exit::Failure })
    }

    async fn take(&mut self, stack: usize, phase: Phase) -> anyhow::Result<Progress> {
        let mut upstreams = self.order.follows(stack).iter().map(|first| &self.members[*first]);
        if let Some(first) = upstreams.find(|first| phase == Phase::Apply && first.progress == Progress::Stopped) {
            bail!("it reads {}, which is not", first.path);
        }
        let plan = self.surroundings(stack).await?;
        let Member { path, config, approver, .. } = &self.members[stack];
        if approver.shown.lock()[0].has_changes() {
            terminal::print("\n")?;
            folder::heading(path, if phase == Phase::Apply { "" } else { " (what was left to delete)" })?;
        }
        self.states.remove(&(&config.backend).into());
        let options = ApplyOptions { plan, rescue_dir: config.dir.clone(), ..self.options.clone() };
        let report = apply_with_progress(self.top, &self.records, Arc::clone(config), options, approver).await?;
        self.has_doubts |= report.status == Status::Partial;
        conclude(&report)?;
        Ok(self.progress_after(&report, stack, phase))
    }

    /// The other stacks' states as they now are, which say what is still in use.
    async fn surroundings(&mut self, stack: usize) -> anyhow::Result<PlanOptions> {
        let mut options = PlanOptions::default();
        for (_, other) in self.members.iter().enumerate().filter(|(position, _)| *position != stack) {
            let location = StateLocation::from(&other.config.backend);
            if !self.states.contains_key(&location) {
                let state = self.top.stack(&other.config.backend).await?.snapshot().with_open_requests();
                self.states.insert(location.clone(), Arc::new(state));
            }
            if other.progress == Progress::Done || !other.approver.shown.lock()[0].has_changes() {
                options.settled_users.insert(location.clone());
            }
            options.users.insert(location.clone(), self.states[&location].clone());
        }
        Ok(options)
    }

    fn progress_after(&self, report: &ApplyReport, stack: usize, phase: Phase) -> Progress {
        // A delete may have failed because a user has it in a way that its state does not show.
        let may_let_go = |user: &usize| self.members[*user].progress == Progress::NotBegun;
        let gets_another_try = !report.put_off.is_empty() || self.order.users(stack).iter().any(may_let_go);
        if report.status <= Status::Partial && report.put_off.is_empty() {
            Progress::Done
        } else if phase == Phase::Apply && report.is_built && report.problems.is_empty() && gets_another_try {
            Progress::Built
        } else {
            report
                .put_off
                .iter()
                .for_each(|one| terminal::warn(&format!("{} is still in use, and stays", one.address)));
            Progress::Stopped
        }
    }
}

/// Lets through what the person has seen, and asks about the rest.
struct WithinShown {
    /// The first is the stack's part of the plan of all.
    shown: Mutex<Vec<Plan>>,
    auto_approve: bool,
}

#[async_trait]
impl Approver for WithinShown {
    async fn approve(&self, plan: &Plan) -> bool {
        if let Some(one) = plan.put_off.iter().find(|one| one.blocks.is_some()) {
            terminal::fail(&format!("{} has to be deleted first, and another stack still uses it", one.address));
            return false;
        }
        if uncovered(plan, &Vec::from_iter(self.shown.lock().iter())).is_empty() {
            return true;
        }
        let mut masked = plan.clone();
        masking::mask(&mut masked);
        terminal::warn("this stack now has changes that the plan above did not show");
        let is_shown = terminal::print(&plan_text::render(&masked, terminal::colour_of(&std::io::stdout()))).is_ok();
        let is_approved = self.auto_approve || is_shown && says_yes().await;
        self.shown.lock().extend(is_approved.then(|| plan.clone()));
        is_approved
    }
}
