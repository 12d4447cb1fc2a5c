//! The values that AWS chooses: names that were left out, IDs, ARNs and other read-only properties.

use carina_schema::{
    Data, Field, PathCursor, PathStep, ResourceType, Shape, StringShape, StructId, partition_of, snake,
};
use fastrand::Rng;
use serde_json::{Map, Value as Json, json};

use crate::known_values::known_values;
use crate::model::each_struct;
use crate::sample::{self, hex, letters, uuid};
use crate::{Place, validate};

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

/// Structs of read-only values that are there only while a switch beside them is on.
const SWITCHED: [(&str, &str); 1] = [("MasterUserSecret", "ManageMasterUserPassword")];

pub(crate) struct Inventor<'a> {
    ty: &'a ResourceType,
    place: &'a Place,
    /// What the resource is called in its ARN.
    name: String,
    rng: Rng,
}

impl<'a> Inventor<'a> {
    pub fn new(ty: &'a ResourceType, place: &'a Place, mut rng: Rng) -> Inventor<'a> {
        Inventor { ty, place, name: uuid(&mut rng), rng }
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
        if let Json::Object(known) = known_values(ty, self.place, &self.name, object, &mut self.rng) {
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
        let root = Shape::Struct(StructId::ROOT);
        each_struct(ty, &root, properties, ty.read_only.cursor(), &mut |id, object, read_only| {
            if !read_only.is_covered() {
                self.add_outputs(id, object, read_only);
            }
        });
    }

    fn add_outputs(&mut self, id: StructId, object: &mut Map<String, Json>, read_only: PathCursor) {
        for field in self.ty.structure(id).fields.iter().filter(|field| !field.cloud_name.is_empty()) {
            let cursor = read_only.field(&field.name);
            let is_switched_off = SWITCHED.iter().any(|(property, switch)| {
                *property == field.cloud_name && object.get(*switch).is_none_or(|on| *on != true)
            });
            if cursor.is_covered() {
                self.choose(object, field);
            } else if cursor.is_touched() && !is_switched_off && !object.contains_key(&field.cloud_name) {
                object.extend(self.unwritten(&field.shape, cursor).map(|value| (field.cloud_name.clone(), value)));
            }
        }
    }

    /// What a struct that nobody wrote is read as, such as an endpoint: its read-only values, if those alone are a
    /// whole one. A list gets an element only if there is nothing to write in it.
    fn unwritten(&mut self, shape: &Shape, read_only: PathCursor) -> Option<Json> {
        let value = match shape {
            Shape::Struct(id) => {
                let mut outputs = Map::new();
                self.add_outputs(*id, &mut outputs, read_only);
                (!outputs.is_empty()).then_some(Json::Object(outputs))?
            }
            Shape::List(list) if self.is_all_read_only(shape, read_only) => {
                json!([self.unwritten(&list.element, read_only.element())?])
            }
            _ => return None,
        };
        validate::fits(self.ty, shape, &value).then_some(value)
    }

    fn is_all_read_only(&self, shape: &Shape, read_only: PathCursor) -> bool {
        match shape {
            _ if read_only.is_covered() || !read_only.is_touched() => read_only.is_covered(),
            Shape::Struct(id) => (self.ty.structure(*id).fields.iter())
                .all(|field| self.is_all_read_only(&field.shape, read_only.field(&field.name))),
            Shape::List(list) => self.is_all_read_only(&list.element, read_only.element()),
            _ => false,
        }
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

    /// `None` if nothing that fits the shape is found.
    fn value(&mut self, name: &str, shape: &Shape, depth: usize) -> Option<Data> {
        self.guess(name, shape, depth).filter(|value| validate::fits(self.ty, shape, &self.ty.to_cloud(shape, value)))
    }

    fn guess(&mut self, name: &str, shape: &Shape, depth: usize) -> Option<Data> {
        Some(match shape {
            Shape::String(rules) => Data::from(self.string(name, rules)?),
            Shape::Enum(values)
                if name.ends_with("region") && !self.place.region.is_empty() && values.values.len() > 20 =>
            {
                Data::from(self.place.region.as_str())
            }
            Shape::Enum(values) => {
                let settled = values.values.iter().find(|value| SETTLED.contains(&value.api.to_lowercase().as_str()));
                Data::from(
                    settled
                        .or(values.values.first())
                        .map_or_else(|| format!("{}a", self.place.region), |value| value.api.clone()),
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
                let items = 0..list.count.min.unwrap_or(1);
                Data::List(
                    items.filter_map(|_| self.value(name.trim_end_matches('s'), &list.element, depth + 1)).collect(),
                )
            }
            Shape::Struct(id) if depth < MAX_DEPTH => {
                let structure = self.ty.structure(*id);
                let is_later_alternative = |field: &Field| {
                    structure.exactly_one_of.iter().any(|group| group.iter().skip(1).any(|name| *name == field.name))
                };
                let fields = structure.fields.iter().filter(|field| !is_later_alternative(field));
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

    fn string(&mut self, name: &str, rules: &StringShape) -> Option<String> {
        let resource = snake(self.ty.name.resource());
        let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let preferred = if ends(&["arn"]) {
            self.arn(name, rules)
        } else if ends(&["account_id", "account", "owner_id", "owner", "owner_alias", "registry_id"])
            && resource != "account"
        {
            self.place.account.to_owned()
        } else if ends(&["region"]) {
            self.place.region.to_owned()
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
        let text = sample::string(rules, &preferred, &mut self.rng)?;
        Some(if text == preferred { text } else { self.moved_here(text, rules) })
    }

    /// An ARN that was made from a pattern, with this partition, region and account wherever the pattern allows them.
    /// Those who use it often have a stricter pattern of their own.
    fn moved_here(&self, text: String, rules: &StringShape) -> String {
        let mut parts: Vec<&str> = text.splitn(6, ':').collect();
        if parts.len() == 6 && parts[0] == "arn" {
            let Place { account, region } = self.place;
            for (position, own) in [(1, partition_of(region)), (3, region), (4, account)] {
                let made_up = std::mem::replace(&mut parts[position], own);
                if !rules.check(&parts.join(":")).is_empty() {
                    parts[position] = made_up;
                }
            }
        }
        parts.join(":")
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
        let of_secret = (attribute == "secret_arn").then_some(("secretsmanager", "secret:"));
        let (service, resource) =
            listed.filter(|_| is_own).or(of_kind).or(of_secret).unwrap_or((ty.name.service(), &general));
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
        let region = if service == "iam" { "" } else { &self.place.region };
        format!("arn:{}:{service}:{region}:{}:{resource}{name}", partition_of(&self.place.region), self.place.account)
    }

    fn has_parent(&self) -> bool {
        let is_parent = |field: &Field| {
            field.required && ["_id", "_arn", "_identifier"].iter().any(|ending| field.name.ends_with(ending))
        };
        self.ty.root().fields.iter().any(|field| is_parent(field) && self.ty.create_only.has_attribute(&field.name))
    }
}

#[cfg(test)]
mod tests;
