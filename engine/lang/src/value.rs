//! Values as the planner sees them.

use std::collections::BTreeMap;
use std::fmt;

use carina_schema::Data;
use serde::{Deserialize, Serialize};

use crate::Unknown;

/// A finished value: enum words are API values, durations are seconds, and no placeholder is left.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    List(Vec<Value>),
    Map(Fields),
    Secret(Secret),
    Unknown(Unknown),
}

pub type Fields = BTreeMap<String, Value>;

/// A value that is never shown. It may hold Unknowns.
#[derive(Clone, PartialEq)]
pub struct Secret(Box<Value>);

impl Secret {
    pub fn expose(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

impl Value {
    /// The part at `path`. A part of an Unknown is unknown, and a part of a secret is secret.
    pub fn at(&self, path: &[Step]) -> Option<Value> {
        let Some((step, rest)) = path.split_first() else { return Some(self.clone()) };
        match (self, step) {
            (Value::Map(fields), Step::Key(key)) => fields.get(key)?.at(rest),
            (Value::List(items), Step::Index(index)) => items.get(*index)?.at(rest),
            (Value::Secret(secret), _) => secret.expose().at(path).map(Value::secret),
            (Value::Unknown(_), _) => Some(self.clone()),
            _ => None,
        }
    }

    pub fn secret(value: Value) -> Value {
        match value {
            Value::Secret(_) => value,
            _ => Value::Secret(Secret(Box::new(value))),
        }
    }

    /// The first Unknown at any depth, inside secrets too.
    pub fn find_unknown(&self) -> Option<&Unknown> {
        match self {
            Value::Unknown(unknown) => Some(unknown),
            Value::Secret(secret) => secret.expose().find_unknown(),
            Value::List(items) => items.iter().find_map(Value::find_unknown),
            Value::Map(fields) => fields.values().find_map(Value::find_unknown),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::String(_) => None,
        }
    }

    pub fn holds_secret(&self) -> bool {
        match self {
            Value::Secret(_) => true,
            Value::List(items) => items.iter().any(Value::holds_secret),
            Value::Map(fields) => fields.values().any(Value::holds_secret),
            _ => false,
        }
    }

    /// The value with its secrets in clear. This is the only way from a `Value` to the cloud, so an
    /// Unknown cannot get there.
    pub fn expose(&self) -> Result<Data, &Unknown> {
        Ok(match self {
            Value::Bool(value) => Data::Bool(*value),
            Value::Int(value) => Data::Int(*value),
            Value::Float(value) => Data::Float(*value),
            Value::String(value) => Data::String(value.clone()),
            Value::List(items) => Data::List(items.iter().map(Value::expose).collect::<Result<_, _>>()?),
            Value::Map(fields) => Data::Map(
                fields
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), value.expose()?)))
                    .collect::<Result<_, &Unknown>>()?,
            ),
            Value::Secret(secret) => secret.expose().expose()?,
            Value::Unknown(unknown) => return Err(unknown),
        })
    }
}

impl From<&Data> for Value {
    fn from(data: &Data) -> Self {
        match data {
            Data::Bool(value) => Value::Bool(*value),
            Data::Int(value) => Value::Int(*value),
            Data::Float(value) => Value::Float(*value),
            Data::String(value) => Value::String(value.clone()),
            Data::List(items) => Value::List(items.iter().map(Value::from).collect()),
            Data::Map(fields) => Value::Map(fields.iter().map(|(key, value)| (key.clone(), value.into())).collect()),
        }
    }
}

/// A place inside a value, printed as `rules[0].port`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AttrPath(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Step {
    Index(usize),
    Key(String),
}

impl fmt::Display for AttrPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) if !is_plain_key(key) => write!(f, "[{key:?}]")?,
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

/// Whether a key can follow a dot.
pub fn is_plain_key(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl AttrPath {
    /// Whether one leads through the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }
}
