//! Assumed roles.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use carina_aws::AwsConnector;
use carina_core::provider::{Connector, ErrorKind};
use carina_lang::{AssumeRole, ProviderSettings};
use carina_testkit::aws::respond;
use serde_json::json;

use crate::world::{Client, REGION, connector_to, intercepting, new_sandbox, parameter, query_answer, settings};

const LOG_GROUP: &str = "awscc.logs.LogGroup";

fn role_in(account: &str) -> AssumeRole {
    let role_arn = format!("arn:aws:iam::{account}:role/deploy");
    AssumeRole { role_arn, session_name: None, external_id: None, duration: None }
}

async fn client_as(connector: &AwsConnector, role: AssumeRole) -> Client {
    Client(connector.provider(&ProviderSettings { assume_role: Some(role), ..settings(REGION) }).await.unwrap())
}

/// The access key that signed a request.
fn signer(request: &carina_testkit::aws::Request) -> String {
    let authorization = request.headers()["authorization"].to_str().unwrap();
    authorization.split_once("Credential=").unwrap().1.split('/').next().unwrap().to_owned()
}

#[tokio::test]
async fn providers_with_different_roles_work_in_different_accounts() {
    let (sandbox, _folder) = new_sandbox();
    let connector = connector_to(&sandbox);
    let one = client_as(&connector, role_in("111111111111")).await;
    let other = client_as(&connector, role_in("222222222222")).await;
    one.create(LOG_GROUP, json!({"log_group_name": "app"})).await.unwrap();
    assert_eq!(other.0.account().await.unwrap().0, "222222222222");
    assert_eq!(other.read(LOG_GROUP, "app").await, None);
    assert_eq!(Client::of(&connector).await.read(LOG_GROUP, "app").await, None);
    assert_eq!(sandbox.resources().unwrap()[0].place.account, "111111111111");
}

#[tokio::test]
async fn a_providers_role_is_assumed_from_the_operators_with_its_options() {
    let (sandbox, _folder) = new_sandbox();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let connector = intercepting(&sandbox, move |request| {
        let role = parameter(request, "RoleArn")?;
        let options = ["RoleSessionName", "ExternalId", "DurationSeconds"].map(|name| parameter(request, name));
        log.lock().unwrap().push(json!([signer(request), role, options]));
        None
    });
    let role = AssumeRole {
        session_name: Some("pr-7".to_owned()),
        external_id: Some("shared".to_owned()),
        duration: Some(Duration::from_secs(1_800)),
        ..role_in("222222222222")
    };
    let client = client_as(&connector.assuming(role_in("111111111111")), role).await;
    assert_eq!(client.0.account().await.unwrap().0, "222222222222");
    let expected = [
        json!(["sandbox", "arn:aws:iam::111111111111:role/deploy", ["carina-bot", null, null]]),
        json!(["SANDBOX111111111111", "arn:aws:iam::222222222222:role/deploy", ["pr-7", "shared", "1800"]]),
    ];
    assert_eq!(*asked.lock().unwrap(), expected);
}

#[tokio::test]
async fn credentials_are_renewed_near_their_end_and_not_before() {
    let (sandbox, _folder) = new_sandbox();
    let signers = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&signers);
    let issues = Mutex::new([("SPENT", 60), ("FRESH", 3_600)].into_iter());
    let connector = intercepting(&sandbox, move |request| {
        if parameter(request, "RoleArn").is_none() {
            log.lock().unwrap().push(signer(request));
            return None;
        }
        let (key, seconds) = issues.lock().unwrap().next().expect("no third renewal");
        let expiry = jiff::Timestamp::now() + Duration::from_secs(seconds);
        let credentials = format!(
            "<Credentials><AccessKeyId>{key}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
             <SessionToken>t</SessionToken><Expiration>{expiry}</Expiration></Credentials>"
        );
        Some(query_answer("AssumeRole", &credentials))
    });
    let client = client_as(&connector, role_in("111111111111")).await;
    for _ in 0..3 {
        client.read(LOG_GROUP, "app").await;
    }
    assert_eq!(*signers.lock().unwrap(), ["SPENT", "FRESH", "FRESH"]);
}

#[tokio::test]
async fn a_refused_role_is_final_and_a_failing_sts_is_not() {
    for (status, code, kind) in [
        (403, "AccessDenied", ErrorKind::AccessDenied),
        (400, "Throttling", ErrorKind::Throttled),
        (503, "ServiceUnavailable", ErrorKind::Transient),
    ] {
        let (sandbox, _folder) = new_sandbox();
        let body =
            format!("<ErrorResponse><Error><Code>{code}</Code><Message>the cause</Message></Error></ErrorResponse>");
        let connector =
            intercepting(&sandbox, move |request| parameter(request, "RoleArn").map(|_| respond(status, body.clone())));
        let error =
            client_as(&connector, role_in("111111111111")).await.create(LOG_GROUP, json!({})).await.unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        assert!(error.message.contains("the cause"), "{error}");
        assert_eq!(sandbox.take_calls().unwrap(), []);
    }
}
