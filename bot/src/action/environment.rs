//! What the runner tells a step: its variables, and the event.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;

use crate::access::{AccessOptions, ApplyRole, PlanInstead, RoleArn};
use crate::event::{Confirmation, ConfirmedFrom, Event, EventKind};
use crate::forge::{Login, PullNumber, RepoName};
use crate::github::{Credentials, GitHub, Host, Transport, parse_event};
use crate::notify::{Receivers, Rule};

pub(super) struct Runner {
    pub github: GitHub,
    pub access: AccessOptions,
    pub event_name: String,
    pub payload: Vec<u8>,
}

impl Runner {
    pub fn from_environment() -> anyhow::Result<Self> {
        let event_name = required("GITHUB_EVENT_NAME")?;
        let path = required("GITHUB_EVENT_PATH")?;
        let payload = std::fs::read(&path).with_context(|| format!("cannot read the event in {path}"))?;
        let repo = match variable("GITHUB_REPOSITORY") {
            Some(name) => RepoName::try_from(name).map_err(|why| anyhow!("GITHUB_REPOSITORY: {why}"))?,
            None => Payload::read(&payload)?.repository.context("GITHUB_REPOSITORY is not set")?.full_name,
        };
        let token = variable("GITHUB_TOKEN").context("GITHUB_TOKEN is empty; give the step a `token`")?.into();
        let login = Login::new(variable("CARINA_TOKEN_LOGIN").as_deref().unwrap_or("github-actions[bot]"));
        let host = Host::new(variable("GITHUB_SERVER_URL"), variable("GITHUB_API_URL"))?;
        let github = GitHub {
            transport: Arc::new(Transport::new(&host.api_url)?),
            credentials: Credentials::Token { token, login },
            server_url: host.url,
            repo,
            id: Default::default(),
        };
        Ok(Self { github, access: access()?, event_name, payload })
    }

    /// The `pull_request` run of a fork or of Dependabot has none, unless its workflow has set some.
    pub fn lacks_credentials(&self) -> anyhow::Result<bool> {
        if self.event_name != "pull_request" || variable("AWS_ACCESS_KEY_ID").is_some() {
            return Ok(false);
        }
        Ok(Payload::read(&self.payload)?.pull_request.is_some_and(|pull| {
            let is_from_fork = pull.head.repo.is_none_or(|repo| repo.full_name != self.github.repo);
            is_from_fork || pull.user.is_some_and(|user| user.login == Login::new("dependabot[bot]"))
        }))
    }
}

/// The job's credentials serve every stack. Which role they belong to is the workflow's choice, and so is
/// whether plans step down to another.
fn access() -> anyhow::Result<AccessOptions> {
    let names = variable("CARINA_ALLOWED_ENV").unwrap_or_default();
    let repositories = variable("CARINA_MODULE_REPOSITORIES").unwrap_or_default();
    let apply_role = variable("CARINA_APPLY_ROLE").map(|arn| input::<RoleArn>("apply-role", &arn)).transpose()?;
    let pairs = variable("CARINA_PLAN_INSTEAD").unwrap_or_default();
    let pair = |text| input("plan-instead", text).map(|PlanInstead { named, read_only }| (named, read_only));
    Ok(AccessOptions {
        rules: Vec::new(),
        records: variable("CARINA_RECORDS").map(|home| input("records", &home)).transpose()?,
        allowed_env: words(&names).map(|name| input("allowed-env", name)).collect::<Result<_, _>>()?,
        module_repositories: words(&repositories)
            .map(|name| input("module-repositories", name))
            .collect::<Result<_, _>>()?,
        ambient_plan_role: variable("CARINA_PLAN_ROLE").map(|arn| input("plan-role", &arn)).transpose()?,
        ambient_plan_instead: words(&pairs).map(pair).collect::<Result<_, _>>()?,
        ambient_apply_role: apply_role.map_or(ApplyRole::Unknown, |role| ApplyRole::Arn(role.to_string())),
    })
}

pub(super) fn receivers() -> anyhow::Result<Receivers> {
    let [url, secret] = ["CARINA_NOTIFY_URL", "CARINA_NOTIFY_SECRET"].map(|name| variable(name)?.parse().ok());
    let format = variable("CARINA_NOTIFY_FORMAT").map(|name| {
        clap::ValueEnum::from_str(&name, true).map_err(|_| anyhow!("the input `notify-format`: write json or slack"))
    });
    let (name, mut receivers) = ("the input `notify-url`", Receivers::default());
    if let Some(rule) = Rule::for_all(url, format.transpose()?, secret).context(name)? {
        receivers.add(name, rule)?;
    }
    Ok(receivers)
}

