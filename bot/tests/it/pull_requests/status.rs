//! `status` and `/carina status`.

use carina_testkit::github::{Edits, MergeStyle};
use serde_json::{Value as Json, json};

use super::stored_formats::files_below;
use super::world::*;

fn look_for_drift(world: &World) {
    let Bot { runtime, workflow, forge, .. } = &world.bot;
    runtime.block_on(workflow.report_drift(forge, forge, "main")).unwrap();
}

/// Gives the exit code, and the stacks by their paths.
fn status(world: &World) -> (Option<i32>, Json) {
    let checkout = world.checkout();
    let origin = ["config", "remote.origin.url", "git@github.test:Acme/Infra.git"];
    assert!(std::process::Command::new("git").args(origin).current_dir(checkout.path()).status().unwrap().success());
    let output = world.run(checkout.path(), "status --json");
    let printed: Json = serde_json::from_slice(&output.stdout).unwrap();
    let by_path =
        printed["stacks"].as_array().unwrap().iter().map(|one| (one["path"].as_str().unwrap().to_owned(), one.clone()));
    (output.status.code(), Json::Object(by_path.collect()))
}

fn status_of(world: &World, path: &str) -> Json {
    status(world).1[path].take()
}

#[test]
fn each_status_comes_with_the_command_that_ends_it() {
    let names = ["fine", "failing", "waits", "holds", "drifts"];
    let bodies = names.map(|name| parameter(name, "1") + &log_group(&format!("{name}_log")));
    let world = World::with(&Vec::from_iter(names.into_iter().zip(bodies.iter().map(String::as_str))));
    let first = world.repo.tip("main");

    let failing = world.open(&added("failing", "taken"));
    let taken = json!({ "Name": "taken", "Type": "String", "Value": "theirs" });
    world.sandbox().plant("eu-west-1", PARAMETER, taken).unwrap();
    world.merge(&failing);
    let waits = world.open(&stack("waits", &parameter("waits", "1")));
    world.merge(&waits);
    let holds = world.open(&added("holds", "early"));
    holds.approve("reviewer");
    world.ask(&holds, "writer", "/carina apply");
    world.drift("drifts", "by hand");
    look_for_drift(&world);

    let (code, stacks) = status(&world);
    assert_eq!(code, Some(0));
    let brief = |path: &str| {
        json!([stacks[path]["status"], stacks[path]["pull_requests"], stacks[path]["reasons"][0]["command"]])
    };
    assert_eq!(brief("fine"), json!(["current", [], null]));
    assert_eq!(brief("failing"), json!(["failed", [2], "/carina apply failing"]));
    assert_eq!(brief("waits"), json!(["waiting", [3], "/carina apply waits --allow-destroy"]));
    assert_eq!(brief("holds"), json!(["held", [4], "/carina unlock holds"]));
    assert_eq!(brief("drifts"), json!(["drifted", [], "/carina apply"]));
    assert_eq!(
        [&stacks["failing"]["commit"], &stacks["fine"]["state"]],
        [&json!(first), &json!("s3://state/fine.json")]
    );

    assert_says(&world.ask(&failing, "triager", "/carina status"), &["need write access"]);
    let answer = world.ask(&failing, "writer", "/carina status").replace(&first, "COMMIT");
    insta::assert_snapshot!("status", answer.split_once('\n').unwrap().1);
    assert_says(&world.ask(&holds, "writer", "/carina status fine"), &["status: 1 current\n"]);
    let text = String::from_utf8(world.run(&world.checkout().path().join("fine"), "status").stdout).unwrap();
    assert_says(
        &text,
        &[&format!("waits    waiting        {}\n    The merge of #3 waits.\n    It destroys", &first[..7])],
    );

    world.sandbox().vanish(PARAMETER, "taken").unwrap();
    for (path, thread) in [("failing", 2), ("waits", 3), ("holds", 4), ("drifts", world.repo.issues()[0].number)] {
        world.repo.comment(thread, "writer", stacks[path]["reasons"][0]["command"].as_str().unwrap());
        world.deliver();
        assert_eq!(status_of(&world, path)["status"], "current", "{path}");
    }
}

