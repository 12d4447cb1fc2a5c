//! Several nodes on one SQS queue.

use std::time::{Duration, Instant};

use carina_testkit::aws::{MINISTACK_ACCOUNT, MiniStack, REGION, Rule, Trouble, unique_name};
use carina_testkit::github::{Edits, Effect, MergeStyle, Pull};
use carina_testkit::process::{happens_within, wait_until};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::json;

use super::growth::{heavy_change, wait_until_planning};
use super::node::Node;
use super::world::{World, get, log_group, plan_comment, plan_conclusion, stack};

const VISIBILITY: Duration = Duration::from_secs(6);
const SEND: &str = "AmazonSQS.SendMessage";
const ONE_WORKER_EACH: [(&str, &str); 3] =
    [("CARINA_CATCH_UP_INTERVAL", "off"), ("CARINA_PLAN_WORKERS", "1"), ("CARINA_APPLY_WORKERS", "1")];

/// A FIFO queue with a dead-letter queue.
pub struct Queue {
    pub url: String,
    dead_letters: String,
    ministack: MiniStack,
}

impl Queue {
    pub fn new(world: &World) -> Queue {
        let create = |name: &str, attributes| {
            let input = json!({ "QueueName": name, "Attributes": attributes });
            world.ministack.json("sqs", "AmazonSQS.CreateQueue", &input)["QueueUrl"].as_str().unwrap().to_owned()
        };
        let [jobs, failed] = ["jobs", "failed"].map(|stem| format!("{}.fifo", unique_name(stem)));
        let dead_letters = create(&failed, json!({ "FifoQueue": "true" }));
        let redrive = json!({ "deadLetterTargetArn": format!("arn:aws:sqs:{REGION}:{MINISTACK_ACCOUNT}:{failed}"), "maxReceiveCount": 12 });
        let visibility = VISIBILITY.as_secs().to_string();
        let url = create(
            &jobs,
            json!({ "FifoQueue": "true", "VisibilityTimeout": visibility, "RedrivePolicy": redrive.to_string() }),
        );
        Queue { url, dead_letters, ministack: world.ministack.clone() }
    }

    fn length(&self, url: &str) -> u32 {
        let input = json!({ "QueueUrl": url, "AttributeNames": ["All"] });
        let attributes = &self.ministack.json("sqs", "AmazonSQS.GetQueueAttributes", &input)["Attributes"];
        let count = |name| attributes[name].as_str().unwrap().parse::<u32>().unwrap();
        count("ApproximateNumberOfMessages") + count("ApproximateNumberOfMessagesNotVisible")
    }

    pub fn is_empty(&self) -> bool {
        self.length(&self.url) == 0
    }

    /// Each has a new, empty disk.
    fn node(&self, world: &World, catch_up_interval: &str) -> Node {
        self.node_with(world, &[("CARINA_CATCH_UP_INTERVAL", catch_up_interval)])
    }

    fn node_with(&self, world: &World, variables: &[(&str, &str)]) -> Node {
        let mut serve = world.configured("serve");
        serve.env("CARINA_QUEUE_URL", &self.url).env("CARINA_DATA_DIR", unique_name("data"));
        Node::start(world, serve.env("CARINA_PLAN_WORKERS", "2").envs(variables.iter().copied()))
    }
}

#[test]
fn a_running_job_is_kept_from_other_nodes_until_its_node_dies() {
    let world = World::new();
    let queue = Queue::new(&world);
    let first = queue.node(&world, "off");
    let gate = world.github.pause("GET", "/pulls/1");
    let pull = world.propose("audit");
    first.send(&world);
    gate.wait_until_reached();
    let _second = queue.node(&world, "off");
    std::thread::sleep(VISIBILITY * 2);
    assert_eq!(plan_conclusion(&pull), None);

    drop(first);
    wait_until(|| queue.is_empty());
    assert_says(&plan_comment(&pull), &["1 to add"]);
}

#[test]
fn a_long_apply_blocks_no_plan_and_pushes_that_waited_are_planned_once() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    let slow = world.propose("slow");
    node.send(&world);
    wait_until(|| queue.is_empty());
    world.make_operations_take(Duration::from_hours(1));
    slow.merge("writer", MergeStyle::Commit);
    node.send(&world);
    wait_until(|| world.creates() == 1);

    let next = world.propose("a");
    for name in ["b", "c", "d"] {
        next.push(&log_group("app", name));
    }
    world.github.take_requests();
    node.send(&world);
    wait_until(|| node.finished("plan") == 5);
    assert_says(&plan_comment(&next), &["+ awscc.logs.LogGroup"]);
    let requests = world.github.take_requests();
    assert_eq!(requests.iter().filter(|one| one.method == "POST" && one.path.ends_with("/check-runs")).count(), 1);
}

