//! State and its lock, in MiniStack's S3.

use carina_sandbox::Conditions;
use carina_testkit::aws::{MiniStack, Rule, Trouble};
use serde_json::{Value as Json, json};

use super::project::{LOCK_KEY, LOG_GROUP, Project, Ran, STATE_KEY, log_group};

fn project() -> Project {
    let project = Project::over_http(MiniStack::new_bucket);
    project.write(&log_group("audit"));
    project
}

fn carinas_lock(expires: &str) -> String {
    json!({ "id": "0c5e", "operation": "apply", "who": "ci@runner", "created": "2026-01-05T08:30:00.000000001Z", "expires": expires })
        .to_string()
}

#[test]
fn of_32_racing_applies_one_holds_the_lock_at_a_time() {
    let project = project();
    project.write("let counter = awscc.ssm.Parameter { name = 'counter'  type = string  value = env('RACER') }");
    project.set_conditions(Conditions { operation_ms: 20, ..Conditions::default() });
    let start = |racer: usize| {
        project.command("apply --auto-approve --lock-timeout 10min").env("RACER", racer.to_string()).spawn().unwrap()
    };
    let racers: Vec<_> = (0..32).map(start).collect();
    let outputs: Vec<String> = racers.into_iter().map(|racer| Ran::from(racer).succeeds()).collect();

    // Had two run together, they would have started from the same value.
    let before = |output: &String| Some(output.split_once("value = ")?.1.split_once(" -> ")?.0.to_owned());
    let seen: std::collections::BTreeSet<_> = outputs.iter().map(before).collect();
    assert_eq!(seen.len(), 32, "{outputs:#?}");
    assert_eq!(project.writes().len(), 32);
    assert_eq!(project.remote().bucket.keys_but_history(), [STATE_KEY]);
}

#[test]
fn carinas_lock_excludes_us_until_it_expires() {
    let project = project();
    let bucket = &project.remote().bucket;
    bucket.put(LOCK_KEY, carinas_lock("2126-01-05T09:30:00.000000001Z"));
    for words in ["apply --auto-approve", "destroy --auto-approve", "state refresh"] {
        project.run(words).fails(&["locked by ci@runner", "force-unlock 0c5e"]);
    }
    project.run("apply --auto-approve --lock-timeout 1s").fails(&["Waiting for the lock, which is held by ci@runner"]);
    project.run("force-unlock other").fails(&["left alone"]);
    project.run("plan").succeeds();
    assert_eq!((project.writes(), bucket.keys()), (vec![], vec![LOCK_KEY.to_owned()]));

    bucket.put(LOCK_KEY, carinas_lock("2026-01-05T09:30:00Z"));
    project.apply();
    assert_eq!(bucket.keys_but_history(), [STATE_KEY]);
}

#[test]
fn our_lock_has_the_fields_that_carina_needs_and_every_write_is_conditional() {
    let project = project();
    project.apply();
    let mut puts = project.remote().proxy.take_requests();
    puts.retain(|request| request.method == "PUT");
    for put in &puts {
        assert!(put.headers.contains_key("if-match") || put.headers.contains_key("if-none-match"), "{}", put.path);
    }
    let lock: Json =
        serde_json::from_slice(&puts.iter().find(|put| put.path.ends_with(LOCK_KEY)).unwrap().body).unwrap();
    assert_eq!(lock.as_object().unwrap().len(), 5);
    assert_eq!(lock["operation"], "apply");
    assert!(lock["id"].is_string() && lock["who"].as_str().unwrap().contains('@'));
    let time = |field: &str| lock[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("expires") > time("created"));
}

#[test]
fn without_the_lock_it_warns_and_goes_ahead() {
    let project = project();
    project.remote().bucket.put(LOCK_KEY, carinas_lock("2126-01-05T09:30:00Z"));
    project.run("apply --auto-approve --lock=false").ends(0, &["the state is not locked"]);
    assert_eq!(project.existing(LOG_GROUP).len(), 1);
}

#[test]
fn the_lock_is_released_when_planning_fails() {
    let project = project();
    project.run("apply --auto-approve --replace nothing").fails(&["there is no nothing to replace"]);
    assert!(project.remote().bucket.keys().is_empty());
}

#[test]
fn lost_responses_and_lost_races_are_ridden_out() {
    let project = project();
    project.remote().proxy.set_rules([
        Rule::on("PUT", LOCK_KEY, Trouble::LoseResponse).times(1),
        Rule::on("PUT", STATE_KEY, Trouble::Refuse(409, "ConditionalRequestConflict")).times(1),
        Rule::on("PUT", STATE_KEY, Trouble::LoseResponse).times(2),
    ]);
    assert_eq!(project.apply().len(), 1);
    assert_eq!(project.remote().bucket.keys_but_history(), [STATE_KEY]);
}

#[test]
fn a_denied_read_a_damaged_state_and_a_careless_store_are_never_taken_for_no_state() {
    let project = project();
    let remote = project.remote();
    remote.proxy.set_rules([Rule::on("GET", STATE_KEY, Trouble::Refuse(403, "AccessDenied"))]);
    project.run("apply --auto-approve").fails(&["denied", "s3:ListBucket"]);
    remote.proxy.set_rules([Rule::on("PUT", "", Trouble::IgnoreConditions)]);
    project.run("apply --auto-approve").fails(&["this store ignores If-None-Match"]);
    remote.proxy.set_rules([]);
    for damaged in ["", "{\"version\": 10, \"serial\": 3, \"reso"] {
        remote.bucket.put(STATE_KEY, damaged);
        project.run("apply --auto-approve").fails(&["the state is damaged"]);
        assert_eq!(remote.bucket.get(STATE_KEY).unwrap(), damaged);
    }
    assert_eq!(project.writes(), []);
}

#[test]
fn a_state_that_cannot_be_saved_is_kept_locally_with_the_command_that_saves_it() {
    let project = project();
    project.remote().proxy.set_rules([Rule::on("PUT", STATE_KEY, Trouble::Refuse(403, "AccessDenied")).after(1)]);
    let error = project.run("apply --auto-approve").fails(&[]).stderr;
    project.remote().proxy.set_rules([]);
    let command = error.split('`').find_map(|part| part.strip_prefix("carina-bot ")).unwrap();
    assert_eq!(project.run(command).succeeds(), "Saved 1 resource.\n");
    assert_eq!(project.state()["resources"][0]["identifier"], "audit");
    // The journal may still have the create open, and sending it again under its token makes nothing.
    project.apply();
    assert_eq!(project.existing("AWS::Logs::LogGroup").len(), 1);
}

#[test]
fn a_missing_bucket_is_made_by_an_approved_apply_and_by_nothing_else() {
    let project = Project::over_http(MiniStack::missing_bucket);
    let bucket = &project.remote().bucket;
    project.write(&log_group("audit")).run("plan").ends(0, &["the apply will create it"]);
    project.run("apply").succeeds();
    assert!(!bucket.exists());
    project.apply();
    assert!(bucket.setting("versioning").contains("Enabled"));
    assert_eq!(std::fs::read_to_string(project.path("app/main.crn")).unwrap(), log_group("audit"));
}
