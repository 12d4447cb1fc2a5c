//! Files that were written by Carina, or by a release of ours, must go on opening.

use std::collections::BTreeSet;

use carina_bot::stored::Storable;
use carina_core::plan::Plan;
use carina_core::state::{LockInfo, ResourceState};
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
/// Put together from parts: no one resource would have all of this at once.
const STATE_10_EVERY_FIELD: &str = include_str!("../../fixtures/stack/state-v10-every-field.json");

// Each of these two is a stack and its sandbox, as the binary left them. The directory and the dates were exchanged,
// and the sandbox's logs emptied.

/// Its saved plan takes back a deposed function, replaces what is retained, and meets three kinds of drift.
const SAVED: &str = "tests/fixtures/stack/saved-0.2.0";
/// Its apply was killed with one create finished, one running, and one upload unanswered.
const INTERRUPTED: &str = "tests/fixtures/stack/interrupted-0.2.0";

fn json_in(project: &Project, file: &str) -> Json {
    serde_json::from_slice(&std::fs::read(project.path(file)).unwrap()).unwrap()
}

fn row(project: &Project, name: &str) -> Json {
    project.state()["resources"].as_array().unwrap().iter().find(|row| row["identity"] == name).unwrap().clone()
}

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

/// A field that was renamed could otherwise be read as absent, with no error.
#[test]
fn a_state_of_version_10_loses_nothing_when_it_is_written_again() {
    let written = [SAVED, INTERRUPTED].map(|folder| Project::copy_of(folder).state());
    for stored in written.into_iter().chain([serde_json::from_str(STATE_10_EVERY_FIELD).unwrap()]) {
        let project = Project::new();
        project.write("").write_file("app/kept.json", &stored.to_string()).run("state push kept.json").succeeds();
        assert_ne!(project.state()["write_id"], stored["write_id"]);
        assert_eq!(project.state()["resources"], stored["resources"]);
    }
}

#[test]
fn the_list_of_what_is_retained_names_the_provider_of_an_object() {
    let project = Project::copy_of(SAVED);
    let mut state = project.state();
    // As Carina saves it.
    for row in state["resources"].as_array_mut().unwrap() {
        row["directives"].as_object_mut().unwrap().remove("retain");
    }
    project.set_state(&state.to_string()).write("let edge = provider awscc { region = aws.Region.eu_west_1 }");
    project.run("destroy --auto-approve --force").succeeds();
    let left = project.cloud.resources().unwrap().into_iter().map(|left| (left.identifier, left.place.region));
    assert_eq!(
        json!(Vec::from_iter(left.collect::<BTreeSet<_>>())),
        json!([["archive-1", "us-east-1"], ["audit", "eu-west-1"]])
    );
}

/// Records hold a plan in the same form.
#[test]
fn a_saved_plan_loses_nothing_when_it_is_written_again() {
    let stored = json_in(&Project::copy_of(SAVED), "app/saved.json")["plan"].take();
    assert_eq!(json!(Plan::from_stored(serde_json::from_value(stored.clone()).unwrap()).to_stored()), stored);
}

#[test]
fn a_saved_plan_takes_back_and_retains_while_its_data_files_are_the_same() {
    let project = Project::copy_of(SAVED);
    let mut saved = json_in(&project, "app/saved.json");
    saved["dir"] = json!(project.path("app"));
    project.write_file("app/saved.json", &saved.to_string());
    project.write_file("app/worker.txt", "other").run("apply saved.json").fails(&["`template_file` reads has changed"]);

    let deposed = row(&project, "reverted")["deposed"][0].take();
    project.write_file("app/worker.txt", "pass").run("apply saved.json").succeeds();
    let mut done = steps(&project.writes());
    done.sort();
    assert_eq!(
        done,
        ["Create LogGroup", "Create VPC", "Delete Function", "Delete VPC", "Update Function", "Update LogGroup"]
    );
    let taken_back = row(&project, "reverted");
    assert_eq!((&taken_back["identifier"], &taken_back["creation"]), (&deposed["identifier"], &deposed["creation"]));
    assert_eq!(project.changes(), [""; 0]);
}

/// The upload is known for our own by the token in its metadata, and is unchanged by the digest there.
#[test]
fn an_interrupted_apply_is_finished_and_nothing_is_made_twice() {
    let project = Project::copy_of(INTERRUPTED);
    let segment = json_in(&project, "sandbox/s3/states/app.json.journal/0000000005-0000000001.json");
    let finished = &segment["entries"][2]["row"]["row"];
    assert_eq!(json!(serde_json::from_value::<ResourceState>(finished.clone()).unwrap()), *finished);

    assert_eq!(project.apply(), []);
    for field in ["directives", "last_write", "creation"] {
        assert_eq!(row(&project, "finished")[field], finished[field]);
    }
    assert_eq!(row(&project, "unanswered")["creation"], "9f5179fdc2c6ae03");
    // The sandbox had accepted it under `fold_case`.
    assert_eq!(row(&project, "running")["identifier"], "main");
}

#[test]
fn a_sandbox_keeps_its_objects_and_what_direct_calls_have_set() {
    let project = Project::copy_of(INTERRUPTED);
    assert_eq!(project.changes(), ["create running", "create unanswered"]);
    assert_eq!(project.cloud.objects().get("site", "code").unwrap().unwrap().body, b"second");
    assert_eq!(project.cloud.objects().code_of("worker").unwrap().unwrap(), b"second");

    // Only in a bucket that has had an upload is code known to be absent.
    let lost =
        "let lost = awscc.lambda.Function { role = worker.role  code = { s3_bucket = 'site'  s3_key = 'lost' } }";
    project.write_file("app/lost.crn", lost).run("apply --auto-approve").fails(&["NoSuchKey"]);
    // A certificate whose request cannot be read passes for one that is issued.
    project.run("state refresh").succeeds();
    assert_eq!(row(&project, "certificate")["attributes"]["status"], "PENDING_VALIDATION");
}
