//! Finds what JSON in a string loses when it is parsed, to be sent as an object.

use std::fmt;

use hashbrown::HashSet;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Conformer;
use crate::term::Term;
use crate::{Diagnostic, codes};

impl Conformer<'_> {
    pub(super) fn check_parsed_text(&mut self, value: &Term, text: &str) {
        let Ok(Losses(Some(loss))) = serde_json::from_str(text) else { return };
        let (code, what, help) = match loss {
            Loss::RepeatedKey => {
                (codes::DUPLICATE, "has a key twice in one object, and only the last is sent", "keep one")
            }
            Loss::LongNumber => {
                (codes::INVALID_VALUE, "has a number beyond 64 bits, which is sent rounded", "put it in quotes")
            }
        };
        let message = format!("the JSON of {} {what}", self.subject());
        self.report(Diagnostic::warning(code, message).at(&value.span).help(help));
    }
}

#[derive(Clone, Copy)]
enum Loss {
    RepeatedKey,
    LongNumber,
}

/// The first loss in a value.
struct Losses(Option<Loss>);

impl<'de> Deserialize<'de> for Losses {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Losses, D::Error> {
        from.deserialize_any(Search).map(Losses)
    }
}

struct Search;

impl<'de> Visitor<'de> for Search {
    type Value = Option<Loss>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(None)
    }

    /// An integer that fits neither of the above comes as a float.
    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok((number >= u64::MAX as f64 || number <= i64::MIN as f64).then_some(Loss::LongNumber))
    }

    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut first = None;
        while let Some(Losses(loss)) = items.next_element()? {
            first = first.or(loss);
        }
        Ok(first)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (mut first, mut keys) = (None, HashSet::new());
        while let Some((key, Losses(loss))) = entries.next_entry::<String, _>()? {
            first = first.or((!keys.insert(key)).then_some(Loss::RepeatedKey)).or(loss);
        }
        Ok(first)
    }
}
