//! Checks a model against its schema, as Cloud Control does before it calls a handler.

use carina_schema::{Bounds, Openness, PathCursor, ResourceType, Shape, StringShape, StructId, Violation};
use serde_json::{Map, Value as Json};

/// The first fault found, in Cloud Control's manner: `#/Tags/0: ...`. It never quotes a value.
pub(crate) type Verdict = Result<(), String>;

pub(crate) fn new_model(ty: &ResourceType, model: &Json) -> Verdict {
    value(ty, &Shape::Struct(StructId::ROOT), model, "#")?;
    let read_only = ty
        .root()
        .fields
        .iter()
        .find(|field| ty.read_only.has_attribute(&field.name) && model.get(&field.cloud_name).is_some());
    read_only.map_or(Ok(()), |field| Err(format!("#/{}: read-only properties cannot be given", field.cloud_name)))
}

/// How much of a patched model is judged. Read-only values never are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Changed,
    /// What the read put there too, as in Cloud Control.
    Whole,
}

pub(crate) fn fits(ty: &ResourceType, shape: &Shape, json: &Json) -> bool {
    value(ty, shape, json, "#").is_ok()
}

pub(crate) fn patched_model(ty: &ResourceType, before: &Json, after: &Json, scope: Scope) -> Verdict {
    let Some(object) = after.as_object() else { return Err("#: expected an object".to_owned()) };
    for (name, property) in
        object.iter().filter(|(name, property)| scope == Scope::Whole || before.get(name) != Some(property))
    {
        let field = ty
            .root()
            .field_by_cloud_name(name)
            .ok_or_else(|| format!("#: extraneous key [{name}] is not permitted"))?;
        // A value that is both write-only and create-only is missing from the read, and cannot be sent again.
        let has_gaps = [&ty.write_only, &ty.create_only].iter().all(|set| set.cursor().field(&field.name).is_touched());
        if !has_gaps && !ty.read_only.has_attribute(&field.name) {
            value(ty, &field.shape, property, &format!("#/{name}"))?;
        }
    }
    required(ty, StructId::ROOT, object, "#", Some(ty.create_only.cursor()))
}

fn value(ty: &ResourceType, shape: &Shape, json: &Json, path: &str) -> Verdict {
    let rules =
        |violations: Vec<Violation>| violations.first().map_or(Ok(()), |violation| Err(format!("{path}: {violation}")));
    let each = |element: &Shape, items: &[Json]| {
        items
            .iter()
            .enumerate()
            .try_for_each(|(position, item)| value(ty, element, item, &format!("{path}/{position}")))
    };
    match (shape, json) {
        // A kind stands for a handler's own check of an ID or an ARN, and handlers take an empty string for none.
        (Shape::String(string), Json::String(text)) if text.is_empty() => {
            rules(StringShape { kind: None, ..string.clone() }.check(text))
        }
        (Shape::String(string), Json::String(text)) => rules(string.check(text)),
        (Shape::Enum(values), Json::String(text)) => {
            let valid = values.openness != Openness::Closed || values.values.iter().any(|value| value.api == *text);
            if valid { Ok(()) } else { Err(format!("{path}: not a valid enum value")) }
        }
        (Shape::Int(int), Json::Number(number)) if number.is_i64() => {
            rules(int.check(number.as_i64().unwrap_or_default()))
        }
        (Shape::Float(float), Json::Number(number)) => rules(float.check(number.as_f64().unwrap_or_default())),
        (Shape::List(list), Json::Array(items)) => {
            count(list.count, items.len(), path).and_then(|()| each(&list.element, items))
        }
        (Shape::OneOrMany(element), Json::Array(items)) => each(element, items),
        (Shape::OneOrMany(element), _) => value(ty, element, json, path),
        (Shape::Map(map), Json::Array(pairs)) if map.pairs => {
            count(map.count, pairs.len(), path).and(pairs.iter().try_for_each(|pair| {
                rules(
                    map.key.check(pair["Key"].as_str().ok_or_else(|| format!("{path}: required key [Key] not found"))?),
                )?;
                value(ty, &map.value, &pair["Value"], path)
            }))
        }
        (Shape::Map(map), Json::Object(entries)) if !map.pairs => {
            count(map.count, entries.len(), path).and(entries.iter().try_for_each(|(key, entry)| {
                rules(map.key.check(key))?;
                value(ty, &map.value, entry, &format!("{path}/{key}"))
            }))
        }
        (Shape::Struct(id), Json::Object(object)) => structure(ty, *id, object, path),
        (Shape::Union(members), _) if members.iter().any(|member| value(ty, member, json, path).is_ok()) => Ok(()),
        (Shape::Document(_), Json::String(_)) | (Shape::Bool, Json::Bool(_)) | (Shape::Json, _) => Ok(()),
        (Shape::Document(document), _) if !document.sent_as_text => Ok(()),
        _ => Err(format!("{path}: the value is not of the expected type")),
    }
}

fn structure(ty: &ResourceType, id: StructId, object: &Map<String, Json>, path: &str) -> Verdict {
    let structure = ty.structure(id);
    for (name, property) in object {
        let field = structure
            .field_by_cloud_name(name)
            .ok_or_else(|| format!("{path}: extraneous key [{name}] is not permitted"))?;
        value(ty, &field.shape, property, &format!("{path}/{name}"))?;
    }
    for group in &structure.exactly_one_of {
        let given = group
            .iter()
            .filter_map(|name| structure.field(name))
            .filter(|field| object.contains_key(&field.cloud_name))
            .count();
        if given != 1 {
            return Err(format!("{path}: {given} subschemas matched instead of one"));
        }
    }
    required(ty, id, object, path, None)
}

fn required(
    ty: &ResourceType,
    id: StructId,
    object: &Map<String, Json>,
    path: &str,
    exempt: Option<PathCursor>,
) -> Verdict {
    let mut needed = ty
        .structure(id)
        .fields
        .iter()
        .filter(|field| field.required && !exempt.is_some_and(|set| set.field(&field.name).is_covered()));
    let missing = needed.find(|field| !object.contains_key(&field.cloud_name));
    missing.map_or(Ok(()), |field| Err(format!("{path}: required key [{}] not found", field.cloud_name)))
}

fn count(bounds: Bounds<usize>, found: usize, path: &str) -> Verdict {
    match (bounds.under(found), bounds.over(found)) {
        (Some(min), _) => Err(format!("{path}: expected minimum item count: {min}, found: {found}")),
        (_, Some(max)) => Err(format!("{path}: expected maximum item count: {max}, found: {found}")),
        (None, None) => Ok(()),
    }
}
