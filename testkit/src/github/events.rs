//! Webhook deliveries.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::auth::INSTALLATION_ID;
use super::json;
use super::state::State;

pub const WEBHOOK_SECRET: &str = "a webhook secret for tests";

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: String,
    pub event: String,
    pub payload: Value,
}

impl Delivery {
    /// Posts the signed event to `/webhook` at `HOST:PORT` and returns the status.
    pub fn send(&self, address: &str) -> u16 {
        self.send_signed_with(address, WEBHOOK_SECRET)
    }

    pub fn send_signed_with(&self, address: &str, secret: &str) -> u16 {
        let body = self.payload.to_string();
        let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any key length");
        mac.update(body.as_bytes());
        let request = format!(
            "POST /webhook HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\nX-GitHub-Event: {}\r\n\
             X-GitHub-Delivery: {}\r\nX-Hub-Signature-256: sha256={}\r\n\r\n{body}",
            body.len(),
            self.event,
            self.id,
            hex::encode(mac.finalize().into_bytes()),
        );
        let mut stream = TcpStream::connect(address).expect("the service to listen");
        stream.write_all(request.as_bytes()).expect("the service to read the webhook");
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line).expect("an answer to the webhook");
        line.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("an HTTP status line")
    }
}

/// Queues an event, adding the fields that every payload has.
pub(super) fn emit(state: &mut State, repo: &str, event: &str, sender: &str, mut payload: Value) {
    payload["repository"] = json::repository(state, repo);
    payload["installation"] = json!({ "id": INSTALLATION_ID });
    payload["sender"] = json::user(sender);
    let id = format!("00000000-0000-4000-8000-{:012x}", state.next_id());
    state.outbox.push(Delivery { id, event: event.to_owned(), payload });
}

pub(super) fn emit_pull(state: &mut State, repo: &str, number: u64, action: &str, sender: &str) {
    let pull = json::pull(state, repo, number);
    let payload = json!({ "action": action, "number": number, "pull_request": pull });
    emit(state, repo, "pull_request", sender, payload);
}

pub(super) fn emit_comment(state: &mut State, repo: &str, id: u64, action: &str) {
    let repo_state = &state.repos[repo];
    let comment = repo_state.comments.iter().find(|c| c.id == id).expect("an existing comment");
    let mut issue = json!({ "number": comment.issue });
    if repo_state.pulls.contains_key(&comment.issue) {
        issue["pull_request"] = json!({ "url": format!("/repos/{repo}/pulls/{}", comment.issue) });
    }
    let sender = comment.author.clone();
    let payload = json!({ "action": action, "issue": issue, "comment": json::comment(repo, comment) });
    emit(state, repo, "issue_comment", &sender, payload);
}
