//! States and records in a bucket that demands KMS.

use carina_testkit::aws::{EncryptionPolicy, Rule, Trouble};
use carina_testkit::github::{Edits, MergeStyle};

use super::world::{STATE_KEY, World};

const KMS_KEY: &str = "arn:aws:kms:us-east-1:111122223333:key/states";

fn demanding(policy: EncryptionPolicy) -> World {
    let world = World::new();
    world.proxy.set_rules([Rule::on("PUT", "", Trouble::Demand(policy))]);
    world
}

/// Takes a pull request to its apply, and gives how each object is then encrypted, the state first.
fn apply_a_merge(world: &World, settings: &[(&str, &str)]) -> Vec<String> {
    let node = world.serve_with(settings);
    let pull = world.propose("audit");
    node.deliver(world);
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(world);
    assert_eq!(world.log_groups(), ["audit"]);
    let keys = world.bucket.keys();
    assert!(keys[0] == STATE_KEY && keys.iter().any(|key| key.starts_with("carina-bot/")), "{keys:?}");
    keys.iter().map(|key| world.bucket.encryption_of(key).unwrap_or_default()).collect()
}

fn name_key_in_backend(world: &World, kms_key: &str) {
    let bucket = &world.bucket.name;
    let text = format!("backend s3 {{ bucket = '{bucket}'  key = '{STATE_KEY}'  kms_key_id = '{kms_key}' }}");
    world.repo.push("main", "writer", &Edits::new().write("app/backend.crn", &text));
    world.github.take_events();
}

#[test]
fn the_buckets_default_key_is_used_with_no_setting() {
    for policy in [EncryptionPolicy::AlgorithmIfAny("aws:kms"), EncryptionPolicy::KmsKey(KMS_KEY)] {
        let world = demanding(policy);
        world.bucket.encrypt_by_default_with(KMS_KEY);
        let used = apply_a_merge(&world, &[]);
        assert!(used.iter().all(|key| key == KMS_KEY), "{used:?}");
    }
}

#[test]
fn the_stack_names_its_states_key_and_the_operator_that_of_the_records() {
    let world = demanding(EncryptionPolicy::Algorithm("aws:kms"));
    name_key_in_backend(&world, "alias/the-stacks");
    let records = format!("s3://{}?kms_key_id={KMS_KEY}", world.bucket.name);
    let used = apply_a_merge(&world, &[("CARINA_RECORDS", &records)]);
    assert!(used[0] == "alias/the-stacks" && used[1..].iter().all(|key| key == KMS_KEY), "{used:?}");
}

#[test]
fn a_stacks_key_is_not_used_for_the_records_beside_it() {
    let world = World::new();
    world.bucket.encrypt_by_default_with(KMS_KEY);
    name_key_in_backend(&world, "alias/the-stacks");
    let used = apply_a_merge(&world, &[]);
    assert!(used[0] == "alias/the-stacks" && used[1..].iter().all(|key| key == KMS_KEY), "{used:?}");
}
