//! Replacing and deleting, and the order of both.

use carina_sandbox::{Action, Effect, Fault};
use serde_json::json;

use super::project::{NETWORK, Project, log_group, steps};

const ROLE_AND_USER: &str = "
let role = awscc.iam.Role {
  role_name = 'worker'
  path = '/old/'
  assume_role_policy_document = { statement { effect = allow  action = 'sts:AssumeRole'  principal = { service = 'ec2.amazonaws.com' } } }
}
let user = awscc.ssm.Parameter { name = 'role'  type = string  value = role.arn }
";

#[test]
fn a_replacement_names_its_cause_and_drags_its_dependents_along() {
    let project = Project::with(NETWORK);
    let plan = project.edit("10.0.0.0/16", "10.0.0.0/17").plan();
    assert_eq!(plan["changes"][0]["forced_by"], json!(["cidr_block"]));
    assert_eq!(plan["changes"][1]["forced_by"], json!(["vpc_id"]));
    let done = steps(&project.apply());
    assert_eq!((done.len(), done[0].as_str(), done[3].as_str()), (4, "Create VPC", "Delete VPC"));
}

#[test]
fn a_subnet_with_dependents_can_be_replaced() {
    let project = Project::with(&format!(
        "{NETWORK}let card = awscc.ec2.NetworkInterface {{ subnet_id = subnet.subnet_id }}
         let note = awscc.ssm.Parameter {{ name = 'note'  type = string  value = \"in ${{subnet.subnet_id}}\" }}"
    ));
    assert_eq!(project.edit("10.0.1.0/24", "10.0.1.0/25").changes(), ["replace subnet", "replace card", "update note"]);
    let mut done = steps(&project.apply());
    done.retain(|step| step != "Update Parameter");
    assert_eq!(done, ["Delete NetworkInterface", "Delete Subnet", "Create Subnet", "Create NetworkInterface"]);
}

#[test]
fn a_subnet_that_moves_to_a_free_range_is_created_first_and_what_lists_it_stays() {
    let balancer = "let balancer = awscc.elasticloadbalancingv2.LoadBalancer { subnets = [subnet.subnet_id] }";
    let elsewhere = "
        let zvpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/20' }
        let zsubnet = awscc.ec2.Subnet { vpc_id = zvpc.vpc_id  cidr_block = cidr_subnet(zvpc.cidr_block, 4, 2) }";
    let project = Project::with(&format!("{NETWORK}{balancer}{elsewhere}"));
    let done = steps(&project.edit("10.0.1.", "10.0.2.").apply());
    assert_eq!(done, ["Create Subnet", "Update LoadBalancer", "Delete Subnet"]);

    let heir = "let heir = awscc.ec2.Subnet { vpc_id = vpc.vpc_id  cidr_block = '10.0.2.0/24' }";
    let done = steps(&project.edit("10.0.2.", "10.0.3.").write_file("app/heir.crn", heir).apply());
    assert_eq!(done[..2], ["Delete LoadBalancer", "Delete Subnet"], "another subnet wants its old range");
    let done = steps(&project.edit("10.0.3.", "10.0.2.").write_file("app/heir.crn", "").apply());
    assert_eq!(done.last().unwrap(), "Create LoadBalancer", "another subnet has its new range");
}

#[test]
fn a_name_that_is_taken_gets_a_random_ending_and_dependents_move_before_the_old_one_goes() {
    let project = Project::with(ROLE_AND_USER);
    assert_eq!(steps(&project.edit("/old/", "/new/").apply()), ["Create Role", "Update Parameter", "Delete Role"]);
    let role = project.existing("AWS::IAM::Role").remove(0);
    assert!(role["RoleName"].as_str().unwrap().starts_with("worker-"));
    assert_eq!(project.existing("AWS::SSM::Parameter")[0]["Value"], role["Arn"]);
    assert_eq!(project.edit("'worker'", "'other'").changes(), ["replace role", "update user"]);
}

#[test]
fn with_nothing_depending_on_it_the_old_one_goes_first_and_the_name_is_kept() {
    let project = Project::with(ROLE_AND_USER.split("let user").next().unwrap());
    assert_eq!(steps(&project.edit("/old/", "/new/").apply()), ["Delete Role", "Create Role"]);
    assert_eq!(project.existing("AWS::IAM::Role")[0]["RoleName"], "worker");
}

#[test]
fn an_old_object_that_could_not_be_deleted_is_deposed_until_it_can() {
    let project = Project::with(ROLE_AND_USER);
    project.cloud.set_faults([Fault::on(Action::Delete, Effect::AccessDenied)]).unwrap();
    project.edit("/old/", "/new/").run("apply --auto-approve").fails(&["AccessDenied"]);
    project.cloud.set_faults([]).unwrap();
    let change = &project.plan()["changes"][0];
    assert_eq!((&change["deposed"], &change["identifier"]), (&json!(true), &json!("worker")));
    assert_eq!(steps(&project.apply()), ["Delete Role"]);
}

#[test]
fn a_name_that_a_deposed_object_still_has_counts_as_taken() {
    for vanishes in [false, true] {
        let project = Project::with(ROLE_AND_USER);
        project.cloud.set_faults([Fault::on(Action::Delete, Effect::AccessDenied)]).unwrap();
        project.edit("/old/", "/new/").run("apply --auto-approve").fails(&["AccessDenied"]);
        project.cloud.set_faults([]).unwrap();
        if vanishes {
            let successor = project.existing("AWS::IAM::Role").remove(1);
            project.cloud.vanish("AWS::IAM::Role", successor["RoleName"].as_str().unwrap()).unwrap();
        }
        project.edit("/new/", "/newer/").apply();
        assert_eq!(project.existing("AWS::IAM::Role").len(), 1);
    }
}

#[test]
fn an_orphan_gives_up_its_name_first_even_if_what_used_it_moves_to_the_new_one() {
    let project = Project::with(ROLE_AND_USER);
    project.edit("let role", "let renamed").edit("role.arn", "renamed.role_id");
    assert_eq!(steps(&project.apply()), ["Delete Role", "Create Role", "Update Parameter"]);
}

#[test]
fn a_name_that_a_replacement_gives_up_is_taken_only_once_it_is_free() {
    let project = Project::with(ROLE_AND_USER);
    let heir = ROLE_AND_USER.split("let user").next().unwrap().replace("let role", "let heir");
    project.edit("'worker'", "'other'").write_file("app/heir.crn", &heir);
    assert_eq!(steps(&project.apply()), ["Create Role", "Update Parameter", "Delete Role", "Create Role"]);
}

#[test]
fn a_nested_create_only_path_counts_only_when_it_changes() {
    let project = Project::with(
        "let pool = awscc.ecr.Repository {
           repository_name = 'pool'
           encryption_configuration = { encryption_type = aes256 }
         }
         let jobs = awscc.batch.ComputeEnvironment {
           type = 'MANAGED'
           compute_resources = { type = 'SPOT'  maxv_cpus = 4  subnets = []  spot_iam_fleet_role = 'one' }
         }",
    );
    assert_eq!(project.edit("maxv_cpus = 4", "maxv_cpus = 8").changes(), ["update jobs"]);
    let plan = project.edit("'one'", "'two'").plan();
    assert_eq!(plan["changes"][0]["forced_by"], json!(["compute_resources.spot_iam_fleet_role"]));
}

#[test]
fn what_only_aws_can_judge_may_need_replacing_and_is_replaced_on_request() {
    let project = Project::with("let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  instance_tenancy = default }");
    let plan = project.edit("= default", "= dedicated").plan();
    assert_eq!(plan["changes"][0]["may_need_replacing"], json!(["instance_tenancy"]));
    project.cloud.set_faults([Fault::on(Action::Update, Effect::Fail("NotUpdatable".into()))]).unwrap();
    project.run("apply --auto-approve").fails(&["--replace vpc"]);
    project.writes();
    project.run("apply --auto-approve --replace vcp").fails(&["there is no vcp to replace"]);
    project.run("apply --auto-approve --replace vpc").succeeds();
    assert_eq!(steps(&project.writes()), ["Delete VPC", "Create VPC"]);
}

#[test]
fn a_type_that_cannot_be_updated_is_replaced() {
    let project = Project::with(
        "let metrics = awscc.cloudfront.MonitoringSubscription {
          distribution_id = 'E1'
          monitoring_subscription = {
            realtime_metrics_subscription_config = { realtime_metrics_subscription_status = enabled }
          }
        }",
    );
    assert_eq!(project.edit("enabled", "disabled").changes(), ["replace metrics"]);
}

