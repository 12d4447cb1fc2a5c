//! Decides whether a stack's plan may be applied.
//!
//! [`decide`] is a function of [`Facts`], and reads nothing itself. An apply asks it under the state's lock, about a
//! fresh plan, and nothing is applied without that. `/carina apply`, a confirmation and the plan comment's last line ask
//! it beforehand, so that they go by the same rules.
//!
//! A new reason to wait is a variant of [`Blocker`] and a rule in [`decide`]. The compiler then asks each of those
//! callers what to make of it, and asks for its wording and its stored form.
//!
//! Two things come before the gate. Whether a command is taken at all, as on a draft or a fork, is for its handler to
//! say. And which reviews go into an [`Authorization`] is decided once, when it is made: see `records/pull_plans.rs`.

mod acceptance;
mod approvals;
mod authorization;
mod destroy;
mod rules;
mod spending;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use carina_core::plan::{Plan, Uncovered, uncovered};
use carina_lang::Address;

pub use acceptance::{AcceptedFinding, mark_accepted, may_have_caused};
pub use approvals::LatestReviews;
pub use authorization::{Authorization, PendingChange, needs_ancestry, reads_authorizations};
pub use destroy::holds_data;
pub use rules::{Memberships, Rules};
pub use spending::Spending;

use self::authorization::CheckedAuthorization;
use crate::conflicts::Conflict;
use crate::finding::Finding;
use crate::forge::{Login, PullNumber, RepoName};
use crate::repo::{Applier, FreezePeriod, StackPath};

/// All that is known about one stack.
pub struct Facts<'a> {
    pub rules: &'a Rules<'a>,
    /// Of the people who merged, confirmed or asked.
    pub memberships: Memberships,
    /// `None` if there is none to judge, as when an upstream stack has failed.
    pub plan: Option<&'a Plan>,
    pub removes_stack: bool,
    /// The stacks that must go first, and were not applied.
    pub waiting_upstreams: &'a [StackPath],
    /// What other stacks have against the plan.
    pub conflicts: &'a [Conflict],
    /// What the checks and the policies find in the plan, each with its acceptance.
    pub findings: &'a [Finding],
    /// The stacks that a rule's `after` puts first, and that have something waiting or failed.
    pub waiting_predecessors: &'a [StackPath],
    /// Those that are in force.
    pub freezes: &'a [FreezePeriod],
    /// That of another pull request.
    pub hold: Option<&'a Hold>,
    /// What has yet to be applied to the stack, oldest first. The plan includes all of it.
    pub pending: Vec<PendingChange<'a>>,
    pub authority: Authority,
}

impl<'a> Facts<'a> {
    /// Of a stack that has no plan yet, and on which nothing waits.
    pub fn new(rules: &'a Rules<'a>, memberships: Memberships, authority: Authority) -> Self {
        Self {
            rules,
            memberships,
            plan: None,
            removes_stack: false,
            waiting_upstreams: &[],
            conflicts: &[],
            findings: &[],
            waiting_predecessors: &[],
            freezes: &[],
            hold: None,
            pending: Vec::new(),
            authority,
        }
    }
}

/// On whose word the plan would be applied.
pub enum Authority {
    /// That of the authorizations in [`Facts::pending`], which were given for earlier plans.
    Recorded {
        /// False for the later plans of one apply, whose Unknowns the apply itself has filled in.
        is_first_plan: bool,
    },
    /// That of a person who asks now, or will merge, with this very plan before them.
    Requested(Request),
}

#[derive(Default)]
pub struct Request {
    pub appliers: BTreeSet<Login>,
    pub approvers: BTreeSet<Login>,
    pub allow_destroy: bool,
    pub overrides_freeze: bool,
    pub is_before_merge: bool,
}

