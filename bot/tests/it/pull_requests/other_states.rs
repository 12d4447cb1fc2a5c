//! `upstream_state` by bucket and key.

use carina_testkit::github::Edits;
use carina_testkit::process::Ran;

use super::world::*;

const READER: &str = "let net = upstream_state { bucket = 'state'  key = 'theirs/net.json' }\n";
const ACCESS: &str = "repositories = ['acme/infra']\nstate = 's3://state/app.json'
    plan_role = 'arn:aws:iam::123456789012:role/plan'\napply_role = 'arn:aws:iam::123456789012:role/apply'\n";

/// Another team has applied a stack from a repository of its own.
fn beside_another_repository() -> World {
    let (world, theirs) = (World::unapplied(&Edits::new().write("README.md", "")), tempfile::tempdir().unwrap());
    let body = parameter("hidden", "not exported") + "exports { zone = 'shared-zone' }\n";
    std::fs::write(theirs.path().join("main.crn"), source("theirs/net", &body)).unwrap();
    Ran::from(world.run(theirs.path(), "apply --auto-approve")).exits(0);
    world.writes();
    world
}

#[test]
fn another_repositorys_exports_are_read_where_the_operator_allows_it() {
    let mut world = beside_another_repository();
    let reading = |export: &str| stack("app", &format!("{READER}{}", computed("a", export)));
    world.bot = world.confined(ACCESS);
    let refused = world.open(&reading("net.zone")).plan();
    assert_says(&refused, &["may not use the state at s3://state/theirs/net.json", "upstream_states"]);
    assert_omits(&refused, &["shared-zone"]);

    world.bot = world.confined(&format!("{ACCESS}upstream_states = 's3://state/theirs/*'"));
    assert_says(&world.open(&reading("net.zoen")).plan(), &["net.zoen", "`s3://state/theirs/net.json`"]);
    let fork = world.repo.open_from_fork("stranger", &reading("net.zone"));
    world.merge(&world.open(&reading("net.zone")));
    assert_eq!(world.value("a").unwrap(), "shared-zone");
    assert_omits(&fork.plan(), &["shared-zone"]);
}

#[test]
fn that_allows_neither_the_rest_of_the_state_nor_a_write() {
    let mut world = beside_another_repository();
    world.bot = world.confined(&format!("{ACCESS}upstream_states = 's3://state/*'"));
    let whole = "let net = remote_state 's3' { bucket = 'state'  key = 'theirs/net.json' }\n";
    for (edits, cause) in [
        (stack("app", &format!("{whole}{}", computed("a", "net.hidden.value"))), "may not use the state"),
        (stack("theirs/net", ""), "may not use the state"),
        (stack("app", &READER.replace("theirs/net", "carina-bot/cursor")), "among the bot's own records"),
        (stack("app", &READER.replace("theirs/net", "theirs/../x")), "could stand for another place"),
    ] {
        let plan = world.open(&edits).plan();
        assert_says(&plan, &["**Could not plan**", cause]);
        assert_omits(&plan, &["not exported"]);
    }
}

#[test]
fn a_stack_of_the_same_repository_is_followed_however_it_is_named() {
    let reader = READER.replace("theirs/net", "net") + &computed("a", "net.zone");
    let world = World::with(&[("app", &reader), ("net", "exports { zone = 'one' }\n")]);
    let pull = world.open(&stack("net", "exports { zone = 'two' }\n"));
    assert_eq!(pull.planned(), ["app", "net"]);
    world.merge(&pull);
    assert_eq!(world.value("a").unwrap(), "two");
}
