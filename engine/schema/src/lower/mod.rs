//! Turns a CloudFormation schema into a [`ResourceType`].

mod behaviour;
mod known_enums;
mod known_kinds;
mod locate;
mod policy;
mod replacement;
mod scalars;
mod shapes;
mod transforms;

use std::time::Duration;

pub(crate) use locate::{Located, fields_at};
pub(crate) use policy::add_structs as add_policy_structs;

use crate::facts::Facts;
use crate::source::{Source, SourceHandler};
use crate::{
    Field, Handler, Handlers, ListInputs, PathPattern, PathSet, PathStep, ReadInputs, ResourceType, Shape, StringKind,
    Struct, TypeName,
};

/// Where a type's knowledge of what AWS does with it comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Behaviour {
    #[default]
    SchemaAndFacts,
    SchemaOnly,
}

pub(crate) fn lower(name: &TypeName, source: &Source, behaviour: Behaviour) -> ResourceType {
    let facts = Facts::of(name);
    let mut structs = shapes::lower_structs(name, source, &facts);
    let set = |pointers: &[String]| -> PathSet {
        pointers
            .iter()
            .filter_map(|pointer| Located::by_pointer(&structs, pointer))
            .map(|found| found.pattern)
            .collect()
    };
    let (read_only, mut create_only) = (set(&source.read_only_properties), set(&source.create_only_properties));
    let (write_only, conditional) =
        (set(&source.write_only_properties), set(&source.conditional_create_only_properties));
    let identifier = source.primary_identifier.iter().filter_map(|pointer| Located::by_pointer(&structs, pointer));
    let primary_identifier: Vec<PathPattern> = identifier.map(|found| found.pattern).collect();
    // An update cannot give an object another identifier, although the schema of a DNS record lets its name change.
    for part in &primary_identifier {
        if part.as_attribute().is_some_and(|name| !read_only.has_attribute(name)) {
            create_only.insert(part);
        }
    }

    for pointer in &source.read_only_properties {
        edit_field(&mut structs, pointer, |field| field.required = false);
    }
    for (pointer, transform) in &source.property_transform {
        edit_field(&mut structs, pointer, |field| {
            if let (Some(string), Some(rule)) = (field.shape.string_mut(), transforms::rule_of(transform)) {
                string.read_back = rule;
            }
        });
    }
    // A struct may be deprecated in one place and not in another, so only the top level can be marked.
    for pointer in source.deprecated_properties.iter().filter(|pointer| pointer.matches('/').count() == 2) {
        edit_field(&mut structs, pointer, |field| field.deprecated = true);
    }
    structs[0].exactly_one_of.retain(|group| !group.iter().any(|name| read_only.has_attribute(name)));
    structs[0].exactly_one_of.extend(facts.all(|facts| &facts.exactly_one_of).cloned());

    let handler = |operation: &str| source.handlers.get(operation).map(lower_handler);
    let mut ty = ResourceType {
        name: name.clone(),
        cloud_name: source.type_name.clone(),
        managed: true,
        read: Some(read_inputs(&primary_identifier)),
        list_inputs: ListInputs::of(source, &structs[0]),
        read_only,
        create_only,
        conditional_create_only: conditional,
        write_only,
        primary_identifier,
        immutable: !source.handlers.contains_key("update"),
        tags: tags_attribute(&structs[0], source),
        handlers: Handlers {
            create: handler("create").unwrap_or_default(),
            read: handler("read").unwrap_or_default(),
            update: handler("update"),
            delete: handler("delete").unwrap_or_default(),
            list: handler("list"),
        },
        docs_url: docs_url(&source.type_name),
        description: source.root.description.clone(),
        identifying: facts.all(|facts| &facts.identifying).cloned().collect(),
        arn: facts.first(|facts| facts.arn.clone()),
        structs,
        ..ResourceType::empty(name)
    };
    ty.tags.take_if(|tags| ty.read_only.has_attribute(tags));
    ty.unique_name = replacement::unique_name(&ty, &facts);
    ty.can_coexist = replacement::can_coexist(&ty, &facts, source.replacement_strategy.as_deref());
    if ty.arn.is_some() && ty.attribute("arn").is_none() {
        ty.add_output("arn", Shape::of_kind(StringKind::by_name("aws.Arn")));
    }
    if behaviour == Behaviour::SchemaAndFacts {
        behaviour::add(&mut ty, &facts);
    }
    ty
}

fn edit_field(structs: &mut [Struct], pointer: &str, edit: impl FnOnce(&mut Field)) {
    if let Some(found) = Located::by_pointer(structs, pointer) {
        edit(found.field(structs));
    }
}

fn lower_handler(source: &SourceHandler) -> Handler {
    let timeout = source.timeout_in_minutes.map(|minutes| Duration::from_secs(u64::from(minutes) * 60));
    Handler { timeout: timeout.unwrap_or(Handler::default().timeout), permissions: source.permissions.clone() }
}

fn read_inputs(primary_identifier: &[PathPattern]) -> ReadInputs {
    let mut required: Vec<String> = primary_identifier
        .iter()
        .filter_map(|pattern| match pattern.0.first()? {
            PathStep::Field(name) => Some(name.clone()),
            PathStep::Each => None,
        })
        .collect();
    required.dedup();
    ReadInputs { required, ..ReadInputs::default() }
}

fn tags_attribute(root: &Struct, source: &Source) -> Option<String> {
    [shapes::tag_property(source), Some("Tags")]
        .into_iter()
        .filter_map(|cloud_name| root.field_by_cloud_name(cloud_name?))
        .find(|field| matches!(field.shape, Shape::Map(_)))
        .map(|field| field.name.clone())
}

fn docs_url(cloud_name: &str) -> String {
    let page = cloud_name.trim_start_matches("AWS::").replace("::", "-").to_lowercase();
    format!("https://docs.aws.amazon.com/AWSCloudFormation/latest/TemplateReference/aws-resource-{page}.html")
}
