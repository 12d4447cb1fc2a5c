//! Each fault that `doctor` finds comes with its remedy.

use carina_testkit::aws::{MINISTACK_ACCOUNT, Rule, Trouble};
use carina_testkit::process::Ran;

use super::cluster::Queue;
use super::world::{STATE_KEY, World};

fn mapped(world: &World, state: &str) -> Ran {
    let role = format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role");
    let settings = format!(
        "[[access]]\nrepositories = ['acme/*']\nstate = ['s3://{}/{state}']\nplan_role = '{role}/plan'\napply_role = '{role}/apply'",
        world.bucket.name
    );
    world.write("service.toml", &settings);
    let queue = Queue::new(world);
    Ran::of(world.configured("doctor").args(["--settings", "service.toml", "--queue-url", &queue.url]))
}

#[test]
fn a_sound_installation_passes_and_is_left_as_it_was() {
    let world = World::new();
    mapped(&world, "*").exits(0).says(&[
        "ok    GitHub knows the key as the App carina",
        "ok    acme/infra can be fetched, and has 1 stack",
        "role/plan can be assumed",
        "role/apply can write to",
        "has a dead-letter queue",
        "0 failures, 0 warnings.",
    ]);
    assert_eq!(world.bucket.keys(), Vec::<String>::new());
}

#[test]
fn faults_on_githubs_side() {
    let world = World::new();
    let with = |name, value: &str| Ran::of(world.configured("doctor").env(name, value)).exits(1);
    with("CARINA_GITHUB_APP_ID", "1").says(&["FAIL  the App: GitHub rejected", "belong to one App"]);
    with("CARINA_REPOSITORIES", "acme/infra,acme/web")
        .says(&["no repository that matches acme/web", "/installations/new"]);
    with("CARINA_GITHUB_URL", &format!("{}/wrong", world.github.url()))
        .says(&["git fetch failed", "Check `github_url`"]);
    with("PATH", "/nonexistent").says(&["FAIL  git: cannot run it", "Install git 2.38"]);
    world.github.set_app_permission("checks", "read");
    Ran::of(&mut world.configured("doctor")).exits(1).says(&["the App lacks write access to checks"]);
}

#[test]
fn faults_on_awss_side() {
    let world = World::new();
    mapped(&world, "prod/*").exits(1).says(&["acme/infra may not use the state at", "Add its state to an [[access]]"]);
    world.proxy.set_rules([Rule::on("PUT", "", Trouble::IgnoreConditions)]);
    mapped(&world, "*").exits(1).says(&["ignores If-None-Match"]);
    world.proxy.set_rules([Rule::on("DELETE", "", Trouble::IgnoreConditions)]);
    mapped(&world, "*").exits(1).says(&["ignores If-Match on a delete"]);
    world.proxy.set_rules([Rule::on("GET", STATE_KEY, Trouble::Refuse(403, "AccessDenied"))]);
    mapped(&world, "*").exits(1).says(&["Allow the plan role s3:GetObject"]);
}
