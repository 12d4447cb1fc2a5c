//! Lookups, on the sandbox.

use carina_core::provider::ErrorKind;
use carina_sandbox::{Action, Effect, Fault, Quirks};
use carina_testkit::aws::respond;
use serde_json::{Value as Json, json};

use crate::world::{REGION, World, parameter};

const GROUP: &str = "awscc.logs.LogGroup";
const SECRET: &str = "awscc.secretsmanager.Secret";

async fn with_groups(count: usize) -> World {
    let world = World::new().await;
    for number in 0..count {
        let tags = json!([{"Key": "Number", "Value": number.to_string()}, {"Key": "Team", "Value": "a"}]);
        let properties = json!({"LogGroupName": format!("g{number:03}"), "Tags": tags});
        world.sandbox.plant(REGION, "AWS::Logs::LogGroup", properties).unwrap();
    }
    world
}

#[tokio::test]
async fn every_page_is_searched_and_an_error_names_only_a_few() {
    let world = with_groups(105).await;
    world.sandbox.set_faults([Fault::on(Action::Read, Effect::Throttle).after(50).times(1)]).unwrap();
    let by = |key: &str, value: &str| world.aws.query(GROUP, json!({"tags": {key: value}}));
    assert_eq!(by("Number", "104").await.unwrap()["log_group_name"], "g104");
    let several = by("Team", "a").await.unwrap_err().message;
    assert!(several.starts_with("105 of awscc.logs.LogGroup in eu-west-1 match: `g000`, "), "{several}");
    assert!(several.contains("`g009` and 95 more"), "{several}");
    let none = by("Team", "b").await.unwrap_err();
    assert!(none.kind == ErrorKind::NotFound && none.message.contains("These do not: `g000`"), "{none}");
}

#[tokio::test]
async fn what_has_gone_is_passed_over_and_what_cannot_be_read_is_not() {
    let world = with_groups(3).await;
    world.sandbox.set_quirks(Quirks { still_listed_ms: 3_600_000, ..Quirks::default() }).unwrap();
    world.aws.delete(GROUP, "g002", json!({})).await.unwrap();
    let first = || world.aws.query(GROUP, json!({"tags": {"Number": "0"}}));
    assert_eq!(first().await.unwrap()["log_group_name"], "g000");
    let calls = world.sandbox.take_calls().unwrap();
    assert!(calls.iter().any(|call| call.action == Action::Read && call.identifier.as_deref() == Some("g002")));

    world.sandbox.set_faults([Fault::on(Action::Read, Effect::AccessDenied).after(2)]).unwrap();
    let unreadable = first().await.unwrap_err();
    assert!(unreadable.kind == ErrorKind::AccessDenied && unreadable.message.contains("no telling"), "{unreadable}");
}

#[tokio::test]
async fn an_identifier_with_more_is_read_once_and_compared() {
    let world = with_groups(2).await;
    let by = |number: &str| world.aws.query(GROUP, json!({"log_group_name": "g001", "tags": {"Number": number}}));
    assert_eq!(by("1").await.unwrap()["tags"]["Team"], "a");
    assert_eq!(by("0").await.unwrap_err().message, "awscc.logs.LogGroup `g001` does not match in `tags`");
    assert!(world.sandbox.take_calls().unwrap().iter().all(|call| call.action == Action::Read));
}

#[tokio::test]
async fn a_listing_is_given_its_parent_and_refused_without() {
    let world = World::new().await;
    for api in ["one", "two"] {
        world.sandbox.plant(REGION, "AWS::ApiGatewayV2::Route", json!({"ApiId": api, "RouteKey": "GET /"})).unwrap();
    }
    let found = world.aws.query("awscc.apigatewayv2.Route", json!({"api_id": "two", "route_key": "GET /"})).await;
    assert_eq!(found.unwrap()["api_id"], "two");
    assert_eq!(world.sandbox.take_calls().unwrap()[0].document, Some(json!({"ApiId": "two"})));

    let request = http::Request::post("/").header("x-amz-target", "CloudApiService.ListResources");
    let body = json!({"TypeName": "AWS::ApiGatewayV2::Route"}).to_string().into_bytes();
    let answer = world.sandbox.call(request.body(body).unwrap()).await.unwrap();
    assert!(String::from_utf8_lossy(answer.body()).contains("required key [ApiId] not found"));
}

