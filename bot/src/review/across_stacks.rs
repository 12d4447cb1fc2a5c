//! Finds what spans stacks: the conflicts among their plans, and the deletes that wait for other stacks.
//!
//! The base's plans are judged as the head's are. A conflict that they have too is not the change's doing.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::plan::{Change, Plan};
use carina_schema::Catalog;

use super::{Basis, FoundConflict, LastDeletes, StackReview};
use crate::conflicts::{Clash, Conflict, Parties, Party, awaited_exports};
use crate::neighbours::{Neighbour, Neighbours};
use crate::repo::StackPath;
use crate::stack_order::{Phase, StackOrder};

/// The affected stacks, by their positions in `order`.
pub(super) struct Planned<'a> {
    pub stacks: &'a [StackReview],
    pub base_plans: &'a [Option<Plan>],
    pub order: &'a StackOrder,
}

pub(super) struct Survey {
    pub conflicts: Vec<FoundConflict>,
    pub unread: Vec<StackPath>,
}

impl Planned<'_> {
    /// `waiting` have changes from earlier merges yet to be applied.
    pub async fn survey(
        &self,
        neighbours: &Neighbours<'_>,
        waiting: &BTreeSet<StackPath>,
        catalog: &Catalog,
    ) -> Survey {
        let mut survey = Survey { conflicts: Vec::new(), unread: Vec::new() };
        let head_plans = Vec::from_iter((0..self.stacks.len()).map(|position| self.head_plan(position)));
        if head_plans.iter().all(Option::is_none) {
            return survey;
        }
        let changes = || head_plans.iter().flatten().flat_map(|plan| &plan.changes);
        let destroys = changes().any(Change::destroys);
        let is_risky = destroys || changes().any(|change| change.imported.is_some());
        let mut known = BTreeMap::new();
        for (path, read) in neighbours.all().await {
            match read {
                Ok(neighbour) => drop(known.insert(path, neighbour)),
                Err(_) if is_risky && self.position(&path).is_none() => survey.unread.push(path),
                Err(_) => {}
            }
        }

        let is_unaffected = |path: &&StackPath| self.position(path).is_none();
        let at_first = self.judge(&known, &head_plans, catalog);
        let in_the_way = at_first.iter().map(|(_, conflict)| conflict.other()).chain(self.awaited_upstreams());
        let importers = waiting.iter().filter(is_unaffected).filter(|_| destroys).cloned().collect();
        known.extend(neighbours.plan(&in_the_way.filter(is_unaffected).cloned().collect(), &importers).await);

        Survey { conflicts: self.conflicts(&known, catalog), ..survey }
    }

    /// Each is told once, from the side that says it best.
    pub fn conflicts(&self, known: &BTreeMap<StackPath, Neighbour>, catalog: &Catalog) -> Vec<FoundConflict> {
        let head_plans = Vec::from_iter((0..self.stacks.len()).map(|position| self.head_plan(position)));
        let (mut found, mut told) = (self.judge(known, &head_plans, catalog), Vec::new());
        if found.is_empty() {
            return told;
        }
        let before = self.judge(known, &Vec::from_iter(self.base_plans.iter().map(Option::as_ref)), catalog);
        found.sort_by_key(|(_, conflict)| conflict.clash());
        for (position, conflict) in found {
            let stack = &self.stacks[position].affected.path;
            let is_old = before.iter().any(|(other, old)| *other == position && *old == conflict);
            let is_new = !is_old && conflict.clash() != Some(Clash::ManagedTwice);
            let says_it =
                |told: &FoundConflict| told.is_new >= is_new && conflict.mirrors(stack, &told.conflict, &told.stack);
            if !told.iter().any(says_it) {
                let location = head_plans[position].and_then(|plan| conflict.location(plan)).cloned();
                told.push(FoundConflict { stack: stack.clone(), conflict, is_new, location });
            }
        }
        told
    }

    /// In the order in which they run. What only stacks that go first use is gone before it would have to wait.
    pub fn last_deletes(&self) -> Vec<LastDeletes> {
        let mut all = Vec::new();
        for step in self.order.steps().into_iter().filter(|step| step.phase == Phase::CleanUp) {
            let put_off = self.head_plan(step.stack).map_or(&[][..], |plan| &plan.put_off);
            let states: BTreeSet<_> = put_off.iter().flat_map(|one| &one.uses).map(|one| &one.state).collect();
            let users = self.stacks.iter().enumerate().filter(|(user, stack)| {
                stack.affected.location.as_ref().is_some_and(|state| states.contains(state))
                    && !self.order.goes_before(*user, step.stack)
            });
            let users = Vec::from_iter(users.map(|(_, stack)| stack.affected.path.clone()));
            if !users.is_empty() && put_off.iter().all(|one| one.blocks.is_none()) {
                let resources = put_off.iter().map(|one| one.address.clone()).collect();
                all.push(LastDeletes { stack: self.stacks[step.stack].affected.path.clone(), resources, users });
            }
        }
        all
    }

    fn judge(
        &self,
        known: &BTreeMap<StackPath, Neighbour>,
        plans: &[Option<&Plan>],
        catalog: &Catalog,
    ) -> Vec<(usize, Conflict)> {
        let plan_of: BTreeMap<_, _> = self.stacks.iter().map(|stack| &stack.affected.path).zip(plans).collect();
        let parties = known.values().map(Neighbour::party).map(|party| match plan_of.get(party.path) {
            Some(plan) => Party { plan: **plan, ..party },
            None => party,
        });
        let parties = Parties::new(parties, catalog);
        let mut found = Vec::new();
        for (position, stack) in self.stacks.iter().enumerate().filter(|(position, _)| plans[*position].is_some()) {
            let path = &stack.affected.path;
            let goes_first =
                |user: &StackPath| self.position(user).is_some_and(|user| self.order.goes_before(user, position));
            let mut own = parties.never_freed(path, goes_first);
            // A stack that could not be planned has its own error, and may well let go.
            own.retain(|conflict| plan_of.get(conflict.other()).is_none_or(|plan| plan.is_some()));
            own.splice(..0, parties.claimed_twice(path));
            own.extend(stack.outcome.iter().flat_map(|annotated| parties.secret_reads(path, &annotated.upstreams)));
            found.extend(own.into_iter().map(|conflict| (position, conflict)));
        }
        found
    }

    /// The stacks that have not saved an export which one of these reads. It may be a secret.
    fn awaited_upstreams(&self) -> impl Iterator<Item = &StackPath> {
        self.stacks.iter().flat_map(|stack| &stack.outcome).flat_map(|annotated| {
            awaited_exports(&annotated.exact).into_iter().filter_map(|(binding, _)| annotated.upstreams.get(binding))
        })
    }

    fn head_plan(&self, position: usize) -> Option<&Plan> {
        let stack = &self.stacks[position];
        stack.outcome.as_ref().ok().filter(|_| stack.basis == Basis::Cloud).map(|annotated| &annotated.exact)
    }

    fn position(&self, path: &StackPath) -> Option<usize> {
        self.stacks.iter().position(|stack| stack.affected.path == *path)
    }
}
