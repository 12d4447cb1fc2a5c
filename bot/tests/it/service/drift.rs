//! The service's timer opens drift issues. `action::drift` follows an issue through its life.

use carina_testkit::github::MergeStyle;
use carina_testkit::process::wait_until;
use carina_testkit::text::assert_says;

use super::world::{LOG_GROUP, World};

#[test]
fn the_timer_opens_an_issue_and_closes_it() {
    let world = World::new();
    let node = world.serve_with(&[("CARINA_DRIFT_INTERVAL", "2s")]);
    let pull = world.propose("audit");
    node.deliver(&world);
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    let set_retention = |days: u32| {
        world.cloud.sandbox.tamper(LOG_GROUP, "audit", |group| group["RetentionInDays"] = days.into()).unwrap();
    };
    set_retention(90);
    wait_until(|| !world.repo.issues().is_empty());
    assert_says(&world.repo.issues()[0].body, &["90 -> 7"]);
    set_retention(7);
    wait_until(|| !world.repo.issues()[0].open);
    assert_eq!(world.repo.issues().len(), 1);
}
