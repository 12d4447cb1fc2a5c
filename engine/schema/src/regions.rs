//! AWS's regions.

use std::sync::LazyLock;

use crate::{EnumShape, Openness};

/// Where Carina puts resources when a provider block names no region.
pub const DEFAULT_REGION: &str = "ap-northeast-1";

#[rustfmt::skip]
pub const REGIONS: &[&str] = &[
    "af-south-1", "ap-east-1", "ap-east-2", "ap-northeast-1", "ap-northeast-2", "ap-northeast-3",
    "ap-south-1", "ap-south-2", "ap-southeast-1", "ap-southeast-2", "ap-southeast-3",
    "ap-southeast-4", "ap-southeast-5", "ap-southeast-6", "ap-southeast-7", "ca-central-1",
    "ca-west-1", "cn-north-1", "cn-northwest-1", "eu-central-1", "eu-central-2", "eu-north-1",
    "eu-south-1", "eu-south-2", "eu-west-1", "eu-west-2", "eu-west-3", "eusc-de-east-1",
    "il-central-1", "me-central-1", "me-south-1", "mx-central-1", "sa-east-1", "us-east-1",
    "us-east-2", "us-gov-east-1", "us-gov-west-1", "us-west-1", "us-west-2",
];

/// `aws.Region`, the closed enum of a provider's or backend's `region`.
pub fn region_enum() -> &'static EnumShape {
    static REGION: LazyLock<EnumShape> =
        LazyLock::new(|| EnumShape::new("aws.Region", REGIONS.iter().copied(), Openness::Closed));
    &REGION
}

/// The second part of an ARN in this region.
pub fn partition_of(region: &str) -> &'static str {
    [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")]
        .into_iter()
        .find(|(prefix, _)| region.starts_with(prefix))
        .map_or("aws", |(_, partition)| partition)
}
