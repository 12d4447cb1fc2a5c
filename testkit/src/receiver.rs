//! Where notifications go: one of Slack's incoming webhooks, or a plain one.
//!
//! The Slack one refuses what Slack documents that it refuses, and shows what a reader would see and who is pinged.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use serde_json::Value as Json;
use sha2::Sha256;

use crate::aws::{Request, Response, Server, respond};

/// The part of every receiver's URL that is its credential.
pub const URL_TOKEN: &str = "Zk3nQ8vTokenOfTheReceiver";

pub struct Receiver {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    troubles: VecDeque<Trouble>,
    accepted: Vec<Message>,
    requests: usize,
    /// What the sender did wrong.
    faults: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Answers with this status and text, and takes nothing. A redirect leads back to the receiver.
    Refuse(u16, &'static str),
    /// 429, with `Retry-After: 1`.
    RateLimit,
    /// Takes nothing, and never answers.
    Stall,
    /// Takes the message, and closes the connection in place of the answer.
    LoseAnswer,
    /// Takes the message, and never answers.
    TakeAndStall,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub body: Json,
    pub headers: HeaderMap,
    pub is_answered: bool,
}

impl Receiver {
    /// With a `secret` it demands a signature, and without one it demands that there is none.
    pub fn webhook(secret: Option<&'static str>) -> Receiver {
        Self::start(move |request, body| check_webhook(request, body, secret))
    }

    pub fn slack() -> Receiver {
        Self::start(|_, body| check_slack(body))
    }

    fn start(check: impl Fn(&Request, &Json) -> Result<(), String> + Send + Sync + 'static) -> Receiver {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let server = Server::start(move |request| {
            let answer = shared.lock().take(&request, &check);
            async move {
                match answer {
                    Some(answer) => answer,
                    None => std::future::pending().await,
                }
            }
        });
        Receiver { server, state }
    }

    pub fn url(&self) -> String {
        format!("{}/services/T0/B0/{URL_TOKEN}", self.server.url())
    }

    /// Replaces the troubles to come. Each strikes one request, in order.
    pub fn expect(&self, troubles: impl IntoIterator<Item = Trouble>) {
        self.state.lock().troubles = troubles.into_iter().collect();
    }

    /// Whether they were taken or not.
    pub fn requests(&self) -> usize {
        self.state.lock().requests
    }

    /// All that it has taken. It panics if it has ever had to refuse a request for a fault of the sender's.
    #[track_caller]
    pub fn messages(&self) -> Vec<Message> {
        let state = self.state.lock();
        assert_eq!(state.faults, [""; 0]);
        state.accepted.clone()
    }
}

impl State {
    /// `None` is no answer, ever.
    fn take(
        &mut self,
        request: &Request,
        check: &impl Fn(&Request, &Json) -> Result<(), String>,
    ) -> Option<io::Result<Response>> {
        self.requests += 1;
        let body = match read(request).and_then(|body| check(request, &body).map(|()| body)) {
            Ok(body) => body,
            Err(fault) => {
                self.faults.push(fault);
                return Some(Ok(respond(400, "invalid_payload")));
            }
        };
        let trouble = self.troubles.pop_front();
        if matches!(trouble, None | Some(Trouble::LoseAnswer | Trouble::TakeAndStall)) {
            self.accepted.push(Message { body, headers: request.headers().clone(), is_answered: trouble.is_none() });
        }
        let with = |mut response: Response, name: &'static str, value: &'static str| {
            response.headers_mut().insert(name, http::HeaderValue::from_static(value));
            Some(Ok(response))
        };
        match trouble {
            None => Some(Ok(respond(200, "ok"))),
            Some(Trouble::Refuse(status, text)) => with(respond(status, text), "location", "/elsewhere"),
            Some(Trouble::RateLimit) => with(respond(429, "rate_limited"), "retry-after", "1"),
            Some(Trouble::LoseAnswer) => Some(Err(io::ErrorKind::ConnectionReset.into())),
            Some(Trouble::Stall | Trouble::TakeAndStall) => None,
        }
    }
}

