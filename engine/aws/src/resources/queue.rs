//! `aws.sqs.Queue`: Cloud Control's queue, and the policy that only SQS's own calls reach.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::QueueAttributeName;
use carina_core::provider::{ClientToken, CloudError, ErrorKind, Identifier, Progress, RepeatedCreate, Request};
use carina_core::retry::{Backoff, retry_cloud_call};
use carina_schema::{Attributes, ResourceType};
use serde_json::Value as Json;

use super::Implementation;
use super::generic::Generic;
use crate::connector::without_retries;
use crate::errors::{from_sdk, rejected};
use crate::session::Session;

const POLICY: &str = "policy";

pub(super) struct Queue;

#[async_trait]
impl Implementation for Queue {
    /// The token leads to the same queue, and setting its policy twice is the same as once.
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
        let Some(mut queue) = Generic.read(session, ty, identifier, known).await? else { return Ok(None) };
        let url = queue.get("queue_url").and_then(|url| url.as_str()).unwrap_or(&identifier.0);
        let text = get_policy(session, url).await?.map(Json::from);
        let policy = text.and_then(|text| ty.to_user(&ty.attribute(POLICY)?.shape, &text));
        queue.extend(policy.map(|policy| (POLICY.to_owned(), policy)));
        Ok(Some(queue))
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        let policy = policy_text(ty, request.attributes());
        match (request, &policy) {
            (Request::Create { .. }, Some(policy)) => {
                let progress = Generic.submit(session, ty, request, token).await?;
                return create_with_policy(session, progress, policy).await;
            }
            (Request::Update { identifier, before, .. }, _) if policy != policy_text(ty, before) => {
                let url = before.get("queue_url").and_then(|url| url.as_str()).unwrap_or(&identifier.0);
                set_policy(session, url, policy.as_deref().unwrap_or_default()).await?;
            }
            _ => {}
        }
        Generic.submit(session, ty, request, token).await
    }
}

fn policy_text(ty: &ResourceType, attributes: &Attributes) -> Option<String> {
    ty.to_cloud(&ty.attribute(POLICY)?.shape, attributes.get(POLICY)?).as_str().map(str::to_owned)
}

/// A handle is stored, and so cannot carry a policy, which may hold a secret. The create is therefore followed here,
/// and a run that dies meanwhile leaves its token for the next to send again.
async fn create_with_policy(session: &Session, mut progress: Progress, policy: &str) -> Result<Progress, CloudError> {
    // The queue may exist, so no failure from here on may pass for a refusal.
    let in_doubt = |error| CloudError { kind: ErrorKind::Transient, was_retried: true, ..error };
    let mut pauses = Backoff::new(Duration::from_millis(50), Duration::from_secs(5), 400);
    while let Progress::Running { handle, .. } = &progress {
        if !pauses.wait().await {
            return Err(in_doubt(rejected("StillRunning", "the queue is still being created")));
        }
        progress = retry_cloud_call(|| session.cloud.status(handle)).await.map_err(in_doubt)?;
    }
    let Progress::Succeeded { identifier: Some(url) } = &progress else { return Ok(progress) };
    let is_early = |error: &CloudError| {
        // SQS says no more than that the policy is invalid while a role in it is new.
        is_missing(error) || error.code == "InvalidAttributeValue"
    };
    let attempt = || retry_cloud_call(|| set_policy(session, &url.0, policy));
    match Backoff::new(Duration::from_millis(500), Duration::from_secs(8), 6).retry(attempt, is_early).await {
        Ok(()) => Ok(progress),
        Err(error) => {
            let message = format!("the queue was created, and its policy was not set: {}", error.message);
            Ok(Progress::Failed { identifier: Some(url.clone()), error: rejected(&error.code, message) })
        }
    }
}

async fn get_policy(session: &Session, url: &str) -> Result<Option<String>, CloudError> {
    let request = client(session).get_queue_attributes().queue_url(url).attribute_names(QueueAttributeName::Policy);
    match request.send().await.map_err(from_sdk) {
        // Cloud Control has just read the queue, and it is the one to say when that is gone.
        Err(error) if is_missing(&error) => Ok(None),
        answer => {
            let policy = answer?.attributes.and_then(|mut attributes| attributes.remove(&QueueAttributeName::Policy));
            Ok(policy.filter(|policy| !policy.is_empty()))
        }
    }
}

/// An empty text takes the policy away.
async fn set_policy(session: &Session, url: &str, policy: &str) -> Result<(), CloudError> {
    let request = client(session).set_queue_attributes().queue_url(url).attributes(QueueAttributeName::Policy, policy);
    request.send().await.map(drop).map_err(from_sdk)
}

fn client(session: &Session) -> Client {
    Client::new(&without_retries(&session.config))
}

fn is_missing(error: &CloudError) -> bool {
    matches!(error.code.as_str(), "QueueDoesNotExist" | "AWS.SimpleQueueService.NonExistentQueue")
}
