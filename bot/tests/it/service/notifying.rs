//! With nodes killed and events repeated, each outcome is announced, and twice only where an answer was lost.
//!
//! Each seed meets every mishap once, in its own order and with its own outcomes. `CARINA_TEST_SEEDS=0..20` runs more.

use std::collections::BTreeMap;

use carina_testkit::aws::{Rule, Trouble as S3Trouble, unique_name};
use carina_testkit::github::{Delivery, Edits, Effect, MergeStyle};
use carina_testkit::process::wait_until;
use carina_testkit::receiver::{Receiver, Trouble};
use serde_json::Value as Json;

use super::cluster::Queue;
use super::node::Node;
use super::world::{World, log_group, stack};

#[derive(Clone, Copy, Debug)]
enum Mishap {
    KilledWhilePosting,
    /// The notification goes out, and the job is run again with its outcome still not marked as posted.
    GitHubRefusesTheResult,
    OutboxRefusesIt,
    KilledWhileSending,
    KilledBeforeTheAnswer,
    AnswerIsLost,
}

#[test]
fn on_one_node() {
    seeds().for_each(|seed| day(seed, 1));
}

#[test]
fn on_three_nodes() {
    seeds().for_each(|seed| day(seed + 1000, 3));
}

/// Unlike the others, this waits for the claim to lapse.
#[test]
fn a_dead_nodes_claim_lapses_and_catching_up_finds_its_notification() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    let serve = || world.serve_with(&[("CARINA_NOTIFY_URL", &hook.url())]);
    let node = serve();
    hook.expect([Trouble::Stall; 100]);
    world.repo.push("main", "writer", &log_group("app", "pushed"));
    node.deliver(&world);
    wait_until(|| hook.requests() > 0);
    drop(node);
    hook.expect([]);
    std::fs::remove_dir_all(world.path("data")).unwrap();
    let _node = serve();
    wait_until(|| world.outbox().is_empty());
    assert_eq!(hook.messages().len(), 1);
}

fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("CARINA_TEST_SEEDS").unwrap_or_else(|_| "0..1".to_owned());
    let (first, end) = given.split_once("..").expect("a range such as 0..20");
    first.parse().unwrap()..end.parse().unwrap()
}

fn day(seed: u64, nodes: usize) {
    use Mishap::*;
    let mut mishaps = [
        KilledWhilePosting,
        GitHubRefusesTheResult,
        OutboxRefusesIt,
        KilledWhileSending,
        KilledBeforeTheAnswer,
        AnswerIsLost,
    ];
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut mishaps);
    let world = World::new();
    let dirs = Vec::from_iter((0..mishaps.len()).map(|number| format!("s{number}")));
    let add = |edits, dir: &String| stack(edits, dir, &world.bucket.name, &format!("{dir}.json"));
    world.repo.push("main", "writer", &dirs.iter().fold(Edits::new(), add));
    world.github.take_events();
    let queue = (nodes > 1).then(|| Queue::new(&world));
    let mut day = Day { world, hook: Receiver::webhook(None), queue, nodes: Vec::new(), sent: Vec::new(), random };
    day.nodes = (0..nodes).map(|_| day.start_node()).collect();

    let (mut expected, first_kind) = (BTreeMap::new(), day.random.usize(..3));
    for (step, (dir, mishap)) in dirs.iter().zip(mishaps).enumerate() {
        let event = ["applied", "failed", "waiting"][(first_kind + step) % 3];
        println!("seed {seed}: {dir} is {event}, with {mishap:?}");
        day.cause(dir, event);
        day.suffer(mishap);
        day.world.cloud.sandbox.set_faults([]).unwrap();
        let answers =
            if matches!(mishap, KilledBeforeTheAnswer | AnswerIsLost) { vec![false, true] } else { vec![true] };
        expected.insert((dir.clone(), event.to_owned()), answers);
    }
    day.repeat_events(usize::MAX);
    day.settle();

    let (mut answers, mut ids) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for message in day.hook.messages() {
        let [dir, event, id] = ["stack", "event", "id"].map(|key| message.body[key].as_str().unwrap().to_owned());
        answers.entry((dir, event)).or_default().push(message.is_answered);
        assert_eq!(*ids.entry(id).or_insert_with(|| message.body.clone()), message.body);
    }
    assert_eq!(answers, expected, "seed {seed}");
    assert_eq!(ids.len(), expected.len());
}

struct Day {
    nodes: Vec<Node>,
    world: World,
    hook: Receiver,
    queue: Option<Queue>,
    sent: Vec<Delivery>,
    random: fastrand::Rng,
}

