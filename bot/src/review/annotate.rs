//! Annotates each change of a plan, and masks the copy of the plan that is shown.

use std::collections::BTreeMap;

use carina_core::plan::Plan;

use super::analysis::{exposure, iam_diff};
use super::{AnnotatedPlan, ChangeAnnotations, Permissions, Review};
use crate::checks;
use crate::gate::holds_data;
use crate::masking::Masked;
use crate::repo::Settings;

impl AnnotatedPlan {
    /// Adds to `notes` what each change risks.
    pub fn new(exact: Plan, mut notes: Vec<ChangeAnnotations>, settings: &Settings) -> Self {
        let mut shown = exact.clone();
        // Copies are hidden only afterwards, or a password of `0.0.0.0/0` would hide an open port.
        let masked = Masked::by_name(&mut shown);
        notes.resize_with(shown.changes.len(), ChangeAnnotations::default);
        for (change, note) in shown.changes.iter().zip(&mut notes) {
            note.loses_data = change.destroys() && holds_data(&change.address.ty, settings);
            note.policy_changes = iam_diff::changes(change);
            note.hidden_policies = iam_diff::hidden(change);
            if !note.hidden_policies.is_empty() {
                // What seems removed may be among what cannot be read.
                note.policy_changes.retain(|policy| policy.added);
            }
            note.exposures = exposure::opened_by(change, &note.policy_changes);
        }
        let findings = checks::run(&shown, &settings.checks);
        hide_copies(&masked, &mut shown, &mut notes);
        let (upstreams, permissions) = (BTreeMap::new(), Permissions::default());
        Self { exact, shown, notes, masked, upstreams, permissions, findings, cost: None }
    }

    pub fn add_findings(&mut self, findings: Vec<crate::finding::Finding>) {
        self.findings.extend(findings);
    }
}

/// An export carries a value into the plans of other stacks.
pub(super) fn mask_across_stacks(review: &mut Review) {
    let mut all = Masked::default();
    review.planned().for_each(|(_, annotated)| all.include(&annotated.masked));
    for annotated in review.stacks.iter_mut().flat_map(|stack| &mut stack.outcome) {
        hide_copies(&all, &mut annotated.shown, &mut annotated.notes);
    }
}

fn hide_copies(masked: &Masked, shown: &mut Plan, notes: &mut [ChangeAnnotations]) {
    masked.hide_copies(shown);
    for policy in notes.iter_mut().flat_map(|note| &mut note.policy_changes) {
        let statement = &mut policy.statement;
        for texts in [&mut statement.resources.names, &mut statement.principals.names, &mut statement.conditions] {
            *texts = texts.iter().map(|text| masked.redact(text)).collect();
        }
    }
}
