//! Records the plans of a pull request before they are posted, so that a merge can be held to them.

use std::collections::BTreeMap;

use carina_core::backend::StateLocation;
use carina_core::plan::Plan;
use futures::future::{join_all, try_join_all};

use super::planning::{Change, Request};
use super::proposals::{Occasion, Opinions};
use super::turn::{Filed, Turn, location_of, state_of};
use crate::forge::Comment;
use crate::policy::Purpose;
use crate::records::{Cursor, Hold, Proposal, Shelf, Showing};
use crate::render::{PlanPage, Prospect, SinceLastPush, Standing};
use crate::repo::{ObjectId, StackPath, Survey};
use crate::review::{PlanDelta, Review};

/// A pull request that has just been planned.
pub(super) struct Planned<'a> {
    pub change: &'a Change,
    pub head: &'a Survey,
    pub request: Option<&'a Request>,
    pub comments: &'a [Comment],
}

/// A stack that the pull request affects now, or did when it was last planned.
struct Entry<'a> {
    path: &'a StackPath,
    shelf: anyhow::Result<Shelf>,
    plan: Option<&'a Plan>,
    is_affected: bool,
}

impl Turn<'_> {
    /// Also tells `page` what the records say. Returns the proposals as they now are.
    pub async fn record(&self, planned: &Planned<'_>, page: &mut PlanPage<'_>) -> anyhow::Result<Vec<Filed<Proposal>>> {
        let change = planned.change;
        if page.prospect != Prospect::MergeApplies {
            self.void_proposals(change, None).await?;
            return Ok(Vec::new());
        }
        let entries = self.entries(planned, page.review).await;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (verdicts, ()) = tokio::join!(self.forge.verdicts(change.pull.number), self.start_watching(change));
        let verdicts = verdicts?;
        let mut opinions = Opinions::default();
        if change.proposals.iter().any(|filed| filed.record.replanned.is_some()) {
            opinions = self.opinions(&change.pull, &verdicts).await?;
        }
        let is_known = change.proposals.iter().any(|filed| filed.record.head.as_ref() == Some(&change.pull.head));
        let occasion = Occasion {
            head: change.pull.head.clone(),
            previous_head: previous_head(change),
            is_automatic: is_known && planned.request.is_none(),
            digest: page.digest(),
            showing: Showing { last_comment: planned.comments.iter().map(|comment| comment.id).max(), at: None },
            earlier_verdicts: verdicts.iter().map(|verdict| verdict.id).collect(),
        };
        let mut writes = Vec::new();
        for (location, entry) in &entries {
            writes.push(self.write_proposal(planned, location, entry, &occasion, &opinions));
        }

        let (mut recorded, mut deltas) = (Vec::new(), Vec::new());
        for ((location, entry), written) in entries.iter().zip(join_all(writes).await) {
            let forbidden = self.engine.policy.cloud(self.repo, location, Purpose::Apply).err();
            let mut standing = Standing { forbidden: forbidden.map(|why| why.0), ..Standing::default() };
            match written {
                Ok((Some(filed), hold)) => {
                    standing.held_by = hold.filter(|hold| !hold.is_by(self.repo, change.pull.number));
                    standing.unconfirmed = filed.record.unconfirmed();
                    deltas.extend(delta(&filed.record, entry).map(|delta| (entry.path.clone(), delta)));
                    recorded.push(filed);
                }
                Ok((None, _)) => {}
                Err(error) => standing.unrecorded = Some(format!("{error:#}")),
            }
            if entry.plan.is_some() {
                page.standings.insert(entry.path.clone(), standing);
            }
        }
        // After a failure or an automatic plan, a difference is not the push's doing.
        if page.review.failures() == 0 && recorded.iter().all(|filed| filed.record.replanned.is_none()) {
            page.since_last_push = occasion.previous_head.map(|head| SinceLastPush { head, deltas });
        }
        Ok(recorded)
    }

    async fn entries<'a>(&self, planned: &Planned<'a>, review: &'a Review) -> BTreeMap<StateLocation, Entry<'a>> {
        let mut entries = BTreeMap::new();
        for Filed { shelf, record } in &planned.change.proposals {
            let entry = Entry { path: &record.path, shelf: Ok(shelf.clone()), plan: None, is_affected: false };
            entries.insert(record.location.clone(), entry);
        }
        for stack in &review.stacks {
            if let Some(state) = state_of(&stack.target, &planned.change.base, planned.head) {
                let plan = stack.outcome.as_ref().ok().map(|explained| &explained.exact);
                let entry = Entry { path: &stack.target.path, shelf: self.shelf(state).await, plan, is_affected: true };
                entries.insert(location_of(state), entry);
            }
        }
        entries
    }

    async fn write_proposal(
        &self,
        planned: &Planned<'_>,
        location: &StateLocation,
        entry: &Entry<'_>,
        occasion: &Occasion,
        opinions: &Opinions,
    ) -> anyhow::Result<(Option<Filed<Proposal>>, Option<Hold>)> {
        let shelf = entry.shelf.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
        let pull = planned.change.pull.number;
        let wish = planned.request.and_then(|request| request.stacks.get(entry.path));
        let revise = |old: Option<Proposal>| {
            let mut proposal = old.unwrap_or_else(|| Proposal::new(pull, entry.path.clone(), location.clone()));
            proposal.path = entry.path.clone();
            if let Some(replace) = wish {
                proposal.requested = true;
                // A name that matches nothing must not spoil every later plan.
                proposal.replace = entry.plan.map(|_| replace.clone()).unwrap_or_default();
            }
            proposal.find_posted(planned.comments);
            proposal.accept_approved(opinions);
            proposal.revise(entry.plan, occasion);
            let had_plan = proposal.earlier.as_ref().is_some_and(|earlier| earlier.plan.is_some());
            (entry.is_affected || proposal.requested || had_plan).then_some(proposal)
        };
        let (proposal, ledger) =
            tokio::try_join!(shelf.update_proposal(self.repo, pull, location, revise), shelf.ledger(location))?;
        Ok((proposal.map(|record| Filed { shelf: shelf.clone(), record }), ledger.hold))
    }

    /// If this fails, the comment itself still shows that the plan was posted.
    pub async fn note_posted(&self, recorded: &[Filed<Proposal>], comment: Comment) {
        let comments = [comment];
        let find = |proposal: Option<Proposal>| {
            proposal.map(|mut proposal| {
                proposal.find_posted(&comments);
                proposal
            })
        };
        let mut writes = Vec::new();
        for Filed { shelf, record } in recorded {
            if record.current().is_some_and(|posting| !posting.posted) {
                writes.push(shelf.update_proposal(self.repo, record.pull, &record.location, find));
            }
        }
        if let Err(error) = try_join_all(writes).await {
            tracing::warn!("{:#}", anyhow::Error::from(error));
        }
    }

    /// With no `head`, the next plan counts as caused by a person, who will have changed the base.
    pub async fn void_proposals(&self, change: &Change, head: Option<&ObjectId>) -> anyhow::Result<()> {
        for Filed { shelf, record } in &change.proposals {
            let void = |proposal: Option<Proposal>| {
                let mut proposal = Proposal { head: head.cloned(), earlier: None, ..proposal? };
                proposal.void();
                Some(proposal)
            };
            shelf.update_proposal(self.repo, record.pull, &record.location, void).await?;
        }
        Ok(())
    }

    /// From its first plan on, the bot answers for every merge, even one whose event is lost.
    async fn start_watching(&self, change: &Change) {
        let mut unwatched = Vec::new();
        for shelf in &change.shelves {
            match shelf.cursor(self.repo).await {
                Ok(Some(_)) => return,
                Ok(None) => unwatched.push(shelf),
                Err(_) => {}
            }
        }
        for shelf in unwatched {
            let start = |cursor: Option<Cursor>| cursor.unwrap_or(Cursor { commit: change.trunk.tip.clone() });
            // Writing the proposal fails in the same way, and the comment then says why.
            let _ = shelf.update_cursor(self.repo, start).await;
        }
    }
}

fn previous_head(change: &Change) -> Option<ObjectId> {
    change.proposals.iter().find_map(|Filed { record, .. }| match &record.head {
        Some(head) if *head == change.pull.head => record.earlier.as_ref().map(|earlier| earlier.head.clone()),
        other => other.clone(),
    })
}

fn delta(proposal: &Proposal, entry: &Entry<'_>) -> Option<PlanDelta> {
    let earlier = proposal.earlier.as_ref().and_then(|earlier| earlier.plan.as_ref());
    Some(PlanDelta::between(earlier, entry.plan)).filter(|delta| !delta.is_empty())
}
