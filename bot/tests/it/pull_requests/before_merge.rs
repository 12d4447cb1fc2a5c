//! `/carina apply` on an open pull request, and the holds that it leaves.

use carina_testkit::github::{Edits, Pull};

use super::world::*;

fn approved(world: &World, edits: &Edits) -> Pull {
    let pull = world.open(edits);
    pull.approve("reviewer");
    pull
}

fn applied_early(world: &World, edits: &Edits) -> Pull {
    let pull = approved(world, edits);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &[" applied", "now **holds**"]);
    world.writes();
    pull
}

#[track_caller]
fn assert_refused(world: &World, pull: &Pull, reasons: &[&str]) {
    let answer = world.ask(pull, "writer", "/carina apply");
    assert_says(&answer, &["refused, and nothing was changed"]);
    assert_says(&answer, reasons);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn an_approved_plan_is_applied_whatever_our_own_check_says_and_its_merge_has_nothing_left() {
    let world = one_stack();
    let pull = approved(&world, &set_a("2").stack("broken", "let = \n"));
    assert_eq!(pull.conclusion(), "failure");
    assert_says(&world.ask(&pull, "writer", "/carina apply app"), &["1 stack applied"]);
    assert_eq!(world.writes(), ["update a"]);
    pull.push(&Edits::new().remove("broken"));
    world.deliver();
    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack up to date"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn only_a_current_approval_by_another_writer_counts() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    ["writer", "triager", "stranger"].into_iter().for_each(|who| pull.approve(who));
    assert_refused(&world, &pull, &["needs 1 more approval"]);

    pull.approve("reviewer");
    let reviewed = pull.head();
    pull.push(&set_a("3"));
    world.deliver();
    pull.review("second-reviewer", "APPROVED", &reviewed);
    assert_refused(&world, &pull, &["An approval given before the plan last changed does not count"]);

    pull.approve("reviewer");
    pull.review("reviewer", "DISMISSED", &pull.head());
    assert_refused(&world, &pull, &["needs 1 more approval"]);
}

#[test]
fn an_approval_does_not_cover_what_drift_has_added_since() {
    let world = one_stack();
    let pull = approved(&world, &added("app", "b"));
    world.drift("a", "urgent-fix");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["1 stack waiting", "urgent-fix"]);
    assert_says(&pull.plan(), &["Not accepted yet"]);
    assert_refused(&world, &pull, &["does not count"]);
    pull.approve("reviewer");
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.sorted_writes(), ["create b", "update a"]);
}

#[test]
fn an_approval_survives_a_rebase_that_leaves_the_plan_the_same() {
    let world = one_stack();
    let pull = approved(&world, &set_a("2"));
    world.configure("# Nothing yet\n");
    pull.rebase();
    world.deliver();
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn each_thing_that_is_missing_is_named() {
    let world = World::with(&[("app", &(parameter("a", "1") + &log_group("audit")))]);
    let pull = approved(&world, &set_a("2"));
    pull.set_draft(true);
    pull.review("second-reviewer", "CHANGES_REQUESTED", &pull.head());
    assert_refused(&world, &pull, &["is a draft", "`second-reviewer` has requested changes", "--allow-destroy"]);
    pull.close();
    assert_refused(&world, &pull, &["closed without being merged"]);

    let fork = world.repo.open_from_fork("writer", &added("app", "b"));
    world.deliver();
    world.ask(&fork, "maintainer", "/carina plan");
    fork.approve("reviewer");
    assert_refused(&world, &fork, &["from a fork"]);

    world.configure("apply_before_merge = false\n");
    assert_refused(&world, &approved(&world, &added("app", "c")), &["turn off applying before the merge"]);
}

#[test]
fn nothing_is_applied_that_the_commands_author_could_not_have_seen() {
    // The plan of the push is still to come, or has been posted and even approved by the time of the job.
    for (is_planned_first, reason) in [(false, "No plan of `app` has been posted"), (true, "posted after that comment")]
    {
        let world = one_stack();
        let pull = approved(&world, &set_a("2"));
        let command = pull.comment("maintainer", "/carina apply");
        let commanded = world.events();
        pull.push(&set_a("slipped-in"));
        if is_planned_first {
            world.deliver();
            pull.approve("reviewer");
        }
        world.bot.work_off(commanded);
        assert_says(&pull.answer_to(command), &["refused", reason]);
        assert_eq!(world.writes(), NOTHING);
    }
}

#[test]
fn a_stack_is_not_applied_without_the_one_that_it_waits_for() {
    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let pull = approved(&world, &network_and_app("10.1.0.0/16"));
    assert_says(&world.ask(&pull, "writer", "/carina apply app"), &["`app` can only be applied after `network`"]);
    assert_eq!(world.writes(), NOTHING);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["2 stacks applied"]);
}

