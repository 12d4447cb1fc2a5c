//! The sandbox is as strict as AWS, as seen by AWS's own client over a port.

mod quirks;

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_cloudcontrol::Client;
use aws_sdk_cloudcontrol::config::retry::RetryConfig;
use aws_sdk_cloudcontrol::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_cloudcontrol::error::ProvideErrorMetadata;
use aws_sdk_cloudcontrol::types::{OperationStatus, ProgressEvent};
use carina_sandbox::{Action, Conditions, Effect, Fault, Sandbox};
use carina_testkit::aws::ServedSandbox;
use serde_json::{Value as Json, json};

use crate::world::{CATALOG, REGION};

const VPC: &str = "AWS::EC2::VPC";
const SUBNET: &str = "AWS::EC2::Subnet";
const LOG_GROUP: &str = "AWS::Logs::LogGroup";
const SECRET: &str = "AWS::SecretsManager::Secret";

/// A failure is its exception's name, or its error code.
type Outcome<T> = Result<T, String>;

struct Sdk(Client);

fn start() -> (Sdk, ServedSandbox) {
    let served = ServedSandbox::start();
    (Sdk::at(&served, REGION), served)
}

fn code(error: impl ProvideErrorMetadata) -> String {
    error.code().unwrap_or("no answer").to_owned()
}

impl Sdk {
    fn at(served: &ServedSandbox, region: &'static str) -> Sdk {
        let config = aws_sdk_cloudcontrol::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .credentials_provider(Credentials::new("test", "test", None, None, "test"))
            .region(Region::from_static(region))
            .retry_config(RetryConfig::disabled())
            .endpoint_url(served.url());
        Sdk(Client::from_conf(config.build()))
    }

    async fn begin(&self, name: &str, state: &Json, token: Option<&str>) -> Outcome<ProgressEvent> {
        let request = self.0.create_resource().type_name(name).desired_state(state.to_string());
        let answer = request.set_client_token(token.map(str::to_owned)).send().await;
        Ok(answer.map_err(code)?.progress_event.unwrap())
    }

    async fn poll(&self, event: &ProgressEvent) -> Outcome<ProgressEvent> {
        let request = self.0.get_resource_request_status().request_token(event.request_token().unwrap());
        Ok(request.send().await.map_err(code)?.progress_event.unwrap())
    }

    async fn finish(&self, event: ProgressEvent) -> Outcome<String> {
        assert_eq!(event.operation_status, Some(OperationStatus::InProgress), "every request takes a poll");
        let event = self.poll(&event).await?;
        event.error_code.map_or_else(|| Ok(event.identifier.unwrap()), |code| Err(code.to_string()))
    }

    async fn create(&self, name: &str, state: Json) -> Outcome<String> {
        self.finish(self.begin(name, &state, None).await?).await
    }

    async fn get(&self, name: &str, identifier: &str) -> Outcome<Json> {
        let answer = self.0.get_resource().type_name(name).identifier(identifier).send().await.map_err(code)?;
        Ok(serde_json::from_str(answer.resource_description.unwrap().properties().unwrap()).unwrap())
    }

    async fn update(&self, name: &str, identifier: &str, patch: Json) -> Outcome<String> {
        let request = self.0.update_resource().type_name(name).identifier(identifier).patch_document(patch.to_string());
        self.finish(request.send().await.map_err(code)?.progress_event.unwrap()).await
    }

    async fn begin_delete(&self, name: &str, identifier: &str) -> Outcome<ProgressEvent> {
        let answer = self.0.delete_resource().type_name(name).identifier(identifier).send().await;
        Ok(answer.map_err(code)?.progress_event.unwrap())
    }

    async fn delete(&self, name: &str, identifier: &str) -> Outcome<String> {
        self.finish(self.begin_delete(name, identifier).await?).await
    }

    async fn vpc(&self) -> String {
        self.create(VPC, json!({"CidrBlock": "10.0.0.0/16"})).await.unwrap()
    }
}

