//! `aws.ec2.InternetGateway` with a `vpc_id`: one resource to the user, and two to Cloud Control.
//!
//! The request handle carries which of the two is being worked on. Each step has a client token that
//! follows from the engine's, so an operation resumed from any earlier handle repeats nothing.

use async_trait::async_trait;
use carina_core::provider::{
    ClientToken, CloudError, ErrorKind, Identifier, Progress, RepeatedCreate, Request, RequestHandle,
};
use carina_core::retry::retry_cloud_call;
use carina_schema::{Attributes, Data, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Implementation;
use super::generic::Generic;
use crate::cloud_control::CloudControl;
use crate::errors::is_transient;
use crate::session::Session;

const VPC_ID: &str = "vpc_id";
const GATEWAY: &str = "AWS::EC2::InternetGateway";
const ATTACHMENT: &str = "AWS::EC2::VPCGatewayAttachment";
const ATTACH_ATTEMPTS: u8 = 5;

pub(super) struct Gateway;

#[async_trait]
impl Implementation for Gateway {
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
        let Some(mut gateway) = Generic.read(session, ty, identifier, known).await? else { return Ok(None) };
        let vpc = attached_vpc(&session.cloud, &identifier.0, known).await?;
        gateway.extend(vpc.map(|vpc| (VPC_ID.to_owned(), Data::from(vpc))));
        Ok(Some(gateway))
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        match (request, vpc_of(request.attributes())) {
            (Request::Create { .. }, Some(vpc)) => {
                let created = Generic.submit(session, ty, request, token).await?;
                let job = Job { step: Step::Create, vpc: vpc.to_owned(), token: token.clone() };
                job.advance(&session.cloud, created).await
            }
            (Request::Delete { identifier, .. }, Some(vpc)) => {
                detach_and_delete(&session.cloud, &identifier.0, vpc, token).await
            }
            _ => Generic.submit(session, ty, request, token).await,
        }
    }

    async fn poll(&self, session: &Session, handle: &RequestHandle) -> Result<Progress, CloudError> {
        match Continuation::from_handle(handle) {
            Some(continuation) => continuation.poll(&session.cloud).await,
            None => Generic.poll(session, handle).await,
        }
    }

    fn sends_when_polled(&self, handle: &RequestHandle) -> bool {
        Continuation::from_handle(handle).is_some()
    }
}

fn vpc_of(attributes: &Attributes) -> Option<&str> {
    attributes.get(VPC_ID).and_then(Data::as_str)
}

/// A gateway does not say where it is attached, so the VPC that state names is asked first, and then all others.
async fn attached_vpc(cloud: &CloudControl, gateway: &str, known: &Attributes) -> Result<Option<String>, CloudError> {
    if let Some(vpc) = vpc_of(known)
        && is_attached(cloud, gateway, vpc).await?
    {
        return Ok(Some(vpc.to_owned()));
    }
    for attachment in cloud.list(ATTACHMENT, None).await? {
        let Some(vpc) = attachment.identifier.strip_prefix("IGW|") else { continue };
        let listed_gateway = attachment.properties["InternetGatewayId"].as_str();
        if listed_gateway.is_none_or(|listed| listed == gateway)
            && retry_cloud_call(|| is_attached(cloud, gateway, vpc)).await?
        {
            return Ok(Some(vpc.to_owned()));
        }
    }
    Ok(None)
}

async fn is_attached(cloud: &CloudControl, gateway: &str, vpc: &str) -> Result<bool, CloudError> {
    let attachment = cloud.get(ATTACHMENT, &format!("IGW|{vpc}")).await?;
    Ok(attachment.is_some_and(|properties| properties["InternetGatewayId"] == gateway))
}

async fn detach_and_delete(
    cloud: &CloudControl,
    gateway: &str,
    vpc: &str,
    token: &ClientToken,
) -> Result<Progress, CloudError> {
    // By now the VPC may have another gateway, whose attachment has the same identifier.
    let progress = if is_attached(cloud, gateway, vpc).await? {
        cloud.delete(ATTACHMENT, &format!("IGW|{vpc}"), &format!("{token}-detach")).await?
    } else {
        Progress::Succeeded { identifier: None }
    };
    let step = Step::Detach { gateway: Identifier(gateway.to_owned()) };
    Job { step, vpc: vpc.to_owned(), token: token.clone() }.advance(cloud, progress).await
}

#[derive(Serialize, Deserialize)]
struct Continuation {
    request: RequestHandle,
    job: Job,
}

#[derive(Serialize, Deserialize)]
struct Job {
    step: Step,
    vpc: String,
    token: ClientToken,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Create,
    Attach { gateway: Identifier, attempt: u8 },
    Detach { gateway: Identifier },
}

impl Continuation {
    /// `None` for a plain request token.
    fn from_handle(handle: &RequestHandle) -> Option<Continuation> {
        serde_json::from_str(&handle.0).ok()
    }

    async fn poll(self, cloud: &CloudControl) -> Result<Progress, CloudError> {
        let progress = cloud.status(&self.request).await?;
        self.job.advance(cloud, progress).await
    }
}

impl Job {
    /// Takes the current step's progress, and starts the next step if that one is over.
    async fn advance(mut self, cloud: &CloudControl, mut progress: Progress) -> Result<Progress, CloudError> {
        loop {
            let (gateway, attempt) = match (&self.step, progress) {
                (step, Progress::Running { handle, identifier, retry_after }) => {
                    let identifier = match step {
                        Step::Create => identifier,
                        Step::Attach { gateway, .. } | Step::Detach { gateway } => Some(gateway.clone()),
                    };
                    let handle = RequestHandle(json!(Continuation { request: handle, job: self }).to_string());
                    return Ok(Progress::Running { handle, identifier, retry_after });
                }
                (Step::Create, Progress::Succeeded { identifier: Some(gateway) }) => (gateway, 1),
                (Step::Create, ended) => return Ok(ended),
                (Step::Attach { gateway, .. }, Progress::Succeeded { .. }) => {
                    return Ok(Progress::Succeeded { identifier: Some(gateway.clone()) });
                }
                (Step::Attach { gateway, attempt }, Progress::Failed { error, .. })
                    if is_transient(&error) && *attempt < ATTACH_ATTEMPTS =>
                {
                    (gateway.clone(), attempt + 1)
                }
                (Step::Attach { gateway, .. }, Progress::Failed { error, .. }) => {
                    return Ok(self.left_unattached(gateway, error));
                }
                (Step::Detach { gateway }, Progress::Failed { error, .. }) if error.kind != ErrorKind::NotFound => {
                    return Ok(Progress::Failed { identifier: Some(gateway.clone()), error });
                }
                (Step::Detach { gateway }, _) => return cloud.delete(GATEWAY, &gateway.0, &self.token.0).await,
            };
            let attachment = json!({"InternetGatewayId": gateway, "VpcId": self.vpc});
            progress = match cloud.create(ATTACHMENT, &attachment, &format!("{}-attach-{attempt}", self.token)).await {
                Err(error) if !is_transient(&error) => return Ok(self.left_unattached(&gateway, error)),
                answer => answer?,
            };
            self.step = Step::Attach { gateway, attempt };
        }
    }

    /// The gateway exists and is ours, so the error must not read as "already exists" or "try again".
    fn left_unattached(&self, gateway: &Identifier, error: CloudError) -> Progress {
        let message = format!("the gateway was created, but could not be attached to {}: {}", self.vpc, error.message);
        Progress::Failed {
            identifier: Some(gateway.clone()),
            error: CloudError::new(ErrorKind::Rejected, error.code, message),
        }
    }
}
