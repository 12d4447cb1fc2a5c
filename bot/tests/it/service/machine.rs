//! A full disk, a clock that is set, a damaged queue and an S3 that hangs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use carina_sandbox::{Action, Fault};
use carina_testkit::aws::{Rule, Trouble};
use carina_testkit::github::{Effect, MergeStyle};
use carina_testkit::machine::FaultyMachine;
use carina_testkit::process::{Ran, wait_until};
use carina_testkit::text::{assert_omits, assert_says};

use super::cluster::Queue;
use super::node::Node;
use super::world::{STATE_KEY, World, get, log_group, plan_comment, plan_conclusion};

const NO_CATCHING_UP: (&str, &str) = ("CARINA_CATCH_UP_INTERVAL", "off");
const PAGE: usize = 4096;

fn serve_on(machine: &FaultyMachine, world: &World, variables: &[(&str, &str)]) -> Node {
    Node::start(world, machine.host(&mut world.configured("serve")).envs(variables.iter().copied()))
}

#[test]
fn a_disk_that_is_full_as_an_apply_ends_fails_readiness_and_wedges_nothing() {
    let (world, machine) = (World::new(), FaultyMachine::build());
    let node = serve_on(&machine, &world, &[NO_CATCHING_UP]);
    let first = world.propose("first");
    node.deliver(&world);
    let gate = world.github.pause("POST", "/issues/1/comments");
    first.merge("writer", MergeStyle::Commit);
    node.send(&world);
    gate.wait_until_reached();
    machine.fill_disk(&world.path("data"));
    drop(gate);
    wait_until(|| node.log().matches("cannot tell the queue how the job ended").count() > 9);
    let (status, answer) = get(&node.address, "/readyz");
    assert_eq!((status, answer.lines().last()), (503, Some("the disk of data_dir is full")));
    assert!(!world.path("data/git/acme+infra.git").exists(), "the cache makes room");

    machine.free_disk();
    wait_until(|| get(&node.address, "/readyz").0 == 200);
    let second = world.propose("second");
    node.deliver(&world);
    second.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    world.assert_applied(&["first", "second"]);
}

#[test]
fn a_node_with_a_full_disk_leaves_the_shared_queue_alone() {
    let (world, machine) = (World::new(), FaultyMachine::build());
    let queue = Queue::new(&world);
    std::fs::create_dir(world.path("data")).unwrap();
    machine.fill_disk(&world.path("data"));
    let full = serve_on(&machine, &world, &[NO_CATCHING_UP, ("CARINA_QUEUE_URL", &queue.url)]);
    let probes = || full.log().matches("No space left on device").count();
    // By the fourth, the receive that it began before the first has ended.
    wait_until(|| probes() >= 4);
    let pull = world.propose("audit");
    full.send(&world);
    let so_far = probes();
    wait_until(|| probes() > so_far);
    assert_omits(&full.log(), &["attempt"]);

    machine.free_disk();
    wait_until(|| plan_conclusion(&pull).is_some());
    assert_says(&plan_comment(&pull), &["1 to add"]);
}

#[test]
fn an_apply_goes_on_when_the_clock_jumps_past_its_locks_expiry() {
    let (world, machine) = (World::new(), FaultyMachine::build());
    let node = serve_on(&machine, &world, &[NO_CATCHING_UP]);
    let then = "let b = awscc.logs.LogGroup { log_group_name = 'b'  directives { depends_on = [a] } }\n";
    let pull = world.repo.open("writer", &log_group("app", "a").write("app/b.crn", then));
    node.deliver(&world);
    world.make_operations_take(Duration::from_secs(2));
    pull.merge("writer", MergeStyle::Commit);
    node.send(&world);
    wait_until(|| world.creates() > 0);
    machine.set_clock_ahead_by(120);
    node.wait_until_idle();
    world.assert_applied(&["a", "b"]);
    assert_omits(&node.log(), &["was lost", "trying again"]);
}

#[test]
fn timers_and_retries_go_on_when_the_clock_is_set_back() {
    let (world, machine) = (World::new(), FaultyMachine::build());
    machine.set_clock_ahead_by(50);
    let node = serve_on(&machine, &world, &[("CARINA_CATCH_UP_INTERVAL", "2s")]);
    wait_until(|| node.finished("catch-up") > 1);
    world.github.inject("GET", "/issues/1/comments", 1, Effect::Status(404));
    let pull = world.propose("audit");
    pull.comment("writer", "/carina help");
    node.send(&world);
    wait_until(|| node.log().contains("trying again in 2 seconds"));
    machine.set_clock_ahead_by(-200);
    let so_far = node.finished("catch-up");
    wait_until(|| node.finished("catch-up") > so_far + 2 && pull.bot_comments().len() == 2);
    node.wait_until_idle();
}

