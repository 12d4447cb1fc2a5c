//! What the commands say when AWS does not do just as it was told. The rules are tested in `carina-core`.

use carina_sandbox::{Conditions, Quirks};
use serde_json::json;

use super::project::{LOG_GROUP, Project};

const LOGS: &str = "let logs = awscc.logs.LogGroup { log_group_name = 'logs'  retention_in_days = 7 }";
const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }";

fn misbehaving(quirks: Quirks, resources: &str) -> Project {
    let project = Project::new();
    project.set_conditions(Conditions { quirks, ..Conditions::default() });
    project.write(resources);
    project
}

fn with_another_range() -> (Project, String) {
    let project = Project::with(VPC);
    let id = project.existing("AWS::EC2::VPC")[0]["VpcId"].as_str().unwrap().to_owned();
    project.cloud.tamper("AWS::EC2::VPC", &id, |vpc| vpc["CidrBlock"] = json!("10.9.0.0/16")).unwrap();
    (project, id)
}

const BOTH_RANGES: &str = r#"cidr_block is "10.9.0.0/16" in AWS and "10.0.0.0/16" in the files"#;

#[test]
fn an_ignored_change_or_removal_exits_with_2_and_stays_pending() {
    let quirks = Quirks { ignore_changes: vec!["RetentionInDays".into()], ..Quirks::default() };
    for (edit, kind) in [("retention_in_days = 14", "change to"), ("", "removal of")] {
        let project = misbehaving(quirks.clone(), LOGS);
        project.apply();
        let said = format!("ignored the {kind} retention_in_days, which stays pending");
        project.edit("retention_in_days = 7", edit).run("apply --auto-approve").ends(2, &[&said]);
        assert_eq!(project.changes(), ["update logs"]);
    }
}

#[test]
fn drift_that_needs_a_replacement_is_a_caution_until_one_is_asked_for() {
    let (project, id) = with_another_range();
    assert!(project.run("apply --auto-approve").succeeds().contains(BOTH_RANGES));
    let drift = json!([{
        "type": "awscc.ec2.Vpc", "name": "vpc", "path": "cidr_block", "written": "10.0.0.0/16", "held": "10.9.0.0/16",
    }]);
    assert_eq!(project.plan()["kept_drift"], drift);
    assert_eq!(project.existing("AWS::EC2::VPC")[0]["VpcId"], id);
    project.run("apply --auto-approve --replace vpc").succeeds();
    assert_eq!(project.existing("AWS::EC2::VPC")[0]["CidrBlock"], "10.0.0.0/16");
}

#[test]
fn the_same_on_an_older_row_is_a_replacement_with_a_caution() {
    let (project, _) = with_another_range();
    let mut state = project.state();
    state["resources"][0].as_object_mut().unwrap().remove("last_write").unwrap();
    let plan = project.set_state(&state.to_string()).run("plan").succeeds();
    assert!(plan.contains(r#""10.9.0.0/16" -> "10.0.0.0/16" (forces replacement)"#), "{plan}");
    assert!(plan.contains("Caution: state does not say what was last written"), "{plan}");
    assert_eq!(project.plan()["changes"][0]["may_be_respelling"], true);
}

#[test]
fn an_import_that_would_replace_stops_unless_that_is_asked_for() {
    let (project, id) = with_another_range();
    std::fs::remove_file(project.state_file()).unwrap();
    project.write_file("app/import.crn", &format!("import {{ to = awscc.ec2.Vpc 'vpc'  id = '{id}' }}"));
    project.run("apply --auto-approve").fails(&[BOTH_RANGES, "main.crn:1", "--replace vpc"]);
    project.run("plan --replace vpc").succeeds();
}

#[test]
fn a_stopped_import_shows_no_password_that_aws_holds() {
    let project = Project::new();
    let container =
        json!({ "Name": "app", "Image": "app", "Environment": [{ "Name": "DB_PASSWORD", "Value": "hunter2" }] });
    let task = json!({ "Family": "app", "ContainerDefinitions": [container] });
    project.cloud.plant("us-east-1", "AWS::ECS::TaskDefinition", task).unwrap();
    let id = project.cloud.resources().unwrap().remove(0).identifier;
    project.write(&format!(
        "let task = awscc.ecs.TaskDefinition {{
           family = 'app'
           container_definitions = [{{ name = 'app'  image = 'app'  environment = [{{ name = 'DB_PASSWORD'  value = 'x' }}] }}]
         }}
         import {{ to = awscc.ecs.TaskDefinition 'task'  id = '{id}' }}"
    ));
    let ran = project.run("plan").fails(&["environment[0].value is (secret) in AWS"]);
    assert!(!ran.stderr.contains("hunter2"));
}

#[test]
fn a_new_role_is_waited_for_with_a_line_that_says_so() {
    let source = "let role = awscc.iam.Role { assume_role_policy_document = '{\"Statement\":[]}' }
        let worker = awscc.lambda.Function { role = role.arn  code = { zip_file = 'pass' }  memory_size = 256 }";
    let project = misbehaving(Quirks { new_role_ms: 4_000, ..Quirks::default() }, source);
    project.run("apply --auto-approve").ends(0, &["worker: refused for now, waiting for a new role or policy"]);

    let plan = project.edit("256", "512").run("plan").succeeds();
    assert!(plan.contains("code.zip_file = (unchanged, and sent again)"), "{plan}");
    assert_eq!(project.plan()["changes"][0]["sent_again"], json!(["code.zip_file"]));
    let plan = project.edit("memory_size = 512", "").run("plan").succeeds();
    assert!(plan.contains("256 -> 128 (the default)"), "{plan}");
}

#[test]
fn a_refresh_does_not_make_drift_the_first_read() {
    let project = Project::with(LOGS);
    project.cloud.tamper(LOG_GROUP, "logs", |group| group["RetentionInDays"] = json!(30)).unwrap();
    project.run("state refresh").succeeds();
    assert_eq!(project.changes(), ["update logs"]);
}
