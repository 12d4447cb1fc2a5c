//! Whether a resource is replaced, and in which order.
//!
//! Creating first keeps dependents working, so it is chosen whenever there are any, here or through an
//! export, and the two objects can exist side by side. Otherwise the old one goes first, and whatever holds it in use goes with it.
//! `delete_before_create` always asks for that.

use std::collections::BTreeSet;

use carina_lang::{Code, Diagnostic, Fields, Reason, Resource, ResourceId, Unknown, Value};
use carina_schema::{Data, Shape, TypeName};

use super::decision::{Existing, PlannedAction};
use super::lookups::{LOOKUP, reads_secret};
use super::objects::moves_to_another_key;
use super::retain::RETAINED;
use super::subnets::moves_to_a_free_range;
use super::{Planner, as_resource};
use crate::diff::holds_reference;
use crate::identity::holds_state;
use crate::plan::{Action, AttrDiff, Effect, ReplaceOrder, ReplaceReason, TemporaryName};
use crate::provider::Identifier;

pub(super) const PROTECTED: Code = Code("prevent-destroy");

/// Why a new object cannot be made while the old one exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Obstacle {
    #[error("what it depends on is deleted first")]
    DependencyGoes,
    #[error("two of its type cannot exist side by side")]
    NotSideBySide,
    #[error("its name may be the same, and is not known yet")]
    UnknownName,
    #[error("its name is the same, and leaves no room for a temporary ending")]
    NoRoomInName,
    #[error("both would have the same name")]
    SameName,
}

pub(super) fn decide_replacement(
    planner: &mut Planner,
    id: ResourceId,
    desired: &Fields,
    existing: &Existing,
    diffs: &[AttrDiff],
    is_requested: bool,
) -> Result<Option<(Action, ReplaceOrder)>, Diagnostic> {
    let inputs = planner.inputs;
    let resource = &inputs.config.resources[id.0];
    let address = &inputs.matching.addresses[id.0];
    let reason = match need_to_replace(planner, id, desired, diffs) {
        None | Some(ReplaceReason::Dependency) if is_requested => ReplaceReason::Requested,
        Some(reason) => reason,
        None => return Ok(None),
    };
    let cause = match reason {
        ReplaceReason::Attributes => {
            let forcing = diffs.iter().filter(|diff| diff.effect == Effect::ForcesReplacement);
            let paths: Vec<String> = forcing.map(|diff| diff.path.to_string()).collect();
            format!("{} cannot change in place", paths.join(", "))
        }
        ReplaceReason::Immutable => "its type cannot be updated".to_owned(),
        ReplaceReason::Requested => "that was asked for".to_owned(),
        ReplaceReason::Dependency => "it uses a resource that is deleted before it is created again".to_owned(),
    };

    let refusal = |why: &str| {
        Diagnostic::error(PROTECTED, format!("{address} would be replaced, as {cause}, but {why}")).at(&resource.span)
    };
    if resource.directives.prevent_destroy {
        return Err(refusal("it has prevent_destroy").help("undo the change, or remove the directive"));
    }
    if holds_state(address, &existing.row, &inputs.context.location) {
        return Err(refusal("it holds this state").help("move the state first, with `carina-bot state migrate`"));
    }

    if resource.schema.holds_data && !is_requested && rests_on_unread_secret(planner, diffs) {
        let message = format!(
            "{address} would be replaced, as {cause} and comes from a secret that is only read during the apply"
        );
        let help =
            "it may well stay the same: write the value itself, or add it to `ignore_changes`. If not, use `--replace`";
        return Err(Diagnostic::error(LOOKUP, message).at(&resource.span).help(help));
    }

    let order = if resource.directives.retain {
        beside_the_retained(planner, id, desired, existing).map_err(|why| {
            let help = match &resource.schema.unique_name {
                Some(name) if why == Obstacle::SameName || why == Obstacle::UnknownName => {
                    format!("give the new one another {name}")
                }
                _ => "undo the change".to_owned(),
            };
            let message = format!(
                "{address} would be replaced, as {cause}, but `on_delete = retain` keeps the old one in the way: {why}"
            );
            Diagnostic::error(RETAINED, message)
                .at(&resource.span)
                .help(help + ", or remove the directive to have the old one deleted")
        })?;
        ReplaceOrder::CreateFirst { temporary_name: None }
    } else {
        replace_order(planner, id, desired, existing)
    };
    let parent = deleted_parent(planner, id, desired);
    let unknowns = diffs.iter().filter_map(|diff| diff.after.as_ref()).flat_map(super::PlanValue::unknowns);
    let origins: BTreeSet<ResourceId> =
        unknowns.flat_map(|(_, unknown)| origins_of(planner, unknown).collect::<Vec<_>>()).chain(parent).collect();
    let replaced = origins.into_iter().filter(|origin| order_of(planner, *origin).is_some());
    let follows = replaced.map(|origin| inputs.matching.addresses[origin.0].clone()).collect();
    Ok(Some((Action::Replace { reason, order: order.clone(), follows }, order)))
}

