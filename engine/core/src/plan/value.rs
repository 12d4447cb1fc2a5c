//! The values in a plan.

use std::collections::BTreeMap;

use carina_lang::{AttrPath, Step, Unknown, Value};
use carina_schema::Data;
use serde::Serialize;

use crate::digest::Digest;

/// A value that is safe to show: where a secret stood there is only its digest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanValue {
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    List(Vec<PlanValue>),
    Map(Object),
    Secret(Digest),
    Unknown(Unknown),
}

pub type Object = BTreeMap<String, PlanValue>;

impl PlanValue {
    /// `None` if it holds a secret.
    pub fn to_value(&self) -> Option<Value> {
        Some(match self {
            Self::Bool(value) => Value::Bool(*value),
            Self::Int(value) => Value::Int(*value),
            Self::Float(value) => Value::Float(*value),
            Self::String(value) => Value::String(value.clone()),
            Self::List(items) => Value::List(items.iter().map(Self::to_value).collect::<Option<_>>()?),
            Self::Map(fields) => Value::Map(
                fields.iter().map(|(key, value)| Some((key.clone(), value.to_value()?))).collect::<Option<_>>()?,
            ),
            Self::Secret(_) => return None,
            Self::Unknown(unknown) => Value::Unknown(unknown.clone()),
        })
    }

    pub fn at(&self, path: &[Step]) -> Option<&PlanValue> {
        path.iter().try_fold(self, |value, step| match (value, step) {
            (Self::Map(fields), Step::Key(key)) => fields.get(key),
            (Self::List(items), Step::Index(index)) => items.get(*index),
            _ => None,
        })
    }

    /// Each Unknown inside, with its place below this value.
    pub fn unknowns(&self) -> Vec<(AttrPath, &Unknown)> {
        let mut found = Vec::new();
        collect_unknowns(self, &mut Vec::new(), &mut found);
        found
    }
}

/// For values as state holds them, with their secrets already hashed.
impl From<&Data> for PlanValue {
    fn from(data: &Data) -> Self {
        match data {
            Data::Bool(value) => Self::Bool(*value),
            Data::Int(value) => Self::Int(*value),
            Data::Float(value) => Self::Float(*value),
            Data::String(text) => Digest::parse(text).map_or_else(|| Self::String(text.clone()), Self::Secret),
            Data::List(items) => Self::List(items.iter().map(Self::from).collect()),
            Data::Map(fields) => Self::Map(object(fields)),
        }
    }
}

/// Attributes with their secrets hashed, as a plan shows them.
pub fn object(attributes: &carina_schema::Attributes) -> Object {
    attributes.iter().map(|(key, value)| (key.clone(), value.into())).collect()
}

pub(super) fn unknowns(object: &Object) -> Vec<(AttrPath, &Unknown)> {
    let mut found = Vec::new();
    for (key, value) in object {
        collect_unknowns(value, &mut vec![Step::Key(key.clone())], &mut found);
    }
    found
}

fn collect_unknowns<'a>(value: &'a PlanValue, path: &mut Vec<Step>, found: &mut Vec<(AttrPath, &'a Unknown)>) {
    let mut descend = |step, child| {
        path.push(step);
        collect_unknowns(child, path, found);
        path.pop();
    };
    match value {
        PlanValue::List(items) => items.iter().enumerate().for_each(|(index, item)| descend(Step::Index(index), item)),
        PlanValue::Map(fields) => fields.iter().for_each(|(key, field)| descend(Step::Key(key.clone()), field)),
        PlanValue::Unknown(unknown) => found.push((AttrPath(path.clone()), unknown)),
        _ => {}
    }
}
