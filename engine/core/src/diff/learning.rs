//! What a row learns from the read after a write, and what it must not learn.
//!
//! Whatever that read shows becomes the meaning of what was written. So an update that AWS ignored must teach
//! nothing: the old value would pass for the new one's spelling, and the change would never be planned again.

use carina_lang::Fields;
use carina_schema::{Additions, Attributes, Data, ResourceType, Shape};

use super::likeness::{identical, resembles};
use super::pairing::pair;
use super::{KeyPath, Sibling, data_at, field_at, scalar, set_data, shape_at};
use crate::secrets::{Agreement, Sealer, mark};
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
    /// At the paths in `except`, `old` stays as it is. The result has yet to be sealed.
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

fn first_read_at<'a>(last: &'a LastWrite, path: &[String]) -> Option<&'a Data> {
    data_at(if last.read.contains_key(&path[0]) { &last.read } else { &last.written }, path)
}

/// Makes a digest of whatever stands where `written` has a secret or `guide` has a digest.
pub(crate) fn seal_last_write(last: &LastWrite, written: &Fields, guide: &Attributes, sealer: Sealer) -> LastWrite {
    last.map(|attributes| sealer.seal_all(&mark(attributes, written, guide, Agreement::Unsure)))
}

/// An update, between the reads before and after it.
pub(crate) struct Update<'a> {
    pub lesson: Lesson<'a>,
    pub before: &'a Attributes,
    /// The read after it, with the values that no read shows as they were before it.
    pub after: &'a Attributes,
    pub last_write: &'a LastWrite,
    pub sealer: Sealer<'a>,
}

impl Update<'_> {
    /// For a path that the update changed, and that still differs from what was sent.
    pub fn was_ignored(&self, path: &[String]) -> bool {
        let same = |one: Option<&Data>, other: Option<&Data>| match (one, other) {
            (Some(one), Some(other)) => identical(self.sealer, &path[0], one, other) || is_reordering(one, other),
            (one, other) => one.is_none() && other.is_none(),
        };
        let [sent, before, after, written] =
            [self.lesson.sent, self.before, self.after, &self.last_write.written].map(|side| data_at(side, path));
        let first_read = first_read_at(self.last_write, path);
        let shape = shape_at(self.lesson.ty, path).unwrap_or(&Shape::Json);
        if !same(before, after) {
            return match (before, after) {
                (Some(Data::List(before)), Some(Data::List(after))) => {
                    let [sent, written] = [sent, written].map(|side| side.and_then(Data::as_list).unwrap_or_default());
                    let shown = data_at(self.lesson.read, path).and_then(Data::as_list).unwrap_or_default();
                    is_list_half_done(shape, Sides { written, sent, before, after, shown })
                }
                (Some(before), Some(after)) if sent.is_none() => {
                    let default = field_at(self.lesson.ty, path).and_then(|field| field.default.as_ref());
                    default
                        .zip(written)
                        .is_some_and(|(default, written)| outlives(written, Some(default), before, after))
                }
                _ => false,
            };
        }
        let (Some(sent), Some(after)) = (sent, after) else { return true };
        if scalar::equal(shape, false, sent, after) {
            return false;
        }
        let was_tried = data_at(&self.last_write.attempted, path)
            .is_some_and(|tried| identical(self.sealer, &path[0], sent, tried));
        let (Some(written), Some(first_read)) = (written, first_read) else {
            return !(was_tried && resembles(sent, after));
        };
        let is_edit = !identical(self.sealer, &path[0], sent, written);
        // An earlier try has landed unseen, so that this one had nothing left to do.
        let has_landed = was_tried && !resembles(first_read, after) && !is_keyed_list(shape);
        // `Main` became `MAIN`, and the first read had shown that AWS keeps neither.
        let is_respelling = written != first_read && resembles(sent, written) && resembles(written, sent);
        // Somebody has made the same change in AWS, and the files follow.
        let was_there = !resembles(first_read, after) && resembles(sent, after);
        // With no first read, a value that has now been sent twice is what AWS makes of it.
        !if is_edit { has_landed || is_respelling || was_there } else { self.last_write.unread }
    }
}

/// Whether AWS adds elements to it that a key tells from ours.
pub(crate) fn is_keyed_list(shape: &Shape) -> bool {
    matches!(shape, Shape::List(list) if matches!(list.additions, Additions::ByKey(_)))
}

/// Some lists come in another order at each read.
fn is_reordering(one: &Data, other: &Data) -> bool {
    match (one, other) {
        (Data::List(one), Data::List(other)) => {
            let is_partner = |(item, at): (&Data, Option<usize>)| at.is_some_and(|at| is_reordering(item, &other[at]));
            one.len() == other.len() && one.iter().zip(pair(one, other)).all(is_partner)
        }
        (Data::Map(one), Data::Map(other)) => {
            one.keys().eq(other.keys())
                && one.values().zip(other.values()).all(|(one, other)| is_reordering(one, other))
        }
        _ => one == other,
    }
}

/// Whether a part of a struct that was written is still there, after `default` was sent in its place.
fn outlives(written: &Data, default: Option<&Data>, before: &Data, after: &Data) -> bool {
    let (Data::Map(written), Data::Map(before), Data::Map(after)) = (written, before, after) else {
        return before == after && default != Some(after);
    };
    written.iter().any(|(key, written)| {
        let default = default.and_then(|default| default.as_map()?.get(key));
        before.get(key).zip(after.get(key)).is_some_and(|(before, after)| outlives(written, default, before, after))
    })
}

struct Sides<'a> {
    written: &'a [Data],
    sent: &'a [Data],
    before: &'a [Data],
    after: &'a [Data],
    /// The same, with the values that no read shows as they were sent.
    shown: &'a [Data],
}

/// The list has changed, and yet an element that was removed is still there, or a new one is not.
fn is_list_half_done(shape: &Shape, Sides { written, sent, before, after, shown }: Sides) -> bool {
    let defaults = if let Shape::List(list) = shape { list.default_elements.as_slice() } else { &[] };
    let is_untouched = |item: &&Data| before.iter().any(|old| is_reordering(old, item));
    let is_one_of = |items: &[Data], item: &Data| items.iter().any(|one| resembles(one, item));
    let is_new = |item: &Data| !written.contains(item);
    let is_stale = |item: &Data| is_one_of(written, item) && !is_one_of(defaults, item);
    let left_over =
        || after.iter().zip(pair(after, shown)).filter(|(_, at)| at.is_none_or(|at| !is_one_of(sent, &shown[at])));
    // AWS may have respelt a new element beyond recognition, but then it is at least not an old one.
    let unseen = sent.iter().filter(|sent| is_new(sent) && !shown.iter().any(|item| resembles(sent, item)));
    let unexplained = left_over().filter(|(item, _)| !is_untouched(item));
    left_over().any(|(item, _)| is_untouched(&item) && is_stale(item)) || unseen.count() > unexplained.count()
}

/// The paths below which `read` says something else than `sent`, and not merely in other words.
pub(crate) fn material_differences(sent: &Attributes, read: &Attributes, differing: &[KeyPath]) -> Vec<KeyPath> {
    let is_material =
        |path: &&KeyPath| data_at(sent, path).zip(data_at(read, path)).is_some_and(|(a, b)| !resembles(a, b));
    differing.iter().filter(is_material).cloned().collect()
}
