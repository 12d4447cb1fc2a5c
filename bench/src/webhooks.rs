//! The service under a storm of webhooks, while its workers plan.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use carina_testkit::aws::isolate;
use carina_testkit::github::{APP_ID, Delivery, Edits, FakeGitHub, WEBHOOK_SECRET, private_key_pem};

use crate::Row;
use crate::measure::{percentile, shown};

const WEBHOOKS: usize = 12_000;
const GAP: Duration = Duration::from_millis(5);
const SENDERS: usize = 20;
/// Each of these has one webhook, spread over the minute, so a lost one shows as a missing plan.
const QUIET_PULLS: usize = 480;
/// These share all the others.
const BUSY_PULLS: usize = 20;
/// About the size of GitHub's own `pull_request` payloads.
const PAYLOAD_BYTES: usize = 25_000;

pub fn storm(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let (github, dir) = (FakeGitHub::start(), tempfile::tempdir()?);
    let stack = "provider awscc { region = 'us-east-1' }\nbackend s3 { bucket = 'states'  key = 'app.json' }\n";
    let repo = github.create_repo("acme/infra", &Edits::new().write("app/main.crn", stack));
    let change = Edits::new().write("app/logs.crn", "let logs = awscc.logs.LogGroup { retention_in_days = 7 }\n");
    let pulls: Vec<_> = (0..QUIET_PULLS + BUSY_PULLS).map(|_| repo.open("writer", &change)).collect();
    let mut deliveries = github.take_events();
    deliveries.iter_mut().for_each(|one| one.payload["pull_request"]["body"] = "x".repeat(PAYLOAD_BYTES).into());

    let service = Service::start(binary, &github, dir.path())?;
    let started = Instant::now();
    let send = |first| send_share(first, &deliveries, &service.address, started);
    let (waits, early_mib) = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..SENDERS).map(|first| scope.spawn(move || send(first))).collect();
        std::thread::sleep(Duration::from_secs(15));
        let early_mib = service.resident_mib();
        (senders.into_iter().map(|sender| sender.join().expect("a sender")).collect::<Result<Vec<_>, _>>(), early_mib)
    });
    let (waits, early_mib, late_mib) = (waits?.concat(), early_mib?, service.resident_mib()?);

    drop(service);
    let _restarted = Service::start(binary, &github, dir.path())?;
    let unplanned = || pulls.iter().filter(|pull| pull.bot_comments().is_empty()).count();
    while unplanned() > 0 && started.elapsed() < Duration::from_mins(10) {
        std::thread::sleep(Duration::from_secs(1));
    }
    let (median, slow, lost) = (percentile(50, waits.clone()), percentile(99, waits), unplanned());
    Ok(vec![Row {
        work: "200 webhooks a second for a minute, and then a kill",
        target: "99% acknowledged within 50 ms, none lost, memory flat",
        measured: format!(
            "{}; {} at the 99th percentile; {lost} lost; {early_mib} MiB at 15 s and {late_mib} MiB at 60 s",
            shown(median),
            shown(slow)
        ),
        is_met: slow <= Duration::from_millis(50) && lost == 0 && late_mib <= early_mib + early_mib / 4,
    }])
}

/// Each wait counts from when the webhook was due, so a stall cannot hide by delaying the senders.
fn send_share(first: usize, deliveries: &[Delivery], address: &str, started: Instant) -> anyhow::Result<Vec<Duration>> {
    let every = WEBHOOKS / QUIET_PULLS;
    let mut waits = Vec::new();
    for number in (first..WEBHOOKS).step_by(SENDERS) {
        let pull = if number % every == every - 1 { number / every } else { QUIET_PULLS + number % BUSY_PULLS };
        let due = started + GAP * u32::try_from(number)?;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let status = deliveries[pull].send(address);
        ensure!(status == 202, "a webhook was answered with {status}");
        waits.push(due.elapsed());
    }
    Ok(waits)
}

/// It is killed when dropped.
struct Service {
    process: Child,
    address: String,
}

impl Service {
    /// It does not catch up, which would hide a lost webhook.
    fn start(binary: &Path, github: &FakeGitHub, dir: &Path) -> anyhow::Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut command = Command::new(binary);
        isolate(&mut command, "http://127.0.0.1:9").current_dir(dir).stderr(Stdio::null());
        command.args(["serve", "--sandbox", "cloud", "--listen", &address, "--repositories", "acme/*"]);
        command.args(["--github-app-id", &APP_ID.to_string(), "--github-url", &github.url()]);
        command.args(["--catch-up-interval", "off", "--drift-interval", "off"]);
        command.env("CARINA_GITHUB_PRIVATE_KEY", private_key_pem()).env("CARINA_WEBHOOK_SECRET", WEBHOOK_SECRET);
        let mut service = Self { process: command.spawn()?, address };
        while TcpStream::connect(&service.address).is_err() {
            ensure!(service.process.try_wait()?.is_none(), "the service did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(service)
    }

    fn resident_mib(&self) -> anyhow::Result<u64> {
        let listing = Command::new("ps").args(["-o", "rss=", "-p", &self.process.id().to_string()]).output()?;
        Ok(str::from_utf8(&listing.stdout)?.trim().parse::<u64>().context("the service has ended")? >> 10)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
