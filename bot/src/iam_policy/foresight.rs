//! What a stack's values will be, as far as its files and those of its upstreams tell. No state is read, so a policy can be
//! written before the first apply. What only AWS will know stays a hole.

use std::collections::BTreeMap;
use std::path::PathBuf;

use carina_lang::{
    Config, Facts, Fields, Node, Part, ProviderConfig, Reason, Resource, ResourceId, Step, Unknown, Upstream,
    UpstreamId, Value,
};

/// Remembers each upstream's exports.
#[derive(Default)]
pub struct Foresight {
    exports: BTreeMap<PathBuf, Option<Fields>>,
}

pub(super) struct Known {
    resources: Vec<Fields>,
    upstreams: Vec<Option<Fields>>,
}

impl Foresight {
    pub(super) fn of(&mut self, config: &Config) -> Known {
        let upstreams = config.upstreams.iter().map(|upstream| self.exports_of(config, upstream)).collect();
        let mut known = Known { resources: vec![Fields::new(); config.resources.len()], upstreams };
        for node in &config.order {
            if let Node::Resource(ResourceId(position)) = *node {
                known.resources[position] = known.foresee(&config.resources[position]);
            }
        }
        known
    }

    fn exports_of(&mut self, reader: &Config, upstream: &Upstream) -> Option<Fields> {
        if !upstream.is_named_by_state && !self.exports.contains_key(&upstream.dir) {
            // Stacks that read each other end here.
            self.exports.insert(upstream.dir.clone(), None);
            let config = carina_lang::load(&reader.loader, &upstream.dir).ok()?;
            let known = self.of(&config);
            let exports = config
                .exports
                .iter()
                .filter_map(|one| Some((one.name.clone(), as_patterns(one.value.resolve(&known).ok()?))));
            self.exports.insert(upstream.dir.clone(), Some(exports.collect()));
        }
        self.exports.get(&upstream.dir).filter(|_| !upstream.is_named_by_state)?.clone()
    }
}

impl Known {
    pub fn resource(&self, position: usize) -> &Fields {
        &self.resources[position]
    }

    /// `None` if the provider's settings cannot be told.
    pub fn assumed_role(&self, provider: &ProviderConfig) -> Option<Option<String>> {
        Some(provider.resolve(self).ok()?.assume_role.map(|role| role.role_arn))
    }

    fn foresee(&self, resource: &Resource) -> Fields {
        let written =
            resource.attributes.iter().filter_map(|(name, one)| Some((name.clone(), one.value.resolve(self).ok()?)));
        let mut fields = Fields::from_iter(written);
        for (name, prefix) in &resource.prefixes {
            fields.insert(name.clone(), Value::Unknown(Unknown::after(prefix, Reason::GeneratedName)));
        }
        let text = |name: &str, otherwise: &str| fields.get(name).map_or_else(|| otherwise.to_owned(), pattern);
        let (name, arn) = match resource.address.ty.path() {
            "iam.Role" => ("arn", format!("arn:*:iam::*:role{}{}", text("path", "/"), text("role_name", "*"))),
            "secretsmanager.Secret" => ("id", secret_arn(&text("name", "*"))),
            _ => return fields,
        };
        fields.entry(name.to_owned()).or_insert_with(|| with_holes(&arn));
        fields
    }
}

impl Facts for Known {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let written = match path {
            [Step::Key(name), rest @ ..] => self.resources[resource.0].get(name).and_then(|value| value.at(rest)),
            _ => None,
        };
        written.or_else(|| Some(with_holes("*")))
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.upstreams[upstream.0].as_ref()
    }
}

/// A text as an IAM pattern, with `*` for what is not known. A secret is never written out.
pub(super) fn pattern(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Unknown(unknown) => {
            unknown.parts().iter().map(|part| if let Part::Text(text) = part { text } else { "*" }).collect()
        }
        _ => "*".to_owned(),
    }
}

/// A reader would see an Unknown in an export as wholly unknown, and lose the name in a role's ARN.
fn as_patterns(value: Value) -> Value {
    match value {
        Value::Unknown(_) if pattern(&value) != "*" => Value::String(pattern(&value)),
        Value::List(items) => Value::List(items.into_iter().map(as_patterns).collect()),
        Value::Map(fields) => Value::Map(fields.into_iter().map(|(name, value)| (name, as_patterns(value))).collect()),
        other => other,
    }
}

fn with_holes(pattern: &str) -> Value {
    let pieces = pattern.split('*').flat_map(|text| [Part::Hole(Reason::GeneratedName), Part::Text(text.to_owned())]);
    Value::Unknown(Unknown::from_parts(pieces.skip(1).filter(|part| *part != Part::Text(String::new())).collect()))
}

/// Secrets Manager adds six characters to a name. An ARN may be written with them or without.
pub(super) fn secret_arn(name: &str) -> String {
    if name.starts_with("arn:") { name.to_owned() } else { format!("arn:*:secretsmanager:*:*:secret:{name}-??????") }
}
