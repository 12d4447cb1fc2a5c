//! Applies one stack. Whatever decides or records the apply happens under the state's lock, so that two
//! jobs with the same event apply it once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use carina_core::apply::{ApplyOptions, ApplyReport, Approver, Event, Locking, Status, TaskResult, apply};
use carina_core::backend::StateLocation;
use carina_core::plan::{Plan, PlanOptions};
use carina_core::provider::Connector;
use carina_core::{Error, Stack};
use carina_lang::{Config, Fields};
use jiff::Timestamp;
use tokio::sync::{Mutex, mpsc};

use super::applying::{End, Errand};
use super::authority::Rules;
use super::gate;
use super::progress::Progress;
use super::turn::{Trunk, Turn};
use super::{Door, Happening};
use crate::policy::Purpose;
use crate::records::{ApplyRecord, Ending, Hold, Ledger, Obstacle, Outcome, Run, Subject, Work};
use crate::review::{Problem, mask};

/// Longer than a dead run's lock lives. The service then tries again; nothing would start the Action again.
const SERVICE_WAITS: Duration = Duration::from_secs(5 * 60);
const ACTION_WAITS: Duration = Duration::from_secs(60 * 60);

struct Warden<'a> {
    turn: &'a Turn<'a>,
    trunk: &'a Trunk,
    errand: &'a Errand,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The first plan that was let through, and the runs as they then were.
    approved: Option<(Plan, Vec<Run>)>,
    /// The requests that an interrupted apply had left open.
    settled: Vec<TaskResult>,
    objection: Option<Objection>,
    end: Option<anyhow::Result<End>>,
}

enum Objection {
    Obstacles(Vec<Obstacle>, Option<Box<Plan>>),
    /// Another job has dealt with it, or will.
    NotOurs,
    Trouble(anyhow::Error),
}

impl Turn<'_> {
    pub async fn apply_errand(&self, trunk: &Trunk, errand: &Errand, progress: &Progress<'_>) -> anyhow::Result<End> {
        let (cloud, config) = match self.load_errand(errand).await {
            Ok(loaded) => loaded,
            Err(problems) => return self.stop(errand, errand.failure(problems)).await,
        };
        let (events, mut received) = mpsc::unbounded_channel();
        let warden = Warden { turn: self, trunk, errand, seen: Mutex::default() };
        let applying = async {
            let mut options = ApplyOptions::new("");
            let wait = if self.door == Door::Action { ACTION_WAITS } else { SERVICE_WAITS };
            let host = gethostname::gethostname();
            let who = format!("carina-bot@{} for {} at {}", host.to_string_lossy(), self.repo, errand.commit.short());
            (options.locking, options.events) = (Locking::On { who, wait }, Some(events));
            (options.interrupt, options.plan.replace) = (self.shutdown.clone(), errand.replace());
            apply(cloud, config, &options, &warden).await
        };
        let following = async {
            let mut is_settling = true;
            progress.begin(&errand.target.path);
            while let Some(event) = received.recv().await {
                match &event {
                    Event::Applying { .. } => is_settling = false,
                    Event::Finished(result) if is_settling => warden.seen.lock().await.settled.push(result.clone()),
                    _ => {}
                }
                progress.note(&errand.target.path, event);
            }
        };
        let (report, ()) = tokio::join!(applying, following);
        let mut seen = warden.seen.lock().await;
        match (seen.end.take(), report) {
            (Some(end), _) => end,
            (None, Ok(report)) => warden.conclude(&mut seen, &report).await,
            (None, Err(Error::Interrupted)) => Ok(End::Deferred(None)),
            (None, Err(error @ Error::Locked { .. })) => Err(error.into()),
            (None, Err(error)) => self.stop(errand, errand.failure(Problem::from_engine(error))).await,
        }
    }

    async fn load_errand(&self, errand: &Errand) -> Result<(Arc<dyn Connector>, Arc<Config>), Vec<Problem>> {
        self.engine.check_conflict(&errand.target, &errand.survey, Some(Purpose::Apply)).await?;
        let config = self.engine.load(&errand.survey, &errand.target.path, Purpose::Apply).await?;
        let config = if errand.target.deleted { Arc::new(config.emptied()) } else { config };
        Ok((self.engine.cloud(&errand.location, Purpose::Apply)?, config))
    }

    /// What a stack would do once those before it are applied, so that one confirmation can cover them all.
    pub async fn look_ahead(
        &self,
        trunk: &Trunk,
        errand: &Errand,
        upstream_exports: BTreeMap<StateLocation, Fields>,
    ) -> anyhow::Result<Option<(Plan, Vec<Obstacle>)>> {
        let Ok((cloud, config)) = self.load_errand(errand).await else { return Ok(None) };
        let options = PlanOptions { replace: errand.replace(), upstream_exports, ..PlanOptions::default() };
        let planning =
            async { Stack::open(cloud, &config.backend, &self.engine.catalog).await?.plan(&config, &options).await };
        let Ok(plan) = planning.await else { return Ok(None) };
        let obstacles = self.judge(trunk, errand, &errand.runs, &plan, true).await?;
        Ok(Some((plan, obstacles)))
    }

    async fn judge(
        &self,
        trunk: &Trunk,
        errand: &Errand,
        runs: &[Run],
        fresh: &Plan,
        is_opening: bool,
    ) -> anyhow::Result<Vec<Obstacle>> {
        let rules = Rules::of(&errand.settings, &errand.location);
        let mut grants = Vec::new();
        // What nobody asked for, such as a direct push, must not set off what others have left waiting.
        if runs.iter().any(|run| run.is_due() && !run.grants.is_empty()) {
            let backlog =
                if errand.is_early() { self.backlog(&errand.shelf, &errand.location).await? } else { Vec::new() };
            // The backlog is part of an early apply's plan, but its grants do not count towards it.
            let foreign = backlog.iter().map(|run| run.grants.len()).sum();
            let all = [&backlog, runs].concat();
            grants = self.vet(trunk, &all, &rules, is_opening.then_some(fresh)).await?.split_off(foreign);
        }
        Ok(gate::obstacles(fresh, &grants, errand.target.deleted, &errand.settings))
    }
}

