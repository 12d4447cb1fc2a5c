//! Finds a secret where the cloud repeats it, as when an error message quotes the password that it refuses.

use carina_lang::{Fields, Value};
use carina_schema::Data;

/// A shorter secret turns up inside unrelated values by chance.
const SHORTEST_ECHO: usize = 6;

pub(super) fn collect_secrets(value: &Value, found: &mut Vec<Data>) {
    match value {
        Value::Secret(_) => found.extend(value.expose().ok()),
        Value::List(items) => items.iter().for_each(|item| collect_secrets(item, found)),
        Value::Map(fields) => fields.values().for_each(|field| collect_secrets(field, found)),
        _ => {}
    }
}

/// The texts of some secrets, to find wherever the cloud repeats them.
#[derive(Default)]
pub(crate) struct Redactor(Vec<String>);

impl Redactor {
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

    pub(super) fn occur_in(&self, data: &Data) -> bool {
        let repeats = |text: &str| self.0.iter().any(|secret| secret.len() >= SHORTEST_ECHO && text.contains(secret));
        data.as_str().is_some_and(repeats)
    }
}
