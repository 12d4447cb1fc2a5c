//! An [`Event`] in; plans, answers and applies out. The service, the Action and the demo share all of it.
//!
//! [`Workflow::handle`] gives each kind of event to its function in `handlers`. Those use `plan` for an open pull
//! request, and `apply` for what has been merged or asked for.

mod announcing;
mod apply;
mod checks;
mod comments;
mod committing;
mod context;
mod display;
mod filing;
mod handlers;
mod lag;
mod plan;
mod recorded;
mod reviewers;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use async_trait::async_trait;
use carina_core::backend::BackendError;
use carina_core::recent_reads::RecentReads;
use carina_schema::Catalog;
use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

pub use checks::{APPLY_CHECK, PLAN_CHECK};
pub use display::{Display, Stocktaking};
pub use handlers::drift::Drift;
pub use lag::NotKnownYet;

use self::context::JobContext;
use self::handlers::{command, confirm, drift, merge_group, pull_changed, pull_closed, push};
use self::lag::{DEFAULT_PATIENCE, Patience};
use crate::access::AccessControl;
use crate::engine::{Caches, Engine, PlanMode};
use crate::event::{Event, EventKind, Lane};
use crate::forge::{Conclusion, Forge, ForgeError, Issues, PullNumber, PullRequest, RepoName};
use crate::notify::Courier;
use crate::policy::Evaluator;
use crate::records::{Buckets, PendingApply};
use crate::render::{ResultKind, Retry};
use crate::repo::{GitError, Repository, RepositoryCaches, StackPath};
use crate::review::Review;

/// For the service's plans and replies. Nothing limits an apply, since AWS itself can take many hours.
pub const LONGEST_PLAN: Duration = Duration::from_hours(1);

/// Serves one repository. It holds only caches, and any number of jobs may use it at once.
pub struct Workflow {
    engine: Engine,
    git: Repository,
    other_repositories: Arc<RepositoryCaches>,
    runtime: Runtime,
    has_credentials: bool,
    patience: Patience,
    clock: Box<Clock>,
    display: Display,
    /// Where the default branch kept its states when that was last seen.
    buckets: Mutex<Option<(Instant, Buckets)>>,
    /// The pull requests on which this process has written something that their records do not say, such as a check that
    /// failed because the records could not be reached.
    unrecorded_posts: Mutex<HashSet<PullNumber>>,
    courier: Arc<Courier>,
    observer: Box<Observer>,
}

/// Another node may have seen a merge that adds a bucket.
const BUCKETS_KEPT_FOR: Duration = Duration::from_mins(15);

/// Tells the time by which freezes go.
pub type Clock = dyn Fn() -> Timestamp + Send + Sync;

/// Hears of each result that a job answers for, perhaps more than once, and also if the job then fails.
pub type Observer = dyn Fn(&PendingApply) + Send + Sync;

/// How events reach the workflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Service,
    /// A check's button starts nothing, and a token that may not comment is no failure.
    Action,
}

/// One event, and what it is handled with.
pub struct Job<'a> {
    pub event: &'a Event,
    pub forge: &'a dyn Forge,
    /// Cancel it when a newer push, or closing, makes this job pointless. Only a plan heeds it.
    pub superseded: CancellationToken,
    /// Is given the pull request as the job has read it, if the job goes on to plan it.
    pub planned_pull: Arc<SetOnce<PullRequest>>,
    /// Cancel it to stop. An apply saves and unlocks first, and the job ends in [`Interrupted`].
    pub shutdown: CancellationToken,
    /// What follows if the job fails. If it is not run again, an apply that meets an outage is recorded as failed.
    pub retry: Retry,
    /// With one, [`Handled::follow_ups`] stays empty.
    pub follow_up_queue: Option<&'a dyn FollowUpQueue>,
}

/// Takes the events that follow from a job before the job forgets why, and also when it fails.
#[async_trait]
pub trait FollowUpQueue: Sync {
    /// Returns once the event would survive a crash.
    async fn send(&self, next: EventKind) -> anyhow::Result<()>;
}

