//! The elements that AWS adds to lists.

use std::hash::{DefaultHasher, Hash, Hasher};

use carina_schema::{ListShape, ResourceType, Shape};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::respell::Site;
use crate::{sample, validate};

/// Structs can require themselves.
const MAX_DEPTH: usize = 4;

/// A list of settings, which is read with each setting that was not written.
struct AttributeList {
    type_path: &'static str,
    property: &'static str,
    defaults: &'static [(&'static str, &'static str)],
}

const ATTRIBUTE_LISTS: [AttributeList; 3] = [
    AttributeList {
        type_path: "elasticloadbalancingv2.LoadBalancer",
        property: "LoadBalancerAttributes",
        defaults: &[
            ("access_logs.s3.enabled", "false"),
            ("access_logs.s3.prefix", ""),
            ("deletion_protection.enabled", "false"),
            ("idle_timeout.timeout_seconds", "60"),
            ("load_balancing.cross_zone.enabled", "true"),
            ("routing.http2.enabled", "true"),
        ],
    },
    AttributeList {
        type_path: "elasticloadbalancingv2.TargetGroup",
        property: "TargetGroupAttributes",
        defaults: &[
            ("deregistration_delay.timeout_seconds", "300"),
            ("load_balancing.algorithm.type", "round_robin"),
            ("slow_start.duration_seconds", "0"),
            ("stickiness.enabled", "false"),
        ],
    },
    AttributeList {
        type_path: "elasticloadbalancingv2.Listener",
        property: "ListenerAttributes",
        defaults: &[("routing.http.response.server.enabled", "true")],
    },
];

pub(crate) fn add_attribute_lists(ty: &ResourceType, properties: &mut Json) {
    let (Some(list), Json::Object(object)) = (attribute_list(ty), properties) else { return };
    let Json::Array(items) = object.entry(list.property).or_insert_with(|| json!([])) else { return };
    for (key, value) in list.defaults {
        if !items.iter().any(|item| item["Key"] == *key) {
            items.push(json!({"Key": key, "Value": value}));
        }
    }
}

fn attribute_list(ty: &ResourceType) -> Option<&'static AttributeList> {
    ATTRIBUTE_LISTS.iter().find(|list| list.type_path == ty.name.path())
}

/// The element that any other list gains. It holds made-up text, so that it is never one that somebody wrote.
pub(crate) fn element_for(ty: &ResourceType, list: &ListShape, site: Site) -> Option<Json> {
    let property = ty.attribute(site.name).map(|field| field.cloud_name.as_str());
    if attribute_list(ty).is_some_and(|list| Some(list.property) == property) {
        return None;
    }
    let mut seed = DefaultHasher::new();
    (&ty.cloud_name, site.name).hash(&mut seed);
    let mut maker = Maker { ty, rng: Rng::with_seed(seed.finish()), has_text: false };
    let element = maker.value(&list.element, site.element(), 0)?;
    (maker.has_text && validate::fits(ty, &list.element, &element)).then_some(element)
}

/// Whether `value` has all of `part`. An added element that is sent back gains defaults and read-only values.
pub(crate) fn includes(value: &Json, part: &Json) -> bool {
    match (value, part) {
        (Json::Object(value), Json::Object(part)) => {
            part.iter().all(|(name, part)| value.get(name).is_some_and(|value| includes(value, part)))
        }
        (Json::Array(items), Json::Array(parts)) => {
            parts.iter().all(|part| items.iter().any(|item| includes(item, part)))
        }
        _ => value == part,
    }
}

struct Maker<'a> {
    ty: &'a ResourceType,
    rng: Rng,
    has_text: bool,
}

impl<'a> Maker<'a> {
    fn value(&mut self, shape: &Shape, site: Site<'a>, depth: usize) -> Option<Json> {
        Some(match shape {
            _ if depth > MAX_DEPTH || site.write_only.is_covered() || site.read_only.is_covered() => return None,
            Shape::String(rules) => {
                let preferred = format!("added{}", sample::letters(6, &mut self.rng));
                let text = sample::string(rules, &preferred, &mut self.rng)?;
                // A pattern may allow only a few words, which a user could well have written.
                self.has_text |= text == preferred || rules.kind.is_some_and(|kind| kind.id_prefix().is_some());
                json!(text)
            }
            Shape::Enum(values) => json!(values.values.first()?.api),
            Shape::Int(rules) => json!(sample::int(rules, 1)),
            Shape::Bool => json!(false),
            Shape::List(list) => json!([self.value(&list.element, site.element(), depth + 1)?]),
            Shape::Struct(id) => {
                let mut object = json!({});
                let fields = &self.ty.structure(*id).fields;
                for field in fields.iter().filter(|field| field.required || field.default_is_sent) {
                    object[&field.cloud_name] = self.value(&field.shape, site.field(field), depth + 1)?;
                }
                for field in fields.iter().filter(|field| !field.required && matches!(field.shape, Shape::String(_))) {
                    if !self.has_text
                        && let Some(text) = self.value(&field.shape, site.field(field), depth + 1)
                    {
                        object[&field.cloud_name] = text;
                    }
                }
                object
            }
            _ => return None,
        })
    }
}
