//! Applies the runs that are due, stack by stack and in dependency order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_core::plan::ReplaceRequest;
use carina_lang::Fields;
use futures::FutureExt;

use super::Interrupted;
use super::docket::Docket;
use super::progress::Progress;
use super::turn::{Filed, Trunk, Turn, location_of, state_of};
use crate::records::{Ending, Obstacle, Outcome, Reply, Run, Shelf, Work};
use crate::repo::{ObjectId, Settings, StackPath, Survey, Target, affected};
use crate::review::{Access, Problem, in_dependency_order};

/// One stack with all that waits to be applied to it.
pub(super) struct Errand {
    pub target: Target,
    pub location: StateLocation,
    /// Has the stack's files. For a deleted stack, it is from before the deletion.
    pub survey: Arc<Survey>,
    /// What is applied: the default branch's tip, or an open pull request's head.
    pub commit: ObjectId,
    pub shelf: Shelf,
    /// Oldest first, and never empty.
    pub runs: Vec<Run>,
    /// Those of the default branch now, and before each run: a change cannot loosen its own rules.
    pub settings: Vec<Settings>,
    /// A stack that must go first, and whose records cannot be read.
    pub unknown_upstream: Option<StackPath>,
}

/// What became of a stack, for those that follow it.
pub(super) enum End {
    Applied,
    /// It waits for a person. If it was planned, these would be its exports.
    Stopped(Option<Fields>),
    /// It is still due: another job has it, or this one could not finish.
    Deferred(Option<anyhow::Error>),
}

impl Errand {
    pub fn is_early(&self) -> bool {
        self.runs[0].subject.is_early()
    }

    pub fn replace(&self) -> Vec<ReplaceRequest> {
        self.runs.iter().flat_map(|run| run.replace.clone()).collect()
    }

    pub fn outcome(&self, ending: Ending) -> Outcome {
        Outcome::new(ending, self.commit.clone())
    }

    pub fn failure(&self, problems: Vec<Problem>) -> Outcome {
        Outcome { problems, ..self.outcome(Ending::Failed) }
    }
}

