//! Ways in which a change could reach the cloud, or be left there, without anyone else having agreed to it.

use carina_testkit::github::{Edits, Effect, MergeStyle, Pull};

use super::world::*;

#[test]
fn whoever_applies_early_cannot_also_be_the_approver() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    let answer = world.ask(&pull, "reviewer", "/carina apply");
    assert_says(&answer, &["refused", "needs 1 more approval", "whoever applies"]);
    assert_omits(&answer, &["before the plan last changed"]);
    assert_eq!(world.writes(), NOTHING);

    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

/// A pull request by `writer` that `reviewer` has added to and then approved, under a rule that asks for one approval.
fn pushed_to_by_its_approver() -> (World, Pull) {
    let world = one_stack();
    world.configure("[[rule]]\napprovals = 1\n");
    let pull = world.open(&set_a("2"));
    pull.push_as("reviewer", &added("app", "own"));
    pull.push(&set_a("3"));
    world.deliver();
    pull.approve("reviewer");
    (world, pull)
}

#[test]
fn whoever_pushes_to_a_colleagues_branch_cannot_approve_or_confirm_it() {
    let (world, pull) = pushed_to_by_its_approver();
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "whoever pushed to the branch"]);
    pull.merge("reviewer", MergeStyle::Squash);
    world.deliver();
    assert_says(&pull.last_said(), &["waiting", "needs 1 more approval"]);
    assert_says(&world.ask(&pull, "reviewer", "/carina apply"), &["waiting", "needs 1 more approval"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "second-reviewer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create own", "update a"]);
}

