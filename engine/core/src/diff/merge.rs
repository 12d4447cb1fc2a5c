//! Lays written values over current ones, and notes where that changes something.

use std::borrow::Cow;
use std::collections::HashMap;

use carina_schema::{Attributes, Data, DocumentShape, Field, PathCursor, ResourceType, Shape, Struct};

use super::pairing::{best_matching, pair};
use super::{Comparison, KeyPath, holds_unknown, scalar};
use crate::secrets::{Sealer, is_digest};
use crate::state::{Explicit, Row};

pub(super) struct Merger<'a> {
    pub ty: &'a ResourceType,
    pub sealer: Sealer<'a>,
}

/// A position in a resource, with what the schema says about it.
#[derive(Clone, Copy)]
struct Place<'a> {
    attribute: &'a str,
    shape: &'a Shape,
    field: Option<&'a Field>,
    depth: usize,
    in_policy: bool,
    read_only: PathCursor<'a>,
    create_only: PathCursor<'a>,
    write_only: PathCursor<'a>,
}

/// What was written at a position last time, and what state holds there.
#[derive(Clone, Copy)]
struct Past<'a> {
    written: Written<'a>,
    stored: Option<&'a Data>,
}

#[derive(Clone, Copy)]
enum Written<'a> {
    No,
    Unsure,
    As(&'a Explicit),
    /// The value is owned as a whole, so whatever else the cloud has in it is a difference.
    Everything,
}

#[derive(Clone)]
struct Merged {
    value: Data,
    /// Both start below this position.
    changed: Vec<KeyPath>,
    stuck: Vec<KeyPath>,
}

impl Merged {
    fn same(value: &Data) -> Self {
        Self { value: value.clone(), changed: Vec::new(), stuck: Vec::new() }
    }

    fn changed(value: &Data) -> Self {
        Self { changed: vec![Vec::new()], ..Self::same(value) }
    }

    fn of(value: &Data, is_same: bool) -> Self {
        if is_same { Self::same(value) } else { Self::changed(value) }
    }
}

impl<'a> Merger<'a> {
    pub fn resource(&self, desired: &Attributes, current: &Attributes, row: &Row) -> Comparison {
        let root = Place {
            attribute: "",
            shape: &Shape::Json,
            field: None,
            depth: 0,
            in_policy: false,
            read_only: self.ty.read_only.cursor(),
            create_only: self.ty.create_only.cursor(),
            write_only: self.ty.write_only.cursor(),
        };
        // Carina's format has no way to say that nothing was written, but our rows always know.
        let nothing_written = row.explicit == Explicit::Unrecorded && row.account.is_some();
        let written = if nothing_written { Written::No } else { Written::As(&row.explicit) };
        self.fields(root, Some(self.ty.root()), desired, current, written, Some(&row.attributes))
    }

