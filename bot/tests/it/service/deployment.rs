//! The stacks in `deploy/`, which provision the bot itself.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use carina_schema::Catalog;
use carina_testkit::aws::{Exchange, MINISTACK_ACCOUNT, unique_name};
use carina_testkit::github::{APP_ID, Edits, MergeStyle, private_key_pem};
use carina_testkit::process::Ran;
use carina_testkit::text::assert_says;
use globset::{GlobBuilder, GlobSet};
use serde_json::{Value as Json, json};

use super::world::{World, is_signed_as_itself, log_group, stack};

/// Applies one of them to the sandbox, and returns its exports.
fn deploy(world: &World, stack: &str) -> Json {
    deploy_edited(world, stack, |text| text)
}

fn deploy_edited(world: &World, stack: &str, edit: impl Fn(String) -> String) -> Json {
    if !world.path(stack).exists() {
        copy_deploy(world);
    }
    for file in [stack, "foundation"].map(|dir| format!("{dir}/main.crn")) {
        world.write(&file, &edit(std::fs::read_to_string(world.path(&file)).unwrap()));
    }
    Ran::of(&mut world.binary(&["apply", "--auto-approve", stack])).exits(0);
    Ran::of(&mut world.binary(&["plan", "--detailed-exitcode", stack])).exits(0);
    serde_json::from_str(&Ran::of(world.binary(&["export", "--json"]).current_dir(world.path(stack))).exits(0).text())
        .unwrap()
}

