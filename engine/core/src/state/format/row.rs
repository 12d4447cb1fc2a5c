//! Reads a row's key and the rest of it in one pass. Serde's `flatten` would first copy the whole row into a tree.

use std::fmt;

use serde::Deserialize;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::state::ResourceState;

#[derive(Deserialize)]
pub(super) struct RowKey {
    pub provider: String,
    pub resource_type: String,
    #[serde(alias = "name")]
    pub identity: String,
    /// Up to version 5, in place of `explicit`.
    pub desired_keys: Option<Vec<String>>,
}

/// The rest is an error apart, since a row of an unknown type may have any shape.
pub(super) fn read(raw: &RawValue) -> serde_json::Result<(RowKey, serde_json::Result<ResourceState>)> {
    match serde_json::Deserializer::from_str(raw.get()).deserialize_map(RowVisitor) {
        Ok((key, row)) => Ok((key, Ok(row))),
        Err(_) => Ok((serde_json::from_str(raw.get())?, serde_json::from_str(raw.get()))),
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = (RowKey, ResourceState);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a resource")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        let mut rest = WithoutKey { fields, names: [None, None, None], desired_keys: None };
        let row = ResourceState::deserialize(MapAccessDeserializer::new(&mut rest))?;
        let [Some(provider), Some(resource_type), Some(identity)] = rest.names else {
            return Err(A::Error::custom("a part of the key is missing"));
        };
        Ok((RowKey { provider, resource_type, identity, desired_keys: rest.desired_keys }, row))
    }
}

/// Keeps the key's fields, and passes the others on.
struct WithoutKey<A> {
    fields: A,
    names: [Option<String>; 3],
    desired_keys: Option<Vec<String>>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutKey<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(field) = self.fields.next_key::<&str>()? {
            let position = match field {
                "provider" => 0,
                "resource_type" => 1,
                "identity" | "name" => 2,
                "desired_keys" => {
                    self.desired_keys = self.fields.next_value()?;
                    continue;
                }
                _ => return seed.deserialize(BorrowedStrDeserializer::new(field)).map(Some),
            };
            if self.names[position].replace(self.fields.next_value()?).is_some() {
                return Err(A::Error::custom("a part of the key is there twice"));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.fields.next_value_seed(seed)
    }
}
