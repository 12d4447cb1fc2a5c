//! Each step of an authorization is used up when it is done.

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::github::{Edits, Pull};

use super::world::*;

fn with_logs() -> World {
    World::applied(&stack("app", &parameter("a", "1")).write("app/logs.crn", &log_group("audit")))
}

fn fail_parameters(world: &World) {
    let fault = Fault::on(Action::Create, Effect::Fail("InvalidRequest".into())).of_type(PARAMETER);
    world.sandbox().set_faults([fault]).unwrap();
}

/// Its replacement of the log group is done, and its new parameter has failed.
fn half_applied(world: &World) -> Pull {
    let pull = world.open(&added("app", "b"));
    world.ask(&pull, "writer", "/carina plan app --replace audit");
    world.merge(&pull);
    fail_parameters(world);
    world.ask(&pull, "writer", "/carina apply --allow-destroy");
    assert_eq!(world.sorted_writes(), ["create audit", "create b", "delete audit"]);
    world.sandbox().set_faults([]).unwrap();
    pull
}

#[test]
fn a_replacement_is_not_done_again_when_the_rest_is_retried() {
    let world = with_logs();
    world.ask(&half_applied(&world), "writer", "/carina apply --allow-destroy");
    assert_eq!(world.writes(), ["create b"]);
}

#[test]
fn a_replacement_is_not_done_again_by_the_merge_that_mends_the_rest() {
    let world = with_logs();
    half_applied(&world);
    world.merge(&world.open(&added("app", "c")));
    assert_eq!(world.sorted_writes(), ["create b", "create c"]);
}

#[test]
fn a_replacement_from_before_the_merge_is_not_done_again_by_the_merge() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    world.ask(&pull, "writer", "/carina plan app --replace a");
    pull.approve("reviewer");
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create a", "create b", "delete a"]);
    assert_omits(&pull.plan(), &["to replace"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_used_allow_destroy_does_not_destroy_a_later_object_of_that_name() {
    let world = with_logs();
    let first = world.open(&added("app", "b").remove("app/logs.crn"));
    world.merge(&first);
    fail_parameters(&world);
    world.ask(&first, "writer", "/carina apply --allow-destroy");
    world.merge(&world.open(&Edits::new().write("app/logs.crn", &log_group("audit"))));
    assert_eq!(world.sorted_writes(), ["create audit", "create b", "create b", "delete audit"]);

    world.sandbox().set_faults([]).unwrap();
    let last = world.open(&added("app", "c"));
    world.repo.push("main", "writer", &Edits::new().remove("app/logs.crn"));
    world.deliver();
    world.merge(&last);
    assert_says(&last.last_said(), &["waiting", "--allow-destroy"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_reviewed_delete_does_not_cover_an_object_that_has_since_taken_the_name() {
    let world = World::applied(&stack("app", "").write("app/a.crn", &parameter("a", "1")));
    let pull = world.open(&Edits::new().remove("app/a.crn"));
    assert!(world.run(world.checkout().path(), "apply app --auto-approve --replace a").status.success());
    world.writes();
    world.merge(&pull);
    assert_says(&pull.last_said(), &["The plan is no longer the one that was reviewed"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_create_that_was_done_does_not_bring_back_what_was_then_removed() {
    let world = one_stack();
    let logs = Edits::new().write("app/logs.crn", &log_group("audit"));
    fail_parameters(&world);
    world.merge(&world.open(&logs.clone().write("app/b.crn", &parameter("b", "1"))));
    let removal = world.open(&Edits::new().remove("app/logs.crn"));
    world.merge(&removal);
    world.ask(&removal, "writer", "/carina apply --allow-destroy");
    assert!(world.writes().contains(&"delete audit".to_owned()));

    let last = world.open(&added("app", "c"));
    world.repo.push("main", "writer", &logs);
    world.deliver();
    world.merge(&last);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn confirming_an_old_result_does_not_repeat_what_another_merge_has_since_done_of_it() {
    let world = with_logs();
    let (first, second) = (world.open(&set_a("2").remove("app/logs.crn")), world.open(&added("app", "b")));
    world.merge(&first);
    world.merge(&second);
    fail_parameters(&world);
    world.ask(&second, "writer", "/carina apply --allow-destroy");
    assert_eq!(world.sorted_writes(), ["create b", "delete audit", "update a"]);
    world.sandbox().set_faults([]).unwrap();
    world.drift("a", "1");
    assert_says(&world.ask(&first, "writer", "/carina apply --allow-destroy"), &["`app`: waiting"]);
    assert_eq!(world.value("a").as_deref(), Some("1"));
}
