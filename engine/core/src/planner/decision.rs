//! What has been decided for each resource, and what references to it therefore yield.
//!
//! `vpc.vpc_id` is the ID that AWS holds while the VPC stays. Once the VPC is to be replaced it is unknown, and that is
//! how the replacement reaches the subnets.

use std::ops::Deref;
use std::sync::Arc;

use carina_lang::{AttrPath, Fields, Mode, Reason, Resource, Step, Unknown, Value};
use carina_schema::Attributes;

use crate::diff::{KeyPath, Sibling};
use crate::digest::shows_digest;
use crate::plan::ReplaceOrder;
use crate::secrets::{Agreement, mark_secrets};
use crate::state::ResourceState;

pub(crate) struct Decision {
    /// As they would be sent: with generated and temporary names, and without changes that are ignored.
    pub desired: Fields,
    pub existing: Option<Existing>,
    pub action: PlannedAction,
}

#[derive(Clone)]
pub(crate) struct Existing {
    pub row: Arc<ResourceState>,
    /// `None` if it was not read.
    pub observed: Option<Arc<Attributes>>,
    /// With the values that only state knows, which may be digests.
    pub current: Current,
    pub siblings: Vec<Sibling>,
    /// See [`crate::diff::Comparison::drifted`].
    pub drifted: Vec<KeyPath>,
}

/// Most resources are as their rows say, and then need no copy.
#[derive(Clone)]
pub(crate) enum Current {
    AsIn(Arc<ResourceState>),
    Own(Attributes),
}

impl Deref for Current {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        match self {
            Self::AsIn(row) => &row.attributes,
            Self::Own(attributes) => attributes,
        }
    }
}

impl Existing {
    /// Taken to be as its row says.
    pub fn unread(row: Arc<ResourceState>) -> Self {
        Self {
            current: Current::AsIn(Arc::clone(&row)),
            row,
            observed: None,
            siblings: Vec::new(),
            drifted: Vec::new(),
        }
    }

    pub fn new(row: Arc<ResourceState>, observed: Option<Arc<Attributes>>, current: Attributes) -> Self {
        let mut existing = Self { observed, ..Self::unread(row) };
        existing.set_current(current);
        existing
    }

    pub fn set_current(&mut self, current: Attributes) {
        let is_as_stored = current == self.row.attributes;
        self.current = if is_as_stored { Current::AsIn(Arc::clone(&self.row)) } else { Current::Own(current) };
    }
}

pub(crate) enum PlannedAction {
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

impl PlannedAction {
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
        let desired = self.desired.get(attribute).and_then(|value| value.at(rest));
        let desired = desired.filter(|value| !is_only_looked_for(resource, attribute, rest, value));
        let found = match (desired, &self.action) {
            (Some(value), _) => Some(value),
            (None, PlannedAction::Answered(answer)) => answer.get(attribute).and_then(|value| value.at(rest)),
            (None, PlannedAction::Unread) => return unknown(Reason::Withheld { source: reference() }),
            (None, PlannedAction::Keep) => self.current(attribute, rest),
            (None, PlannedAction::Update(_)) if resource.schema.changes_on_every_update(attribute) => None,
            (None, PlannedAction::Update(changed)) if !changed.iter().any(|keys| overlaps(keys, path)) => {
                self.current(attribute, rest)
            }
            (None, _) => None,
        };
        let partial = self.existing.as_ref().filter(|e| e.observed.is_none()).and_then(|e| e.row.partial_read.as_ref());
        match (found, partial) {
            (Some(value), _) if shows_digest(&value) => unknown(Reason::Withheld { source: reference() }),
            (Some(value), _) => Some(value),
            (None, Some(partial)) if !self.action.is_new() => {
                unknown(Reason::PostCreateReadIncomplete { reference: reference(), detail: partial.detail.clone() })
            }
            (None, _) if self.action.acts() => unknown(Reason::AfterApply { reference: reference() }),
            (None, _) => None,
        }
    }

    /// The secret that a data source has fetched.
    pub fn read_secret(&self, resource: &Resource) -> Option<&Value> {
        let PlannedAction::Answered(answer) = &self.action else { return None };
        answer.get(resource.schema.data_source?.secret_output()?)
    }

    fn current(&self, attribute: &str, rest: &[Step]) -> Option<Value> {
        let existing = self.existing.as_ref()?;
        let only = Attributes::from([(attribute.to_owned(), existing.current.get(attribute)?.clone())]);
        mark_secrets(&only, &self.desired, &existing.row.attributes, Agreement::Unsure).get(attribute)?.at(rest)
    }
}

/// Whether what a `read` is given at this path may be less than it finds there, as one tag of several is.
fn is_only_looked_for(resource: &Resource, attribute: &str, rest: &[Step], given: &Value) -> bool {
    let ty = &resource.schema;
    if resource.mode == Mode::Managed || !resource.attributes.contains_key(attribute) {
        return false;
    }
    if let Some(source) = ty.data_source {
        return source.is_pattern(attribute);
    }
    let identifies = ty.identifier_inputs().iter().any(|part| part == attribute);
    !identifies
        && (matches!(given, Value::List(_) | Value::Map(_)) || rest.iter().any(|step| matches!(step, Step::Index(_))))
}

fn overlaps(keys: &[String], path: &[Step]) -> bool {
    keys.iter().zip(path).all(|(key, step)| matches!(step, Step::Key(other) if other == key))
}