fn copy_deploy(world: &World) {
    Ran::of(world.program("cp").args(["-R", concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/."), "."])).exits(0);
}

fn properties(world: &World, type_name: &str, identifier: &str) -> Json {
    let mut all = world.cloud.sandbox.resources().unwrap().into_iter();
    all.find(|one| one.type_name == type_name && one.identifier.ends_with(identifier)).unwrap().properties
}

#[test]
fn the_services_stack_gives_a_fifo_queue_with_a_place_for_failures() {
    let world = World::new();
    let exports = deploy(&world, "service");
    let queue = properties(&world, "AWS::SQS::Queue", exports["queue_url"].as_str().unwrap());
    let failed = properties(&world, "AWS::SQS::Queue", "carina-bot-failed.fifo");
    assert_eq!(queue["FifoQueue"], true);
    assert_eq!(queue["RedrivePolicy"], json!({ "deadLetterTargetArn": failed["Arn"], "maxReceiveCount": 12 }));
    let trust = properties(&world, "AWS::IAM::Role", "carina-bot-apply")["AssumeRolePolicyDocument"].to_string();
    assert!(trust.contains(exports["service_role"].as_str().unwrap()), "{trust}");
}

#[test]
fn the_actions_apply_role_trusts_only_the_default_branch() {
    let world = World::new();
    deploy(&world, "action");
    let trust = &properties(&world, "AWS::IAM::Role", "carina-action-apply")["AssumeRolePolicyDocument"]["Statement"];
    assert_eq!(trust.as_array().unwrap().len(), 1);
    let subject = &trust[0]["Condition"]["StringEquals"]["token.actions.githubusercontent.com:sub"];
    assert_eq!(subject, "repo:acme/infra:ref:refs/heads/main");
}

#[test]
fn the_actions_apply_role_may_step_down_to_its_plan_role() {
    let world = World::new();
    let exports = deploy(&world, "action");
    let trust = &properties(&world, "AWS::IAM::Role", "carina-action-plan")["AssumeRolePolicyDocument"]["Statement"];
    let step = json!({ "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": { "AWS": exports["apply_role"] } });
    assert!(trust.as_array().unwrap().contains(&step), "{trust}");
}

#[test]
fn one_line_sets_the_subject_that_both_of_the_actions_roles_trust() {
    let (world, subject) = (World::new(), "repo:acme@12/infra@34");
    deploy_edited(&world, "action", |text| text.replace("'repo:acme/infra'", &format!("'{subject}'")));
    for (role, run) in [("carina-action-plan", "pull_request"), ("carina-action-apply", "ref:refs/heads/main")] {
        let trust = properties(&world, "AWS::IAM::Role", role)["AssumeRolePolicyDocument"].to_string();
        assert_says(&trust, &[&format!("\"{subject}:{run}\"")]);
        assert!(!trust.contains("acme/infra"), "{trust}");
    }
}

#[test]
fn only_the_apply_role_may_pass_a_role_and_only_one_that_is_set_aside_for_it() {
    let world = World::new();
    let exports = deploy(&world, "service");
    let [plan, apply] = ["carina-bot-plan", "carina-bot-apply"].map(|name| Role::deployed(&world, &exports, name));
    let role = |path: &str| format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role/{path}");
    assert!(apply.allows_on("iam:PassRole", &role("carina-bot-passable/flow-logs")));
    assert!(!plan.allows_on("iam:PassRole", &role("carina-bot-passable/flow-logs")));
    for other in ["admin", "carina-bot", "carina-bot-apply"] {
        assert!(!apply.allows_on("iam:PassRole", &role(other)), "{other}");
    }

    let all = world.cloud.sandbox.resources().unwrap();
    let policy = all.iter().find(|one| one.properties["PolicyName"] == "general").unwrap();
    let mut statements = policy.properties["PolicyDocument"]["Statement"].as_array().unwrap().iter();
    let linking = statements.find(|one| one["Action"] == "iam:CreateServiceLinkedRole").unwrap();
    let services = linking["Condition"]["StringEquals"]["iam:AWSServiceName"].as_array().unwrap();
    assert!(services.contains(&json!("ipam.amazonaws.com")), "{linking}");
}

/// The actions that a deployed role may take on any resource.
fn allowed_everywhere(world: &World, role: &str) -> GlobSet {
    let all = world.cloud.sandbox.resources().unwrap().into_iter();
    let mut patterns = GlobSet::builder();
    for policy in all.filter(|one| one.type_name == "AWS::IAM::RolePolicy" && one.properties["RoleName"] == role) {
        let statements = policy.properties["PolicyDocument"]["Statement"].as_array().unwrap().iter();
        for action in statements.filter(|one| one["Resource"] == "*").flat_map(|one| one["Action"].as_array().unwrap())
        {
            patterns.add(GlobBuilder::new(action.as_str().unwrap()).case_insensitive(true).build().unwrap());
        }
    }
    patterns.build().unwrap()
}

#[test]
fn both_roles_can_read_the_types_of_the_listed_services_and_a_plan_no_contents() {
    /// Its schema says that reading it takes actions that write.
    const LEFT_OUT: &str = "AWS::EC2::VPCEndpointServicePermissions";
    let (world, catalog) = (World::new(), Catalog::bundled());
    deploy(&world, "service");
    let [plan, apply] = ["carina-bot-plan", "carina-bot-apply"].map(|role| allowed_everywhere(&world, role));
    let is_listed =
        |name: &str| ["awscc.ec2.", "awscc.logs.", "awscc.ssm."].iter().any(|start| name.starts_with(start));
    let types =
        catalog.names().into_iter().filter(|name| is_listed(&name.to_string())).filter_map(|name| catalog.get(&name));
    let mut needed = BTreeSet::new();
    for ty in types.filter(|ty| ty.cloud_name != LEFT_OUT) {
        needed
            .extend(ty.handlers.list.iter().chain([&ty.handlers.read]).flat_map(|handler| handler.permissions.clone()));
    }
    for lookup in ["aws.ec2.AvailabilityZones", "aws.ec2.Image"] {
        needed.extend(catalog.get(&lookup.parse().unwrap()).unwrap().handlers.read.permissions.clone());
    }
    assert!(needed.contains("ssm:DescribeAssociation"));
    needed.retain(|action| !(action.starts_with("kms:") || plan.is_match(action) && apply.is_match(action)));
    assert_eq!(needed, BTreeSet::new());

    for action in [
        "ec2:GetConsoleOutput",
        "ec2:GetPasswordData",
        "kms:Decrypt",
        "logs:FilterLogEvents",
        "logs:GetLogEvents",
        "logs:GetLogRecord",
        "logs:GetQueryResults",
        "logs:ListAnomalies",
        "secretsmanager:GetSecretValue",
        "ssm:GetCommandInvocation",
        "ssm:ListCommandInvocations",
    ] {
        assert!(!plan.is_match(action), "{action}");
    }
}

/// A deployed role's policies in MiniStack's IAM, with the test's bucket in place of the deployed one.
struct Role<'a> {
    world: &'a World,
    arn: String,
}

impl<'a> Role<'a> {
    fn deployed(world: &'a World, exports: &Json, name: &str) -> Self {
        let all = world.cloud.sandbox.resources().unwrap().into_iter().map(|one| one.properties);
        let own = all.filter(|one| one["RoleName"] == name || one["Roles"] == json!([name]));
        let bucket = exports["bucket"].as_str().unwrap_or(&world.bucket.name);
        let documents = own.filter_map(|one| Some(one.get("PolicyDocument")?.to_string()));
        Self::with_policies(world, documents.map(|document| document.replace(bucket, &world.bucket.name)))
    }

    fn with_policies(world: &'a World, documents: impl IntoIterator<Item = String>) -> Self {
        let copy = unique_name("role");
        let iam =
            |more: &[(&str, &str)]| world.ministack.query("iam", &[&[("RoleName", copy.as_str())], more].concat());
        iam(&[("Action", "CreateRole"), ("AssumeRolePolicyDocument", "{}")]);
        for document in documents {
            iam(&[("Action", "PutRolePolicy"), ("PolicyName", &unique_name("policy")), ("PolicyDocument", &document)]);
        }
        Role { world, arn: format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role/{copy}") }
    }

    fn allows(&self, action: &str, path: &str) -> bool {
        self.allows_on(action, &format!("arn:aws:s3:::{}{path}", self.world.bucket.name))
    }

    fn allows_on(&self, action: &str, resource: &str) -> bool {
        let subject = [("Action", "SimulatePrincipalPolicy"), ("PolicySourceArn", &self.arn)];
        let question = [("ActionNames.member.1", action), ("ResourceArns.member.1", resource)];
        self.world.ministack.query("iam", &[subject, question].concat()).contains(">allowed<")
    }

    #[track_caller]
    fn assert_allows(&self, requests: &[Exchange]) {
        let bucket = format!("/{}", self.world.bucket.name);
        let permission = |request: &Exchange| {
            let path = request.path.strip_prefix(&bucket)?.split('?').next()?.trim_end_matches('/').to_owned();
            let action = match request.method.as_str() {
                _ if path.is_empty() => "s3:ListBucket",
                "PUT" => "s3:PutObject",
                "DELETE" => "s3:DeleteObject",
                _ => "s3:GetObject",
            };
            Some((action, path))
        };
        let needed: BTreeSet<_> = requests.iter().filter_map(permission).collect();
        assert!(!needed.is_empty());
        for (action, path) in needed {
            assert!(self.allows(action, &path), "{action} on {path} is not allowed");
        }
    }
}

/// Keeps the state where the deployed policies expect it.
fn with_state_in_its_place() -> World {
    let world = World::new();
    world.repo.push("main", "writer", &stack(Edits::new(), "app", &world.bucket.name, "state/app.json"));
    world.github.take_events();
    world
}

#[test]
fn the_actions_roles_allow_what_it_asks_of_s3_and_a_plan_cannot_write_state() {
    let world = with_state_in_its_place();
    let exports = deploy(&world, "action");
    let [plan, apply] =
        ["carina-action-plan", "carina-action-apply"].map(|name| Role::deployed(&world, &exports, name));
    let (merged, closed) = (world.propose("merged"), world.repo.open("writer", &log_group("app", "closed")));
    world.job("pull_request").exits(0);
    closed.close();
    world.job("pull_request").exits(0);
    merged.rebase();
    world.job("pull_request").exits(0);
    plan.assert_allows(&world.proxy.take_requests());
    merged.merge("writer", MergeStyle::Commit);
    world.job("push").exits(0);
    world.job("schedule").exits(0);
    apply.assert_allows(&world.proxy.take_requests());
    assert_eq!(world.log_groups(), ["merged"]);
    assert!(!plan.allows("s3:PutObject", "/state/app.json") && !plan.allows("s3:PutObject", "/carina-bot/runs/x"));
}

#[test]
fn the_services_roles_keep_records_and_state_apart() {
    let world = with_state_in_its_place();
    let exports = deploy(&world, "service");
    let [own, plan, apply] =
        ["", "-plan", "-apply"].map(|end| Role::deployed(&world, &exports, &format!("carina-bot{end}")));
    let settings = format!(
        "[[access]]\nrepositories = ['acme/*']\nstate = ['s3://{}/state/*']\nplan_role = {}\napply_role = {}",
        world.bucket.name, exports["plan_role"], exports["apply_role"]
    );
    world.write("service.toml", &settings);
    let node = world.serve_with(&[("CARINA_SETTINGS", "service.toml")]);
    let check_as = |role: &Role<'_>| {
        node.deliver(&world);
        let (as_itself, as_role): (Vec<_>, Vec<_>) =
            world.proxy.take_requests().into_iter().partition(is_signed_as_itself);
        own.assert_allows(&as_itself);
        role.assert_allows(&as_role);
    };
    let pull = world.propose("audit");
    check_as(&plan);
    pull.merge("writer", MergeStyle::Commit);
    check_as(&apply);
    assert_eq!(world.log_groups(), ["/ecs/carina-bot", "audit"]);
    assert!(!own.allows("s3:GetObject", "/state/app.json") && !apply.allows("s3:PutObject", "/carina-bot/reviews/x"));
}

#[test]
fn the_services_nodes_run_behind_an_address_and_start_with_the_settings_that_they_are_given() {
    let world = with_state_in_its_place();
    let exports = deploy(&world, "service");
    let only = |type_name: &str| properties(&world, type_name, "");
    assert_eq!(only("AWS::ECS::Service")["DesiredCount"], 0, "there is no image yet");
    assert_eq!(exports["url"], only("AWS::ApiGatewayV2::Api")["ApiEndpoint"]);
    let pair = format!("plan_instead = {{ '{}' = '{}' }}", super::access::role("deploy"), super::access::role("look"));
    deploy_edited(&world, "service", |text| {
        text.replace("image_tag = ''", "image_tag = 'v1'").replace("plan_instead = {}", &pair)
    });
    let (service, task, listener) =
        (only("AWS::ECS::Service"), only("AWS::ECS::TaskDefinition"), only("AWS::ElasticLoadBalancingV2::Listener"));
    let container = &task["ContainerDefinitions"][0];
    assert_eq!(json!([service["DesiredCount"], task["TaskRoleArn"]]), json!([2, exports["service_role"]]));
    assert_eq!(container["Image"], format!("{}:v1", exports["image_repository"].as_str().unwrap()));
    assert_eq!(only("AWS::ApiGatewayV2::Integration")["IntegrationUri"], listener["ListenerArn"]);
    assert_eq!(listener["DefaultActions"][0]["TargetGroupArn"], service["LoadBalancers"][0]["TargetGroupArn"]);

    // The container's own command, with `doctor` in the place of `serve`.
    let shim = format!("#!/bin/sh\nshift\nexec '{}' doctor --queue-url '' \"$@\"\n", env!("CARGO_BIN_EXE_carina-bot"));
    std::fs::set_permissions(world.write("bin/carina-bot", &shim), PermissionsExt::from_mode(0o755)).unwrap();
    let settings = format!(
        "repositories = ['acme/*']\ngithub_url = '{}'\ngithub_api_url = '{}'\ngithub_app_id = {APP_ID}\n\
         github_private_key_file = 'absent.pem'\nwebhook_secret = '100%s $x'",
        world.github.url(),
        world.github.api_url()
    );
    let mut node = world.program("sh");
    node.args(["-c", container["Command"][0].as_str().unwrap()]);
    node.env("PATH", format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap()));
    for variable in container["Environment"].as_array().unwrap() {
        let value =
            variable["Value"].as_str().unwrap().replace(exports["bucket"].as_str().unwrap(), &world.bucket.name);
        node.env(variable["Name"].as_str().unwrap(), value);
    }
    for secret in container["Secrets"].as_array().unwrap() {
        let is_key = secret["ValueFrom"].as_str().unwrap().contains(":secret:carina-bot/private-key");
        node.env(
            secret["Name"].as_str().unwrap(),
            if is_key { private_key_pem().to_string() } else { settings.clone() },
        );
    }
    Ran::of(&mut node).exits(0).says(&["GitHub knows the key", "role/carina-bot-apply can write to", "0 warnings"]);
}

/// Writes what `iam-policy` prints for the stack in `app` beside a stack of `deploy/`.
fn give_policies(world: &World, stack: &str, app: &str, flags: &[&str]) {
    copy_deploy(world);
    world.write("app/main.crn", app);
    for work in ["plan", "apply"] {
        let out = format!("{stack}/{work}-policy.json");
        Ran::of(world.binary(&["iam-policy", "app", "--for", work, "--out", &out]).args(flags)).exits(0);
    }
}

#[test]
fn a_printed_policy_takes_the_place_of_the_general_one_and_code_may_have_a_bucket() {
    let world = World::new();
    give_policies(&world, "action", "provider awscc { region = 'us-east-1' }\nawscc.sqs.Queue {}\n", &[]);
    let exports = deploy_edited(&world, "action", |text| text.replace("code_buckets = []", "code_buckets = ['code']"));
    let [plan, apply] =
        ["carina-action-plan", "carina-action-apply"].map(|name| Role::deployed(&world, &exports, name));
    let (queue, code) = ("arn:aws:sqs:us-east-1:000000000000:jobs", "arn:aws:s3:::code/api.zip");
    let allowed = |role: &Role<'_>| {
        let actions = ["sqs:GetQueueAttributes", "sqs:CreateQueue", "ec2:DescribeVpcs"].map(|action| (action, queue));
        let questions = actions.into_iter().chain([("s3:GetObject", code), ("s3:PutObject", code)]);
        Vec::from_iter(questions.filter(|(action, on)| role.allows_on(action, on)).map(|(action, _)| action))
    };
    assert_eq!(allowed(&plan), ["sqs:GetQueueAttributes", "s3:GetObject"]);
    assert_eq!(allowed(&apply), ["sqs:GetQueueAttributes", "sqs:CreateQueue", "s3:GetObject", "s3:PutObject"]);
}