fn add(path: &str, value: impl Into<Json>) -> Json {
    json!([{"op": "add", "path": path, "value": value.into()}])
}

#[tokio::test]
async fn it_invents_identifiers_read_only_values_and_defaults() {
    let (sdk, _served) = start();
    let (vpc, other) = (sdk.vpc().await, sdk.vpc().await);
    assert!(vpc.starts_with("vpc-") && vpc != other, "{vpc} {other}");
    let read = sdk.get(VPC, &vpc).await.unwrap();
    assert_eq!((&read["VpcId"], &read["InstanceTenancy"]), (&json!(vpc), &json!("default")));
    assert!(read["DefaultSecurityGroup"].is_string());

    let unnamed = sdk.create(LOG_GROUP, json!({})).await.unwrap();
    let read = sdk.get(LOG_GROUP, &unnamed).await.unwrap();
    assert_eq!(read["Arn"], format!("arn:aws:logs:eu-west-1:000000000000:log-group:{unnamed}:*"));
    assert_eq!(read["LogGroupClass"], "STANDARD");
}

#[tokio::test]
async fn it_fills_in_nested_read_only_values_and_keeps_them() {
    let (sdk, _served) = start();
    let name = "AWS::RDS::DBInstance";
    let plain = sdk.get(name, &sdk.create(name, json!({})).await.unwrap()).await.unwrap();
    assert!(plain["Endpoint"]["Address"].is_string() && plain.get("MasterUserSecret").is_none(), "{plain}");

    let managed = sdk.create(name, json!({"ManageMasterUserPassword": true})).await.unwrap();
    let secret = sdk.get(name, &managed).await.unwrap()["MasterUserSecret"]["SecretArn"].clone();
    assert!(secret.as_str().is_some_and(|arn| arn.starts_with("arn:aws:secretsmanager:eu-west-1:")), "{secret}");
    sdk.update(name, &managed, add("/MasterUserSecret", json!({"KmsKeyId": "alias/db"}))).await.unwrap();
    assert_eq!(sdk.get(name, &managed).await.unwrap()["MasterUserSecret"]["SecretArn"], secret);
}

#[tokio::test]
async fn a_vpc_lists_an_ipv6_block_while_it_is_associated() {
    let (sdk, _served) = start();
    let (name, vpc) = ("AWS::EC2::VPCCidrBlock", sdk.vpc().await);
    let association = sdk.create(name, json!({"VpcId": vpc, "AmazonProvidedIpv6CidrBlock": true})).await.unwrap();
    let block = &sdk.get(name, &association).await.unwrap()["Ipv6CidrBlock"];
    assert_eq!(sdk.get(VPC, &vpc).await.unwrap()["Ipv6CidrBlocks"], json!([block]));
    sdk.delete(name, &association).await.unwrap();
    assert_eq!(sdk.get(VPC, &vpc).await.unwrap()["Ipv6CidrBlocks"], json!([]));
}

#[tokio::test]
async fn write_only_values_are_withheld_and_lost_unless_sent_again() {
    let (sdk, served) = start();
    const DATABASE: &str = "AWS::RDS::DBInstance";
    let db = sdk.create(DATABASE, json!({"Engine": "postgres", "MasterUserPassword": "hunter2"})).await.unwrap();
    let held = || served.sandbox.resources().unwrap()[0].properties.get("MasterUserPassword").cloned();
    assert_eq!(sdk.get(DATABASE, &db).await.unwrap().get("MasterUserPassword"), None);
    assert_eq!(held(), Some(json!("hunter2")));
    sdk.update(DATABASE, &db, add("/AllocatedStorage", "30")).await.unwrap();
    assert_eq!(held(), None);
}

