//! A merge is one change across all its stacks: their order, the deletes that wait, and what they may not both claim.

use std::process::Stdio;

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::github::Edits;
use carina_testkit::process::wait_until;

use super::world::*;

const READS_NETWORK: &str = "let net = upstream_state { source = '../network' }\n";
const GROUP: &str = "let web = awscc.ec2.SecurityGroup { group_description = 'web'  vpc_id = net.id }\n";
const IMPORT: &str = "import { to = awscc.ssm.Parameter 'flag'  id = 'flag' }\n";
const REMOVED: &str = "removed { from = awscc.ssm.Parameter 'flag' }";

fn network(range: &str) -> String {
    format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '{range}' }}\nexports {{ id = vpc.vpc_id }}\n")
}

fn network_with_reader() -> World {
    World::with(&[("network", &network("10.0.0.0/16")), ("app", &(READS_NETWORK.to_owned() + GROUP))])
}

/// The writes since this was last asked, each as its action and the last part of its type.
fn steps(world: &World) -> Vec<String> {
    let calls = world.sandbox().take_calls().unwrap().into_iter().filter(|call| call.is_write());
    calls.map(|call| format!("{:?} {}", call.action, call.type_name.rsplit("::").next().unwrap())).collect()
}

fn fail(world: &World, action: Action, type_name: &str) {
    world.sandbox().set_faults([Fault::on(action, Effect::Fail("InvalidRequest".into())).of_type(type_name)]).unwrap();
}

#[track_caller]
fn assert_nothing_is_left(world: &World) {
    let review = world.bot.runtime.block_on(world.bot.workflow.review_branch(&world.bot.forge, "main")).unwrap();
    assert!(review.failures() == 0 && !review.has_changes(), "{}", review.to_json().unwrap());
    assert!(world.pending_applies().is_empty());
}

#[test]
fn a_replaced_network_is_deleted_after_its_reader_has_moved_and_the_comment_says_so() {
    let world = network_with_reader();
    let pull = world.open(&stack("network", &network("10.1.0.0/16")));
    assert_says(&pull.plan(), &["**Deleted last**", "`vpc` in `network`, after `app` has let go"]);
    world.merge(&pull);
    assert_eq!(steps(&world), ["Create VPC", "Delete SecurityGroup", "Create SecurityGroup", "Delete VPC"]);
    assert_says(&pull.last_said(), &["2 stacks applied"]);
    assert_nothing_is_left(&world);
}

#[test]
fn a_delete_that_waits_for_a_failed_reader_goes_on_by_itself() {
    let world = network_with_reader();
    let pull = world.open(&stack("network", &network("10.1.0.0/16")));
    fail(&world, Action::Delete, "AWS::EC2::SecurityGroup");
    world.merge(&pull);
    assert_eq!(steps(&world), ["Create VPC", "Delete SecurityGroup"]);
    assert_says(&pull.last_said(), &["All is done but deleting", "waits for `app` to let go"]);

    world.sandbox().set_faults([]).unwrap();
    world.second_node().work_off(vec![event(carina_bot::event::EventKind::BranchMoved { push: None })]);
    assert_eq!(steps(&world), NOTHING);
    world.merge(&world.open(&added("app", "other")));
    assert_eq!(steps(&world).pop().unwrap(), "Delete VPC");
    assert_nothing_is_left(&world);
}

#[test]
fn a_put_off_delete_that_fails_in_a_later_merges_job_is_told_to_the_merge_that_put_it_off() {
    let world = network_with_reader();
    let first = world.open(&stack("network", &network("10.1.0.0/16")));
    fail(&world, Action::Delete, "AWS::EC2::SecurityGroup");
    world.merge(&first);
    fail(&world, Action::Delete, "AWS::EC2::VPC");
    world.merge(&world.open(&added("app", "other").write("network/more.crn", &parameter("more", "1"))));
    let said: String = first.bot_comments().into_iter().map(|comment| comment.body).collect();
    assert_says(&said, &["`network`: failed", "**Could not delete**"]);
}