impl Turn<'_> {
    /// Brings every run that is due to an outcome, and posts each outcome that is not posted yet.
    pub async fn work_off(&self, docket: &mut Docket) -> anyhow::Result<()> {
        let mut runs = self.runs(docket).await?;
        if runs.iter().any(|filed| filed.record.is_due()) {
            runs.retain(|filed| !filed.record.is_over());
            let (early, landed): (Vec<_>, Vec<_>) = runs.into_iter().partition(|filed| filed.record.subject.is_early());
            let errands = self.errands(docket, landed).await?;
            self.run_errands(docket, errands).await?;
            for errands in self.early_errands(docket, early).await? {
                self.run_errands(docket, errands).await?;
            }
            runs = self.runs(docket).await?;
        }
        self.report(runs).await
    }

    async fn errands(&self, docket: &Docket, runs: Vec<Filed<Run>>) -> anyhow::Result<Vec<Errand>> {
        let trunk = &docket.trunk;
        let mut by_stack: BTreeMap<StateLocation, Vec<Filed<Run>>> = BTreeMap::new();
        for filed in runs {
            // A run that is newer than our fetch belongs to the job that registered it.
            if self.git.contains(&trunk.tip, &filed.record.commit).await? || self.is_still_tip(trunk).await? {
                by_stack.entry(filed.record.location.clone()).or_default().push(filed);
            }
        }
        let tip = self.survey(trunk, &trunk.tip, Access::Full).await?;
        let has_runs = |path: &&StackPath| tip.location(path).is_some_and(|location| by_stack.contains_key(&location));
        let pending: BTreeSet<_> = tip.stacks.keys().filter(has_runs).cloned().collect();

        let mut views: BTreeMap<ObjectId, (Arc<Survey>, Vec<Target>)> = BTreeMap::new();
        let mut errands = Vec::new();
        for (location, filed) in by_stack {
            let (shelf, runs) = (filed[0].shelf.clone(), Vec::from_iter(filed.into_iter().map(|filed| filed.record)));
            let mut found: Option<(Target, Arc<Survey>)> = None;
            let mut settings = vec![trunk.settings.clone()];
            let mut unknown_upstream = None;
            for run in &runs {
                if !views.contains_key(&run.before) {
                    let base = self.survey_before(trunk, run).await?;
                    views.insert(run.before.clone(), (base.clone(), affected(&base, &tip, &pending)));
                }
                let (base, targets) = &views[&run.before];
                settings.extend(Settings::read(&*base.tree));
                let Some(target) = targets.iter().find(|target| target.location.as_ref() == Some(&location)) else {
                    continue;
                };
                let mut firsts = targets.iter().filter(|first| target.after.contains(&first.path));
                let lost = firsts.find(|first| self.is_out_of_reach(docket, first, base, &tip));
                unknown_upstream = unknown_upstream.or(lost.map(|first| first.path.clone()));
                let conflict = found.and_then(|(earlier, _)| earlier.conflict).or(target.conflict.clone());
                let survey = if target.deleted { base } else { &tip };
                found = Some((Target { conflict, ..target.clone() }, survey.clone()));
            }
            let commit = trunk.tip.clone();
            match found {
                Some((target, survey)) => {
                    errands.push(Errand { target, location, survey, commit, shelf, runs, settings, unknown_upstream });
                }
                None => self.drop_runs(&shelf, &runs, &tip, commit).await?,
            }
        }
        errands.sort_by_key(|errand| (errand.target.deleted, errand.target.wave));
        Ok(errands)
    }

    async fn survey_before(&self, trunk: &Trunk, run: &Run) -> anyhow::Result<Arc<Survey>> {
        let commit = if self.can_get(&run.before).await { &run.before } else { &trunk.tip };
        self.survey(trunk, commit, Access::Full).await
    }

    fn is_out_of_reach(&self, docket: &Docket, target: &Target, base: &Survey, head: &Survey) -> bool {
        state_of(target, base, head).is_some_and(|state| {
            let records = self.engine.policy.records(self.repo, &location_of(state));
            records.is_ok_and(|records| docket.out_of_reach.contains(&records.shelf_id(state)))
        })
    }

    /// For runs whose state no stack of the tip has. A stack that is only broken for now keeps its runs.
    async fn drop_runs(&self, shelf: &Shelf, runs: &[Run], tip: &Survey, commit: ObjectId) -> anyhow::Result<()> {
        let is_broken = |run: &&Run| tip.stacks.get(&run.path).is_some_and(|outline| outline.backend.is_none());
        let outcome = match runs.iter().find(is_broken) {
            Some(run) => {
                let problems = self.engine.load(tip, &run.path, crate::policy::Purpose::Apply).await.err();
                Outcome { problems: problems.unwrap_or_default(), ..Outcome::new(Ending::Failed, commit) }
            }
            None => Outcome::gone(commit),
        };
        self.conclude_runs(shelf, runs, Some(&outcome), &Work::default()).await
    }

    async fn run_errands(&self, docket: &mut Docket, errands: Vec<Errand>) -> anyhow::Result<()> {
        let progress = Progress::new(self, &errands);
        let targets: Vec<_> = errands.iter().map(|errand| errand.target.clone()).collect();
        let (trunk, errands, watching) = (&docket.trunk, &errands, &progress);
        let applying = in_dependency_order(&targets, |target, firsts| {
            let errand = errands.iter().find(|errand| errand.target.location == target.location);
            let errand = errand.expect("each target was taken from an errand");
            async move {
                let end = self.run_errand(trunk, errand, &firsts, watching).await;
                (errand, end.unwrap_or_else(|error| End::Deferred(Some(error))))
            }
            .boxed()
        });
        let ends = progress.while_running(applying).await;
        if self.shutdown.is_cancelled() && ends.iter().any(|(_, end)| matches!(end, End::Deferred(_))) {
            progress.tell_interrupted().await;
            return Err(Interrupted.into());
        }
        for (errand, end) in ends {
            if let End::Deferred(Some(error)) = end {
                let error = error.context(format!("{} is not applied yet", errand.target.path));
                progress.tell_trouble(errand, &error).await;
                docket.note(error);
            }
        }
        Ok(())
    }

    async fn run_errand(
        &self,
        trunk: &Trunk,
        errand: &Errand,
        firsts: &[Arc<(&Errand, End)>],
        progress: &Progress<'_>,
    ) -> anyhow::Result<End> {
        if !errand.runs.iter().any(Run::is_due) {
            return Ok(End::Stopped(None));
        }
        if self.shutdown.is_cancelled() || firsts.iter().any(|first| matches!(first.1, End::Deferred(_))) {
            return Ok(End::Deferred(None));
        }
        if let Some(error) = &trunk.settings_error {
            return self.stop(errand, errand.failure(vec![Problem::plain(&error.clone().into())])).await;
        }
        let mut blockers = Vec::from_iter(errand.unknown_upstream.clone());
        let mut upstream_exports = blockers.is_empty().then(BTreeMap::new);
        for (first, end) in firsts.iter().map(|first| &**first) {
            if let End::Stopped(exports) = end {
                blockers.push(first.target.path.clone());
                upstream_exports = upstream_exports.zip(exports.clone()).map(|(mut all, exports)| {
                    all.insert(first.location.clone(), exports);
                    all
                });
            }
        }
        if blockers.is_empty() {
            return self.apply_errand(trunk, errand, progress).await;
        }
        let mut outcome = errand.outcome(Ending::Waiting);
        outcome.obstacles = blockers.into_iter().map(Obstacle::Follows).collect();
        if let Some(exports) = upstream_exports
            && let Some((plan, obstacles)) = self.look_ahead(trunk, errand, exports).await?
        {
            outcome.obstacles.extend(obstacles);
            outcome.offer = Some(plan);
        }
        self.stop(errand, outcome).await
    }

    pub async fn stop(&self, errand: &Errand, outcome: Outcome) -> anyhow::Result<End> {
        self.conclude_runs(&errand.shelf, &errand.runs, Some(&outcome), &Work::default()).await?;
        Ok(End::Stopped(outcome.offer.map(|offer| offer.planned_exports())))
    }

    /// Gives each due run its outcome. Those that were waiting hear of it only if it ends their wait.
    pub async fn conclude_runs(
        &self,
        shelf: &Shelf,
        runs: &[Run],
        outcome: Option<&Outcome>,
        work: &Work,
    ) -> anyhow::Result<()> {
        let conclude = |run: Option<Run>| {
            let mut run = run?;
            if !run.is_due() && !run.is_over() && outcome.is_some_and(Outcome::is_conclusive) {
                run.make_due(Reply::Along(self.id));
            }
            if run.is_due() {
                run.work.add(work);
                run.outcome = outcome.cloned();
            }
            Some(run)
        };
        for run in runs {
            shelf.update_run(self.repo, &run.subject, &run.location, conclude).await?;
        }
        Ok(())
    }
}
