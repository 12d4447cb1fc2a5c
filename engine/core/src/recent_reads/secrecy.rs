//! Tells the reads that may hold a secret, which must not outlive their plan. In doubt it says that one does.

use std::collections::HashSet;

use carina_lang::{Config, is_sensitive};
use carina_schema::{Attributes, Data, TypeName};

use crate::digest::holds_digest;
use crate::state::ResourceState;

pub(crate) struct Secrecy {
    /// The files may call secret what state still has in clear.
    declared: HashSet<String>,
}

impl Secrecy {
    pub fn of(config: &Config) -> Self {
        let values = config.secrets.iter().filter_map(|secret| secret.expose().ok());
        Self { declared: values.filter_map(|value| value.as_str().map(str::to_owned)).collect() }
    }

    /// What can be told before the read, so that plans need not wait for each other in vain.
    pub fn covers_row(&self, ty: &TypeName, row: &ResourceState) -> bool {
        ty.path() == "secretsmanager.Secret"
            || row.attributes.values().any(holds_digest)
            || self.covers(&row.attributes)
    }

    pub fn covers(&self, fields: &Attributes) -> bool {
        fields.iter().any(|(name, value)| {
            // As in `{ name = 'DB_PASSWORD', value = ... }`.
            let is_label = ["name", "key", "Name", "Key"].iter().any(|ending| name.ends_with(ending));
            let labels_a_secret = is_label && value.as_str().is_some_and(is_sensitive);
            labels_a_secret || (!matches!(value, Data::Bool(_)) && is_sensitive(name)) || self.covers_value(value)
        })
    }

    fn covers_value(&self, value: &Data) -> bool {
        match value {
            Data::String(text) => self.declared.contains(text) || text == "SecureString",
            Data::List(items) => items.iter().any(|item| self.covers_value(item)),
            Data::Map(fields) => self.covers(fields),
            Data::Bool(_) | Data::Int(_) | Data::Float(_) => false,
        }
    }
}
