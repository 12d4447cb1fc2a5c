//! Finds what has landed on the default branch: merged pull requests, and direct pushes.
//!
//! A push event lists commits and not pull requests, and any event may be lost. So the branch's own history is walked.
//! GitHub's index says which pull request brought a commit, but it lags. For a commit that it does not know, these are
//! asked in turn: the recently closed pull requests, the branch's log, and the pull requests that have recorded plans.

mod line;
mod merges;

use std::collections::BTreeMap;

use self::line::{Line, Logged};
use self::merges::{KnownMerges, Pulls, may_lag};
use crate::forge::{BranchMove, ForgeError, Login, Merge, PullRequest, PullState};
use crate::records::Trigger;
use crate::repo::{CommitRange, ObjectId};
use crate::workflow::context::{DefaultBranch, JobContext};
use crate::workflow::lag::NotKnownYet;

/// The largest count that git takes.
const ALL_STEPS: usize = i32::MAX as usize;
/// GitHub rebases no pull request that has more commits.
const LONGEST_MERGE: usize = 250;

/// One merge, or direct pushes in a row.
#[derive(Clone)]
pub(in crate::workflow) struct BranchUpdate {
    pub range: CommitRange,
    pub source: Source,
}

#[derive(Clone)]
pub(in crate::workflow) enum Source {
    Merge(Box<PullRequest>, Merge),
    /// Only its event says who pushed.
    Push(Option<Login>),
}

impl BranchUpdate {
    pub fn trigger(&self) -> Trigger {
        match &self.source {
            Source::Merge(pull, _) => Trigger::Merge(pull.number),
            Source::Push(_) => Trigger::Push(self.range.after.clone()),
        }
    }
}

/// A stretch of the branch that [`MergeFinder::next`] goes through.
pub(super) struct Walk {
    /// It goes on to the tip, since a merge is known by its last commit.
    line: Line,
    left: std::ops::Range<usize>,
    /// From a commit that the branch no longer has to where the line starts.
    rewrite: Option<CommitRange>,
}

pub(in crate::workflow) struct MergeFinder<'a> {
    ctx: &'a JobContext<'a>,
    merges: KnownMerges<'a>,
    /// `None` until it has been read.
    log: Option<Log>,
    /// Empty for a direct push.
    sources: BTreeMap<ObjectId, Pulls>,
}

/// `None` if it is withheld.
struct Log(Option<Vec<BranchMove>>);

impl<'a> MergeFinder<'a> {
    pub fn new(ctx: &'a JobContext<'a>) -> Self {
        Self { ctx, merges: KnownMerges::new(ctx), log: None, sources: BTreeMap::new() }
    }

    /// Oldest first.
    pub async fn between(
        &mut self,
        main: &DefaultBranch,
        from: &ObjectId,
        to: &ObjectId,
    ) -> anyhow::Result<Vec<BranchUpdate>> {
        let (mut walk, mut all) = (self.walk(main, from, to).await?, Vec::new());
        while let Some(updates) = self.next(main, &mut walk).await? {
            all.extend(updates);
        }
        Ok(all)
    }

    pub(super) async fn walk(&self, main: &DefaultBranch, from: &ObjectId, to: &ObjectId) -> anyhow::Result<Walk> {
        let steps = self.ctx.git.line(Some(from), to, ALL_STEPS).await?;
        let start = steps.last().map_or(to, |oldest| &oldest.before);
        let rewrite = (start != from).then(|| CommitRange { before: from.clone(), after: start.clone() });
        let mut later = Vec::new();
        if *to != main.tip {
            later = self.ctx.git.line(Some(to), &main.tip, ALL_STEPS).await?;
        }
        if later.last().is_some_and(|oldest| oldest.before != *to) {
            later.clear();
        }
        Ok(Walk { left: 0..steps.len(), line: Line::new([later, steps].concat()), rewrite })
    }

    /// The commits of a rebase merge are one update, and so are direct pushes in a row. There are several, with the
    /// same range, if a stack of pull requests landed as one commit.
    pub(super) async fn next(
        &mut self,
        main: &DefaultBranch,
        walk: &mut Walk,
    ) -> anyhow::Result<Option<Vec<BranchUpdate>>> {
        let mut found = walk.rewrite.take().map(|range| (range, Pulls::new()));
        for step in walk.left.clone() {
            let pulls = self.source(main, &walk.line, step).await?;
            let range = walk.line.steps[step].clone();
            match &mut found {
                None => found = Some((range, pulls)),
                Some((so_far, same)) if *same == pulls => so_far.after = range.after,
                Some(_) => break,
            }
            walk.left.start += 1;
        }
        let Some((range, pulls)) = found else { return Ok(None) };
        let merges = pulls.iter().filter_map(|number| self.merges.get(*number).cloned());
        let mut sources: Vec<_> = merges.map(|(pull, merge)| Source::Merge(Box::new(pull), merge)).collect();
        if sources.is_empty() {
            sources.push(Source::Push(None));
        }
        Ok(Some(sources.into_iter().map(|source| BranchUpdate { range: range.clone(), source }).collect()))
    }

