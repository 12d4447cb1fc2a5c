//! The texts by which an object is known: Cloud Control's identifier, and the IDs, ARNs and names that people use.

use crate::facts::Facts;
use crate::{Attributes, Data, PathPattern, ResourceType, Shape, partition_of, snake};

/// A shorter ID, such as the version `1`, is also other things' ID.
const SHORTEST_ID: usize = 6;
/// Outputs with these endings belong to one object, whatever stands before the ending.
const OWN_ENDINGS: [&str; 9] = [
    "url",
    "uri",
    "dns_name",
    "domain_name",
    "endpoint",
    "stream_arn",
    "root_resource_id",
    "default_security_group",
    "default_network_acl",
];

/// A value by which other resources name an object.
#[derive(Clone, Copy, Debug)]
pub struct Handle<'a> {
    pub attribute: &'a str,
    pub value: &'a str,
    pub kind: HandleKind,
}

/// The surest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HandleKind {
    /// A person chose it, so an object of another type may well have it too.
    Name,
    /// AWS chose it, perhaps for what this object is a part of.
    Output,
    /// The object's own ID or ARN.
    Own,
}

impl ResourceType {
    /// The parts of an identifier, by attribute. Empty if it has too few.
    pub fn attributes_in(&self, identifier: &str) -> Attributes {
        let parts: Vec<&str> = identifier.splitn(self.primary_identifier.len(), '|').collect();
        let named = self.primary_identifier.iter().zip(&parts).filter(|_| parts.len() == self.primary_identifier.len());
        named.filter_map(|(path, part)| Some((path.as_attribute()?.to_owned(), Data::from(*part)))).collect()
    }

    /// A sentence that says what its identifiers look like.
    pub fn identifier_form(&self) -> String {
        let parts = Vec::from_iter(self.primary_identifier.iter().map(PathPattern::to_string));
        let start = format!("the id of {} is its `{}`", self.name, parts.join("` and `"));
        let [only] = &parts[..] else { return format!("{start}, as in `{}`", parts.join("|").to_uppercase()) };
        let kind = match self.attribute(only).map(|field| &field.shape) {
            Some(Shape::String(rules)) => rules.kind,
            _ => None,
        };
        match (self.identifier_template(), kind) {
            (Some(template), _) => {
                let example = template
                    .replace("{partition}", "aws")
                    .replace("{url_suffix}", "amazonaws.com")
                    .replace("{region}", "REGION");
                format!("{start}, as in `{}`", example.replace("{account}", "ACCOUNT").replace("{name}", "NAME"))
            }
            (None, Some(kind)) => format!("{start}: {}", kind.expectation()),
            (None, None) => start,
        }
    }

    /// The identifiers that `given` may stand for in this region and account, if it is an ARN or a name. An ARN does not
    /// say where its last part begins, so what such an identifier reads must pass [`ResourceType::is_meant_by`].
    pub fn identifiers_meant_by(&self, given: &str, region: &str, account: &str) -> Vec<String> {
        if self.primary_identifier.len() != 1 || is_arn_of_elsewhere(given, region, account, self.is_global()) {
            return Vec::new();
        }
        let names = match arn_parts(given) {
            Some([.., resource]) => names_in(resource),
            None if given.contains(':') => Vec::new(),
            None => vec![given],
        };
        let identifier = |name: &str| match self.identifier_template() {
            Some(template) => template
                .replace("{partition}", partition_of(region))
                .replace("{url_suffix}", crate::url_suffix_of(region))
                .replace("{region}", region)
                .replace("{account}", account)
                .replace("{name}", name),
            None => name.to_owned(),
        };
        let mut identifiers = Vec::from_iter(names.into_iter().map(identifier).filter(|other| other != given));
        identifiers.dedup();
        identifiers
    }

    /// Whether the object that one of [`ResourceType::identifiers_meant_by`] has read is the one that `given` means. The
    /// ARN of the user `web` does not mean the role `web`.
    pub fn is_meant_by(&self, given: &str, object: &Attributes) -> bool {
        let mut arns = self.handles(object).into_iter().filter(|handle| arn_parts(handle.value).is_some()).peekable();
        match arn_parts(given) {
            None => true,
            Some(_) if arns.peek().is_some() => arns.any(|arn| is_same_arn(arn.value, given)),
            Some([_, service, ..]) => self.is_identified_by_aws() || service == self.name.service(),
        }
    }

    /// Whether `given` is one of the object's IDs, ARNs or names.
    pub fn is_called(&self, given: &str, object: &Attributes) -> bool {
        let is_it = |handle: &Handle| handle.kind != HandleKind::Output && is_same_arn(handle.value, given);
        self.handles(object).iter().any(is_it) || self.label_of(object) == Some(given)
    }

