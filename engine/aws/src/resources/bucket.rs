//! A bucket of either provider. Cloud Control cannot empty one, and does not say where one is.

use async_trait::async_trait;
use carina_core::provider::{ClientToken, CloudError, ErrorKind, Identifier, Progress, RepeatedCreate, Request};
use carina_schema::{Attributes, ProviderKind, ResourceType};

use super::Implementation;
use super::generic::Generic;
use crate::buckets;
use crate::session::Session;

pub(super) struct Bucket;

#[async_trait]
impl Implementation for Bucket {
    fn repeated_create(&self) -> RepeatedCreate {
        Generic.repeated_create()
    }

    async fn read(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        let mut bucket = Generic.read(session, ty, identifier, known).await?;
        if let (Some(attributes), ProviderKind::Aws) = (&mut bucket, ty.name.provider()) {
            buckets::add_location(attributes, &session.region);
        }
        Ok(bucket)
    }

    /// Cloud Control reads every setting, and only of this account's buckets. `HeadBucket` finds any that may be listed.
    async fn find(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &str,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        match self.read(session, ty, &Identifier(identifier.to_owned()), known).await {
            found if ty.name.provider() != ProviderKind::Aws => found,
            Ok(None) | Err(CloudError { kind: ErrorKind::AccessDenied, .. }) => {
                buckets::locate(&session.config, identifier, &session.region).await
            }
            found => found,
        }
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        if let Request::Delete { identifier, force: true, .. } = request {
            buckets::empty(&session.config, &identifier.0, &session.caller().await?.account).await?;
        }
        Generic.submit(session, ty, request, token).await
    }
}
