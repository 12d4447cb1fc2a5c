//! Whether a replacement can be made before the original is deleted. Schemas say little about this,
//! so it follows from names. A wrong "yes" fails at the create and a wrong "no" costs downtime;
//! neither loses a resource.

use crate::facts::Facts;
use crate::{Field, PathPattern, ResourceType, Shape};

pub(super) fn unique_name(ty: &ResourceType, facts: &Facts) -> Option<String> {
    if facts.any(|facts| facts.named_by_dns) {
        return None;
    }
    let resource = ty.name.resource().to_lowercase();
    let names_this_type = |field: &&Field| {
        let name = field.cloud_name.to_lowercase();
        let stem =
            name.strip_suffix("name").or_else(|| name.strip_suffix("identifier").filter(|stem| *stem == resource));
        matches!(field.shape, Shape::String(_))
            && !ty.read_only.has_attribute(&field.name)
            && stem.is_some_and(|stem| resource.ends_with(stem))
    };
    let candidates = ty.root().fields.iter().filter(names_this_type);
    let best = candidates.max_by_key(|field| {
        (
            ty.primary_identifier.contains(&PathPattern::attribute(&field.name)),
            ty.create_only.has_attribute(&field.name),
        )
    });
    best.map(|field| field.name.clone())
}

pub(super) fn can_coexist(ty: &ResourceType, facts: &Facts, replacement_strategy: Option<&str>) -> bool {
    if let Some(known) = facts.first(|facts| facts.can_coexist) {
        return known;
    }
    let identifier_will_differ = ty.primary_identifier.iter().filter_map(PathPattern::as_attribute).any(|name| {
        let chosen_by_aws = ty.read_only.has_attribute(name) && !ty.is_singleton_key(name);
        chosen_by_aws || ty.unique_name.as_deref() == Some(name)
    });
    replacement_strategy != Some("delete_then_create") && identifier_will_differ
}

impl ResourceType {
    /// An identifier that is the account or region, so that there is one instance in each.
    fn is_singleton_key(&self, attribute: &str) -> bool {
        ["account_id", "region", "registry_id"].contains(&attribute)
    }
}
