//! The stacks in `deploy/`, which provision the bot itself.

use serde_json::{Value as Json, json};

use super::world::{Ran, World};

/// Applies one of them to the sandbox, and returns its exports.
fn deploy(world: &World, stack: &str) -> Json {
    for dir in [stack, "foundation"] {
        let source = format!("{}/../deploy/{dir}/main.crn", env!("CARGO_MANIFEST_DIR"));
        world.write(&format!("{dir}/main.crn"), &std::fs::read_to_string(source).unwrap());
    }
    Ran::of(&mut world.binary(&["apply", "--auto-approve", stack])).ends(0);
    Ran::of(&mut world.binary(&["plan", "--detailed-exitcode", stack])).ends(0);
    serde_json::from_str(&Ran::of(world.binary(&["export", "--json"]).current_dir(world.path(stack))).ends(0).text)
        .unwrap()
}

fn properties(world: &World, type_name: &str, identifier: &str) -> Json {
    let mut all = world.cloud.sandbox.resources().unwrap().into_iter();
    all.find(|one| one.type_name == type_name && one.identifier.ends_with(identifier)).unwrap().properties
}

#[test]
fn the_services_stack_gives_a_fifo_queue_with_a_place_for_failures() {
    let world = World::new();
    let exports = deploy(&world, "service");
    let queue = properties(&world, "AWS::SQS::Queue", exports["queue_url"].as_str().unwrap());
    let failed = properties(&world, "AWS::SQS::Queue", "carina-bot-failed.fifo");
    assert_eq!(queue["FifoQueue"], true);
    assert_eq!(queue["RedrivePolicy"], json!({ "deadLetterTargetArn": failed["Arn"], "maxReceiveCount": 12 }));
    let trust = properties(&world, "AWS::IAM::Role", "carina-bot-apply")["AssumeRolePolicyDocument"].to_string();
    assert!(trust.contains(exports["service_role"].as_str().unwrap()), "{trust}");
}

#[test]
fn the_actions_apply_role_trusts_only_the_default_branch() {
    let world = World::new();
    deploy(&world, "action");
    let trust = &properties(&world, "AWS::IAM::Role", "carina-action-apply")["AssumeRolePolicyDocument"]["Statement"];
    assert_eq!(trust.as_array().unwrap().len(), 1);
    let subject = &trust[0]["Condition"]["StringEquals"]["token.actions.githubusercontent.com:sub"];
    assert_eq!(subject, "repo:acme/infra:ref:refs/heads/main");
}