#[test]
fn a_hold_keeps_others_out_until_its_pull_request_merges() {
    let world = one_stack();
    let other = approved(&world, &added("app", "theirs"));
    let holder = applied_early(&world, &added("app", "early"));
    let held_by = format!("by #{}", holder.number);
    assert_says(&other.plan(), &[&format!("**Held** {held_by}"), &format!("Applied {held_by}, which is not merged")]);
    other.approve("reviewer");
    assert_refused(&world, &other, &[&format!("is held {held_by}")]);

    world.ask(&holder, "writer", "/carina plan");
    world.merge(&other);
    assert_says(&world.ask(&other, "writer", "/carina apply"), &["waiting", &format!("It is held {held_by}")]);
    assert_eq!(world.writes(), NOTHING);

    world.merge(&holder);
    assert_eq!(world.writes(), ["create theirs"]);
    assert_says(&other.last_said(), &["1 stack applied"]);
    applied_early(&world, &added("app", "next"));
}

#[test]
fn taking_an_applied_change_back_plans_its_undoing() {
    let world = one_stack();
    let pull = applied_early(&world, &set_a("2"));
    pull.push(&set_a("1"));
    world.deliver();
    assert_says(&pull.plan(), &[r#""2" -> "1""#]);
    world.merge(&pull);
    assert_eq!(world.value("a").as_deref(), Some("1"));
}

#[test]
fn closing_says_what_is_live_and_the_hold_stays_until_it_is_released() {
    let world = one_stack();
    let pull = applied_early(&world, &set_a("2").stack("fresh", &parameter("b", "1")));
    pull.close();
    world.deliver();
    assert_says(
        &pull.last_said(),
        &["its changes are live", r#""2" -> "1""#, "- awscc.ssm.Parameter b", "/carina unlock"],
    );

    let other = approved(&world, &added("app", "c"));
    assert_refused(&world, &other, &["is held by"]);
    assert_says(&world.ask(&other, "writer", "/carina unlock"), &["There is no hold to release"]);
    assert_says(&world.ask(&pull, "writer", "/carina unlock"), &["Released the hold on", "`app`", "`fresh`"]);
    assert_omits(&other.plan(), &["Held"]);
    assert_eq!(world.writes(), NOTHING);
    world.merge(&other);
    assert_eq!(world.sorted_writes(), ["create c", "update a"]);
}

#[test]
fn unlocking_leaves_the_lock_of_a_running_apply() {
    let world = one_stack();
    let pull = applied_early(&world, &set_a("2"));
    std::fs::write(world.in_bucket("app.json.lock"), "someone's lock").unwrap();
    assert_says(&world.ask(&pull, "writer", "/carina unlock app"), &["Released the hold on `app`"]);
    assert_says(&world.ask(&pull, "writer", "/carina unlock app"), &["never released from here"]);
    assert!(world.in_bucket("app.json.lock").exists());
}

#[test]
fn the_holders_merge_takes_the_hold_out_of_other_comments() {
    let world = one_stack();
    let holder = applied_early(&world, &added("app", "early"));
    let other = world.open(&added("app", "other"));
    assert_says(&other.plan(), &["Held"]);
    world.merge(&holder);
    assert_omits(&other.plan(), &["Held"]);
}
