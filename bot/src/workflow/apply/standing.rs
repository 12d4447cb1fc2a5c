//! How far each stack of a rollout has got, and what that means for the others. Nothing here does I/O.

use std::collections::BTreeSet;

use carina_core::plan::Plan;
use carina_lang::Fields;

use super::order::{Role, Rollout, StackApply};
use crate::gate::Blocker;
use crate::records::{ApplyState, PendingApply};
use crate::repo::{FreezePeriod, StackPath};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Standing {
    /// Nothing waits there.
    Settled,
    /// It waits for the bot: its turn has not come, another job has it, or this one could not finish.
    Queued,
    /// Only deletes are left, which this job tries once the stack's users have had their turn.
    Built,
    /// Only deletes are left, which wait for other stacks. Or it is left out of an apply before the merge.
    Resting,
    /// It waits for a person, or for a stack that does. If it was planned, these would be its exports.
    Waiting(Option<Fields>),
}

impl Standing {
    /// From the states of a stack's pending applies, oldest first.
    pub fn of<'a>(states: impl DoubleEndedIterator<Item = &'a ApplyState>) -> Self {
        let each = states.rev().map(|state| match state {
            ApplyState::Queued => (0, Self::Queued),
            ApplyState::Blocked { .. } | ApplyState::Failed { .. } | ApplyState::Dropped { .. } => {
                (1, Self::Waiting(state.plan_to_confirm().map(Plan::planned_exports)))
            }
            ApplyState::PutOff { .. } => (2, Self::Resting),
            ApplyState::Applied { .. } => (3, Self::Settled),
        });
        each.min_by_key(|(rank, _)| *rank).map_or(Self::Settled, |(_, standing)| standing)
    }
}

pub(super) struct Standings<'a> {
    rollout: &'a Rollout,
    all: Vec<Standing>,
    /// The stacks that this job has tried to apply.
    tried: BTreeSet<usize>,
}

/// A stack that may use what another deletes.
pub(super) struct User {
    pub path: StackPath,
    pub is_settled: bool,
    /// It reads the other, or did before the change. If not, it has an ID that was pasted, or that a pull request
    /// gave it which is not merged.
    pub is_reader: bool,
    /// It has had its turn before the other begins.
    pub goes_first: bool,
}

impl<'a> Standings<'a> {
    pub fn new(rollout: &'a Rollout) -> Self {
        let all = rollout.members.iter().map(|member| match &member.role {
            Role::Pending(stack) => Standing::of(stack.pending.iter().map(|one| &one.state)),
            Role::Bystander => Standing::Settled,
            Role::Unreadable => Standing::Waiting(None),
            Role::LeftOut => Standing::Resting,
        });
        Self { rollout, all: all.collect(), tried: BTreeSet::new() }
    }

    pub fn of(&self, stack: usize) -> &Standing {
        &self.all[stack]
    }

    pub fn set(&mut self, stack: usize, standing: Standing) {
        self.all[stack] = standing;
    }

    pub fn note_tried(&mut self, stack: usize) {
        self.tried.insert(stack);
    }

    pub fn has_queued(&self, stacks: impl IntoIterator<Item = usize>) -> bool {
        stacks.into_iter().any(|stack| matches!(self.all[stack], Standing::Queued | Standing::Built))
    }

    /// Whether a stack that `stack` follows has yet to be brought to an end by some job.
    pub fn is_behind_queued(&self, stack: usize) -> bool {
        let order = &self.rollout.order;
        let predecessors = self.predecessors(stack).filter_map(|path| self.rollout.position(path));
        // One that waits for this stack in its turn stays queued for ever, so the gate has to say so.
        let mut earlier =
            order.follows(stack).iter().copied().chain(predecessors.filter(|one| order.begins_before(*one, stack)));
        earlier.any(|first| self.all[first] == Standing::Queued)
    }

    /// The stacks that a rule puts before `stack`, and that have something waiting or failed. Deletes that are put off
    /// do not count, since they may be waiting for this very stack.
    pub fn waiting_predecessors(&self, stack: usize) -> Vec<StackPath> {
        let Rollout { stuck, waiting_elsewhere, .. } = self.rollout;
        let waits = |path: &&StackPath| {
            let standing = self.rollout.position(path).map(|first| &self.all[first]);
            stuck.contains(*path)
                || waiting_elsewhere.contains(*path)
                || matches!(standing, Some(Standing::Queued | Standing::Waiting(_)))
        };
        self.predecessors(stack).filter(waits).cloned().collect()
    }

    fn predecessors(&self, stack: usize) -> impl Iterator<Item = &StackPath> {
        self.rollout.members[stack].apply().into_iter().flat_map(|one| &one.predecessors)
    }

    /// Those that `stack` follows and that wait, each with what it would export.
    pub fn waiting_before(&self, stack: usize) -> Vec<(usize, Option<Fields>)> {
        let waiting = |first: &usize| match &self.all[*first] {
            Standing::Waiting(exports) => Some((*first, exports.clone())),
            _ => None,
        };
        self.rollout.order.follows(stack).iter().filter_map(waiting).collect()
    }

    pub fn users(&self, stack: usize) -> Vec<User> {
        let user = |user: usize| User {
            path: self.rollout.members[user].path.clone(),
            is_settled: self.all[user] == Standing::Settled,
            is_reader: true,
            goes_first: self.rollout.order.goes_before(user, stack),
        };
        self.rollout.order.users(stack).into_iter().map(user).collect()
    }

    pub fn unsettled(&self) -> BTreeSet<StackPath> {
        let members = self.rollout.members.iter().zip(&self.all);
        let unsettled = members.filter(|(_, standing)| **standing != Standing::Settled).map(|(member, _)| &member.path);
        unsettled.chain(&self.rollout.waiting_elsewhere).cloned().collect()
    }

    /// Whether a pending apply waits for other stacks or for a freeze, and all of that has since ended.
    pub fn can_go_on(&self, stack: usize, pending: &PendingApply, freezes: &[FreezePeriod]) -> bool {
        let follows = self.rollout.order.follows(stack);
        let is_done = |first: usize| follows.contains(&first) || self.all[first] == Standing::Settled;
        let has_ended = |blocker: &Blocker| match blocker {
            Blocker::Follows(path) => {
                self.waiting_before(stack).is_empty() && self.rollout.position(path).is_none_or(is_done)
            }
            Blocker::After(_) => self.waiting_predecessors(stack).is_empty(),
            Blocker::Frozen(_) => freezes.is_empty(),
            _ => true,
        };
        let blockers = pending.state.blockers();
        pending.holds_up_readers() && blockers.iter().any(Blocker::lifts_by_itself) && blockers.iter().all(has_ended)
    }

    /// Whether a stack for which deletes were put off may have let go since.
    pub fn can_clean_up(&self, stack: &StackApply) -> bool {
        let is_settled = |path| self.rollout.position(path).is_none_or(|user| self.all[user] == Standing::Settled);
        let was_tried = |path| self.rollout.position(path).is_some_and(|user| self.tried.contains(&user));
        stack.pending.iter().any(|pending| match &pending.state {
            ApplyState::PutOff { waits_for, kept_by, .. } => {
                waits_for.iter().any(is_settled) || waits_for.iter().chain(kept_by).any(was_tried)
            }
            _ => false,
        })
    }
}
