//! What each type is charged for, whether it is used or not. Where the files leave a value out, AWS's default counts.

mod compute;
mod databases;
mod network;
mod services;

use carina_lang::Address;

use super::charge::Charge;
use super::inventory::Subject;
use super::values::{Found, Values};

type Charges = Found<Vec<Charge>>;

enum Rule {
    Flat(fn() -> Charge),
    Own(fn(Values<'_>) -> Charges),
    /// It looks at other resources too.
    Tied(fn(Subject<'_>) -> Charges),
}

/// The `aws` provider's types have the same paths.
fn rule(address: &Address) -> Option<Rule> {
    use Rule::{Flat, Own, Tied};
    Some(match address.ty.path() {
        "acmpca.CertificateAuthority" => Own(services::certificate_authority),
        "amazonmq.Broker" => Own(services::message_broker),
        "autoscaling.AutoScalingGroup" => Tied(compute::scaling_group),
        "cloudwatch.Alarm" => Own(services::alarm),
        "cloudwatch.CompositeAlarm" => Flat(services::composite_alarm),
        "dynamodb.Table" => Own(databases::table),
        "ec2.Eip" => Own(network::elastic_ip),
        "ec2.Instance" => Tied(compute::instance),
        "ec2.NatGateway" => Own(network::nat_gateway),
        "ec2.TransitGatewayAttachment" | "ec2.TransitGatewayVpcAttachment" => Flat(network::gateway_attachment),
        "ec2.Volume" => Own(compute::volume),
        "ec2.VpcEndpoint" => Own(network::endpoint),
        "ec2.VpnConnection" => Own(network::vpn),
        "ecs.Service" => Tied(compute::container_service),
        "eks.Cluster" => Flat(compute::kubernetes_cluster),
        "eks.Nodegroup" => Tied(compute::node_group),
        "elasticache.CacheCluster" => Own(databases::cache_cluster),
        "elasticache.ReplicationGroup" => Own(databases::replication_group),
        "elasticloadbalancing.LoadBalancer" => Flat(network::classic_load_balancer),
        "elasticloadbalancingv2.LoadBalancer" => Own(network::load_balancer),
        "kinesis.Stream" => Own(services::stream),
        "kms.Key" | "kms.ReplicaKey" => Flat(services::key),
        "msk.Cluster" => Own(services::kafka_cluster),
        "mwaa.Environment" => Own(services::airflow),
        "neptune.DbInstance" => Own(databases::graph_instance),
        "networkfirewall.Firewall" => Own(network::firewall),
        "opensearchservice.Domain" => Own(databases::search_domain),
        "rds.DbCluster" => Own(databases::cluster),
        "rds.DbInstance" => Tied(databases::instance),
        "redshift.Cluster" => Own(databases::warehouse),
        "route53.HostedZone" => Flat(network::hosted_zone),
        "route53resolver.ResolverEndpoint" => Own(network::resolver),
        "secretsmanager.Secret" => Flat(services::secret),
        "transfer.Server" => Own(services::transfer_server),
        "wafv2.WebAcl" => Own(network::web_acl),
        _ => return None,
    })
}

pub fn is_priced(address: &Address) -> bool {
    rule(address).is_some()
}

pub fn rests_on_another(address: &Address) -> bool {
    matches!(rule(address), Some(Rule::Tied(_)))
}

pub fn charges(subject: Subject<'_>) -> Charges {
    let mut charges = match rule(subject.entry.address) {
        None => Vec::new(),
        Some(Rule::Flat(charge)) => vec![charge()],
        Some(Rule::Own(charges)) => charges(subject.values)?,
        Some(Rule::Tied(charges)) => charges(subject)?,
    };
    charges.retain(|charge| !charge.is_nothing());
    Ok(charges)
}

fn times(charges: Vec<Charge>, count: f64) -> Vec<Charge> {
    charges.into_iter().map(|charge| charge.times(count)).collect()
}
