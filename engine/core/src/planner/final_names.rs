//! What exports see of a name that a replacement has only for the time being.
//!
//! The new object gets its name back once the old one is deleted, which may be after the stacks that read the export
//! have had their turn. So they are given that name from the start.

use carina_lang::{Config, Facts, Fields, ResourceId, Step, UpstreamId, Value};

use super::decision::{Decision, PlannedAction};
use crate::plan::ReplaceOrder;

pub(crate) struct FinalNames<'a> {
    pub facts: &'a dyn Facts,
    pub config: &'a Config,
    pub planned: &'a dyn Fn(ResourceId) -> Option<&'a Decision>,
}

impl FinalNames<'_> {
    fn final_name(&self, id: ResourceId, path: &[Step]) -> Option<Value> {
        let ([Step::Key(attribute)], resource, decision) = (path, &self.config.resources[id.0], (self.planned)(id)?)
        else {
            return None;
        };
        let is_temporary = match &decision.action {
            PlannedAction::Replace(ReplaceOrder::CreateFirst { temporary_name: Some(name) }) => {
                name.attribute == *attribute
            }
            _ => decision.existing.as_ref()?.row.name_overrides.contains_key(attribute),
        };
        let can_change = !resource.schema.immutable && !resource.schema.create_only.has_attribute(attribute);
        if is_temporary && can_change { resource.resolve(self.facts).ok()?.get(attribute).cloned() } else { None }
    }
}

impl Facts for FinalNames<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        self.final_name(resource, path).or_else(|| self.facts.attribute(resource, path))
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.facts.exports(upstream)
    }
}
