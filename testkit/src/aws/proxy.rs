//! Stands between the product and a stand-in, and makes the trouble that the stand-in never does.

use std::io;
use std::sync::Arc;

use http::{HeaderMap, Method, header};
use parking_lot::{Mutex, MutexGuard};

use super::server::{Request, Response, Server, respond, send};

pub struct Proxy {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    seen: Vec<Exchange>,
}

/// A request, as it arrived.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// Answers with this status and S3 error code, and passes nothing on.
    Refuse(u16, &'static str),
    /// Passes the request on, and closes the connection in place of the answer.
    LoseResponse,
    /// Passes the request on, and never answers.
    Hang,
    /// Passes the request on without its `If-Match` and `If-None-Match`.
    IgnoreConditions,
    /// Denies a write that lacks this encryption, as a bucket's policy does, and passes on any other.
    Demand(EncryptionPolicy),
    /// Denies it as S3 does when KMS will not let the caller use the bucket's key.
    DenyKey,
}

/// What a bucket's policy says of the header `x-amz-server-side-encryption`.
#[derive(Clone, Copy, Debug)]
pub enum EncryptionPolicy {
    /// It must name this algorithm.
    Algorithm(&'static str),
    /// It may be left out, for the bucket's default.
    AlgorithmIfAny(&'static str),
    /// It must name `aws:kms`, with this key.
    KmsKey(&'static str),
}

impl EncryptionPolicy {
    fn allows(self, headers: &HeaderMap) -> bool {
        let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let algorithm = text("x-amz-server-side-encryption");
        match self {
            Self::Algorithm(wanted) => algorithm == Some(wanted),
            Self::AlgorithmIfAny(wanted) => algorithm.is_none_or(|named| named == wanted),
            Self::KmsKey(key) => {
                algorithm == Some("aws:kms") && text("x-amz-server-side-encryption-aws-kms-key-id") == Some(key)
            }
        }
    }
}

pub struct Rule {
    method: Method,
    path_ending: String,
    folder: &'static str,
    action: Option<&'static str>,
    trouble: Trouble,
    skip: usize,
    times: usize,
}

impl Rule {
    /// Strikes every request with this method whose path ends so.
    pub fn on(method: &str, path_ending: &str, trouble: Trouble) -> Rule {
        let method = method.parse().expect("an HTTP method");
        Rule {
            method,
            path_ending: path_ending.to_owned(),
            folder: "",
            action: None,
            trouble,
            skip: 0,
            times: usize::MAX,
        }
    }

    /// Strikes only paths that hold `folder`.
    pub fn below(self, folder: &'static str) -> Rule {
        Rule { folder, ..self }
    }

    /// Strikes every call of this action in a JSON protocol, such as `AmazonSQS.SendMessage`.
    pub fn on_action(action: &'static str, trouble: Trouble) -> Rule {
        Rule { action: Some(action), ..Rule::on("POST", "", trouble) }
    }

    /// Lets so many matching requests through first.
    pub fn after(self, skip: usize) -> Rule {
        Rule { skip, ..self }
    }

    pub fn times(self, times: usize) -> Rule {
        Rule { times, ..self }
    }

    fn strike(&mut self, request: &Request) -> Option<Trouble> {
        let path = request.uri().path();
        if request.method() != self.method || !path.ends_with(&self.path_ending) || !path.contains(self.folder) {
            return None;
        }
        if self.action.is_some_and(|action| request.headers().get("x-amz-target").is_none_or(|called| called != action))
        {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        self.times = self.times.checked_sub(1)?;
        Some(self.trouble)
    }
}

impl Proxy {
    pub fn start(upstream: &str) -> Proxy {
        let state = Arc::new(Mutex::new(State::default()));
        let (shared, upstream) = (Arc::clone(&state), upstream.to_owned());
        let server = Server::start(move |request| {
            let trouble = lock(&shared).note(&request);
            relay(upstream.clone(), request, trouble)
        });
        Proxy { server, state }
    }

    pub fn url(&self) -> &str {
        self.server.url()
    }

    /// Replaces the rules. The first that strikes a request applies.
    pub fn set_rules(&self, rules: impl IntoIterator<Item = Rule>) {
        lock(&self.state).rules = rules.into_iter().collect();
    }

    /// The requests since this was last asked.
    pub fn take_requests(&self) -> Vec<Exchange> {
        std::mem::take(&mut lock(&self.state).seen)
    }
}

impl State {
    fn note(&mut self, request: &Request) -> Option<Trouble> {
        self.seen.push(Exchange {
            method: request.method().clone(),
            path: request.uri().path().to_owned(),
            headers: request.headers().clone(),
            body: request.body().clone(),
        });
        self.rules.iter_mut().find_map(|rule| rule.strike(request))
    }
}

async fn relay(upstream: String, mut request: Request, trouble: Option<Trouble>) -> io::Result<Response> {
    match trouble {
        Some(Trouble::Refuse(status, code)) => return Ok(refusal(status, code, "Refused")),
        Some(Trouble::Demand(policy)) if !policy.allows(request.headers()) => {
            let message = "not authorized to perform: s3:PutObject with an explicit deny in a resource-based policy";
            return Ok(refusal(403, "AccessDenied", message));
        }
        Some(Trouble::DenyKey) => {
            return Ok(refusal(403, "AccessDenied", "not authorized to perform: kms:GenerateDataKey"));
        }
        Some(Trouble::IgnoreConditions) => {
            request.headers_mut().remove(header::IF_MATCH);
            request.headers_mut().remove(header::IF_NONE_MATCH);
        }
        _ => {}
    }
    *request.uri_mut() = format!("{upstream}{}", request.uri()).parse().map_err(io::Error::other)?;
    let response = send(request).await?;
    match trouble {
        Some(Trouble::LoseResponse) => Err(io::ErrorKind::ConnectionReset.into()),
        Some(Trouble::Hang) => std::future::pending().await,
        _ => Ok(response),
    }
}

fn refusal(status: u16, code: &str, message: &str) -> Response {
    respond(status, format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>"))
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock()
}
