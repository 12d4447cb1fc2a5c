//! What the commands that work on a directory share: the configuration, the cloud and the user.

use std::env::VarError;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use carina_core::Stack;
use carina_core::apply::Locking;
use carina_core::backend::StateLocation;
use carina_core::provider::Connector;
use carina_lang::{Answer, BackendConfig, Config, Host, Loader};
use serde::Deserialize;
use tokio::runtime::Handle;

use super::{Global, terminal};
use crate::cloud::{self, Cloud};
use crate::origins::UserOrigins;
use crate::records::{Records, RecordsHome};
use crate::repo::{Fetch, OtherRepositories, RepositoryCaches, RepositoryFiles, SETTINGS_FILE, Settings};

#[derive(Clone)]
pub struct Workspace {
    pub dir: PathBuf,
    pub loader: Loader,
    pub connector: Arc<dyn Connector>,
    is_sandbox: bool,
}

/// Whether `decrypt()` may call KMS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Offline,
    Cloud,
}

#[derive(clap::Args)]
pub struct LockArgs {
    /// Lock the state. Without the lock, two runs can undo each other's work
    #[arg(long, default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    lock: bool,
    /// How long to wait for a lock that is held, such as 90s or 10min
    #[arg(long, default_value = "0s", value_parser = duration, value_name = "DURATION")]
    lock_timeout: Duration,
}

#[derive(clap::Args)]
pub struct RecordsArgs {
    /// Where the bot keeps its records, if not in the state's bucket
    #[arg(long, env = "CARINA_RECORDS", value_name = "s3://BUCKET/PREFIX")]
    records: Option<RecordsHome>,
}

impl RecordsArgs {
    pub fn open(&self, workspace: &Workspace) -> Records {
        Records::new(Arc::clone(&workspace.connector), self.records.clone())
    }
}

/// `USER@HOST`, as a lock and a history name whoever runs the command.
pub fn who() -> String {
    let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    format!("{}@{}", user.as_deref().unwrap_or("unknown"), gethostname::gethostname().to_string_lossy())
}

impl LockArgs {
    pub fn locking(&self) -> Locking {
        if !self.lock {
            terminal::warn("the state is not locked, so nothing keeps another run out");
            return Locking::Off;
        }
        Locking::On { who: who(), wait: self.lock_timeout }
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let signed: jiff::SignedDuration =
        text.parse().map_err(|_| "write a number with s, min or h after it".to_owned())?;
    signed.try_into().map_err(|_| "it cannot be negative".to_owned())
}

/// The disk and the environment, with no cloud.
pub fn offline_loader() -> Loader {
    terminal::show_engine_warnings();
    let files = Arc::new(RepositoryFiles::of_disk(other_repositories(Fetch::IfMissing)));
    Loader::new(files, Arc::new(ProcessHost { kms: None }), cloud::catalog())
}

/// With no home, they are kept in the working directory. In a shared temporary folder another user could plant them.
pub fn other_repositories(fetch: Fetch) -> Arc<OtherRepositories> {
    let caches = cloud::cache_folder().unwrap_or_else(|| ".carina-bot".into());
    OtherRepositories::new(RepositoryCaches::new(caches.join("modules")), UserOrigins(fetch))
}

impl Workspace {
    pub fn open(dir: &Path, global: &Global, reach: Reach) -> anyhow::Result<Self> {
        let offline = offline_loader();
        let connector: Arc<dyn Connector> =
            Arc::new(Cloud::open(global.sandbox.as_deref(), Arc::clone(&offline.catalog))?);
        let kms = (reach == Reach::Cloud).then(|| (Arc::clone(&connector), Handle::current()));
        let loader = Loader { host: Arc::new(ProcessHost { kms }), ..offline };
        Ok(Self { dir: dir.to_owned(), loader, connector, is_sandbox: global.sandbox.is_some() })
    }

