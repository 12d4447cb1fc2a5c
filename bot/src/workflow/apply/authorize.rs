//! Turns a merged pull request's review into an authorization.
//!
//! The plan that was on the pull request when it was merged is copied, with who merged and who had approved. A plan that
//! was posted after the merge, or was for an earlier head, was not what they merged, and authorizes nothing.

use std::collections::BTreeSet;

use crate::forge::{Login, Merge, PullRequest};
use crate::gate::{Authorization, LatestReviews};
use crate::records::{Located, PullPlans};
use crate::repo::ObjectId;
use crate::workflow::context::JobContext;
use crate::workflow::reviewers::{Pushers, latest_reviews, pushers};

/// What a merged pull request's reviewers saw and said.
#[derive(Default)]
pub(super) struct Reviewed {
    pub plans: Vec<Located<PullPlans>>,
    pub reviews: LatestReviews,
    pub pushers: BTreeSet<Login>,
}

/// `plans` are those that the pull request has recorded.
pub(super) async fn read_reviewed(
    ctx: &JobContext<'_>,
    pull: &PullRequest,
    base: &ObjectId,
    mut plans: Vec<Located<PullPlans>>,
) -> anyhow::Result<Reviewed> {
    let Pushers { known: pushers, are_all } = pushers(ctx, pull, base).await?;
    if !are_all {
        // The log may never come, and a merge cannot be asked for again.
        tracing::warn!(
            "GitHub does not say who pushed the head of pull request {}, so their approval counts",
            pull.number
        );
    }
    if plans.is_empty() {
        return Ok(Reviewed { pushers, ..Reviewed::default() });
    }
    let (comments, reviews) = tokio::try_join!(ctx.forge.comments(pull.number), ctx.forge.reviews(pull.number))?;
    let mut reviews = latest_reviews(ctx.forge, pull, &reviews).await?;
    reviews.drop_approvals_of(&pushers);
    for Located { record, .. } in &mut plans {
        record.find_posted(&comments);
        record.accept_if_approved(&reviews);
    }
    Ok(Reviewed { plans, reviews, pushers })
}

/// A merge authorizes the accepted plan, if it was of the merged head and there to be seen.
pub(super) fn authorized_by(
    merge: &Merge,
    pull: &PullRequest,
    plans: &PullPlans,
    reviews: &LatestReviews,
) -> Option<Authorization> {
    let accepted = plans.state.accepted()?;
    let was_seen = accepted.posted && accepted.is_for(&pull.head) && accepted.posted_at.was_by(merge.at);
    was_seen.then(|| accepted.authorization(&merge.by, reviews))
}
