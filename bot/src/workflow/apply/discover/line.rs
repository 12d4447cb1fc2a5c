//! A stretch of the default branch's own history, and what git and the branch's log say of each step in it.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::forge::{BranchMove, PullRequest};
use crate::repo::{CommitRange, Merged, ObjectId};
use crate::workflow::context::JobContext;

pub(super) struct Line {
    /// Oldest first.
    pub steps: Vec<CommitRange>,
    /// For each commit, how many steps lead up to it.
    heights: HashMap<ObjectId, usize>,
}

/// What the branch's log says of one step.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logged {
    Push,
    Merge(Option<Timestamp>),
    /// The log has later steps, so it is not behind, but it does not tell of this one.
    Passed,
    /// The log has neither this step nor a later one.
    NotYet,
    Withheld,
}

impl Line {
    pub fn new(newest_first: Vec<CommitRange>) -> Self {
        let steps: Vec<_> = newest_first.into_iter().rev().collect();
        let commits = steps.first().map(|first| &first.before).into_iter().chain(steps.iter().map(|step| &step.after));
        Self { heights: commits.cloned().zip(0..).collect(), steps }
    }

    pub fn logged(&self, log: Option<&[BranchMove]>, step: usize) -> Logged {
        let Some(log) = log else { return Logged::Withheld };
        let reaching = log.iter().rev().filter_map(|entry| Some((*self.heights.get(&entry.after)?, entry)));
        let Some((end, entry)) = reaching.filter(|(end, _)| *end > step).min_by_key(|(end, _)| *end) else {
            return Logged::NotYet;
        };
        // An entry that starts off this line may have rewritten it, and then vouches only for a merge's last commit.
        let covers = self.heights.get(&entry.before).map_or(entry.is_merge && end == step + 1, |start| *start <= step);
        match (covers, entry.is_merge) {
            (false, _) => Logged::Passed,
            (true, true) => Logged::Merge(entry.at),
            (true, false) => Logged::Push,
        }
    }

    /// Whether `step` is one of the commits of `pull`, whose merge ends with the later step `last`.
    ///
    /// GitHub does not say whether it squashed or rebased. It rebased if the steps from some point on change exactly
    /// what the pull request does. A commit that was pushed just before a squash changes something more.
    pub async fn is_part_of(
        &self,
        ctx: &JobContext<'_>,
        pull: &PullRequest,
        step: usize,
        last: usize,
    ) -> anyhow::Result<bool> {
        let earliest = pull.commits.map_or(0, |commits| (last + 1).saturating_sub(commits));
        let (commit, end) = (&self.steps[step].after, &self.steps[last].after);
        if step < earliest || ctx.git.contains(&pull.base, commit).await? {
            return Ok(false);
        }
        if *end == pull.head {
            return Ok(true);
        }
        if !ctx.can_get(&pull.head).await? {
            return Ok(false);
        }
        let Merged::Clean(landed) = ctx.git.merge(end, end).await? else { return Ok(false) };
        for CommitRange { before, after } in self.steps[earliest..=step].iter().rev() {
            // A rebase makes new commits, so one that the branch already had was there before.
            if *after == pull.base || ctx.git.contains(&pull.head, after).await? {
                break;
            }
            if matches!(ctx.git.merge(before, &pull.head).await?, Merged::Clean(tree) if tree == landed) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
