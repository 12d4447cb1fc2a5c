//! The settings that say who may apply.

use carina_bot::workflow::APPLY_CHECK;
use carina_testkit::github::Edits;

use super::stored_formats::all_records;
use super::world::*;

#[test]
fn a_merge_without_its_approval_waits_for_another_writer() {
    let world = one_stack();
    world.configure("[[rule]]\napprovals = 1\n");
    let pull = world.open(&set_a("2"));
    assert_says(&pull.plan(), &["Applying needs 1 approval"]);
    world.merge(&pull);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["waiting", "needs 1 more approval"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "reviewer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);

    let pull = world.open(&set_a("3"));
    pull.approve("reviewer");
    world.merge(&pull);
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn one_person_counts_once() {
    let world = one_stack();
    world.configure("[[rule]]\napprovals = 2\n");
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "needs 1 more approval"]);
    world.merge(&pull);
    world.ask(&pull, "reviewer", "/carina apply");
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "second-reviewer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn nobody_approves_their_own_change_through_another_pull_request_or_a_push() {
    let world = one_stack();
    world.configure("[[rule]]\napprovals = 1\n");
    let commit = world.repo.push("main", "writer", &added("app", "pushed"));
    let unplanned = world.repo.open("reviewer", &added("app", "b"));
    world.merge(&unplanned);
    world.repo.click(&world.repo.check(&commit, APPLY_CHECK).unwrap(), "writer");
    assert_says(&world.ask(&unplanned, "writer", "/carina apply"), &["needs 1 more approval"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&unplanned, "second-reviewer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create b", "create pushed"]);
}

#[test]
fn appliers_govern_merges_and_commands_for_the_states_that_they_name() {
    let world = World::with(&[("prod", &parameter("a", "1")), ("dev", &parameter("b", "1"))]);
    world.configure("[[rule]]\nstate = 's3://state/prod*'\nappliers = ['admin', '@acme/ops']\n");
    world.github.add_to_team("acme/ops", "second-reviewer");
    let pull = world.open(&added("prod", "c").stack("dev", &parameter("b", "2")).rename("prod", "elsewhere"));
    assert_says(&pull.plan(), &["merges, `elsewhere` will wait for one of them."]);
    pull.approve("reviewer");
    let only = "let only `admin` and `acme/ops` apply";
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", only]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack waiting, 1 stack applied", only]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", only]);
    assert_eq!(world.writes(), ["update b"]);
    world.ask(&pull, "second-reviewer", "/carina apply");
    assert_eq!(world.writes(), ["create c"]);
}

#[test]
fn a_change_cannot_loosen_its_own_rules() {
    let world = World::with(&[("app", &(parameter("a", "1") + &log_group("audit")))]);
    world.configure("[[rule]]\napprovals = 1\n");
    let pull = world.open(&set_a("1").write("carina-bot.toml", "data_types.remove = ['logs.*']\n"));
    world.merge(&pull);
    assert_says(&pull.last_said(), &["needs 1 more approval", "needs `--allow-destroy`"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_change_to_the_settings_is_warned_of_each_rule_that_matches_no_stack() {
    let world = one_stack();
    let rules = |states: [&str; 2]| {
        let rules = states.map(|state| format!("[[rule]]\nstate = 's3://state/{state}'\napprovals = 1\n"));
        Edits::new().write("carina-bot.toml", &rules.concat())
    };
    let pull = world.open(&rules(["app*", "app"]));
    assert_says(&pull.plan(), &["**A rule protects nothing**: no stack has its state at `s3://state/app`."]);
    assert_eq!(pull.conclusion(), "success");
    pull.push(&rules(["app*", "prod*"]).stack("prod", ""));
    world.deliver();
    assert_omits(&pull.plan(), &["protects nothing"]);

    world.configure("[[rule]]\nstate = 's3://state/idle'\n");
    assert_omits(&world.open(&set_a("2")).plan(), &["protects nothing"]);
}

#[test]
fn settings_change_which_types_hold_data() {
    let world = World::with(&[("logs", &log_group("audit")), ("app", &parameter("a", "1"))]);
    world.configure("[data_types]\nadd = ['ssm.Parameter']\nremove = ['awscc.logs.LogGroup']\n");
    world.merge(&world.open(&stack("logs", "").stack("app", "")));
    assert_eq!(world.writes(), ["delete audit"]);
}

#[test]
fn plan_only_writes_nothing_anywhere() {
    let world = World::unapplied(&set_a("1").write("carina-bot.toml", "plan_only = true\n"));
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    assert_says(&pull.plan(), &["1 to add", "merging applies nothing"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["set to `plan_only`"]);
    world.merge(&pull);
    world.catch_up();
    assert_eq!(world.writes(), NOTHING);
    assert_eq!(all_records(&world), NOTHING);
}

#[test]
fn broken_settings_stop_every_apply_until_they_are_corrected() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    world.configure("[[rule]]\naprovals = 1\n");
    world.merge(&pull);
    assert_says(&pull.last_said(), &["carina-bot.toml:2"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["must be corrected first"]);

    let fix = world.open(&Edits::new().remove("carina-bot.toml"));
    assert_eq!(fix.conclusion(), "success");
    world.merge(&fix);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn a_stack_with_no_apply_role_says_so_before_the_merge() {
    let world = one_stack();
    let bot = world.confined(
        "repositories = ['acme/*']\nstate = ['s3://state/*']\nplan_role = 'arn:aws:iam::123456789012:role/plan'",
    );
    let pull = world.repo.open("writer", &set_a("2"));
    bot.work_off(world.events());
    assert_says(
        &pull.plan(),
        &["1 to change", "**The bot may not apply** `app`", "as far as the warnings above allow"],
    );
    pull.merge("maintainer", carina_testkit::github::MergeStyle::Squash);
    bot.work_off(world.events());
    assert_says(&pull.last_said(), &["`apply_role`"]);
    assert_eq!(world.writes(), NOTHING);
}