    /// Another directory, on the same cloud.
    pub fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), ..self.clone() }
    }

    pub fn load(&self) -> anyhow::Result<Arc<Config>> {
        let config = carina_lang::load(&self.loader, &self.dir)?;
        terminal::show_diagnostics(&config.warnings);
        Ok(Arc::new(config))
    }

    /// Those of the git repository around it, as they are on disk. A mistake in them stops no local command.
    pub fn settings(&self) -> Settings {
        let real = self.dir.canonicalize().unwrap_or_default();
        let Some(root) = carina_lang::repository_root(&real) else { return Settings::default() };
        let read = match std::fs::read_to_string(root.join(SETTINGS_FILE)) {
            Ok(text) => Settings::parse(&text).map_err(|mistake| mistake.to_string()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Settings::default()),
            Err(error) => Err(format!("cannot read {SETTINGS_FILE}: {error}")),
        };
        read.inspect_err(|why| terminal::warn(&format!("{why}; the checks have their default levels")))
            .unwrap_or_default()
    }

    /// The files as far as they can be read without the variables that only an apply is given.
    pub fn load_without_unset_variables(&self) -> anyhow::Result<Arc<Config>> {
        let host = Arc::new(UnsetIsUnknown(Arc::clone(&self.loader.host)));
        Ok(Arc::new(carina_lang::load(&Loader { host, ..self.loader.clone() }, &self.dir)?))
    }

    /// Where the state is, even while the resources have mistakes in them.
    pub fn backend(&self) -> anyhow::Result<BackendConfig> {
        let summary = carina_lang::summarise(&self.loader, &self.dir);
        match summary.backend.filter(|_| summary.is_stack) {
            Some(backend) => Ok(backend),
            None => Ok(self.load()?.backend.clone()),
        }
    }

    pub async fn stack(&self, backend: &BackendConfig) -> anyhow::Result<Stack> {
        Ok(Stack::open(Arc::clone(&self.connector), backend, &self.loader.catalog).await?)
    }

    /// A changed backend finds no state, and would plan to create everything again.
    pub async fn check_state_has_not_been_left_behind(&self, backend: &BackendConfig) -> anyhow::Result<()> {
        let location = StateLocation::from(backend);
        let Some(earlier) =
            self.earlier_location()?.filter(|earlier| !self.is_sandbox && !is_same_place(earlier, &location))
        else {
            return Ok(());
        };
        if self.stack(backend).await?.exists() {
            return Ok(());
        }
        bail!(
            "{location} has no state, but this directory has used {earlier}. Move it with `carina-bot state migrate {} \
             --from {earlier}`. To start afresh, delete carina-backend.lock and any local state instead",
            self.dir.display()
        )
    }

    /// What Carina's `init` recorded, or else a state at the default place.
    fn earlier_location(&self) -> anyhow::Result<Option<StateLocation>> {
        #[derive(Deserialize)]
        #[serde(tag = "backend_type", content = "attributes", rename_all = "lowercase")]
        enum Recorded {
            S3 {
                bucket: Option<String>,
                key: Option<String>,
            },
            Local {
                path: Option<PathBuf>,
            },
            #[serde(untagged)]
            Other(serde::de::IgnoredAny),
        }
        let file = self.dir.join("carina-backend.lock");
        let recorded = match std::fs::read(&file) {
            Ok(body) => {
                serde_json::from_slice(&body).with_context(|| format!("{} is damaged: delete it", file.display()))?
            }
            Err(_) => Recorded::Local { path: None },
        };
        Ok(match recorded {
            Recorded::S3 { bucket: Some(bucket), key: Some(key) } => Some(StateLocation::S3 { bucket, key }),
            Recorded::Local { path } => {
                let path = self.dir.join(path.unwrap_or_else(|| "carina.state.json".into()));
                path.exists().then_some(StateLocation::Local { path })
            }
            Recorded::S3 { .. } | Recorded::Other(_) => None,
        })
    }
}

/// Two paths may be spelt differently and be one file, which need not exist yet.
pub fn is_same_place(one: &StateLocation, other: &StateLocation) -> bool {
    absolute(one) == absolute(other)
}

pub fn absolute(location: &StateLocation) -> StateLocation {
    let StateLocation::Local { path } = location else { return location.clone() };
    StateLocation::Local { path: carina_lang::real_path(path) }
}

struct ProcessHost {
    kms: Option<(Arc<dyn Connector>, Handle)>,
}

impl Host for ProcessHost {
    fn env(&self, name: &str) -> Answer {
        match std::env::var(name) {
            Ok(value) => Answer::Plain(value),
            Err(VarError::NotPresent) => {
                Answer::Refused("the variable is not set. Set it, if only to nothing".to_owned())
            }
            Err(VarError::NotUnicode(_)) => Answer::Refused("the variable's value is not UTF-8".to_owned()),
        }
    }

    /// What was worth encrypting is a secret, whether or not `secret()` says so.
    fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Answer {
        let Some((connector, runtime)) = &self.kms else { return Answer::Withheld };
        match tokio::task::block_in_place(|| runtime.block_on(connector.decrypt(ciphertext, key)))
            .map(String::from_utf8)
        {
            Ok(Ok(text)) => Answer::Secret(text),
            Ok(Err(_)) => Answer::Refused("what it decrypts to is not UTF-8".to_owned()),
            Err(error) => Answer::Refused(format!("KMS could not decrypt it: {error}")),
        }
    }
}

struct UnsetIsUnknown(Arc<dyn Host>);

impl Host for UnsetIsUnknown {
    fn env(&self, name: &str) -> Answer {
        match self.0.env(name) {
            Answer::Refused(_) => Answer::Withheld,
            answer => answer,
        }
    }

    fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Answer {
        self.0.decrypt(ciphertext, key)
    }
}