/// Why a plan is not applied.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    /// A stack that must go first was not applied.
    Follows(StackPath),
    /// No confirmation lifts it: one of the two stacks must change.
    Conflict(Conflict),
    /// Each denies the plan, or has yet to be accepted.
    Findings(Vec<Finding>),
    /// The plan does this, and no authorized plan does.
    Differs(Vec<Uncovered>),
    /// One of these must merge, confirm or ask.
    NeedsApplier(Vec<Applier>),
    NeedsApprovals {
        missing: usize,
    },
    NeedsAllowDestroy(Vec<Address>),
    /// The stacks that a rule puts first have something waiting or failed.
    After(Vec<StackPath>),
    /// A rule lets no merge apply it, and only a command.
    Manual,
    Frozen(FreezePeriod),
    Held(Hold),
}

impl Blocker {
    /// Whether it is other stacks that must go first.
    pub fn awaits_turn(&self) -> bool {
        matches!(self, Self::Follows(_) | Self::After(_))
    }

    /// Whether it ends with nobody's word.
    pub fn lifts_by_itself(&self) -> bool {
        self.awaits_turn() || matches!(self, Self::Frozen(_))
    }
}

/// An open pull request has been applied to the stack. Any other change would undo it, so none is applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub repo: RepoName,
    pub pull: PullNumber,
    /// What it has created, which other pull requests' plans show as orphans.
    pub created: BTreeSet<Address>,
}

impl Hold {
    pub fn is_by(&self, repo: &RepoName, pull: PullNumber) -> bool {
        self.repo.as_str().eq_ignore_ascii_case(repo.as_str()) && self.pull == pull
    }
}

/// Empty if the plan may be applied.
pub fn decide(facts: &Facts) -> Vec<Blocker> {
    // No confirmation lifts a hold, so what else a held apply lacks is beside the point. A request hears all of it.
    if let (Authority::Recorded { .. }, Some(held)) = (&facts.authority, held(facts)) {
        return vec![held];
    }
    let authorizations = authorization::check_recorded(facts);
    let mut blockers: Vec<_> = facts.waiting_upstreams.iter().cloned().map(Blocker::Follows).collect();
    blockers.extend(facts.conflicts.iter().cloned().map(Blocker::Conflict));
    blockers.extend(blocking_findings(facts));
    let unreviewed = unreviewed(facts, &authorizations);
    if !unreviewed.is_empty() {
        blockers.push(Blocker::Differs(unreviewed.clone()));
    }
    blockers.extend(unmet_rules(facts, &authorizations, &unreviewed));
    blockers.extend(needs_allow_destroy(facts, &authorizations));
    if is_about_to_begin(facts) {
        blockers.extend(after(facts));
        blockers.extend(manual(facts, &authorizations, &unreviewed));
        blockers.extend(frozen(facts, &authorizations));
    }
    blockers.extend(held(facts));
    blockers
}

fn blocking_findings(facts: &Facts) -> Option<Blocker> {
    let blocking = Vec::from_iter(facts.findings.iter().filter(|finding| finding.blocks()).cloned());
    (!blocking.is_empty()).then_some(Blocker::Findings(blocking))
}

/// A plan that changes nothing need not wait for its time, and an apply that has begun is not stopped half way for it.
fn is_about_to_begin(facts: &Facts) -> bool {
    facts.plan.is_some_and(Plan::has_changes)
        && !matches!(facts.authority, Authority::Recorded { is_first_plan: false })
}

fn after(facts: &Facts) -> Option<Blocker> {
    (!facts.waiting_predecessors.is_empty()).then(|| Blocker::After(facts.waiting_predecessors.to_vec()))
}

/// A command releases only the plans that its author can have seen. So a later merge ships nothing that is parked, and
/// a command on the earlier one does not ship the later.
fn manual(facts: &Facts, authorizations: &[CheckedAuthorization], unreviewed: &[Uncovered]) -> Option<Blocker> {
    let plan = facts.plan.filter(|_| facts.rules.is_manual)?;
    let is_released = match &facts.authority {
        Authority::Requested(request) => request.is_before_merge,
        // What nobody has reviewed waits for a command anyway.
        Authority::Recorded { .. } => beyond(plan, authorizations, |one| one.is_released) == unreviewed,
    };
    (!is_released).then_some(Blocker::Manual)
}

