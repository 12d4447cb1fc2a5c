//! The provider's requests, data sources and side services.

use std::time::Duration;

use carina_core::provider::{Connector, Denial, ErrorKind, Identifier, Progress, Request, RequestHandle};
use carina_sandbox::{Action, Conditions, DEFAULT_ACCOUNT, Effect, Fault};
use carina_testkit::aws::respond;
use serde_json::{Value as Json, json};

use crate::world::{REGION, World, attributes, connector_to, new_sandbox, new_token, parameter, query_answer, ty};

const VPC: &str = "awscc.ec2.Vpc";
const SECRET: &str = "awscc.secretsmanager.Secret";

fn writes(world: &World) -> Vec<Json> {
    world.sandbox.take_calls().unwrap().into_iter().filter_map(|call| call.document).collect()
}

fn create_vpc() -> Request {
    Request::Create { attributes: attributes(json!({"cidr_block": "10.0.0.0/16"})) }
}

#[tokio::test]
async fn a_resource_is_created_read_updated_and_deleted_in_the_users_spelling() {
    let world = World::new().await;
    let vpc = world.aws.create(VPC, json!({"cidr_block": "10.0.0.0/16", "tags": {"Name": "a"}})).await.unwrap();
    assert_eq!(writes(&world), [json!({"CidrBlock": "10.0.0.0/16", "Tags": [{"Key": "Name", "Value": "a"}]})]);
    let read = world.aws.read(VPC, &vpc).await.unwrap();
    assert_eq!((&read["vpc_id"], &read["tags"]), (&json!(vpc), &json!({"Name": "a"})));

    let edit = |vpc: &mut Json| (vpc["enable_dns_hostnames"], vpc["tags"]) = (json!(true), Json::Null);
    world.aws.update(VPC, &vpc, edit).await.unwrap();
    let patch = json!([{"op": "add", "path": "/EnableDnsHostnames", "value": true}, {"op": "remove", "path": "/Tags"}]);
    assert_eq!(writes(&world), [patch]);
    world.aws.update(VPC, &vpc, |_| {}).await.unwrap();
    assert_eq!(writes(&world), [] as [Json; 0], "an empty patch makes no call");

    world.aws.delete(VPC, &vpc, read).await.unwrap();
    assert_eq!(world.aws.read(VPC, &vpc).await, None);
    assert_eq!(world.aws.delete(VPC, &vpc, json!({})).await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn an_update_sends_write_only_values_again() {
    let world = World::new().await;
    let secret = world.aws.create(SECRET, json!({"name": "db", "secret_string": "hunter2"})).await.unwrap();
    let edit = |secret: &mut Json| (secret["description"], secret["secret_string"]) = (json!("new"), json!("hunter2"));
    world.aws.update(SECRET, &secret, edit).await.unwrap();
    let held = &world.sandbox.resources().unwrap()[0].properties;
    assert_eq!((&held["Description"], &held["SecretString"]), (&json!("new"), &json!("hunter2")));
}

#[tokio::test]
async fn a_running_request_is_found_on_any_page_and_a_finished_one_is_not() {
    let world = World::new().await;
    let vpc = Identifier(world.aws.create(VPC, json!({"cidr_block": "10.0.0.0/16"})).await.unwrap());
    let (ty, nothing) = (ty(VPC), attributes(json!({})));
    world.sandbox.set_conditions(&Conditions { operation_ms: 3_600_000, ..Conditions::default() }).unwrap();
    for _ in 0..101 {
        world.aws.0.submit(&ty, &create_vpc(), &new_token()).await.unwrap();
    }
    assert!(!world.aws.0.is_busy(&ty, &vpc, &nothing).await.unwrap());
    let delete = Request::Delete { identifier: vpc.clone(), before: nothing.clone(), force: false };
    world.aws.0.submit(&ty, &delete, &new_token()).await.unwrap();
    assert!(world.aws.0.is_busy(&ty, &vpc, &nothing).await.unwrap());
}

#[tokio::test]
async fn retry_after_is_a_time_and_becomes_a_wait() {
    let world = World::new().await;
    world.sandbox.set_conditions(&Conditions { operation_ms: 3_600_000, ..Conditions::default() }).unwrap();
    let progress = world.aws.0.submit(&ty(VPC), &create_vpc(), &new_token()).await.unwrap();
    let Progress::Running { retry_after: Some(wait), .. } = progress else { panic!("{progress:?}") };
    assert!((3_000..=3_600).contains(&wait.as_secs()), "{wait:?}");

    world.sandbox.set_conditions(&Conditions::default()).unwrap();
    let progress = world.aws.0.submit(&ty(VPC), &create_vpc(), &new_token()).await.unwrap();
    assert!(matches!(progress, Progress::Running { retry_after: Some(Duration::ZERO), .. }), "{progress:?}");
}

#[tokio::test]
async fn a_lost_answer_is_one_attempt_and_its_token_finds_the_same_resource() {
    let (world, token) = (World::new().await, new_token());
    world.sandbox.set_faults([Fault::on(Action::Create, Effect::LoseResponse).times(1)]).unwrap();
    assert_eq!(world.aws.run(VPC, &create_vpc(), &token).await.unwrap_err().kind, ErrorKind::Transient);
    assert_eq!(writes(&world).len(), 1);
    let vpc = world.aws.run(VPC, &create_vpc(), &token).await.unwrap().unwrap();
    assert_eq!(world.sandbox.resources().unwrap().iter().map(|made| &made.identifier).collect::<Vec<_>>(), [&vpc]);

    let other = Request::Create { attributes: attributes(json!({})) };
    assert_eq!(world.aws.run(VPC, &other, &token).await.unwrap_err().kind, ErrorKind::TokenConflict);
    let forgotten = world.aws.0.poll(&ty(VPC), &RequestHandle("old".to_owned())).await;
    assert_eq!(forgotten.unwrap_err().kind, ErrorKind::UnknownRequest);
}

#[tokio::test]
async fn only_force_deletes_a_bucket_that_holds_objects() {
    let world = World::new().await;
    world.aws.create("awscc.s3.Bucket", json!({"bucket_name": "full"})).await.unwrap();
    // More than one page of them.
    for key in (0..1_001).map(|n| format!("{n}")).chain(["a&b <c> 'é'".to_owned()]) {
        world.sandbox.put_object("full", &key).unwrap();
    }
    let refusal = world.aws.delete("awscc.s3.Bucket", "full", json!({})).await.unwrap_err();
    assert!(refusal.message.contains("not empty"), "{refusal}");
    world.aws.force_delete_bucket("full").await.unwrap();
    assert_eq!(world.sandbox.resources().unwrap(), []);
}

#[tokio::test]
async fn a_bucket_that_cannot_be_emptied_is_kept() {
    let kept = "<Error><Key>held</Key><Code>AccessDenied</Code><Message>Object Lock</Message></Error>";
    for (result, expected) in [(kept, "cannot delete `held` from full: Object Lock"), ("", "are still there")] {
        let world = World::intercepting(move |request| {
            let is_delete = request.uri().query().is_some_and(|query| query.starts_with("delete"));
            is_delete.then(|| respond(200, format!("<DeleteResult>{result}</DeleteResult>")))
        })
        .await;
        world.aws.create("awscc.s3.Bucket", json!({"bucket_name": "full"})).await.unwrap();
        world.sandbox.put_object("full", "held").unwrap();
        let refusal = world.aws.force_delete_bucket("full").await.unwrap_err();
        assert!(refusal.message.contains(expected), "{refusal}");
        assert_eq!(world.type_names(), ["AWS::S3::Bucket"]);
    }
}

#[tokio::test]
async fn any_type_is_read_by_its_identifier() {
    let world = World::new().await;
    world.sandbox.plant(REGION, "AWS::Logs::LogGroup", json!({"LogGroupName": "g", "RetentionInDays": 7})).unwrap();
    let read = |inputs| world.aws.query("awscc.logs.LogGroup", inputs);
    assert_eq!(read(json!({"log_group_name": "g"})).await.unwrap()["retention_in_days"], 7);
    let absent = read(json!({"log_group_name": "h"})).await.unwrap_err();
    assert_eq!(absent.to_string(), "NotFound: there is no awscc.logs.LogGroup `h` in eu-west-1");
    assert_eq!(read(json!({})).await.unwrap_err().message, "reading awscc.logs.LogGroup needs `log_group_name`");
    let caller = world.aws.query("aws.sts.CallerIdentity", json!({})).await.unwrap();
    assert_eq!(caller["account_id"], DEFAULT_ACCOUNT);
}

#[tokio::test]
async fn roles_are_found_across_pages_and_through_throttling() {
    let world = World::new().await;
    for n in 0..110 {
        let role = json!({"RoleName": format!("r{n:03}"), "Path": if n % 2 == 0 { "/app/" } else { "/" }});
        world.sandbox.plant(REGION, "AWS::IAM::Role", role).unwrap();
    }
    let faults = [Fault::on(Action::List, Effect::Throttle).after(1), Fault::on(Action::Read, Effect::ServerError)];
    world.sandbox.set_faults(faults.map(|fault| fault.times(1))).unwrap();
    let found = world.aws.query("aws.iam.Roles", json!({"path_prefix": "/app/", "name_regex": "^r.0[12]$"})).await;
    let found = found.unwrap();
    assert_eq!(found["names"], json!(["r002", "r102"]));
    assert_eq!(found["arns"][1], "arn:aws:iam::123456789012:role/app/r102");
    let refusal = world.aws.query("aws.iam.Roles", json!({"name_regex": "("})).await.unwrap_err();
    assert!(refusal.message.starts_with("`name_regex` cannot be used"), "{refusal}");
}

#[tokio::test]
async fn a_user_is_found_by_name_or_id_in_its_own_store() {
    let world = World::new().await;
    for (store, name) in [("d-1111111111", "Other"), ("d-2222222222", "Wanted")] {
        let user =
            json!({"IdentityStoreId": store, "UserName": "u", "DisplayName": name, "Emails": [{"Value": "u@a.test"}]});
        world.sandbox.plant(REGION, "AWS::IdentityStore::User", user).unwrap();
    }
    let find = |by: &str, value: &Json| {
        world.aws.query("aws.identitystore.User", json!({"identity_store_id": "d-2222222222", by: value}))
    };
    let user = find("user_name", &json!("u")).await.unwrap();
    assert_eq!((&user["display_name"], &user["emails"]), (&json!("Wanted"), &json!(["u@a.test"])));
    assert_eq!(find("user_id", &user["user_id"]).await.unwrap(), user);
    assert_eq!(find("user_name", &json!("nobody")).await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn a_role_read_without_its_arn_gets_one() {
    let world = World::new().await;
    world.sandbox.plant(REGION, "AWS::IAM::Role", json!({"RoleName": "app", "Path": "/a/"})).unwrap();
    world.sandbox.tamper("AWS::IAM::Role", "app", |role| role["Arn"] = Json::Null).unwrap();
    assert_eq!(world.aws.read("awscc.iam.Role", "app").await.unwrap()["arn"], "arn:aws:iam::123456789012:role/a/app");
}

#[tokio::test]
async fn the_sandbox_decrypts_text_to_itself() {
    let (sandbox, _folder) = new_sandbox();
    assert_eq!(connector_to(&sandbox).decrypt(b"hunter2", None).await.unwrap(), b"hunter2");
}

#[tokio::test]
async fn a_simulation_covers_more_actions_than_one_call_takes() {
    let world = World::new().await;
    let actions: Vec<String> = (0..150).map(|n| format!("ec2:Action{n}")).collect();
    let denied_actions = vec![actions[3].clone(), actions[149].clone()];
    world.sandbox.set_conditions(&Conditions { denied_actions: denied_actions.clone(), ..Default::default() }).unwrap();
    let denials = world.aws.0.denied_actions(None, &actions, &[]).await.unwrap();
    assert_eq!(denials.into_iter().map(|denial| denial.action).collect::<Vec<_>>(), denied_actions);
}

#[tokio::test]
async fn a_simulation_is_of_the_sessions_role_and_reads_every_page() {
    let result = |action: &str, decision: &str, more: &str| {
        let member = format!("<EvalActionName>{action}</EvalActionName><EvalDecision>{decision}</EvalDecision>{more}");
        format!("<EvaluationResults><member>{member}</member></EvaluationResults>")
    };
    let world = World::intercepting(move |request| {
        let action = parameter(request, "Action")?;
        let answer = if action == "GetCallerIdentity" {
            "<Account>123456789012</Account><Arn>arn:aws:sts::123456789012:assumed-role/ci/run</Arn>".to_owned()
        } else if parameter(request, "Marker").is_none() {
            assert_eq!(parameter(request, "PolicySourceArn").unwrap(), "arn:aws:iam::123456789012:role/team/ci");
            result("s3:A", "explicitDeny", "") + "<Marker>next</Marker>"
        } else {
            result("s3:B", "implicitDeny", "<MissingContextValues><member>aws:SourceIp</member></MissingContextValues>")
        };
        Some(query_answer(&action, &answer))
    })
    .await;
    world.sandbox.plant(REGION, "AWS::IAM::Role", json!({"RoleName": "ci", "Path": "/team/"})).unwrap();
    let denials = world.aws.0.denied_actions(None, &["s3:A".into(), "s3:B".into()], &[]).await.unwrap();
    let denial = |action: &str, explicit, missing_context| Denial { action: action.into(), explicit, missing_context };
    assert_eq!(denials, [denial("s3:A", true, false), denial("s3:B", false, true)]);
}
