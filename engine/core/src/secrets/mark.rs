//! Decides which values of a read are secret. AWS returns them in clear, so only the files and state can say.

use carina_lang::{Fields, Value, is_sensitive};
use carina_schema::{Attributes, Data, DataSource, ResourceType};

use super::Redactor;
use crate::digest::{holds_digest, is_digest};
use crate::provider::Identifier;
use crate::state::State;

/// Whether the cloud is known to hold what the configuration says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Agreement {
    InSync,
    Unsure,
}

/// Marks what is secret in values that the cloud returned in clear: whatever stands where the
/// configuration has a secret or state has a digest, and whatever repeats a secret.
pub(crate) fn mark_secrets(
    current: &Attributes,
    desired: &Fields,
    stored: &Attributes,
    agreement: Agreement,
) -> Fields {
    let marker = Marker { redactor: Redactor::of_values([desired]), agreement };
    let mark_attribute = |(name, data): (&String, &Data)| {
        let desired: Vec<_> = desired.get(name).filter(|value| value.holds_secret()).into_iter().collect();
        let stored: Vec<_> = stored.get(name).filter(|data| holds_digest(data)).into_iter().collect();
        (name.clone(), marker.mark_secrets(data, &desired, &stored))
    };
    current.iter().map(mark_attribute).collect()
}

/// A data source may read an object that the stack manages, and what is secret there is secret here. So is a
/// password that AWS returns although its schema says that it never does.
pub(crate) fn mark_answer(ty: &ResourceType, answer: &Attributes, inputs: &Fields, state: &State) -> Fields {
    let identifier = ty.identifier_of(answer).map(Identifier);
    let mut rows = state.rows.iter().filter(|(address, _)| address.ty.path() == ty.name.path());
    let managed = rows.find(|(_, row)| identifier.is_some() && row.identifier == identifier);
    let marked =
        mark_secrets(answer, inputs, managed.map_or(&Attributes::new(), |(_, row)| &row.attributes), Agreement::Unsure);
    let is_secret = |name: &str| {
        ty.data_source.and_then(DataSource::secret_output) == Some(name)
            || ty.write_only.has_attribute(name) && is_sensitive(name)
    };
    marked
        .into_iter()
        .map(|(name, value)| if is_secret(&name) { (name, Value::secret(value)) } else { (name, value) })
        .collect()
}

struct Marker {
    redactor: Redactor,
    agreement: Agreement,
}

impl Marker {
    /// A list may come back in any order, so its elements are guided by every element that was written or stored.
    fn mark_secrets(&self, data: &Data, desired: &[&Value], stored: &[&Data]) -> Value {
        if is_digest(data) {
            return data.into();
        }
        if let ([secret @ Value::Secret(_)], Agreement::InSync) = (desired, self.agreement) {
            return (*secret).clone();
        }
        if self.redactor.occur_in(data) || is_secret_place(data, desired, stored) {
            return Value::secret(data.into());
        }
        match data {
            Data::List(items) => {
                let desired: Vec<_> = desired.iter().copied().flat_map(elements).collect();
                let stored: Vec<_> = stored.iter().flat_map(|data| data.as_list().unwrap_or_default()).collect();
                Value::List(items.iter().map(|item| self.mark_secrets(item, &desired, &stored)).collect())
            }
            Data::Map(fields) => {
                let mark_field = |(key, field): (&String, &Data)| {
                    let desired: Vec<_> = desired.iter().filter_map(|value| field_of(value, key)).collect();
                    let stored: Vec<_> = stored.iter().filter_map(|data| data.as_map()?.get(key)).collect();
                    (key.clone(), self.mark_secrets(field, &desired, &stored))
                };
                Value::Map(fields.iter().map(mark_field).collect())
            }
            _ => data.into(),
        }
    }
}

fn is_secret_place(data: &Data, desired: &[&Value], stored: &[&Data]) -> bool {
    // A guide of another kind, such as a document in a string, cannot say where inside the secret is.
    let written_secret = desired.iter().any(|value| match (value, data) {
        (Value::Map(_), Data::Map(_)) | (Value::List(_), Data::List(_)) => false,
        _ => value.holds_secret(),
    });
    let stored_secret = stored.iter().any(|stored| match (stored, data) {
        (Data::Map(_), Data::Map(_)) | (Data::List(_), Data::List(_)) => false,
        _ => holds_digest(stored),
    });
    let in_clear = || {
        let value = Value::from(data);
        desired.contains(&&value) || !written_secret && stored.contains(&data)
    };
    (written_secret || stored_secret) && !in_clear()
}

fn elements(value: &Value) -> &[Value] {
    if let Value::List(items) = value { items } else { &[] }
}

fn field_of<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    if let Value::Map(fields) = value { fields.get(key) } else { None }
}