#[test]
fn a_heavy_plan_stops_when_its_pull_request_is_closed_whichever_node_hears_of_it() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    for hears_of_it in [true, false] {
        let pull = world.repo.open("writer", &heavy_change());
        world.proxy.take_requests();
        node.send(&world);
        wait_until_planning(&world);
        pull.close();
        for delivery in world.github.take_events().iter().filter(|_| hears_of_it) {
            delivery.send(&node.address);
        }
        wait_until(|| queue.is_empty());
        assert_eq!((plan_conclusion(&pull).as_deref(), pull.bot_comments().len()), (Some("cancelled"), 0));
    }
}

#[test]
fn a_job_that_keeps_failing_goes_to_the_dead_letter_queue() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    world.github.inject("GET", "/pulls/1", usize::MAX, Effect::Status(404));
    world.propose("doomed");
    node.send(&world);
    wait_until(|| queue.is_empty());
    assert_eq!(queue.length(&queue.dead_letters), 1);
    wait_until(|| node.metrics().contains("carina_given_up_jobs 1"));
    let failures = node.entries().into_iter().filter(|entry| entry["seconds"].is_number());
    assert_eq!(Vec::from_iter(failures.map(|entry| entry["span"]["attempt"].clone())), [1, 2, 3]);
}

#[test]
fn a_job_that_waits_for_its_retry_holds_up_no_other_of_its_group() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    let (doomed, sound) = (world.propose("doomed"), world.propose("sound"));
    node.send(&world);
    wait_until(|| queue.is_empty());
    world.github.inject("GET", "/pulls/1", usize::MAX, Effect::Status(404));
    doomed.close();
    sound.merge("writer", MergeStyle::Commit);
    node.send(&world);
    wait_until(|| queue.is_empty());
    world.assert_applied(&["sound"]);
    let ended = node.entries().into_iter().filter(|entry| entry["seconds"].is_number());
    let applies = ended.filter(|entry| entry["span"]["task"] == "apply");
    assert_eq!(Vec::from_iter(applies.map(|entry| entry["span"]["attempt"].clone())), [1, 1, 1, 2, 3]);
}

#[test]
fn a_busy_node_answers_commands_and_leaves_its_backlog_to_an_idle_one() {
    let world = World::new();
    let other = world.github.create_repo("acme/other", &stack(Edits::new(), "app", &world.bucket.name, "other.json"));
    let queue = Queue::new(&world);
    let busy = queue.node_with(&world, &ONE_WORKER_EACH);
    let (slow, quick) = (world.propose("slow"), other.open("writer", &log_group("app", "quick")));
    busy.send(&world);
    wait_until(|| queue.is_empty());
    let applying = world.github.pause("POST", "/acme/infra/issues/1/comments");
    slow.merge("writer", MergeStyle::Commit);
    busy.send(&world);
    applying.wait_until_reached();
    let planning = world.github.pause("GET", "/acme/infra/pulls/2");
    world.propose("first");
    busy.send(&world);
    planning.wait_until_reached();

    let waiting = world.propose("second");
    quick.merge("writer", MergeStyle::Commit);
    let command = waiting.comment("writer", "/carina help");
    busy.send(&world);
    wait_until(|| waiting.bot_comments().iter().any(|one| one.body.contains(&format!("answer {command}"))));
    // Both have been given back more often than SQS would count without harm.
    let is_copy = |body: &[u8]| String::from_utf8_lossy(body).contains(r#"\"attempts\":0"#);
    wait_until(|| world.proxy.take_requests().iter().any(|request| is_copy(&request.body)));
    assert_eq!((plan_conclusion(&waiting), world.log_groups()), (None, vec!["slow".to_owned()]));

    let idle = queue.node_with(&world, &ONE_WORKER_EACH);
    wait_until(|| plan_conclusion(&waiting).is_some() && world.log_groups().len() == 2);
    assert_omits(&idle.log(), &["\"attempt\":2"]);
}

#[test]
fn the_plans_that_follow_an_apply_outlast_an_outage_of_sqs_and_the_death_of_the_node() {
    let world = World::new();
    let queue = Queue::new(&world);
    let first = queue.node(&world, "off");
    let (merged, other) = (world.propose("merged"), world.propose("other"));
    first.send(&world);
    wait_until(|| queue.is_empty());
    let gate = world.github.pause("POST", "/issues/1/comments");
    merged.merge("writer", MergeStyle::Commit);
    first.send(&world);
    gate.wait_until_reached();
    world.proxy.set_rules([Rule::on_action(SEND, Trouble::Refuse(503, "ServiceUnavailable"))]);
    drop(gate);
    wait_until(|| first.log().contains("cannot queue what follows from this job"));
    drop(first);

    world.proxy.set_rules([]);
    let second = queue.node(&world, "off");
    wait_until(|| queue.is_empty());
    let is_replan = |entry: &&serde_json::Value| entry["message"] == "done" && entry["span"]["pull"] == other.number;
    assert_eq!(second.entries().iter().filter(is_replan).count(), 1);
}

#[test]
fn a_command_that_was_set_aside_is_obeyed_when_its_webhook_is_sent_again() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    let pull = world.propose("audit");
    world.github.take_events();
    pull.comment("writer", "/carina plan");
    let delivery = world.github.take_events().remove(0);
    world.github.inject("GET", "/issues/1/comments", 3, Effect::Status(404));
    assert_eq!(delivery.send(&node.address), 202);
    wait_until(|| queue.length(&queue.dead_letters) == 1);
    assert_eq!(delivery.send(&node.address), 202);
    wait_until(|| queue.is_empty());
    assert_says(&plan_comment(&pull), &["1 to add"]);
}

