//! Files that were written by Carina, or by a release of ours, must go on opening.

use carina_core::state::LockInfo;
use serde_json::{Value as Json, json};

use super::project::{LOG_GROUP, Project, log_group, steps};

const STACK: &str = include_str!("../../fixtures/stack/main.crn");
const STATE_4: &str = include_str!("../../fixtures/stack/state-v4.json");
const STATE_10: &str = include_str!("../../fixtures/stack/state-v10.json");
const STATE_10_LAST_WRITE: &str = include_str!("../../fixtures/stack/state-v10-last-write.json");
const STATE_21: &str = include_str!("../../fixtures/stack/state-v21.json");
const JOURNAL_1: &str = include_str!("../../fixtures/stack/journal-v1.json");
const RETAINED_1: &str = include_str!("../../fixtures/stack/retained-v1.json");
const LOCK: &str = include_str!("../../fixtures/stack/lock.json");
const SAVED_PLAN_1: &str = include_str!("../../fixtures/stack/plan-v1.json");

/// With the cloud that the fixtures describe.
fn project(state: &str) -> Project {
    let project = Project::new();
    let audit = json!({ "LogGroupName": "audit", "LogGroupClass": "STANDARD", "RetentionInDays": 30, "Tags": [{ "Key": "Team", "Value": "web" }] });
    project.cloud.plant("us-east-1", LOG_GROUP, audit).unwrap();
    project
        .cloud
        .plant("us-east-1", "AWS::SSM::Parameter", json!({ "Name": "token", "Type": "String", "Value": "opal" }))
        .unwrap();
    project.write(STACK).set_state(state);
    project
}

#[test]
fn each_version_plans_to_nothing_and_knows_what_was_written() {
    for state in [STATE_4, STATE_10, STATE_21] {
        let project = project(state);
        for words in ["plan --detailed-exitcode", "plan --detailed-exitcode --refresh=false"] {
            project.run(words).succeeds();
        }
        assert_eq!(project.edit("retention_in_days = 30", "").changes(), ["update audit"]);
        project
            .write("")
            .run("plan")
            .fails(&["awscc.logs.LogGroup audit would be deleted, but it has prevent_destroy"]);
        assert_eq!(std::fs::read_to_string(project.state_file()).unwrap(), state);
    }
}

#[test]
fn the_list_of_what_is_retained_opens_and_is_never_passed_over() {
    const LIST: &str = "sandbox/s3/states/app.json.journal/retained.json";
    let project = project(STATE_10);
    assert!(project.write_file(LIST, RETAINED_1).write("").changes().contains(&"forget audit".to_owned()));
    project.write_file(LIST, &RETAINED_1[..60]).run("plan").fails(&["retained.json", "damaged"]);
    project.write_file(LIST, r#"{"format_version": 2}"#).run("plan").fails(&["version 2"]);
}

#[test]
fn a_row_remembers_its_last_write() {
    let project = project(STATE_10_LAST_WRITE);
    let audit = "let audit = awscc.logs.LogGroup { log_group_name = 'Audit'  retention_in_days = 30 }\n";
    assert_eq!(project.write(&(audit.to_owned() + &log_group("unseen"))).changes(), [""; 0]);
    assert_eq!(project.edit("Audit", "Other").changes(), ["replace audit"]);
}

#[test]
fn an_older_version_is_written_back_as_10_with_its_lineage_and_its_foreign_rows() {
    let project = project(STATE_4);
    assert_eq!(project.apply(), []);
    let (before, after): (Json, Json) = (serde_json::from_str(STATE_4).unwrap(), project.state());
    assert_eq!((&after["version"], &after["lineage"]), (&json!(10), &before["lineage"]));
    assert!(after["serial"].as_u64() > before["serial"].as_u64());
    assert_eq!(after["resources"][0]["resource_type"], "logs.LogGroup");
    assert_eq!(after["resources"][2], before["resources"][2]);
}

#[test]
fn version_21_is_written_over_only_by_convert_which_keeps_a_backup() {
    let project = project(STATE_21);
    project.write_file("app/more.crn", &log_group("more")).run("apply --auto-approve").fails(&["state convert"]);
    project.run("state convert").ends(0, &["one way"]);
    assert_eq!(std::fs::read_to_string(project.path("sandbox/s3/states/app.json.v21-12.backup")).unwrap(), STATE_21);
    assert_eq!(steps(&project.apply()), ["Create LogGroup"]);
    assert_eq!(project.state()["version"], 10);
}

#[test]
fn a_row_that_is_unsafe_to_take_over_stops_the_conversion() {
    for (kind, advice) in [
        ("create_in_flight", "finish it"),
        ("create_outcome_unknown", "state forget"),
        ("missing_identifier", "no identifier"),
        ("newer", "newer"),
    ] {
        let mut state: Json = serde_json::from_str(STATE_21).unwrap();
        state["resources"][1]["current"] = json!({ "kind": kind, "started_at": "2026-11-02T09:30:00Z" });
        let project = project(&state.to_string());
        project.run("state convert").fails(&["awscc.ssm.Parameter token", advice]);
        assert_eq!(project.state(), state);
    }
}

#[test]
fn any_other_version_is_refused_and_left_as_it_is() {
    for version in [0, 11, 22] {
        let state = STATE_10.replace("\"version\": 10", &format!("\"version\": {version}"));
        let project = project(&state);
        project.run("apply --auto-approve").fails(&[&format!("the state has version {version}")]);
        assert_eq!(std::fs::read_to_string(project.state_file()).unwrap(), state);
    }
}

#[test]
fn a_journal_of_version_1_gives_its_finished_and_its_open_work() {
    let project = project(STATE_10);
    project.write_file("sandbox/s3/states/app.json.journal/0000000007-0000000000.json", JOURNAL_1);
    assert!(project.run("state list").succeeds().contains("awscc.logs.LogGroup finished\n"));
    project.run("plan").ends(0, &["a request for awscc.logs.LogGroup running is open"]);
    assert_eq!(project.run("export group --raw").succeeds(), "audit");
}

#[test]
fn a_saved_plan_of_version_1_is_applied() {
    let project = project(STATE_10);
    project
        .edit("= 30", "= 90")
        .write_file("app/more.crn", "let more = awscc.logs.LogGroup { log_group_name_prefix = 'more-' }");
    project.write_file("app/saved.json", &SAVED_PLAN_1.replace("/stacks/app", project.path("app").to_str().unwrap()));
    project.run("apply saved.json").succeeds();
    assert_eq!(project.writes().len(), 2);
}

#[test]
fn our_lock_loses_nothing_and_holds_until_it_expires() {
    let stored: Json = serde_json::from_str(LOCK).unwrap();
    assert_eq!(json!(serde_json::from_str::<LockInfo>(LOCK).unwrap()), stored);
    let (project, file) = (project(STATE_10), "sandbox/s3/states/app.json.lock");
    project.write_file(file, &LOCK.replace("2026-", "2126-"));
    project.run("apply --auto-approve").fails(&[stored["who"].as_str().unwrap(), stored["id"].as_str().unwrap()]);
    project.write_file(file, &LOCK.replace("2026-", "2025-"));
    assert_eq!(project.apply(), []);
}
