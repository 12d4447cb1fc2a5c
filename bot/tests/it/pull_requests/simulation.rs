//! People, drift and a careless postman, in seeded random order. `CARINA_TEST_SEEDS=N` runs more seeds.
//!
//! The judge knows nothing of the records. It believes only what people could read on GitHub when they acted.

use std::collections::{BTreeMap, BTreeSet};

use carina_bot::event::{Event, EventKind};
use carina_bot::workflow::APPLY_CHECK;
use carina_sandbox::{Action, Call, Effect, Fault};
use carina_testkit::github::{Edits, MergeStyle, Pull};

use super::world::*;

const STACKS: [&str; 2] = ["one", "two"];
const STEPS: usize = 45;

/// A stack and one of its parameters. Each has its own file, and no value is used twice.
type Slot = (&'static str, String);

struct Proposed {
    pull: Pull,
    slot: Slot,
    value: Option<String>,
    is_open: bool,
    is_merged: bool,
    /// The plan comment as it was at each approval.
    approved: String,
}

struct Simulation {
    world: World,
    random: fastrand::Rng,
    pulls: Vec<Proposed>,
    pushes: Vec<String>,
    in_the_post: Vec<Event>,
    on_main: BTreeMap<Slot, String>,
    in_cloud: BTreeMap<String, String>,
    /// All that anyone had before them as they merged or confirmed.
    consented: String,
    counter: usize,
    writes: usize,
}

#[test]
fn no_write_is_outside_a_reviewed_plan_and_every_merge_ends_applied_or_visibly_waiting() {
    let seeds = std::env::var("CARINA_TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let mut writes = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        (0..STEPS).for_each(|_| simulation.step());
        simulation.settle();
        simulation.assert_nothing_is_silently_left();
        simulation.confirm_everything();
        writes += simulation.writes;
    }
    assert!(writes > 0);
}

fn edits((stack, name): &Slot, value: Option<&String>) -> Edits {
    let path = format!("{stack}/{name}.crn");
    value.map_or_else(|| Edits::new().remove(&path), |value| Edits::new().write(&path, &parameter(name, value)))
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let slots = STACKS.iter().flat_map(|stack| (0..2).map(move |n| (*stack, format!("{stack}{n}"))));
        let on_main: BTreeMap<Slot, String> = slots.map(|slot| (slot.clone(), format!("start-{}", slot.1))).collect();
        let mut files = STACKS.iter().fold(Edits::new(), |files, name| files.stack(name, ""));
        for ((stack, name), value) in &on_main {
            files = files.write(&format!("{stack}/{name}.crn"), &parameter(name, value));
        }
        Self {
            world: World::applied(&files),
            random: fastrand::Rng::with_seed(seed),
            in_cloud: on_main.iter().map(|((_, name), value)| (name.clone(), value.clone())).collect(),
            on_main,
            pulls: Vec::new(),
            pushes: Vec::new(),
            in_the_post: Vec::new(),
            consented: String::new(),
            counter: 0,
            writes: 0,
        }
    }

    fn step(&mut self) {
        let open = self.random.choice(Vec::from_iter((0..self.pulls.len()).filter(|at| self.pulls[*at].is_open)));
        let any = self.random.choice(0..self.pulls.len());
        match (self.random.usize(0..20), open, any) {
            (0..=2, Some(at), _) => self.merge(at),
            (3..=4, Some(at), _) => {
                let value = Some(self.fresh("v"));
                self.pulls[at].pull.push(&edits(&self.pulls[at].slot, value.as_ref()));
                self.pulls[at].value = value;
            }
            (5..=7, Some(at), _) => {
                let proposed = &mut self.pulls[at];
                proposed.approved.extend(plan_versions(&proposed.pull).pop());
                proposed.pull.approve("reviewer");
            }
            (8..=11, _, Some(at)) => self.command_apply(at),
            (12, _, Some(at)) => {
                self.pulls[at].pull.comment("writer", ["/carina plan", "/carina unlock"][self.random.usize(0..2)]);
            }
            (13, Some(at), _) if self.random.bool() => {
                self.pulls[at].is_open = false;
                self.pulls[at].pull.close();
            }
            (14, ..) => self.drift(),
            (15, ..) => {
                let (slot, value) = self.change();
                self.pushes.push(self.world.repo.push("main", "writer", &edits(&slot, value.as_ref())));
                self.land(slot, value);
            }
            (16, ..) => {
                let fault = Fault::on(Action::Update, Effect::Fail("InvalidRequest".to_owned()));
                self.world.sandbox().set_faults([fault.times(1)]).unwrap();
                self.click();
            }
            _ => {
                let (slot, value) = self.change();
                let pull = self.world.repo.open("writer", &edits(&slot, value.as_ref()));
                self.pulls.push(Proposed {
                    pull,
                    slot,
                    value,
                    is_open: true,
                    is_merged: false,
                    approved: String::new(),
                });
            }
        }
        self.deliver_carelessly();
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.counter += 1;
        format!("{prefix}{}", self.counter)
    }

    /// A change to a parameter that no open pull request touches.
    fn change(&mut self) -> (Slot, Option<String>) {
        let is_free = |slot: &&Slot| !self.pulls.iter().any(|other| other.is_open && other.slot == **slot);
        let free: Vec<_> = self.on_main.keys().filter(is_free).cloned().collect();
        match (self.random.choice(free), self.random.usize(0..4)) {
            (Some(slot), 0) => (slot, None),
            (Some(slot), 1 | 2) => (slot, Some(self.fresh("v"))),
            _ => ((STACKS[self.random.usize(0..2)], self.fresh("p")), Some(self.fresh("v"))),
        }
    }

    fn land(&mut self, slot: Slot, value: Option<String>) {
        self.on_main.remove(&slot);
        self.on_main.extend(value.map(|value| (slot, value)));
    }

    fn drift(&mut self) {
        if let Some(name) = self.random.choice(Vec::from_iter(self.in_cloud.keys().cloned())) {
            let value = self.fresh("drift");
            self.world.drift(&name, &value);
            self.in_cloud.insert(name, value);
        }
    }

    fn merge(&mut self, at: usize) {
        let proposed = &mut self.pulls[at];
        let head = proposed.pull.head();
        let accepted = |body: &String| body.contains(&head) && !body.contains("Not accepted yet");
        self.consented.extend(plan_versions(&proposed.pull).into_iter().filter(accepted));
        self.consented.push_str(&proposed.approved);
        proposed.pull.merge("maintainer", [MergeStyle::Commit, MergeStyle::Squash][self.random.usize(0..2)]);
        (proposed.is_open, proposed.is_merged) = (false, true);
        let (slot, value) = (proposed.slot.clone(), proposed.value.clone());
        self.land(slot, value);
    }

    fn command_apply(&mut self, at: usize) {
        let proposed = &self.pulls[at];
        if proposed.is_merged {
            let results = proposed.pull.bot_comments().into_iter().map(|comment| comment.body);
            self.consented.extend(results.filter(|body| body.contains("### Carina apply")));
        } else {
            self.consented.push_str(&proposed.approved);
        }
        proposed.pull.comment("writer", "/carina apply");
    }

    fn click(&mut self) {
        for commit in &self.pushes {
            if let Some(check) = self.world.repo.check(commit, APPLY_CHECK).filter(|check| !check.actions.is_empty()) {
                self.consented.push_str(&check.summary);
                self.world.repo.click(&check, "writer");
            }
        }
    }

    /// Some events are lost, some are late, and some come twice.
    fn deliver_carelessly(&mut self) {
        self.in_the_post.extend(self.world.events());
        self.random.shuffle(&mut self.in_the_post);
        for next in std::mem::take(&mut self.in_the_post) {
            match self.random.usize(0..10) {
                0 => {}
                1 | 2 => self.in_the_post.push(next),
                3 => {
                    self.in_the_post.push(next.clone());
                    self.handle(&next);
                }
                _ => self.handle(&next),
            }
        }
    }

    fn handle(&mut self, next: &Event) {
        let handled = self.world.bot.handle(next).unwrap_or_else(|error| panic!("{next:?}: {error:#}"));
        self.in_the_post.extend(handled.follow_ups.into_iter().map(event));
        let before = std::mem::take(&mut self.in_cloud);
        for resource in self.world.sandbox().resources().unwrap() {
            self.in_cloud.insert(resource.identifier, resource.properties["Value"].as_str().unwrap().to_owned());
        }
        for call in self.world.sandbox().take_calls().unwrap().iter().filter(|call| call.is_write()) {
            assert!(shows(&self.consented, call, &before), "nobody consented to {call:?}, on {next:?}");
            self.writes += 1;
        }
    }

    fn settle(&mut self) {
        self.world.sandbox().set_faults([]).unwrap();
        self.in_the_post.insert(0, event(EventKind::BranchMoved { push: None }));
        self.in_the_post.extend(self.world.events());
        while let Some(next) = self.in_the_post.pop() {
            self.handle(&next);
        }
    }

    fn assert_nothing_is_silently_left(&self) {
        for Proposed { pull, slot, .. } in self.pulls.iter().filter(|proposed| proposed.is_merged) {
            let said: String = pull.bot_comments().into_iter().map(|comment| comment.body).collect();
            let endings = ["applied", "up to date", "waiting", "failed"];
            let is_told = endings.iter().any(|ending| said.contains(&format!("#### `{}`: {ending} at", slot.0)));
            assert!(is_told, "#{} was merged, and told only this:\n{said}", pull.number);
        }
    }

    /// Doing as the comments say brings the cloud to the default branch.
    fn confirm_everything(&mut self) {
        for at in 0..self.pulls.len() {
            self.pulls[at].pull.comment("writer", "/carina unlock one two");
        }
        let touch = STACKS.iter().fold(Edits::new(), |files, name| files.stack(name, "# The end\n"));
        self.pushes.push(self.world.repo.push("main", "writer", &touch));
        for _ in 0..3 {
            self.settle();
            self.pushes.drain(..self.pushes.len() - 1);
            self.click();
        }
        let wanted: BTreeSet<_> = self.on_main.iter().map(|((_, name), value)| (name, value)).collect();
        assert_eq!(BTreeSet::from_iter(&self.in_cloud), wanted);
        assert_eq!(std::fs::read_dir(self.world.in_bucket("carina-bot/runs/acme/infra")).map_or(0, Iterator::count), 0);
    }
}

/// Oldest first.
fn plan_versions(pull: &Pull) -> Vec<String> {
    let plans = pull.bot_comments().into_iter().filter(|comment| comment.body.starts_with("<!-- carina-bot:plan"));
    plans.flat_map(|comment| [comment.history, vec![comment.body]].concat()).collect()
}

/// Whether a plan in `text` shows this write.
fn shows(text: &str, call: &Call, before: &BTreeMap<String, String>) -> bool {
    let (name, document) = (call.identifier.clone().unwrap_or_default(), call.document.clone().unwrap_or_default());
    match call.action {
        Action::Create => text.contains(&format!("+     value = {}", document["Value"])),
        Action::Update => {
            let edit = document.as_array().unwrap().iter().find(|edit| edit["path"] == "/Value").unwrap();
            text.contains(&format!("value = \"{}\" -> {}", before[&name], edit["value"]))
        }
        _ => {
            let deletions = text.lines().filter(|line| line.starts_with("- awscc.") || line.starts_with("-     "));
            deletions.flat_map(|line| line.split([' ', ','])).any(|word| word == name)
        }
    }
}
