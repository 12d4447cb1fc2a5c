//! One try at one delivery, which other processes may be trying too.
//!
//! Whoever sends it first writes a claim into it. A claim that has not changed for [`LEASE`] is a dead process's. Each
//! process measures that by itself, so no two clocks need agree.

use std::time::Duration;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;
use uuid::Uuid;

use super::receivers::Receiver;
use super::request::{self, Answer};
use crate::forge::RepoName;
use crate::network::Network;
use crate::records::{Delivery, RecordError, RecordStore};

/// For the records, before the request and again after it.
const RECORDS_DEADLINE: Duration = Duration::from_secs(8);
/// Longer than an attempt can take.
const LEASE: Duration = Duration::from_secs(2 * RECORDS_DEADLINE.as_secs() + request::DEADLINE.as_secs() + 1);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// A delivery, and what this process has learnt of it.
#[derive(Clone)]
pub(super) struct Parcel {
    pub store: RecordStore,
    /// What the repository is called now.
    pub repo: RepoName,
    pub delivery: Delivery,
    /// Another's claim, and when it was first seen.
    other_claim: Option<(Uuid, Instant)>,
    /// It is not to be sent again, though the records may not say so yet.
    is_settled: bool,
}

pub(super) enum Tried {
    /// Nothing was left to send.
    Over,
    /// Another process is sending it.
    Claimed,
    /// [`Parcel::record`] must follow.
    Answered { answer: Answer, claim: Uuid },
}

pub(super) fn is_too_old(delivery: &Delivery) -> bool {
    Timestamp::now().duration_since(delivery.notification.at) > GIVE_UP_AFTER
}

impl Parcel {
    pub fn new(store: RecordStore, repo: RepoName, delivery: Delivery) -> Self {
        Self { store, repo, delivery, other_claim: None, is_settled: false }
    }

    pub async fn try_to_send(&mut self, network: &Network, receiver: &Receiver) -> anyhow::Result<Tried> {
        let claim = Uuid::new_v4();
        let is_ours = !self.is_settled && in_time(self.claim(claim)).await?;
        if self.is_settled {
            return self.record(claim).await.map(|()| Tried::Over);
        }
        if !is_ours {
            return Ok(Tried::Claimed);
        }
        let answer = match request::send(network, receiver, &self.delivery.notification).await {
            Answer::Failed { reason, .. } if is_too_old(&self.delivery) => {
                Answer::Refused { reason: format!("it has waited for a day, and the last try failed: {reason}") }
            }
            answer => answer,
        };
        self.is_settled = !matches!(answer, Answer::Failed { .. });
        Ok(Tried::Answered { answer, claim })
    }

    /// Says whether it is now ours to send.
    async fn claim(&mut self, claim: Uuid) -> Result<bool, RecordError> {
        let stale = self.other_claim.filter(|(_, seen)| seen.elapsed() > LEASE).map(|(other, _)| other);
        let take = |stored: Option<Delivery>| Some(stored?.try_claim(claim, stale));
        let holder = self.store.update_delivery(&self.repo, &self.delivery, take).await?.and_then(|now| now.claim);
        match holder {
            None => self.is_settled = true,
            Some(other) if other != claim => {
                self.other_claim =
                    self.other_claim.filter(|(known, _)| *known == other).or(Some((other, Instant::now())));
            }
            // Only now: before the claim, another process could still send it and write it again.
            Some(_) => self.is_settled = self.store.announced(&self.delivery.location).await?.has_sent(&self.delivery),
        }
        Ok(holder == Some(claim))
    }

    /// Ends the delivery if it is settled, and else frees it for any process to try.
    pub async fn record(&self, claim: Uuid) -> anyhow::Result<()> {
        let Self { store, repo, delivery, is_settled, .. } = self;
        in_time(async {
            if *is_settled {
                store.update_announced(&delivery.location, |announced| announced.note_sent(delivery)).await?;
            }
            let left = |stored: Option<Delivery>| Some(stored.filter(|_| !is_settled)?.release(claim));
            store.update_delivery(repo, delivery, left).await.map(drop)
        })
        .await
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, RecordError>>) -> anyhow::Result<T> {
    Ok(tokio::time::timeout(RECORDS_DEADLINE, work).await.ok().context("the records' bucket does not answer")??)
}
