//! What a resource holds after a patch.

use carina_schema::{Field, PathCursor, ResourceType, Shape, StructId};
use fastrand::Rng;
use serde_json::Value as Json;

use crate::invent::Inventor;
use crate::respell::respell;
use crate::store::Failure;
use crate::validate::{self, Scope};
use crate::{Quirks, Resource, model};

/// As in AWS, the patch applies to what a read returns, so write-only values that it does not send again are lost.
pub(crate) fn patched(ty: &ResourceType, quirks: &Quirks, stored: &Resource, patch: &Json) -> Result<Json, Failure> {
    let patch: json_patch::Patch =
        serde_json::from_value(patch.clone()).map_err(|error| invalid(format!("Invalid patch: {error}")))?;
    let read = model::as_read(ty, quirks, &stored.properties);
    let mut sent = read.clone();
    json_patch::patch(&mut sent, &patch).map_err(|error| invalid(format!("Invalid patch: {error}")))?;
    let scope = if quirks.empty_values { Scope::Whole } else { Scope::Changed };
    validate::patched_model(ty, &read, &sent, scope)
        .map_err(|fault| invalid(format!("Model validation failed ({fault})")))?;
    let changed = |field: &&Field| read.get(&field.cloud_name) != sent.get(&field.cloud_name);
    if let Some(field) = ty.root().fields.iter().filter(changed).find(|field| ty.read_only.has_attribute(&field.name)) {
        return Err(invalid(format!(
            "Invalid patch update: readOnlyProperties [/properties/{}] cannot be updated",
            field.cloud_name
        )));
    }

    let before = model::readable(ty, &stored.properties);
    let mut after = in_own_spelling(Some(&before), Some(&read), &sent).unwrap_or_else(|| before.clone());
    // A create-only value may be sent as it was written, or as it is read.
    let respelt = |properties: &Json| {
        let mut properties = properties.clone();
        respell(ty, &Quirks { empty_values: false, ..quirks.clone() }, &mut properties);
        properties
    };
    if let Some(path) = create_only_change(ty, stored, read, sent)
        .and_then(|_| create_only_change(ty, stored, respelt(&before), respelt(&after)))
    {
        return Err(Failure::new(
            "NotUpdatableException",
            format!("Invalid patch update: createOnlyProperties [{path}] cannot be updated"),
        ));
    }

    if quirks.ignore_removals {
        put_back_removed(ty, StructId::ROOT, &before, &mut after);
    }
    complete(ty, stored, &mut after);
    let Json::Object(object) = &mut after else { return Ok(after) };
    for field in &ty.root().fields {
        let is_ignored = quirks.ignore_changes.contains(&field.cloud_name);
        if is_ignored {
            object.remove(&field.cloud_name);
        }
        if is_ignored || ty.create_only.has_attribute(&field.name) || ty.read_only.has_attribute(&field.name) {
            object
                .extend(stored.properties.get(&field.cloud_name).map(|kept| (field.cloud_name.clone(), kept.clone())));
        }
    }
    Ok(after)
}

fn invalid(message: String) -> Failure {
    Failure::new("ValidationException", message)
}

/// `sent`, with what the patch left alone as it is held and not as it is read. So a shortened ARN still ties the
/// resource to its target, and an empty value is still no value.
fn in_own_spelling(held: Option<&Json>, read: Option<&Json>, sent: &Json) -> Option<Json> {
    match (read, sent) {
        _ if read == Some(sent) => held.cloned(),
        (Some(Json::Object(read)), Json::Object(sent)) => {
            let entry = |(name, sent): (&String, &Json)| {
                Some((name.clone(), in_own_spelling(held.and_then(|held| held.get(name)), read.get(name), sent)?))
            };
            Some(sent.iter().filter_map(entry).collect())
        }
        _ => Some(sent.clone()),
    }
}

fn create_only_change(ty: &ResourceType, stored: &Resource, mut before: Json, mut after: Json) -> Option<String> {
    model::add_defaults(ty, &mut before);
    complete(ty, stored, &mut after);
    model::first_difference(ty, &ty.create_only, &before, &after)
}

/// Adds the defaults and the read-only values, which are as they were unless they are in a list that was replaced.
fn complete(ty: &ResourceType, stored: &Resource, properties: &mut Json) {
    model::add_defaults(ty, properties);
    Inventor::new(ty, &stored.place, Rng::new()).complete_nested(properties);
    keep_outputs(ty, StructId::ROOT, &stored.properties, properties, ty.read_only.cursor());
}

fn keep_outputs(ty: &ResourceType, id: StructId, before: &Json, after: &mut Json, read_only: PathCursor) {
    for field in &ty.structure(id).fields {
        let cursor = read_only.field(&field.name);
        match (before.get(&field.cloud_name), after.get_mut(&field.cloud_name), &field.shape) {
            (Some(old), Some(new), _) if cursor.is_covered() => new.clone_from(old),
            (Some(old), Some(new), Shape::Struct(inner)) => keep_outputs(ty, *inner, old, new, cursor),
            _ => {}
        }
    }
}

/// Tags can always be removed, and so can one of several alternatives, since another takes its place.
fn put_back_removed(ty: &ResourceType, id: StructId, before: &Json, after: &mut Json) {
    let (structure, Json::Object(after)) = (ty.structure(id), after) else { return };
    for field in &structure.fields {
        let is_removable = id == StructId::ROOT && ty.tags.as_ref() == Some(&field.name)
            || structure.exactly_one_of.iter().flatten().any(|name| *name == field.name);
        match (before.get(&field.cloud_name), after.get_mut(&field.cloud_name), &field.shape) {
            (Some(old), Some(new), Shape::Struct(inner)) => put_back_removed(ty, *inner, old, new),
            (Some(old), None, _) if !is_removable => drop(after.insert(field.cloud_name.clone(), old.clone())),
            _ => {}
        }
    }
}
