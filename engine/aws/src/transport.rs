//! Puts something other than the network under the SDK.

use std::sync::Arc;
use std::{fmt, io};

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use futures::future::BoxFuture;

type Responder =
    dyn Fn(http::Request<Vec<u8>>) -> BoxFuture<'static, io::Result<http::Response<Vec<u8>>>> + Send + Sync;

/// Answers HTTP requests within the process. An error stands for a broken connection.
#[derive(Clone)]
pub struct Transport(Arc<Responder>);

impl Transport {
    pub fn new<F>(send: impl Fn(http::Request<Vec<u8>>) -> F + Send + Sync + 'static) -> Transport
    where
        F: Future<Output = io::Result<http::Response<Vec<u8>>>> + Send + 'static,
    {
        Transport(Arc::new(move |request| Box::pin(send(request))))
    }

    pub(crate) fn into_http_client(self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self);
        http_client_fn(move |_, _| connector.clone())
    }
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let send = Arc::clone(&self.0);
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
            let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
            let response = send(request).await.map_err(|error| ConnectorError::io(error.into()))?;
            HttpResponse::try_from(response.map(SdkBody::from))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Transport")
    }
}
