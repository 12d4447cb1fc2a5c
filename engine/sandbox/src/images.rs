//! The public machine images, and the parameters under `/aws/service/` that name the newest of each family.
//!
//! Names and owners follow AWS's. Versions, dates and IDs are invented, and an ID differs by region as AWS's do.

use std::sync::LazyLock;

use carina_schema::partition_of;
use serde_json::{Value as Json, json};

use crate::sample::seed_of;

const AMAZON_LINUX: Owner = Owner { account: "137112412989", alias: "amazon" };
const ECS: Owner = Owner { account: "591542846629", alias: "amazon" };
const EKS: Owner = Owner { account: "602401143452", alias: "amazon" };
const BOTTLEROCKET: Owner = Owner { account: "092701018921", alias: "amazon" };
const WINDOWS: Owner = Owner { account: "801119661308", alias: "amazon" };
const CANONICAL: Owner = Owner { account: "099720109477", alias: "amazon" };
const DEBIAN: Owner = Owner { account: "136693071363", alias: "amazon" };
/// Publishes a look-alike that is newer than the real thing, as anybody may.
const STRANGER: Owner = Owner { account: "999988887777", alias: "" };

/// The newest is neither first nor last, since EC2 answers in no order.
const RELEASES: [&str; 3] = ["2026-08-12", NEWEST, "2026-07-15"];
const NEWEST: &str = "2026-09-16";
const KUBERNETES_MINORS: std::ops::RangeInclusive<u32> = 28..=36;

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub account: &'static str,
    pub alias: &'static str,
}

pub(crate) struct Image {
    pub name: String,
    pub owner: Owner,
    pub date: &'static str,
}

struct Family {
    owner: Owner,
    /// With `#` for the date as `20260916`, or `%` for `2026.09.16`.
    name: String,
    /// Below `/aws/service/`.
    parameters: Vec<String>,
}

impl Image {
    pub fn id(&self, region: &str) -> String {
        format!("ami-0{:016x}", seed_of(&format!("{region} {} {}", self.owner.account, self.name)))
    }
}

impl Family {
    fn release(&self, date: &'static str) -> Image {
        let name = self.name.replace('#', &date.replace('-', "")).replace('%', &date.replace('-', "."));
        Image { name, owner: self.owner, date }
    }
}

pub(crate) fn all() -> impl Iterator<Item = Image> {
    let name = "al2023-ami-2023.9.20261001.0-kernel-6.1-x86_64".to_owned();
    let look_alike = Image { name, owner: STRANGER, date: "2026-10-01" };
    FAMILIES.iter().flat_map(|family| RELEASES.map(|date| family.release(date))).chain([look_alike])
}

