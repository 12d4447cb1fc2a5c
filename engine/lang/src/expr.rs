//! What is left of an expression once everything known at load time is evaluated.

use crate::{Diagnostics, Fields, ResourceId, Step, UpstreamId, Value};

/// What the planner knows. It asks about a resource only after it has settled that resource's dependencies.
pub trait Facts {
    /// The value at `path` (never empty) in a resource or data source: Unknown if it is still to come,
    /// and `None` if it is known to be absent.
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value>;

    /// Another stack's exports, or `None` if it has no state yet. An export that is missing, and any
    /// Unknown inside one, becomes an Unknown that names the upstream.
    fn exports(&self, upstream: UpstreamId) -> Option<&Fields>;
}

#[derive(Clone, Debug)]
pub struct Expr {}

impl Expr {
    pub fn resolve(&self, _facts: &dyn Facts) -> Result<Value, Diagnostics> {
        todo!()
    }
}
