//! Annotates each change of a plan, and masks the copy of the plan that is shown.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use carina_core::plan::{Action, Drift, Plan};
use carina_lang::{Allowance, Config};

use super::analysis::{iam_diff, revert};
use super::declarations::Declarations;
use super::{AnnotatedPlan, ChangeAnnotations, Lasting, Permissions, Review};
use crate::checks::{self, Check};
use crate::finding::Finding;
use crate::gate::holds_data;
use crate::masking::Masked;
use crate::repo::Settings;

impl AnnotatedPlan {
    /// Adds to `notes` what each change risks, and runs the built-in checks.
    pub fn new(exact: Plan, notes: Vec<ChangeAnnotations>, settings: &Settings) -> Self {
        Self::within(exact, notes, settings, &Allowance::default())
    }

    /// If the allowance ends meanwhile, findings are missing.
    pub(super) fn within(
        exact: Plan,
        mut notes: Vec<ChangeAnnotations>,
        settings: &Settings,
        allowance: &Allowance,
    ) -> Self {
        let mut shown = exact.clone();
        // Copies are hidden only afterwards, or a password of `0.0.0.0/0` would hide an open port.
        let masked = Masked::by_name(&mut shown);
        notes.resize_with(shown.changes.len(), ChangeAnnotations::default);
        let mut stores = HashMap::new();
        for (change, note) in shown.changes.iter().zip(&mut notes) {
            let is_store =
                *stores.entry(&change.address.ty).or_insert_with(|| holds_data(&change.address.ty, settings));
            note.loses_data = is_store && change.destroys();
            note.makes_store = is_store && matches!(change.action, Action::Create { .. });
            note.policy_changes = iam_diff::changes(change);
            note.lasting = revert::lasting(change, note);
        }
        let risks = checks::risks(&shown, &masked, allowance);
        risks.iter().for_each(|risk| notes[risk.change].lasting.extend(revert::lasting_of(risk)));
        let findings = risks.iter().filter_map(|risk| settings.checks.finding(risk, &shown)).collect();
        hide_copies(&masked, &mut shown, &mut notes);
        let mut annotated = Self {
            exact,
            shown,
            notes,
            masked,
            upstreams: BTreeMap::new(),
            permissions: Permissions::default(),
            findings: Vec::new(),
            cost: None,
            drift: Drift::default(),
            reused_reads: None,
            declarations: Declarations::default(),
        };
        annotated.add_findings(findings);
        annotated
    }

    /// Gives it the configuration that was planned, so that a finding can be placed where its value is written.
    pub fn declared_in(&mut self, config: Arc<Config>) {
        self.declarations = Declarations::of(config);
        for (change, note) in self.shown.changes.iter().zip(&mut self.notes) {
            let is_kept = || self.declarations.resource(change).is_some_and(|resource| resource.directives.retain);
            if matches!(change.action, Action::Create { vanished: false }) && is_kept() {
                note.lasting.push(Lasting::Retained);
            }
            note.flagged.clear();
        }
        let findings = std::mem::take(&mut self.findings);
        self.add_findings(findings.into_iter().map(|finding| Finding { location: None, ..finding }).collect());
    }

    /// [`mask_across_stacks`] hides the copies of what is masked in it.
    pub(super) fn has_drifted(&mut self, mut drift: Drift) {
        drift.changes_mut().for_each(|change| self.masked.walk_drift(change));
        self.drift = drift;
    }

    /// Gives a location to each that names a resource of the plan. The list stays sorted, the gravest first.
    pub fn add_findings(&mut self, findings: Vec<Finding>) {
        if findings.is_empty() {
            return;
        }
        // A deposed object has the address of its resource, and comes later.
        let changes = self.shown.changes.iter().enumerate().rev();
        let positions: HashMap<_, _> = changes.map(|(position, change)| (&change.address, position)).collect();
        for mut finding in findings {
            finding.message = self.masked.redact(&finding.message);
            if let Some(&position) = finding.resource.as_ref().and_then(|address| positions.get(address)) {
                let path = finding.path.clone().unwrap_or_default();
                finding.location =
                    finding.location.or_else(|| self.declarations.locate(&self.shown.changes[position], &path));
                self.notes[position].flagged.push(path);
            }
            self.findings.push(finding);
        }
        self.findings.sort_by_key(|finding| (finding.level, Check::of(finding)));
    }
}

/// An export carries a value into the plans of other stacks.
pub(super) fn mask_across_stacks(review: &mut Review) {
    let mut all = Masked::default();
    review.planned().for_each(|(_, annotated)| all.include(&annotated.masked));
    for annotated in review.stacks.iter_mut().flat_map(|stack| &mut stack.outcome) {
        hide_copies(&all, &mut annotated.shown, &mut annotated.notes);
        annotated.drift.changes_mut().for_each(|change| all.hide_copies_in_change(change));
        annotated.findings.iter_mut().for_each(|finding| finding.message = all.redact(&finding.message));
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
