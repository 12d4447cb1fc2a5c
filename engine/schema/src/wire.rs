//! Converts between the user's shape and Cloud Control's JSON.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use crate::{Attributes, Data, DocumentShape, PathCursor, ReadBack, ResourceType, Shape, Struct, StructId, Violation};

impl ResourceType {
    /// The `DesiredState` of a create. Read-only values are left out.
    pub fn desired_state(&self, attributes: &Attributes) -> Json {
        let mut attributes = Data::Map(attributes.clone());
        remove_covered(&mut attributes, self.read_only.cursor());
        self.to_cloud(&Shape::Struct(StructId::ROOT), &attributes)
    }

    /// The attributes of a resource as read. Properties that the schema lacks are dropped.
    pub fn attributes_from(&self, properties: &Json) -> Attributes {
        match self.to_user(&Shape::Struct(StructId::ROOT), properties) {
            Some(Data::Map(mut attributes)) => {
                attributes.values_mut().for_each(Data::limit_depth);
                attributes
            }
            _ => Attributes::new(),
        }
    }

    /// A value that does not fit its shape is passed on as it is, for AWS to judge.
    pub fn to_cloud(&self, shape: &Shape, data: &Data) -> Json {
        encode(&self.structs, shape, data)
    }

    /// `None` for null. A value that does not fit its shape is kept as it is.
    pub fn to_user(&self, shape: &Shape, json: &Json) -> Option<Data> {
        decode(&self.structs, shape, json)
    }

    /// Reads a document that was given as JSON in a string, into the shape `document.content`.
    /// Free-form text that is plainly not JSON, such as YAML or a template, comes back unchanged.
    pub fn parse_document(&self, document: &DocumentShape, text: &str) -> Result<Data, Violation> {
        let meant_as_json = text.trim_start().starts_with(['{', '[']) && !text.contains("${");
        match serde_json::from_str::<Json>(text) {
            Ok(json @ (Json::Object(_) | Json::Array(_))) => {
                Ok(self.to_user(&document.content, &json).unwrap_or_else(|| text.into()))
            }
            _ if *document.content == Shape::Json && !meant_as_json => Ok(text.into()),
            Ok(_) => Err(Violation::NotJson { line: 1, column: 1 }),
            Err(error) => Err(Violation::NotJson { line: error.line(), column: error.column() }),
        }
    }
}

/// Takes out of `data` everything that `cursor`'s set covers.
pub fn remove_covered(data: &mut Data, cursor: PathCursor) {
    if !cursor.is_touched() {
        return;
    }
    match data {
        Data::Map(map) => map.retain(|name, value| {
            remove_covered(value, cursor.field(name));
            !cursor.field(name).is_covered()
        }),
        Data::List(items) => items.iter_mut().for_each(|item| remove_covered(item, cursor.element())),
        _ => {}
    }
}

fn encode(structs: &[Struct], shape: &Shape, data: &Data) -> Json {
    let each = |element: &Shape, items: &[Data]| items.iter().map(|item| encode(structs, element, item)).collect();
    match (shape, data) {
        (Shape::Enum(values), Data::String(text)) => Json::from(values.api_value(text)),
        (Shape::List(list), Data::List(items)) => each(&list.element, items),
        (Shape::OneOrMany(element), Data::List(items)) => each(element, items),
        (Shape::OneOrMany(element), _) => encode(structs, element, data),
        (Shape::Map(map), Data::Map(entries)) if map.pairs => {
            entries.iter().map(|(key, value)| json!({ "Key": key, "Value": value.scalar_text() })).collect()
        }
        (Shape::Map(map), Data::Map(entries)) => {
            entries.iter().map(|(key, value)| (key.clone(), encode(structs, &map.value, value))).collect()
        }
        (Shape::Struct(id), Data::Map(entries)) => encode_struct(structs, &structs[id.0], entries),
        (Shape::Union(members), _) => {
            // A member that lacks a nested field would drop it.
            let whole = members.iter().find(|member| holds_all(structs, member, data));
            let member = whole.or_else(|| members.iter().find(|member| fits(structs, member, data)));
            member.map_or_else(|| data.to_json(), |member| encode(structs, member, data))
        }
        (Shape::Document(document), Data::String(text)) => match serde_json::from_str(text) {
            Ok(json @ (Json::Object(_) | Json::Array(_))) if !document.sent_as_text => json,
            _ => data.to_json(),
        },
        (Shape::Document(document), _) => {
            let json = encode(structs, &document.content, data);
            if document.sent_as_text { Json::from(json.to_string()) } else { json }
        }
        _ => data.to_json(),
    }
}

