//! Gathers the pending applies by stack, and puts all that wait, from whichever merge, in one order.
//!
//! What is applied is always the default branch's tip. So three merges that wait on one stack are one apply, judged by
//! the authorizations of all three. A pending apply whose stack is no longer there is dropped here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_core::plan::ReplaceRequest;
use carina_lang::BackendConfig;
use jiff::Timestamp;

use super::governing::{Governing, GuardrailReader};
use super::queue::{ApplyQueue, finish_untouched};
use crate::access::Purpose;
use crate::engine::PlanMode;
use crate::forge::{PullNumber, PullState};
use crate::problem::Problem;
use crate::records::{ApplyState, Damaged, Located, PendingApply, RecordStore, Trigger};
use crate::repo::{AffectedStack, FreezePeriod, ObjectId, Settings, StackIndex, StackPath, affected_stacks};
use crate::stack_order::{Links, StackOrder};
use crate::workflow::context::{DefaultBranch, JobContext, location_of, state_of};

/// The stacks that have something waiting, and those that are tied to them.
pub(super) struct Rollout {
    pub members: Vec<Member>,
    /// By position in `members`.
    pub order: StackOrder,
    /// The default branch's tip, or an open pull request's head merged into it.
    pub index: Arc<StackIndex>,
    /// Before a merge: the stacks that have yet to be brought up to the default branch. What they import
    /// does not show in the pull request's files.
    pub waiting_elsewhere: BTreeSet<StackPath>,
    /// The stacks that have, or may have, something waiting which this job cannot apply.
    pub stuck: BTreeSet<StackPath>,
}

pub(super) struct Member {
    pub path: StackPath,
    pub role: Role,
}

pub(super) enum Role {
    Pending(Box<StackApply>),
    /// Nothing waits there.
    Bystander,
    /// Something may wait there: its records cannot be read.
    Unreadable,
    /// An open pull request affects it, and is not being applied to it.
    LeftOut,
}

/// One stack with all that waits to be applied to it.
pub(super) struct StackApply {
    pub affected: AffectedStack,
    pub location: StateLocation,
    /// Has the stack's files. For a deleted stack, it is from before the deletion.
    pub index: Arc<StackIndex>,
    /// What is applied: the default branch's tip, or an open pull request's head.
    pub commit: ObjectId,
    pub store: RecordStore,
    /// Oldest first, and never empty.
    pub pending: Vec<PendingApply>,
    /// Those of the default branch now, and before each change: a change cannot loosen its own rules.
    pub settings: Vec<Settings>,
    /// For each of `pending`.
    pub governing: Vec<Governing>,
    /// The stacks that a rule's `after` puts first. Each may have a change waiting that is no newer than this one's.
    pub predecessors: Vec<StackPath>,
    /// Another of its pending applies, which cannot be read. Its rules and its authors are not known.
    pub damaged: Option<Damaged>,
}

impl Rollout {
    /// `affected` may have a stack several times, as it is seen from before each merge. `role` is that of the rest.
    fn new<'a>(
        index: Arc<StackIndex>,
        applies: Vec<StackApply>,
        affected: impl Iterator<Item = &'a AffectedStack>,
        role: impl Fn(&StackPath) -> Role,
    ) -> Self {
        let mut links: BTreeMap<StackPath, Links<StackPath>> = BTreeMap::new();
        for stack in affected {
            let Links { reads, formerly_read, .. } = stack.links();
            let all = links.entry(stack.path.clone()).or_insert_with(|| stack.links());
            all.reads.extend(reads);
            all.formerly_read.extend(formerly_read);
        }
        // A user that the files do not show goes first, once an earlier apply has found it.
        for pending in applies.iter().flat_map(|stack| &stack.pending) {
            let ApplyState::PutOff { waits_for, kept_by, .. } = &pending.state else { continue };
            for user in waits_for.iter().chain(kept_by) {
                if let Some(user) = links.get_mut(user).filter(|user| !user.reads.contains(&pending.path)) {
                    user.formerly_read.push(pending.path.clone());
                }
            }
        }
        let mut applies: BTreeMap<_, _> = applies.into_iter().map(|one| (one.affected.path.clone(), one)).collect();
        let member = |path: &StackPath| Member {
            path: path.clone(),
            role: applies.remove(path).map_or_else(|| role(path), |apply| Role::Pending(Box::new(apply))),
        };
        let members: Vec<Member> = links.keys().map(member).collect();
        let mut order = StackOrder::new(&Vec::from_iter(links.into_values()));
        for (then, stack) in members.iter().enumerate().filter_map(|(then, member)| Some((then, member.apply()?))) {
            for first in stack.predecessors.iter().filter_map(|path| position(&members, path)) {
                order.put_after(first, then);
            }
        }
        Self { members, order, index, waiting_elsewhere: BTreeSet::new(), stuck: BTreeSet::new() }
    }

    pub fn position(&self, path: &StackPath) -> Option<usize> {
        position(&self.members, path)
    }

    pub fn applies(&self) -> impl Iterator<Item = &StackApply> {
        self.members.iter().filter_map(Member::apply)
    }
}