impl Day {
    /// One of several gets a new, empty disk.
    fn start_node(&self) -> Node {
        let mut serve = self.world.configured("serve");
        serve.env("CARINA_NOTIFY_URL", self.hook.url()).env("CARINA_CATCH_UP_INTERVAL", "off");
        if let Some(queue) = &self.queue {
            serve.env("CARINA_QUEUE_URL", &queue.url).env("CARINA_DATA_DIR", unique_name("data"));
        }
        Node::start(&self.world, &mut serve)
    }

    /// Leaves the events of the merge or the push to be sent.
    fn cause(&mut self, dir: &str, event: &str) {
        let edits = log_group(dir, &format!("in_{dir}"));
        if event == "waiting" {
            self.world.repo.push("main", "writer", &edits);
            return;
        }
        let pull = self.world.repo.open("writer", &edits);
        self.send_events();
        self.settle();
        if event == "failed" {
            self.world.fail_creates();
        }
        pull.merge("maintainer", [MergeStyle::Commit, MergeStyle::Squash, MergeStyle::Rebase][self.random.usize(..3)]);
    }

    fn suffer(&mut self, mishap: Mishap) {
        let requests = self.hook.requests();
        let gate = matches!(mishap, Mishap::KilledWhilePosting).then(|| self.world.github.pause("POST", "/check-runs"));
        let stalls = [Trouble::Stall; 100];
        match mishap {
            Mishap::KilledWhilePosting => {}
            Mishap::GitHubRefusesTheResult => self.world.github.inject("POST", "/check-runs", 2, Effect::Status(422)),
            Mishap::OutboxRefusesIt => {
                let denial = S3Trouble::Refuse(400, "InvalidRequest");
                self.world.proxy.set_rules([Rule::on("PUT", ".json", denial).below("/outbox/").times(1)]);
            }
            Mishap::KilledWhileSending => self.hook.expect(stalls),
            Mishap::KilledBeforeTheAnswer => self.hook.expect([Trouble::TakeAndStall].into_iter().chain(stalls)),
            Mishap::AnswerIsLost => self.hook.expect([Trouble::LoseAnswer, Trouble::Refuse(503, "")]),
        }
        self.send_events();
        if let Some(gate) = gate {
            gate.wait_until_reached();
            self.kill(|metrics| metrics.contains("carina_jobs_running{lane=\"apply\"} 1"));
        } else if matches!(mishap, Mishap::KilledWhileSending | Mishap::KilledBeforeTheAnswer) {
            wait_until(|| self.is_idle() && self.hook.requests() > requests);
            self.kill(|metrics| !metrics.contains("carina_notifications_waiting 0"));
        }
        self.repeat_events(3);
        self.settle();
    }

    fn send_events(&mut self) {
        for delivery in self.world.github.take_events() {
            self.send(&delivery);
            self.sent.push(delivery);
        }
    }

    /// Under new IDs, so that no queue knows them again.
    fn repeat_events(&mut self, newest: usize) {
        let mut again = Vec::from_iter(self.sent.iter().rev().take(newest).cloned());
        self.random.shuffle(&mut again);
        again.into_iter().for_each(|delivery| self.send(&Delivery { id: unique_name("again"), ..delivery }));
    }

    fn send(&mut self, delivery: &Delivery) {
        let node = &self.nodes[self.random.usize(..self.nodes.len())];
        assert!(matches!(delivery.send(&node.address), 200 | 202));
    }

    /// Replaces the nodes whose metrics say so. Taking their claims away stands for the half minute in which those lapse.
    fn kill(&mut self, is_busy: impl Fn(&str) -> bool) {
        let count = self.nodes.len();
        self.nodes.retain(|node| !is_busy(&node.metrics()));
        assert!(self.nodes.len() < count);
        for key in self.world.outbox() {
            let mut delivery: Json = serde_json::from_str(&self.world.bucket.get(&key).unwrap()).unwrap();
            delivery["record"]["claim"] = Json::Null;
            self.world.bucket.put(&key, delivery.to_string());
        }
        self.hook.expect([]);
        while self.nodes.len() < count {
            self.nodes.push(self.start_node());
        }
    }

    fn is_idle(&self) -> bool {
        self.queue.as_ref().map_or_else(|| self.nodes[0].count("jobs") == 0, Queue::is_empty)
    }

    fn settle(&self) {
        let has_sent_all = |node: &Node| node.metrics().contains("carina_notifications_waiting 0");
        wait_until(|| self.is_idle() && self.world.outbox().is_empty() && self.nodes.iter().all(has_sent_all));
        self.world.proxy.take_requests();
    }
}