#[async_trait]
impl Approver for Warden<'_> {
    async fn approve(&self, plan: &Plan) -> bool {
        let verdict = self.consider(plan).await.unwrap_or_else(|error| Err(Objection::Trouble(error)));
        let mut seen = self.seen.lock().await;
        match verdict {
            Ok(runs) => drop(seen.approved.get_or_insert((plan.clone(), runs))),
            Err(objection) => seen.objection = Some(objection),
        }
        seen.objection.is_none()
    }

    async fn concluded(&self, report: &ApplyReport) {
        let mut seen = self.seen.lock().await;
        seen.end = Some(self.conclude(&mut seen, report).await);
    }
}

impl Warden<'_> {
    async fn consider(&self, plan: &Plan) -> anyhow::Result<Result<Vec<Run>, Objection>> {
        let (turn, Errand { shelf, location, .. }) = (self.turn, self.errand);
        let mut runs = Vec::new();
        for run in &self.errand.runs {
            runs.extend(shelf.run(turn.repo, &run.subject, location).await?.filter(|run| !run.is_over()));
        }
        if !runs.iter().any(Run::is_due) {
            return Ok(Err(Objection::NotOurs));
        }
        let ledger = shelf.ledger(location).await?;
        if self.is_overtaken(&ledger).await? {
            turn.follow_with(Happening::BranchMoved { push: None });
            return Ok(Err(Objection::NotOurs));
        }
        let is_own = |hold: &Hold| runs.iter().filter_map(|run| run.subject.pull()).any(|n| hold.is_by(turn.repo, n));
        match ledger.hold {
            Some(hold) if !is_own(&hold) && plan.has_changes() => {
                return Ok(Err(Objection::Obstacles(vec![Obstacle::Held(hold)], None)));
            }
            // From here on no commit that lacks the holder's merge is applied, so the hold has done its work.
            Some(hold) if is_own(&hold) && !self.errand.is_early() => self.begin(|ledger| ledger.hold = None).await?,
            _ => {}
        }
        let is_opening = self.seen.lock().await.approved.is_none();
        let obstacles = turn.judge(self.trunk, self.errand, &runs, plan, is_opening).await?;
        if !obstacles.is_empty() {
            return Ok(Err(Objection::Obstacles(obstacles, Some(Box::new(plan.clone())))));
        }
        if plan.has_changes() {
            let hold = self.early_hold();
            self.begin(|ledger| ledger.hold = ledger.hold.take().or(hold.clone())).await?;
        }
        Ok(Ok(runs))
    }

    /// Whether a newer commit of the default branch has been applied than the one that this job has.
    async fn is_overtaken(&self, ledger: &Ledger) -> anyhow::Result<bool> {
        let Some(begun) = &ledger.begun else { return Ok(false) };
        Ok(!self.turn.git.contains(&self.trunk.tip, begun).await? && !self.turn.is_still_tip(self.trunk).await?)
    }

    async fn begin(&self, also: impl Fn(&mut Ledger)) -> anyhow::Result<()> {
        let begin = |ledger: &mut Ledger| {
            ledger.begun = Some(self.trunk.tip.clone());
            also(ledger);
        };
        Ok(self.errand.shelf.update_ledger(&self.errand.location, begin).await?)
    }

    fn early_hold(&self) -> Option<Hold> {
        let Subject::Early(pull) = self.errand.runs[0].subject else { return None };
        Some(Hold { repo: self.turn.repo.clone(), pull, created: Default::default() })
    }

    async fn conclude(&self, seen: &mut Seen, report: &ApplyReport) -> anyhow::Result<End> {
        let errand = self.errand;
        let reviewed = errand.runs.iter().flat_map(|run| &run.grants).map(|grant| &grant.plan);
        let work = Work::of(
            &seen.settled,
            report,
            &Vec::from_iter(seen.approved.iter().map(|(plan, _)| plan).chain(reviewed)),
        );
        let (mut trouble, mut end) = (None, End::Deferred(None));
        let outcome = match (report.status, seen.objection.take()) {
            (Status::Applied | Status::Partial, _) => Some(errand.outcome(Ending::Applied)),
            (Status::Failed, _) => {
                let problems = report.problems.iter().map(|problem| Problem::plain(&anyhow::anyhow!("{problem}")));
                Some(errand.failure(problems.collect()))
            }
            (Status::Declined, Some(Objection::Obstacles(obstacles, offer))) => {
                Some(Outcome { obstacles, offer: offer.map(|plan| *plan), ..errand.outcome(Ending::Waiting) })
            }
            (Status::Declined, Some(Objection::Trouble(error))) => {
                trouble = Some(error);
                None
            }
            (Status::Declined | Status::Interrupted, _) => None,
        };
        if let Some(outcome) = &outcome {
            let exports = outcome.offer.as_ref().map(Plan::planned_exports);
            end = if outcome.ending == Ending::Applied { End::Applied } else { End::Stopped(exports) };
        }

        if let Some((plan, runs)) =
            seen.approved.as_ref().filter(|(plan, _)| plan.has_changes() || !work.steps.is_empty())
        {
            errand.shelf.add_history(&self.history(plan, runs, report.status, &work)).await?;
        }
        if let Some(ours) = self.early_hold() {
            let note_created = |ledger: &mut Ledger| {
                let hold = ledger.hold.as_mut().filter(|hold| hold.is_by(&ours.repo, ours.pull));
                hold.into_iter().for_each(|hold| hold.created.extend(work.created().cloned()));
            };
            errand.shelf.update_ledger(&errand.location, note_created).await?;
        } else if matches!(end, End::Applied) {
            self.begin(|ledger| ledger.applied = Some(errand.commit.clone())).await?;
        }
        self.turn.conclude_runs(&errand.shelf, &errand.runs, outcome.as_ref(), &work).await?;
        trouble.map_or(Ok(end), Err)
    }

    fn history(&self, plan: &Plan, runs: &[Run], status: Status, work: &Work) -> ApplyRecord {
        let mut plan = plan.clone();
        mask(&mut plan);
        let grants = || runs.iter().flat_map(|run| &run.grants);
        ApplyRecord {
            at: Timestamp::now(),
            repo: self.turn.repo.clone(),
            path: self.errand.target.path.clone(),
            commit: self.errand.commit.clone(),
            pulls: runs.iter().filter_map(|run| run.subject.pull()).collect(),
            before_merge: self.errand.is_early(),
            appliers: grants().flat_map(|grant| grant.appliers.clone()).collect(),
            approvers: grants().flat_map(|grant| grant.approvers.clone()).collect(),
            plan,
            status,
            steps: work.steps.clone(),
        }
    }
}
