//! The state file: Carina's versions up to 10 and 21 are read, and 10 is written.

mod row;
mod v21;

use std::collections::BTreeMap;

use std::sync::Arc;

use carina_lang::{Address, ResourceName};
use carina_schema::{Attributes, Catalog, Data, Lookup, ResourceType, Shape, deserialize_attributes};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::row::Row;
use super::{Explicit, ForeignRow, ResourceState, State};
use crate::digest::holds_digest;

pub const WRITTEN_VERSION: u32 = 10;
pub const LATER_VERSION: u32 = 21;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("the state is damaged: {0}. Nothing was changed. Restore an earlier version of it")]
    Damaged(String),
    #[error(
        "the state has version {0}, and only versions up to 10 and version 21 can be read. Nothing was changed. \
         Bring it to version 21 with Carina, or use a later carina-bot"
    )]
    Version(u32),
    #[error("{address} cannot be taken over from version 21: {why}")]
    Unsafe { address: String, why: String },
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[derive(Deserialize)]
struct Header {
    version: u32,
    exports_version: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Document<R> {
    version: u32,
    serial: u64,
    lineage: String,
    carina_version: String,
    /// Makes each write unique, and shows that the last writer knew of the journal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    write_id: Option<String>,
    resources: Vec<R>,
    #[serde(default, deserialize_with = "deserialize_attributes", skip_serializing_if = "Attributes::is_empty")]
    exports: Attributes,
}

#[derive(Serialize)]
#[serde(untagged)]
enum WrittenRow<'a> {
    Ours {
        provider: &'a str,
        resource_type: &'a str,
        identity: &'a str,
        #[serde(flatten)]
        row: &'a ResourceState,
    },
    Foreign(&'a RawValue),
}

/// A state, with what its file said about itself.
pub struct Decoded {
    pub state: State,
    pub version: u32,
    pub written_by_us: bool,
}

pub fn decode(body: &[u8], catalog: &Catalog) -> Result<Decoded, FormatError> {
    let text = str::from_utf8(body).map_err(|error| FormatError::Damaged(error.to_string()))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // Another version may have another shape, and only then is the header worth a pass of its own.
    let direct = serde_json::from_str::<Document<Row>>(text);
    let version = match &direct {
        Ok(document) => document.version,
        Err(_) => serde_json::from_str::<Header>(text)?.version,
    };
    let converted;
    let (text, document) = match version {
        1..=WRITTEN_VERSION => (text, direct.or_else(|_| read_row_by_row(text))?),
        LATER_VERSION => {
            converted = v21::as_version_10(text.as_bytes())?;
            (converted.as_str(), read_row_by_row(&converted)?)
        }
        _ => return Err(FormatError::Version(version)),
    };
    let mut state = State {
        serial: document.serial,
        lineage: document.lineage,
        rows: BTreeMap::new(),
        foreign: Vec::new(),
        exports: plain_enums(document.exports),
    };
    let (mut types, mut explicits, mut foreign) = (HashMap::new(), HashMap::new(), Vec::new());
    for (position, Row { key, rest, explicit }) in document.resources.into_iter().enumerate() {
        let written = [key.provider, key.resource_type].join(".");
        let look_up = |written: &String| match catalog.lookup(written) {
            Lookup::Found(ty) | Lookup::Older(ty) => Some(ty),
            _ => None,
        };
        let Some(ty) = types.entry(written.clone()).or_insert_with_key(look_up) else {
            foreign.push((position, format!("{written} {}", key.identity)));
            continue;
        };
        let mut shared = rest.map_err(damaged_row(position))?;
        let row = Arc::make_mut(&mut shared);
        if let Some(explicit) = explicit.map(RawValue::get) {
            row.explicit = match explicits.entry(explicit) {
                Entry::Occupied(known) => Explicit::clone(known.get()),
                Entry::Vacant(new) => {
                    new.insert(serde_json::from_str(explicit).map_err(damaged_row(position))?).clone()
                }
            };
        }
        upgrade(row, key.desired_keys, version, ty);
        let address = Address { ty: ty.name.clone(), name: ResourceName::from_stored(&key.identity) };
        if !row.is_empty() && state.rows.insert(address.clone(), shared).is_some() {
            return Err(FormatError::Damaged(format!("{address} is in it twice")));
        }
    }
    if !foreign.is_empty() {
        let rows = serde_json::from_str::<Document<&RawValue>>(text)?.resources;
        state.foreign.extend(foreign.into_iter().map(|(at, label)| ForeignRow { label, raw: rows[at].to_owned() }));
    }
    Ok(Decoded { state, version, written_by_us: document.write_id.is_some() })
}

/// It takes twice as long as reading all at once, and gets past a row of another shape.
fn read_row_by_row(text: &str) -> Result<Document<Row<'_>>, FormatError> {
    let Document { version, serial, lineage, carina_version, write_id, resources, exports } =
        serde_json::from_str(text)?;
    let read = |(position, raw)| Row::of_any_shape(raw).map_err(damaged_row(position));
    let resources = resources.into_iter().enumerate().map(read).collect::<Result<_, _>>()?;
    Ok(Document { version, serial, lineage, carina_version, write_id, resources, exports })
}

