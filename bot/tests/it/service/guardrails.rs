//! The operator's policies and a freeze's end, in the running service.

use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::{Ran, wait_until};
use carina_testkit::text::assert_says;
use jiff::{SignedDuration, Timestamp};

use super::world::{World, plan_comment, plan_conclusion};

/// It fills memory for one log group's name, and loops for another's.
const GREEDY: &str = r#"package carina

grow(text) := concat("", [text | some _ in numbers.range(1, 64)])

names contains change.name if some change in input.changes

deny contains "never" if {
	"fills" in names
	grow(grow(grow(grow(grow("xx"))))) == ""
}

deny contains "never" if {
	"loops" in names
	many := numbers.range(1, 5000)
	some a in many
	some b in many
	some c in many
	a + b + c < 0
}
"#;

#[test]
fn the_service_outlives_policies_that_loop_or_fill_memory() {
    let world = World::new();
    world.write("policies/greedy.rego", GREEDY);
    let node = world.serve_with(&[("CARINA_POLICY_DIR", world.path("policies").to_str().unwrap())]);
    let pulls = ["loops", "fills", "audit"].map(|name| world.propose(name));
    node.deliver(&world);
    assert_says(&plan_comment(&pulls[0]), &["operator", "over 10 s"]);
    assert_says(&plan_comment(&pulls[1]), &["over 512 MiB"]);
    assert_eq!(pulls.each_ref().map(|pull| plan_conclusion(pull).unwrap()), ["failure", "failure", "success"]);
    pulls[2].merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    assert_eq!(world.log_groups(), ["audit"]);
}

#[test]
fn it_does_not_start_with_a_mistake_in_the_operators_policies() {
    let world = World::new();
    world.write("policies/team/a.rego", "package carina\ndeny contains x if { x := ] }\n");
    for (dir, expected) in [("policies", "team/a.rego:2: "), ("nowhere", "cannot use the policies in")] {
        let ran = Ran::of(world.configured("serve").env("CARINA_POLICY_DIR", world.path(dir)));
        assert_says(&ran.exits(1).stderr, &[expected]);
    }
}

#[test]
fn a_stack_goes_on_when_its_freeze_ends_with_no_event() {
    let world = World::new();
    let node = world.serve_with(&[("CARINA_CATCH_UP_INTERVAL", "off")]);
    let pull = world.propose("audit");
    node.deliver(&world);
    let until = Timestamp::now() + SignedDuration::from_secs(6);
    let freeze = format!("[[freeze]]\nfrom = 2020-01-01T00:00:00Z\nuntil = '{until}'\n");
    world.repo.push("main", "admin", &Edits::new().write("carina-bot.toml", &freeze));
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    wait_until(|| world.log_groups() == ["audit"]);
    assert!(Timestamp::now() >= until);
}
