//! Sorts AWS's failures by what the engine should do about them.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::operation::assume_role::AssumeRoleError;
use aws_sdk_sts::operation::assume_role_with_web_identity::AssumeRoleWithWebIdentityError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::{ConnectorError, SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use carina_core::provider::{CloudError, ErrorKind};

/// Handlers wrap their service's errors under a general code, so only the message tells these apart.
const BY_MESSAGE: [(&str, ErrorKind); 18] = [
    // First, since any other reading of a failed create could adopt someone else's resource.
    ("already exist", ErrorKind::AlreadyExists),
    ("AlreadyExists", ErrorKind::AlreadyExists),
    ("BucketAlreadyOwnedByYou", ErrorKind::AlreadyExists),
    ("you already own it", ErrorKind::AlreadyExists),
    ("Throttling", ErrorKind::Throttled),
    ("Rate exceeded", ErrorKind::Throttled),
    ("RequestLimitExceeded", ErrorKind::Throttled),
    ("Request limit exceeded", ErrorKind::Throttled),
    ("ServiceUnavailable", ErrorKind::Transient),
    ("InternalError", ErrorKind::Transient),
    ("missing a source resource", ErrorKind::Busy),
    ("DependencyViolation", ErrorKind::InUse),
    ("has dependencies", ErrorKind::InUse),
    ("dependent object", ErrorKind::InUse),
    ("is currently in use", ErrorKind::InUse),
    ("non-deleted VPC Attachments", ErrorKind::InUse),
    ("mapped public address", ErrorKind::InUse),
    ("is not authorized to perform", ErrorKind::AccessDenied),
];

/// `code` is an exception's name or a failed operation's error code.
pub(crate) fn classify(code: &str, message: &str) -> CloudError {
    let by_message = || BY_MESSAGE.iter().find(|(words, _)| mentions(message, words)).map(|(_, kind)| *kind);
    let kind = match code.strip_suffix("Exception").unwrap_or(code) {
        "Throttling" | "TooManyRequests" | "RequestLimitExceeded" | "SlowDown" => ErrorKind::Throttled,
        "NetworkFailure"
        | "ServiceInternalError"
        | "ServiceTimeout"
        | "ServiceUnavailable"
        | "HandlerInternalFailure"
        | "RequestTimeout" => ErrorKind::Transient,
        "ResourceConflict" => match by_message() {
            Some(kind @ (ErrorKind::InUse | ErrorKind::AlreadyExists)) => kind,
            _ => ErrorKind::Busy,
        },
        "ConcurrentOperation" | "ConcurrentModification" => ErrorKind::Busy,
        "NotFound" | "ResourceNotFound" | "HandlerNotFound" => ErrorKind::NotFound,
        "AlreadyExists" => ErrorKind::AlreadyExists,
        "NotUpdatable" => ErrorKind::NotUpdatable,
        "AccessDenied"
        | "InvalidCredentials"
        | "UnauthorizedTaggingOperation"
        | "ExpiredToken"
        | "InvalidClientTokenId"
        | "UnrecognizedClient"
        | "InvalidSignature"
        | "SignatureDoesNotMatch" => ErrorKind::AccessDenied,
        "RequestTokenNotFound" => ErrorKind::UnknownRequest,
        "ClientTokenConflict" => ErrorKind::TokenConflict,
        // Such a message can quote the user's values, which must not steer a retry.
        "Validation" => ErrorKind::Rejected,
        _ => by_message().unwrap_or(ErrorKind::Rejected),
    };
    CloudError::new(kind, code, message)
}

/// `ThrottlingException` is about throttling, and a complaint about `ThrottlingBurstLimit` is not.
fn mentions(message: &str, words: &str) -> bool {
    message.match_indices(words).any(|(start, _)| {
        let rest = &message[start + words.len()..];
        !rest.starts_with(|c: char| c.is_ascii_uppercase())
            || rest.starts_with("Exception")
            || rest.starts_with("Fault")
    })
}

/// Like [`classify`], for an answer with this HTTP status.
pub(crate) fn classify_response(status: u16, code: Option<&str>, message: Option<&str>) -> CloudError {
    let unnamed = format!("HTTP {status}");
    let mut error = classify(code.unwrap_or(&unnamed), message.unwrap_or("the service gave no reason"));
    error.kind = match (error.kind, status) {
        (ErrorKind::Rejected, 429) => ErrorKind::Throttled,
        (ErrorKind::Rejected, 401 | 403) => ErrorKind::AccessDenied,
        (ErrorKind::Rejected, 408 | 500..) => ErrorKind::Transient,
        (kind, _) => kind,
    };
    error
}

pub(crate) fn from_sdk<E: ProvideErrorMetadata + Error + 'static>(error: SdkError<E, HttpResponse>) -> CloudError {
    match &error {
        // An answer that said "done" and could not be read is as good as lost.
        SdkError::ServiceError(answer) if answer.raw().status().is_success() => from_transport(&error),
        SdkError::ServiceError(answer) => {
            classify_response(answer.raw().status().as_u16(), answer.err().code(), answer.err().message())
        }
        SdkError::ConstructionFailure(_) => CloudError::new(ErrorKind::Rejected, "InvalidRequest", causes(&error)),
        _ => from_transport(&error),
    }
}

