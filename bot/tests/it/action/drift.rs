//! A drift issue's life, one scheduled run at a time.

use carina_testkit::github::{Edits, Effect, Issue, MergeStyle};
use carina_testkit::text::assert_says;
use serde_json::json;

use crate::service::world::{LOCK_KEY, LOG_GROUP, World, log_group};

fn drifted() -> World {
    let world = World::new();
    let pull = world.propose("audit");
    world.job("pull_request").exits(0);
    pull.merge("writer", MergeStyle::Commit);
    world.job("push").exits(0);
    set_retention(&world, 90);
    world
}

fn set_retention(world: &World, days: u32) {
    world.cloud.sandbox.tamper(LOG_GROUP, "audit", |group| group["RetentionInDays"] = days.into()).unwrap();
}

#[track_caller]
fn the_issue(world: &World) -> Issue {
    let mut issues = world.repo.issues();
    issues.retain(|issue| issue.author.ends_with("[bot]"));
    assert_eq!(issues.len(), 1, "{issues:#?}");
    issues.remove(0)
}

#[test]
fn an_issue_is_opened_once_kept_current_and_closed() {
    let world = drifted();
    world.github.inject("POST", "/issues", 1, Effect::LoseResponse);
    let step = world.job("schedule").exits(0);
    assert_says(&step.summary, &["1 drifted among 1 stack", "`app` has drifted: #10001"]);
    assert_eq!(step.output(["has-changes", "update"]), ["true", "1"]);
    assert_eq!(the_issue(&world).title, "Drift in `app`");
    assert_says(&the_issue(&world).body, &["1 resource of `app` changed in AWS", "90 -> 7"]);

    world.github.take_requests();
    world.job("schedule").exits(0);
    assert!(world.github.take_requests().iter().all(|request| request.method == "GET"));

    world.repo.open_issue("passer-by", "A copy", &the_issue(&world).body);
    world.cloud.sandbox.vanish(LOG_GROUP, "audit").unwrap();
    world.job("schedule").exits(0);
    assert_says(&the_issue(&world).body, &["deleted outside Carina"]);

    let pull = world.repo.open("writer", &Edits::new().write("README", "Words."));
    pull.comment("writer", "/carina plan app");
    world.job("issue_comment").exits(0);
    pull.merge("writer", MergeStyle::Commit);
    world.job("push").exits(0);
    world.assert_applied(&["audit"]);
    world.job("schedule").exits(0);
    assert!(!the_issue(&world).open);
    assert_says(&the_issue(&world).body, &["This drift was gone"]);
    assert!(world.repo.issues()[1].open);
}

#[test]
fn an_issue_outlives_a_broken_stack_and_a_move_but_not_the_stack() {
    let world = drifted();
    world.job("schedule").exits(0);
    world.repo.push("main", "writer", &Edits::new().write("app/broken.crn", "backend s3 {"));
    assert_says(&world.job("schedule").exits(1).summary, &["`app` could not be planned"]);
    assert!(the_issue(&world).open);

    world.repo.push("main", "writer", &Edits::new().remove("app/broken.crn").rename("app", "web"));
    world.job("schedule").exits(0);
    assert_eq!((the_issue(&world).title.as_str(), the_issue(&world).open), ("Drift in `web`", true));

    world.repo.push("main", "writer", &Edits::new().remove("web").write("README", ""));
    world.job("schedule").exits(0);
    assert!(!the_issue(&world).open);
}

#[test]
fn neither_a_running_apply_nor_a_pending_change_is_drift() {
    let world = drifted();
    let lock = json!({
        "id": "1", "operation": "apply", "who": "someone", "created": "2020-01-01T00:00:00Z", "expires": "2999-01-01T00:00:00Z"
    });
    world.bucket.put(LOCK_KEY, lock.to_string());
    assert_says(&world.job("schedule").exits(0).summary, &["1 stack not looked at", "is being applied"]);

    world.bucket.delete(LOCK_KEY);
    set_retention(&world, 7);
    world.repo.push("main", "writer", &log_group("app", "pending"));
    assert_says(&world.job("schedule").exits(0).summary, &["none found"]);
    assert_eq!(world.repo.issues(), []);
}

#[test]
fn a_change_that_waits_does_not_close_it_and_a_copy_is_closed() {
    let world = drifted();
    world.job("schedule").exits(0);
    let first = the_issue(&world);
    world.repo.open_issue(&first.author, &first.title, &first.body);
    let file = "app/audit.crn";
    let edited = "let audit = awscc.logs.LogGroup { log_group_name = 'audit'  retention_in_days = 30 }\n";
    world.repo.push("main", "writer", &Edits::new().write(file, edited));
    world.job("schedule").exits(0);
    let issues = world.repo.issues();
    assert_eq!((issues[0].open, issues[1].open), (true, false));
    assert_says(&issues[0].body, &["7 -> 90", "90 -> 30"]);
    assert_says(&issues[1].body, &["a copy of #10001"]);
}
