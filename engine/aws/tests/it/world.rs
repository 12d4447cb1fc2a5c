//! The real provider over a sandbox, or over answers that a test makes up.

use std::sync::{Arc, LazyLock};

use carina_aws::{AwsConnector, Transport};
use carina_core::provider::{ClientToken, CloudError, Connector, Identifier, Progress, Provider, Request};
use carina_lang::ProviderSettings;
use carina_sandbox::Sandbox;
use carina_schema::{Attributes, Catalog, Data, ProviderKind, ResourceType};
use carina_testkit::aws::{self, unique_name};
use serde_json::Value as Json;
use tempfile::TempDir;

pub const REGION: &str = "eu-west-1";

pub static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(Arc::default);

pub fn ty(name: &str) -> Arc<ResourceType> {
    CATALOG.get(&name.parse().unwrap()).unwrap_or_else(|| panic!("no type {name}"))
}

pub fn attributes(json: Json) -> Attributes {
    Data::from_json(&json).unwrap().as_map().unwrap().clone()
}

pub fn json_of(attributes: Attributes) -> Json {
    Data::Map(attributes).to_json()
}

pub fn settings(region: &str) -> ProviderSettings {
    ProviderSettings {
        kind: ProviderKind::Awscc,
        region: region.to_owned(),
        allowed_account_ids: Vec::new(),
        forbidden_account_ids: Vec::new(),
        assume_role: None,
    }
}

pub fn new_token() -> ClientToken {
    ClientToken(unique_name("token"))
}

pub fn new_sandbox() -> (Sandbox, TempDir) {
    let folder = TempDir::new().unwrap();
    (Sandbox::open(folder.path(), Arc::clone(&CATALOG)).unwrap(), folder)
}

pub fn connector_to(sandbox: &Sandbox) -> AwsConnector {
    intercepting(sandbox, |_| None)
}

/// What `intercept` does not answer goes on to the sandbox.
pub fn intercepting(
    sandbox: &Sandbox,
    intercept: impl Fn(&aws::Request) -> Option<aws::Response> + Send + Sync + 'static,
) -> AwsConnector {
    let sandbox = sandbox.clone();
    AwsConnector::in_process(Transport::new(move |request| {
        let (sandbox, answer) = (sandbox.clone(), intercept(&request));
        async move {
            match answer {
                Some(answer) => Ok(answer),
                None => sandbox.call(request).await,
            }
        }
    }))
}

/// A provider, and shorthands that see each request through.
pub struct Client(pub Arc<dyn Provider>);

impl Client {
    pub async fn of(connector: &AwsConnector) -> Client {
        Client(connector.provider(&settings(REGION)).await.unwrap())
    }

    pub async fn create(&self, name: &str, given: Json) -> Result<String, CloudError> {
        Ok(self.run(name, &Request::Create { attributes: attributes(given) }, &new_token()).await?.unwrap())
    }

    pub async fn read(&self, name: &str, identifier: &str) -> Option<Json> {
        self.0.read(&ty(name), &Identifier(identifier.to_owned()), &Attributes::new()).await.unwrap().map(json_of)
    }

    pub async fn query(&self, name: &str, inputs: Json) -> Result<Json, CloudError> {
        self.0.query(&ty(name), &attributes(inputs)).await.map(json_of)
    }

    pub async fn update(&self, name: &str, identifier: &str, edit: impl FnOnce(&mut Json)) -> Result<(), CloudError> {
        let before = self.read(name, identifier).await.unwrap();
        let mut after = before.clone();
        edit(&mut after);
        let identifier = Identifier(identifier.to_owned());
        let request = Request::Update { identifier, before: attributes(before), after: attributes(after) };
        self.run(name, &request, &new_token()).await.map(drop)
    }

    pub async fn delete(&self, name: &str, identifier: &str, before: Json) -> Result<(), CloudError> {
        let identifier = Identifier(identifier.to_owned());
        self.run(name, &Request::Delete { identifier, before: attributes(before), force: false }, &new_token())
            .await
            .map(drop)
    }

    pub async fn force_delete_bucket(&self, bucket: &str) -> Result<(), CloudError> {
        let request = Request::Delete { identifier: Identifier(bucket.into()), before: Attributes::new(), force: true };
        self.run("awscc.s3.Bucket", &request, &new_token()).await.map(drop)
    }

    pub async fn run(&self, name: &str, request: &Request, token: &ClientToken) -> Result<Option<String>, CloudError> {
        let mut progress = self.0.submit(&ty(name), request, token).await?;
        loop {
            progress = match progress {
                Progress::Running { handle, .. } => self.0.poll(&ty(name), &handle).await?,
                Progress::Succeeded { identifier } => return Ok(identifier.map(|identifier| identifier.0)),
                Progress::Failed { error, .. } => return Err(error),
            }
        }
    }
}

pub struct World {
    pub sandbox: Sandbox,
    pub aws: Client,
    _folder: TempDir,
}

impl World {
    pub async fn new() -> World {
        World::intercepting(|_| None).await
    }

    pub async fn intercepting(
        answer: impl Fn(&aws::Request) -> Option<aws::Response> + Send + Sync + 'static,
    ) -> World {
        let (sandbox, folder) = new_sandbox();
        World { aws: Client::of(&intercepting(&sandbox, answer)).await, sandbox, _folder: folder }
    }

    pub fn type_names(&self) -> Vec<String> {
        self.sandbox.resources().unwrap().into_iter().map(|resource| resource.type_name).collect()
    }
}

/// A parameter of a call in the query protocol.
pub fn parameter(request: &aws::Request, name: &str) -> Option<String> {
    form_urlencoded::parse(request.body()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub fn query_answer(action: &str, result: &str) -> aws::Response {
    aws::respond(200, format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"))
}