#[test]
fn a_queue_that_can_be_counted_and_not_used_fails_readiness_until_it_can() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    world.propose("audit");
    let delivery = world.github.take_events().remove(0);
    for (action, status) in [(SEND, 503), ("AmazonSQS.ReceiveMessage", 202)] {
        world.proxy.set_rules([Rule::on_action(action, Trouble::Refuse(403, "AccessDenied"))]);
        assert_eq!(delivery.send(&node.address), status);
        wait_until(|| get(&node.address, "/readyz").0 == 503);
        world.proxy.set_rules([]);
        wait_until(|| get(&node.address, "/readyz").0 == 200 && queue.is_empty());
    }
    assert_eq!((node.finished("plan"), queue.length(&queue.dead_letters)), (1, 0));
}

#[test]
fn a_probe_that_an_earlier_release_has_sent_is_not_taken_for_a_job() {
    let world = World::new();
    let queue = Queue::new(&world);
    let body = include_str!("../../fixtures/sqs-probe-v1.json").trim_end();
    let probe =
        json!({ "QueueUrl": queue.url, "MessageBody": body, "MessageGroupId": "probe", "MessageDeduplicationId": "1" });
    world.ministack.json("sqs", SEND, &probe);
    assert!(!queue.is_empty());
    let node = queue.node(&world, "off");
    wait_until(|| queue.is_empty());
    assert_omits(&node.log(), &["cannot read the job"]);
    assert_eq!(queue.length(&queue.dead_letters), 0);
}

#[test]
fn a_webhook_that_cannot_be_stored_is_not_acknowledged() {
    let world = World::new();
    let queue = Queue::new(&world);
    let node = queue.node(&world, "off");
    world.ministack.json("sqs", "AmazonSQS.DeleteQueue", &json!({ "QueueUrl": queue.url }));
    world.propose("audit");
    assert_eq!(world.github.take_events()[0].send(&node.address), 503);
    wait_until(|| get(&node.address, "/readyz").0 == 503);
}

#[test]
fn three_nodes_lose_nothing() {
    rough_day(10, 5);
}

#[test]
#[ignore = "takes several minutes"]
fn three_nodes_lose_nothing_among_200_pull_requests() {
    rough_day(200, 10);
}

