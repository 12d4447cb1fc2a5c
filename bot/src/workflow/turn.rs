//! What every handler works with: the job, the default branch, and the records.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use carina_core::backend::StateLocation;
use carina_lang::{BackendConfig, S3Config};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Door, Handled, Happening, Workflow};
use crate::forge::{Forge, PullNumber, RepoName};
use crate::records::{Proposal, Shelf};
use crate::render::{Retry, Revisions};
use crate::repo::{Merged, ObjectId, Repository, Settings, SettingsError, Survey, Target, Tree};
use crate::review::{Access, Engine};

pub(super) struct Turn<'a> {
    pub engine: &'a Engine,
    pub git: &'a Repository,
    pub door: Door,
    pub has_credentials: bool,
    pub repo: &'a RepoName,
    pub forge: &'a dyn Forge,
    pub default_branch: &'a str,
    pub superseded: CancellationToken,
    pub shutdown: CancellationToken,
    pub retry: Retry,
    pub id: Uuid,
    handled: Mutex<Handled>,
}

/// The default branch as it was just fetched. Its settings govern everything.
pub(super) struct Trunk {
    pub tip: ObjectId,
    /// The defaults, if there is a `settings_error`.
    pub settings: Settings,
    pub settings_error: Option<SettingsError>,
    tree: Arc<Tree>,
    surveys: Mutex<HashMap<(ObjectId, Access), Arc<Survey>>>,
}

/// A record, and where it was found.
#[derive(Clone)]
pub(super) struct Filed<T> {
    pub shelf: Shelf,
    pub record: T,
}

impl<'a> Turn<'a> {
    pub fn new(workflow: &'a Workflow, forge: &'a dyn Forge, default_branch: &'a str) -> Self {
        Self {
            engine: &workflow.engine,
            git: &workflow.git,
            door: workflow.door,
            has_credentials: workflow.has_credentials,
            repo: &workflow.engine.repo,
            forge,
            default_branch,
            superseded: CancellationToken::new(),
            shutdown: CancellationToken::new(),
            retry: Retry::ByHand,
            id: Uuid::new_v4(),
            handled: Mutex::default(),
        }
    }

    pub fn handled(&self) -> MutexGuard<'_, Handled> {
        self.handled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn follow_with(&self, next: Happening) {
        let follow_ups = &mut self.handled().follow_ups;
        if !follow_ups.contains(&next) {
            follow_ups.push(next);
        }
    }

    /// Returns the branch's tip.
    pub async fn fetch(&self, branch: &str, commits: &[&ObjectId]) -> anyhow::Result<ObjectId> {
        let remote = self.forge.remote().await?;
        Ok(self.git.fetch(&remote, &format!("refs/heads/{branch}"), commits).await?)
    }

    /// Fetches the default branch, and `commits` with it.
    pub async fn trunk(&self, commits: &[&ObjectId]) -> anyhow::Result<Trunk> {
        let tip = self.fetch(self.default_branch, commits).await?;
        let tree = self.git.tree(&tip).await?;
        let read = Settings::read(&*tree);
        let settings_error = read.as_ref().err().cloned();
        Ok(Trunk { tip, settings: read.unwrap_or_default(), settings_error, tree, surveys: Mutex::default() })
    }

    /// Tells a rewritten history from a fetch that another job has overtaken.
    pub async fn is_still_tip(&self, trunk: &Trunk) -> anyhow::Result<bool> {
        Ok(self.fetch(self.default_branch, &[]).await? == trunk.tip)
    }

    /// Whether a commit that the branch may no longer have is here, or can be fetched.
    pub async fn can_get(&self, commit: &ObjectId) -> bool {
        self.git.has(commit).await || self.fetch(self.default_branch, &[commit]).await.is_ok()
    }

    /// The stacks of a commit or tree.
    pub async fn survey(&self, trunk: &Trunk, id: &ObjectId, access: Access) -> anyhow::Result<Arc<Survey>> {
        let surveys = || trunk.surveys.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (id.clone(), access);
        if let Some(known) = surveys().get(&key) {
            return Ok(known.clone());
        }
        let tree = if *id == trunk.tip { trunk.tree.clone() } else { self.git.tree(id).await? };
        let survey = Arc::new(self.engine.survey(tree, &trunk.settings, access).await);
        surveys().insert(key, survey.clone());
        Ok(survey)
    }

    /// The stacks that merging `head` into `base` would give, or else the paths in conflict.
    pub async fn survey_merged(
        &self,
        trunk: &Trunk,
        base: &ObjectId,
        head: &ObjectId,
        access: Access,
    ) -> anyhow::Result<Result<Arc<Survey>, Vec<String>>> {
        Ok(match self.git.merge(base, head).await? {
            Merged::Clean(tree) => Ok(self.survey(trunk, &tree, access).await?),
            Merged::Conflict(files) => Err(files),
        })
    }

    pub fn revisions(&self, head: &ObjectId, base: &ObjectId, base_branch: &str) -> Revisions {
        let repo_url = self.forge.web_url();
        Revisions { head: head.clone(), base: base.clone(), base_branch: base_branch.to_owned(), repo_url }
    }

    pub async fn shelf(&self, state: &S3Config) -> anyhow::Result<Shelf> {
        Ok(self.engine.policy.records(self.repo, &location_of(state))?.shelf(state).await?)
    }

    /// Each shelf that has records of these stacks, once. A state that the policy forbids has none.
    pub async fn shelves(&self, surveys: &[&Survey]) -> anyhow::Result<Vec<Shelf>> {
        let mut first_on_shelf = BTreeMap::new();
        for outline in surveys.iter().flat_map(|survey| survey.stacks.values()) {
            if let Some(BackendConfig::S3(state)) = &outline.backend
                && let Ok(records) = self.engine.policy.records(self.repo, &location_of(state))
            {
                first_on_shelf.entry(records.shelf_id(state)).or_insert(state);
            }
        }
        let mut shelves = Vec::new();
        for state in first_on_shelf.into_values() {
            match self.shelf(state).await {
                Ok(shelf) => shelves.push(shelf),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        Ok(shelves)
    }

    /// A shelf that cannot be read is passed over: what is not found counts as not reviewed.
    pub async fn proposals(&self, shelves: &[Shelf], pull: PullNumber) -> Vec<Filed<Proposal>> {
        let mut reads = Vec::new();
        for shelf in shelves {
            reads.push(shelf.proposals(self.repo, pull));
        }
        let mut found = Vec::new();
        for (shelf, read) in shelves.iter().zip(join_all(reads).await) {
            match read {
                Ok(records) => found.extend(records.into_iter().map(|record| Filed { shelf: shelf.clone(), record })),
                Err(error) => tracing::warn!("{:#}", anyhow::Error::from(error)),
            }
        }
        found
    }
}

/// Where a target keeps its state, if that is in S3. No other stack is recorded or applied.
pub(super) fn state_of<'a>(target: &Target, base: &'a Survey, head: &'a Survey) -> Option<&'a S3Config> {
    match if target.deleted { base } else { head }.backend(&target.path)? {
        BackendConfig::S3(state) => Some(state),
        BackendConfig::Local { .. } => None,
    }
}

pub(super) fn location_of(state: &S3Config) -> StateLocation {
    StateLocation::S3 { bucket: state.bucket.clone(), key: state.key.clone() }
}