#[tokio::test]
async fn only_unordered_lists_are_shuffled() {
    let (sdk, _served) = start();
    let tags: Json = (0..12).map(|n| json!({"Key": format!("k{n}"), "Value": "v"})).collect();
    let servers: Json = (1..5).map(|n| json!(format!("10.0.0.{n}"))).collect();
    let name = "AWS::EC2::DHCPOptions";
    let options = sdk.create(name, json!({"Tags": tags, "DomainNameServers": servers})).await.unwrap();
    let mut orders = BTreeSet::new();
    for _ in 0..5 {
        let read = sdk.get(name, &options).await.unwrap();
        assert_eq!(read["DomainNameServers"], servers);
        orders.insert(read["Tags"].to_string());
    }
    assert!(orders.len() > 1);
}

#[tokio::test]
async fn a_model_that_breaks_its_schema_is_refused_at_once() {
    let (sdk, served) = start();
    for (name, state) in [
        (VPC, json!({"Cidr": "10.0.0.0/16"})),
        (VPC, json!({"CidrBlock": "10.0.0.0/16", "VpcId": "vpc-0123456789abcdef0"})),
        (VPC, json!({"EnableDnsSupport": "yes"})),
        (VPC, json!([])),
        (SUBNET, json!({"CidrBlock": "10.0.0.0/24"})),
        (LOG_GROUP, json!({"RetentionInDays": 2})),
        (LOG_GROUP, json!({"LogGroupClass": "standard"})),
        (LOG_GROUP, json!({"LogGroupName": "no spaces"})),
        (SECRET, json!({"SecretString": "x".repeat(262_144)})),
    ] {
        assert_eq!(sdk.begin(name, &state, None).await.unwrap_err(), "ValidationException", "{name}");
    }
    assert_eq!(sdk.create("AWS::EC2::Nothing", json!({})).await.unwrap_err(), "TypeNotFoundException");
    assert_eq!(served.sandbox.resources().unwrap(), []);
}

#[tokio::test]
async fn a_patch_cannot_touch_create_only_or_read_only_values_and_is_all_or_nothing() {
    let (sdk, _served) = start();
    let vpc = sdk.vpc().await;
    let before = sdk.get(VPC, &vpc).await.unwrap();
    let failed_test = json!([
        {"op": "add", "path": "/EnableDnsHostnames", "value": true},
        {"op": "test", "path": "/CidrBlock", "value": "other"},
    ]);
    for (patch, refusal) in [
        (add("/CidrBlock", "10.1.0.0/16"), "NotUpdatableException"),
        (json!([{"op": "remove", "path": "/CidrBlock"}]), "NotUpdatableException"),
        (add("/VpcId", "vpc-0123456789abcdef0"), "ValidationException"),
        (json!([{"op": "replace", "path": "/Tags", "value": []}]), "ValidationException"),
        (failed_test, "ValidationException"),
    ] {
        assert_eq!(sdk.update(VPC, &vpc, patch.clone()).await.unwrap_err(), refusal, "{patch}");
    }
    assert_eq!(sdk.get(VPC, &vpc).await.unwrap(), before);
    sdk.update(VPC, &vpc, add("/EnableDnsHostnames", true)).await.unwrap();
    assert_eq!(sdk.get(VPC, &vpc).await.unwrap()["EnableDnsHostnames"], true);
}

#[tokio::test]
async fn an_immutable_type_has_no_update() {
    let (sdk, _served) = start();
    let name = "AWS::EC2::SubnetRouteTableAssociation";
    let state = json!({"SubnetId": "subnet-0123456789abcdef0", "RouteTableId": "rtb-0123456789abcdef0"});
    let association = sdk.create(name, state).await.unwrap();
    assert_eq!(sdk.update(name, &association, json!([])).await.unwrap_err(), "UnsupportedActionException");
}

