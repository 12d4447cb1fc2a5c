//! `apply`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use carina_sandbox::Conditions;
use carina_testkit::aws::{MINISTACK_ACCOUNT, MiniStack, Proxy, isolate};

use crate::measure::{self, shown};
use crate::stack::Stack;
use crate::{Row, workloads};

/// Five layers of forty, each resource after two of the layer before. Few are slow, so an apply that waited
/// for a whole layer would miss the target.
pub fn slow_graph(binary: &Path) -> anyhow::Result<Vec<Row>> {
    const WIDTH: usize = 40;
    const SLOW_MS: u64 = 12_000;
    const QUICK_MS: u64 = 4_000;
    let (mut text, mut done_at) = (String::new(), Vec::<u64>::new());
    for n in 0..5 * WIDTH {
        let (layer, column) = (n / WIDTH, n % WIDTH);
        let before = |step: usize| Some(layer.checked_sub(1)? * WIDTH + (column + step) % WIDTH);
        let parents: Vec<usize> = [0, 1].into_iter().filter_map(before).collect();
        let (ty, time) = if n % 7 == 0 { ("sqs.Queue", SLOW_MS) } else { ("logs.LogGroup", QUICK_MS) };
        let tags: String = parents.iter().map(|parent| format!("After{parent} = r{parent}.arn, ")).collect();
        text += &format!("let r{n} = awscc.{ty} {{ tags = {{ {tags}Name = 'r{n}' }} }}\n");
        done_at.push(time + parents.iter().map(|parent| done_at[*parent]).max().unwrap_or(0));
    }
    let critical_path = Duration::from_millis(done_at.into_iter().max().unwrap_or(0));
    let stack = Stack::new(binary, &text)?;
    let operation_ms_by_type = [("AWS::SQS::Queue".to_owned(), SLOW_MS)].into();
    stack.set_conditions(&Conditions { operation_ms: QUICK_MS, operation_ms_by_type, ..Conditions::default() })?;
    let wall = stack.apply()?.wall;
    let ratio = wall.div_duration_f64(critical_path);
    Ok(vec![Row {
        work: "Apply of a 200-resource graph whose creates take 4 or 12 s",
        target: "1.2 times its critical path",
        measured: format!("{ratio:.2} times: {} for {}", shown(wall), shown(critical_path)),
        is_met: ratio <= 1.2,
    }])
}

pub fn many(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let wall = Stack::new(binary, &workloads::half_with_references(10_000))?.apply()?.wall;
    let (small, large) = (megabytes_written(binary, 1_000)?, megabytes_written(binary, 10_000)?);
    Ok(vec![
        Row {
            work: "Apply of 10,000 resources on the sandbox with no latency",
            target: "15 s",
            measured: shown(wall),
            is_met: wall <= Duration::from_secs(15),
        },
        Row {
            work: "Bytes that such an apply writes to S3",
            target: "About linear: 15 times those of 1,000",
            measured: format!("{:.1} times: {small:.1} MB to {large:.1} MB", large / small),
            is_met: large <= 15.0 * small,
        },
    ])
}

fn megabytes_written(binary: &Path, size: usize) -> anyhow::Result<f64> {
    let ministack = MiniStack::from_environment();
    let (bucket, s3) = (ministack.new_bucket(), Proxy::start(ministack.url()));
    let backend = format!("backend s3 {{ bucket = '{}'  key = 'state.json' }}\n", bucket.name);
    let stack = Stack::new(binary, &(backend + &workloads::half_with_references(size)))?;
    stack.set_conditions(&Conditions { account: MINISTACK_ACCOUNT.to_owned(), ..Conditions::default() })?;

    let mut serve = stack.command("sandbox serve sandbox --listen 127.0.0.1:0");
    let mut cloud = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let url = cloud.stdout.take().and_then(|out| BufReader::new(out).lines().next()).context("no sandbox")??;
    let mut apply = stack.command("apply --auto-approve");
    let applied = measure::run(isolate(&mut apply, s3.url()).env("AWS_ENDPOINT_URL_CLOUDCONTROL", url), 0);
    cloud.kill()?;
    cloud.wait()?;
    applied?;
    Ok(s3.take_requests().iter().map(|request| request.body.len()).sum::<usize>() as f64 / 1e6)
}
