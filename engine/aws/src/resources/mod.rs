//! How each type is read and written. Most are Cloud Control's alone; a type that needs more has a file here.

mod bucket;
mod bucket_setting;
mod certificate;
mod gateway;
mod generic;
mod given;
mod object;
mod queue;

use async_trait::async_trait;
use carina_core::provider::{
    Body, ClientToken, CloudError, Identifier, Progress, RepeatedCreate, Request, RequestHandle,
};
use carina_schema::{Attributes, ProviderKind, ResourceType};

use self::generic::{base_of, cloud_identifier};
use crate::session::Session;

pub(crate) fn implementation_of(ty: &ResourceType) -> &'static dyn Implementation {
    match (ty.name.provider(), ty.name.path()) {
        (_, "s3.Bucket") => &bucket::Bucket,
        (ProviderKind::Aws, "ec2.InternetGateway") => &gateway::Gateway,
        (ProviderKind::Aws, "s3.Object") => &object::Object,
        (ProviderKind::Aws, "acm.Certificate") => &certificate::Certificate,
        (ProviderKind::Aws, "sqs.Queue") => &queue::Queue,
        _ if carina_schema::BucketSetting::of(&ty.name).is_some() => &bucket_setting::Setting,
        _ => &generic::Generic,
    }
}

/// The methods of `Provider` that differ by type, with the same promises. By default a running request is Cloud
/// Control's. A type that it does not serve has none, since its calls have ended when they are answered.
#[async_trait]
pub(crate) trait Implementation: Sync {
    /// It has no default, since a wrong guess makes an object twice.
    fn repeated_create(&self) -> RepeatedCreate;

    async fn read(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError>;

    /// Reads by the identifier that the type's `primary_identifier` spells, which state may spell otherwise.
    async fn find(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &str,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        self.read(session, ty, &Identifier(identifier.to_owned()), known).await
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError>;

    async fn upload(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        _body: &Body,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        self.submit(session, ty, request, token).await
    }

    async fn poll(&self, session: &Session, handle: &RequestHandle) -> Result<Progress, CloudError> {
        session.cloud.status(handle).await
    }

    fn sends_when_polled(&self, _handle: &RequestHandle) -> bool {
        false
    }

    async fn is_busy(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<bool, CloudError> {
        let cloud_name = &base_of(ty).cloud_name;
        Ok(!cloud_name.is_empty()
            && session.cloud.is_busy(cloud_name, &cloud_identifier(ty, identifier, known)?).await?)
    }
}
