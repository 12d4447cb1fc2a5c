//! Finds what has landed on the default branch: merged pull requests, and direct pushes.
//!
//! A push event lists commits and not pull requests, and any event may be lost. So the branch's own history is walked,
//! and the forge is asked which pull request brought each commit.

use std::collections::BTreeMap;

use crate::forge::{ForgeError, Login, Merge, PullNumber, PullRequest, PullState};
use crate::records::Trigger;
use crate::repo::{CommitRange, ObjectId};
use crate::workflow::context::{DefaultBranch, JobContext};

/// GitHub is asked about each commit. Any before these are taken as one direct push.
const MAX_COMMITS: usize = 200;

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

/// Asks GitHub about each commit once.
pub(in crate::workflow) struct MergeFinder<'a> {
    ctx: &'a JobContext<'a>,
    sources: BTreeMap<ObjectId, Source>,
}

impl<'a> MergeFinder<'a> {
    pub fn new(ctx: &'a JobContext<'a>) -> Self {
        Self { ctx, sources: BTreeMap::new() }
    }

    /// Oldest first. The commits of a rebase merge are one update, and so are direct pushes in a row.
    pub async fn between(&mut self, from: &ObjectId, to: &ObjectId) -> anyhow::Result<Vec<BranchUpdate>> {
        let steps = self.ctx.git.line(Some(from), to, MAX_COMMITS).await?;
        let mut updates = Vec::new();
        let start = steps.last().map_or(to, |oldest| &oldest.before);
        if start != from {
            // The history was rewritten, or is too long.
            let range = CommitRange { before: from.clone(), after: start.clone() };
            updates.push(BranchUpdate { range, source: Source::Push(None) });
        }
        for range in steps.into_iter().rev() {
            let source = self.source(&range.after).await?;
            match updates.last_mut() {
                Some(last) if pull_of(&last.source) == pull_of(&source) => last.range.after = range.after,
                _ => updates.push(BranchUpdate { range, source }),
            }
        }
        Ok(updates)
    }

    /// `None` if the default branch does not have the merge, or not yet.
    pub async fn of_merge(&mut self, pull: &PullRequest, main: &DefaultBranch) -> anyhow::Result<Option<BranchUpdate>> {
        let PullState::Merged(merge) = &pull.state else { return Ok(None) };
        let source = Source::Merge(Box::new(pull.clone()), merge.clone());
        let mut newest = &main.tip;
        if let Some(commit) = &merge.commit
            && self.ctx.git.contains(&main.tip, commit).await?
        {
            self.sources.insert(commit.clone(), source.clone());
            newest = commit;
        }
        let mut found: Option<CommitRange> = None;
        for step in self.ctx.git.line(None, newest, MAX_COMMITS).await? {
            let is_its_own = pull_of(&self.source(&step.after).await?) == Some(pull.number);
            match &mut found {
                Some(range) if is_its_own => range.before = step.before,
                None if is_its_own => found = Some(step),
                None if step.after != pull.base => {}
                _ => break,
            }
        }
        Ok(found.map(|range| BranchUpdate { range, source }))
    }

    async fn source(&mut self, commit: &ObjectId) -> Result<Source, ForgeError> {
        if let Some(known) = self.sources.get(commit) {
            return Ok(known.clone());
        }
        let mut source = Source::Push(None);
        for number in self.ctx.forge.pull_requests_that_merged(commit).await? {
            let pull = self.ctx.forge.pull_request(number).await?;
            if let PullState::Merged(merge) = pull.state.clone()
                && pull.base_branch == self.ctx.default_branch
            {
                source = Source::Merge(Box::new(pull), merge);
                break;
            }
        }
        self.sources.insert(commit.clone(), source.clone());
        Ok(source)
    }
}

fn pull_of(source: &Source) -> Option<PullNumber> {
    match source {
        Source::Merge(pull, _) => Some(pull.number),
        Source::Push(_) => None,
    }
}
