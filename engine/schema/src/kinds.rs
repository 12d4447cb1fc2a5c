//! Named kinds of string, such as a VPC's ID or a role's ARN. They catch a literal of the wrong
//! form, and a reference to the wrong resource.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Deserializer, de};

use crate::Violation;

#[derive(Clone, Copy)]
pub struct StringKind(&'static (&'static str, Rule));

/// Whether a reference of one kind may be given where another is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Yes,
    /// The source is a plain string or a wider kind, so only its value can tell.
    Unsure,
    No,
}

#[derive(Clone, Copy)]
enum Rule {
    /// One of these prefixes, a hyphen, and eight or more hex digits.
    Id(&'static [&'static str]),
    /// An ARN of this service, whose resource part starts so.
    Arn {
        service: &'static str,
        resource: &'static str,
    },
    Other {
        expectation: &'static str,
        accepts: fn(&str) -> bool,
    },
}

const fn other(expectation: &'static str, accepts: fn(&str) -> bool) -> Rule {
    Rule::Other { expectation, accepts }
}

const fn arn(service: &'static str, resource: &'static str) -> Rule {
    Rule::Arn { service, resource }
}

#[rustfmt::skip]
static KINDS: &[(&str, Rule)] = &[
    ("Ipv4Cidr", other("an IPv4 CIDR block such as 10.0.0.0/16: four numbers up to 255, and a prefix length up to 32", is_ipv4_cidr)),
    ("Ipv6Cidr", other("an IPv6 CIDR block such as 2001:db8::/56", is_ipv6_cidr)),
    ("Ipv4Address", other("an IPv4 address such as 10.0.0.1", |text| text.parse::<Ipv4Addr>().is_ok())),
    ("Ipv6Address", other("an IPv6 address such as 2001:db8::1", |text| text.parse::<Ipv6Addr>().is_ok())),
    ("HttpResponseStatusCode", other("an HTTP status code of the form 2XX, 4XX or 5XX", is_response_status)),
    ("RedirectHost", other("a host name of at most 128 characters", |text| (1..=128).contains(&text.len()))),
    ("RedirectPath", other("a path of at most 128 characters that starts with /", |text| text.starts_with('/') && text.len() <= 128)),
    ("RedirectPort", other("a port from 1 to 65535, or #{port}", |text| text == "#{port}" || text.parse::<u16>().is_ok_and(|port| port > 0))),
    ("RedirectProtocol", other("HTTP, HTTPS or #{protocol}", |text| ["HTTP", "HTTPS", "#{protocol}"].contains(&text))),
    ("RedirectQuery", other("a query of at most 128 characters with no leading ?", |text| !text.starts_with('?') && text.len() <= 128)),
    ("aws.Cidr", other("an IPv4 or IPv6 CIDR block such as 10.0.0.0/16", |text| is_ipv4_cidr(text) || is_ipv6_cidr(text))),
    ("aws.AccountId", other("an account ID of 12 digits", |text| text.len() == 12 && text.bytes().all(|b| b.is_ascii_digit()))),
    ("aws.Arn", arn("", "")),
    ("aws.iam.Role.Arn", arn("iam", "role/")),
    ("aws.iam.Policy.Arn", arn("iam", "policy/")),
    ("aws.iam.OidcProvider.Arn", arn("iam", "oidc-provider/")),
    ("aws.kms.Key.Arn", arn("kms", "")),
    ("aws.s3.Bucket.Arn", arn("s3", "")),
    ("aws.logs.LogGroup.Arn", arn("logs", "log-group:")),
    ("aws.sns.Topic.Arn", arn("sns", "")),
    ("aws.sqs.Queue.Arn", arn("sqs", "")),
    ("aws.dynamodb.Table.Arn", arn("dynamodb", "table/")),
    ("aws.ecr.Repository.Arn", arn("ecr", "repository/")),
    ("aws.ecs.Cluster.Arn", arn("ecs", "cluster/")),
    ("aws.elasticloadbalancingv2.Listener.Arn", arn("elasticloadbalancing", "listener/")),
    ("aws.elasticloadbalancingv2.LoadBalancer.Arn", arn("elasticloadbalancing", "loadbalancer/")),
    ("aws.elasticloadbalancingv2.TargetGroup.Arn", arn("elasticloadbalancing", "targetgroup/")),
    ("aws.ec2.CarrierGateway.Id", Rule::Id(&["cagw"])),
    ("aws.ec2.CustomerGateway.Id", Rule::Id(&["cgw"])),
    ("aws.ec2.EgressOnlyInternetGateway.Id", Rule::Id(&["eigw"])),
    ("aws.ec2.Eip.AllocationId", Rule::Id(&["eipalloc"])),
    ("aws.ec2.Instance.Id", Rule::Id(&["i"])),
    ("aws.ec2.InternetGateway.Id", Rule::Id(&["igw"])),
    ("aws.ec2.Ipam.Id", Rule::Id(&["ipam"])),
    ("aws.ec2.IpamPool.Id", Rule::Id(&["ipam-pool"])),
    ("aws.ec2.IpamScope.Id", Rule::Id(&["ipam-scope"])),
    ("aws.ec2.NatGateway.Id", Rule::Id(&["nat"])),
    ("aws.ec2.NetworkAcl.Id", Rule::Id(&["acl"])),
    ("aws.ec2.NetworkInterface.Id", Rule::Id(&["eni"])),
    ("aws.ec2.PrefixList.Id", Rule::Id(&["pl"])),
    ("aws.ec2.RouteTable.Id", Rule::Id(&["rtb"])),
    ("aws.ec2.SecurityGroup.Id", Rule::Id(&["sg"])),
    ("aws.ec2.Subnet.Id", Rule::Id(&["subnet"])),
    ("aws.ec2.TransitGateway.Id", Rule::Id(&["tgw"])),
    ("aws.ec2.TransitGatewayAttachment.Id", Rule::Id(&["tgw-attach"])),
    ("aws.ec2.TransitGatewayRouteTable.Id", Rule::Id(&["tgw-rtb"])),
    ("aws.ec2.Vpc.Id", Rule::Id(&["vpc"])),
    ("aws.ec2.VpcEndpoint.Id", Rule::Id(&["vpce"])),
    ("aws.ec2.VpcPeeringConnection.Id", Rule::Id(&["pcx"])),
    ("aws.ec2.VpnGateway.Id", Rule::Id(&["vgw"])),
    ("aws.ec2.Gateway.Id", Rule::Id(&["igw", "vgw", "vpce"])),
];

