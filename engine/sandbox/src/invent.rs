//! The values that AWS chooses: names that were left out, IDs, ARNs and other read-only properties.

use carina_schema::{Data, Field, PathStep, ResourceType, Shape, StringShape, StructId, partition_of, snake};
use fastrand::Rng;
use serde_json::{Map, Value as Json, json};

use crate::model::each_struct;
use crate::sample::{self, hex, letters, uuid};

/// Read-only structs can contain themselves.
const MAX_DEPTH: usize = 3;

/// The status that a finished resource has, under its various names.
const SETTLED: [&str; 10] = [
    "active",
    "available",
    "issued",
    "ready",
    "enabled",
    "create-complete",
    "create_complete",
    "created",
    "running",
    "inservice",
];

/// The part of an ARN before the name, where it is not the type's name and a slash.
const ARN_FORMS: [(&str, &str, &str); 12] = [
    ("lambda.Function", "lambda", "function:"),
    ("secretsmanager.Secret", "secretsmanager", "secret:"),
    ("stepfunctions.StateMachine", "states", "stateMachine:"),
    ("certificatemanager.Certificate", "acm", "certificate/"),
    ("kms.Key", "kms", "key/"),
    ("iam.ManagedPolicy", "iam", "policy/"),
    ("cognito.UserPool", "cognito-idp", "userpool/"),
    ("efs.FileSystem", "elasticfilesystem", "file-system/"),
    ("rds.DbInstance", "rds", "db:"),
    ("rds.DbCluster", "rds", "cluster:"),
    ("cloudwatch.Alarm", "cloudwatch", "alarm:"),
    ("kinesisfirehose.DeliveryStream", "firehose", "deliverystream/"),
];

pub(crate) struct Inventor<'a> {
    ty: &'a ResourceType,
    account: &'a str,
    /// Empty for a global service.
    region: &'a str,
    /// What the resource is called in its ARN.
    name: String,
    rng: Rng,
}

