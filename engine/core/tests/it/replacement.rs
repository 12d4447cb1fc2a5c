//! Replacing and deleting, and the order of both.

use carina_core::provider::Request;
use serde_json::json;

use crate::model::{Fault, Quirks, simulate, simulate_orders};
use crate::stack::{Stack, assert_says, sorted};

const NETWORK: &str = "
let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
let subnet = awscc.ec2.Subnet { vpc_id = vpc.vpc_id  cidr_block = '10.0.1.0/24' }
";

const ROLE: &str = "
let role = awscc.iam.Role {
  role_name = 'worker'
  path = '/old/'
  assume_role_policy_document = {
    statement { effect = allow  action = 'sts:AssumeRole'  principal = { service = 'ec2.amazonaws.com' } }
  }
}
";

async fn role_and_user() -> Stack {
    Stack::with(&format!("{ROLE}let user = awscc.ssm.Parameter {{ name = 'role'  type = string  value = role.arn }}"))
        .await
}

/// The role has been replaced, and the old one could not be deleted.
async fn deposed_role() -> Stack {
    let mut stack = role_and_user().await;
    stack.set_quirks(Quirks::denying(|request| matches!(request, Request::Delete { .. })));
    assert_says(&stack.edit("/old/", "/new/").apply_and_fail().await, &["AccessDenied"]);
    stack.set_quirks(Quirks::default());
    stack
}

#[test]
fn a_replacement_names_its_cause_and_drags_its_dependents_along() {
    simulate_orders(async || {
        let mut stack = Stack::with(NETWORK).await;
        let plan = stack.edit("10.0.0.0/16", "10.0.0.0/17").json_plan().await;
        assert_eq!(plan["changes"][0]["forced_by"], json!(["cidr_block"]));
        assert_eq!(plan["changes"][1]["forced_by"], json!(["vpc_id"]));
        let done = stack.steps().await;
        assert_eq!(done[..2], ["Create Vpc", "Delete Subnet"]);
        // Each waits for the old subnet to go, and neither for the other.
        assert_eq!(sorted(done[2..].to_vec()), ["Create Subnet", "Delete Vpc"]);
    });
}

