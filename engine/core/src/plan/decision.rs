//! What has been decided for each resource, and what references to it therefore yield.

use std::sync::Arc;

use carina_lang::{AttrPath, Fields, Reason, Resource, Step, Unknown, Value};
use carina_schema::{Attributes, Data};

use super::ReplaceOrder;
use crate::diff::{KeyPath, Sibling};
use crate::secrets::{Agreement, is_digest, mark};
use crate::state::Row;

pub(crate) struct Decision {
    /// As they would be sent: with generated and temporary names, and without changes that are ignored.
    pub written: Fields,
    pub existing: Option<Existing>,
    pub verdict: Verdict,
}

#[derive(Clone)]
pub(crate) struct Existing {
    pub row: Arc<Row>,
    /// `None` if it was not read.
    pub observed: Option<Arc<Attributes>>,
    /// With the values that only state knows, which may be digests.
    pub current: Attributes,
    pub siblings: Vec<Sibling>,
    /// See [`crate::diff::Comparison::drifted`].
    pub drifted: Vec<KeyPath>,
}

impl Existing {
    pub fn new(row: Arc<Row>, observed: Option<Arc<Attributes>>, current: Attributes) -> Self {
        Self { row, observed, current, siblings: Vec::new(), drifted: Vec::new() }
    }
}

pub(crate) enum Verdict {
    Keep,
    Create,
    Update(Vec<KeyPath>),
    Replace(ReplaceOrder),
    /// A data source, with its answer.
    Answered(Fields),
    ReadDuringApply,
    /// A data source or an import, in a plan that asks the cloud nothing.
    Unread,
}

impl Verdict {
    /// Its unwritten values come only with the apply.
    pub fn is_new(&self) -> bool {
        matches!(self, Self::Create | Self::Replace(_) | Self::ReadDuringApply)
    }

    pub fn acts(&self) -> bool {
        self.is_new() || matches!(self, Self::Update(_))
    }
}

impl Decision {
    /// What `resource` holds at `path`. `None` if it is known to hold nothing there.
    pub fn lookup(&self, resource: &Resource, path: &[Step]) -> Option<Value> {
        let reference = || format!("{}.{}", resource.address.name, AttrPath(path.to_vec()));
        let unknown = |reason| Some(Value::Unknown(Unknown::new(reason)));
        let [Step::Key(attribute), rest @ ..] = path else { return None };
        let written = self.written.get(attribute).and_then(|value| value_at(value, rest));
        let found = match (written, &self.verdict) {
            (Some(value), _) => Some(value),
            (None, Verdict::Answered(answer)) => answer.get(attribute).and_then(|value| value_at(value, rest)),
            (None, Verdict::Unread) => return unknown(Reason::Withheld { source: reference() }),
            (None, Verdict::Keep) => self.held(attribute, rest),
            (None, Verdict::Update(_)) if resource.schema.changes_on_every_update(attribute) => None,
            (None, Verdict::Update(changed)) if !changed.iter().any(|keys| overlaps(keys, path)) => {
                self.held(attribute, rest)
            }
            (None, _) => None,
        };
        let partial = self.existing.as_ref().filter(|e| e.observed.is_none()).and_then(|e| e.row.partial_read.as_ref());
        match (found, partial) {
            (Some(value), _) if shows_digest(&value) => unknown(Reason::Withheld { source: reference() }),
            (Some(value), _) => Some(value),
            (None, Some(partial)) if !self.verdict.is_new() => {
                unknown(Reason::PostCreateReadIncomplete { reference: reference(), detail: partial.detail.clone() })
            }
            (None, _) if self.verdict.acts() => unknown(Reason::AfterApply { reference: reference() }),
            (None, _) => None,
        }
    }

    fn held(&self, attribute: &str, rest: &[Step]) -> Option<Value> {
        let existing = self.existing.as_ref()?;
        let only = Attributes::from([(attribute.to_owned(), existing.current.get(attribute)?.clone())]);
        value_at(mark(&only, &self.written, &existing.row.attributes, Agreement::Unsure).get(attribute)?, rest)
    }
}

fn overlaps(keys: &[String], path: &[Step]) -> bool {
    keys.iter().zip(path).all(|(key, step)| matches!(step, Step::Key(other) if other == key))
}

/// A part of an Unknown is unknown, and a part of a secret is secret.
pub(crate) fn value_at(value: &Value, path: &[Step]) -> Option<Value> {
    let Some((step, rest)) = path.split_first() else { return Some(value.clone()) };
    match (value, step) {
        (Value::Map(fields), Step::Key(key)) => value_at(fields.get(key)?, rest),
        (Value::List(items), Step::Index(index)) => value_at(items.get(*index)?, rest),
        (Value::Secret(secret), _) => value_at(secret.expose(), path).map(Value::secret),
        (Value::Unknown(_), _) => Some(value.clone()),
        _ => None,
    }
}

/// A digest must never be passed on as if it were the value.
pub(crate) fn shows_digest(value: &Value) -> bool {
    match value {
        Value::String(text) => is_digest(&Data::from(text.as_str())),
        Value::List(items) => items.iter().any(shows_digest),
        Value::Map(fields) => fields.values().any(shows_digest),
        Value::Secret(secret) => shows_digest(secret.expose()),
        _ => false,
    }
}
