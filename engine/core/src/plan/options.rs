//! What a caller asks of a plan: how much to read, what to aim for, and what to replace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_lang::Fields;

use crate::backend::StateLocation;
use crate::provider::{Creation, Identifier};
use crate::state::State;

#[derive(Clone, Default)]
pub struct PlanOptions {
    pub refresh: Refresh,
    pub goal: Goal,
    pub replace: Vec<ReplaceRequest>,
    /// Exports to use in place of what those stacks have saved: their planned ones.
    pub upstream_exports: BTreeMap<StateLocation, Fields>,
    /// The states of the stacks that have yet to let go of what this one deletes. What they still name is not deleted.
    pub users: BTreeMap<StateLocation, Arc<State>>,
    /// Those of `users` that have no change coming. A mere mention there, as in a tag, would hold a delete up for ever,
    /// so it does not count.
    pub settled_users: BTreeSet<StateLocation>,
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
    /// Read every row as a destroy would, and refuse nothing. Such a plan is never applied.
    Reread,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplaceRequest {
    /// A name (`web`), or a type and a name (`awscc.ec2.Instance web`).
    pub address: String,
    /// If set, only this object is replaced, so that repeating an apply does not replace its successor.
    pub identifier: Option<Identifier>,
    pub creation: Option<Creation>,
}

impl ReplaceRequest {
    /// Of whichever object has that address.
    pub fn new(address: impl Into<String>) -> Self {
        Self { address: address.into(), identifier: None, creation: None }
    }
}
