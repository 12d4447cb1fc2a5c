//! Both of Carina's providers, on Cloud Control.

use std::borrow::Cow;

use async_trait::async_trait;
use aws_config::SdkConfig;
use carina_core::provider::{
    AccountId, ClientToken, CloudError, Denial, ErrorKind, Identifier, Progress, Provider, Request, RequestHandle,
};
use carina_core::retry::retry_cloud_call;
use carina_schema::{Attributes, Data, ResourceType, Shape, partition_of};
use tokio::sync::OnceCell;

use crate::cloud_control::CloudControl;
use crate::connector::without_retries;
use crate::errors::{from_sdk, kind_apart_from, rejected};
use crate::{buckets, data_sources, gateway, simulation};

pub(crate) struct CloudControlProvider {
    pub config: SdkConfig,
    pub region: String,
    pub cloud: CloudControl,
    caller: OnceCell<Caller>,
}

pub(crate) struct Caller {
    pub account: String,
    pub arn: String,
    pub user_id: String,
}

impl CloudControlProvider {
    pub fn new(config: SdkConfig, region: &str) -> CloudControlProvider {
        CloudControlProvider {
            cloud: CloudControl::new(&config),
            config,
            region: region.to_owned(),
            caller: OnceCell::new(),
        }
    }

    pub async fn caller(&self) -> Result<&Caller, CloudError> {
        let ask = async || {
            let request = aws_sdk_sts::Client::new(&without_retries(&self.config)).get_caller_identity();
            let answer = retry_cloud_call(|| async { request.clone().send().await.map_err(from_sdk) }).await?;
            let account = answer.account.ok_or_else(|| rejected("UnusableAnswer", "STS answered with no account"))?;
            Ok(Caller { account, arn: answer.arn.unwrap_or_default(), user_id: answer.user_id.unwrap_or_default() })
        };
        self.caller.get_or_try_init(ask).await
    }

    /// `identifier` is Cloud Control's.
    async fn fetch(
        &self,
        ty: &ResourceType,
        identifier: &str,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        let base = base_of(ty);
        let Some(properties) = self.cloud.get(&base.cloud_name, identifier).await? else { return Ok(None) };
        let mut attributes = base.attributes_from(&properties);
        self.add_omitted_outputs(base, &mut attributes).await?;
        let Some(translation) = &ty.translation else { return Ok(Some(attributes)) };

        let mut attributes = translation.to_own(attributes);
        if gateway::serves(ty) {
            let vpc = gateway::attached_vpc(&self.cloud, identifier, known).await?;
            attributes.extend(vpc.map(|vpc| (gateway::VPC_ID.to_owned(), Data::from(vpc))));
        } else if is_bucket(ty) {
            buckets::add_location(&mut attributes, &self.region);
        }
        Ok(Some(attributes))
    }

    /// So that a reference to one has a value.
    async fn add_omitted_outputs(&self, ty: &ResourceType, attributes: &mut Attributes) -> Result<(), CloudError> {
        for field in &ty.root().fields {
            if matches!(field.shape, Shape::List(_)) && ty.read_only.has_attribute(&field.name) {
                attributes.entry(field.name.clone()).or_insert(Data::List(Vec::new()));
            }
        }
        if let Some(arn) = ty.omitted_arn(attributes) {
            let arn = arn.complete(partition_of(&self.region), &self.caller().await?.account);
            attributes.insert("arn".to_owned(), Data::from(arn));
        }
        Ok(())
    }
}

#[async_trait]
impl Provider for CloudControlProvider {
    async fn account(&self) -> Result<AccountId, CloudError> {
        Ok(AccountId(self.caller().await?.account.clone()))
    }

    async fn read(
        &self,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        self.fetch(ty, &cloud_identifier(ty, identifier, known)?, known).await
    }

    async fn query(&self, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError> {
        if let Some(source) = ty.data_source {
            return data_sources::read(self, source, inputs).await;
        }
        let identifier = ty.identifier_of(inputs).ok_or_else(|| {
            let parts: Vec<String> = ty.primary_identifier.iter().map(|part| format!("`{part}`")).collect();
            rejected("InvalidRequest", format!("reading {} needs {}", ty.name, parts.join(" and ")))
        })?;
        let found = self.fetch(ty, &identifier, inputs).await?;
        found.ok_or_else(|| {
            CloudError::new(
                ErrorKind::NotFound,
                "NotFound",
                format!("there is no {} `{identifier}` in {}", ty.name, self.region),
            )
        })
    }

    async fn submit(&self, ty: &ResourceType, request: &Request, token: &ClientToken) -> Result<Progress, CloudError> {
        let base = base_of(ty);
        match request {
            Request::Create { attributes } => {
                let progress = self
                    .cloud
                    .create(&base.cloud_name, &base.desired_state(&to_base(ty, attributes)), &token.0)
                    .await?;
                match gateway::vpc_of(ty, attributes) {
                    Some(vpc) => gateway::attach_after(&self.cloud, progress, vpc, token).await,
                    None => Ok(progress),
                }
            }
            Request::Update { identifier, before, after } => {
                let patch = base.patch(&to_base(ty, before), &to_base(ty, after));
                if patch.is_empty() {
                    return Ok(Progress::Succeeded { identifier: Some(identifier.clone()) });
                }
                self.cloud.update(&base.cloud_name, &cloud_identifier(ty, identifier, before)?, &patch, &token.0).await
            }
            Request::Delete { identifier, before, force } => {
                let identifier = cloud_identifier(ty, identifier, before)?;
                if let Some(vpc) = gateway::vpc_of(ty, before) {
                    return gateway::detach_and_delete(&self.cloud, &identifier, vpc, token).await;
                }
                if *force && is_bucket(ty) {
                    buckets::empty(&self.config, &identifier, &self.caller().await?.account).await?;
                }
                self.cloud.delete(&base.cloud_name, &identifier, &token.0).await
            }
        }
    }

    async fn poll(&self, _ty: &ResourceType, handle: &RequestHandle) -> Result<Progress, CloudError> {
        match gateway::Continuation::from_handle(handle) {
            Some(continuation) => continuation.poll(&self.cloud).await,
            None => self.cloud.status(handle).await,
        }
    }

    fn sends_when_polled(&self, handle: &RequestHandle) -> bool {
        gateway::Continuation::from_handle(handle).is_some()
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
        self.cloud.is_busy(&base_of(ty).cloud_name, &cloud_identifier(ty, identifier, known)?).await
    }

    async fn denied_actions(
        &self,
        principal_arn: Option<&str>,
        actions: &[String],
        resources: &[String],
    ) -> Result<Vec<Denial>, CloudError> {
        simulation::denied_actions(self, principal_arn, actions, resources).await
    }
}

fn is_bucket(ty: &ResourceType) -> bool {
    ty.name.path() == "s3.Bucket"
}

/// The `awscc` type that serves `ty`.
fn base_of(ty: &ResourceType) -> &ResourceType {
    ty.translation.as_ref().map_or(ty, |translation| &translation.base)
}

fn to_base<'a>(ty: &ResourceType, attributes: &'a Attributes) -> Cow<'a, Attributes> {
    ty.translation.as_ref().map_or(Cow::Borrowed(attributes), |translation| Cow::Owned(translation.to_base(attributes)))
}

fn cloud_identifier(ty: &ResourceType, identifier: &Identifier, known: &Attributes) -> Result<String, CloudError> {
    let Some(translation) = &ty.translation else { return Ok(identifier.0.clone()) };
    translation.cloud_identifier(&identifier.0, known).map_err(|error| rejected("UnknownIdentifier", error.to_string()))
}
