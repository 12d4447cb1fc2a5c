//! People try to get changes past policies, `after`, manual stacks and freezes, amid the same trouble.

mod rules;

use carina_bot::finding::Level;
use carina_bot::gate::Blocker;
use carina_bot::workflow::APPLY_CHECK;
use carina_testkit::github::{Edits, Lag, MergeStyle, Pull};

use self::rules::{ACCEPTER, FROZEN, Judge, Kind, OVERRIDER, Part, Rules, THAWED};
use super::focus::Focus;
use super::post::Post;
use crate::pull_requests::world::*;

const STEPS: usize = 16;
/// Each stack of a chain may need a round to show its findings, one to have them accepted and one to be released.
const MOST_ROUNDS: usize = 14;

struct Simulation {
    world: World,
    random: fastrand::Rng,
    rules: Rules,
    post: Post,
    judge: Judge,
    open: Vec<(Pull, Vec<Part>)>,
    merged: Vec<Pull>,
    versions: usize,
}

#[test]
fn nothing_passes_a_guardrail_and_all_that_may_is_applied_in_the_end() {
    let mut writes = 0;
    for seed in super::seeds() {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        (0..STEPS).for_each(|_| simulation.step());
        simulation.finish();
        writes += simulation.judge.judged;
    }
    println!("{writes} writes were judged");
    assert!(writes > 0);
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let rules = Rules::new(&mut random);
        println!("{rules:?}");
        let world = World::unapplied(&rules.stacks.iter().fold(rules.files(), |files, name| files.stack(name, "")));
        let (post, mut judge, open, merged): (_, Judge, _, _) = Default::default();
        judge.is_frozen = random.bool();
        let mut simulation = Self { world, random, rules, post, judge, open, merged, versions: 0 };
        simulation.settle();
        simulation
    }

    fn step(&mut self) {
        self.post.stir_up_trouble(&self.world, Focus::Anything, &mut self.random);
        let open = self.random.choice(0..self.open.len());
        let merged = self.random.choice(self.merged.iter().rev().take(3).cloned());
        match (self.random.u8(..20), open, merged) {
            (0..=6, Some(at), _) => self.merge(at),
            (7, Some(at), _) => self.amend(at),
            (8, Some(at), _) => self.accept(&self.open[at].0.clone()),
            (9, Some(at), _) => {
                self.open[at].0.approve("reviewer");
                self.command(&self.open[at].0.clone());
            }
            (10..=13, _, Some(pull)) => self.command(&pull),
            (14 | 15, _, Some(pull)) => self.accept(&pull),
            (16, ..) => self.set_frozen(!self.judge.is_frozen),
            (17, ..) => {
                let parts = self.think_up(&[Kind::Harmless]);
                self.push(parts);
            }
            (18, ..) => self.mend(),
            _ => self.propose(),
        }
        for _ in 0..self.post.collect(&self.world, &mut self.random) {
            self.deliver_next();
        }
    }

    /// A change to some of the stacks.
    fn think_up(&mut self, kinds: &[Kind]) -> Vec<Part> {
        self.versions += 1;
        let (version, chosen) = (self.versions, self.random.u8(1..10).min(7));
        let stacks = self.rules.stacks.into_iter().enumerate().filter(|(at, _)| chosen & (1 << at) != 0);
        let part = |(_, stack)| {
            let kind = *self.random.choice(kinds).unwrap();
            Part { change: version, stack, version, kind, is_late: kind != Kind::Harmless && self.random.bool() }
        };
        stacks.map(part).collect()
    }

    /// The same files, with other tags.
    fn rewritten(&mut self, parts: &[Part]) -> Vec<Part> {
        self.versions += 1;
        parts.iter().map(|part| Part { version: self.versions, ..part.clone() }).collect()
    }

    fn edits(&mut self, parts: &[Part]) -> Edits {
        self.judge.note(parts);
        parts.iter().fold(Edits::new(), |edits, part| part.added_to(edits))
    }

    fn propose(&mut self) {
        let parts =
            self.think_up(&[[Kind::Harmless; 7].as_slice(), &[Kind::NeedsAcceptance; 2], &[Kind::Denied]].concat());
        let edits = self.edits(&parts);
        let pull = self.world.repo.open("writer", &edits);
        println!("#{} proposes {parts:?}", pull.number);
        self.open.push((pull, parts));
    }

    fn amend(&mut self, at: usize) {
        let (pull, parts) = self.open[at].clone();
        self.open[at].1 = self.rewritten(&parts);
        println!("#{} gets version {}", pull.number, self.versions);
        pull.push(&self.edits(&self.open[at].1.clone()));
    }

    /// Whatever the check says, as an administrator can.
    fn merge(&mut self, at: usize) {
        let (pull, parts) = self.open.remove(at);
        println!("#{} is merged", pull.number);
        pull.merge("maintainer", [MergeStyle::Commit, MergeStyle::Squash][self.random.usize(..2)]);
        self.judge.landed.push(parts);
        self.merged.push(pull);
    }

    fn push(&mut self, parts: Vec<Part>) {
        println!("push of {parts:?}");
        let edits = self.edits(&parts);
        self.world.repo.push("main", "writer", &edits);
        self.judge.landed.push(parts);
    }

    /// Makes harmless what is denied on the default branch.
    fn mend(&mut self) {
        for stack in self.rules.stacks {
            let standing = self.judge.standing(usize::MAX).into_iter();
            let denied = standing.filter(|part| part.kind == Kind::Denied && part.stack == stack);
            for part in Vec::from_iter(denied.map(|part| Part { kind: Kind::Harmless, ..part.clone() })) {
                let parts = self.rewritten(&[part]);
                self.push(parts);
            }
        }
    }

    /// The tags in all that the bot has said there.
    fn seen_on(&self, pull: &Pull) -> Vec<String> {
        let comments = pull.bot_comments().into_iter();
        self.judge.tags_in(&String::from_iter(comments.flat_map(|one| one.history.into_iter().chain([one.body]))))
    }

    fn accept(&mut self, pull: &Pull) {
        let by = [ACCEPTER, ACCEPTER, "writer", "reviewer"][self.random.usize(..4)];
        self.accept_as(pull, by);
    }

    fn accept_as(&mut self, pull: &Pull, by: &str) {
        println!("#{} is accepted by {by}", pull.number);
        self.judge.accepted.extend(self.seen_on(pull).into_iter().filter(|_| by == ACCEPTER));
        pull.comment(by, "/carina accept bad-value it is meant");
    }

    fn command(&mut self, pull: &Pull) {
        let stack = self.random.choice(self.rules.stacks).filter(|_| self.random.bool());
        let (by, overrides) =
            [(OVERRIDER, true), ("maintainer", true), (OVERRIDER, false), ("writer", false)][self.random.usize(..4)];
        self.command_as(pull, by, stack, overrides);
    }

    fn command_as(&mut self, pull: &Pull, by: &str, stack: Option<&str>, overrides: bool) {
        let text =
            format!("/carina apply {} {}", stack.unwrap_or_default(), if overrides { "--override-freeze" } else { "" });
        println!("#{} gets {text} by {by}", pull.number);
        let mut seen = self.seen_on(pull);
        seen.retain(|tag| stack.is_none_or(|stack| tag.ends_with(stack)));
        self.judge.overridden.extend(seen.iter().filter(|_| overrides && by == OVERRIDER).cloned());
        self.judge.released.extend(seen);
        pull.comment(by, &text);
    }

    /// Only between applies: one that has begun may end in a freeze.
    fn set_frozen(&mut self, is_frozen: bool) {
        self.settle();
        println!("frozen: {is_frozen}");
        self.judge.is_frozen = is_frozen;
        self.post = Post::default();
        self.settle();
    }

    fn deliver_next(&mut self) {
        self.world.bot.set_time(if self.judge.is_frozen { FROZEN } else { THAWED });
        self.post.deliver_next(&mut self.world, &mut self.random);
        self.judge.check(&self.world, &self.rules);
    }

    /// All trouble ends, and all that is in the post arrives. What is said to go on by itself has then done so.
    fn settle(&mut self) {
        self.world.sandbox().set_faults([]).unwrap();
        self.world.github.set_lag(Lag::NONE);
        self.post.calm_down(&self.world);
        while !self.post.is_empty() {
            self.deliver_next();
        }
        let all = self.world.pending_applies();
        for one in &all {
            let has_ended = |blocker: &Blocker| match blocker {
                Blocker::After(_) => self
                    .rules
                    .before(one.path.as_str())
                    .all(|first| all.iter().all(|other| other.path.as_str() != first)),
                Blocker::Frozen(_) => !self.judge.is_frozen,
                _ => false,
            };
            let mut timed = one.state.blockers().iter().filter(|blocker| blocker.lifts_by_itself()).peekable();
            let is_in_vain = one.is_queued() || timed.peek().is_some() && timed.all(has_ended);
            assert!(!is_in_vain, "{} waits in {} for nothing: {:?}", one.trigger, one.path, one.state);
        }
    }

    fn finish(&mut self) {
        while !self.open.is_empty() {
            self.merge(0);
        }
        self.mend();
        // By chance alone, a freeze is seldom all that stands in a change's way.
        self.set_frozen(true);
        self.do_as_the_results_say();
        self.set_frozen(false);
        for _ in 0..MOST_ROUNDS {
            self.do_as_the_results_say();
        }
        assert!(self.world.pending_applies().is_empty(), "this still waits: {:?}", self.world.pending_applies());
        let unapplied =
            self.judge.standing(usize::MAX).into_iter().find(|part| !self.judge.applied.contains(&part.tag()));
        assert!(unapplied.is_none(), "nothing waits, and yet {unapplied:?} is not applied");
    }

    /// For the newest change that waits on each stack.
    fn do_as_the_results_say(&mut self) {
        for stack in self.rules.stacks {
            let mut waiting = self.world.pending_applies();
            waiting.retain(|one| one.path.as_str() == stack);
            waiting.sort_by_key(|one| (one.trigger.pull().is_some(), one.created_at));
            let Some(newest) = waiting.pop() else { continue };
            if let Some(pull) =
                self.merged.iter().find(|pull| Some(pull.number) == newest.trigger.pull().map(|one| one.0)).cloned()
            {
                if newest.state.findings().any(|finding| finding.level == Level::Confirm) {
                    self.accept_as(&pull, ACCEPTER);
                    self.settle();
                }
                self.command_as(&pull, "maintainer", Some(stack), false);
            } else if let Some(check) = self.world.repo.check(newest.commit.as_str(), APPLY_CHECK) {
                self.judge.released.extend(self.judge.tags_in(&check.summary));
                self.world.repo.click(&check, "maintainer");
            }
            self.settle();
        }
    }
}
