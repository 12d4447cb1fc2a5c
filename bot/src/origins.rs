//! Which other repositories a stack may take modules from, and with whose credentials they are fetched.

use std::sync::Arc;

use async_trait::async_trait;
use carina_lang::RepositoryName;
use sha2::{Digest, Sha256};

use crate::access::AccessControl;
use crate::engine::{Engine, PlanMode};
use crate::forge::{Forge, ForgeError, RepoName, Server};
use crate::github::Host;
use crate::repo::{Fetch, Origin, Origins, Remote, Unfetched};

/// A preview gives one answer for every refusal, so that it does not even tell whether a repository exists.
const IN_PREVIEW: &str = "a preview reads only the public repositories that the bot is allowed to; \
                          a writer can ask for a full plan with `/carina plan`";

/// For the service and the Action: what the operator allows, with the token that reads the repository itself.
pub struct AllowedOrigins {
    server: Option<Arc<dyn Server>>,
    access_control: Arc<dyn AccessControl>,
    repo: RepoName,
    mode: PlanMode,
}

impl AllowedOrigins {
    pub fn new(engine: &Engine, forge: &dyn Forge, mode: PlanMode) -> Self {
        Self { server: forge.server(), access_control: engine.access_control.clone(), repo: engine.repo.clone(), mode }
    }

    fn check_allowed(&self, name: &RepoName) -> Result<(), Unfetched> {
        if name.is_same(&self.repo) || self.access_control.may_take_modules_from(&self.repo, name) {
            return Ok(());
        }
        Err(self.refusal(format!(
            "{} may not take modules from {name}; whoever runs the bot can allow it, under `module_repositories` for \
             the service or `module-repositories` for the Action",
            self.repo
        )))
    }

    fn refusal(&self, cause: String) -> Unfetched {
        Unfetched::Refused(if self.mode == PlanMode::Offline { IN_PREVIEW.to_owned() } else { cause })
    }
}

#[async_trait]
impl Origins for AllowedOrigins {
    fn server_url(&self) -> String {
        self.server.as_ref().map(|server| server.url()).unwrap_or_default()
    }

    fn own_name(&self) -> Option<RepositoryName> {
        self.repo.as_str().parse().ok()
    }

    async fn origin(&self, name: &RepositoryName) -> Result<Origin, Unfetched> {
        let name = RepoName::try_from(name.to_string()).map_err(Unfetched::Refused)?;
        self.check_allowed(&name)?;
        let server =
            self.server.as_ref().ok_or_else(|| self.refusal("there is no other repository here".to_owned()))?;
        let found = server.repository(&name).await.map_err(|error| match error {
            ForgeError::Unavailable(_) => Unfetched::Failed(error.to_string()),
            _ => self
                .refusal(format!("{error}; install the App on {name} too, or give the Action a `token` that reads it")),
        })?;
        // A name still leads to a repository that has been given to someone else.
        self.check_allowed(&found.name)?;
        if self.mode == PlanMode::Offline && found.is_private && !found.name.is_same(&self.repo) {
            return Err(Unfetched::Refused(IN_PREVIEW.to_owned()));
        }
        Ok(Origin { folder: found.id.to_string(), remote: found.remote, fetch: Fetch::Always })
    }
}

/// For the command line: any repository that the user's own git can read.
pub struct UserOrigins(pub Fetch);

fn configured_host() -> anyhow::Result<Host> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    match (variable("CARINA_GITHUB_URL"), variable("CARINA_GITHUB_API_URL")) {
        (None, None) => Host::new(variable("GITHUB_SERVER_URL"), None),
        (url, api_url) => Host::new(url, api_url),
    }
}

#[async_trait]
impl Origins for UserOrigins {
    fn server_url(&self) -> String {
        configured_host().map(|host| host.url).unwrap_or_default()
    }

    fn own_name(&self) -> Option<RepositoryName> {
        None
    }

    async fn origin(&self, name: &RepositoryName) -> Result<Origin, Unfetched> {
        let host = configured_host().map_err(|error| Unfetched::Refused(format!("CARINA_GITHUB_URL: {error}")))?;
        let url = format!("{}/{name}.git", host.url);
        Ok(Origin {
            folder: hex::encode(&Sha256::digest(&url)[..16]),
            remote: Remote { url, token: None },
            fetch: self.0,
        })
    }
}
