//! Decides one managed resource: create it, keep it, update it or replace it.

use carina_lang::{AttrPath, Code, Diagnostic, Diagnostics, Fields, Resource, ResourceId, Step, Value};
use carina_schema::Remaking;

use super::Planner;
use super::current::{Presence, find_presence};
use super::decision::{Decision, Existing, PlannedAction};
use super::desired::{DesiredState, name_later};
use super::executable::stored_directives;
use super::mismatch::import_would_replace;
use super::replace::{decide_replacement, deleted_parent};
use super::resending::{IgnoreInputs, sent_again, warnings_of_resending};
use super::take_back::take_back;
use super::{preview, siblings};
use crate::diff::{Comparison, compare, describe, mark_drift, show_as_last_written};
use crate::digest::shows_digest;
use crate::plan::{Action, AttrDiff, Change, Effect, Import, PlanValue, ReplaceReason};
use crate::secrets::{Agreement, mark_secrets};
use crate::state::StoredDirectives;

pub(super) fn decide_managed(planner: &mut Planner, id: ResourceId, resolved: Fields) -> Result<Decision, Diagnostics> {
    let resource = &planner.inputs.config.resources[id.0];
    check_plain_text(resource, &resolved)?;
    let is_requested = is_replacement_requested(planner, id);
    let presence = find_presence(planner, id, &resolved)?;
    if !is_requested && let Some(old) = take_back(planner, id, &resolved, &presence) {
        return decide_existing(planner, id, resolved, old, None, is_requested);
    }
    let (vanished, unread) = match presence {
        Presence::Present(existing, imported) => {
            return decide_existing(planner, id, resolved, existing, imported, is_requested);
        }
        Presence::Absent => (false, None),
        Presence::Vanished => (true, None),
        Presence::Unread(identifier) => (false, Some(identifier)),
    };
    let desired = DesiredState::fresh(resource, resolved, None, name_later).fields;
    let mut change = new_change(planner, id, Action::Create { vanished }, &desired);
    let action = if unread.is_some() {
        change = Change { action: Action::Record, identifier: unread, imported: Some(Import::Block), ..change };
        PlannedAction::Unread
    } else {
        check_identifier(resource, &desired)?;
        check_nothing_is_left_out(resource, planner.inputs.is_offline_preview)?;
        PlannedAction::Create
    };
    planner.changes.push(change);
    Ok(Decision { desired, existing: None, action })
}

