//! What `/carina accept` lets pass: one finding, on one resource as it stands.
//!
//! An acceptance keeps the change that it was given for, and holds as a review does: an Unknown may become known, and
//! nothing else may differ. So a rule that was accepted for port 22 is not accepted for every port, even if the policy's
//! message is the same.

use std::collections::HashMap;

use carina_core::plan::{Change, Plan, uncovered};
use carina_lang::Address;

use super::PendingChange;
use super::authorization::is_as_unknown;
use crate::finding::{Acceptance, Finding, Level};

#[derive(Clone, Debug)]
pub struct AcceptedFinding {
    pub finding: Finding,
    pub acceptance: Acceptance,
    /// Only the resource's changes, unless the finding is about the whole stack.
    pub plan: Plan,
}

impl AcceptedFinding {
    /// `plan` is the one in which it was found.
    pub fn new(finding: &Finding, acceptance: Acceptance, plan: &Plan) -> Self {
        let mut plan = part_of(plan, finding, true);
        plan.warnings.clear();
        Self { finding: Finding { acceptance: None, location: None, ..finding.clone() }, acceptance, plan }
    }

    /// Whether `other` is about the same thing, so that accepting it takes this one's place.
    pub fn is_about(&self, other: &Finding) -> bool {
        let own = &self.finding;
        (&own.id, own.source, &own.resource, &own.path, &own.message)
            == (&other.id, other.source, &other.resource, &other.path, &other.message)
    }

    /// Whether what it left unknown is as unknown in `plan`. The apply may fill that in, but an edit may not: the
    /// acceptance of "our new address" is not one of any address that someone writes in its place.
    pub fn is_as_unknown_in(&self, plan: &Plan) -> bool {
        let is_kept =
            |seen: &Change| plan.changes.iter().any(|now| now.address == seen.address && is_as_unknown(seen, now));
        self.plan.changes.iter().all(|seen| seen.unknowns().is_empty() || is_kept(seen))
    }

    /// Whether none of the changes that have landed since can have filled in its Unknowns.
    pub fn outlasts(&self, later: &[PendingChange], plan: &Plan) -> bool {
        let leaves_it =
            |change: &PendingChange| change.authorizations.iter().any(|one| self.is_as_unknown_in(&one.plan));
        self.is_as_unknown_in(plan) || later.iter().all(leaves_it)
    }

    /// One for a loop's template holds for the instances that fit the template.
    fn holds_for(&self, finding: &Finding, plan: &Plan) -> bool {
        let is_instance = |address| self.plan.changes.iter().any(|change| stands_for(change, address));
        let is_same = self.is_about(finding)
            || finding.resource.as_ref().is_some_and(is_instance)
                && self.is_about(&Finding { resource: self.finding.resource.clone(), ..finding.clone() });
        is_same && uncovered(&part_of(plan, finding, false), &[&self.plan]).is_empty()
    }
}

/// Gives each of `plan`'s findings its acceptance, if it has one.
pub fn mark_accepted<'a>(
    findings: &mut [Finding],
    plan: &Plan,
    accepted: impl IntoIterator<Item = &'a AcceptedFinding>,
) {
    let mut by_message: HashMap<&str, Vec<_>> = HashMap::new();
    for one in accepted {
        by_message.entry(&one.finding.message).or_default().push(one);
    }
    for finding in findings.iter_mut().filter(|finding| finding.level == Level::Confirm) {
        let mut alike = by_message.get(finding.message.as_str()).into_iter().flatten();
        finding.acceptance = alike.rfind(|one| one.holds_for(finding, plan)).map(|one| one.acceptance.clone());
    }
}

/// Whether a finding may be the doing of a change that waits on the stack. Whoever wrote that change cannot accept it,
/// through whichever pull request.
pub fn may_have_caused(change: &PendingChange, finding: &Finding) -> bool {
    let reviewed = Vec::from_iter(change.authorizations.iter().filter(|one| !one.is_confirmation));
    let touches = |address| reviewed.iter().flat_map(|one| &one.plan.changes).any(|one| is_of(one, address));
    reviewed.is_empty() || finding.resource.as_ref().is_none_or(touches)
}

fn part_of(plan: &Plan, finding: &Finding, with_templates: bool) -> Plan {
    let Some(address) = &finding.resource else { return plan.clone() };
    let own = plan.changes.iter().filter(|one| one.address == *address || with_templates && stands_for(one, address));
    Plan { changes: own.cloned().collect(), ..Plan::empty(plan.location.clone()) }
}

fn is_of(change: &Change, address: &Address) -> bool {
    change.address == *address || stands_for(change, address)
}

fn stands_for(template: &Change, address: &Address) -> bool {
    template.address.ty == address.ty
        && template.placeholder_for_loop.as_ref().is_some_and(|owner| address.name.is_instance_of(owner))
}
