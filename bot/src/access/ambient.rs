//! Access with no rules, for the command line and the demo: whoever runs them already holds the credentials.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_core::provider::Connector;

use super::{AccessControl, ApplyRole, Environment, Forbidden, Purpose};
use crate::forge::RepoName;
use crate::records::Records;

/// One set of credentials for every repository, stack and purpose.
pub struct AmbientAccess {
    pub cloud: Arc<dyn Connector>,
    pub records: Records,
    pub environment: Environment,
    pub apply_role: ApplyRole,
}

impl AmbientAccess {
    /// Keeps records beside each state, and lets `env()` read nothing.
    pub fn new(cloud: Arc<dyn Connector>) -> Self {
        let records = Records::new(Arc::clone(&cloud), None);
        Self { cloud, records, environment: Environment::only([]), apply_role: ApplyRole::Caller }
    }
}

impl AccessControl for AmbientAccess {
    fn cloud(&self, _: &RepoName, _: &StateLocation, _: Purpose) -> Result<Arc<dyn Connector>, Forbidden> {
        Ok(Arc::clone(&self.cloud))
    }

    fn records(&self, _: &RepoName, _: &StateLocation) -> Result<Records, Forbidden> {
        Ok(self.records.clone())
    }

    fn all_records(&self) -> Records {
        self.records.clone()
    }

    fn state_buckets(&self, _: &RepoName) -> Option<BTreeSet<String>> {
        None
    }

    fn environment(&self, _: &RepoName, _: Option<&StateLocation>) -> Environment {
        self.environment.clone()
    }

    fn may_take_modules_from(&self, _: &RepoName, _: &RepoName) -> bool {
        false
    }

    fn apply_role(&self, _: &RepoName, _: &StateLocation) -> ApplyRole {
        self.apply_role.clone()
    }
}
