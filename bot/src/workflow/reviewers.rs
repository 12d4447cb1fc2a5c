//! Asks the forge who has reviewed a pull request, and who has had a hand in it and so cannot approve it.

use std::collections::{BTreeMap, BTreeSet};

use super::context::JobContext;
use crate::forge::{BranchPush, Forge, ForgeError, Login, PullRequest, PullReview};
use crate::gate::LatestReviews;
use crate::repo::{CommitRange, Merged, ObjectId};

/// In a commit that the bot has made, it names whoever asked for that.
pub(super) const REQUESTED_BY: &str = "Carina-Requested-By";

/// Anyone may review a public repository, so only the reviews of people with write access count.
pub(super) async fn latest_reviews(
    forge: &dyn Forge,
    pull: &PullRequest,
    reviews: &[PullReview],
) -> Result<LatestReviews, ForgeError> {
    let newest: BTreeMap<_, _> = reviews.iter().map(|review| (&review.by, review)).collect();
    let mut latest = LatestReviews::default();
    for (login, review) in newest {
        if *login != pull.author && forge.may_write(login).await? {
            latest.0.insert(login.clone(), review.clone());
        }
    }
    Ok(latest)
}

/// Who besides its author has pushed to a pull request, or has had the bot do so.
pub(super) struct Pushers {
    pub known: BTreeSet<Login>,
    /// Whether nobody else can have pushed.
    pub are_all: bool,
}

/// `base` is the commit that the pull request is merged into. Bringing the branch up to date with it does not count.
pub(super) async fn pushers(ctx: &JobContext<'_>, pull: &PullRequest, base: &ObjectId) -> anyhow::Result<Pushers> {
    let log = ctx.forge.pushes(pull.number).await?;
    let mut known = BTreeSet::new();
    for push in &log.pushes {
        if push.by != pull.author && !known.contains(&push.by) && !changes_nothing(ctx, push, base).await? {
            known.insert(push.by.clone());
        }
    }
    // Every head that it has had counts, or rewording the bot's commit would make its author a stranger to it.
    let heads = Vec::from_iter(log.pushes.iter().map(|push| &push.after));
    let range = CommitRange { before: base.clone(), after: pull.head.clone() };
    ctx.can_get(&pull.head).await?;
    known.extend(ctx.git.trailers(REQUESTED_BY, &range, &heads).await?.iter().map(|login| Login::new(login)));
    Ok(Pushers { known, are_all: log.reaches_head })
}

/// Whether the same files would land with the push as without it. Not so if that cannot be told.
async fn changes_nothing(ctx: &JobContext<'_>, push: &BranchPush, base: &ObjectId) -> anyhow::Result<bool> {
    let before = push.before.as_ref().unwrap_or(base);
    if !ctx.can_get(before).await? || !ctx.can_get(&push.after).await? {
        return Ok(false);
    }
    let merged = (ctx.git.merge(base, before).await?, ctx.git.merge(base, &push.after).await?);
    Ok(matches!(merged, (Merged::Clean(without), Merged::Clean(with)) if without == with))
}