/// What a job did.
#[derive(Debug, Default)]
pub struct Handled {
    /// Events of the same repository to handle next, in this order.
    pub follow_ups: Vec<EventKind>,
    /// When the first freeze ends that keeps a stack waiting. [`EventKind::BranchMoved`] then lets it go on.
    pub thaws_at: Option<Timestamp>,
    /// `None` if there was nothing to do.
    pub conclusion: Option<Conclusion>,
    /// What was planned, if the job was a plan.
    pub review: Option<Review>,
    /// How each stack ended, if the job was an apply.
    pub results: Vec<(StackPath, ResultKind)>,
    /// What the job posted or would have, as markdown that fits a step summary.
    pub summary: String,
}

/// The job was stopped, and must be handled again.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// An apply has failed for a cause that may pass, and is still queued.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct PassingFailure(String);

/// Whether a job has failed on an outage, a lost lock or GitHub's lag, so that it is worth running again soon. A lock
/// that is still held is not among these: the job has waited for it already.
pub fn may_pass(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| match cause.downcast_ref() {
        Some(carina_core::Error::Locked { .. }) => false,
        Some(error) => error.may_pass(),
        None => {
            cause.is::<PassingFailure>()
                || cause.is::<NotKnownYet>()
                || matches!(cause.downcast_ref(), Some(GitError::NotFetched(_)))
                || matches!(cause.downcast_ref(), Some(BackendError::Transient(_)))
                || matches!(cause.downcast_ref(), Some(ForgeError::Unavailable(_)))
        }
    })
}

impl<'a> Job<'a> {
    pub fn new(event: &'a Event, forge: &'a dyn Forge) -> Self {
        let (superseded, planned_pull, shutdown) = Default::default();
        Self { event, forge, superseded, planned_pull, shutdown, retry: Retry::ByHand, follow_up_queue: None }
    }
}

impl Workflow {
    /// `git_dir` is this repository's own bare cache, created if absent.
    pub async fn open(
        repo: RepoName,
        git_dir: &Path,
        access_control: Arc<dyn AccessControl>,
        catalog: Arc<Catalog>,
        runtime: Runtime,
    ) -> anyhow::Result<Self> {
        let engine = Engine {
            access_control,
            repo,
            catalog,
            caches: Caches::default(),
            evaluator: Evaluator::default(),
            recent_reads: None,
        };
        let patience = Patience::new(DEFAULT_PATIENCE);
        let other_repositories = RepositoryCaches::new(git_dir.join("other-repositories"));
        Ok(Self {
            engine,
            git: match runtime {
                Runtime::Service => Repository::bare(git_dir).await?,
                Runtime::Action => Repository::partial(git_dir).await?,
            },
            other_repositories,
            runtime,
            has_credentials: true,
            patience,
            clock: Box::new(Timestamp::now),
            display: Display::default(),
            buckets: Mutex::default(),
            unrecorded_posts: Mutex::default(),
            courier: Arc::default(),
            observer: Box::new(|_| {}),
        })
    }

    /// Sets for how long jobs fail with [`NotKnownYet`] over a commit that the branch's log lacks and no pull request
    /// claims. After that it is taken for a direct push.
    pub fn set_patience(&mut self, limit: Duration) {
        self.patience = Patience::new(limit);
    }

    pub fn set_evaluator(&mut self, evaluator: Evaluator) {
        self.engine.evaluator = evaluator;
    }

    pub fn set_courier(&mut self, courier: Arc<Courier>) {
        self.courier = courier;
    }

    pub fn set_observer(&mut self, observer: Box<Observer>) {
        self.observer = observer;
    }

    /// Lets the plans that nobody asked for by name reuse these. Workflows that share them forget them at each other's applies.
    pub fn set_recent_reads(&mut self, reads: RecentReads) {
        self.engine.recent_reads = Some(reads);
    }

    pub fn set_clock(&mut self, clock: Box<Clock>) {
        self.clock = clock;
    }

    pub fn set_display(&mut self, display: Display) {
        self.display = display;
    }

    /// For a pull request's own events, where AWS is out of reach: whoever wrote it, it gets a preview.
    pub fn without_credentials(self) -> Self {
        Self { has_credentials: false, ..self }
    }

