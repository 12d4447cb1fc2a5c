//! The calls by which EC2 tells what it has made by itself. The sandbox makes no default VPC, so a test plants the
//! objects, with a property such as `IsDefault` that Cloud Control's schema lacks.

use serde_json::Value as Json;

use crate::cloud_control::Session;
use crate::side_services::escape;

/// An action, its list, the type in it, the element for its ID, and the property that sets the flags in the XML after it.
const CALLS: [(&str, &str, &str, &str, &str, &str); 6] = [
    ("DescribeVpcs", "vpcSet", "VPC", "vpcId", "IsDefault", "<isDefault>?</isDefault>"),
    ("DescribeSubnets", "subnetSet", "Subnet", "subnetId", "DefaultForAz", "<defaultForAz>?</defaultForAz>"),
    (
        "DescribeRouteTables",
        "routeTableSet",
        "RouteTable",
        "routeTableId",
        "Main",
        "<associationSet><item><main>?</main></item></associationSet>",
    ),
    ("DescribeNetworkAcls", "networkAclSet", "NetworkAcl", "networkAclId", "IsDefault", "<default>?</default>"),
    (
        "DescribeNetworkInterfaces",
        "networkInterfaceSet",
        "NetworkInterface",
        "networkInterfaceId",
        "RequesterManaged",
        "<requesterManaged>?</requesterManaged>",
    ),
    (
        "DescribeVolumes",
        "volumeSet",
        "Volume",
        "volumeId",
        "DeleteOnTermination",
        "<attachmentSet><item><deleteOnTermination>?</deleteOnTermination></item></attachmentSet>",
    ),
];

/// `None` for another action. Only gateways are filtered, by `vpc`.
pub(crate) fn describe(session: &Session, action: &str, vpc: Option<&str>) -> rusqlite::Result<Option<String>> {
    let all = |resource: &str| session.store.page(session.caller, &format!("AWS::EC2::{resource}"), "", u32::MAX);
    if action == "DescribeInternetGateways" {
        let attachments = all("VPCGatewayAttachment")?;
        let attachments = attachments.iter().map(|stored| &stored.resource.properties);
        let attached = attachments.filter(|attachment| vpc.is_none_or(|vpc| attachment["VpcId"] == vpc));
        let item = |id: &str| format!("<item><internetGatewayId>{}</internetGatewayId></item>", escape(id));
        let items: String =
            attached.filter_map(|attachment| attachment["InternetGatewayId"].as_str()).map(item).collect();
        return Ok(Some(format!("<internetGatewaySet>{items}</internetGatewaySet>")));
    }
    let Some((_, list, resource, id, property, flags)) = CALLS.iter().find(|call| call.0 == action) else {
        return Ok(None);
    };
    let items = all(resource)?.into_iter().map(|stored| {
        let flags = flags.replace('?', &(stored.resource.properties[*property] == Json::Bool(true)).to_string());
        format!("<item><{id}>{}</{id}>{flags}</item>", escape(&stored.resource.identifier))
    });
    Ok(Some(format!("<{list}>{}</{list}>", items.collect::<String>())))
}
