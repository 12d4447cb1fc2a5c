//! Names what has no `let` by a hash of its values, as Carina does.

use std::collections::BTreeMap;
use std::hash::Hasher;

use carina_schema::{ResourceType, Shape, StructId, snake};
use siphasher::sip::SipHasher13;

use crate::ops::Operation;
use crate::term::{Field, Kind, Source, Term};

/// Carina's hashes give like things one name: a SimHash does so by design, and 32 bits do by chance.
pub(crate) struct HashedName {
    /// Carina's.
    pub usual: String,
    /// For when another has the usual one too. Any difference in what is hashed changes it.
    pub exact: String,
}

impl HashedName {
    fn of_features(stem: &str, mut features: Vec<u64>) -> Self {
        features.sort_unstable();
        let mut exact = SipHasher13::new();
        features.iter().for_each(|feature| exact.write(&feature.to_le_bytes()));
        Self { usual: format!("{stem}_{:016x}", sim_hash(&features)), exact: format!("{stem}_{:016x}", exact.finish()) }
    }
}

/// `attributes` is a map in the type's shape, and `region` that of the kind's first provider.
pub(crate) fn resource_name(
    schema: &ResourceType,
    attributes: &Term,
    prefixes: &BTreeMap<String, String>,
    region: Option<&Term>,
) -> HashedName {
    let renderer = Renderer { schema: Some(schema) };
    let root = Shape::Struct(StructId::ROOT);
    let region = region.map(|region| ("region", renderer.text(region, &Shape::Json)));
    let prefixes = prefixes.iter().map(|(name, prefix)| (name.as_str(), format!("Prefix({prefix:?})")));
    let fields: &[Field] = if let Kind::Map(fields) = &attributes.kind { fields } else { &[] };
    let is_fixed = |name: &str| {
        schema.create_only.cursor().field(name).is_touched() || schema.identifying.iter().any(|other| other == name)
    };

    let written = fields.iter().filter(|field| is_fixed(&field.key));
    let written = written.map(|field| (&*field.key, renderer.text(&field.value, renderer.inside(&root, &field.key))));
    let fixed: BTreeMap<&str, String> = written.chain(prefixes.clone().filter(|(name, _)| is_fixed(name))).collect();
    let stem = format!("{}_{}_{}", schema.name.provider(), schema.name.service(), snake(schema.name.resource()));
    if fixed.is_empty() {
        let mut features: Vec<u64> =
            region.into_iter().chain(prefixes).map(|(name, text)| feature(name, &text)).collect();
        fields.iter().for_each(|field| {
            renderer.flatten(&field.key, &field.value, renderer.inside(&root, &field.key), &mut features)
        });
        HashedName::of_features(&stem, features)
    } else {
        let texts: Vec<(&str, String)> = region.into_iter().chain(fixed).collect();
        let hash = hash(texts.iter().flat_map(|(name, text)| [*name, text.as_str()]));
        HashedName { usual: format!("{stem}_{:08x}", hash as u32), exact: format!("{stem}_{hash:016x}") }
    }
}

pub(crate) fn instance_name(alias: &str, arguments: &[(&str, Term)]) -> HashedName {
    let mut features = vec![feature("_module", alias)];
    for (name, value) in arguments {
        Renderer { schema: None }.flatten(name, value, &Shape::Json, &mut features);
    }
    HashedName::of_features(alias, features)
}

fn hash<'a>(texts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = SipHasher13::new();
    for text in texts {
        hasher.write(text.as_bytes());
        hasher.write(&[0xff]);
    }
    hasher.finish()
}

fn feature(path: &str, text: &str) -> u64 {
    hash([format!("{path}={text}").as_str()])
}

fn sim_hash(features: &[u64]) -> u64 {
    let is_common = |bit: &u32| 2 * features.iter().filter(|feature| *feature >> bit & 1 == 1).count() > features.len();
    (0..u64::BITS).filter(is_common).map(|bit| 1 << bit).sum()
}

struct Renderer<'a> {
    schema: Option<&'a ResourceType>,
}

impl<'a> Renderer<'a> {
    fn flatten(&self, path: &str, value: &Term, shape: &'a Shape, features: &mut Vec<u64>) {
        // Each leaf is hashed with its whole path, so a vast key above many leaves would take very long.
        let may_descend = path.len() <= crate::limits::KEY_BYTES;
        match &value.kind {
            Kind::Map(fields) if may_descend && !fields.is_empty() => fields.iter().for_each(|field| {
                self.flatten(&format!("{path}.{}", field.key), &field.value, self.inside(shape, &field.key), features);
            }),
            Kind::List(items) if may_descend && !items.is_empty() && string_list(value, shape).is_none() => {
                for (index, item) in items.iter().enumerate() {
                    self.flatten(&format!("{path}[{index}]"), item, element(shape), features);
                }
            }
            Kind::Absent => {}
            _ => features.push(feature(path, &self.text(value, shape))),
        }
    }