#[test]
fn a_damaged_queue_is_replaced_at_start_with_the_jobs_that_can_be_read() {
    let world = World::new();
    let pull = world.propose("audit");
    let file = world.write("data/queue.sqlite", "");
    let queue = rusqlite::Connection::open(&file).unwrap();
    queue.execute_batch(include_str!("../../fixtures/queue-v1.sql")).unwrap();
    drop(queue);
    let whole = std::fs::read(&file).unwrap();
    // The pages hold the schema, the jobs and those that were set aside.
    for (page, saved) in [(0, 0), (1, 0), (2, 1)] {
        let mut damaged = whole.clone();
        damaged[page * PAGE..][..PAGE].fill(0xff);
        std::fs::remove_dir_all(world.path("data")).unwrap();
        std::fs::write(world.write("data/queue.sqlite", ""), &damaged).unwrap();
        let node = world.serve_with(&[NO_CATCHING_UP]);
        assert_says(&node.log(), &["the queue's file was damaged", &format!("the {saved} jobs that could be read")]);
        assert_eq!(std::fs::read(world.path("data/queue.sqlite.damaged")).unwrap(), damaged);
        assert_eq!(pull.bot_comments().len(), saved);
    }
}

#[test]
fn a_job_with_an_overwritten_value_does_not_hold_up_its_group() {
    for damage in ["body = CAST(x'ff' AS TEXT)", "body = x'00'", "attempts = -7", "repo = CAST(x'ff' AS TEXT)"] {
        let world = World::new();
        let queue = rusqlite::Connection::open(world.write("data/queue.sqlite", "")).unwrap();
        queue.execute_batch(include_str!("../../fixtures/queue-v1.sql")).unwrap();
        queue.execute_batch(&format!("UPDATE jobs SET {damage}")).unwrap();
        drop(queue);
        let (pull, node) = (world.propose("audit"), world.serve_with(&[NO_CATCHING_UP]));
        node.send(&world);
        wait_until(|| plan_conclusion(&pull).is_some());
        assert_says(&node.log(), &["the queue's file was damaged"]);
    }
}

#[test]
fn a_queue_that_is_damaged_while_it_is_open_takes_the_next_webhook() {
    let world = World::new();
    let node = world.serve_with(&[NO_CATCHING_UP]);
    // Written through SQLite, so that the node's cache of pages does not hide it.
    let queue = rusqlite::Connection::open(world.path("data/queue.sqlite")).unwrap();
    let damage = "PRAGMA writable_schema = ON; BEGIN IMMEDIATE;
        UPDATE sqlite_schema SET rootpage = 9999 WHERE name = 'same_task'; PRAGMA schema_version = 1000; COMMIT";
    queue.execute_batch(damage).unwrap();
    drop(queue);
    let pull = world.propose("audit");
    node.send(&world);
    wait_until(|| plan_conclusion(&pull).is_some());
    assert_says(&node.log(), &["the queue's file was damaged"]);
    assert_eq!(get(&node.address, "/readyz").0, 200);
}

#[test]
fn a_request_that_s3_never_answers_is_told_of_and_sent_again() {
    let world = World::new();
    std::fs::create_dir(world.path("checkout")).unwrap();
    world.repo.shallow_checkout(&world.path("checkout"));
    world.proxy.set_rules([Rule::on("GET", STATE_KEY, Trouble::Hang).times(1)]);
    let warning = format!("s3://{}/app.json: S3 did not answer in time", world.bucket.name);
    Ran::of(&mut world.binary(&["plan", "checkout/app"])).ends(0, &[&warning]).says(&["No changes"]);
}

#[test]
fn a_read_that_cloud_control_never_answers_is_told_of() {
    let world = World::new();
    let source = "provider awscc { region = 'us-east-1' }\nawscc.logs.LogGroup { log_group_name = 'a' }\n";
    world.write("app/main.crn", source);
    Ran::of(&mut world.binary(&["apply", "app", "--auto-approve"])).exits(0);
    world.cloud.sandbox.set_faults([Fault::on(Action::Read, carina_sandbox::Effect::Hang).times(1)]).unwrap();
    let mut plan = world.binary(&["plan", "app"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(plan.stderr.take().unwrap()).lines().next();
    plan.kill().and_then(|()| plan.wait()).unwrap();
    assert_says(&said.unwrap().unwrap(), &["AWS has not answered a call for 20 seconds"]);
}
