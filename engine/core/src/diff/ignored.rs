//! Whether AWS ignored a part of an update.
//!
//! A value that still differs from what was sent is either AWS's spelling of it or the old value. It is the old one
//! if the read is as it was. A list can be so in part: it lost one element and kept another that was to go too.

use std::collections::HashSet;

use carina_schema::{Additions, Attributes, Data, ResourceType, Shape};

use super::learning::first_read_at;
use super::likeness::{identical, resembles};
use super::pairing::{is_ascending, is_hollow, likeness, pair, text};
use super::{data_at, field_at, scalar, shape_at};
use crate::digest::holds_digest;
use crate::secrets::SecretHasher;
use crate::state::LastWrite;

/// An update, between the reads before and after it.
pub(crate) struct Update<'a> {
    pub ty: &'a ResourceType,
    pub sent: &'a Attributes,
    pub before: &'a Attributes,
    /// `before` as the plan showed it: see [`super::Comparison::shown`].
    pub shown: &'a Attributes,
    /// The read after it, with the values that no read shows as they were before it.
    pub after: &'a Attributes,
    /// The same read, with those values as they were sent.
    pub read: &'a Attributes,
    pub last_write: &'a LastWrite,
    pub hasher: SecretHasher<'a>,
}

impl Update<'_> {
    /// For a path that the update changed, and that still differs from what was sent.
    pub fn was_ignored(&self, path: &[String]) -> bool {
        let is_identical = |one, other| identical(self.hasher, &path[0], one, other);
        let [sent, before, after, written] =
            [self.sent, self.before, self.after, &self.last_write.written].map(|side| data_at(side, path));
        let shape = shape_at(self.ty, path).unwrap_or(&Shape::Json);
        let is_as_it_was = match (before, after) {
            (Some(before), Some(after)) => is_identical(before, after) || is_reordering(before, after),
            (before, after) => before.is_none() && after.is_none(),
        };
        if !is_as_it_was {
            let default = field_at(self.ty, path).and_then(|field| field.default.as_ref());
            return match (sent, written, before, after) {
                (.., Some(Data::List(_)), Some(Data::List(_))) => self.is_list_half_done(path, shape),
                (None, Some(written), Some(before), Some(after)) if default.is_some() => {
                    outlives(written, default, before, after)
                }
                _ => false,
            };
        }
        let (Some(sent), Some(after)) = (sent, after) else { return true };
        let is_edit = written.is_none_or(|written| !is_identical(sent, written));
        if !is_edit {
            // With no first read, a value that has now been sent twice is what AWS makes of it.
            return !self.last_write.unread;
        }
        if scalar::equal(shape, false, sent, after) {
            return false;
        }
        let was_tried = data_at(&self.last_write.attempted, path).is_some_and(|tried| is_identical(sent, tried));
        let looks_done = || resembles(sent, after) && !self.is_list_half_done(path, shape);
        let (Some(written), Some(first_read)) = (written, first_read_at(self.last_write, path)) else {
            return !(was_tried && looks_done());
        };
        if resembles(first_read, after) {
            return !is_respelling(written, first_read, sent);
        }
        // The read moved before this update: an earlier try landed unseen, or somebody made the same change in AWS.
        !(was_tried && !is_keyed_list(shape) || looks_done())
    }

    /// An element that was to go is still there, or one that was new or edited is not as it was sent.
    fn is_list_half_done(&self, path: &[String], shape: &Shape) -> bool {
        let [sent, shown, before, after, read, written] =
            [self.sent, self.shown, self.before, self.after, self.read, &self.last_write.written]
                .map(|side| data_at(side, path).and_then(Data::as_list).unwrap_or_default());
        let (element, additions) = match shape {
            Shape::List(list) => (&*list.element, &list.additions),
            _ => (&Shape::Json, &Additions::None),
        };
        let (incoming, outgoing) = (without(sent, shown), without(shown, sent));
        // Where the files never set the list, or state does not say how, what stays may well be AWS's own.
        let is_new_to_us = data_at(&self.last_write.written, path).is_none()
            && (!self.last_write.is_empty() || *additions != Additions::None);

        let was_at = pair(after, before);
        let old_self = |at: Option<usize>| Some((&after[at?], &before[was_at[at?]?]));
        let is_untouched = |at: Option<usize>| old_self(at).is_some_and(|(now, was)| is_reordering(now, was));
        let in_after = pair(read, after);
        let (mut claimed, mut unseen) = (HashSet::new(), 0);
        let (read_at, written_at) = (pair(sent, read), pair(sent, written));
        for (index, item) in sent.iter().enumerate() {
            let partner = read_at[index].filter(|at| resembles(item, &read[*at]));
            claimed.extend(partner.and_then(|at| in_after[at]));
            if !incoming.contains(&text(item)) {
                continue;
            }
            unseen += usize::from(partner.is_none());
            let was = old_self(read_at[index].and_then(|at| in_after[at])).map(|(_, was)| was);
            // A partner with nothing in common was chosen by its position, and may be another element altogether.
            if let (Some(at), Some(was), Some(now)) = (written_at[index], was, read_at[index])
                && likeness(item, &read[now]) > 0
                && self.has_stale_field(element, &written[at], item, was, &read[now])
            {
                return true;
            }
        }
        let unclaimed = || (0..after.len()).filter(|at| !claimed.contains(at));
        let first_read = first_read_at(self.last_write, path).and_then(Data::as_list).unwrap_or_default();
        // AWS's own elements may stay. The plan shows them as going too when the files drop the whole list, and when
        // the last write was never read.
        let added = match (self.last_write.unread, sent) {
            (true, _) => beyond(before, written),
            (false, []) => beyond(first_read, written),
            (false, _) => Vec::new(),
        };
        let was_added = |item: &Data| added.iter().any(|added| resembles(added, item));
        let lingers =
            |at: usize| old_self(Some(at)).is_some_and(|(_, was)| outgoing.contains(&text(was)) && !was_added(was));
        // Among elements that AWS has rewritten and sorted, only their number shows whether one has gone.
        let is_recognised = |(item, at): (&Data, Option<usize>)| at.is_none_or(|at| resembles(item, &first_read[at]));
        let can_tell = || {
            written.iter().zip(pair(written, first_read)).all(is_recognised)
                || after.len() + written.len() > sent.len() + first_read.len()
        };
        // AWS may have respelt a new element beyond recognition, but then it is at least not an old one.
        !is_new_to_us && unclaimed().any(|at| is_untouched(Some(at)) && lingers(at)) && can_tell()
            || unseen > unclaimed().filter(|at| !is_untouched(Some(*at))).count()
    }

    /// Within one element, a field that was edited or removed reads as it did.
    fn has_stale_field(&self, shape: &Shape, written: &Data, sent: &Data, before: &Data, after: &Data) -> bool {
        let (Data::Map(written), Data::Map(sent), Data::Map(before), Data::Map(after)) = (written, sent, before, after)
        else {
            let is_edit = !holds_digest(written) && !resembles(sent, written);
            return is_edit && before == after && !resembles(sent, after) && !scalar::equal(shape, false, sent, after);
        };
        // With nothing in common they are two elements, and the new one may get by default what the old one was given.
        let is_same_element = written.iter().any(|(key, value)| sent.get(key) == Some(value));
        written.iter().any(|(key, written)| {
            let (Some(before), Some(after)) = (before.get(key), after.get(key)) else { return false };
            let field = if let Shape::Struct(id) = shape { self.ty.structure(*id).field(key) } else { None };
            let shape = self.ty.shape_of_entry(shape, key).unwrap_or(&Shape::Json);
            match sent.get(key) {
                Some(sent) => self.has_stale_field(shape, written, sent, before, after),
                None => {
                    let is_default = field.and_then(|field| field.default.as_ref()) == Some(after);
                    let is_emptied = scalar::is_blank(shape, after) || is_hollow(after) && !is_hollow(written);
                    is_same_element && before == after && !is_default && !is_emptied
                }
            }
        })
    }
}

