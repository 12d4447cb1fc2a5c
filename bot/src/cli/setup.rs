//! `setup`: creates the GitHub App through the manifest flow, and writes the service's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use askama::Template;
use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use serde::Deserialize;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Exit, terminal};
use crate::access::RepoPattern;
use crate::dashboard_url::PublicUrl;
use crate::github::{EVENTS, Host, Level, NewApp, PERMISSIONS, Transport};
use crate::server::serve_http;

/// GitHub's own limit for the flow.
const PATIENCE: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub struct Args {
    /// Where GitHub will reach the service, such as https://carina.example.com
    #[arg(long, value_name = "URL")]
    url: String,
    /// The repositories to serve, as comma-separated patterns such as `acme/infra,acme/team-*`
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', required = true)]
    repositories: Vec<RepoPattern>,
    /// The organisation that will own the App [default: your own account]
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
    /// GitHub Enterprise's address [default: https://github.com]
    #[arg(long, env = "CARINA_GITHUB_URL", value_name = "URL")]
    github_url: Option<String>,
    /// Certificate authorities to trust besides the system's
    #[arg(long, env = "CARINA_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The settings file to write. The App's key goes beside it
    #[arg(long, value_name = "FILE", default_value = "carina-service.toml")]
    out: PathBuf,
    /// Leave the dashboard off
    #[arg(long)]
    no_dashboard: bool,
    /// Where your browser meets this command
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

struct Flow {
    args: Args,
    host: Host,
    /// Only the browser that we sent to GitHub knows it.
    state: String,
    page: String,
    /// Where to install the App, once it exists.
    created: Mutex<Option<anyhow::Result<String>>>,
    ended: CancellationToken,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let host = Host::new(args.github_url.clone(), None)?;
    args.ca_file.iter().try_for_each(|file| crate::authorities::trust(file))?;
    // GitHub hands the key out once, so what would stop us saving it must be found first.
    for file in [args.out.clone(), key_file(&args.out)] {
        ensure!(!file.exists(), "{} exists; move it away, or choose another --out", file.display());
    }
    ensure!(key_file(&args.out) != args.out, "--out names the settings file; end it in .toml");
    temporary_beside(&args.out)?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let here = format!("http://{}", listener.local_addr()?);
    let state = uuid::Uuid::new_v4().simple().to_string();
    let page = page(&args, &host, &here, &state)?;
    warn_of_other_owners(&args)?;
    terminal::print(&format!("Open this page in your browser:\n\n  {here}/?state={state}\n\n"))?;

    let flow = Arc::new(Flow { args, host, state, page, created: Mutex::default(), ended: CancellationToken::new() });
    let router = Router::new().route("/", get(start)).route("/created", get(created)).with_state(Arc::clone(&flow));
    let _ = tokio::time::timeout(PATIENCE, serve_http(listener, router, flow.ended.clone())).await;
    let install_url =
        flow.created.lock().await.take().context("GitHub did not come back within an hour; start again")??;
    let out = flow.args.out.display();
    terminal::print(&format!(
        "Wrote {out} and {}. Next:\n\n  1. Install the App: {install_url}\n  \
         2. Fill in [[access]] at the end of {out}, with the bucket and the roles, unless deploy/service runs it\n  \
         3. carina-bot doctor --settings {out}\n  4. carina-bot serve --settings {out}\n",
        key_file(&flow.args.out).display()
    ))?;
    Ok(Exit::Success)
}

fn base_url(args: &Args) -> &str {
    args.url.trim_end_matches('/').trim_end_matches("/webhook")
}

/// `None` if there is to be no dashboard. A service below a path of its host can have none.
fn public_url(args: &Args) -> Option<PublicUrl> {
    base_url(args).parse().ok().filter(|_| !args.no_dashboard)
}

/// The App is private, and GitHub installs such an App only on the account that owns it.
fn warn_of_other_owners(args: &Args) -> anyhow::Result<()> {
    let patterns = args.repositories.iter().map(|pattern| pattern.to_string().to_ascii_lowercase());
    let mut owners = BTreeSet::from_iter(patterns.filter_map(|pattern| Some(pattern.split_once('/')?.0.to_owned())));
    owners.retain(|owner| !owner.contains(['*', '?', '[', '{']));
    owners.retain(|owner| args.org.as_ref().is_none_or(|org| !org.eq_ignore_ascii_case(owner)));
    if owners.is_empty() {
        return Ok(());
    }
    let (owners, owner) = (Vec::from_iter(owners).join(", "), args.org.as_deref().unwrap_or("your own account"));
    Ok(terminal::print(&format!(
        "The App will belong to {owner}, and can be installed only there. If that is not {owners}, start again with \
         --org, or make the App public afterwards under its \"Advanced\" settings.\n\n"
    ))?)
}

fn page(args: &Args, host: &Host, here: &str, state: &str) -> anyhow::Result<String> {
    #[derive(Template)]
    #[template(path = "setup/page.html")]
    struct Page {
        webhook_url: String,
        permissions: [(&'static str, Level, &'static str); PERMISSIONS.len()],
        action: String,
        manifest: serde_json::Value,
    }
    let base = base_url(args);
    let is_web = base.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    ensure!(is_web, "--url is {:?}; write the service's address, as in https://carina.example.com", args.url);
    let (owner, name) = match &args.org {
        None => (String::new(), "carina-bot".to_owned()),
        Some(org) if org.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) && !org.is_empty() => {
            (format!("/organizations/{org}"), format!("carina-{org}"))
        }
        Some(org) => bail!("--org is {org:?}; write the name as it is in the organisation's URL"),
    };
    let webhook_url = format!("{base}/webhook");
    let manifest = serde_json::json!({
        "name": name,
        "url": base,
        "description": "Plans Carina pull requests and applies them on merge",
        "public": false,
        "hook_attributes": { "url": webhook_url },
        "redirect_url": format!("{here}/created"),
        "callback_urls": Vec::from_iter(public_url(args).map(|url| url.join(PublicUrl::CALLBACK_PATH))),
        "default_permissions": BTreeMap::from(PERMISSIONS.map(|(name, level, _)| (name, level))),
        "default_events": EVENTS,
    });
    let action = format!("{}{owner}/settings/apps/new?state={state}", host.url);
    Ok(Page { webhook_url, permissions: PERMISSIONS, action, manifest }.render()?)
}

