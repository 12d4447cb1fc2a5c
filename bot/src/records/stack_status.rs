//! How far the bot has got: with one stack, whichever pull request asks, and with the default branch.

use carina_lang::Address;

use crate::forge::{PullNumber, RepoName};
use crate::gate::Hold;
use crate::repo::ObjectId;

/// A stack is either free or held. An apply before the merge takes the hold, and the merge or `/carina unlock` ends it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StackStatus {
    /// The newest commit of the default branch on which an apply was begun. No older one is applied after that.
    pub begun: Option<ObjectId>,
    /// The newest that was applied in full.
    pub applied: Option<ObjectId>,
    pub hold: Option<Hold>,
}

impl StackStatus {
    pub fn is_held_by(&self, repo: &RepoName, pull: PullNumber) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_by(repo, pull))
    }

    pub fn begin(&mut self, tip: &ObjectId) {
        self.begun = Some(tip.clone());
    }

    pub fn mark_applied(&mut self, tip: &ObjectId) {
        self.begin(tip);
        self.applied = Some(tip.clone());
    }

    /// A hold that is there already stays, with what it has created.
    pub fn take_hold(&mut self, repo: &RepoName, pull: PullNumber) {
        self.hold.get_or_insert_with(|| Hold { repo: repo.clone(), pull, created: Default::default() });
    }

    pub fn note_created<'a>(&mut self, repo: &RepoName, pull: PullNumber, created: impl Iterator<Item = &'a Address>) {
        if let Some(hold) = self.hold.as_mut().filter(|hold| hold.is_by(repo, pull)) {
            hold.created.extend(created.cloned());
        }
    }

    pub fn release_hold(&mut self) {
        self.hold = None;
    }

    pub fn release_hold_of(&mut self, repo: &RepoName, pull: PullNumber) {
        self.hold.take_if(|hold| hold.is_by(repo, pull));
    }
}

/// How far the default branch has been searched for merges and pushes.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub commit: ObjectId,
}
