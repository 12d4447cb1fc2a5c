//! How a resource names its parent, for the listings that are made under one.

use serde_json::{Value as Json, json};

use crate::Place;
use crate::store::Store;

const RECORD_SET: &str = "AWS::Route53::RecordSet";

/// Fills in the parent that a handler would work out from another property.
pub(crate) fn complete(store: Store, place: &Place, type_name: &str, properties: &mut Json) -> rusqlite::Result<()> {
    let text = |name: &str| properties.get(name).and_then(Json::as_str).map(str::to_owned);
    if type_name == RECORD_SET
        && text("HostedZoneId").is_none()
        && let Some(name) = text("HostedZoneName")
        && let Some(zone) = zone_named(store, place, &name)?
    {
        properties["HostedZoneId"] = json!(zone);
    } else if type_name == "AWS::ApplicationAutoScaling::ScalingPolicy"
        && let Some(target) = text("ScalingTargetId")
        && let [resource, dimension, namespace] = Vec::from_iter(target.split('|'))[..]
    {
        for (name, value) in
            [("ResourceId", resource), ("ScalableDimension", dimension), ("ServiceNamespace", namespace)]
        {
            properties[name] = json!(value);
        }
    }
    Ok(())
}

/// A listing's inputs as the stored resources have them. A zone that the sandbox lacks is known only by its name.
pub(crate) fn as_stored(store: Store, place: &Place, type_name: &str, mut inputs: Json) -> rusqlite::Result<Json> {
    complete(store, place, type_name, &mut inputs)?;
    if let Json::Object(inputs) = &mut inputs
        && type_name == RECORD_SET
        && inputs.contains_key("HostedZoneId")
    {
        inputs.remove("HostedZoneName");
    }
    Ok(inputs)
}

/// A parent may have been given by its name, and be asked for by its ARN, or the other way round.
pub(crate) fn is_under(properties: &Json, inputs: &Json) -> bool {
    let ends_arn = |arn: &str, name: &str| {
        // A function's ARN may go on with an alias.
        let unqualified = arn.split_once(":function:").and_then(|(_, rest)| rest.split(':').next());
        let is_last = arn.strip_suffix(name).is_some_and(|head| head.ends_with([':', '/']));
        arn.starts_with("arn:") && (is_last || unqualified == Some(name))
    };
    inputs.as_object().into_iter().flatten().all(|(name, wanted)| match (&properties[name], wanted) {
        (Json::String(own), Json::String(wanted)) => {
            own.trim_end_matches('.') == wanted.trim_end_matches('.') || ends_arn(own, wanted) || ends_arn(wanted, own)
        }
        (own, wanted) => own == wanted,
    })
}

fn zone_named(store: Store, place: &Place, name: &str) -> rusqlite::Result<Option<String>> {
    let zones = store.page(place, "AWS::Route53::HostedZone", "", u32::MAX)?;
    let is_named = |own: &str| own.trim_end_matches('.').eq_ignore_ascii_case(name.trim_end_matches('.'));
    let mut zones = zones.into_iter().map(|zone| zone.resource);
    Ok(zones.find(|zone| zone.properties["Name"].as_str().is_some_and(is_named)).map(|zone| zone.identifier))
}
