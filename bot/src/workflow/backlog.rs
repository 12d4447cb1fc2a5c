//! What has landed on a stack without leave must not get through on a grant that was given for something else.

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;
use carina_core::plan::{Change, Plan, Planned};

use super::authority::Rules;
use super::gate::Vetted;
use super::turn::{Trunk, Turn};
use crate::forge::Login;
use crate::records::{Grant, Run, Shelf};
use crate::repo::{PlannedBecause, affected};
use crate::review::Access;

impl Turn<'_> {
    /// The merges and pushes that a stack has yet to be brought up to.
    pub async fn backlog(&self, shelf: &Shelf, location: &StateLocation) -> anyhow::Result<Vec<Run>> {
        let mut runs = shelf.runs(self.repo).await?;
        runs.retain(|run| run.location == *location && !run.subject.is_early() && !run.is_over());
        Ok(runs)
    }

    /// The grants of one stack's `runs`, oldest first, each cut down to what it can speak for.
    ///
    /// `opening` is the plan that an apply would begin with. Later ones come from the same files, so it is the
    /// apply itself that fills in their Unknowns.
    pub async fn vet(
        &self,
        trunk: &Trunk,
        runs: &[Run],
        rules: &Rules,
        opening: Option<&Plan>,
    ) -> anyhow::Result<Vec<Vetted>> {
        let (mut all, mut without_leave) = (Vec::new(), Vec::new());
        for run in runs {
            let mut has_leave = false;
            for grant in &run.grants {
                let others = runs.iter().filter(|other| other.subject != run.subject);
                let grant = Grant { approvers: disinterested(&grant.approvers, others, rules), ..grant.clone() };
                let shortcomings = self.shortcomings(&grant, rules).await?;
                has_leave |= shortcomings.is_empty();
                all.push((&run.subject, Vetted { grant, shortcomings }));
            }
            if !has_leave {
                without_leave.push(run);
            }
        }
        if let Some(fresh) = opening {
            for (subject, Vetted { grant, .. }) in &mut all {
                for run in without_leave.iter().filter(|run| run.subject != **subject) {
                    if !self.was_offered_with(grant, run).await? && self.edits_its_stack(trunk, run).await? {
                        drop_filled(&mut grant.plan, fresh);
                    }
                }
            }
        }
        Ok(all.into_iter().map(|(_, vetted)| vetted).collect())
    }

    async fn was_offered_with(&self, grant: &Grant, run: &Run) -> anyhow::Result<bool> {
        let Some(commit) = &grant.offered_for else { return Ok(false) };
        Ok(self.git.contains(commit, &run.commit).await?)
    }

    /// Not so if it only edits a stack that this one reads, which has a gate of its own.
    async fn edits_its_stack(&self, trunk: &Trunk, run: &Run) -> anyhow::Result<bool> {
        if run.subject.is_early() {
            return Ok(false);
        }
        if !self.can_get(&run.before).await || !self.can_get(&run.commit).await {
            return Ok(true);
        }
        let before = self.survey(trunk, &run.before, Access::Full).await?;
        let after = self.survey(trunk, &run.commit, Access::Full).await?;
        let targets = affected(&before, &after, &BTreeSet::new());
        let own = targets.iter().filter(|target| target.location.as_ref() == Some(&run.location));
        Ok(own.flat_map(|target| &target.because).any(|because| !matches!(because, PlannedBecause::Reads(_))))
    }
}

/// A plan has the stack's `others` runs in it, so whoever wrote one that still lacks approvals cannot approve it.
pub(super) fn disinterested<'a>(
    approvers: &BTreeSet<Login>,
    others: impl IntoIterator<Item = &'a Run>,
    rules: &Rules,
) -> BTreeSet<Login> {
    let lacks_approvals =
        |run: &&Run| run.grants.iter().map(|grant| grant.approvers.len()).max().unwrap_or(0) < rules.approvals;
    let unapproved: Vec<_> = others.into_iter().filter(lacks_approvals).collect();
    let mut left = approvers - &unapproved.iter().flat_map(|run| run.writers()).cloned().collect();
    if unapproved.iter().any(|run| run.author.is_none()) {
        // Nobody knows who pushed, so it may have been one of them.
        left.pop_last();
    }
    left
}

/// Takes out of `reviewed` each change and export whose Unknowns are no longer the same in `fresh`.
fn drop_filled(reviewed: &mut Plan, fresh: &Plan) {
    reviewed.changes.retain(|seen| {
        let mut namesakes = fresh.changes.iter().filter(|change| change.address == seen.address);
        namesakes.any(|change| is_as_unknown(seen, change))
    });
    reviewed.exports.retain(|name, seen| {
        let now = fresh.exports.get(name).and_then(|export| export.after.as_ref());
        seen.after.as_ref().is_none_or(|seen| keeps_unknowns(seen, now))
    });
}

fn is_as_unknown(seen: &Change, fresh: &Change) -> bool {
    let now = |name: &String| fresh.after.as_ref()?.get(name);
    seen.after.iter().flatten().all(|(name, value)| keeps_unknowns(value, now(name)))
}

fn keeps_unknowns(seen: &Planned, fresh: Option<&Planned>) -> bool {
    seen.unknowns().iter().all(|(path, unknown)| {
        matches!(fresh.and_then(|fresh| fresh.at(&path.0)), Some(Planned::Unknown(now)) if now.parts() == unknown.parts())
    })
}