    /// `None` if the default branch does not have the merge, or not yet.
    pub async fn of_merge(&mut self, pull: &PullRequest, main: &DefaultBranch) -> anyhow::Result<Option<BranchUpdate>> {
        let PullState::Merged(merge) = &pull.state else { return Ok(None) };
        self.merges.learn(pull);
        let Some(end) = self.last_commit(pull, merge, main).await? else { return Ok(None) };
        let longest = pull.commits.unwrap_or(LONGEST_MERGE).clamp(1, LONGEST_MERGE);
        let line = Line::new(self.ctx.git.line(None, &end, longest).await?);
        let Some(last) = line.steps.len().checked_sub(1) else { return Ok(None) };
        let mut first = last;
        while let Some(step) = first.checked_sub(1).filter(|step| line.steps[*step].after != pull.base) {
            let indexed = self.merges.indexed(&line.steps[step].after).await?;
            if !(indexed.contains(&pull.number)
                || indexed.is_empty() && line.is_part_of(self.ctx, pull, step, last).await?)
            {
                break;
            }
            first = step;
        }
        let range = CommitRange { before: line.steps[first].before.clone(), after: end };
        Ok(Some(BranchUpdate { range, source: Source::Merge(Box::new(pull.clone()), merge.clone()) }))
    }

    /// The merges whose plans are still recorded, since no job has enqueued them.
    pub(super) async fn still_recorded(&self, main: &DefaultBranch) -> anyhow::Result<Vec<BranchUpdate>> {
        // What this finder knows from elsewhere must not count.
        let mut finder = MergeFinder::new(self.ctx);
        finder.merges.read_recorded(main).await?;
        let mut updates = Vec::new();
        for pull in finder.merges.pull_requests() {
            updates.extend(finder.of_merge(&pull, main).await?);
        }
        Ok(updates)
    }

    async fn last_commit(
        &mut self,
        pull: &PullRequest,
        merge: &Merge,
        main: &DefaultBranch,
    ) -> anyhow::Result<Option<ObjectId>> {
        let git = self.ctx.git;
        if let Some(commit) = &merge.commit
            && git.contains(&main.tip, commit).await?
        {
            return Ok(Some(commit.clone()));
        }
        let base = git.contains(&main.tip, &pull.base).await?.then_some(&pull.base);
        for step in git.line(base, &main.tip, base.map_or(LONGEST_MERGE, |_| ALL_STEPS)).await? {
            if self.merges.indexed(&step.after).await?.contains(&pull.number) {
                return Ok(Some(step.after));
            }
        }
        Ok(None)
    }

    async fn source(&mut self, main: &DefaultBranch, line: &Line, step: usize) -> anyhow::Result<Pulls> {
        let commit = &line.steps[step].after;
        if let Some(known) = self.sources.get(commit) {
            return Ok(known.clone());
        }
        let mut pulls = Pulls::new();
        // One entry of the log stands for a push of any length, which spares a request for each commit.
        if self.log.as_ref().is_none_or(|log| line.logged(log.0.as_deref(), step) != Logged::Push) {
            pulls = self.merges.indexed(commit).await?;
        }
        let is_stacked = |number: &_| self.merges.get(*number).is_some_and(|(pull, _)| pull.is_stacked);
        if pulls.is_empty() || pulls.iter().any(is_stacked) {
            self.merges.read_recent().await?;
        }
        pulls.extend(self.merges.ending_at(commit).await?);
        if pulls.is_empty() {
            pulls = self.source_of_unindexed(main, line, step).await?;
        }
        self.sources.insert(commit.clone(), pulls.clone());
        Ok(pulls)
    }

    async fn source_of_unindexed(&mut self, main: &DefaultBranch, line: &Line, step: usize) -> anyhow::Result<Pulls> {
        let logged = line.logged(self.log().await?, step);
        let mut pulls = self.claimants(line, step, logged).await?;
        if pulls.is_empty() && !matches!(logged, Logged::Push | Logged::Passed) {
            self.merges.read_recorded(main).await?;
            pulls = self.claimants(line, step, logged).await?;
        }
        let is_patient = || self.ctx.patience.lasts_for(&main.tip);
        let may_be_a_merge = || match logged {
            Logged::Merge(at) => may_lag(at) || at.is_none() && is_patient(),
            Logged::NotYet => is_patient() || self.merges.has_unplaced(),
            Logged::Withheld => self.merges.has_unplaced() && is_patient(),
            Logged::Push | Logged::Passed => false,
        };
        if pulls.is_empty() && may_be_a_merge() {
            return Err(NotKnownYet::Source(line.steps[step].after.clone()).into());
        }
        Ok(pulls)
    }

    /// The pull requests of the first known merge that ends at or after `step`, if the step is a part of it.
    async fn claimants(&mut self, line: &Line, step: usize, logged: Logged) -> anyhow::Result<Pulls> {
        for (last, range) in line.steps.iter().enumerate().skip(step).take(LONGEST_MERGE) {
            let pulls = self.merges.ending_at(&range.after).await?;
            if pulls.is_empty() {
                continue;
            }
            let mut claimants = Pulls::new();
            for (pull, _) in pulls.iter().filter_map(|number| self.merges.get(*number)) {
                // Pushing a pull request's own commits merges it too.
                let is_possible = logged != Logged::Push || range.after == pull.head;
                if last == step || is_possible && line.is_part_of(self.ctx, pull, step, last).await? {
                    claimants.insert(pull.number);
                }
            }
            return Ok(claimants);
        }
        Ok(Pulls::new())
    }

    async fn log(&mut self) -> Result<Option<&[BranchMove]>, ForgeError> {
        if self.log.is_none() {
            self.log = Some(Log(self.ctx.forge.branch_log(self.ctx.default_branch).await?));
        }
        Ok(self.log.as_ref().and_then(|log| log.0.as_deref()))
    }
}
