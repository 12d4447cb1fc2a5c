//! Enums that the schemas leave as plain strings.

use super::shapes::Site;
use crate::{EnumShape, Openness, REGIONS};

/// The enum that a string with no `enum` keyword is known to be. `name` is what to call it.
pub(super) fn listed(site: &Site, name: &str) -> Option<EnumShape> {
    let open = site.fact(|facts| &facts.open_enums).map(|values| (values, Openness::Open));
    let (values, openness) = open.or_else(|| Some((site.fact(|facts| &facts.enums)?, Openness::Closed)))?;
    Some(EnumShape::new(name, values.iter().map(String::as_str), openness))
}

/// The enum of a property that holds a region or an availability zone.
pub(super) fn place(site: &Site) -> Option<EnumShape> {
    if site.is_among(|facts| &facts.zones) {
        let zones = EnumShape::new("aws.AvailabilityZone.ZoneName", [], Openness::Place);
        return Some(EnumShape { other_names: vec!["AvailabilityZone".to_owned()], ..zones });
    }
    let is_region = site.is_among(|facts| &facts.regions);
    is_region.then(|| EnumShape::new("aws.Region", REGIONS.iter().copied(), Openness::Place))
}
