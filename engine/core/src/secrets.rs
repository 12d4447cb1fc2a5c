//! Keeps secrets out of state, plans and messages.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use argon2::Argon2;
use argon2::password_hash::PasswordHash;
use carina_lang::{Address, Fields, Unknown, Value};
use carina_schema::{Attributes, Data, ResourceType, TypeName, snake};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::plan::{Object, Planned};
use crate::provider::Identifier;
use crate::state::State;

const MARK: &str = "_secret:";
const DOUBTFUL: &str = "_secret:unconfirmed";
const SALTED_BY_PLACE: &str = "_secret:argon2:";
/// A shorter secret turns up inside unrelated values by chance.
const SHORTEST_ECHO: usize = 6;

/// What is stored in a secret's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    pub fn parse(text: &str) -> Option<Self> {
        is_digest_text(text).then(|| Self(text.to_owned()))
    }

    /// From Carina's later versions, which tag a digest as one. A kind that is unknown here matches nothing.
    pub(crate) fn from_tagged(digest: &str) -> Data {
        Self::parse(&format!("{MARK}{digest}")).map_or_else(Self::doubtful, |Self(text)| Data::String(text))
    }

    /// Stands for a write-only value that may or may not have been changed. It matches nothing.
    pub(crate) fn doubtful() -> Data {
        Data::from(DOUBTFUL)
    }
}

pub(crate) fn is_digest(data: &Data) -> bool {
    data.as_str().is_some_and(is_digest_text)
}

/// Only the exact forms count, since a tag such as `_secret:db` is plain text.
fn is_digest_text(text: &str) -> bool {
    match text.strip_prefix(SALTED_BY_PLACE) {
        Some(hash) => hash.len() == 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()),
        None => text == DOUBTFUL || salt_and_hash(text).is_some(),
    }
}

pub(crate) fn holds_digest(data: &Data) -> bool {
    match data {
        Data::List(items) => items.iter().any(holds_digest),
        Data::Map(fields) => fields.values().any(holds_digest),
        _ => is_digest(data),
    }
}

/// Argon2 is slow by design, so each digest is computed once.
#[derive(Default)]
pub(crate) struct Digests(Mutex<HashMap<[u8; 32], [u8; 32]>>);

impl Digests {
    pub fn for_row<'a>(&'a self, address: &'a Address) -> Sealer<'a> {
        Sealer { digests: self, address: Some(address) }
    }

    /// For values that belong to no row.
    pub fn without_row(&self) -> Sealer<'_> {
        Sealer { digests: self, address: None }
    }

    fn hash(&self, salt: &[u8], value: &Data) -> Option<[u8; 32]> {
        let json = value.to_json().to_string();
        let key = Sha256::new().chain_update(salt).chain_update([0]).chain_update(&json).finalize().into();
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hash) = known.get(&key) {
            return Some(*hash);
        }
        let mut hash = [0; 32];
        // The default parameters are Carina's: Argon2id 0x13, 19456 KiB, 2 passes, 1 lane.
        Argon2::default().hash_password_into(json.as_bytes(), salt, &mut hash).ok()?;
        known.insert(key, hash);
        Some(hash)
    }
}

/// Makes and checks the digests of one row, whose address is part of their salt.
#[derive(Clone, Copy)]
pub(crate) struct Sealer<'a> {
    digests: &'a Digests,
    address: Option<&'a Address>,
}

