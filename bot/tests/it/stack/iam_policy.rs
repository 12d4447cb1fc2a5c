//! `iam-policy`.

use std::collections::BTreeSet;

use carina_schema::Catalog;
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::{Value as Json, json};

use super::project::*;

struct Printed {
    documents: Vec<Json>,
    notes: String,
}

#[track_caller]
fn printed(project: &Project, flags: &str) -> Printed {
    let ran = project.run(&format!("iam-policy {flags}")).exits(0);
    let documents = match serde_json::from_str(&ran.stdout).unwrap() {
        Json::Array(several) => several,
        one => vec![one],
    };
    assert!(documents.len() <= 10 && documents.iter().all(|document| document.to_string().len() <= 6_144));
    Printed { documents, notes: ran.stderr }
}

fn texts(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap())
}

impl Printed {
    fn statements(&self) -> impl Iterator<Item = &Json> {
        self.documents.iter().flat_map(|document| document["Statement"].as_array().unwrap())
    }

    fn actions(&self) -> BTreeSet<&str> {
        self.statements().flat_map(|one| texts(&one["Action"])).collect()
    }

    fn with(&self, action: &str) -> impl Iterator<Item = &Json> {
        self.statements().filter(move |one| texts(&one["Action"]).any(|has| has == action))
    }

    fn on(&self, action: &str) -> Vec<&str> {
        Vec::from_iter(BTreeSet::from_iter(self.with(action).flat_map(|one| texts(&one["Resource"]))))
    }
}

const TRUST: &str = "assume_role_policy_document = { statement { effect = allow  action = 'sts:AssumeRole'
                       principal = { aws = 'arn:aws:iam::111122223333:role/only-mentioned' } } }";

#[test]
fn a_plan_only_reads_and_an_apply_has_every_handler_and_the_lock() {
    let project = Project::new();
    project.write("awscc.sqs.Queue {}\nlet zones = read aws.ec2.AvailabilityZones {}");
    let (plan, apply) = (printed(&project, "--for plan"), printed(&project, "--for apply"));
    let expected = "cloudformation:GetResource ec2:DescribeAvailabilityZones iam:SimulatePrincipalPolicy \
                    pricing:GetProducts s3:GetEncryptionConfiguration s3:GetObject s3:ListBucket sqs:GetQueueAttributes \
                    sqs:ListQueueTags";
    assert_eq!(Vec::from_iter(plan.actions()).join(" "), expected);
    assert_eq!(plan.notes, "");
    assert!(apply.actions().is_superset(&plan.actions()));
    for action in ["sqs:CreateQueue", "sqs:SetQueueAttributes", "sqs:DeleteQueue", "cloudformation:UpdateResource"] {
        assert_eq!(apply.on(action), ["*"], "{action}");
    }
    assert_eq!(apply.on("s3:PutObject"), ["arn:*:s3:::states/app.json", "arn:*:s3:::states/app.json.*"]);
    assert_eq!(project.cloud.take_calls().unwrap(), []);
}

#[test]
fn only_the_roles_that_are_named_may_be_passed_also_from_an_upstream() {
    let project = Project::new();
    let roles = format!(
        "provider awscc {{ region = 'us-east-1' }}\nbackend s3 {{ bucket = 'shared'  key = 'roles.json' }}
         let role = awscc.iam.Role {{ role_name = 'task'  path = '/app/'  {TRUST} }}\nexports {{ task = role.arn }}"
    );
    project.write_file("roles/main.crn", &roles).write(&format!(
        "let roles = upstream_state {{ source = '../roles' }}
         let own = awscc.iam.Role {{ role_name_prefix = 'start-'  {TRUST} }}
         awscc.ecs.TaskDefinition {{ task_role_arn = roles.task  execution_role_arn = own.arn }}
         awscc.s3.Bucket {{}}
         awscc.elasticloadbalancingv2.LoadBalancer {{}}"
    ));
    let apply = printed(&project, "--for apply");
    assert_eq!(apply.on("iam:PassRole"), ["arn:*:iam::*:role/app/task", "arn:*:iam::*:role/start-*"]);
    assert!(apply.on("s3:GetObject").contains(&"arn:*:s3:::shared/roles.json"));
    assert_omits(&apply.on("s3:PutObject").concat(), &["shared"]);
    let services = &apply.with("iam:CreateServiceLinkedRole").next().unwrap()["Condition"]["StringLike"];
    let expected = ["*.elasticloadbalancing.amazonaws.com", "elasticloadbalancing.amazonaws.com"];
    assert_eq!(services["iam:AWSServiceName"], json!(expected));
    assert!(!printed(&project, "--for plan").actions().contains("iam:PassRole"));

    let provider = "provider awscc { region = 'us-east-1'  assume_role = { role_arn = roles.task } }";
    project.write_file(
        "far/main.crn",
        &format!("let roles = upstream_state {{ source = '../roles' }}\n{provider}\n{}", log_group("a")),
    );
    let far = printed(&project, "../far --for plan --role arn:aws:iam::444455556666:role/app/task");
    assert!(far.actions().contains("logs:DescribeLogGroups"));

    project.edit("role_name_prefix = 'start-'", "");
    assert_says(
        &printed(&project, "--for apply").notes,
        &["iam:PassRole is allowed on every role", "role_name_prefix"],
    );
}

