//! What the service asks of GitHub, counted by the fake.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use carina_sandbox::{Action, Call, Sandbox};
use carina_testkit::github::{Edits, FakeGitHub, MergeStyle, Pull};
use carina_testkit::process::happens_within;

use crate::service::{Service, backend, is_checked};
use crate::stack::Stack;
use crate::{Row, workloads};

const WATCHED_FOR: Duration = Duration::from_secs(150);
/// Of the stack that has 100 open pull requests.
const RESOURCES: usize = 20;

pub fn open_pulls(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let (github, stack, pulls) = repository(binary, 101, &workloads::half_with_references(RESOURCES))?;
    let service = Service::start(&stack, &github)?;
    deliver(&github, &service, &stack)?;
    let checks = || Vec::from_iter(pulls[1..].iter().map(|pull| pull.check("carina/plan").map(|check| check.id)));
    let before = checks();
    ensure!(pulls.iter().all(is_checked), "a pull request was not planned");
    let sandbox = Sandbox::open(&stack.sandbox(), Default::default())?;
    sandbox.take_calls()?;
    github.take_requests();
    pulls[0].merge("writer", MergeStyle::Commit);
    deliver(&github, &service, &stack)?;
    let requests = github.take_requests();
    let is_read = |pull: &Pull| requests.iter().any(|one| one.path.ends_with(&format!("/pulls/{}", pull.number)));
    ensure!(pulls.iter().all(is_read), "a pull request was not planned again");
    let edits: usize = pulls[1..].iter().flat_map(Pull::bot_comments).map(|comment| comment.history.len()).sum();
    let rewritten = edits + checks().iter().zip(&before).filter(|(now, before)| now != before).count();
    let (counted, writes) = (requests.iter().filter(|one| one.counts()), requests.iter().filter(|one| one.is_write()));
    let (all, counted, writes) = (requests.len(), counted.count(), writes.count());
    let (reads, most) = reads_after_the_apply(&sandbox)?;
    Ok(vec![Row {
        work: "One merge with 100 open pull requests on its stack",
        target: "No write for a plan that is the same; under 150 requests that count against the limit; each resource read once",
        measured: format!(
            "{rewritten} such writes; {all} requests, {writes} of them writes, and {counted} count; {reads} reads of {} resources",
            RESOURCES + 1
        ),
        // The fake's pull requests stay the same after a merge and GitHub's do not, so no 304 is relied on.
        is_met: rewritten == 0 && all < 150 && most <= 1,
    }])
}

/// How many there were, and the most of one resource. The apply ends by reading back the one that it has made.
fn reads_after_the_apply(sandbox: &Sandbox) -> anyhow::Result<(usize, usize)> {
    let calls = sandbox.take_calls()?;
    let write = calls.iter().rposition(Call::is_write).context("the merge was not applied")?;
    let mut reads: BTreeMap<_, usize> = BTreeMap::new();
    for call in calls[write..].iter().filter(|call| call.action == Action::Read).skip(1) {
        *reads.entry((&call.type_name, &call.identifier)).or_default() += 1;
    }
    ensure!(reads.len() > RESOURCES, "only {} resources were read after the apply", reads.len());
    Ok((reads.values().sum(), reads.into_values().max().unwrap_or_default()))
}

/// The whole takes hours, by design. A unit test follows the same pacing to its end on a paused clock.
pub fn first_install(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let (github, stack, pulls) = repository(binary, 500, &workloads::chain(1))?;
    github.take_events();
    github.limit_writes();
    let service = Service::start_with(&stack, &github, &[("CARINA_CATCH_UP_INTERVAL", "366d")])?;
    let started = Instant::now();
    std::thread::sleep(Duration::from_secs(20));
    let (oldest, asked) = (&pulls[0], Instant::now());
    oldest.comment("writer", "/carina plan");
    send(&github, &service);
    wait_for(|| is_checked(oldest))?;
    let command = asked.elapsed();
    oldest.merge("writer", MergeStyle::Commit);
    send(&github, &service);
    wait_for(|| oldest.bot_comments().iter().any(|comment| comment.body.contains("1 stack applied")))?;
    let both = asked.elapsed();
    std::thread::sleep(WATCHED_FOR.saturating_sub(started.elapsed()));
    drop(service);

    let requests = github.take_requests();
    let (writes, refused) =
        (requests.iter().filter(|one| one.is_write()), requests.iter().filter(|one| one.status == 403));
    let (writes, refused) = (writes.count(), refused.count());
    let planned = Vec::from_iter(pulls[1..].iter().filter(|pull| is_checked(pull)).map(|pull| pull.number));
    // At most eight are in the queue at once, and those may end in any order.
    let is_newest_first = planned.iter().all(|number| *number as usize + planned.len() + 8 > pulls.len());
    Ok(vec![Row {
        work: "A first install on 500 pull requests, for its first 150 s",
        target: "Within GitHub's limits, newest first, with commands and merges ahead of it",
        measured: format!(
            "{writes} writes, {refused} refused; the {} newest planned; a command in {command:.1?}, and its merge applied at {both:.1?}",
            planned.len()
        ),
        is_met: refused == 0 && planned.len() >= 20 && is_newest_first && both < Duration::from_secs(30),
    }])
}

/// One applied stack, and pull requests that each add a resource to it.
fn repository(binary: &Path, pulls: usize, resources: &str) -> anyhow::Result<(FakeGitHub, Stack, Vec<Pull>)> {
    let (github, source) = (FakeGitHub::start(), backend(0) + resources);
    let repo =
        github.create_repo("acme/infra", &Edits::new().write("app/main.crn", &(source.clone() + workloads::PROVIDER)));
    let added = |number| format!("let added_{number} = awscc.logs.LogGroup {{ log_group_name = 'added-{number}' }}\n");
    let open = |number| repo.open("writer", &Edits::new().write(&format!("app/added_{number}.crn"), &added(number)));
    let pulls = (0..pulls).map(open).collect();
    Ok((github, Stack::applied(binary, &source)?, pulls))
}

fn send(github: &FakeGitHub, service: &Service) {
    github.take_events().iter().for_each(|delivery| _ = delivery.send(&service.address));
}

/// Returns once the queue is empty.
fn deliver(github: &FakeGitHub, service: &Service, stack: &Stack) -> anyhow::Result<()> {
    send(github, service);
    let queue = rusqlite::Connection::open(stack.path("data/queue.sqlite"))?;
    wait_for(|| queue.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0)) == Ok(0))
}

fn wait_for(condition: impl FnMut() -> bool) -> anyhow::Result<()> {
    ensure!(
        happens_within(Duration::from_mins(10), Duration::from_millis(50), condition),
        "the service did not get there"
    );
    Ok(())
}