fn position(members: &[Member], path: &StackPath) -> Option<usize> {
    members.binary_search_by(|member| member.path.cmp(path)).ok()
}

impl Member {
    pub fn apply(&self) -> Option<&StackApply> {
        if let Role::Pending(apply) = &self.role { Some(apply) } else { None }
    }
}

impl StackApply {
    /// The pull request, if it is being applied before its merge.
    pub fn open_pull(&self) -> Option<PullNumber> {
        if let Trigger::BeforeMerge(pull) = self.pending[0].trigger { Some(pull) } else { None }
    }

    /// The freezes that are in force.
    pub fn freezes(&self, now: Timestamp) -> Vec<FreezePeriod> {
        let mut periods = Vec::new();
        for period in self.schedules().flat_map(|settings| settings.freezes(&self.location, now)) {
            if period.from <= now && !periods.contains(&period) {
                periods.push(period);
            }
        }
        periods
    }

    fn goes_after(&self, first: &StateLocation) -> bool {
        self.schedules().any(|settings| settings.goes_after(&self.location, first))
    }

    /// The settings that say when it may be applied: those of the default branch now, and those that govern a change.
    fn schedules(&self) -> impl Iterator<Item = &Settings> {
        self.settings.iter().take(1).chain(self.governing.iter().map(|one| &one.guardrails.settings))
    }

    pub fn has_queued(&self) -> bool {
        self.pending.iter().any(PendingApply::is_queued)
    }

    pub fn replace(&self) -> Vec<ReplaceRequest> {
        self.pending.iter().flat_map(|pending| pending.replace.clone()).collect()
    }

    pub fn failed(&self, problems: Vec<Problem>) -> ApplyState {
        ApplyState::Failed { commit: self.commit.clone(), problems }
    }
}

