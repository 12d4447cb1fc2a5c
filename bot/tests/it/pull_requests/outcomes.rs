//! How a merge's apply ends is told once, on its pull request and its commit, and only when it is the end.

use carina_bot::event::{Event, EventKind};
use carina_bot::forge::Conclusion;
use carina_bot::render::{ResultKind, Retry};
use carina_bot::workflow::{APPLY_CHECK, Handled, Job, may_pass};
use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::github::{Edits, MergeStyle, Pull, TokenKind};
use serde_json::json;

use super::world::*;

fn fail_creates(world: &World, code: &str) {
    world.sandbox().set_faults([Fault::on(Action::Create, Effect::Fail(code.to_owned())).of_type(PARAMETER)]).unwrap();
}

/// Gives its commit and its push event.
fn merge_unheard(world: &World, pull: &Pull) -> (String, Event) {
    (pull.merge("maintainer", MergeStyle::Squash), world.events().pop().unwrap())
}

fn attempt(world: &World, event: &Event, retry: Retry) -> anyhow::Result<Handled> {
    world.bot.run(&Job { retry, ..Job::new(event, &world.bot.forge) })
}

fn conclusion(world: &World, commit: &str) -> Option<String> {
    world.repo.check(commit, APPLY_CHECK)?.conclusion
}

fn results(pull: &Pull) -> Vec<String> {
    pull.bot_comments().into_iter().skip(1).map(|comment| comment.body).collect()
}

#[test]
fn a_failure_that_may_pass_is_tried_again_for_what_is_left() {
    let world = one_stack();
    let pull = world.open(&added("app", "b").write("app/logs.crn", &log_group("audit")));
    let (commit, push) = merge_unheard(&world, &pull);
    fail_creates(&world, "ServiceInternalError");
    assert!(may_pass(&attempt(&world, &push, Retry::Automatic).unwrap_err()));
    assert_says(&pull.last_said(), &["ServiceInternalError", "This is tried again by itself"]);
    assert_eq!(conclusion(&world, &commit), None);

    world.sandbox().set_faults([]).unwrap();
    world.writes();
    attempt(&world, &push, Retry::Automatic).unwrap();
    assert_eq!(world.writes(), ["create b"]);
    let [result] = results(&pull).try_into().unwrap();
    assert_says(&result, &["1 stack applied", "2 created"]);
    assert_omits(&result, &["ServiceInternalError"]);
    assert_eq!(conclusion(&world, &commit).as_deref(), Some("success"));
}

