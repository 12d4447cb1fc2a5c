//! What deserves a reviewer's attention first.

use std::collections::BTreeMap;

use carina_core::plan::{Action, Change, Plan};
use carina_schema::TypeName;

use super::mask::Masked;
use super::{Explained, Note, Permissions, Review, exposure, policies};
use crate::repo::Settings;

impl Explained {
    /// Adds to `notes` what each change risks.
    pub fn new(exact: Plan, mut notes: Vec<Note>, settings: &Settings) -> Self {
        let mut shown = exact.clone();
        // Copies are hidden only afterwards, or a password of `0.0.0.0/0` would hide an open port.
        let masked = Masked::by_name(&mut shown);
        notes.resize_with(shown.changes.len(), Note::default);
        for (change, note) in shown.changes.iter().zip(&mut notes) {
            note.loses_data = destroys(change) && holds_data(&change.address.ty, settings);
            note.policy_changes = policies::changes(change);
            note.hidden_policies = policies::hidden(change);
            if !note.hidden_policies.is_empty() {
                // What seems removed may be among what cannot be read.
                note.policy_changes.retain(|policy| policy.added);
            }
            note.exposures = exposure::opened_by(change, &note.policy_changes);
        }
        hide_copies(&masked, &mut shown, &mut notes);
        Self { exact, shown, notes, masked, upstreams: BTreeMap::new(), permissions: Permissions::default() }
    }
}

impl Review {
    /// An export carries a value into the plans of other stacks.
    pub(super) fn mask_across_stacks(&mut self) {
        let mut all = Masked::default();
        self.planned().for_each(|(_, explained)| all.include(&explained.masked));
        for explained in self.stacks.iter_mut().flat_map(|stack| &mut stack.outcome) {
            hide_copies(&all, &mut explained.shown, &mut explained.notes);
        }
    }
}

fn hide_copies(masked: &Masked, shown: &mut Plan, notes: &mut [Note]) {
    masked.hide_copies(shown);
    for policy in notes.iter_mut().flat_map(|note| &mut note.policy_changes) {
        let statement = &mut policy.statement;
        for texts in [&mut statement.resources.names, &mut statement.principals.names, &mut statement.conditions] {
            *texts = texts.iter().map(|text| masked.redact(text)).collect();
        }
    }
}

pub fn destroys(change: &Change) -> bool {
    matches!(change.action, Action::Delete { .. } | Action::Replace { .. })
}

/// Whether a change waits for `--allow-destroy`.
pub fn needs_leave(change: &Change, removes_stack: bool, settings: &Settings) -> bool {
    destroys(change) && (removes_stack || holds_data(&change.address.ty, settings))
}

pub fn holds_data(ty: &TypeName, settings: &Settings) -> bool {
    settings.holds_data(ty, ty.holds_data())
}