    fn value(&self, at: Place, desired: &Data, current: &Data, mut past: Past) -> Merged {
        if let (true, Some(digest)) = (is_digest(current), current.as_str()) {
            let same =
                desired == current || !holds_unknown(desired) && self.sealer.matches(at.attribute, digest, desired);
            return Merged::of(desired, same);
        }
        // The digest of a whole map says that it changed, and not which keys it had.
        if let (Data::Map(_) | Data::List(_), Some(Data::String(digest))) =
            (desired, past.stored.filter(|s| is_digest(s)))
            && !self.sealer.matches(at.attribute, digest, desired)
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
            (Shape::List(list), Data::List(desired), Data::List(current)) => {
                self.list(at.element(&list.element), list.ordered, desired, current, past)
            }
            (_, Data::List(desired), Data::List(current)) => {
                self.list(at.element(&Shape::Json), true, desired, current, past)
            }
            _ if scalar::equal(at.shape, at.in_policy, desired, current) => Merged::same(current),
            _ => Merged::changed(desired),
        }
    }

    fn map(&self, mut at: Place, desired: &Attributes, current: &Attributes, past: Past) -> Merged {
        let structure = if let Shape::Struct(id) = at.shape { Some(self.ty.structure(*id)) } else { None };
        let is_policy =
            structure.map_or(matches!(at.shape, Shape::Json) && desired.contains_key("Statement"), |s| s.is_policy);
        at.in_policy |= is_policy;
        let merged = self.fields(at, structure, desired, current, past.written, past.stored.and_then(Data::as_map));
        Merged { value: Data::Map(merged.merged), changed: merged.changed, stuck: merged.stuck }
    }

    fn fields(
        &self,
        at: Place,
        structure: Option<&Struct>,
        desired: &Attributes,
        current: &Attributes,
        written: Written,
        stored: Option<&Attributes>,
    ) -> Comparison {
        let past = |key: &str| {
            // Anything added to a statement changes who may do what, so there is no leaving it alone.
            let owned = at.in_policy && key.eq_ignore_ascii_case("statement");
            Past {
                written: if owned { Written::Everything } else { written.child(key) },
                stored: stored.and_then(|s| s.get(key)),
            }
        };
        let mut result = Comparison { merged: Attributes::new(), changed: Vec::new(), stuck: Vec::new() };
        let mut take = |key: &String, value: Option<Data>, changed: Vec<KeyPath>, stuck: Vec<KeyPath>| {
            let below = |paths: Vec<KeyPath>| paths.into_iter().map(|rest| [vec![key.clone()], rest].concat());
            result.merged.extend(value.map(|value| (key.clone(), value)));
            result.changed.extend(below(changed));
            result.stuck.extend(below(stuck));
        };
        for (key, wanted) in desired {
            let place = at.field(structure, key);
            let merged = match current.get(key) {
                Some(held) => self.value(place, wanted, held, past(key)),
                None => self.missing(place, wanted, past(key)),
            };
            take(key, Some(merged.value), merged.changed, merged.stuck);
        }
        for (key, held) in current.iter().filter(|(key, _)| !desired.contains_key(*key)) {
            let place = at.field(structure, key);
            let known_to_schema = structure.is_none() || place.field.is_some() || at.in_policy;
            match self.unwritten(place, held, past(key)) {
                Fate::Shrinks(left) if known_to_schema => {
                    let is_gone = left.value.as_map().is_some_and(Attributes::is_empty);
                    take(
                        key,
                        (!is_gone).then_some(left.value),
                        if is_gone { vec![vec![]] } else { left.changed },
                        Vec::new(),
                    );
                }
                Fate::Goes if known_to_schema => take(key, None, vec![Vec::new()], Vec::new()),
                Fate::Stuck => take(key, Some(held.clone()), Vec::new(), vec![Vec::new()]),
                _ => take(key, Some(held.clone()), Vec::new(), Vec::new()),
            }
        }
        result
    }

    /// A written value that the cloud does not show.
    fn missing(&self, at: Place, desired: &Data, past: Past) -> Merged {
        let is_new = matches!(past.written, Written::No);
        if at.write_only.is_covered() {
            // State has no copy. If it was written before, there is nothing to say that it changed.
            return Merged::of(desired, !is_new && !holds_unknown(desired));
        }
        if at.write_only.is_touched() && !is_new && matches!(desired, Data::Map(_)) {
            return self.value(at, desired, &Data::Map(Attributes::new()), past);
        }
        let is_collection = matches!(desired, Data::List(_) | Data::Map(_));
        let same = match at.field.and_then(|field| field.default.as_ref()) {
            Some(default) if !is_collection => scalar::equal(at.shape, false, desired, default),
            _ => scalar::is_blank(at.shape, desired) && (is_collection || at.depth > 1 || !is_new),
        };
        Merged::of(desired, same)
    }

    /// A value that the cloud has and that is not written now.
    fn unwritten(&self, at: Place, held: &Data, past: Past) -> Fate {
        let is_collection = matches!(held, Data::List(_) | Data::Map(_));
        let is_default = at.field.and_then(|field| field.default.as_ref()) == Some(held);
        match past.written {
            Written::No | Written::Unsure => Fate::Stays,
            _ if is_default || at.read_only.is_covered() => Fate::Stays,
            _ if scalar::is_blank(at.shape, held) && (is_collection || held.as_str().is_some()) => Fate::Stays,
            _ if at.depth == 1 && (at.create_only.is_covered() || at.field.is_some_and(|field| field.required)) => {
                Fate::Stuck
            }
            // Only the keys that were written go, and those of others stay.
            Written::As(Explicit::Struct { .. }) if matches!((at.shape, held), (Shape::Map(_), Data::Map(_))) => {
                let left = self.value(at, &Data::Map(Attributes::new()), held, past);
                if left.changed.is_empty() { Fate::Stays } else { Fate::Shrinks(left) }
            }
            _ => Fate::Goes,
        }
    }

    /// An element that is unchanged keeps what the cloud added to it. A changed one is sent as written,
    /// since a stale default can contradict the new value.
    fn list(&self, element: Place, ordered: bool, desired: &[Data], current: &[Data], past: Past) -> Merged {
        let stored = past.stored.and_then(Data::as_list).unwrap_or_default();
        let was = pair(current, stored);
        let mut tried: HashMap<(usize, usize), Option<Data>> = HashMap::new();
        let mut agrees = |a: usize, b: usize| {
            let attempt = || {
                let past = Past { written: past.written.element(was[b]), stored: was[b].map(|index| &stored[index]) };
                let merged = self.value(element, &desired[a], &current[b], past);
                merged.changed.is_empty().then_some(merged.value)
            };
            tried.entry((a, b)).or_insert_with(attempt).is_some()
        };
        let same_length = desired.len() == current.len();
        let in_place = same_length && (0..desired.len()).all(|index| agrees(index, index));
        let partners = if in_place {
            (0..desired.len()).map(Some).collect()
        } else {
            best_matching(&pair(desired, current), current.len(), &mut agrees)
        };
        let is_same = in_place || !ordered && same_length && partners.iter().all(Option::is_some);
        let mut kept = |a: usize| tried.remove(&(a, partners[a]?))?;
        let items = (0..desired.len()).map(|a| kept(a).unwrap_or_else(|| desired[a].clone())).collect();
        Merged { value: Data::List(items), changed: if is_same { vec![] } else { vec![vec![]] }, stuck: Vec::new() }
    }

    fn one_or_many(&self, at: Place, element: &Shape, desired: &Data, current: &Data, past: Past) -> Merged {
        fn many(data: &Data) -> &[Data] {
            data.as_list().unwrap_or(std::slice::from_ref(data))
        }
        let written =
            if let Written::As(Explicit::Struct { .. }) = past.written { Written::Everything } else { past.written };
        let merged = self.list(at.element(element), false, many(desired), many(current), Past { written, ..past });
        match desired {
            Data::List(_) => merged,
            _ if merged.changed.is_empty() => Merged::same(current),
            _ => Merged::changed(desired),
        }
    }

    fn union(&self, at: Place, members: &[Shape], desired: &Data, current: &Data, past: Past) -> Merged {
        let mut first = None;
        for shape in members.iter().filter(|shape| can_hold(shape, desired)) {
            let merged = self.value(Place { shape, ..at }, desired, current, past);
            if merged.changed.is_empty() {
                return merged;
            }
            first.get_or_insert(merged);
        }
        first.unwrap_or_else(|| self.value(Place { shape: &Shape::Json, ..at }, desired, current, past))
    }

    fn document(&self, at: Place, document: &DocumentShape, desired: &Data, current: &Data, past: Past) -> Merged {
        let at = Place { shape: &document.content, ..at };
        if desired.as_str().is_none() && current.as_str().is_none() {
            return self.value(at, desired, current, past);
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
        let whole = Past { written: Written::Everything, stored: None };
        if self.value(at, &wanted, &held, whole).changed.is_empty() {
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

fn can_hold(shape: &Shape, data: &Data) -> bool {
    match (shape, data) {
        (Shape::Json | Shape::Document(_) | Shape::OneOrMany(_), _) => true,
        (Shape::Struct(_) | Shape::Map(_), _) => matches!(data, Data::Map(_)),
        (Shape::List(_), _) => matches!(data, Data::List(_)),
        _ => !matches!(data, Data::Map(_) | Data::List(_)),
    }
}

impl<'a> Place<'a> {
    fn field(self, structure: Option<&'a Struct>, key: &'a str) -> Self {
        let field = structure.and_then(|structure| structure.field(key));
        let unnamed = if let Shape::Map(map) = self.shape { &map.value } else { &Shape::Json };
        Self {
            attribute: if self.depth == 0 { key } else { self.attribute },
            shape: field.map_or(unnamed, |field| &field.shape),
            field,
            depth: self.depth + 1,
            in_policy: self.in_policy,
            read_only: self.read_only.field(key),
            create_only: self.create_only.field(key),
            write_only: self.write_only.field(key),
        }
    }

    fn element(self, shape: &'a Shape) -> Self {
        Self {
            shape,
            field: None,
            read_only: self.read_only.element(),
            create_only: self.create_only.element(),
            write_only: self.write_only.element(),
            ..self
        }
    }
}

impl<'a> Written<'a> {
    fn child(self, key: &str) -> Self {
        match self {
            Self::As(Explicit::Struct { children }) => children.get(key).map_or(Self::No, Self::As),
            Self::As(_) => Self::Unsure,
            other => other,
        }
    }

    fn element(self, stored_at: Option<usize>) -> Self {
        match self {
            Self::As(explicit) => explicit.element(stored_at).map_or(Self::Unsure, Self::As),
            other => other,
        }
    }
}