#[test]
fn what_is_removed_from_two_stacks_goes_reader_first() {
    let whole_stacks = Edits::new().remove("network").remove("app");
    let stays_a_reader = stack("network", "").stack("app", READS_NETWORK);
    for edits in [stack("network", "").stack("app", ""), stays_a_reader, whole_stacks] {
        let world = network_with_reader();
        let pull = world.open(&edits);
        assert_eq!(pull.conclusion(), "success");
        world.merge(&pull);
        if pull.last_said().contains("--allow-destroy") {
            world.ask(&pull, "writer", "/carina apply --allow-destroy");
        }
        assert_eq!(steps(&world), ["Delete SecurityGroup", "Delete VPC"], "{}", pull.last_said());
        assert_nothing_is_left(&world);
    }
}

#[test]
fn where_no_order_can_work_the_check_fails_and_a_merge_destroys_nothing() {
    let subnet = |zone: &str| {
        format!(
            "let vpc = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16' }}
             let subnet = awscc.ec2.Subnet {{ vpc_id = vpc.vpc_id  cidr_block = '10.0.1.0/24'  availability_zone = '{zone}' }}
             exports {{ id = subnet.subnet_id }}\n"
        )
    };
    let reader = READS_NETWORK.to_owned() + "let card = awscc.ec2.NetworkInterface { subnet_id = net.id }\n";
    let world = World::with(&[("network", &subnet("eu-west-1a")), ("app", &reader)]);
    let pull = world.open(&stack("network", &subnet("eu-west-1b")));
    assert_eq!(pull.conclusion(), "failure");
    assert_says(&pull.plan(), &["**No order of the stacks can work**", "Split the change"]);
    assert_omits(&pull.plan(), &["Merging applies this plan"]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["**No order of the stacks can work**"]);
    assert_eq!(steps(&world), NOTHING);
}

#[test]
fn a_reader_waits_for_an_upstream_that_an_earlier_merge_left_waiting_and_then_follows_it() {
    let logs = |name: &str| {
        format!(
            "let logs = awscc.logs.LogGroup {{ log_group_name = '{name}' }}\nexports {{ id = logs.log_group_name }}\n"
        )
    };
    let world =
        World::with(&[("network", &logs("one")), ("app", &(READS_NETWORK.to_owned() + &computed("copy", "net.id")))]);
    let first = world.open(&stack("network", &logs("two")));
    world.merge(&first);
    let second = world.open(&added("app", "extra"));
    assert_says(&second.plan(), &["**Waits for an earlier change**"]);
    world.merge(&second);
    assert_says(&second.last_said(), &["`network` goes first and was not applied"]);
    assert_eq!(world.writes(), NOTHING);

    world.ask(&first, "writer", "/carina apply --allow-destroy");
    assert_eq!((world.value("copy").unwrap(), world.value("extra").unwrap()), ("two".into(), "1".into()));
    assert_says(&second.last_said(), &["`app`: applied"]);
    assert_nothing_is_left(&world);
}

#[test]
fn an_apply_that_fails_publishes_all_its_old_exports() {
    let pair = |value: &str| {
        let second = computed("second", "first.value");
        parameter("first", value) + &second + "exports { first = first.value  second = second.value }\n"
    };
    let world = World::with(&[("app", &pair("old"))]);
    let pull = world.open(&stack("app", &pair("new")));
    world.sandbox().set_faults([Fault::on(Action::Update, Effect::Fail("InvalidRequest".into())).after(1)]).unwrap();
    world.merge(&pull);
    assert_eq!(world.value("first").unwrap(), "new");
    let exports = world.state("app").exports;
    assert_eq!([exports["first"].as_str(), exports["second"].as_str()], [Some("old"); 2]);
}

fn flag_in_old() -> World {
    World::with(&[("old", &parameter("flag", "1")), ("new", "")])
}

