//! A record that cannot be read holds up the stacks that need it, and no others.

use std::path::PathBuf;

use carina_bot::workflow::APPLY_CHECK;
use carina_testkit::github::MergeStyle;

use super::stored_formats::files_below;
use super::world::*;

fn app_and_web() -> World {
    World::with(&[("app", &parameter("a", "1")), ("web", &parameter("w", "1"))])
}

/// Cuts short the one record in that folder that holds `text`. Gives its path and what it had.
fn damage(world: &World, folder: &str, text: &str) -> (PathBuf, String) {
    let files = files_below(&world.in_bucket("carina-bot").join(folder)).into_iter();
    let mut found: Vec<_> = files.map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect();
    found.retain(|(_, content)| content.contains(text));
    let [(file, content)] = found.try_into().unwrap();
    std::fs::write(&file, &content[..content.len() / 2]).unwrap();
    (file, content)
}

/// No job may fail on the way.
fn assert_web_goes_on(world: &World) {
    let pull = world.open(&added("web", "other"));
    world.merge(&pull);
    world.catch_up();
    assert_says(&pull.last_said(), &["1 stack applied"]);
    assert_eq!(world.writes(), ["create other"]);
}

#[test]
fn a_damaged_review_makes_its_own_stack_wait_for_a_confirmation() {
    let world = app_and_web();
    let pull = world.open(&added("app", "b").write("web/c.crn", &parameter("c", "1")));
    let (file, _) = damage(&world, "reviews", "app.json");
    let name = file.file_name().unwrap().to_str().unwrap();
    world.ask(&pull, "writer", "/carina plan");
    assert_says(&pull.plan(), &["the merge will need `/carina apply`", name]);
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "cannot be read", name]);

    world.merge(&pull);
    assert_eq!(world.writes(), ["create c"]);
    assert_says(&format!("{:?}", pull.bot_comments()), &["a reviewed plan cannot be read", "`app`: waiting"]);
    assert_web_goes_on(&world);
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["create b"]);
}

#[test]
fn a_damaged_cursor_is_worked_out_again_and_loses_no_merge() {
    let world = app_and_web();
    let (reviewed, unreviewed) = (world.open(&added("app", "b")), world.repo.open("writer", &added("web", "c")));
    for pull in [&unreviewed, &reviewed] {
        pull.merge("maintainer", MergeStyle::Squash);
    }
    world.events();
    let (file, _) = damage(&world, "branches", "commit");
    world.catch_up();
    assert_eq!(world.writes(), ["create b"]);
    assert_says(&unreviewed.last_said(), &["1 stack waiting"]);
    assert_eq!(world.repo.pull(1).bot_comments().len(), 2);
    assert_says(&std::fs::read_to_string(file).unwrap(), &[&world.repo.tip("main")]);
}

#[test]
fn a_damaged_status_fails_its_own_stack_until_it_is_restored() {
    let world = app_and_web();
    let pull = world.open(&added("app", "b"));
    world.merge(&world.open(&set_a("2")));
    world.writes();
    let status = |file: &PathBuf| file.ends_with("ledger.json");
    let is_apps = |file: &PathBuf| std::fs::read_to_string(file).unwrap().contains(&world.repo.tip("main"));
    let file = files_below(&world.in_bucket("carina-bot/stacks")).into_iter().filter(status).find(is_apps).unwrap();
    let content = std::fs::read(&file).unwrap();
    std::fs::write(&file, "{").unwrap();

    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack failed", "ledger.json is not a record", "Restore an earlier version"]);
    assert_web_goes_on(&world);
    std::fs::write(file, content).unwrap();
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["create b"]);
}

#[test]
fn a_damaged_pending_apply_fails_its_own_merge_and_stack_until_it_is_deleted() {
    let world = app_and_web();
    let unreviewed = world.repo.open("writer", &added("app", "b"));
    let commit = unreviewed.merge("maintainer", MergeStyle::Squash);
    let events = world.events();
    world.bot.work_off(events.clone());
    let (file, _) = damage(&world, "runs", "app.json");
    assert_web_goes_on(&world);
    let error = world.bot.handle(events.last().unwrap()).unwrap_err();
    assert_says(&format!("{error:#}"), &["runs/acme/infra/merge-2/", "is not a record"]);

    // Nobody knows who wrote what waits there, so another pull request's review cannot speak for it.
    let next = world.open(&added("app", "c"));
    world.merge(&next);
    assert_says(&next.last_said(), &["1 stack failed", "is not a record"]);
    assert_eq!(world.writes(), NOTHING);

    std::fs::remove_file(file).unwrap();
    for _ in 0..2 {
        world.ask(&unreviewed, "writer", "/carina apply");
    }
    assert_eq!(world.sorted_writes(), ["create b", "create c"]);
    assert_eq!(world.repo.check(&commit, APPLY_CHECK).unwrap().conclusion.unwrap(), "success");
}
