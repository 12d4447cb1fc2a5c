//! The one HTTP client for all that is not AWS. It obeys `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, trusts the
//! operator's [`authorities`], repeats no request and follows no redirect.
//!
//! It is the AWS SDK's connector, which is in the binary already and reads those variables as the SDK does.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_types::body::SdkBody;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Limited};

use crate::authorities;

const USER_AGENT: &str = concat!("carina-bot/", env!("CARGO_PKG_VERSION"));
const LARGEST_ANSWER: usize = 64 << 20;

/// Clones share their connections.
#[derive(Clone)]
pub struct Network {
    connector: Arc<Connector>,
}

impl Network {
    pub fn from_environment() -> Self {
        let connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        let trusted = authorities::own().fold(TrustStore::default(), TrustStore::with_pem_certificate);
        let context = TlsContext::builder().with_trust_store(trusted).build().expect("a trust store is all it needs");
        let connector = connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(context);
        Self { connector: Arc::new(connector.build()) }
    }

    /// An error means that the request may or may not have taken effect. It holds no path, query or header.
    pub async fn send(&self, mut request: Request<String>, deadline: Duration) -> anyhow::Result<Response<String>> {
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        let exchange = async {
            let response = self.connector.call(request.map(SdkBody::from).try_into()?).await?;
            let (head, body) = response.try_into_http1x()?.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(anyhow::Error::from_boxed)?;
            anyhow::Ok(Response::from_parts(head, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
        };
        let answered = tokio::time::timeout(deadline, exchange).await;
        let answered = answered.ok().with_context(|| format!("no answer in {} seconds", deadline.as_secs()))?;
        // The layers above the cause say only "io error" and "client error".
        answered.map_err(|error| anyhow!("{}", error.root_cause()))
    }
}