#[tokio::test]
async fn a_name_is_taken_in_its_region_and_a_global_one_everywhere() {
    let (here, served) = start();
    let there = Sdk::at(&served, "us-west-2");
    let role = json!({"RoleName": "app", "AssumeRolePolicyDocument": {}});
    for (name, state, elsewhere) in [
        (LOG_GROUP, json!({"LogGroupName": "app"}), None),
        ("AWS::SQS::Queue", json!({"QueueName": "app"}), None),
        ("AWS::IAM::Role", role, Some("AlreadyExists")),
        ("AWS::S3::Bucket", json!({"BucketName": "app"}), Some("AlreadyExists")),
    ] {
        here.create(name, state.clone()).await.unwrap();
        assert_eq!(here.create(name, state.clone()).await.unwrap_err(), "AlreadyExists", "{name}");
        assert_eq!(there.create(name, state).await.err().as_deref(), elsewhere, "{name}");
    }
    assert_eq!(there.get(VPC, &here.vpc().await).await.unwrap_err(), "ResourceNotFoundException");
}

#[tokio::test]
async fn what_is_in_use_cannot_be_deleted_and_what_is_deleted_cannot_be_used() {
    let (sdk, _served) = start();
    let vpc = sdk.vpc().await;
    let state = json!({"VpcId": vpc, "CidrBlock": "10.0.1.0/24"});
    let subnet = sdk.create(SUBNET, state.clone()).await.unwrap();
    assert_eq!(sdk.create(SUBNET, state.clone()).await.unwrap_err(), "AlreadyExists");
    assert_eq!(sdk.delete(VPC, &vpc).await.unwrap_err(), "InvalidRequest");
    sdk.delete(SUBNET, &subnet).await.unwrap();
    sdk.delete(VPC, &vpc).await.unwrap();
    assert_eq!(sdk.delete(VPC, &vpc).await.unwrap_err(), "NotFound");
    assert_eq!(sdk.create(SUBNET, state).await.unwrap_err(), "InvalidRequest");
}

#[tokio::test]
async fn a_client_token_names_one_request_until_it_expires() {
    let (sdk, served) = start();
    let state = json!({"CidrBlock": "10.0.0.0/16"});
    let first = sdk.begin(VPC, &state, Some("one")).await.unwrap();
    assert_eq!(sdk.begin(VPC, &state, Some("one")).await.unwrap().request_token, first.request_token);
    assert_eq!(served.sandbox.resources().unwrap().len(), 1);
    assert_eq!(sdk.begin(VPC, &json!({}), Some("one")).await.unwrap_err(), "ClientTokenConflictException");
    assert_eq!(sdk.begin(VPC, &state, Some("under_score")).await.unwrap_err(), "ValidationException");

    served.sandbox.expire_requests().unwrap();
    assert_eq!(sdk.poll(&first).await.unwrap_err(), "RequestTokenNotFoundException");
    sdk.begin(VPC, &state, Some("one")).await.unwrap();
    assert_eq!(served.sandbox.resources().unwrap().len(), 2);
}

#[tokio::test]
async fn a_slow_operation_holds_its_resource() {
    let (sdk, served) = start();
    let vpc = sdk.vpc().await;
    let slow = [(VPC.to_owned(), 3_600_000)].into();
    let conditions = Conditions { operation_ms_by_type: slow, ..served.sandbox.conditions().unwrap() };
    served.sandbox.set_conditions(&conditions).unwrap();
    let deleting = sdk.begin_delete(VPC, &vpc).await.unwrap();
    assert_eq!(sdk.poll(&deleting).await.unwrap().operation_status, Some(OperationStatus::InProgress));
    assert_eq!(sdk.delete(VPC, &vpc).await.unwrap_err(), "ConcurrentOperationException");
    sdk.get(VPC, &vpc).await.unwrap();
    sdk.create(LOG_GROUP, json!({})).await.unwrap();
}

