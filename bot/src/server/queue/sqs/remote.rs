//! The calls to SQS.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::{Message, MessageAttributeValue, MessageSystemAttributeName, QueueAttributeName};
use serde::Deserialize;

use super::note::Note;
use crate::server::queue::Depth;

pub(super) const NOTE_ATTRIBUTE: &str = "retry";
/// SQS hides a message for at most twelve hours from its receipt.
pub(super) const LONGEST_HIDDEN: Duration = Duration::from_hours(12);
const SHORTEST_VISIBILITY: Duration = Duration::from_secs(3);

pub(super) struct Remote {
    client: Client,
    url: String,
    dead_letters: Option<String>,
    /// How long a dead node's job stays hidden.
    pub visibility: Duration,
    has_refused_to_send: AtomicBool,
}

pub(super) struct Outgoing<'a> {
    pub body: &'a str,
    pub group: &'a str,
    /// SQS drops another message with the same one for five minutes.
    pub id: &'a str,
    pub note: Option<Note>,
}

impl Remote {
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        let client = client(url).await;
        let attributes = attributes(&client, url).await.with_context(|| format!("cannot use the queue {url}"))?;
        let seconds = attributes.get(&QueueAttributeName::VisibilityTimeout).and_then(|text| text.parse().ok());
        let visibility = Duration::from_secs(seconds.unwrap_or(30)).max(SHORTEST_VISIBILITY);
        let dead_letters =
            attributes.get(&QueueAttributeName::RedrivePolicy).and_then(|text| redrive_target(url, text));
        Ok(Self { client, url: url.to_owned(), dead_letters, visibility, has_refused_to_send: AtomicBool::new(false) })
    }

    pub fn has_dead_letter_queue(&self) -> bool {
        self.dead_letters.is_some()
    }

    /// Whether the last send failed.
    pub fn has_refused_to_send(&self) -> bool {
        self.has_refused_to_send.load(Ordering::Relaxed)
    }

    pub async fn send(&self, message: Outgoing<'_>) -> anyhow::Result<()> {
        let note = message.note.as_ref().map(Note::encode).transpose()?;
        let mut failure = SetOnDrop { flag: &self.has_refused_to_send, to: true };
        self.send_to(&self.url, &message, note.map(|note| (NOTE_ATTRIBUTE, note))).await?;
        failure.to = false;
        Ok(())
    }

    /// With no dead-letter queue, nothing is kept.
    pub async fn set_aside(&self, message: Outgoing<'_>, reason: &str) -> anyhow::Result<()> {
        let Some(url) = &self.dead_letters else { return Ok(()) };
        self.send_to(url, &message, Some(("reason", reason.escape_default().take(2000).collect()))).await
    }

    async fn send_to(
        &self,
        url: &str,
        message: &Outgoing<'_>,
        attribute: Option<(&str, String)>,
    ) -> anyhow::Result<()> {
        let mut request = self.client.send_message().queue_url(url).message_body(message.body);
        if let Some((name, text)) = attribute {
            let value = MessageAttributeValue::builder().data_type("String").string_value(text).build()?;
            request = request.message_attributes(name, value);
        }
        let request = request.message_group_id(message.group).message_deduplication_id(message.id);
        request.send().await.map(drop).map_err(explained)
    }

    /// One message at most: a batch could hold two of a group.
    pub async fn receive(&self, wait: Duration) -> anyhow::Result<Option<Message>> {
        let request = self
            .client
            .receive_message()
            .queue_url(&self.url)
            .max_number_of_messages(1)
            .wait_time_seconds(whole_seconds(wait))
            .visibility_timeout(whole_seconds(self.visibility))
            .message_attribute_names(NOTE_ATTRIBUTE)
            .message_system_attribute_names(MessageSystemAttributeName::All);
        Ok(request.send().await.map_err(explained)?.messages.into_iter().flatten().next())
    }

    pub async fn hide(&self, handle: &str, time: Duration) -> anyhow::Result<()> {
        let request = self.client.change_message_visibility().queue_url(&self.url).receipt_handle(handle);
        request.visibility_timeout(whole_seconds(time)).send().await.map(drop).map_err(explained)
    }

    pub async fn delete(&self, handle: &str) -> anyhow::Result<()> {
        let request = self.client.delete_message().queue_url(&self.url).receipt_handle(handle);
        request.send().await.map(drop).map_err(explained)
    }

    pub async fn depth(&self) -> anyhow::Result<Depth> {
        let Self { client, url, dead_letters, .. } = self;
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

/// A send that hangs is dropped when its webhook runs out of time, and has failed as well.
struct SetOnDrop<'a> {
    flag: &'a AtomicBool,
    to: bool,
}

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.flag.store(self.to, Ordering::Relaxed);
    }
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
    fn the_region_comes_from_the_url() {
        assert_eq!(region_in("https://sqs.eu-west-1.amazonaws.com/123456789012/jobs.fifo"), Some("eu-west-1"));
        assert_eq!(region_in("http://127.0.0.1:4566/000000000000/jobs.fifo"), None);
    }
}
