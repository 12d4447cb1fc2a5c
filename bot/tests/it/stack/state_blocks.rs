//! `import`, and where a state and its rows live.

use carina_sandbox::Conditions;
use serde_json::json;

use super::project::{NETWORK, Project, log_group, steps};

#[test]
fn an_import_is_compared_in_the_same_plan_and_can_be_referred_to() {
    let project = Project::new();
    let id = project.cloud.plant("us-east-1", "AWS::EC2::VPC", json!({ "CidrBlock": "10.0.0.0/16" })).unwrap();
    project.write(&format!("import {{ to = awscc.ec2.Vpc 'vpc'  id = '{id}' }}{NETWORK}"));
    let plan = project.edit("/16'", "/16'  tags = { Name = 'ours' }").plan();
    assert_eq!([&plan["summary"]["import"], &plan["summary"]["update"]], [1, 1]);
    assert_eq!(plan["changes"][1]["after"]["vpc_id"], id);
    assert_eq!(steps(&project.apply()), ["Update VPC", "Create Subnet"]);
}

#[test]
fn an_import_of_nothing_or_of_what_is_managed_already_is_refused() {
    let project = Project::with(&log_group("audit"));
    project.write(&format!(
        "{}{}import {{ to = awscc.logs.LogGroup 'twin'  id = 'nope' }}",
        log_group("audit"),
        log_group("twin")
    ));
    project.run("plan").fails(&["there is no awscc.logs.LogGroup nope", "main.crn:3"]);
    project.edit("'nope'", "'audit'").run("plan").fails(&["it is managed as awscc.logs.LogGroup audit"]);
}

#[test]
fn an_import_of_another_object_into_a_row_that_exists_says_that_it_does_nothing() {
    let project = Project::with(&log_group("audit"));
    let import = |id: &str| format!("import {{ to = awscc.logs.LogGroup 'audit'  id = '{id}' }}");
    assert_eq!(
        project.write_file("app/import.crn", &import("audit")).run("plan --sandbox ../sandbox").ends(0, &[]).stderr,
        ""
    );
    project
        .write_file("app/import.crn", &import("other"))
        .run("plan")
        .ends(0, &["other is not imported", "import.crn:1"]);
}

#[test]
fn an_import_takes_the_place_of_what_has_vanished() {
    let project = Project::with("let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }");
    project.cloud.vanish("AWS::EC2::VPC", &project.cloud.resources().unwrap()[0].identifier).unwrap();
    let id = project.cloud.plant("us-east-1", "AWS::EC2::VPC", json!({ "CidrBlock": "10.0.0.0/16" })).unwrap();
    project.write_file("app/import.crn", &format!("import {{ to = awscc.ec2.Vpc 'vpc'  id = '{id}' }}"));
    assert_eq!(project.apply(), []);
    assert_eq!(project.state()["resources"][0]["identifier"], id);
}

#[test]
fn pointing_at_another_region_or_account_is_an_error_and_not_a_list_of_creates() {
    let project = Project::with(&log_group("audit"));
    project.write_file("app/provider.crn", "provider awscc { region = 'eu-west-1' }");
    project.run("plan").fails(&["is in us-east-1", "now points at eu-west-1"]);
    project
        .write(&log_group("audit"))
        .set_conditions(Conditions { account: "999988887777".into(), ..Conditions::default() });
    project.run("apply --auto-approve").fails(&["account 123456789012", "account 999988887777"]);
    assert_eq!(project.writes(), []);
}

fn carinas_and_in_another_region(resource: &str) -> Project {
    let project = Project::with(&format!("let thing = {resource}"));
    let mut state = project.state();
    state["resources"][0].as_object_mut().unwrap().retain(|key, _| key != "account" && key != "region");
    project.set_state(&state.to_string()).run("plan --detailed-exitcode").succeeds();
    project.write_file("app/provider.crn", "provider awscc { region = 'eu-west-1' }");
    project
}

#[test]
fn a_row_that_may_be_elsewhere_is_dropped_only_with_approval() {
    let project = carinas_and_in_another_region("awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }");
    project.run("state refresh").ends(0, &["thing was not found, and is kept"]);
    project.run("destroy").ends(0, &["state does not say where it was"]).says(&["Cancelled"]);
    assert_eq!(project.write_file("app/main.crn", "").changes(), ["forget thing"]);
    project.apply();
    assert_eq!(project.run("state list").succeeds(), "");
}

#[test]
fn a_row_of_carinas_shows_its_region_by_its_own_arn_or_its_zone() {
    for (resource, sign) in [
        ("awscc.sns.Topic { topic_name = 'news' }", "topic_arn arn:aws:sns:us-east-1"),
        ("awscc.ec2.Volume { availability_zone = 'us-east-1a'  size = 1 }", "availability_zone us-east-1a"),
    ] {
        let project = carinas_and_in_another_region(resource);
        project.run("plan").fails(&[sign, "points at eu-west-1"]);
    }
}

#[test]
fn the_account_guards_stop_a_run_before_it_reads() {
    let project = Project::new();
    project.write(&log_group("audit"));
    for (guard, why) in [
        ("allowed_account_ids = ['999988887777']", "is not in allowed"),
        ("forbidden_account_ids = ['123456789012']", "is in forbidden"),
    ] {
        project.write_file("app/provider.crn", &format!("provider awscc {{ region = 'us-east-1'  {guard} }}"));
        project.run("apply --auto-approve").fails(&[why, "provider.crn:1"]);
    }
    assert_eq!(project.cloud.take_calls().unwrap(), []);
}

#[test]
fn a_named_provider_keeps_its_resources_in_its_own_region() {
    let project = Project::with(&format!(
        "let edge = provider awscc {{ region = 'eu-west-1' }}\n{}
         let far = awscc.logs.LogGroup {{ log_group_name = 'near'  directives {{ provider = edge }} }}",
        log_group("near")
    ));
    project.write(&format!("let edge = provider awscc {{ region = 'eu-west-1' }}\n{}", log_group("near")));
    let writes = project.apply();
    assert_eq!((steps(&writes), writes[0].place.region.as_str()), (vec!["Delete LogGroup".to_owned()], "eu-west-1"));
}

#[test]
fn a_state_left_on_disk_is_noticed_and_can_be_migrated() {
    let project = Project::over_http(carina_testkit::aws::MiniStack::new_bucket);
    project.write(NETWORK).write_file("app/backend.crn", "").apply();
    project.write(NETWORK).run("plan").fails(&["carina-bot state migrate", "carina.state.json"]);
    assert!(project.run("state migrate --from carina.state.json").succeeds().starts_with("Moved 2 resources to s3://"));
    assert!(project.changes().is_empty());
    assert!(!project.path("app/carina.state.json").exists());
}

#[test]
fn a_migration_never_writes_over_a_state_with_resources() {
    let project = Project::with(&log_group("audit"));
    project
        .write_file("app/backend.crn", "backend s3 { bucket = 'states'  key = 'new.json' }")
        .edit("audit", "other")
        .apply();
    project.run("state migrate --from s3://states/app.json").fails(&["never written over"]);
    assert_eq!(project.run("state list").succeeds(), "awscc.logs.LogGroup other\n");
}
