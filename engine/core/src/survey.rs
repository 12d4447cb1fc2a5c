//! Looks at what an account and region hold, whoever manages it. Calls are paced and repeated as a plan's are.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_schema::{Attributes, ResourceType};
use serde_json::Value as Json;

use crate::cloud::Cloud;
use crate::provider::{AccountId, CloudError, ErrorKind, Identifier, Inventory};

/// For one listing. Handlers give empty pages too, so a count of objects would not end every one.
const MAX_PAGES: usize = 1_000;
const MAX_LISTED: usize = 20_000;

pub struct Survey {
    pub(crate) cloud: Arc<Cloud>,
    pub region: String,
}

impl Survey {
    pub fn account(&self) -> &AccountId {
        &self.cloud.account
    }

    pub async fn read(&self, ty: &ResourceType, identifier: &Identifier) -> Result<Option<Attributes>, CloudError> {
        self.cloud.read(ty, identifier, &Attributes::new()).await
    }

    /// Every page. `inputs` are in the cloud's spelling.
    pub async fn list(&self, cloud_name: &str, inputs: Option<&Json>) -> Result<BTreeSet<Identifier>, CloudError> {
        let (inventory, mut listed, mut token) = (self.inventory()?, BTreeSet::new(), None);
        for _ in 0..MAX_PAGES {
            let page = self.cloud.paced(|| inventory.page(cloud_name, inputs, token.as_deref())).await?;
            listed.extend(page.identifiers);
            match page.next {
                _ if listed.len() > MAX_LISTED => break,
                None => return Ok(listed),
                next => token = next,
            }
        }
        let message = format!("the listing has over {MAX_LISTED} objects or {MAX_PAGES} pages");
        Err(CloudError::new(ErrorKind::Rejected, "TooMany", message))
    }

    pub fn inventory(&self) -> Result<&dyn Inventory, CloudError> {
        let unsupported = || CloudError::new(ErrorKind::Rejected, "Unsupported", "this provider cannot list");
        self.cloud.inventory().ok_or_else(unsupported)
    }
}
