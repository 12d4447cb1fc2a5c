//! Objects, arrays and the combining keywords.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use super::{policy, scalars};
use crate::facts::{Facts, FieldName, Section};
use crate::source::{ArrayType, JsonType, Node, Source};
use crate::wire::decode;
use crate::{
    Additions, Data, DocumentShape, Field, IntShape, ListShape, MapShape, Pattern, Shape, StringShape, Struct,
    StructId, TypeName, singular, snake,
};

/// A chain of `$ref` and `allOf` longer than this is a loop.
const MAX_INDIRECTIONS: usize = 32;

/// The root struct, then every struct that it reaches.
pub(super) fn lower_structs(ty: &TypeName, source: &Source, facts: &Facts) -> Vec<Struct> {
    let mut lowering = Lowering {
        ty,
        source,
        facts,
        structs: Vec::new(),
        by_definition: HashMap::new(),
        open: Vec::new(),
        policy: None,
    };
    let (root, _) = lowering.resolve(&source.root);
    let variants = lowering.variants(&root);
    lowering.structure(&root, &variants, None, ty.resource(), &format!("aws.{}", ty.path()));
    lowering.structs
}

/// The top-level property that the schema names as its tags.
pub(super) fn tag_property(source: &Source) -> Option<&str> {
    source.tagging.as_ref()?.tag_property.as_deref()?.strip_prefix("/properties/")
}

/// Where a property stands, for the rules that go by name.
pub(super) struct Site<'a> {
    pub ty: &'a TypeName,
    pub facts: &'a Facts,
    pub owner: &'a str,
    /// As AWS spells it.
    pub property: &'a str,
    /// As users do.
    pub name: &'a str,
    /// `aws.s3.Bucket.VersioningConfiguration`
    pub enum_prefix: &'a str,
    /// A top-level read-only property.
    pub is_output: bool,
}

impl Site<'_> {
    /// What a table of the facts has for this property.
    pub fn fact<T>(&self, table: fn(&'static Section) -> &'static BTreeMap<FieldName, T>) -> Option<&'static T> {
        let entry = self.facts.first(|facts| table(facts).iter().find(|(name, _)| name.matches(self.owner, self.name)));
        entry.map(|(_, fact)| fact)
    }

    pub fn is_among(&self, names: fn(&'static Section) -> &'static Vec<FieldName>) -> bool {
        self.facts.all(names).any(|name| name.matches(self.owner, self.name))
    }
}

struct Lowering<'a> {
    ty: &'a TypeName,
    source: &'a Source,
    facts: &'a Facts,
    structs: Vec<Struct>,
    by_definition: HashMap<String, StructId>,
    /// Definitions being lowered since the last struct. Only a struct can contain itself.
    open: Vec<String>,
    policy: Option<StructId>,
}

