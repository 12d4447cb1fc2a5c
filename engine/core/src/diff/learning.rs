//! What a row learns from the read after a write, and what it must not learn.
//!
//! Whatever that read shows becomes the meaning of what was written. So an update that AWS ignored must teach
//! nothing: the old value would pass for the new one's spelling, and the change would never be planned again.

use carina_lang::Fields;
use carina_schema::{Attributes, Data, ResourceType, Shape};

use super::likeness::resembles;
use super::pairing::pair;
use super::{KeyPath, Sibling, data_at, set_data};
use crate::digest::holds_digest;
use crate::secrets::{Agreement, SecretHasher, mark_secrets};
use crate::state::LastWrite;

/// A write, and what the resource held afterwards. Secrets are in clear, as far as they are known.
#[derive(Clone, Copy)]
pub(crate) struct Lesson<'a> {
    pub ty: &'a ResourceType,
    pub sent: &'a Attributes,
    pub read: &'a Attributes,
    pub siblings: &'a [Sibling],
}

impl Lesson<'_> {
    /// At the paths in `except`, `old` stays as it is. The result has yet to have its secrets hashed.
    pub fn learn(&self, old: &LastWrite, except: &[KeyPath]) -> LastWrite {
        let mut written = self.sent.clone();
        let mut read: Attributes = written
            .iter()
            .map(|(name, sent)| {
                let shape = self.ty.attribute(name).map_or(&Shape::Json, |field| &field.shape);
                let read = self.read.get(name).map(|read| self.without_siblings(name, sent, read));
                (name.clone(), read.map_or_else(|| sent.clone(), |read| self.project(shape, sent, &read)))
            })
            .collect();
        let mut attempted = Attributes::new();
        for path in except {
            let first_read = first_read_at(old, path);
            set_data(&mut written, path, data_at(&old.written, path).cloned());
            set_data(&mut read, path, first_read.cloned());
            attempted.extend(old.attempted.get_key_value(&path[0]).map(|(name, data)| (name.clone(), data.clone())));
        }
        read.retain(|name, read| written.get(name) != Some(read));
        LastWrite { written, read, unread: false, attempted }
    }

    /// Once its resource is gone, a sibling's element must count as drift.
    fn without_siblings(&self, attribute: &str, sent: &Data, read: &Data) -> Data {
        let mut read = read.clone();
        if let Data::List(items) = &mut read {
            let is_ours = |item: &Data| sent.as_list().unwrap_or_default().iter().any(|sent| resembles(sent, item));
            for sibling in self.siblings.iter().filter(|sibling| sibling.attribute == attribute) {
                items.retain(|item| !resembles(&sibling.element, item) || is_ours(item));
            }
        }
        read
    }

    /// Leaves out the fields that were not sent. Free-form values stay whole, since all of a policy counts.
    fn project(&self, shape: &Shape, sent: &Data, read: &Data) -> Data {
        match (shape, sent, read) {
            (Shape::Struct(_) | Shape::Map(_), Data::Map(sent), Data::Map(read)) => {
                let field = |(key, sent): (&String, &Data)| {
                    let shape = self.ty.shape_of_entry(shape, key).unwrap_or(&Shape::Json);
                    Some((key.clone(), self.project(shape, sent, read.get(key)?)))
                };
                Data::Map(sent.iter().filter_map(field).collect())
            }
            (Shape::List(list), Data::List(sent), Data::List(read)) => {
                let mut items = read.clone();
                for (sent, at) in sent.iter().zip(pair(sent, read)).filter_map(|(sent, at)| Some((sent, at?))) {
                    items[at] = self.project(&list.element, sent, &read[at]);
                }
                Data::List(items)
            }
            _ => read.clone(),
        }
    }
}

pub(super) fn first_read_at<'a>(last: &'a LastWrite, path: &[String]) -> Option<&'a Data> {
    data_at(if last.read.contains_key(&path[0]) { &last.read } else { &last.written }, path)
}

/// `current`, with the spelling that was written wherever it is still what AWS first made of that.
pub(crate) fn in_last_written_spelling(current: &Attributes, last: &LastWrite) -> Attributes {
    fn respell(current: &mut Data, written: &Data, read: &Data) {
        match (current, written, read) {
            (Data::Map(current), Data::Map(written), Data::Map(read)) => {
                for (key, current) in current {
                    if let (Some(written), Some(read)) = (written.get(key), read.get(key)) {
                        respell(current, written, read);
                    }
                }
            }
            (current, ..) if current == read && !holds_digest(written) => current.clone_from(written),
            _ => {}
        }
    }
    let mut current = current.clone();
    for (name, read) in &last.read {
        if let (Some(current), Some(written)) = (current.get_mut(name), last.written.get(name)) {
            respell(current, written, read);
        }
    }
    current
}

/// Makes a digest of whatever stands where `written` has a secret or `guide` has a digest.
pub(crate) fn hash_last_write(
    last: &LastWrite,
    written: &Fields,
    guide: &Attributes,
    hasher: SecretHasher,
) -> LastWrite {
    last.map(|attributes| hasher.hash_all(&mark_secrets(attributes, written, guide, Agreement::Unsure)))
}

/// The paths below which `read` says something else than `sent`, and not merely in other words.
pub(crate) fn material_differences(sent: &Attributes, read: &Attributes, differing: &[KeyPath]) -> Vec<KeyPath> {
    let is_material =
        |path: &&KeyPath| data_at(sent, path).zip(data_at(read, path)).is_some_and(|(a, b)| !resembles(a, b));
    differing.iter().filter(is_material).cloned().collect()
}
