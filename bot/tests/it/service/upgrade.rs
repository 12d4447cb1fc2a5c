//! What release 0.1.0 left in flight is carried to its end: reviews, waiting merges, holds and queued jobs.
//!
//! `records-1` is what that release wrote. `records-1-in-flight` is put together from parts of its other records, and
//! its state has no creation tokens. Only commits, places and dates are exchanged here, as text.

use carina_bot::event::Event;
use carina_sandbox::Action;
use carina_testkit::aws::{MINISTACK_ACCOUNT, REGION};
use carina_testkit::github::{Edits, INSTALLATION_ID, MergeStyle, Pull};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::node::Node;
use super::world::{LOG_GROUP, STATE_KEY, World};

/// What stands for the state in the fixtures' keys.
const STACK: &str = "0fce4faa15d9f833a12418bd2221c1cf";
const BASE: &str = "3efe73ad6205082102e46ca6a693df06ed32f6b3";
const HEAD: &str = "70c44e88d5f30ccb28edfdb297075891dddb7beb";
const MERGE: &str = "50378c32250daed5961c65f62ce791fe22ab1a26";
const REVIEW: &str = "reviews/acme/infra/2/STACK.json";
const PENDING: &str = "runs/acme/infra/merge-2/STACK.json";
const STATUS: &str = "stacks/STACK/ledger.json";
const CURSOR: &str = "branches/acme/infra/cursor.json";

