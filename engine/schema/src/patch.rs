//! The JSON Patch of an update.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use crate::wire::{fits, remove_covered};
use crate::{Attributes, Data, DocumentShape, PathCursor, ResourceType, Shape, StructId};

/// It has no `Debug`, because it holds secrets in clear. `add` serves for changed values too, as
/// `replace` fails on a property that AWS happens not to return.
#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum PatchOperation {
    Add { path: String, value: Json },
    Remove { path: String },
}

impl ResourceType {
    /// What turns `before`, as read, into `after`. Each change is made at the deepest path, so that
    /// nested properties which our schema lacks survive. Write-only values are always sent, since
    /// AWS applies the patch to what it can read; read-only and create-only ones never are.
    ///
    /// A patch that changes anything also removes what AWS's read holds and AWS would refuse.
    pub fn patch(&self, before: &Attributes, after: &Attributes) -> Vec<PatchOperation> {
        let (mut before, mut after) = (Data::Map(before.clone()), Data::Map(after.clone()));
        remove_covered(&mut before, self.write_only.cursor());
        remove_covered(&mut before, self.read_only.cursor());
        if self.operations(&before, after.clone(), RefusedEmptyValues::Stay).is_empty() {
            return Vec::new();
        }
        self.remove_refused_empty_values(&mut after);
        self.duplicates.iter().for_each(|duplicate| duplicate.remove_from(&mut after, &before));
        self.operations(&before, after, RefusedEmptyValues::Go)
    }

    fn operations(&self, before: &Data, mut after: Data, refused: RefusedEmptyValues) -> Vec<PatchOperation> {
        remove_covered(&mut after, self.read_only.cursor());
        let mut patcher = Patcher { ty: self, refused, operations: Vec::new() };
        patcher.value(&Shape::Struct(StructId::ROOT), Some(before), Some(&after), "", self.create_only.cursor());
        patcher.operations
    }

    /// Whether two values are the same to send. How strings read back has no say: two that read alike may act differently.
    pub fn same(&self, shape: &Shape, written: &Data, read: &Data) -> bool {
        match (shape, written, read) {
            _ if written == read => true,
            (Shape::Enum(values), Data::String(a), Data::String(b)) => values.api_value(a) == values.api_value(b),
            (Shape::List(list), Data::List(a), Data::List(b)) if !list.ordered => {
                self.same_members(&list.element, a, b)
            }
            (Shape::List(list), Data::List(a), Data::List(b)) => self.same_in_order(&list.element, a, b),
            (Shape::OneOrMany(element), a, b) => self.same_members(element, members(a), members(b)),
            (Shape::Union(shapes), a, b) => {
                shapes.iter().any(|shape| fits(&self.structs, shape, a) && self.same(shape, a, b))
            }
            (Shape::Document(document), a, b) => {
                self.same(&document.content, &self.content(document, a), &self.content(document, b))
            }
            (_, Data::List(a), Data::List(b)) => self.same_in_order(&Shape::Json, a, b),
            (_, Data::Map(a), Data::Map(b)) => {
                let same_entry = |((name, a), (other, b)): ((&String, &Data), (&String, &Data))| {
                    name == other && self.same(self.shape_of_entry(shape, name).unwrap_or(&Shape::Json), a, b)
                };
                a.len() == b.len() && a.iter().zip(b).all(same_entry)
            }
            (_, Data::Int(int), Data::Float(float)) | (_, Data::Float(float), Data::Int(int)) => *int as f64 == *float,
            _ => false,
        }
    }

    /// The shape under a struct's field or a map's key.
    pub fn shape_of_entry<'a>(&'a self, shape: &'a Shape, name: &str) -> Option<&'a Shape> {
        match shape {
            Shape::Struct(id) => self.structure(*id).field(name).map(|field| &field.shape),
            Shape::Map(map) => Some(&map.value),
            _ => None,
        }
    }

