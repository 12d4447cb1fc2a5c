//! The service's settings. A flag wins over a variable, and a variable over the file.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::{Span, SpanRelativeTo};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::access::{AccessOptions, AccessRule, ApplyRole, RepoPattern, VariableName};
use crate::dashboard_url::PublicUrl;
use crate::forge::RepoName;
use crate::github::{App, Host, OAuthApp};
use crate::notify::{self, Receivers};
use crate::records::RecordsHome;
use crate::secret_setting::Secret;
use crate::toml_text;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
const DEFAULT_WORKERS: u16 = 4;
const LARGEST_FILE: u64 = 1 << 20;

#[derive(clap::Args, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The settings file. Its keys are the flags below, with `_` for `-`
    #[arg(long, env = "CARINA_SETTINGS", value_name = "FILE")]
    #[serde(skip)]
    settings: Option<PathBuf>,
    /// Where to take webhooks [default: 127.0.0.1:8080]
    #[arg(long, env = "CARINA_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// The repositories to serve, as comma-separated patterns such as `acme/infra,acme/team-*`
    #[arg(long, env = "CARINA_REPOSITORIES", value_name = "PATTERNS", value_delimiter = ',')]
    repositories: Option<Vec<RepoPattern>>,
    /// The GitHub App's ID or client ID
    #[arg(long, env = "CARINA_GITHUB_APP_ID", value_name = "ID")]
    github_app_id: Option<AppId>,
    /// The App's private key, in PEM form
    #[arg(long, env = "CARINA_GITHUB_PRIVATE_KEY_FILE", value_name = "FILE")]
    github_private_key_file: Option<PathBuf>,
    /// The key itself, for platforms that hand out secrets as variables
    #[arg(
        long,
        env = "CARINA_GITHUB_PRIVATE_KEY",
        value_name = "PEM",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    github_private_key: Option<Secret>,
    /// The App's webhook secret. Prefer the variable or the file: other users can see a flag
    #[arg(long, env = "CARINA_WEBHOOK_SECRET", value_name = "SECRET", hide_env_values = true)]
    webhook_secret: Option<Secret>,
    /// Where browsers reach the service. With the next two, it turns the dashboard on
    #[arg(long, env = "CARINA_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,
    /// The App's client ID, with which people sign in to the dashboard
    #[arg(long, env = "CARINA_GITHUB_CLIENT_ID", value_name = "ID")]
    github_client_id: Option<String>,
    /// One of the App's client secrets. Prefer the variable or the file
    #[arg(long, env = "CARINA_GITHUB_CLIENT_SECRET", value_name = "SECRET", hide_env_values = true)]
    github_client_secret: Option<Secret>,
    /// GitHub's REST API [default: follows from --github-url]
    #[arg(long, env = "CARINA_GITHUB_API_URL", value_name = "URL")]
    github_api_url: Option<String>,
    /// Where git fetches OWNER/REPO.git [default: follows from --github-api-url, or github.com]
    #[arg(long, env = "CARINA_GITHUB_URL", value_name = "URL")]
    github_url: Option<String>,
    /// Certificate authorities to trust besides the system's, for GitHub, git and notifications
    #[arg(long, env = "CARINA_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Where the git cache and a single node's queue are kept [default: carina-data]
    #[arg(long, env = "CARINA_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// An SQS FIFO queue that several nodes share
    #[arg(long, env = "CARINA_QUEUE_URL", value_name = "URL")]
    queue_url: Option<String>,
    /// Where reviews, holds and history are kept [default: under carina-bot/ in each state's bucket]
    #[arg(long, env = "CARINA_RECORDS", value_name = "s3://BUCKET/PREFIX")]
    records: Option<RecordsHome>,
    /// The variables that `env()` may read in every repository, comma-separated
    #[arg(long, env = "CARINA_ALLOWED_ENV", value_name = "NAMES", value_delimiter = ',')]
    allowed_env: Option<Vec<VariableName>>,
    /// The repositories that modules and submodules may come from, as comma-separated patterns
    #[arg(long, env = "CARINA_MODULE_REPOSITORIES", value_name = "PATTERNS", value_delimiter = ',')]
    module_repositories: Option<Vec<RepoPattern>>,
    /// A folder of .rego files that judge every repository's changes
    #[arg(long, env = "CARINA_POLICY_DIR", value_name = "DIR")]
    policy_dir: Option<PathBuf>,
    /// A webhook that is told of every apply and all drift. Prefer the variable or the file
    #[arg(long, env = "CARINA_NOTIFY_URL", value_name = "URL", hide_env_values = true)]
    notify_url: Option<Secret>,
    /// What that webhook takes [default: slack at hooks.slack.com, else json]
    #[arg(long, env = "CARINA_NOTIFY_FORMAT", value_name = "FORMAT")]
    notify_format: Option<notify::Format>,
    /// The key with which its JSON is signed
    #[arg(long, env = "CARINA_NOTIFY_SECRET", value_name = "SECRET", hide_env_values = true)]
    notify_secret: Option<Secret>,
    /// How often to look for missed pull requests and merges, or `off` [default: 10m]
    #[arg(long, env = "CARINA_CATCH_UP_INTERVAL", value_name = "TIME")]
    catch_up_interval: Option<Interval>,
    /// How often to look for drift, or `off` [default: 24h]
    #[arg(long, env = "CARINA_DRIFT_INTERVAL", value_name = "TIME")]
    drift_interval: Option<Interval>,
    /// How long running jobs may go on after SIGTERM, before they save and stop [default: 15s]
    #[arg(long, env = "CARINA_SHUTDOWN_GRACE", value_name = "TIME")]
    shutdown_grace: Option<Interval>,
    /// How many pull requests this node plans at once [default: 4]
    #[arg(long, env = "CARINA_PLAN_WORKERS", value_name = "N")]
    plan_workers: Option<NonZeroU16>,
    /// How many repositories this node applies at once [default: 4]
    #[arg(long, env = "CARINA_APPLY_WORKERS", value_name = "N")]
    apply_workers: Option<NonZeroU16>,
    /// The size above which idle repositories leave the git cache [default: 4096]
    #[arg(long, env = "CARINA_GIT_CACHE_MB", value_name = "MB")]
    git_cache_mb: Option<u32>,
    /// How the log on standard error is written [default: text on a terminal, else json]
    #[arg(long, env = "CARINA_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    #[arg(skip)]
    #[serde(default)]
    access: Vec<AccessRule>,
    #[arg(skip)]
    #[serde(default)]
    notify: Vec<notify::Rule>,
}

