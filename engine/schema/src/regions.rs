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

const DIRECTIONS: [&str; 9] =
    ["central", "east", "north", "northeast", "northwest", "south", "southeast", "southwest", "west"];

/// `aws.Region`, the closed enum of a provider's or backend's `region`.
pub fn region_enum() -> &'static EnumShape {
    static REGION: LazyLock<EnumShape> =
        LazyLock::new(|| EnumShape::new("aws.Region", REGIONS.iter().copied(), Openness::Closed));
    &REGION
}

/// What to make of a name that has a region's form and is not in [`REGIONS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnlistedRegion {
    /// AWS may have opened it since.
    Plausible {
        nearest: Option<&'static str>,
    },
    Misspelt {
        meant: &'static str,
    },
}

/// `None` for a listed region, and for a name that is not formed like `eu-west-1` or `us-gov-east-1`.
pub fn unlisted_region(name: &str) -> Option<UnlistedRegion> {
    const SLIP: usize = 2;
    let parts: Vec<&str> = name.split('-').collect();
    let (&[area, direction, number] | &[area, _, direction, number]) = parts.as_slice() else { return None };
    let is_word = |part: &&str| (2..=12).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = number.starts_with(|first| ('1'..='9').contains(&first)) && number.parse::<u8>().is_ok();
    if REGIONS.contains(&name) || !is_number || area.len() > 4 || !parts[..parts.len() - 1].iter().all(is_word) {
        return None;
    }
    let reversed: String = area.chars().rev().chain(name[area.len()..].chars()).collect();
    if let Some(meant) = REGIONS.iter().find(|region| **region == reversed) {
        return Some(UnlistedRegion::Misspelt { meant });
    }
    // Of two that are as near, the one in the same area.
    let ranked = REGIONS.iter().map(|region| (strsim::osa_distance(name, region), !region.starts_with(area), *region));
    let nearest = ranked.min().filter(|(distance, ..)| *distance <= SLIP).map(|(.., region)| region);
    Some(match nearest {
        Some(meant) if !DIRECTIONS.contains(&direction) => UnlistedRegion::Misspelt { meant },
        nearest => UnlistedRegion::Plausible { nearest },
    })
}

/// The second part of an ARN in this region.
pub fn partition_of(region: &str) -> &'static str {
    [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")]
        .into_iter()
        .find(|(prefix, _)| region.starts_with(prefix))
        .map_or("aws", |(_, partition)| partition)
}

/// The domain under which this region's services are.
pub fn url_suffix_of(region: &str) -> &'static str {
    match partition_of(region) {
        "aws-cn" => "amazonaws.com.cn",
        "aws-eusc" => "amazonaws.eu",
        _ => "amazonaws.com",
    }
}
