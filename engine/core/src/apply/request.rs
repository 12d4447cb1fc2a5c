//! Sees one request through to its end. The intent is durable before anything is sent.
//!
//! A run can die between sending a create and hearing its answer. The journal then has the client token, so the next
//! run sends the same request again, and AWS answers with the first one instead of making a second object.

use std::time::Duration;

use carina_schema::{Attributes, ResourceType};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Delay;
use super::retry::{Reached, Retries};
use crate::cloud::Cloud;
use crate::provider::{Body, ClientToken, CloudError, ErrorKind, Identifier, Progress, Request};
use crate::retry::Backoff;
use crate::state::journal::Entry;
use crate::state::writer::StateWriter;
use crate::state::{Intent, Purpose};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) struct RequestRunner<'a> {
    pub writer: &'a StateWriter,
    pub cloud: &'a Cloud,
    pub ty: &'a ResourceType,
    pub stop: &'a Stop,
    /// For the create or update of an object.
    pub body: Option<&'a Body>,
}

/// The two stages of an interruption.
pub(crate) struct Stop {
    /// Nothing new starts.
    pub starting: CancellationToken,
    /// What is running is left to the next apply.
    pub waiting: CancellationToken,
}

pub(super) enum RequestOutcome {
    Succeeded(Option<Identifier>),
    /// The identifier is of an object that the request may have made.
    Failed(Option<Identifier>, CloudError),
    /// AWS did not take the request, so it has changed nothing.
    Refused(CloudError),
    /// The intent must stay open.
    Unsettled(UnknownOutcome),
    NotSent,
}

pub(super) enum UnknownOutcome {
    Abandoned,
    TimedOut,
    NoAnswer(CloudError),
}

impl std::fmt::Display for UnknownOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Abandoned => f.write_str("it was still running when this run stopped"),
            Self::TimedOut => f.write_str("it is still running, past its handler's time limit"),
            Self::NoAnswer(error) => write!(f, "AWS did not say how it ended ({error})"),
        }
    }
}

