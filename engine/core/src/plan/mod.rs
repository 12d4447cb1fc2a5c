//! Decides what to do. Nothing here does I/O: what the planner needs from the cloud, it asks its caller for.

mod coverage;
mod decision;
mod deletions;
mod existing;
mod managed;
mod mismatch;
mod model;
mod planned;
pub(crate) mod planner;
mod prepared;
mod preview;
mod public;
mod replacement;
pub(crate) mod resending;
mod siblings;
mod subnets;
pub(crate) mod surroundings;
mod unique_names;
pub(crate) mod wanted;
pub(crate) mod whereabouts;

use std::collections::BTreeMap;

use carina_lang::{Address, Fields, Reason, Step, Value, Wait};
use carina_schema::Attributes;

pub(crate) use coverage::is_instance_of;
pub use coverage::{Uncovered, fits, uncovered};
pub(crate) use decision::{Decision, Existing, Verdict, shows_digest, value_at};
pub(crate) use deletions::Doomed;
pub use model::*;
pub use planned::{Object, Planned, object};
pub(crate) use prepared::Prepared;
pub use preview::preview;
pub use public::{Cause, JsonChange, JsonPlan, Plain};
pub(crate) use surroundings::Surroundings;
pub(crate) use unique_names::UniqueName;

use crate::backend::StateLocation;
use crate::provider::Identifier;

#[derive(Clone, Default)]
pub struct PlanOptions {
    pub refresh: Refresh,
    pub goal: Goal,
    pub replace: Vec<ReplaceRequest>,
    /// Exports to use in place of what those stacks have saved: their planned ones.
    pub upstream_exports: BTreeMap<StateLocation, Fields>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Refresh {
    /// Read every resource.
    #[default]
    Live,
    /// Trust state for resources, and read only data sources and imports. What this plan lacks is drift.
    Stored,
    /// Ask the cloud nothing.
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    #[default]
    Converge,
    Destroy,
    /// Destroy despite `prevent_destroy`.
    ForceDestroy,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ReplaceRequest {
    /// A name (`web`), or a type and a name (`awscc.ec2.Instance web`).
    pub address: String,
    /// If set, only this object is replaced, so that repeating an apply does not replace its successor.
    pub identifier: Option<Identifier>,
}

/// Whether `text` is the name of `address`, or its type and name.
pub fn is_called(address: &Address, text: &str) -> bool {
    let name = text
        .strip_prefix(&address.ty.to_string())
        .and_then(|rest| rest.strip_prefix([' ', '.']))
        .unwrap_or(text)
        .trim();
    name == address.name || name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')) == Some(&address.name)
}

/// The reference or the source that an Unknown waits for, as it is written.
pub fn waits_for(reason: &Reason) -> Option<&str> {
    match reason {
        Reason::GeneratedName => None,
        Reason::AfterApply { reference }
        | Reason::UpstreamRef { reference, .. }
        | Reason::PostCreateReadIncomplete { reference, .. }
        | Reason::LoopElement { collection: reference, .. }
        | Reason::Withheld { source: reference } => Some(reference),
    }
}

/// Whether a wait's condition holds for its target's attributes.
pub(crate) fn is_met(wait: &Wait, attributes: &Attributes) -> bool {
    let text = |value: &Value| value.expose().ok()?.scalar_text();
    let [Step::Key(name), rest @ ..] = wait.path.as_slice() else { return false };
    let actual = attributes.get(name).and_then(|data| text(&value_at(&data.into(), rest)?));
    actual.is_some() && actual == text(&wait.expected)
}