impl<'a> Lowering<'a> {
    /// Folds `$ref` and `allOf` into the node, and gives the name of the definition that it came from.
    fn resolve<'n>(&self, node: &'n Node) -> (Cow<'n, Node>, Option<String>) {
        let mut node = Cow::Borrowed(node);
        let mut definition = None;
        for _ in 0..MAX_INDIRECTIONS {
            if let Some(reference) = node.reference.clone() {
                let node = node.to_mut();
                node.reference = None;
                if let Some((name, target)) = self.source.target(&reference) {
                    definition = Some(name.to_owned());
                    node.inherit(target);
                    node.reference.clone_from(&target.reference);
                }
            } else if !node.all_of.is_empty() {
                let node = node.to_mut();
                let part = node.all_of.remove(0);
                node.inherit(&part);
                node.reference = part.reference;
            } else {
                break;
            }
        }
        (node, definition)
    }

    /// The alternatives of a node, with those of nested `oneOf`s in their place.
    fn variants(&self, node: &Node) -> Vec<Node> {
        let direct = node.one_of.iter().chain(&node.any_of).map(|variant| self.resolve(variant).0.into_owned());
        let flatten = |variant: Node| {
            let nested = variant.one_of.iter().chain(&variant.any_of).map(|inner| self.resolve(inner).0.into_owned());
            let nested: Vec<Node> = nested.collect();
            if nested.is_empty() || !variant.properties.is_empty() { vec![variant] } else { nested }
        };
        direct.flat_map(flatten).collect()
    }

    fn shape(&mut self, node: &Node, site: &Site) -> Shape {
        let direct = node.reference.as_deref().and_then(|reference| self.source.target(reference));
        if let Some(id) = direct.and_then(|(name, _)| self.by_definition.get(name)) {
            return Shape::Struct(*id);
        }
        let (node, definition) = self.resolve(node);
        if definition.as_ref().is_some_and(|name| self.open.contains(name)) {
            return Shape::Json;
        }
        let depth = self.open.len();
        self.open.extend(definition.clone());
        let shape = self.resolved_shape(&node, definition.as_deref(), site);
        self.open.truncate(depth);
        shape
    }

    fn resolved_shape(&mut self, node: &Node, definition: Option<&str>, site: &Site) -> Shape {
        let variants = self.variants(node);
        let is_object = |node: &Node| node.types().first().is_none_or(|first| *first == JsonType::Object);
        let has_fields = variants.iter().chain([node]).any(|node| !node.properties.is_empty());
        if has_fields && variants.iter().chain([node]).all(is_object) {
            let name = definition.unwrap_or(site.property);
            return Shape::Struct(self.structure(
                node,
                &variants,
                definition,
                name,
                &format!("{}.{name}", site.enum_prefix),
            ));
        }
        let types = node.types();
        match types.first() {
            _ if types.contains(&JsonType::Object) && types.contains(&JsonType::String) => self.document(site, false),
            Some(JsonType::String) if types.contains(&JsonType::Array) => Shape::OneOrMany(Box::new(Shape::string())),
            Some(JsonType::String) if node.values.is_empty() && site.is_among(|facts| &facts.json_text) => {
                self.document(site, true)
            }
            Some(JsonType::String) => scalars::string(node, &variants, definition, site),
            Some(JsonType::Integer) => match site.fact(|facts| &facts.int_enums) {
                Some(allowed) => Shape::Int(IntShape { allowed: allowed.clone(), ..IntShape::default() }),
                None => scalars::integer(node),
            },
            Some(JsonType::Number) => scalars::float(node),
            Some(JsonType::Boolean) => Shape::Bool,
            Some(JsonType::Array) => self.list(node, site),
            Some(JsonType::Object) => self.object(node, definition, site),
            _ if !variants.is_empty() => self.alternatives(&variants, definition, site),
            _ if node.items.is_some() => self.list(node, site),
            _ if !node.pattern_properties.is_empty() => self.object(node, definition, site),
            _ if !node.values.is_empty() => scalars::string(node, &[], definition, site),
            _ => Shape::Json,
        }
    }

    fn alternatives(&mut self, variants: &[Node], definition: Option<&str>, site: &Site) -> Shape {
        let of_type = |wanted: JsonType| variants.iter().filter(move |variant| variant.types() == [wanted]);
        if of_type(JsonType::String).count() == variants.len() {
            return scalars::string(&Node::default(), variants, definition, site);
        }
        // "A list, or an object" is CloudFormation's allowance for an intrinsic function in place of the list.
        if variants.len() == 2
            && of_type(JsonType::Object).all(|object| object.properties.is_empty())
            && let ([array], 1) = (&of_type(JsonType::Array).collect::<Vec<_>>()[..], of_type(JsonType::Object).count())
        {
            return self.list(array, site);
        }
        union(variants.iter().map(|variant| self.shape(variant, site)).collect())
    }

    fn list(&mut self, node: &Node, site: &Site) -> Shape {
        let count = scalars::counts(&node.min_items, &node.max_items);
        let Some(items) = node.items.as_deref() else {
            return Shape::List(ListShape { count, ..ListShape::of(Shape::Json) });
        };
        if self.holds_tags(site) && !site.is_among(|facts| &facts.tag_lists) {
            let (pair, _) = self.resolve(items);
            if let (Some(key), Some(value), 2) =
                (pair.properties.get("Key"), pair.properties.get("Value"), pair.properties.len())
            {
                let rules = |node: &Node| scalars::string_rules(&self.resolve(node).0, &[]);
                return Shape::Map(MapShape {
                    value: Box::new(Shape::String(rules(value))),
                    key: rules(key),
                    count,
                    pairs: true,
                });
            }
        }
        let element = self.shape(items, site);
        let additions = match &element {
            _ if node.array_type != Some(ArrayType::AttributeList) => Additions::None,
            Shape::Struct(id) if self.structs[id.0].field("key").is_some() => Additions::ByKey("key".to_owned()),
            _ => Additions::Any,
        };
        Shape::List(ListShape {
            ordered: node.insertion_order != Some(false) && additions == Additions::None,
            unique: node.unique_items == Some(true),
            count,
            additions,
            ..ListShape::of(element)
        })
    }

    /// An object with no named properties.
    fn object(&mut self, node: &Node, definition: Option<&str>, site: &Site) -> Shape {
        let count = scalars::counts(&node.min_properties, &node.max_properties);
        if let Some(value) = node.pattern_properties.values().next() {
            let patterns: Vec<&str> = node.pattern_properties.keys().map(String::as_str).collect();
            let key = StringShape {
                pattern: node.is_closed().then(|| Pattern::new(&patterns.join("|"))),
                ..StringShape::default()
            };
            let property = definition.unwrap_or("Value");
            let value = self.shape(value, &Site { property, name: &snake(property), is_output: false, ..*site });
            Shape::Map(MapShape { value: Box::new(value), key, count, pairs: false })
        } else if self.holds_tags(site) {
            Shape::Map(MapShape { value: Box::new(Shape::string()), key: StringShape::default(), count, pairs: false })
        } else if node.is_closed() && !policy::is_policy(site) {
            Shape::Struct(self.structure(node, &[], definition, definition.unwrap_or(site.property), site.enum_prefix))
        } else {
            self.document(site, false)
        }
    }

    fn holds_tags(&self, site: &Site) -> bool {
        site.property == "Tags" || tag_property(self.source) == Some(site.property)
    }

    fn document(&mut self, site: &Site, sent_as_text: bool) -> Shape {
        let content = if policy::is_policy(site) {
            Shape::Struct(*self.policy.get_or_insert_with(|| policy::add_structs(&mut self.structs)))
        } else {
            Shape::Json
        };
        Shape::Document(DocumentShape { content: Box::new(content), sent_as_text })
    }

    /// One struct with the fields of the node and of all its variants.
    fn structure(
        &mut self,
        node: &Node,
        variants: &[Node],
        definition: Option<&str>,
        name: &str,
        enum_prefix: &str,
    ) -> StructId {
        if let Some(id) = definition.and_then(|name| self.by_definition.get(name)) {
            return *id;
        }
        let id = StructId(self.structs.len());
        self.structs.push(Struct::default());
        self.by_definition.extend(definition.map(|name| (name.to_owned(), id)));
        let open = std::mem::take(&mut self.open);

        let mut properties: BTreeMap<&String, Vec<&Node>> =
            node.properties.iter().map(|(name, node)| (name, vec![node])).collect();
        for (name, property) in variants.iter().flat_map(|variant| &variant.properties) {
            if !node.properties.contains_key(name) {
                properties.entry(name).or_default().push(property);
            }
        }
        let mut fields = Vec::new();
        for (property, nodes) in properties {
            let is_output = id.0 == 0 && self.source.read_only_properties.contains(&format!("/properties/{property}"));
            let renamed = self.facts.first(|facts| facts.renamed.get(property).cloned());
            let users_name = renamed.unwrap_or_else(|| snake(property));
            let site = Site {
                ty: self.ty,
                facts: self.facts,
                owner: name,
                property,
                name: &users_name,
                enum_prefix,
                is_output,
            };
            let in_every_variant =
                !variants.is_empty() && variants.iter().all(|variant| variant.required.contains(property));
            fields.push(self.field(&nodes, &site, node.required.contains(property) || in_every_variant));
        }
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let exactly_one_of = exactly_one_of(node, variants, &fields).into_iter().collect();
        let needs_a_field = scalars::counts(&node.min_properties, &None).min.is_some()
            || !variants.is_empty() && variants.iter().all(|variant| !variant.required.is_empty());

        self.open = open;
        self.structs[id.0] = Struct { name: name.to_owned(), fields, exactly_one_of, needs_a_field, is_policy: false };
        id
    }

    /// `nodes` has more than one member when several variants have the property.
    fn field(&mut self, nodes: &[&Node], site: &Site, required: bool) -> Field {
        let shape = union(nodes.iter().map(|node| self.shape(node, site)).collect());
        let node = nodes[0];
        let target =
            node.reference.as_deref().and_then(|reference| self.source.target(reference)).map(|(_, target)| target);
        let default = node.default.as_ref().or(target.and_then(|target| target.default.as_ref()));
        let default =
            default.and_then(|json| decode(&self.structs, &shape, json)).filter(|data| is_in_range(&shape, data));
        let takes_blocks = match &shape {
            Shape::List(list) => matches!(*list.element, Shape::Struct(_)),
            Shape::Map(map) => map.pairs,
            _ => false,
        };
        Field {
            block_name: takes_blocks.then(|| singular(site.name)),
            required: required && default.is_none(),
            default_is_sent: required && default.is_some(),
            default,
            deprecated: node.deprecated,
            description: node.description.clone().or_else(|| target?.description.clone()),
            ..Field::new(site.name, site.property, shape)
        }
    }
}

