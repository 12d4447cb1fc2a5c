//! Many merges, many files and a long history.

use std::path::Path;

use anyhow::{Context, ensure};
use carina_testkit::github::{Edits, FakeGitHub, MergeStyle, Pull, TokenKind};

use crate::pull_requests::Scene;
use crate::service::{backend, is_checked, wait_for};
use crate::stack::Stack;
use crate::workloads::PROVIDER;
use crate::{Row, measure};

fn adding(number: usize) -> Edits {
    let text = format!("let added_{number} = awscc.logs.LogGroup {{ log_group_name = 'added-{number}' }}\n");
    Edits::new().write(&format!("app/{number}.crn"), &text)
}

/// The service hears only of this merge, and has to find any earlier ones.
fn merge(scene: &Scene, pull: &Pull) -> anyhow::Result<()> {
    scene.github.take_events();
    pull.merge("maintainer", MergeStyle::Squash);
    scene.send();
    wait_for("the result", || pull.bot_comments().iter().any(|comment| comment.body.contains("### Carina apply")))?;
    scene.wait_until_quiet().map(drop)
}

pub fn waiting_merges(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let processes = |waiting: usize| {
        let trace = tempfile::NamedTempFile::new()?;
        let rule = Edits::new().write("carina-bot.toml", "[[rule]]\napprovals = 1\n");
        let scene = Scene::new(binary, rule, &[("GIT_TRACE", &trace.path().to_string_lossy())])?;
        let pulls = Vec::from_iter((0..=waiting).map(|number| scene.repo.open("writer", &adding(number))));
        scene.send();
        wait_for("the plans", || pulls.iter().all(is_checked))?;
        pulls[2..].iter().for_each(|pull| _ = pull.merge("maintainer", MergeStyle::Squash));
        merge(&scene, &pulls[1])?;
        std::fs::write(&trace, "")?;
        merge(&scene, &pulls[0])?;
        anyhow::Ok(std::fs::read_to_string(&trace)?.matches("built-in: git").count())
    };
    let (few, many) = (processes(4)?, processes(40)?);
    Ok(vec![Row {
        work: "A merge with 40 merges waiting",
        target: "Linear: 10 times the git processes with 4",
        measured: format!("{many} against {few}"),
        is_met: many <= 10 * few,
    }])
}

pub fn catching_up(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let peak_mib = |missed: usize| {
        let files = (0..100_000).fold(Edits::new(), |all, n| all.write(&format!("src/{}/{n}.ts", n / 50), "x"));
        let scene = Scene::new(binary, files, &[])?;
        let pull = scene.repo.open("writer", &adding(0));
        scene.send();
        wait_for("the plan", || is_checked(&pull))?;
        for number in 0..missed {
            let other = scene.repo.open("writer", &Edits::new().write(&format!("src/new-{number}.ts"), "y"));
            other.merge("maintainer", MergeStyle::Squash);
        }
        merge(&scene, &pull)?;
        scene.service.memory_mib("VmHWM:")
    };
    let (few, many) = (peak_mib(4)?, peak_mib(40)?);
    Ok(vec![Row {
        work: "Catching up on 40 merges in 100,000 files",
        target: "Flat: 1.25 times the memory for 4",
        measured: format!("{many} MiB against {few} MiB"),
        is_met: many <= few * 5 / 4,
    }])
}

pub fn action(binary: &Path) -> anyhow::Result<Vec<Row>> {
    const COMMITS: usize = 200;
    const FILE_BYTES: usize = 256 << 10;
    let (github, stack) = (FakeGitHub::start(), Stack::new(binary, "")?);
    let stacks = (0..100).fold(Edits::new(), |all, n| {
        all.write(&if n == 0 { "app/main.crn".to_owned() } else { format!("{n}/main.crn") }, &(backend(n) + PROVIDER))
    });
    let repo = github.create_repo("acme/infra", &stacks);
    for number in 0..COMMITS {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(FILE_BYTES).collect();
        repo.push("main", "admin", &Edits::new().write(&format!("assets/{}.bin", number % 20), &noise));
    }
    let pull = repo.open("writer", &adding(0));
    let event = github.take_events().into_iter().rfind(|one| one.event == "pull_request").context("no event")?;
    std::fs::write(stack.path("event.json"), event.payload.to_string())?;
    let mut command = stack.command("action");
    command.envs([
        ("GITHUB_EVENT_NAME", "pull_request"),
        ("GITHUB_REPOSITORY", repo.name()),
        ("GITHUB_SERVER_URL", &github.url()),
        ("GITHUB_API_URL", &github.api_url()),
        ("GITHUB_TOKEN", &github.issue_token(TokenKind::Workflow)),
    ]);
    let files = [
        ("GITHUB_EVENT_PATH", stack.path("event.json")),
        ("GITHUB_OUTPUT", stack.path("output")),
        ("RUNNER_TEMP", stack.path("")),
    ];
    measure::run(command.envs(files), 0)?;
    ensure!(pull.bot_comments().iter().any(|comment| comment.body.contains("1 to add")), "there is no plan");
    let (fetches, bytes) = github.git_traffic();
    Ok(vec![Row {
        work: "The Action's first plan among 100 stacks, with 50 MiB of other files in 200 commits",
        target: "Only what it needs: under 1 MiB, in 10 fetches",
        measured: format!("{} KiB in {fetches} fetches", bytes >> 10),
        is_met: bytes < 1 << 20 && fetches <= 10,
    }])
}
