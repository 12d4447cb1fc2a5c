//! A delivery becomes a stored job, and only then is it acknowledged.
//!
//! GitHub does not send a delivery again by itself, so one that was acknowledged and then lost in a crash would be
//! gone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use futures::StreamExt;
use octocrab::models::webhook_events::verify_signature;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Node;
use super::queue::{QueuedJob, Task};
use crate::event::EventKind;
use crate::github::{parse_event, pull_head};

/// GitHub sends nothing larger, and waits no longer.
const LARGEST_BODY: usize = 25 << 20;
const DEADLINE: Duration = Duration::from_secs(10);

/// Anyone can send a body, and its signature cannot be checked until it has all been read.
static BYTES_IN_MEMORY: Semaphore = Semaphore::const_new(4 * LARGEST_BODY);

enum Answer {
    Queued,
    Ignored(&'static str),
    BadSignature,
    Malformed(String),
    TooLarge,
    TooSlow,
    Unavailable,
}

pub(super) async fn receive(State(node): State<Arc<Node>>, headers: HeaderMap, body: Body) -> (StatusCode, String) {
    let started = Instant::now();
    let answered = tokio::time::timeout(DEADLINE, store(&node, &headers, body)).await;
    let (Ok(answer) | Err(answer)) = answered.unwrap_or(Err(Answer::TooSlow));
    let (outcome, status, text) = match &answer {
        Answer::Queued => ("queued", StatusCode::ACCEPTED, "queued"),
        Answer::Ignored(why) => ("ignored", StatusCode::OK, *why),
        Answer::BadSignature => {
            ("bad_signature", StatusCode::UNAUTHORIZED, "the signature does not match the service's `webhook_secret`")
        }
        Answer::Malformed(why) => ("malformed", StatusCode::BAD_REQUEST, why.as_str()),
        Answer::TooLarge => ("too_large", StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB"),
        Answer::TooSlow => ("too_slow", StatusCode::REQUEST_TIMEOUT, "the request took over 10 seconds"),
        Answer::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE, "it could not be stored"),
    };
    node.metrics.webhook_answered(outcome, started.elapsed());
    (status, format!("{text}\n"))
}

async fn store(node: &Node, headers: &HeaderMap, body: Body) -> Result<Answer, Answer> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let signature = header("x-hub-signature-256").ok_or(Answer::BadSignature)?;
    let (body, _room) = read(body).await?;
    if !is_signed(&node.webhook_secret, &body, signature) {
        return Err(Answer::BadSignature);
    }
    let name = header("x-github-event").ok_or_else(|| Answer::Malformed("X-GitHub-Event is missing".to_owned()))?;
    // The signature does not cover it, so only a tame one reaches the log.
    let is_tame =
        |id: &&str| (1..=64).contains(&id.len()) && id.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
    let delivery =
        header("x-github-delivery").filter(is_tame).map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
    if matches!(name, "installation" | "installation_repositories") {
        node.installed.notify_one();
        return Ok(Answer::Ignored("looking for new repositories"));
    }
    let event = parse_event(name, &body).map_err(|error| {
        tracing::warn!(delivery, event = name, "a signed webhook could not be read: {error}");
        Answer::Malformed(format!("the body is not this event's JSON: {error}"))
    })?;
    let Some(event) = event else { return Ok(Answer::Ignored("nothing to do")) };
    if !node.served.includes(&event.repo) {
        return Ok(Answer::Ignored("this repository is not among the service's `repositories`"));
    }
    if event.installation.is_none() {
        return Err(Answer::Malformed(
            "it names no installation; send the App's webhooks, not a repository's".to_owned(),
        ));
    }
    node.running_plans.tell_of(&event);
    // A single node's queue merges waiting plans by itself, which a shared one cannot.
    let may_be_superseded = node.shares_queue && matches!(event.kind, EventKind::PullChanged { .. });
    let head = may_be_superseded.then(|| pull_head(&body)).flatten();
    let job = QueuedJob { delivery, task: Task::Event(event), head };
    let (delivery, repo, pull) = (&job.delivery, job.task.repo().as_str(), job.task.pull().map(|pull| pull.0));
    if let Err(error) = node.queue.push(&job).await {
        tracing::error!(delivery, repo, pull, "a webhook could not be stored: {error:#}");
        return Err(Answer::Unavailable);
    }
    tracing::info!(delivery, repo, pull, event = name, "queued");
    Ok(Answer::Queued)
}

async fn read(body: Body) -> Result<(Vec<u8>, SemaphorePermit<'static>), Answer> {
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(Answer::TooLarge);
    }
    let reserve = |size| BYTES_IN_MEMORY.try_acquire_many(size).map_err(|_| Answer::Unavailable);
    let (mut bytes, mut room) = (Vec::new(), reserve(0)?);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Answer::Malformed("the body broke off".to_owned()))?;
        let size = u32::try_from(chunk.len()).ok().filter(|_| bytes.len() + chunk.len() <= LARGEST_BODY);
        room.merge(reserve(size.ok_or(Answer::TooLarge)?)?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, room))
}

fn is_signed(secret: &SecretString, body: &[u8], signature: &str) -> bool {
    verify_signature(signature, secret.expose_secret(), body).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_published_example_is_signed() {
        let secret = "It's a Secret to Everybody".into();
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(is_signed(&secret, b"Hello, World!", signature));
        assert!(!is_signed(&secret, b"Hello, World?", signature));
        assert!(!is_signed(&secret, b"Hello, World!", &signature[..21]));
        assert!(!is_signed(&secret, b"Hello, World!", "sha256="));
    }
}