#[tokio::test]
async fn a_listing_has_pages_and_gives_only_identifiers() {
    let (sdk, served) = start();
    let plant = |n| served.sandbox.plant(REGION, LOG_GROUP, json!({"LogGroupName": format!("g{n:03}")})).unwrap();
    let planted: Vec<String> = (0..205).map(plant).collect();
    let pages = sdk.0.list_resources().type_name(LOG_GROUP).into_paginator().send().try_collect().await.unwrap();
    assert_eq!(pages.len(), 3);
    let listed: Vec<_> = pages.iter().flat_map(|page| page.resource_descriptions()).collect();
    assert_eq!(listed.iter().map(|one| one.identifier().unwrap()).collect::<Vec<_>>(), planted);
    assert_eq!(listed[0].properties(), Some(r#"{"LogGroupName":"g000"}"#));
}

#[tokio::test]
async fn a_composite_identifier_is_joined_by_bars_or_given_as_json() {
    let (sdk, _served) = start();
    let name = "AWS::Logs::LogStream";
    assert_eq!(sdk.create(name, json!({"LogGroupName": "g", "LogStreamName": "s"})).await.unwrap(), "g|s");
    let as_json = r#"{"LogStreamName": "s", "LogGroupName": "g"}"#;
    assert_eq!(sdk.get(name, as_json).await.unwrap(), sdk.get(name, "g|s").await.unwrap());
    assert_eq!(sdk.get(name, "g").await.unwrap_err(), "ValidationException");
    sdk.delete(name, as_json).await.unwrap();
    assert_eq!(sdk.get(name, "g|s").await.unwrap_err(), "ResourceNotFoundException");
}

#[tokio::test]
async fn each_fault_strikes_when_told_and_leaves_what_it_says() {
    for (effect, failure, made) in [
        (Effect::Throttle, "ThrottlingException", 0),
        (Effect::ServerError, "ServiceInternalErrorException", 0),
        (Effect::AccessDenied, "AccessDeniedException", 0),
        (Effect::LoseResponse, "no answer", 1),
        (Effect::Fail("NotStabilized".into()), "NotStabilized", 0),
        (Effect::FailAfterwards("NotStabilized".into()), "NotStabilized", 1),
    ] {
        let (sdk, served) = start();
        served.sandbox.set_faults([Fault::on(Action::Create, effect).of_type(LOG_GROUP).after(1).times(1)]).unwrap();
        sdk.vpc().await;
        sdk.create(LOG_GROUP, json!({})).await.unwrap();
        assert_eq!(sdk.create(LOG_GROUP, json!({})).await.unwrap_err(), failure);
        sdk.create(LOG_GROUP, json!({})).await.unwrap();
        assert_eq!(served.sandbox.resources().unwrap().len(), 3 + made, "{failure}");
    }
}

#[tokio::test]
async fn calls_beyond_the_rate_are_throttled() {
    let (sdk, served) = start();
    served.sandbox.set_conditions(&Conditions { calls_per_second: Some(2), ..Conditions::default() }).unwrap();
    let started = std::time::Instant::now();
    let answers = futures::future::join_all((0..100).map(|_| sdk.get(LOG_GROUP, "absent"))).await;
    let allowed = 2 * (started.elapsed().as_secs() as usize + 2);
    let served_calls = answers.iter().filter(|answer| **answer != Err("ThrottlingException".to_owned())).count();
    assert!((2..=allowed).contains(&served_calls), "{served_calls} calls were served");
}

#[test]
fn of_many_who_open_one_folder_and_want_a_name_one_gets_it() {
    let folder = tempfile::tempdir().unwrap();
    let race = || {
        let sandbox = Sandbox::open(&folder.path().join("new"), Arc::clone(&CATALOG)).unwrap();
        let plant = |n: &u32| sandbox.plant(REGION, LOG_GROUP, json!({"LogGroupName": format!("g{n}")}));
        let lost = |error: carina_sandbox::Error| assert!(error.to_string().contains("already exists"), "{error:?}");
        (0..20).filter(|n| plant(n).map_err(lost).is_ok()).count()
    };
    let won: usize = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(race)).into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!(won, 20);
}
