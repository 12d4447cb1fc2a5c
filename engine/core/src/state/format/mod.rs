//! The state file: Carina's versions up to 10 and 21 are read, and 10 is written.

mod row;
mod v21;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use carina_lang::{Address, ResourceName};
use carina_schema::{Attributes, Catalog, Data, Lookup, ResourceType, Shape, deserialize_attributes};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::row::RowKey;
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
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Another version may have another shape, and only then is the header worth a pass of its own.
    let direct = serde_json::from_slice::<Document<&RawValue>>(body);
    let version = match &direct {
        Ok(document) => document.version,
        Err(_) => serde_json::from_slice::<Header>(body)?.version,
    };
    let converted;
    let document = match version {
        1..=WRITTEN_VERSION => direct?,
        LATER_VERSION => {
            converted = v21::as_version_10(body)?;
            serde_json::from_str(&converted)?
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
    let mut types = HashMap::new();
    for (position, raw) in document.resources.into_iter().enumerate() {
        let damaged = |error| FormatError::Damaged(format!("in resource {}, {error}", position + 1));
        let (key, row) = row::read(raw).map_err(damaged)?;
        let written = || format!("{}.{}", key.provider, key.resource_type);
        let look_up = || match catalog.lookup(&written()) {
            Lookup::Found(ty) | Lookup::Older(ty) => Some((ty, Explicit::Leaf)),
            _ => None,
        };
        let known = types.entry((key.provider.clone(), key.resource_type.clone())).or_insert_with(look_up);
        let Some((ty, last_explicit)) = known else {
            state.foreign.push(ForeignRow { label: format!("{} {}", written(), key.identity), raw: raw.to_owned() });
            continue;
        };
        let address = Address { ty: ty.name.clone(), name: ResourceName::from_stored(&key.identity) };
        let mut row = upgrade(row.map_err(damaged)?, key, version, ty);
        // Rows of one type are mostly written alike, and then share one copy.
        if row.explicit == *last_explicit {
            row.explicit.clone_from(last_explicit);
        } else {
            last_explicit.clone_from(&row.explicit);
        }
        if !row.is_empty() && state.rows.insert(address.clone(), Arc::new(row)).is_some() {
            return Err(FormatError::Damaged(format!("{address} is in it twice")));
        }
    }
    Ok(Decoded { state, version, written_by_us: document.write_id.is_some() })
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

fn upgrade(mut row: ResourceState, key: RowKey, version: u32, ty: &ResourceType) -> ResourceState {
    if let (..=5, Some(keys)) = (version, key.desired_keys) {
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
    row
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