#[test]
fn in_another_account_only_the_bots_apply_role_reaches_the_role_that_writes() {
    let (world, target) = (World::new(), "arn:aws:iam::444455556666:role/carina-apply");
    let provider = format!("provider awscc {{ region = 'us-east-1'  assume_role = {{ role_arn = '{target}' }} }}\n");
    give_policies(&world, "account", &(provider + "awscc.sqs.Queue {}\n"), &["--role", target]);
    let exports = deploy(&world, "account");
    for (purpose, may_create) in [("plan", false), ("apply", true)] {
        let name = format!("carina-{purpose}");
        let trust = &properties(&world, "AWS::IAM::Role", &name)["AssumeRolePolicyDocument"]["Statement"];
        let caller = format!("arn:aws:iam::111122223333:role/carina-bot-{purpose}");
        assert_eq!(*trust, json!([{ "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": { "AWS": caller } }]));
        let role = Role::deployed(&world, &exports, &name);
        assert!(role.allows_on("sqs:GetQueueAttributes", "*"));
        assert_eq!(role.allows_on("sqs:CreateQueue", "*"), may_create);
    }
}

#[test]
fn the_printed_policies_allow_what_the_action_asks_of_s3() {
    let world = World::new();
    let (bucket, region) = (&world.bucket.name, "provider awscc { region = 'us-east-1' }");
    world.write("app/main.crn", &format!("{region}\nbackend s3 {{ bucket = '{bucket}'  key = 'app.json' }}\n"));
    let [plan, apply] = ["plan", "apply"].map(|work| {
        let policy = Ran::of(&mut world.binary(&["iam-policy", "app", "--for", work, "--records"])).succeeds();
        Role::with_policies(&world, [policy])
    });
    let pull = world.propose("audit");
    world.job("pull_request").exits(0);
    plan.assert_allows(&world.proxy.take_requests());
    pull.merge("writer", MergeStyle::Commit);
    world.job("push").exits(0);
    apply.assert_allows(&world.proxy.take_requests());
    assert!(!plan.allows("s3:PutObject", "/app.json") && !apply.allows("s3:GetObject", "/other.json"));
}
