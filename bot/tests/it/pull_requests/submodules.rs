//! Modules and files from git submodules.

use std::process::Command;

use carina_testkit::github::Edits;
use carina_testkit::process::Ran;

use super::remote_modules::{calling, module, release, world_and_modules};
use super::world::*;

fn vendor(url: &str, commit: &str) -> Edits {
    let settings = format!("[submodule \"shared\"]\n\tpath = vendor\n\turl = {url}\n");
    Edits::new().write(".gitmodules", &settings).submodule("vendor", commit)
}

#[test]
fn moving_a_submodule_plans_the_stacks_that_use_it() {
    let (world, modules, one) = world_and_modules();
    let files = vendor("../modules.git", &one)
        .stack("calls", &calling("../vendor/p", "calls"))
        .stack("reads", &computed("reads", "file('../vendor/text.tpl')"))
        .stack("plain", &parameter("a", "1"));
    world.merge(&world.open(&files));
    assert_eq!(world.writes().len(), 3);
    let pull = world.open(&vendor("git@github.com:acme/modules.git", &release(&world, &modules, &module("two"))));
    assert_eq!(pull.planned(), ["calls", "reads"]);
    world.merge(&pull);
    assert_eq!([world.value("calls").unwrap(), world.value("reads").unwrap()], ["two calls", "two ${name}"]);
}

#[test]
fn a_loop_that_comes_later_reads_from_it() {
    let (world, _, one) = world_and_modules();
    let each = "let names = upstream_state { source = '../names' }\nlet p = for name in names.all {
        awscc.ssm.Parameter { name = name  type = 'String'  value = file(\"../vendor/${name}.tpl\") }\n}\n";
    world.merge(
        &world.open(&vendor("../modules", &one).stack("names", "exports { all = ['text'] }\n").stack("app", each)),
    );
    assert_eq!(world.value("text").unwrap(), "one ${name}");
}

#[test]
fn one_that_no_stack_needs_is_not_fetched() {
    let (world, _, one) = world_and_modules();
    assert_eq!(world.open(&vendor("../modules", &one).stack("app", &parameter("a", "1"))).conclusion(), "success");
    assert!(world.github.take_requests().iter().all(|request| !request.path.contains("modules")));
}

#[test]
fn it_is_held_to_the_rules_for_any_other_repository() {
    let (world, modules, one) = world_and_modules();
    let forked = modules.open_from_fork("stranger", &module("planted")).head();
    world.github.take_events();
    let user = |url: &str, commit: &str| vendor(url, commit).stack("app", &calling("../vendor/p", "app"));
    for (edits, cause) in [
        (user("../modules", &forked), "is on no branch or tag of acme/modules"),
        (user("../../others/modules", &one), "may not take modules from others/modules"),
        (user(world.bot.cache.path().to_str().unwrap(), &one), "not that of a repository on this GitHub"),
        (user("../modules", &one).write(".gitmodules", "[submodule"), ".gitmodules cannot be read"),
        (
            user("../modules", &one).stack("app", &computed("a", "file('../vendor/../README.md')")),
            "outside the repository",
        ),
    ] {
        assert_says(&world.open(&edits).plan(), &["**Could not plan** `app`", cause]);
    }
    assert_says(&world.open(&user("../modules", &one)).plan(), &["one app"]);
    let fork = world.repo.open_from_fork("stranger", &user("../modules", &one));
    world.deliver();
    assert_says(&fork.plan(), &["a preview reads only the public repositories"]);
    assert_omits(&fork.plan(), &["one app"]);
}

#[test]
fn the_command_line_uses_the_submodule_that_is_checked_out() {
    let (world, modules, one) = world_and_modules();
    let elsewhere = tempfile::tempdir().unwrap();
    modules.full_checkout(elsewhere.path());
    world.open(&vendor(elsewhere.path().to_str().unwrap(), &one).stack("app", &calling("../vendor/p", "app")));
    let checkout = world.checkout();
    for words in ["switch pull/1", "-c protocol.file.allow=always submodule update --init"] {
        Ran::of(Command::new("git").args(words.split(' ')).current_dir(&checkout)).exits(0);
    }
    for words in ["review --base main", "plan app"] {
        assert_says(&Ran::from(world.run(checkout.path(), words)).succeeds(), &["one app"]);
    }
}
