//! The empty values that AWS's reads hold and AWS's own schemas refuse.
//!
//! Cloud Control validates its read with the patch applied, so one `Description: ""` fails every
//! update that leaves it there. Validation keeps such values out of the files, so each came from a read.

use crate::wire::fits;
use crate::{Data, Openness, PathCursor, ResourceType, Shape, Struct, StructId};

/// What an update may not touch.
#[derive(Clone, Copy)]
struct Fixed<'a> {
    read_only: PathCursor<'a>,
    create_only: PathCursor<'a>,
}

impl ResourceType {
    /// Takes them out of a resource's attributes, except where they are read-only or create-only.
    pub(crate) fn remove_refused_empty_values(&self, attributes: &mut Data) {
        let fixed = Fixed { read_only: self.read_only.cursor(), create_only: self.create_only.cursor() };
        self.prune(&Shape::Struct(StructId::ROOT), attributes, fixed);
    }

    pub(crate) fn is_refused_empty_value(&self, shape: &Shape, data: &Data) -> bool {
        is_empty(data) && self.refuses(shape, data)
    }

    fn prune(&self, shape: &Shape, data: &mut Data, fixed: Fixed) {
        match (shape, data) {
            (Shape::Union(members), data) => {
                if let Some(member) = members.iter().find(|member| fits(&self.structs, member, data)) {
                    self.prune(member, data, fixed);
                }
            }
            (Shape::List(list), Data::List(items)) => {
                items.retain_mut(|item| self.stays(&list.element, item, fixed.element()));
            }
            // A tag with no value is still a tag.
            (Shape::Map(map), Data::Map(entries)) if !matches!(*map.value, Shape::String(_)) => {
                entries.retain(|key, entry| self.stays(&map.value, entry, fixed.field(key)));
            }
            (Shape::Struct(id), Data::Map(entries)) => entries.retain(|name, entry| {
                // Without a required field the struct would be refused all the same.
                let field = self.structure(*id).field(name);
                field.is_none_or(|field| self.stays(&field.shape, entry, fixed.field(name)) || field.required)
            }),
            _ => {}
        }
    }

    fn stays(&self, shape: &Shape, data: &mut Data, fixed: Fixed) -> bool {
        if fixed.read_only.is_covered() || fixed.create_only.is_covered() {
            return true;
        }
        self.prune(shape, data, fixed);
        !self.is_refused_empty_value(shape, data) || holds_fixed(data, fixed)
    }

    /// `data` is empty. Only AWS's rules count here, and not the kinds that we know strings by.
    fn refuses(&self, shape: &Shape, data: &Data) -> bool {
        match (shape, data) {
            (Shape::Union(members), _) => members.iter().all(|member| self.refuses(member, data)),
            (Shape::String(rules), Data::String(_)) => {
                rules.length.under(0).is_some()
                    || rules.format.is_some()
                    || rules.pattern.as_ref().is_some_and(|pattern| pattern.refuses(""))
            }
            (Shape::Enum(values), Data::String(_)) => {
                values.openness == Openness::Closed && !values.values.iter().any(|value| value.api.is_empty())
            }
            (Shape::List(list), Data::List(items)) => {
                list.count.under(items.len()).is_some() || items.iter().any(|item| self.refuses(&list.element, item))
            }
            (Shape::Map(map), Data::Map(entries)) => map.count.under(entries.len()).is_some(),
            (Shape::Struct(id), Data::Map(entries)) => {
                let structure = self.structure(*id);
                let is_refused = |(name, entry): (&String, &Data)| {
                    structure.field(name).is_some_and(|field| self.refuses(&field.shape, entry))
                };
                structure.needs_a_field && entries.is_empty()
                    || lacks_a_field(structure, |name| entries.contains_key(name))
                    || entries.iter().any(is_refused)
            }
            _ => !fits(&self.structs, shape, data),
        }
    }
}

/// Nothing is in it, at any depth, but `""`, `[]` and `{}`.
fn is_empty(data: &Data) -> bool {
    match data {
        Data::String(text) => text.is_empty(),
        Data::List(items) => items.iter().all(is_empty),
        Data::Map(entries) => entries.values().all(is_empty),
        Data::Bool(_) | Data::Int(_) | Data::Float(_) => false,
    }
}

fn lacks_a_field(structure: &Struct, has: impl Fn(&str) -> bool) -> bool {
    structure.fields.iter().any(|field| field.required && !has(&field.name))
        || structure.exactly_one_of.iter().any(|group| !group.iter().any(|name| has(name)))
}

fn holds_fixed(data: &Data, fixed: Fixed) -> bool {
    fixed.read_only.is_covered()
        || fixed.create_only.is_covered()
        || match data {
            Data::List(items) => items.iter().any(|item| holds_fixed(item, fixed.element())),
            Data::Map(entries) => entries.iter().any(|(name, entry)| holds_fixed(entry, fixed.field(name))),
            _ => false,
        }
}

impl Fixed<'_> {
    fn field(self, name: &str) -> Self {
        Fixed { read_only: self.read_only.field(name), create_only: self.create_only.field(name) }
    }

    fn element(self) -> Self {
        Fixed { read_only: self.read_only.element(), create_only: self.create_only.element() }
    }
}
