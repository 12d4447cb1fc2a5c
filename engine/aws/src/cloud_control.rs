//! Cloud Control's calls, in AWS's own spelling. Each is one attempt.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_sdk_cloudcontrol::Client;
use aws_sdk_cloudcontrol::types::{OperationStatus, ProgressEvent, ResourceRequestStatusFilter};
use carina_core::provider::{CloudError, ErrorKind, Identifier, Page, Progress, RequestHandle};
use carina_core::retry::retry_cloud_call;
use carina_schema::PatchOperation;
use serde_json::Value as Json;

use crate::connector::without_retries;
use crate::errors::{classify, conflicting_request, from_sdk, rejected};

pub(crate) struct CloudControl(Client);

/// A resource as a listing gives it: its identifier, and maybe some properties.
pub(crate) struct Listed {
    pub identifier: String,
    pub properties: Json,
}

impl CloudControl {
    pub fn new(config: &SdkConfig) -> CloudControl {
        CloudControl(Client::new(&without_retries(config)))
    }

    /// `None` if there is no such resource.
    pub async fn get(&self, type_name: &str, identifier: &str) -> Result<Option<Json>, CloudError> {
        let answer =
            match self.0.get_resource().type_name(type_name).identifier(identifier).send().await.map_err(from_sdk) {
                Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
                answer => answer?,
            };
        let text = answer.resource_description.and_then(|description| description.properties);
        let properties = text.and_then(|text| serde_json::from_str(&text).ok()).filter(Json::is_object);
        properties.map(Some).ok_or_else(|| unusable("no properties"))
    }

    /// All pages. `parent` holds the properties that some types need in order to list.
    pub async fn list(&self, type_name: &str, parent: Option<&Json>) -> Result<Vec<Listed>, CloudError> {
        let mut request = self.0.list_resources().type_name(type_name).set_resource_model(parent.map(Json::to_string));
        let mut listed = Vec::new();
        loop {
            let page = retry_cloud_call(|| async { request.clone().send().await.map_err(from_sdk) }).await?;
            listed.extend(page.resource_descriptions.into_iter().flatten().filter_map(|description| {
                let properties = description.properties.and_then(|text| serde_json::from_str(&text).ok());
                Some(Listed { identifier: description.identifier?, properties: properties.unwrap_or_default() })
            }));
            match next_page(page.next_token, request.get_next_token()) {
                Some(token) => request = request.next_token(token),
                None => return Ok(listed),
            }
        }
    }

    pub async fn page(&self, type_name: &str, parent: Option<&Json>, token: Option<&str>) -> Result<Page, CloudError> {
        let request = self.0.list_resources().type_name(type_name).set_resource_model(parent.map(Json::to_string));
        let token = token.map(str::to_owned);
        let page = request.set_next_token(token.clone()).send().await.map_err(from_sdk)?;
        let identifiers = page.resource_descriptions.into_iter().flatten().filter_map(|listed| listed.identifier);
        Ok(Page { identifiers: identifiers.map(Identifier).collect(), next: next_page(page.next_token, &token) })
    }

    /// Whether a request on that resource has yet to end. The listing cannot be narrowed to one resource.
    pub async fn is_busy(&self, type_name: &str, identifier: &str) -> Result<bool, CloudError> {
        let unfinished = vec![OperationStatus::Pending, OperationStatus::InProgress, OperationStatus::CancelInProgress];
        let filter = ResourceRequestStatusFilter::builder().set_operation_statuses(Some(unfinished)).build();
        let mut request = self.0.list_resource_requests().resource_request_status_filter(filter);
        let is_about_it =
            |event: &ProgressEvent| event.type_name() == Some(type_name) && event.identifier() == Some(identifier);
        loop {
            let page = request.clone().send().await.map_err(from_sdk)?;
            if page.resource_request_status_summaries().iter().any(is_about_it) {
                return Ok(true);
            }
            match next_page(page.next_token, request.get_next_token()) {
                Some(token) => request = request.next_token(token),
                None => return Ok(false),
            }
        }
    }

