//! A CloudFormation resource schema, cut down to the keywords that we use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value as Json};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Source {
    pub(crate) type_name: String,
    #[serde(flatten)]
    pub(crate) root: Node,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) definitions: BTreeMap<String, Node>,
    pub(crate) primary_identifier: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) read_only_properties: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) create_only_properties: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditional_create_only_properties: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) write_only_properties: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) deprecated_properties: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) property_transform: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replacement_strategy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tagging: Option<Tagging>,
    pub(crate) handlers: BTreeMap<String, SourceHandler>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tagging {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag_property: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SourceHandler {
    pub permissions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_in_minutes: Option<u32>,
    /// What a listing takes. [`Source::parse`] gives every list handler one, so only a schema that an earlier release
    /// saved has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler_schema: Option<HandlerSchema>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct HandlerSchema {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, Unread>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub one_of: Vec<HandlerSchema>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub any_of: Vec<HandlerSchema>,
}

/// An object of which only the name matters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unread {}

/// One JSON Schema.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Node {
    #[serde(rename = "$ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub types: Option<Types>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, Node>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pattern_properties: BTreeMap<String, Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_properties: Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Box<Node>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insertion_order: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_items: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array_type: Option<ArrayType>,
    /// AWS says so in the description, which the bundle does not keep.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    #[serde(rename = "enum", skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Json>,
    #[serde(rename = "const", skip_serializing_if = "Option::is_none")]
    pub constant: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_length: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_length: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_items: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_items: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_properties: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_properties: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive_minimum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive_maximum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multiple_of: Option<Number>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub one_of: Vec<Node>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub any_of: Vec<Node>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub all_of: Vec<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ArrayType {
    /// A read has an element for every key, written or not.
    AttributeList,
    #[serde(other)]
    Standard,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Types {
    One(JsonType),
    Many(Vec<JsonType>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum JsonType {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    Null,
}

impl Source {
    /// Reads a schema as AWS publishes it.
    pub fn parse(json: &[u8]) -> Result<Source, serde_json::Error> {
        let mut source: Source = serde_json::from_slice(json)?;
        source.each_node(&mut |node| {
            node.deprecated |= node.description.as_ref().is_some_and(|text| text.starts_with("(Deprecated.)"));
        });
        if let Some(list) = source.handlers.get_mut("list") {
            list.handler_schema.get_or_insert_default();
        }
        Ok(source)
    }

    /// Fills in what a listing takes, if the release that saved this schema did not keep it.
    pub(crate) fn complete_listing(&mut self, bundled: impl FnOnce() -> Option<Source>) {
        if let Some(list) = self.handlers.get_mut("list").filter(|list| list.handler_schema.is_none()) {
            list.handler_schema = bundled().and_then(|mut bundled| bundled.handlers.remove("list")?.handler_schema);
        }
    }

    /// `AWS::EC2::VPC`
    pub fn cloud_name(&self) -> &str {
        &self.type_name
    }

    pub fn is_provisionable(&self) -> bool {
        ["create", "read", "delete"].iter().all(|handler| self.handlers.contains_key(*handler))
    }

    pub(crate) fn drop_descriptions(&mut self) {
        self.each_node(&mut |node| node.description = None);
    }

    /// The node that a `$ref` names, and the last part of its name.
    pub(crate) fn target<'a>(&'a self, reference: &'a str) -> Option<(&'a str, &'a Node)> {
        let (section, name) = reference.strip_prefix("#/")?.split_once('/')?;
        let nodes = if section == "properties" { &self.root.properties } else { &self.definitions };
        Some((name, nodes.get(name)?))
    }

    fn each_node(&mut self, visit: &mut impl FnMut(&mut Node)) {
        self.definitions.values_mut().chain([&mut self.root]).for_each(|node| node.each(visit));
    }
}

impl Node {
    pub fn types(&self) -> &[JsonType] {
        match &self.types {
            Some(Types::One(one)) => std::slice::from_ref(one),
            Some(Types::Many(many)) => many,
            None => &[],
        }
    }

    pub fn is_closed(&self) -> bool {
        self.additional_properties == Some(Json::Bool(false))
    }

    /// Takes from `other` whatever this node leaves open.
    pub fn inherit(&mut self, other: &Node) {
        macro_rules! fill {
            ($($field:ident)*) => { $(if self.$field.is_none() { self.$field.clone_from(&other.$field); })* };
        }
        macro_rules! fill_empty {
            ($($field:ident)*) => { $(if self.$field.is_empty() { self.$field.clone_from(&other.$field); })* };
        }
        fill!(types description additional_properties items insertion_order unique_items constant default pattern format);
        fill!(array_type min_length max_length min_items max_items min_properties max_properties);
        fill!(minimum maximum exclusive_minimum exclusive_maximum multiple_of);
        fill_empty!(pattern_properties values one_of any_of);
        self.all_of.extend(other.all_of.iter().cloned());
        self.required.extend(other.required.iter().cloned());
        for (name, property) in &other.properties {
            self.properties.entry(name.clone()).or_insert_with(|| property.clone());
        }
    }

    fn each(&mut self, visit: &mut impl FnMut(&mut Node)) {
        visit(self);
        let named = self.properties.values_mut().chain(self.pattern_properties.values_mut());
        let variants = self.one_of.iter_mut().chain(&mut self.any_of).chain(&mut self.all_of);
        named.chain(variants).chain(self.items.as_deref_mut()).for_each(|node| node.each(visit));
    }
}
