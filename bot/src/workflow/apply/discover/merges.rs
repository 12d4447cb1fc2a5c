//! What one job has learnt from the forge about merged pull requests. Nothing is asked twice.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::engine::PlanMode;
use crate::forge::{ForgeError, Merge, PullNumber, PullRequest, PullState};
use crate::repo::ObjectId;
use crate::workflow::context::{DefaultBranch, JobContext};

/// GitHub's answers have caught up long before this.
const LONGEST_LAG: SignedDuration = SignedDuration::from_hours(1);

pub(super) type Pulls = BTreeSet<PullNumber>;

pub(super) struct KnownMerges<'a> {
    ctx: &'a JobContext<'a>,
    /// `None` for one that has not landed on the default branch.
    pulls: BTreeMap<PullNumber, Option<(PullRequest, Merge)>>,
    indexed: BTreeMap<ObjectId, Pulls>,
    /// By the last commit of their merge. They may have been merged into another branch.
    by_commit: BTreeMap<ObjectId, Pulls>,
    /// Merged a moment ago, with no word of which commit that made.
    unplaced: Pulls,
    has_read_recent: bool,
    has_read_recorded: bool,
}

impl<'a> KnownMerges<'a> {
    pub fn new(ctx: &'a JobContext<'a>) -> Self {
        let (pulls, indexed, by_commit, unplaced) = Default::default();
        Self { ctx, pulls, indexed, by_commit, unplaced, has_read_recent: false, has_read_recorded: false }
    }

    pub fn learn(&mut self, pull: &PullRequest) {
        let landed = match &pull.state {
            PullState::Merged(merge) if pull.base_branch == self.ctx.default_branch => {
                self.place(pull.number, merge.commit.clone(), merge.at);
                Some((pull.clone(), merge.clone()))
            }
            _ => None,
        };
        self.pulls.insert(pull.number, landed);
    }

    /// For a number that another method has given.
    pub fn get(&self, number: PullNumber) -> Option<&(PullRequest, Merge)> {
        self.pulls.get(&number)?.as_ref()
    }

    pub fn pull_requests(&self) -> Vec<PullRequest> {
        self.pulls.values().flatten().map(|(pull, _)| pull.clone()).collect()
    }

    pub fn has_unplaced(&self) -> bool {
        let is_indexed = |number| self.indexed.values().any(|pulls| pulls.contains(number));
        !self.unplaced.iter().all(is_indexed)
    }

    /// What GitHub's index of commits says.
    pub async fn indexed(&mut self, commit: &ObjectId) -> Result<Pulls, ForgeError> {
        if let Some(known) = self.indexed.get(commit) {
            return Ok(known.clone());
        }
        let pulls = self.landed(self.ctx.forge.pull_requests_that_merged(commit).await?).await?;
        self.indexed.insert(commit.clone(), pulls.clone());
        Ok(pulls)
    }

    /// Those known so far whose merge ends with `commit`.
    pub async fn ending_at(&mut self, commit: &ObjectId) -> Result<Pulls, ForgeError> {
        self.landed(self.by_commit.get(commit).into_iter().flatten().copied().collect()).await
    }

    pub async fn read_recent(&mut self) -> Result<(), ForgeError> {
        if !std::mem::replace(&mut self.has_read_recent, true) {
            for merge in self.ctx.forge.recent_merges().await? {
                self.place(merge.pull, merge.commit, Some(merge.at));
            }
        }
        Ok(())
    }

    /// Reads each pull request that has recorded plans and is no longer open. A pull request's own page never lags, so
    /// this finds every merge that was reviewed.
    pub async fn read_recorded(&mut self, main: &DefaultBranch) -> anyhow::Result<()> {
        if std::mem::replace(&mut self.has_read_recorded, true) {
            return Ok(());
        }
        let ctx = self.ctx;
        let index = ctx.index(main, &main.tip, PlanMode::Full).await?;
        let mut recorded = Pulls::new();
        for store in ctx.record_stores(&[&index]).await {
            match store.pulls_with_plans(ctx.repo).await {
                Ok(pulls) => recorded.extend(pulls),
                // Its stacks cannot be enqueued either, and its cursor stays where it is.
                Err(error) => tracing::warn!("{}", error.with_causes()),
            }
        }
        if !recorded.is_empty() {
            recorded = &recorded - &Pulls::from_iter(ctx.forge.open_pull_numbers().await?);
        }
        self.landed(Vec::from_iter(recorded)).await?;
        Ok(())
    }

    /// Those of `numbers` that have landed on the default branch. One that the forge does not have, such as a number
    /// from a fork's parent, must not stop every later merge.
    async fn landed(&mut self, numbers: Vec<PullNumber>) -> Result<Pulls, ForgeError> {
        for number in &numbers {
            if !self.pulls.contains_key(number) {
                match self.ctx.forge.pull_request(*number).await {
                    Ok(pull) => self.learn(&pull),
                    Err(ForgeError::NotFound(_)) => _ = self.pulls.insert(*number, None),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(numbers.into_iter().filter(|number| self.get(*number).is_some()).collect())
    }

    fn place(&mut self, pull: PullNumber, commit: Option<ObjectId>, at: Option<Timestamp>) {
        if let Some(commit) = commit {
            self.by_commit.entry(commit).or_default().insert(pull);
        } else if may_lag(at) {
            self.unplaced.insert(pull);
        }
    }
}

/// Whether GitHub's other answers may not know yet of what happened then.
pub(super) fn may_lag(at: Option<Timestamp>) -> bool {
    at.is_some_and(|at| Timestamp::now().duration_since(at) < LONGEST_LAG)
}