impl StringKind {
    /// `Ipv4Cidr` or `aws.ec2.Vpc.Id`, as in a type annotation.
    pub fn by_name(name: &str) -> Option<StringKind> {
        StringKind::all().find(|kind| kind.name() == name)
    }

    pub fn all() -> impl Iterator<Item = StringKind> {
        KINDS.iter().map(StringKind)
    }

    pub fn name(self) -> &'static str {
        self.0.0
    }

    pub fn check(self, text: &str) -> Result<(), Violation> {
        let accepted = match self.0.1 {
            Rule::Id(prefixes) => text.rsplit_once('-').is_some_and(|(prefix, digits)| {
                prefixes.contains(&prefix) && digits.len() >= 8 && digits.bytes().all(|b| b.is_ascii_hexdigit())
            }),
            Rule::Arn { service, resource } => match text.splitn(6, ':').collect::<Vec<_>>()[..] {
                ["arn", partition, found, _, _, rest] => {
                    !partition.is_empty() && (service.is_empty() || service == found) && rest.starts_with(resource)
                }
                _ => false,
            },
            Rule::Other { accepts, .. } => accepts(text),
        };
        if accepted { Ok(()) } else { Err(Violation::Kind(self)) }
    }

    /// Whether an attribute of kind `source` (`None` for a plain string) may be given for this kind.
    pub fn admits(self, source: Option<StringKind>) -> Fit {
        match source {
            Some(source) if self.includes(source) => Fit::Yes,
            Some(source) if !source.includes(self) => Fit::No,
            _ => Fit::Unsure,
        }
    }

    /// What a value must be, in words.
    pub fn expectation(self) -> String {
        match self.0.1 {
            Rule::Id(prefixes) => format!("an ID of the form {}- and 8 or more hex digits", prefixes.join("- or ")),
            Rule::Arn { service: "", .. } => {
                "an ARN, of the form arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE".to_owned()
            }
            Rule::Arn { service, resource } => {
                format!("an ARN of the form arn:PARTITION:{service}:REGION:ACCOUNT:{resource}NAME")
            }
            Rule::Other { expectation, .. } => expectation.to_owned(),
        }
    }

    /// What precedes the hex digits, if this is a kind of ID.
    pub fn id_prefix(self) -> Option<&'static str> {
        match self.0.1 {
            Rule::Id(prefixes) => prefixes.first().copied(),
            _ => None,
        }
    }

    /// The service, and the start of the resource part, if this is a kind of ARN. Both may be empty.
    pub fn arn_parts(self) -> Option<(&'static str, &'static str)> {
        match self.0.1 {
            Rule::Arn { service, resource } => Some((service, resource)),
            _ => None,
        }
    }

    fn includes(self, other: StringKind) -> bool {
        match (self.0.1, other.0.1) {
            (Rule::Id(wide), Rule::Id(narrow)) => narrow.iter().all(|prefix| wide.contains(prefix)),
            (Rule::Arn { service: "", .. }, Rule::Arn { .. }) => true,
            _ => self == other || self.name() == "aws.Cidr" && other.name().ends_with("Cidr"),
        }
    }
}

impl PartialEq for StringKind {
    fn eq(&self, other: &StringKind) -> bool {
        self.name() == other.name()
    }
}

impl Eq for StringKind {}

impl<'de> Deserialize<'de> for StringKind {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<StringKind, D::Error> {
        let name = String::deserialize(from)?;
        StringKind::by_name(&name).ok_or_else(|| de::Error::custom(format!("there is no kind `{name}`")))
    }
}

impl fmt::Display for StringKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl fmt::Debug for StringKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

fn is_ipv4_cidr(text: &str) -> bool {
    network_address(text, 32).is_some_and(|address| address.parse::<Ipv4Addr>().is_ok())
}

fn is_ipv6_cidr(text: &str) -> bool {
    network_address(text, 128).is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

fn network_address(cidr: &str, bits: u8) -> Option<&str> {
    let (address, length) = cidr.split_once('/')?;
    (!length.starts_with('+') && length.parse::<u8>().ok()? <= bits).then_some(address)
}

fn is_response_status(text: &str) -> bool {
    text.len() == 3 && text.starts_with(['2', '4', '5']) && text.bytes().all(|b| b.is_ascii_digit())
}