#[test]
fn orphans_are_deleted_in_reverse_order() {
    let project = Project::with(NETWORK);
    assert_eq!(steps(&project.write("").apply()), ["Delete Subnet", "Delete VPC"]);
}

#[test]
fn prevent_destroy_stops_a_replacement_a_cascade_an_orphan_and_a_destroy() {
    let protected = NETWORK.replace("/24'", "/24'  directives { prevent_destroy = true }");
    let project = Project::with(&protected);
    for edited in [protected.replace("10.0.1.", "10.0.2."), protected.replace("/16", "/17"), String::new()] {
        project.write(&edited).run("apply --auto-approve").fails(&["awscc.ec2.Subnet subnet", "prevent_destroy"]);
    }
    project.write(&protected).run("destroy --auto-approve").fails(&["--force"]);
    assert_eq!(project.writes(), []);
    project.run("destroy --auto-approve --force").succeeds();
    assert_eq!(project.cloud.resources().unwrap(), []);
}

#[test]
fn force_delete_empties_a_bucket_even_after_its_declaration_is_gone() {
    let project =
        Project::with("let data = awscc.s3.Bucket { bucket_name = 'data'  directives { force_delete = true } }");
    project.cloud.put_object("data", "report.csv").unwrap();
    project.write(&log_group("other")).apply();
    assert!(project.existing("AWS::S3::Bucket").is_empty());
}

