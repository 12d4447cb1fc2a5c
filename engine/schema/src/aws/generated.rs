//! The types whose schemas `scripts/aws_schemas.py` takes from AWS's service models.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::lower::{Behaviour, lower};
use crate::{Additions, BucketSetting, ReadBack, ResourceType, Shape, Source, TypeName};

static SOURCES: LazyLock<BTreeMap<String, Source>> = LazyLock::new(|| {
    // The file is part of the binary, and a test builds every type.
    serde_json::from_str(include_str!("../../generated/aws-provider.json"))
        .unwrap_or_else(|error| panic!("the generated schemas: {error}"))
});

pub(super) fn bucket_setting(name: &TypeName) -> Option<ResourceType> {
    let operation = match BucketSetting::of(name)? {
        BucketSetting::Cors => "BucketCors",
        BucketSetting::Encryption => "BucketEncryption",
        BucketSetting::ObjectLock => "ObjectLockConfiguration",
        BucketSetting::PublicAccessBlock => "PublicAccessBlock",
        BucketSetting::Replication => "BucketReplication",
        BucketSetting::Website => "BucketWebsite",
        _ => name.resource(),
    };
    build(name, &format!("AmazonS3/latest/API/API_Put{operation}"))
}

/// `base` is Cloud Control's certificate, which makes one that is to write its own validation records.
pub(super) fn certificate(name: &TypeName, base: &ResourceType) -> Option<ResourceType> {
    let mut ty = build(name, "acm/latest/APIReference/API_RequestCertificate")?;
    ty.handlers.create.timeout = base.handlers.create.timeout;
    let is_name = |name: &str| ["domain_name", "subject_alternative_names"].contains(&name);
    for field in ty.structs[0].fields.iter_mut().filter(|field| is_name(&field.name)) {
        field.shape.string_mut()?.read_back = ReadBack::AnyCase;
        // ACM adds the domain to its alternative names.
        if let Shape::List(names) = &mut field.shape {
            names.additions = Additions::Any;
        }
    }
    // Any number of certificates can be for one domain.
    Some(ResourceType { unique_name: None, can_coexist: true, ..ty })
}

fn build(name: &TypeName, page: &str) -> Option<ResourceType> {
    let ty = lower(name, SOURCES.get(name.path())?, Behaviour::SchemaAndFacts);
    Some(ResourceType { docs_url: format!("https://docs.aws.amazon.com/{page}.html"), ..ty })
}
