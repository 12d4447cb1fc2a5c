//! Instances, their disks, and containers.

use carina_core::plan::{Action, PlanValue};

use super::network::public_address;
use super::{Charges, times};
use crate::cost::charge::Charge;
use crate::cost::inventory::{Side, Source, Subject};
use crate::cost::values::{Found, Gap, Values, not_set, unusable};

const EC2: &str = "AmazonEC2";
const GP3_FREE_IOPS: f64 = 3_000.0;
const GP3_FREE_MIBPS: f64 = 125.0;
const IO2_TIER_IOPS: f64 = 32_000.0;
const FARGATE_FREE_GIB: f64 = 20.0;

/// A machine's settings. What the first of its layers leaves out comes from the next, as from a launch template.
struct Machine<'a> {
    layers: Vec<Values<'a>>,
    instance_type: Option<&'a str>,
    /// An image's ID does not tell, so Linux is assumed unless the type says otherwise.
    system: &'static str,
}

impl<'a> Machine<'a> {
    fn of(layers: impl IntoIterator<Item = Values<'a>>) -> Self {
        Self { layers: layers.into_iter().collect(), instance_type: None, system: "Linux" }
    }

    fn text(&self, paths: &[&str]) -> Found<Option<&'a str>> {
        let mut places = self.layers.iter().flat_map(|layer| paths.iter().map(move |path| (layer, path)));
        places.find_map(|(layer, path)| layer.text(path).transpose()).transpose()
    }

    fn blocks(&self, path: &str) -> Found<Vec<Values<'a>>> {
        let mut lists = self.layers.iter().map(|layer| layer.blocks(path));
        lists.find(|list| !list.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()))
    }

    fn charges(&self) -> Charges {
        if self.text(&["instance_market_options.market_type", "spot_price"])?.is_some() {
            return Err(spot());
        }
        let instance_type = match self.instance_type {
            Some(given) => given,
            None => self.text(&["instance_type"])?.ok_or_else(|| not_set("instance_type"))?,
        };
        let tenancy = match self.text(&["tenancy", "placement.tenancy", "placement_tenancy"])? {
            None | Some("default") => "Shared",
            Some("dedicated") => "Dedicated",
            Some(_) => return Err(Gap("it is paid for through its host".to_owned())),
        };
        let hours = Charge::hourly("instance type", EC2)
            .asking("instanceType", instance_type)
            .asking("operatingSystem", self.system)
            .asking("tenancy", tenancy)
            .asking("preInstalledSw", "NA")
            .asking("capacitystatus", "Used")
            .asking("licenseModel", "No License required");
        let mut charges = vec![hours];
        for mapping in self.blocks("block_device_mappings")? {
            // With no size it is the image's own disk, which the files do not describe.
            if let Some(ebs) = mapping.block("ebs")?
                && let Some(size) = ebs.number("volume_size")?
            {
                charges.extend(disk(ebs, size)?);
            }
        }
        for interface in self.blocks("network_interfaces")? {
            charges.extend(interface.is_on("associate_public_ip_address")?.then(public_address));
        }
        Ok(charges)
    }
}

fn spot() -> Gap {
    Gap("Spot prices are not in the price list".to_owned())
}

/// The data of the template that `specification` names. Only its newest version is in the files and in state.
fn launch_template<'a>(user: Subject<'a>, specification: Values<'a>) -> Found<Values<'a>> {
    let names = ["launch_template_id", "id", "launch_template_name", "name"];
    let name = names.into_iter().find(|name| specification.0.contains_key(*name)).unwrap_or(names[0]);
    let template = user.follow(Source::LaunchTemplate, specification, name)?;
    let before = template.entry.values(Side::Before);
    let is_replaced = template.entry.change.is_some_and(|change| matches!(change.action, Action::Replace { .. }));
    let values = match (specification.raw("version")?, before) {
        (Some(PlanValue::Unknown(_)), _) | (_, None) => template.values,
        _ if is_replaced => template.values,
        (Some(PlanValue::String(version)), _) if version == "$Latest" => template.values,
        (version, Some(before)) => {
            let version = match version {
                Some(PlanValue::String(version)) if version != "$Default" => Some(version.as_str()),
                _ => before.text("default_version_number")?,
            };
            if version != before.text("latest_version_number")? {
                return Err(Gap("it uses an earlier version of its launch template".to_owned()));
            }
            before
        }
    };
    values.block("launch_template_data")?.ok_or_else(|| Gap("its launch template's data is not in state".to_owned()))
}

pub fn instance(subject: Subject<'_>) -> Charges {
    let own = subject.values;
    let template = own.block("launch_template")?.map(|named| launch_template(subject, named)).transpose();
    // An instance that has its own type can do without a template that is out of sight.
    let template = if own.0.contains_key("instance_type") { template.unwrap_or_default() } else { template? };
    Machine::of([own].into_iter().chain(template)).charges()
}

pub fn scaling_group(subject: Subject<'_>) -> Charges {
    let own = subject.values;
    let count = own.number("desired_capacity")?.map_or_else(|| own.needed_number("min_size"), Ok)?;
    if count == 0.0 {
        return Ok(Vec::new());
    }
    if own.0.contains_key("mixed_instances_policy") {
        return Err(Gap("AWS chooses its instances".to_owned()));
    }
    let settings = match own.block("launch_template")? {
        Some(named) => launch_template(subject, named)?,
        None => subject.follow(Source::LaunchConfiguration, own, "launch_configuration_name")?.values,
    };
    Ok(times(Machine::of([settings]).charges()?, count))
}

