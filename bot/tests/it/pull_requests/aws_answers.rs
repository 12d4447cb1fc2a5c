//! What the comments say when AWS does not hold just what it was sent.

use carina_sandbox::{Conditions, Quirks};
use carina_testkit::text::assert_says;
use serde_json::{Value as Json, json};

use super::world::*;

const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";
const BOTH_RANGES: &str = r#"cidr_block is "10.9.0.0/16" in AWS and "10.0.0.0/16" in the files"#;

fn with_another_range() -> World {
    let world = World::applied(&stack("app", VPC));
    let id = world.sandbox().resources().unwrap().remove(0).identifier;
    world.sandbox().tamper("AWS::EC2::VPC", &id, |vpc| vpc["CidrBlock"] = json!("10.9.0.0/16")).unwrap();
    world.writes();
    world
}

#[test]
fn drift_that_needs_a_replacement_is_a_caution_and_the_merge_leaves_it() {
    let world = with_another_range();
    let pull = world.open(&stack("app", &(VPC.to_owned() + &parameter("a", "1"))));
    assert_says(&pull.plan(), &["[!CAUTION]", "**Changed in AWS, and left so**", BOTH_RANGES]);
    world.merge(&pull);
    assert_eq!(world.writes().len(), 1);
    assert_eq!(world.value("a").as_deref(), Some("1"));
}

#[test]
fn a_replacement_that_an_older_row_cannot_explain_shows_both_values() {
    let world = with_another_range();
    let file = world.in_bucket("app.json");
    let mut state: Json = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    state["resources"][0].as_object_mut().unwrap().remove("last_write").unwrap();
    std::fs::write(file, state.to_string()).unwrap();
    let pull = world.open(&stack("app", &(VPC.to_owned() + &parameter("a", "1"))));
    assert_says(&pull.plan(), &["**Check before replacing**", BOTH_RANGES]);
}

#[test]
fn the_result_warns_of_a_change_that_aws_ignored() {
    let world = one_stack();
    let quirks = Quirks { ignore_changes: vec!["Value".into()], ..Quirks::default() };
    world.sandbox().set_conditions(&Conditions { quirks, ..Conditions::default() }).unwrap();
    let pull = world.open(&set_a("2"));
    world.merge(&pull);
    assert_says(
        &pull.last_said(),
        &["[!WARNING]", "AWS does not show all that was sent to `a`", "ignored the change to value"],
    );
}

#[test]
fn a_type_that_the_facts_say_holds_data_waits_for_allow_destroy() {
    let cluster = "let metrics = awscc.timestream.InfluxDbCluster { name = 'metrics' }\n";
    let world = World::applied(&stack("app", &(cluster.to_owned() + &parameter("a", "1"))));
    let pull = world.open(&stack("app", &parameter("a", "1")));
    world.merge(&pull);
    assert_says(&pull.last_said(), &["needs `--allow-destroy`"]);
    assert_eq!(world.sandbox().resources().unwrap().len(), 2);
}