/// An override, too, counts only for the plans for which it was given.
fn frozen(facts: &Facts, authorizations: &[CheckedAuthorization]) -> Vec<Blocker> {
    let Some(plan) = facts.plan else { return Vec::new() };
    let is_overridden = |freeze: &FreezePeriod| {
        let may_override = |people| facts.memberships.lists_any(&freeze.overriders, people);
        match &facts.authority {
            Authority::Requested(request) => request.overrides_freeze && may_override(&request.appliers),
            Authority::Recorded { .. } => {
                let overriding = authorizations.iter().filter(|one| may_override(one.freeze_overriders));
                let plans = Vec::from_iter(overriding.map(|one| &*one.plan));
                !plans.is_empty() && uncovered(plan, &plans).is_empty()
            }
        }
    };
    facts.freezes.iter().filter(|freeze| !is_overridden(freeze)).cloned().map(Blocker::Frozen).collect()
}

/// An apply does only what some authorized plan showed.
fn unreviewed(facts: &Facts, authorizations: &[CheckedAuthorization]) -> Vec<Uncovered> {
    match (&facts.authority, facts.plan) {
        (Authority::Recorded { .. }, Some(plan)) => beyond(plan, authorizations, |_| true),
        _ => Vec::new(),
    }
}

/// The appliers and approvals that the settings ask for. An authorization that lacks them blocks the plan only if the
/// plan needs it: a merge without approvals that has since been reverted holds nothing up.
fn unmet_rules(facts: &Facts, authorizations: &[CheckedAuthorization], unreviewed: &[Uncovered]) -> Vec<Blocker> {
    if let Authority::Requested(request) = &facts.authority {
        let approvals = approvals::independent_approvers(&request.approvers, &facts.pending, facts.rules).len();
        return facts.rules.unmet(&request.appliers, approvals, request.is_before_merge, &facts.memberships);
    }
    let Some(plan) = facts.plan else { return Vec::new() };
    if beyond(plan, authorizations, |one| one.unmet_rules.is_empty()) == unreviewed {
        return Vec::new();
    }
    // The newest is the nearest to being complete.
    let newest = authorizations.iter().rfind(|one| !one.unmet_rules.is_empty());
    newest.map(|one| one.unmet_rules.clone()).unwrap_or_default()
}

/// `--allow-destroy` counts only for the deletes in the plan for which it was given.
fn needs_allow_destroy(facts: &Facts, authorizations: &[CheckedAuthorization]) -> Option<Blocker> {
    let plan = facts.plan?;
    let mut deletes = destroy::protected_deletes(plan, facts.removes_stack, facts.rules.settings);
    match &facts.authority {
        Authority::Requested(request) if request.allow_destroy => deletes.clear(),
        Authority::Requested(_) => {}
        Authority::Recorded { .. } => {
            let not_allowed = beyond(plan, authorizations, |one| one.allow_destroy);
            deletes.retain(|address| not_allowed.contains(&Uncovered::Action { address: address.clone() }));
        }
    }
    (!deletes.is_empty()).then_some(Blocker::NeedsAllowDestroy(deletes))
}

/// A plan that changes nothing undoes nothing, so it passes a hold.
fn held(facts: &Facts) -> Option<Blocker> {
    facts.hold.filter(|_| facts.plan.is_some_and(Plan::has_changes)).cloned().map(Blocker::Held)
}

/// What `plan` does beyond the plans of those authorizations that count.
fn beyond(
    plan: &Plan,
    authorizations: &[CheckedAuthorization],
    counts: fn(&CheckedAuthorization) -> bool,
) -> Vec<Uncovered> {
    uncovered(plan, &Vec::from_iter(authorizations.iter().filter(|one| counts(one)).map(|one| &*one.plan)))
}
