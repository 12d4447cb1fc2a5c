//! From HTTP to a service's action, and back.

use http::{HeaderMap, Request, Response, StatusCode, header};
use serde_json::{Value as Json, json};

use crate::cloud_control::{self, Answer, Session};
use crate::conditions::is_account;
use crate::store::Failure;
use crate::{Conditions, Effect, Place, ec2, kms, prices, secrets, side_services};

/// The access key of an assumed role is this and the role's account.
pub(crate) const ASSUMED_KEY_PREFIX: &str = "SANDBOX";

/// What becomes of a request.
pub(crate) enum Reply {
    Sent(Response<Vec<u8>>),
    Lost,
    Withheld,
}

/// The service that a request is for, and who sends it. Signatures are read, not checked.
pub(crate) fn signer(headers: &HeaderMap, conditions: &Conditions) -> (String, Place) {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let credential = authorization.split_once("Credential=").map_or("", |(_, rest)| rest);
    let (key, region, service) = match credential.split('/').collect::<Vec<_>>()[..] {
        [key, _date, region, service, ..] => (key, region, service),
        _ => ("", "us-east-1", ""),
    };
    let account =
        key.strip_prefix(ASSUMED_KEY_PREFIX).filter(|account| is_account(account)).unwrap_or(&conditions.account);
    (service.to_owned(), Place { account: account.to_owned(), region: region.to_owned() })
}

pub(crate) fn dispatch(session: &Session, service: &str, request: &Request<Vec<u8>>) -> rusqlite::Result<Reply> {
    if let Some(reply) = crate::direct::serve(session, service, request)? {
        return Ok(reply);
    }
    let target = request.headers().get("x-amz-target").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let unknown = || Err(Failure::new("UnknownOperationException", "The sandbox does not simulate this operation"));
    let response = match target.split_once('.') {
        Some(("CloudApiService", operation)) => {
            match (cloud_control::action_named(operation), serde_json::from_slice(request.body())) {
                (None, _) => json_response(unknown()),
                (_, Err(error)) => json_response(Err(Failure::new("SerializationException", error.to_string()))),
                (Some(action), Ok(input)) => match session.answer(action, &input)? {
                    Answer { fault: Some(Effect::LoseResponse), .. } => return Ok(Reply::Lost),
                    Answer { fault: Some(Effect::Hang), .. } => return Ok(Reply::Withheld),
                    Answer { result, .. } => json_response(result),
                },
            }
        }
        Some(("TrentService", "Decrypt")) => json_response(kms::decrypt(request.body())),
        Some(("TrentService", "Encrypt")) => json_response(kms::encrypt(request.body())),
        Some(("secretsmanager", "GetSecretValue")) => json_response(secrets::get_value(session, request.body())?),
        Some(("AWSPriceListService", "GetProducts")) => json_response(prices::get_products(session, request.body())?),
        Some(_) => json_response(unknown()),
        None if service == "s3" => {
            xml_response(Err(Failure::new("NotImplemented", "The sandbox does not simulate this S3 operation")))
        }
        None if service == "ec2" => {
            let (status, body) = ec2::answer(session, request.body())?;
            response(status, "text/xml", body)
        }
        None if service == "cloudformation" => xml_response(crate::stacks::answer(session, request.body())?),
        None => xml_response(side_services::query(session, request.body())),
    };
    Ok(Reply::Sent(response))
}

pub(crate) fn json_response(result: Result<Json, Failure>) -> Response<Vec<u8>> {
    let (status, body) = match result {
        Ok(body) => (StatusCode::OK, body),
        Err(Failure { code, message }) => {
            let status = if code == "ServiceInternalErrorException" {
                StatusCode::INTERNAL_SERVER_ERROR
            } else {
                StatusCode::BAD_REQUEST
            };
            (status, json!({"__type": code, "Message": message}))
        }
    };
    response(status, "application/x-amz-json-1.0", body.to_string())
}

fn xml_response(result: Result<String, Failure>) -> Response<Vec<u8>> {
    match result {
        Ok(body) => response(StatusCode::OK, "text/xml", body),
        Err(Failure { code, message }) => {
            let error =
                format!("<Error><Code>{code}</Code><Message>{}</Message></Error>", side_services::escape(&message));
            response(StatusCode::BAD_REQUEST, "text/xml", format!("<ErrorResponse>{error}</ErrorResponse>"))
        }
    }
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<Vec<u8>> {
    let mut response = Response::new(body.into_bytes());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
