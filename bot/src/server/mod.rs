//! The webhook service: routes put jobs in a queue, workers hand them to the workflow, and timers make up for
//! what GitHub never sent.

mod backlog;
mod census;
mod handler;
mod health;
mod http;
mod left_over;
mod logging;
mod metrics;
mod queue;
mod repositories;
mod routes;
mod running_plans;
mod settings;
mod timers;
mod webhook;
mod workers;

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use http::serve as serve_http;
pub use queue::SqsQueue;
pub use settings::{Options, Served, Settings};

use crate::access::RuleBasedAccess;
use crate::cloud::Cloud;
use crate::dashboard::{self, Entrance, SignIn};
use crate::event::Lane;
use crate::github::AppClient;
use crate::network::Network;
use crate::notify::Courier;
use crate::policy::Evaluator;
use crate::status::Reader;
use crate::workflow::Display;
use backlog::Backlog;
use census::Recounts;
use health::Health;
use metrics::Metrics;
use queue::{Queue, SqliteQueue};
use repositories::Repositories;
use running_plans::RunningPlans;
use settings::DashboardSettings;
use timers::Thaws;

const REPLY_WORKERS: u16 = 4;
/// After the grace period. The two together end within the 30 seconds that ECS and Kubernetes allow by default.
const TIME_TO_SAVE: Duration = Duration::from_secs(12);
/// After that. What is still not sent stays among the records.
const TIME_TO_NOTIFY: Duration = Duration::from_secs(2);

/// What the routes, the workers and the timers share.
struct Node {
    queue: Box<dyn Queue>,
    /// With other nodes.
    shares_queue: bool,
    github: AppClient,
    backlog: Backlog,
    served: Served,
    webhook_secret: SecretString,
    repositories: Repositories,
    courier: Arc<Courier>,
    thaws: Thaws,
    recounts: Recounts,
    running_plans: RunningPlans,
    metrics: Metrics,
    health: Health,
    /// The App has been installed somewhere new.
    installed: Notify,
    /// No new work is taken.
    stopping: CancellationToken,
    /// Running work saves and ends.
    interrupt: CancellationToken,
}

