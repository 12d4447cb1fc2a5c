//! The provider against an implementation of AWS's protocols that is not ours.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use carina_aws::AwsConnector;
use carina_core::provider::{Connector, Denial, ErrorKind};
use carina_lang::AssumeRole;
use carina_testkit::aws::{MINISTACK_ACCOUNT, MiniStack, unique_name};
use serde_json::json;

use crate::world::{Client, REGION};

const LOG_GROUP: &str = "awscc.logs.LogGroup";

fn connect() -> (MiniStack, AwsConnector) {
    let ministack = MiniStack::from_environment();
    let connector = AwsConnector::at_endpoint(ministack.url());
    (ministack, connector)
}

#[tokio::test]
async fn its_cloud_control_creates_reads_updates_and_deletes() {
    let aws = Client::of(&connect().1).await;
    assert_eq!(aws.0.account().await.unwrap().0, MINISTACK_ACCOUNT);
    let given = json!({"log_group_name": unique_name("app"), "retention_in_days": 7, "tags": {"Team": "é"}});
    let group = aws.create(LOG_GROUP, given.clone()).await.unwrap();
    assert_eq!(aws.read(LOG_GROUP, &group).await.unwrap(), given);
    aws.update(LOG_GROUP, &group, |group| group["retention_in_days"] = json!(30)).await.unwrap();
    assert_eq!(aws.read(LOG_GROUP, &group).await.unwrap()["retention_in_days"], 30);
    aws.delete(LOG_GROUP, &group, given).await.unwrap();
    assert_eq!(aws.read(LOG_GROUP, &group).await, None);
}

#[tokio::test]
async fn force_delete_empties_versions_and_delete_markers() {
    let (ministack, connector) = connect();
    let bucket = ministack.in_region(REGION).missing_bucket();
    connector.bucket(&bucket.name, Some(REGION), Default::default()).await.unwrap().create().await.unwrap();
    bucket.put("kept", "1");
    bucket.put("kept", "2");
    bucket.put("deleted", "1");
    bucket.delete("deleted");
    assert!(bucket.setting("versions").contains("<DeleteMarker>"));
    // MiniStack's Cloud Control knows nothing of its S3.
    let unknown = Client::of(&connector).await.force_delete_bucket(&bucket.name).await.unwrap_err();
    assert_eq!(unknown.kind, ErrorKind::NotFound, "{unknown}");
    assert!(!bucket.setting("versions").contains("<Key>"));
}

#[tokio::test]
async fn kms_decrypts_what_it_encrypted_and_nothing_else() {
    let (ministack, connector) = connect();
    let key = ministack.json("kms", "TrentService.CreateKey", &json!({}));
    let key = key["KeyMetadata"]["Arn"].as_str().unwrap();
    let sealed =
        ministack.json("kms", "TrentService.Encrypt", &json!({"KeyId": key, "Plaintext": STANDARD.encode("pw")}));
    let sealed = STANDARD.decode(sealed["CiphertextBlob"].as_str().unwrap()).unwrap();
    for key in [None, Some(key)] {
        assert_eq!(connector.decrypt(&sealed, key).await.unwrap(), b"pw");
    }
    assert_eq!(connector.decrypt(b"not sealed", None).await.unwrap_err().kind, ErrorKind::Rejected);
}

#[tokio::test]
async fn iam_simulates_the_assumed_role() {
    let (ministack, connector) = connect();
    let name = unique_name("apply");
    let policy = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::ours"},
        {"Effect": "Deny", "Action": "s3:DeleteBucket", "Resource": "*"},
    ]});
    ministack.query("iam", &[("Action", "CreateRole"), ("RoleName", &name), ("AssumeRolePolicyDocument", "{}")]);
    let (action, policy) = (("Action", "PutRolePolicy"), policy.to_string());
    ministack.query("iam", &[action, ("RoleName", &name), ("PolicyName", "p"), ("PolicyDocument", &policy)]);

    let role_arn = format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role/{name}");
    let role = AssumeRole { role_arn, session_name: None, external_id: None, duration: None };
    let aws = Client::of(&connector.assuming(role)).await;
    let actions = ["s3:CreateBucket", "s3:DeleteBucket", "ec2:CreateVpc"].map(str::to_owned);
    let denials = aws.0.denied_actions(None, &actions, &["arn:aws:s3:::ours".to_owned()]).await.unwrap();
    let denial = |action: &str, explicit| Denial { action: action.to_owned(), explicit, missing_context: false };
    assert_eq!(denials, [denial("s3:DeleteBucket", true), denial("ec2:CreateVpc", false)]);
}

#[tokio::test]
async fn ec2_gives_zones_and_an_owners_image() {
    let aws = Client::of(&connect().1).await;
    let zones = aws.query("aws.ec2.AvailabilityZones", json!({})).await.unwrap();
    assert_eq!(zones["names"], json!(["eu-west-1a", "eu-west-1b", "eu-west-1c"]));
    let image = |owner: &str| aws.query("aws.ec2.Image", json!({"owners": [owner], "name": "al2023-ami-*-x86_64"}));
    assert_eq!(image("amazon").await.unwrap()["image_id"], "ami-0c2023a1b2c3d4e5f");
    assert_eq!(image("099720109477").await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn secrets_manager_gives_the_current_value() {
    let (ministack, connector) = connect();
    let (ministack, aws, name) = (ministack.in_region(REGION), Client::of(&connector).await, unique_name("db"));
    let call = |action: &str, input| ministack.json("secretsmanager", &format!("secretsmanager.{action}"), &input);
    let read = |id: &str| aws.query("aws.secretsmanager.SecretValue", json!({"secret_id": id}));
    assert_eq!(read(&name).await.unwrap_err().kind, ErrorKind::NotFound);
    let made = call("CreateSecret", json!({"Name": name, "SecretString": "first é"}));
    assert_eq!(read(&name).await.unwrap()["value"], "first é");
    call("PutSecretValue", json!({"SecretId": name, "SecretString": "second"}));
    assert_eq!(read(made["ARN"].as_str().unwrap()).await.unwrap()["value"], "second");

    let binary = unique_name("binary");
    call("CreateSecret", json!({"Name": binary, "SecretBinary": STANDARD.encode([0xff])}));
    assert_eq!(read(&binary).await.unwrap_err().code, "NotText");
}

#[tokio::test]
async fn its_listing_is_searched_by_a_tag() {
    let (aws, team) = (Client::of(&connect().1).await, unique_name("team"));
    let name = unique_name("found");
    for (name, team) in [(&name, &team), (&unique_name("other"), &unique_name("team"))] {
        aws.create("awscc.events.EventBus", json!({"name": name, "tags": {"Team": team}})).await.unwrap();
    }
    assert_eq!(aws.query("awscc.events.EventBus", json!({"tags": {"Team": team}})).await.unwrap()["name"], name);
}
