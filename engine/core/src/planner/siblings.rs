//! Finds the elements that other resources of the stack put into a resource's own list.
//!
//! A security group lists its own rules and, in AWS, also those of each `SecurityGroupIngress` that names it. Those
//! are no drift, and an update of the group must not take them away.

use carina_lang::{Facts, Fields, Resource, ResourceId, Step, UpstreamId, Value};
use carina_schema::{Attributes, Data, InlineElement, InlineList, ResourceType, Shape};
use hashbrown::HashMap;

use super::reads::{Answer, ReadKey, ReadSubject};
use super::{Inputs, Planner};
use crate::diff::Sibling;
use crate::provider::Identifier;

/// The rows that add to lists, by their type, the attribute that names the list's resource, and that name.
#[derive(Default)]
pub(super) struct SiblingIndex {
    members: HashMap<(String, String), HashMap<String, Vec<Member>>>,
    has_other_stacks: bool,
}

struct Member {
    /// Those that the files set, as AWS holds them.
    attributes: Attributes,
    is_deleted: bool,
}

impl SiblingIndex {
    pub fn with_other_stacks() -> Self {
        Self { has_other_stacks: true, ..Self::default() }
    }

    /// Those that state has.
    pub fn recorded(&mut self, inputs: &Inputs, schema: &ResourceType, identifier: &Identifier) -> Vec<Sibling> {
        let mut siblings = Vec::new();
        for list in &schema.inline_lists {
            let key = (list.sibling.clone(), list.naming.clone());
            let by_owner = self.members.entry(key).or_insert_with(|| members(inputs, list, self.has_other_stacks));
            let members = by_owner.get(&identifier.0).into_iter().flatten();
            siblings.extend(members.filter_map(|member| sibling(schema, list, member)));
        }
        siblings
    }
}

fn members(inputs: &Inputs, list: &InlineList, has_other_stacks: bool) -> HashMap<String, Vec<Member>> {
    let mut by_owner: HashMap<String, Vec<Member>> = HashMap::new();
    let others = inputs.options.users.values().filter(|_| has_other_stacks).flat_map(|state| &state.rows);
    for (address, row) in
        inputs.matching.state.rows.iter().chain(others).filter(|(address, _)| address.ty.path() == list.sibling)
    {
        let key = || {
            let target = inputs.context.targets[inputs.matching.routes.get(address)?.0].clone();
            Some(ReadKey { target, ty: address.ty.clone(), about: ReadSubject::Object(row.identifier.clone()?) })
        };
        let mut attributes = row.attributes.clone();
        if let Some(Answer::Found(read)) = key().and_then(|key| inputs.observations.0.get(&key)) {
            attributes.extend((**read).clone());
        }
        // A policy's read lists every role that it is attached to. Only those that its own files name are its doing.
        let was_written = row.explicit.child(&list.naming).is_some();
        let owners = match row.last_write.written.get(&list.naming) {
            Some(Data::List(_)) => owners(list, &row.last_write.written),
            _ if was_written => owners(list, &row.attributes),
            _ => continue,
        };
        if let (Some(desired), InlineElement::SameFields) = (row.explicit.children(), &list.element) {
            attributes.retain(|name, _| desired.contains_key(name));
        }
        let is_deleted = inputs.matching.orphans.binary_search(address).is_ok();
        for owner in owners {
            by_owner.entry(owner).or_default().push(Member { attributes: attributes.clone(), is_deleted });
        }
    }
    by_owner
}

/// Those that this plan imports. They come after the resource that they name, so they are evaluated ahead of their
/// turn, with what it holds now.
pub(super) fn imported(
    planner: &Planner,
    id: ResourceId,
    identifier: &Identifier,
    current: &Attributes,
) -> Vec<Sibling> {
    let Inputs { config, matching, .. } = planner.inputs;
    let schema = &config.resources[id.0].schema;
    if schema.inline_lists.is_empty() || planner.imports.is_empty() {
        return Vec::new();
    }
    let is_imported = |resource: &&Resource| {
        planner.imports.contains_key(&resource.address) && !matching.state.rows.contains_key(&resource.address)
    };
    let mut siblings = Vec::new();
    for list in &schema.inline_lists {
        for resource in config.resources.iter().filter(|one| one.address.ty.path() == list.sibling).filter(is_imported)
        {
            // Its own turn reports whatever is wrong with it.
            let desired = resource.resolve(&Ahead { planner, id, current }).unwrap_or_default();
            let known = desired.into_iter().filter_map(|(name, value)| Some((name, value.expose().ok()?)));
            let member = Member { attributes: known.collect(), is_deleted: false };
            if owners(list, &member.attributes).contains(&identifier.0) {
                siblings.extend(sibling(schema, list, &member));
            }
        }
    }
    siblings
}

struct Ahead<'a> {
    planner: &'a Planner<'a>,
    id: ResourceId,
    current: &'a Attributes,
}

impl Facts for Ahead<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        match path {
            [Step::Key(name), rest @ ..] if resource == self.id => Value::from(self.current.get(name)?).at(rest),
            _ => self.planner.attribute(resource, path),
        }
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.planner.exports(upstream)
    }
}

fn owners(list: &InlineList, attributes: &Attributes) -> Vec<String> {
    let named = attributes.get(&list.naming).map(|data| data.as_list().unwrap_or(std::slice::from_ref(data)));
    named.unwrap_or_default().iter().filter_map(Data::scalar_text).collect()
}

fn sibling(schema: &ResourceType, list: &InlineList, member: &Member) -> Option<Sibling> {
    let Shape::List(shape) = &schema.attribute(&list.attribute)?.shape else { return None };
    let element = match &list.element {
        InlineElement::Attribute(name) => member.attributes.get(name)?.clone(),
        InlineElement::SameFields => {
            let mut fields = member.attributes.clone();
            fields.retain(|name, _| schema.shape_of_entry(&shape.element, name).is_some());
            // With no field, it would stand for any element.
            Data::Map(Some(fields).filter(|fields| !fields.is_empty())?)
        }
    };
    Some(Sibling { attribute: list.attribute.clone(), element, is_deleted: member.is_deleted })
}
