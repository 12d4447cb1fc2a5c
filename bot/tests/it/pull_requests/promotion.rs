//! A rule's `after` and `apply = "manual"`, and commands that name several stacks.

use carina_testkit::github::Edits;

use super::world::*;

const CHAIN: &str = "\
[[rule]]\nstate = 's3://state/staging/*'\nafter = 's3://state/dev/*'\n\
[[rule]]\nstate = 's3://state/prod/*'\nafter = 's3://state/staging/*'\n";
const MANUAL: &str = "apply = 'manual'\n";

/// Sets the parameter that is named after its environment, in each of these.
pub fn set(environments: &[&str], value: &str) -> Edits {
    environments.iter().fold(Edits::new(), |edits, name| edits.stack(&format!("{name}/app"), &parameter(name, value)))
}

pub fn environments(settings: &str) -> World {
    let world = World::applied(&set(&["dev", "staging", "prod"], "1"));
    world.configure(settings);
    world
}

/// Adds a parameter that cannot be created while the one that this makes by hand is there.
fn doomed(world: &World, edits: Edits, environment: &str) -> Edits {
    let taken = serde_json::json!({"Name": "taken", "Type": "String", "Value": "by hand"});
    world.sandbox().plant("eu-west-1", PARAMETER, taken).unwrap();
    edits.write(&format!("{environment}/app/taken.crn"), &parameter("taken", "1"))
}

fn updates(world: &World) -> Vec<String> {
    world.writes().into_iter().filter(|write| write.starts_with("update")).collect()
}

#[test]
fn stacks_are_applied_in_the_order_that_the_comment_gives() {
    let world = environments(CHAIN);
    let pull = world.open(&set(&["prod", "staging", "dev"], "2"));
    assert_says(
        &pull.plan(),
        &["`staging/app` will wait until `dev/app` is applied", "`prod/app` will wait until `staging/app` is applied"],
    );
    world.merge(&pull);
    assert_eq!(world.writes(), ["update dev", "update staging", "update prod"]);
    assert_says(&pull.last_said(), &["3 stacks applied"]);
    assert_omits(&world.open(&set(&["prod"], "3")).plan(), &["will wait"]);
}

#[test]
fn a_failure_stops_those_behind_it_until_it_is_mended() {
    let world = environments(CHAIN);
    let pull = world.open(&doomed(&world, set(&["dev", "staging", "prod"], "2"), "dev"));
    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack failed, 2 stacks waiting", "It goes after `dev/app`"]);
    world.ask(&pull, "admin", "/carina apply prod");
    let other = world.open(&added("prod/app", "more"));
    assert_says(&other.plan(), &["`prod/app` will wait until `staging/app` is applied"]);
    world.merge(&other);
    let comments = pull.bot_comments().len();
    world.catch_up();
    assert_eq!((updates(&world), pull.bot_comments().len()), (vec!["update dev".to_owned()], comments));

    world.merge(&world.open(&Edits::new().remove("dev/app/taken.crn")));
    let writes = world.writes();
    assert_eq!((writes[0].as_str(), writes.len()), ("update staging", 3));
    assert!(world.pending_applies().is_empty());
}

#[test]
fn a_failure_in_a_later_commit_does_not_hold_up_an_earlier_one() {
    let world = environments(&format!("{CHAIN}{MANUAL}"));
    let pull = world.open(&set(&["staging", "prod"], "2"));
    world.merge(&pull);
    world.merge(&world.open(&doomed(&world, Edits::new(), "staging")));
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(updates(&world), ["update staging", "update prod"]);
}

#[test]
fn a_change_cannot_drop_the_rule_that_orders_it() {
    let world = environments(CHAIN);
    let edits = doomed(&world, set(&["prod"], "2").write("carina-bot.toml", ""), "staging");
    world.merge(&world.open(&edits));
    assert_eq!(updates(&world), NOTHING);
    world.configure("# No order.\n");
    assert_eq!(updates(&world), ["update prod"]);
}

#[test]
fn a_manual_stack_waits_for_a_command_and_no_merge_ships_it() {
    let world = environments(&format!("{CHAIN}{MANUAL}"));
    let pull = world.open(&set(&["staging", "prod"], "2"));
    assert_says(&pull.plan(), &["`prod/app` will wait for `/carina apply`"]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack waiting, 1 stack applied", "It is set to `manual`"]);
    let later = world.open(&added("prod/app", "more").write("carina-bot.toml", ""));
    world.merge(&later);
    world.merge(&world.open(&added("prod/app", "most")));
    world.catch_up();
    assert_eq!(world.writes(), ["update staging"]);

    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["waiting", "more", "most"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create more", "create most", "update prod"]);
}

#[test]
fn trying_a_failed_stack_again_does_not_release_the_manual_one_behind_it() {
    for (command, is_released) in [("/carina apply", false), ("/carina apply */app", true)] {
        let world = environments(&format!("{CHAIN}{MANUAL}"));
        let pull = world.open(&doomed(&world, set(&["prod"], "2"), "staging"));
        world.merge(&pull);
        world.sandbox().vanish(PARAMETER, "taken").unwrap();
        world.ask(&pull, "writer", command);
        assert_eq!(world.value("taken").unwrap(), "1");
        assert_eq!(world.value("prod").unwrap() == "2", is_released, "{command}");
    }
}

#[test]
fn an_apply_before_the_merge_keeps_the_order() {
    let world = environments(&format!("{CHAIN}{MANUAL}"));
    let pull = world.open(&set(&["dev", "staging", "prod"], "2"));
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "writer", "/carina apply dev prod"), &["refused", "go only after `staging/app`"]);
    world.ask(&pull, "writer", "/carina apply dev");
    world.ask(&pull, "writer", "/carina apply {prod,staging}");
    assert_eq!(world.writes(), ["update dev", "update staging", "update prod"]);
    world.merge(&pull);
    assert!(world.pending_applies().is_empty());

    let pull = world.open(&doomed(&world, set(&["prod"], "3"), "staging"));
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["It goes after `staging/app`"]);
    assert_eq!(updates(&world), NOTHING);
}

#[test]
fn a_predecessor_whose_record_cannot_be_read_is_waited_for() {
    let world = environments(CHAIN);
    world.merge(&world.open(&doomed(&world, Edits::new(), "staging")));
    for file in super::stored_formats::files_below(&world.in_bucket("carina-bot/runs")) {
        std::fs::write(file, "{").unwrap();
    }
    let pull = world.open(&set(&["prod"], "2"));
    world.merge(&pull);
    assert_says(&pull.last_said(), &["It goes after `staging/app`"]);
    assert_eq!(updates(&world), NOTHING);
}

#[test]
fn rules_that_make_stacks_wait_for_each_other_fail_the_check_and_apply_nothing() {
    let world = environments(CHAIN);
    let circle = format!("{CHAIN}[[rule]]\nstate = 's3://state/dev/*'\nafter = 's3://state/prod/*'\n");
    let pull = world.open(&Edits::new().write("carina-bot.toml", &circle));
    assert_says(&pull.plan(), &["carina-bot.toml:", "cannot go after"]);
    assert_eq!(pull.conclusion(), "failure");
    world.merge(&pull);
    let pull = world.open(&set(&["dev", "staging", "prod"], "2"));
    world.merge(&pull);
    assert_says(&pull.last_said(), &["3 stacks waiting"]);

    let all_after_dev = "[[rule]]\nafter = 's3://state/dev/*'\n";
    world.configure(all_after_dev);
    assert_eq!(world.writes()[0], "update dev");
    assert!(world.pending_applies().is_empty());
}