#[test]
fn an_object_changes_stacks_only_with_both_blocks() {
    let (declared, world) = (parameter("flag", "1"), flag_in_old());
    let adopted = declared.clone() + IMPORT;
    let cases = [
        (stack("new", &adopted).stack("old", ""), "**One stack imports what another destroys**"),
        (stack("new", &adopted), "**Two stacks would manage one object**"),
        (stack("new", &declared).stack("old", ""), "**A name passes between stacks**"),
        (stack("new", &declared), "**Two stacks claim one name**"),
    ];
    for (edits, complaint) in cases {
        let pull = world.open(&edits);
        assert_says(&pull.plan(), &["1 conflict between stacks", complaint]);
        assert_eq!(pull.conclusion(), "failure");
        pull.close();
    }
    let pull = world.open(&stack("new", &adopted).stack("old", REMOVED));
    assert_eq!(pull.conclusion(), "success");
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
    assert_nothing_is_left(&world);
}

#[test]
fn an_import_of_what_another_stack_deletes_loses_nothing_even_if_it_is_merged() {
    let adopted = parameter("flag", "1") + IMPORT;
    for is_one_merge in [true, false] {
        let world = flag_in_old();
        let import = stack("new", &adopted);
        let edits = if is_one_merge { vec![import.stack("old", "")] } else { vec![import, stack("old", "")] };
        let pulls = Vec::from_iter(edits.iter().map(|edits| world.open(edits)));
        pulls.iter().for_each(|pull| drop(world.merge(pull)));
        assert_says(&pulls[pulls.len() - 1].last_said(), &["**One stack destroys what another claims**", REMOVED]);
        world.ask(&pulls[pulls.len() - 1], "writer", "/carina apply --allow-destroy");
        assert_eq!(world.writes(), NOTHING);

        world.merge(&world.open(&stack("old", REMOVED)));
        world.ask(&pulls[0], "writer", "/carina apply");
        assert_eq!((world.writes(), world.state("new").rows.len()), (Vec::new(), 1));
        assert_nothing_is_left(&world);
    }
}

#[test]
fn an_object_that_two_stacks_had_already_is_a_warning_until_one_would_delete_it() {
    let world = flag_in_old();
    let checkout = world.checkout();
    let adopted = parameter("flag", "1") + IMPORT;
    std::fs::write(checkout.path().join("new/main.crn"), source("new", &adopted)).unwrap();
    assert!(world.run(checkout.path(), "apply new --auto-approve").status.success());
    world.merge(&world.open(&stack("new", &adopted)));

    let harmless = world.open(&added("new", "other"));
    assert_says(harmless.plan().split("[!WARNING]").nth(1).unwrap(), &["**Two stacks manage one object**"]);
    assert_eq!(harmless.conclusion(), "success");
    let deleting = world.open(&stack("old", ""));
    assert_says(&deleting.plan(), &["**One stack destroys what another claims**"]);
    assert_eq!(deleting.conclusion(), "failure");
}

#[test]
fn a_secret_export_with_a_reader_fails_the_check_from_either_side() {
    let exporting = |value: &str| format!("exports {{ id = {value} }}\n");
    let reading = READS_NETWORK.to_owned() + &computed("copy", "net.id");
    let cases = [
        ([exporting("'plain'"), reading.clone()], stack("network", &exporting("secret('open-sesame')"))),
        ([exporting("secret('open-sesame')"), parameter("a", "1")], stack("app", &reading)),
    ];
    for ([network, app], edits) in cases {
        let world = World::with(&[("network", &network), ("app", &app)]);
        let pull = world.open(&edits);
        assert_says(&pull.plan(), &["**A secret export has a reader**: `app` reads `id` from `network`"]);
        assert_omits(&pull.plan(), &["open-sesame"]);
        assert_eq!(pull.conclusion(), "failure");
    }
}

