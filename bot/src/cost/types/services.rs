//! Messaging, monitoring, keys and the other managed services.

use super::Charges;
use crate::cost::charge::Charge;
use crate::cost::values::{Values, unusable};

fn alarm_month(usage: &str) -> Charge {
    Charge::monthly("alarm", "AmazonCloudWatch").family("Alarm").usage(usage)
}

/// An alarm is paid for by each metric that it lists, and a band of expected values counts as two more.
pub fn alarm(own: Values<'_>) -> Charges {
    let per_metric = |period: Option<f64>| {
        let is_fine = period.is_some_and(|seconds| seconds < 60.0);
        alarm_month(if is_fine { "CW:HighResAlarmMonitorUsage" } else { "CW:AlarmMonitorUsage" })
    };
    let queries = own.blocks("metrics")?;
    if queries.is_empty() {
        return Ok(vec![per_metric(own.number("period")?)]);
    }
    let mut charges = Vec::new();
    for query in queries {
        if let Some(metric) = query.block("metric_stat")? {
            charges.push(per_metric(metric.number("period")?));
        }
    }
    if own.0.contains_key("threshold_metric_id") {
        charges.extend(charges.first().cloned().map(|metric| metric.times(2.0)));
    }
    if charges.is_empty() { Err(unusable("kind of metrics")) } else { Ok(charges) }
}

pub fn composite_alarm() -> Charge {
    alarm_month("CW:CompositeAlarmMonitorUsage")
}

pub fn key() -> Charge {
    Charge::monthly("key", "awskms").family("Encryption Key").usage("KMS-Keys")
}

pub fn secret() -> Charge {
    Charge::monthly("secret", "AWSSecretsManager").family("Secret")
}

pub fn certificate_authority(own: Values<'_>) -> Charges {
    let is_short_lived = own.text("usage_mode")? == Some("SHORT_LIVED_CERTIFICATE");
    let usage = if is_short_lived { "ShortLivedCertificatePrivateCA" } else { "PaidPrivateCA" };
    Ok(vec![Charge::monthly("authority", "AWSCertificateManager").usage(usage)])
}

pub fn kafka_cluster(own: Values<'_>) -> Charges {
    let kind = own.needed_text("broker_node_group_info.instance_type")?;
    let hours = Charge::hourly("broker type", "AmazonMSK").family("Managed Streaming for Apache Kafka (MSK)");
    Ok(vec![hours.usage_ends(kind).times(own.needed_number("number_of_broker_nodes")?)])
}

/// The price of a pair or a cluster covers all its instances.
pub fn message_broker(own: Values<'_>) -> Charges {
    let kind = own.needed_text("host_instance_type")?;
    let is_single = own.needed_text("deployment_mode")?.eq_ignore_ascii_case("SINGLE_INSTANCE");
    let hours = Charge::hourly("instance type", "AmazonMQ").family("Broker Instances");
    let hours = hours.usage_ends(kind.strip_prefix("mq.").unwrap_or(kind)).usage_lacks("CRDR");
    let hours = hours.having("brokerEngine", own.needed_text("engine_type")?);
    Ok(vec![hours.having("deploymentOption", if is_single { "Single-AZ" } else { "Multi-AZ" })])
}

pub fn stream(own: Values<'_>) -> Charges {
    let hours = |what, usage| Charge::hourly(what, "AmazonKinesis").family("Kinesis Streams").usage(usage);
    if own.text("stream_mode_details.stream_mode")? == Some("ON_DEMAND") {
        return Ok(vec![hours("hours", "OnDemand-StreamHour")]);
    }
    let shards = own.needed_number("shard_count")?;
    let mut charges = vec![hours("shards", "Storage-ShardHour").times(shards)];
    if own.number("retention_period_hours")?.is_some_and(|kept| kept > 24.0) {
        charges.push(hours("extended retention", "Extended-ShardHour").times(shards));
    }
    Ok(charges)
}

pub fn airflow(own: Values<'_>) -> Charges {
    let class = own.text("environment_class")?.unwrap_or("mw1.small");
    let hours = Charge::hourly("environment class", "AmazonMWAA").asking("type", "Environment");
    Ok(vec![hours.having("size", class.strip_prefix("mw1.").unwrap_or(class))])
}

pub fn transfer_server(own: Values<'_>) -> Charges {
    let (storage, listed) = (own.text("domain")?.unwrap_or("S3"), own.texts("protocols")?);
    let hours = |protocol: &str| {
        let hours = Charge::hourly("protocol", "AWSTransfer").family("AWS Transfer Family").usage("ProtocolHours");
        hours.having("operation", &format!("{protocol}:{storage}"))
    };
    Ok(if listed.is_empty() { vec![hours("SFTP")] } else { listed.into_iter().map(hours).collect() })
}