fn decide_existing(
    planner: &mut Planner,
    id: ResourceId,
    resolved: Fields,
    mut existing: Existing,
    imported: Option<Import>,
    is_requested: bool,
) -> Result<Decision, Diagnostics> {
    let inputs = planner.inputs;
    let resource = &inputs.config.resources[id.0];
    let address = &inputs.matching.addresses[id.0];
    let hasher = inputs.digests.for_row(address);
    let mut desired = DesiredState::in_place(resource, resolved.clone(), &existing, name_later).fields;
    let symbolic =
        inputs.is_offline_preview.then(|| preview::symbolic_fields(&desired, preview::Placeholders::Unchanged));
    let compared = symbolic.as_ref().unwrap_or(&desired);
    if let Some(identifier) = &existing.row.identifier {
        existing.siblings = planner.siblings.recorded(inputs, &resource.schema, identifier);
        existing.siblings.extend(siblings::imported(planner, id, identifier, &existing.current));
    }
    let comparison = compare(&resource.schema, compared, &existing.current, &existing.row, &existing.siblings, hasher);
    existing.drifted.clone_from(&comparison.drifted);
    for path in &comparison.stuck {
        let message = format!("{address} keeps its {}: AWS cannot take it away", path.join("."));
        planner.warnings.push(Diagnostic::warning(Code("unremovable"), message).at(&resource.span));
    }
    for path in &comparison.spared {
        let message = format!("{address} has {} in AWS that the files lack, and that is left alone", path.join("."));
        let help = "state does not say who set it, and later plans will not show it. Check that it is wanted";
        planner.warnings.push(Diagnostic::warning(Code("left-alone"), message).at(&resource.span).help(help));
    }

    let recorded = Some(&existing.row.directives).filter(|_| imported.is_none());
    let directives = recorded
        .map(|recorded| directive_diffs(recorded, &stored_directives(inputs.config, resource)))
        .unwrap_or_default();
    let taken_back = planner.taken_back.contains_key(address);
    let is_recorded =
        imported.is_none() && !taken_back && directives.is_empty() && !inputs.matching.moves.contains_key(address);
    if comparison.changed.is_empty() && !is_requested && is_recorded && deleted_parent(planner, id, &resolved).is_none()
    {
        note_drift(planner, id, &desired, &existing);
        existing.set_current(comparison.merged);
        return Ok(Decision { desired, existing: Some(existing), action: PlannedAction::Keep });
    }

    let current = mark_secrets(&existing.current, &desired, &existing.row.attributes, Agreement::Unsure);
    let mut diffs = shown_diffs(planner, id, &comparison, compared, &existing);
    if imported.is_none() && existing.observed.is_some() {
        mark_drift(&mut diffs, &resource.schema, &existing.current, &existing.row, &existing.siblings, hasher);
    }
    let replacement = decide_replacement(planner, id, &resolved, &existing, &diffs, is_requested)?;
    if replacement.is_none() {
        note_drift(planner, id, &desired, &existing);
    } else if imported.is_some() && !is_requested {
        return Err(import_would_replace(resource, address, existing.row.identifier.as_ref(), &diffs).into());
    }
    let (mut resent, mut may_be_respelling) = (Vec::new(), false);
    let (action, planned) = match replacement {
        Some((action, order)) => {
            let is_by_value =
                matches!(action, Action::Replace { reason: ReplaceReason::Attributes | ReplaceReason::Immutable, .. });
            let could_be_spelling = |diff: &AttrDiff| {
                (diff.effect == Effect::ForcesReplacement || resource.schema.immutable)
                    && diff.after.as_ref().is_some_and(|after| after.unknowns().is_empty())
            };
            may_be_respelling =
                is_by_value && existing.row.last_write.is_empty() && diffs.iter().any(could_be_spelling);
            // What is secret now must not be shown as it was written before it became so.
            if address.ty.remaking() == Some(Remaking::Routine) && !desired.values().any(Value::holds_secret) {
                show_as_last_written(&mut diffs, &existing.row);
            }
            // The plan shows the name that was asked for, and dependents learn that it will be another.
            desired = DesiredState::fresh(resource, resolved.clone(), None, name_later).fields;
            check_identifier(resource, &desired)?;
            check_nothing_is_left_out(resource, inputs.is_offline_preview)?;
            (action, PlannedAction::Replace(order))
        }
        None if diffs.is_empty() => {
            existing.set_current(comparison.merged);
            (Action::Record, PlannedAction::Keep)
        }
        None => {
            planner
                .warnings
                .extend(warnings_of_resending(resource, IgnoreInputs { resolved: &resolved, desired: &desired }));
            resent = sent_again(resource, &desired, &comparison.changed);
            (Action::Update, PlannedAction::Update(comparison.changed))
        }
    };
    let change = new_change(planner, id, action, &desired);
    let (identifier, before) = (existing.row.identifier.clone(), Some(hasher.show_all(&current)));
    planner.changes.push(Change {
        identifier,
        creation: existing.row.creation.clone(),
        imported,
        taken_back,
        retained: resource.directives.retain && matches!(planned, PlannedAction::Replace(_)),
        before,
        diffs,
        directives,
        sent_again: resent,
        may_be_respelling,
        ..change
    });
    if let PlannedAction::Replace(order) = &planned {
        desired = DesiredState::fresh(resource, resolved, Some(order), name_later).fields;
    }
    Ok(Decision { desired, existing: Some(existing), action: planned })
}

pub(super) fn shown_diffs(
    planner: &Planner,
    id: ResourceId,
    comparison: &Comparison,
    desired: &Fields,
    existing: &Existing,
) -> Vec<AttrDiff> {
    let resource = &planner.inputs.config.resources[id.0];
    let hasher = planner.inputs.digests.for_row(&planner.inputs.matching.addresses[id.0]);
    let shown =
        mark_secrets(&comparison.shown(&existing.current), desired, &existing.row.attributes, Agreement::Unsure);
    let mut diffs = describe(&resource.schema, comparison, desired, &shown, &existing.row, hasher);
    for diff in &mut diffs {
        let attribute =
            if let Some(Step::Key(name)) = diff.path.0.first() { resource.attributes.get(name) } else { None };
        diff.location = attribute.map(|attribute| attribute.span.location());
    }
    diffs
}

/// A read alone never replaces anything, so drift that needs a replacement is only shown.
fn note_drift(planner: &mut Planner, id: ResourceId, desired: &Fields, existing: &Existing) {
    if existing.drifted.is_empty() {
        return;
    }
    let comparison = Comparison { changed: existing.drifted.clone(), ..Comparison::default() };
    let current = mark_secrets(&existing.current, desired, &existing.row.attributes, Agreement::Unsure);
    planner.kept_drift.push(Change {
        identifier: existing.row.identifier.clone(),
        before: Some(planner.inputs.digests.for_row(&planner.inputs.matching.addresses[id.0]).show_all(&current)),
        diffs: shown_diffs(planner, id, &comparison, desired, existing),
        ..new_change(planner, id, Action::Record, desired)
    });
}