/// A call that got no answer, or that could not be signed.
pub(crate) fn from_transport(error: &(dyn Error + 'static)) -> CloudError {
    let chain = || std::iter::successors(Some(error), |error| (*error).source());
    if let Some(refusal) = chain().find_map(sts_refusal) {
        return refusal;
    }
    let is_passing = chain().any(is_network_failure) || mentions(&causes(error), "Throttling");
    match chain().find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => CloudError::new(
            ErrorKind::AccessDenied,
            "NoCredentials",
            "no AWS credentials were found. Set AWS_PROFILE or the AWS_ACCESS_KEY_ID variables, or try things out with --sandbox DIR",
        ),
        Some(cause) if !is_passing && !matches!(cause, CredentialsError::ProviderTimedOut(_)) => CloudError::new(
            ErrorKind::AccessDenied,
            "NoCredentials",
            format!("AWS credentials could not be had: {}", causes(cause)),
        ),
        _ => CloudError::new(ErrorKind::Transient, "NoAnswer", causes(error)),
    }
}

/// STS's answer, if that is why there are no credentials. A bad moment there must not end a long apply.
fn sts_refusal(cause: &(dyn Error + 'static)) -> Option<CloudError> {
    fn answer<E: ProvideErrorMetadata + Error + 'static>(cause: &(dyn Error + 'static)) -> Option<CloudError> {
        let SdkError::ServiceError(answer) = cause.downcast_ref::<SdkError<E, HttpResponse>>()? else { return None };
        Some(classify_response(answer.raw().status().as_u16(), answer.err().code(), answer.err().message()))
    }
    let error = answer::<AssumeRoleError>(cause).or_else(|| answer::<AssumeRoleWithWebIdentityError>(cause))?;
    let kind = if is_passing(&error) { error.kind } else { ErrorKind::AccessDenied };
    Some(CloudError::new(kind, error.code, format!("the role could not be assumed: {}", error.message)))
}

fn is_network_failure(cause: &(dyn Error + 'static)) -> bool {
    match cause.downcast_ref::<ConnectorError>() {
        Some(error) => error.is_io() || error.is_timeout(),
        None => {
            matches!(cause.downcast_ref::<SdkError<AssumeRoleError, HttpResponse>>(), Some(SdkError::TimeoutError(_)))
        }
    }
}

pub(crate) fn rejected(code: &str, message: impl Into<String>) -> CloudError {
    CloudError::new(ErrorKind::Rejected, code, message)
}

/// Whether the same call may succeed in a moment.
pub(crate) fn is_passing(error: &CloudError) -> bool {
    matches!(error.kind, ErrorKind::Throttled | ErrorKind::Transient | ErrorKind::Busy)
}

/// Repeats one read of a long series, so that a passing failure does not start the whole series again.
pub(crate) async fn patiently<T, F: Future<Output = Result<T, CloudError>>>(
    mut call: impl FnMut() -> F,
) -> Result<T, CloudError> {
    const ATTEMPTS: u32 = 7;
    const ATTEMPTS_UNANSWERED: u32 = 3;
    for attempt in 1..ATTEMPTS {
        match call().await {
            Err(error) if error.kind == ErrorKind::Throttled => {}
            Err(error) if error.kind == ErrorKind::Transient && attempt < ATTEMPTS_UNANSWERED => {}
            done => return done,
        }
        tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(50..=100) << attempt)).await;
    }
    call().await
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let mut messages: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