/// A new password in a secret makes the user's name beside it unknown too, and that must not cost a database.
fn rests_on_unread_secret(planner: &Planner, diffs: &[AttrDiff]) -> bool {
    let is_secret_value = |origin: ResourceId| reads_secret(&planner.inputs.config.resources[origin.0]);
    let is_unread = |diff: &AttrDiff| {
        let mut unknowns = diff.after.iter().flat_map(super::PlanValue::unknowns);
        unknowns.any(|(_, unknown)| origins_of(planner, unknown).any(is_secret_value))
    };
    let mut forcing = diffs.iter().filter(|diff| diff.effect == Effect::ForcesReplacement).peekable();
    forcing.peek().is_some() && forcing.all(is_unread)
}

/// Why an object with these differences cannot stay, whatever anyone has asked for.
pub(super) fn need_to_replace(
    planner: &Planner,
    id: ResourceId,
    desired: &Fields,
    diffs: &[AttrDiff],
) -> Option<ReplaceReason> {
    let schema = &planner.inputs.config.resources[id.0].schema;
    let blocks_a_delete =
        |unknown: &Unknown| origins_of(planner, unknown).any(|origin| must_be_let_go(planner, origin));
    if diffs.iter().any(|diff| diff.effect == Effect::ForcesReplacement) {
        Some(ReplaceReason::Attributes)
    } else if !diffs.is_empty() && schema.immutable {
        Some(ReplaceReason::Immutable)
    } else {
        let must_go = deleted_parent(planner, id, desired).is_some()
            || holds_reference(schema, &changed_attributes(desired, diffs), &blocks_a_delete);
        must_go.then_some(ReplaceReason::Dependency)
    }
}

/// What it is a part of, as a policy is of its role, if that is deleted and made again under the same
/// name. Nothing about it changes, and yet it goes with the old one.
pub(super) fn deleted_parent(planner: &Planner, id: ResourceId, desired: &Fields) -> Option<ResourceId> {
    let resources = &planner.inputs.config.resources;
    let schema = &resources[id.0].schema;
    let is_named_by = |kind: &TypeName, parent: &Identifier| {
        let mut values = schema.attributes_naming(kind).into_iter().filter_map(|name| desired.get(name));
        values.any(|value| matches!(value, Value::String(name) if name.eq_ignore_ascii_case(&parent.0)))
    };
    resources[id.0].depends_on.iter().copied().filter_map(as_resource).find(|other| {
        let (ty, decision) = (&resources[other.0].schema.name, planner.decisions[other.0].as_ref());
        let old = decision.and_then(|decision| decision.existing.as_ref()?.row.identifier.as_ref());
        order_of(planner, *other) == Some(&ReplaceOrder::DeleteFirst) && old.is_some_and(|old| is_named_by(ty, old))
    })
}

fn replace_order(planner: &mut Planner, id: ResourceId, desired: &Fields, existing: &Existing) -> ReplaceOrder {
    let resource = &planner.inputs.config.resources[id.0];
    let is_asked = resource.directives.create_before_destroy;
    let is_used_here = is_asked || planner.depended_on.contains(&id);
    if resource.directives.delete_before_create || !is_used_here && !planner.exported.contains(&id) {
        return ReplaceOrder::DeleteFirst;
    }
    let outcome = create_first(planner, id, desired, existing);
    // What only has a `depends_on` may spell the name out, and would not follow it to another.
    let is_awaited =
        |other: &Resource| other.directives.depends_on.iter().any(|name| resource.address.name == name.as_str());
    match outcome {
        // An export may have no reader, which is too little reason to give it another name.
        Ok(Some(_)) if !is_used_here => ReplaceOrder::DeleteFirst,
        Ok(Some(name)) if !name.renamed_back && !is_asked && planner.inputs.config.resources.iter().any(is_awaited) => {
            ReplaceOrder::DeleteFirst
        }
        Ok(temporary_name) => ReplaceOrder::CreateFirst { temporary_name },
        Err(why) => {
            let message =
                format!("{} is deleted before it is created, despite create_before_destroy: {why}", resource.address);
            planner
                .warnings
                .extend(is_asked.then(|| Diagnostic::warning(Code("delete-first"), message).at(&resource.span)));
            ReplaceOrder::DeleteFirst
        }
    }
}

/// How the new object can be made first, or why it cannot.
fn create_first(
    planner: &mut Planner,
    id: ResourceId,
    desired: &Fields,
    existing: &Existing,
) -> Result<Option<TemporaryName>, Obstacle> {
    let resource = &planner.inputs.config.resources[id.0];
    let mut dependencies = resource.depends_on.iter().copied().filter_map(as_resource);
    if dependencies.any(|other| order_of(planner, other) == Some(&ReplaceOrder::DeleteFirst)) {
        Err(Obstacle::DependencyGoes)
    } else if moves_out(resource, desired, existing)
        || moves_to_another_key(resource, desired, existing)
        || moves_to_a_free_range(planner, id, desired, existing)
    {
        Ok(None)
    } else {
        beside_the_old(resource, desired, existing)
    }
}

