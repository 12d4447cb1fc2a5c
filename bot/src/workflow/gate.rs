//! Whether a fresh plan may be applied.

use carina_core::plan::{Plan, Uncovered, uncovered};
use carina_lang::Address;

use crate::records::{Grant, Obstacle};
use crate::repo::Settings;
use crate::review::needs_leave;

/// A grant, and what the rules still ask of it.
pub(super) struct Vetted {
    pub grant: Grant,
    pub shortcomings: Vec<Obstacle>,
}

/// Empty if `fresh` may be applied. `settings` are all that govern the stack.
pub(super) fn obstacles(fresh: &Plan, grants: &[Vetted], removes_stack: bool, settings: &[Settings]) -> Vec<Obstacle> {
    let beyond = |counts: fn(&Vetted) -> bool| {
        let plans: Vec<_> = grants.iter().filter(|vetted| counts(vetted)).map(|vetted| &vetted.grant.plan).collect();
        uncovered(fresh, &plans)
    };
    let mut found = Vec::new();
    let unreviewed = beyond(|_| true);
    if beyond(|vetted| vetted.shortcomings.is_empty()) != unreviewed {
        // The newest grant comes last, and is the nearest to being complete.
        let lacking = grants.iter().rfind(|vetted| !vetted.shortcomings.is_empty());
        found.extend(lacking.into_iter().flat_map(|vetted| vetted.shortcomings.clone()));
    }
    if !unreviewed.is_empty() {
        found.insert(0, Obstacle::Differs(unreviewed));
    }
    let without_leave = beyond(|vetted| vetted.grant.allow_destroy);
    let mut losses = losses(fresh, removes_stack, settings);
    losses.retain(|address| without_leave.contains(&Uncovered::Action { address: address.clone() }));
    if !losses.is_empty() {
        found.push(Obstacle::NeedsAllowDestroy(losses));
    }
    found
}

/// What waits for `--allow-destroy`.
pub(super) fn losses(plan: &Plan, removes_stack: bool, settings: &[Settings]) -> Vec<Address> {
    let is_loss = |change: &&_| settings.iter().any(|settings| needs_leave(change, removes_stack, settings));
    plan.changes.iter().filter(is_loss).map(|change| change.address.clone()).collect()
}
