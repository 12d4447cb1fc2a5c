//! What the service saves by reusing its reads, on a sandbox as slow as AWS.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use carina_sandbox::{Action, Conditions, Sandbox};
use carina_testkit::github::{Edits, FakeGitHub};

use crate::measure::{percentile, shown};
use crate::service::{Service, backend, is_checked, wait_for};
use crate::stack::Stack;
use crate::{Row, workloads};

pub fn second_push(binary: &Path) -> anyhow::Result<Vec<Row>> {
    const SIZE: usize = 500;
    let (github, source) = (FakeGitHub::start(), backend(0) + &workloads::half_with_references(SIZE));
    let repo =
        github.create_repo("acme/infra", &Edits::new().write("app/main.crn", &(source.clone() + workloads::PROVIDER)));
    let stack = Stack::applied(binary, &source)?;
    stack.set_conditions(&Conditions { call_ms: 600, calls_per_second: Some(30), ..Conditions::default() })?;
    let (service, sandbox) = (Service::start(&stack, &github)?, Sandbox::open(&stack.sandbox(), Default::default())?);
    sandbox.take_calls()?;

    let adding = |count: usize| Edits::new().write("app/added.crn", &workloads::anonymous(count, 30));
    let pull = repo.open("writer", &adding(1));
    let plan = |count: usize| {
        let started = Instant::now();
        github.take_events().iter().for_each(|delivery| _ = delivery.send(&service.address));
        let title = format!("plan: {count} to add");
        wait_for("the comment", || pull.bot_comments().iter().any(|comment| comment.body.contains(&title)))?;
        let time = started.elapsed();
        wait_for("the check", || is_checked(&pull))?;
        let calls = sandbox.take_calls()?;
        anyhow::Ok((time, calls.iter().filter(|call| call.action == Action::Read && call.refusal.is_none()).count()))
    };
    let (first, first_reads) = plan(1)?;
    ensure!(first_reads >= SIZE, "the first plan made only {first_reads} reads");
    let (mut times, mut reads) = (Vec::new(), 0);
    for count in 2..=8 {
        pull.push(&adding(count));
        let (time, read) = plan(count)?;
        times.push(time);
        reads += read;
    }
    let says_so = pull.bot_comments()[0].body.contains("It reuses what was read from AWS up to");
    let median = percentile(50, times);
    Ok(vec![Row {
        work: "A second push to a 500-resource stack, at 600 ms a read and 30 requests a second",
        target: "1 s at the median, saying how old the reads are",
        measured: format!("{} and {reads} reads; the first push took {}", shown(median), shown(first)),
        is_met: median <= Duration::from_secs(1) && says_so,
    }])
}