#[test]
fn a_subnet_group_follows_its_subnet_and_the_database_stays() {
    let project = Project::with(&format!(
        "{NETWORK}let group = awscc.rds.DbSubnetGroup {{ db_subnet_group_description = 'd'  subnet_ids = [subnet.subnet_id] }}
         let db = awscc.rds.DbInstance {{ db_subnet_group_name = group.db_subnet_group_name }}"
    ));
    let done = steps(&project.edit("10.0.1.0/24", "10.0.1.0/25").apply());
    assert_eq!(done, ["Delete Subnet", "Create Subnet", "Update DBSubnetGroup"]);
}

#[test]
fn a_part_goes_and_comes_back_with_a_whole_that_keeps_its_name() {
    let project = Project::with(&format!(
        "{}let stream = awscc.logs.LogStream {{
           log_group_name = 'group'  log_stream_name = 's'  directives {{ depends_on = [group] }}
         }}",
        log_group("group")
    ));
    project.writes();
    project.run("apply --auto-approve --replace group").succeeds();
    assert_eq!(
        steps(&project.writes()),
        ["Delete LogStream", "Delete LogGroup", "Create LogGroup", "Create LogStream"]
    );
}

#[test]
fn so_does_a_part_whose_identifier_does_not_name_the_whole() {
    let project = Project::with(
        "let worker = awscc.lambda.Function {
           function_name = 'worker'  role = 'arn:aws:iam::123456789012:role/worker'  code = { zip_file = 'pass' }
         }
         let live = awscc.lambda.Alias {
           name = 'live'  function_name = 'worker'  function_version = '1'  directives { depends_on = [worker] }
         }",
    );
    project.writes();
    project.run("apply --auto-approve --replace worker").succeeds();
    assert_eq!(steps(&project.writes()), ["Delete Alias", "Delete Function", "Create Function", "Create Alias"]);
}

#[test]
fn sharing_a_name_makes_nothing_a_part() {
    let project = Project::with(
        "let group = awscc.rds.DbParameterGroup { db_parameter_group_name = 'main'  family = 'f'  description = 'one' }
         let db = awscc.rds.DbInstance {
           db_instance_identifier = 'main'  db_parameter_group_name = 'main'  directives { depends_on = [group] }
         }",
    );
    assert_eq!(project.edit("'one'", "'two'").changes(), ["replace group"]);
}

#[test]
fn a_snapshot_outlives_its_database() {
    let project = Project::with(
        "let db = awscc.rds.DbInstance { db_instance_identifier = 'main'  storage_encrypted = false }
         let backup = awscc.rds.DbSnapshot {
           db_snapshot_identifier = 'before'  db_instance_identifier = 'main'  directives { depends_on = [db] }
         }",
    );
    assert_eq!(project.edit("false", "true").changes(), ["replace db"]);
}

#[test]
fn a_part_that_need_not_name_its_whole_goes_with_the_one_that_it_names() {
    let project = Project::with(
        "let bus = awscc.events.EventBus { name = 'bus' }
         let rule = awscc.events.Rule { name = 'rule'  event_bus_name = 'bus'  directives { depends_on = [bus] } }",
    );
    project.run("apply --auto-approve --replace bus").succeeds();
    assert_eq!(steps(&project.writes()), ["Delete Rule", "Delete EventBus", "Create EventBus", "Create Rule"]);
}

#[test]
fn an_update_makes_the_latest_version_unknown() {
    let project = Project::with(
        "let template = awscc.ec2.LaunchTemplate { launch_template_data = { key_name = 'old' } }
         let note = awscc.ssm.Parameter { name = 'n'  type = string  value = template.latest_version_number }",
    );
    assert_eq!(project.edit("old", "new").changes(), ["update template", "update note"]);
}