fn input<T: FromStr<Err = String>>(name: &str, text: &str) -> anyhow::Result<T> {
    text.parse().map_err(|why| anyhow!("the input `{name}`: {why}"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

/// An input that was left out arrives empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn required(name: &str) -> anyhow::Result<String> {
    variable(name).with_context(|| {
        format!("{name} is not set. `action` is for a GitHub Actions runner; elsewhere, use `review` or `serve`")
    })
}

pub(super) fn temp_dir() -> PathBuf {
    variable("RUNNER_TEMP").map_or_else(std::env::temp_dir, PathBuf::from)
}

pub(super) enum Request {
    Event(Event),
    /// Catch up with this event, and then look for drift.
    Schedule(Event),
}

impl Request {
    pub async fn read(name: &str, payload: &[u8], github: &GitHub) -> anyhow::Result<Option<Self>> {
        if let Some(event) = parse_event(name, payload).with_context(|| format!("cannot read the {name} event"))? {
            return Ok(Some(Self::Event(event)));
        }
        let payload = Payload::read(payload)?;
        let event = async |kind| {
            let default_branch = match &payload.repository {
                Some(repository) => repository.default_branch.clone(),
                None => github.default_branch().await?,
            };
            anyhow::Ok(Event { repo: github.repo.clone(), default_branch, installation: None, kind })
        };
        Ok(match (name, &payload.pull_request) {
            // The job may be a required check, which a new title or label must not turn green.
            ("pull_request" | "pull_request_target", Some(pull)) => {
                Some(Self::Event(event(EventKind::PullChanged { pull: pull.number }).await?))
            }
            ("schedule", _) => Some(Self::Schedule(event(EventKind::BranchMoved { push: None }).await?)),
            // A merge made with `GITHUB_TOKEN` starts no `push` run, but can be followed by one of these.
            ("repository_dispatch" | "workflow_run", _) => {
                Some(Self::Event(event(EventKind::BranchMoved { push: None }).await?))
            }
            ("workflow_dispatch", _) => {
                let event = event(EventKind::Confirmed(payload.confirmation()?)).await?;
                let branch = &event.default_branch;
                let started_on = payload.reference.as_deref().map(|name| name.trim_start_matches("refs/heads/"));
                ensure!(started_on == Some(branch), "only the default branch is applied; run the workflow on {branch}");
                Some(Self::Event(event))
            }
            _ => None,
        })
    }
}

/// What only a workflow's events hold.
#[derive(Deserialize)]
struct Payload {
    repository: Option<Repository>,
    pull_request: Option<Pull>,
    sender: Option<User>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    inputs: Option<Inputs>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: RepoName,
    default_branch: String,
}

#[derive(Deserialize)]
struct Pull {
    number: PullNumber,
    user: Option<User>,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    /// `None` if the fork has been deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct User {
    login: Login,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Inputs {
    stacks: Option<String>,
    allow_destroy: Option<Switch>,
}

/// GitHub sends a boolean input as text.
#[derive(Deserialize)]
#[serde(untagged)]
enum Switch {
    Plain(bool),
    Text(String),
}

impl Payload {
    fn read(bytes: &[u8]) -> anyhow::Result<Self> {
        serde_json::from_slice(bytes).context("cannot read the event in GITHUB_EVENT_PATH")
    }

    fn confirmation(&self) -> anyhow::Result<Confirmation> {
        let Some(sender) = &self.sender else { bail!("the event does not say who started the workflow") };
        let stacks = self.inputs.as_ref().and_then(|inputs| inputs.stacks.as_deref()).unwrap_or_default();
        Ok(Confirmation {
            by: sender.login.clone(),
            seen: ConfirmedFrom::Branch { tip: required("GITHUB_SHA")?.try_into()? },
            stacks: words(stacks).map(str::to_owned).collect(),
            allow_destroy: match self.inputs.as_ref().and_then(|inputs| inputs.allow_destroy.as_ref()) {
                Some(Switch::Plain(is_on)) => *is_on,
                Some(Switch::Text(text)) => text == "true",
                None => false,
            },
        })
    }
}
