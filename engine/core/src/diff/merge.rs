//! Lays written values over current ones, and notes where that changes something.
//!
//! A value that equals today's read is no change. Nor is one that is as it was last written, while today's
//! read is what AWS made of it then. The type's rules decide the rest.

use std::borrow::Cow;

use carina_schema::{Additions, Attributes, Data, DocumentShape, PathCursor, ResourceType, Shape, Struct};

use super::known_reads::in_written_terms;
use super::likeness::{identical, resembles};
use super::place::{Last, Past, Place, Written};
use super::{Comparison, KeyPath, Sibling, holds_unknown, list, scalar};
use crate::digest::is_digest;
use crate::secrets::SecretHasher;
use crate::state::{Explicit, ResourceState};

pub(super) struct Merger<'a> {
    pub ty: &'a ResourceType,
    pub hasher: SecretHasher<'a>,
    pub row: &'a ResourceState,
    pub siblings: &'a [Sibling],
}

pub(super) struct Merged {
    pub value: Data,
    /// Their paths start below this position.
    pub differences: Vec<(KeyPath, Difference)>,
}

pub(super) enum Difference {
    /// A list comes with what a plan should show of its current elements.
    Changed(Option<Data>),
    /// It was written, and AWS cannot take it away.
    Stuck,
    /// It has changed in AWS, and no update can put it back.
    Drifted,
    /// See [`Comparison::spared`].
    Spared,
}

impl Merged {
    pub fn same(value: &Data) -> Self {
        Self { value: value.clone(), differences: Vec::new() }
    }

    pub fn changed(value: &Data) -> Self {
        Self { value: value.clone(), differences: vec![(Vec::new(), Difference::Changed(None))] }
    }

    fn of(value: &Data, is_same: bool) -> Self {
        if is_same { Self::same(value) } else { Self::changed(value) }
    }

    pub fn is_same(&self) -> bool {
        !self.differences.iter().any(|(_, difference)| matches!(difference, Difference::Changed(_)))
    }
}

