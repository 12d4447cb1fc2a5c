//! How the types of Carina's `aws` provider differ from their `awscc` counterparts. An attribute
//! that is not mentioned is the same in both.

/// A type of the `aws` provider.
#[derive(Debug)]
pub(super) struct Row {
    pub path: &'static str,
    /// The `awscc` type that serves it.
    pub base: &'static str,
    pub attributes: &'static [Moved],
    /// Read-only strings that Cloud Control does not return, and the provider works out.
    pub outputs: &'static [&'static str],
    /// Attributes of the service's own API with no counterpart, and what to use in `awscc`, if anything.
    pub unserved: &'static [(&'static str, &'static str)],
    pub identifier: IdentifierForm,
}

/// An attribute that `awscc` has under another name, or deeper down.
#[derive(Debug)]
pub(super) struct Moved {
    pub name: &'static str,
    /// Field names joined by dots; `0` is the only element of a list.
    pub base_path: &'static str,
    pub conversion: Conversion,
}

#[derive(Debug, PartialEq)]
pub(super) enum Conversion {
    None,
    /// An integer here, and its digits in `awscc`.
    Digits,
    /// An enum with other values: ours, then `awscc`'s.
    Values(&'static [(&'static str, &'static str)]),
}

/// How Carina's identifier relates to Cloud Control's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IdentifierForm {
    /// Both are the resource's name.
    Name,
    /// Both are a string that starts so. Carina's may have further parts after a bar.
    Prefixed(&'static str),
    /// Carina's is the allocation ID; Cloud Control's has the address in front.
    ElasticIp,
    /// Both are the route table and the destination.
    Route,
    /// Carina's is the VPC and the gateway; Cloud Control's is the gateway's kind and the VPC.
    GatewayAttachment,
    /// Carina's is zone, name and type; Cloud Control's is name, zone, type and set identifier.
    RecordSet,
}

const fn row(path: &'static str, identifier: IdentifierForm) -> Row {
    Row { path, base: path, attributes: &[], outputs: &[], unserved: &[], identifier }
}

const fn renamed(name: &'static str, base_path: &'static str) -> Moved {
    Moved { name, base_path, conversion: Conversion::None }
}

use IdentifierForm::{ElasticIp, GatewayAttachment, Name, Prefixed, RecordSet, Route};

const CANNED_ACLS: &[(&str, &str)] = &[
    ("private", "Private"),
    ("public-read", "PublicRead"),
    ("public-read-write", "PublicReadWrite"),
    ("authenticated-read", "AuthenticatedRead"),
];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    Row {
        base: "certificatemanager.Certificate",
        unserved: &[("managed_by", "")],
        ..row("acm.Certificate", Prefixed("arn:"))
    },
    Row { attributes: &[renamed("egress_only_internet_gateway_id", "id")], ..row("ec2.EgressOnlyInternetGateway", Prefixed("eigw-")) },
    Row { unserved: &[("customer_owned_ipv4_pool", "")], ..row("ec2.Eip", ElasticIp) },
    Row {
        attributes: &[renamed("flow_log_id", "id")],
        unserved: &[("resource_ids", "resource_id")],
        ..row("ec2.FlowLog", Prefixed("fl-"))
    },
    row("ec2.InternetGateway", Prefixed("igw-")),
    row("ec2.NatGateway", Prefixed("nat-")),
    row("ec2.Route", Route),
    row("ec2.RouteTable", Prefixed("rtb-")),
    Row { attributes: &[renamed("description", "group_description")], ..row("ec2.SecurityGroup", Prefixed("sg-")) },
    Row { attributes: &[renamed("security_group_rule_id", "id")], ..row("ec2.SecurityGroupEgress", Prefixed("sgr-")) },
    Row { attributes: &[renamed("security_group_rule_id", "id")], ..row("ec2.SecurityGroupIngress", Prefixed("sgr-")) },
    row("ec2.Subnet", Prefixed("subnet-")),
    Row {
        attributes: &[renamed("association_id", "id")],
        unserved: &[("gateway_id", ""), ("public_ipv4_pool", "")],
        ..row("ec2.SubnetRouteTableAssociation", Prefixed("rtbassoc-"))
    },
    Row { attributes: &[renamed("transit_gateway_id", "id")], ..row("ec2.TransitGateway", Prefixed("tgw-")) },
    Row { attributes: &[renamed("transit_gateway_attachment_id", "id")], ..row("ec2.TransitGatewayAttachment", Prefixed("tgw-attach-")) },
    Row {
        unserved: &[
            ("amazon_provided_ipv6_cidr_block", "awscc.ec2.VpcCidrBlock"), ("ipv6_cidr_block", "awscc.ec2.VpcCidrBlock"),
            ("ipv6_ipam_pool_id", "awscc.ec2.VpcCidrBlock"), ("ipv6_netmask_length", "awscc.ec2.VpcCidrBlock"),
            ("ipv6_pool", "awscc.ec2.VpcCidrBlock"), ("ipv6_cidr_block_network_border_group", "awscc.ec2.VpcCidrBlock"),
        ],
        ..row("ec2.Vpc", Prefixed("vpc-"))
    },
    Row {
        attributes: &[renamed("vpc_endpoint_id", "id")],
        unserved: &[("subnet_configurations", "subnet_ids")],
        ..row("ec2.VpcEndpoint", Prefixed("vpce-"))
    },
    row("ec2.VpcGatewayAttachment", GatewayAttachment),
    Row { attributes: &[renamed("vpc_peering_connection_id", "id")], ..row("ec2.VpcPeeringConnection", Prefixed("pcx-")) },
    Row { unserved: &[("availability_zone", "")], ..row("ec2.VpnGateway", Prefixed("vgw-")) },
    row("iam.Role", Name),
    row("logs.LogGroup", Name),
    Row {
        attributes: &[renamed("id", "account_id")],
        unserved: &[("iam_user_access_to_billing", ""), ("parent_id", "parent_ids")],
        ..row("organizations.Account", Name)
    },
    Row {
        attributes: &[
            renamed("master_account_id", "management_account_id"), renamed("master_account_arn", "management_account_arn"),
            renamed("master_account_email", "management_account_email"),
        ],
        ..row("organizations.Organization", Prefixed("o-"))
    },
    Row {
        attributes: &[Moved { name: "ttl", base_path: "ttl", conversion: Conversion::Digits }],
        unserved: &[("geo_proximity_location", ""), ("traffic_policy_instance_id", "")],
        ..row("route53.RecordSet", RecordSet)
    },
    Row {
        attributes: &[
            renamed("bucket", "bucket_name"),
            renamed("versioning_status", "versioning_configuration.status"),
            renamed("object_ownership", "ownership_controls.rules.0.object_ownership"),
            renamed("object_lock_enabled_for_bucket", "object_lock_enabled"),
            renamed("bucket_domain_name", "domain_name"),
            renamed("bucket_regional_domain_name", "regional_domain_name"),
            Moved { name: "acl", base_path: "access_control", conversion: Conversion::Values(CANNED_ACLS) },
        ],
        outputs: &["region", "hosted_zone_id"],
        unserved: &[
            ("grant_full_control", "awscc.s3.BucketPolicy"), ("grant_read", "awscc.s3.BucketPolicy"),
            ("grant_read_acp", "awscc.s3.BucketPolicy"), ("grant_write", "awscc.s3.BucketPolicy"),
            ("grant_write_acp", "awscc.s3.BucketPolicy"),
        ],
        ..row("s3.Bucket", Name)
    },
    Row { attributes: &[renamed("policy", "policy_document")], ..row("s3.BucketPolicy", Name) },
    Row { attributes: &[renamed("queue_arn", "arn")], ..row("sqs.Queue", Prefixed("https://")) },
];