/// Why the new object cannot exist for good beside the old. A temporary name is no way out, since it would never be free.
fn beside_the_retained(
    planner: &mut Planner,
    id: ResourceId,
    desired: &Fields,
    existing: &Existing,
) -> Result<(), Obstacle> {
    let schema = &planner.inputs.config.resources[id.0].schema;
    let known = desired.iter().filter_map(|(name, value)| Some((name.clone(), value.expose().ok()?))).collect();
    let identifiers = schema.identifier_of(&known).zip(schema.identifier_of(&existing.current));
    let is_same = identifiers.map(|(new, old)| new.eq_ignore_ascii_case(&old));
    match (create_first(planner, id, desired, existing), is_same) {
        (_, Some(true)) | (Ok(Some(_)) | Err(Obstacle::NoRoomInName), _) => Err(Obstacle::SameName),
        // One bucket's policy is not in the way of another's.
        (Ok(None), _) | (Err(Obstacle::NotSideBySide), Some(false)) => Ok(()),
        (Err(why), _) => Err(why),
    }
}

/// Whether the new object goes where no older one can be in its way, as a subnet does that follows a replaced VPC. If a
/// place that is not known yet turns out to be the same, the create fails and nothing is lost.
fn moves_out(resource: &Resource, desired: &Fields, existing: &Existing) -> bool {
    // An identifier that users choose would be the same in both places.
    let Some(place) = resource.schema.unique_within().filter(|_| resource.schema.is_identified_by_aws()) else {
        return false;
    };
    let objects = existing.row.deposed.iter().map(|old| &old.attributes).chain([&*existing.current]);
    let mut places = objects.map(|object| object.get(place).and_then(Data::as_str));
    match desired.get(place) {
        Some(Value::String(new)) => places.all(|old| old.is_some_and(|old| old != new)),
        other => matches!(other, Some(Value::Unknown(_))),
    }
}

fn order_of<'a>(planner: &'a Planner, id: ResourceId) -> Option<&'a ReplaceOrder> {
    if let PlannedAction::Replace(order) = &planner.decisions[id.0].as_ref()?.action { Some(order) } else { None }
}

/// It goes before there is a successor to point at. One that users name comes back under the same
/// identifier, so there an update afterwards is enough.
fn must_be_let_go(planner: &Planner, id: ResourceId) -> bool {
    let schema = &planner.inputs.config.resources[id.0].schema;
    let mut parts = schema.primary_identifier.iter().filter_map(|part| part.as_attribute());
    order_of(planner, id) == Some(&ReplaceOrder::DeleteFirst) && parts.any(|name| schema.read_only.has_attribute(name))
}

fn origins_of<'u>(planner: &'u Planner, unknown: &'u Unknown) -> impl Iterator<Item = ResourceId> + 'u {
    unknown.reasons().filter_map(|reason| match reason {
        Reason::AfterApply { reference } => planner.origins.borrow().get(reference).copied(),
        _ => None,
    })
}

fn changed_attributes(desired: &Fields, diffs: &[AttrDiff]) -> Fields {
    // A map has a diff for each of its keys, and is copied once all the same.
    let is_changed = |name: &String| {
        diffs.iter().any(|diff| matches!(diff.path.0.first(), Some(carina_lang::Step::Key(key)) if key == name))
    };
    desired.iter().filter(|(name, _)| is_changed(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// How the new object can exist while the old one does, or why it cannot.
fn beside_the_old(
    resource: &Resource,
    desired: &Fields,
    existing: &Existing,
) -> Result<Option<TemporaryName>, Obstacle> {
    let schema = &resource.schema;
    if !schema.can_coexist {
        return Err(Obstacle::NotSideBySide);
    }
    let Some((attribute, wanted)) = schema.unique_name.as_ref().and_then(|name| desired.get_key_value(name)) else {
        return Ok(None);
    };
    let Value::String(wanted) = wanted else { return Err(Obstacle::UnknownName) };
    let rules = schema
        .attribute(attribute)
        .and_then(|field| if let Shape::String(rules) = &field.shape { Some(rules) } else { None });
    // An earlier replacement's old object may still be there, and have the name.
    let mut objects = existing.row.deposed.iter().map(|old| &old.attributes).chain([&*existing.current]);
    if objects.all(|object| {
        object.get(attribute).and_then(Data::as_str).is_some_and(|held| !held.eq_ignore_ascii_case(wanted))
    }) {
        return Ok(None);
    }
    if wanted.ends_with(".fifo") || rules.is_some_and(|rules| !rules.check(&format!("{wanted}-0a1b2c3d")).is_empty()) {
        return Err(Obstacle::NoRoomInName);
    }
    let renamed_back = !schema.create_only.has_attribute(attribute) && !schema.immutable;
    Ok(Some(TemporaryName { attribute: attribute.clone(), renamed_back }))
}