impl Sealer<'_> {
    pub fn digest(&self, attribute: &str, value: &Data) -> Digest {
        self.digest_under(ToString::to_string, attribute, value)
    }

    fn digest_under(&self, spell: fn(&TypeName) -> String, attribute: &str, value: &Data) -> Digest {
        let row = self.address.map(|address| format!("{}:{}", spell(&address.ty), address.name));
        let salt = format!("carina:{}:{attribute}", row.unwrap_or_default());
        let hash = self.digests.hash(salt.as_bytes(), value).map(hex::encode);
        Digest(format!("{SALTED_BY_PLACE}{}", hash.unwrap_or_default()))
    }

    pub fn matches(&self, attribute: &str, digest: &str, value: &Data) -> bool {
        if digest.starts_with(SALTED_BY_PLACE) {
            // Carina's tagged releases spell the type, and so the salt, in snake case.
            let older = |ty: &TypeName| format!("{}.{}.{}", ty.provider().as_str(), ty.service(), snake(ty.resource()));
            return self.digest(attribute, value).0 == digest || self.digest_under(older, attribute, value).0 == digest;
        }
        salt_and_hash(digest).is_some_and(|(salt, hash)| self.digests.hash(&salt, value).is_some_and(|h| h == *hash))
    }

    pub fn show(&self, attribute: &str, value: &Value) -> Planned {
        match value {
            Value::Secret(_) => match value.expose() {
                Ok(data) => Planned::Secret(self.digest(attribute, &data)),
                // The known parts of a secret string are secret too.
                Err(unknown) => {
                    Planned::Unknown(unknown.reasons().max().cloned().map_or(unknown.clone(), Unknown::new))
                }
            },
            Value::Unknown(unknown) => Planned::Unknown(unknown.clone()),
            Value::List(items) => Planned::List(items.iter().map(|item| self.show(attribute, item)).collect()),
            Value::Map(fields) => {
                Planned::Map(fields.iter().map(|(key, field)| (key.clone(), self.show(attribute, field))).collect())
            }
            Value::String(text) => Planned::from(&Data::String(text.clone())),
            Value::Bool(value) => Planned::Bool(*value),
            Value::Int(value) => Planned::Int(*value),
            Value::Float(value) => Planned::Float(*value),
        }
    }

    pub fn show_all(&self, fields: &Fields) -> Object {
        fields.iter().map(|(name, value)| (name.clone(), self.show(name, value))).collect()
    }

    /// The attributes as state stores them. One that is not wholly known is left out.
    pub fn seal_all(&self, fields: &Fields) -> Attributes {
        fields.iter().filter_map(|(name, value)| Some((name.clone(), stored(self.show(name, value))?))).collect()
    }

    /// Puts back each secret of `source` where `sealed` has its digest. A digest that none matches stays.
    pub fn unseal(&self, sealed: &Attributes, source: &Fields) -> Fields {
        let unseal_attribute = |(name, data): (&String, &Data)| {
            let mut secrets = Vec::new();
            source.get(name).into_iter().for_each(|value| collect_secrets(value, &mut secrets));
            (name.clone(), self.unseal_value(name, data, &secrets))
        };
        sealed.iter().map(unseal_attribute).collect()
    }

    fn unseal_value(&self, attribute: &str, data: &Data, secrets: &[Data]) -> Value {
        let inner = |data| self.unseal_value(attribute, data, secrets);
        match data {
            Data::List(items) => Value::List(items.iter().map(inner).collect()),
            Data::Map(fields) => Value::Map(fields.iter().map(|(key, field)| (key.clone(), inner(field))).collect()),
            Data::String(digest) if is_digest(data) => {
                let secret = secrets.iter().find(|secret| self.matches(attribute, digest, secret));
                secret.map_or_else(|| data.into(), |secret| Value::secret(secret.into()))
            }
            _ => data.into(),
        }
    }
}

fn stored(planned: Planned) -> Option<Data> {
    Some(match planned {
        Planned::Bool(value) => Data::Bool(value),
        Planned::Int(value) => Data::Int(value),
        Planned::Float(value) => Data::Float(value),
        Planned::String(text) | Planned::Secret(Digest(text)) => Data::String(text),
        Planned::List(items) => Data::List(items.into_iter().map(stored).collect::<Option<_>>()?),
        Planned::Map(fields) => {
            Data::Map(fields.into_iter().map(|(key, field)| Some((key, stored(field)?))).collect::<Option<_>>()?)
        }
        Planned::Unknown(_) => return None,
    })
}

/// Reads the two forms of Carina's later versions, which carry their own salt.
fn salt_and_hash(digest: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let digest = digest.strip_prefix(MARK)?;
    if let Some((salt, hash)) = digest.strip_prefix("argon2-legacy:").and_then(|rest| rest.split_once(':')) {
        return Some((hex::decode(salt).ok()?, hex::decode(hash).ok()?));
    }
    let parsed = PasswordHash::new(digest).ok()?;
    let salt = parsed.salt?.decode_b64(&mut [0; 64]).ok()?.to_vec();
    Some((salt, parsed.hash?.as_bytes().to_vec()))
}

fn collect_secrets(value: &Value, found: &mut Vec<Data>) {
    match value {
        Value::Secret(_) => found.extend(value.expose().ok()),
        Value::List(items) => items.iter().for_each(|item| collect_secrets(item, found)),
        Value::Map(fields) => fields.values().for_each(|field| collect_secrets(field, found)),
        _ => {}
    }
}

/// The texts of some secrets, to find wherever the cloud repeats them.
#[derive(Default)]
pub(crate) struct Echoes(Vec<String>);

