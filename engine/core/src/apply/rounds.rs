//! An apply from start to end. Most need one round. Another follows when the first has made a loop's
//! size known, or has freed a name that a replacement is to take back.

use std::path::PathBuf;
use std::sync::Arc;

use carina_lang::{Address, Code, Config, Diagnostic, Diagnostics, Reason, Severity};
use futures::future::join_all;

use super::executor::execute;
use super::jobs::Jobs;
use super::recover::recover;
use super::request::Stop;
use super::state_only::{awaited_by_exports, closing_entries, exports, opening_entries};
use super::{ApplyOptions, ApplyReport, Approver, Operation, Outcome, Status, TaskResult};
use crate::error::{Error, chain};
use crate::plan::{Action, Change, DeleteReason, Goal, Plan, PlanOptions, Refresh, ReplaceOrder, uncovered, waits_for};
use crate::planner::ExecutablePlan;
use crate::stack::{Connected, Stack};
use crate::state::journal::Entry;
use crate::state::writer::StateWriter;
use crate::state::{State, format};

pub(super) struct Rounds<'a> {
    pub config: &'a Arc<Config>,
    pub options: &'a ApplyOptions,
    pub approver: &'a dyn Approver,
    pub stop: &'a Stop,
    pub approved: Vec<Plan>,
}

impl Rounds<'_> {
    pub async fn run(&mut self, stack: &mut Stack, writer: &StateWriter) -> Result<ApplyReport, Error> {
        let mut report = ApplyReport::empty(Status::Applied);
        let outcome = self.converge(stack, writer, &mut report).await;
        let is_begun = !report.results.is_empty();
        match (outcome, writer.save().await) {
            (Err(error), _) if !is_begun => return Err(error),
            (outcome, saved) => {
                match outcome {
                    Err(Error::Interrupted) => report.worsen(Status::Interrupted),
                    Err(Error::Config(found)) => {
                        let errors = found.0.iter().filter(|found| found.severity == Severity::Error);
                        errors.for_each(|error| report.fail(error.to_string()));
                    }
                    Err(error) if error.may_pass() => report.fail_for_now(chain(&error)),
                    Err(error) => report.fail(chain(&error)),
                    Ok(()) => {}
                }
                if let Err(error) = saved {
                    report.has_lasting_failure |= !error.may_pass();
                    report.fail_for_now(format!("{}. {}", chain(&error), self.rescue(writer.state())));
                }
            }
        }
        report.exports = writer.with_state(|state| state.exports.clone());
        self.approver.finished(&report).await;
        Ok(report)
    }

    async fn converge(
        &mut self,
        stack: &mut Stack,
        writer: &StateWriter,
        report: &mut ApplyReport,
    ) -> Result<(), Error> {
        recover(stack, writer, self.config, self.options, self.stop).await?;
        let mut plan_options = self.plan_options();
        let mut was_pending = None;
        loop {
            report.is_built = false;
            stack.snapshot.state = writer.state();
            stack.snapshot.intents = writer.intents();
            stack.observations.0.clear();
            let (executable, connected) = self.prepare(stack, &plan_options).await?;
            let pending = what_is_pending(&executable);
            if !pending.is_empty() && was_pending.as_ref() == Some(&pending) {
                report.fail(format!("{} could not be finished in this apply", pending.join(", ")));
                return Ok(());
            }
            if !self.approve(&executable.plan).await? {
                report.worsen(Status::Declined);
                return Ok(());
            }
            self.carry_out(&executable, &connected, stack, writer, report).await?;
            if pending.is_empty() || report.status > Status::Partial {
                return Ok(());
            }
            was_pending = Some(pending);
            plan_options.replace.clear();
        }
    }

    pub fn plan_options(&self) -> PlanOptions {
        PlanOptions { refresh: Refresh::Live, ..self.options.plan.clone() }
    }

    pub async fn prepare(
        &self,
        stack: &mut Stack,
        options: &PlanOptions,
    ) -> Result<(ExecutablePlan, Connected), Error> {
        let preparing = self.stop.starting.run_until_cancelled(stack.prepare(self.config, options));
        let (executable, connected) = preparing.await.ok_or(Error::Interrupted)??;
        check_fillable(&executable)?;
        Ok((executable, connected))
    }

    pub async fn approve(&mut self, plan: &Plan) -> Result<bool, Error> {
        if !self.approved.is_empty() && uncovered(plan, &self.approved.iter().collect::<Vec<_>>()).is_empty() {
            return Ok(true);
        }
        let is_approved =
            self.stop.starting.run_until_cancelled(self.approver.approve(plan)).await.ok_or(Error::Interrupted)?;
        if is_approved {
            self.approved.push(plan.clone());
        }
        Ok(is_approved)
    }

    async fn carry_out(
        &self,
        executable: &ExecutablePlan,
        connected: &Connected,
        stack: &Stack,
        writer: &StateWriter,
        report: &mut ApplyReport,
    ) -> Result<(), Error> {
        if let Some(trouble) = writer.trouble().await {
            return Err(stack.store.unsettled(trouble));
        }
        writer.record(opening_entries(executable, &stack.snapshot.state, &stack.digests));
        if !executable.plan.changes.is_empty() {
            writer.claim().await?;
        }
        let jobs =
            Jobs::new(executable, &connected.clouds, writer, &stack.digests, self.stop, self.options, self.approver);
        let results = execute(&jobs, self.options).await;
        for result in &results {
            report.worsen(match result.outcome {
                Outcome::Done => Status::Applied,
                Outcome::Partial { .. } => Status::Partial,
                _ if self.stop.starting.is_cancelled() => Status::Interrupted,
                _ => Status::Failed,
            });
            report.has_lasting_failure |=
                matches!(result.outcome, Outcome::Failed { .. }) && !jobs.failure_may_pass(&result.task.address);
        }
        // A delete may have failed because a reader still has the old exports, and it needs the new ones to let go.
        let is_done = |result: &TaskResult| matches!(result.outcome, Outcome::Done | Outcome::Partial { .. });
        let is_built = results.iter().all(|result| is_done(result) || result.task.operation == Operation::Delete)
            && executable.plan.loops.is_empty()
            && executable.plan.put_off.iter().all(|one| one.blocks.is_none());
        if is_built {
            writer.record(writer.with_state(|state| closing_entries(executable, state)));
        }
        report.put_off.clone_from(&executable.plan.put_off);
        report.results.extend(results);
        if let Some(trouble) = writer.trouble().await {
            report.fail_for_now(trouble);
        }

        let saved = writer.with_state(|state| state.exports.clone());
        let is_complete = report.status <= Status::Partial && is_built;
        if is_built && executable.goal == Goal::Converge {
            // A later resource can fill in an earlier one's output, as a `VpcCidrBlock` does its VPC's ranges.
            let awaited = awaited_by_exports(executable, &|id| jobs.actual(id));
            join_all(awaited.into_iter().map(|id| jobs.read_again(id))).await;
        }
        let (exports, unresolved) = match executable.goal {
            Goal::Converge if is_built => exports(executable, &|id| jobs.actual(id), &saved),
            Goal::Destroy | Goal::ForceDestroy if is_complete => Default::default(),
            _ => return Ok(()),
        };
        report.is_built = unresolved.is_empty();
        writer.record((exports != saved).then_some(Entry::Exports { exports }));
        if is_complete && !unresolved.is_empty() {
            report.fail(format!(
                "all exports keep their old values, since these have none yet: {}",
                unresolved.join(", ")
            ));
        }
        Ok(())
    }

    /// Keeps a state that could not be saved, and says how to put it back.
    fn rescue(&self, mut state: State) -> String {
        state.serial = state.serial.saturating_add(1);
        let path: PathBuf = self.options.rescue_dir.join(format!("carina.unsaved-{}.state.json", crate::random_hex(8)));
        let journal = "Each request was journalled before it was sent, so the next apply finds what was done";
        match std::fs::create_dir_all(&self.options.rescue_dir)
            .and_then(|()| std::fs::write(&path, format::encode(&state)))
        {
            Ok(()) => format!(
                "{journal}. The result is also in {0}: to save it now, run `carina-bot state push {0} {1}`",
                path.display(),
                self.config.dir.display()
            ),
            Err(error) => format!("Keeping it in {} failed too: {error}. {journal}", path.display()),
        }
    }
}

