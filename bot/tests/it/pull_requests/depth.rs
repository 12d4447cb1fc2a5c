//! Values that are nested as deep as they may be, and deeper.

use carina_lang::limits::VALUE_DEPTH;
use carina_testkit::github::Edits;

use super::world::*;

fn rule(pattern: &str) -> Edits {
    Edits::new()
        .write("app/rule.crn", &format!("let r = awscc.events.Rule {{ name = 'r'  event_pattern = {pattern} }}\n"))
}

fn json(depth: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
}

/// Merges, and gives what the cloud was sent.
fn land(world: &World, edits: &Edits) -> Vec<String> {
    let pull = world.open(edits);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack applied"]);
    world.writes().iter().map(|write| write.split(' ').next().unwrap().to_owned()).collect()
}

/// A gate that doubled its work at each level would never finish this.
#[test]
fn the_deepest_value_passes_the_gate_and_the_records_through_its_whole_life() {
    let world = one_stack();
    let map = |leaf: &str| format!("{}{leaf}{}", "{ a = ".repeat(VALUE_DEPTH - 1), " }".repeat(VALUE_DEPTH - 1));
    let vpc = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";
    assert_eq!(land(&world, &rule(&map("vpc.vpc_id")).write("app/vpc.crn", vpc)), ["create", "create"]);
    assert_eq!(land(&world, &rule(&map("'x'"))), ["update"]);
    assert_eq!(land(&world, &rule(&format!("'{}'", json(VALUE_DEPTH)))), ["update"]);
    assert_eq!(land(&world, &Edits::new().remove("app/rule.crn")), ["delete"]);
}

#[test]
fn json_in_a_string_that_is_too_deep_fails_the_check_at_its_line() {
    let pull = one_stack().open(&rule(&format!("'{}'", json(VALUE_DEPTH + 1))));
    assert_says(&pull.plan(), &["the JSON of `event_pattern` is nested deeper than the limit of 56", "app/rule.crn:1"]);
    assert_eq!(pull.conclusion(), "failure");
}

#[test]
fn a_deeper_value_that_aws_holds_can_be_put_back_and_deleted() {
    let world = one_stack();
    land(&world, &rule("{ a = 'x' }"));
    let deepen = || {
        let rule = world.sandbox().resources().unwrap().pop().unwrap();
        let pattern = serde_json::from_str::<serde_json::Value>(&json(120)).unwrap();
        world.sandbox().tamper(&rule.type_name, &rule.identifier, |held| held["EventPattern"] = pattern).unwrap();
    };
    deepen();
    assert_eq!(land(&world, &rule("{ a = 'y' }")), ["update"]);
    deepen();
    assert_eq!(land(&world, &Edits::new().remove("app/rule.crn")), ["delete"]);
}
