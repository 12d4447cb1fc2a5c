//! What AWS does to a resource's properties between taking them and giving them back.

use carina_schema::{Data, PathCursor, PathSet, PathStep, ResourceType, Shape, StructId};
use serde_json::{Map, Value as Json, json};

use crate::respell::respell;
use crate::{Quirks, validate};

/// Names that are read with a final dot.
const DNS_NAMES: [(&str, &str); 4] = [
    ("route53.HostedZone", "/Name"),
    ("route53.RecordSet", "/Name"),
    ("route53.RecordSet", "/AliasTarget/DNSName"),
    ("route53resolver.ResolverRule", "/DomainName"),
];

/// The properties as a read returns them: write-only values withheld, the quirks applied, unordered lists shuffled,
/// policies tidied and DNS names completed.
pub(crate) fn as_read(ty: &ResourceType, quirks: &Quirks, stored: &Json) -> Json {
    let mut properties = readable(ty, stored);
    respell(ty, quirks, &mut properties);
    rewrite(ty, &Shape::Struct(StructId::ROOT), &mut properties);
    for (_, pointer) in DNS_NAMES.iter().filter(|(path, _)| *path == ty.name.path()) {
        if let Some(Json::String(name)) = properties.pointer_mut(pointer)
            && !name.is_empty()
            && !name.ends_with('.')
        {
            name.push('.');
        }
    }
    properties
}

/// The properties without their write-only values.
pub(crate) fn readable(ty: &ResourceType, stored: &Json) -> Json {
    let mut properties = stored.clone();
    each_struct(ty, &Shape::Struct(StructId::ROOT), &mut properties, ty.write_only.cursor(), &mut |id, object, at| {
        for field in ty.structure(id).fields.iter().filter(|field| at.field(&field.name).is_covered()) {
            object.remove(&field.cloud_name);
        }
    });
    properties
}

fn rewrite(ty: &ResourceType, shape: &Shape, json: &mut Json) {
    match (shape, &mut *json) {
        (Shape::Struct(id), Json::Object(object)) => {
            for (name, value) in object {
                if let Some(field) = ty.structure(*id).field_by_cloud_name(name) {
                    rewrite(ty, &field.shape, value);
                }
            }
        }
        (Shape::List(list), Json::Array(items)) => {
            items.iter_mut().for_each(|item| rewrite(ty, &list.element, item));
            if !list.ordered {
                fastrand::shuffle(items);
            }
        }
        (Shape::Map(_), Json::Array(pairs)) => fastrand::shuffle(pairs),
        (Shape::Map(map), Json::Object(entries)) => {
            entries.values_mut().for_each(|value| rewrite(ty, &map.value, value))
        }
        (Shape::OneOrMany(_), Json::Array(items)) if items.len() == 1 => *json = items.remove(0),
        (Shape::OneOrMany(_), Json::Array(items)) => fastrand::shuffle(items),
        (Shape::Document(document), _) => rewrite(ty, &document.content, json),
        _ => {}
    }
}

/// Fills in the schema's defaults, and those that AWS is known to have.
pub(crate) fn add_defaults(ty: &ResourceType, properties: &mut Json) {
    if let (Json::Object(object), Json::Object(known)) = (&mut *properties, known_defaults(ty.name.path())) {
        for (name, value) in known {
            object.entry(name).or_insert(value);
        }
    }
    each_struct(ty, &Shape::Struct(StructId::ROOT), properties, ty.read_only.cursor(), &mut |id, object, _| {
        let structure = ty.structure(id);
        for field in structure
            .fields
            .iter()
            .filter(|field| !structure.exactly_one_of.iter().flatten().any(|name| *name == field.name))
        {
            // A few schemas name a default that breaks their own rules.
            if let Some(default) = field.default.as_ref().map(|default| ty.to_cloud(&field.shape, default))
                && !object.contains_key(&field.cloud_name)
                && validate::fits(ty, &field.shape, &default)
            {
                object.insert(field.cloud_name.clone(), default);
            }
        }
    });
}

/// Visits each struct in a value, innermost first, with the place of `cursor`'s set there.
pub(crate) fn each_struct(
    ty: &ResourceType,
    shape: &Shape,
    json: &mut Json,
    cursor: PathCursor,
    visit: &mut impl FnMut(StructId, &mut Map<String, Json>, PathCursor),
) {
    match (shape, json) {
        (Shape::Struct(id), Json::Object(object)) => {
            for (name, value) in object.iter_mut() {
                if let Some(field) = ty.structure(*id).field_by_cloud_name(name) {
                    each_struct(ty, &field.shape, value, cursor.field(&field.name), visit);
                }
            }
            visit(*id, object, cursor);
        }
        (Shape::List(list), Json::Array(items)) => {
            items.iter_mut().for_each(|item| each_struct(ty, &list.element, item, cursor.element(), visit))
        }
        (Shape::Map(map), Json::Object(entries)) => {
            entries.iter_mut().for_each(|(key, value)| each_struct(ty, &map.value, value, cursor.field(key), visit))
        }
        _ => {}
    }
}