/// Pull requests arrive in waves. Each is pushed to and all but one of a wave are merged, while a node is killed in
/// every wave and every tenth webhook is dropped or repeated.
fn rough_day(pull_requests: usize, wave: usize) {
    let world = World::new();
    let stacks: Vec<_> = (0..pull_requests.min(40)).map(|number| format!("s{number}")).collect();
    let add = |edits, dir: &String| stack(edits, dir, &world.bucket.name, &format!("{dir}.json"));
    world.repo.push("main", "writer", &stacks.iter().fold(Edits::new(), add));
    world.github.take_events();
    let mut cluster = Cluster::start(&world);

    let started = Instant::now();
    let (mut merged, mut open) = (Vec::new(), Vec::new());
    for first in (0..pull_requests).step_by(wave) {
        let mut pulls = Vec::new();
        for number in first..first + wave {
            let dir = &stacks[number % stacks.len()];
            let pull = world.repo.open("writer", &unnamed(dir, &format!("draft_{number}")));
            cluster.send();
            pull.force_push(&unnamed(dir, &format!("group_{number}")));
            cluster.send();
            pulls.push((format!("group_{number}"), pull));
        }
        cluster.kill_one(&stacks);
        cluster.wait_until(|| pulls.iter().all(|(_, pull)| plan_conclusion(pull).as_deref() == Some("success")));
        open.extend(pulls.pop());
        for (name, pull) in pulls {
            pull.merge("writer", [MergeStyle::Commit, MergeStyle::Squash, MergeStyle::Rebase][merged.len() % 3]);
            cluster.send();
            merged.push((name, pull));
        }
        cluster.wait_until(|| world.log_groups().len() + wave > merged.len() + 1);
        cluster.kill_one(&stacks);
    }
    let is_success = |body: &str| body.contains("1 stack applied") || body.contains("1 stack up to date");
    let is_reported = |pull: &Pull| pull.bot_comments().iter().any(|comment| is_success(&comment.body));
    cluster.wait_until(|| merged.iter().all(|(_, pull)| is_reported(pull)) && cluster.queue.is_empty());

    for (name, pull) in merged.iter().chain(&open) {
        assert_says(&plan_comment(pull), &[&pull.head(), &format!("+ awscc.logs.LogGroup {name}\n")]);
    }
    for (_, pull) in &merged {
        assert_eq!(pull.bot_comments().len(), 2, "{:#?}", pull.bot_comments());
    }
    assert_eq!(world.log_groups().len(), merged.len());
    let rows = |dir: &String| {
        let state: serde_json::Value = serde_json::from_str(&world.bucket.get(&format!("{dir}.json"))?).unwrap();
        Some(state["resources"].as_array().unwrap().len())
    };
    assert_eq!(stacks.iter().filter_map(rows).sum::<usize>(), merged.len());
    assert_eq!(cluster.queue.length(&cluster.queue.dead_letters), 0);
    let Cluster { webhooks, kills, .. } = cluster;
    println!("{} merges, {webhooks} webhooks and {kills} kills in {:.0?}", merged.len(), started.elapsed());
}

/// The cloud invents its name, so creating it twice would leave two.
fn unnamed(dir: &str, binding: &str) -> Edits {
    let text = format!("let {binding} = awscc.logs.LogGroup {{ retention_in_days = 7 }}\n");
    Edits::new().write(&format!("{dir}/{binding}.crn"), &text)
}

struct Cluster<'a> {
    world: &'a World,
    queue: Queue,
    nodes: Vec<Node>,
    webhooks: usize,
    kills: usize,
}

impl<'a> Cluster<'a> {
    const CATCH_UP: &'static str = "10s";

    fn start(world: &'a World) -> Self {
        let queue = Queue::new(world);
        let nodes: Vec<_> = (0..3).map(|_| queue.node(world, Self::CATCH_UP)).collect();
        wait_until(|| nodes.iter().any(|node| node.finished("apply") > 0));
        Cluster { world, queue, nodes, webhooks: 0, kills: 0 }
    }

    fn send(&mut self) {
        for delivery in self.world.github.take_events().iter().filter(|delivery| delivery.event != "issue_comment") {
            self.webhooks += 1;
            let copies = match self.webhooks % 20 {
                2 => 0,
                12 => 2,
                _ => 1,
            };
            for copy in 0..copies {
                assert_eq!(delivery.send(&self.nodes[(self.webhooks + copy) % 3].address), 202);
            }
        }
    }

    /// The one that is applying, if any is.
    fn kill_one(&mut self, stacks: &[String]) {
        let is_applying = |node: &Node| node.metrics().contains("carina_jobs_running{lane=\"apply\"} 1");
        self.nodes.remove(self.nodes.iter().position(is_applying).unwrap_or(0));
        // A repository has one apply at a time, so any lock that is left is the dead node's.
        if !self.nodes.iter().any(is_applying) {
            stacks.iter().for_each(|dir| self.world.let_lock_expire(&format!("{dir}.json.lock")));
        }
        self.nodes.push(self.queue.node(self.world, Self::CATCH_UP));
        self.kills += 1;
    }

    #[track_caller]
    fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        let forgetting_requests = || {
            self.world.proxy.take_requests();
            condition()
        };
        let has_happened = happens_within(Duration::from_mins(10), Duration::from_millis(200), forgetting_requests);
        assert!(has_happened, "it never happened");
    }
}