/// The subnet and the named group that a load balancer in another stack is in.
fn balanced(range: u8) -> Edits {
    let network = format!(
        "let vpc = awscc.ec2.Vpc {{ cidr_block = '10.{range}.0.0/16' }}
         let subnet = awscc.ec2.Subnet {{ vpc_id = vpc.vpc_id  cidr_block = '10.{range}.0.0/24' }}
         let group = awscc.ec2.SecurityGroup {{ group_name = 'web'  group_description = 'web'  vpc_id = vpc.vpc_id }}
         exports {{ subnet = subnet.subnet_id  group = group.group_id }}\n"
    );
    let balancer = "let web = awscc.elasticloadbalancingv2.LoadBalancer {
        name = 'web'  subnets = [net.subnet]  security_groups = [net.group]
    }\n";
    stack("network", &network).stack("app", &(READS_NETWORK.to_owned() + balancer))
}

#[test]
fn what_follows_a_replaced_vpc_is_made_beside_the_old_and_awss_echoes_hold_nothing_up() {
    let (world, balancer) = (World::applied(&balanced(0)), "AWS::ElasticLoadBalancingV2::LoadBalancer");
    let identifier = world.state("app").rows.values().next().unwrap().identifier.clone().unwrap().0;
    let echo =
        |now: &mut serde_json::Value| now["SubnetMappings"] = serde_json::json!([{ "SubnetId": now["Subnets"][0] }]);
    world.sandbox().tamper(balancer, &identifier, echo).unwrap();
    assert!(world.run(world.checkout().path(), "state refresh app").status.success());
    assert!(world.state("app").rows.values().all(|row| row.attributes.contains_key("subnet_mappings")));
    let pull = world.open(&balanced(1));
    assert_eq!(pull.conclusion(), "success", "{}", pull.plan());
    assert_omits(&pull.plan(), &["Renames for good"]);

    // AWS keeps the echo in step, which the sandbox does not.
    world
        .sandbox()
        .tamper(balancer, &identifier, |now| drop(now.as_object_mut().unwrap().remove("SubnetMappings")))
        .unwrap();
    world.merge(&pull);
    let actions = Vec::from_iter(steps(&world).into_iter().map(|step| step[..6].to_owned()));
    assert_eq!(actions, ["Create", "Create", "Create", "Update", "Delete", "Delete", "Delete"]);
    assert_nothing_is_left(&world);
}

const ROLE: &str = "let role = awscc.iam.Role {
    role_name = 'run'
    assume_role_policy_document = {
        statement = [{ effect = 'Allow'  principal = { service = 'lambda.amazonaws.com' }  action = 'sts:AssumeRole' }]
    }
}\n";

#[test]
fn a_role_that_a_reader_keeps_using_stays_although_aws_would_delete_it() {
    let function = "awscc.lambda.Function {
        role = \"arn:aws:iam::123456789012:role/${net.name}\"  runtime = 'python3.12'  handler = 'a.b'  code = { zip_file = 'pass' }
    }\n";
    let files = stack("network", "exports { name = 'run' }\n").write("network/role.crn", ROLE);
    let world = World::applied(&files.stack("app", &(READS_NETWORK.to_owned() + function)));
    let pull = world.open(&Edits::new().remove("network/role.crn"));
    assert_says(&pull.plan(), &["**One stack destroys what another still uses**"]);
    assert_eq!(pull.conclusion(), "failure");
    world.merge(&pull);
    assert_says(&pull.last_said(), &["It is still used by `app`"]);
    assert_eq!(steps(&world), NOTHING);

    world.merge(&world.open(&stack("app", READS_NETWORK)));
    assert_eq!(steps(&world), ["Delete Function", "Delete Role"]);
}

