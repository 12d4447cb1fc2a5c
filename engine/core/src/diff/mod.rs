//! Compares what is written with what the cloud holds, by the rules of the type.
//!
//! The comparison is three-way: besides the two sides it knows what was written last time, which is
//! how it tells a removed field from a default or from something that others have added.

mod effect;
mod merge;
mod pairing;
mod reading;
mod scalar;

use carina_lang::{Fields, Value};
use carina_schema::{Attributes, Data, ResourceType};

pub(crate) use effect::{describe, holds_reference};
pub(crate) use pairing::pair;
pub(crate) use reading::{align, omitted, restore};

use crate::secrets::{Sealer, is_digest};
use crate::state::Row;

/// Keys from the top of a resource. A list is never entered.
pub(crate) type KeyPath = Vec<String>;

pub(crate) struct Comparison {
    /// The current attributes with the written ones laid over them. Lists are in the written order.
    pub merged: Attributes,
    pub changed: Vec<KeyPath>,
    /// No longer written, and not removable either.
    pub stuck: Vec<KeyPath>,
}

/// `row` says what was written last time.
pub(crate) fn compare(
    ty: &ResourceType,
    written: &Fields,
    current: &Attributes,
    row: &Row,
    sealer: Sealer,
) -> Comparison {
    let desired: Attributes = written.iter().map(|(name, value)| (name.clone(), comparable(value))).collect();
    merge::Merger { ty, sealer }.resource(&desired, current, row)
}

impl Comparison {
    /// What an update must leave in the cloud. Whatever does not change stays exactly as it was read.
    pub fn target(&self, current: &Attributes) -> Attributes {
        let mut target = self.merged.clone();
        for (name, value) in current {
            if !self.changed.iter().any(|path| path[0] == *name) && !crate::secrets::holds_digest(value) {
                target.insert(name.clone(), value.clone());
            }
        }
        drop_digests(&mut target);
        target
    }
}

/// A digest that is left stands for a value that nobody can give any more.
fn drop_digests(fields: &mut Attributes) {
    fn inside(data: &mut Data) {
        match data {
            Data::Map(fields) => drop_digests(fields),
            Data::List(items) => {
                items.retain(|item| !is_digest(item));
                items.iter_mut().for_each(inside);
            }
            _ => {}
        }
    }
    fields.retain(|_, value| !is_digest(value));
    fields.values_mut().for_each(inside);
}

/// Secrets are compared in clear. An Unknown becomes NaN, the one datum that equals nothing.
fn comparable(value: &Value) -> Data {
    match value {
        Value::Secret(secret) => comparable(secret.expose()),
        Value::List(items) => Data::List(items.iter().map(comparable).collect()),
        Value::Map(fields) => Data::Map(fields.iter().map(|(key, field)| (key.clone(), comparable(field))).collect()),
        scalar => scalar.expose().unwrap_or(Data::Float(f64::NAN)),
    }
}

fn holds_unknown(data: &Data) -> bool {
    match data {
        Data::Float(value) => value.is_nan(),
        Data::List(items) => items.iter().any(holds_unknown),
        Data::Map(fields) => fields.values().any(holds_unknown),
        _ => false,
    }
}
