//! The GitHub Action: one workflow run's event, through the same workflow as the service's.

mod applied;
mod environment;
mod log;
mod report;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use carina_core::retry::Backoff;
use tokio_util::sync::CancellationToken;

use crate::access::RuleBasedAccess;
use crate::authorities;
use crate::cloud::Cloud;
use crate::event::{Event, EventKind, Lane};
use crate::forge::Conclusion;
use crate::github::GitHub;
use crate::network::Network;
use crate::notify::Courier;
use crate::policy::Evaluator;
use crate::render::{DriftStatus, Retry, drift_summary};
use crate::workflow::{Handled, Interrupted, Job, Runtime, Workflow, may_pass};
use environment::{Request, Runner};
use report::Report;

pub use log::start as start_log;
pub use report::StepResult;

/// Nothing would start the run again, so an apply waits out an outage or GitHub's lag. The pauses add up to 90 seconds.
const RETRIES: usize = 7;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// Once all else is done. What is still not sent is left for the next run that may apply.
const TIME_TO_NOTIFY: Duration = Duration::from_secs(30);

/// Errors are reported here, so that no text reaches the runner except through [`log`].
pub async fn run(cloud: anyhow::Result<Cloud>, shutdown: &CancellationToken) -> StepResult {
    let mut report = Report::default();
    if let Err(error) = async { handle_run(cloud?, shutdown, &mut report).await }.await {
        report.fail(&error);
    }
    if shutdown.is_cancelled() {
        report.result = StepResult::Interrupted;
    }
    report.publish()
}

async fn handle_run(cloud: Cloud, shutdown: &CancellationToken, report: &mut Report) -> anyhow::Result<()> {
    if let Some(file) = environment::variable("CARINA_CA_FILE") {
        authorities::trust_with_git(file.as_ref(), &environment::temp_dir())?;
    }
    let runner = Runner::from_environment()?;
    let lacks_credentials = runner.lacks_credentials()?;
    let Runner { github, access, event_name, payload } = runner;
    let Some(trigger) = Request::read(&event_name, &payload, &github).await? else {
        tracing::info!("This {event_name} event asks nothing of carina-bot.");
        return Ok(());
    };
    // The checkout is never read, so its depth does not matter and it may be absent.
    let cache = tempfile::tempdir_in(environment::temp_dir()).context("cannot make a folder for git")?;
    let catalog = Arc::clone(cloud.catalog());
    let access_control = Arc::new(RuleBasedAccess::new(cloud, access));
    let mut workflow =
        Workflow::open(github.repo.clone(), cache.path(), access_control, catalog, Runtime::Action).await?;
    workflow.set_recent_reads(Default::default());
    let policy_dir = environment::variable("CARINA_POLICY_DIR").map(PathBuf::from);
    workflow.set_evaluator(Evaluator::default().with_policy_dir(policy_dir.as_deref()).await?);
    let courier = Arc::new(Courier::start(environment::receivers()?, &Network::from_environment()));
    workflow.set_courier(Arc::clone(&courier));
    let applied = Arc::clone(&report.applied);
    workflow.set_observer(Box::new(move |pending| applied.lock().add(pending)));
    let workflow = if lacks_credentials { workflow.without_credentials() } else { workflow };
    let handled = Run { workflow, github, shutdown }.request(trigger, report).await;
    if shutdown.run_until_cancelled(courier.finish(TIME_TO_NOTIFY)).await.is_some_and(|unsent| unsent > 0) {
        log::annotate("warning", "Not every notification was sent. The log says why.");
    }
    handled
}

struct Run<'a> {
    workflow: Workflow,
    github: GitHub,
    shutdown: &'a CancellationToken,
}

impl Run<'_> {
    async fn request(&self, request: Request, report: &mut Report) -> anyhow::Result<()> {
        match request {
            Request::Event(event) => self.event(event, report).await,
            Request::Schedule(catch_up) => {
                let branch = catch_up.default_branch.clone();
                if let Err(error) = self.event(catch_up, report).await {
                    report.fail(&error);
                }
                self.shutdown.run_until_cancelled(self.drift(&branch, report)).await.ok_or(Interrupted)?
            }
        }
    }

    async fn event(&self, first: Event, report: &mut Report) -> anyhow::Result<()> {
        let mut waiting = VecDeque::from([first.kind.clone()]);
        while let Some(kind) = waiting.pop_front().filter(|_| !self.shutdown.is_cancelled()) {
            // What is done for another pull request is not this job's result.
            let is_aside = matches!(kind, EventKind::PlanOutdated { .. })
                || (kind != first.kind && matches!(kind, EventKind::PullClosed { .. }));
            let event = Event { kind, ..first.clone() };
            let handled = match self.handle(&event).await {
                Err(error) if is_aside => {
                    tracing::warn!("another pull request could not be brought up to date: {error:#}");
                    continue;
                }
                handled => handled?,
            };
            waiting.extend(handled.follow_ups);
            if !is_aside {
                report.add(handled.conclusion, &handled.summary, handled.review);
            }
        }
        Ok(())
    }

    async fn handle(&self, event: &Event) -> anyhow::Result<Handled> {
        let retries = if event.kind.lane() == Lane::Apply { RETRIES } else { 0 };
        let mut pauses = Backoff::exact(FIRST_PAUSE, 2.0, LONGEST_PAUSE, retries);
        loop {
            let pause = pauses.next();
            let retry = pause.map_or(Retry::ByHand, |_| Retry::IfItMayPass);
            let job = Job { shutdown: self.shutdown.clone(), retry, ..Job::new(event, &self.github) };
            match (self.workflow.handle(&job).await, pause) {
                (Err(error), Some(pause)) if may_pass(&error) => {
                    tracing::warn!("{error:#}; trying again in {} seconds", pause.as_secs());
                    self.shutdown.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or(Interrupted)?;
                }
                (handled, _) => return handled,
            }
        }
    }

    async fn drift(&self, branch: &str, report: &mut Report) -> anyhow::Result<()> {
        let drift = self.workflow.report_drift(&self.github, &self.github, branch).await?;
        let has_failed = drift.statuses.iter().any(|(_, status)| matches!(status, DriftStatus::NotPlanned(_)));
        let conclusion = if has_failed { Conclusion::Failure } else { Conclusion::Success };
        report.add(Some(conclusion), &drift_summary(&drift.statuses), Some(drift.review));
        Ok(())
    }
}
