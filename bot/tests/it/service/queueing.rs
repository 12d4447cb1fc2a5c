//! The order in which one node does its work.

use std::time::Duration;

use carina_testkit::github::{Edits, Effect, MergeStyle};
use carina_testkit::process::wait_until;
use carina_testkit::text::assert_says;

use super::world::{LOCK_KEY, World, log_group, plan_comment, plan_conclusion};

const ONE_WORKER: (&str, &str) = ("CARINA_PLAN_WORKERS", "1");

#[test]
fn pushes_that_wait_together_are_planned_once() {
    let world = World::new();
    let node = world.serve_with(&[ONE_WORKER]);
    let gate = world.github.pause("GET", "/pulls/1");
    world.propose("first");
    node.send(&world);
    gate.wait_until_reached();
    let pull = world.propose("a");
    for name in ["b", "c", "d"] {
        pull.push(&log_group("app", name));
    }
    node.send(&world);
    drop(gate);
    node.wait_until_idle();
    assert_says(&plan_comment(&pull), &["4 to add"]);
    assert_eq!(node.finished("plan"), 2);
}

#[test]
fn a_push_during_a_plan_wins() {
    let world = World::new();
    let node = world.serve();
    let gate = world.github.pause("GET", "/permission");
    let pull = world.propose("a");
    node.send(&world);
    gate.wait_until_reached();
    pull.push(&log_group("app", "b"));
    node.send(&world);
    drop(gate);
    node.wait_until_idle();
    assert_says(&plan_comment(&pull), &["2 to add"]);
    assert_eq!(pull.bot_comments()[0].history, Vec::<String>::new());
}

#[test]
fn a_busy_repository_does_not_keep_another_waiting() {
    let world = World::new();
    let quiet = world.github.create_repo("acme/quiet", &Edits::new().write("README", ""));
    let node = world.serve_with(&[ONE_WORKER, ("CARINA_CATCH_UP_INTERVAL", "off")]);
    let gate = world.github.pause("GET", "/pulls/1");
    for name in ["a", "b", "c", "d"] {
        world.propose(name);
    }
    quiet.open("writer", &Edits::new().write("README", "More."));
    node.send(&world);
    gate.wait_until_reached();
    drop(gate);
    node.wait_until_idle();
    let done = node.entries().into_iter().filter(|entry| entry["message"] == "done");
    let order: Vec<_> = done.map(|entry| entry["span"]["repo"].clone()).collect();
    assert_eq!(order, ["acme/infra", "acme/quiet", "acme/infra", "acme/infra", "acme/infra"]);
}

#[test]
fn a_long_apply_blocks_no_plan() {
    let world = World::new();
    let node = world.serve_with(&[ONE_WORKER, ("CARINA_APPLY_WORKERS", "1")]);
    let slow = world.propose("slow");
    node.deliver(&world);
    world.make_operations_take(Duration::from_hours(1));
    slow.merge("writer", MergeStyle::Commit);
    node.send(&world);
    wait_until(|| world.creates() == 1);

    let next = world.propose("next");
    node.send(&world);
    wait_until(|| plan_conclusion(&next).is_some());
    assert_says(&plan_comment(&next), &["+ awscc.logs.LogGroup next"]);
    assert!(world.bucket.get(LOCK_KEY).is_some());
}

#[test]
fn a_job_that_keeps_failing_is_set_aside() {
    let world = World::new();
    let node = world.serve();
    world.github.inject("GET", "/pulls/1", usize::MAX, Effect::Status(404));
    world.propose("doomed");
    let sound = world.propose("sound");
    node.deliver(&world);
    assert_eq!(node.count("given_up"), 1);
    assert_says(&node.log(), &["given up: GitHub did not find GET /repos/acme/infra/pulls/1"]);
    assert_eq!(plan_conclusion(&sound).as_deref(), Some("success"));
    wait_until(|| node.metrics().contains("carina_given_up_jobs 1"));
}

#[test]
fn the_service_reuses_its_reads_for_a_second_push() {
    let world = World::new();
    let node = world.serve();
    let merged = world.propose("kept");
    node.deliver(&world);
    merged.merge("writer", MergeStyle::Commit);
    let pull = world.propose("a");
    node.deliver(&world);
    pull.push(&log_group("app", "b"));
    node.deliver(&world);
    world.cloud.sandbox.take_calls().unwrap();
    pull.push(&log_group("app", "c"));
    node.deliver(&world);
    assert_says(&plan_comment(&pull), &["3 to add", "It reuses what was read from AWS"]);
    assert_eq!(world.cloud.sandbox.take_calls().unwrap().len(), 0);
}
