//! A queue that any number of nodes share: SQS, in FIFO mode.
//!
//! SQS cannot be asked for one lane. Idle plan workers receive everything, and pass on what is not theirs. Nothing
//! is handed back unworked, so the receive count is the number of attempts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::{Message, MessageAttributeValue, MessageSystemAttributeName, QueueAttributeName};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

use super::{Claim, Depth, Queue, QueuedJob, Receipt, Settlement, Task};
use crate::event::Lane;

/// A repository's pull requests share this many groups in each lane, which bounds how many workers it can take
/// from other repositories. GitHub's limit on new content would not let it use many more.
const GROUPS_PER_REPOSITORY: u64 = 8;
const LONG_POLL_SECONDS: i32 = 10;
const SHORTEST_VISIBILITY: Duration = Duration::from_secs(3);
/// SQS hides a message for at most twelve hours from its receipt.
const LONGEST_HIDDEN: Duration = Duration::from_hours(12);

pub struct SqsQueue {
    remote: Arc<Remote>,
    passed_on: HashMap<Lane, (mpsc::UnboundedSender<Claim>, Mutex<mpsc::UnboundedReceiver<Claim>>)>,
}

struct Remote {
    client: Client,
    url: String,
    dead_letters: Option<String>,
    /// How long a dead node's job stays hidden.
    visibility: Duration,
}

impl SqsQueue {
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        ensure!(url.ends_with(".fifo"), "`queue_url` must be the URL of a FIFO queue, and so end in .fifo");
        let client = client(url).await;
        let attributes = attributes(&client, url).await.with_context(|| format!("cannot use the queue {url}"))?;
        let seconds = attributes.get(&QueueAttributeName::VisibilityTimeout).and_then(|text| text.parse().ok());
        let visibility = Duration::from_secs(seconds.unwrap_or(30)).max(SHORTEST_VISIBILITY);
        let dead_letters =
            attributes.get(&QueueAttributeName::RedrivePolicy).and_then(|text| redrive_target(url, text));
        let channel = |lane| {
            let (sender, receiver) = mpsc::unbounded_channel();
            (lane, (sender, Mutex::new(receiver)))
        };
        Ok(Self {
            remote: Arc::new(Remote { client, url: url.to_owned(), dead_letters, visibility }),
            passed_on: [Lane::Reply, Lane::Apply].map(channel).into(),
        })
    }

    pub fn has_dead_letter_queue(&self) -> bool {
        self.remote.dead_letters.is_some()
    }

    /// One message at most: a batch could hold two of a group.
    async fn receive(&self) -> anyhow::Result<Option<Claim>> {
        let Remote { client, url, visibility, .. } = &*self.remote;
        let request = client
            .receive_message()
            .queue_url(url)
            .max_number_of_messages(1)
            .wait_time_seconds(LONG_POLL_SECONDS)
            .visibility_timeout(whole_seconds(*visibility))
            .message_system_attribute_names(MessageSystemAttributeName::All);
        let messages = request.send().await.map_err(explained)?.messages;
        Ok(messages.into_iter().flatten().next().map(|message| self.claim(message)))
    }

    fn claim(&self, message: Message) -> Claim {
        let attribute = |name| message.attributes.as_ref()?.get(&name).cloned();
        let attempt = attribute(MessageSystemAttributeName::ApproximateReceiveCount).and_then(|text| text.parse().ok());
        let body = message.body().unwrap_or_default().to_owned();
        let handle = message.receipt_handle().unwrap_or_default().to_owned();
        let settling = CancellationToken::new();
        let keeper = keep_hidden(Arc::clone(&self.remote), handle.clone(), settling.clone());
        let held = Held {
            remote: Arc::clone(&self.remote),
            id: message.message_id().unwrap_or_default().to_owned(),
            group: attribute(MessageSystemAttributeName::MessageGroupId).unwrap_or_else(|| "unknown".to_owned()),
            body: body.clone(),
            handle,
            settling,
            keeper: Mutex::new(Some(tokio::spawn(keeper))),
        };
        Claim { body, attempt: attempt.unwrap_or(1), receipt: Box::new(held) }
    }
}

