//! What the quirks make of a resource's properties. The same properties always give the same result.

use std::cmp::Reverse;

use carina_schema::{Field, ListShape, PathCursor, ResourceType, Shape, StringShape, StructId};
use serde_json::{Map, Value as Json, json};

use crate::{Quirks, additions, validate};

/// How the names of the properties whose case is folded end, in the singular.
const FOLDED: [&str; 8] = ["name", "identifier", "header", "domain", "window", "engine", "method", "protocol"];

pub(crate) fn respell(ty: &ResourceType, quirks: &Quirks, properties: &mut Json) {
    if quirks.add_elements {
        additions::add_attribute_lists(ty, properties);
    }
    Respeller { ty, quirks }.value(&Shape::Struct(StructId::ROOT), properties, Site::root(ty));
}

/// A position in a resource's properties.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    /// The name of the nearest field.
    pub name: &'a str,
    pub read_only: PathCursor<'a>,
    pub write_only: PathCursor<'a>,
    pub create_only: PathCursor<'a>,
}

impl<'a> Site<'a> {
    fn root(ty: &'a ResourceType) -> Site<'a> {
        Site {
            name: "",
            read_only: ty.read_only.cursor(),
            write_only: ty.write_only.cursor(),
            create_only: ty.create_only.cursor(),
        }
    }

    pub fn field(self, field: &'a Field) -> Site<'a> {
        Site { name: &field.name, ..self.step(|cursor| cursor.field(&field.name)) }
    }

    pub fn element(self) -> Site<'a> {
        self.step(PathCursor::element)
    }

    fn step(self, next: impl Fn(PathCursor<'a>) -> PathCursor<'a>) -> Site<'a> {
        Site {
            name: self.name,
            read_only: next(self.read_only),
            write_only: next(self.write_only),
            create_only: next(self.create_only),
        }
    }
}

struct Respeller<'a> {
    ty: &'a ResourceType,
    quirks: &'a Quirks,
}

impl<'a> Respeller<'a> {
    /// Maps and documents hold the user's own keys and text, which AWS keeps.
    fn value(&self, shape: &Shape, json: &mut Json, site: Site<'a>) {
        match (shape, json) {
            _ if site.read_only.is_covered() => {}
            (Shape::Struct(id), Json::Object(object)) => self.structure(*id, object, site),
            (Shape::List(list), Json::Array(items)) => self.list(list, items, site),
            (Shape::String(rules), Json::String(text)) => self.string(rules, text, site.name),
            _ => {}
        }
    }

    fn structure(&self, id: StructId, object: &mut Map<String, Json>, site: Site<'a>) {
        let structure = self.ty.structure(id);
        for field in structure.fields.iter().filter(|field| !field.cloud_name.is_empty()) {
            let is_alternative = || structure.exactly_one_of.iter().flatten().any(|name| *name == field.name);
            if let Some(value) = object.get_mut(&field.cloud_name) {
                self.value(&field.shape, value, site.field(field));
            } else if self.quirks.empty_values && !is_alternative() {
                object
                    .extend(self.empty(&field.shape, site.field(field)).map(|empty| (field.cloud_name.clone(), empty)));
            }
        }
    }

    fn empty(&self, shape: &Shape, site: Site) -> Option<Json> {
        let empty = match shape {
            _ if site.read_only.is_covered() || site.write_only.is_covered() => return None,
            Shape::String(_) | Shape::Enum(_) => json!(""),
            Shape::List(_) => json!([]),
            Shape::Map(map) if map.pairs => json!([]),
            Shape::Map(_) | Shape::Struct(_) => json!({}),
            _ => return None,
        };
        // No patch may remove a create-only value, so one that broke the schema would forbid every update.
        (!site.create_only.is_touched() || validate::fits(self.ty, shape, &empty)).then_some(empty)
    }

    fn list(&self, list: &ListShape, items: &mut Vec<Json>, site: Site<'a>) {
        let added = self.quirks.add_elements.then(|| additions::element_for(self.ty, list, site)).flatten();
        let added = added.filter(|_| !items.is_empty());
        if let Some(added) = &added {
            items.retain(|item| !additions::includes(item, added));
        }
        items.iter_mut().for_each(|item| self.value(&list.element, item, site.element()));
        if list.count.over(items.len() + 1).is_none() {
            items.extend(added);
        }
        if self.quirks.reorder_lists && list.ordered {
            items.sort_by_cached_key(|item| Reverse(sort_key(item)));
        }
    }

    fn string(&self, rules: &StringShape, text: &mut String, name: &str) {
        let fits = |candidate: &String| rules.check(candidate).is_empty();
        if self.quirks.shorten_arns
            && let Some(short) = name_in_arn(text).map(str::to_owned).filter(fits)
        {
            *text = short;
        }
        let is_folded = FOLDED.iter().any(|ending| name.trim_end_matches('s').ends_with(ending));
        if self.quirks.fold_case
            && is_folded
            && !text.starts_with("arn:")
            && let Some(folded) = Some(text.to_ascii_lowercase()).filter(|folded| folded != text).filter(fits)
        {
            *text = folded;
        }
    }
}

/// The scalars in an element. Empty values and the order of inner lists do not count, so a list that is sent back as
/// it was read keeps its order.
fn sort_key(json: &Json) -> Vec<String> {
    match json {
        Json::Object(object) => object.values().flat_map(sort_key).collect(),
        Json::Array(items) => {
            let mut keys: Vec<Vec<String>> = items.iter().map(sort_key).collect();
            keys.sort();
            keys.concat()
        }
        Json::String(text) if text.is_empty() => Vec::new(),
        scalar => vec![scalar.to_string()],
    }
}

/// What follows the kind of resource, as `app:live` does in `arn:aws:lambda:...:function:app:live`.
fn name_in_arn(text: &str) -> Option<&str> {
    let resource = text.strip_prefix("arn:")?.splitn(5, ':').nth(4)?;
    Some(resource.split_once(['/', ':']).map_or(resource, |(_, name)| name)).filter(|name| !name.is_empty())
}
