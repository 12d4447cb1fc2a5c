//! Databases, caches and search.

use super::Charges;
use crate::cost::charge::Charge;
use crate::cost::inventory::{Source, Subject};
use crate::cost::values::{Found, Gap, Values, unusable};

const RDS: &str = "AmazonRDS";
const SINGLE_ZONE: &str = "Single-AZ";

/// An `engine`, as the price list spells it.
struct Engine {
    name: &'static str,
    edition: Option<&'static str>,
}

impl Engine {
    fn of(own: Values<'_>) -> Found<Self> {
        let (name, edition) = match own.needed_text("engine")?.to_ascii_lowercase().trim_end_matches("-cdb") {
            "postgres" => ("PostgreSQL", None),
            "mysql" => ("MySQL", None),
            "mariadb" => ("MariaDB", None),
            "aurora" | "aurora-mysql" => ("Aurora MySQL", None),
            "aurora-postgresql" => ("Aurora PostgreSQL", None),
            "oracle-ee" => ("Oracle", Some("Enterprise")),
            "oracle-se2" => ("Oracle", Some("Standard Two")),
            "sqlserver-ee" => ("SQL Server", Some("Enterprise")),
            "sqlserver-se" => ("SQL Server", Some("Standard")),
            "sqlserver-ex" => ("SQL Server", Some("Express")),
            "sqlserver-web" => ("SQL Server", Some("Web")),
            _ => return Err(unusable("engine")),
        };
        Ok(Self { name, edition })
    }

    fn is_aurora(&self) -> bool {
        self.name.starts_with("Aurora")
    }

    fn hours(&self, class: &str, deployment: &str) -> Charge {
        let hours = Charge::hourly("instance class", RDS).family("Database Instance").asking("instanceType", class);
        hours.asking("databaseEngine", self.name).having("deploymentOption", deployment)
    }

    /// The IOPS and the MiB a second that gp3 includes. A volume that is large enough to be striped has four times as much.
    fn gp3_baseline(&self, size: f64) -> (f64, f64) {
        let is_striped = match self.name {
            "SQL Server" => false,
            "Oracle" => size >= 200.0,
            _ => size >= 400.0,
        };
        if is_striped { (12_000.0, 500.0) } else { (3_000.0, 125.0) }
    }
}

pub fn instance(subject: Subject<'_>) -> Charges {
    let own = subject.values;
    let (engine, class) = (Engine::of(own)?, own.needed_text("db_instance_class")?);
    if engine.is_aurora() {
        return aurora_instance(subject, &engine, class);
    }
    let deployment = if own.is_on("multi_az")? { "Multi-AZ" } else { SINGLE_ZONE };
    let mut hours = engine.hours(class, deployment);
    if let Some(edition) = engine.edition {
        let is_own = own.text("license_model")?.map_or(engine.name == "Oracle", |model| model.starts_with("bring"));
        let licence = if is_own { "Bring your own license" } else { "License included" };
        hours = hours.having("databaseEdition", edition).having("licenseModel", licence);
    }
    let is_mirrored = engine.name == "SQL Server" && deployment != SINGLE_ZONE;
    let mut charges = storage(own, &engine, if is_mirrored { "Multi-AZ (SQL Server Mirror)" } else { deployment })?;
    charges.insert(0, hours);
    Ok(charges)
}

/// Aurora's storage is paid by use, but its kind sets the price of the instances.
fn aurora_instance(subject: Subject<'_>, engine: &Engine, class: &str) -> Charges {
    let cluster = subject.follow(Source::DatabaseCluster, subject.values, "db_cluster_identifier");
    let settings = cluster.as_ref().map_or(subject.values, |cluster| cluster.values);
    let kind = if settings.text("storage_type")? == Some("aurora-iopt1") { "IOOptimized" } else { "" };
    if class != "db.serverless" {
        return Ok(vec![engine.hours(class, SINGLE_ZONE).usage_has(&format!("InstanceUsage{kind}:"))]);
    }
    let least = cluster?.values.needed_number("serverless_v2_scaling_configuration.min_capacity")?;
    let hours = Charge::hourly("capacity", RDS).family("ServerlessV2").having("databaseEngine", engine.name);
    Ok(vec![hours.usage(&format!("Aurora:ServerlessV2{kind}Usage")).times(least)])
}

/// Only a cluster with readable standbys has instances of its own.
pub fn cluster(own: Values<'_>) -> Charges {
    let Some(class) = own.text("db_cluster_instance_class")? else { return Ok(Vec::new()) };
    let (engine, deployment) = (Engine::of(own)?, "Multi-AZ (readable standbys)");
    Ok([vec![engine.hours(class, deployment)], storage(own, &engine, deployment)?].concat())
}