/// The properties of a public parameter. They can be read by name, and no listing has them.
pub(crate) fn parameter(region: &str, name: &str) -> Option<Json> {
    let path = name.strip_prefix("/aws/service/")?;
    let newest = |path: &str| {
        FAMILIES
            .iter()
            .find(|family| family.parameters.iter().any(|own| own == path))
            .map(|family| family.release(NEWEST))
    };
    let value = newest(path).map(|image| image.id(region)).or_else(|| {
        // ECS and EKS also describe an image as a whole, one level up.
        let image = newest(&format!("{path}/image_id")).filter(|_| path.ends_with("/recommended"))?;
        Some(json!({"image_id": image.id(region), "image_name": image.name}).to_string())
    })?;
    let arn = format!("arn:{}:ssm:{region}::parameter{name}", partition_of(region));
    Some(json!({"Name": name, "Type": "String", "DataType": "text", "Value": value, "Arn": arn}))
}

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let mut all = Vec::new();
    let mut add =
        |owner, name: String, parameters: &[String]| all.push(Family { owner, name, parameters: parameters.to_vec() });
    let linux = |name: String| format!("ami-amazon-linux-latest/{name}");
    let ecs = |system: String| format!("ecs/optimized-ami/{system}/recommended/image_id");
    for (arch, debian_arch, in_ecs, in_eks) in [("x86_64", "amd64", "", ""), ("arm64", "arm64", "/arm64", "-arm64")] {
        for edition in ["al2023-ami", "al2023-ami-minimal"] {
            let kernel = |version: &str| linux(format!("{edition}-kernel-{version}-{arch}"));
            add(AMAZON_LINUX, format!("{edition}-2023.9.#.0-kernel-6.1-{arch}"), &[kernel("6.1"), kernel("default")]);
            add(AMAZON_LINUX, format!("{edition}-2023.9.#.0-kernel-6.12-{arch}"), &[kernel("6.12")]);
        }
        for (edition, volume) in [("hvm", "gp2"), ("hvm", "ebs"), ("kernel-5.10-hvm", "gp2"), ("minimal-hvm", "ebs")] {
            let parameter = linux(format!("amzn2-ami-{edition}-{arch}-{volume}"));
            add(AMAZON_LINUX, format!("amzn2-ami-{edition}-2.0.#.0-{arch}-{volume}"), &[parameter]);
        }
        add(
            ECS,
            format!("al2023-ami-ecs-hvm-2023.0.#-kernel-6.1-{arch}"),
            &[ecs(format!("amazon-linux-2023{in_ecs}"))],
        );
        add(ECS, format!("amzn2-ami-ecs-hvm-2.0.#-{arch}-ebs"), &[ecs(format!("amazon-linux-2{in_ecs}"))]);
        let bottlerocket = |variant: &str| [format!("bottlerocket/{variant}/{arch}/latest/image_id")];
        let machine = arch.replace("arm64", "aarch64");
        add(BOTTLEROCKET, format!("bottlerocket-aws-ecs-2-{machine}-v1.#"), &bottlerocket("aws-ecs-2"));
        for minor in KUBERNETES_MINORS {
            let eks = |system: String| [format!("eks/optimized-ami/1.{minor}/{system}/recommended/image_id")];
            for variant in ["standard", "nvidia"] {
                let name = format!("amazon-eks-node-al2023-{arch}-{variant}-1.{minor}-v#");
                add(EKS, name, &eks(format!("amazon-linux-2023/{arch}/{variant}")));
            }
            add(EKS, format!("amazon-eks{in_eks}-node-1.{minor}-v#"), &eks(format!("amazon-linux-2{in_eks}")));
            let variant = format!("aws-k8s-1.{minor}");
            add(BOTTLEROCKET, format!("bottlerocket-{variant}-{machine}-v1.#"), &bottlerocket(&variant));
        }
        for (version, word, volume) in [
            ("20.04", "focal", "gp2"),
            ("22.04", "jammy", "gp2"),
            ("24.04", "noble", "gp3"),
            ("26.04", "resolute", "gp3"),
        ] {
            let folder = if volume == "gp2" { "hvm-ssd" } else { "hvm-ssd-gp3" };
            let parameter = |release| {
                format!("canonical/ubuntu/server/{release}/stable/current/{debian_arch}/hvm/ebs-{volume}/ami-id")
            };
            let name = format!("ubuntu/images/{folder}/ubuntu-{word}-{version}-{debian_arch}-server-#");
            add(CANONICAL, name, &[version, word].map(parameter));
        }
        for (version, word) in [("12", "bookworm"), ("13", "trixie")] {
            let parameter = |release| format!("debian/release/{release}/latest/{debian_arch}");
            add(DEBIAN, format!("debian-{version}-{debian_arch}-#-1"), &[version, word].map(parameter));
        }
    }
    for volume in ["gp2", "ebs"] {
        add(
            AMAZON_LINUX,
            format!("amzn-ami-hvm-2018.03.0.#.0-x86_64-{volume}"),
            &[linux(format!("amzn-ami-hvm-x86_64-{volume}"))],
        );
    }
    add(
        ECS,
        "al2023-ami-ecs-gpu-hvm-2023.0.#-kernel-6.1-x86_64-ebs".to_owned(),
        &[ecs("amazon-linux-2023/gpu".to_owned())],
    );
    add(ECS, "amzn2-ami-ecs-gpu-hvm-2.0.#-x86_64-ebs".to_owned(), &[ecs("amazon-linux-2/gpu".to_owned())]);
    for year in [2016, 2019, 2022, 2025] {
        for (edition, below) in [
            ("Full-Base", ""),
            ("Core-Base", ""),
            ("Full-ECS_Optimized", "/image_id"),
            ("Core-ECS_Optimized", "/image_id"),
        ] {
            let name = format!("Windows_Server-{year}-English-{edition}");
            add(WINDOWS, format!("{name}-%"), &[format!("ami-windows-latest/{name}{below}")]);
        }
    }
    all
});