impl<'a> Inventor<'a> {
    pub fn new(ty: &'a ResourceType, place: &'a crate::Place) -> Inventor<'a> {
        let mut rng = Rng::new();
        Inventor { ty, account: &place.account, region: &place.region, name: uuid(&mut rng), rng }
    }

    /// Adds whatever is AWS's to choose and is not there yet.
    pub fn complete(&mut self, properties: &mut Json) {
        let ty = self.ty;
        let Json::Object(object) = properties else { return };
        if let Some(field) = ty
            .unique_name
            .as_ref()
            .filter(|name| ty.create_only.has_attribute(name))
            .and_then(|name| ty.attribute(name))
        {
            self.choose(object, field);
        }
        let named = ty.unique_name.as_ref().and_then(|name| object.get(&ty.attribute(name)?.cloud_name)?.as_str());
        self.name = named.map_or_else(|| self.name.clone(), str::to_owned);
        if let Json::Object(known) = self.known_values(object) {
            for (name, value) in known.into_iter().filter(|(_, value)| !value.is_null()) {
                object.entry(name).or_insert(value);
            }
        }
        for part in &ty.primary_identifier {
            self.choose_at(object, StructId::ROOT, &part.0);
        }
        let id = ty
            .primary_identifier
            .first()
            .and_then(|part| object.get(&ty.attribute(part.as_attribute()?)?.cloud_name)?.as_str());
        if let Some(id) = id.filter(|id| ty.unique_name.is_none() && !id.starts_with("arn:")) {
            id.clone_into(&mut self.name);
        }
        self.complete_nested(properties);
    }

    /// Adds the read-only values that are missing at any depth, as in a list that an update has replaced.
    pub fn complete_nested(&mut self, properties: &mut Json) {
        let ty = self.ty;
        each_struct(
            ty,
            &Shape::Struct(StructId::ROOT),
            properties,
            ty.read_only.cursor(),
            &mut |id, object, read_only| {
                for field in ty.structure(id).fields.iter().filter(|_| !read_only.is_covered()) {
                    let cursor = read_only.field(&field.name);
                    // An endpoint, say, whose every field is read-only although it is not listed itself.
                    let all_read_only = matches!(field.shape, Shape::Struct(inner) if cursor.is_touched()
                    && ty.structure(inner).fields.iter().all(|inner| cursor.field(&inner.name).is_covered()));
                    if (cursor.is_covered() || all_read_only) && !field.cloud_name.is_empty() {
                        self.choose(object, field);
                    }
                }
            },
        );
    }

    fn choose(&mut self, object: &mut Map<String, Json>, field: &Field) {
        if !object.contains_key(&field.cloud_name)
            && let Some(value) = self.value(&field.name, &field.shape, 0)
        {
            object.insert(field.cloud_name.clone(), self.ty.to_cloud(&field.shape, &value));
        }
    }

    fn choose_at(&mut self, object: &mut Map<String, Json>, id: StructId, steps: &[PathStep]) {
        let [PathStep::Field(name), rest @ ..] = steps else { return };
        let Some(field) = self.ty.structure(id).field(name) else { return };
        match field.shape {
            Shape::Struct(inner) if !rest.is_empty() => {
                if let Json::Object(nested) = object.entry(&field.cloud_name).or_insert_with(|| json!({})) {
                    self.choose_at(nested, inner, rest);
                }
            }
            // A record with no set identifier has an empty last part.
            _ if name == "set_identifier" => {}
            _ => self.choose(object, field),
        }
    }

    fn value(&mut self, name: &str, shape: &Shape, depth: usize) -> Option<Data> {
        Some(match shape {
            Shape::String(rules) => Data::from(self.string(name, rules)),
            Shape::Enum(values) if name.ends_with("region") && !self.region.is_empty() && values.values.len() > 20 => {
                Data::from(self.region)
            }
            Shape::Enum(values) => {
                let settled = values.values.iter().find(|value| SETTLED.contains(&value.api.to_lowercase().as_str()));
                Data::from(
                    settled
                        .or(values.values.first())
                        .map_or_else(|| format!("{}a", self.region), |value| value.api.clone()),
                )
            }
            Shape::Int(rules) => {
                Data::Int(sample::int(rules, if name.ends_with("id") { self.rng.i64(1..1 << 30) } else { 1 }))
            }
            Shape::Float(rules) => Data::Float(sample::float(rules, 1.0)),
            Shape::Bool => Data::Bool(false),
            Shape::List(list) if name.contains("ipv6") || depth >= MAX_DEPTH || list.count.max == Some(0) => {
                Data::List(Vec::new())
            }
            Shape::List(list) => {
                Data::List(self.value(name.trim_end_matches('s'), &list.element, depth + 1).into_iter().collect())
            }
            Shape::Struct(id) if depth < MAX_DEPTH => {
                let fields = self.ty.structure(*id).fields.iter();
                Data::Map(
                    fields
                        .filter_map(|field| {
                            Some((field.name.clone(), self.value(&field.name, &field.shape, depth + 1)?))
                        })
                        .collect(),
                )
            }
            Shape::OneOrMany(element) => self.value(name, element, depth)?,
            Shape::Union(members) => self.value(name, members.first()?, depth)?,
            Shape::Document(document) if document.sent_as_text => Data::from("{}"),
            Shape::Map(_) | Shape::Json | Shape::Document(_) => Data::Map(Default::default()),
            Shape::Struct(_) => return None,
        })
    }

    fn string(&mut self, name: &str, rules: &StringShape) -> String {
        let resource = snake(self.ty.name.resource());
        let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let preferred = if ends(&["arn"]) {
            self.arn(name, rules)
        } else if ends(&["account_id", "account", "owner_id", "owner", "registry_id"]) && resource != "account" {
            self.account.to_owned()
        } else if ends(&["region"]) {
            self.region.to_owned()
        } else if ends(&["_at", "time", "timestamp", "date"]) {
            "2030-01-31T12:00:00Z".to_owned()
        } else if ends(&["status", "state"]) {
            "ACTIVE".to_owned()
        } else if ends(&["url", "uri"]) {
            format!("https://{}.{}.example.com/", letters(10, &mut self.rng), self.ty.name.service())
        } else if ends(&["domain_name", "dns_name", "endpoint", "address", "name_server"]) {
            format!("{}.{}.example.com", letters(10, &mut self.rng), self.ty.name.service())
        } else if ends(&["hosted_zone_id"]) {
            format!("Z{}", hex(13, &mut self.rng).to_uppercase())
        } else if ends(&["name"]) {
            format!("{}-{}", resource.replace('_', "-"), letters(12, &mut self.rng))
        } else if ends(&["version"]) {
            "1".to_owned()
        } else {
            uuid(&mut self.rng)
        };
        sample::string(rules, &preferred, &mut self.rng).unwrap_or(preferred)
    }

    fn arn(&mut self, attribute: &str, rules: &StringShape) -> String {
        let (ty, own_name) = (self.ty, format!("{}_arn", snake(self.ty.name.resource())));
        let of_kind = rules.kind.and_then(|kind| kind.arn_parts()).filter(|(service, _)| !service.is_empty());
        let listed = ARN_FORMS
            .iter()
            .find(|(path, ..)| *path == ty.name.path())
            .map(|(_, service, resource)| (*service, *resource));
        let is_own = attribute == "arn" || own_name.ends_with(attribute);
        let general =
            format!("{}/", if is_own { &own_name } else { attribute }.trim_end_matches("_arn").replace('_', "-"));
        let (service, resource) = listed.filter(|_| is_own).or(of_kind).unwrap_or((ty.name.service(), &general));
        // Only a name that cannot repeat may stand alone in an ARN.
        let name = match ty.unique_name.as_deref() {
            Some(name)
                if ty.create_only.has_attribute(name) && ty.primary_identifier.len() == 1 && !self.has_parent() =>
            {
                self.name.clone()
            }
            None if is_own => self.name.clone(),
            _ => format!("{}/{}", self.name, hex(16, &mut self.rng)),
        };
        let region = if service == "iam" { "" } else { self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}{name}", partition_of(self.region), self.account)
    }

    fn has_parent(&self) -> bool {
        let is_parent = |field: &Field| {
            field.required && ["_id", "_arn", "_identifier"].iter().any(|ending| field.name.ends_with(ending))
        };
        self.ty.root().fields.iter().any(|field| is_parent(field) && self.ty.create_only.has_attribute(&field.name))
    }

    /// Values that follow from others, or whose form matters to those who use them.
    fn known_values(&mut self, given: &Map<String, Json>) -> Json {
        let (name, account, region, rng) = (&self.name, self.account, self.region, &mut self.rng);
        let partition = partition_of(region);
        let first_of = |names: &[&str]| names.iter().find_map(|name| given.get(*name)).cloned();
        match self.ty.name.path() {
            "ec2.Vpc" | "ec2.Subnet" if given.contains_key("Ipv4IpamPoolId") => {
                let length = given.get("Ipv4NetmaskLength").and_then(Json::as_u64).unwrap_or(16);
                json!({"CidrBlock": format!("10.{}.0.0/{length}", rng.u8(..))})
            }
            "ec2.Subnet" => json!({"AvailabilityZone": format!("{region}a")}),
            "ec2.Route" => {
                json!({"CidrBlock": first_of(&["DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId"])})
            }
            "ec2.VpcGatewayAttachment" => {
                json!({"AttachmentType": if given.contains_key("VpnGatewayId") { "VGW" } else { "IGW" }})
            }
            "ec2.SecurityGroup" => {
                let id = format!("sg-0{}", hex(16, rng));
                json!({"Id": id, "GroupId": id})
            }
            "ec2.SecurityGroupIngress" | "ec2.SecurityGroupEgress" => json!({"Id": format!("sgr-0{}", hex(16, rng))}),
            "ec2.SubnetRouteTableAssociation" => json!({"Id": format!("rtbassoc-0{}", hex(16, rng))}),
            "ec2.FlowLog" => json!({"Id": format!("fl-0{}", hex(16, rng))}),
            "iam.Role" => {
                let path = given.get("Path").and_then(Json::as_str).unwrap_or("/");
                json!({"Arn": format!("arn:{partition}:iam::{account}:role{path}{name}"), "RoleId": format!("AROA{}", hex(17, rng).to_uppercase())})
            }
            "logs.LogGroup" => json!({"Arn": format!("arn:{partition}:logs:{region}:{account}:log-group:{name}:*")}),
            "s3.Bucket" => json!({
                "Arn": format!("arn:{partition}:s3:::{name}"),
                "DomainName": format!("{name}.s3.amazonaws.com"),
                "RegionalDomainName": format!("{name}.s3.{region}.amazonaws.com"),
                "DualStackDomainName": format!("{name}.s3.dualstack.{region}.amazonaws.com"),
                "WebsiteURL": format!("http://{name}.s3-website-{region}.amazonaws.com"),
            }),
            "sqs.Queue" => json!({"QueueUrl": format!("https://sqs.{region}.amazonaws.com/{account}/{name}")}),
            "ecr.Repository" => json!({"RepositoryUri": format!("{account}.dkr.ecr.{region}.amazonaws.com/{name}")}),
            "secretsmanager.Secret" => {
                json!({"Id": format!("arn:{partition}:secretsmanager:{region}:{account}:secret:{name}-{}", letters(6, rng))})
            }
            "route53.HostedZone" => json!({"Id": format!("Z{}", hex(20, rng).to_uppercase())}),
            "cloudfront.Distribution" => {
                json!({"Id": format!("E{}", hex(13, rng).to_uppercase()), "DomainName": format!("d{}.cloudfront.net", hex(13, rng))})
            }
            _ => Json::Null,
        }
    }
}
