//! An [`Event`] in; plans, answers and applies out. The service, the Action and the demo share all of it.

mod applying;
mod authority;
mod backlog;
mod branches;
mod command;
mod commands;
mod confirming;
mod docket;
mod drift;
mod early;
mod event;
mod gate;
mod landings;
mod merges;
mod planning;
mod posting;
mod progress;
mod proposals;
mod pushers;
mod recording;
mod reporting;
mod stranded;
mod turn;
mod warden;

use std::path::Path;
use std::sync::Arc;

use carina_schema::Catalog;
use futures::FutureExt;
use tokio_util::sync::CancellationToken;

pub use command::{Command, Mistake, parse as parse_command};
pub use event::*;
pub use posting::{APPLY_CHECK, PLAN_CHECK};

use self::turn::Turn;
use crate::forge::{Conclusion, Forge, PullNumber, RepoName};
use crate::policy::Policy;
use crate::records::Ending;
use crate::render::Retry;
use crate::repo::{ObjectId, Repository, StackPath};
use crate::review::{Engine, Outlines, Review};

/// Serves one repository. It holds only caches, and any number of jobs may use it at once.
pub struct Workflow {
    engine: Engine,
    git: Repository,
    door: Door,
    has_credentials: bool,
}

/// How events reach the workflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    Service,
    /// A check's button starts nothing, and a token that may not comment is no failure.
    Action,
}

/// One event, and what it is handled with.
pub struct Job<'a> {
    pub event: &'a Event,
    pub forge: &'a dyn Forge,
    /// Cancel it when a newer push makes this job pointless. Only a plan heeds it.
    pub superseded: CancellationToken,
    /// Cancel it to stop. An apply saves and unlocks first, and the job ends in [`Interrupted`].
    pub shutdown: CancellationToken,
    /// What follows if the job fails, as its comment should say.
    pub retry: Retry,
}

/// What a job did.
#[derive(Debug, Default)]
pub struct Handled {
    /// Events of the same repository to handle next, in this order.
    pub follow_ups: Vec<Happening>,
    /// `None` if there was nothing to do.
    pub conclusion: Option<Conclusion>,
    /// What was planned, if the job was a plan.
    pub review: Option<Review>,
    /// How each stack ended, if the job was an apply.
    pub endings: Vec<(StackPath, Ending)>,
    /// What the job posted or would have, as markdown that fits a step summary.
    pub summary: String,
}

/// The job was stopped, and must be handled again.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

impl<'a> Job<'a> {
    pub fn new(event: &'a Event, forge: &'a dyn Forge) -> Self {
        let (superseded, shutdown) = Default::default();
        Self { event, forge, superseded, shutdown, retry: Retry::ByHand }
    }
}

impl Workflow {
    /// `git_dir` is this repository's own bare cache, created if absent.
    pub async fn open(
        repo: RepoName,
        git_dir: &Path,
        policy: Arc<dyn Policy>,
        catalog: Arc<Catalog>,
        door: Door,
    ) -> anyhow::Result<Self> {
        let engine = Engine { policy, repo, catalog, outlines: Outlines::default() };
        Ok(Self { engine, git: Repository::bare(git_dir).await?, door, has_credentials: true })
    }

    /// For a pull request's own events, where AWS is out of reach: whoever wrote it, it gets a preview.
    pub fn without_credentials(self) -> Self {
        Self { has_credentials: false, ..self }
    }

    /// An error means that the event should be handled again. Doing so is always harmless.
    pub async fn handle(&self, job: &Job<'_>) -> anyhow::Result<Handled> {
        let mut turn = Turn::new(self, job.forge, &job.event.default_branch);
        (turn.superseded, turn.shutdown, turn.retry) = (job.superseded.clone(), job.shutdown.clone(), job.retry);
        let handling = match &job.event.what {
            Happening::PullChanged { pull } => turn.pull_changed(*pull).boxed(),
            Happening::PullClosed { pull } => turn.pull_closed(*pull).boxed(),
            Happening::PlanOutdated { pull } => turn.plan_outdated(*pull).boxed(),
            Happening::Rerun { pull, head, by } => turn.rerun(*pull, head, by).boxed(),
            Happening::Commented { origin, request } => turn.commented(origin, request).boxed(),
            Happening::Commanded { origin, command } => turn.commanded(origin, command).boxed(),
            Happening::BranchMoved { push } => turn.branch_moved(push.as_ref()).boxed(),
            Happening::Confirmed(confirmation) => turn.confirmed(confirmation).boxed(),
            Happening::MergeGroup { head, base } => turn.merge_group(head, base).boxed(),
        };
        handling.await?;
        Ok(std::mem::take(&mut turn.handled()))
    }

    /// Whether an open pull request's newest commit has yet to be planned.
    pub async fn lacks_plan(&self, forge: &dyn Forge, pull: PullNumber) -> anyhow::Result<bool> {
        Ok(!forge.has_concluded(PLAN_CHECK, &forge.pull_request(pull).await?.head).await?)
    }

    /// Plans every stack of a branch's tip. Each change's cause is the base or drift.
    pub async fn review_branch(&self, forge: &dyn Forge, branch: &str) -> anyhow::Result<(ObjectId, Review)> {
        Turn::new(self, forge, branch).review_trunk().boxed().await
    }
}