fn demand(condition: bool, fault: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(fault.to_owned()) }
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

fn read(request: &Request) -> Result<Json, String> {
    demand(request.method() == Method::POST && request.uri().path().ends_with(URL_TOKEN), "no_service")?;
    demand(header(request, "content-type").is_some_and(|text| text.starts_with("application/json")), "not JSON")?;
    demand(header(request, "content-length").is_some(), "no length")?;
    demand(header(request, "authorization").is_none(), "it has credentials")?;
    serde_json::from_slice(request.body()).map_err(|error| error.to_string())
}

fn check_webhook(request: &Request, body: &Json, secret: Option<&str>) -> Result<(), String> {
    let is_event = matches!(body["event"].as_str(), Some("applied" | "failed" | "waiting" | "drifted"));
    demand(is_event && ["id", "repository", "stack", "url"].iter().all(|key| body[key].is_string()), "a key lacks")?;
    demand(header(request, "x-carina-delivery") == body["id"].as_str(), "two IDs")?;
    let signature = secret.map(|secret| {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any key length");
        format!("sha256={}", hex::encode(mac.chain_update(request.body()).finalize().into_bytes()))
    });
    demand(header(request, "x-carina-signature-256") == signature.as_deref(), "the signature is wrong")
}

fn check_slack(body: &Json) -> Result<(), String> {
    let fits = |text: &Json, most| text.as_str().is_some_and(|text| (1..=most).contains(&text.chars().count()));
    demand(fits(&body["text"], 4000), "no_text")?;
    demand(["channel", "username", "icon_emoji"].iter().all(|key| body[key].is_null()), "it overrides the webhook")?;
    demand(blocks(body).len() <= 50, "too many blocks")?;
    for block in blocks(body) {
        demand(block["type"] == "section" && block["accessory"].is_null(), "a block that this fake does not know")?;
        let text = &block["text"];
        demand(fits(&text["text"], 3000), "a section's text must have 1 to 3,000 characters")?;
        let foreign_key = match text["type"].as_str() {
            Some("mrkdwn") => "emoji",
            Some("plain_text") => "verbatim",
            _ => return Err("a text of no known type".to_owned()),
        };
        demand(text[foreign_key].is_null(), "a key of the other type of text")?;
    }
    Ok(())
}

fn blocks(body: &Json) -> &[Json] {
    body["blocks"].as_array().map_or(&[], Vec::as_slice)
}

/// What Slack makes of a message.
impl Message {
    /// The blocks' text, with the entities decoded.
    pub fn shown(&self) -> String {
        let texts = blocks(&self.body).iter().filter_map(|block| block["text"]["text"].as_str());
        texts.collect::<Vec<_>>().join("\n").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    }

    /// Each link and mention: what stands between `<` and `>` anywhere, and what Slack finds by itself in mrkdwn
    /// that is not verbatim.
    pub fn live_parts(&self) -> Vec<String> {
        let of_blocks = blocks(&self.body).iter().map(|block| &block["text"]);
        let of_blocks = of_blocks.map(|text| (&text["text"], text["type"] == "mrkdwn" && text["verbatim"] != true));
        let mut parts = Vec::new();
        for (text, is_parsed) in of_blocks.chain([(&self.body["text"], self.body["parse"] != "none")]) {
            let text = text.as_str().unwrap_or_default();
            parts.extend(text.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0.to_owned())));
            let is_live = |word: &&str| is_parsed && (word.contains(['@', '#']) || word.contains("://"));
            parts.extend(text.split_whitespace().filter(is_live).map(str::to_owned));
        }
        parts
    }

    /// The text in which `*`, `_` and backticks are formatting.
    pub fn formatted(&self) -> String {
        let texts = blocks(&self.body).iter().map(|block| &block["text"]).filter(|text| text["type"] == "mrkdwn");
        let fallback = Some(&self.body).filter(|body| body["mrkdwn"] != false);
        texts.chain(fallback).filter_map(|holder| holder["text"].as_str()).collect()
    }
}
