//! Tells what a pull request changes from what was pending on the base, and from drift.

use std::collections::HashMap;
use std::mem::discriminant;

use carina_core::plan::{Action, AttrDiff, Cause, Change, Effect, Plan, PlanValue, fits};
use carina_lang::Address;

use crate::review::ChangeAnnotations;

/// `pending` is the base's plan, and `without_drift` is the base's plan with state trusted. A change that the
/// first lacks is the pull request's own, and one that only the second lacks is drift.
pub(in crate::review) fn attribute(
    plan: &Plan,
    pending: Option<&Plan>,
    without_drift: Option<&Plan>,
) -> Vec<ChangeAnnotations> {
    let (pending, stored) = (Changes::of(pending), Changes::of(without_drift));
    let judge = |has: &dyn Fn(&Changes) -> bool| match (has(&pending), has(&stored)) {
        (false, _) => Cause::PullRequest,
        (true, false) if without_drift.is_some() => Cause::Drift,
        (true, _) => Cause::Base,
    };
    let note = |change: &Change| {
        let diff_causes: Vec<_> =
            change.diffs.iter().map(|diff| judge(&|other| other.has_diff(change, diff))).collect();
        let deciding = change
            .diffs
            .iter()
            .zip(&diff_causes)
            .filter(|(diff, _)| change.action == Action::Update || diff.effect == Effect::ForcesReplacement);
        let of_action = judge(&|other| other.has_action(change));
        // The causes sort from the pull request's own to drift.
        let cause = match deciding.map(|(_, cause)| *cause).min() {
            Some(of_diffs) if change.moved_from.is_none() && change.imported.is_none() => of_diffs,
            _ => of_action,
        };
        ChangeAnnotations { cause: Some(cause), diff_causes, ..ChangeAnnotations::default() }
    };
    plan.changes.iter().map(note).collect()
}

#[derive(Default)]
struct Changes<'a> {
    by_address: HashMap<&'a Address, Vec<&'a Change>>,
}

impl<'a> Changes<'a> {
    fn of(plan: Option<&'a Plan>) -> Self {
        let mut changes = Self::default();
        for change in plan.iter().flat_map(|plan| &plan.changes) {
            changes.by_address.entry(&change.address).or_default().push(change);
        }
        changes
    }

    /// The changes to the same object, under its new name or its old one.
    fn to_same_object(&self, change: &Change) -> impl Iterator<Item = &'a Change> {
        let old = change.moved_from.clone().map(|name| Address { ty: change.address.ty.clone(), name });
        let found = self.by_address.get(&change.address).or_else(|| self.by_address.get(&old?));
        found.into_iter().flatten().copied().filter(|other| other.identifier == change.identifier)
    }

    fn has_diff(&self, change: &Change, diff: &AttrDiff) -> bool {
        let mut diffs = self.to_same_object(change).flat_map(|other| &other.diffs);
        diffs.any(|other| other.path == diff.path && alike(other.after.as_ref(), diff.after.as_ref()))
    }

    fn has_action(&self, change: &Change) -> bool {
        let written = |change: &Change| change.after.clone().map(PlanValue::Map);
        self.to_same_object(change).any(|other| {
            discriminant(&other.action) == discriminant(&change.action)
                && (&other.moved_from, other.imported) == (&change.moved_from, change.imported)
                && alike(written(other).as_ref(), written(change).as_ref())
        })
    }
}

/// Equal, with an Unknown standing for an Unknown.
fn alike(one: Option<&PlanValue>, other: Option<&PlanValue>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => fits(one, other) && fits(other, one),
        (one, other) => one.is_none() && other.is_none(),
    }
}
