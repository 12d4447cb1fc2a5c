//! A plan together with what it takes to carry it out. Unlike the plan, this holds secrets and is never stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_lang::{Address, Config, Fields, Naming, Node, Resource, ResourceId, WaitId};

use super::decision::Decision;
use super::deletions::Doomed;
use super::planner::depends_on;
use super::wanted::Wanted;
use super::{Goal, Plan, Surroundings};
use crate::identity::{Matching, has_row};
use crate::state::{Explicit, Row, StoredDirectives};

pub(crate) struct Prepared {
    pub plan: Plan,
    pub goal: Goal,
    /// With the loops that could be expanded.
    pub config: Arc<Config>,
    pub around: Surroundings,
    pub matching: Arc<Matching>,
    /// By resource. A destroy has none.
    pub decisions: Vec<Decision>,
    pub waits: BTreeSet<WaitId>,
    pub doomed: Vec<Doomed>,
    pub vanished: Vec<Address>,
}

impl Prepared {
    /// What a resource's row says about it, apart from the object and its attributes.
    pub fn row(&self, id: ResourceId, wanted: &Wanted) -> Row {
        let resource = &self.config.resources[id.0];
        let address = &self.matching.addresses[id.0];
        let target = &self.around.targets[resource.provider.0];
        let write_only = |written: &Fields| {
            written.keys().filter(|name| resource.schema.write_only.has_attribute(name)).cloned().collect()
        };
        Row {
            binding: (resource.naming == Naming::Bound).then(|| address.name.clone()),
            dependency_bindings: self.dependency_names(id),
            directives: stored_directives(&self.config, resource),
            explicit: Explicit::of_resource(&wanted.written),
            prefixes: resource.prefixes.clone(),
            name_overrides: wanted.name_overrides.clone(),
            write_only_attributes: write_only(&wanted.written),
            account: target.account.clone(),
            region: Some(target.region.clone()),
            declared_as: (resource.address.name != address.name).then(|| resource.address.name.clone()),
            ..Row::default()
        }
    }

    /// Waits and data sources have no rows, so what they depend on stands in for them.
    pub fn dependency_names(&self, id: ResourceId) -> Vec<String> {
        let resource = &self.config.resources[id.0];
        let mut names = BTreeSet::new();
        let mut seen: BTreeSet<Node> = resource.depends_on.iter().copied().collect();
        let mut pending = resource.depends_on.clone();
        while let Some(node) = pending.pop() {
            match node {
                Node::Resource(id) if has_row(&self.config.resources[id.0]) => {
                    names.insert(self.matching.addresses[id.0].name.clone());
                }
                _ => pending.extend(depends_on(&self.config, node).iter().filter(|next| seen.insert(**next))),
            }
        }
        names.into_iter().collect()
    }
}

pub(super) fn stored_directives(config: &Config, resource: &Resource) -> StoredDirectives {
    StoredDirectives {
        force_delete: resource.directives.force_delete,
        create_before_destroy: resource.directives.create_before_destroy,
        prevent_destroy: resource.directives.prevent_destroy,
        depends_on: resource.directives.depends_on.clone(),
        provider_instance: config.providers[resource.provider.0].instance.clone(),
    }
}
