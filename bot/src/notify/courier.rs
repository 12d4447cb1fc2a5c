//! Decides what is sent next, and when it is tried again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use carina_core::backend::StateLocation;
use carina_core::retry::Backoff;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::attempt::{Parcel, Tried, is_too_old};
use super::receivers::{Format, Receiver, Receivers};
use super::request::Answer;
use crate::forge::RepoName;
use crate::network::Network;
use crate::records::{Delivery, Listing, Notification, RecordError, RecordStore, Topic};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// Slack takes one message a second, and a receiver that is failing gets no more.
const PACE: Duration = Duration::from_secs(1);

const SENT: &str = "sent";
const FAILED: &str = "failed";
const GIVEN_UP: &str = "given_up";

/// The default has no receiver, and touches no record.
#[derive(Default)]
pub struct Courier {
    routes: Vec<Arc<Route>>,
    tasks: Mutex<JoinSet<()>>,
    stopping: CancellationToken,
    counts: Counts,
}

#[derive(Clone, Default)]
struct Counts {
    attempts: Family<[(&'static str, &'static str); 1], Counter>,
    waiting: Gauge,
}

/// The way to one receiver.
struct Route {
    receiver: Receiver,
    /// Oldest first. Only the route's own task takes any out, so a position stays good while it sends.
    waiting: watch::Sender<Vec<Waiting>>,
    counts: Counts,
}

struct Waiting {
    parcel: Parcel,
    due: Instant,
    failures: usize,
}

enum Next {
    Done,
    LookAgain,
    Retry,
}

impl Courier {
    pub fn start(receivers: Receivers, network: &Network) -> Self {
        let mut courier = Self::default();
        for receiver in receivers.0 {
            let route = Arc::new(Route { receiver, waiting: watch::Sender::default(), counts: courier.counts.clone() });
            courier.tasks.get_mut().spawn(Arc::clone(&route).run(network.clone(), courier.stopping.clone()));
            courier.routes.push(route);
        }
        courier
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("notifications", "Attempts at sending a notification", self.counts.attempts.clone());
        registry.register(
            "notifications_waiting",
            "Notifications that this node has to send",
            self.counts.waiting.clone(),
        );
        self.counts.of(GIVEN_UP).inc_by(0);
    }

    pub fn wants(&self, repo: &RepoName, topic: Topic) -> bool {
        self.routes.iter().any(|route| route.receiver.wants(repo, topic))
    }

    pub fn wants_any(&self, repo: &RepoName) -> bool {
        Topic::ALL.into_iter().any(|topic| self.wants(repo, topic))
    }

    /// Returns once it would survive a crash. Doing so again for the same notification sends nothing more.
    pub async fn keep(
        &self,
        store: &RecordStore,
        location: &StateLocation,
        notification: &Notification,
    ) -> Result<(), RecordError> {
        let Notification { repo, topic, .. } = notification;
        for route in self.routes.iter().filter(|route| route.receiver.wants(repo, *topic)) {
            let (notification, receiver) = (notification.clone(), route.receiver.id.clone());
            let delivery = Delivery { notification, location: location.clone(), receiver, claim: None };
            store.update_delivery(repo, &delivery, |kept| kept.or_else(|| Some(delivery.clone()))).await?;
        }
        Ok(())
    }

