//! The calls that the `aws` provider makes past Cloud Control for bucket settings, objects, certificates and queue policies.
//! They are logged and meet faults as Cloud Control's do.

use http::{Request, Response, StatusCode, header};
use serde_json::{Value as Json, json};

use crate::cloud_control::Session;
use crate::protocol::Reply;
use crate::side_services::escape;
use crate::store::Store;
use crate::{Action, Call, Effect, bucket_settings, certificates, objects, queue_policies};

/// What a resource has beside its properties. A released sandbox lacks the table, and can share the folder: the trigger
/// works for it too, and a row's number can come back.
pub(crate) const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS details (resource INTEGER, name TEXT, value TEXT, PRIMARY KEY (resource, name)) WITHOUT ROWID;
    CREATE TRIGGER IF NOT EXISTS details_go_too AFTER DELETE ON resources
        BEGIN DELETE FROM details WHERE resource = old.id; END;
";

pub(crate) fn detail(store: Store, resource: i64, name: &str) -> rusqlite::Result<Option<String>> {
    let mut query = store.0.prepare_cached("SELECT value FROM details WHERE resource = ? AND name = ?")?;
    query.query_map((resource, name), |row| row.get(0))?.next().transpose()
}

pub(crate) fn set_detail(store: Store, resource: i64, name: &str, value: &str) -> rusqlite::Result<()> {
    store
        .0
        .prepare_cached("INSERT OR REPLACE INTO details VALUES (?, ?, ?)")?
        .execute((resource, name, value))
        .map(drop)
}

pub(crate) enum Stop {
    Refused { status: u16, code: String, message: String },
    Database(rusqlite::Error),
}

impl From<rusqlite::Error> for Stop {
    fn from(error: rusqlite::Error) -> Stop {
        Stop::Database(error)
    }
}

pub(crate) fn refuse<T>(status: u16, code: &str, message: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Refused { status, code: code.to_owned(), message: message.into() })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Json,
    S3,
}

/// A call, as the log and the faults know it.
pub(crate) struct Direct<'a> {
    pub protocol: Protocol,
    pub action: Action,
    pub type_name: &'a str,
    pub identifier: Option<&'a str>,
    pub document: Option<Json>,
}

/// `None` for a request that is not one of these.
pub(crate) fn serve(session: &Session, service: &str, request: &Request<Vec<u8>>) -> rusqlite::Result<Option<Reply>> {
    let target = request.headers().get("x-amz-target").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let input = || serde_json::from_slice::<Json>(request.body()).unwrap_or_default();
    match target.split_once('.') {
        Some(("CertificateManager", operation)) => certificates::serve(session, operation, &input()),
        Some(("AmazonSQS", operation)) => queue_policies::serve(session, operation, &input()),
        None if service == "s3" => match bucket_settings::serve(session, request)? {
            None => objects::serve(session, request),
            reply => Ok(reply),
        },
        _ => Ok(None),
    }
}

pub(crate) type Answer = Result<Response<Vec<u8>>, Stop>;

impl Protocol {
    pub fn response(self, status: u16, body: String) -> Response<Vec<u8>> {
        let mut response = Response::new(body.into_bytes());
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
        let content_type = if self == Protocol::S3 { "application/xml" } else { "application/x-amz-json-1.1" };
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
        response
    }

    /// With the error's code, if it is a refusal.
    pub fn finish(self, answer: Answer) -> rusqlite::Result<(Response<Vec<u8>>, Option<String>)> {
        match answer {
            Ok(response) => Ok((response, None)),
            Err(Stop::Database(error)) => Err(error),
            Err(Stop::Refused { status, code, message }) => {
                let body = match self {
                    Protocol::S3 => {
                        format!("<Error><Code>{}</Code><Message>{}</Message></Error>", escape(&code), escape(&message))
                    }
                    Protocol::Json => json!({"__type": code, "message": message}).to_string(),
                };
                Ok((self.response(status, body), Some(code)))
            }
        }
    }
}

impl Direct<'_> {
    /// For an answer that is only a body.
    pub fn run(self, session: &Session, work: impl FnOnce() -> Result<String, Stop>) -> rusqlite::Result<Reply> {
        let protocol = self.protocol;
        self.respond(session, || Ok(protocol.response(200, work()?)))
    }

    /// `work` refuses before it changes anything.
    pub fn respond(self, session: &Session, work: impl FnOnce() -> Answer) -> rusqlite::Result<Reply> {
        let fault = session.fault(self.action, self.type_name)?;
        let is_s3 = self.protocol == Protocol::S3;
        let told = "The sandbox was told to fail this call";
        let outcome = match &fault {
            Some(Effect::Throttle) if is_s3 => refuse(503, "SlowDown", "Please reduce your request rate."),
            Some(Effect::Throttle) => refuse(400, "ThrottlingException", "Rate exceeded"),
            Some(Effect::ServerError) => refuse(500, "InternalError", told),
            Some(Effect::AccessDenied) => refuse(403, "AccessDenied", "Access Denied"),
            Some(Effect::Fail(code)) => refuse(400, code, told),
            Some(Effect::FailAfterwards(code)) => work().and_then(|_| refuse(400, code, told)),
            Some(Effect::LoseResponse | Effect::Hang) | None => work(),
        };
        let (response, refusal) = self.protocol.finish(outcome)?;
        session.store.log(&Call {
            action: self.action,
            place: session.caller.clone(),
            type_name: self.type_name.to_owned(),
            identifier: self.identifier.map(str::to_owned),
            document: self.document,
            refusal,
        })?;
        Ok(match fault {
            Some(Effect::LoseResponse) => Reply::Lost,
            Some(Effect::Hang) => Reply::Withheld,
            _ => Reply::Sent(response),
        })
    }
}
