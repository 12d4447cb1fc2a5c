//! Carina's `aws` provider. Most of its types are an `awscc` type with some attributes moved.

mod bucket_settings;
mod data_sources;
mod generated;
mod identifier;
mod table;

use std::sync::Arc;

pub use bucket_settings::BucketSetting;
pub use data_sources::DataSource;
use heck::ToUpperCamelCase;
pub use identifier::IdentifierError;
use table::{Conversion, Moved, ROWS, Row};

use crate::{
    Attributes, Data, EnumShape, Field, IntShape, Openness, PathPattern, PathSet, PathStep, ResourceType, Shape,
    StringKind, TypeName, Unserved,
};

/// How an `aws` type maps to the `awscc` type that serves it.
#[derive(Clone, Debug)]
pub struct Translation {
    pub base: Arc<ResourceType>,
    row: &'static Row,
}

pub(crate) fn paths() -> impl Iterator<Item = &'static str> {
    let managed = ROWS.iter().map(|row| row.path).chain(bucket_settings::SETTINGS.map(|(_, path, _)| path));
    managed.chain(data_sources::DATA_SOURCES.map(|(path, _)| path))
}

/// The `awscc` type that serves one of the `aws` provider's.
pub(crate) fn base_path(path: &str) -> Option<&'static str> {
    ROWS.iter().find(|row| row.path == path).map(|row| row.base)
}

pub(crate) fn build(name: &TypeName, awscc: impl FnOnce(&str) -> Option<Arc<ResourceType>>) -> Option<ResourceType> {
    if let Some((_, source)) = data_sources::DATA_SOURCES.iter().find(|(path, _)| *path == name.path()) {
        return Some(data_sources::build(name, *source));
    }
    let Some(row) = ROWS.iter().find(|row| row.path == name.path()) else { return generated::bucket_setting(name) };
    let base = awscc(row.base)?;
    let mut ty = match row.path {
        "acm.Certificate" => generated::certificate(name, &base)?,
        _ => ResourceType { name: name.clone(), ..ResourceType::clone(&base) },
    };
    for moved in row.attributes {
        move_attribute(&mut ty, &base, moved);
    }
    for output in row.outputs {
        ty.add_output(output, Shape::string());
    }
    if row.path == "ec2.InternetGateway" {
        // Cloud Control has the attachment as a resource of its own; the provider drives both.
        ty.add_attribute("vpc_id", Shape::of_kind(StringKind::by_name("aws.ec2.Vpc.Id")));
        ty.create_only.insert(&PathPattern::attribute("vpc_id"));
        ty.can_coexist = false;
    }
    if row.path == "sqs.Queue" {
        add_queue_policy(&mut ty);
    }
    ty.unserved = row.unserved.iter().map(|(attribute, instead)| unserved(&base, attribute, instead)).collect();
    ty.translation = Some(Translation { base, row });
    Some(ty)
}

/// Cloud Control's queue has none, so the provider sets it through SQS.
fn add_queue_policy(ty: &mut ResourceType) {
    let content = Box::new(Shape::Struct(crate::lower::add_policy_structs(&mut ty.structs)));
    ty.add_attribute("policy", Shape::Document(crate::DocumentShape { content, sent_as_text: true }));
    for handler in [&mut ty.handlers.create].into_iter().chain(&mut ty.handlers.update) {
        handler.permissions.push("sqs:SetQueueAttributes".to_owned());
        handler.permissions.sort();
        handler.permissions.dedup();
    }
}

fn unserved(base: &ResourceType, attribute: &str, instead: &str) -> Unserved {
    let advice = match instead {
        "" => format!("Cloud Control has no such property; `{}` is the equivalent type", base.name),
        other if other.contains('.') => format!("declare an `{other}` for it"),
        other => format!("use `{other}`, as `{}` does", base.name),
    };
    Unserved { attribute: attribute.to_owned(), advice }
}