fn storage(own: Values<'_>, engine: &Engine, deployment: &str) -> Charges {
    let size = own.needed_number("allocated_storage")?;
    let iops = own.number("iops")?.unwrap_or(0.0);
    let month = |what, family| {
        Charge::monthly(what, RDS).family(family).asking("databaseEngine", "Any").having("deploymentOption", deployment)
    };
    let space = |kind| month("storage", "Database Storage").having("volumeType", kind).times(size);
    let operations = month("IOPS", "Provisioned IOPS");
    Ok(match own.text("storage_type")?.unwrap_or(if iops > 0.0 { "io1" } else { "gp2" }) {
        "standard" => vec![space("Magnetic")],
        "gp2" => vec![space("General Purpose")],
        "gp3" => {
            let (free_iops, free_mibps) = engine.gp3_baseline(size);
            let extra_mibps = own.number("storage_throughput")?.unwrap_or(0.0) - free_mibps;
            vec![
                space("General Purpose-GP3"),
                operations.usage_has("GP3").times((iops - free_iops).max(0.0)),
                month("throughput", "Provisioned Throughput").times(extra_mibps.max(0.0)),
            ]
        }
        "io1" => vec![space("Provisioned IOPS"), operations.usage_lacks("GP3").usage_lacks("IO2").times(iops)],
        "io2" => vec![space("Provisioned IOPS-IO2"), operations.usage_has("IO2").times(iops)],
        _ => return Err(unusable("storage_type")),
    })
}

fn cache_nodes(own: Values<'_>, count: f64) -> Charges {
    let node = own.needed_text("cache_node_type")?;
    let hours = Charge::hourly("node type", "AmazonElastiCache").family("Cache Instance").asking("instanceType", node);
    let hours = hours.having("cacheEngine", own.text("engine")?.unwrap_or("redis"));
    Ok(vec![hours.usage(&format!("NodeUsage:{node}")).times(count)])
}

pub fn cache_cluster(own: Values<'_>) -> Charges {
    cache_nodes(own, own.number("num_cache_nodes")?.unwrap_or(1.0))
}

/// The size can be written in three ways, and a read may hold several. Those that only the files can give go first.
pub fn replication_group(own: Values<'_>) -> Charges {
    let (shards, replicas) = (own.number("num_node_groups")?, own.number("replicas_per_node_group")?);
    let groups = own.blocks("node_group_configuration")?;
    let count = if !groups.is_empty() {
        let nodes = |group: &Values<'_>| Ok(1.0 + group.number("replica_count")?.or(replicas).unwrap_or(0.0));
        groups.iter().map(nodes).sum::<Found<f64>>()?
    } else if let Some(nodes) = own.number("num_cache_clusters")?.filter(|_| shards.is_none_or(|count| count <= 1.0)) {
        nodes
    } else {
        shards.unwrap_or(1.0) * (1.0 + replicas.unwrap_or(0.0))
    };
    cache_nodes(own, count)
}

pub fn search_domain(own: Values<'_>) -> Charges {
    let nodes = |kind: &str, count: f64| {
        let hours = Charge::hourly("instance type", "AmazonES").family("Amazon OpenSearch Service Instance");
        hours.asking("instanceType", kind).usage_has("ESInstance").times(count)
    };
    let count = own.number("cluster_config.instance_count")?.unwrap_or(1.0);
    let mut charges = vec![nodes(own.needed_text("cluster_config.instance_type")?, count)];
    for role in ["cluster_config.dedicated_master", "cluster_config.warm"] {
        if own.is_on(&format!("{role}_enabled"))? {
            let kind = own.needed_text(&format!("{role}_type"))?;
            charges.push(nodes(kind, own.number(&format!("{role}_count"))?.unwrap_or(3.0)));
        }
    }
    Ok(charges)
}

pub fn warehouse(own: Values<'_>) -> Charges {
    let nodes = own.number("number_of_nodes")?.unwrap_or(1.0) * if own.is_on("multi_az")? { 2.0 } else { 1.0 };
    let hours = Charge::hourly("node type", "AmazonRedshift").family("Compute Instance");
    Ok(vec![hours.asking("instanceType", own.needed_text("node_type")?).times(nodes)])
}

pub fn graph_instance(own: Values<'_>) -> Charges {
    match own.needed_text("db_instance_class")? {
        "db.serverless" => Err(Gap("it is paid for by the capacity that it uses".to_owned())),
        class => {
            let hours = Charge::hourly("instance class", "AmazonNeptune").asking("instanceType", class);
            Ok(vec![hours.usage_has("InstanceUsage:")])
        }
    }
}

pub fn table(own: Values<'_>) -> Charges {
    if own.text("billing_mode")? == Some("PAY_PER_REQUEST") {
        return Ok(Vec::new());
    }
    let class = if own.text("table_class")? == Some("STANDARD_INFREQUENT_ACCESS") { "IA" } else { "" };
    let parts = [vec![own], own.blocks("global_secondary_indexes")?].concat();
    let units = |what, group: &str, path: &str| {
        let count = parts.iter().map(|part| Ok(part.number(path)?.unwrap_or(0.0))).sum::<Found<f64>>()?;
        let hours = Charge::hourly(what, "AmazonDynamoDB").family("Provisioned IOPS");
        Ok(hours.having("group", &format!("{group}{class}")).times(count))
    };
    Ok(vec![
        units("read capacity", "DDB-ReadUnits", "provisioned_throughput.read_capacity_units")?,
        units("write capacity", "DDB-WriteUnits", "provisioned_throughput.write_capacity_units")?,
    ])
}
