//! The `state` of a repository's `[[rule]]` and of the operator's `[[access]]`.

use std::fmt;

use carina_core::backend::StateLocation;
use globset::GlobMatcher;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// One pattern, or a list of at least one.
#[derive(Clone, Debug)]
pub struct StatePatterns(Vec<StatePattern>);

impl StatePatterns {
    pub fn iter(&self) -> impl Iterator<Item = &StatePattern> {
        self.0.iter()
    }

    pub fn may_match(&self, location: &StateLocation) -> bool {
        self.iter().any(|pattern| pattern.may_match(location))
    }
}

/// `s3://BUCKET/KEY`, where `*` in the key crosses `/`.
///
/// A `*` in the bucket could be meant to run on into the key, as in an IAM policy. Each use takes the safe reading.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct StatePattern {
    bucket: GlobMatcher,
    key: GlobMatcher,
    whole: GlobMatcher,
}

impl StatePattern {
    /// For giving access: a key cannot pose as part of a bucket's name.
    pub fn surely_matches(&self, location: &StateLocation) -> bool {
        matches!(location, StateLocation::S3 { bucket, key } if self.bucket.is_match(bucket) && self.key.is_match(key))
    }

    /// `None` if it may match several.
    pub fn only_bucket(&self) -> Option<&str> {
        Some(self.bucket.glob().glob()).filter(|bucket| !bucket.contains(['*', '?', '[', '{', '\\']))
    }

    /// For a rule, which would fail open if it matched too little.
    pub fn may_match(&self, location: &StateLocation) -> bool {
        self.surely_matches(location) || self.whole.is_match(location.to_string())
    }
}

impl TryFrom<String> for StatePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let glob = |text| crate::glob::compile(text, |_| ());
        match text.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
            None | Some(("", _)) => {
                Err(format!("{text:?} matches no state; write a bucket and a key, as in \"s3://my-bucket/prod/*\""))
            }
            Some(_) if text.ends_with('/') => {
                Err(format!("no state's key ends in `/`; for all below it, write \"{text}*\""))
            }
            Some((_, key)) if key.contains("s3://") => {
                Err("write several patterns as a list, as in [\"s3://one/*\", \"s3://other/*\"]".to_owned())
            }
            Some((bucket, key)) => Ok(Self { bucket: glob(bucket)?, key: glob(key)?, whole: glob(&text)? }),
        }
    }
}

impl fmt::Display for StatePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.whole.glob().fmt(f)
    }
}

/// An untagged enum would hide what is wrong with a pattern.
impl<'de> Deserialize<'de> for StatePatterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrList).map(Self)
    }
}

struct OneOrList;

impl<'de> Visitor<'de> for OneOrList {
    type Value = Vec<StatePattern>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a pattern such as \"s3://my-bucket/prod/*\", or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.to_owned().try_into().map_err(E::custom)?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        let patterns = Vec::deserialize(SeqAccessDeserializer::new(list))?;
        if patterns.is_empty() {
            return Err(de::Error::custom("an empty list matches no state; for all of them, write \"s3://*/*\""));
        }
        Ok(patterns)
    }
}