#[test]
fn a_stack_shows_though_only_the_records_or_only_the_files_have_it() {
    let local = format!("provider awscc {{ region = 'eu-west-1' }}\n{}", parameter("l", "1"));
    let world = World::unapplied(&stack("untouched", "").write("local/main.crn", &local));
    world.merge(&world.open(&stack("old", &parameter("old", "1"))));
    world.merge(&world.open(&Edits::new().remove("old/main.crn")));
    let early = world.open(&stack("new", &parameter("new", "1")));
    early.approve("reviewer");
    world.ask(&early, "writer", "/carina apply");
    world.open(&stack("only_planned", ""));

    let stacks = status(&world).1;
    let found = Vec::from_iter(stacks.as_object().unwrap().values().map(|one| json!([one["path"], one["status"]])));
    let expected =
        json!([["local", "never_applied"], ["new", "held"], ["old", "waiting"], ["untouched", "never_applied"]]);
    assert_eq!(json!(found), expected);
    assert_says(&world.ask(&early, "writer", "/carina status"), &["1 waiting, 1 held, 2 never applied"]);
}

#[test]
fn what_is_queued_is_being_applied_and_a_direct_push_waits() {
    let world = one_stack();
    let push = world.repo.push("main", "writer", &set_a("2"));
    world.deliver();
    let waiting = status_of(&world, "app");
    assert_eq!([&waiting["status"], &waiting["reasons"][0]["command"]], [&json!("waiting"), &Json::Null]);
    assert_says(
        &waiting.to_string(),
        &[&format!("The direct push of {} waits. No plan of it was reviewed.", &push[..7])],
    );

    let pull = world.open(&set_a("3"));
    pull.merge("maintainer", MergeStyle::Squash);
    let event = world.events().remove(0);
    let job = carina_bot::workflow::Job::new(&event, &world.bot.forge);
    job.shutdown.cancel();
    assert!(world.bot.run(&job).is_err());
    assert_eq!(status_of(&world, "app")["status"], "applying");
    world.catch_up();
    assert_eq!(status_of(&world, "app")["status"], "current");
}

#[test]
fn drift_shows_until_a_look_or_an_apply_finds_it_gone() {
    let world = one_stack();
    world.drift("a", "by hand");
    look_for_drift(&world);
    world.drift("a", "1");
    assert_eq!(status_of(&world, "app")["status"], "drifted");
    look_for_drift(&world);
    assert_eq!(status_of(&world, "app")["status"], "current");

    world.drift("a", "by hand");
    look_for_drift(&world);
    world.merge(&world.open(&set_a("2")));
    assert_eq!(status_of(&world, "app")["status"], "current");
}

#[test]
fn what_cannot_be_read_counts_as_failed_and_fails_the_command() {
    let world = World::with(&[("app", &parameter("a", "1")), ("other", &parameter("b", "1"))]);
    world.repo.push("main", "writer", &set_a("2").write("broken/main.crn", "backend s3 {\n"));
    world.deliver();
    let pending = files_below(&world.in_bucket("carina-bot/runs")).remove(0);
    std::fs::write(pending, "{").unwrap();
    let (code, stacks) = status(&world);
    assert_eq!(code, Some(1));
    assert_eq!(["app", "broken", "other"].map(|path| &stacks[path]["status"]), ["failed", "failed", "current"]);
    assert_says(&stacks["app"].to_string(), &["is not a record that this version"]);

    let outside = world.run(tempfile::tempdir().unwrap().path(), "status");
    assert_says(&String::from_utf8_lossy(&outside.stderr), &["runs inside the git repository"]);
}

#[test]
fn a_suggested_command_reaches_only_its_own_stack() {
    let files = |body: &dyn Fn(&str) -> String| {
        let dirs = [("", "root"), ("prod/", "prod"), ("a b/", "spaced"), ("-x@y/", "odd")];
        dirs.iter()
            .fold(Edits::new(), |edits, (dir, key)| edits.write(&format!("{dir}main.crn"), &source(key, &body(key))))
    };
    let world = World::applied(&files(&log_group));
    let pull = world.open(&files(&|_| String::new()));
    world.merge(&pull);
    let stacks = status(&world).1;
    let reason = |path: &str| &stacks[path]["reasons"][0];
    assert_eq!(reason("a b")["command"], Json::Null);
    assert_says(reason("a b")["next"].as_str().unwrap(), &["goes for every stack"]);
    for path in [".", "-x@y"] {
        world.ask(&pull, "writer", reason(path)["command"].as_str().unwrap());
        let now = status(&world).1;
        assert_eq!([&now[path]["status"], &now["prod"]["status"]], ["current", "waiting"], "{path}");
    }
}

