//! What a merge or a confirmation has authorized, cut down to what it can still speak for.
//!
//! An unapproved change must not ride on another pull request's authorization. Say that a reviewed plan left a value
//! unknown, and a push straight to main then decides it. The reviewed plan would cover any value there, so that part
//! of it no longer counts, and the value must be confirmed now that it is known.

use std::borrow::Cow;
use std::collections::BTreeSet;

use carina_core::plan::{Change, Plan, PlanValue};

use super::approvals::independent_approvers;
use super::{Authority, Blocker, Facts};
use crate::forge::{Login, PostedAt};
use crate::repo::ObjectId;

/// Permission to apply what one plan covers.
#[derive(Clone, Debug)]
pub struct Authorization {
    pub plan: Plan,
    /// A command from before this cannot add to it.
    pub posted_at: PostedAt,
    /// The plan was posted after the merge to be confirmed, and was not reviewed before it.
    pub is_confirmation: bool,
    /// For a confirmation, the default branch's commit of which this is the plan.
    pub planned_commit: Option<ObjectId>,
    /// Who merged or confirmed.
    pub appliers: BTreeSet<Login>,
    /// Never someone who wrote the change.
    pub approvers: BTreeSet<Login>,
    pub allow_destroy: bool,
    /// A person has asked for this plan by a command, as a manual stack needs. A merge alone does not.
    pub is_released: bool,
    /// Who has given `--override-freeze` for it.
    pub freeze_overriders: BTreeSet<Login>,
}

/// What the gate knows of one pending apply.
#[derive(Clone, Debug, Default)]
pub struct PendingChange<'a> {
    pub authorizations: &'a [Authorization],
    /// Its author, and those who pushed to its pull request.
    pub contributors: BTreeSet<Login>,
    /// It is a direct push whose event was lost.
    pub has_unknown_author: bool,
    /// It waits for the bot, and not for a person.
    pub is_queued: bool,
    pub is_before_merge: bool,
    /// It has landed and edits this stack, and not only one that this reads, which has a gate of its own.
    pub edits_stack: bool,
    /// Those [`Authorization::planned_commit`]s of the other changes that already had this one.
    pub included_in: BTreeSet<&'a ObjectId>,
}

pub(super) struct CheckedAuthorization<'a> {
    pub plan: Cow<'a, Plan>,
    pub allow_destroy: bool,
    pub is_released: bool,
    pub freeze_overriders: &'a BTreeSet<Login>,
    pub unmet_rules: Vec<Blocker>,
}

/// Whether the decision depends on the recorded authorizations, and so on who is in which team.
pub fn reads_authorizations(facts: &Facts) -> bool {
    // What nobody asked for, such as a direct push, must not set off what others have left waiting.
    let is_asked_for =
        |change: &PendingChange| counts(facts, change) && change.is_queued && !change.authorizations.is_empty();
    matches!(facts.authority, Authority::Recorded { .. })
        && facts.plan.is_some()
        && super::held(facts).is_none()
        && facts.pending.iter().any(is_asked_for)
}

/// The positions of the changes that may have filled in another's Unknowns, since nobody has fully authorized them.
/// Only for these do [`PendingChange::edits_stack`] and [`PendingChange::included_in`] matter.
pub fn needs_ancestry(facts: &Facts) -> Vec<usize> {
    let is_first_plan = matches!(facts.authority, Authority::Recorded { is_first_plan: true });
    let is_unauthorized =
        |position: &usize| check_rules(facts, *position).iter().all(|one| !one.unmet_rules.is_empty());
    (0..facts.pending.len()).filter(|position| is_first_plan && is_unauthorized(position)).collect()
}

/// What has landed is part of the plan of an apply before the merge, but its authorizations do not count towards it.
fn counts(facts: &Facts, change: &PendingChange) -> bool {
    change.is_before_merge || !facts.pending.iter().any(|other| other.is_before_merge)
}

/// The recorded authorizations that count, oldest first.
pub(super) fn check_recorded<'a>(facts: &Facts<'a>) -> Vec<CheckedAuthorization<'a>> {
    let Some(fresh) = facts.plan.filter(|_| reads_authorizations(facts)) else { return Vec::new() };
    let unauthorized = needs_ancestry(facts);
    let mut counted = Vec::new();
    for (position, change) in facts.pending.iter().enumerate().filter(|(_, change)| counts(facts, change)) {
        for (authorization, mut checked) in change.authorizations.iter().zip(check_rules(facts, position)) {
            let mut others =
                unauthorized.iter().filter(|other| **other != position).map(|other| &facts.pending[*other]);
            if others.any(|other| may_have_filled_in(other, authorization)) {
                drop_filled(checked.plan.to_mut(), fresh);
            }
            counted.push(checked);
        }
    }
    counted
}

fn check_rules<'a>(facts: &Facts<'a>, position: usize) -> Vec<CheckedAuthorization<'a>> {
    let change = &facts.pending[position];
    let check = |authorization: &'a Authorization| {
        let others = facts.pending[..position].iter().chain(&facts.pending[position + 1..]);
        let approvals = independent_approvers(&authorization.approvers, others, facts.rules).len();
        CheckedAuthorization {
            plan: Cow::Borrowed(&authorization.plan),
            allow_destroy: authorization.allow_destroy,
            is_released: authorization.is_released,
            freeze_overriders: &authorization.freeze_overriders,
            unmet_rules: facts.rules.unmet(
                &authorization.appliers,
                approvals,
                change.is_before_merge,
                &facts.memberships,
            ),
        }
    };
    change.authorizations.iter().map(check).collect()
}

/// Not so if the authorized plan was made with that change already in it.
fn may_have_filled_in(change: &PendingChange, authorization: &Authorization) -> bool {
    change.edits_stack
        && !authorization.planned_commit.as_ref().is_some_and(|commit| change.included_in.contains(commit))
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

pub(super) fn is_as_unknown(seen: &Change, fresh: &Change) -> bool {
    let now = |name: &String| fresh.after.as_ref()?.get(name);
    seen.after.iter().flatten().all(|(name, value)| keeps_unknowns(value, now(name)))
}

fn keeps_unknowns(seen: &PlanValue, fresh: Option<&PlanValue>) -> bool {
    seen.unknowns().iter().all(|(path, unknown)| {
        matches!(fresh.and_then(|fresh| fresh.at(&path.0)), Some(PlanValue::Unknown(now)) if now.parts() == unknown.parts())
    })
}