fn encode_struct(structs: &[Struct], structure: &Struct, entries: &BTreeMap<String, Data>) -> Json {
    let mut object = Map::new();
    for (name, value) in entries {
        match structure.field(name) {
            Some(field) if !field.is_sent() => None,
            Some(field) => object.insert(field.cloud_name.clone(), encode(structs, &field.shape, value)),
            None if structure.is_policy => object.insert(name.clone(), value.to_json()),
            None => None,
        };
    }
    for field in structure.fields.iter().filter(|field| field.default_is_sent) {
        if let Some(default) = &field.default {
            object.entry(&field.cloud_name).or_insert_with(|| encode(structs, &field.shape, default));
        }
    }
    Json::Object(object)
}

/// Whether `data` has the outline of `shape`, which is enough to choose a member of a union.
pub(crate) fn fits(structs: &[Struct], shape: &Shape, data: &Data) -> bool {
    match (shape, data) {
        (Shape::Struct(id), Data::Map(entries)) => entries.keys().all(|name| structs[id.0].field(name).is_some()),
        (Shape::List(list), Data::List(items)) => items.iter().all(|item| fits(structs, &list.element, item)),
        (Shape::Union(members), _) => members.iter().any(|member| fits(structs, member, data)),
        (Shape::OneOrMany(element), _) => matches!(data, Data::List(_)) || fits(structs, element, data),
        (Shape::String(_) | Shape::Enum(_), Data::String(_))
        | (Shape::Int(_) | Shape::Float(_), Data::Int(_))
        | (Shape::Float(_), Data::Float(_))
        | (Shape::Bool, Data::Bool(_))
        | (Shape::Map(_), Data::Map(_))
        | (Shape::Json | Shape::Document(_), _) => true,
        _ => false,
    }
}

/// Like [`fits`], at every depth.
pub(crate) fn holds_all(structs: &[Struct], shape: &Shape, data: &Data) -> bool {
    match (shape, data) {
        (Shape::Struct(id), Data::Map(entries)) => entries.iter().all(|(name, value)| {
            structs[id.0].field(name).is_some_and(|field| holds_all(structs, &field.shape, value))
        }),
        (Shape::List(list), Data::List(items)) => items.iter().all(|item| holds_all(structs, &list.element, item)),
        (Shape::Map(map), Data::Map(entries)) => entries.values().all(|value| holds_all(structs, &map.value, value)),
        (Shape::Union(members), _) => members.iter().any(|member| holds_all(structs, member, data)),
        _ => fits(structs, shape, data),
    }
}

/// Like [`fits`], for AWS's side.
fn fits_cloud(structs: &[Struct], shape: &Shape, json: &Json) -> bool {
    match (shape, json) {
        (Shape::Struct(id), Json::Object(object)) => {
            object.keys().all(|name| structs[id.0].field_by_cloud_name(name).is_some())
        }
        (Shape::List(list), Json::Array(items)) => items.iter().all(|item| fits_cloud(structs, &list.element, item)),
        (Shape::Map(map), Json::Array(_)) => map.pairs,
        (Shape::Union(members), _) => members.iter().any(|member| fits_cloud(structs, member, json)),
        _ => Data::from_json(json).is_some_and(|data| fits(structs, shape, &data)),
    }
}