fn damaged_row(position: usize) -> impl Fn(serde_json::Error) -> FormatError {
    move |error| FormatError::Damaged(format!("in resource {}, {error}", position + 1))
}

/// The exports alone, which also a state of a later version gives.
pub fn decode_exports(body: &[u8]) -> Result<Attributes, FormatError> {
    match serde_json::from_slice(body)? {
        Header { version: 1..=WRITTEN_VERSION, .. } => {
            Ok(plain_enums(serde_json::from_slice::<Document<serde::de::IgnoredAny>>(body)?.exports))
        }
        Header { exports_version: Some(1), .. } => v21::exports(body),
        Header { version, .. } => Err(FormatError::Version(version)),
    }
}

pub fn encode(state: &State) -> Vec<u8> {
    let ours = state.rows.iter().map(|(address, row)| WrittenRow::Ours {
        provider: address.ty.provider().as_str(),
        resource_type: address.ty.path(),
        identity: address.name.as_str(),
        row,
    });
    crate::pretty_json(&Document {
        version: WRITTEN_VERSION,
        serial: state.serial,
        lineage: state.lineage.clone(),
        carina_version: concat!("carina-bot ", env!("CARGO_PKG_VERSION")).to_owned(),
        write_id: Some(uuid::Uuid::new_v4().to_string()),
        resources: ours.chain(state.foreign.iter().map(|foreign| WrittenRow::Foreign(&foreign.raw))).collect(),
        exports: state.exports.clone(),
    })
}

/// The same, unless it could not be read again. A state that nobody can open is worse than one that is behind its journal.
pub fn encode_readable(state: &State) -> Result<Vec<u8>, serde_json::Error> {
    let body = encode(state);
    let document: Document<&RawValue> = serde_json::from_slice(&body)?;
    for row in &document.resources[..state.rows.len()] {
        serde_json::from_str::<ResourceState>(row.get())?;
    }
    Ok(body)
}

fn upgrade(row: &mut ResourceState, desired_keys: Option<Vec<String>>, version: u32, ty: &ResourceType) {
    if let (..=5, Some(keys)) = (version, desired_keys) {
        row.explicit = Explicit::with_children(keys.into_iter().map(|key| (key, Explicit::Leaf)));
    }
    if version <= 6 && row.explicit.children().is_some_and(BTreeMap::is_empty) {
        row.explicit = Explicit::Unrecorded;
    }
    let names = row.binding.iter_mut().chain(&mut row.dependency_bindings);
    for name in names.chain(row.deposed.iter_mut().flat_map(|deposed| &mut deposed.dependency_bindings)) {
        *name = ResourceName::from_stored(name.as_str());
    }
    for attributes in row.deposed.iter_mut().map(|deposed| &mut deposed.attributes).chain([&mut row.attributes]) {
        attributes.retain(|name, _| !name.starts_with('_'));
        *attributes = plain_enums(std::mem::take(attributes));
        for (name, value) in attributes {
            if let Some(field) = ty.attribute(name) {
                respell(ty, &field.shape, value);
            }
            // In a text, a digest would no longer say that its place is secret.
            if !holds_digest(value) {
                value.limit_depth();
            }
        }
    }
}

/// Carina may store an enum as an object that has its API value inside.
fn plain_enums(mut attributes: Attributes) -> Attributes {
    fn unwrap(data: &mut Data) {
        let api_value = data.as_map().filter(|map| map.len() == 1).and_then(|map| {
            let tagged = map.get("Enum")?.as_map().filter(|tagged| tagged.contains_key("identity"))?;
            tagged.get("api_value").cloned()
        });
        match (api_value, data) {
            (Some(api_value), data) => *data = api_value,
            (None, Data::List(items)) => items.iter_mut().for_each(unwrap),
            (None, Data::Map(fields)) => fields.values_mut().for_each(unwrap),
            (None, _) => {}
        }
    }
    attributes.values_mut().for_each(unwrap);
    attributes
}

