//! What an account holds, and who has made it: Cloud Control's listings, EC2's defaults and CloudFormation's stacks.

use std::collections::BTreeSet;

use async_trait::async_trait;
use carina_core::provider::{CloudError, Identifier, Inventory, Page, StackMember};
use futures::future::try_join_all;
use serde_json::Value as Json;

use crate::query_api::{QueryApi, parameters};
use crate::session::Session;
use crate::xml::Element;

/// One of EC2's calls, and how to tell from its answer what EC2 has made by itself.
struct Ec2Defaults {
    action: &'static str,
    list: &'static str,
    /// The filter that keeps only those, and the path at which an item then says `true`.
    filter: &'static str,
    flag: &'static str,
    ids: &'static [&'static str],
}

const EC2_DEFAULTS: [Ec2Defaults; 6] = [
    Ec2Defaults {
        action: "DescribeSubnets",
        list: "subnetSet",
        filter: "default-for-az",
        flag: "defaultForAz",
        ids: &["subnetId"],
    },
    Ec2Defaults {
        action: "DescribeRouteTables",
        list: "routeTableSet",
        filter: "association.main",
        flag: "associationSet/item/main",
        ids: &["routeTableId"],
    },
    Ec2Defaults {
        action: "DescribeNetworkAcls",
        list: "networkAclSet",
        filter: "default",
        flag: "default",
        ids: &["networkAclId", "associationSet/item/networkAclAssociationId"],
    },
    Ec2Defaults {
        action: "DescribeNetworkInterfaces",
        list: "networkInterfaceSet",
        filter: "requester-managed",
        flag: "requesterManaged",
        ids: &["networkInterfaceId", "attachment/attachmentId", "association/associationId"],
    },
    Ec2Defaults {
        action: "DescribeNetworkInterfaces",
        list: "networkInterfaceSet",
        filter: "attachment.delete-on-termination",
        flag: "attachment/deleteOnTermination",
        ids: &["networkInterfaceId", "attachment/attachmentId"],
    },
    Ec2Defaults {
        action: "DescribeVolumes",
        list: "volumeSet",
        filter: "attachment.delete-on-termination",
        flag: "attachmentSet/item/deleteOnTermination",
        ids: &["volumeId"],
    },
];

#[async_trait]
impl Inventory for Session {
    async fn page(&self, cloud_name: &str, inputs: Option<&Json>, token: Option<&str>) -> Result<Page, CloudError> {
        self.cloud.page(cloud_name, inputs, token).await
    }

    async fn default_network_ids(&self) -> Result<BTreeSet<String>, CloudError> {
        let ec2 = QueryApi::ec2(self.config.clone());
        let ask = async |defaults: &Ec2Defaults| {
            let pages = ec2.ec2_pages(defaults.action, filter(defaults.filter, "true")).await?;
            let items = pages.iter().flat_map(|page| page.members(defaults.list));
            let flagged = items.filter(|item| texts_at(item, defaults.flag).contains(&"true"));
            let ids = flagged.flat_map(|item| defaults.ids.iter().flat_map(|path| texts_at(item, path)));
            Ok::<_, CloudError>(Vec::from_iter(ids.map(str::to_owned)))
        };
        let mut asking = Vec::new();
        for defaults in &EC2_DEFAULTS {
            asking.push(ask(defaults));
        }
        let (others, of_vpcs) = futures::try_join!(try_join_all(asking), defaults_of_vpcs(&ec2))?;
        Ok(others.into_iter().flatten().chain(of_vpcs).collect())
    }

    async fn stack_names(&self) -> Result<Vec<String>, CloudError> {
        let api = QueryApi::cloud_formation(self.config.clone());
        let pages = api.pages("ListStacks", Vec::new(), "NextToken").await?;
        let stacks = pages.iter().flat_map(|page| page.members("StackSummaries"));
        // A deleted stack is listed for 90 days.
        let live = stacks.filter(|stack| stack.text_of("StackStatus") != Some("DELETE_COMPLETE"));
        Ok(live.filter_map(|stack| stack.text_of("StackName")).map(str::to_owned).collect())
    }

    async fn stack_members(&self, stack: &str) -> Result<Vec<StackMember>, CloudError> {
        let api = QueryApi::cloud_formation(self.config.clone());
        let pages = api.pages("ListStackResources", parameters([("StackName", stack)]), "NextToken").await?;
        let member = |summary: &Element| {
            let exists = summary.text_of("ResourceStatus") != Some("DELETE_COMPLETE");
            let physical_id = summary.text_of("PhysicalResourceId").filter(|id| exists && !id.is_empty());
            StackMember {
                logical_id: summary.text_of("LogicalResourceId").unwrap_or_default().to_owned(),
                cloud_name: summary.text_of("ResourceType").unwrap_or_default().to_owned(),
                physical_id: physical_id.map(|id| Identifier(id.to_owned())),
            }
        };
        Ok(pages.iter().flat_map(|page| page.members("StackResourceSummaries")).map(member).collect())
    }
}

/// The default VPC with its gateway and its DHCP options, and the association of each VPC's first range.
async fn defaults_of_vpcs(ec2: &QueryApi) -> Result<Vec<String>, CloudError> {
    let (pages, mut ids) = (ec2.ec2_pages("DescribeVpcs", Vec::new()).await?, Vec::new());
    let mut default_vpc = None;
    for vpc in pages.iter().flat_map(|page| page.members("vpcSet")) {
        let ranges = vpc.members("cidrBlockAssociationSet");
        let first = ranges.filter(|range| range.text_of("cidrBlock") == vpc.text_of("cidrBlock"));
        ids.extend(first.filter_map(|range| range.text_of("associationId")).map(str::to_owned));
        if vpc.text_of("isDefault") == Some("true") {
            default_vpc = vpc.text_of("vpcId");
            ids.extend(default_vpc.into_iter().chain(vpc.text_of("dhcpOptionsId")).map(str::to_owned));
        }
    }
    if let Some(vpc) = default_vpc {
        let pages = ec2.ec2_pages("DescribeInternetGateways", filter("attachment.vpc-id", vpc)).await?;
        let gateways = pages.iter().flat_map(|page| page.members("internetGatewaySet"));
        ids.extend(gateways.filter_map(|gateway| gateway.text_of("internetGatewayId")).map(str::to_owned));
    }
    Ok(ids)
}

fn filter(name: &str, value: &str) -> Vec<(String, String)> {
    parameters([("Filter.1.Name", name), ("Filter.1.Value.1", value)])
}

fn texts_at<'a>(item: &'a Element, path: &str) -> Vec<&'a str> {
    match path.split_once('/') {
        None => item.text_of(path).into_iter().collect(),
        Some((name, rest)) => {
            item.children.iter().filter(|child| child.name == name).flat_map(|child| texts_at(child, rest)).collect()
        }
    }
}
