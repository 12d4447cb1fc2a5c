//! People change stacks that read each other, while AWS fails, the bot crashes, GitHub lags and events go astray.
//!
//! `CARINA_TEST_SEEDS=FROM..TO` runs other seeds. A seed fixes what people do, but not where exactly a crash falls.

mod files;
mod focus;
mod guarded;
mod judge;
mod people;
mod post;
mod shown;

use std::collections::BTreeSet;
use std::ops::Range;

use carina_bot::repo::StackPath;
use carina_testkit::github::{Edits, Lag};

use self::files::{Change, Item, Repository};
use self::focus::Focus;
use self::judge::Judge;
use self::people::People;
use self::post::{Ending, Post};
use super::world::*;

const STEPS: usize = 11;
/// A round of confirmations may do nothing but bring the next plan to light.
const MOST_IDLE_ROUNDS: usize = 4;

struct Simulation {
    world: World,
    random: fastrand::Rng,
    repository: Repository,
    people: People,
    post: Post,
    judge: Judge,
}

#[test]
fn each_write_was_shown_and_happens_once_and_all_stacks_end_as_the_files_say() {
    let mut writes = 0;
    for seed in seeds() {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        let before = simulation.judge.judged;
        (0..STEPS).for_each(|_| simulation.step());
        simulation.finish();
        writes += simulation.judge.judged - before;
    }
    println!("{writes} writes were judged");
    assert!(writes > 0);
}

fn seeds() -> Range<u64> {
    let seeds = std::env::var("CARINA_TEST_SEEDS").unwrap_or_else(|_| "0..6".to_owned());
    let (from, to) = seeds.split_once("..").expect("a range, such as 0..100");
    from.parse().unwrap()..to.parse().unwrap()
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (repository, files) = Repository::new(Focus::of(seed), &mut random);
        let guarded = repository.stacks[random.usize(..repository.stacks.len())];
        let rule = [None, Some("approvals = 1"), Some("appliers = ['admin']")][random.usize(..3)];
        println!("{:?} on {:?}, {guarded} has {rule:?}", repository.focus, repository.stacks);
        let world = World::applied(&files);
        if let Some(rule) = rule {
            world.configure(&format!("[[rule]]\nstate = 's3://state/{guarded}.json'\n{rule}\n"));
        }
        let mut judge = Judge::new(&world);
        judge.check(&world, &repository);
        Self { world, random, repository, people: People::default(), post: Post::default(), judge }
    }

    fn step(&mut self) {
        let Self { world, random, repository, people, post, judge } = self;
        post.stir_up_trouble(world, repository.focus, random);
        let refused = people.act(world, repository, judge, random);
        if let Some(check) = refused {
            self.settle();
            assert_eq!(check.conclusion(), "failure", "this takes a flag from another stack:\n{}", check.plan());
        }
        for _ in 0..self.post.collect(&self.world, &mut self.random) {
            self.deliver_next();
        }
    }

    fn deliver_next(&mut self) {
        self.judge.read(self.people.pages(&self.world));
        let ending = self.post.deliver_next(&mut self.world, &mut self.random);
        self.judge.check(&self.world, &self.repository);
        // An update that is undone by hand before a crashed apply resumes looks as if it had never been sent.
        self.judge.overwritten.take_if(|_| ending == Ending::Crash);
        self.people.assert_no_merge_is_taken_for_a_push(&self.world);
    }

    /// All trouble ends, and all that is in the post arrives.
    fn settle(&mut self) {
        self.world.sandbox().set_faults([]).unwrap();
        self.world.github.set_lag(Lag::NONE);
        self.post.calm_down(&self.world);
        while !self.post.is_empty() {
            self.deliver_next();
        }
        self.assert_nothing_waits_in_vain();
    }

    fn finish(&mut self) {
        self.settle();
        self.people.assert_each_merge_has_a_result(&self.world);
        // The files cannot tell of drift, or of what was applied and never merged, until something is merged there.
        let stale: BTreeSet<_> = self.people.give_up();
        self.settle();
        self.confirm_all();
        let notes = stale.into_iter().map(|stack| self.repository.edit(Item::Note(stack), &mut self.random)).collect();
        self.mend(notes);
        if self.waits() {
            let settle = |flag: Item| self.repository.settle_flag(flag.clone(), self.judge.has(&flag.name()));
            let lease = (self.repository.focus == Focus::Leaving).then(|| self.repository.end_lease());
            self.mend(self.people.handed_over().into_iter().map(settle).chain(lease).collect());
        }
        assert!(
            !self.waits(),
            "doing as the comments say has not ended the wait:\n{}",
            self.people.last_words(&self.world)
        );
        let Bot { runtime, workflow, forge, .. } = &self.world.bot;
        let review = runtime.block_on(workflow.review_branch(forge, "main")).unwrap();
        assert!(
            review.failures() == 0 && !review.has_changes(),
            "nothing waits, and yet: {}",
            review.to_json().unwrap()
        );
    }

    fn mend(&mut self, changes: Vec<Change>) {
        if changes.is_empty() {
            return;
        }
        println!("mending {changes:?}");
        let edits = changes.iter().fold(Edits::new(), |edits, one| one.added_to(edits, &self.repository.stacks));
        changes.iter().for_each(|change| self.repository.land(change));
        self.people.push(&self.world, &edits);
        self.settle();
        self.confirm_all();
    }

    fn confirm_all(&mut self) {
        let mut idle_rounds = 0;
        while idle_rounds < MOST_IDLE_ROUNDS {
            // Where nobody knows who pushed, whoever confirms first cannot also approve.
            let by = ["admin", "reviewer"][idle_rounds % 2];
            let (mut waiting, before) = (Vec::from_iter(self.waiting()), self.progress());
            self.random.shuffle(&mut waiting);
            for one in waiting {
                if self.waiting().contains(&one) {
                    self.people.confirm(&self.world, &one, by, &mut self.judge);
                    self.settle();
                }
            }
            idle_rounds = if self.progress() == before { idle_rounds + 1 } else { 0 };
        }
    }

    /// A write that fails each time, as a create does whose name is taken, is none.
    fn progress(&self) -> (usize, BTreeSet<String>) {
        (self.world.sandbox().writes().unwrap().iter().filter(|write| write.has_succeeded).count(), self.waiting())
    }

    fn waits(&self) -> bool {
        !self.waiting().is_empty()
    }

    /// The merges and pushes that are not applied yet, as `merge-NUMBER` or `push-COMMIT`.
    fn waiting(&self) -> BTreeSet<String> {
        self.world.pending_applies().iter().map(|one| one.trigger.to_string()).collect()
    }

    /// What is said to go on by itself, once another stack is applied, has done so.
    fn assert_nothing_waits_in_vain(&self) {
        let all = self.world.pending_applies();
        for one in &all {
            let (awaited, waits) =
                (one.awaited_stacks(), |path: &StackPath| all.iter().any(|other| other.path == *path));
            // It may have come to wait for another upstream since its result named the first.
            let mut earlier = self.repository.stacks.iter().take_while(|stack| **stack != one.path.as_str());
            let is_behind = one.holds_up_readers() && earlier.any(|stack| waits(&StackPath::new(stack.as_ref())));
            let is_in_vain = one.is_queued() || !awaited.is_empty() && !awaited.into_iter().any(waits) && !is_behind;
            assert!(!is_in_vain, "{} waits in {} for nothing: {:?}", one.trigger, one.path, one.state);
        }
    }
}
