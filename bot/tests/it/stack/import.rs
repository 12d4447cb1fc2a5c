//! `import`: what it finds, what it leaves out, and the code that it writes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use carina_sandbox::{Action, Conditions, DEFAULT_ACCOUNT, Effect, Fault, Quirks};
use carina_testkit::aws::REGION;
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::{Value as Json, json};

use super::project::{LOG_GROUP, Project, Ran, log_group};

/// A stack that declares nothing, in an account that others have filled.
pub(super) struct Account(pub Project);

impl Account {
    pub fn new() -> Account {
        let project = Project::new();
        project.write("");
        Account(project)
    }

    /// `type_name` lacks its `AWS::`.
    #[track_caller]
    pub fn plant(&self, type_name: &str, properties: Json) -> String {
        self.0.cloud.plant(REGION, &format!("AWS::{type_name}"), properties).unwrap()
    }

    pub fn vpc(&self, name: &str) -> String {
        self.plant("EC2::VPC", json!({"CidrBlock": "10.0.0.0/16", "Tags": [{"Key": "Name", "Value": name}]}))
    }

    pub fn role(&self, name: &str, mut more: Json) -> String {
        let trust =
            json!({"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"});
        more["RoleName"] = json!(name);
        more["AssumeRolePolicyDocument"] = json!({"Version": "2012-10-17", "Statement": [trust]});
        self.plant("IAM::Role", more)
    }

    /// Gives what the command said, and the code. That must be formatted, and be applied with no write to AWS.
    #[track_caller]
    pub fn import(&self, arguments: &str) -> (Ran, String) {
        let ran = self.0.run(&format!("import {arguments}")).exits(0).says(&["and nothing else"]);
        let code = self.code();
        assert_eq!(self.0.run("fmt --check imported.crn").exits(0).text(), "", "{code}");
        assert_eq!(self.0.apply(), [], "{code}");
        (ran, code)
    }

    pub fn code(&self) -> String {
        std::fs::read_to_string(self.0.path("app/imported.crn")).unwrap()
    }
}

pub(super) fn names(code: &str) -> Vec<&str> {
    let mut names = Vec::from_iter(code.lines().filter_map(|line| line.strip_prefix("let ")?.split(' ').next()));
    names.sort_unstable();
    names
}

fn arn_of_role(name: &str) -> String {
    format!("arn:aws:iam::{DEFAULT_ACCOUNT}:role/{name}")
}

