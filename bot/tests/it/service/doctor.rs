//! Each fault that `doctor` finds comes with its remedy.

use carina_testkit::aws::{MINISTACK_ACCOUNT, Rule, Trouble};
use carina_testkit::github::Edits;
use carina_testkit::process::Ran;

use super::access::role;
use super::cluster::Queue;
use super::world::{STATE_KEY, World, stack};

fn mapped(world: &World, state: &str) -> Ran {
    mapped_with(world, state, "")
}

/// `more` goes in the table.
fn mapped_with(world: &World, state: &str, more: &str) -> Ran {
    let role = format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role");
    let settings = format!(
        "[[access]]\nrepositories = ['acme/*']\nstate = ['s3://{}/{state}']\nplan_role = '{role}/plan'\napply_role = '{role}/apply'\n{more}",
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

#[test]
fn each_assume_role_is_tried_for_plans_and_for_applies() {
    let (world, deploy, look) = (World::new(), role("deploy"), role("look"));
    let provider = "let roles = upstream_state { source = '../roles' }\n\
                    provider awscc { region = 'us-east-1'  assume_role = { role_arn = roles.deploy } }\n";
    let files = stack(Edits::new(), "roles", &world.bucket.name, "roles.json")
        .write("roles/main.crn", &format!("exports {{ deploy = '{deploy}' }}\n"));
    world.repo.push("main", "writer", &files.write("app/provider.crn", provider));
    mapped(&world, "*").exits(0).says(&["warn  acme/infra app: a provider's settings are not known yet"]);
    std::fs::create_dir(world.path("clone")).unwrap();
    world.repo.shallow_checkout(&world.path("clone"));
    Ran::of(&mut world.binary(&["apply", "--auto-approve", "clone/roles"])).exits(0);

    mapped(&world, "*").exits(1).says(&["FAIL  acme/infra app: plans cannot assume", "list it under `assume_roles`"]);
    let listed = format!("assume_roles = ['{deploy}']\n");
    mapped_with(&world, "*", &listed).exits(0).says(&[&format!("warn  acme/infra app: plans assume {deploy}, as")]);
    mapped_with(&world, "*", &format!("{listed}plan_instead = {{ '{deploy}' = '{look}' }}")).exits(0).says(&[
        &format!("ok    acme/infra app: plans can assume {look}"),
        &format!("ok    acme/infra app: applies can assume {deploy}"),
        "0 failures, 0 warnings.",
    ]);
}
