//! `doctor`: tries everything that `serve` will need, and says how to mend what fails.

mod assumed_roles;
mod aws;
mod github;

use std::fmt::Display;
use std::sync::Arc;

use anstyle::AnsiColor;
use anyhow::{Context, ensure};

use super::{Exit, Global, serve, terminal};
use crate::access::RuleBasedAccess;
use crate::github::AppClient;
use crate::policy::Evaluator;
use crate::server::Options;

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 38);
/// Each is fetched whole.
const MAX_REPOSITORIES: usize = 20;

pub async fn run(options: Options, global: &Global) -> anyhow::Result<Exit> {
    let (settings, cloud) = serve::prepare(options, global)?;
    let mut findings = Findings::default();

    settings.receivers.describe().into_iter().for_each(|rule| findings.pass(rule));
    if let Some(version) = findings.or_fail("git", git_version().await, "Install git 2.38 or later.") {
        findings.pass(version);
    }
    let dir = &settings.data_dir;
    let scratch = std::fs::create_dir_all(dir).and_then(|()| tempfile::tempdir_in(dir));
    let subject = format!("the data folder {}", dir.display());
    let scratch = findings.or_fail(&subject, scratch, "Set `data_dir` to a folder that this user may write to.");
    if scratch.is_some() {
        findings.pass(format!("{subject} can be written to"));
    }
    if let Some(dir) = &settings.policy_dir {
        let read = Evaluator::default().with_policy_dir(Some(dir)).await;
        if findings
            .or_fail("`policy_dir`", read, "Correct the policies: the service does not start with them.")
            .is_some()
        {
            findings.pass(format!("the policies in {} have no mistake", dir.display()));
        }
    }
    if let Some(url) = &settings.queue_url {
        aws::check_queue(&mut findings, url).await;
    }
    aws::check_identities(&mut findings, &cloud, &settings.access).await;

    let client = AppClient::new(&settings.host, settings.app)?;
    let installed = github::check_app(&mut findings, &client, &settings.repositories).await;
    if installed.len() > MAX_REPOSITORIES {
        let problem = format!("only {MAX_REPOSITORIES} of {} repositories are checked", installed.len());
        findings.warn(problem, "Name others with --repositories.");
    }
    let mut states = aws::States::new(cloud.clone(), &settings.access);
    let (catalog, access) = (Arc::clone(cloud.catalog()), RuleBasedAccess::new(cloud, settings.access));
    for one in installed.iter().take(MAX_REPOSITORIES) {
        let Some(scratch) = &scratch else { break };
        for stack in github::stacks(&mut findings, &client, one, scratch.path(), &access, &catalog).await {
            states.check(&mut findings, &access, &one.repo, &stack.path, &stack.state).await;
            assumed_roles::check(&mut findings, &access, &one.repo, &stack).await;
        }
    }
    states.check_central_records(&mut findings).await;

    let (failures, warnings) = (findings.failures, findings.warnings);
    terminal::print(&format!(
        "\n{}, {}.\n",
        terminal::count(failures, "failure"),
        terminal::count(warnings, "warning")
    ))?;
    Ok(if failures == 0 { Exit::Success } else { Exit::Failure })
}

async fn git_version() -> anyhow::Result<String> {
    let output = tokio::process::Command::new("git").arg("--version").output().await.context("cannot run it")?;
    let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    ensure!(numbers.next().zip(numbers.next()) >= Some(OLDEST_GIT), "{version} is too old");
    Ok(version)
}

/// Prints each as it is made.
#[derive(Default)]
struct Findings {
    failures: usize,
    warnings: usize,
}

impl Findings {
    fn pass(&self, fact: impl Display) {
        show("ok  ", AnsiColor::Green, &fact.to_string());
    }

    fn warn(&mut self, problem: impl Display, fix: impl Display) {
        self.warnings += 1;
        show("warn", AnsiColor::Yellow, &format!("{problem}\n{fix}"));
    }

    fn fail(&mut self, problem: impl Display, fix: impl Display) {
        self.failures += 1;
        show("FAIL", AnsiColor::Red, &format!("{problem}\n{fix}"));
    }

    fn or_fail<T>(&mut self, subject: &str, result: Result<T, impl Into<anyhow::Error>>, fix: &str) -> Option<T> {
        result.map_err(|error| self.fail(format!("{subject}: {:#}", error.into()), fix)).ok()
    }
}

fn show(label: &str, tint: AnsiColor, text: &str) {
    let label = terminal::paint(terminal::colour_of(&std::io::stdout()), tint, label);
    let _ = terminal::print(&format!("{label}  {}\n", terminal::inert(text).replace('\n', "\n      ")));
}
