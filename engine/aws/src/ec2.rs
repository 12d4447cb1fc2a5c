//! The zones and images, which Cloud Control does not have.

use carina_core::provider::CloudError;
use serde_json::{Value as Json, json};

use crate::errors::rejected;
use crate::lookup::not_found;
use crate::query_api::{QueryApi, parameters};
use crate::session::Session;
use crate::xml::Element;

/// Not local or Wavelength zones, which an account may have opted into and few services run in.
const ORDINARY_ZONE: &str = "availability-zone";
const AVAILABLE: &str = "available";

pub(crate) async fn zones(session: &Session) -> Result<Json, CloudError> {
    let asked = filters([("zone-type", ORDINARY_ZONE), ("state", AVAILABLE)]);
    let pages = QueryApi::ec2(session.config.clone()).ec2_pages("DescribeAvailabilityZones", asked).await?;
    let zones = pages.iter().flat_map(|page| page.members("availabilityZoneInfo"));
    let usable = zones.filter(|zone| has(zone, "zoneType", ORDINARY_ZONE) && has(zone, "zoneState", AVAILABLE));
    let mut names: Vec<&str> = usable.filter_map(|zone| zone.text_of("zoneName")).collect();
    names.sort_unstable();
    // A loop over none would plan to delete all that it has made.
    if names.is_empty() {
        return Err(not_found(format!("EC2 names no available zone in {}", session.region)));
    }
    Ok(json!({"names": names}))
}

pub(crate) async fn newest_image(session: &Session, owners: &[&str], name: &str) -> Result<Json, CloudError> {
    // EC2 would search everybody's images.
    if owners.is_empty() || owners.iter().any(|owner| owner.trim().is_empty()) {
        return Err(rejected(
            "InvalidRequest",
            "`owners` must name an account, `self` or `amazon`, and have no empty text",
        ));
    }
    let mut asked = filters([("name", name), ("state", AVAILABLE)]);
    asked.extend((1..).zip(owners).map(|(number, owner)| (format!("Owner.{number}"), (*owner).to_owned())));
    let pages = QueryApi::ec2(session.config.clone()).ec2_pages("DescribeImages", asked).await?;
    let images =
        pages.iter().flat_map(|page| page.members("imagesSet")).filter(|image| has(image, "imageState", AVAILABLE));
    // Dates are in UTC and of one width, so they sort as text. The name and the ID settle a tie the same way each time.
    let dated = images
        .filter_map(|image| Some((image.text_of("creationDate"), image.text_of("name"), image.text_of("imageId")?)));
    let (_, found, id) = dated.max().ok_or_else(|| {
        let (owners, region) = (owners.join(" or "), &session.region);
        not_found(format!(
            "no available image of {owners} in {region} is named `{name}`. In a name, `*` stands for any text"
        ))
    })?;
    Ok(json!({"image_id": id, "name": found}))
}

fn filters<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    let filter = |(number, (name, value)): (usize, (&str, &str))| {
        parameters([(&format!("Filter.{number}.Name"), name), (&format!("Filter.{number}.Value.1"), value)])
    };
    (1..).zip(pairs).flat_map(filter).collect()
}

/// An answer that does not say has been filtered by EC2.
fn has(item: &Element, property: &str, wanted: &str) -> bool {
    item.text_of(property).is_none_or(|value| value == wanted)
}