#[derive(Deserialize)]
struct Visit {
    #[serde(default)]
    state: String,
    #[serde(default)]
    code: String,
}

const STRANGER: (StatusCode, &str) = (StatusCode::FORBIDDEN, "Open the address that `carina-bot setup` printed.\n");

async fn start(State(flow): State<Arc<Flow>>, Query(visit): Query<Visit>) -> Response {
    if visit.state == flow.state { Html(flow.page.clone()).into_response() } else { STRANGER.into_response() }
}

async fn created(State(flow): State<Arc<Flow>>, Query(visit): Query<Visit>) -> Response {
    if visit.state != flow.state || visit.code.is_empty() {
        return STRANGER.into_response();
    }
    // A task of its own, so that a closed tab cannot lose the key between its arrival and its file.
    let answering = tokio::spawn(async move {
        let mut created = flow.created.lock().await;
        if created.is_none() {
            *created = Some(flow.claim(&visit.code).await);
        }
        flow.ended.cancel();
        match &*created {
            Some(Ok(install_url)) => Redirect::to(install_url).into_response(),
            _ => (StatusCode::BAD_GATEWAY, "That failed. Your terminal says why.\n").into_response(),
        }
    });
    answering.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

impl Flow {
    async fn claim(&self, code: &str) -> anyhow::Result<String> {
        #[derive(Template)]
        #[template(path = "setup/settings.toml", escape = "none")]
        struct SettingsFile {
            repositories: toml::Value,
            github_url: toml::Value,
            github_api_url: toml::Value,
            ca_file: Option<toml::Value>,
            app_id: u64,
            key_file: toml::Value,
            webhook_secret: toml::Value,
            /// The address, the client ID and the client secret.
            dashboard: Option<[toml::Value; 3]>,
        }
        let app = NewApp::claim(&Transport::new(&self.host.api_url)?, code).await?;
        let key_file = key_file(&self.args.out);
        write_private(&key_file, &app.pem)?;
        let client = app.client_id.zip(app.client_secret);
        let settings = SettingsFile {
            dashboard: public_url(&self.args)
                .zip(client)
                .map(|(url, (id, secret))| [url.to_string(), id, secret].map(Into::into)),
            repositories: self.args.repositories.iter().map(ToString::to_string).collect::<Vec<_>>().into(),
            github_url: self.host.url.as_str().into(),
            github_api_url: self.host.api_url.as_str().into(),
            ca_file: self.args.ca_file.as_ref().and_then(|file| Some(file.canonicalize().ok()?.to_str()?.into())),
            app_id: app.id,
            key_file: key_file.file_name().unwrap_or_default().to_string_lossy().as_ref().into(),
            webhook_secret: app.webhook_secret.unwrap_or_default().into(),
        };
        write_private(&self.args.out, &format!("{}\n", settings.render()?))?;
        Ok(format!("{}/installations/new", app.html_url))
    }
}

fn key_file(settings: &Path) -> PathBuf {
    settings.with_extension("pem")
}

/// Only its owner can read a temporary file.
fn temporary_beside(path: &Path) -> anyhow::Result<NamedTempFile> {
    let folder = carina_lang::directory_of(path);
    NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))
}

fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let mut file = temporary_beside(path)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| Ok(file.persist_noclobber(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}
