//! Whether a replacement can be made before the original is deleted. Schemas say little about this,
//! so it follows from names. A wrong "yes" fails at the create and a wrong "no" costs downtime;
//! neither loses a resource.

use crate::{Field, PathPattern, ResourceType, Shape};

/// Types that hold something exclusive: an address range, a port, a place in a table.
const EXCLUSIVE_ENDINGS: [&str; 9] =
    ["Attachment", "Association", "Route", "Subnet", "Ingress", "Egress", "CidrBlock", "Membership", "Assignment"];

const EXCLUSIVE_TYPES: [&str; 13] = [
    "ec2.EgressOnlyInternetGateway",
    "ec2.FlowLog",
    "ec2.Ipam",
    "ec2.NatGateway",
    "ec2.VpcEndpoint",
    "ec2.VpcPeeringConnection",
    "efs.MountTarget",
    "elasticloadbalancingv2.Listener",
    "elasticloadbalancingv2.ListenerRule",
    "iam.OidcProvider",
    "organizations.Account",
    "organizations.Organization",
    "route53.RecordSet",
];

/// Their `name` is a DNS name, so that a temporary one would be another thing altogether.
const NAMED_BY_DNS: [&str; 2] = ["route53.HostedZone", "route53.RecordSet"];

pub(super) fn unique_name(ty: &ResourceType) -> Option<String> {
    if NAMED_BY_DNS.contains(&ty.name.path()) {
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

pub(super) fn can_coexist(ty: &ResourceType, replacement_strategy: Option<&str>) -> bool {
    let path = ty.name.path();
    if path == "ec2.TransitGatewayAttachment" {
        return true;
    }
    let exclusive = replacement_strategy == Some("delete_then_create")
        || EXCLUSIVE_TYPES.contains(&path)
        || EXCLUSIVE_ENDINGS.iter().any(|ending| path.ends_with(ending));
    let identifier_will_differ = ty.primary_identifier.iter().filter_map(PathPattern::as_attribute).any(|name| {
        let chosen_by_aws = ty.read_only.has_attribute(name) && !ty.is_singleton_key(name);
        chosen_by_aws || ty.unique_name.as_deref() == Some(name)
    });
    !exclusive && identifier_will_differ
}

impl ResourceType {
    /// An identifier that is the account or region, so that there is one instance in each.
    fn is_singleton_key(&self, attribute: &str) -> bool {
        ["account_id", "region", "registry_id"].contains(&attribute)
    }
}