    /// What a person calls the object: its `Name` tag, or else its name.
    pub fn label_of<'a>(&self, object: &'a Attributes) -> Option<&'a str> {
        let own = format!("{}_name", snake(self.name.resource()));
        let names = self.unique_name.as_deref().into_iter().chain(["name", &own, "family"]);
        let name = names.into_iter().find_map(|name| object.get(name)?.as_str());
        self.tag_of(object, "Name").or(name).filter(|label| !label.is_empty())
    }

    /// The value of a tag, whether the type has a map of tags or a list.
    pub fn tag_of<'a>(&self, object: &'a Attributes, key: &str) -> Option<&'a str> {
        let mut holders = object.iter().filter(|(name, _)| self.holds_tags(name));
        holders.find_map(|(_, tags)| match tags {
            Data::List(pairs) => {
                let mut pairs = pairs.iter().filter_map(Data::as_map);
                pairs.find(|pair| pair.get("key").and_then(Data::as_str) == Some(key))?.get("value")?.as_str()
            }
            tags => tags.as_map()?.get(key)?.as_str(),
        })
    }

    pub fn holds_tags(&self, attribute: &str) -> bool {
        self.tags.as_deref() == Some(attribute) || attribute == "tags" || attribute.ends_with("_tags")
    }

    pub fn handles<'a>(&self, object: &'a Attributes) -> Vec<Handle<'a>> {
        let handle = |(attribute, value): (&'a String, &'a Data)| {
            let (value, kind) = (value.as_str()?, self.handle_kind(attribute)?);
            let shortest = if kind == HandleKind::Name { 1 } else { SHORTEST_ID };
            (value.len() >= shortest).then_some(Handle { attribute, value, kind })
        };
        object.iter().filter_map(handle).collect()
    }

    fn handle_kind(&self, attribute: &str) -> Option<HandleKind> {
        let identifies = self.primary_identifier.iter().any(|part| part.as_attribute() == Some(attribute));
        if !self.read_only.has_attribute(attribute) {
            let is_name =
                attribute == "name" || self.stem_of(attribute, "_name") || self.stem_of(attribute, "_identifier");
            return (is_name && (identifies || self.unique_name.as_deref() == Some(attribute)))
                .then_some(HandleKind::Name);
        }
        let is_id = |ending: &str| attribute == &ending[1..] || self.stem_of(attribute, ending);
        let is_borrowed = attribute.ends_with("account_id") && self.name.resource() != "Account";
        if is_id("_id") || is_id("_arn") {
            Some(HandleKind::Own)
        } else if identifies && !is_borrowed && (attribute.ends_with("_id") || attribute.ends_with("_arn"))
            || OWN_ENDINGS.iter().any(|ending| attribute.ends_with(ending))
        {
            Some(HandleKind::Output)
        } else {
            (attribute == "name").then_some(HandleKind::Name)
        }
    }

    /// Whether the attribute is this type's own name, or the end of that, and then `ending`: `group_id` of a security group.
    fn stem_of(&self, attribute: &str, ending: &str) -> bool {
        let noun = snake(self.name.resource());
        attribute.strip_suffix(ending).is_some_and(|stem| ends_with_words(&noun, stem) || ends_with_words(stem, &noun))
    }

    /// Whether a field of `user`, by its name, is for the name of an object of this type.
    pub fn is_named_in(&self, user: &ResourceType, field: &str) -> bool {
        let field = field.strip_suffix('s').unwrap_or(field);
        let stem =
            ["_name", "_identifier", "_id"].iter().find_map(|ending| field.strip_suffix(ending)).unwrap_or(field);
        let noun = snake(self.name.resource());
        // `group_name` is a security group's own name, and no log group's.
        let is_users_own = user.unique_name.as_deref() == Some(field) && user.stem_of(field, "_name");
        let is_near = self.name.service() == user.name.service() && ends_with_words(&noun, stem);
        !is_users_own && (ends_with_words(stem, &noun) || is_near)
    }

    fn identifier_template(&self) -> Option<&'static str> {
        Facts::of(&self.name).first(|facts| facts.identifier_from_name.as_deref())
    }
}

/// Whether `text` is an ARN that names another account, or another region than that of a regional object.
pub fn is_arn_of_elsewhere(text: &str, region: &str, account: &str, is_global: bool) -> bool {
    let differs = |its: &str, ours: &str| !its.is_empty() && its != ours;
    arn_parts(text).is_some_and(|[_, _, its_region, its_account, _]| {
        differs(its_region, region) && !is_global || differs(its_account, account)
    })
}

pub(crate) fn ends_with_words(text: &str, words: &str) -> bool {
    text.strip_suffix(words).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
}

/// The partition, the service, the region, the account and the resource.
fn arn_parts(text: &str) -> Option<[&str; 5]> {
    Vec::from_iter(text.strip_prefix("arn:")?.splitn(5, ':')).try_into().ok()
}

/// A log group's ARN is written with and without `:*`.
fn is_same_arn(one: &str, other: &str) -> bool {
    one.trim_end_matches(":*") == other.trim_end_matches(":*")
}

/// `role/team/web` may end in the name `web` or `team/web`. A parameter's name keeps its first slash.
fn names_in(resource: &str) -> Vec<&str> {
    let resource = resource.trim_end_matches(":*");
    let Some(first) = resource.find([':', '/']) else { return vec![resource] };
    let last = resource.rsplit([':', '/']).next().unwrap_or(resource);
    let mut names = vec![&resource[first + 1..], last];
    if resource.starts_with("parameter/") {
        names.push(&resource[first..]);
    } else if resource.starts_with("alias/") {
        names.insert(0, resource);
    }
    names.retain(|name| !name.is_empty());
    names
}
