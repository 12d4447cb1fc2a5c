//! The webhook service, on the sandbox and the fake GitHub.

use std::fs::File;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use carina_testkit::github::{APP_ID, Delivery, Edits, FakeGitHub, Pull, WEBHOOK_SECRET, private_key_pem};
use carina_testkit::process::happens_within;

use crate::measure::{percentile, shown};
use crate::stack::Stack;
use crate::{Row, workloads};

pub fn comment(binary: &Path) -> anyhow::Result<Vec<Row>> {
    const SIZE: usize = 100;
    let (github, resources) = (FakeGitHub::start(), workloads::half_with_references(SIZE));
    let source = |stack: usize, resources: &str| format!("{}{}{resources}", workloads::PROVIDER, backend(stack));
    let files =
        (0..500).fold(Edits::new(), |files, n| files.write(&format!("stacks/{n}/main.crn"), &source(n, &resources)));
    let repo = github.create_repo("acme/infra", &files);
    let stack = Stack::applied(binary, &(backend(0) + &resources))?;
    let service = Service::start(&stack, &github)?;
    let sandbox = carina_sandbox::Sandbox::open(&stack.sandbox(), Default::default())?;

    let (mut times, mut most_requests, mut most_reads) = (Vec::new(), 0, 0);
    for round in 0..22 {
        let added = format!("awscc.logs.LogGroup {{ log_group_name = 'new-{round}' }}\n");
        let pull = repo.open("writer", &Edits::new().write("stacks/0/added.crn", &added));
        github.take_requests();
        sandbox.take_calls()?;
        let started = Instant::now();
        github.take_events().iter().for_each(|delivery| _ = delivery.send(&service.address));
        wait_for("the comment", || pull.bot_comments().iter().any(|comment| comment.body.contains("1 to add")))?;
        let time = started.elapsed();
        wait_for("the check", || is_checked(&pull))?;
        std::thread::sleep(Duration::from_millis(200));
        // The first round fills the caches.
        if round > 0 {
            times.push(time);
            most_requests = most_requests.max(github.take_requests().len());
            most_reads = most_reads.max(sandbox.take_calls()?.len());
        }
    }
    let median = percentile(50, times);
    Ok(vec![Row {
        work: "Webhook to comment: one 100-resource stack among 500, warm cache",
        target: "500 ms at the median; 10 GitHub requests; each resource read once",
        measured: format!("{}; {most_requests} requests; {most_reads} reads", shown(median)),
        is_met: median <= Duration::from_millis(500) && most_requests <= 10 && most_reads <= SIZE,
    }])
}

/// The events are those of 200 pull requests, sent again and again under new IDs while the service plans them.
pub fn load(binary: &Path) -> anyhow::Result<Vec<Row>> {
    const RATE: u32 = 200;
    const TOTAL: u32 = 60 * RATE;
    const SENDERS: u32 = 40;
    let github = FakeGitHub::start();
    let repo =
        github.create_repo("acme/infra", &Edits::new().write("app/main.crn", &(backend(0) + workloads::PROVIDER)));
    let stack = Stack::applied(binary, &(backend(0) + &workloads::chain(1)))?;
    let service = Service::start(&stack, &github)?;
    let open = |n| repo.open("writer", &Edits::new().write("app/added.crn", &workloads::anonymous(1, n)));
    let pulls: Vec<Pull> = (0..200).map(open).collect();
    let events = github.take_events();

    let started = Instant::now();
    // Time counts from when an event was due, so that a slow answer cannot hide behind a late start.
    let send = |n: u32| {
        let due = started + Duration::from_secs(n.into()) / RATE;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let delivery = Delivery { id: format!("load-{n}"), ..events[n as usize % events.len()].clone() };
        (delivery.send(&service.address), due.elapsed())
    };
    let (answers, early_mib) = std::thread::scope(|scope| {
        let sender =
            |first| scope.spawn(move || (first..TOTAL).step_by(SENDERS as usize).map(send).collect::<Vec<_>>());
        let senders: Vec<_> = (0..SENDERS).map(sender).collect();
        std::thread::sleep(Duration::from_secs(20));
        let early_mib = service.resident_mib();
        (senders.into_iter().flat_map(|sender| sender.join().expect("a sender")).collect::<Vec<_>>(), early_mib)
    });
    let (early_mib, late_mib) = (early_mib?, service.resident_mib()?);
    wait_for("every pull request's one comment", || {
        pulls.iter().all(|pull| is_checked(pull) && pull.bot_comments().len() == 1)
    })?;
    let refused = answers.iter().filter(|(status, _)| *status != 202).count();
    let slow = percentile(99, answers.iter().map(|(_, time)| *time));
    Ok(vec![Row {
        work: "200 webhooks a second for a minute",
        target: "99% acknowledged within 50 ms; none lost; memory flat",
        measured: format!("{}; {refused} lost; {early_mib} MiB at 20 s and {late_mib} MiB at 60 s", shown(slow)),
        is_met: slow <= Duration::from_millis(50) && refused == 0 && late_mib <= early_mib * 5 / 4,
    }])
}

pub fn backend(stack: usize) -> String {
    format!("backend s3 {{ bucket = 'states'  key = '{stack}.json' }}\n")
}

pub fn is_checked(pull: &Pull) -> bool {
    pull.check("carina/plan").is_some_and(|check| check.conclusion.is_some())
}

pub struct Service {
    process: Child,
    pub address: String,
}

impl Service {
    pub fn start(stack: &Stack, github: &FakeGitHub) -> anyhow::Result<Service> {
        Self::start_with(stack, github, &[])
    }

    pub fn start_with(stack: &Stack, github: &FakeGitHub, variables: &[(&str, &str)]) -> anyhow::Result<Service> {
        std::fs::write(stack.path("app.pem"), private_key_pem())?;
        let mut command = stack.command("serve --listen 127.0.0.1:0");
        command.stderr(File::create(stack.path("log"))?).envs([
            ("CARINA_GITHUB_APP_ID", APP_ID.to_string().as_str()),
            ("CARINA_GITHUB_PRIVATE_KEY_FILE", "app.pem"),
            ("CARINA_WEBHOOK_SECRET", WEBHOOK_SECRET),
            ("CARINA_GITHUB_API_URL", &github.api_url()),
            ("CARINA_GITHUB_URL", &github.url()),
            ("CARINA_REPOSITORIES", "acme/*"),
            ("CARINA_DATA_DIR", "data"),
            ("CARINA_CATCH_UP_INTERVAL", "off"),
            ("CARINA_DRIFT_INTERVAL", "off"),
        ]);
        let mut service = Service { process: command.envs(variables.iter().copied()).spawn()?, address: String::new() };
        wait_for("the service", || {
            let log = std::fs::read_to_string(stack.path("log")).unwrap_or_default();
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(address, _)| service.address = address.to_owned()).is_some()
        })?;
        Ok(service)
    }

    /// User and system time, in Linux's hundredths of a second.
    pub fn cpu(&self) -> anyhow::Result<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Ok(Duration::from_millis(10 * fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?))
    }

    fn resident_mib(&self) -> anyhow::Result<u64> {
        self.memory_mib("VmRSS:")
    }

    pub fn memory_mib(&self, field: &str) -> anyhow::Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib =
            status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).context("no such field")?;
        Ok(kib.trim().parse::<u64>()? >> 10)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn wait_for(what: &str, condition: impl FnMut() -> bool) -> anyhow::Result<()> {
    ensure!(happens_within(Duration::from_mins(2), Duration::from_millis(2), condition), "{what} never came");
    Ok(())
}
