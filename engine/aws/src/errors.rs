//! Sorts AWS's failures by what the engine should do about them.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::operation::assume_role::AssumeRoleError;
use aws_sdk_sts::operation::assume_role_with_web_identity::AssumeRoleWithWebIdentityError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::{ConnectorError, SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use carina_core::provider::{CloudError, ErrorKind, RequestHandle};
use carina_schema::{Attributes, Data};

/// Handlers wrap their service's errors under a general code, so only the message tells these apart.
const BY_MESSAGE: [(ErrorKind, &[&str]); 8] = [
    // First, since any other reading of a failed create could adopt someone else's resource.
    (
        ErrorKind::AlreadyExists,
        &["already exist", "AlreadyExist", "AlreadyOwned", "already owned", "you already own it", "duplicate"],
    ),
    (ErrorKind::Throttled, &[THROTTLING, "Rate exceeded", "RequestLimitExceeded", "Request limit exceeded"]),
    (ErrorKind::Transient, &["ServiceUnavailable", "InternalError"]),
    (
        ErrorKind::NameNotFree,
        &["wait 60 seconds", "QueueDeletedRecently", "conflicting conditional operation", "OperationAborted"],
    ),
    (
        ErrorKind::Busy,
        &[
            "missing a source resource",
            "currently in the following state",
            "update is in progress",
            "concurrent update",
            "concurrent modification",
            "ConcurrentModification",
        ],
    ),
    (
        ErrorKind::InUse,
        &[
            "DependencyViolation",
            "has dependencies",
            "dependent object",
            "is currently in use",
            "because it is in use",
            "non-deleted VPC Attachments",
            "mapped public address",
            "Exceeded attempts to wait",
        ],
    ),
    (
        ErrorKind::AccessNotReady,
        &[
            "cannot be assumed",
            "unable to assume",
            "could not assume",
            "Invalid principal in policy",
            "invalid principals",
            "PrincipalNotFound",
            "Invalid IAM Instance Profile",
            "trust policy",
            "Role validation failed",
            "does not have required permissions",
            "execution role does not have permissions",
        ],
    ),
    // This is also what a caller without a permission is told, so it is waited out only after a change of access.
    (ErrorKind::AccessDenied, &["not authorized to perform"]),
];

const THROTTLING: &str = "Throttling";

/// `code` is an exception's name or a failed operation's error code.
pub(crate) fn classify(code: &str, message: &str) -> CloudError {
    let by_message = || kind_by_message(message);
    let kind = match code.strip_suffix("Exception").unwrap_or(code) {
        "Throttling" | "TooManyRequests" | "RequestLimitExceeded" | "SlowDown" => ErrorKind::Throttled,
        "NetworkFailure"
        | "ServiceInternalError"
        | "ServiceTimeout"
        | "ServiceUnavailable"
        | "HandlerInternalFailure"
        | "RequestTimeout" => ErrorKind::Transient,
        "ResourceConflict" => match by_message() {
            Some(kind @ (ErrorKind::InUse | ErrorKind::AlreadyExists | ErrorKind::NameNotFree)) => kind,
            _ => ErrorKind::Busy,
        },
        "ConcurrentOperation" | "ConcurrentModification" => ErrorKind::Busy,
        "NotFound" | "ResourceNotFound" | "HandlerNotFound" => ErrorKind::NotFound,
        "AlreadyExists" => ErrorKind::AlreadyExists,
        "ServiceLimitExceeded" => by_message().unwrap_or(ErrorKind::OverQuota),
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
    let kind = match (kind, by_message()) {
        // Some handlers report a name that is taken under a code that would have the create repeated or recorded.
        (ErrorKind::Transient | ErrorKind::Busy | ErrorKind::AccessDenied, Some(told @ ErrorKind::AlreadyExists))
        | (ErrorKind::AccessDenied | ErrorKind::NotFound, Some(told @ ErrorKind::AccessNotReady)) => told,
        _ => kind,
    };
    CloudError::new(kind, code, message)
}

fn kind_by_message(message: &str) -> Option<ErrorKind> {
    BY_MESSAGE.iter().find(|(_, phrases)| phrases.iter().any(|words| mentions(message, words))).map(|(kind, _)| *kind)
}

/// The kind of a failure whose message may quote what was sent, as in "could not add the rule to duplicate-finder".
pub(crate) fn kind_apart_from(error: &CloudError, sent: &Attributes) -> ErrorKind {
    // A kind that does not follow from the code and the message was chosen on purpose.
    if classify(&error.code, &error.message).kind != error.kind {
        return error.kind;
    }
    // A value that is no more than the telling words would blank out AWS's own use of them.
    let is_only_the_words = |text: &str| {
        BY_MESSAGE
            .iter()
            .flat_map(|(_, phrases)| *phrases)
            .any(|words| text.len() <= words.len() && mentions(text, words))
    };
    let mut message = error.message.clone();
    let mut pending: Vec<&Data> = sent.values().collect();
    while let Some(value) = pending.pop() {
        match value {
            Data::List(items) => pending.extend(items),
            Data::Map(fields) => pending.extend(fields.values()),
            Data::String(text) if kind_by_message(text).is_some() && !is_only_the_words(text) => {
                message = message.replace(text, "");
            }
            _ => {}
        }
    }
    classify(&error.code, &message).kind
}

/// The request that a `ClientTokenConflictException` names. The token is ours, so that request is too.
pub(crate) fn conflicting_request(error: &CloudError) -> Option<RequestHandle> {
    let (_, rest) = error.message.split_once("RequestToken").filter(|_| error.kind == ErrorKind::TokenConflict)?;
    let token = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-+/=".contains(c)).find(|word| !word.is_empty());
    token.map(|token| RequestHandle(token.to_owned()))
}

/// In any case of letters, since services differ. But `ThrottlingException` is about throttling, and a complaint
/// about `ThrottlingBurstLimit` or a throttling setting is not.
fn mentions(message: &str, words: &str) -> bool {
    if words != THROTTLING {
        return message.to_ascii_lowercase().contains(&words.to_ascii_lowercase());
    }
    message.split(words).skip(1).any(|rest| {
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
    let is_transient = chain().any(is_network_failure) || mentions(&causes(error), THROTTLING);
    match chain().find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => CloudError::new(
            ErrorKind::AccessDenied,
            "NoCredentials",
            "no AWS credentials were found. Set AWS_PROFILE or the AWS_ACCESS_KEY_ID variables, or try things out with --sandbox DIR",
        ),
        Some(cause) if !is_transient && !matches!(cause, CredentialsError::ProviderTimedOut(_)) => CloudError::new(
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
    let kind = if is_transient(&error) { error.kind } else { ErrorKind::AccessDenied };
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
pub(crate) fn is_transient(error: &CloudError) -> bool {
    matches!(error.kind, ErrorKind::Throttled | ErrorKind::Transient | ErrorKind::Busy)
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let mut messages: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
