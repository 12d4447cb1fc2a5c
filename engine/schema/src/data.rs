//! Fully known values, in the shape that users write and state stores.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

/// A resource's top-level attributes.
pub type Attributes = BTreeMap<String, Data>;

/// A value with nothing unknown or secret in it. There is no null: reading skips it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Data {
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    List(Vec<Data>),
    Map(BTreeMap<String, Data>),
}

impl Data {
    /// Records hold two levels of JSON for each of these, and JSON readers stop at 128.
    pub const MAX_DEPTH: usize = 56;

    /// How many lists and maps lie around its innermost part.
    pub fn depth(&self) -> usize {
        match self {
            Data::List(items) => items.iter().map(|item| 1 + item.depth()).max().unwrap_or(0),
            Data::Map(map) => map.values().map(|value| 1 + value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Turns a value that is too deep to be stored into its JSON text. Refusing what AWS already holds would leave no way
    /// to change or delete it.
    pub fn limit_depth(&mut self) {
        if self.depth() > Self::MAX_DEPTH {
            *self = Data::String(self.to_json().to_string());
        }
    }

    /// An empty text, list or map.
    pub fn is_empty(&self) -> bool {
        match self {
            Data::String(text) => text.is_empty(),
            Data::List(items) => items.is_empty(),
            Data::Map(fields) => fields.is_empty(),
            Data::Bool(_) | Data::Int(_) | Data::Float(_) => false,
        }
    }

    /// Empty, false or zero: what an API may mean by leaving a value out.
    pub fn is_blank(&self) -> bool {
        self.is_empty() || matches!(self, Data::Bool(false) | Data::Int(0) | Data::Float(0.0))
    }

    /// `None` for null.
    pub fn from_json(json: &Json) -> Option<Data> {
        Nullable::deserialize(json).ok()?.0
    }

    pub fn to_json(&self) -> Json {
        match self {
            Data::Bool(value) => Json::from(*value),
            Data::Int(value) => Json::from(*value),
            Data::Float(value) => Json::from(*value),
            Data::String(value) => Json::from(value.as_str()),
            Data::List(items) => items.iter().map(Data::to_json).collect(),
            Data::Map(map) => map.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Data::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Data]> {
        match self {
            Data::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&BTreeMap<String, Data>> {
        match self {
            Data::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The text of a string, number or boolean.
    pub fn scalar_text(&self) -> Option<String> {
        match self {
            Data::Bool(value) => Some(value.to_string()),
            Data::Int(value) => Some(value.to_string()),
            Data::Float(value) => Some(value.to_string()),
            Data::String(value) => Some(value.clone()),
            Data::List(_) | Data::Map(_) => None,
        }
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Data {
        Data::String(text.to_owned())
    }
}

impl From<String> for Data {
    fn from(text: String) -> Data {
        Data::String(text)
    }
}

impl From<i64> for Data {
    fn from(value: i64) -> Data {
        Data::Int(value)
    }
}

impl From<bool> for Data {
    fn from(value: bool) -> Data {
        Data::Bool(value)
    }
}

/// For `#[serde(deserialize_with)]` on [`Attributes`], so that a null attribute is skipped too.
pub fn deserialize_attributes<'de, D: Deserializer<'de>>(from: D) -> Result<Attributes, D::Error> {
    match Nullable::deserialize(from)?.0 {
        Some(Data::Map(attributes)) => Ok(attributes),
        None => Ok(Attributes::new()),
        Some(_) => Err(de::Error::custom("expected an object")),
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Data, D::Error> {
        let value = Nullable::deserialize(from)?.0;
        value.ok_or_else(|| de::Error::custom("expected a value, found null"))
    }
}

struct Nullable(Option<Data>);

impl<'de> Deserialize<'de> for Nullable {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Nullable, D::Error> {
        from.deserialize_any(NullableVisitor).map(Nullable)
    }
}

struct NullableVisitor;

impl<'de> Visitor<'de> for NullableVisitor {
    type Value = Option<Data>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Some(Data::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Some(Data::Int(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(Some(i64::try_from(value).map_or(Data::Float(value as f64), Data::Int)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Some(Data::Float(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Some(Data::from(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Nullable(item)) = from.next_element()? {
            items.extend(item);
        }
        Ok(Some(Data::List(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Self::Value, A::Error> {
        let mut map = BTreeMap::new();
        while let Some((key, Nullable(value))) = from.next_entry::<String, _>()? {
            if let Some(value) = value {
                map.insert(key, value);
            }
        }
        Ok(Some(Data::Map(map)))
    }
}