    /// An error means that the event should be handled again. Doing so is always harmless.
    pub async fn handle(&self, job: &Job<'_>) -> anyhow::Result<Handled> {
        let ctx = &JobContext::for_job(self, job);
        let handling = match &job.event.kind {
            EventKind::PullChanged { pull } => pull_changed::pull_changed(ctx, *pull).boxed(),
            EventKind::PlanOutdated { pull } => pull_changed::plan_outdated(ctx, *pull).boxed(),
            EventKind::Rerun { pull, head, by } => pull_changed::rerun(ctx, *pull, head, by).boxed(),
            EventKind::RerunAll { head, by } => pull_changed::rerun_all(ctx, head, by).boxed(),
            EventKind::PullClosed { pull } => pull_closed::pull_closed(ctx, *pull).boxed(),
            EventKind::BranchMoved { push } => push::branch_moved(ctx, push.as_ref()).boxed(),
            EventKind::Commented { origin, request } => command::commented(ctx, origin, request).boxed(),
            EventKind::Commanded { origin, command } => command::commanded(ctx, origin, command).boxed(),
            EventKind::Confirmed(confirmation) => confirm::confirmed(ctx, confirmation).boxed(),
            EventKind::MergeGroup { head, base } => merge_group::merge_group(ctx, head, base).boxed(),
        };
        let is_limited = self.runtime == Runtime::Service && job.event.kind.lane() != Lane::Apply;
        let limit = if is_limited { LONGEST_PLAN } else { Duration::MAX };
        let ended = match tokio::time::timeout(limit, AssertUnwindSafe(handling).catch_unwind()).await {
            Ok(Ok(ended)) => ended,
            Ok(Err(_)) => Err(anyhow!("the job panicked. This is a fault in carina-bot, and its log says where")),
            Err(_) => Err(anyhow!("the job took over an hour")),
        };
        if let Err(error) = &ended {
            checks::fail_running_checks(ctx, error).await;
        }
        ended.and(ctx.send_follow_ups().await)?;
        Ok(std::mem::take(&mut ctx.handled()))
    }

    /// Whether an open pull request's newest commit has yet to be planned.
    pub async fn lacks_plan(&self, forge: &dyn Forge, pull: PullNumber) -> anyhow::Result<bool> {
        Ok(!forge.has_concluded(PLAN_CHECK, &forge.pull_request(pull).await?.head).await?)
    }

    /// Where the default branch's stacks keep their states. It fetches only if no job has looked lately.
    pub async fn state_buckets(&self, forge: &dyn Forge, branch: &str) -> anyhow::Result<Buckets> {
        if let Some((_, buckets)) = self.buckets.lock().clone().filter(|(at, _)| at.elapsed() < BUCKETS_KEPT_FOR) {
            return Ok(buckets);
        }
        let ctx = JobContext::new(self, forge, branch);
        let main = ctx.fetch_default_branch(&[]).await?;
        let buckets = display::state_buckets(&*ctx.index(&main, &main.tip, PlanMode::Full).await?);
        ctx.note_buckets(buckets.clone());
        Ok(buckets)
    }

    /// Notes what the default branch's states have, if there is a dashboard to show it.
    pub async fn take_stock(&self, forge: &dyn Forge, branch: &str, of: Stocktaking) {
        if self.display.dashboard().is_some() {
            display::log_failure(display::take_stock(&JobContext::new(self, forge, branch), of).boxed().await);
        }
    }

    /// Has the courier take on the notifications that wait. Every job that may apply does so too.
    pub async fn send_left_over(&self, forge: &dyn Forge, branch: &str) -> anyhow::Result<()> {
        announcing::send_left_over(&JobContext::new(self, forge, branch)).boxed().await
    }

    /// Plans every stack of a branch's tip.
    pub async fn review_branch(&self, forge: &dyn Forge, branch: &str) -> anyhow::Result<Review> {
        plan::review_default_branch(&JobContext::new(self, forge, branch)).boxed().await
    }

    /// Plans every stack of the default branch, and keeps one issue open for each that has drifted.
    pub async fn report_drift(&self, forge: &dyn Forge, issues: &dyn Issues, branch: &str) -> anyhow::Result<Drift> {
        drift::report_drift(&JobContext::new(self, forge, branch), issues).boxed().await
    }
}
