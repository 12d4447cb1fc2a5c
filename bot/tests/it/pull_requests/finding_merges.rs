//! A merge is told from a direct push, however it lands and whatever GitHub does not know yet.

use std::time::Duration;

use carina_bot::event::{Event, EventKind};
use carina_bot::workflow::{APPLY_CHECK, NotKnownYet};
use carina_testkit::github::{Edits, Effect, Lag, MERGE_QUEUE_LOGIN, MergeStyle, Pull};

use super::world::*;

const STYLES: [MergeStyle; 3] = [MergeStyle::Commit, MergeStyle::Squash, MergeStyle::Rebase];

/// All that the Action hears of a merge.
fn last_push(world: &World) -> Event {
    world.events().into_iter().rfind(|event| matches!(event.kind, EventKind::BranchMoved { .. })).unwrap()
}

/// Its first commit adds the parameter, and its last touches no stack.
fn two_commits(world: &World, name: &str) -> Pull {
    let pull = world.repo.open("writer", &added("app", name));
    pull.push(&Edits::new().write("README.md", name));
    world.bot.work_off(world.events().split_off(1));
    pull
}

fn apply_check(world: &World, commit: &str) -> Option<String> {
    world.repo.check(commit, APPLY_CHECK)?.conclusion
}

#[test]
fn a_reviewed_merge_is_applied_at_once_whichever_answers_lag() {
    let refusing = |status| Lag { index: Some(status), ..Lag::INDEX };
    let world = one_stack();
    // With no style, it goes through the merge queue.
    let cases = [
        (Lag::INDEX, Some(MergeStyle::Squash)),
        (refusing(404), Some(MergeStyle::Rebase)),
        (refusing(422), Some(MergeStyle::Commit)),
        (Lag::INDEX_AND_LOG, Some(MergeStyle::Rebase)),
        (Lag::INDEX, None),
        (Lag::ALL, None),
    ];
    for (n, (lag, style)) in cases.into_iter().enumerate() {
        let pull = two_commits(&world, &format!("p{n}"));
        world.github.set_lag(lag);
        let commit = match style {
            Some(style) => pull.merge("maintainer", style),
            None => pull.land("maintainer", vec![pull.enqueue("maintainer")]),
        };
        world.bot.work_off(vec![last_push(&world)]);
        assert_eq!(world.writes(), [format!("create p{n}")], "{lag:?} {style:?}");
        assert_says(&pull.last_said(), &["1 stack applied"]);
        assert_eq!(apply_check(&world, &commit).as_deref(), Some("success"));
    }
}

#[test]
fn a_push_just_before_a_lagging_merge_is_no_part_of_it() {
    for style in STYLES {
        let mut world = World::with(&[("app", &parameter("a", "1")), ("web", &parameter("w", "1"))]);
        world.bot.workflow.set_patience(Duration::ZERO);
        let pull = two_commits(&world, "b");
        world.github.set_lag(Lag::ALL);
        let pushed = world.repo.push("main", "writer", &added("web", "unreviewed"));
        pull.merge("maintainer", style);
        world.bot.work_off(vec![last_push(&world)]);
        assert_eq!(world.writes(), ["create b"], "{style:?}");
        assert_eq!(apply_check(&world, &pushed).as_deref(), Some("action_required"));
        assert_omits(&pull.last_said(), &["`web`"]);
    }
}

#[test]
fn a_commit_that_nothing_explains_yet_fails_the_job_and_is_no_direct_push() {
    for lag in [Lag::INDEX, Lag::ALL] {
        let mut world = one_stack();
        world.bot.workflow.set_patience(Duration::MAX);
        world.github.omit_merge_commits();
        let pull = world.open(&added("app", "b"));
        world.github.set_lag(lag);
        let commit = pull.merge("maintainer", MergeStyle::Squash);
        let push = last_push(&world);
        let error = world.bot.handle(&push).unwrap_err();
        assert!(error.is::<NotKnownYet>() && carina_bot::workflow::may_pass(&error), "{error:#}");
        assert_eq!(apply_check(&world, &commit), None);

        world.github.set_lag(Lag::NONE);
        world.bot.work_off(vec![push]);
        assert_eq!(world.writes(), ["create b"]);
    }
}

