//! Enums that the schemas leave as plain strings.

use super::shapes::Site;
use crate::{EnumShape, Openness, REGIONS};

const SWITCH: &str = "enable disable";
const LOAD_BALANCER: &str = "elasticloadbalancingv2.LoadBalancer";
const TARGET_GROUP: &str = "elasticloadbalancingv2.TargetGroup";
const LISTENER: &str = "elasticloadbalancingv2.Listener";
const DISTRIBUTION: &str = "cloudfront.Distribution";
const ACCESS_CONTROL: &str = "cloudfront.OriginAccessControl";

/// A service or type; a property, or `Struct.Property`; the API values.
#[rustfmt::skip]
const CLOSED: &[(&str, &str, &str)] = &[
    ("ec2.NatGateway", "ConnectivityType", "public private"),
    ("ec2.NatGateway", "AvailabilityMode", "zonal regional"),
    ("ec2.IpamPool", "AddressFamily", "IPv4 IPv6"),
    ("ec2.Eip", "Domain", "vpc standard"),
    ("ec2", "HostnameType", "ip-name resource-name"),
    ("ec2", "AutoAcceptSharedAttachments", SWITCH),
    ("ec2", "DefaultRouteTableAssociation", SWITCH),
    ("ec2", "DefaultRouteTablePropagation", SWITCH),
    ("ec2", "DnsSupport", SWITCH),
    ("ec2", "MulticastSupport", SWITCH),
    ("ec2", "SecurityGroupReferencingSupport", SWITCH),
    ("ec2", "VpnEcmpSupport", SWITCH),
    ("ec2", "EncryptionSupportState", SWITCH),
    ("ec2", "ApplianceModeSupport", SWITCH),
    ("ec2", "Ipv6Support", SWITCH),
    ("ec2.Vpc", "InstanceTenancy", "default dedicated host"),
    ("ec2.VpnGateway", "Type", "ipsec.1"),
    ("ec2.Subnet", "InternetGatewayBlockMode", "off block-bidirectional block-ingress"),
    ("dynamodb", "AttributeType", "S N B"),
    ("dynamodb", "BillingMode", "PAY_PER_REQUEST PROVISIONED"),
    ("dynamodb", "KeyType", "HASH RANGE"),
    ("dynamodb", "ProjectionType", "KEYS_ONLY INCLUDE ALL"),
    ("dynamodb", "InputFormat", "CSV DYNAMODB_JSON ION"),
    ("dynamodb", "StreamViewType", "KEYS_ONLY NEW_IMAGE OLD_IMAGE NEW_AND_OLD_IMAGES"),
    ("dynamodb", "TableClass", "STANDARD STANDARD_INFREQUENT_ACCESS"),
    ("ecs.Cluster", "ClusterSettings.Value", "enhanced enabled disabled"),
    ("ecs.Cluster", "Logging", "NONE DEFAULT OVERRIDE"),
    (LOAD_BALANCER, "LoadBalancer.Type", "application network gateway"),
    (LOAD_BALANCER, "Scheme", "internet-facing internal"),
    (LOAD_BALANCER, "IpAddressType", "ipv4 dualstack dualstack-without-public-ipv4"),
    (LOAD_BALANCER, "EnablePrefixForIpv6SourceNat", "on off"),
    (LOAD_BALANCER, "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic", "on off"),
    (TARGET_GROUP, "TargetType", "instance ip lambda alb"),
    (TARGET_GROUP, "Protocol", "HTTP HTTPS TCP TLS UDP TCP_UDP GENEVE QUIC TCP_QUIC"),
    (TARGET_GROUP, "ProtocolVersion", "GRPC HTTP1 HTTP2"),
    (TARGET_GROUP, "IpAddressType", "ipv4 ipv6"),
    (LISTENER, "Listener.Protocol", "HTTP HTTPS TCP TLS UDP TCP_UDP QUIC TCP_QUIC"),
    (LISTENER, "Action.Type", "forward authenticate-oidc authenticate-cognito redirect fixed-response jwt-validation"),
    (LISTENER, "RedirectConfig.StatusCode", "HTTP_301 HTTP_302"),
    (LISTENER, "MutualAuthentication.Mode", "off passthrough verify"),
    (LISTENER, "ContentType", "text/plain text/css text/html application/javascript application/json"),
    (DISTRIBUTION, "AllowedMethods", "GET HEAD OPTIONS PUT PATCH POST DELETE"),
    (DISTRIBUTION, "CachedMethods", "GET HEAD OPTIONS"),
    (DISTRIBUTION, "Cookies.Forward", "all none whitelist"),
    (DISTRIBUTION, "ViewerProtocolPolicy", "allow-all redirect-to-https https-only"),
    (DISTRIBUTION, "FunctionAssociation.EventType", "viewer-request viewer-response"),
    (DISTRIBUTION, "LambdaFunctionAssociation.EventType", "viewer-request viewer-response origin-request origin-response"),
    (DISTRIBUTION, "OriginProtocolPolicy", "http-only https-only match-viewer"),
    (DISTRIBUTION, "OriginSSLProtocols", "SSLv3 TLSv1 TLSv1.1 TLSv1.2"),
    (DISTRIBUTION, "HttpVersion", "http1.1 http2 http2and3 http3"),
    (DISTRIBUTION, "PriceClass", "PriceClass_100 PriceClass_200 PriceClass_All None"),
    (DISTRIBUTION, "RestrictionType", "none blacklist whitelist"),
    (DISTRIBUTION, "SslSupportMethod", "sni-only vip static-ip"),
    (DISTRIBUTION, "MinimumProtocolVersion", "SSLv3 TLSv1 TLSv1_2016 TLSv1.1_2016 TLSv1.2_2018 TLSv1.2_2019 TLSv1.2_2021 TLSv1.2_2025 TLSv1.3_2025"),
    (ACCESS_CONTROL, "OriginAccessControlOriginType", "s3 mediastore lambda mediapackagev2"),
    (ACCESS_CONTROL, "SigningBehavior", "always never no-override"),
    (ACCESS_CONTROL, "SigningProtocol", "sigv4"),
];

