//! The Action fetches commits, and then only the trees and files that it reads.

use std::process::Command;

use carina_bot::workflow::may_pass;
use carina_testkit::github::{Edits, Effect, MergeStyle, TokenKind};

use super::world::*;

/// The size of each object of that type in the bot's cache.
fn sizes(bot: &Bot, kind: &str) -> Vec<usize> {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(bot.cache.path());
    let listing = git.args(["cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectsize)"]).output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    listing.lines().filter_map(|line| line.strip_prefix(kind)?.trim().parse().ok()).collect()
}

/// Each leaves a pack.
fn fetches(bot: &Bot) -> usize {
    let files = std::fs::read_dir(bot.cache.path().join("objects/pack")).unwrap();
    files.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "pack").count()
}

#[test]
fn neither_history_nor_large_files_are_fetched_and_both_sides_edits_are_merged() {
    let text = |a, b| format!("{}\n\n\n{}", parameter("a", a), parameter("b", b));
    let world = World::with(&[("app", &text("1", "1"))]);
    let pull = world.repo.open("writer", &stack("app", &text("2", "1")));
    let opened = world.events();
    for number in 0..30 {
        let video = Edits::new().write("assets/deep/video.bin", &number.to_string().repeat(100_000));
        world.repo.push("main", "admin", &video.write(&format!("assets/{number}/note"), "x"));
    }
    world.repo.push(
        "main",
        "admin",
        &stack("app", &text("1", "2")).remove("assets").write("big", &"x".repeat(100_000)),
    );
    world.events();

    let action = world.action(TokenKind::Workflow);
    action.work_off(opened);
    assert_says(&pull.plan(), &["2 to change"]);
    assert!(sizes(&action, "blob").iter().all(|size| *size < 1000), "{:?}", sizes(&action, "blob"));
    assert!(sizes(&action, "commit").len() > 30 && sizes(&action, "tree").len() < 12, "{:?}", sizes(&action, "tree"));
}

#[test]
fn the_number_of_requests_does_not_grow_with_stacks_or_their_files() {
    let requests = |count: usize| {
        let (mut base, mut change) = (Edits::new(), Edits::new());
        for number in 0..count {
            base = base.stack(&format!("s{number}"), &computed(&format!("p{number}"), "file('value.txt')"));
            base = base.write(&format!("s{number}/value.txt"), &number.to_string());
            change = change.write(&format!("code/{number}/index.js"), &format!("// {number}"));
        }
        let world = World::unapplied(&base);
        let object = "provider aws { region = 'eu-west-1' }
                      let code = aws.s3.Object { bucket = 'code'  key = 'code.zip'  archive = '../code' }";
        let pull = world.repo.open("writer", &change.write("s0/code.crn", object));
        let action = world.action(TokenKind::Workflow);
        action.work_off(world.events());
        assert_says(&pull.plan(), &["2 to add"]);
        fetches(&action)
    };
    assert_eq!(requests(6), requests(24));
}

#[test]
fn a_file_that_cannot_be_fetched_fails_the_job_and_deletes_nothing() {
    let world = World::applied(&set_a("1").write("app/b.crn", &parameter("b", "1")));
    let pull = world.open(&set_a("2"));
    pull.merge("maintainer", MergeStyle::Squash);
    let (events, mut passing) = (world.events(), 0);
    // Each fetch in turn meets an outage.
    for served in 0.. {
        let action = world.action(TokenKind::Workflow);
        world.github.inject("GET", "/info/refs", served, Effect::None);
        world.github.inject("GET", "/info/refs", 1, Effect::Status(503));
        let Err(error) = action.handle(&events[0]) else { break };
        passing += usize::from(may_pass(&error));
        assert_eq!(world.writes(), NOTHING, "{error:#}");
    }
    assert!(passing >= 2, "{passing}");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn older_settings_that_cannot_be_fetched_do_not_lose_what_was_merged_under_plan_only() {
    let settings = |is_on: bool| Edits::new().write("carina-bot.toml", &format!("plan_only = {is_on}\n"));
    // Each fetch in turn meets an outage.
    for served in 0.. {
        let world = World::unapplied(&settings(true).stack("app", ""));
        let pull = world.repo.open("writer", &added("app", "b"));
        pull.merge("maintainer", MergeStyle::Squash);
        world.repo.push("main", "admin", &settings(false));
        world.events();
        world.repo.push("main", "admin", &Edits::new().write("README", "x"));
        let pushed = world.events().remove(0);
        world.github.inject("GET", "/info/refs", served, Effect::None);
        world.github.inject("GET", "/info/refs", 1, Effect::Status(503));
        let action = world.action(TokenKind::Workflow);
        let is_spared = action.handle(&pushed).is_ok() && fetches(&action) <= served;
        if !is_spared {
            world.action(TokenKind::Workflow).handle(&pushed).unwrap();
        }
        assert_says(&pull.last_said(), &["1 stack waiting"]);
        if is_spared {
            return assert!(served > 2, "{served}");
        }
    }
}