impl Merger<'_> {
    pub fn resource(&self, desired: &Attributes, current: &Attributes) -> Comparison {
        let row = self.row;
        // Carina's format has no way to say that nothing was written, but our rows always know.
        let nothing_written = row.explicit == Explicit::Unrecorded && row.account.is_some();
        let written = if nothing_written { Written::No } else { Written::As(&row.explicit) };
        let past = |key: &str| Past {
            written: written.child(key),
            stored: row.attributes.get(key),
            last: Some(Last {
                written: row.last_write.written.get(key),
                read: row.last_write.first_read(key),
                attempted: row.last_write.attempted.get(key),
            }),
        };
        let (merged, differences) = self.fields(Place::root(self.ty), Some(self.ty.root()), desired, current, past);
        let mut comparison = Comparison { merged, ..Comparison::default() };
        for (path, difference) in differences {
            match difference {
                Difference::Changed(shown) => {
                    comparison.shown_lists.extend(shown.map(|shown| (path.clone(), shown)));
                    comparison.changed.push(path);
                }
                Difference::Stuck => comparison.stuck.push(path),
                Difference::Drifted => comparison.drifted.push(path),
                Difference::Spared => comparison.spared.push(path),
            }
        }
        comparison
    }

    pub fn value(&self, at: Place, desired: &Data, current: &Data, past: Past) -> Merged {
        if desired == current {
            return Merged::same(current);
        }
        let merged = self.by_shape(at, desired, current, past);
        let Some(Last { written: Some(written), read: Some(read), .. }) = past.last.filter(|_| !merged.is_same())
        else {
            return merged;
        };
        let sides = [desired, current, written, read];
        let was_taken_apart =
            sides.iter().all(|side| side.as_map().is_some()) || sides.iter().all(|side| side.as_list().is_some());
        let is_as_read = || self.value(at, read, current, Past { last: None, ..past }).is_same();
        // No read followed the create. What cannot change has not drifted since, and nor has what looks the same.
        let is_first_read = || {
            self.row.last_write.unread
                && desired.as_map().is_none()
                && (self.is_fixed(at) || resembles(desired, current))
        };
        if self.is_as_written(at, desired, written) && (!was_taken_apart && is_as_read() || is_first_read()) {
            Merged::same(current)
        } else {
            merged
        }
    }

    pub fn is_identical(&self, at: Place, one: &Data, other: &Data) -> bool {
        identical(self.hasher, at.attribute, one, other)
    }

    /// Laying a document out anew is no edit.
    fn is_as_written(&self, at: Place, desired: &Data, written: &Data) -> bool {
        self.is_identical(at, desired, written)
            || matches!(at.shape, Shape::Document(_)) && self.value(at, desired, written, Past::WHOLE).is_same()
    }

    fn by_shape(&self, at: Place, desired: &Data, current: &Data, mut past: Past) -> Merged {
        if is_digest(current) || is_digest(desired) {
            return Merged::of(desired, self.is_identical(at, desired, current));
        }
        // The digest of a whole map says that it changed, and not which keys it had.
        if let (Data::Map(_) | Data::List(_), Some(digest)) = (desired, past.stored.filter(|stored| is_digest(stored)))
            && !self.is_identical(at, desired, digest)
        {
            past.written = Written::Everything;
        }
        match (at.shape, desired, current) {
            (Shape::Union(members), ..) => self.union(at, members, desired, current, past),
            (Shape::Document(document), ..) => self.document(at, document, desired, current, past),
            (Shape::OneOrMany(element), ..) => self.one_or_many(at, element, desired, current, past),
            (Shape::Json, Data::List(_), _) | (Shape::Json, _, Data::List(_)) if at.in_policy => {
                self.one_or_many(at, &Shape::Json, desired, current, past)
            }
            (_, Data::Map(desired), Data::Map(current)) => self.map(at, desired, current, past),
            (_, Data::List(desired), Data::List(current)) => {
                list::merge(self, at, list::Rules::of(at.shape), desired, current, past)
            }
            _ if self.is_same_scalar(at, desired, current, past.last) => Merged::same(current),
            _ => Merged::changed(desired),
        }
    }

    /// A rule can hide a change: the ARNs of two accounts' functions both read as the one name. So where the
    /// last write is known, a rule does not excuse a side that has moved while the other stood still.
    fn is_same_scalar(&self, at: Place, desired: &Data, current: &Data, last: Option<Last>) -> bool {
        let by_rule = |written, read| scalar::equal(at.shape, at.in_policy, written, read);
        if !by_rule(desired, current) {
            return false;
        }
        let (Shape::String(rules), Some(Last { written: Some(written), read: Some(read), .. })) = (at.shape, last)
        else {
            return true;
        };
        if self.row.last_write.unread || is_digest(written) || is_digest(read) {
            return true;
        }
        let alike = |one, other| by_rule(one, other) || by_rule(other, one);
        match (desired == written, current == read) {
            (true, false) => rules.moves() || alike(read, current),
            (false, true) => alike(desired, written) && !rules.loses_detail(),
            _ => true,
        }
    }

    fn map(&self, mut at: Place, desired: &Attributes, current: &Attributes, past: Past) -> Merged {
        let structure = if let Shape::Struct(id) = at.shape { Some(self.ty.structure(*id)) } else { None };
        let is_policy =
            structure.map_or(matches!(at.shape, Shape::Json) && desired.contains_key("Statement"), |s| s.is_policy);
        at.in_policy |= is_policy;
        let past = |key: &str| {
            // Anything added to a statement changes who may do what, so there is no leaving it alone.
            let owned = at.in_policy && key.eq_ignore_ascii_case("statement");
            Past {
                written: if owned { Written::Everything } else { past.written.child(key) },
                stored: past.stored.and_then(|stored| stored.as_map()?.get(key)),
                last: past.last.and_then(|last| last.child(key)),
            }
        };
        let (merged, differences) = self.fields(at, structure, desired, current, past);
        Merged { value: Data::Map(merged), differences }
    }

    fn fields<'p>(
        &self,
        at: Place,
        structure: Option<&Struct>,
        desired: &Attributes,
        current: &Attributes,
        past: impl Fn(&str) -> Past<'p>,
    ) -> (Attributes, Vec<(KeyPath, Difference)>) {
        let current = in_written_terms(self, at, structure, desired, current, &past);
        let (mut merged, mut differences) = (Attributes::new(), Vec::new());
        let mut take = |key: &String, value: Option<Data>, found: Vec<(KeyPath, Difference)>| {
            merged.extend(value.map(|value| (key.clone(), value)));
            differences.extend(found.into_iter().map(|(rest, kind)| ([vec![key.clone()], rest].concat(), kind)));
        };
        for (key, wanted) in desired {
            let held = current.get(key);
            // This is by far the most common case, and neither the schema nor the past has a say in it.
            if held == Some(wanted) {
                take(key, held.cloned(), Vec::new());
                continue;
            }
            let (place, past) = (at.field(structure, key), past(key));
            let mut merged = match held {
                Some(held) => self.value(place, wanted, held, past),
                None => self.missing(place, wanted, past),
            };
            if !merged.is_same() && self.is_fixed_and_unedited(place, wanted, past) {
                merged.differences.iter_mut().for_each(|(_, difference)| *difference = Difference::Drifted);
                take(key, held.cloned(), merged.differences);
            } else {
                take(key, Some(merged.value), merged.differences);
            }
        }
        for (key, held) in current.iter().filter(|(key, _)| !desired.contains_key(*key)) {
            let place = at.field(structure, key);
            let known_to_schema = structure.is_none() || place.field.is_some() || at.in_policy;
            let removal = || vec![(Vec::new(), Difference::Changed(None))];
            match self.unwritten(place, held, desired, past(key)) {
                Fate::Shrinks(left) if known_to_schema && is_empty(&left.value) => take(key, None, removal()),
                Fate::Shrinks(left) if known_to_schema => take(key, Some(left.value), left.differences),
                Fate::Goes if known_to_schema => take(key, default_of(structure, place, desired).cloned(), removal()),
                Fate::Stuck => take(key, Some(held.clone()), vec![(Vec::new(), Difference::Stuck)]),
                _ => take(key, Some(held.clone()), Vec::new()),
            }
        }
        (merged, differences)
    }

    fn is_fixed(&self, at: Place) -> bool {
        self.ty.immutable || at.create_only.is_covered()
    }

    /// Only a replacement could change it, and nothing in the files asks for one.
    fn is_fixed_and_unedited(&self, at: Place, desired: &Data, past: Past) -> bool {
        let written = past.last.and_then(|last| last.written);
        self.is_fixed(at) && written.is_some_and(|written| self.is_as_written(at, desired, written))
    }

    /// A written value that the cloud does not show.
    fn missing(&self, at: Place, desired: &Data, past: Past) -> Merged {
        let is_new = matches!(past.written, Written::No);
        if at.write_only.is_covered() {
            // State has no copy. If it was written before, there is nothing to say that it changed.
            return Merged::of(desired, !is_new && !holds_unknown(desired));
        }
        if let Some(Last { written: Some(written), read: None, .. }) = past.last
            && self.is_identical(at, desired, written)
        {
            return Merged::same(desired);
        }
        if at.write_only.is_touched() && !is_new && matches!(desired, Data::Map(_)) {
            return self.value(at, desired, &Data::Map(Attributes::new()), past);
        }
        let is_collection = matches!(desired, Data::List(_) | Data::Map(_));
        let same = match at.field.and_then(|field| field.default.as_ref()) {
            Some(default) if !is_collection => scalar::equal(at.shape, false, desired, default),
            // A struct that switches something on is not its default once it is gone, as with a public access block.
            Some(default) if default == desired && !is_new => {
                default.as_map().is_none_or(|fields| fields.values().all(|field| scalar::is_blank(&Shape::Json, field)))
            }
            _ => scalar::is_blank(at.shape, desired) && (is_collection || at.depth > 1 || !is_new),
        };
        Merged::of(desired, same)
    }

    /// A value that the cloud has and that is not written now.
    fn unwritten(&self, at: Place, held: &Data, neighbours: &Attributes, past: Past) -> Fate {
        let is_collection = matches!(held, Data::List(_) | Data::Map(_));
        let is_default = || {
            let default = at.field.and_then(|field| field.default_beside(neighbours));
            default.is_some_and(|default| {
                default == held || is_collection && self.value(at, default, held, Past { last: None, ..past }).is_same()
            })
        };
        let was_added_by_aws = || match past.last {
            Some(Last { written: None, read: Some(read), .. }) => self.is_identical(at, read, held),
            _ => false,
        };
        // Only the keys or elements that were written go, and those of others stay.
        let without_ours = |nothing: Data| {
            let left = self.value(at, &nothing, held, past);
            if left.is_same() { Fate::Stays } else { Fate::Shrinks(left) }
        };
        match (past.written, at.shape, held) {
            (Written::No | Written::Unsure, ..) => Fate::Stays,
            _ if is_default() || is_read_only(held, at.read_only) || was_added_by_aws() => Fate::Stays,
            _ if scalar::is_blank(at.shape, held) && (is_collection || held.as_str().is_some()) => Fate::Stays,
            _ if at.depth == 1 && (at.create_only.is_covered() || at.field.is_some_and(|field| field.required)) => {
                Fate::Stuck
            }
            (Written::As(Explicit::Struct { .. }), Shape::Map(_), Data::Map(_)) => {
                without_ours(Data::Map(Attributes::new()))
            }
            (_, Shape::List(list), Data::List(_))
                if matches!(list.additions, Additions::ByKey(_))
                    && past.last.is_some_and(|last| last.written.or(last.attempted).is_some())
                    || at.depth == 1 && self.siblings.iter().any(|sibling| sibling.attribute == at.attribute) =>
            {
                without_ours(Data::List(Vec::new()))
            }
            _ => Fate::Goes,
        }
    }

    fn one_or_many(&self, at: Place, element: &Shape, desired: &Data, current: &Data, past: Past) -> Merged {
        let written =
            if let Written::As(Explicit::Struct { .. }) = past.written { Written::Everything } else { past.written };
        let (rules, past) = (list::Rules::unordered(element), Past { written, ..past });
        let merged = list::merge(self, at, rules, list::members(desired), list::members(current), past);
        match desired {
            Data::List(_) if current.as_list().is_some() || merged.is_same() => merged,
            _ if merged.is_same() => Merged::same(current),
            _ => Merged::changed(desired),
        }
    }

    fn union(&self, at: Place, members: &[Shape], desired: &Data, current: &Data, past: Past) -> Merged {
        let mut first = None;
        for shape in members.iter().filter(|shape| can_hold(shape, desired)) {
            let merged = self.by_shape(Place { shape, ..at }, desired, current, past);
            if merged.is_same() {
                return merged;
            }
            first.get_or_insert(merged);
        }
        first.unwrap_or_else(|| self.by_shape(Place { shape: &Shape::Json, ..at }, desired, current, past))
    }

    fn document(&self, at: Place, document: &DocumentShape, desired: &Data, current: &Data, past: Past) -> Merged {
        let at = Place { shape: &document.content, ..at };
        if desired.as_str().is_none() && current.as_str().is_none() {
            return self.by_shape(at, desired, current, past);
        }
        let parsed = |data| match Data::as_str(data).map(|text| self.ty.parse_document(document, text)) {
            Some(Ok(parsed)) => Cow::Owned(parsed),
            _ => Cow::Borrowed(data),
        };
        let (wanted, mut held) = (parsed(desired), parsed(current));
        // AWS fills in a policy's version when none is given.
        if let (Data::Map(wanted), Data::Map(held)) = (&*wanted, held.to_mut()) {
            held.retain(|key, value| wanted.contains_key(key) || value.as_str() != Some("2008-10-17"));
        }
        if self.value(at, &wanted, &held, Past::WHOLE).is_same() {
            Merged::same(current)
        } else {
            Merged::changed(desired)
        }
    }
}