#[test]
fn the_advice_still_works_after_an_unlock_or_a_move() {
    let world = one_stack();
    let holder = world.open(&added("app", "early"));
    holder.approve("reviewer");
    world.ask(&holder, "writer", "/carina apply");
    let merged = world.open(&set_a("2"));
    world.merge(&merged);
    assert_eq!(status_of(&world, "app")["reasons"][0]["next"], "It is applied with the holder's merge.");
    world.ask(&holder, "writer", "/carina unlock app");
    let reason = status_of(&world, "app")["reasons"][0].take();
    assert_says(reason["why"].as_str().unwrap(), &["no longer does"]);
    assert_eq!(reason["command"], "/carina apply app");

    let world = one_stack();
    let failing = world.open(&added("app", "taken"));
    world.sandbox().plant("eu-west-1", PARAMETER, json!({ "Name": "taken", "Type": "String", "Value": "x" })).unwrap();
    world.merge(&failing);
    let moved = Edits::new().remove("app/main.crn").remove("app/taken.crn");
    world.merge(
        &world.open(&moved.write("z/main.crn", &source("app", &(parameter("a", "1") + &parameter("taken", "1"))))),
    );
    assert_eq!(status_of(&world, "z")["reasons"][0]["command"], "/carina apply app");
}

#[test]
fn an_apply_that_has_failed_before_its_merge_counts_as_failed() {
    let world = one_stack();
    let pull = world.open(&added("app", "taken"));
    pull.approve("reviewer");
    world.sandbox().plant("eu-west-1", PARAMETER, json!({ "Name": "taken", "Type": "String", "Value": "x" })).unwrap();
    world.ask(&pull, "writer", "/carina apply");
    let failed = status_of(&world, "app");
    assert_eq!([&failed["status"], &failed["reasons"][0]["command"]], ["failed", "/carina apply app"]);
    assert_says(&failed.to_string(), &["has failed to apply before its merge", "already exists"]);
    world.sandbox().vanish(PARAMETER, "taken").unwrap();
    world.ask(&pull, "writer", "/carina apply app");
    assert_eq!(status_of(&world, "app")["status"], "held");
}

#[test]
fn the_removal_of_a_buckets_last_stack_shows_until_it_is_done() {
    let alone = source("alone", &log_group("kept")).replace("'state'", "'second'");
    let world = World::applied(&stack("app", "").write("alone/main.crn", &alone));
    let pull = world.open(&Edits::new().remove("alone/main.crn"));
    world.merge(&pull);
    world.merge(&world.open(&added("app", "later")));
    assert_says(&world.ask(&pull, "writer", "/carina status"), &["1 waiting, 1 current"]);
    let note = world.in_bucket("carina-bot/branches/acme/infra/removals.json");
    assert!(note.exists());
    assert_eq!(status_of(&world, "alone")["reasons"][0]["command"], "/carina apply alone --allow-destroy");
    world.ask(&pull, "writer", "/carina apply alone --allow-destroy");
    assert_eq!(status_of(&world, "alone"), Json::Null);
    assert!(!note.exists());
}

#[test]
fn a_directory_may_be_named_in_any_way() {
    let world = one_stack();
    let checkout = world.checkout();
    let printed = world.run(&checkout.path().join("app"), "status ..").stdout;
    assert_says(&String::from_utf8_lossy(&printed), &["app    current"]);
}

#[test]
fn a_look_for_drift_writes_no_record_under_plan_only() {
    let world = one_stack();
    world.configure("plan_only = true");
    world.drift("a", "by hand");
    let before = files_below(&world.in_bucket("carina-bot"));
    look_for_drift(&world);
    assert_eq!(world.repo.issues().len(), 1);
    assert_eq!(files_below(&world.in_bucket("carina-bot")), before);
}

#[test]
fn an_export_that_does_not_change_still_marks_its_copies_as_passwords() {
    let world = World::with(&[("app", "exports { db_password = 'hunter2hunter2' }\n")]);
    world.merge(&world.open(&Edits::new().write("app/copy.crn", &parameter("copy", "is hunter2hunter2"))));
    let history = world.run(world.checkout().path(), "history --limit 1").stdout;
    assert_says(&String::from_utf8_lossy(&history), &["is (secret)"]);
}

#[test]
fn drift_shows_though_issues_are_disabled() {
    let world = one_stack();
    world.repo.disable_issues();
    world.drift("a", "by hand");
    look_for_drift(&world);
    let stack = status_of(&world, "app");
    assert_eq!([&stack["status"], &stack["reasons"][0]["command"]], [&json!("drifted"), &Json::Null]);
}