/// For the pending applies of merges and pushes.
pub(super) async fn landed_stacks(
    ctx: &JobContext<'_>,
    queue: &ApplyQueue,
    pending: Vec<Located<PendingApply>>,
) -> anyhow::Result<Rollout> {
    let main = &queue.main;
    let mut by_stack: BTreeMap<StateLocation, (RecordStore, Vec<PendingApply>)> = BTreeMap::new();
    for Located { store, record } in pending {
        // One that is newer than our fetch belongs to the job that enqueued it.
        if ctx.git.contains(&main.tip, &record.commit).await? || ctx.is_still_tip(main).await? {
            by_stack.entry(record.location.clone()).or_insert((store, Vec::new())).1.push(record);
        }
    }
    let tip = ctx.index(main, &main.tip, PlanMode::Full).await?;
    let damaged = |location: &StateLocation| queue.damaged.iter().find(|one| one.is_for(location));
    let has_pending = |path: &&StackPath| {
        tip.location(path).is_some_and(|location| by_stack.contains_key(&location) || damaged(&location).is_some())
    };
    let paths: BTreeSet<_> = tip.stacks.keys().filter(has_pending).cloned().collect();

    // By the commit before a change: its stacks, and those that differ between it and the tip.
    let mut since: BTreeMap<ObjectId, (Arc<StackIndex>, Vec<AffectedStack>)> = BTreeMap::new();
    let (mut stacks, mut broken, mut reader) = (Vec::new(), Vec::new(), GuardrailReader::new(ctx, main));
    for (location, (store, pending)) in by_stack {
        let mut found: Option<(AffectedStack, Arc<StackIndex>)> = None;
        let mut settings = vec![main.settings.clone()];
        for PendingApply { before, .. } in &pending {
            if !since.contains_key(before) {
                let commit = if ctx.can_get(before).await? { before } else { &main.tip };
                let base = ctx.index(main, commit, PlanMode::Full).await?;
                since.insert(before.clone(), (base.clone(), affected_stacks(&base, &tip, &paths)));
            }
            let (base, affected) = &since[before];
            settings.extend(Settings::read(&*base.tree));
            let Some(own) = affected.iter().find(|stack| stack.location.as_ref() == Some(&location)) else { continue };
            let conflict = found.and_then(|(earlier, _)| earlier.conflict).or(own.conflict.clone());
            let index = if own.deleted { base } else { &tip };
            found = Some((AffectedStack { conflict, ..own.clone() }, index.clone()));
        }
        let commit = main.tip.clone();
        match found {
            Some((affected, index)) => {
                let damaged = damaged(&location).cloned();
                let (mut governing, predecessors) = (Vec::new(), Vec::new());
                for one in &pending {
                    governing.push(reader.governing(one).await?);
                }
                stacks.push(StackApply {
                    affected,
                    location,
                    index,
                    commit,
                    store,
                    pending,
                    settings,
                    governing,
                    predecessors,
                    damaged,
                });
            }
            None => {
                let state = state_without_stack(ctx, &pending, &tip, commit).await;
                finish_untouched(ctx, &store, &pending, &state).await?;
                broken.extend(Some((pending[0].path.clone(), location)).filter(|_| !state.is_final()));
            }
        }
    }
    let stuck = broken.into_iter().chain(with_unreadable_records(ctx, queue, &tip)).collect();
    find_predecessors(ctx, &mut stacks, &stuck).await?;
    let mut unreadable = BTreeSet::new();
    for (base, affected) in since.values() {
        let is_unreadable = |stack: &&AffectedStack| {
            is_out_of_reach(ctx, queue, stack, base, &tip) || stack.location.as_ref().and_then(damaged).is_some()
        };
        unreadable.extend(affected.iter().filter(is_unreadable).map(|stack| &stack.path));
    }
    let role = |path: &StackPath| if unreadable.contains(path) { Role::Unreadable } else { Role::Bystander };
    let rollout = Rollout::new(tip.clone(), stacks, since.values().flat_map(|(_, affected)| affected), role);
    Ok(Rollout { stuck: stuck.into_keys().collect(), ..rollout })
}

fn with_unreadable_records(
    ctx: &JobContext<'_>,
    queue: &ApplyQueue,
    index: &StackIndex,
) -> Vec<(StackPath, StateLocation)> {
    let unreadable = |path: &StackPath| {
        let BackendConfig::S3(state) = index.backend(path)? else { return None };
        let location = location_of(state);
        let is_unreadable = queue.damaged.iter().any(|one| one.is_for(&location))
            || ctx.record_location(state).is_ok_and(|records| queue.out_of_reach.contains(&records));
        is_unreadable.then(|| (path.clone(), location))
    };
    index.stacks.keys().filter_map(unreadable).collect()
}

/// A change that landed after all of a stack's own is not one that the stack has to wait for.
async fn find_predecessors(
    ctx: &JobContext<'_>,
    stacks: &mut [StackApply],
    stuck: &BTreeMap<StackPath, StateLocation>,
) -> anyhow::Result<()> {
    let is_ordered = |one: &&StackApply| {
        stacks.iter().any(|other| one.goes_after(&other.location) || other.goes_after(&one.location))
    };
    let commits = stacks.iter().filter(is_ordered).flat_map(|stack| &stack.pending).map(|one| &one.commit);
    let ancestry = ctx.git.ancestry(commits.collect()).await?;
    // If the branch was rewritten in between, neither has the other, and the stack waits.
    let is_later = |theirs: &PendingApply, own: &PendingApply| {
        theirs.commit != own.commit && ancestry.contains(&theirs.commit, &own.commit)
    };
    for then in 0..stacks.len() {
        let stack = &stacks[then];
        let mut found = BTreeSet::from_iter(stuck.iter().filter(|(_, at)| stack.goes_after(at)).map(|(path, _)| path));
        for first in stacks.iter().filter(|first| stack.goes_after(&first.location)) {
            if !first.pending.iter().all(|theirs| stack.pending.iter().all(|own| is_later(theirs, own))) {
                found.insert(&first.affected.path);
            }
        }
        stacks[then].predecessors = found.into_iter().cloned().collect();
    }
    Ok(())
}