#[test]
fn a_subnet_with_dependents_can_be_replaced() {
    simulate_orders(async || {
        let mut stack = Stack::with(&format!(
            "{NETWORK}let card = awscc.ec2.NetworkInterface {{ subnet_id = subnet.subnet_id }}
             let note = awscc.ssm.Parameter {{ name = 'note'  type = string  value = \"in ${{subnet.subnet_id}}\" }}"
        ))
        .await;
        let changes = stack.edit("10.0.1.0/24", "10.0.1.0/25").changes().await;
        assert_eq!(changes, ["replace subnet: cidr_block", "replace card: subnet_id", "update note: value"]);
        let mut done = stack.steps().await;
        done.retain(|step| step != "Update Parameter");
        assert_eq!(done, ["Delete NetworkInterface", "Delete Subnet", "Create Subnet", "Create NetworkInterface"]);
    });
}

#[test]
fn a_subnet_that_moves_to_a_free_range_is_created_first_and_what_lists_it_stays() {
    let balancer = "let balancer = awscc.elasticloadbalancingv2.LoadBalancer { subnets = [subnet.subnet_id] }";
    let elsewhere = "
        let zvpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/20' }
        let zsubnet = awscc.ec2.Subnet { vpc_id = zvpc.vpc_id  cidr_block = cidr_subnet(zvpc.cidr_block, 4, 2) }";
    let heir = "let heir = awscc.ec2.Subnet { vpc_id = vpc.vpc_id  cidr_block = '10.0.2.0/24' }";
    simulate_orders(async || {
        let mut stack = Stack::with(&format!("{NETWORK}{balancer}{elsewhere}")).await;
        let done = stack.edit("10.0.1.", "10.0.2.").steps().await;
        assert_eq!(done, ["Create Subnet", "Update LoadBalancer", "Delete Subnet"]);

        let done = stack.edit("10.0.2.", "10.0.3.").append(heir).steps().await;
        assert_eq!(done[..2], ["Delete LoadBalancer", "Delete Subnet"], "another subnet wants its old range");
        let done = stack.edit(heir, "").edit("10.0.3.", "10.0.2.").steps().await;
        assert_eq!(done.last().unwrap(), "Create LoadBalancer", "another subnet has its new range");
    });
}

#[test]
fn a_name_that_is_taken_gets_a_random_ending_and_dependents_move_before_the_old_one_goes() {
    simulate_orders(async || {
        let mut stack = role_and_user().await;
        assert_eq!(stack.edit("/old/", "/new/").steps().await, ["Create Role", "Update Parameter", "Delete Role"]);
        assert!(stack.held("iam.Role", "role_name").as_str().unwrap().starts_with("worker-"));
        assert_eq!(stack.held("ssm.Parameter", "value"), stack.held("iam.Role", "arn"));
        assert_eq!(
            stack.edit("'worker'", "'other'").changes().await,
            ["replace role: role_name", "update user: value"]
        );
    });
}

#[test]
fn with_nothing_depending_on_it_the_old_one_goes_first_and_the_name_is_kept() {
    simulate_orders(async || {
        let mut stack = Stack::with(ROLE).await;
        assert_eq!(stack.edit("/old/", "/new/").steps().await, ["Delete Role", "Create Role"]);
        assert_eq!(stack.held("iam.Role", "role_name"), "worker");
    });
}

#[test]
fn an_old_object_that_could_not_be_deleted_is_deposed_until_it_can() {
    simulate(0, async {
        let stack = deposed_role().await;
        let change = &stack.json_plan().await["changes"][0];
        assert_eq!((&change["deposed"], &change["identifier"]), (&json!(true), &json!("worker")));
        assert_eq!(stack.steps().await, ["Delete Role"]);
    });
}

#[test]
fn a_revert_takes_back_the_deposed_object_and_its_dependents_return_to_it() {
    simulate_orders(async || {
        let mut stack = deposed_role().await;
        let plan = stack.edit("/new/", "/old/").json_plan().await;
        let change = &plan["changes"][0];
        assert_eq!((&change["action"], &change["identifier"]), (&json!("take_back"), &json!("worker")));
        assert_eq!(stack.steps().await, ["Update Parameter", "Delete Role"]);
        assert_eq!(stack.identifiers("iam.Role"), ["worker"]);
        assert_eq!(stack.held("ssm.Parameter", "value"), stack.held("iam.Role", "arn"));
    });
}

#[test]
fn a_deposed_object_is_taken_back_in_aws_spelling_and_updated_or_when_its_successor_is_gone() {
    simulate_orders(async || {
        let mut stack = Stack::applied(Quirks::all(), &role_and_user().await.source).await;
        stack.set_quirks(Quirks { denied: Some(|request| matches!(request, Request::Delete { .. })), ..Quirks::all() });
        stack.edit("/old/", "/new/").apply_and_fail().await;
        stack.set_quirks(Quirks::all());
        let done = stack.edit("'/new/'", "'/old/'  max_session_duration = 7200").steps().await;
        assert_eq!(done, ["Update Role", "Update Parameter", "Delete Role"]);

        let mut stack = deposed_role().await;
        stack.world.get().cloud.objects.retain(|(path, name), _| path != "iam.Role" || name == "worker");
        assert_eq!(stack.edit("/new/", "/old/").steps().await, ["Update Parameter"]);
    });
}

#[test]
fn a_deposed_object_is_not_taken_back_if_it_is_gone_has_changed_or_a_new_one_is_asked_for() {
    simulate(0, async {
        let mut stack = deposed_role().await;
        stack.edit("/new/", "/old/");
        let (gone, changed, protected) = (stack.fork(), stack.fork(), &mut stack.fork());
        gone.world.get().cloud.objects.remove(&("iam.Role".to_owned(), "worker".to_owned())).unwrap();
        assert_eq!(gone.changes().await[0], "replace role: path");
        changed.set_held("iam.Role", "path", json!("/other/"));
        assert_eq!(changed.changes().await[0], "replace role: path");
        assert!(stack.steps_replacing("role").await.contains(&"Create Role".to_owned()));
        protected.edit("'/old/'", "'/old/'  directives { prevent_destroy = true }");
        assert_says(&protected.refusal().await, &["prevent_destroy"]);
    });
}

#[test]
fn delete_before_create_keeps_the_name_of_what_others_depend_on() {
    simulate_orders(async || {
        let mut stack = role_and_user().await;
        assert_eq!(stack.edit("/old/", "/new/").json_plan().await["changes"][0]["renamed_for_good"], "role_name");
        stack.edit("'/new/'", "'/new/'  directives { delete_before_create = true }");
        assert_eq!(stack.steps().await, ["Delete Role", "Create Role", "Update Parameter"]);
        assert_eq!(stack.identifiers("iam.Role"), ["worker"]);
    });
}

#[test]
fn a_name_that_a_deposed_object_still_has_counts_as_taken() {
    for vanishes in [false, true] {
        simulate_orders(async || {
            let mut stack = deposed_role().await;
            if vanishes {
                let successor = stack.identifiers("iam.Role").into_iter().find(|name| name != "worker").unwrap();
                stack.world.get().cloud.objects.remove(&("iam.Role".to_owned(), successor)).unwrap();
            }
            stack.edit("/new/", "/newer/").converge().await;
            let names = stack.identifiers("iam.Role");
            assert_eq!(names.len(), 1);
            // Only a replacement needs a random ending. A plain create waits for the name.
            assert_eq!(names[0].starts_with("worker-"), !vanishes, "{names:?}");
        });
    }
}

#[test]
fn an_orphan_gives_up_its_name_first_even_if_what_used_it_moves_to_the_new_one() {
    simulate_orders(async || {
        let mut stack = role_and_user().await;
        stack.edit("let role", "let renamed").edit("role.arn", "renamed.role_id");
        assert_eq!(stack.steps().await, ["Delete Role", "Create Role", "Update Parameter"]);
    });
}

#[test]
fn a_name_that_a_replacement_gives_up_is_taken_only_once_it_is_free() {
    simulate_orders(async || {
        let mut stack = role_and_user().await;
        stack.edit("'worker'", "'other'").append(&ROLE.replace("let role", "let heir"));
        assert_eq!(stack.steps().await, ["Create Role", "Update Parameter", "Delete Role", "Create Role"]);
    });
}

#[test]
fn a_nested_create_only_path_counts_only_when_it_changes() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let pool = awscc.ecr.Repository {
               repository_name = 'pool'
               encryption_configuration = { encryption_type = aes256 }
             }
             let jobs = awscc.batch.ComputeEnvironment {
               type = 'MANAGED'
               compute_resources = { type = 'SPOT'  maxv_cpus = 4  subnets = []  spot_iam_fleet_role = 'one' }
             }",
        )
        .await;
        let changes = stack.edit("maxv_cpus = 4", "maxv_cpus = 8").changes().await;
        assert_eq!(changes, ["update jobs: compute_resources.maxv_cpus"]);
        let plan = stack.edit("'one'", "'two'").json_plan().await;
        assert_eq!(plan["changes"][0]["forced_by"], json!(["compute_resources.spot_iam_fleet_role"]));
    });
}

