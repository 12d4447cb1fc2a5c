//! From what is written to what is wanted: generated names, temporary names and ignored changes.
//!
//! Planning and applying both go through here. They differ only in how a name gets its random ending.

use std::collections::BTreeMap;

use carina_lang::{AttrPath, Fields, Reason, Resource, Step, Unknown, Value};
use carina_schema::Data;

use super::decision::Existing;
use crate::diff::in_last_written_spelling;
use crate::digest::shows_digest;
use crate::plan::{ReplaceOrder, TemporaryName};
use crate::secrets::{Agreement, mark_secrets};
use crate::state::NameOverride;

#[derive(Default)]
pub(crate) struct DesiredState {
    pub fields: Fields,
    pub name_overrides: BTreeMap<String, NameOverride>,
}

/// Finishes a name that starts with the given text.
pub(crate) type Namer = fn(&str) -> Value;

pub(crate) fn name_later(start: &str) -> Value {
    Value::Unknown(Unknown::after(start, Reason::GeneratedName))
}

pub(crate) fn name_now(start: &str) -> Value {
    Value::String(format!("{start}{}", crate::random_hex(8)))
}

impl DesiredState {
    /// For a new object.
    pub fn fresh(resource: &Resource, mut fields: Fields, order: Option<&ReplaceOrder>, namer: Namer) -> Self {
        fields.extend(resource.prefixes.iter().map(|(attribute, prefix)| (attribute.clone(), namer(prefix))));
        let mut name_overrides = BTreeMap::new();
        if let Some(ReplaceOrder::CreateFirst { temporary_name: Some(TemporaryName { attribute, .. }) }) = order
            && let Some(Value::String(original)) = fields.get(attribute).cloned()
        {
            let temporary = namer(&format!("{original}-"));
            if let Value::String(temp_value) = &temporary {
                let name = NameOverride::Recorded { temp_value: temp_value.clone(), original_value: Some(original) };
                name_overrides.insert(attribute.clone(), name);
            }
            fields.insert(attribute.clone(), temporary);
        }
        Self { fields, name_overrides }
    }

    /// For an object that stays.
    pub fn in_place(resource: &Resource, mut fields: Fields, existing: &Existing, namer: Namer) -> Self {
        let row = &existing.row;
        if resource.prefixes.is_empty()
            && resource.directives.ignore_changes.is_empty()
            && row.name_overrides.is_empty()
        {
            return Self { fields, name_overrides: BTreeMap::new() };
        }
        // What is taken from AWS here is passed on by references, which must not see its spelling change.
        let current = &in_last_written_spelling(&existing.current, &row.last_write);
        for (attribute, prefix) in &resource.prefixes {
            let same_prefix = row.prefixes.get(attribute).is_none_or(|recorded| recorded == prefix);
            let kept = current.get(attribute).and_then(Data::as_str).filter(|name| {
                same_prefix && (row.prefixes.contains_key(attribute) || name.starts_with(prefix.as_str()))
            });
            fields.insert(attribute.clone(), kept.map_or_else(|| namer(prefix), |name| Value::String(name.to_owned())));
        }

        let mut name_overrides = row.name_overrides.clone();
        name_overrides.retain(|attribute, name| {
            let Some(Value::String(desired)) = fields.get(attribute) else { return false };
            // A name that can be updated is taken back as soon as the old object has let go of it.
            let must_stay = resource.schema.create_only.has_attribute(attribute)
                || resource.schema.immutable
                || !row.deposed.is_empty();
            must_stay && name.original().is_none_or(|original| original == desired)
        });
        for (attribute, name) in &name_overrides {
            fields.insert(attribute.clone(), Value::String(name.temporary().to_owned()));
        }

        if !resource.directives.ignore_changes.is_empty() {
            let in_cloud = Value::Map(mark_secrets(current, &fields, &row.attributes, Agreement::Unsure));
            // A secret that is stored whole does not tell its parts apart.
            let is_hashed = |path: &[Step]| {
                in_cloud.at(path).is_some_and(|value| matches!(value, Value::String(_)) && shows_digest(&value))
            };
            let is_in_sight = |path: &&AttrPath| !(1..path.0.len()).any(|depth| is_hashed(&path.0[..depth]));
            for path in resource.directives.ignore_changes.iter().filter(is_in_sight) {
                overwrite(&mut fields, &path.0, in_cloud.at(&path.0));
            }
        }
        Self { fields, name_overrides }
    }
}

fn overwrite(fields: &mut Fields, path: &[Step], value: Option<Value>) {
    match (path, value) {
        ([Step::Key(key)], Some(value)) => {
            fields.insert(key.clone(), value);
        }
        ([Step::Key(key)], None) => {
            fields.remove(key);
        }
        ([Step::Key(key), rest @ ..], value) => match fields.get_mut(key) {
            Some(Value::Map(inner)) => overwrite(inner, rest, value),
            Some(Value::Secret(secret)) => {
                if let Value::Map(mut inner) = secret.expose().clone() {
                    overwrite(&mut inner, rest, value);
                    fields.insert(key.clone(), Value::secret(Value::Map(inner)));
                }
            }
            _ => {}
        },
        _ => {}
    }
}
