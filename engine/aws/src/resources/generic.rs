//! A type that Cloud Control serves by itself. An `aws` type goes through the `awscc` type that it translates to.

use std::borrow::Cow;
use std::time::Duration;

use async_trait::async_trait;
use carina_core::provider::{ClientToken, CloudError, Identifier, Progress, RepeatedCreate, Request};
use carina_schema::{Attributes, Data, ResourceType, Shape, partition_of};

use super::Implementation;
use crate::errors::rejected;
use crate::session::Session;

/// Cloud Control forgets a client token after 36 hours.
const TOKEN_LIFE: Duration = Duration::from_secs(35 * 60 * 60);

pub(super) struct Generic;

#[async_trait]
impl Implementation for Generic {
    fn repeated_create(&self) -> RepeatedCreate {
        RepeatedCreate::KnownByToken(TOKEN_LIFE)
    }

    async fn read(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        self.find(session, ty, &cloud_identifier(ty, identifier, known)?, known).await
    }

    async fn find(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &str,
        _known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        let base = base_of(ty);
        let Some(properties) = session.cloud.get(&base.cloud_name, identifier).await? else { return Ok(None) };
        let mut attributes = base.attributes_from(&properties);
        add_omitted_outputs(session, base, &mut attributes).await?;
        Ok(Some(match &ty.translation {
            Some(translation) => translation.to_own(attributes),
            None => attributes,
        }))
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        let (cloud, base) = (&session.cloud, base_of(ty));
        match request {
            Request::Create { attributes } => {
                cloud.create(&base.cloud_name, &base.desired_state(&to_base(ty, attributes)), &token.0).await
            }
            Request::Update { identifier, before, after } => {
                let patch = base.patch(&to_base(ty, before), &to_base(ty, after));
                if patch.is_empty() {
                    return Ok(Progress::Succeeded { identifier: Some(identifier.clone()) });
                }
                cloud.update(&base.cloud_name, &cloud_identifier(ty, identifier, before)?, &patch, &token.0).await
            }
            Request::Delete { identifier, before, .. } => {
                cloud.delete(&base.cloud_name, &cloud_identifier(ty, identifier, before)?, &token.0).await
            }
        }
    }
}

/// So that a reference to one has a value.
async fn add_omitted_outputs(
    session: &Session,
    ty: &ResourceType,
    attributes: &mut Attributes,
) -> Result<(), CloudError> {
    for field in &ty.root().fields {
        if matches!(field.shape, Shape::List(_)) && ty.read_only.has_attribute(&field.name) {
            attributes.entry(field.name.clone()).or_insert(Data::List(Vec::new()));
        }
    }
    if let Some(arn) = ty.omitted_arn(attributes) {
        let arn = arn.complete(partition_of(&session.region), &session.caller().await?.account);
        attributes.insert("arn".to_owned(), Data::from(arn));
    }
    Ok(())
}

/// The `awscc` type that serves `ty`.
pub(super) fn base_of(ty: &ResourceType) -> &ResourceType {
    ty.translation.as_ref().map_or(ty, |translation| &translation.base)
}

fn to_base<'a>(ty: &ResourceType, attributes: &'a Attributes) -> Cow<'a, Attributes> {
    ty.translation.as_ref().map_or(Cow::Borrowed(attributes), |translation| Cow::Owned(translation.to_base(attributes)))
}

pub(super) fn cloud_identifier(
    ty: &ResourceType,
    identifier: &Identifier,
    known: &Attributes,
) -> Result<String, CloudError> {
    let Some(translation) = &ty.translation else { return Ok(identifier.0.clone()) };
    translation.cloud_identifier(&identifier.0, known).map_err(|error| rejected("UnknownIdentifier", error.to_string()))
}