#[async_trait]
impl Queue for SqsQueue {
    /// SQS drops the same task of the same delivery for five minutes, so every node may send a timer's jobs.
    async fn push(&self, job: &QueuedJob) -> anyhow::Result<()> {
        let body = job.encode()?;
        let request = self.remote.client.send_message().queue_url(&self.remote.url);
        let request = request.message_group_id(group_id(&job.task)).message_deduplication_id(hashed(&body));
        request.message_body(body).send().await.map(drop).map_err(explained)
    }

    async fn take(&self, lane: Lane) -> anyhow::Result<Claim> {
        if let Some((_, waiting)) = self.passed_on.get(&lane) {
            return waiting.lock().await.recv().await.context("the queue is closed");
        }
        loop {
            let Some(claim) = self.receive().await? else { continue };
            // What waits here is bounded, because SQS hands out one message of a group at a time.
            match QueuedJob::decode(&claim.body).ok().and_then(|job| self.passed_on.get(&job.task.lane())) {
                Some((other_lane, _)) => {
                    // With no worker left there, the claim is dropped and the message comes back.
                    let _ = other_lane.send(claim);
                }
                None => return Ok(claim),
            }
        }
    }

    async fn depth(&self) -> anyhow::Result<Depth> {
        let Remote { client, url, dead_letters, .. } = &*self.remote;
        let count = async |url: &str| {
            let attributes = attributes(client, url).await?;
            let names = [
                QueueAttributeName::ApproximateNumberOfMessages,
                QueueAttributeName::ApproximateNumberOfMessagesNotVisible,
            ];
            anyhow::Ok(names.iter().filter_map(|name| attributes.get(name)?.parse::<i64>().ok()).sum())
        };
        let given_up = match dead_letters {
            // Trouble with that queue is no reason to refuse webhooks.
            Some(url) => count(url).await.unwrap_or_default(),
            None => 0,
        };
        Ok(Depth { unfinished: count(url).await?, given_up })
    }
}

