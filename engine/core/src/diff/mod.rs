//! Compares what is written with what the cloud holds, by the rules of the type.
//!
//! Besides the two sides, the comparison knows what was written last time and what AWS made of it. That is how
//! it tells a removed field from a default, and AWS's own spelling from drift.

mod drift;
mod effect;
mod ignored;
mod known_reads;
mod learning;
mod likeness;
mod list;
mod merge;
mod pairing;
mod place;
mod reading;
mod scalar;

use carina_lang::{Fields, Value};
use carina_schema::{Attributes, Data, Field, ResourceType, Shape};

pub(crate) use drift::{added_elements, compare_with_last, mark_drift, show_as_last_written};
pub(crate) use effect::{describe, holds_reference};
pub(crate) use ignored::{Update, is_keyed_list};
pub(crate) use learning::{Lesson, hash_last_write, in_last_written_spelling, material_differences};
pub(crate) use pairing::pair;
pub(crate) use reading::{align, omitted, restore};

use crate::digest::is_digest;
use crate::secrets::SecretHasher;
use crate::state::ResourceState;

/// Keys from the top of a resource. A list is never entered.
pub(crate) type KeyPath = Vec<String>;

#[derive(Default)]
pub(crate) struct Comparison {
    /// The current attributes with the written ones laid over them. Lists are in the written order.
    pub merged: Attributes,
    pub changed: Vec<KeyPath>,
    /// No longer written, and not removable either.
    pub stuck: Vec<KeyPath>,
    /// Changed in AWS and not in the files, where only a replacement could put them back.
    pub drifted: Vec<KeyPath>,
    /// Lists with elements that the files lack, and that are left alone though state cannot say whose they are.
    pub spared: Vec<KeyPath>,
    /// Each changed list as a plan shows it now: in the files' spelling, and without the elements of others.
    pub shown_lists: Vec<(KeyPath, Data)>,
}

/// An element of a top-level list that another resource of the stack declares.
#[derive(Clone)]
pub(crate) struct Sibling {
    pub attribute: String,
    /// The element has at least these fields.
    pub element: Data,
    /// This plan deletes that resource.
    pub is_deleted: bool,
}

/// `row` says what was written last time.
pub(crate) fn compare(
    ty: &ResourceType,
    written: &Fields,
    current: &Attributes,
    row: &ResourceState,
    siblings: &[Sibling],
    hasher: SecretHasher,
) -> Comparison {
    let desired: Attributes = written.iter().map(|(name, value)| (name.clone(), comparable(value))).collect();
    merge::Merger { ty, hasher, row, siblings }.resource(&desired, current)
}

impl Comparison {
    /// What the differences are shown against.
    pub fn shown(&self, current: &Attributes) -> Attributes {
        let mut shown = current.clone();
        for (path, list) in &self.shown_lists {
            set_data(&mut shown, path, Some(list.clone()));
        }
        shown
    }

    /// What an update must leave in the cloud. Whatever does not change stays exactly as it was read.
    pub fn target(&self, current: &Attributes) -> Attributes {
        let mut target = self.merged.clone();
        for (name, value) in current {
            if !self.changed.iter().any(|path| path[0] == *name) && !crate::digest::holds_digest(value) {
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

/// Whether one path leads through the other.
pub(crate) fn overlap(one: &[String], other: &[String]) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

pub(crate) fn data_at<'a>(fields: &'a Attributes, path: &[String]) -> Option<&'a Data> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(fields.get(first)?, |data, key| data.as_map()?.get(key))
}

/// `None` removes. Nothing happens where the path's parent is not there.
pub(crate) fn set_data(fields: &mut Attributes, path: &[String], value: Option<Data>) {
    match (path, value) {
        ([key], Some(value)) => _ = fields.insert(key.clone(), value),
        ([key], None) => _ = fields.remove(key),
        ([key, rest @ ..], value) => {
            if let Some(Data::Map(inner)) = fields.get_mut(key) {
                set_data(inner, rest, value);
            }
        }
        ([], _) => {}
    }
}

fn shape_at<'a>(ty: &'a ResourceType, path: &[String]) -> Option<&'a Shape> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(&ty.attribute(first)?.shape, |shape, key| ty.shape_of_entry(shape, key))
}

fn field_at<'a>(ty: &'a ResourceType, path: &[String]) -> Option<&'a Field> {
    match path.split_last()? {
        (name, []) => ty.attribute(name),
        (name, parent) => match shape_at(ty, parent)? {
            Shape::Struct(id) => ty.structure(*id).field(name),
            _ => None,
        },
    }
}
