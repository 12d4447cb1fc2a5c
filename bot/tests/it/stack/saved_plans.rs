//! `plan --out` and `apply FILE`.

use serde_json::json;

use super::project::{LOG_GROUP, NETWORK, Project, log_group, steps};

const LOGS: &str = "let logs = awscc.logs.LogGroup { log_group_name = 'logs'  retention_in_days = 7 }\n";

#[test]
fn a_saved_plan_is_applied_once_without_asking() {
    let project = Project::new();
    project.write(NETWORK).run("plan --out saved.json").succeeds();
    project.run("apply saved.json").succeeds();
    assert_eq!(steps(&project.writes()), ["Create VPC", "Create Subnet"]);
    project.run("apply saved.json").fails(&["stale", "the state has been written"]);
}

#[test]
fn it_is_stale_once_the_files_or_aws_have_changed() {
    let project = Project::with(LOGS);
    project.edit("= 7", "= 14").run("plan --out saved.json").succeeds();
    project
        .edit("= 14", "= 30")
        .run("apply saved.json")
        .fails(&["stale", "retention_in_days of awscc.logs.LogGroup logs"]);
    project
        .write(&(LOGS.replace("= 7", "= 14") + &log_group("extra")))
        .run("apply saved.json")
        .fails(&["LogGroup extra"]);
    project.cloud.tamper(LOG_GROUP, "logs", |group| group["RetentionInDays"] = json!(90)).unwrap();
    project.edit(&log_group("extra"), "").run("apply saved.json").fails(&["stale", "retention_in_days"]);
    assert_eq!(project.writes(), []);
}

#[test]
fn it_is_stale_once_a_template_has_changed_even_if_the_plan_cannot_show_that() {
    let project = Project::new();
    let script = "base64_encode(template_file('boot.sh', { arn = logs.arn }))";
    project.write(&format!("{LOGS}awscc.ssm.Parameter {{ name = 'p'  type = 'String'  value = {script} }}"));
    project.write_file("app/boot.sh", "echo ${arn}").run("plan --out saved.json").succeeds();
    project.write_file("app/boot.sh", "rm ${arn}").run("apply saved.json").fails(&["stale", "`template_file`"]);
    assert_eq!(project.writes(), []);
    project.write_file("app/boot.sh", "echo ${arn}").run("apply saved.json").succeeds();
}

#[test]
fn another_file_is_not_taken_for_a_plan() {
    let project = Project::new();
    project.write(LOGS).run("apply main.crn").fails(&["is not a saved plan"]);
    project.write_file("app/later.json", r#"{ "carina_bot_plan": 2 }"#).run("apply later.json").fails(&["version 2"]);
}
