//! Which strings are IDs, ARNs and addresses. Schemas do not say, so it follows from names, and only
//! where a name leaves no doubt: a wrong kind would refuse a valid configuration.

use super::shapes::Site;
use crate::StringKind;

const ANY: &str = "";
const SECURITY_GROUP: &str = "aws.ec2.SecurityGroup.Id";
const ELB: &str = "elasticloadbalancingv2";

/// A service or type; a property, or `Struct.Property`; the kind. The first match wins.
#[rustfmt::skip]
const BY_NAME: &[(&str, &str, &str)] = &[
    ("ec2.Vpc", "CidrBlock", "Ipv4Cidr"),
    ("ec2.VpcCidrBlock", "CidrBlock", "Ipv4Cidr"),
    ("ec2.Subnet", "CidrBlock", "Ipv4Cidr"),
    ("ec2.Route", "DestinationCidrBlock", "Ipv4Cidr"),
    ("ec2", "CidrIp", "Ipv4Cidr"),
    ("ec2", "CidrIpv6", "Ipv6Cidr"),
    ("ec2", "Ipv6CidrBlock", "Ipv6Cidr"),
    ("ec2", "Ipv6CidrBlocks", "Ipv6Cidr"),
    ("ec2", "DestinationIpv6CidrBlock", "Ipv6Cidr"),
    ("ec2", "DestinationCidrBlock", "aws.Cidr"),
    ("ec2", "TransitGatewayCidrBlocks", "aws.Cidr"),
    ("ec2", "Cidr", "aws.Cidr"),
    ("ec2", "PublicIp", "Ipv4Address"),
    ("ec2", "PrivateIpAddress", "Ipv4Address"),
    ("ec2", "Ipv6Address", "Ipv6Address"),
    ("ec2", "AllocationId", "aws.ec2.Eip.AllocationId"),
    ("ec2", "SecondaryAllocationIds", "aws.ec2.Eip.AllocationId"),
    ("ec2.Route", "GatewayId", "aws.ec2.Gateway.Id"),
    ("ec2.SecurityGroup", "GroupId", SECURITY_GROUP),
    ("ec2.SecurityGroupIngress", "GroupId", SECURITY_GROUP),
    ("ec2.SecurityGroupEgress", "GroupId", SECURITY_GROUP),
    ("ec2.Vpc", "DefaultSecurityGroup", SECURITY_GROUP),
    ("ec2.Vpc", "DefaultNetworkAcl", "aws.ec2.NetworkAcl.Id"),
    ("ec2.VpnGateway", "VPNGatewayId", "aws.ec2.VpnGateway.Id"),
    ("ec2.TransitGatewayVpcAttachment", "Id", "aws.ec2.TransitGatewayAttachment.Id"),
    ("ec2", "AssociationDefaultRouteTableId", "aws.ec2.TransitGatewayRouteTable.Id"),
    ("ec2", "PropagationDefaultRouteTableId", "aws.ec2.TransitGatewayRouteTable.Id"),
    ("ec2", "PublicDefaultScopeId", "aws.ec2.IpamScope.Id"),
    ("ec2", "PrivateDefaultScopeId", "aws.ec2.IpamScope.Id"),
    ("ec2", "PeerOwnerId", "aws.AccountId"),
    ("ec2", "ResourceOwner", "aws.AccountId"),
    ("ec2", "SourceSecurityGroupOwnerId", "aws.AccountId"),
    ("ec2.FlowLog", "DeliverLogsPermissionArn", "aws.iam.Role.Arn"),
    ("ec2.FlowLog", "DeliverCrossAccountRole", "aws.iam.Role.Arn"),
    ("ec2.FlowLog", "LogDestination", "aws.Arn"),
    ("iam", "ManagedPolicyArns", "aws.iam.Policy.Arn"),
    ("iam", "PermissionsBoundary", "aws.iam.Policy.Arn"),
    ("iam.ManagedPolicy", "PolicyArn", "aws.iam.Policy.Arn"),
    ("lambda.Function", "Role", "aws.iam.Role.Arn"),
    ("organizations", "AccountId", "aws.AccountId"),
    ("organizations", "ManagementAccountId", "aws.AccountId"),
    (ELB, "Subnets", "aws.ec2.Subnet.Id"),
    (ELB, "SecurityGroups", SECURITY_GROUP),
    (ELB, "LoadBalancerArn", "aws.elasticloadbalancingv2.LoadBalancer.Arn"),
    (ELB, "ListenerArn", "aws.elasticloadbalancingv2.Listener.Arn"),
    (ELB, "TargetGroupArn", "aws.elasticloadbalancingv2.TargetGroup.Arn"),
    (ELB, "CertificateArn", "aws.Arn"),
    (ELB, "FixedResponseConfig.StatusCode", "HttpResponseStatusCode"),
    (ELB, "RedirectConfig.Host", "RedirectHost"),
    (ELB, "RedirectConfig.Path", "RedirectPath"),
    (ELB, "RedirectConfig.Port", "RedirectPort"),
    (ELB, "RedirectConfig.Protocol", "RedirectProtocol"),
    (ELB, "RedirectConfig.Query", "RedirectQuery"),
    (ANY, "VPCId", "aws.ec2.Vpc.Id"),
];

/// EC2 resources whose `...Id` means the same in every service.
const EVERYWHERE: [&str; 3] = ["Vpc", "Subnet", "SecurityGroup"];

/// EC2 resources whose `...Id` is unmistakable within EC2. Longer names come before their endings.
#[rustfmt::skip]
const WITHIN_EC2: [&str; 18] = [
    "EgressOnlyInternetGateway", "InternetGateway", "TransitGatewayRouteTable", "TransitGatewayAttachment",
    "TransitGateway", "CarrierGateway", "CustomerGateway", "NatGateway", "VpnGateway", "VpcEndpoint",
    "VpcPeeringConnection", "NetworkInterface", "NetworkAcl", "PrefixList", "IpamPool", "IpamScope", "Ipam", "RouteTable",
];

/// Services whose `...RoleArn` takes a role's name as well.
const ROLE_NAME_SERVICES: [&str; 5] = ["ecs", "glue", "emr", "batch", "ssm"];

pub(super) fn kind_of(site: &Site) -> Option<StringKind> {
    if let Some((_, _, kind)) = BY_NAME.iter().find(|(scope, name, _)| site.is_in(scope) && site.is_named(name)) {
        return StringKind::by_name(kind);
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
    if site.property.ends_with("RoleArn") && !ROLE_NAME_SERVICES.contains(&site.ty.service()) {
        return StringKind::by_name("aws.iam.Role.Arn");
    }
    let stem = site.property.strip_suffix("Id").or_else(|| site.property.strip_suffix("Ids"))?;
    let within_ec2 = WITHIN_EC2.iter().filter(|_| site.is_in("ec2"));
    // Other things have route tables too, with IDs of their own.
    let names =
        |resource: &&&str| if **resource == "RouteTable" { stem == "RouteTable" } else { stem.ends_with(**resource) };
    let resource = within_ec2.chain(&EVERYWHERE).find(names)?;
    StringKind::by_name(&format!("aws.ec2.{resource}.Id"))
}