/// A received message. It stays hidden from other nodes until this is settled or dropped.
struct Held {
    remote: Arc<Remote>,
    id: String,
    group: String,
    body: String,
    handle: String,
    settling: CancellationToken,
    keeper: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

#[async_trait]
impl Receipt for Held {
    async fn settle(&self, how: &Settlement) -> anyhow::Result<()> {
        // An extension still under way would undo the delay that is set below.
        self.settling.cancel();
        if let Some(keeper) = self.keeper.lock().await.take() {
            keeper.await?;
        }
        let Remote { client, url, dead_letters, .. } = &*self.remote;
        match (how, dead_letters) {
            (Settlement::Retry { after }, _) => return self.remote.hide(&self.handle, *after).await,
            (Settlement::Release, _) => return self.remote.hide(&self.handle, Duration::ZERO).await,
            (Settlement::GiveUp { reason }, Some(dead_letters)) => {
                let reason: String = reason.escape_default().take(2000).collect();
                let reason = MessageAttributeValue::builder().data_type("String").string_value(reason).build()?;
                let request = client.send_message().queue_url(dead_letters).message_attributes("reason", reason);
                let request = request.message_group_id(&self.group).message_deduplication_id(&self.id);
                request.message_body(&self.body).send().await.map_err(explained)?;
            }
            (Settlement::Done | Settlement::GiveUp { .. }, _) => {}
        }
        client.delete_message().queue_url(url).receipt_handle(&self.handle).send().await.map(drop).map_err(explained)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.settling.cancel();
    }
}

impl Remote {
    async fn hide(&self, handle: &str, time: Duration) -> anyhow::Result<()> {
        let request = self.client.change_message_visibility().queue_url(&self.url).receipt_handle(handle);
        request.visibility_timeout(whole_seconds(time)).send().await.map(drop).map_err(explained)
    }
}

/// If this fails, another node gets the job too. The state's lock keeps the two apart.
async fn keep_hidden(remote: Arc<Remote>, handle: String, settling: CancellationToken) {
    let received = tokio::time::Instant::now();
    while settling.run_until_cancelled(tokio::time::sleep(remote.visibility / 3)).await.is_some() {
        let Some(time) = extension(remote.visibility, received.elapsed()) else {
            return tracing::warn!("a job has run for SQS's limit of twelve hours, and will be handed out again");
        };
        if let Err(error) = remote.hide(&handle, time).await {
            tracing::warn!("cannot keep a running job from other nodes: {error:#}");
        }
    }
}

fn extension(visibility: Duration, held_for: Duration) -> Option<Duration> {
    let left = LONGEST_HIDDEN.checked_sub(held_for + Duration::from_mins(1))?;
    Some(visibility.min(left))
}

/// Hashed, because SQS takes at most 128 ASCII characters.
fn group_id(task: &Task) -> String {
    match (task.lane(), task.pull()) {
        (Lane::Apply, _) | (_, None) => hashed(&task.group()),
        (lane, Some(pull)) => {
            let repo = task.repo().as_str().to_ascii_lowercase();
            hashed(&format!("{repo}/{}/{}", lane.name(), pull.0 % GROUPS_PER_REPOSITORY))
        }
    }
}

fn hashed(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn whole_seconds(time: Duration) -> i32 {
    i32::try_from(time.min(LONGEST_HIDDEN).as_secs()).unwrap_or(i32::MAX)
}

async fn client(url: &str) -> Client {
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(30)).build();
    let region = region_in(url).map(str::to_owned).or_else(|| std::env::var("AWS_REGION").ok());
    let region = Region::new(region.unwrap_or_else(|| "us-east-1".to_owned()));
    Client::new(&aws_config::defaults(BehaviorVersion::latest()).region(region).timeout_config(timeouts).load().await)
}

fn region_in(url: &str) -> Option<&str> {
    Some(url.strip_prefix("https://sqs.")?.split_once(".amazonaws.")?.0)
}

async fn attributes(client: &Client, url: &str) -> anyhow::Result<HashMap<QueueAttributeName, String>> {
    let request = client.get_queue_attributes().queue_url(url).attribute_names(QueueAttributeName::All);
    Ok(request.send().await.map_err(explained)?.attributes.unwrap_or_default())
}

/// A dead-letter queue is in its source's account and region, so only the name differs.
fn redrive_target(url: &str, policy: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Redrive {
        dead_letter_target_arn: String,
    }
    let arn = serde_json::from_str::<Redrive>(policy).ok()?.dead_letter_target_arn;
    Some(format!("{}/{}", url.rsplit_once('/')?.0, arn.rsplit_once(':')?.1))
}

fn explained(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> anyhow::Error {
    match error.code() {
        Some(code) => anyhow!("SQS answered {code}: {}", error.message().unwrap_or_default()),
        None => anyhow!("cannot reach SQS: {}", anyhow::Error::from(error).root_cause()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_extension_reaches_past_twelve_hours() {
        let (hours, minutes) = (Duration::from_hours, Duration::from_mins);
        assert_eq!(extension(minutes(5), hours(11)), Some(minutes(5)));
        assert_eq!(extension(minutes(5), hours(12) - minutes(3)), Some(minutes(2)));
        assert_eq!(extension(minutes(5), hours(12)), None);
    }

    #[test]
    fn the_region_comes_from_the_url() {
        assert_eq!(region_in("https://sqs.eu-west-1.amazonaws.com/123456789012/jobs.fifo"), Some("eu-west-1"));
        assert_eq!(region_in("http://127.0.0.1:4566/000000000000/jobs.fifo"), None);
    }
}