pub struct Settings {
    pub listen: SocketAddr,
    pub repositories: Served,
    pub app: App,
    pub webhook_secret: SecretString,
    pub host: Host,
    pub ca_file: Option<PathBuf>,
    /// `None` while it is off.
    pub dashboard: Option<DashboardSettings>,
    pub data_dir: PathBuf,
    pub queue_url: Option<String>,
    pub access: AccessOptions,
    pub policy_dir: Option<PathBuf>,
    pub receivers: Receivers,
    pub catch_up_interval: Option<Duration>,
    pub drift_interval: Option<Duration>,
    pub shutdown_grace: Duration,
    pub plan_workers: u16,
    pub apply_workers: u16,
    pub git_cache_bytes: u64,
    pub log_format: Option<LogFormat>,
}

pub struct DashboardSettings {
    pub url: PublicUrl,
    pub app: OAuthApp,
}

impl DashboardSettings {
    /// One that is half set up is a mistake, which would otherwise show only as a page that is not there.
    fn of(url: Option<PublicUrl>, id: Option<String>, secret: Option<Secret>) -> anyhow::Result<Option<Self>> {
        let id = id.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
        let secret = secret.map(|Secret(secret)| secret).filter(|secret| !secret.expose_secret().is_empty());
        if id.is_none() && secret.is_none() {
            return Ok(None);
        }
        let client_id = required(id, "github_client_id", "which the dashboard needs, from the App's page")?;
        let client_secret = required(secret, "github_client_secret", "which the dashboard needs, from the App's page")?;
        let url = required(url, "public_url", "which the dashboard needs, such as \"https://carina.example.com\"")?;
        Ok(Some(Self { url, app: OAuthApp { client_id, client_secret } }))
    }
}