    fn same_in_order(&self, element: &Shape, a: &[Data], b: &[Data]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same(element, a, b))
    }

    fn same_members(&self, element: &Shape, a: &[Data], b: &[Data]) -> bool {
        let mut unmatched: Vec<&Data> = b.iter().collect();
        a.len() == b.len()
            && a.iter().all(|a| {
                unmatched.iter().position(|b| self.same(element, a, b)).map(|at| unmatched.remove(at)).is_some()
            })
    }

    fn content(&self, document: &DocumentShape, data: &Data) -> Data {
        data.as_str().and_then(|text| self.parse_document(document, text).ok()).unwrap_or_else(|| data.clone())
    }
}

fn members(data: &Data) -> &[Data] {
    data.as_list().unwrap_or(std::slice::from_ref(data))
}

/// An empty list or map is otherwise as good as none.
#[derive(Clone, Copy, PartialEq)]
enum RefusedEmptyValues {
    Stay,
    Go,
}

struct Patcher<'a> {
    ty: &'a ResourceType,
    refused: RefusedEmptyValues,
    operations: Vec<PatchOperation>,
}

impl Patcher<'_> {
    fn value(
        &mut self,
        shape: &Shape,
        before: Option<&Data>,
        after: Option<&Data>,
        path: &str,
        create_only: PathCursor,
    ) {
        let is_empty = |data: &Data| match (shape, data) {
            (Shape::List(_), Data::List(items)) => items.is_empty(),
            (Shape::Map(_), Data::Map(entries)) => entries.is_empty(),
            _ => false,
        };
        let has_entries = matches!(shape, Shape::Struct(_)) || matches!(shape, Shape::Map(map) if !map.pairs);
        match (before, after) {
            _ if create_only.is_covered() => {}
            (Some(before), None)
                if self.refused == RefusedEmptyValues::Go
                    && (is_empty(before) || before.as_map().is_some_and(BTreeMap::is_empty))
                    && self.ty.is_refused_empty_value(shape, before) =>
            {
                self.operations.push(PatchOperation::Remove { path: path.to_owned() })
            }
            (before, after) if before.is_none_or(is_empty) && after.is_none_or(is_empty) => {}
            (Some(Data::Map(before)), Some(Data::Map(after))) if has_entries => {
                self.entries(shape, before, after, path, create_only)
            }
            (Some(Data::Map(before)), None) if has_entries && create_only.is_touched() => {
                self.entries(shape, before, &BTreeMap::new(), path, create_only);
            }
            (Some(before), Some(after)) if self.ty.same(shape, after, before) => {}
            (_, Some(after)) if !(is_empty(after) && matches!(shape, Shape::Map(_))) => {
                self.changed(shape, before, after, path, create_only)
            }
            _ => self.operations.push(PatchOperation::Remove { path: path.to_owned() }),
        }
    }

    fn changed(&mut self, shape: &Shape, before: Option<&Data>, after: &Data, path: &str, create_only: PathCursor) {
        // A list is sent whole, as positions are not stable, unless that would send a create-only value.
        if let (Shape::List(list), Some(Data::List(before)), Data::List(after)) = (shape, before, after)
            && list.ordered
            && create_only.is_touched()
            && before.len() == after.len()
        {
            for (position, (before, after)) in before.iter().zip(after).enumerate() {
                self.value(
                    &list.element,
                    Some(before),
                    Some(after),
                    &format!("{path}/{position}"),
                    create_only.element(),
                );
            }
            return;
        }
        let mut after = after.clone();
        if before.is_none() && create_only.is_touched() {
            remove_covered(&mut after, create_only);
            if after.as_map().is_some_and(BTreeMap::is_empty) {
                return;
            }
        }
        self.operations.push(PatchOperation::Add { path: path.to_owned(), value: self.ty.to_cloud(shape, &after) });
    }

    fn entries(&mut self, shape: &Shape, before: &Attributes, after: &Attributes, path: &str, create_only: PathCursor) {
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let Some(inner) = self.ty.shape_of_entry(shape, name) else { continue };
            let key = match shape {
                Shape::Struct(id) => match self.ty.structure(*id).field(name) {
                    Some(field) if !field.is_sent() => continue,
                    field => field.map_or(name, |field| &field.cloud_name),
                },
                _ => name,
            };
            let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            self.value(inner, before.get(name), after.get(name), &path, create_only.field(name));
        }
    }
}
