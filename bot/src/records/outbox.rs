//! Notifications, from the outcome that causes one until its receiver has it.
//!
//! A [`Delivery`] is written before its outcome is marked as posted, so a job that dies in between writes it again. Its
//! ID follows from the outcome, and is noted in [`Announced`] before the delivery is deleted. So the second one is not sent.

use std::fmt;

use carina_core::backend::StateLocation;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::forge::{Login, PullNumber, RepoName};
use crate::repo::{ObjectId, StackPath};

/// For each stack. Only one that a dead job may write again needs to be among them.
const SENT_KEPT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Applied,
    Failed,
    Waiting,
    Drifted,
}

/// The start of a hash, as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(String);

/// What has happened to one stack. It names things, and holds no value and no error's text: its readers may have no
/// access to the repository.
#[derive(Clone, Debug)]
pub struct Notification {
    pub id: Fingerprint,
    pub topic: Topic,
    pub at: Timestamp,
    pub repo: RepoName,
    pub path: StackPath,
    pub commit: ObjectId,
    pub pull: Option<PullNumber>,
    /// Who merged or pushed.
    pub by: Option<Login>,
    /// Where a person acts.
    pub url: String,
    pub details: Vec<String>,
}

/// One notification that one receiver has yet to get.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub notification: Notification,
    pub location: StateLocation,
    /// Of its URL, which is a credential and is stored nowhere.
    pub receiver: Fingerprint,
    /// Set while a process is sending it, and new for each attempt.
    pub claim: Option<Uuid>,
}

/// What has been said of one stack.
#[derive(Clone, Debug, Default)]
pub struct Announced {
    /// The last deliveries that were taken, or given up. Oldest first.
    pub(super) sent: Vec<Fingerprint>,
    /// Of the drift that was announced, until it is gone.
    pub drift: Option<Fingerprint>,
    /// Tells a drift that has come back from its earlier self.
    pub drifts: u64,
}

impl Topic {
    pub const ALL: [Self; 4] = [Self::Applied, Self::Failed, Self::Waiting, Self::Drifted];

    /// A part of notifications' IDs, so it never changes.
    pub fn word(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Drifted => "drifted",
        }
    }
}

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        Self(hex::encode(&Sha256::digest(text)[..16]))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Delivery {
    pub fn id(&self) -> Fingerprint {
        Fingerprint::of(&format!("{} {}", self.notification.id, self.receiver))
    }

    /// Takes it if it is free, or if its claim is still the `stale` one.
    pub fn try_claim(mut self, claim: Uuid, stale: Option<Uuid>) -> Self {
        if self.claim.is_none() || self.claim == stale {
            self.claim = Some(claim);
        }
        self
    }

    pub fn release(mut self, claim: Uuid) -> Self {
        self.claim.take_if(|held| *held == claim);
        self
    }
}

impl Announced {
    pub fn has_sent(&self, delivery: &Delivery) -> bool {
        self.sent.contains(&delivery.id())
    }

    pub fn note_sent(&mut self, delivery: &Delivery) {
        if !self.has_sent(delivery) {
            self.sent.push(delivery.id());
            self.sent.drain(..self.sent.len().saturating_sub(SENT_KEPT));
        }
    }

    /// `None` if the stack no longer has any.
    pub fn note_drift(&mut self, drift: Option<&Fingerprint>) {
        if self.drift.as_ref() != drift {
            self.drift = drift.cloned();
            self.drifts += 1;
        }
    }
}

/// Version 1 of these records, as they are written. See [`crate::stored`] for how to change one.
mod format {
    use jiff::Timestamp;
    use uuid::Uuid;

    use super::{Fingerprint, Login, ObjectId, PullNumber, RepoName, StackPath};
    use crate::stored::plan::StateLocation;
    use crate::stored::{Storable, stored_as_is, stored_form};

    stored_as_is!(Fingerprint);
    stored_form! { enum Topic for super::Topic { Applied, Failed, Waiting, Drifted, } }
    stored_form! {
        struct Notification for super::Notification {
            id: Fingerprint,
            topic: Topic,
            at: Timestamp,
            repo: RepoName,
            path: StackPath,
            commit: ObjectId,
            pull: Option<PullNumber>,
            by: Option<Login>,
            url: String,
            details: Vec<String>,
        }
    }
    stored_form! {
        struct Delivery for super::Delivery {
            notification: Notification,
            location: StateLocation,
            receiver: Fingerprint,
            claim: Option<Uuid>,
        }
    }
    stored_form! {
        struct Announced for super::Announced { sent: Vec<Fingerprint>, drift: Option<Fingerprint>, drifts: u64, }
    }
}