impl Settings {
    /// The sandbox has no SQS, so a trial with the settings of a real installation would take that one's jobs.
    pub fn check_for_sandbox(&self) -> anyhow::Result<()> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let is_ignored =
            variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let has_stand_in = !is_ignored && variable("AWS_ENDPOINT_URL_SQS").or(variable("AWS_ENDPOINT_URL")).is_some();
        if self.queue_url.is_some() && !has_stand_in {
            bail!(
                "the sandbox does not simulate SQS, so `queue_url` would reach a real queue and its jobs. \
                 Give --queue-url '' to use a local queue, or point AWS_ENDPOINT_URL_SQS at a stand-in"
            );
        }
        Ok(())
    }
}

/// The repositories that the operator has chosen.
#[derive(Clone)]
pub struct Served(pub Vec<RepoPattern>);

impl Served {
    pub fn includes(&self, repo: &RepoName) -> bool {
        self.0.iter().any(|pattern| pattern.matches(repo))
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

impl Options {
    pub fn resolve(self) -> anyhow::Result<Settings> {
        let file = self.settings.as_deref().map(Self::read).transpose()?.unwrap_or_default();
        let repositories = self.repositories.or(file.repositories).filter(|patterns| !patterns.is_empty());
        let repositories = Served(required(repositories, "repositories", "such as \"acme/infra\"")?);
        let app_id = required(self.github_app_id.or(file.github_app_id), "github_app_id", "from the App's page")?;
        let secret = self.webhook_secret.or(file.webhook_secret).filter(|secret| !secret.0.expose_secret().is_empty());
        let webhook_secret = required(secret, "webhook_secret", "the one on the App's page")?.0;
        let key = Key::either(self.github_private_key, self.github_private_key_file)?;
        let key = key.or(Key::either(file.github_private_key, file.github_private_key_file)?);
        let interval = |given: Option<Interval>, default| given.map_or(Some(default), |interval| interval.0);
        let workers = |given: Option<NonZeroU16>| given.map_or(DEFAULT_WORKERS, NonZeroU16::get);
        Ok(Settings {
            listen: socket_address(self.listen.or(file.listen).as_deref().unwrap_or(DEFAULT_LISTEN))?,
            repositories,
            app: required(key, "github_private_key_file", "which the App's page generates")?.of(&app_id)?,
            webhook_secret,
            host: Host::new(self.github_url.or(file.github_url), self.github_api_url.or(file.github_api_url))?,
            ca_file: self.ca_file.or(file.ca_file),
            dashboard: DashboardSettings::of(
                self.public_url.or(file.public_url),
                self.github_client_id.or(file.github_client_id),
                self.github_client_secret.or(file.github_client_secret),
            )?,
            data_dir: self.data_dir.or(file.data_dir).unwrap_or_else(|| "carina-data".into()),
            queue_url: self.queue_url.or(file.queue_url).filter(|url| !url.is_empty()),
            access: AccessOptions {
                rules: file.access,
                records: self.records.or(file.records),
                allowed_env: self.allowed_env.or(file.allowed_env).unwrap_or_default(),
                module_repositories: self.module_repositories.or(file.module_repositories).unwrap_or_default(),
                ambient_plan_role: None,
                ambient_plan_instead: Default::default(),
                ambient_apply_role: ApplyRole::Caller,
            },
            policy_dir: self.policy_dir.or(file.policy_dir),
            receivers: receivers(
                notify::Rule::for_all(
                    self.notify_url.or(file.notify_url),
                    self.notify_format.or(file.notify_format),
                    self.notify_secret.or(file.notify_secret),
                )
                .context("cannot use `notify_url`")?,
                file.notify,
            )?,
            catch_up_interval: interval(self.catch_up_interval.or(file.catch_up_interval), Duration::from_mins(10)),
            drift_interval: interval(self.drift_interval.or(file.drift_interval), Duration::from_hours(24)),
            shutdown_grace: interval(self.shutdown_grace.or(file.shutdown_grace), Duration::from_secs(15))
                .unwrap_or_default(),
            plan_workers: workers(self.plan_workers.or(file.plan_workers)),
            apply_workers: workers(self.apply_workers.or(file.apply_workers)),
            git_cache_bytes: u64::from(self.git_cache_mb.or(file.git_cache_mb).unwrap_or(4096)) << 20,
            log_format: self.log_format.or(file.log_format),
        })
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        let mut options: Self = toml_text::parse(&read_text(path)?)
            .map_err(|mistake| anyhow::anyhow!("{}:{}: {}", path.display(), mistake.line, mistake.message))?;
        let folder = path.parent().unwrap_or(path);
        for relative in
            [&mut options.github_private_key_file, &mut options.data_dir, &mut options.policy_dir, &mut options.ca_file]
                .into_iter()
                .flatten()
        {
            *relative = folder.join(&relative);
        }
        Ok(options)
    }
}

fn receivers(for_all: Option<notify::Rule>, tables: Vec<notify::Rule>) -> anyhow::Result<Receivers> {
    let mut receivers = Receivers::default();
    for_all.map(|rule| receivers.add("`notify_url`", rule)).transpose()?;
    for (rule, number) in tables.into_iter().zip(1..) {
        receivers.add(&format!("[[notify]] number {number}"), rule)?;
    }
    Ok(receivers)
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read = |file| std::io::Read::read_to_end(&mut std::io::Read::take(file, LARGEST_FILE + 1), &mut bytes);
    let size = std::fs::File::open(path).and_then(read).with_context(|| format!("cannot read {}", path.display()))?;
    if size as u64 > LARGEST_FILE {
        bail!("{} is over 1 MiB, so it cannot be the right file", path.display());
    }
    let text = String::from_utf8(bytes).ok().with_context(|| format!("{}: save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn required<T>(value: Option<T>, key: &str, hint: &str) -> anyhow::Result<T> {
    value.with_context(|| {
        format!(
            "`{key}` is not set ({hint}). Give --{}, set CARINA_{}, or name a settings file with --settings; \
             `carina-bot setup` writes one",
            key.replace('_', "-"),
            key.to_ascii_uppercase()
        )
    })
}

fn socket_address(text: &str) -> anyhow::Result<SocketAddr> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|mut found| found.next());
    found.with_context(|| format!("`listen` is {text:?}; write an address and a port, as in \"0.0.0.0:8080\""))
}

enum Key {
    Text(Secret),
    File(PathBuf),
}

impl Key {
    fn either(text: Option<Secret>, file: Option<PathBuf>) -> anyhow::Result<Option<Self>> {
        match (text, file) {
            (Some(_), Some(_)) => bail!("set `github_private_key` or `github_private_key_file`, not both"),
            (text, file) => Ok(text.map(Self::Text).or(file.map(Self::File))),
        }
    }

    fn of(self, app: &AppId) -> anyhow::Result<App> {
        let (pem, source) = match self {
            // A key that was pasted into a one-line field has `\n` written out.
            Self::Text(Secret(text)) => (text.expose_secret().replace("\\n", "\n"), "`github_private_key`".to_owned()),
            Self::File(path) => (read_text(&path)?, path.display().to_string()),
        };
        App::new(&app.to_string(), pem.as_bytes()).with_context(|| format!("cannot use {source}"))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected the App's ID or its client ID")]
enum AppId {
    Number(u64),
    Text(String),
}

impl FromStr for AppId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() { Err("it is empty") } else { Ok(Self::Text(text.to_owned())) }
    }
}

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.trim().fmt(f),
        }
    }
}

/// `None` is `off`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Interval(Option<Duration>);

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        let span = text.trim().parse::<Span>().ok();
        let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let sensible = Duration::from_secs(1)..=Duration::from_hours(366 * 24);
        match length.and_then(|length| Duration::try_from(length).ok()).filter(|length| sensible.contains(length)) {
            Some(length) => Ok(Self(Some(length))),
            None => Err(format!("{text:?} is not \"off\" or a time from 1s to 366d, such as \"10m\" or \"24h\"")),
        }
    }
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_needs_a_unit() {
        let seconds = |text: &str| text.parse::<Interval>().map(|interval| interval.0.map(|length| length.as_secs()));
        assert_eq!(seconds("90s"), Ok(Some(90)));
        assert_eq!(seconds("1h 30m"), Ok(Some(5400)));
        assert_eq!(seconds("7d"), Ok(Some(604_800)));
        assert_eq!(seconds("Off"), Ok(None));
        for text in ["10", "0s", "-5m", "1 month", "daily", ""] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }
}