#[test]
fn a_plan_reads_only_the_contents_and_keys_that_the_files_name() {
    let project = Project::new();
    project.write(
        "let bucket = awscc.s3.Bucket { bucket_name_prefix = 'code-' }
         aws.s3.Object { bucket = bucket.bucket_name  key = 'a.txt'  content = 'a' }
         let token = read aws.secretsmanager.SecretValue { secret_id = 'shop/token' }
         let nameless = awscc.secretsmanager.Secret { secret_string = decrypt('YQ==', 'alias/shop') }
         awscc.ec2.VpcEndpointServicePermissions { service_id = secret('hunter2hunter2') }",
    );
    let plan = printed(&project, "--for plan");
    assert_eq!(plan.on("s3:GetObject")[0], "arn:*:s3:::code-*/a.txt");
    assert_eq!(plan.on("secretsmanager:GetSecretValue"), ["arn:*:secretsmanager:*:*:secret:shop/token-??????"]);
    let conditions = Vec::from_iter(plan.with("kms:Decrypt").map(|one| one["Condition"].clone()));
    assert_eq!(conditions, [json!({ "ForAnyValue:StringLike": { "kms:ResourceAliases": ["alias/shop"] } })]);
    assert!(!plan.actions().contains("ec2:ModifyVpcEndpointServicePermissions"));
    assert_says(&plan.notes, &["ec2:ModifyVpcEndpointServicePermissions", "denied: secretsmanager:GetSecretValue"]);
    assert_omits(&json!(printed(&project, "--for apply").documents).to_string(), &["hunter2"]);
}

#[test]
fn a_role_that_is_assumed_has_a_policy_of_its_own() {
    let [deploy, look] = ["deploy", "look"].map(|name| format!("arn:aws:iam::444455556666:role/{name}"));
    let project = Project::new();
    let provider = format!("provider awscc {{ region = 'eu-west-1'  assume_role = {{ role_arn = '{deploy}' }} }}");
    project.write(&log_group("here")).write_file("app/far/main.crn", &format!("{provider}\nawscc.sqs.Queue {{}}"));
    let home = printed(&project, "-r --for apply");
    assert_eq!(home.on("sts:AssumeRole"), [&deploy]);
    assert!(home.actions().contains("logs:CreateLogGroup") && !home.actions().contains("sqs:CreateQueue"));
    let far = printed(&project, &format!("-r --for apply --role {deploy}"));
    let services = BTreeSet::from_iter(far.actions().into_iter().map(|action| action.split(':').next().unwrap()));
    assert_eq!(Vec::from_iter(services), ["cloudformation", "iam", "sqs"]);
    assert_says(&printed(&project, "-r --for plan").notes, &["--plan-instead"]);
    assert_eq!(
        printed(&project, &format!("-r --for plan --plan-instead {deploy}={look}")).on("sts:AssumeRole"),
        [&look]
    );
    project.run(&format!("iam-policy -r --for plan --role {look}")).fails(&["no provider of these stacks"]);
}

#[test]
fn a_large_policy_is_split_and_loses_nothing() {
    let (project, catalog) = (Project::new(), Catalog::bundled());
    let names = catalog.names().into_iter().filter(|name| name.to_string().starts_with("awscc."));
    let types = names.filter_map(|name| catalog.get(&name));
    let types = Vec::from_iter(types.filter(|ty| ty.root().fields.iter().all(|one| !one.required)).take(40));
    project.write(&String::from_iter(types.iter().zip(0..).map(|(ty, n)| format!("let r{n} = {} {{}}\n", ty.name))));
    let apply = printed(&project, "--for apply");
    assert_says(&apply.notes, &[&format!("a list of {}", apply.documents.len())]);
    assert_omits(&apply.notes, &["merged"]);
    let allowed = BTreeSet::from_iter(apply.actions().into_iter().map(str::to_lowercase));
    let needed = types.iter().flat_map(|ty| &ty.handlers.create.permissions).map(|action| action.to_lowercase());
    assert_eq!(
        BTreeSet::from_iter(needed.filter(|action| !allowed.contains(action))),
        ["iam:passrole".to_owned()].into()
    );
}

#[test]
fn a_stack_with_a_mistake_leaves_the_last_policy_alone() {
    let project = Project::new();
    project.write("awscc.sqs.Queu {}").write_file("app/policy.json", "kept");
    project.run("iam-policy --for plan --out policy.json").fails(&["main.crn:1"]);
    assert_eq!(std::fs::read_to_string(project.path("app/policy.json")).unwrap(), "kept");
}
