//! The roles that a resource hands to a service, and those that AWS makes for it.

use std::collections::BTreeSet;

use carina_lang::{Fields, Value};
use carina_schema::ResourceType;

use super::foresight::pattern;

/// The services whose linked roles go by other names than their own, by the prefix of their actions.
const OTHER_NAMES: [(&str, &[&str]); 4] = [
    (
        "ec2",
        &[
            "cr-fleet",
            "ec2-instance-connect",
            "ec2fleet",
            "ipam",
            "spot",
            "spotfleet",
            "transitgateway",
            "verified-access",
        ],
    ),
    ("eks", &["eks-fargate", "eks-nodegroup"]),
    ("es", &["opensearchservice"]),
    ("elasticache", &["elasticache-snapshot"]),
];

/// Their first use in an account makes a linked role, although their schemas do not say so.
const UNLISTED: [&str; 4] = [
    "elasticloadbalancing.LoadBalancer",
    "elasticloadbalancingv2.LoadBalancer",
    "ec2.TransitGatewayAttachment",
    "ec2.TransitGatewayVpcAttachment",
];

/// The ARN of each role that the attributes name, as a pattern. A role in a policy is only mentioned.
pub(super) fn named_in(fields: &Fields) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut waiting = Vec::from_iter(fields.iter().map(|(name, value)| (name.as_str(), value)));
    while let Some((name, value)) = waiting.pop() {
        let is_role = name.split('_').any(|word| word == "role" || word == "roles");
        match value {
            _ if !is_role && (name.ends_with("policy") || name.ends_with("policies") || name.ends_with("document")) => {
            }
            Value::List(items) => waiting.extend(items.iter().map(|item| (name, item))),
            Value::Map(fields) => waiting.extend(fields.iter().map(|(name, value)| (name.as_str(), value))),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => {}
            Value::String(_) | Value::Unknown(_) | Value::Secret(_) => match pattern(value) {
                arn if arn.starts_with("arn:") && arn.contains(":role/") => drop(found.insert(arn)),
                bare if is_role && !bare.contains(':') => {
                    found.extend(["", "*/"].map(|path| format!("arn:*:iam::*:role/{path}{bare}")));
                }
                _ => {}
            },
        }
    }
    found
}

pub(super) fn makes_unlisted_linked_role(ty: &ResourceType) -> bool {
    UNLISTED.contains(&ty.name.path())
}

/// Patterns for `iam:AWSServiceName`. Some have a part in front, as `ecs.application-autoscaling.amazonaws.com` does.
pub(super) fn linked_services(ty: &ResourceType, fields: &Fields) -> Vec<String> {
    if let Some(named) = fields.get("aws_service_name").filter(|_| ty.name.path() == "iam.ServiceLinkedRole") {
        return vec![pattern(named)];
    }
    let prefixes = Vec::from_iter(ty.handlers.read.permissions.iter().filter_map(|one| Some(one.split_once(':')?.0)));
    let own = prefixes.iter().find(|prefix| prefix.replace('-', "").eq_ignore_ascii_case(ty.name.service()));
    let commonest = prefixes.iter().max_by_key(|prefix| prefixes.iter().filter(|other| other == prefix).count());
    let service = own.or(commonest).map_or(ty.name.service(), |prefix| prefix).to_ascii_lowercase();
    let others = OTHER_NAMES.iter().filter(|(prefix, _)| *prefix == service).flat_map(|(_, names)| *names);
    let names = [format!("*.{service}"), service.clone()].into_iter().chain(others.map(|name| (*name).to_owned()));
    names.map(|name| format!("{name}.amazonaws.com")).collect()
}