#[test]
fn the_same_name_in_another_region_or_parent_is_another_object() {
    let cluster = "let jobs = awscc.ecs.Cluster { cluster_name = 'jobs' }
        let worker = awscc.ecs.Service { cluster = 'jobs'  service_name = 'worker'  task_definition = 'worker:1'
          directives { depends_on = [jobs] } }\n";
    let elsewhere = source("app", &(READS_NETWORK.to_owned() + cluster)).replace("eu-west-1", "us-east-1");
    let rule = |bus: &str| {
        format!(
            "awscc.events.Rule {{ name = 'audit'  event_bus_name = '{bus}'  event_pattern = {{ source = ['a'] }} }}\n"
        )
    };
    let files = stack("network", "").write("network/jobs.crn", cluster).write("app/main.crn", &elsewhere);
    let world = World::applied(&files);
    let pull = world.open(&stack("one", &rule("one")).stack("two", &rule("two")).remove("network/jobs.crn"));
    assert_eq!(pull.conclusion(), "success", "{}", pull.plan());
    assert_omits(&pull.plan(), &["Deleted last"]);
    assert_says(&world.open(&stack("one", &rule("one")).stack("two", &rule("one"))).plan(), &["claim one name"]);
}

#[test]
fn a_reader_gets_the_name_that_a_replacement_will_have_in_the_end() {
    let profile = |place: &str| {
        let fields = format!("name = 'office'  application_id = 'abc1234'  location_uri = '{place}'");
        let exports = "exports { id = profile.configuration_profile_id  name = profile.name }\n";
        let own = computed("own", "profile.configuration_profile_id");
        stack("network", &format!("let profile = awscc.appconfig.ConfigurationProfile {{ {fields} }}\n{own}{exports}"))
    };
    let reader = READS_NETWORK.to_owned() + &computed("id", "net.id") + &computed("label", "net.name");
    let world = World::applied(&profile("hosted").stack("app", &reader));
    let pull = world.open(&profile("s3://bucket/key"));
    world.merge(&pull);
    assert_says(&pull.last_said(), &["2 stacks applied"]);
    assert_eq!(world.value("label").unwrap(), "office");
    assert_nothing_is_left(&world);
}

#[test]
fn an_apply_before_the_merge_spares_what_a_waiting_stack_imports() {
    let world = flag_in_old();
    world.merge(&world.open(&stack("new", &(parameter("flag", "1") + IMPORT))));
    let pull = world.open(&stack("old", ""));
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["**One stack destroys what another claims**"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn what_an_interrupted_reader_was_creating_counts_as_a_use() {
    let world = World::with(&[("network", &network("10.0.0.0/16")), ("app", READS_NETWORK)]);
    let checkout = world.checkout();
    std::fs::write(checkout.path().join("app/web.crn"), GROUP).unwrap();
    world.sandbox().set_faults([Fault::on(Action::Create, Effect::Hang)]).unwrap();
    let mut apply = std::process::Command::new(env!("CARGO_BIN_EXE_carina-bot"));
    apply.args(["apply", "app", "--auto-approve", "--lock=false"]).env("CARINA_SANDBOX", world.sandbox_dir());
    let mut running = apply.current_dir(checkout.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| !world.writes().is_empty());
    running.kill().unwrap();
    running.wait().unwrap();
    world.sandbox().set_faults([]).unwrap();

    let pull = world.open(&stack("network", &network("10.1.0.0/16")).write("app/web.crn", GROUP));
    assert_says(&pull.plan(), &["`vpc` in `network`, after `app` has let go"]);
    world.merge(&pull);
    assert!(!steps(&world).contains(&"Delete VPC".to_owned()), "{}", pull.last_said());
}

#[test]
fn a_pasted_id_is_a_use_too() {
    let world = World::with(&[("network", &network("10.0.0.0/16")), ("app", "")]);
    let id = world.state("network").exports["id"].as_str().unwrap().to_owned();
    world.merge(&world.open(&stack("app", &GROUP.replace("net.id", &format!("'{id}'")))));
    steps(&world);
    let pull = world.open(&stack("network", ""));
    assert_says(&pull.plan(), &["**One stack destroys what another still uses**"]);

    pull.push(&stack("app", ""));
    world.deliver();
    assert_eq!(pull.conclusion(), "success");
    pull.merge("maintainer", carina_testkit::github::MergeStyle::Squash);
    world.bot.work_off(world.events().split_off(1));
    assert_eq!(steps(&world), ["Delete SecurityGroup", "Delete VPC"]);
    assert_nothing_is_left(&world);
}