/// These take any quoted string too, such as a protocol's number.
const OPEN: &[(&str, &str, &str)] = &[
    ("ec2", "IpProtocol", "tcp udp icmp icmpv6 -1"),
    ("certificatemanager.Certificate", "ValidationMethod", "DNS EMAIL HTTP"),
    (
        "route53.RecordSet",
        "RecordSet.Type",
        "A AAAA CAA CNAME DS HTTPS MX NAPTR NS PTR SOA SPF SRV SSHFP SVCB TLSA TXT",
    ),
];

/// The enum that a string with no `enum` keyword is known to be. `name` is what to call it.
pub(super) fn listed(site: &Site, name: &str) -> Option<EnumShape> {
    [(OPEN, Openness::Open), (CLOSED, Openness::Closed)].into_iter().find_map(|(table, openness)| {
        let (_, _, values) = table.iter().find(|(scope, property, _)| site.is_in(scope) && site.is_named(property))?;
        Some(EnumShape::new(name, values.split(' '), openness))
    })
}

/// The enum of a property that holds a region or an availability zone.
pub(super) fn place(site: &Site) -> Option<EnumShape> {
    let property = site.property;
    if property.ends_with("AvailabilityZone") || property.ends_with("AvailabilityZones") {
        let zones = EnumShape::new("aws.AvailabilityZone.ZoneName", [], Openness::Place);
        return Some(EnumShape { other_names: vec!["AvailabilityZone".to_owned()], ..zones });
    }
    let is_region =
        property.ends_with("Region") || property == "RegionName" || property == "Locale" && site.is_in("ec2");
    is_region.then(|| EnumShape::new("aws.Region", REGIONS.iter().copied(), Openness::Place))
}
