//! For tens of seconds after a merge, GitHub may not say which pull request a commit came from.
//!
//! A job does not wait for that. It fails with [`NotKnownYet`] before it applies anything, and is run again.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::forge::PullNumber;
use crate::repo::ObjectId;

/// How long a commit that nothing explains, not even the branch's log, is asked about before it is a direct push.
pub(super) const DEFAULT_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum NotKnownYet {
    #[error(
        "GitHub does not say yet which pull request {} came from, so nothing was applied. It usually does within a minute",
        .0.short()
    )]
    Source(ObjectId),
    #[error("{branch} does not have the merge of pull request {pull} yet")]
    Merge { branch: String, pull: PullNumber },
}

/// Remembers, from job to job, since when the branch's log has been behind one tip.
pub(super) struct Patience {
    limit: Duration,
    since: Mutex<Option<(ObjectId, Instant)>>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, since: Mutex::default() }
    }

    /// The first question about a tip starts the clock.
    pub fn lasts_for(&self, tip: &ObjectId) -> bool {
        let mut since = self.since.lock();
        since.take_if(|(known, _)| known != tip);
        since.get_or_insert_with(|| (tip.clone(), Instant::now())).1.elapsed() < self.limit
    }
}
