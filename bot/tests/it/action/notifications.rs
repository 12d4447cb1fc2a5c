//! What a run tells its webhook, and what its outputs say of its applies.

use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::Ran;
use carina_testkit::receiver::{Receiver, Trouble, URL_TOKEN};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::json;

use super::runner::Step;
use crate::service::world::{LOG_GROUP, World, log_group, stack};

const STACKS: [&str; 3] = ["applied-stacks", "waiting-stacks", "failed-stacks"];
const COUNTS: [&str; 3] = ["created", "updated", "deleted"];

fn merge(world: &World, edits: &Edits) {
    let pull = world.repo.open("writer", edits);
    world.job("pull_request").exits(0);
    pull.merge("maintainer", MergeStyle::Commit);
}

fn run(world: &World, event: &str, hook: &Receiver, code: i32) -> Step {
    let step = world.job(event).with("CARINA_NOTIFY_URL", &hook.url()).exits(code);
    assert_omits(&(step.ran.text() + &step.summary), &[URL_TOKEN]);
    step
}

#[test]
fn the_outputs_say_what_was_done_and_the_plans_keep_their_values() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    merge(&world, &log_group("app", "first"));
    merge(&world, &stack(log_group("app", "second"), "a \"b\"", &world.bucket.name, "other.json"));
    let step = run(&world, "push", &hook, 0);
    assert_eq!(step.output(STACKS), [r#"["a \"b\"","app"]"#, "[]", "[]"]);
    assert_eq!(step.output(COUNTS), ["2", "0", "0"]);
    assert_eq!(step.output(["result", "has-changes", "create", "plan-json-file"]), ["success", "false", "0", ""]);

    let before = hook.messages().len();
    merge(&world, &log_group("app", "third"));
    world.fail_creates();
    for event in ["push", "schedule"] {
        let step = run(&world, event, &hook, 1);
        assert_eq!((step.output(STACKS), step.output(COUNTS)), (["[]", "[]", r#"["app"]"#], ["0"; 3]));
    }
    assert_eq!(hook.messages().len(), before + 1);
}

#[test]
fn drift_is_announced_when_it_begins_or_changes() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    merge(&world, &log_group("app", "audit"));
    world.job("push").exits(0);
    for (days, announced) in [(7, 0), (365, 1), (365, 1), (30, 2), (365, 3), (7, 3), (365, 4)] {
        world.cloud.sandbox.tamper(LOG_GROUP, "audit", |group| group["RetentionInDays"] = days.into()).unwrap();
        run(&world, "schedule", &hook, 0);
        assert_eq!(hook.messages().len(), announced, "at {days} days");
    }
    let first = hook.messages().remove(0).body;
    assert_eq!((&first["event"], &first["stack"]), (&json!("drifted"), &json!("app")));
    assert_eq!(first["url"], format!("{}/acme/infra/issues/10001", world.github.url()));
    assert_eq!(first["details"], json!(["awscc.logs.LogGroup audit was changed in AWS"]));
}

#[test]
fn what_a_run_could_not_send_does_not_fail_it_and_the_next_run_sends_it() {
    let (world, slack) = (World::new(), Receiver::slack());
    let run = |event| world.job(event).with("CARINA_NOTIFY_URL", &slack.url()).with("CARINA_NOTIFY_FORMAT", "slack");
    merge(&world, &log_group("app", "audit"));
    slack.expect([Trouble::Refuse(500, "rollup_error"); 100]);
    let step = run("push").exits(0);
    assert_says(&step.ran.stdout, &["500 rollup_error", "::warning title=carina-bot::Not every notification was sent"]);
    slack.expect([]);
    assert_omits(&run("schedule").exits(0).ran.stdout, &["::warning"]);
    let [message] = &slack.messages()[..] else { panic!("expected one message") };
    assert_says(&message.shown(), &["*Applied*", "1 created"]);
}

#[test]
fn the_step_masks_the_url_and_the_secret_and_a_bad_url_is_not_quoted() {
    let world = World::new();
    let script = include_str!("../../../../action.yml").rsplit_once("run: |\n").unwrap().1;
    let step = |url: &str, secret: &str| {
        let variables = [("CARINA_BINARY", "echo"), ("CARINA_NOTIFY_URL", url), ("CARINA_NOTIFY_SECRET", secret)];
        Ran::of(world.program("bash").args(["-eo", "pipefail", "-c", script]).envs(variables)).succeeds()
    };
    assert_eq!(step("", ""), "action\n");
    let masks = "::add-mask::https://hooks.example.test/a%250Ab\n::add-mask::one\n::add-mask::::two\naction\n";
    assert_eq!(step("https://hooks.example.test/a%0Ab", "one\r::two\n"), masks);

    let step = world.job("schedule").with("CARINA_NOTIFY_URL", "hooks.example.test/HIDDEN").exits(1);
    assert_omits(&step.ran.says(&["the input `notify-url`: this is not a URL"]).text(), &["HIDDEN"]);
}
