//! Which plans reuse what was read of AWS a moment ago, and what ends that.

use carina_sandbox::Action;
use carina_testkit::github::{Edits, MergeStyle, Pull};

use super::world::*;

const REUSED: &str = "It reuses what was read from AWS up to ";

fn reusing(stacks: &[(&str, &str)]) -> World {
    let mut world = World::with(stacks);
    world.bot.workflow.set_recent_reads(Default::default());
    world
}

/// `app` has the parameter `a`, which the pull request's first plan has read.
fn planned_once() -> (World, Pull) {
    let world = reusing(&[("app", &parameter("a", "1")), ("other", &parameter("o", "1"))]);
    let pull = world.open(&added("app", "b"));
    assert_omits(&pull.plan(), &[REUSED]);
    assert_eq!(reads(&world), ["a"]);
    (world, pull)
}

/// Since this was last asked, sorted.
fn reads(world: &World) -> Vec<String> {
    let calls = world.sandbox().take_calls().unwrap().into_iter().filter(|call| call.action == Action::Read);
    let mut names = Vec::from_iter(calls.filter_map(|call| call.identifier));
    names.sort();
    names
}

fn push_again(world: &World, pull: &Pull) -> String {
    pull.push(&Edits::new().write("app/note.crn", &format!("# after {}\n", pull.head())));
    world.deliver();
    pull.plan()
}

#[test]
fn a_second_push_reads_nothing_and_says_how_old_its_reads_are() {
    let (world, pull) = planned_once();
    let digest = |comment: String| comment.lines().nth(1).unwrap().replace(&pull.head(), "");
    let first = digest(pull.plan());
    pull.push(&Edits::new().write("README.md", "More\n"));
    let review = world.bot.handle(&world.events()[0]).unwrap().review.unwrap();
    assert_eq!(reads(&world), NOTHING);
    assert_eq!(digest(pull.plan()), first, "the plan is the same");

    let json: serde_json::Value = serde_json::from_str(&review.to_json().unwrap()).unwrap();
    let reused = &json["stacks"][0]["reused_reads"];
    assert_eq!(reused["count"], 1);
    assert!(reused["oldest_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() < jiff::Timestamp::now());
    assert_says(&pull.plan(), &[&format!("{REUSED}{} second", reused["age_seconds"]), "`/carina plan` reads again"]);
}

#[test]
fn the_command_and_the_drift_check_read_afresh_and_no_later_plan_goes_back() {
    let (world, pull) = planned_once();
    world.drift("a", "by hand");
    world.ask(&pull, "writer", "/carina plan");
    assert_says(&pull.plan(), &["by hand"]);
    assert_omits(&pull.plan(), &[REUSED]);
    assert_says(&push_again(&world, &pull), &["by hand", REUSED]);

    world.drift("a", "once more");
    let Bot { workflow, forge, runtime, .. } = &world.bot;
    runtime.block_on(workflow.report_drift(forge, forge, "main")).unwrap();
    assert_says(&world.repo.issues()[0].body, &["once more"]);
    assert_says(&push_again(&world, &pull), &["once more"]);
}

#[test]
fn an_apply_reads_afresh_and_even_one_that_is_blocked_ends_the_reuse() {
    let (world, pull) = planned_once();
    let other = world.open(&added("app", "c"));
    world.drift("a", "by hand");
    world.merge(&pull);
    assert_says(&pull.last_said(), &["`app`: waiting"]);
    assert_eq!(world.writes(), NOTHING);
    assert_says(&push_again(&world, &other), &["by hand"]);
}

#[test]
fn another_nodes_apply_of_any_stack_of_the_repository_ends_the_reuse() {
    let (world, pull) = planned_once();
    let node = world.second_node();
    for stack in ["other", "app"] {
        let merged = world.open(&added(stack, &format!("more_{stack}")));
        merged.merge("maintainer", MergeStyle::Squash);
        node.work_off(world.events());
        world.drift("a", &format!("changed with {stack}"));
        assert_says(&push_again(&world, &pull), &[&format!("changed with {stack}")]);
    }
}

#[test]
fn after_a_merge_each_resource_is_read_once_for_all_the_open_pull_requests() {
    let (world, merged) = planned_once();
    let open = ["c", "d", "e"].map(|name| world.open(&added("app", name).stack(name, "")));
    merged.merge("maintainer", MergeStyle::Squash);
    let follow_ups = world.events().into_iter().flat_map(|event| world.bot.handle(&event).unwrap().follow_ups);
    let replans = Vec::from_iter(follow_ups.map(event));
    assert_eq!(replans.len(), open.len());
    reads(&world);
    world.bot.work_off(replans);
    assert_eq!(reads(&world), ["a", "b"]);
}

#[test]
fn a_plan_under_another_role_shares_nothing() {
    let (world, pull) = planned_once();
    let role = "'eu-west-1'  assume_role = { role_arn = 'arn:aws:iam::123456789012:role/other' }";
    pull.push(&Edits::new().write("app/main.crn", &source("app", &parameter("a", "1")).replace("'eu-west-1'", role)));
    world.deliver();
    assert_says(&pull.plan(), &["1 to add"]);
    assert_eq!(reads(&world), ["a"]);
}

#[test]
fn what_may_be_secret_or_is_gone_is_read_every_time() {
    let resources = [
        parameter("plain", "1"),
        parameter("gone", "1"),
        parameter("typed_in", "1"),
        parameter("db_password", "in clear"),
        computed("marked", "secret('open-sesame')"),
    ];
    let world = reusing(&[("app", &resources.concat())]);
    world.sandbox().vanish(PARAMETER, "gone").unwrap();
    world
        .sandbox()
        .tamper(PARAMETER, "typed_in", |held| held["Tags"] = serde_json::json!({ "api_token": "x" }))
        .unwrap();
    let pull = world.open(&added("app", "b"));
    reads(&world);
    push_again(&world, &pull);
    assert_eq!(reads(&world), ["db_password", "gone", "marked", "typed_in"]);
}
