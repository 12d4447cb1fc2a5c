//! A repository's records follow its ID, and not its name.

use std::sync::Arc;

use carina_bot::access::AmbientAccess;
use carina_bot::cloud::{Cloud, catalog};
use carina_bot::forge::RepoName;
use carina_bot::workflow::{Runtime, Workflow};
use carina_testkit::github::{Edits, MergeStyle, Repo};

use super::world::*;

/// From here on the world is about `repo`, which a new node serves under its present name.
fn turn_to(world: &mut World, repo: Repo) {
    let mut bot = world.second_node();
    let name = RepoName::try_from(repo.name().to_owned()).unwrap();
    let access = Arc::new(AmbientAccess::new(Arc::new(Cloud::open(Some(&world.sandbox_dir()), catalog()).unwrap())));
    let opening = Workflow::open(name.clone(), bot.cache.path(), access, catalog(), Runtime::Service);
    bot.workflow = bot.runtime.block_on(opening).unwrap();
    bot.forge.repo = name;
    (world.bot, world.repo) = (bot, repo);
}

fn rename(world: &mut World, name: &str) {
    let renamed = world.repo.rename(name);
    turn_to(world, renamed);
}

/// Leaves the records as a release that knew no IDs would have.
fn remove_claim(world: &World) {
    let files = std::fs::read_dir(world.in_bucket("carina-bot/branches/acme/infra")).unwrap();
    let claims = Vec::from_iter(files.flatten().filter(|file| file.file_name().to_string_lossy().starts_with("id-")));
    assert_eq!(claims.len(), 1);
    std::fs::remove_file(claims[0].path()).unwrap();
}

#[test]
fn reviews_waiting_merges_and_holds_outlive_a_rename_and_a_transfer() {
    for has_claim in [true, false] {
        let stacks = [("app", parameter("a", "1")), ("logs", log_group("audit")), ("web", parameter("w", "1"))];
        let mut world = World::with(&stacks.each_ref().map(|(name, body)| (*name, body.as_str())));
        let [reviewed, waiting, holder] =
            [added("app", "b"), stack("logs", ""), added("web", "early")].map(|edits| world.open(&edits));
        world.merge(&waiting);
        holder.approve("reviewer");
        world.ask(&holder, "writer", "/carina apply");
        assert_eq!(world.writes(), ["create early"]);
        if !has_claim {
            remove_claim(&world);
        }

        rename(&mut world, "acme/platform");
        world.merge(&world.repo.pull(reviewed.number));
        assert_eq!(world.writes(), ["create b"]);

        rename(&mut world, "megacorp/cloud");
        world.ask(&world.repo.pull(waiting.number), "writer", "/carina apply --allow-destroy");
        assert_eq!(world.writes(), ["delete audit"]);
        let held_up = world.open(&added("web", "late"));
        world.merge(&held_up);
        assert_says(&held_up.last_said(), &["It is held by"]);
        world.merge(&world.repo.pull(holder.number));
        assert_eq!(world.writes(), ["create late"]);
    }
}

#[test]
fn a_job_that_was_queued_under_the_old_name_still_applies_and_posts() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    pull.merge("maintainer", MergeStyle::Squash);
    let events = world.events();
    let renamed = world.repo.rename("acme/platform");
    world.second_node().work_off(events);
    assert_eq!(world.writes(), ["create b"]);
    assert_says(&renamed.pull(pull.number).last_said(), &["1 stack applied"]);
}

#[test]
fn a_repository_that_takes_the_old_name_gets_none_of_the_records() {
    let mut world = one_stack();
    let holder = world.open(&added("app", "b"));
    holder.approve("reviewer");
    world.ask(&holder, "writer", "/carina apply");
    world.writes();
    let original = world.repo.rename("acme/platform");

    let namesake = world.github.create_repo(REPO, &set_a("1"));
    turn_to(&mut world, namesake);
    world.open(&Edits::new().write("README.md", "So that the next has the holder's number\n"));
    let twin = world.open(&set_a("2"));
    assert_eq!(twin.number, holder.number);
    world.merge(&twin);
    assert_says(&twin.last_said(), &["It is held by"]);

    turn_to(&mut world, original);
    let holder = world.repo.pull(holder.number);
    world.merge(&holder);
    assert_says(&holder.last_said(), &["1 stack up to date"]);
    assert_eq!(world.writes(), NOTHING);
}
