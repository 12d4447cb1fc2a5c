//! How each stack stands, from its records alone. `status`, `/carina status`, the metrics and the dashboard all show this.
//!
//! Nothing is planned for it. So a stack is `current` when nothing is known to wait there, and a merge that the bot has
//! not heard of yet does not show.

mod gather;
mod locks;
mod reader;

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;
use carina_core::state::LockInfo;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub use gather::{Extent, gather};
pub use locks::{BOT_LOCK_HOLDER, add_locks};
pub use reader::{BucketFinder, Overview, Reader, ServedRepo};

use crate::forge::PullNumber;
use crate::gate::Hold;
use crate::records::{ApplyState, DriftNote, ListedStack, PendingApply, ProgressNote, TaskRecord, UnusableStack};
use crate::repo::{ObjectId, StackPath};

/// A running apply writes its progress more often than this, so an older note is a dead job's.
const PROGRESS_LASTS: SignedDuration = SignedDuration::from_secs(60);

/// In the order in which they are listed, from what most needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Failed,
    Waiting,
    Held,
    Drifted,
    Applying,
    NeverApplied,
    Current,
}

#[derive(Clone, Debug)]
pub struct StackOverview {
    pub path: StackPath,
    /// `None` if its `backend` block cannot be read, or names a state that the operator forbids.
    pub location: Option<StateLocation>,
    /// That of the state's bucket, if it is known.
    pub region: Option<String>,
    pub reads: Vec<StackPath>,
    /// The default branch does not have it: its removal waits, or an open pull request has added and applied it.
    pub is_unlisted: bool,
    /// `None` if its record was not asked for, and `Some(None)` if the bot has never applied it.
    pub applied: Option<Option<ObjectId>>,
    pub hold: Option<Hold>,
    /// The steps of the holder's last apply, if that failed. No pending apply is left of one before the merge.
    pub holders_failure: Option<Vec<TaskRecord>>,
    /// Oldest first. None is finished.
    pub pending: Vec<PendingApply>,
    pub drift: Option<DriftNote>,
    pub progress: Option<ProgressNote>,
    /// A live lock that is not the bot's.
    pub lock: Option<LockInfo>,
    /// What could not be read. Anything may wait there, so the stack counts as failed.
    pub unreadable: Vec<String>,
}

impl Status {
    pub const ALL: [Self; 7] =
        [Self::Failed, Self::Waiting, Self::Held, Self::Drifted, Self::Applying, Self::NeverApplied, Self::Current];

    /// As JSON and the metrics spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Held => "held",
            Self::Drifted => "drifted",
            Self::Applying => "applying",
            Self::NeverApplied => "never_applied",
            Self::Current => "current",
        }
    }

    pub fn words(self) -> &'static str {
        if self == Self::NeverApplied { "never applied" } else { self.name() }
    }
}

impl StackOverview {
    pub fn new(path: StackPath, location: Option<StateLocation>) -> Self {
        let (reads, applied, hold, pending, drift, progress, lock, unreadable) = Default::default();
        Self {
            path,
            location,
            region: None,
            reads,
            is_unlisted: false,
            applied,
            hold,
            holders_failure: None,
            pending,
            drift,
            progress,
            lock,
            unreadable,
        }
    }

    pub fn unusable(stack: UnusableStack) -> Self {
        Self { unreadable: vec![stack.problem], ..Self::new(stack.path, None) }
    }

    pub fn unread(stack: ListedStack, error: String) -> Self {
        Self { unreadable: vec![error], ..Self::listed(stack) }
    }

    fn listed(stack: ListedStack) -> Self {
        Self { region: stack.region, reads: stack.reads, ..Self::new(stack.path, Some(stack.location)) }
    }

    /// What is being applied comes first: it takes in all that waits or has failed there.
    pub fn status(&self) -> Status {
        let has_failed = |one: &PendingApply| matches!(one.state, ApplyState::Failed { .. });
        if !self.unreadable.is_empty() {
            Status::Failed
        } else if self.pending.iter().any(PendingApply::is_queued) {
            Status::Applying
        } else if self.holders_failure.is_some() || self.pending.iter().any(has_failed) {
            Status::Failed
        } else if !self.pending.is_empty() {
            Status::Waiting
        } else if self.hold.is_some() {
            Status::Held
        } else if self.drift.is_some() {
            Status::Drifted
        } else if self.applied == Some(None) {
            Status::NeverApplied
        } else {
            Status::Current
        }
    }

    pub fn needs_attention(&self) -> bool {
        self.status() < Status::Applying || self.lock.is_some()
    }

    /// The default branch's newest commit that was applied in full.
    pub fn commit(&self) -> Option<&ObjectId> {
        self.applied.as_ref()?.as_ref()
    }

    /// Those that are being applied, wait, have failed, or hold it.
    pub fn pull_requests(&self) -> BTreeSet<PullNumber> {
        let pending = self.pending.iter().filter_map(|one| one.trigger.pull());
        pending.chain(self.hold.as_ref().map(|hold| hold.pull)).collect()
    }

    pub fn live_progress(&self) -> Option<&ProgressNote> {
        let is_recent = |note: &&ProgressNote| Timestamp::now().duration_since(note.updated_at) < PROGRESS_LASTS;
        self.progress.as_ref().filter(|_| self.status() == Status::Applying).filter(is_recent)
    }
}
