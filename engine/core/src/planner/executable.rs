//! A plan together with what it takes to carry it out. Unlike the plan, this holds secrets and is never stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_lang::{Address, Config, Fields, Naming, Node, Resource, ResourceId, ResourceName, WaitId};

use super::decision::Decision;
use super::delete::Deletion;
use super::depends_on;
use super::desired::DesiredState;
use crate::context::PlanContext;
use crate::identity::{Matching, has_row};
use crate::plan::{Goal, Plan};
use crate::state::{Explicit, ResourceState, StoredDirectives};

pub(crate) struct ExecutablePlan {
    pub plan: Plan,
    pub goal: Goal,
    /// With the loops that could be expanded.
    pub config: Arc<Config>,
    pub context: PlanContext,
    pub matching: Arc<Matching>,
    /// By resource. A destroy has none.
    pub decisions: Vec<Decision>,
    pub waits: BTreeSet<WaitId>,
    pub deletions: Vec<Deletion>,
    pub vanished: Vec<Address>,
    /// What leaves state without a successor, and stays in the cloud.
    pub retained: Vec<Deletion>,
}

impl ExecutablePlan {
    /// What a resource's row says about it, apart from the object and its attributes.
    pub fn row(&self, id: ResourceId, desired: &DesiredState) -> ResourceState {
        let resource = &self.config.resources[id.0];
        let address = &self.matching.addresses[id.0];
        let target = &self.context.targets[resource.provider.0];
        let write_only = |desired: &Fields| {
            desired.keys().filter(|name| resource.schema.write_only.has_attribute(name)).cloned().collect()
        };
        ResourceState {
            binding: (resource.naming == Naming::Bound).then(|| address.name.clone()),
            dependency_bindings: self.dependency_names(id),
            directives: stored_directives(&self.config, resource),
            explicit: Explicit::of_resource(&desired.fields),
            prefixes: resource.prefixes.clone(),
            name_overrides: desired.name_overrides.clone(),
            write_only_attributes: write_only(&desired.fields),
            account: target.account.clone(),
            region: Some(target.region.clone()),
            declared_as: (resource.address.name != address.name).then(|| resource.address.name.clone()),
            ..ResourceState::default()
        }
    }

    /// Waits and data sources have no rows, so what they depend on stands in for them.
    pub fn dependency_names(&self, id: ResourceId) -> Vec<ResourceName> {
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
        retain: resource.directives.retain,
    }
}