fn is_out_of_reach(
    ctx: &JobContext<'_>,
    queue: &ApplyQueue,
    stack: &AffectedStack,
    base: &StackIndex,
    head: &StackIndex,
) -> bool {
    let records = state_of(stack, base, head).and_then(|state| ctx.record_location(state).ok());
    records.is_some_and(|records| queue.out_of_reach.contains(&records))
}

/// For a state that no stack of the tip names. A stack that is only broken for now keeps its pending applies.
async fn state_without_stack(
    ctx: &JobContext<'_>,
    pending: &[PendingApply],
    tip: &StackIndex,
    commit: ObjectId,
) -> ApplyState {
    let is_broken = |one: &&PendingApply| tip.stacks.get(&one.path).is_some_and(|summary| summary.backend.is_none());
    let Some(broken) = pending.iter().find(is_broken) else { return ApplyState::Dropped { commit } };
    let problems = ctx.engine.load(tip, &broken.path, Purpose::Apply).await.err().unwrap_or_default();
    ApplyState::Failed { commit, problems }
}

/// For the applies before a merge. One is dropped if its pull request has changed since the command.
pub(super) async fn stacks_by_open_pull(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    pending: Vec<Located<PendingApply>>,
) -> anyhow::Result<Vec<Rollout>> {
    let mut by_pull: BTreeMap<PullNumber, Vec<Located<PendingApply>>> = BTreeMap::new();
    for one in pending {
        if let Some(pull) = one.record.trigger.pull() {
            by_pull.entry(pull).or_default().push(one);
        }
    }
    let mut all = Vec::new();
    for (number, pending) in by_pull {
        all.push(stacks_of_pull(ctx, main, number, pending).await?);
    }
    Ok(all)
}

async fn stacks_of_pull(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    number: PullNumber,
    pending: Vec<Located<PendingApply>>,
) -> anyhow::Result<Rollout> {
    let pull = ctx.forge.pull_request(number).await?;
    let base = ctx.index(main, &main.tip, PlanMode::Full).await?;
    let is_current = |one: &PendingApply| {
        pull.state == PullState::Open && pull.base_branch == ctx.default_branch && pull.head == one.commit
    };
    let mut head = None;
    if pending.iter().any(|one| is_current(&one.record)) && ctx.can_get(&pull.head).await? {
        head = ctx.index_merged(main, &main.tip, &pull.head, PlanMode::Full).await?.ok();
    }
    let paths = pending.iter().map(|one| one.record.path.clone()).collect();
    let affected = head.as_ref().map(|head| affected_stacks(&base, head, &paths)).unwrap_or_default();
    let mut stacks = Vec::new();
    for Located { store, record } in pending {
        let own = affected.iter().find(|stack| stack.location.as_ref() == Some(&record.location));
        let Some((own, head)) = own.zip(head.as_ref()).filter(|_| is_current(&record)) else {
            let dropped = ApplyState::Dropped { commit: record.commit.clone() };
            finish_untouched(ctx, &store, &[record], &dropped).await?;
            continue;
        };
        let governing = vec![GuardrailReader::new(ctx, main).governing(&record).await?];
        let goes_first = |(first, _): &(StateLocation, _)| main.settings.goes_after(&record.location, first);
        let known = base.by_location().into_iter().chain(head.by_location());
        let predecessors: BTreeSet<_> = known.filter(goes_first).flat_map(|(_, paths)| paths).cloned().collect();
        stacks.push(StackApply {
            affected: own.clone(),
            location: record.location.clone(),
            index: if own.deleted { base.clone() } else { head.clone() },
            commit: pull.head.clone(),
            store,
            pending: vec![record],
            settings: vec![main.settings.clone()],
            governing,
            predecessors: Vec::from_iter(predecessors),
            damaged: None,
        });
    }
    Ok(Rollout::new(head.unwrap_or(base), stacks, affected.iter(), |_| Role::LeftOut))
}
