//! The gate's I/O. The gate reads nothing itself, so what it needs from GitHub, git and the records is gathered here.

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;
use carina_core::plan::Plan;

use super::order::StackApply;
use crate::conflicts::Conflict;
use crate::engine::PlanMode;
use crate::finding::Finding;
use crate::forge::{Forge, ForgeError, Login, RepoName};
use crate::gate::{self, Authority, Authorization, Blocker, Facts, Hold, Memberships, Rules};
use crate::records::{Listing, PendingApply, RecordError, RecordStore};
use crate::repo::{Applier, FreezePeriod, PlannedBecause, StackPath, affected_stacks};
use crate::workflow::context::{DefaultBranch, JobContext};

/// Those of the gate's [`Facts`] that an apply already has.
pub(super) struct Question<'a> {
    pub plan: Option<&'a Plan>,
    pub is_first_plan: bool,
    /// From [`landed_beneath`].
    pub landed: &'a [PendingApply],
    pub pending: &'a [PendingApply],
    pub waiting_upstreams: &'a [StackPath],
    pub conflicts: &'a [Conflict],
    pub findings: &'a [Finding],
    pub waiting_predecessors: &'a [StackPath],
    pub hold: Option<&'a Hold>,
}

pub(super) async fn ask_gate(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    stack: &StackApply,
    question: Question<'_>,
) -> anyhow::Result<Vec<Blocker>> {
    let Question {
        plan,
        is_first_plan,
        landed,
        pending,
        waiting_upstreams,
        conflicts,
        findings,
        waiting_predecessors,
        hold,
    } = question;
    let freezes = &stack.freezes((ctx.clock)());
    let rules = Rules::of(&stack.settings, Some(&stack.location));
    let pending: Vec<_> = landed.iter().chain(pending).collect();
    let mut facts = Facts {
        rules: &rules,
        memberships: Memberships::default(),
        plan,
        removes_stack: stack.affected.deleted,
        waiting_upstreams,
        conflicts,
        findings,
        waiting_predecessors,
        freezes,
        hold,
        pending: pending.iter().map(|one| one.as_change()).collect(),
        authority: Authority::Recorded { is_first_plan },
    };
    // Only what the decision depends on is looked up, so that an outage elsewhere does not hold it up.
    if gate::reads_authorizations(&facts) {
        for one in &pending {
            for authorization in &one.authorizations {
                let Authorization { appliers, freeze_overriders, .. } = authorization;
                look_up_teams(ctx.forge, &rules.appliers, appliers, &mut facts.memberships).await?;
                look_up_teams(ctx.forge, &overriders(freezes), freeze_overriders, &mut facts.memberships).await?;
            }
        }
        add_ancestry(ctx, main, &pending, &mut facts).await?;
    }
    Ok(gate::decide(&facts))
}

/// What has landed and waits, if this is an apply before the merge. Its plan includes that.
pub(super) async fn landed_beneath(ctx: &JobContext<'_>, stack: &StackApply) -> anyhow::Result<Vec<PendingApply>> {
    match stack.open_pull() {
        Some(_) => landed_applies(ctx.repo, &stack.store, &stack.location).await,
        None => Ok(Vec::new()),
    }
}

/// The merges and pushes that a stack has yet to be brought up to.
pub(in crate::workflow) async fn landed_applies(
    repo: &RepoName,
    store: &RecordStore,
    location: &StateLocation,
) -> anyhow::Result<Vec<PendingApply>> {
    let Listing { records: mut pending, damaged } = store.pending_applies(repo).await?;
    if let Some(damaged) = damaged.into_iter().find(|one| one.is_for(location)) {
        return Err(RecordError::Unreadable(damaged).into());
    }
    pending.retain(|one| one.location == *location && !one.trigger.is_before_merge() && !one.is_finished());
    Ok(pending)
}

/// The teams of one person, as far as these lists need them.
pub(in crate::workflow) async fn memberships_of(
    forge: &dyn Forge,
    lists: &[&[Applier]],
    person: &Login,
) -> Result<Memberships, ForgeError> {
    let mut memberships = Memberships::default();
    look_up_teams(forge, lists, &BTreeSet::from([person.clone()]), &mut memberships).await?;
    Ok(memberships)
}

pub(in crate::workflow) async fn is_listed(
    forge: &dyn Forge,
    list: &[Applier],
    person: &Login,
) -> Result<bool, ForgeError> {
    Ok(memberships_of(forge, &[list], person).await?.lists_any(list, &BTreeSet::from([person.clone()])))
}

pub(in crate::workflow) fn overriders(freezes: &[FreezePeriod]) -> Vec<&[Applier]> {
    freezes.iter().map(|period| period.overriders.as_slice()).collect()
}

/// Each answer costs a request, so it asks only until one of `people` is on each list.
async fn look_up_teams(
    forge: &dyn Forge,
    lists: &[&[Applier]],
    people: &BTreeSet<Login>,
    memberships: &mut Memberships,
) -> Result<(), ForgeError> {
    for appliers in lists {
        for applier in *appliers {
            let Applier::Team(team) = applier else { continue };
            for person in people {
                if !memberships.lists_any(appliers, people) && forge.is_member(team, person).await? {
                    memberships.add(team, person);
                }
            }
        }
    }
    Ok(())
}

/// Adds what git knows of each change: whether it can have filled in the Unknowns of another's authorized plan.
async fn add_ancestry<'a>(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    pending: &[&'a PendingApply],
    facts: &mut Facts<'a>,
) -> anyhow::Result<()> {
    let mut asked = Vec::new();
    for position in gate::needs_ancestry(facts) {
        let own = pending[position];
        let others = pending.iter().filter(|other| other.trigger != own.trigger);
        let authorizations: Vec<_> = others.flat_map(|other| &other.authorizations).collect();
        if !authorizations.is_empty() && !own.trigger.is_before_merge() {
            facts.pending[position].edits_stack = edits_its_stack(ctx, main, own).await?;
            asked.push((position, BTreeSet::from_iter(authorizations.iter().flat_map(|one| &one.planned_commit))));
        }
    }
    asked.retain(|(_, planned)| !planned.is_empty());
    let commits =
        asked.iter().flat_map(|(position, planned)| planned.iter().copied().chain([&pending[*position].commit]));
    let ancestry = ctx.git.ancestry(commits.collect()).await?;
    for (position, mut planned) in asked {
        planned.retain(|commit| ancestry.contains(commit, &pending[position].commit));
        facts.pending[position].included_in = planned;
    }
    Ok(())
}

/// Taken to be so if its commits are gone.
async fn edits_its_stack(ctx: &JobContext<'_>, main: &DefaultBranch, pending: &PendingApply) -> anyhow::Result<bool> {
    if !ctx.can_get(&pending.before).await? || !ctx.can_get(&pending.commit).await? {
        return Ok(true);
    }
    let before = ctx.index(main, &pending.before, PlanMode::Full).await?;
    let after = ctx.index(main, &pending.commit, PlanMode::Full).await?;
    let affected = affected_stacks(&before, &after, &BTreeSet::new());
    let own = affected.iter().filter(|stack| stack.location.as_ref() == Some(&pending.location));
    Ok(own.flat_map(|stack| &stack.because).any(|because| !matches!(because, PlannedBecause::Reads(_))))
}