pub fn node_group(subject: Subject<'_>) -> Charges {
    let own = subject.values;
    if own.text("capacity_type")?.is_some_and(|capacity| capacity != "ON_DEMAND") {
        return Err(spot());
    }
    // On demand, EKS takes the types in their order.
    let first_type = own.texts("instance_types")?.first().copied();
    let template = own.block("launch_template")?.map(|named| launch_template(subject, named)).transpose();
    let mut machine = Machine::of(if first_type.is_some() { template.unwrap_or_default() } else { template? });
    machine.instance_type = first_type.or(machine.text(&["instance_type"])?).or(Some("t3.medium"));
    if own.text("ami_type")?.is_some_and(|image| image.starts_with("WINDOWS")) {
        machine.system = "Windows";
    }
    let mut charges = machine.charges()?;
    charges.extend(own.number("disk_size")?.map(|size| storage("gp3", size)));
    Ok(times(charges, own.number("scaling_config.desired_size")?.unwrap_or(2.0)))
}

pub fn volume(own: Values<'_>) -> Charges {
    disk(own, own.needed_number("size")?)
}

fn storage(kind: &str, size: f64) -> Charge {
    Charge::monthly("storage", EC2).family("Storage").having("volumeApiName", kind).times(size)
}

fn disk(own: Values<'_>, size: f64) -> Charges {
    let kind = own.text("volume_type")?.unwrap_or("gp2");
    let iops = |ending: &str, count: f64| {
        let usage = format!("EBS:VolumeP-IOPS.{ending}");
        Charge::monthly("IOPS", EC2).family("System Operation").usage(&usage).times(count.max(0.0))
    };
    let mut charges = vec![storage(kind, size)];
    match kind {
        "gp3" => {
            let extra_mibps = (own.number("throughput")?.unwrap_or(0.0) - GP3_FREE_MIBPS).max(0.0);
            let throughput = Charge::monthly("throughput", EC2).family("Provisioned Throughput");
            charges.push(iops("gp3", own.number("iops")?.unwrap_or(0.0) - GP3_FREE_IOPS));
            // The price is for a GiB a second.
            charges.push(throughput.having("volumeApiName", "gp3").times(extra_mibps / 1024.0));
        }
        "io1" => charges.push(iops("piops", own.needed_number("iops")?)),
        "io2" => {
            let all = own.needed_number("iops")?;
            charges.push(iops("io2", all.min(IO2_TIER_IOPS)));
            charges.push(iops("io2.tier2", (all - IO2_TIER_IOPS).min(IO2_TIER_IOPS)));
            charges.push(iops("io2.tier3", all - 2.0 * IO2_TIER_IOPS));
        }
        _ => {}
    }
    Ok(charges)
}

pub fn kubernetes_cluster() -> Charge {
    Charge::hourly("control plane", "AmazonEKS").family("Compute").usage("AmazonEKS-Hours:perCluster")
}

pub fn container_service(subject: Subject<'_>) -> Charges {
    let own = subject.values;
    let mut is_on_fargate = own.text("launch_type")? == Some("FARGATE");
    for strategy in own.blocks("capacity_provider_strategy")? {
        match strategy.text("capacity_provider")? {
            Some("FARGATE_SPOT") => return Err(spot()),
            provider => is_on_fargate |= provider == Some("FARGATE"),
        }
    }
    if !is_on_fargate {
        return Ok(Vec::new());
    }
    let count = own.number("desired_count")?.unwrap_or(1.0);
    if count == 0.0 {
        return Ok(Vec::new());
    }
    let task = subject.follow(Source::TaskDefinition, own, "task_definition")?.values;
    let (vcpus, gigabytes) = (task_size(task, "cpu", "vcpu")?, task_size(task, "memory", "gb")?);
    let is_windows = task.text("runtime_platform.operating_system_family")?.is_some_and(|name| name != "LINUX");
    let platform = match task.text("runtime_platform.cpu_architecture")? {
        _ if is_windows => "Windows-",
        Some("ARM64") => "ARM-",
        _ => "",
    };
    let hours = |what, usage: &str, size: f64| {
        Charge::hourly(what, "AmazonECS").family("Compute").usage(&format!("Fargate-{usage}")).times(size * count)
    };
    let extra_disk = (task.number("ephemeral_storage.size_in_gi_b")?.unwrap_or(0.0) - FARGATE_FREE_GIB).max(0.0);
    Ok(vec![
        hours("vCPUs", &format!("{platform}vCPU-Hours:perCPU"), vcpus),
        hours("memory", &format!("{platform}GB-Hours"), gigabytes),
        hours("Windows licence", "Windows-OS-Hours:perCPU", if is_windows { vcpus } else { 0.0 }),
        hours("storage", "EphemeralStorage-GB-Hours", extra_disk),
    ])
}

/// `1024` and `1 vCPU` are the same, as are `2048` and `2 GB`.
fn task_size(task: Values<'_>, path: &str, unit: &str) -> Found<f64> {
    match task.needed_text(path)?.to_ascii_lowercase().strip_suffix(unit) {
        Some(whole) => whole.trim().parse().ok().filter(|size| (0.0..1e6).contains(size)).ok_or_else(|| unusable(path)),
        None => Ok(task.needed_number(path)? / 1024.0),
    }
}