#[test]
fn a_region_becomes_the_code_that_a_person_would_write() {
    let account = Account::new();
    let vpc = account.vpc("Main");
    let subnet = account.plant(
        "EC2::Subnet",
        json!({"VpcId": vpc, "CidrBlock": "10.0.1.0/24", "Tags": [{"Key": "Name", "Value": "main"}]}),
    );
    let table = account.plant("EC2::RouteTable", json!({"VpcId": vpc, "Tags": [{"Key": "Name", "Value": "public"}]}));
    let gateway = account.plant("EC2::InternetGateway", json!({}));
    let route = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway});
    let route = account.plant("EC2::Route", route);
    account.plant(
        "S3::Bucket",
        json!({"BucketName": "acme-assets", "Tags": [{"Key": "aws:cloudformation:stack-name", "Value": "old"}]}),
    );
    let read =
        json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::acme-assets/${aws:username}/*"});
    account.role("api", json!({"Policies": [{"PolicyName": "read", "PolicyDocument": {"Statement": [read]}}]}));
    let function =
        json!({"FunctionName": "api", "Role": arn_of_role("api"), "Code": {"ZipFile": "x"}, "Runtime": "nodejs22.x"});
    account.plant("Lambda::Function", function);
    let permission = json!({"FunctionName": "api", "Action": "lambda:InvokeFunction", "Principal": "s3.amazonaws.com"});
    let permission = account.plant("Lambda::Permission", permission);

    // None of these is imported.
    let default_vpc = account.plant("EC2::VPC", json!({"CidrBlock": "172.31.0.0/16", "IsDefault": true}));
    let default_gateway = account.plant("EC2::InternetGateway", json!({}));
    account.plant("EC2::VPCGatewayAttachment", json!({"VpcId": default_vpc, "InternetGatewayId": default_gateway}));
    account.plant("EC2::RouteTable", json!({"VpcId": vpc, "Main": true}));
    account.plant(
        "EC2::Route",
        json!({"RouteTableId": table, "DestinationCidrBlock": "10.0.0.0/16", "GatewayId": "local"}),
    );
    account.role("AWSServiceRoleForECS", json!({"Path": "/aws-service-role/ecs.amazonaws.com/"}));
    account.plant("KMS::Alias", json!({"AliasName": "alias/aws/s3", "TargetKeyId": "key"}));
    account.plant("S3::Bucket", json!({"BucketName": "states"}));
    account.plant("SQS::Queue", json!({"QueueName": "hidden"}));
    account.plant("Logs::LogGroup", json!({"LogGroupName": "unreadable"}));
    let faults = [
        Fault::on(Action::List, Effect::AccessDenied).of_type("AWS::SQS::Queue"),
        Fault::on(Action::Read, Effect::AccessDenied).of_type(LOG_GROUP),
        Fault::on(Action::List, Effect::Throttle).of_type("AWS::EC2::Subnet").times(2),
    ];
    account.0.cloud.set_faults(faults).unwrap();

    let (ran, mut code) = account.import("--all");
    ran.says(&[
        "awscc.ec2.Vpc: 1",
        "awscc.kms.Alias: 1",
        "awscc.opensearchservice.Domain",
        "holds a stack's state:\n  awscc.s3.Bucket states",
        "awscc.sqs.Queue: AccessDeniedException",
        "Could not be read:\n  awscc.logs.LogGroup unreadable: AccessDeniedException",
        "the CloudFormation stack old owns acme_assets",
        "`DeletionPolicy: Retain`",
        "It plans to 9 imports and nothing else.",
    ]);
    for (id, name) in [
        (route, "ROUTE"),
        (vpc, "VPC"),
        (subnet, "SUBNET"),
        (table, "TABLE"),
        (gateway, "GATEWAY"),
        (permission, "PERMISSION"),
    ] {
        code = code.replace(&format!("id = '{id}'"), &format!("id = {name}"));
    }
    insta::assert_snapshot!(code);
}

#[test]
fn a_tag_picks_objects_and_a_rule_is_declared_once() {
    let account = Account::new();
    let vpc = account.vpc("other");
    let tags = json!([{"Key": "Team", "Value": "shop"}]);
    let group = |name: &str| {
        account.plant(
            "EC2::SecurityGroup",
            json!({"GroupName": name, "GroupDescription": name, "VpcId": vpc, "Tags": tags}),
        )
    };
    let (web, db) = (group("web"), group("db"));
    // AWS has each rule in its group, and as an object.
    let rule = |group: &str, rules: Json| {
        for mut rule in rules.as_array().unwrap().clone() {
            rule["GroupId"] = json!(group);
            account.plant("EC2::SecurityGroupIngress", rule);
        }
        account
            .0
            .cloud
            .tamper("AWS::EC2::SecurityGroup", group, |group| group["SecurityGroupIngress"] = rules)
            .unwrap();
    };
    let from = |group: &str, port: u16| json!({"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "SourceSecurityGroupId": group});
    rule(&web, json!([{"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "CidrIp": "0.0.0.0/0"}, from(&db, 8080)]));
    rule(&db, json!([from(&web, 5432)]));

    account.0.run("import --tag Team=shop --out ../tagged.crn").exits(0).says(&["Move it into the stack"]);
    let tagged = std::fs::read_to_string(account.0.path("tagged.crn")).unwrap();
    assert_eq!(names(&tagged), ["db", "web"]);
    // The two groups name each other, and only one can do so by a reference.
    assert_eq!(tagged.matches(".group_id").count(), 1, "{tagged}");

    let (ran, code) = account.import("--all");
    ran.says(&["Not declared twice", "see the security_group_ingress of"]);
    assert_eq!(code.matches("= awscc.ec2.SecurityGroupIngress {").count(), 2, "{code}");
    assert_eq!(["443\n", "8080\n", "5432\n"].map(|port| code.matches(port).count()), [2; 3], "{code}");
    assert_omits(&code, &["_id = 'sg-", "security_group_egress"]);
    account.0.run("import --type awscc.ec2.SecurityGroupIngress --out rules.crn").exits(0).says(&["Nothing to import"]);
}

#[test]
fn what_the_stack_has_is_referred_to_and_not_imported_again() {
    let account = Account(Project::with("let main = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\nlet tcp = 6\n"));
    let vpc = account.0.existing("AWS::EC2::VPC")[0]["VpcId"].clone();
    let rule = json!({"IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "CidrIp": "10.0.0.0/8"});
    let group = json!({"GroupName": "main", "GroupDescription": "-", "VpcId": vpc, "SecurityGroupIngress": [rule]});
    account.plant("EC2::SecurityGroup", group);
    account.0.run("import --type awscc.ec2.Vpc").exits(0).says(&["by this stack", "no file was written"]);
    account.0.run("import --type awscc.ec2.SecurityGroup --out groups.crn").exits(0);
    let code = std::fs::read_to_string(account.0.path("app/groups.crn")).unwrap();
    assert_says(&code, &["let main_security_group =", "= main.vpc_id", "ip_protocol = 'tcp'"]);

    // That import is not applied yet, and counts all the same.
    account.0.run("import --type awscc.ec2.SecurityGroup").exits(0).says(&["by this stack"]);
    account.0.run("import --type awscc.ec2.Vpc --out groups.crn").fails(&["groups.crn exists", "--out"]);
    assert_eq!(std::fs::read_to_string(account.0.path("app/groups.crn")).unwrap(), code);
}

#[test]
fn another_stacks_objects_are_left_out_and_its_unreadable_state_stops_the_import() {
    let account = Account::new();
    let head =
        format!("provider awscc {{ region = '{REGION}' }}\nbackend s3 {{ bucket = 'states'  key = 'audit.json' }}\n");
    account.0.write_file(".git/HEAD", "").write_file("audit/main.crn", &(head.clone() + &log_group("audit")));
    account.0.run("apply ../audit --auto-approve").succeeds();
    for name in ["free", "promised"] {
        account.plant("Logs::LogGroup", json!({"LogGroupName": name}));
    }
    let promise = log_group("promised") + "import { to = awscc.logs.LogGroup 'promised'  id = 'promised' }\n";
    account.0.write_file("audit/imports.crn", &promise);
    let state = std::fs::read_to_string(account.0.path("sandbox/s3/states/audit.json")).unwrap();

    account.0.write_file("sandbox/s3/states/audit.json", "{");
    account.0.run("import --type awscc.logs.LogGroup").fails(&["what the stack audit manages", "--skip-stack"]);
    account
        .0
        .run("import --type awscc.logs.LogGroup --skip-stack ../audit --out ../all.crn")
        .exits(0)
        .says(&["3 imports"]);

    // The bot's own roles are in a stack that it does not plan.
    account.0.write_file("carina-bot.toml", "exclude = ['audit']").write_file("sandbox/s3/states/audit.json", &state);
    account.0.run("import --type awscc.logs.LogGroup --id audit").exits(1).says(&["LogGroup audit, by audit"]);
    let (ran, code) = account.import("--type awscc.logs.LogGroup");
    ran.says(&["LogGroup promised, by audit"]);
    assert_eq!(names(&code), ["free"]);
}

#[test]
fn an_arn_or_a_name_is_taken_and_a_wrong_id_gets_the_right_form() {
    let account = Account::new();
    account.role("api", json!({}));
    let (vpc, queue) = (account.vpc("main"), account.plant("SQS::Queue", json!({"QueueName": "mail"})));
    for (number, (ty, id, identifier)) in [
        ("awscc.iam.Role", arn_of_role("api"), "api"),
        ("AWS::SQS::Queue", "mail".to_owned(), &queue),
        ("awscc.ec2.Vpc", "main".to_owned(), &vpc),
        ("aws.ec2.Vpc", format!("arn:aws:ec2:{REGION}:{DEFAULT_ACCOUNT}:vpc/{vpc}"), &vpc),
    ]
    .into_iter()
    .enumerate()
    {
        account.0.run(&format!("import --type {ty} --id {id} --out ../{number}.crn")).exits(0);
        assert_says(
            &std::fs::read_to_string(account.0.path(&format!("{number}.crn"))).unwrap(),
            &[&format!("id = '{identifier}'")],
        );
    }
    let refused =
        |ty: &str, id: &str, saying| account.0.run(&format!("import --type awscc.{ty} --id {id}")).fails(saying);
    refused(
        "iam.Role",
        &arn_of_role("api").replace(":role/", ":user/"),
        &["there is no awscc.iam.Role", "its `role_name`"],
    );
    refused("iam.Role", "arn:aws:iam::999999999999:role/api", &["is not in", DEFAULT_ACCOUNT]);
    refused("ec2.Route", "rtb-0123456789abcdef0", &["ROUTE_TABLE_ID|CIDR_BLOCK"]);
    account.vpc("main");
    refused("ec2.Vpc", "main", &["could mean any of 2"]);
    account.0.run("import --type awscc.iam.RolePolicy").fails(&["cannot be listed", "POLICY_NAME|ROLE_NAME"]);
    assert!(!account.0.path("app/imported.crn").exists());
    account.0.run("import ../new --all").fails(&["has no stack to import into", "provider awscc"]);
}

#[test]
fn an_import_block_takes_an_arn_or_a_name_and_its_error_gives_the_right_form() {
    let account = Account::new();
    account.plant("Logs::LogGroup", json!({"LogGroupName": "/app/api"}));
    let queue = account.plant("SQS::Queue", json!({"QueueName": "mail"}));
    let block = |ty: &str, body: &str, id: &str| {
        format!("let it = awscc.{ty} {{ {body} }}\nimport {{ to = awscc.{ty} 'it'  id = '{id}' }}\n")
    };
    account.0.write(&block("ec2.Route", "route_table_id = 'rtb-0123456789abcdef0'", "rtb-0123456789abcdef0"));
    account.0.run("plan").fails(&["main.crn:2", "ROUTE_TABLE_ID|CIDR_BLOCK"]);
    account
        .0
        .write(&block("sqs.Queue", "", "post"))
        .run("plan")
        .fails(&["https://sqs.REGION.amazonaws.com/ACCOUNT/NAME"]);

    let by_arn = block("logs.LogGroup", "", &format!("arn:aws:logs:{REGION}:{DEFAULT_ACCOUNT}:log-group:/app/api"));
    account.0.write(&(block("sqs.Queue", "", "mail") + &by_arn.replace("it'", "logs'").replace("let it", "let logs")));
    assert_eq!(account.0.apply(), []);
    assert_omits(&account.0.run("plan").text(), &["is not imported"]);
    assert_says(
        &account.0.state().to_string(),
        &[&format!("\"identifier\":\"{queue}\""), "\"identifier\":\"/app/api\""],
    );
}

#[test]
fn no_secret_is_written_and_a_resource_that_lacks_a_value_is_never_made_anew() {
    let account = Account::new();
    let variables = json!({"DB_PASSWORD": "hunter2-a", "URL": "postgres://app:hunter2-b@db/app", "MODE": "fast"});
    let function = json!({"FunctionName": "api", "Role": arn_of_role("api"), "Code": {"ZipFile": "x"}, "Environment": {"Variables": variables}});
    account.plant("Lambda::Function", function);
    let container =
        json!({"Name": "app", "Image": "app:1", "Environment": [{"Name": "API_TOKEN", "Value": "hunter2-c"}]});
    account.plant("ECS::TaskDefinition", json!({"Family": "app", "ContainerDefinitions": [container]}));
    account.plant("SSM::Parameter", json!({"Name": "/db/password", "Type": "String", "Value": "hunter2-d"}));
    account.plant("ApiGateway::ApiKey", json!({"Name": "partner", "Value": "hunter2-e"}));
    account.plant(
        "EC2::LaunchTemplate",
        json!({"LaunchTemplateName": "web", "LaunchTemplateData": {"InstanceType": "t3.micro"}}),
    );

    let script = STANDARD.encode("#!/bin/sh\nexport DB_PASSWORD='hunter2-f'\n");
    account.plant("EC2::Instance", json!({"ImageId": "ami-0123456789abcdef0", "UserData": script}));
    let states = json!({"GetToken": {"Type": "Task", "Parameters": {"TaskToken.$": "$$.Task.Token"}}});
    let definition = json!({"StartAt": "GetToken", "States": states}).to_string();
    account
        .plant("StepFunctions::StateMachine", json!({"RoleArn": arn_of_role("api"), "DefinitionString": definition}));

    let (ran, code) = account.import("--all");
    assert_omits(&(ran.text() + &code), &["hunter2", &script]);
    assert_says(&code, &["user_data is missing", "'$$.Task.Token'"]);
    ran.says(&["api: environment.variables.DB_PASSWORD is missing", "web: launch_template_data is missing"]);
    assert_says(&code, &["MODE = 'fast'", "[container_definitions]", "[launch_template_data]", "[value]"]);
    assert_eq!(code.matches("prevent_destroy = true").count(), 6, "{code}");

    // An update keeps what the code lacks.
    account
        .0
        .write_file("app/imported.crn", &code.replace("'fast'", "'slow'").replace("prevent_destroy = true", ""))
        .apply();
    let variables = &account.0.existing("AWS::Lambda::Function")[0]["Environment"]["Variables"];
    assert_eq!([&variables["MODE"], &variables["DB_PASSWORD"]], ["slow", "hunter2-a"]);
    account.0.run("plan --replace web").fails(&["cannot be created without `launch_template_data`"]);
}

#[test]
fn any_text_stays_the_text_that_it_is() {
    const PIECES: [&str; 16] =
        ["${", "}", "$", "\\", "'", "\"", "\n", "\r", "\t", "#", "TEXT", " ", "é", "<<", "/*", "let"];
    let (account, mut random) = (Account::new(), fastrand::Rng::with_seed(19));
    let mut text = || String::from_iter((0..random.usize(1..9)).map(|_| PIECES[random.usize(..PIECES.len())]));
    let topic = account.plant("SNS::Topic", json!({"TopicName": "news"}));
    for number in 0..40 {
        let pattern = json!({text(): [text(), format!("{} {topic} {}", text(), text())], "script": format!("{}\n{topic} {}", text(), text())});
        let rule = json!({"Name": format!("{number} {}", text()), "Description": text(), "EventPattern": pattern});
        account.plant("Events::Rule", rule);
    }
    account.0.run("import --type awscc.sns.Topic --out topic.crn").exits(0);
    let (ran, code) = account.import("--type awscc.events.Rule");
    assert_omits(&(ran.text() + &code), &["ignore_changes", "is missing"]);
    assert_eq!((names(&code).len(), code.matches("event_pattern = {").count()), (40, 40), "{code}");
    assert!(code.matches("${news.topic_arn}").count() >= 40, "{code}");
}

#[test]
fn what_would_plan_a_change_is_mended_and_said() {
    let account = Account::new();
    let provider = format!("provider aws {{\n  region = '{REGION}'\n  default_tags = {{ 'Cost centre' = '7' }}\n}}\n");
    account.0.write_file("app/provider.crn", &provider);
    account.0.set_conditions(Conditions {
        quirks: Quirks { empty_values: true, ..Quirks::default() },
        ..Conditions::default()
    });
    let future = json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {"NewTest": {"a": "b"}}});
    account.role("api", json!({"Policies": [{"PolicyName": "new", "PolicyDocument": {"Statement": [future]}}], "PermissionsBoundary": "no-arn"}));
    let (ran, code) = account.import("--type awscc.iam.Role");
    ran.says(&["differs in AWS", "permissions_boundary is missing"]);
    assert_says(&code, &["provider awscc {", "[tags['Cost centre']]", "\"NewTest\""]);
    assert_omits(&code, &["''", "[]"]);
}

#[test]
fn every_page_is_listed_under_every_parent() {
    let account = Account::new();
    for name in ["a.example.", "b.example."] {
        let zone = account.plant("Route53::HostedZone", json!({"Name": name}));
        let record = |name: String, kind: &str| json!({"HostedZoneId": zone, "Name": name, "Type": kind, "TTL": "60", "ResourceRecords": ["x"]});
        account.plant("Route53::RecordSet", record(name.to_owned(), "NS"));
        account.plant("Route53::RecordSet", record(format!("sub.{name}"), "NS"));
        (0..51).for_each(|number| _ = account.plant("Route53::RecordSet", record(format!("h{number}.{name}"), "TXT")));
    }
    let ran = account.0.run("import --type awscc.route53.RecordSet").exits(0);
    ran.says(&["awscc.route53.RecordSet: 2", "104 imports and nothing else"]);
    assert_says(&account.code(), &["let sub_b_example ="]);

    let by_name = "let found = read awscc.route53.RecordSet { hosted_zone_name = 'b.example.'  type = 'TXT'  name = 'h7.b.example' }\n";
    account
        .0
        .write_file("app/imported.crn", "")
        .write(&format!("{by_name}exports {{ ttl = found.ttl }}\n"))
        .run("plan")
        .exits(0)
        .says(&["60"]);
}

#[test]
fn what_has_no_plain_listing_is_found_through_what_names_it() {
    let account = Account::new();
    let layer = account.plant("Lambda::LayerVersion", json!({"Content": {"S3Bucket": "code", "S3Key": "layer.zip"}}));
    let layers = [layer.as_str(), "arn:aws:lambda:us-east-1:999999999999:layer:theirs:1"];
    account.plant("Lambda::Function", json!({"Role": arn_of_role("api"), "Code": {"ZipFile": "x"}, "Layers": layers}));
    let api = account.plant("ApiGateway::RestApi", json!({"Name": "shop"}));
    let root = account.0.existing("AWS::ApiGateway::RestApi")[0]["RootResourceId"].clone();
    account.plant("ApiGateway::Method", json!({"RestApiId": api, "ResourceId": root, "HttpMethod": "GET"}));
    account.plant("ApiGateway::DomainName", json!({"DomainName": "api.example"}));
    account
        .plant("ApiGateway::BasePathMapping", json!({"DomainName": "api.example", "BasePath": "v1", "RestApiId": api}));
    let target = json!({"ResourceId": "table/orders", "ScalableDimension": "dynamodb:table:ReadCapacityUnits", "ServiceNamespace": "dynamodb", "MinCapacity": 1, "MaxCapacity": 2});
    let target = account.plant("ApplicationAutoScaling::ScalableTarget", target);
    account.plant(
        "ApplicationAutoScaling::ScalingPolicy",
        json!({"PolicyName": "reads", "PolicyType": "StepScaling", "ScalingTargetId": target}),
    );
    for ty in [
        "lambda.LayerVersion",
        "apigateway.Method",
        "apigateway.BasePathMapping",
        "applicationautoscaling.ScalingPolicy",
    ] {
        let ran =
            account.0.run(&format!("import --type awscc.{ty} --out {ty}.crn")).exits(0).says(&["Wrote 1 resource"]);
        assert_omits(&ran.text(), &["Could not"]);
    }
    assert_eq!(account.0.apply(), []);
}
