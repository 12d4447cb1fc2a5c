//! One reading of a stack's state and of the cloud.

use std::sync::Arc;

use carina_lang::{BackendConfig, Config};
use carina_schema::Catalog;

use crate::error::Error;
use crate::plan::{Plan, PlanOptions};
use crate::provider::Connector;

/// Plans any number of configurations against one reading: each resource is read once. It takes no lock.
pub struct Stack {}

impl Stack {
    pub async fn open(
        _connector: Arc<dyn Connector>,
        _backend: &BackendConfig,
        _catalog: &Catalog,
    ) -> Result<Self, Error> {
        todo!()
    }

    /// Whether a state is stored there at all.
    pub fn exists(&self) -> bool {
        todo!()
    }

    pub async fn plan(&mut self, _config: &Arc<Config>, _options: &PlanOptions) -> Result<Plan, Error> {
        todo!()
    }
}