/// Whether `properties` has each of `wanted`'s, with the same value.
pub(crate) fn has_all(properties: &Json, wanted: &Json) -> bool {
    wanted.as_object().into_iter().flatten().all(|(name, value)| properties.get(name) == Some(value))
}

/// The first path of `set` at which two models differ.
pub(crate) fn first_difference(ty: &ResourceType, set: &PathSet, before: &Json, after: &Json) -> Option<String> {
    let [before, after] = [before, after].map(|model| Data::Map(ty.attributes_from(model)));
    let root = Shape::Struct(StructId::ROOT);
    let differs = |steps: &[PathStep]| {
        let (before, after) = (values_at(ty, &root, &before, steps), values_at(ty, &root, &after, steps));
        before.len() != after.len()
            || !after.iter().all(|(shape, new)| before.iter().any(|(_, old)| ty.same(shape, new, old)))
    };
    set.patterns().into_iter().find(|pattern| differs(&pattern.0)).map(|pattern| pattern.to_string())
}

fn values_at<'a>(
    ty: &'a ResourceType,
    shape: &'a Shape,
    value: &'a Data,
    steps: &[PathStep],
) -> Vec<(&'a Shape, &'a Data)> {
    let Some((step, rest)) = steps.split_first() else { return vec![(shape, value)] };
    let children: Vec<(&Shape, &Data)> = match (step, shape, value) {
        (PathStep::Field(name), _, Data::Map(entries)) => {
            ty.shape_of_entry(shape, name).zip(entries.get(name)).into_iter().collect()
        }
        (PathStep::Each, Shape::List(list), Data::List(items)) => {
            items.iter().map(|item| (&*list.element, item)).collect()
        }
        (PathStep::Each, Shape::Map(map), Data::Map(entries)) => {
            entries.values().map(|entry| (&*map.value, entry)).collect()
        }
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(shape, value)| values_at(ty, shape, value, rest)).collect()
}

/// What the commonest types return for properties that were not given, although their schemas name no default.
fn known_defaults(path: &str) -> Json {
    match path {
        "ec2.Vpc" => json!({"InstanceTenancy": "default", "EnableDnsSupport": true, "EnableDnsHostnames": false}),
        "ec2.Subnet" => json!({
            "MapPublicIpOnLaunch": false, "AssignIpv6AddressOnCreation": false, "EnableDns64": false, "Ipv6Native": false,
            "PrivateDnsNameOptionsOnLaunch":
                {"HostnameType": "ip-name", "EnableResourceNameDnsARecord": false, "EnableResourceNameDnsAAAARecord": false},
        }),
        "ec2.SecurityGroup" => {
            json!({"SecurityGroupEgress": [{"CidrIp": "0.0.0.0/0", "IpProtocol": "-1", "FromPort": -1, "ToPort": -1}]})
        }
        "ec2.Eip" => json!({"Domain": "vpc", "PublicIpv4Pool": "amazon"}),
        "ec2.NatGateway" => json!({"ConnectivityType": "public"}),
        "ec2.FlowLog" => json!({"LogDestinationType": "cloud-watch-logs", "MaxAggregationInterval": 600}),
        "ec2.TransitGateway" => json!({"AmazonSideAsn": 64512, "DnsSupport": "enable", "MulticastSupport": "disable"}),
        "ec2.VpcEndpoint" => json!({
            "VpcEndpointType": "Gateway", "PrivateDnsEnabled": false,
            "PolicyDocument": {"Version": "2008-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}]},
        }),
        "iam.Role" => json!({"MaxSessionDuration": 3600, "Description": ""}),
        "s3.Bucket" => json!({
            "BucketEncryption": {"ServerSideEncryptionConfiguration":
                [{"BucketKeyEnabled": false, "ServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]},
            "OwnershipControls": {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]},
            "PublicAccessBlockConfiguration":
                {"BlockPublicAcls": true, "BlockPublicPolicy": true, "IgnorePublicAcls": true, "RestrictPublicBuckets": true},
        }),
        "sqs.Queue" => {
            json!({"VisibilityTimeout": 30, "DelaySeconds": 0, "MessageRetentionPeriod": 345_600, "SqsManagedSseEnabled": true})
        }
        "lambda.Function" => json!({"MemorySize": 128, "Timeout": 3, "PackageType": "Zip"}),
        _ => Json::Null,
    }
}