    pub async fn create(&self, type_name: &str, desired_state: &Json, token: &str) -> Result<Progress, CloudError> {
        let request =
            self.0.create_resource().type_name(type_name).desired_state(desired_state.to_string()).client_token(token);
        accepted(request.send().await.map(|answer| answer.progress_event).map_err(from_sdk))
    }

    pub async fn update(
        &self,
        type_name: &str,
        identifier: &str,
        patch: &[PatchOperation],
        token: &str,
    ) -> Result<Progress, CloudError> {
        let patch = serde_json::to_string(patch).map_err(|error| rejected("InvalidRequest", error.to_string()))?;
        let request = self
            .0
            .update_resource()
            .type_name(type_name)
            .identifier(identifier)
            .patch_document(patch)
            .client_token(token);
        accepted(request.send().await.map(|answer| answer.progress_event).map_err(from_sdk))
    }

    pub async fn delete(&self, type_name: &str, identifier: &str, token: &str) -> Result<Progress, CloudError> {
        let request = self.0.delete_resource().type_name(type_name).identifier(identifier).client_token(token);
        accepted(request.send().await.map(|answer| answer.progress_event).map_err(from_sdk))
    }

    pub async fn status(&self, handle: &RequestHandle) -> Result<Progress, CloudError> {
        let mut event = self
            .0
            .get_resource_request_status()
            .request_token(&handle.0)
            .send()
            .await
            .map_err(from_sdk)?
            .progress_event;
        if let Some(event) = &mut event {
            event.request_token.get_or_insert_with(|| handle.0.clone());
        }
        progress(event)
    }
}

/// A token that repeats would never end the listing.
fn next_page(given: Option<String>, sent: &Option<String>) -> Option<String> {
    given.filter(|token| !token.is_empty() && sent.as_ref() != Some(token))
}

/// A request that is sent again can be answered with a conflict that names the first, which is then followed.
fn accepted(answer: Result<Option<ProgressEvent>, CloudError>) -> Result<Progress, CloudError> {
    match answer {
        Ok(event) => progress(event),
        Err(error) => {
            let handle = conflicting_request(&error).ok_or(error)?;
            Ok(Progress::Running { handle, identifier: None, retry_after: Some(Duration::ZERO) })
        }
    }
}

fn progress(event: Option<ProgressEvent>) -> Result<Progress, CloudError> {
    let event = event.ok_or_else(|| unusable("no progress event"))?;
    let identifier = event.identifier.filter(|identifier| !identifier.is_empty()).map(Identifier);
    let is_create = event.operation == Some(aws_sdk_cloudcontrol::types::Operation::Create);
    Ok(match event.operation_status {
        Some(OperationStatus::Success) if is_create && identifier.is_none() => {
            return Err(unusable("no identifier for the new resource"));
        }
        Some(OperationStatus::Success) => Progress::Succeeded { identifier },
        Some(OperationStatus::Failed) => {
            let code = event.error_code.as_ref().map_or("Failed", |code| code.as_str());
            Progress::Failed {
                identifier,
                error: classify(code, event.status_message.as_deref().unwrap_or("AWS gave no reason")),
            }
        }
        Some(OperationStatus::CancelComplete) => {
            Progress::Failed { identifier, error: rejected("Cancelled", "the request was cancelled in AWS") }
        }
        _ => {
            let retry_at = event.retry_after.and_then(|time| SystemTime::try_from(time).ok());
            Progress::Running {
                handle: RequestHandle(event.request_token.ok_or_else(|| unusable("no request token"))?),
                identifier,
                retry_after: retry_at.map(|time| time.duration_since(SystemTime::now()).unwrap_or_default()),
            }
        }
    })
}

/// The call may have taken effect, so this counts as a lost answer.
fn unusable(what: &str) -> CloudError {
    CloudError::new(ErrorKind::Transient, "UnusableAnswer", format!("Cloud Control answered with {what}"))
}