/// The stack `app` as that release applied it, and the open pull request 2.
struct Released {
    world: World,
    pull: Pull,
    /// The fixtures' texts, each with what it is here.
    exchanges: Vec<(&'static str, String)>,
}

impl Released {
    /// `merged` are on the default branch, and `live` are in the state and the cloud.
    fn new(merged: &[&str], live: &[&str], proposed: &Edits) -> Self {
        let world = World::new();
        let files = merged.iter().fold(Edits::new(), |edits, name| declare(edits, name, "1"));
        let first = world.repo.open("writer", &files);
        let base = first.merge("maintainer", MergeStyle::Squash);
        let pull = world.repo.open("writer", proposed);
        let exchanges = vec![
            (BASE, base),
            (HEAD, pull.head()),
            (r#""bucket":"state""#, format!(r#""bucket":"{}""#, world.bucket.name)),
            ("123456789012", MINISTACK_ACCOUNT.to_owned()),
            ("eu-west-1", REGION.to_owned()),
            // Before anything that the test does.
            ("2026-12-25", "2020-12-25".to_owned()),
            ("4294967322", "1".to_owned()),
        ];
        let released = Self { world, pull, exchanges };
        let mut state: Json = serde_json::from_str(&released.fixture("records-1-in-flight/state.json")).unwrap();
        state["resources"].as_array_mut().unwrap().retain(|row| live.iter().any(|name| row["identity"] == *name));
        released.world.bucket.put(STATE_KEY, state.to_string());
        for name in live {
            let (ty, properties) = match *name {
                "audit" => (LOG_GROUP, json!({ "LogGroupName": name })),
                _ => ("AWS::SSM::Parameter", json!({ "Name": name, "Type": "String", "Value": "1" })),
            };
            released.world.cloud.sandbox.plant(REGION, ty, properties).unwrap();
        }
        released.writes();
        released
    }

    /// Its review replaces `a` on request, and destroys the log group `audit`.
    fn replacing_and_destroying() -> Self {
        Self::new(&["a", "audit"], &["a", "audit"], &Edits::new().remove("app/audit.crn"))
    }

    fn fixture(&self, path: &str) -> String {
        let text = std::fs::read_to_string(format!("tests/fixtures/{path}")).unwrap();
        self.exchanges.iter().fold(text, |text, (theirs, ours)| text.replace(theirs, ours))
    }

    fn key(&self, key: &str) -> String {
        let digest = Sha256::digest(format!("s3://{}/{STATE_KEY}", self.world.bucket.name));
        format!("carina-bot/{}", key.replace("STACK", &hex::encode(&digest[..16])))
    }

    fn put_as_recorded(&self, key: &str) {
        self.world.bucket.put(&self.key(key), self.fixture(&format!("records-1/{}", key.replace("STACK", STACK))));
    }

    fn put(&self, key: &str, name: &str) {
        self.world.bucket.put(&self.key(key), self.fixture(&format!("records-1-in-flight/{name}.json")));
    }

    /// A merge that the release has seen.
    fn merge_earlier(&mut self, pull: &Pull) {
        self.exchanges.push((MERGE, pull.merge("maintainer", MergeStyle::Squash)));
        self.put_as_recorded(CURSOR);
    }

    /// Leaves the first job of `jobs-v1.jsonl` that has `text` in the release's queue file, as running.
    fn leave_job(&self, text: &str, comment: u64) {
        let jobs = self.fixture("jobs-v1.jsonl");
        let job = jobs.lines().find(|line| line.contains(text)).unwrap().replace(r#""pull":12"#, r#""pull":2"#);
        let job = job.replace(":77,", &format!(":{INSTALLATION_ID},")).replace("4294967301", &comment.to_string());
        std::fs::create_dir(self.world.path("data")).unwrap();
        let queue = rusqlite::Connection::open(self.world.path("data/queue.sqlite")).unwrap();
        queue.execute_batch(&self.fixture("queue-v1.sql")).unwrap();
        queue.execute("UPDATE jobs SET lane = 'apply', job_group = 'acme/infra/apply', body = ?", [job]).unwrap();
    }

    /// It hears of nothing that happened before, and plans nothing of itself that could stand in for a record.
    fn upgrade(&self) -> Node {
        self.world.github.take_events();
        self.world.serve_with(&[("CARINA_CATCH_UP_INTERVAL", "off")])
    }

    fn command(&self, node: &Node, text: &str) {
        self.pull.comment("writer", text);
        node.deliver(&self.world);
    }

    /// Since this was last asked, sorted.
    fn writes(&self) -> Vec<String> {
        let calls = self.world.cloud.sandbox.take_calls().unwrap().into_iter().filter(|call| call.is_write());
        let describe = |call: carina_sandbox::Call| match (call.action, call.document) {
            (Action::Create, Some(sent)) => format!("Create {}", sent["Name"].as_str().unwrap_or("audit")),
            (action, _) => format!("{action:?} {}", call.identifier.unwrap()),
        };
        let mut writes: Vec<_> = calls.map(describe).collect();
        writes.sort();
        writes
    }

    #[track_caller]
    fn assert_finished(&self, node: &Node) {
        let keys = self.world.bucket.keys();
        assert!(!keys.iter().any(|key| key.contains("/runs/") || key.contains("/reviews/")), "{keys:?}");
        assert_says(&self.world.bucket.get(&self.key(STATUS)).unwrap(), &[r#""hold":null"#]);
        assert_omits(&last_said(&self.pull), &["waiting", "failed", "refused"]);
        assert_eq!(node.count("given_up"), 0);
    }
}

fn declare(edits: Edits, name: &str, value: &str) -> Edits {
    let body = match name {
        "audit" => "awscc.logs.LogGroup { log_group_name = 'audit' }".to_owned(),
        _ => format!("awscc.ssm.Parameter {{ name = '{name}'  type = 'String'  value = '{value}' }}"),
    };
    edits.write(&format!("app/{name}.crn"), &format!("let {name} = {body}\n"))
}

fn last_said(pull: &Pull) -> String {
    pull.bot_comments().pop().unwrap().body
}

#[test]
fn a_review_is_applied_by_the_job_that_was_queued_for_its_merge() {
    let released = Released::new(&["a"], &["a"], &declare(Edits::new(), "b", "1"));
    released.put_as_recorded(REVIEW);
    released.pull.merge("maintainer", MergeStyle::Squash);
    released.leave_job("pull_closed", 0);
    let node = released.upgrade();
    assert_eq!(released.writes(), ["Create b"]);
    released.assert_finished(&node);
}

#[test]
fn a_hold_lasts_until_its_merge_which_applies_the_merge_that_it_held_up() {
    let mut released = Released::new(&["a"], &["a", "b"], &declare(Edits::new(), "b", "1"));
    let held_up = released.world.repo.open("writer", &declare(Edits::new(), "a", "2"));
    released.merge_earlier(&held_up);
    [REVIEW, STATUS, "runs/acme/infra/merge-3/STACK.json"].iter().for_each(|key| released.put_as_recorded(key));
    let node = released.upgrade();
    held_up.comment("writer", "/carina apply");
    node.deliver(&released.world);
    assert_says(&last_said(&held_up), &["It is held by"]);
    assert_eq!(released.writes(), [""; 0]);

    released.pull.merge("maintainer", MergeStyle::Squash);
    node.deliver(&released.world);
    assert_eq!(released.writes(), ["Update a"]);
    assert_says(&last_said(&held_up), &["1 stack applied"]);
    released.assert_finished(&node);
}

#[test]
fn a_hold_is_released_by_unlock() {
    let released = Released::new(&["a"], &["a", "b"], &declare(Edits::new(), "b", "1"));
    [REVIEW, STATUS].iter().for_each(|key| released.put_as_recorded(key));
    released.command(&released.upgrade(), "/carina unlock");
    assert_says(&released.world.bucket.get(&released.key(STATUS)).unwrap(), &[r#""hold":null"#]);
}

#[test]
fn a_reviewed_replacement_and_destroy_happen_once() {
    let released = Released::replacing_and_destroying();
    released.put(REVIEW, "review-replaces-and-destroys");
    let node = released.upgrade();
    released.pull.merge("maintainer", MergeStyle::Squash);
    node.deliver(&released.world);
    assert_says(&last_said(&released.pull), &["needs `--allow-destroy`"]);
    assert_omits(&last_said(&released.pull), &["no longer the one that was reviewed", "No full plan"]);
    released.command(&node, "/carina apply --allow-destroy");
    assert_eq!(released.writes(), ["Create a", "Delete a", "Delete audit"]);
    released.assert_finished(&node);
}

#[test]
fn a_waiting_merge_is_confirmed_by_the_command_that_was_queued() {
    let mut released = Released::replacing_and_destroying();
    released.merge_earlier(&released.pull.clone());
    released.put(PENDING, "merge-needs-allow-destroy");
    let command = released.pull.comment("writer", "/carina apply --allow-destroy");
    released.leave_job(r#""verb":"apply""#, command);
    let node = released.upgrade();
    assert_eq!(released.writes(), ["Create a", "Delete a", "Delete audit"]);
    released.assert_finished(&node);
}

#[test]
fn an_apply_that_was_allowed_to_destroy_and_never_begun_goes_on_by_itself() {
    let mut released = Released::replacing_and_destroying();
    released.merge_earlier(&released.pull.clone());
    released.put(PENDING, "merge-confirmed-and-queued");
    released.leave_job(r#""push":null"#, 0);
    let node = released.upgrade();
    assert_eq!(released.writes(), ["Create a", "Delete a", "Delete audit"]);
    released.assert_finished(&node);
}

#[test]
fn a_failed_apply_does_not_replace_again_what_it_has_replaced() {
    let mut released = Released::replacing_and_destroying();
    released.merge_earlier(&released.pull.clone());
    released.put(PENDING, "merge-failed-after-replacing");
    let node = released.upgrade();
    released.command(&node, "/carina apply");
    assert_eq!(released.writes(), ["Delete audit"]);
    released.assert_finished(&node);
}

#[test]
fn a_merge_does_not_replace_again_what_was_replaced_before_it() {
    let released = Released::new(&["a"], &["a"], &Edits::new().write("README.md", "Replace it\n"));
    released.put(REVIEW, "review-replaced-before-the-merge");
    released.put(STATUS, "ledger-replaced-before-the-merge");
    let node = released.upgrade();
    released.pull.merge("maintainer", MergeStyle::Squash);
    node.deliver(&released.world);
    assert_eq!(released.writes(), [""; 0]);
    released.assert_finished(&node);
}

/// These came with 0.2.0. The rest of a job is as in `jobs-v1.jsonl`.
#[test]
fn a_queued_comment_on_an_issue_or_with_a_mistake_is_read_and_written_alike() {
    for line in include_str!("../../fixtures/jobs-v1-comments.jsonl").lines() {
        let stored = serde_json::from_str::<Json>(line).unwrap()["job"]["task"]["event"].take();
        assert_eq!(json!(serde_json::from_value::<Event>(stored.clone()).unwrap()), stored);
    }
}
