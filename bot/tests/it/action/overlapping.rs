//! Runs that overlap, are cancelled, are run again, or start before GitHub and AWS are ready.

use std::time::Duration;

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::aws::{Rule, Trouble};
use carina_testkit::github::{Edits, Lag, MergeStyle, Pull, WORKFLOW_LOGIN};
use carina_testkit::process::{signal, wait_until};
use carina_testkit::text::{assert_omits, assert_says};

use crate::service::world::{STATE_KEY, World, log_group, stack};

fn reviewed(world: &World, edits: &Edits) -> Pull {
    let pull = world.repo.open("writer", edits);
    world.job("pull_request").exits(0);
    pull
}

#[track_caller]
fn only_result(pull: &Pull) -> String {
    let [_plan, result] = pull.bot_comments().try_into().unwrap();
    result.body
}

#[test]
fn overlapping_runs_apply_each_merge_once_and_leave_it_one_result() {
    let world = World::new();
    let network = stack(Edits::new(), "net", &world.bucket.name, "net.json")
        .write("net/main.crn", "exports { name = 'main' }\n")
        .write("app/reads.crn", "let net = upstream_state { source = '../net' }\n");
    reviewed(&world, &network).merge("writer", MergeStyle::Squash);
    world.job("push").exits(0);
    let pulls = [("net", "a"), ("app", "b"), ("app", "c")].map(|(dir, name)| reviewed(&world, &log_group(dir, name)));
    world.make_operations_take(Duration::from_secs(2));
    let runs = pulls.each_ref().map(|pull| {
        pull.merge("writer", MergeStyle::Squash);
        let mut job = world.job("push");
        let process = job.command.spawn().unwrap();
        // The later runs start while the first holds the lock of the stack that theirs reads.
        wait_until(|| world.bucket.get("net.json.lock").is_some() || world.log_groups().contains(&"a".to_owned()));
        (job, process)
    });
    for ((job, process), name) in runs.into_iter().zip(["a", "b", "c"]) {
        job.finish(process, 0);
        assert!(world.log_groups().contains(&name.to_owned()), "the run for {name} has ended without it");
    }
    assert_eq!(world.creates(), 3);
    pulls.iter().for_each(|pull| assert_omits(&only_result(pull), &["waiting", "failed", "in progress"]));
}

#[test]
fn a_failed_merge_keeps_its_run_and_the_scheduled_one_red_until_it_is_applied() {
    let world = World::new();
    let pull = reviewed(&world, &log_group("app", "audit"));
    world
        .cloud
        .sandbox
        .set_faults([Fault::on(Action::Create, Effect::Fail("InvalidRequest".into())).times(1)])
        .unwrap();
    pull.merge("writer", MergeStyle::Squash);
    let mut push = world.job("push");
    let mut run_again = || push.command.output().unwrap().status.code();
    assert_eq!([run_again(), run_again()], [Some(1); 2]);
    assert_says(&world.job("schedule").exits(1).summary, &["1 stack failed", "`/carina apply`", "#1"]);
    assert_says(&only_result(&pull), &["1 stack failed"]);

    pull.comment("writer", "/carina apply");
    world.job("issue_comment").exits(0);
    assert_eq!(run_again(), Some(0));
    world.assert_applied(&["audit"]);
}

#[test]
fn a_cancelled_run_counts_no_open_request_as_done_and_running_it_again_finishes() {
    let world = World::new();
    let pull = reviewed(&world, &log_group("app", "audit"));
    world.make_operations_take(Duration::from_secs(8));
    pull.merge("writer", MergeStyle::Commit);
    let mut job = world.job("push");
    let mut process = job.command.spawn().unwrap();
    wait_until(|| world.creates() == 1);
    signal(process.id(), "INT");
    assert_eq!(process.wait().unwrap().code(), Some(130));
    assert_says(&only_result(&pull), &["interrupted", "0 of 1 done"]);

    job.exits(0);
    assert_says(&only_result(&pull), &["1 stack applied", "1 created"]);
    world.assert_applied(&["audit"]);
}

#[test]
fn a_run_outlasts_an_outage_of_the_states_bucket() {
    let world = World::new();
    let pull = reviewed(&world, &log_group("app", "audit"));
    pull.merge("writer", MergeStyle::Squash);
    // More than one call's own retries.
    world.proxy.set_rules([Rule::on("GET", STATE_KEY, Trouble::Refuse(503, "SlowDown")).times(9)]);
    world.job("push").exits(0).ran.says(&["trying again in 2 seconds"]);
    assert_says(&only_result(&pull), &["1 stack applied"]);
    world.assert_applied(&["audit"]);
}

#[test]
fn a_run_waits_for_github_to_say_where_its_commit_came_from() {
    let world = World::new();
    world.github.omit_merge_commits();
    let pull = reviewed(&world, &log_group("app", "audit"));
    world.github.set_lag(Lag::INDEX);
    pull.merge("writer", MergeStyle::Squash);
    let (mut job, gate) = (world.job("push"), world.github.pause("GET", "/activity"));
    let process = job.command.spawn().unwrap();
    gate.wait_until_reached();
    world.github.set_lag(Lag::NONE);
    drop(gate);
    job.finish(process, 0).ran.says(&["GitHub does not say yet which pull request"]);
    world.assert_applied(&["audit"]);
}

#[test]
fn a_merge_that_started_no_run_is_applied_by_a_dispatch() {
    let world = World::new();
    let pull = reviewed(&world, &log_group("app", "audit"));
    pull.merge(WORKFLOW_LOGIN, MergeStyle::Squash);
    world.repo.send_dispatch(WORKFLOW_LOGIN, "carina");
    assert_eq!(world.job("repository_dispatch").exits(0).output(["result"]), ["success"]);
    world.assert_applied(&["audit"]);
}
