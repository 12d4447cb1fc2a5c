//! What one stack's apply has to know of the others: who may use what it deletes, and who claims what it touches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_core::plan::{Change, Plan, PlanOptions, PutOff};
use carina_core::state::State;

use super::standing::User;
use crate::conflicts::{Clash, Conflict};
use crate::neighbours::Neighbours;
use crate::records::ApplyState;
use crate::repo::{ObjectId, StackPath};
use crate::stack_order::Phase;

pub(super) struct Surroundings<'a> {
    phase: Phase,
    neighbours: &'a Neighbours<'a>,
    /// The stacks that have a change waiting.
    unsettled: BTreeSet<StackPath>,
    users: BTreeMap<StateLocation, (User, Arc<State>)>,
    unread_user: Option<(StackPath, Arc<carina_core::Error>)>,
}

/// What other stacks have against a plan.
#[derive(Default)]
pub(super) struct Objections {
    pub conflicts: Vec<Conflict>,
    /// Those that were to let go first, and wait.
    pub awaited: Vec<StackPath>,
}

impl<'a> Surroundings<'a> {
    pub async fn read(
        path: &StackPath,
        phase: Phase,
        neighbours: &'a Neighbours<'a>,
        readers: Vec<User>,
        unsettled: BTreeSet<StackPath>,
    ) -> Self {
        let mut readers: BTreeMap<_, _> = readers.into_iter().map(|user| (user.path.clone(), user)).collect();
        let mut around = Self { phase, neighbours, unsettled, users: BTreeMap::new(), unread_user: None };
        for (other, read) in neighbours.others(path).await {
            let is_settled = !around.unsettled.contains(&other);
            let user =
                readers.remove(&other).unwrap_or(User { path: other, is_settled, is_reader: false, goes_first: true });
            match read {
                Ok(read) => drop(around.users.insert(read.location, (user, read.state))),
                Err(error) if user.is_reader => around.unread_user = Some((user.path, error)),
                Err(_) => {}
            }
        }
        around
    }

    pub fn plan_options(&self) -> PlanOptions {
        let settled = self.users.iter().filter(|(_, (user, _))| user.is_settled || !user.is_reader);
        PlanOptions {
            users: self.users.iter().map(|(location, (_, state))| (location.clone(), state.clone())).collect(),
            settled_users: settled.map(|(location, _)| location.clone()).collect(),
            ..PlanOptions::default()
        }
    }

    /// Whether a user has its turn after this step, so that a delete which cannot be done now gets another try.
    pub fn has_turn_to_come(&self) -> bool {
        self.phase == Phase::Apply && self.users.values().any(|(user, _)| !user.is_settled && !user.goes_first)
    }

    /// A reader whose state cannot be read may be using anything, so nothing can be deleted.
    pub fn unread_user(&self, plan: &Plan) -> Option<&(StackPath, Arc<carina_core::Error>)> {
        self.unread_user.as_ref().filter(|_| plan.changes.iter().any(Change::destroys))
    }

    pub async fn objections(&self, path: &StackPath, plan: &Plan) -> Objections {
        let conflicts = self.neighbours.against(path, plan, &self.unsettled).await;
        let mut found = Objections { conflicts, ..Objections::default() };
        for put_off in plan.put_off.iter().filter(|one| one.blocks.is_some()) {
            let mut named = BTreeSet::new();
            for one in put_off.uses.iter().filter(|one| named.insert(&one.state)) {
                let (user, _) = &self.users[&one.state];
                if user.is_settled || !user.goes_first {
                    found.conflicts.push(Conflict::over_use(Clash::NoOrder, put_off, &user.path, one));
                } else if !found.awaited.contains(&user.path) {
                    found.awaited.push(user.path.clone());
                }
            }
        }
        found
    }

    pub fn put_off(&self, commit: ObjectId, put_off: &[PutOff]) -> ApplyState {
        let states: BTreeSet<_> = put_off.iter().flat_map(|one| &one.uses).map(|one| &one.state).collect();
        let [kept_by, waits_for] = [true, false].map(|is_settled| {
            let users = states.iter().map(|state| &self.users[*state].0);
            users.filter(|user| user.is_settled == is_settled).map(|user| user.path.clone()).collect()
        });
        let deletes = put_off.iter().map(|one| one.address.clone()).collect();
        ApplyState::PutOff { commit, deletes, waits_for, kept_by }
    }
}
