//! Resources that each take a range of addresses within another, as subnets do within a VPC.

use ipnet::Ipv4Net;
use serde::Deserialize;

use crate::TypeName;
use crate::facts::Facts;

/// Two such resources can exist side by side if their ranges do not overlap.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddressRange {
    /// The attribute that holds the range.
    pub range: String,
    /// The attribute that names the network.
    pub within: String,
    /// Attributes that take further addresses, or leave the choice to AWS.
    pub others: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cidr(Ipv4Net);

impl Cidr {
    pub fn parse(text: &str) -> Option<Cidr> {
        text.parse().ok().map(Cidr)
    }

    pub fn overlaps(self, other: Cidr) -> bool {
        self.0.contains(&other.0) || other.0.contains(&self.0)
    }
}

impl TypeName {
    pub fn address_range(&self) -> Option<&'static AddressRange> {
        Facts::of(self).first(|facts| facts.address_range.as_ref())
    }
}
