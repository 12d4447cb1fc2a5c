//! A resource's own ARN: what it is where reads leave it out, and what it says of where the resource is.

use serde::Deserialize;

use crate::{Attributes, ResourceType, snake};

/// The ARN of a global resource.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ArnTemplate {
    pub service: String,
    /// With attributes in braces: `distribution/{id}`.
    pub resource: String,
}

/// An ARN that lacks only its partition and account.
#[derive(Debug)]
pub struct OmittedArn<'a> {
    service: &'a str,
    resource: String,
}

impl OmittedArn<'_> {
    pub fn complete(&self, partition: &str, account: &str) -> String {
        format!("arn:{partition}:{}::{account}:{}", self.service, self.resource)
    }
}

/// What one attribute's value says of where its resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    NoSign,
    Here,
    Elsewhere,
}

impl ResourceType {
    /// The value for `arn`, if a read lacks it and it follows from the other attributes.
    pub fn omitted_arn(&self, attributes: &Attributes) -> Option<OmittedArn<'_>> {
        let template = self.arn.as_ref().filter(|_| !attributes.contains_key("arn"))?;
        let value = |name: &str| attributes.get(name).or_else(|| self.attribute(name)?.default.as_ref())?.as_str();
        // Text and names alternate.
        let pieces = template.resource.split(['{', '}']).enumerate();
        let resource = pieces.map(|(index, piece)| if index % 2 == 0 { Some(piece) } else { value(piece) });
        Some(OmittedArn { service: &template.service, resource: resource.collect::<Option<_>>()? })
    }

    /// Whether a resource whose `attribute` is `value` is in this region and, if that is known, this account.
    pub fn whereabouts(&self, attribute: &str, value: &str, region: &str, account: Option<&str>) -> Whereabouts {
        match value.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, _, its_region, its_account, ..] if self.is_own_arn(attribute) => {
                let differs = |its: &str, ours: &str| !its.is_empty() && its != ours;
                if differs(its_region, region) || account.is_some_and(|ours| differs(its_account, ours)) {
                    Whereabouts::Elsewhere
                } else if its_account.is_empty() {
                    Whereabouts::NoSign
                } else {
                    Whereabouts::Here
                }
            }
            // Carina may store a zone as it was written, as in `aws.AvailabilityZone.eu_west_1a`.
            [zone]
                if attribute == "availability_zone" && !zone.is_empty() && !zone.replace('_', "-").contains(region) =>
            {
                Whereabouts::Elsewhere
            }
            _ => Whereabouts::NoSign,
        }
    }

    /// AWS chose the resource's own ARN, whereas one that was written may well be of another region.
    fn is_own_arn(&self, attribute: &str) -> bool {
        attribute == "arn"
            || format!("{}_arn", snake(self.name.resource())).ends_with(attribute)
                && self.read_only.has_attribute(attribute)
    }
}
