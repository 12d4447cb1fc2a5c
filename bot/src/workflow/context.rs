//! What every handler works with: the job, its repository in git, and the way to the records.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use carina_core::backend::StateLocation;
use carina_core::recent_reads::RecentReads;
use carina_lang::{Allowance, BackendConfig, CutShort, S3Config};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::display::Display;
use super::filing::find_filing;
use super::lag::Patience;
use super::{Clock, FollowUpQueue, Handled, Interrupted, Job, Observer, Runtime, Workflow};
use crate::access::Forbidden;
use crate::engine::{Engine, PlanMode};
use crate::event::EventKind;
use crate::forge::{CheckId, Forge, PullNumber, PullRequest, RepoName};
use crate::notify::Courier;
use crate::origins::AllowedOrigins;
use crate::policy::Guardrails;
use crate::records::{Buckets, Filing, RecordLocation, RecordStore};
use crate::render::Retry;
use crate::repo::{
    AffectedStack, GitError, Merged, ObjectId, OtherRepositories, Repository, Settings, SettingsError, StackIndex,
    Tree, plan_only,
};

pub(super) struct JobContext<'a> {
    pub engine: &'a Engine,
    pub git: &'a Repository,
    pub runtime: Runtime,
    pub has_credentials: bool,
    pub repo: &'a RepoName,
    pub forge: &'a dyn Forge,
    pub default_branch: &'a str,
    pub superseded: CancellationToken,
    planned_pull: Arc<SetOnce<PullRequest>>,
    pub shutdown: CancellationToken,
    pub retry: Retry,
    pub id: Uuid,
    pub patience: &'a Patience,
    pub clock: &'a Clock,
    pub display: &'a Display,
    buckets: &'a Mutex<Option<(Instant, Buckets)>>,
    pub unrecorded_posts: &'a Mutex<HashSet<PullNumber>>,
    pub courier: &'a Courier,
    pub observer: &'a Observer,
    /// The checks that this job has started and not ended.
    pub running_checks: Mutex<Vec<CheckId>>,
    follow_up_queue: Option<&'a dyn FollowUpQueue>,
    /// What has gone to that queue since the job last applied anything.
    sent: Mutex<Vec<EventKind>>,
    /// What a full plan may read of other repositories, and what a preview may.
    others: [Arc<OtherRepositories>; 2],
    handled: Mutex<Handled>,
    filings: tokio::sync::Mutex<BTreeMap<RecordLocation, Filing>>,
}

/// The default branch as it was just fetched, called `main` for short. Its settings govern everything.
pub(super) struct DefaultBranch {
    pub tip: ObjectId,
    /// If there is a `settings_error`, the defaults for all but `plan_only`.
    pub settings: Settings,
    pub settings_error: Option<SettingsError>,
    pub guardrails: Arc<Guardrails>,
    tree: Arc<Tree>,
    indexes: Mutex<HashMap<(ObjectId, PlanMode), Arc<StackIndex>>>,
}

/// Why a pull request has no stacks to plan.
pub(super) enum NoHead {
    /// With the paths in conflict.
    Conflict(Vec<String>),
    CutShort(CutShort),
}

impl DefaultBranch {
    /// For a commit that this job has no more use for.
    pub fn forget(&self, commit: &ObjectId) {
        self.indexes.lock().retain(|(id, _), _| id != commit || *id == self.tip);
    }
}

impl<'a> JobContext<'a> {
    pub fn new(workflow: &'a Workflow, forge: &'a dyn Forge, default_branch: &'a str) -> Self {
        Self {
            engine: &workflow.engine,
            git: &workflow.git,
            runtime: workflow.runtime,
            has_credentials: workflow.has_credentials,
            repo: &workflow.engine.repo,
            forge,
            default_branch,
            superseded: CancellationToken::new(),
            planned_pull: Arc::default(),
            shutdown: CancellationToken::new(),
            retry: Retry::ByHand,
            id: Uuid::new_v4(),
            patience: &workflow.patience,
            clock: &*workflow.clock,
            display: &workflow.display,
            buckets: &workflow.buckets,
            unrecorded_posts: &workflow.unrecorded_posts,
            courier: &workflow.courier,
            observer: &*workflow.observer,
            running_checks: Mutex::default(),
            follow_up_queue: None,
            sent: Mutex::default(),
            others: [PlanMode::Full, PlanMode::Offline].map(|mode| {
                let origins = AllowedOrigins::new(&workflow.engine, forge, mode);
                OtherRepositories::new(workflow.other_repositories.clone(), origins)
            }),
            handled: Mutex::default(),
            filings: tokio::sync::Mutex::default(),
        }
    }

