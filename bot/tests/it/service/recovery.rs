//! Lost webhooks, crashes and restarts.

use std::time::Duration;

use carina_testkit::github::{Delivery, MergeStyle};
use carina_testkit::process::{Ran, wait_until};
use carina_testkit::text::assert_says;
use serde_json::json;

use super::world::{LOCK_KEY, World, get, plan_comment, plan_conclusion};

const NO_CATCHING_UP: (&str, &str) = ("CARINA_CATCH_UP_INTERVAL", "off");

#[test]
fn an_acknowledged_webhook_survives_a_crash() {
    let world = World::new();
    let node = world.serve_with(&[NO_CATCHING_UP, ("CARINA_PLAN_WORKERS", "1")]);
    let gate = world.github.pause("GET", "/pulls/1");
    let (running, waiting) = (world.propose("running"), world.propose("waiting"));
    node.send(&world);
    gate.wait_until_reached();
    drop(node);
    drop(gate);

    let _node = world.serve_with(&[NO_CATCHING_UP]);
    assert_says(&plan_comment(&running), &["LogGroup running"]);
    assert_says(&plan_comment(&waiting), &["LogGroup waiting"]);
}

#[test]
fn what_happened_while_the_service_was_down_is_done_at_start() {
    let world = World::new();
    let node = world.serve();
    let merged = world.propose("merged");
    node.deliver(&world);
    drop(node);
    merged.merge("writer", MergeStyle::Rebase);
    let opened = world.propose("opened");

    let _node = world.serve();
    world.assert_applied(&["merged"]);
    assert_says(&plan_comment(&opened), &["1 to add", "LogGroup opened"]);
}

#[test]
fn lost_webhooks_are_made_up_for_and_then_nothing_is_written() {
    let world = World::new();
    let node = world.serve_with(&[("CARINA_CATCH_UP_INTERVAL", "2s")]);
    let pull = world.propose("audit");
    wait_until(|| plan_conclusion(&pull).is_some());
    node.wait_until_idle();
    pull.merge("writer", MergeStyle::Commit);
    let open = world.propose("open");
    wait_until(|| !world.log_groups().is_empty() && plan_conclusion(&open).is_some());
    let two_more_rounds = || {
        let so_far = node.finished("catch-up");
        wait_until(|| node.finished("catch-up") >= so_far + 2);
        node.wait_until_idle();
    };
    two_more_rounds();
    two_more_rounds();
    world.assert_applied(&["audit"]);

    world.github.take_requests();
    two_more_rounds();
    let requests = world.github.take_requests();
    assert!(requests.iter().all(|one| one.method == "GET" && !one.path.contains("/pulls/")), "{requests:#?}");
}

#[test]
fn merges_from_before_the_installation_are_left_alone() {
    let world = World::new();
    let old = world.propose("old");
    old.merge("writer", MergeStyle::Commit);
    let _node = world.serve();
    assert_eq!(world.creates(), 0);
    assert!(old.bot_comments().is_empty());
}

#[test]
fn a_new_installation_gets_its_plans_at_once() {
    let world = World::new();
    let node = world.serve();
    let pull = world.propose("audit");
    let payload = json!({ "action": "added" });
    Delivery { id: "1".to_owned(), event: "installation_repositories".to_owned(), payload }.send(&node.address);
    wait_until(|| plan_conclusion(&pull).is_some());
}

#[test]
fn a_stopped_apply_unlocks_and_the_next_start_finishes_it() {
    let world = World::new();
    let mut node = world.serve_with(&[("CARINA_SHUTDOWN_GRACE", "2s")]);
    let pull = world.propose("audit");
    node.deliver(&world);
    world.make_operations_take(Duration::from_secs(20));
    pull.merge("writer", MergeStyle::Commit);
    node.send(&world);
    wait_until(|| world.creates() == 1);

    node.terminate();
    wait_until(|| get(&node.address, "/readyz").0 == 503);
    assert_eq!(node.exit_code(), Some(0));
    assert_eq!(world.bucket.get(LOCK_KEY), None);
    assert_says(&node.log(), &["interrupted, and put back in the queue"]);

    let _node = world.serve_with(&[NO_CATCHING_UP]);
    world.assert_applied(&["audit"]);
    assert_says(&pull.bot_comments()[1].body, &["1 created"]);
}

#[test]
fn an_apply_is_resumed_after_its_node_and_disk_are_lost() {
    let world = World::new();
    let node = world.serve();
    let pull = world.propose("audit");
    node.deliver(&world);
    world.make_operations_take(Duration::from_secs(4));
    pull.merge("writer", MergeStyle::Commit);
    node.send(&world);
    wait_until(|| world.creates() == 1);
    drop(node);
    std::fs::remove_dir_all(world.path("data")).unwrap();
    world.let_lock_expire(LOCK_KEY);

    let _node = world.serve();
    world.assert_applied(&["audit"]);
    assert_eq!(pull.bot_comments().len(), 2);
}

#[test]
fn the_git_cache_is_bounded_and_survives_a_killed_git() {
    let world = World::new();
    drop(world.serve());
    let cache = world.path("data/git/acme+infra.git");
    for reference in std::fs::read_dir(cache.join("refs/fetched")).unwrap().collect::<Vec<_>>() {
        std::fs::write(reference.unwrap().path().with_extension("lock"), "").unwrap();
    }
    world.repo.push("main", "writer", &carina_testkit::github::Edits::new().write("README", ""));
    let node = world.serve();
    assert!(!node.log().contains("trying again"));
    drop(node);

    let _node = world.serve_with(&[NO_CATCHING_UP, ("CARINA_GIT_CACHE_MB", "0")]);
    wait_until(|| !cache.exists());
}

#[test]
fn two_nodes_cannot_share_a_data_folder() {
    let world = World::new();
    let _node = world.serve();
    Ran::of(&mut world.configured("serve")).exits(1).says(&["another carina-bot is using data"]);
}

#[test]
fn a_queue_file_of_version_1_is_taken_up() {
    let world = World::new();
    let pull = world.propose("audit");
    std::fs::create_dir(world.path("data")).unwrap();
    let queue = rusqlite::Connection::open(world.path("data/queue.sqlite")).unwrap();
    queue.execute_batch(include_str!("../../fixtures/queue-v1.sql")).unwrap();
    drop(world.serve_with(&[NO_CATCHING_UP]));
    assert_says(&plan_comment(&pull), &["1 to add"]);

    queue.execute_batch("PRAGMA user_version = 2").unwrap();
    Ran::of(&mut world.configured("serve")).exits(1).says(&["format version 2; upgrade carina-bot"]);
}
