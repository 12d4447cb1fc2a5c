//! The engine as the bot uses it: what a repository's code may see, and loading off the async threads.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use carina_core::provider::Connector;
use carina_lang::{Answer, Config, Diagnostics, Host, Loader};
use carina_schema::Catalog;
use tokio::runtime::Handle;

use crate::repo::{OutlineCache, Settings, Survey, Tree};

pub struct Engine {
    pub connector: Arc<dyn Connector>,
    pub catalog: Arc<Catalog>,
    environment: Arc<Environment>,
    /// An outline may depend on `env()`, so what was seen with access must not answer for a fork.
    outlines: HashMap<Access, Arc<OutlineCache>>,
}

/// The variables that `env()` may read.
pub enum Environment {
    All,
    Only(BTreeSet<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Full,
    /// Nothing is read from state, AWS or the environment.
    Offline,
}

impl Engine {
    pub fn new(connector: Arc<dyn Connector>, catalog: Arc<Catalog>, environment: Environment) -> Self {
        let outlines = [Access::Full, Access::Offline].map(|access| (access, Arc::default())).into();
        Self { connector, catalog, environment: Arc::new(environment), outlines }
    }

    pub async fn survey(&self, tree: Arc<Tree>, settings: &Settings, access: Access) -> Survey {
        let host: Arc<dyn Host> = match access {
            Access::Offline => Arc::new(Withholding),
            Access::Full => Arc::new(Trusting {
                environment: self.environment.clone(),
                connector: self.connector.clone(),
                runtime: Handle::current(),
                decrypted: Mutex::default(),
            }),
        };
        let loader = Loader { files: tree.clone(), host, catalog: self.catalog.clone() };
        let (settings, outlines) = (settings.clone(), self.outlines[&access].clone());
        blocking(move || Survey::new(tree, &loader, &settings, &outlines)).await
    }
}

pub async fn load(survey: &Survey, dir: &Path) -> Result<Arc<Config>, Diagnostics> {
    let (loader, dir) = (survey.loader.clone(), dir.to_owned());
    blocking(move || carina_lang::load(&loader, &dir).map(Arc::new)).await
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

struct Withholding;

impl Host for Withholding {
    fn env(&self, _: &str) -> Answer {
        Answer::Withheld
    }

    fn decrypt(&self, _: &[u8], _: Option<&str>) -> Answer {
        Answer::Withheld
    }
}

struct Trusting {
    environment: Arc<Environment>,
    connector: Arc<dyn Connector>,
    runtime: Handle,
    decrypted: Mutex<HashMap<Ciphertext, Result<String, String>>>,
}

/// The bytes, and the key that was named with them.
type Ciphertext = (Vec<u8>, Option<String>);

impl Host for Trusting {
    fn env(&self, name: &str) -> Answer {
        if matches!(&*self.environment, Environment::Only(allowed) if !allowed.contains(name)) {
            return Answer::Refused(format!(
                "a pull request may not read the variable {name}; whoever runs the bot can allow it in CARINA_ALLOW_ENV"
            ));
        }
        std::env::var(name).map_or_else(|_| Answer::Refused(format!("the variable {name} is not set")), Answer::Plain)
    }

    /// Always a secret: otherwise a pull request could print whatever the bot's role can decrypt.
    fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Answer {
        let mut known = self.decrypted.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = known.entry((ciphertext.to_vec(), key.map(str::to_owned))).or_insert_with(|| {
            let bytes = tokio::task::block_in_place(|| self.runtime.block_on(self.connector.decrypt(ciphertext, key)));
            String::from_utf8(bytes.map_err(|error| format!("KMS could not decrypt it: {error}"))?)
                .map_err(|_| "what KMS decrypted is not UTF-8 text".to_owned())
        });
        answer.clone().map_or_else(Answer::Refused, Answer::Secret)
    }
}
