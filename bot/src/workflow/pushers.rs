//! Who besides its author has had a hand in a pull request, and so cannot approve it.

use std::collections::BTreeSet;

use super::turn::Turn;
use crate::forge::{BranchPush, Login, PullRequest};
use crate::repo::{Merged, ObjectId};

pub(super) struct Pushers {
    pub known: BTreeSet<Login>,
    /// Whether nobody else can have pushed.
    pub are_all: bool,
}

impl Turn<'_> {
    /// `base` is the commit that the pull request is merged into. Bringing the branch up to date with it does not count.
    pub async fn pushers(&self, pull: &PullRequest, base: &ObjectId) -> anyhow::Result<Pushers> {
        let log = self.forge.pushes(pull.number).await?;
        let mut pushers = BTreeSet::new();
        for push in log.pushes {
            if push.by != pull.author && !pushers.contains(&push.by) && !self.changes_nothing(&push, base).await? {
                pushers.insert(push.by);
            }
        }
        Ok(Pushers { known: pushers, are_all: log.reaches_head })
    }

    /// Whether the same files would land with the push as without it. Not so if that cannot be told.
    async fn changes_nothing(&self, push: &BranchPush, base: &ObjectId) -> anyhow::Result<bool> {
        let before = push.before.as_ref().unwrap_or(base);
        if !self.can_get(before).await || !self.can_get(&push.after).await {
            return Ok(false);
        }
        let merged = (self.git.merge(base, before).await?, self.git.merge(base, &push.after).await?);
        Ok(matches!(merged, (Merged::Clean(without), Merged::Clean(with)) if without == with))
    }
}
