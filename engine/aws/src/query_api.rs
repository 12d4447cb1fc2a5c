//! Signed calls in AWS's query protocol. We need a few actions of EC2, IAM and CloudFormation, whose SDK
//! crates would add over six times the source of S3's to every build. `docs/architecture.md` has the figures.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime::client::orchestrator::operation::Operation;
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, OrchestratorError};
use aws_smithy_types::body::SdkBody;
use carina_core::provider::{CloudError, ErrorKind};
use carina_core::retry::{Backoff, retry_cloud_call};
use carina_schema::{partition_of, url_suffix_of};
use tokio::sync::OnceCell;

use crate::connector::custom_endpoint;
use crate::errors::{classify_response, from_transport, rejected};
use crate::xml::Element;

const FORM: &str = "application/x-www-form-urlencoded";
const MAX_EC2_PAGES: usize = 100;

/// It keeps its credentials, so it is for one task and not for the life of the process.
pub(crate) struct QueryApi {
    config: SdkConfig,
    service: &'static str,
    version: &'static str,
    signing_region: String,
    endpoint: String,
    credentials: OnceCell<Credentials>,
}

pub(crate) fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

impl QueryApi {
    pub fn cloud_formation(config: SdkConfig) -> QueryApi {
        QueryApi::regional(config, "CloudFormation", "cloudformation", "2010-05-15")
    }

    pub fn ec2(config: SdkConfig) -> QueryApi {
        QueryApi::regional(config, "EC2", "ec2", "2016-11-15")
    }

    fn regional(config: SdkConfig, service_id: &str, service: &'static str, version: &'static str) -> QueryApi {
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let endpoint = custom_endpoint(&config, service_id)
            .unwrap_or_else(|| format!("https://{service}.{region}.{}", url_suffix_of(&region)));
        QueryApi { config, service, version, signing_region: region, endpoint, credentials: OnceCell::new() }
    }

    pub fn iam(config: SdkConfig) -> QueryApi {
        let (host, region) = match partition_of(config.region().map_or("", AsRef::as_ref)) {
            "aws-cn" => ("iam.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            "aws-us-gov" => ("iam.us-gov.amazonaws.com", "us-gov-west-1"),
            "aws-eusc" => ("iam.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1"),
            _ => ("iam.amazonaws.com", "us-east-1"),
        };
        let endpoint = custom_endpoint(&config, "IAM").unwrap_or_else(|| format!("https://{host}"));
        QueryApi {
            config,
            service: "iam",
            version: "2010-05-08",
            signing_region: region.to_owned(),
            endpoint,
            credentials: OnceCell::new(),
        }
    }

    /// Waits out throttling. The answer is the `...Result` element.
    pub async fn call(&self, action: &str, parameters: &[(String, String)]) -> Result<Element, CloudError> {
        let body = self.form(action, parameters);
        // These calls only advise, or have a person waiting, so they give up sooner than those of a plan.
        let mut unanswered = 0;
        let is_worth_repeating = |error: &CloudError| {
            unanswered += usize::from(error.kind == ErrorKind::Transient);
            error.kind == ErrorKind::Throttled || error.kind == ErrorKind::Transient && unanswered < 3
        };
        let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(7), 6);
        let answer = backoff.retry(|| self.send(&body), is_worth_repeating).await?;
        let result = answer.children.into_iter().find(|child| child.name.strip_suffix("Result") == Some(action));
        result.ok_or_else(|| rejected("UnusableAnswer", format!("the answer to {action} has no result")))
    }

    /// Every page of an answer. `cursor` names both the element and the parameter that lead to the next.
    pub async fn pages(
        &self,
        action: &str,
        first: Vec<(String, String)>,
        cursor: &str,
    ) -> Result<Vec<Element>, CloudError> {
        let mut asked = first.clone();
        let mut pages = Vec::new();
        loop {
            let page = self.call(action, &asked).await?;
            let next = page.text_of(cursor).filter(|next| !next.is_empty());
            let next = next.map(|next| [first.clone(), parameters([(cursor, next)])].concat());
            pages.push(page);
            match next.filter(|next| *next != asked) {
                Some(next) => asked = next,
                None => return Ok(pages),
            }
        }
    }

