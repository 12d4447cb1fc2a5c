//! Credentials, regions and endpoints.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::identity::IdentityCache;
use aws_config::meta::region::RegionProviderChain;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_cloudcontrol::config::SharedAsyncSleep;
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_async::time::SystemTimeSource;
use aws_smithy_runtime_api::client::identity::SharedIdentityCache;
use aws_types::service_config::ServiceConfigKey;
use carina_core::backend::{Backend, BackendError, StateStore};
use carina_core::prices::{PriceQuery, Product};
use carina_core::provider::{CloudError, Connector, Provider};
use carina_lang::{AssumeRole, BackendConfig, Encryption, ProviderSettings};
use tokio::sync::{Mutex, OnceCell};

use crate::backend::S3Backend;
use crate::errors::{from_sdk, rejected};
use crate::price_list::{self, PriceList};
use crate::provider::AwsProvider;
use crate::query_api::QueryApi;
use crate::session::Session;
use crate::{Registry, Transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A read runs the type's handler, which may itself make many calls.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(90);
/// Handlers go on using the caller's credentials after a request is accepted, so nearly spent ones are no good.
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(5 * 60);
/// For calls that work the same from any region, when none is set.
const FALLBACK_REGION: &str = "us-east-1";

type RegionAndRole = (String, Option<AssumeRole>);

/// Opens AWS's services. Nothing is loaded until something needs it.
pub struct AwsConnector {
    transport: Option<Transport>,
    endpoint: Option<String>,
    role: Option<AssumeRole>,
    ambient: OnceCell<SdkConfig>,
    providers: Mutex<HashMap<RegionAndRole, Arc<AwsProvider>>>,
    price_list: PriceList,
}

impl AwsConnector {
    /// The SDK's usual settings apply, `AWS_ENDPOINT_URL*` included.
    pub fn from_environment() -> AwsConnector {
        AwsConnector {
            transport: None,
            endpoint: None,
            role: None,
            ambient: OnceCell::new(),
            providers: Mutex::default(),
            price_list: PriceList::default(),
        }
    }

    /// Sends everything to `transport` under made-up credentials, and reads nothing from the environment.
    pub fn in_process(transport: Transport) -> AwsConnector {
        AwsConnector { transport: Some(transport), ..AwsConnector::at_endpoint("http://sandbox.invalid") }
    }

    /// Sends everything to a stand-in at `url` under made-up credentials, and reads nothing from the environment.
    pub fn at_endpoint(url: &str) -> AwsConnector {
        AwsConnector { endpoint: Some(url.to_owned()), ..AwsConnector::from_environment() }
    }

    /// A connector that does everything as `role`. A provider's own `assume_role` starts from there.
    pub fn assuming(&self, role: AssumeRole) -> AwsConnector {
        let (transport, endpoint) = (self.transport.clone(), self.endpoint.clone());
        let price_list = self.price_list.for_another_role();
        AwsConnector { transport, endpoint, role: Some(role), price_list, ..AwsConnector::from_environment() }
    }

    /// Any bucket, as a store. With no `region` the ambient one serves.
    pub async fn bucket(
        &self,
        bucket: &str,
        region: Option<&str>,
        encryption: Encryption,
    ) -> Result<Arc<dyn Backend>, BackendError> {
        let config = self.in_region(region).await.ok_or_else(|| {
            BackendError::Failed(format!(
                "no region is known for the bucket {bucket}: give the backend a `region`, or set AWS_REGION"
            ))
        })?;
        Ok(Arc::new(S3Backend::new(&config, bucket, encryption)))
    }

    /// CloudFormation's registry of schemas, in `region` or else the ambient one.
    pub async fn registry(&self, region: Option<&str>) -> Registry {
        let ambient = self.ambient().await;
        let region = region.or(ambient.region().map(Region::as_ref)).unwrap_or(FALLBACK_REGION);
        Registry::new(QueryApi::cloud_formation(with_region(ambient, region)))
    }

    /// What [`Connector::decrypt`] takes.
    pub async fn encrypt(&self, plaintext: &[u8], key: &str) -> Result<Vec<u8>, CloudError> {
        let request = self.kms(Some(key)).await?.encrypt().key_id(key).plaintext(plaintext.into());
        let ciphertext = request.send().await.map_err(from_sdk)?.ciphertext_blob;
        Ok(ciphertext.ok_or_else(|| rejected("NoCiphertext", "KMS answered with no ciphertext"))?.into_inner())
    }

    async fn kms(&self, key: Option<&str>) -> Result<aws_sdk_kms::Client, CloudError> {
        // A key's ARN says which region can use it.
        let key_region = key.filter(|key| key.starts_with("arn:")).and_then(|arn| arn.split(':').nth(3));
        let config = self.in_region(key_region).await;
        let config = config.ok_or_else(|| rejected("NoRegion", "set AWS_REGION to the region of the KMS key"))?;
        Ok(aws_sdk_kms::Client::new(&config))
    }

    async fn ambient(&self) -> &SdkConfig {
        let load = async || {
            let mut config = match &self.endpoint {
                Some(endpoint) => self.stand_in_config(endpoint),
                None => environment_config().await,
            };
            if let Some(role) = &self.role {
                config = assume(&config, role).await;
            }
            config
        };
        self.ambient.get_or_init(load).await
    }

    fn stand_in_config(&self, endpoint: &str) -> SdkConfig {
        let mut config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
                "sandbox", "sandbox", None, None, "sandbox",
            )))
            .identity_cache(identity_cache())
            .region(Region::from_static(FALLBACK_REGION))
            .endpoint_url(endpoint)
            .sleep_impl(SharedAsyncSleep::new(TokioSleep::new()))
            .time_source(SystemTimeSource::new())
            .timeout_config(timeouts());
        config.set_http_client(self.transport.clone().map(Transport::into_http_client));
        config.build()
    }

    async fn in_region(&self, region: Option<&str>) -> Option<SdkConfig> {
        let ambient = self.ambient().await;
        Some(with_region(ambient, region.or(ambient.region().map(Region::as_ref))?))
    }
}