/// Brings older stored spellings to today's: enum aliases, and tags as a list of pairs.
fn respell(ty: &ResourceType, shape: &Shape, data: &mut Data) {
    match (shape, &mut *data) {
        (Shape::Enum(choices), Data::String(text)) if !text.starts_with('_') => *text = choices.api_value(text),
        (Shape::List(list), Data::List(items)) => items.iter_mut().for_each(|item| respell(ty, &list.element, item)),
        (Shape::Document(document), Data::Map(_)) => respell(ty, &document.content, data),
        (Shape::Struct(id), Data::Map(fields)) => {
            for (name, value) in fields {
                if let Some(field) = ty.structure(*id).field(name) {
                    respell(ty, &field.shape, value);
                }
            }
        }
        (Shape::Map(map), Data::List(items)) if map.pairs => {
            let pair = |item: &Data| {
                Some((item.as_map()?.get("key")?.as_str()?.to_owned(), item.as_map()?.get("value")?.clone()))
            };
            if let Some(pairs) = items.iter().map(pair).collect() {
                *data = Data::Map(pairs);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(rows: &[&str]) -> Result<State, FormatError> {
        let head = r#""version":10,"serial":1,"lineage":"l","carina_version":"v""#;
        let body = format!(r#"{{{head},"resources":[{}]}}"#, rows.join(","));
        decode(body.as_bytes(), &Catalog::bundled()).map(|decoded| decoded.state)
    }

    #[test]
    fn rows_that_are_written_alike_share_what_says_so() {
        let row = |name| {
            let explicit = r#"{"kind":"struct","children":{"a":{"kind":"leaf"}}}"#;
            format!(
                r#"{{"provider":"awscc","resource_type":"sqs.Queue","name":"{name}","identifier":"i","attributes":{{}},"explicit":{explicit}}}"#
            )
        };
        let state = decoded(&[&row("a"), &row("b")]).unwrap();
        let children = Vec::from_iter(state.rows.values().map(|row| row.explicit.children().unwrap()));
        assert!(std::ptr::eq(children[0], children[1]));
    }

    #[test]
    fn only_a_row_of_an_unknown_type_may_have_another_shape() {
        let row = |provider| {
            format!(r#"{{"attributes":7,"provider":"{provider}","resource_type":"sqs.Queue","identity":"a"}}"#)
        };
        assert_eq!(decoded(&[&row("other")]).unwrap().foreign[0].label, "other.sqs.Queue a");
        assert!(decoded(&[&row("awscc")]).unwrap_err().to_string().contains("in resource 1, expected an object"));
    }

    #[test]
    fn a_row_of_an_unknown_type_is_kept_as_it_was_written_whatever_its_shape() {
        let ours = r#"{"provider":"awscc","resource_type":"sqs.Queue","name":"a","identifier":"i","attributes":{}}"#;
        for rest in [r#""attributes":{}"#, r#""attributes":7"#, r#""attributes":{}, "explicit":7"#] {
            let theirs = format!(r#"{{ "provider":"other","resource_type":"T","name":"b",{rest}}}"#);
            let state = decoded(&[ours, &theirs]).unwrap();
            assert_eq!((state.rows.len(), state.foreign[0].raw.get()), (1, theirs.as_str()));
        }
    }

    #[test]
    fn a_damaged_note_of_what_was_written_is_not_taken_for_none() {
        for explicit in [r#"{"kind":"tree"}"#, "null", r#"{"kind":"leaf"},"explicit":{"kind":"leaf"}"#] {
            let row = format!(
                r#"{{"provider":"awscc","resource_type":"sqs.Queue","name":"a","attributes":{{}},"explicit":{explicit}}}"#
            );
            assert!(decoded(&[&row]).unwrap_err().to_string().contains("in resource 1, "), "{explicit}");
        }
    }

    #[test]
    fn a_state_that_could_not_be_read_again_is_not_given_to_be_written() {
        let with_depth = |depth| {
            let value = (0..depth).fold(Data::Int(1), |inner, _| Data::List(vec![inner]));
            let row = ResourceState { attributes: [("a".to_owned(), value)].into(), ..ResourceState::default() };
            let address = Address { ty: "awscc.events.Rule".parse().unwrap(), name: "r".into() };
            encode_readable(&State { rows: [(address, Arc::new(row))].into(), ..State::new() })
        };
        assert!(with_depth(Data::MAX_DEPTH).is_ok());
        assert!(with_depth(128).unwrap_err().to_string().contains("recursion limit"));
    }
}
