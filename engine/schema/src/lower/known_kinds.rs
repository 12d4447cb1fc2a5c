//! Which strings are IDs, ARNs and addresses. Schemas do not say, so it follows from names, and only
//! where a name leaves no doubt: a wrong kind would refuse a valid configuration.

use super::shapes::Site;
use crate::StringKind;

/// EC2 resources whose `...Id` means the same in every service.
const EVERYWHERE: [&str; 3] = ["Vpc", "Subnet", "SecurityGroup"];

/// EC2 resources whose `...Id` is unmistakable within EC2. Longer names come before their endings.
#[rustfmt::skip]
const WITHIN_EC2: [&str; 18] = [
    "EgressOnlyInternetGateway", "InternetGateway", "TransitGatewayRouteTable", "TransitGatewayAttachment",
    "TransitGateway", "CarrierGateway", "CustomerGateway", "NatGateway", "VpnGateway", "VpcEndpoint",
    "VpcPeeringConnection", "NetworkInterface", "NetworkAcl", "PrefixList", "IpamPool", "IpamScope", "Ipam", "RouteTable",
];

pub(super) fn kind_of(site: &Site) -> Option<StringKind> {
    if let Some(kind) = site.fact(|facts| &facts.kinds) {
        return Some(*kind);
    }
    if site.property == "VPCId" {
        return StringKind::by_name("aws.ec2.Vpc.Id");
    }
    let own = |suffix: &str| StringKind::by_name(&format!("aws.{}.{suffix}", site.ty.path()));
    let is_own = |suffix: &str| {
        site.is_output
            && site.property.strip_suffix(suffix).is_some_and(|stem| stem.is_empty() || stem == site.ty.resource())
    };
    if is_own("Arn") {
        return own("Arn").or(StringKind::by_name("aws.Arn"));
    }
    if is_own("Id") {
        return own("Id");
    }
    if site.property.ends_with("RoleArn") && !site.facts.any(|facts| facts.takes_role_names) {
        return StringKind::by_name("aws.iam.Role.Arn");
    }
    let stem = site.property.strip_suffix("Id").or_else(|| site.property.strip_suffix("Ids"))?;
    let within_ec2 = WITHIN_EC2.iter().filter(|_| site.ty.service() == "ec2");
    // Other things have route tables too, with IDs of their own.
    let names =
        |resource: &&&str| if **resource == "RouteTable" { stem == "RouteTable" } else { stem.ends_with(**resource) };
    let resource = within_ec2.chain(&EVERYWHERE).find(names)?;
    StringKind::by_name(&format!("aws.ec2.{resource}.Id"))
}