/// Handlers are loose with scalars, and return `"443"` for a number or `true` for a string.
pub(crate) fn decode(structs: &[Struct], shape: &Shape, json: &Json) -> Option<Data> {
    let each = |element: &Shape, items: &[Json]| {
        Data::List(items.iter().filter_map(|item| decode(structs, element, item)).collect())
    };
    let fitted = match (shape, json) {
        (Shape::String(rules), Json::String(text)) if rules.read_back == ReadBack::DnsName => {
            text.strip_suffix('.').filter(|name| !name.is_empty()).map(Data::from)
        }
        (Shape::Enum(values), Json::String(text)) => Some(Data::from(values.api_value(text))),
        (Shape::Enum(values), Json::Bool(_) | Json::Number(_)) => Some(Data::from(values.api_value(&json.to_string()))),
        (Shape::String(_), Json::Bool(_) | Json::Number(_)) => Some(Data::from(json.to_string())),
        (Shape::Int(_), Json::String(text)) => text.parse().ok().map(Data::Int),
        (Shape::Int(_), Json::Number(number)) if number.is_f64() => number
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() < 9e15)
            .map(|float| Data::Int(float as i64)),
        (Shape::Float(_), Json::String(text)) => {
            text.parse().ok().filter(|float: &f64| float.is_finite()).map(Data::Float)
        }
        (Shape::Bool, Json::String(text)) => text.to_ascii_lowercase().parse().ok().map(Data::Bool),
        (Shape::List(list), Json::Array(items)) => Some(each(&list.element, items)),
        // A policy may have one statement in place of a list.
        (Shape::List(list), Json::Object(_)) => Some(each(&list.element, std::slice::from_ref(json))),
        (Shape::OneOrMany(element), Json::Array(items)) => Some(each(element, items)),
        (Shape::OneOrMany(element), _) => decode(structs, element, json),
        (Shape::Map(map), Json::Array(pairs)) if map.pairs => {
            Some(Data::Map(pairs.iter().filter_map(decode_pair).collect()))
        }
        (Shape::Map(map), Json::Object(object)) => {
            let entries =
                object.iter().filter_map(|(key, value)| Some((key.clone(), decode(structs, &map.value, value)?)));
            Some(Data::Map(entries.collect()))
        }
        (Shape::Struct(id), Json::Object(object)) => Some(decode_struct(structs, &structs[id.0], object)),
        (Shape::Union(members), _) => {
            let exact = members.iter().find(|member| fits_cloud(structs, member, json));
            let any_struct = || members.iter().find(|member| json.is_object() && matches!(member, Shape::Struct(_)));
            exact.or_else(any_struct).and_then(|member| decode(structs, member, json))
        }
        // Free-form text stays text, so that a reference to it gives a string.
        (Shape::Document(document), Json::String(text)) if *document.content != Shape::Json => {
            serde_json::from_str(text)
                .ok()
                .filter(Json::is_object)
                .and_then(|json| decode(structs, &document.content, &json))
        }
        (Shape::Document(document), _) => decode(structs, &document.content, json),
        _ => None,
    };
    fitted.or_else(|| Data::from_json(json))
}

fn decode_pair(pair: &Json) -> Option<(String, Data)> {
    let value = pair.get("Value").and_then(Data::from_json).and_then(|value| value.scalar_text());
    Some((pair.get("Key")?.as_str()?.to_owned(), Data::from(value.unwrap_or_default())))
}

fn decode_struct(structs: &[Struct], structure: &Struct, object: &Map<String, Json>) -> Data {
    let entry = |(cloud_name, json): (&String, &Json)| match structure.field_by_cloud_name(cloud_name) {
        Some(field) => Some((field.name.clone(), decode(structs, &field.shape, json)?)),
        // A policy is sent whole, so dropping a part that we do not know would change its meaning.
        None if structure.is_policy => Some((cloud_name.clone(), Data::from_json(json)?)),
        None => None,
    };
    Data::Map(object.iter().filter_map(entry).collect())
}