#[test]
fn nor_can_they_approve_it_through_another_pull_request() {
    let (world, pull) = pushed_to_by_its_approver();
    world.merge(&pull);
    let other = world.repo.open("admin", &added("app", "b"));
    world.deliver();
    other.approve("reviewer");
    world.merge(&other);
    assert_says(&world.ask(&other, "reviewer", "/carina apply"), &["waiting", "needs 1 more approval"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_reviewer_who_only_brings_the_branch_up_to_date_still_approves_it() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    world.configure("[[rule]]\napprovals = 1\n");
    pull.approve("reviewer");
    pull.rebase_as("reviewer");
    world.deliver();
    world.merge(&pull);
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn a_merge_is_not_judged_while_github_fails_to_say_who_pushed() {
    let (world, pull) = pushed_to_by_its_approver();
    pull.merge("maintainer", MergeStyle::Squash);
    world.github.inject("GET", "/activity", 4, Effect::Status(502));
    world.bot.handle(&world.events()[0]).unwrap_err();
    world.catch_up();
    assert_says(&pull.last_said(), &["waiting", "needs 1 more approval"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn restoring_a_branch_keeps_its_pushers_and_adds_none() {
    let (world, pull) = pushed_to_by_its_approver();
    pull.delete_and_restore_branch("second-reviewer");
    world.deliver();
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "whoever pushed to the branch"]);
    pull.approve("second-reviewer");
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create own", "update a"]);
}

#[test]
fn a_log_that_is_a_moment_behind_is_waited_for() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    pull.delay_log(1);
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn with_its_pushers_unknown_a_pull_request_is_applied_only_by_merging() {
    for status in [None, Some(403), Some(404)] {
        let world = one_stack();
        world.configure("[[rule]]\napprovals = 1\n");
        let pull = world.open(&set_a("2"));
        pull.approve("reviewer");
        match status {
            Some(status) => world.github.inject("GET", "/activity", usize::MAX, Effect::Status(status)),
            None => pull.delay_log(usize::MAX),
        }
        assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "does not say who pushed"]);
        assert_eq!(world.writes(), NOTHING);
        world.merge(&pull);
        assert_eq!(world.writes(), ["update a"]);
    }
}

/// A pull request that has made the new stack `fresh` live.
fn applied_new_stack(world: &World) -> Pull {
    let pull = world.open(&stack("fresh", &parameter("b", "1")));
    pull.approve("reviewer");
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["create b"]);
    pull
}

fn ways_to_drop_it() -> [Edits; 2] {
    [Edits::new().remove("fresh"), Edits::new().write("fresh/main.crn", &source("other", &parameter("c", "1")))]
}

#[test]
fn a_new_stack_that_was_applied_early_cannot_be_dropped_unnoticed() {
    for edits in ways_to_drop_it() {
        let world = one_stack();
        let pull = applied_new_stack(&world);
        pull.push(&edits);
        world.deliver();
        assert_eq!(pull.conclusion(), "failure");
        assert_says(&pull.plan(), &["`s3://state/fresh.json`", "Restore the stack"]);
        pull.approve("reviewer");
        assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused"]);

        world.merge(&pull);
        assert_says(&format!("{:?}", pull.bot_comments()), &["may still be live"]);
        assert_eq!(world.writes(), NOTHING);

        // The hold has ended, so another pull request can take the state up.
        world.merge(&world.open(&Edits::new().write("again/main.crn", &source("fresh", ""))));
        assert_eq!(world.writes(), ["delete b"]);
    }
}

#[test]
fn closing_says_what_a_dropped_stack_has_left_live() {
    let world = one_stack();
    let pull = applied_new_stack(&world);
    pull.push(&Edits::new().remove("fresh"));
    pull.close();
    world.deliver();
    assert_says(&pull.last_said(), &["may still be live", "`s3://state/fresh.json`", "/carina unlock"]);
    assert_says(&world.ask(&pull, "writer", "/carina unlock"), &["`fresh`"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_new_stack_can_be_dropped_once_it_is_emptied_and_released() {
    let world = one_stack();
    let pull = applied_new_stack(&world);
    pull.push(&stack("fresh", ""));
    world.deliver();
    pull.approve("reviewer");
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["delete b"]);
    pull.push(&Edits::new().remove("fresh"));
    world.deliver();
    world.ask(&pull, "writer", "/carina unlock");
    assert_eq!(pull.conclusion(), "success");
}

#[test]
fn approving_a_colleagues_plan_does_not_approve_ones_own_change_in_it() {
    for is_pushed in [false, true] {
        let world = one_stack();
        world.configure("[[rule]]\napprovals = 1\n");
        if is_pushed {
            world.repo.push("main", "writer", &added("app", "own"));
            world.deliver();
        } else {
            world.merge(&world.open(&added("app", "own")));
        }
        let other = world.repo.open("reviewer", &added("app", "b"));
        world.deliver();
        other.approve("writer");
        assert_says(&world.ask(&other, "reviewer", "/carina apply"), &["refused", "needs 1 more approval"]);
        world.merge(&other);
        assert_says(&world.ask(&other, "writer", "/carina apply"), &["waiting", "needs 1 more approval"]);
        assert_eq!(world.writes(), NOTHING);
        world.ask(&other, "second-reviewer", "/carina apply");
        assert_eq!(world.sorted_writes(), ["create b", "create own"]);
    }
}

#[test]
fn two_people_can_approve_each_others_waiting_changes() {
    let world = one_stack();
    world.configure("[[rule]]\napprovals = 1\n");
    let first = world.open(&added("app", "b"));
    world.merge(&first);
    let second = world.repo.open("reviewer", &added("app", "c"));
    world.deliver();
    second.approve("writer");
    world.merge(&second);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&first, "reviewer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create b", "create c"]);
}

#[test]
fn a_direct_push_does_not_fill_in_what_a_review_left_unknown() {
    for is_early in [false, true] {
        let world = World::applied(&network_and_app("10.0.0.0/16"));
        let before = world.value("vpc");
        let pull = world.open(&network_and_app("10.1.0.0/16"));
        pull.approve("reviewer");
        let app = format!("let net = upstream_state {{ source = '../network' }}\n{}", parameter("vpc", "in pushed"));
        world.repo.push("main", "writer", &stack("app", &app));
        world.deliver();
        if is_early {
            world.ask(&pull, "writer", "/carina apply");
        } else {
            world.merge(&pull);
        }
        assert_says(&pull.last_said(), &["2 stacks waiting", "All is done but deleting", "in pushed"]);
        assert_eq!(world.writes(), ["create AWS::EC2::VPC"]);
        assert_eq!(world.value("vpc"), before);
        if !is_early {
            world.ask(&pull, "writer", "/carina apply");
            assert_eq!(world.writes()[0], "update vpc");
        }
    }
}