    /// Every page of an answer in EC2's dialect, which has no `...Result` element. A plan needs these, so each is tried
    /// as often as its other reads.
    pub async fn ec2_pages(&self, action: &str, first: Vec<(String, String)>) -> Result<Vec<Element>, CloudError> {
        let (mut body, mut pages) = (self.form(action, &first), Vec::new());
        while pages.len() < MAX_EC2_PAGES {
            let page = retry_cloud_call(|| self.send(&body)).await?;
            if page.name.strip_suffix("Response") != Some(action) {
                return Err(rejected("UnusableAnswer", format!("the answer to {action} cannot be read")));
            }
            let next = page.text_of("nextToken").filter(|next| !next.is_empty());
            let next = next.map(|next| self.form(action, &[first.clone(), parameters([("NextToken", next)])].concat()));
            pages.push(page);
            match next {
                Some(next) => body = next,
                None => return Ok(pages),
            }
        }
        Err(rejected(
            "TooManyToCompare",
            format!("the answer to {action} has over {MAX_EC2_PAGES} pages: ask for less"),
        ))
    }

    fn form(&self, action: &str, parameters: &[(String, String)]) -> String {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("Action", action).append_pair("Version", self.version).extend_pairs(parameters).finish()
    }

    async fn send(&self, body: &str) -> Result<Element, CloudError> {
        let headers = self.signed_headers(body).await?;
        let mut operation = Operation::builder()
            .service_name(self.service)
            .operation_name("Query")
            .endpoint_url(&self.endpoint)
            .no_auth()
            .no_retry();
        if let Some(client) = self.config.http_client() {
            operation = operation.http_client(client);
        }
        if let Some(timeouts) = self.config.timeout_config() {
            operation = operation.timeout_config(timeouts.clone());
        }
        let operation = operation
            .serializer(move |body: String| {
                let request =
                    headers.iter().fold(http::Request::post("/"), |request, (name, value)| request.header(name, value));
                Ok(HttpRequest::try_from(request.body(SdkBody::from(body))?)?)
            })
            .deserializer(|response| {
                let text = String::from_utf8_lossy(response.body().bytes().unwrap_or_default()).into_owned();
                Ok::<_, OrchestratorError<Infallible>>((response.status(), text))
            })
            .build();
        let (status, text) = operation.invoke(body.to_owned()).await.map_err(|error| from_transport(&error))?;
        let answer = Element::parse(&text).unwrap_or_default();
        if status.is_success() {
            return Ok(answer);
        }
        let detail = |name: &str| answer.child("Errors").unwrap_or(&answer).child("Error")?.text_of(name);
        Err(classify_response(status.as_u16(), detail("Code"), detail("Message")))
    }

    async fn signed_headers(&self, body: &str) -> Result<Vec<(String, String)>, CloudError> {
        let unsignable = |error: &dyn std::error::Error| {
            rejected("InvalidRequest", format!("cannot sign a request for {}: {error}", self.endpoint))
        };
        let provider = self
            .config
            .credentials_provider()
            .ok_or_else(|| rejected("NoCredentials", "no AWS credentials were found"))?;
        let credentials = self
            .credentials
            .get_or_try_init(|| provider.provide_credentials())
            .await
            .map_err(|error| from_transport(&error))?;
        let identity = credentials.clone().into();
        let parameters = SigningParams::builder().identity(&identity).region(&self.signing_region).name(self.service);
        let parameters = parameters
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|error| unsignable(&error))?;
        let url = format!("{}/", self.endpoint.trim_end_matches('/'));
        let given = [("content-type", FORM)];
        let request = SignableRequest::new("POST", url, given.into_iter(), SignableBody::Bytes(body.as_bytes()))
            .map_err(|error| unsignable(&error))?;
        let (signature, _) = sign(request, &parameters.into()).map_err(|error| unsignable(&error))?.into_parts();
        Ok(signature.headers().chain(given).map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}
