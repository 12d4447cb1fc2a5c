//! `demo --serve`: brings a stack into each status through the real workflow, and serves the dashboard on that.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use carina_core::backend::{Condition, StateLocation};
use carina_core::state::LockInfo;
use carina_sandbox::{Conditions, Sandbox};
use jiff::Timestamp;
use serde_json::json;
use tokio::net::TcpListener;

use super::repository::BRANCH;
use super::stage::{FILES, Stage};
use crate::cli::{Exit, signals, terminal};
use crate::cloud::Cloud;
use crate::dashboard::{self, Entrance, Viewer};
use crate::event::{Command, EventKind};
use crate::forge::{Conclusion, PullNumber};
use crate::records::{Buckets, ProgressNote};
use crate::server::serve_http;
use crate::status::{BucketFinder, Reader, ServedRepo};
use crate::workflow::{Display, Stocktaking};

const BUCKET: &str = "shop-carina-state";
const REGION: &str = "eu-west-1";
/// The apply that is left running makes this many parameters, one after the other.
const SLOW_STEPS: usize = 120;
const SLOW_STEP: Duration = Duration::from_secs(15);

const BILLING: &str = "let invoices = awscc.sqs.Queue {\n  queue_name = 'shop-invoices'\n}\n";
const REFUNDS: &str = "let refunds = awscc.sqs.Queue {\n  queue_name = 'shop-refunds'\n}\n";
const REPORTS: &str =
    "let sales = awscc.logs.LogGroup {\n  log_group_name    = '/shop/sales'\n  retention_in_days = 365\n}\n";
const ALERTS: &str = "let pager = awscc.sns.Topic {\n  topic_name   = 'shop-pager'\n  display_name = 'Shop pager'\n}\n";
const SEARCH: &str =
    "let indexing = awscc.sqs.Queue {\n  queue_name         = 'shop-indexing'\n  visibility_timeout = 60\n}\n";
const LEGACY: &str = "let images = awscc.s3.Bucket {\n  bucket_name = 'shop-old-images'\n}\n";

pub fn loopback(text: &str) -> Result<SocketAddr, String> {
    let address = text.to_socket_addrs().ok().and_then(|mut found| found.next());
    match address {
        Some(address) if address.ip().is_loopback() => Ok(address),
        Some(_) => Err("the demo has no sign-in, so it listens only on loopback, as in 127.0.0.1:8080".to_owned()),
        None => Err("write an address and a port, as in 127.0.0.1:8080".to_owned()),
    }
}

pub async fn serve(folder: &Path, cloud: &Cloud, listen: Option<SocketAddr>) -> anyhow::Result<Exit> {
    let listen = listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    let stopping = signals::on_interrupt_with(|| terminal::say("Stopping."))?;
    let stage =
        Arc::new(Stage::set(folder, cloud, Display::Dashboard(url.parse().map_err(anyhow::Error::msg)?)).await?);
    terminal::say("Playing some pull requests on a simulated cloud...");
    let Some(running) = stopping.run_until_cancelled(play(&stage, cloud)).await.transpose()? else {
        return Ok(Exit::Success);
    };

    let reader = Arc::new(Reader::new(Arc::clone(&stage.access_control), stage.clone()));
    let repo = ServedRepo { name: stage.repo.clone(), id: None, default_branch: BRANCH.to_owned(), installation: None };
    let pages = dashboard::router(Entrance::Open(Arc::new(Viewer::new(None, vec![repo]))), reader, None);
    let applying = async {
        stage.handle(EventKind::PullClosed { pull: running }).await?;
        std::future::pending::<anyhow::Result<()>>().await
    };
    let serving = async {
        // The merge must show as being applied on the very first visit.
        wait_until_begun(&stage).await?;
        terminal::print(&format!("The dashboard is at {url}/\nPress Ctrl-C to stop. Nothing is kept.\n"))?;
        serve_http(listener, pages, stopping).await;
        anyhow::Ok(())
    };
    tokio::select! {
        ended = applying => ended?,
        ended = serving => ended?,
    }
    Ok(Exit::Success)
}

