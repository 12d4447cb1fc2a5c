//! Policies are asked again about a value that the plan did not know, before it is sent.

use super::policies::{against, govern, policy};
use super::world::*;

const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";
const NEW_VPC: &str = "create AWS::EC2::VPC";

fn governed(level: &str, body: &str) -> World {
    let world = World::with(&[("app", body)]);
    govern(&world, &policy(&against(level, "vpc-")));
    world
}

#[test]
fn a_value_that_turns_out_to_be_denied_is_not_sent_and_the_rest_is() {
    let world = governed("deny", &parameter("a", "1"));
    let late = [("a", "vpc.vpc_id"), ("b", "vpc.vpc_id"), ("fine", "\"in ${vpc.vpc_id}\""), ("next", "b.name")];
    let pull = world.open(&stack("app", &(late.map(|(name, value)| computed(name, value)).concat() + VPC)));
    assert_eq!(pull.conclusion(), "success");
    world.merge(&pull);
    assert_eq!(world.writes(), [NEW_VPC, "create fine"]);
    assert_says(&pull.last_said(), &["1 stack waiting", "That is denied.", "once its values were known"]);
    world.ask(&pull, "admin", "/carina apply");
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn one_that_turns_out_to_need_accepting_goes_on_once_it_is() {
    let world = governed("confirm", &parameter("a", "1"));
    let pull = world.open(&stack("app", &(computed("a", "vpc.vpc_id") + VPC)));
    world.merge(&pull);
    assert_eq!(world.writes(), [NEW_VPC]);
    assert_says(&pull.last_said(), &["`/carina accept bad-value REASON`"]);
    world.ask(&pull, "reviewer", "/carina accept bad-value an ID is no secret");
    assert_eq!(world.writes(), ["update a"]);
    assert!(world.pending_applies().is_empty());
}

#[test]
fn a_value_from_another_stack_is_judged_once_that_is_applied() {
    let world = one_stack();
    govern(&world, &policy(&against("deny", "in vpc-")));
    let pull = world.open(&network_and_app("10.0.0.0/16"));
    world.merge(&pull);
    assert_eq!(world.writes(), [NEW_VPC]);
    assert_says(&pull.last_said(), &["1 stack waiting, 1 stack applied", "That is denied."]);
}

#[test]
fn the_instances_of_a_loop_of_unknown_size_are_judged() {
    let world = governed("deny", &parameter("a", "1"));
    let each = "let each = for block in vpc.cidr_block_associations {\n  awscc.ssm.Parameter { type = 'String'  value = \"vpc-${block}\" }\n}\n";
    let pull = world.open(&stack("app", &(parameter("a", "1") + VPC + each)));
    assert_eq!(pull.conclusion(), "success");
    world.merge(&pull);
    assert_eq!(world.writes(), [NEW_VPC]);
    assert_says(&pull.last_said(), &["That is denied."]);
}

#[test]
fn a_replacement_that_deletes_first_is_stopped_before_its_delete() {
    let replaced = |name: &str, value: &str| {
        let directives = "directives { delete_before_create = true }";
        format!(
            "let a = awscc.ssm.Parameter {{\n  name = '{name}'\n  type = 'String'\n  value = {value}\n  {directives}\n}}\n"
        )
    };
    let world = governed("deny", &replaced("old", "'1'"));
    let pull = world.open(&stack("app", &(replaced("new", "vpc.vpc_id") + VPC)));
    assert_omits(&pull.plan(), &["unknown-at-delete"]);
    world.merge(&pull);
    assert_eq!(world.writes(), [NEW_VPC]);
    assert_eq!(world.value("old").unwrap(), "1");
}

#[test]
fn the_comment_warns_of_a_value_that_comes_only_after_the_delete() {
    let network = |second: u8| {
        format!(
            "let vpc = awscc.ec2.Vpc {{\n  cidr_block = '10.{second}.0.0/16'\n  directives {{ delete_before_create = true }}\n}}\n\
             let subnet = awscc.ec2.Subnet {{ vpc_id = vpc.vpc_id  cidr_block = '10.{second}.1.0/24' }}\n"
        )
    };
    let world = World::with(&[("app", &network(0))]);
    let pull = world.open(&stack("app", &network(1)));
    assert_omits(&pull.plan(), &["unknown-at-delete"]);
    govern(&world, &policy(&against("deny", "bad")));
    world.ask(&pull, "writer", "/carina plan");
    assert_says(&pull.plan(), &["unknown-at-delete", "vpc_id is known only after the old object is deleted"]);
    world.merge(&pull);
    assert_eq!(world.writes().len(), 4);
}
