//! From a change of the plan back to the lines that declare it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use carina_core::plan::Change;
use carina_lang::{Address, AttrPath, Config, Location, Resource, Revision, Span};

/// Empty for a plan whose files are not at hand.
#[derive(Default)]
pub(super) struct Declarations {
    config: Option<Arc<Config>>,
    by_address: HashMap<Address, usize>,
}

/// A configuration holds secrets in clear.
impl fmt::Debug for Declarations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Declarations")
    }
}

impl Declarations {
    pub fn of(config: Arc<Config>) -> Self {
        let resources = config.resources.iter().enumerate();
        let by_address = resources.map(|(position, resource)| (resource.address.clone(), position)).collect();
        Self { config: Some(config), by_address }
    }

    /// A row may keep an older name, and a loop may have grown instances while it was planned. Then the place of the
    /// declaration tells which it is, unless several instances share that.
    pub fn resource(&self, change: &Change) -> Option<&Resource> {
        let (resources, location) = (&self.config.as_ref()?.resources, change.location.as_ref()?);
        if let Some(position) = self.by_address.get(&change.address) {
            return resources.get(*position);
        }
        let name = &change.address.name;
        let alike =
            resources.iter().filter(|one| one.address.ty == change.address.ty && one.span.location() == *location);
        let alike = Vec::from_iter(alike);
        let has_alias = |one: &&Resource| one.aliases.iter().any(|alias| alias.by_value() == Some(name));
        let is_in_its_module = |one: &&Resource| {
            one.modules
                .last()
                .is_none_or(|module| name.as_str().strip_prefix(&module.name).is_some_and(|rest| rest.starts_with('.')))
        };
        let candidates = || alike.iter().copied();
        let only = candidates().next().filter(|_| alike.len() == 1);
        candidates().find(has_alias).or(only).or_else(|| candidates().find(is_in_its_module))
    }

    /// The line to edit. One in another repository cannot be, so there it is the call of that module.
    pub fn locate(&self, change: &Change, path: &AttrPath) -> Option<Location> {
        let Some(resource) = self.resource(change) else {
            let diff = change.diffs.iter().find(|diff| diff.path.0.first() == path.0.first());
            return diff.and_then(|diff| diff.location.clone()).or_else(|| change.location.clone());
        };
        let written = resource.written_at(&path.0);
        let is_ours = |span: &&Span| Revision::holding(&span.file.path).is_none();
        Some([Some(written), resource.call.as_ref()].into_iter().flatten().find(is_ours).unwrap_or(written).location())
    }
}