    fn inside(&self, shape: &'a Shape, key: &str) -> &'a Shape {
        let found = match shape {
            Shape::Struct(id) => {
                self.schema.and_then(|schema| schema.structure(*id).field(key)).map(|field| &field.shape)
            }
            Shape::Map(map) => Some(&*map.value),
            Shape::Document(document) => Some(self.inside(&document.content, key)),
            Shape::Union(members) => {
                members.iter().map(|member| self.inside(member, key)).find(|shape| **shape != Shape::Json)
            }
            _ => None,
        };
        found.unwrap_or(&Shape::Json)
    }

    fn text(&self, value: &Term, shape: &'a Shape) -> String {
        if let Some(strings) = string_list(value, shape) {
            return format!("StringList({strings:?})");
        }
        match &value.kind {
            Kind::Bool(value) => format!("Bool({value})"),
            Kind::Int(value) => format!("Int({value})"),
            Kind::Float(value) => format!("Float({value:?})"),
            Kind::Duration(seconds) => format!("Duration({seconds})"),
            Kind::String(text) => format!("String({text:?})"),
            Kind::Enum(text) => format!("EnumApiValue({text:?})"),
            Kind::Word(word) => format!("EnumIdentifier({word:?})"),
            Kind::Handle(name, _) => format!("BindingRef({name})"),
            Kind::List(items) => format!("List([{}])", self.texts(items, element(shape))),
            Kind::Map(fields) => {
                let entry = |field: &Field| {
                    format!("{:?}: {}", field.key, self.text(&field.value, self.inside(shape, &field.key)))
                };
                format!("Map({{{}}})", fields.iter().map(entry).collect::<Vec<_>>().join(", "))
            }
            // A name is public, and this hash is quick enough to guess a password by.
            Kind::Secret(_) => "Secret()".to_owned(),
            Kind::Pending(pending) => self.pending(&pending.source),
            Kind::Unknown(unknown) => format!("Unknown({:?})", unknown.parts()),
            Kind::Closure(_) | Kind::Absent | Kind::Invalid => String::new(),
        }
    }

    fn texts(&self, values: &[Term], shape: &'a Shape) -> String {
        values.iter().map(|value| self.text(value, shape)).collect::<Vec<_>>().join(", ")
    }

    fn pending(&self, source: &Source) -> String {
        let Source::Operation(operation, operands) = source else {
            return format!("ResourceRef({})", source.text().unwrap_or_default());
        };
        let function = match operation {
            Operation::Interpolate => {
                let piece = |piece: &Term| match &piece.kind {
                    Kind::String(text) => format!("Literal({text:?})"),
                    _ => format!("Expr({})", self.text(piece, &Shape::Json)),
                };
                return format!("Interpolation([{}])", operands.iter().map(piece).collect::<Vec<_>>().join(", "));
            }
            Operation::Fallback | Operation::Pairs | Operation::Compact => {
                return self.text(&operands[0], &Shape::Json);
            }
            Operation::MergeTags => return self.text(&operands[1], &Shape::Json),
            Operation::Call(builtin) => builtin.name().to_owned(),
            Operation::Operator(operator) => operator.symbol().to_owned(),
            Operation::Each { .. } => "for".to_owned(),
            Operation::Choose => "if".to_owned(),
            Operation::ContentType { .. } => "content_type".to_owned(),
            Operation::ContentDigest => "digest".to_owned(),
            Operation::Index => "index".to_owned(),
            Operation::Step(step) => format!("{step:?}"),
        };
        format!("FunctionCall({function}({}))", self.texts(operands, &Shape::Json))
    }
}

fn element(shape: &Shape) -> &Shape {
    if let Shape::List(list) = shape { &list.element } else { &Shape::Json }
}

fn string_list<'a>(value: &'a Term, shape: &Shape) -> Option<Vec<&'a str>> {
    match (&value.kind, shape) {
        (Kind::String(text), Shape::OneOrMany(_)) => Some(vec![text]),
        (Kind::List(items), Shape::OneOrMany(_)) => items.iter().map(|item| item.text().map(|text| &**text)).collect(),
        _ => None,
    }
}
