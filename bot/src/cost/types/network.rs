//! Gateways, load balancers, addresses, names and firewalls.

use super::Charges;
use crate::cost::charge::Charge;
use crate::cost::values::{Gap, Values, unusable};

const VPC: &str = "AmazonVPC";

pub fn public_address() -> Charge {
    Charge::hourly("public address", VPC).usage("PublicIPv4:InUseAddress")
}

/// An address from a range that the account brought is free.
pub fn elastic_ip(own: Values<'_>) -> Charges {
    let is_amazons = own.text("public_ipv4_pool")?.is_none_or(|pool| pool == "amazon");
    Ok(Vec::from_iter(is_amazons.then(public_address)))
}

pub fn nat_gateway(own: Values<'_>) -> Charges {
    if own.text("availability_mode")? == Some("regional") {
        return Err(Gap("it is paid for in each zone that it spreads to".to_owned()));
    }
    Ok(vec![Charge::hourly("hours", "AmazonEC2").family("NAT Gateway").usage("NatGateway-Hours")])
}

fn balancer_hours(family: &str) -> Charge {
    Charge::hourly("hours", "AWSELB").family(family).usage("LoadBalancerUsage")
}

pub fn classic_load_balancer() -> Charge {
    balancer_hours("Load Balancer")
}

pub fn load_balancer(own: Values<'_>) -> Charges {
    Ok(vec![balancer_hours(match own.text("type")? {
        None | Some("application") => "Load Balancer-Application",
        Some("network") => "Load Balancer-Network",
        Some("gateway") => "Load Balancer-Gateway",
        Some(_) => return Err(unusable("type")),
    })])
}

pub fn endpoint(own: Values<'_>) -> Charges {
    match own.text("vpc_endpoint_type")? {
        None | Some("Gateway") => Ok(Vec::new()),
        Some("Interface") => {
            let hours = Charge::hourly("hours", VPC).family("VpcEndpoint").usage("VpcEndpoint-Hours");
            Ok(vec![hours.times(own.count("subnet_ids")?)])
        }
        Some(_) => Err(unusable("vpc_endpoint_type")),
    }
}

pub fn gateway_attachment() -> Charge {
    Charge::hourly("hours", VPC).asking("operation", "TransitGatewayVPC").usage("TransitGateway-Hours")
}

pub fn vpn(own: Values<'_>) -> Charges {
    if own.text("tunnel_bandwidth")?.is_some_and(|bandwidth| bandwidth != "standard") {
        return Err(unusable("tunnel_bandwidth"));
    }
    Ok(vec![Charge::hourly("hours", VPC).family("Cloud Connectivity").usage("VPN-Usage-Hours:ipsec.1")])
}

pub fn firewall(own: Values<'_>) -> Charges {
    let endpoints = own.count("subnet_mappings")? + own.count("availability_zone_mappings")?;
    let hours = Charge::hourly("endpoints", "AWSNetworkFirewall").family("AWS Firewall").usage("Endpoint-Hour");
    Ok(vec![hours.times(endpoints)])
}

pub fn hosted_zone() -> Charge {
    Charge::monthly("zone", "AmazonRoute53").global().family("DNS Zone").usage("HostedZone")
}

pub fn resolver(own: Values<'_>) -> Charges {
    let hours = Charge::hourly("addresses", "AmazonRoute53").family("DNS Query").usage("ResolverNetworkInterface");
    Ok(vec![hours.times(own.count("ip_addresses")?)])
}

pub fn web_acl(own: Values<'_>) -> Charges {
    let month = |what, usage| Charge::monthly(what, "awswaf").family("Web Application Firewall").usage(usage);
    Ok(vec![month("web ACL", "WebACLV2"), month("rules", "RuleV2").times(own.count("rules")?)])
}
