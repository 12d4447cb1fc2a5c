//! What the repository's stacks manage already, or are about to import.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::Survey;
use carina_core::plan::{AccountRegion, Plan, PlanValue};
use carina_core::state::State;
use carina_lang::{BackendConfig, Config, Facts, Fields, ResourceId, Step, UpstreamId, Value};
use carina_schema::{Attributes, Catalog, Data, ResourceType, TypeName};

use super::object::Object;

/// A stack of the repository.
pub struct StackHoldings {
    /// Its directory, as it is shown.
    pub name: String,
    pub backend: BackendConfig,
    pub state: State,
    /// `None` if its files have mistakes, so that it cannot import anything yet.
    pub config: Option<Arc<Config>>,
}

/// One object of a stack, in the terms of the `awscc` type that serves it.
pub struct Held {
    pub ty: Arc<ResourceType>,
    pub identifier: String,
    pub attributes: Attributes,
    /// The attributes that the files set.
    pub written: BTreeSet<String>,
    pub stack: String,
}

#[derive(Default)]
pub struct Managed {
    by_identifier: BTreeMap<(TypeName, String), Held>,
    state_buckets: BTreeSet<String>,
}

impl Managed {
    pub fn add_stack(&mut self, stack: &StackHoldings, survey: &Survey, catalog: &Catalog) {
        if let BackendConfig::S3(s3) = &stack.backend {
            self.state_buckets.insert(s3.bucket.clone());
        }
        for (address, row) in &stack.state.rows {
            let Some(ty) = catalog.get(&address.ty) else { continue };
            // A row that does not say where it is may well be here.
            let is_here = row.account.as_ref().is_none_or(|account| account == survey.account())
                && (ty.is_global() || row.region.as_ref().is_none_or(|region| *region == survey.region));
            let written = row.attributes.keys().filter(|name| row.explicit.child(name).is_some());
            let written = BTreeSet::from_iter(written.cloned());
            let deposed = row.deposed.iter().map(|old| (&old.identifier, &old.attributes));
            for (identifier, attributes) in
                row.identifier.iter().map(|id| (id, &row.attributes)).chain(deposed).filter(|_| is_here)
            {
                self.add(&ty, &identifier.0, attributes, written.clone(), &stack.name, catalog);
            }
        }
        let Some(config) = &stack.config else { return };
        let imports = BTreeMap::from_iter(config.imports.iter().map(|import| (&import.to, import)));
        for resource in config.resources.iter().filter(|resource| !stack.state.rows.contains_key(&resource.address)) {
            let import = imports.get(&resource.address);
            let Some(Ok(Value::String(id))) = import.map(|import| import.identifier.resolve(&NothingKnown)) else {
                continue;
            };
            let (ty, account) = (&resource.schema, &survey.account().0);
            let is_here = config.providers[resource.provider.0].resolve(&NothingKnown).map_or(true, |provider| {
                (provider.region == survey.region || ty.is_global())
                    && (provider.allowed_account_ids.is_empty() || provider.allowed_account_ids.contains(account))
                    && provider.assume_role.is_none_or(|role| role.role_arn.split(':').nth(4) == Some(account))
            });
            for id in ty.identifiers_meant_by(&id, &survey.region, account).iter().chain([&id]).filter(|_| is_here) {
                let written = resource.attributes.keys().cloned().collect();
                self.add(ty, id, &Attributes::new(), written, &stack.name, catalog);
            }
        }
    }

    /// A plan knows what each import has read, which the files alone do not.
    pub fn add_imports(&mut self, stack: &str, plan: &Plan, survey: &Survey, catalog: &Catalog) {
        let here = AccountRegion { account: Some(survey.account().clone()), region: survey.region.clone() };
        for change in plan.changes.iter().filter(|change| change.imported.is_some() && change.target == here) {
            if let (Some(ty), Some(identifier), Some(before)) =
                (catalog.get(&change.address.ty), &change.identifier, &change.before)
            {
                let written = change.after.iter().flat_map(|after| after.keys().cloned()).collect();
                self.add(&ty, &identifier.0, &known_values(before), written, stack, catalog);
            }
        }
    }

    fn add(
        &mut self,
        ty: &Arc<ResourceType>,
        id: &str,
        attributes: &Attributes,
        written: BTreeSet<String>,
        stack: &str,
        catalog: &Catalog,
    ) {
        // The `aws` provider's gateway manages its attachment too.
        if ty.name.path() == "ec2.InternetGateway"
            && let Some(vpc) = attributes.get("vpc_id").and_then(Data::as_str).filter(|_| written.contains("vpc_id"))
            && let Some(attachment) = catalog.by_cloud_name("AWS::EC2::VPCGatewayAttachment")
        {
            self.add(&attachment, &format!("IGW|{vpc}"), &Attributes::new(), BTreeSet::new(), stack, catalog);
        }
        let (ty, identifier, attributes) = match &ty.translation {
            Some(translation) => {
                let identifier = translation.cloud_identifier(id, attributes).unwrap_or_else(|_| id.to_owned());
                (Arc::clone(&translation.base), identifier, translation.to_base(attributes))
            }
            None => (Arc::clone(ty), id.to_owned(), attributes.clone()),
        };
        let key = (ty.name.clone(), identifier.clone());
        self.by_identifier.insert(key, Held { ty, identifier, attributes, written, stack: stack.to_owned() });
    }

    pub fn get(&self, ty: &TypeName, identifier: &str) -> Option<&Held> {
        self.by_identifier.get(&(ty.clone(), identifier.to_owned()))
    }

    /// An `import` block may have given any of its IDs that AWS reads it by.
    pub fn holder_of(&self, object: &Object) -> Option<&Held> {
        let ty = object.ty.translation.as_ref().map_or(&object.ty, |translation| &translation.base);
        let arns = object.ty.handles(&object.attributes).into_iter().map(|handle| handle.value);
        let mut ids = [object.identifier.0.as_str()].into_iter().chain(arns.filter(|id| id.starts_with("arn:")));
        ids.find_map(|id| self.get(&ty.name, id))
    }

    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.by_identifier.values()
    }

    /// The bucket, or its policy.
    pub fn holds_state(&self, object: &Object) -> bool {
        object.ty.name.service() == "s3" && self.state_buckets.contains(&object.identifier.0)
    }
}

pub fn known_values(object: &BTreeMap<String, PlanValue>) -> Attributes {
    object.iter().filter_map(|(name, value)| Some((name.clone(), value.to_value()?.expose().ok()?))).collect()
}

struct NothingKnown;

impl Facts for NothingKnown {
    fn attribute(&self, _: ResourceId, _: &[Step]) -> Option<Value> {
        None
    }

    fn exports(&self, _: UpstreamId) -> Option<&Fields> {
        None
    }
}