impl RequestRunner<'_> {
    /// The caller closes the token, together with the row that results. `tell` hears of each new cause of delay.
    pub async fn deliver(
        &self,
        intent: Intent,
        request: &Request,
        mut retries: Retries<'_>,
        tell: impl Fn(Delay),
    ) -> (ClientToken, RequestOutcome) {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(15), usize::MAX);
        let (mut was_taken, mut told) = (false, None);
        loop {
            let token = ClientToken(uuid::Uuid::new_v4().to_string());
            let opened = Intent { opened: jiff::Timestamp::now(), ..intent.clone() };
            self.writer.record([Entry::Opened { token: token.clone(), intent: opened }]);
            if self.writer.flush().await.is_err() || self.writer.trouble().await.is_some() {
                return (token, RequestOutcome::NotSent);
            }
            let running = (intent.purpose == Purpose::Delete && told.is_none()).then(|| retries.activity.deleting());
            let end = self.send(intent.purpose, request, &token).await;
            drop(running);
            let end = self.apart_from(request.attributes(), end);
            let delay = self.delay(intent.purpose, &end, &mut retries).await;
            let end = match end {
                RequestOutcome::Refused(error) if was_taken => RequestOutcome::Failed(None, error),
                end => end,
            };
            was_taken = !matches!(end, RequestOutcome::Refused(_));
            let Some(delay) = delay else { return (token, end) };
            if told.replace(delay) != Some(delay) {
                tell(delay);
            }
            if self.stop.starting.run_until_cancelled(backoff.wait()).await.is_none() {
                return (token, end);
            }
            // A failed request is over, and its token would only give the same failure.
            self.writer.record([Entry::Closed { token }]);
        }
    }

    pub async fn send(&self, purpose: Purpose, request: &Request, token: &ClientToken) -> RequestOutcome {
        let submitting = self.cloud.submit(self.ty, request, self.body, token, self.writer.lease());
        match self.stop.waiting.run_until_cancelled(submitting).await {
            None => RequestOutcome::Unsettled(UnknownOutcome::Abandoned),
            Some(Ok(progress)) => self.follow(purpose, progress, token).await,
            Some(Err(refusal)) if refusal.in_doubt || refusal.error.kind == ErrorKind::TokenConflict => {
                RequestOutcome::Unsettled(UnknownOutcome::NoAnswer(refusal.error))
            }
            Some(Err(refusal)) if refusal.error.kind == ErrorKind::LockLost => RequestOutcome::NotSent,
            Some(Err(refusal)) => RequestOutcome::Refused(refusal.error),
        }
    }

    pub async fn follow(&self, purpose: Purpose, progress: Progress, token: &ClientToken) -> RequestOutcome {
        let following = self.poll_to_end(purpose, progress, token);
        self.stop
            .waiting
            .run_until_cancelled(following)
            .await
            .unwrap_or(RequestOutcome::Unsettled(UnknownOutcome::Abandoned))
    }

    async fn poll_to_end(&self, purpose: Purpose, mut progress: Progress, token: &ClientToken) -> RequestOutcome {
        let started = Instant::now();
        let (mut recorded, mut known) = (None, None);
        for polls in 0u32.. {
            let (handle, retry_after) = match progress {
                Progress::Succeeded { identifier } => return RequestOutcome::Succeeded(identifier.or(known)),
                Progress::Failed { identifier, error } => return RequestOutcome::Failed(identifier.or(known), error),
                Progress::Running { handle, identifier, retry_after } => {
                    known = identifier.or(known);
                    (handle, retry_after)
                }
            };
            let now = Some((handle.clone(), known.clone()));
            if recorded != now {
                self.writer.record([Entry::Accepted {
                    token: token.clone(),
                    handle: handle.clone(),
                    identifier: known.clone(),
                }]);
                recorded = now;
            }
            if started.elapsed() > self.patience(purpose) {
                break;
            }
            sleep(pause(retry_after, polls, started.elapsed())).await;
            progress = match self.cloud.poll(self.ty, &handle, self.writer.lease()).await {
                Ok(progress) => progress,
                Err(error) => return RequestOutcome::Unsettled(UnknownOutcome::NoAnswer(error)),
            };
        }
        RequestOutcome::Unsettled(UnknownOutcome::TimedOut)
    }

    /// Waits until no request is running on the object. A listing has no client tokens, so it cannot show
    /// which request is ours, and how one ends says nothing about the intent.
    pub async fn wait_until_idle(
        &self,
        purpose: Purpose,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<(), UnknownOutcome> {
        let waiting = async {
            let started = Instant::now();
            while self.cloud.is_busy(self.ty, identifier, known).await.map_err(UnknownOutcome::NoAnswer)? {
                if started.elapsed() > self.patience(purpose) {
                    return Err(UnknownOutcome::TimedOut);
                }
                sleep(pause(None, 0, started.elapsed())).await;
            }
            Ok(())
        };
        self.stop.waiting.run_until_cancelled(waiting).await.unwrap_or(Err(UnknownOutcome::Abandoned))
    }

    fn patience(&self, purpose: Purpose) -> Duration {
        let handlers = &self.ty.handlers;
        let handler = match purpose {
            Purpose::Create => &handlers.create,
            Purpose::Update => handlers.update.as_ref().unwrap_or(&handlers.create),
            Purpose::Delete => &handlers.delete,
        };
        handler.timeout + LONGEST_PAUSE
    }

    /// A group that is called `duplicate-finder` must not make its failure read as that of a duplicate.
    pub fn apart_from(&self, sent: &Attributes, mut end: RequestOutcome) -> RequestOutcome {
        if let RequestOutcome::Failed(_, error) | RequestOutcome::Refused(error) = &mut end {
            error.kind = self.cloud.kind_apart_from(error, sent);
        }
        end
    }

    async fn delay(&self, purpose: Purpose, end: &RequestOutcome, retries: &mut Retries<'_>) -> Option<Delay> {
        let (identifier, error, reached) = match end {
            RequestOutcome::Failed(identifier, error) => (identifier.as_ref(), error, Reached::Service),
            RequestOutcome::Refused(error) => (None, error, Reached::Door),
            _ => return None,
        };
        let delay = retries.delay(self.ty, purpose, error.kind, reached)?;
        let (Purpose::Create, Some(identifier)) = (purpose, identifier) else { return Some(delay) };
        // A create that has left an object is recorded, and not repeated.
        let mut backoff = Backoff::for_new_object();
        while let Some(Ok(None)) = self.read(identifier, &Attributes::new()).await {
            if !self.stop.starting.run_until_cancelled(backoff.wait()).await? {
                return Some(delay);
            }
        }
        None
    }

    /// `None` if the run stopped first.
    pub async fn read(
        &self,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Option<Result<Option<Attributes>, CloudError>> {
        self.stop.waiting.run_until_cancelled(self.cloud.read(self.ty, identifier, known)).await
    }
}

/// AWS's own advice is followed. Without any, a request is polled about ten times for each doubling of its age.
fn pause(retry_after: Option<Duration>, polls: u32, elapsed: Duration) -> Duration {
    let by_age = (elapsed / 10).min(Duration::from_secs(10));
    match retry_after {
        Some(advice) if polls == 0 => advice.min(LONGEST_PAUSE),
        Some(advice) if !advice.is_zero() => advice.clamp(Duration::from_millis(10), LONGEST_PAUSE),
        Some(_) => by_age.max(Duration::from_millis(10)),
        None => by_age.max(Duration::from_millis(500)).mul_f64(0.8 + fastrand::f64() * 0.4),
    }
}
