//! Both of Carina's providers. Each call goes to the implementation that `resources` picks for its type.

use async_trait::async_trait;
use carina_core::provider::{
    AccountId, Body, ClientToken, CloudError, Denial, ErrorKind, Identifier, Inventory, Progress, Provider,
    RepeatedCreate, Request, RequestHandle,
};
use carina_schema::{Attributes, ResourceType};

use crate::errors::kind_apart_from;
use crate::resources::implementation_of;
use crate::session::Session;
use crate::{data_sources, lookup, simulation};

pub(crate) struct AwsProvider(pub Session);

#[async_trait]
impl Provider for AwsProvider {
    async fn account(&self) -> Result<AccountId, CloudError> {
        Ok(AccountId(self.0.caller().await?.account.clone()))
    }

    async fn read(
        &self,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        implementation_of(ty).read(&self.0, ty, identifier, known).await
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(&self.0)
    }

    async fn query(&self, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError> {
        match ty.data_source {
            Some(source) => data_sources::read(&self.0, source, inputs).await,
            None => lookup::find(&self.0, ty, inputs).await,
        }
    }

    async fn submit(&self, ty: &ResourceType, request: &Request, token: &ClientToken) -> Result<Progress, CloudError> {
        implementation_of(ty).submit(&self.0, ty, request, token).await
    }

    async fn upload(
        &self,
        ty: &ResourceType,
        request: &Request,
        body: &Body,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        implementation_of(ty).upload(&self.0, ty, request, body, token).await
    }

    fn repeated_create(&self, ty: &ResourceType) -> RepeatedCreate {
        implementation_of(ty).repeated_create()
    }

    async fn poll(&self, ty: &ResourceType, handle: &RequestHandle) -> Result<Progress, CloudError> {
        implementation_of(ty).poll(&self.0, handle).await
    }

    fn sends_when_polled(&self, ty: &ResourceType, handle: &RequestHandle) -> bool {
        implementation_of(ty).sends_when_polled(handle)
    }

    fn kind_apart_from(&self, error: &CloudError, sent: &Attributes) -> ErrorKind {
        kind_apart_from(error, sent)
    }

    async fn is_busy(
        &self,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<bool, CloudError> {
        implementation_of(ty).is_busy(&self.0, ty, identifier, known).await
    }

    async fn denied_actions(
        &self,
        principal_arn: Option<&str>,
        actions: &[String],
        resources: &[String],
    ) -> Result<Vec<Denial>, CloudError> {
        simulation::denied_actions(&self.0, principal_arn, actions, resources).await
    }
}
