//! Makes a read comparable with the last one: in the same order, and with what reads leave out.
//!
//! AWS never returns a database's password. Without the value that state holds in its place, each plan would set it
//! again.

use carina_schema::{Attributes, Data, PathCursor, PathPattern, PathSet, PathStep, ResourceType, Shape};

use super::KeyPath;
use super::pairing::{pair, text};
use super::scalar::is_blank;
use crate::digest::is_digest;
use crate::state::ResourceState;

const ANY_ELEMENT: &str = "*";

/// What `observed` says, with unordered lists in the order of `stored`, and nothing added.
pub(crate) fn align(ty: &ResourceType, observed: &Attributes, stored: &Attributes) -> Attributes {
    Restorer { ty }.resource(observed, stored, &PathSet::default())
}

/// What the resource holds: `observed`, and the row's copy of each value that no read can show. Any
/// other value that is missing from a read has really been removed.
pub(crate) fn restore(ty: &ResourceType, observed: &Attributes, row: &ResourceState) -> Attributes {
    let mut hidden = ty.write_only.clone();
    for path in &row.unreported {
        let step = |key: &String| if key == ANY_ELEMENT { PathStep::Each } else { PathStep::Field(key.clone()) };
        hidden.insert(&PathPattern(path.iter().map(step).collect()));
    }
    for (name, value) in row.attributes.iter().filter(|(name, _)| !observed.contains_key(*name)) {
        let is_collection =
            ty.attribute(name).is_some_and(|field| matches!(field.shape, Shape::List(_) | Shape::Map(_)));
        // Which gaps are normal is learnt from the read after a write. Carina does not record it.
        let never_learnt = row.was_written_by_carina() || row.partial_read.is_some();
        let may_be_normal = never_learnt && (!is_collection || ty.write_only.cursor().field(name).is_touched());
        let cannot_change =
            ty.create_only.has_attribute(name) && !matches!(value, Data::List(items) if items.is_empty());
        if may_be_normal || cannot_change {
            hidden.insert(&PathPattern::attribute(name));
        }
    }
    Restorer { ty }.resource(observed, &row.attributes, &hidden)
}

/// The paths of `sent` that `observed` lacks, other than write-only and blank ones. An empty map is
/// marked `false`, since AWS commonly leaves those out.
pub(crate) fn omitted(ty: &ResourceType, sent: &Attributes, observed: &Attributes) -> Vec<(KeyPath, bool)> {
    let mut found = Vec::new();
    find_omitted(sent, observed, ty.write_only.cursor(), &mut Vec::new(), &mut found);
    found.sort();
    found.dedup_by(|a, b| a.0 == b.0);
    found
}

fn find_omitted(
    sent: &Attributes,
    observed: &Attributes,
    write_only: PathCursor,
    path: &mut KeyPath,
    found: &mut Vec<(KeyPath, bool)>,
) {
    for (key, value) in sent {
        let write_only = write_only.field(key);
        path.push(key.clone());
        match (value, observed.get(key)) {
            _ if write_only.is_covered() => {}
            (Data::Map(sent), None) if write_only.is_touched() => {
                find_omitted(sent, &Attributes::new(), write_only, path, found)
            }
            (Data::Map(fields), None) if fields.is_empty() => found.push((path.clone(), false)),
            (_, None) if is_blank(&Shape::Json, value) => {}
            (_, None) => found.push((path.clone(), true)),
            (Data::Map(sent), Some(Data::Map(observed))) => find_omitted(sent, observed, write_only, path, found),
            (Data::List(sent), Some(Data::List(observed))) => {
                path.push(ANY_ELEMENT.to_owned());
                for (sent, partner) in sent.iter().zip(pair(sent, observed)) {
                    if let (Data::Map(sent), Some(Data::Map(observed))) = (sent, partner.map(|index| &observed[index]))
                    {
                        find_omitted(sent, observed, write_only.element(), path, found);
                    }
                }
                path.pop();
            }
            _ => {}
        }
        path.pop();
    }
}

struct Restorer<'a> {
    ty: &'a ResourceType,
}

impl Restorer<'_> {
    fn resource(&self, observed: &Attributes, stored: &Attributes, hidden: &PathSet) -> Attributes {
        self.fields(|key| self.ty.attribute(key).map(|field| &field.shape), observed, stored, hidden.cursor())
    }

    fn fields<'s>(
        &self,
        shape_of: impl Fn(&str) -> Option<&'s Shape>,
        observed: &Attributes,
        stored: &Attributes,
        hidden: PathCursor,
    ) -> Attributes {
        let mut fields = Attributes::new();
        for (key, value) in observed {
            let shape = shape_of(key).unwrap_or(&Shape::Json);
            fields.insert(key.clone(), self.value(shape, value, stored.get(key), hidden.field(key)));
        }
        for (key, copy) in stored.iter().filter(|(key, _)| !observed.contains_key(*key)) {
            let hidden = hidden.field(key);
            match copy {
                _ if hidden.is_covered() || hidden.is_touched() && is_digest(copy) => {
                    drop(fields.insert(key.clone(), copy.clone()))
                }
                Data::Map(copy) if hidden.is_touched() => {
                    let inside = self.fields(no_shape, &Attributes::new(), copy, hidden);
                    if !inside.is_empty() {
                        fields.insert(key.clone(), Data::Map(inside));
                    }
                }
                _ => {}
            }
        }
        fields
    }

    fn value(&self, shape: &Shape, observed: &Data, stored: Option<&Data>, hidden: PathCursor) -> Data {
        let nothing = Attributes::new();
        match (shape, observed) {
            // A secret that is stored whole hides which of its parts are write-only.
            (_, Data::Map(_) | Data::List(_)) if hidden.is_touched() && stored.is_some_and(is_digest) => {
                stored.unwrap_or(observed).clone()
            }
            (Shape::Document(document), _) => self.value(&document.content, observed, stored, hidden),
            (_, Data::Map(fields)) => {
                let shape_of = |key: &str| match shape {
                    Shape::Struct(id) => self.ty.structure(*id).field(key).map(|field| &field.shape),
                    Shape::Map(map) => Some(&*map.value),
                    _ => None,
                };
                Data::Map(self.fields(shape_of, fields, stored.and_then(Data::as_map).unwrap_or(&nothing), hidden))
            }
            (_, Data::List(items)) => {
                let (element, ordered) = match shape {
                    Shape::List(list) => (&*list.element, list.ordered),
                    Shape::OneOrMany(element) => (&**element, false),
                    _ => (&Shape::Json, true),
                };
                let stored = stored.and_then(Data::as_list).unwrap_or_default();
                let restore = |(item, was): (&Data, Option<usize>)| {
                    (was, self.value(element, item, was.map(|index| &stored[index]), hidden.element()))
                };
                let mut items: Vec<_> = items.iter().zip(pair(items, stored)).map(restore).collect();
                if !ordered {
                    items.sort_by_cached_key(|(was, item)| was.ok_or_else(|| text(item)));
                }
                Data::List(items.into_iter().map(|(_, item)| item).collect())
            }
            _ => observed.clone(),
        }
    }
}

fn no_shape(_: &str) -> Option<&'static Shape> {
    None
}