/// Some schemas give a port the default 0 and the minimum 1.
fn is_in_range(shape: &Shape, default: &Data) -> bool {
    match (shape, default) {
        (Shape::Int(rules), Data::Int(value)) => rules.check(*value).is_empty(),
        (Shape::Float(rules), Data::Int(value)) => rules.check(*value as f64).is_empty(),
        (Shape::Float(rules), Data::Float(value)) => rules.check(*value).is_empty(),
        _ => true,
    }
}

/// The group that a `oneOf` states by requiring one property, and another each time, in each variant.
fn exactly_one_of(node: &Node, variants: &[Node], fields: &[Field]) -> Option<Vec<String>> {
    let sole = |variant: &Node| match variant.required.as_slice() {
        [property] => fields.iter().find(|field| field.cloud_name == *property).map(|field| field.name.clone()),
        _ => None,
    };
    let mut group: Vec<String> = variants.iter().map(sole).collect::<Option<_>>()?;
    group.sort();
    group.dedup();
    (group.len() > 1 && group.len() == variants.len() && node.any_of.is_empty()).then_some(group)
}

fn union(shapes: Vec<Shape>) -> Shape {
    let mut members: Vec<Shape> = Vec::new();
    for shape in shapes.into_iter().flat_map(|shape| if let Shape::Union(inner) = shape { inner } else { vec![shape] })
    {
        match (members.last_mut(), shape) {
            (Some(Shape::Enum(merged)), Shape::Enum(next)) => {
                let new: Vec<_> = next.values.into_iter().filter(|value| !merged.values.contains(value)).collect();
                merged.values.extend(new);
            }
            (Some(last), next) if *last == next => {}
            (_, next) => members.push(next),
        }
    }
    match members.len() {
        1 => members.remove(0),
        _ if members.iter().any(|member| matches!(member, Shape::Json | Shape::Document(_))) => Shape::Json,
        _ => Shape::Union(members),
    }
}
