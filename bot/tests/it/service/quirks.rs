//! The whole path, on a cloud that misbehaves as AWS does.

use carina_sandbox::Quirks;
use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::Ran;
use carina_testkit::text::assert_says;
use tempfile::TempDir;

use super::node::Node;
use super::world::{World, plan_comment, plan_conclusion};

const SHOP: &str = r#"
let balancer = awscc.elasticloadbalancingv2.LoadBalancer {
  name    = 'Shop'
  subnets = ['subnet-0123456789abcdef0', 'subnet-0fedcba9876543210']

  load_balancer_attributes = [{ key = 'idle_timeout.timeout_seconds', value = 'SECONDS' }]
}

let orders = awscc.dynamodb.Table {
  table_name   = 'Orders'
  billing_mode = 'PAY_PER_REQUEST'

  attribute_definitions = [
    { attribute_name = 'Customer', attribute_type = 'S' },
    { attribute_name = 'Placed', attribute_type = 'N' },
    { attribute_name = 'Status', attribute_type = 'S' },
  ]
  key_schema = [{ attribute_name = 'Customer', key_type = 'HASH' }, { attribute_name = 'Placed', key_type = 'RANGE' }]
  global_secondary_indexes = [{
    index_name = 'ByStatus'
    key_schema = [{ attribute_name = 'Status', key_type = 'HASH' }]
    projection = { projection_type = 'ALL' }
  }]
}

let role = awscc.iam.Role {
  role_name = 'Checkout'

  assume_role_policy_document = {
    version   = '2012-10-17'
    statement = [{ effect = 'Allow', principal = { service = 'lambda.amazonaws.com' }, action = 'sts:AssumeRole' }]
  }
}

let checkout = awscc.lambda.Function {
  function_name = 'Checkout'
  role          = role.arn
  runtime       = 'python3.13'
  handler       = 'index.handle'
  timeout       = SECONDS
  code          = { zip_file = 'def handle(event, context): pass' }
  environment   = { variables = { TABLE = orders.arn, HOST = balancer.dns_name } }
}
"#;

#[test]
fn a_balancer_a_table_a_function_and_its_role_are_merged_and_then_plan_nothing() {
    let world = World::new();
    world.cloud.sandbox.set_quirks(Quirks::all()).unwrap();
    let node = world.serve();

    merge(&world, &node, "20", "4 to add", "4 created");
    let created = world.cloud.sandbox.resources().unwrap();
    assert_eq!(created.len(), 4);
    assert!(created.iter().any(|table| table.identifier == "orders"), "the sandbox did not misbehave");

    merge(&world, &node, "30", "2 to change", "2 updated");
    let updated = world.cloud.sandbox.resources().unwrap();
    assert!(updated.iter().map(|one| &one.identifier).eq(created.iter().map(|one| &one.identifier)));
    assert!(updated.iter().any(|function| function.properties["Timeout"] == 30));
}

/// Takes one pull request from its plan comment to an empty plan.
#[track_caller]
fn merge(world: &World, node: &Node, seconds: &str, planned: &str, applied: &str) {
    let pull = world.repo.open("writer", &Edits::new().write("app/shop.crn", &SHOP.replace("SECONDS", seconds)));
    node.deliver(world);
    assert_says(&plan_comment(&pull), &[planned, "Merging applies this plan"]);
    assert_eq!(plan_conclusion(&pull).as_deref(), Some("success"));

    pull.merge("writer", MergeStyle::Squash);
    node.deliver(world);
    assert_says(&pull.bot_comments()[1].body, &[applied]);

    let checkout = TempDir::new().unwrap();
    world.repo.shallow_checkout(checkout.path());
    let plan = Ran::of(world.binary(&["plan", "--detailed-exitcode", "app"]).current_dir(checkout.path()));
    plan.exits(0).says(&["No changes"]);
}