/// Serves until `stopping` is cancelled.
pub async fn run(settings: Settings, cloud: Cloud, stopping: CancellationToken) -> anyhow::Result<()> {
    logging::start(settings.log_format)?;
    let _exclusive = claim_data_dir(&settings.data_dir)?;
    let evaluator = Evaluator::default().with_policy_dir(settings.policy_dir.as_deref()).await?;
    let queue = open_queue(&settings).await?;
    let listen = settings.listen;
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    if let Some(folder) = cloud.sandbox_folder() {
        tracing::warn!("using the sandbox in {}, not AWS", folder.display());
    } else if settings.access.rules.is_empty() {
        tracing::warn!(
            "the settings have no [[access]], so every repository plans and applies with this process's own credentials"
        );
    }
    let sign_in = sign_in(&settings)?;
    let display =
        settings.dashboard.as_ref().map_or(Display::Metrics, |dashboard| Display::Dashboard(dashboard.url.clone()));
    let catalog = Arc::clone(cloud.catalog());
    let access_control = Arc::new(RuleBasedAccess::new(cloud, settings.access));
    let has_receivers = !settings.receivers.is_empty();
    let courier = Arc::new(Courier::start(settings.receivers, &Network::from_environment()));
    let node = Arc::new(Node {
        queue,
        shares_queue: settings.queue_url.is_some(),
        github: AppClient::new(&settings.host, settings.app)?,
        backlog: Backlog::new(settings.queue_url.is_some()),
        served: settings.repositories,
        webhook_secret: settings.webhook_secret,
        repositories: Repositories::new(
            settings.data_dir.join("git"),
            settings.git_cache_bytes,
            access_control.clone(),
            catalog,
            evaluator,
            display,
            Arc::clone(&courier),
        ),
        thaws: Thaws::default(),
        recounts: Recounts::default(),
        running_plans: RunningPlans::default(),
        metrics: Metrics::new(&courier),
        courier,
        health: Health::new(settings.data_dir.join("probe")),
        installed: Notify::new(),
        stopping,
        interrupt: CancellationToken::new(),
    });

    let lanes =
        [(Lane::Reply, REPLY_WORKERS), (Lane::Plan, settings.plan_workers), (Lane::Apply, settings.apply_workers)];
    let lanes = lanes.into_iter().flat_map(|(lane, count)| std::iter::repeat_n(lane, count.into()));
    let mut workers: JoinSet<()> = lanes.map(|lane| workers::work(Arc::clone(&node), lane)).collect();
    workers.spawn(workers::fetch_jobs(Arc::clone(&node)));
    let mut timers = timers::start(&node, settings.catch_up_interval, settings.drift_interval);
    timers.spawn(backlog::go_on(Arc::clone(&node)));
    let reader = Arc::new(Reader::new(access_control, node.clone()));
    timers.spawn(census::keep_counting(Arc::clone(&node), Arc::clone(&reader), settings.catch_up_interval.is_some()));
    let pages =
        sign_in.map(|sign_in| dashboard::router(Entrance::GitHub(Box::new(sign_in)), reader, Some(settings.host.url)));
    if has_receivers && settings.catch_up_interval.is_none() {
        timers.spawn(left_over::send_notifications(Arc::clone(&node)));
    }
    let closing = CancellationToken::new();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {}", listener.local_addr()?);
    let http = http::serve_apart(
        listener,
        routes::router(Arc::clone(&node)).merge(pages.unwrap_or_default()),
        closing.clone(),
    )?;

    node.stopping.cancelled().await;
    drop(timers);
    // Webhooks are still taken meanwhile: they are stored, and GitHub would not send them again.
    drain(&node, workers, settings.shutdown_grace).await;
    node.courier.finish(TIME_TO_NOTIFY).await;
    closing.cancel();
    http.await??;
    tracing::info!("stopped");
    Ok(())
}

fn sign_in(settings: &Settings) -> anyhow::Result<Option<SignIn>> {
    let Some(DashboardSettings { url, app }) = &settings.dashboard else { return Ok(None) };
    if !url.is_https() {
        tracing::warn!("`public_url` is not https, so whoever can read the network can take over a dashboard session");
    }
    let served = settings.repositories.clone();
    SignIn::new(&settings.host, app.clone(), url.clone(), &settings.webhook_secret, move |repo| served.includes(repo))
        .map(Some)
}

async fn open_queue(settings: &Settings) -> anyhow::Result<Box<dyn Queue>> {
    let Some(url) = &settings.queue_url else {
        return Ok(Box::new(SqliteQueue::open(&settings.data_dir.join("queue.sqlite"))?));
    };
    let queue = SqsQueue::open(url).await?;
    if !queue.has_dead_letter_queue() {
        tracing::warn!("the queue has no dead-letter queue, so a job that keeps failing is only logged");
    }
    Ok(Box::new(queue))
}

/// The lock ends with the process, however that ends.
fn claim_data_dir(dir: &Path) -> anyhow::Result<File> {
    let lock = std::fs::create_dir_all(dir).and_then(|()| File::create(dir.join("lock")));
    let unusable = || format!("cannot write to {}; choose another `data_dir`", dir.display());
    let lock = lock.with_context(unusable)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!("another carina-bot is using {}; give each node its own `data_dir`", dir.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
    }
}

async fn drain(node: &Node, mut workers: JoinSet<()>, grace: Duration) {
    let mut all_ended = async || while workers.join_next().await.is_some() {};
    if tokio::time::timeout(grace, all_ended()).await.is_ok() {
        return;
    }
    tracing::info!("stopping: interrupting the jobs that are still running");
    node.interrupt.cancel();
    if tokio::time::timeout(TIME_TO_SAVE, all_ended()).await.is_err() {
        tracing::warn!("some jobs did not stop in time; they will be resumed from their journals");
    }
}