/// Whether AWS adds elements to it that a key tells from ours.
pub(crate) fn is_keyed_list(shape: &Shape) -> bool {
    matches!(shape, Shape::List(list) if matches!(list.additions, Additions::ByKey(_)))
}

/// `Main` became `MAIN`, and the first read had shown that AWS keeps neither. So too for an order that it does not keep.
fn is_respelling(written: &Data, first_read: &Data, sent: &Data) -> bool {
    let is_in_order = |one: &Data, other: &Data| {
        one.as_list().zip(other.as_list()).is_none_or(|(one, other)| is_ascending(&pair(one, other)))
    };
    written != first_read
        && resembles(sent, written)
        && resembles(written, sent)
        && (is_in_order(sent, written) || !is_in_order(written, first_read))
}

/// Some lists come in another order at each read.
fn is_reordering(one: &Data, other: &Data) -> bool {
    match (one, other) {
        _ if one == other => true,
        (Data::List(one), Data::List(other)) => {
            let is_partner = |(item, at): (&Data, Option<usize>)| at.is_some_and(|at| is_reordering(item, &other[at]));
            one.len() == other.len() && one.iter().zip(pair(one, other)).all(is_partner)
        }
        (Data::Map(one), Data::Map(other)) => {
            one.keys().eq(other.keys())
                && one.values().zip(other.values()).all(|(one, other)| is_reordering(one, other))
        }
        _ => false,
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

/// The elements of `read` that stand for none of `written`.
fn beyond<'a>(read: &'a [Data], written: &[Data]) -> Vec<&'a Data> {
    let partners: HashSet<_> = pair(written, read).into_iter().flatten().collect();
    read.iter().enumerate().filter(|(at, _)| !partners.contains(at)).map(|(_, item)| item).collect()
}

/// The texts of the elements that only `items` has.
fn without(items: &[Data], others: &[Data]) -> HashSet<String> {
    &items.iter().map(text).collect::<HashSet<_>>() - &others.iter().map(text).collect()
}
