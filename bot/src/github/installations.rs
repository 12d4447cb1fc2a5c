//! The App as a whole: how it is made, what it may do and where it is installed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::{Client, Repeat};
use super::{App, Credentials, GitHub, Host, RecentWrites, Transport};
use crate::event::{Event, EventKind};
use crate::forge::{ForgeError, InstallationId, RepoName, url_segment};

/// The least that the service needs, each with what it is for.
pub const PERMISSIONS: [(&str, Level, &str); 7] = [
    ("checks", Level::Write, "the plan and apply checks"),
    ("contents", Level::Read, "fetching with git"),
    ("issues", Level::Write, "commands, and drift issues"),
    ("members", Level::Read, "rules that name teams"),
    ("merge_queues", Level::Read, "planning a merge queue's commits"),
    ("metadata", Level::Read, "who may write"),
    ("pull_requests", Level::Write, "comments"),
];

/// An App that may write checks gets their events without asking.
pub const EVENTS: [&str; 4] = ["issue_comment", "merge_group", "pull_request", "push"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Read,
    Write,
    /// Also whatever GitHub adds later.
    #[serde(other)]
    Admin,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

/// What an App asks for, or what an installation has accepted.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Powers {
    pub permissions: BTreeMap<String, Level>,
    pub events: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Profile {
    pub slug: String,
    pub html_url: String,
    #[serde(flatten)]
    pub powers: Powers,
}

#[derive(Debug, Deserialize)]
pub struct Installation {
    pub id: InstallationId,
    /// The page of its settings.
    pub html_url: String,
    pub suspended_at: Option<String>,
    /// `User` or `Organization`.
    target_type: Option<String>,
    account: Option<Account>,
    #[serde(flatten)]
    pub powers: Powers,
}

#[derive(Debug, Deserialize)]
struct Account {
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl Installation {
    /// A personal account has no teams, and so never grants `members`.
    pub fn can_grant(&self, permission: &str) -> bool {
        let kind = self.target_type.as_ref().or(self.account.as_ref().and_then(|account| account.kind.as_ref()));
        permission != "members" || kind.is_none_or(|kind| kind != "User")
    }
}

/// A repository that the App can reach. The queue stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub repo: RepoName,
    pub default_branch: String,
    pub installation: InstallationId,
}

impl Installed {
    pub fn event(&self, kind: EventKind) -> Event {
        let Self { repo, default_branch, installation } = self.clone();
        Event { repo, default_branch, installation: Some(installation), kind }
    }
}

/// What GitHub hands out, once, for a manifest that its owner has accepted.
#[derive(Deserialize)]
pub struct NewApp {
    pub id: u64,
    pub html_url: String,
    pub pem: String,
    pub webhook_secret: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
}

impl NewApp {
    pub async fn claim(transport: &Transport, code: &str) -> Result<Self, ForgeError> {
        let path = format!("/app-manifests/{}/conversions", url_segment(code));
        let claimed = Client::anonymous(transport).post_nothing(&path, Repeat::Harmless).await;
        // Until it is used, the code is as good as the App's key.
        claimed
            .map_err(|error| ForgeError::Rejected(format!("the new App: {error}").replace(&url_segment(code), "CODE")))
    }
}

/// One App on one GitHub. Clones share their tokens and connections.
#[derive(Clone)]
pub struct AppClient {
    transport: Arc<Transport>,
    app: Arc<App>,
    server_url: String,
}

impl AppClient {
    pub fn new(host: &Host, app: App) -> anyhow::Result<Self> {
        Ok(Self {
            transport: Arc::new(Transport::new(&host.api_url)?),
            app: Arc::new(app),
            server_url: host.url.clone(),
        })
    }

    /// How long until the installation's rate limit lets requests through again.
    pub fn rate_limited_for(&self, installation: InstallationId) -> Option<Duration> {
        self.transport.rate_limit(Some(installation)).wait()
    }

    pub fn recent_writes(&self, installation: InstallationId) -> RecentWrites {
        self.transport.rate_limit(Some(installation)).recent_writes()
    }

    pub fn repository(&self, installation: InstallationId, repo: &RepoName) -> GitHub {
        GitHub {
            transport: Arc::clone(&self.transport),
            credentials: Credentials::Installation(Arc::clone(&self.app), installation),
            server_url: self.server_url.clone(),
            repo: repo.clone(),
            id: OnceLock::new(),
        }
    }

    pub async fn profile(&self) -> Result<Profile, ForgeError> {
        Client::as_app(&self.transport, &self.app).get("/app").await
    }

    pub async fn installations(&self) -> Result<Vec<Installation>, ForgeError> {
        Client::as_app(&self.transport, &self.app).list("/app/installations").await
    }

    /// Leaves out the archived ones, where nothing can be posted.
    pub async fn repositories(&self, installation: InstallationId) -> Result<Vec<Installed>, ForgeError> {
        #[derive(Deserialize)]
        struct Page {
            repositories: Vec<Repository>,
        }
        #[derive(Deserialize)]
        struct Repository {
            full_name: RepoName,
            default_branch: String,
            #[serde(default)]
            archived: bool,
        }
        let credentials = Credentials::Installation(Arc::clone(&self.app), installation);
        let client = Client::new(&self.transport, &credentials);
        let all = client.list_within("/installation/repositories", |page: Page| page.repositories).await?;
        let installed =
            |one: Repository| Installed { repo: one.full_name, default_branch: one.default_branch, installation };
        Ok(all.into_iter().filter(|one| !one.archived).map(installed).collect())
    }
}
