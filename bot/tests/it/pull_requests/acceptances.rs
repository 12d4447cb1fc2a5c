//! `/carina accept`.

use carina_testkit::github::Edits;
use jiff::SignedDuration;
use serde_json::Value as Json;

use super::policies::{SETTINGS, against, govern, policy};
use super::stored_formats::files_below;
use super::world::*;

const ACCEPT: &str = "/carina accept bad-value agreed with @security";

fn confirming() -> World {
    let world = one_stack();
    govern(&world, &policy(&against("confirm", "bad")));
    world
}

#[test]
fn an_accepted_finding_is_applied_and_goes_into_history() {
    let world = confirming();
    let pull = world.open(&set_a("bad"));
    assert_says(&pull.plan(), &["`app` will wait until someone accepts `bad-value`"]);
    assert_eq!(pull.conclusion(), "success");
    assert_says(&world.ask(&pull, "reviewer", "/carina accept bad-valeu why"), &["Choose from `bad-value`"]);
    assert_says(&world.ask(&pull, "reviewer", "/carina accept bad-value"), &["your reason"]);
    assert_says(&world.ask(&pull, "reviewer", ACCEPT), &["`reviewer` has accepted this finding"]);
    assert_says(&pull.plan(), &["`agreed with @security`", "Merging applies this plan."]);
    world.merge(&pull);
    assert_eq!(world.writes(), ["update a"]);

    let checkout = world.checkout();
    let history: Json =
        serde_json::from_slice(&world.run(checkout.path(), "history app --format json").stdout).unwrap();
    let accepted = &history["applies"][0]["accepted_findings"][0];
    for (key, value) in [("id", "bad-value"), ("name", "a"), ("by", "reviewer"), ("reason", "agreed with @security")] {
        assert_eq!(accepted[key], value, "{accepted}");
    }
    let text = String::from_utf8(world.run(checkout.path(), "history app").stdout).unwrap();
    assert_says(&text, &["bad-value on awscc.ssm.Parameter a accepted by reviewer: agreed with @security"]);

    world.merge(&world.open(&set_a("good")));
    world.merge(&world.open(&set_a("bad")));
    assert_eq!(world.value("a").unwrap(), "good");
}

#[test]
fn it_survives_a_push_only_for_the_resource_as_it_stood() {
    let world = confirming();
    let pull = world.open(&set_a("bad"));
    world.ask(&pull, "reviewer", ACCEPT);
    let waits_after = |edits: &Edits| {
        pull.push(edits);
        world.deliver();
        pull.plan().contains("will wait until someone accepts")
    };
    assert!(!waits_after(&added("app", "b").stack("app", &format!("\n\n{}", parameter("a", "bad")))));
    assert!(waits_after(&Edits::new().write("app/b.crn", &parameter("b", "bad"))));
    assert!(!waits_after(&added("app", "b")));
    assert!(waits_after(&set_a("bad, and worse")));
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn nobody_accepts_their_own_change() {
    let world = confirming();
    let pull = world.open(&set_a("bad"));
    assert_says(&world.ask(&pull, "writer", ACCEPT), &["refused", "someone else must accept"]);
    world.ask(&pull, "reviewer", ACCEPT);
    pull.push_as("reviewer", &added("app", "b"));
    world.deliver();
    assert_says(&pull.plan(), &["will wait until someone accepts"]);
    assert_says(&world.ask(&pull, "reviewer", ACCEPT), &["refused"]);
    world.merge(&pull);
    for contributor in ["writer", "reviewer"] {
        assert_says(&world.ask(&pull, contributor, ACCEPT), &["refused"]);
    }
    world.ask(&pull, "maintainer", "/carina apply");
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "second-reviewer", ACCEPT);
    assert_eq!(world.sorted_writes(), ["create b", "update a"]);
    assert_says(&pull.last_said(), &["1 stack applied"]);
}