#[tokio::test]
async fn zones_are_sorted_and_ordinary_even_if_ec2_ignores_the_filters() {
    let zones = async |world: World| world.aws.query("aws.ec2.AvailabilityZones", json!({})).await;
    assert_eq!(zones(World::new().await).await.unwrap()["names"], json!(["eu-west-1a", "eu-west-1b", "eu-west-1c"]));
    let answering = |body: String| {
        World::intercepting(move |request| parameter(request, "Filter.1.Name").map(|_| respond(200, body.clone())))
    };
    let items = [
        ("b", "availability-zone", "available"),
        ("l", "local-zone", "available"),
        ("c", "availability-zone", "unavailable"),
    ]
    .map(|(name, kind, state)| {
        format!("<item><zoneName>{name}</zoneName><zoneType>{kind}</zoneType><zoneState>{state}</zoneState></item>")
    });
    let root = "DescribeAvailabilityZonesResponse";
    let body = format!("<{root}><availabilityZoneInfo>{}</availabilityZoneInfo></{root}>", items.concat());
    assert_eq!(zones(answering(body).await).await.unwrap()["names"], json!(["b"]));
    assert_eq!(zones(answering("<html>".to_owned()).await).await.unwrap_err().code, "UnusableAnswer");
}

#[tokio::test]
async fn a_public_parameter_names_the_newest_image_of_its_owner() {
    let world = World::new().await;
    let image = |owner: &str, name: &str| world.aws.query("aws.ec2.Image", json!({"owners": [owner], "name": name}));
    for (path, owner, name) in [
        ("ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64", "amazon", "al2023-ami-2023.*-kernel-6.1-x86_64"),
        ("ami-amazon-linux-latest/amzn2-ami-hvm-x86_64-gp2", "137112412989", "amzn2-ami-hvm-*-x86_64-gp2"),
        ("ecs/optimized-ami/amazon-linux-2023/arm64/recommended/image_id", "amazon", "al2023-ami-ecs-hvm-*-arm64"),
        (
            "eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/recommended/image_id",
            "amazon",
            "*-x86_64-standard-1.33-v*",
        ),
        (
            "canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
            "099720109477",
            "ubuntu/*-24.04-amd64-server-*",
        ),
        (
            "ami-windows-latest/Windows_Server-2022-English-Full-Base",
            "amazon",
            "Windows_Server-2022-English-Full-Base-*",
        ),
        // More than a page.
        ("ami-windows-latest/Windows_Server-2025-English-Full-ECS_Optimized/image_id", "amazon", "Windows_*"),
    ] {
        let public = world.aws.query("awscc.ssm.Parameter", json!({"name": format!("/aws/service/{path}")})).await;
        assert_eq!(public.unwrap()["value"], image(owner, name).await.unwrap()["image_id"], "{path}");
    }
    assert_eq!(image("self", "al2023-*").await.unwrap_err().kind, ErrorKind::NotFound);
    assert!(image("", "al2023-*").await.unwrap_err().message.contains("`owners` must name"));
    world.sandbox.set_faults([Fault::on(Action::Read, Effect::AccessDenied)]).unwrap();
    let denied = image("amazon", "*").await.unwrap_err();
    assert_eq!((denied.kind, denied.code.as_str()), (ErrorKind::AccessDenied, "UnauthorizedOperation"));
}

#[tokio::test]
async fn a_secret_is_generated_by_its_recipe_and_outlasts_an_update() {
    let world = World::new().await;
    let recipe = json!({"password_length": 20, "exclude_punctuation": true, "exclude_characters": "abc",
                        "secret_string_template": r#"{"username":"app"}"#, "generate_string_key": "password"});
    let arn = world.aws.create(SECRET, json!({"name": "db", "generate_secret_string": recipe})).await.unwrap();
    let value = async |id: &str| {
        world.aws.query("aws.secretsmanager.SecretValue", json!({"secret_id": id})).await.unwrap()["value"].clone()
    };
    let first = value("db").await;
    let document: Json = serde_json::from_str(first.as_str().unwrap()).unwrap();
    let password = document["password"].as_str().unwrap();
    assert_eq!((&document["username"], password.len()), (&json!("app"), 20));
    assert!(password.chars().all(|c| c.is_ascii_alphanumeric() && !"abc".contains(c)), "{password}");
    world.aws.update(SECRET, &arn, |secret| secret["description"] = json!("new")).await.unwrap();
    assert_eq!(value(&arn).await, first);

    // As the first release stored it.
    let as_released = |secret: &mut Json| *secret = json!({"Id": arn, "Name": "db", "GenerateSecretString": {}});
    world.sandbox.tamper("AWS::SecretsManager::Secret", &arn, as_released).unwrap();
    let old = value("db").await;
    world.aws.update(SECRET, &arn, |secret| secret["description"] = json!("newer")).await.unwrap();
    assert_eq!((old.as_str().unwrap().len(), &value("db").await), (32, &old));
}