/// Does nothing if a fetched schema no longer has the property.
fn move_attribute(ty: &mut ResourceType, base: &ResourceType, moved: &Moved) {
    let Some(source) = field_at(base, moved.base_path) else { return };
    let old = moved.base_attribute();
    let enum_name = moved.name.to_upper_camel_case();
    let shape = match (&moved.conversion, &source.shape) {
        (Conversion::Digits, _) => Shape::Int(IntShape::default()),
        (Conversion::Values(pairs), _) => {
            let values = pairs.iter().map(|(ours, _)| *ours);
            Shape::Enum(EnumShape::new(&format!("{}.{enum_name}", ty.name), values, Openness::Closed))
        }
        (Conversion::None, Shape::Enum(values)) => {
            Shape::Enum(EnumShape { name: format!("{}.{enum_name}", ty.name), ..values.clone() })
        }
        (Conversion::None, shape) => shape.clone(),
    };
    let required = base.attribute(old).is_some_and(|field| field.required);
    ty.structs[0].fields.retain(|field| field.name != old);
    let field = ty.add_attribute(moved.name, shape);
    field.required = required;
    field.default = base.attribute(old).and_then(|outer| moved.value_in(outer.default.as_ref()?));
    field.description.clone_from(&source.description);

    let rename_text = |name: &mut String| {
        if name == old {
            moved.name.clone_into(name);
        }
    };
    let rename = |mut pattern: PathPattern| {
        if let Some(PathStep::Field(name)) = pattern.0.first_mut() {
            rename_text(name);
        }
        pattern
    };
    for set in [&mut ty.read_only, &mut ty.create_only, &mut ty.conditional_create_only, &mut ty.write_only] {
        *set = set.patterns().into_iter().map(rename).collect::<PathSet>();
    }
    ty.primary_identifier = ty.primary_identifier.drain(..).map(rename).collect();
    ty.unique_name.iter_mut().chain(ty.read.iter_mut().flat_map(|read| &mut read.required)).for_each(rename_text);
}

fn field_at<'a>(base: &'a ResourceType, path: &str) -> Option<&'a Field> {
    let mut segments = path.split('.').filter(|segment| *segment != "0");
    let first = base.attribute(segments.next()?)?;
    segments.try_fold(first, |field, segment| {
        let holder = if let Shape::List(list) = &field.shape { &list.element } else { &field.shape };
        let Shape::Struct(id) = holder else { return None };
        base.structure(*id).field(segment)
    })
}

impl Translation {
    /// The same attributes as the `awscc` type has them.
    pub fn to_base(&self, attributes: &Attributes) -> Attributes {
        let mut translated = attributes.clone();
        for moved in self.row.attributes {
            let Some(value) = translated.remove(moved.name) else { continue };
            let value = match (&moved.conversion, value) {
                (Conversion::Digits, Data::Int(number)) => Data::from(number.to_string()),
                (Conversion::Values(pairs), Data::String(text)) => pairs
                    .iter()
                    .find(|(ours, _)| *ours == text)
                    .map_or(Data::String(text), |(_, theirs)| Data::from(*theirs)),
                (_, value) => value,
            };
            let inner = moved.base_path.rsplit('.').take(moved.base_path.matches('.').count());
            let wrapped = inner.fold(value, |value, segment| match segment {
                "0" => Data::List(vec![value]),
                name => Data::Map([(name.to_owned(), value)].into()),
            });
            translated.insert(moved.base_attribute().to_owned(), wrapped);
        }
        translated.retain(|name, _| self.base.attribute(name).is_some());
        translated
    }

    /// The reverse of [`Translation::to_base`].
    pub fn to_own(&self, mut attributes: Attributes) -> Attributes {
        for moved in self.row.attributes {
            let value = attributes.remove(moved.base_attribute()).and_then(|outer| moved.value_in(&outer));
            attributes.extend(value.map(|value| (moved.name.to_owned(), value)));
        }
        attributes
    }

    /// Each attribute that differs, with its path in the `awscc` type.
    pub fn moved_attributes(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.row.attributes.iter().map(|moved| (moved.name, moved.base_path))
    }
}

impl Moved {
    /// Its own value, given that of the `awscc` attribute that it is in.
    fn value_in(&self, outer: &Data) -> Option<Data> {
        let value = self.base_path.split('.').skip(1).try_fold(outer, |value, segment| match value {
            Data::List(items) => items.first(),
            other => other.as_map()?.get(segment),
        })?;
        let converted = match (&self.conversion, value.as_str()) {
            (Conversion::Digits, Some(digits)) => digits.parse().ok().map(Data::Int),
            (Conversion::Values(pairs), Some(text)) => {
                pairs.iter().find(|(_, theirs)| *theirs == text).map(|(ours, _)| Data::from(*ours))
            }
            _ => None,
        };
        Some(converted.unwrap_or_else(|| value.clone()))
    }

    fn base_attribute(&self) -> &'static str {
        self.base_path.split('.').next().unwrap_or(self.base_path)
    }
}