impl Echoes {
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Fields>) -> Self {
        let mut pending = Vec::new();
        all.into_iter().flat_map(Fields::values).for_each(|value| collect_secrets(value, &mut pending));
        let mut texts = Vec::new();
        while let Some(secret) = pending.pop() {
            match secret {
                Data::List(items) => pending.extend(items),
                Data::Map(fields) => pending.extend(fields.into_values()),
                Data::Bool(_) => {}
                scalar => texts.extend(scalar.scalar_text().filter(|text| !text.is_empty())),
            }
        }
        texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
        Self(texts)
    }

    pub fn redact(&self, message: &str) -> String {
        self.0.iter().fold(message.to_owned(), |message, secret| {
            let quoted = Data::String(secret.clone()).to_json().to_string();
            message.replace(secret, "(secret)").replace(&quoted[1..quoted.len() - 1], "(secret)")
        })
    }

    fn occur_in(&self, data: &Data) -> bool {
        let repeats = |text: &str| self.0.iter().any(|secret| secret.len() >= SHORTEST_ECHO && text.contains(secret));
        data.as_str().is_some_and(repeats)
    }
}

/// Whether the cloud is known to hold what the configuration says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Agreement {
    InSync,
    Unsure,
}

/// Marks what is secret in values that the cloud returned in clear: whatever stands where the
/// configuration has a secret or state has a digest, and whatever repeats a secret.
pub(crate) fn mark(current: &Attributes, desired: &Fields, stored: &Attributes, agreement: Agreement) -> Fields {
    let marker = Marker { echoes: Echoes::of([desired]), agreement };
    let mark_attribute = |(name, data): (&String, &Data)| {
        let desired: Vec<_> = desired.get(name).filter(|value| value.holds_secret()).into_iter().collect();
        let stored: Vec<_> = stored.get(name).filter(|data| holds_digest(data)).into_iter().collect();
        (name.clone(), marker.mark(data, &desired, &stored))
    };
    current.iter().map(mark_attribute).collect()
}

/// A data source may read an object that the stack manages, and what is secret there is secret here.
pub(crate) fn mark_answer(ty: &ResourceType, answer: &Attributes, inputs: &Fields, state: &State) -> Fields {
    let identifier = ty.identifier_of(answer).map(Identifier);
    let mut rows = state.rows.iter().filter(|(address, _)| address.ty.path() == ty.name.path());
    let managed = rows.find(|(_, row)| identifier.is_some() && row.identifier == identifier);
    mark(answer, inputs, managed.map_or(&Attributes::new(), |(_, row)| &row.attributes), Agreement::Unsure)
}

struct Marker {
    echoes: Echoes,
    agreement: Agreement,
}

impl Marker {
    /// A list may come back in any order, so its elements are guided by every element that was written or stored.
    fn mark(&self, data: &Data, desired: &[&Value], stored: &[&Data]) -> Value {
        if is_digest(data) {
            return data.into();
        }
        if let ([secret @ Value::Secret(_)], Agreement::InSync) = (desired, self.agreement) {
            return (*secret).clone();
        }
        if self.echoes.occur_in(data) || is_secret_place(data, desired, stored) {
            return Value::secret(data.into());
        }
        match data {
            Data::List(items) => {
                let desired: Vec<_> = desired.iter().copied().flat_map(elements).collect();
                let stored: Vec<_> = stored.iter().flat_map(|data| data.as_list().unwrap_or_default()).collect();
                Value::List(items.iter().map(|item| self.mark(item, &desired, &stored)).collect())
            }
            Data::Map(fields) => {
                let mark_field = |(key, field): (&String, &Data)| {
                    let desired: Vec<_> = desired.iter().filter_map(|value| field_of(value, key)).collect();
                    let stored: Vec<_> = stored.iter().filter_map(|data| data.as_map()?.get(key)).collect();
                    (key.clone(), self.mark(field, &desired, &stored))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_one_that_carina_writes() {
        let hash = Digests::default().hash(b"carina:mock.test.resource:base:comment", &"example-password".into());
        assert_eq!(hash.map(hex::encode).unwrap(), "f149cc561d4621f44d393496f464986ed57657dbe812bc4afaa22a3853f2b80f");
    }

    #[test]
    fn digests_that_carry_their_salt_match_under_any_address() {
        use argon2::password_hash::{PasswordHasher, SaltString};
        let digests = Digests::default();
        let address = Address { ty: "awscc.ssm.Parameter".parse().unwrap(), name: "renamed".into() };
        let salt = SaltString::encode_b64(b"a salt of some length").unwrap();
        let phc = Argon2::default().hash_password(b"\"opal\"", &salt).unwrap();
        let hash = hex::encode(phc.hash.unwrap());
        let legacy = format!("argon2-legacy:{}:{hash}", hex::encode(b"a salt of some length"));
        for digest in [format!("{MARK}{phc}"), format!("{MARK}{legacy}")] {
            assert!(digests.for_row(&address).matches("value", &digest, &"opal".into()));
            assert!(!digests.for_row(&address).matches("value", &digest, &"onyx".into()));
        }
    }
}