#[test]
fn a_direct_push_is_accepted_through_a_pull_request_and_not_by_whoever_pushed() {
    let world = confirming();
    world.repo.push("main", "reviewer", &set_a("bad"));
    let pull = world.open(&added("app", "b"));
    assert_says(&world.ask(&pull, "reviewer", ACCEPT), &["refused", "someone else must accept"]);
    world.ask(&pull, "second-reviewer", ACCEPT);
    world.merge(&pull);
    assert_eq!(world.sorted_writes(), ["create b", "update a"]);
}

#[test]
fn only_the_accepters_accept_and_a_change_cannot_add_to_them() {
    let world = confirming();
    world.configure(&format!("{SETTINGS}accepters = ['acme/security']\n"));
    world.github.add_to_team("acme/security", "second-reviewer");
    let pull = world.open(&set_a("bad").write("carina-bot.toml", SETTINGS));
    let only = "let only `acme/security` accept";
    assert_says(&world.ask(&pull, "reviewer", ACCEPT), &[only]);
    world.merge(&pull);
    assert_says(&world.ask(&pull, "reviewer", ACCEPT), &[only]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "second-reviewer", ACCEPT);
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn it_is_not_for_a_plan_that_came_after_the_comment() {
    let world = confirming();
    let pull = world.open(&set_a("bad"));
    let comment = pull.comment("reviewer", ACCEPT);
    let commented = world.events();
    pull.push(&set_a("bad, and worse"));
    world.deliver();
    world.bot.work_off(commented);
    assert_says(&pull.answer_to(comment), &["was posted after that comment"]);
}

#[test]
fn it_can_be_narrowed_and_lets_an_apply_before_the_merge_pass() {
    let world = confirming();
    let both = parameter("a", "bad") + &parameter("b", "bad");
    let pull = world.open(&stack("app", &both).stack("other", &parameter("c", "bad")));
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "reviewer", "/carina accept bad-value --on c --in app why"), &["refused"]);
    world.ask(&pull, "reviewer", "/carina accept bad-value --on a why");
    let refusal = world.ask(&pull, "writer", "/carina apply app");
    assert_says(&refusal, &["refused", "`b`", "`/carina accept bad-value REASON`"]);
    assert_omits(&refusal, &["`a`"]);
    world.ask(&pull, "reviewer", "/carina accept bad-value --in app why");
    world.ask(&pull, "writer", "/carina apply app");
    assert_eq!(world.sorted_writes(), ["create b", "update a"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn an_unknown_that_was_accepted_may_be_filled_in_by_the_apply_and_not_by_an_edit() {
    let rule = r#"confirm contains {"id": "bad-value", "name": "b", "message": "look"} if { some c in input.changes; c.name == "b" }"#;
    let with = |value: &str| {
        Edits::new()
            .write("app/b.crn", &format!("let ip = awscc.ec2.Eip {{ domain = 'vpc' }}\n{}", computed("b", value)))
    };
    for edit in ["none", "push", "later change", "later change, by a clock that was set back"] {
        let world = one_stack();
        let settings = format!("{SETTINGS}[[rule]]\napply = 'manual'\n");
        govern(&world, &policy(&format!("package carina\n{rule}\n")).write("carina-bot.toml", &settings));
        let mut pull = world.open(&with("ip.public_ip"));
        world.ask(&pull, "reviewer", ACCEPT);
        if edit == "push" {
            pull.push_as("writer", &with("'203.0.113.7'"));
            world.deliver();
        }
        world.merge(&pull);
        if edit.ends_with("set back") {
            let [file] = files_below(&world.in_bucket("carina-bot/runs")).try_into().unwrap();
            let mut record = std::fs::read_to_string(&file).unwrap();
            let landed = world.pending_applies()[0].created_at;
            record = record.replace(&landed.to_string(), &(landed + SignedDuration::from_hours(1)).to_string());
            std::fs::write(file, record).unwrap();
            assert!(world.pending_applies()[0].created_at > landed);
        }
        pull = world.open(&if edit.starts_with("later change") { with("'203.0.113.7'") } else { added("app", "c") });
        assert_eq!(pull.plan().contains("until someone accepts"), edit != "none", "{edit}");
        world.merge(&pull);
        let answer = world.ask(&pull, "writer", "/carina apply app");
        assert_eq!(world.value("b").is_some(), edit == "none", "{edit}: {answer}");
    }
}
