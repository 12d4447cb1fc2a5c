//! The dashboard's first page, among 1,000 stacks that have all been applied.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use carina_testkit::aws::{Response, fetch};
use carina_testkit::github::{CLIENT_ID, CLIENT_SECRET, Delivery, Edits, FakeGitHub, MergeStyle};

use crate::measure::{percentile, shown};
use crate::service::{Service, backend, wait_for};
use crate::stack::Stack;
use crate::{Row, workloads};

const STACKS: usize = 1000;
const WAITING: usize = 20;
const URL: &str = "http://carina.test";
/// Longer than the dashboard keeps what it has read, so that each page reads again.
const PAUSE: Duration = Duration::from_millis(2200);

pub fn first_page(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let github = FakeGitHub::start();
    github.add_callback_url(&format!("{URL}/sign-in/callback"));
    let files = |number: usize, value: &str| {
        (0..number).fold(Edits::new(), |files, n| {
            let parameter =
                format!("let p = awscc.ssm.Parameter {{ name = '/{n}'  type = 'String'  value = '{value}' }}\n");
            files.write(&format!("stacks/{n}/main.crn"), &format!("{}{}{parameter}", workloads::PROVIDER, backend(n)))
        })
    };
    let (repo, stack) = (github.create_repo("acme/infra", &files(1, "0")), Stack::new(binary, "")?);
    let settings = [
        ("CARINA_PUBLIC_URL", URL),
        ("CARINA_GITHUB_CLIENT_ID", CLIENT_ID),
        ("CARINA_GITHUB_CLIENT_SECRET", CLIENT_SECRET),
    ];
    let service = Service::start_with(&stack, &github, &settings)?;
    let deliver = || github.take_events().iter().for_each(|delivery| _ = delivery.send(&service.address));
    let is_checked = |commit: &str, name| repo.check(commit, name).is_some_and(|check| check.conclusion.is_some());
    // In parts, since one pull request may hold only so many stacks.
    for number in (1..=10).map(|part| part * STACKS / 10) {
        let pull = repo.open("writer", &files(number, "1"));
        deliver();
        wait_for("the plan", || is_checked(&pull.head(), "carina/plan"))?;
        let merge = pull.merge("writer", MergeStyle::Squash);
        deliver();
        wait_for("the apply", || is_checked(&merge, "carina/apply"))?;
    }
    let push = repo.push("main", "writer", &files(WAITING, "2"));
    let event = github.take_events().pop().context("the push's event")?;
    event.send(&service.address);
    wait_for("the push's result", || is_checked(&push, "carina/apply"))?;

    let session = sign_in(&service.address)?;
    let load = |path: &str| get(&format!("http://{}{path}", service.address), &session);
    let mut times = Vec::new();
    for _ in 0..11 {
        let started = Instant::now();
        let page = String::from_utf8(load("/")?.into_body())?;
        times.push(started.elapsed());
        ensure!(
            page.contains(&format!("{WAITING} stacks need a person")) && page.contains(&format!("{STACKS} stacks"))
        );
        std::thread::sleep(PAUSE);
    }
    let (first, median) = (times[0], percentile(50, times));

    let is_done = AtomicBool::new(false);
    let answers = std::thread::scope(|scope| {
        for path in ["/", "/r/acme/infra", "/search?q=p"].repeat(16) {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    _ = load(path);
                }
            });
        }
        let send = |n| {
            std::thread::sleep(Duration::from_millis(25));
            let (delivery, started) = (Delivery { id: format!("busy-{n}"), ..event.clone() }, Instant::now());
            (delivery.send(&service.address), started.elapsed())
        };
        let answers = Vec::from_iter((0..400).map(send));
        is_done.store(true, Ordering::Relaxed);
        answers
    });
    let refusal = answers.iter().find(|(status, _)| *status != 202);
    ensure!(refusal.is_none(), "a webhook was not queued: {refusal:?}");
    let slow = percentile(99, answers.iter().map(|(_, time)| *time));
    Ok(vec![
        Row {
            work: "The dashboard's first page: 1,000 stacks, 20 of them waiting",
            target: "300 ms",
            measured: format!("{} at the median; {} for the first visit", shown(median), shown(first)),
            is_met: median.max(first) <= Duration::from_millis(300),
        },
        Row {
            work: "Webhooks while 48 visitors load its heaviest pages without pause",
            target: "99% acknowledged within 50 ms",
            measured: shown(slow),
            is_met: slow <= Duration::from_millis(50),
        },
    ])
}

/// Gives the session's cookie.
fn sign_in(address: &str) -> anyhow::Result<String> {
    let header = |response: &Response, name: &str| {
        anyhow::Ok(response.headers().get(name).context("a header")?.to_str()?.to_owned())
    };
    let cookie =
        |response: &Response| anyhow::Ok(header(response, "set-cookie")?.split(';').take(1).collect::<String>());
    let begun = get(&format!("http://{address}/sign-in"), "")?;
    let back = header(&get(&format!("{}&as=writer", header(&begun, "location")?), "")?, "location")?;
    cookie(&get(&back.replace(URL, &format!("http://{address}")), &cookie(&begun)?)?)
}

fn get(url: &str, cookie: &str) -> anyhow::Result<Response> {
    Ok(fetch(http::Request::get(url).header("cookie", cookie).body(Vec::new())?))
}