enum Fate {
    Stays,
    /// It was written and AWS cannot take it away.
    Stuck,
    Shrinks(Merged),
    Goes,
}

/// What a removal sends, since many handlers read "absent" as "leave it". One of several alternatives has to go
/// altogether.
fn default_of<'a>(structure: Option<&Struct>, at: Place<'a>, neighbours: &Attributes) -> Option<&'a Data> {
    let field = at.field?;
    let is_alternative = structure?.exactly_one_of.iter().flatten().any(|name| *name == field.name);
    // A schema's default for a document is a pattern to fill in, and no read could confirm a write-only one.
    let can_be_sent = !matches!(field.shape, Shape::Document(_) | Shape::Json) && !at.write_only.is_touched();
    field.default_beside(neighbours).filter(|_| can_be_sent && !is_alternative)
}

/// A struct that holds only what AWS fills in stays, whether or not it is written.
fn is_read_only(data: &Data, cursor: PathCursor) -> bool {
    let has_only_outputs = |fields: &Attributes| {
        !fields.is_empty() && fields.iter().all(|(key, field)| is_read_only(field, cursor.field(key)))
    };
    cursor.is_covered() || cursor.is_touched() && data.as_map().is_some_and(has_only_outputs)
}

fn is_empty(data: &Data) -> bool {
    data.as_map().is_some_and(Attributes::is_empty) || data.as_list().is_some_and(<[Data]>::is_empty)
}

fn can_hold(shape: &Shape, data: &Data) -> bool {
    match (shape, data) {
        (Shape::Json | Shape::Document(_) | Shape::OneOrMany(_), _) => true,
        (Shape::Struct(_) | Shape::Map(_), _) => matches!(data, Data::Map(_)),
        (Shape::List(_), _) => matches!(data, Data::List(_)),
        _ => !matches!(data, Data::Map(_) | Data::List(_)),
    }
}
