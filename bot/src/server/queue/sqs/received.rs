//! A message from when it is received until it is settled or given back.
//!
//! A hidden message holds up its group, and a FIFO queue delays no single message. So a job that waits for its retry is
//! sent to a group of its own, hidden there for the pause, and then sent back. No step reads a clock. Each sends before
//! it deletes, so a crash may repeat a job and never loses one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::note::{Note, Pause};
use super::remote::{LONGEST_HIDDEN, NOTE_ATTRIBUTE, Outgoing, Remote};
use crate::server::queue::{Receipt, Settlement};

/// So often a busy node can give a message back in its place. SQS counts each receive, and takes too many for failure,
/// so after that it is sent afresh. Any further receive stands for an attempt whose node died.
const FREE_RECEIVES: u32 = 3;

/// It stays hidden from other nodes until it is settled or dropped.
pub(super) struct Received {
    remote: Arc<Remote>,
    id: String,
    group: String,
    body: String,
    handle: String,
    receives: u32,
    note: Note,
    settling: CancellationToken,
    keeper: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

impl Received {
    pub fn new(remote: Arc<Remote>, message: Message) -> Self {
        let attribute = |name| message.attributes.as_ref()?.get(&name).cloned();
        let receives =
            attribute(MessageSystemAttributeName::ApproximateReceiveCount).and_then(|text| text.parse().ok());
        let note = message.message_attributes().and_then(|all| Note::decode(all.get(NOTE_ATTRIBUTE)?.string_value()?));
        let handle = message.receipt_handle().unwrap_or_default().to_owned();
        let settling = CancellationToken::new();
        let keeper = keep_hidden(Arc::clone(&remote), handle.clone(), settling.clone());
        Self {
            remote,
            id: message.message_id().unwrap_or_default().to_owned(),
            group: attribute(MessageSystemAttributeName::MessageGroupId).unwrap_or_else(|| "unknown".to_owned()),
            body: message.body().unwrap_or_default().to_owned(),
            handle,
            receives: receives.unwrap_or(1),
            note: note.unwrap_or_else(|| Note::new(0, None)),
            settling,
            keeper: Mutex::new(Some(tokio::spawn(keeper))),
        }
    }

    pub fn body(&self) -> &str {
        &self.body
    }

    /// From one.
    pub fn attempt(&self) -> u32 {
        self.note.attempts.saturating_add(1 + self.receives.saturating_sub(FREE_RECEIVES))
    }

    /// Takes a message that waits for its retry through its next step.
    pub async fn unless_paused(self) -> anyhow::Result<Option<Self>> {
        match &self.note.pause {
            None => return Ok(Some(self)),
            Some(pause) if self.receives == 1 => self.hide(Duration::from_secs(pause.seconds)).await?,
            Some(pause) => self.move_to(&pause.group, Note::new(self.note.attempts, None)).await?,
        }
        Ok(None)
    }

    pub fn can_go_back_in_place(&self) -> bool {
        self.receives < FREE_RECEIVES
    }

    /// For one that was not begun, and so has spent no attempt.
    pub async fn give_back(&self) -> anyhow::Result<()> {
        if self.can_go_back_in_place() {
            return self.hide(Duration::ZERO).await;
        }
        self.move_to(&self.group, Note::new(self.attempt() - 1, None)).await
    }

    pub async fn delete(&self) -> anyhow::Result<()> {
        self.stop_keeping().await?;
        self.remote.delete(&self.handle).await
    }

    /// The copy is known by this message's ID, so SQS drops a second one if the delete fails and this is done again.
    async fn move_to(&self, group: &str, note: Note) -> anyhow::Result<()> {
        self.remote.send(Outgoing { body: &self.body, group, id: &self.id, note: Some(note) }).await?;
        self.delete().await
    }

    async fn hide(&self, time: Duration) -> anyhow::Result<()> {
        self.stop_keeping().await?;
        self.remote.hide(&self.handle, time).await
    }

    /// An extension still under way would undo what is done next.
    async fn stop_keeping(&self) -> anyhow::Result<()> {
        self.settling.cancel();
        if let Some(keeper) = self.keeper.lock().await.take() {
            keeper.await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Receipt for Received {
    async fn settle(&self, how: &Settlement) -> anyhow::Result<()> {
        match how {
            Settlement::Done => self.delete().await,
            Settlement::Release => self.give_back().await,
            Settlement::Retry { after } => {
                let pause = Pause { seconds: after.as_secs(), group: self.group.clone() };
                self.move_to(&self.id, Note::new(self.attempt(), Some(pause))).await
            }
            Settlement::GiveUp { reason } => {
                let message = Outgoing { body: &self.body, group: &self.group, id: &self.id, note: None };
                self.remote.set_aside(message, reason).await?;
                self.delete().await
            }
        }
    }

    fn lapses(&self) -> bool {
        true
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        self.settling.cancel();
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
}
