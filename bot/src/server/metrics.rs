//! What `/metrics` reports. No label holds a repository's name, since the route asks for no credentials.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::event::Lane;
use crate::notify::Courier;
use crate::status::Status;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(super) struct Metrics {
    registry: Registry,
    webhooks: Family<Labels<1>, Counter>,
    webhook_seconds: Histogram,
    jobs: Family<Labels<2>, Counter>,
    job_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    running: Family<Labels<1>, Gauge>,
    stacks: Family<Labels<1>, Gauge>,
    pub queue_jobs: Gauge,
    pub given_up_jobs: Gauge,
    pub last_catch_up: Gauge,
    pub git_cache_bytes: Gauge,
}

impl Metrics {
    pub fn new(courier: &Courier) -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("carina"),
            webhooks: Family::default(),
            webhook_seconds: Histogram::new([0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 1.0, 10.0]),
            jobs: Family::default(),
            job_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.25, 4.0, 9))),
            running: Family::default(),
            stacks: Family::default(),
            queue_jobs: Gauge::default(),
            given_up_jobs: Gauge::default(),
            last_catch_up: Gauge::default(),
            git_cache_bytes: Gauge::default(),
        };
        let registry = &mut all.registry;
        courier.register(registry);
        registry.register("webhooks", "Webhooks answered", all.webhooks.clone());
        registry.register("webhook_duration_seconds", "Time to answer a webhook", all.webhook_seconds.clone());
        registry.register("jobs", "Attempts at jobs that have ended", all.jobs.clone());
        registry.register("job_duration_seconds", "Time that an attempt took", all.job_seconds.clone());
        registry.register("jobs_running", "Jobs running on this node", all.running.clone());
        registry.register("queue_jobs", "Jobs waiting or running, on all nodes", all.queue_jobs.clone());
        registry.register("given_up_jobs", "Jobs set aside because they kept failing", all.given_up_jobs.clone());
        registry.register(
            "last_catch_up_timestamp_seconds",
            "When a catch-up last succeeded",
            all.last_catch_up.clone(),
        );
        registry.register("stacks", "Stacks of all repositories, by how they stand", all.stacks.clone());
        registry.register("git_cache_bytes", "Size of the git cache", all.git_cache_bytes.clone());
        // A series that first appears at 1 has not risen, so an alert would miss the first failure.
        all.webhooks.get_or_create(&[("outcome", "unavailable")]).inc_by(0);
        for lane in Lane::ALL {
            all.jobs.get_or_create(&[("lane", lane.name()), ("outcome", "given_up")]).inc_by(0);
            all.running.get_or_create(&[("lane", lane.name())]).set(0);
        }
        all
    }

    pub fn webhook_answered(&self, outcome: &'static str, took: Duration) {
        self.webhooks.get_or_create(&[("outcome", outcome)]).inc();
        self.webhook_seconds.observe(took.as_secs_f64());
    }

    pub fn job_started(&self, lane: Lane) {
        self.running.get_or_create(&[("lane", lane.name())]).inc();
    }

    pub fn job_ended(&self, lane: Lane, outcome: &'static str, took: Duration) {
        self.jobs.get_or_create(&[("lane", lane.name()), ("outcome", outcome)]).inc();
        self.job_seconds.get_or_create(&[("lane", lane.name())]).observe(took.as_secs_f64());
        self.running.get_or_create(&[("lane", lane.name())]).dec();
    }

    pub fn count_stacks(&self, status: Status, number: usize) {
        self.stacks.get_or_create(&[("status", status.name())]).set(i64::try_from(number).unwrap_or(i64::MAX));
    }

    pub fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