    pub fn for_job(workflow: &'a Workflow, job: &Job<'a>) -> Self {
        Self {
            superseded: job.superseded.clone(),
            planned_pull: job.planned_pull.clone(),
            shutdown: job.shutdown.clone(),
            retry: job.retry,
            follow_up_queue: job.follow_up_queue,
            ..Self::new(workflow, job.forge, &job.event.default_branch)
        }
    }

    pub fn handled(&self) -> MutexGuard<'_, Handled> {
        self.handled.lock()
    }

    /// From here on the job may be superseded. It plans one head, so only the first call counts.
    pub fn note_planning(&self, pull: &PullRequest) {
        let _ = self.planned_pull.set(pull.clone());
    }

    pub fn note_buckets(&self, buckets: Buckets) {
        *self.buckets.lock() = Some((Instant::now(), buckets));
    }

    pub fn follow_with(&self, next: EventKind) {
        let follow_ups = &mut self.handled().follow_ups;
        if !follow_ups.contains(&next) && !self.sent.lock().contains(&next) {
            follow_ups.push(next);
        }
    }

    /// Call it before deleting the record from which a later attempt could tell what is to follow.
    pub async fn send_follow_ups(&self) -> anyhow::Result<()> {
        let Some(follow_up_queue) = self.follow_up_queue else { return Ok(()) };
        let follow_ups = std::mem::take(&mut self.handled().follow_ups);
        for next in follow_ups {
            follow_up_queue.send(next.clone()).await?;
            self.sent.lock().push(next);
        }
        Ok(())
    }

    /// The cloud may have changed, so what was read of it and the plans that were asked for before are out of date.
    pub fn note_apply(&self) {
        self.engine.recent_reads.iter().for_each(RecentReads::forget_all);
        self.sent.lock().clear();
    }

    /// Returns the branch's tip.
    pub async fn fetch(&self, branch: &str, commits: &[&ObjectId]) -> anyhow::Result<ObjectId> {
        let remote = self.forge.remote().await?;
        Ok(self.git.fetch(&remote, &format!("refs/heads/{branch}"), commits).await?)
    }

    /// Fetches `commits` with it.
    pub async fn fetch_default_branch(&self, commits: &[&ObjectId]) -> anyhow::Result<DefaultBranch> {
        let tip = self.fetch(self.default_branch, commits).await?;
        let tree = self.git.tree(&tip).await?;
        let read = Settings::read(&*tree);
        tree.check_intact()?;
        let settings_error = read.as_ref().err().cloned();
        let mut settings = read.unwrap_or_default();
        settings.plan_only = plan_only::is_on(self.git, &tip, &tree).await?;
        let guardrails = Arc::new(Guardrails::read(settings.clone(), &tree));
        tree.check_intact()?;
        Ok(DefaultBranch { tip, settings, settings_error, guardrails, tree, indexes: Mutex::default() })
    }

    /// `None` in an empty repository.
    pub async fn fetch_default_branch_if_any(&self) -> anyhow::Result<Option<DefaultBranch>> {
        match self.fetch_default_branch(&[]).await {
            Err(error) if error.downcast_ref().is_some_and(|it: &GitError| it.is_for_lack_of(self.default_branch)) => {
                tracing::info!("the repository has no branch {}, so there is nothing to do", self.default_branch);
                Ok(None)
            }
            fetched => fetched.map(Some),
        }
    }

    /// Tells a rewritten history from a fetch that another job has overtaken.
    pub async fn is_still_tip(&self, main: &DefaultBranch) -> anyhow::Result<bool> {
        Ok(self.fetch(self.default_branch, &[]).await? == main.tip)
    }

    /// Whether a commit that the branch may no longer have is here, or can be fetched.
    pub async fn can_get(&self, commit: &ObjectId) -> anyhow::Result<bool> {
        if self.git.has(commit).await? || self.fetch(self.default_branch, &[commit]).await.is_ok() {
            return Ok(true);
        }
        // It is gone only if the remote answers at all, and then still refuses it.
        self.fetch(self.default_branch, &[]).await?;
        Ok(self.fetch(self.default_branch, &[commit]).await.is_ok())
    }

    /// The files of a commit. They cost no call to git if its stacks have been read.
    pub async fn tree(&self, main: &DefaultBranch, id: &ObjectId) -> anyhow::Result<Arc<Tree>> {
        let indexed = main.indexes.lock().get(&(id.clone(), PlanMode::Full)).map(|index| index.tree.clone());
        match indexed.or_else(|| (*id == main.tip).then(|| main.tree.clone())) {
            Some(tree) => Ok(tree),
            None => Ok(self.git.tree(id).await?),
        }
    }

    /// The stacks of a commit or tree.
    pub async fn index(&self, main: &DefaultBranch, id: &ObjectId, mode: PlanMode) -> anyhow::Result<Arc<StackIndex>> {
        let key = (id.clone(), mode);
        if let Some(known) = main.indexes.lock().get(&key) {
            return Ok(known.clone());
        }
        let tree = if *id == main.tip { main.tree.clone() } else { self.git.tree(id).await? };
        let others = self.others(mode);
        let index = Arc::new(self.engine.index(tree, others, &main.settings, mode).await);
        index.tree.check_intact()?;
        others.check_intact()?;
        main.indexes.lock().insert(key, index.clone());
        Ok(index)
    }

    fn others(&self, mode: PlanMode) -> &Arc<OtherRepositories> {
        let [full, preview] = &self.others;
        if mode == PlanMode::Full { full } else { preview }
    }

    /// Work that draws on it stops when this job is superseded or interrupted.
    pub fn allowance(&self, limit: usize) -> Allowance {
        let ends = [self.superseded.clone(), self.shutdown.clone()];
        Allowance::new(limit, move || ends.iter().any(CancellationToken::is_cancelled))
    }

    /// The stacks that merging a pull request's `head` into `base` would give.
    pub async fn index_merged(
        &self,
        main: &DefaultBranch,
        base: &ObjectId,
        head: &ObjectId,
        mode: PlanMode,
    ) -> anyhow::Result<Result<Arc<StackIndex>, NoHead>> {
        let (before, others) = (self.index(main, base, mode).await?, self.others(mode));
        let allowance = &self.allowance(mode.limit());
        let merging = async {
            // Git would walk all of a head that is too large, so that is found out first.
            let proposed = self.git.tree_within(head, allowance).await?;
            self.allowance(mode.limit()).charge(proposed.weight().saturating_sub(before.tree.weight()))?;
            let tree = match self.git.merge(base, head).await? {
                Merged::Clean(tree) => self.git.tree_within(&tree, allowance).await?,
                Merged::Conflict(files) => return Ok(Err(NoHead::Conflict(files))),
            };
            let index = self.engine.index_change(&before, tree, others, &main.settings, allowance).await?;
            index.tree.check_intact()?;
            others.check_intact()?;
            Ok(Ok(Arc::new(index)))
        };
        match merging.await {
            Err(GitError::CutShort(_)) if self.shutdown.is_cancelled() => Err(Interrupted.into()),
            Err(GitError::CutShort(cause)) => Ok(Err(NoHead::CutShort(cause))),
            other => Ok(other?),
        }
    }

    pub fn record_location(&self, state: &S3Config) -> Result<RecordLocation, Forbidden> {
        Ok(self.engine.access_control.records(self.repo, &location_of(state))?.location_of(state))
    }

    pub async fn record_store(&self, state: &S3Config) -> anyhow::Result<RecordStore> {
        let store = self.engine.access_control.records(self.repo, &location_of(state))?.store(state).await?;
        let mut filings = self.filings.lock().await;
        let filing = match filings.get(store.id()) {
            Some(known) => known.clone(),
            None => find_filing(self, &store).await.unwrap_or_else(|error| Filing::Unknown(format!("{error:#}"))),
        };
        filings.insert(store.id().clone(), filing.clone());
        Ok(store.filed(filing))
    }

    /// Each store that has records of these stacks, once. A state that the operator forbids has none.
    pub async fn record_stores(&self, indexes: &[&StackIndex]) -> Vec<RecordStore> {
        let mut first_in_store = BTreeMap::new();
        for summary in indexes.iter().flat_map(|index| index.stacks.values()) {
            if let Some(BackendConfig::S3(state)) = &summary.backend
                && let Ok(location) = self.record_location(state)
            {
                first_in_store.entry(location).or_insert(state);
            }
        }
        let mut stores = Vec::new();
        for state in first_in_store.into_values() {
            match self.record_store(state).await {
                Ok(store) => stores.push(store),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        stores
    }
}

/// Where a stack keeps its state, if that is in S3. No other stack is recorded or applied.
pub(super) fn state_of<'a>(stack: &AffectedStack, base: &'a StackIndex, head: &'a StackIndex) -> Option<&'a S3Config> {
    match if stack.deleted { base } else { head }.backend(&stack.path)? {
        BackendConfig::S3(state) => Some(state),
        BackendConfig::Local { .. } => None,
    }
}

pub(super) fn location_of(state: &S3Config) -> StateLocation {
    StateLocation::S3 { bucket: state.bucket.clone(), key: state.key.clone() }
}
