//! Applies during which GitHub, the records or the process itself gives way.

use carina_bot::event::{Event, EventKind};
use std::time::Duration;

use carina_bot::workflow::{Interrupted, Job};
use carina_sandbox::Conditions;
use carina_testkit::github::{Edits, MergeStyle, Pull};

use super::world::*;

fn slow_down(world: &World, operation_ms: u64) {
    world.sandbox().set_conditions(&Conditions { operation_ms, ..Conditions::default() }).unwrap();
}

/// Handles `event`, and does `meanwhile` once its first write has reached the cloud.
fn during_apply(world: &World, event: &Event, meanwhile: impl FnOnce(&Job<'_>)) -> anyhow::Result<()> {
    let job = Job::new(event, &world.bot.forge);
    std::thread::scope(|scope| {
        let running = scope.spawn(|| world.bot.run(&job));
        while world.writes().is_empty() {
            assert!(!running.is_finished(), "the job ended without a write");
            std::thread::sleep(Duration::from_millis(5));
        }
        meanwhile(&job);
        running.join().unwrap().map(drop)
    })
}

fn merged(world: &World, edits: &Edits) -> (Pull, Event) {
    let pull = world.open(edits);
    pull.merge("maintainer", MergeStyle::Squash);
    (pull, world.events().remove(0))
}

fn chain() -> Edits {
    stack("chain", &(parameter("first", "1") + &computed("second", "\"after ${first.arn}\"")))
}

#[test]
fn a_long_apply_shows_progress_and_outlives_its_token() {
    let world = one_stack();
    let (pull, merge) = merged(&world, &added("app", "b"));
    slow_down(&world, 6000);
    during_apply(&world, &merge, |_| world.github.expire_tokens()).unwrap();
    let result = pull.bot_comments().pop().unwrap();
    assert_says(&result.history[0], &["in progress", "0 of 1 done; working on `b`"]);
    assert_says(&result.body, &["1 stack applied"]);
}

#[test]
fn a_result_that_github_did_not_take_is_posted_later() {
    let world = one_stack();
    let (pull, merge) = merged(&world, &added("app", "b"));
    world.github.inject("POST", "/comments", 2, carina_testkit::github::Effect::Status(422));
    world.bot.handle(&merge).unwrap_err();
    assert_eq!(world.writes(), ["create b"]);
    assert_says(&std::fs::read_to_string(world.in_bucket("app.json")).unwrap(), &["\"b\""]);
    assert!(!world.in_bucket("app.json.lock").exists());
    assert_eq!(pull.bot_comments().len(), 1);

    world.catch_up();
    assert_says(&pull.last_said(), &["1 stack applied", "| Created | `awscc.ssm.Parameter` `b` |"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_posted_result_is_known_by_its_marker_and_not_posted_again() {
    for (keeps_marker, results) in [(true, 1), (false, 2)] {
        let world = one_stack();
        let (pull, merge) = merged(&world, &added("app", "b"));
        world.github.inject("POST", "/comments", 2, carina_testkit::github::Effect::Status(422));
        world.bot.handle(&merge).unwrap_err();
        let folder = world.in_bucket("carina-bot/runs/acme/infra/merge-2");
        let file = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        let unposted = std::fs::read(&file).unwrap();
        world.catch_up();

        // As if the job had died just after posting, and another release, with other words, came next.
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(file, unposted).unwrap();
        let posted = pull.bot_comments().pop().unwrap();
        let (key, marker) = (posted.body.lines().next().unwrap(), posted.body.lines().last().unwrap());
        world.repo.edit_comment(posted.id, &format!("{key}\nAll done.\n\n{}", if keeps_marker { marker } else { "" }));
        world.catch_up();
        assert_eq!(pull.bot_comments().len(), 1 + results);
    }
}

#[test]
fn a_stopped_apply_resumes_by_itself_and_creates_nothing_twice() {
    let world = one_stack();
    let (pull, merge) = merged(&world, &chain());
    // Longer than a stopping apply waits, so the request is left open.
    slow_down(&world, 4000);
    let error = during_apply(&world, &merge, |job| job.shutdown.cancel()).unwrap_err();
    assert!(error.is::<Interrupted>(), "{error:#}");
    assert!(!world.in_bucket("chain.json.lock").exists());
    assert_eq!(world.value("second"), None);

    slow_down(&world, 0);
    world.second_node().work_off(vec![event(carina_bot::event::EventKind::BranchMoved { push: None })]);
    assert_eq!(world.writes(), ["create second"]);
    assert_says(&pull.last_said(), &["1 stack applied", "2 created"]);
    assert_eq!(pull.bot_comments().len(), 2);
}

#[test]
fn a_stopped_early_apply_resumes_only_for_the_same_commit() {
    for (is_pushed_to, expected) in [(false, &["create second"][..]), (true, &[])] {
        let world = one_stack();
        let pull = world.open(&chain());
        pull.approve("reviewer");
        let command = pull.comment("writer", "/carina apply");
        let commanded = event(world.bot.handle(&world.events()[0]).unwrap().follow_ups.remove(0));
        slow_down(&world, 2000);
        during_apply(&world, &commanded, |job| job.shutdown.cancel()).unwrap_err();
        slow_down(&world, 0);
        if is_pushed_to {
            pull.push(&added("chain", "third"));
        }
        world.bot.work_off(vec![commanded]);
        assert_eq!(world.writes(), expected);
        assert_says(
            &pull.answer_to(command),
            &[if is_pushed_to { "has changed since the command" } else { "applied" }],
        );
    }
}

#[test]
fn with_nowhere_to_record_the_comment_says_that_the_merge_needs_confirming() {
    let world = one_stack();
    let blocker = world.in_bucket("carina-bot/reviews/acme/infra/2");
    std::fs::write(&blocker, "").unwrap();
    let pull = world.open(&set_a("2"));
    assert_says(&pull.plan(), &["**the merge will need `/carina apply`**"]);
    std::fs::remove_file(blocker).unwrap();
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn a_bucket_that_is_out_of_reach_holds_up_no_other_stack() {
    let world = one_stack();
    let elsewhere = source("far", &parameter("far", "1")).replace("'state'", "'other'");
    let (pull, merge) = merged(&world, &set_a("2").write("far/main.crn", &elsewhere));
    let (bucket, aside) = (world.sandbox_dir().join("s3/other"), world.sandbox_dir().join("aside"));
    std::fs::rename(&bucket, &aside).unwrap();
    std::fs::write(&bucket, "").unwrap();
    assert_says(&format!("{:#}", world.bot.handle(&merge).unwrap_err()), &["far is not applied yet"]);
    assert_eq!(world.writes(), ["update a"]);
    assert_says(&format!("{:?}", pull.bot_comments()), &["far is not applied yet"]);

    std::fs::remove_file(&bucket).unwrap();
    std::fs::rename(&aside, &bucket).unwrap();
    world.bot.handle(&merge).unwrap();
    assert_eq!(world.writes(), ["create far"]);
    assert_says(&format!("{:?}", pull.bot_comments()), &["`far`: applied", "`app`: applied"]);
}

#[test]
fn a_rewritten_default_branch_is_a_direct_push() {
    let world = one_stack();
    let earlier = world.repo.tip("main");
    world.merge(&world.open(&set_a("2")));
    world.writes();
    world.repo.force_push("main", "admin", &earlier);
    world.deliver();
    let check = world.repo.check(&earlier, carina_bot::workflow::APPLY_CHECK).unwrap();
    assert_says(&check.summary, &["waiting", r#""2" -> "1""#]);
    assert_eq!(world.writes(), NOTHING);
    world.repo.click(&check, "admin");
    world.deliver();
    assert_eq!(world.value("a").as_deref(), Some("1"));
}

#[test]
fn a_plan_that_panics_ends_its_check() {
    let mut world = one_stack();
    world.bot.workflow.set_clock(Box::new(|| panic!("a fault in the midst of a plan")));
    let pull = world.repo.open("writer", &set_a("2"));
    let error = world.bot.handle(&world.events()[0]).unwrap_err();
    assert_says(&error.to_string(), &["the job panicked"]);
    assert_eq!(pull.conclusion(), "failure");
}

#[test]
fn a_check_whose_report_github_refuses_ends_as_a_failure() {
    let world = one_stack();
    world.github.inject("PATCH", "/check-runs/", 1, carina_testkit::github::Effect::Status(422));
    let pull = world.repo.open("writer", &set_a("2"));
    world.bot.handle(&world.events()[0]).unwrap_err();
    assert_eq!(pull.conclusion(), "failure");
}

#[test]
fn an_applys_check_whose_report_github_refuses_ends_as_a_failure() {
    let world = one_stack();
    let pushed = world.repo.push("main", "writer", &set_a("2"));
    world.github.inject("PATCH", "/check-runs/", 1, carina_testkit::github::Effect::Status(422));
    world.bot.handle(&world.events()[0]).unwrap_err();
    let check = world.repo.check(&pushed, carina_bot::workflow::APPLY_CHECK).unwrap();
    assert_eq!(check.conclusion.unwrap(), "failure");
}

#[test]
fn a_check_that_an_outage_has_failed_is_mended_by_the_next_automatic_plan() {
    let world = one_stack();
    let pull = world.repo.open("writer", &set_a("2"));
    let opened = world.events().remove(0);
    let outdated = Event { kind: EventKind::PlanOutdated { pull: opened.kind.pull().unwrap() }, ..opened.clone() };
    world.bot.handle(&opened).unwrap();
    for failing in [&opened, &outdated] {
        world.github.inject("GET", "/info/refs", 1, carina_testkit::github::Effect::Status(503));
        world.bot.handle(failing).unwrap_err();
        assert_eq!(pull.conclusion(), "failure");
        world.bot.handle(&outdated).unwrap();
        assert_eq!(pull.conclusion(), "success");
    }
    let check = || pull.check(carina_bot::workflow::PLAN_CHECK).unwrap().id;
    let mended = check();
    world.bot.handle(&outdated).unwrap();
    assert_eq!(check(), mended);
}