/// Gives a merged pull request whose apply is slow, and has not begun.
async fn play(stage: &Stage, cloud: &Cloud) -> anyhow::Result<PullNumber> {
    let (repository, sandbox) = (&stage.repository, cloud.sandbox().context("the demo runs only on the sandbox")?);
    let write = |name: &str, reads: &[&str], body: &str| {
        repository.write(&format!("stacks/{name}/main.crn"), &stack(name, reads, body))
    };
    let plan = async |title: &str| {
        let pull = repository.open_pull(title)?;
        stage.handle(EventKind::PullChanged { pull }).await.map(|_| pull)
    };
    let merge = async |pull, conclusion| {
        repository.merge(pull)?;
        stage.expect(conclusion, EventKind::PullClosed { pull }).await
    };

    write("legacy", &[], LEGACY)?;
    repository.commit("Add what was there before the bot")?;
    FILES.into_iter().try_for_each(|(path, text)| repository.write(path, text))?;
    write("billing", &["network"], BILLING)?;
    write("reports", &["billing", "search"], REPORTS)?;
    write("alerts", &[], ALERTS)?;
    write("search", &["network"], SEARCH)?;
    merge(plan("Add the shop").await?, Conclusion::Success).await?;
    stage.apply_patch()?;
    merge(plan("Make room for more workers").await?, Conclusion::Success).await?;

    write("reports", &["billing", "search"], "")?;
    merge(plan("Drop the sales log").await?, Conclusion::ActionRequired).await?;

    write("search", &["network"], &SEARCH.replace("60", "300"))?;
    let pull = plan("Give the indexer more time").await?;
    repository.approve(pull)?;
    let command =
        Command::Apply { stacks: vec!["stacks/search".to_owned()], allow_destroy: false, override_freeze: false };
    stage.handle(EventKind::Commanded { origin: repository.command(pull), command }).await?;
    repository.git(&["switch", "--quiet", BRANCH])?;

    write("billing", &["network"], &format!("{BILLING}\n{REFUNDS}"))?;
    let pull = plan("Queue the refunds").await?;
    sandbox.plant(REGION, "AWS::SQS::Queue", json!({ "QueueName": "shop-refunds", "DelaySeconds": 5 }))?;
    merge(pull, Conclusion::Failure).await?;

    change_by_hand(sandbox)?;
    stage.workflow.report_drift(repository, repository, BRANCH).await?;
    stage.workflow.take_stock(repository, BRANCH, Stocktaking::Missing).await;
    lock(cloud, "legacy").await?;

    write("workers", &["app"], &slow_chain())?;
    let pull = plan("Add the workers' settings").await?;
    let operation_ms_by_type = BTreeMap::from([("AWS::SSM::Parameter".to_owned(), SLOW_STEP.as_millis().try_into()?)]);
    sandbox.set_conditions(&Conditions { operation_ms_by_type, ..sandbox.conditions()? })?;
    repository.merge(pull)?;
    Ok(pull)
}

fn stack(name: &str, reads: &[&str], body: &str) -> String {
    let upstreams = reads.iter().map(|read| format!("let {read} = upstream_state {{\n  source = '../{read}'\n}}\n\n"));
    format!(
        "provider awscc {{\n  region = '{REGION}'\n}}\n\nbackend s3 {{\n  bucket = '{BUCKET}'\n  key    = '{name}.json'\n}}\n\n{}{body}",
        String::from_iter(upstreams)
    )
}

fn slow_chain() -> String {
    let parameter = |step: usize| {
        let value = if step == 1 { "'on'".to_owned() } else { format!("worker_{}.value", step - 1) };
        format!(
            "let worker_{step} = awscc.ssm.Parameter {{\n  name  = '/shop/worker-{step}'\n  type  = 'String'\n  value = {value}\n}}\n\n"
        )
    };
    (1..=SLOW_STEPS).map(parameter).collect()
}

fn change_by_hand(sandbox: &Sandbox) -> anyhow::Result<()> {
    let pager =
        sandbox.resources()?.into_iter().find(|one| one.identifier.ends_with(":shop-pager")).context("the pager")?;
    Ok(sandbox.tamper(&pager.type_name, &pager.identifier, |topic| topic["DisplayName"] = "Pager (muted)".into())?)
}

/// As Carina's own command line would, on someone's machine.
async fn lock(cloud: &Cloud, stack: &str) -> anyhow::Result<()> {
    let (id, created) = (uuid::Uuid::new_v4().to_string(), Timestamp::now());
    let (operation, who, expires) = ("apply".to_owned(), "you@laptop".to_owned(), created + Duration::from_hours(12));
    let body = serde_json::to_vec(&LockInfo { id, operation, who, created, expires })?;
    cloud.bucket(BUCKET, None).await?.put(&format!("{stack}.json.lock"), body, Condition::Absent).await?;
    Ok(())
}

async fn wait_until_begun(stage: &Stage) -> anyhow::Result<()> {
    let store = stage.access_control.all_records().store_for_bucket(BUCKET, None).await?;
    let workers = StateLocation::S3 { bucket: BUCKET.to_owned(), key: "workers.json".to_owned() };
    while store.note::<ProgressNote>(&workers).await?.is_none() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

#[async_trait]
impl BucketFinder for Stage {
    async fn state_buckets(&self, repo: &ServedRepo) -> anyhow::Result<Buckets> {
        self.workflow.state_buckets(&self.repository, &repo.default_branch).await
    }
}
