//! Reads a row's key and the rest of it in one pass. Serde's `flatten` would first copy the whole row into a tree.

use std::fmt;
use std::sync::Arc;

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

pub(super) struct Row<'a> {
    pub key: RowKey,
    /// An error apart, since a row of an unknown type may have any shape.
    pub rest: serde_json::Result<Arc<ResourceState>>,
    /// Left as text and out of `rest`, since most rows have the same as many others.
    pub explicit: Option<&'a RawValue>,
}

impl<'a> Row<'a> {
    /// Fails only if its key cannot be read.
    pub fn of_any_shape(raw: &'a RawValue) -> serde_json::Result<Self> {
        let text = raw.get();
        serde_json::from_str(text).or_else(|_| {
            Ok(Self { key: serde_json::from_str(text)?, rest: serde_json::from_str(text), explicit: None })
        })
    }
}

impl<'de> Deserialize<'de> for Row<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a resource")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        let mut others = WithoutKey { fields, names: [None, None, None], desired_keys: None, explicit: None };
        let rest = Arc::deserialize(MapAccessDeserializer::new(&mut others))?;
        let WithoutKey { names: [Some(provider), Some(resource_type), Some(identity)], desired_keys, explicit, .. } =
            others
        else {
            return Err(A::Error::custom("a part of the key is missing"));
        };
        Ok(Row { key: RowKey { provider, resource_type, identity, desired_keys }, rest: Ok(rest), explicit })
    }
}

/// Keeps the key's fields and `explicit`, and passes the others on.
struct WithoutKey<'de, A> {
    fields: A,
    names: [Option<String>; 3],
    desired_keys: Option<Vec<String>>,
    explicit: Option<&'de RawValue>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutKey<'de, A> {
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
                "explicit" => match self.explicit.replace(self.fields.next_value()?) {
                    Some(_) => return Err(A::Error::duplicate_field("explicit")),
                    None => continue,
                },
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