#[async_trait]
impl Connector for AwsConnector {
    async fn provider(&self, settings: &ProviderSettings) -> Result<Arc<dyn Provider>, CloudError> {
        let mut providers = self.providers.lock().await;
        let key = (settings.region.clone(), settings.assume_role.clone());
        if let Some(provider) = providers.get(&key) {
            return Ok(Arc::clone(provider) as Arc<dyn Provider>);
        }
        let mut config = with_region(self.ambient().await, &settings.region);
        if let Some(role) = &settings.assume_role {
            config = assume(&config, role).await;
        }
        let provider = Arc::new(AwsProvider(Session::new(config, &settings.region)));
        providers.insert(key, Arc::clone(&provider));
        Ok(provider)
    }

    async fn backend(&self, config: &BackendConfig) -> Result<StateStore, BackendError> {
        Ok(match config {
            BackendConfig::Local { path } => StateStore::in_file(path),
            BackendConfig::S3(s3) => {
                StateStore::in_bucket(self.bucket(&s3.bucket, s3.region.as_deref(), s3.encryption.clone()).await?, s3)
            }
        })
    }

    async fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Result<Vec<u8>, CloudError> {
        let request =
            self.kms(key).await?.decrypt().ciphertext_blob(ciphertext.into()).set_key_id(key.map(str::to_owned));
        let plaintext = request.send().await.map_err(from_sdk)?.plaintext;
        Ok(plaintext.ok_or_else(|| rejected("NoPlaintext", "KMS answered with no plaintext"))?.into_inner())
    }

    async fn prices(&self, query: &PriceQuery) -> Result<Arc<[Product]>, CloudError> {
        let config = with_region(self.ambient().await, price_list::endpoint_region(&query.region)?);
        self.price_list.products(aws_sdk_pricing::Client::new(&without_retries(&config)), query).await
    }
}

async fn environment_config() -> SdkConfig {
    // The default chain would also ask the instance metadata service, which off EC2 costs seconds.
    let region = RegionProviderChain::first_try(aws_config::environment::EnvironmentVariableRegionProvider::new())
        .or_else(aws_config::profile::ProfileFileRegionProvider::new());
    aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .identity_cache(identity_cache())
        .timeout_config(timeouts())
        .load()
        .await
}

fn identity_cache() -> SharedIdentityCache {
    IdentityCache::lazy().buffer_time(RENEW_BEFORE_EXPIRY).load_timeout(ATTEMPT_TIMEOUT).build()
}

fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_attempt_timeout(ATTEMPT_TIMEOUT).build()
}

fn with_region(config: &SdkConfig, region: &str) -> SdkConfig {
    config.to_builder().region(Region::new(region.to_owned())).build()
}

/// For calls that the engine repeats itself, knowing what each attempt may have done.
pub(crate) fn without_retries(config: &SdkConfig) -> SdkConfig {
    config.to_builder().retry_config(RetryConfig::disabled()).build()
}

/// The role is assumed at the first call, and again whenever its credentials near their end.
async fn assume(config: &SdkConfig, role: &AssumeRole) -> SdkConfig {
    let sts = with_region(config, config.region().map_or(FALLBACK_REGION, Region::as_ref));
    let session_name = role.session_name.as_deref().unwrap_or("carina-bot");
    let mut provider = AssumeRoleProvider::builder(&role.role_arn).configure(&sts).session_name(session_name);
    if let Some(external_id) = &role.external_id {
        provider = provider.external_id(external_id);
    }
    if let Some(duration) = role.duration {
        provider = provider.session_length(duration);
    }
    config.to_builder().credentials_provider(SharedCredentialsProvider::new(provider.build().await)).build()
}

/// The endpoint that settings give for a service in place of AWS's own.
pub(crate) fn custom_endpoint(config: &SdkConfig, service_id: &str) -> Option<String> {
    let key =
        ServiceConfigKey::builder().service_id(service_id).env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok();
    let for_service = config.service_config().zip(key).and_then(|(settings, key)| settings.load_config(key));
    for_service.or_else(|| config.endpoint_url().map(str::to_owned))
}