#[test]
fn another_try_does_only_what_was_authorized() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    let (_, push) = merge_unheard(&world, &pull);
    fail_creates(&world, "ServiceInternalError");
    attempt(&world, &push, Retry::Automatic).unwrap_err();
    world.sandbox().set_faults([]).unwrap();
    world.drift("a", "urgent-fix");
    world.writes();
    attempt(&world, &push, Retry::Automatic).unwrap();
    assert_says(&pull.last_said(), &["1 stack waiting", "urgent-fix"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_lasting_failure_and_the_last_try_wait_for_a_person_and_turn_the_commit_red() {
    for (code, retry) in [("InvalidRequest", Retry::Automatic), ("ServiceInternalError", Retry::ByHand)] {
        let world = one_stack();
        let pull = world.open(&added("app", "b"));
        let (commit, push) = merge_unheard(&world, &pull);
        fail_creates(&world, code);
        attempt(&world, &push, retry).unwrap();
        let check = world.repo.check(&commit, APPLY_CHECK).unwrap();
        assert_eq!((check.conclusion.as_deref(), check.actions.len()), (Some("failure"), 0));
        assert_says(&check.summary, &["1 stack failed", code, "This is the result of #2"]);

        world.sandbox().set_faults([]).unwrap();
        world.writes();
        assert_eq!(attempt(&world, &push, retry).unwrap().conclusion, Some(Conclusion::Failure));
        assert_eq!((world.writes().len(), results(&pull).len()), (0, 1));
        world.ask(&pull, "writer", "/carina apply");
        assert_eq!(conclusion(&world, &commit).as_deref(), Some("success"));
    }
}

#[test]
fn the_commit_is_green_only_once_every_stack_is_applied() {
    let world = World::with(&[("one", &log_group("first")), ("two", &log_group("second"))]);
    let pull = world.open(&stack("one", "").stack("two", ""));
    let commit = world.merge(&pull);
    for (name, expected) in [("one", "action_required"), ("two", "success")] {
        assert_eq!(conclusion(&world, &commit).as_deref(), Some("action_required"));
        world.ask(&pull, "writer", &format!("/carina apply {name} --allow-destroy"));
        assert_eq!(conclusion(&world, &commit).as_deref(), Some(expected));
    }
}

#[test]
fn the_commit_is_not_green_while_a_stack_could_not_even_be_queued() {
    let world = one_stack();
    let elsewhere = source("far", &parameter("far", "1")).replace("'state'", "'other'");
    let (commit, push) = merge_unheard(&world, &world.open(&set_a("2").write("far/main.crn", &elsewhere)));
    let (bucket, aside) = (world.sandbox_dir().join("s3/other"), world.sandbox_dir().join("aside"));
    std::fs::rename(&bucket, &aside).unwrap();
    std::fs::write(&bucket, "").unwrap();
    world.bot.handle(&push).unwrap_err();
    assert_eq!((world.value("a").as_deref(), conclusion(&world, &commit)), (Some("2"), None));

    std::fs::remove_file(&bucket).unwrap();
    std::fs::rename(&aside, &bucket).unwrap();
    world.bot.handle(&push).unwrap();
    assert_eq!(conclusion(&world, &commit).as_deref(), Some("success"));
}

#[test]
fn a_result_names_its_imports_moves_and_forgets() {
    let world = World::with(&[("app", &(parameter("old", "1") + &parameter("kept", "1")))]);
    world.sandbox().plant("eu-west-1", "AWS::Logs::LogGroup", json!({ "LogGroupName": "found" })).unwrap();
    let blocks = "let new = awscc.ssm.Parameter { name = 'old'  type = 'String'  value = '1' }
        moved { from = awscc.ssm.Parameter 'old'  to = awscc.ssm.Parameter 'new' }
        removed { from = awscc.ssm.Parameter 'kept' }
        import { to = awscc.logs.LogGroup 'found'  id = 'found' }\n";
    let pull = world.open(&stack("app", &(log_group("found") + blocks)));
    world.writes();
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
    let told = [
        "1 stack applied",
        "Imported `awscc.logs.LogGroup` `found` from `found`.",
        "Moved `old` to `awscc.ssm.Parameter` `new`.",
        "Forgot `awscc.ssm.Parameter` `kept` (`kept`), which stays in AWS.",
    ];
    assert_says(&pull.last_said(), &told);
}

#[test]
fn two_runs_that_both_post_a_result_leave_one() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    let (_, push) = merge_unheard(&world, &pull);
    let gate = world.github.pause("POST", "/comments");
    std::thread::scope(|scope| {
        scope.spawn(|| world.action(TokenKind::Workflow).handle(&push).unwrap());
        gate.wait_until_reached();
        world.action(TokenKind::Workflow).handle(&push).unwrap();
        assert_eq!(results(&pull).len(), 1);
        drop(gate);
    });
    let [result] = results(&pull).try_into().unwrap();
    assert_says(&result, &["1 stack applied"]);
    assert_eq!(world.writes(), ["create b"]);
}

#[test]
fn a_run_whose_merge_another_run_has_failed_to_apply_fails_too() {
    let world = one_stack();
    let (first, second) = (world.open(&added("app", "b")), world.open(&Edits::new().write("README.md", "More\n")));
    let (_, first_push) = merge_unheard(&world, &first);
    let (_, second_push) = merge_unheard(&world, &second);
    fail_creates(&world, "InvalidRequest");
    let run = |push| world.action(TokenKind::Workflow).handle(push).unwrap();
    run(&second_push);
    let handled = run(&first_push);
    assert_eq!(handled.conclusion, Some(Conclusion::Failure));
    assert_says(&handled.summary, &["InvalidRequest", "`/carina apply`"]);
    assert_eq!(run(&second_push).conclusion, None);
    assert_eq!((world.writes().len(), results(&first).len()), (1, 1));
}

#[test]
fn a_merge_that_waits_does_not_hide_from_a_run_that_another_has_failed_on_the_same_stack() {
    let world = World::with(&[("app", &log_group("audit"))]);
    fail_creates(&world, "InvalidRequest");
    world.merge(&world.open(&added("app", "b")));
    let waiting = world.open(&stack("app", ""));
    world.merge(&waiting);
    assert_says(&waiting.last_said(), &["`app`: waiting"]);
    let handled = world.bot.handle(&event(EventKind::BranchMoved { push: None })).unwrap();
    assert_eq!(Vec::from_iter(handled.results.iter().map(|(_, kind)| *kind)), [ResultKind::Failed]);
}
