//! Chooses between AWS and the sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use carina_aws::{AwsConnector, Registry, Transport};
use carina_core::backend::{Backend, BackendError, LocalBackend, StateLocation, StateStore};
use carina_core::prices::{PriceQuery, Product};
use carina_core::provider::{CloudError, Connector, Provider};
use carina_lang::{AssumeRole, BackendConfig, ProviderSettings};
use carina_sandbox::Sandbox;
use carina_schema::Catalog;
use sha2::{Digest, Sha256};

/// The resource types, and the way to the cloud that has them. Opening it makes no call, and clones share their clients.
#[derive(Clone)]
pub struct Cloud {
    catalog: Arc<Catalog>,
    aws: Arc<AwsConnector>,
    simulation: Option<Simulation>,
}

#[derive(Clone)]
struct Simulation {
    sandbox: Sandbox,
    folder: PathBuf,
}

/// The bundled types, overlaid by what `schema update` has fetched.
pub fn catalog() -> Arc<Catalog> {
    Arc::new(schema_cache_folder().map_or_else(Catalog::bundled, Catalog::with_cache))
}

pub fn schema_cache_folder() -> Option<PathBuf> {
    Some(cache_folder()?.join("schemas"))
}

/// The user's own, for what can be fetched again.
pub fn cache_folder() -> Option<PathBuf> {
    let folder = |variable: &str| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
    Some(caches.join("carina-bot"))
}

impl Cloud {
    /// The sandbox in this folder, or else AWS.
    pub fn open(sandbox: Option<&Path>, catalog: Arc<Catalog>) -> anyhow::Result<Cloud> {
        match sandbox {
            Some(folder) => Cloud::simulated(folder, catalog),
            None => Ok(Cloud { aws: Arc::new(AwsConnector::from_environment()), catalog, simulation: None }),
        }
    }

    fn simulated(folder: &Path, catalog: Arc<Catalog>) -> anyhow::Result<Cloud> {
        let context = || format!("cannot open the sandbox in {}", folder.display());
        let folder = std::path::absolute(folder).with_context(context)?;
        let sandbox = Sandbox::open(&folder, Arc::clone(&catalog)).with_context(context)?;
        let answering = sandbox.clone();
        let transport = Transport::new(move |request| {
            let sandbox = answering.clone();
            async move { sandbox.call(request).await }
        });
        let aws = Arc::new(AwsConnector::in_process(transport));
        Ok(Cloud { catalog, aws, simulation: Some(Simulation { sandbox, folder }) })
    }

    /// The same cloud, with everything done as `role`, state included.
    pub fn assuming(&self, role: AssumeRole) -> Cloud {
        Cloud { aws: Arc::new(self.aws.assuming(role)), ..self.clone() }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.simulation.as_ref().map(|simulation| &simulation.sandbox)
    }

    pub fn sandbox_folder(&self) -> Option<&Path> {
        self.simulation.as_ref().map(|simulation| &*simulation.folder)
    }

    /// Any bucket, as a store. With no `region` the ambient one serves.
    pub async fn bucket(&self, bucket: &str, region: Option<&str>) -> Result<Arc<dyn Backend>, BackendError> {
        match &self.simulation {
            Some(simulation) => Ok(simulation.bucket(bucket)),
            None => self.aws.bucket(bucket, region, carina_lang::Encryption::default()).await,
        }
    }

    pub async fn encrypt(&self, plaintext: &[u8], key: &str) -> Result<Vec<u8>, CloudError> {
        self.aws.encrypt(plaintext, key).await
    }

    pub async fn registry(&self, region: Option<&str>) -> Registry {
        self.aws.registry(region).await
    }
}

#[async_trait]
impl Connector for Cloud {
    async fn provider(&self, settings: &ProviderSettings) -> Result<Arc<dyn Provider>, CloudError> {
        self.aws.provider(settings).await
    }

    async fn backend(&self, config: &BackendConfig) -> Result<StateStore, BackendError> {
        match (&self.simulation, config) {
            (None, _) => self.aws.backend(config).await,
            (Some(simulation), BackendConfig::S3(s3)) => Ok(StateStore::in_bucket(simulation.bucket(&s3.bucket), s3)),
            (Some(simulation), BackendConfig::Local { path }) => Ok(StateStore {
                location: StateLocation::from(config),
                ..StateStore::in_file(&simulation.stand_in_for(path))
            }),
        }
    }

    async fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Result<Vec<u8>, CloudError> {
        self.aws.decrypt(ciphertext, key).await
    }

    async fn prices(&self, query: &PriceQuery) -> Result<Arc<[Product]>, CloudError> {
        self.aws.prices(query).await
    }
}

impl Simulation {
    /// The name comes from a configuration, so it must not be able to lead out of the folder.
    fn bucket(&self, name: &str) -> Arc<dyn Backend> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        let folder = if is_plain { name.to_owned() } else { short_digest(name.as_bytes()) };
        Arc::new(LocalBackend::new(&self.folder.join("s3").join(folder)))
    }

    /// Every spelling of one path has the same stand-in.
    fn stand_in_for(&self, state_file: &Path) -> PathBuf {
        let absolute = std::path::absolute(state_file).unwrap_or_else(|_| state_file.to_owned());
        let existing = absolute
            .ancestors()
            .skip(1)
            .find_map(|folder| Some(folder.canonicalize().ok()?.join(absolute.strip_prefix(folder).ok()?)));
        let digest = short_digest(existing.as_ref().unwrap_or(&absolute).as_os_str().as_encoded_bytes());
        self.folder.join("local").join(digest).join(absolute.file_name().unwrap_or("carina.state.json".as_ref()))
    }
}

fn short_digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