/// What needs another round.
fn what_is_pending(executable: &ExecutablePlan) -> Vec<String> {
    let plan = &executable.plan;
    // The old object that an earlier apply left has the name, and its successor takes it once that is deleted.
    let waits_for_name = |address: &Address| {
        let (Some(row), Some(ty)) =
            (executable.matching.state.rows.get(address), executable.config.loader.catalog.get(&address.ty))
        else {
            return false;
        };
        !ty.immutable && row.name_overrides.keys().any(|attribute| !ty.create_only.has_attribute(attribute))
    };
    let frees_name = |change: &&Change| match &change.action {
        Action::Replace { order: ReplaceOrder::CreateFirst { temporary_name: Some(name) }, .. } => name.renamed_back,
        Action::Delete { reason: DeleteReason::Deposed } => waits_for_name(&change.address),
        _ => false,
    };
    let is_put_off = |change: &&Change| plan.put_off.iter().any(|one| one.address == change.address);
    let renames = plan.changes.iter().filter(frees_name).filter(|change| !is_put_off(change));
    let loops = plan.loops.iter().map(|pending| format!("the loop {} over {}", pending.name, pending.collection));
    loops.chain(renames.map(|change| format!("renaming {}", change.address))).collect()
}

/// Refuses a plan with Unknowns that somebody else has to fill in first.
fn check_fillable(executable: &ExecutablePlan) -> Result<(), Diagnostics> {
    let plan = &executable.plan;
    let in_changes = plan.changes.iter().flat_map(|change| change.unknowns());
    let in_exports =
        plan.exports.values().filter_map(|export| export.after.as_ref()).flat_map(|after| after.unknowns());
    let unknowns = in_changes
        .chain(in_exports)
        .map(|(_, unknown)| unknown)
        .chain(plan.loops.iter().map(|pending| &pending.unknown));
    let reasons: std::collections::BTreeSet<&Reason> = unknowns.flat_map(|unknown| unknown.reasons()).collect();
    let refusal = |reason: &Reason| {
        let error = Diagnostic::error(
            Code("not-known"),
            format!("{} is not known, so this cannot be applied", waits_for(reason)?),
        );
        match reason {
            Reason::UpstreamRef { binding, .. } => {
                let span = executable
                    .config
                    .upstreams
                    .iter()
                    .find(|upstream| upstream.binding == *binding)
                    .map(|upstream| upstream.span.clone());
                let mut error = error.help("apply that stack first");
                error.span = span;
                Some(error)
            }
            Reason::Withheld { .. } => Some(error.help("this run has no way to read it")),
            _ => None,
        }
    };
    let errors: Vec<Diagnostic> = reasons.into_iter().filter_map(refusal).collect();
    if errors.is_empty() { Ok(()) } else { Err(Diagnostics(errors)) }
}
