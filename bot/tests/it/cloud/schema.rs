use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use carina_testkit::aws::{Request, Response, Server, respond};
use serde_json::json;
use tempfile::tempdir;

use super::{command, copy_fixture, ends};

const CACHED_WIDGET: &str = "carina-bot/schemas/future.Widget.json";

#[test]
fn show_prints_a_type_as_it_is_written() {
    let home = tempdir().unwrap();
    let (shown, _) = ends(0, &mut command(home.path(), "schema show awscc.ec2.RouteTable"));
    insta::assert_snapshot!(shown, @r"
    # https://docs.aws.amazon.com/AWSCloudFormation/latest/TemplateReference/aws-resource-ec2-routetable.html
    # AWS::EC2::RouteTable, identified by route_table_id
    # A replacement can exist beside it.
    awscc.ec2.RouteTable {
      vpc_id         = aws.ec2.Vpc.Id         # required; a change replaces
      tags           = map(String)
      route_table_id = aws.ec2.RouteTable.Id  # read-only
    }
    ");
    for spelling in ["AWS::EC2::RouteTable", "awscc.ec2_route_table"] {
        assert_eq!(ends(0, &mut command(home.path(), &format!("schema show {spelling}"))).0, shown);
    }
}

#[test]
fn list_filters_in_any_case() {
    let home = tempdir().unwrap();
    let (listed, _) = ends(0, &mut command(home.path(), "schema list SQS."));
    assert_eq!(listed, "aws.sqs.Queue\nawscc.sqs.Queue\nawscc.sqs.QueueInlinePolicy\n");
}

#[test]
fn a_type_that_cannot_be_used_names_the_one_that_can() {
    let home = tempdir().unwrap();
    for (name, expected) in [
        ("awscc.ec2.Subnett", "did you mean awscc.ec2.Subnet?"),
        ("awscc.iam.Policy", "cannot provision awscc.iam.Policy; use `awscc.iam.ManagedPolicy`"),
        ("aws.lambda.Function", "use awscc.lambda.Function"),
        ("../../x", "`schema list` names them all"),
    ] {
        let (_, said) = ends(1, &mut command(home.path(), &format!("schema show {name}")));
        assert!(said.contains(expected), "{said}");
    }
}

/// CloudFormation's registry, with a type that is newer than any bundle, and one that is broken.
fn registry() -> Server {
    let has_throttled = AtomicBool::new(false);
    Server::start(move |request| {
        let is_first = !has_throttled.swap(true, Ordering::Relaxed);
        std::future::ready(Ok(if is_first { refusal(400, "Throttling") } else { answer(&request) }))
    })
}

fn answer(request: &Request) -> Response {
    let signature = request.headers()["authorization"].to_str().unwrap();
    assert!(signature.contains("/eu-west-1/cloudformation/aws4_request"), "{signature}");
    let form = String::from_utf8_lossy(request.body()).replace("%3A", ":");
    let listing = |name: &str, more: &str| {
        let names = format!("<TypeSummaries><member><TypeName>{name}</TypeName></member></TypeSummaries>");
        respond(200, format!("<ListTypesResponse><ListTypesResult>{names}{more}</ListTypesResult></ListTypesResponse>"))
    };
    let schema = match form.split_once("TypeName=").map(|(_, name)| name) {
        None if form.contains("=IMMUTABLE") => return listing("AWS::Future::Broken", ""),
        None if form.contains("NextToken=2") => return listing("AWS::Logs::LogGroup", ""),
        None => return listing("AWS::Future::Widget", "<NextToken>2</NextToken>"),
        Some("AWS::Future::Broken") => "{".to_owned(),
        Some("AWS::Future::Secret") => return refusal(403, "AccessDenied"),
        Some(name) => json!({
            "typeName": name,
            "properties": {"Name": {"type": "string"}, "Sparkle": {"type": "boolean", "description": "Shine &amp; glow"}},
            "primaryIdentifier": ["/properties/Name"],
            "handlers": {"create": {}, "read": {}, "delete": {}},
        })
        .to_string(),
    };
    let result = format!("<DescribeTypeResult><Schema>{schema}</Schema></DescribeTypeResult>");
    respond(200, format!("<DescribeTypeResponse>{result}</DescribeTypeResponse>"))
}

fn refusal(status: u16, code: &str) -> Response {
    respond(status, format!("<ErrorResponse><Error><Code>{code}</Code><Message>No</Message></Error></ErrorResponse>"))
}

fn update(home: &Path, registry: &Server, names: &[&str]) -> Command {
    let mut update = command(home, "schema update --region eu-west-1");
    update.args(names).env("AWS_ENDPOINT_URL_CLOUDFORMATION", registry.url());
    update
}

#[test]
fn update_brings_new_types_and_properties_and_goes_on_past_a_broken_one() {
    let (home, registry) = (tempdir().unwrap(), registry());
    let (printed, said) = ends(1, &mut update(home.path(), &registry, &[]));
    assert!(printed.starts_with("Saved 2 of 3 schemas"), "{printed}");
    assert!(said.contains("cannot fetch AWS::Future::Broken"), "{said}");
    for name in ["awscc.future.Widget", "awscc.logs.LogGroup"] {
        let (shown, _) = ends(0, &mut command(home.path(), &format!("schema show {name}")));
        assert!(shown.contains("  # Shine & glow\n  sparkle = Bool\n"), "{shown}");
    }
}

#[test]
fn update_takes_names_and_stops_when_nothing_can_be_fetched() {
    let (home, registry) = (tempdir().unwrap(), registry());
    let (printed, _) = ends(0, &mut update(home.path(), &registry, &["aws.logs.LogGroup", "AWS::Future::Widget"]));
    assert!(printed.starts_with("Saved 2 of 2 schemas"), "{printed}");
    for (mut command, expected) in [
        (update(home.path(), &registry, &["AWS::Future::Secret"]), "cannot fetch AWS::Future::Secret: AccessDenied"),
        (update(home.path(), &registry, &["aws.sts.CallerIdentity"]), "is built in"),
        (command(home.path(), "schema update"), "cannot list AWS's resource types: NoAnswer"),
        (command(home.path(), "schema update --sandbox cloud"), "the sandbox has no schemas"),
    ] {
        let (_, said) = ends(1, &mut command);
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_cached_schema_of_format_1_opens_and_a_damaged_one_gives_way_to_the_bundle() {
    let home = tempdir().unwrap();
    copy_fixture("schema-cache-1.json", &home.path().join(CACHED_WIDGET));
    assert!(ends(0, &mut command(home.path(), "schema show awscc.future.Widget")).0.contains("sparkle = Bool"));

    std::fs::write(home.path().join(CACHED_WIDGET).with_file_name("ec2.Vpc.json"), "{").unwrap();
    let (shown, said) = ends(0, &mut command(home.path(), "schema show awscc.ec2.Vpc"));
    assert!(shown.contains("cidr_block") && said.contains("Run `schema update`"), "{shown}{said}");
}

/// No built-in type requires its tags, so this one is fetched.
#[test]
fn default_tags_serve_for_required_tags() {
    let home = tempdir().unwrap();
    let cached = home.path().join(CACHED_WIDGET);
    copy_fixture("schema-cache-1.json", &cached);
    let mut widget: serde_json::Value = serde_json::from_slice(&std::fs::read(&cached).unwrap()).unwrap();
    widget["schema"]["properties"]["Tags"] = json!({ "type": "object" });
    widget["schema"]["required"] = json!(["Tags"]);
    std::fs::write(cached, widget.to_string()).unwrap();
    let run = |code, around: &str, words: &str| {
        std::fs::write(home.path().join("main.crn"), format!("{around}\nawscc.future.Widget {{}}")).unwrap();
        ends(code, &mut command(home.path(), words))
    };
    let (plan, _) = run(0, "provider awscc { default_tags = { Team = 'shop' } }", "plan --refresh=false");
    assert!(plan.contains("shop"), "{plan}");
    run(0, "attributes { module = true }", "validate");
    for untagged in ["provider awscc {}", "provider awscc { default_tags = {} }"] {
        assert!(run(1, untagged, "validate").1.contains("needs `tags`"));
    }
}
