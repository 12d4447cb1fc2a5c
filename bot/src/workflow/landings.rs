//! Finds what has landed on the default branch: merged pull requests, and direct pushes.

use std::collections::BTreeMap;

use super::turn::{Trunk, Turn};
use crate::forge::{ForgeError, Login, Merge, PullNumber, PullRequest, PullState};
use crate::records::Subject;
use crate::repo::{Advance, ObjectId};

/// GitHub is asked about each commit. Any before these are taken as one direct push.
const MOST_COMMITS: usize = 200;

#[derive(Clone)]
pub(super) struct Landing {
    pub advance: Advance,
    pub source: Source,
}

#[derive(Clone)]
pub(super) enum Source {
    Merge(Box<PullRequest>, Merge),
    /// Only its event says who pushed.
    Push(Option<Login>),
}

impl Landing {
    pub fn subject(&self) -> Subject {
        match &self.source {
            Source::Merge(pull, _) => Subject::Merge(pull.number),
            Source::Push(_) => Subject::Push(self.advance.after.clone()),
        }
    }
}

/// Asks GitHub about each commit once.
pub(super) struct Tracer<'a> {
    turn: &'a Turn<'a>,
    sources: BTreeMap<ObjectId, Source>,
}

impl<'a> Tracer<'a> {
    pub fn new(turn: &'a Turn<'a>) -> Self {
        Self { turn, sources: BTreeMap::new() }
    }

    /// Oldest first. The commits of a rebase merge are one landing, and so are direct pushes in a row.
    pub async fn between(&mut self, from: &ObjectId, to: &ObjectId) -> anyhow::Result<Vec<Landing>> {
        let steps = self.turn.git.line(Some(from), to, MOST_COMMITS).await?;
        let mut landings = Vec::new();
        let start = steps.last().map_or(to, |oldest| &oldest.before);
        if start != from {
            // The history was rewritten, or is too long.
            let advance = Advance { before: from.clone(), after: start.clone() };
            landings.push(Landing { advance, source: Source::Push(None) });
        }
        for advance in steps.into_iter().rev() {
            let source = self.source(&advance.after).await?;
            match landings.last_mut() {
                Some(last) if pull_of(&last.source) == pull_of(&source) => last.advance.after = advance.after,
                _ => landings.push(Landing { advance, source }),
            }
        }
        Ok(landings)
    }

    /// `None` if the default branch does not have the merge, or not yet.
    pub async fn of_merge(&mut self, pull: &PullRequest, trunk: &Trunk) -> anyhow::Result<Option<Landing>> {
        let PullState::Merged(merge) = &pull.state else { return Ok(None) };
        let source = Source::Merge(Box::new(pull.clone()), merge.clone());
        let mut newest = &trunk.tip;
        if let Some(commit) = &merge.commit
            && self.turn.git.contains(&trunk.tip, commit).await?
        {
            self.sources.insert(commit.clone(), source.clone());
            newest = commit;
        }
        let mut found: Option<Advance> = None;
        for step in self.turn.git.line(None, newest, MOST_COMMITS).await? {
            let is_its_own = pull_of(&self.source(&step.after).await?) == Some(pull.number);
            match &mut found {
                Some(advance) if is_its_own => advance.before = step.before,
                None if is_its_own => found = Some(step),
                None if step.after != pull.base => {}
                _ => break,
            }
        }
        Ok(found.map(|advance| Landing { advance, source }))
    }

    async fn source(&mut self, commit: &ObjectId) -> Result<Source, ForgeError> {
        if let Some(known) = self.sources.get(commit) {
            return Ok(known.clone());
        }
        let mut source = Source::Push(None);
        for number in self.turn.forge.pull_requests_that_merged(commit).await? {
            let pull = self.turn.forge.pull_request(number).await?;
            if let PullState::Merged(merge) = pull.state.clone()
                && pull.base_branch == self.turn.default_branch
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