#[test]
fn a_type_that_cannot_be_updated_is_replaced() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let metrics = awscc.cloudfront.MonitoringSubscription {
               distribution_id = 'E1'
               monitoring_subscription = {
                 realtime_metrics_subscription_config = { realtime_metrics_subscription_status = enabled }
               }
             }",
        )
        .await;
        let path = "monitoring_subscription.realtime_metrics_subscription_config.realtime_metrics_subscription_status";
        assert_eq!(stack.edit("enabled", "disabled").changes().await, [format!("replace metrics: {path}")]);
    });
}

#[test]
fn orphans_are_deleted_in_reverse_order() {
    simulate_orders(async || {
        assert_eq!(Stack::with(NETWORK).await.write("").steps().await, ["Delete Subnet", "Delete Vpc"]);
    });
}

#[test]
fn a_subnet_group_follows_its_subnet_and_the_database_stays() {
    simulate_orders(async || {
        let mut stack = Stack::with(&format!(
            "{NETWORK}let group = awscc.rds.DbSubnetGroup {{
               db_subnet_group_description = 'd'  subnet_ids = [subnet.subnet_id]
             }}
             let db = awscc.rds.DbInstance {{ db_subnet_group_name = group.db_subnet_group_name }}"
        ))
        .await;
        let done = stack.edit("10.0.1.0/24", "10.0.1.0/25").steps().await;
        assert_eq!(done, ["Delete Subnet", "Create Subnet", "Update DbSubnetGroup"]);
    });
}

