//! Whose approval counts.
//!
//! Nobody approves their own change, and that includes one that rides along. A push straight to main makes the stack
//! wait, and the next pull request's plan includes it. So the pusher's approval of that pull request does not count.

use std::collections::{BTreeMap, BTreeSet};

use super::{PendingChange, Rules};
use crate::forge::{Login, PullReview, ReviewState};

/// The newest review of each person with write access, but for the pull request's author.
#[derive(Default)]
pub struct LatestReviews(pub BTreeMap<Login, PullReview>);

impl LatestReviews {
    /// Their requests for changes stand.
    pub fn drop_approvals_of(&mut self, people: &BTreeSet<Login>) {
        self.0.retain(|login, review| review.state != ReviewState::Approves || !people.contains(login));
    }

    pub fn with(&self, state: ReviewState) -> impl Iterator<Item = &PullReview> {
        self.0.values().filter(move |review| review.state == state)
    }
}

/// Those of `approvers` who wrote none of the `others` in the same plan that still lack approvals.
pub(super) fn independent_approvers<'a, 'b: 'a>(
    approvers: &BTreeSet<Login>,
    others: impl IntoIterator<Item = &'a PendingChange<'b>>,
    rules: &Rules,
) -> BTreeSet<Login> {
    let lacks_approvals = |change: &&PendingChange| {
        change.authorizations.iter().map(|one| one.approvers.len()).max().unwrap_or(0) < rules.approvals
    };
    let unapproved: Vec<_> = others.into_iter().filter(lacks_approvals).collect();
    let mut independent = approvers - &unapproved.iter().flat_map(|change| &change.contributors).cloned().collect();
    if unapproved.iter().any(|change| change.has_unknown_author) {
        // Nobody knows who pushed, so it may have been one of them.
        independent.pop_last();
    }
    independent
}
