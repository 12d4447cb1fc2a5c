//! `import` from a Terraform state, and from a CloudFormation stack.

use carina_sandbox::{Action, DEFAULT_ACCOUNT, Effect, Fault};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::{Value as Json, json};

use super::import::{Account, names};

fn resource(ty: &str, name: &str, attributes: Json) -> Json {
    json!({"mode": "managed", "type": ty, "name": name, "instances": [{"attributes": attributes}]})
}

#[test]
fn a_terraform_state_gives_names_and_identifiers_and_aws_gives_the_values() {
    let account = Account::new();
    let vpc = account.vpc("ignored");
    let subnet = account.plant("EC2::Subnet", json!({"VpcId": vpc, "CidrBlock": "10.0.1.0/24"}));
    let gateway = account.plant("EC2::InternetGateway", json!({}));
    account.plant("EC2::VPCGatewayAttachment", json!({"VpcId": vpc, "InternetGatewayId": gateway}));
    let table = account.plant("EC2::RouteTable", json!({"VpcId": vpc}));
    account
        .plant("EC2::Route", json!({"RouteTableId": table, "DestinationIpv6CidrBlock": "::/0", "GatewayId": gateway}));
    let document = json!({"Statement": [{"Effect": "Allow", "Action": "logs:*", "Resource": "*"}]});
    account.role("api", json!({"Policies": [{"PolicyName": "logs", "PolicyDocument": document}]}));
    account.plant("IAM::RolePolicy", json!({"RoleName": "api", "PolicyName": "logs", "PolicyDocument": document}));
    account.plant("Logs::LogGroup", json!({"LogGroupName": "audit"}));
    let elsewhere = format!("arn:aws:logs:sa-east-1:{DEFAULT_ACCOUNT}:log-group:audit");
    let resources = json!([
        resource("aws_vpc", "main", json!({"id": vpc, "cidr_block": "hunter2"})),
        {"module": "module.net", "mode": "managed", "type": "aws_subnet", "name": "this",
         "instances": [{"index_key": "a", "attributes": {"id": subnet}}, {"index_key": "a", "deposed": "1", "attributes": {"id": "old"}}]},
        resource("aws_internet_gateway", "main", json!({"id": gateway, "vpc_id": vpc})),
        resource("aws_route_table", "public", json!({"id": table, "route": [{"cidr_block": "", "ipv6_cidr_block": "::/0"}]})),
        resource("aws_iam_role", "api", json!({"name": "api"})),
        resource("aws_iam_role_policy", "logs", json!({"id": "api:logs", "name": "logs", "role": "api"})),
        resource("aws_iam_role_policy_attachment", "ours", json!({"role": "api"})),
        resource("aws_iam_role_policy_attachment", "theirs", json!({"role": "admin"})),
        resource("aws_db_instance", "gone", json!({"identifier": "orders", "password": "hunter2"})),
        resource("aws_cloudwatch_log_group", "far", json!({"name": "audit", "arn": elsewhere})),
        resource("random_password", "db", json!({"id": "hunter2", "result": "hunter2"})),
        {"mode": "data", "type": "aws_vpc", "name": "seen", "instances": [{"attributes": {"id": vpc}}]},
    ]);
    account.0.write_file("old.tfstate", &json!({"version": 4, "resources": resources}).to_string());

    let (ran, code) = account.import("--from-terraform ../old.tfstate");
    let expected = [
        "api",
        "logs",
        "main",
        "main_internet_gateway",
        "main_vpc_gateway_attachment",
        "net_a",
        "public",
        "public_route",
    ];
    assert_eq!(names(&code), expected);
    assert_says(
        &code,
        &["# From module.net.aws_subnet.this[\"a\"]", "aws_iam_role_policy_attachment.ours", "= api.role_name"],
    );
    assert_eq!(code.matches("logs:*").count(), 1, "{code}");
    assert_omits(&(ran.text() + &code), &["hunter2"]);
    ran.says(&[
        "terraform state rm",
        "aws_db_instance.gone: there is no awscc.rds.DbInstance orders",
        "aws_cloudwatch_log_group.far: it is not in",
        "aws_iam_role_policy_attachment.theirs: it is a setting of awscc.iam.Role admin",
        "random_password.db: no type is known",
        "data.aws_vpc.seen: a data source",
        "it is deposed",
    ]);
}