#[test]
fn a_part_goes_and_comes_back_with_a_whole_that_keeps_its_name() {
    simulate_orders(async || {
        let stack = Stack::with(
            "let group = awscc.logs.LogGroup { log_group_name = 'group' }
             let stream = awscc.logs.LogStream {
               log_group_name = 'group'  log_stream_name = 's'  directives { depends_on = [group] }
             }",
        )
        .await;
        let done = stack.steps_replacing("group").await;
        assert_eq!(done, ["Delete LogStream", "Delete LogGroup", "Create LogGroup", "Create LogStream"]);
    });
}

#[test]
fn so_does_a_part_whose_identifier_does_not_name_the_whole() {
    simulate_orders(async || {
        let stack = Stack::with(
            "let worker = awscc.lambda.Function {
               function_name = 'worker'  role = 'arn:aws:iam::123456789012:role/worker'  code = { zip_file = 'pass' }
             }
             let live = awscc.lambda.Alias {
               name = 'live'  function_name = 'worker'  function_version = '1'  directives { depends_on = [worker] }
             }",
        )
        .await;
        let done = stack.steps_replacing("worker").await;
        assert_eq!(done, ["Delete Alias", "Delete Function", "Create Function", "Create Alias"]);
    });
}

#[test]
fn a_part_that_need_not_name_its_whole_goes_with_the_one_that_it_names() {
    simulate_orders(async || {
        let stack = Stack::with(
            "let bus = awscc.events.EventBus { name = 'bus' }
             let rule = awscc.events.Rule { name = 'rule'  event_bus_name = 'bus'  directives { depends_on = [bus] } }",
        )
        .await;
        let done = stack.steps_replacing("bus").await;
        assert_eq!(done, ["Delete Rule", "Delete EventBus", "Create EventBus", "Create Rule"]);
    });
}

#[test]
fn sharing_a_name_makes_nothing_a_part() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let group = awscc.rds.DbParameterGroup {
               db_parameter_group_name = 'main'  family = 'f'  description = 'one'
             }
             let db = awscc.rds.DbInstance {
               db_instance_identifier = 'main'  db_parameter_group_name = 'main'  directives { depends_on = [group] }
             }",
        )
        .await;
        assert_eq!(stack.edit("'one'", "'two'").changes().await, ["replace group: description"]);
    });
}

#[test]
fn a_snapshot_outlives_its_database() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let db = awscc.rds.DbInstance { db_instance_identifier = 'main'  storage_encrypted = false }
             let backup = awscc.rds.DbSnapshot {
               db_snapshot_identifier = 'before'  db_instance_identifier = 'main'  directives { depends_on = [db] }
             }",
        )
        .await;
        assert_eq!(stack.edit("false", "true").changes().await, ["replace db: storage_encrypted"]);
    });
}

#[test]
fn an_update_makes_the_latest_version_unknown() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let template = awscc.ec2.LaunchTemplate { launch_template_data = { key_name = 'old' } }
             let note = awscc.ssm.Parameter { name = 'n'  type = string  value = template.latest_version_number }",
        )
        .await;
        let changes = stack.edit("old", "new").changes().await;
        assert_eq!(changes, ["update template: launch_template_data.key_name", "update note: value"]);
    });
}

#[test]
fn a_crash_at_any_call_of_taking_back_loses_neither_object() {
    simulate(0, async {
        let mut start = deposed_role().await;
        start.edit("/new/", "/old/");
        let untroubled = start.fork();
        untroubled.apply().await;
        let calls = untroubled.world.get().calls;
        for call in 0..calls {
            let stack = start.fork();
            stack.world.apply_struck(&stack.config(), call, Fault::CrashAfter).await;
            stack.world.get().store.let_lock_expire();
            assert!(!stack.steps().await.contains(&"Create Role".to_owned()), "call {call}");
            assert_eq!(stack.identifiers("iam.Role"), ["worker"], "call {call}");
        }
    });
}
