//! What ties a resource to others: the names that it holds, and the IDs that it gives and uses.

use std::collections::BTreeSet;

use carina_schema::{Attributes, Data, ResourceType, Shape};

use crate::Place;

/// AWS lets these be deleted while others still name them.
const FREELY_DELETED: [&str; 11] =
    ["s3", "kms", "logs", "sns", "sqs", "lambda", "dynamodb", "ecr", "secretsmanager", "ssm", "iam.Role"];

/// Types of which only this attribute holds anything in place. A route to a deleted gateway is a black hole, and a flow log
/// goes with its source.
const LOOSE_USERS: [(&str, &str); 2] = [("ec2.Route", "route_table_id"), ("ec2.FlowLog", "")];

/// Combinations of values that two instances cannot share.
const EXCLUSIVE: [(&str, &[&str]); 8] = [
    ("ec2.Subnet", &["vpc_id", "cidr_block"]),
    ("ec2.SecurityGroup", &["vpc_id", "group_name"]),
    ("ec2.SubnetRouteTableAssociation", &["subnet_id"]),
    ("ec2.NatGateway", &["allocation_id"]),
    ("ec2.EgressOnlyInternetGateway", &["vpc_id"]),
    ("ec2.VpcGatewayAttachment", &["internet_gateway_id"]),
    ("ec2.TransitGatewayAttachment", &["transit_gateway_id", "vpc_id"]),
    ("elasticloadbalancingv2.Listener", &["load_balancer_arn", "port"]),
];

#[derive(Default)]
pub(crate) struct Links {
    pub claims: BTreeSet<String>,
    /// The IDs and ARNs by which others can use this resource.
    pub handles: BTreeSet<String>,
    /// Strings that may be other resources' handles.
    pub uses: BTreeSet<String>,
}

impl Links {
    pub fn of(ty: &ResourceType, place: &Place, attributes: &Attributes) -> Links {
        let path = ty.name.path();
        let mut links = Links { claims: claims(ty, place, attributes), ..Links::default() };
        let only_holder = LOOSE_USERS.iter().find(|(user, _)| *user == path).map(|(_, attribute)| *attribute);
        // A subnet group only lists its subnets.
        let only_holder = only_holder.or(path.ends_with("SubnetGroup").then_some(""));
        let can_be_held = !FREELY_DELETED.iter().any(|free| *free == path || *free == ty.name.service());
        for (name, value) in attributes {
            let Some(field) = ty.attribute(name) else { continue };
            if !ty.read_only.has_attribute(name) {
                if only_holder.is_none_or(|holder| holder == name) && ty.tags.as_ref() != Some(name) {
                    collect_uses(ty, name, &field.shape, value, &mut links.uses);
                }
            } else if can_be_held && is_own_handle(ty, name) {
                links.handles.extend(value.as_str().map(str::to_owned));
            }
        }
        links
    }
}

fn is_own_handle(ty: &ResourceType, attribute: &str) -> bool {
    let in_identifier = ty.primary_identifier.iter().any(|part| part.as_attribute() == Some(attribute));
    attribute == "arn"
        || in_identifier && attribute != "account_id" && (attribute.ends_with("id") || attribute.ends_with("arn"))
}

fn collect_uses(ty: &ResourceType, name: &str, shape: &Shape, value: &Data, uses: &mut BTreeSet<String>) {
    match (shape, value) {
        (Shape::String(_), Data::String(text)) if !name.ends_with("description") && !name.ends_with("value") => {
            uses.insert(text.clone());
        }
        (Shape::List(list), Data::List(items)) => {
            items.iter().for_each(|item| collect_uses(ty, name, &list.element, item, uses))
        }
        (Shape::Struct(id), Data::Map(entries)) => {
            for (name, value) in entries {
                if let Some(field) = ty.structure(*id).field(name) {
                    collect_uses(ty, name, &field.shape, value, uses);
                }
            }
        }
        _ => {}
    }
}

/// A name is unique only within these, although a default can stand in for them.
const OPTIONAL_PARENTS: [(&str, &str); 1] = [("events.Rule", "event_bus_name")];

fn claims(ty: &ResourceType, place: &Place, attributes: &Attributes) -> BTreeSet<String> {
    let path = ty.name.path();
    let claim = |names: &[&str]| {
        let values: Option<Vec<String>> = names.iter().map(|name| attributes.get(*name)?.scalar_text()).collect();
        // A bucket's name is the one thing that is unique across all accounts and regions.
        let scope = if path == "s3.Bucket" { String::new() } else { format!("{} {}", place.account, place.region) };
        Some(format!("{scope} {path} {:?}", values?))
    };
    if let Some((_, names)) = EXCLUSIVE.iter().find(|(exclusive, _)| *exclusive == path) {
        return claim(names).into_iter().collect();
    }
    // A name that can be changed is usually just a label. One that cannot is unique under its parents.
    let Some(name) = ty.unique_name.as_deref().filter(|name| ty.create_only.has_attribute(name)) else {
        return BTreeSet::new();
    };
    let is_parent = |attribute: &&str| {
        let in_identifier = ty.primary_identifier.iter().any(|part| part.as_attribute() == Some(attribute));
        let names_parent = ["_id", "_arn", "_name", "_identifier"].iter().any(|ending| attribute.ends_with(ending))
            && ty.attribute(attribute).is_some_and(|field| field.required);
        let names_parent = names_parent || OPTIONAL_PARENTS.contains(&(path, attribute));
        !ty.read_only.has_attribute(attribute)
            && (in_identifier || names_parent && ty.create_only.has_attribute(attribute))
    };
    let names: Vec<&str> = attributes.keys().map(String::as_str).filter(is_parent).chain([name]).collect();
    claim(&names).into_iter().collect()
}
