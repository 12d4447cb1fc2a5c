//! Puts a digest in the place of each secret, and checks a value against one.

use std::collections::HashMap;

use argon2::Argon2;
use carina_lang::{Address, Allowance, Fields, Unknown, Value};
use carina_schema::{Attributes, Data, TypeName, snake};
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use super::redact::collect_secrets;
use crate::digest::{Digest, SALTED_BY_PLACE, is_digest, salt_and_hash};
use crate::plan::{Object, PlanValue};

/// Argon2 is slow by design, so each digest is computed once.
#[derive(Default)]
pub(crate) struct Digests {
    known: Mutex<HashMap<[u8; 32], [u8; 32]>>,
    /// With one, a digest is a quick hash under this key.
    passing_key: Option<Uuid>,
    /// Once it has ended, no further digest is made. The planner then gives no plan.
    pub allowance: Allowance,
}

impl Digests {
    /// For a plan that is neither stored nor compared with a state. Its digests need only tell values apart, and no
    /// guess can be tried against them, since their key is gone with the plan.
    pub fn passing() -> Self {
        Self { passing_key: Some(Uuid::new_v4()), ..Self::default() }
    }

    pub fn for_row<'a>(&'a self, address: &'a Address) -> SecretHasher<'a> {
        SecretHasher { digests: self, address: Some(address) }
    }

    /// For values that belong to no row.
    pub fn without_row(&self) -> SecretHasher<'_> {
        SecretHasher { digests: self, address: None }
    }

    fn hash(&self, salt: &[u8], value: &Data) -> Option<[u8; 32]> {
        let json = value.to_json().to_string();
        let key: [u8; 32] = Sha256::new().chain_update(salt).chain_update([0]).chain_update(&json).finalize().into();
        if let Some(passing_key) = self.passing_key {
            return Some(Sha256::new().chain_update(passing_key).chain_update(key).finalize().into());
        }
        let mut known = self.known.lock();
        if let Some(hash) = known.get(&key) {
            return Some(*hash);
        }
        self.allowance.check().ok()?;
        let mut hash = [0; 32];
        // The default parameters are Carina's: Argon2id 0x13, 19456 KiB, 2 passes, 1 lane.
        Argon2::default().hash_password_into(json.as_bytes(), salt, &mut hash).ok()?;
        known.insert(key, hash);
        Some(hash)
    }
}

/// For a text outside any plan or state, from which a secret could be guessed.
pub fn digest_of(subject: &str, text: &str) -> Digest {
    Digests::default().without_row().digest(subject, &Data::from(text))
}

/// Makes and checks the digests of one row, whose address is part of their salt.
#[derive(Clone, Copy)]
pub(crate) struct SecretHasher<'a> {
    digests: &'a Digests,
    address: Option<&'a Address>,
}

impl SecretHasher<'_> {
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

    pub fn show(&self, attribute: &str, value: &Value) -> PlanValue {
        match value {
            Value::Secret(_) => match value.expose() {
                Ok(data) => PlanValue::Secret(self.digest(attribute, &data)),
                // The known parts of a secret string are secret too.
                Err(unknown) => {
                    PlanValue::Unknown(unknown.reasons().max().cloned().map_or(unknown.clone(), Unknown::new))
                }
            },
            Value::Unknown(unknown) => PlanValue::Unknown(unknown.clone()),
            Value::List(items) => PlanValue::List(items.iter().map(|item| self.show(attribute, item)).collect()),
            Value::Map(fields) => {
                PlanValue::Map(fields.iter().map(|(key, field)| (key.clone(), self.show(attribute, field))).collect())
            }
            Value::String(text) => PlanValue::from(&Data::String(text.clone())),
            Value::Bool(value) => PlanValue::Bool(*value),
            Value::Int(value) => PlanValue::Int(*value),
            Value::Float(value) => PlanValue::Float(*value),
        }
    }

    pub fn show_all(&self, fields: &Fields) -> Object {
        fields.iter().map(|(name, value)| (name.clone(), self.show(name, value))).collect()
    }

    /// The attributes as state stores them. One that is not wholly known is left out.
    pub fn hash_all(&self, fields: &Fields) -> Attributes {
        fields.iter().filter_map(|(name, value)| Some((name.clone(), stored(self.show(name, value))?))).collect()
    }

    /// Puts back each secret of `source` where `hashed` has its digest. A digest that none matches stays.
    pub fn restore_secrets(&self, hashed: &Attributes, source: &Fields) -> Fields {
        let restore_attribute = |(name, data): (&String, &Data)| {
            let mut secrets = Vec::new();
            if let Some(value) = source.get(name) {
                collect_secrets(value, &mut secrets);
            }
            (name.clone(), self.restore_value(name, data, &secrets))
        };
        hashed.iter().map(restore_attribute).collect()
    }

    fn restore_value(&self, attribute: &str, data: &Data, secrets: &[Data]) -> Value {
        let inner = |data| self.restore_value(attribute, data, secrets);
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

fn stored(planned: PlanValue) -> Option<Data> {
    Some(match planned {
        PlanValue::Bool(value) => Data::Bool(value),
        PlanValue::Int(value) => Data::Int(value),
        PlanValue::Float(value) => Data::Float(value),
        PlanValue::String(text) | PlanValue::Secret(Digest(text)) => Data::String(text),
        PlanValue::List(items) => Data::List(items.into_iter().map(stored).collect::<Option<_>>()?),
        PlanValue::Map(fields) => {
            Data::Map(fields.into_iter().map(|(key, field)| Some((key, stored(field)?))).collect::<Option<_>>()?)
        }
        PlanValue::Unknown(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::MARK;

    #[test]
    fn a_digest_is_the_one_that_carina_writes() {
        let hash = Digests::default().hash(b"carina:mock.test.resource:base:comment", &"example-password".into());
        assert_eq!(hash.map(hex::encode).unwrap(), "f149cc561d4621f44d393496f464986ed57657dbe812bc4afaa22a3853f2b80f");
    }

    #[test]
    fn a_passing_digest_takes_no_argon2_and_differs_from_plan_to_plan() {
        let digests = Digests::passing();
        let digest = |digests: &Digests, text: &str| digests.without_row().digest("value", &text.into());
        assert!(digests.without_row().matches("value", digest(&digests, "opal").as_str(), &"opal".into()));
        assert_ne!(digest(&digests, "opal"), digest(&digests, "onyx"));
        assert_ne!(digest(&digests, "opal"), digest(&Digests::passing(), "opal"));
        assert!(digests.known.lock().is_empty());
    }

    #[test]
    fn no_argon2_is_begun_for_a_plan_that_is_no_longer_wanted() {
        let digests = Digests { allowance: Allowance::new(usize::MAX, || true), ..Digests::default() };
        digests.without_row().digest("value", &"opal".into());
        assert!(digests.known.lock().is_empty());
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
