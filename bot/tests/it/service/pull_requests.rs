//! The whole path, from a signed webhook to resources and state.

use carina_testkit::github::{APP_ID, Effect, MergeStyle, WEBHOOK_SECRET};
use carina_testkit::text::assert_says;

use super::world::{World, log_group, plan_comment, plan_conclusion};

#[test]
fn a_pull_request_gets_its_plan_and_its_merge_applies_it() {
    let world = World::new();
    let node = world.serve();
    let pull = world.propose("audit");
    node.deliver(&world);
    assert_says(&plan_comment(&pull), &["1 to add", "+ awscc.logs.LogGroup audit", "Merging applies this plan"]);

    pull.push(&log_group("app", "billing"));
    node.deliver(&world);
    assert_says(&plan_comment(&pull), &["2 to add"]);
    assert_eq!(plan_conclusion(&pull).as_deref(), Some("success"));
    assert_eq!(world.creates(), 0);

    pull.merge("writer", MergeStyle::Squash);
    node.deliver(&world);
    world.assert_applied(&["audit", "billing"]);
    assert_eq!(world.creates(), 2);
    assert_says(&pull.bot_comments()[1].body, &["2 created"]);
}

#[test]
fn a_command_applies_an_approved_pull_request() {
    let world = World::new();
    let node = world.serve();
    let pull = world.propose("audit");
    node.deliver(&world);
    pull.approve("reviewer");
    pull.comment("passer-by", "/carina apply");
    node.deliver(&world);
    assert_eq!(world.creates(), 0);
    pull.comment("writer", "/carina apply");
    node.deliver(&world);
    assert_eq!(world.log_groups(), ["audit"]);
}

#[test]
fn githubs_troubles_leave_one_comment() {
    let world = World::new();
    let node = world.serve();
    world.github.expire_tokens();
    world.github.inject("GET", "/pulls/1", 1, Effect::PrimaryRateLimit);
    world.github.inject("POST", "/check-runs", 1, Effect::SecondaryRateLimit);
    world.github.inject("GET", "/comments", 2, Effect::Status(500));
    world.github.inject("POST", "/comments", 1, Effect::LoseResponse);
    let pull = world.propose("audit");
    node.deliver(&world);
    assert_says(&plan_comment(&pull), &["1 to add"]);
    let requests = world.github.take_requests();
    assert_eq!(requests.iter().filter(|one| one.method == "POST" && one.path.ends_with("/comments")).count(), 1);
    assert!(!node.log().contains("trying again"), "the client should have coped by itself");
}

#[test]
fn our_comment_is_found_on_a_later_page() {
    let world = World::new();
    let node = world.serve();
    let pull = world.propose("audit");
    for _ in 0..120 {
        pull.comment("passer-by", "Nice.");
    }
    node.deliver(&world);
    pull.push(&log_group("app", "billing"));
    node.deliver(&world);
    assert_says(&plan_comment(&pull), &["2 to add"]);
}

#[test]
fn the_log_names_the_delivery_and_no_secret_is_kept_anywhere() {
    let world = World::new();
    let node = world.serve();
    world.github.inject("GET", "/info/refs", 1, Effect::Status(500));
    world.propose("audit");
    let delivery = world.github.take_events().remove(0);
    assert_eq!(delivery.send(&node.address), 202);
    node.wait_until_idle();
    let done = node.entries().into_iter().rfind(|entry| entry["message"] == "done").unwrap();
    assert_eq!((&done["span"]["delivery"], &done["span"]["pull"]), (&delivery.id.into(), &1.into()));

    let config = std::fs::read_to_string(world.path("data/git/acme+infra.git/config")).unwrap();
    // The second is how git's Basic credentials begin, and the third how a JWT does.
    for secret in [&format!("ghs_{APP_ID}"), "eC1hY2Nlc3MtdG9rZW4", "eyJ0eXAi", WEBHOOK_SECRET] {
        assert!(!node.log().contains(secret) && !config.contains(secret), "{secret}");
    }
}