#[test]
fn a_file_that_is_no_state_is_refused_without_being_quoted() {
    let account = Account::new();
    for (text, saying) in [
        (r#"{"version": 4, "resources": "hunter2"}"#, "old.tfstate:1:"),
        (r#"{"version": 3, "modules": ["hunter2"]}"#, "version 4"),
        (&"[".repeat(100_000), "not a Terraform state"),
    ] {
        let ran =
            account.0.write_file("old.tfstate", text).run("import --from-terraform ../old.tfstate").fails(&[saying]);
        assert_omits(&ran.text(), &["hunter2"]);
    }
}

fn stack(account: &Account, name: &str, members: &[(&str, &str, &str)]) -> String {
    let member = |(logical, ty, physical): &(&str, &str, &str)| json!({"LogicalResourceId": logical, "ResourceType": ty, "PhysicalResourceId": physical});
    account.plant(
        "CloudFormation::Stack",
        json!({"StackName": name, "Resources": Vec::from_iter(members.iter().map(member))}),
    )
}

#[test]
fn a_cloudformation_stack_gives_its_objects_and_those_of_its_nested_stacks() {
    let account = Account::new();
    let api = |name: &str| {
        let id = account.plant("ApiGateway::RestApi", json!({"Name": name}));
        account.plant("ApiGateway::Stage", json!({"RestApiId": id, "StageName": "prod"}));
        id
    };
    let (ours, _theirs) = (api("ours"), api("theirs"));
    let queue = account.plant("SQS::Queue", json!({"QueueName": "mail"}));
    let nested = stack(&account, "shop-queues", &[("MailQueue4A7E3555", "AWS::SQS::Queue", &queue)]);
    let members = [
        ("Api", "AWS::ApiGateway::RestApi", ours.as_str()),
        ("LiveStage", "AWS::ApiGateway::Stage", "prod"),
        ("Seed", "Custom::Seed", "1"),
        ("Access", "AWS::IAM::Policy", "shop-Acce-1"),
        ("Failed", "AWS::S3::Bucket", ""),
        ("Queues", "AWS::CloudFormation::Stack", &nested),
    ];
    stack(&account, "shop", &members);

    account.0.run("import --from-cloudformation shoop").fails(&["cannot read the stack shoop", "does not exist"]);
    account
        .0
        .run("import --type awscc.cloudformation.Stack")
        .exits(0)
        .says(&["the resources that it has made", "Nothing to import"]);
    let by_type = |out: &str| account.0.run(&format!("import --type awscc.sqs.Queue --out ../{out}")).exits(0);
    by_type("owned.crn").says(&["the CloudFormation stack shop-queues owns mail"]);
    account
        .0
        .cloud
        .set_faults([Fault::on(Action::Read, Effect::AccessDenied).of_type("AWS::CloudFormation::StackResources")])
        .unwrap();
    by_type("unsure.crn").says(&["only tags could tell what CloudFormation owns"]);
    account.0.cloud.set_faults([]).unwrap();

    let (ran, code) = account.import("--from-cloudformation shop");
    assert_eq!(names(&code), ["api", "live_stage", "mail_queue"]);
    assert_says(&code, &[&format!("id = '{ours}|prod'"), "= api.rest_api_id", "# From Queues/MailQueue4A7E3555"]);
    ran.says(&[
        "Seed: Cloud Control cannot manage Custom::Seed",
        "awscc.iam.RolePolicy does its job",
        "Failed: CloudFormation has not created it",
        "`DeletionPolicy: Retain`",
    ]);
}