/// The parts that every change to a declared resource has.
pub(super) fn new_change(planner: &Planner, id: ResourceId, action: Action, desired: &Fields) -> Change {
    let inputs = planner.inputs;
    let resource = &inputs.config.resources[id.0];
    let address = &inputs.matching.addresses[id.0];
    Change {
        address: address.clone(),
        action,
        target: inputs.context.targets[resource.provider.0].clone(),
        identifier: None,
        creation: None,
        moved_from: inputs.matching.moves.get(address).map(|from| from.name.clone()),
        imported: None,
        taken_back: false,
        retained: false,
        placeholder_for_loop: resource.placeholder_for_loop.map(|owner| inputs.config.loops[owner.0].name.clone()),
        before: None,
        after: Some(inputs.digests.for_row(address).show_all(desired)),
        diffs: Vec::new(),
        directives: Vec::new(),
        sent_again: Vec::new(),
        may_be_respelling: false,
        location: Some(resource.span.location()),
    }
}

fn is_replacement_requested(planner: &mut Planner, id: ResourceId) -> bool {
    let inputs = planner.inputs;
    let address = &inputs.matching.addresses[id.0];
    let declared = &inputs.config.resources[id.0].address;
    let mut is_requested = false;
    for (position, request) in inputs.options.replace.iter().enumerate() {
        if address.is_called(&request.address) || declared.is_called(&request.address) {
            planner.requests_met.insert(position);
            let row = inputs.matching.state.rows.get(address);
            is_requested |= request.identifier.is_none()
                || row.is_some_and(|row| row.identifier == request.identifier && row.creation == request.creation);
        }
    }
    is_requested
}

/// State could not tell such a text from the secret that it seems to stand for.
fn check_plain_text(resource: &Resource, desired: &Fields) -> Result<(), Diagnostic> {
    let Some((name, _)) = desired.iter().find(|(_, value)| shows_digest(value)) else { return Ok(()) };
    let message = format!("{name} holds a text in the very form in which state stores a secret's digest");
    let span = resource.attributes.get(name).map_or(&resource.span, |attribute| &attribute.span);
    Err(Diagnostic::error(Code("digest-as-text"), message).at(span).help("write the secret itself, in `secret(...)`"))
}

/// State, logs and AWS's own listings all show identifiers, and an ARN or a URL holds the name.
fn check_identifier(resource: &Resource, desired: &Fields) -> Result<(), Diagnostic> {
    let parts = resource.schema.primary_identifier.iter().filter_map(|part| part.as_attribute());
    let mut parts = parts.chain(resource.schema.unique_name.as_deref());
    let Some(name) = parts.find(|name| desired.get(*name).is_some_and(Value::holds_secret)) else { return Ok(()) };
    let message = format!("{name} is secret, but it identifies the resource, so it cannot be kept hidden");
    let span = resource.attributes.get(name).map_or(&resource.span, |attribute| &attribute.span);
    Err(Diagnostic::error(Code("secret-identifier"), message).at(span).help("give it a value that is not secret"))
}

/// AWS would refuse the create, perhaps after the old object has been deleted. A preview cannot tell what exists.
fn check_nothing_is_left_out(resource: &Resource, is_preview: bool) -> Result<(), Diagnostic> {
    let Some(path) = resource.directives.left_out.first().filter(|_| !is_preview) else { return Ok(()) };
    let error = Diagnostic::error(Code("left-out"), format!("{} cannot be created without `{path}`", resource.address));
    Err(error.at(&resource.span).help("write it: `ignore_changes` excuses that only for an object that exists"))
}

fn directive_diffs(before: &StoredDirectives, after: &StoredDirectives) -> Vec<AttrDiff> {
    let shown = |directives: &StoredDirectives| {
        let mut depends_on = directives.depends_on.clone();
        depends_on.sort();
        [
            ("create_before_destroy", PlanValue::Bool(directives.create_before_destroy)),
            ("depends_on", PlanValue::List(depends_on.into_iter().map(PlanValue::String).collect())),
            ("force_delete", PlanValue::Bool(directives.force_delete)),
            ("on_delete", PlanValue::String(if directives.retain { "retain" } else { "delete" }.to_owned())),
            ("prevent_destroy", PlanValue::Bool(directives.prevent_destroy)),
            (
                "provider",
                PlanValue::String(directives.provider_instance.clone().unwrap_or_else(|| "(default)".to_owned())),
            ),
        ]
    };
    if before == after {
        return Vec::new();
    }
    let differing = shown(before).into_iter().zip(shown(after)).filter(|(before, after)| before.1 != after.1);
    let diff = |((name, before), (_, after)): ((&str, _), _)| AttrDiff {
        path: AttrPath(vec![Step::Key(name.to_owned())]),
        before: Some(before),
        after: Some(after),
        effect: Effect::InPlace,
        undoes_drift: false,
        location: None,
    };
    differing.map(diff).collect()
}