#[test]
fn a_merge_that_was_taken_for_a_push_gets_its_pull_request_back() {
    let mut world = one_stack();
    world.bot.workflow.set_patience(Duration::ZERO);
    let pull = world.repo.open("writer", &added("app", "b"));
    world.github.set_lag(Lag::ALL);
    let commit = pull.merge("maintainer", MergeStyle::Squash);
    world.bot.work_off(vec![last_push(&world)]);
    assert_says(&world.repo.check(&commit, APPLY_CHECK).unwrap().summary, &["A direct push"]);

    world.github.set_lag(Lag::NONE);
    world.catch_up();
    assert_says(&pull.last_said(), &["No full plan of this was posted before the merge"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["1 stack applied"]);
    assert_eq!(world.writes(), ["create b"]);
    assert_eq!(apply_check(&world, &commit).as_deref(), Some("success"));
}

#[test]
fn a_merge_is_found_where_github_withholds_the_branchs_log() {
    let world = one_stack();
    let pull = two_commits(&world, "b");
    world.github.inject("GET", "/activity", usize::MAX, Effect::Status(404));
    world.github.set_lag(Lag::ALL);
    pull.merge("maintainer", MergeStyle::Rebase);
    world.bot.work_off(vec![last_push(&world)]);
    assert_eq!(world.writes(), ["create b"]);
}

#[test]
fn whoever_queued_a_merge_is_its_applier() {
    let world = one_stack();
    world.configure("[[rule]]\nappliers = ['maintainer']\n");
    for (by, writes) in [("maintainer", &["create maintainer"][..]), ("writer", &[])] {
        let pull = world.open(&added("app", by));
        pull.land(MERGE_QUEUE_LOGIN, vec![pull.enqueue(by)]);
        world.deliver();
        assert_eq!(world.writes(), writes);
    }
}

#[test]
fn a_commit_from_a_forks_parent_is_a_direct_push_whichever_number_it_names() {
    // Pull request 1 is also one of ours, and merged.
    for number in [1, 1431] {
        let world = World::with(&[("app", &parameter("a", "1")), ("web", &parameter("w", "1"))]);
        let pull = world.open(&added("app", "b"));
        let synced = world.repo.sync_fork("admin", number, &added("web", "theirs"));
        world.merge(&pull);
        assert_eq!(world.writes(), ["create b"]);
        assert_says(&world.repo.check(&synced, APPLY_CHECK).unwrap().summary, &["A direct push", "theirs"]);
        assert_eq!(world.repo.pull(1).bot_comments().len(), 2);
    }
}

#[test]
fn merging_a_stack_of_pull_requests_applies_each_and_tells_each() {
    let lagging = [MergeStyle::Commit, MergeStyle::Squash].map(|style| (style, Lag::INDEX));
    for (style, lag) in lagging.into_iter().chain([(MergeStyle::Commit, Lag::NONE)]) {
        let world = World::with(&[("app", &parameter("a", "1")), ("web", &parameter("w", "1"))]);
        let lower = world.open(&added("app", "b"));
        let upper = lower.open_above("writer", &added("web", "c"));
        world.deliver();
        assert_omits(&upper.plan(), &["Merging applies this plan"]);
        lower.join_stack();
        upper.join_stack();
        world.deliver();
        assert_says(&upper.plan(), &["2 to add", "Merging applies this plan"]);

        world.github.set_lag(lag);
        world.repo.merge_stack("maintainer", &[&lower, &upper], style);
        world.bot.work_off(vec![last_push(&world)]);
        assert_eq!(world.sorted_writes(), ["create b", "create c"], "{style:?} {lag:?}");
        for pull in [&lower, &upper] {
            assert_says(&pull.last_said(), &["### Carina apply: ", " applied"]);
            assert_eq!(pull.bot_comments().len(), 2);
        }
    }
}

#[test]
fn a_merge_whose_event_was_lost_is_found_however_far_back_and_at_little_cost() {
    let world = one_stack();
    let pull = two_commits(&world, "b");
    pull.merge("maintainer", MergeStyle::Rebase);
    world.repo.push_many("writer", 600);
    world.events();
    world.github.take_requests();
    world.catch_up();
    assert_eq!(world.writes(), ["create b"]);
    assert_says(&pull.last_said(), &["1 stack applied"]);
    let requests = world.github.take_requests();
    assert!(requests.len() < 30, "{requests:#?}");
}