    /// Takes on all that waits in `store`, whichever process kept it, and returns without sending any.
    pub async fn pick_up(&self, store: &RecordStore, repo: &RepoName) -> Result<(), RecordError> {
        if !self.wants_any(repo) {
            return Ok(());
        }
        let Listing { records: mut deliveries, damaged } = store.deliveries(repo).await?;
        damaged.iter().for_each(|damage| tracing::warn!("{damage}"));
        deliveries.sort_by_key(|delivery| delivery.notification.at);
        for delivery in deliveries {
            let is_its = |route: &&Arc<Route>| {
                route.receiver.id == delivery.receiver && route.receiver.wants(repo, delivery.notification.topic)
            };
            match self.routes.iter().find(is_its) {
                Some(route) => route.add(Parcel::new(store.clone(), repo.clone(), delivery)),
                // Until then it is left for a node with other settings.
                None if is_too_old(&delivery) => {
                    tracing::warn!("a notification is dropped, since the settings no longer have its receiver");
                    store.update_delivery(repo, &delivery, |_| None).await?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Goes on sending for at most `patience`, and then ends the attempts that are under way. Gives how many it has not
    /// delivered since it started. Those that were not given up stay among the records.
    pub async fn finish(&self, patience: Duration) -> u64 {
        let all_sent = async {
            for route in &self.routes {
                drop(route.waiting.subscribe().wait_for(Vec::is_empty).await);
            }
        };
        let _ = timeout(patience, all_sent).await;
        self.stopping.cancel();
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        while tasks.join_next().await.is_some() {}
        self.counts.waiting.get().unsigned_abs() + self.counts.of(GIVEN_UP).get()
    }
}

impl Counts {
    fn of(&self, outcome: &'static str) -> Counter {
        self.attempts.get_or_create(&[("outcome", outcome)]).clone()
    }
}

impl Route {
    fn add(&self, parcel: Parcel) {
        self.waiting.send_if_modified(|all| {
            let is_new = all.iter().all(|one| one.parcel.delivery.notification.id != parcel.delivery.notification.id);
            if is_new {
                all.push(Waiting { parcel, due: Instant::now(), failures: 0 });
                self.counts.waiting.inc();
            }
            is_new
        });
    }

    /// An attempt is never cut short, since its notification would be sent twice.
    async fn run(self: Arc<Self>, network: Network, stopping: CancellationToken) {
        while let Some((position, mut parcel)) = stopping.run_until_cancelled(self.next_due()).await {
            let (next, rest) = self.attempt(&network, &mut parcel).await;
            self.waiting.send_modify(|all| match next {
                Next::Done => {
                    all.remove(position);
                    self.counts.waiting.dec();
                }
                Next::LookAgain => all[position] = Waiting { parcel, due: Instant::now() + PACE, ..all[position] },
                Next::Retry => {
                    let failures = all[position].failures;
                    let pause = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE, usize::MAX).nth(failures);
                    let due = Instant::now() + pause.unwrap_or(LONGEST_PAUSE);
                    all[position] = Waiting { parcel, due, failures: failures + 1 };
                }
            });
            stopping.run_until_cancelled(sleep(rest)).await;
        }
    }

    /// A stack's notifications keep their order, and one that keeps failing holds up no other stack's.
    async fn next_due(&self) -> (usize, Parcel) {
        let mut changes = self.waiting.subscribe();
        loop {
            let first = {
                let (all, mut stacks) = (changes.borrow_and_update(), BTreeSet::new());
                let heads = all.iter().enumerate().filter(|(_, one)| stacks.insert(&one.parcel.delivery.location));
                heads.min_by_key(|(_, one)| one.due).map(|(position, one)| (position, one.parcel.clone(), one.due))
            };
            let Some((position, parcel, due)) = first else {
                let _ = changes.changed().await;
                continue;
            };
            tokio::select! {
                () = sleep_until(due) => return (position, parcel),
                _ = changes.changed() => {}
            }
        }
    }

    /// Also gives for how long the receiver is to be left alone.
    async fn attempt(&self, network: &Network, parcel: &mut Parcel) -> (Next, Duration) {
        let (receiver, repo) = (&self.receiver.name, parcel.repo.to_string());
        let Notification { id, path: stack, .. } = parcel.delivery.notification.clone();
        let (answer, claim) = match parcel.try_to_send(network, &self.receiver).await {
            Ok(Tried::Over) => return (Next::Done, Duration::ZERO),
            Ok(Tried::Claimed) => return (Next::LookAgain, Duration::ZERO),
            Ok(Tried::Answered { answer, claim }) => (answer, claim),
            Err(error) => {
                tracing::warn!(receiver, repo, %stack, %id, "a notification waits for its records: {error:#}");
                self.counts.of(FAILED).inc();
                return (if is_too_old(&parcel.delivery) { Next::Done } else { Next::Retry }, Duration::ZERO);
            }
        };
        let (outcome, next, rest) = match answer {
            Answer::Taken => {
                tracing::info!(receiver, repo, %stack, %id, "sent a notification");
                (SENT, Next::Done, if self.receiver.format == Format::Slack { PACE } else { Duration::ZERO })
            }
            Answer::Refused { reason } => {
                tracing::error!(receiver, repo, %stack, %id, "a notification is given up: {reason}");
                (GIVEN_UP, Next::Done, PACE)
            }
            Answer::Failed { reason, wait } => {
                tracing::warn!(receiver, repo, %stack, %id, "a notification will be sent again: {reason}");
                (FAILED, Next::Retry, wait.max(PACE))
            }
        };
        self.counts.of(outcome).inc();
        match parcel.record(claim).await {
            Ok(()) => (next, rest),
            Err(error) => {
                tracing::warn!(receiver, repo, %stack, %id, "cannot record how a notification fared: {error:#}");
                (Next::Retry, rest)
            }
        }
    }
}
