//! All that goes wrong between what people do and what the bot gets done.

use std::collections::VecDeque;
use std::task::Poll;

use carina_bot::event::{Event, EventKind, Lane};
use carina_bot::workflow::{Handled, Job, NotKnownYet};
use carina_sandbox::{Effect, Fault};
use carina_testkit::github::Lag;

use super::focus::Focus;
use crate::pull_requests::world::{Bot, World, event};

#[derive(Default)]
pub struct Post {
    events: VecDeque<Event>,
    is_calm: bool,
}

#[derive(PartialEq)]
pub enum Ending {
    Orderly,
    Crash,
}

impl Post {
    pub fn stir_up_trouble(&mut self, world: &World, focus: Focus, random: &mut fastrand::Rng) {
        self.is_calm = false;
        match random.u8(..12) {
            0..=2 => {
                let action = *random.choice(focus.failing_actions()).unwrap();
                let fault = Fault::on(action, Effect::Fail("InvalidRequest".to_owned()));
                let fault = fault.after(random.u32(..2)).times(random.u32(1..3));
                println!("{fault:?}");
                world.sandbox().set_faults([fault]).unwrap();
            }
            3 => {
                let lag = [Lag::INDEX, Lag::INDEX_AND_LOG, Lag::ALL][random.usize(..3)];
                println!("{lag:?}");
                world.github.set_lag(lag);
            }
            4 | 5 => world.github.set_lag(Lag::NONE),
            _ => {}
        }
    }

    /// Takes in the new events, of which some are lost and some come twice. Gives how many arrive now.
    pub fn collect(&mut self, world: &World, random: &mut fastrand::Rng) -> usize {
        for event in world.events() {
            let copies = [0, 2, 1, 1, 1, 1, 1, 1, 1, 1][random.usize(..10)];
            self.events.extend(std::iter::repeat_n(event, copies));
        }
        random.shuffle(self.events.make_contiguous());
        if random.u8(..5) == 0 { random.usize(..=self.events.len()) } else { self.events.len() + 1 }
    }

    /// From now on nothing is lost, and the service's timer looks for what was.
    pub fn calm_down(&mut self, world: &World) {
        if !std::mem::replace(&mut self.is_calm, true) {
            self.events.push_back(event(EventKind::BranchMoved { push: None }));
        }
        self.events.extend(world.events());
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn deliver_next(&mut self, world: &mut World, random: &mut fastrand::Rng) -> Ending {
        let Some(next) = self.events.pop_front() else { return Ending::Orderly };
        let crash = (!self.is_calm && next.kind.lane() == Lane::Apply && random.u8(..3) == 0)
            .then(|| (random.usize(1..4), random.usize(..12)));
        match run(world, &next, crash) {
            Some(Ok(handled)) => {
                println!("  {:?}: {:?}", next.kind, handled.results);
                for follow_up in handled.follow_ups.into_iter().map(event) {
                    if !self.events.contains(&follow_up) {
                        self.events.push_back(follow_up);
                    }
                }
            }
            Some(Err(error)) if error.is::<NotKnownYet>() && !self.is_calm => self.events.push_back(next),
            Some(Err(error)) => panic!("{next:?}: {error:#}"),
            None => {
                println!("  {:?}: crashed", next.kind);
                restart(world);
                self.events.push_back(next);
                return Ending::Crash;
            }
        }
        Ending::Orderly
    }
}

/// `None` if the job crashed: so many of its turns after so many writes.
fn run(world: &World, event: &Event, mut crash: Option<(usize, usize)>) -> Option<anyhow::Result<Handled>> {
    let Bot { runtime, workflow, forge, .. } = &world.bot;
    let written = || world.sandbox().take_calls().unwrap().iter().filter(|call| call.is_write()).count();
    let job = Job::new(event, forge);
    let mut handling = Box::pin(workflow.handle(&job));
    written();
    runtime.block_on(std::future::poll_fn(move |context| {
        match &mut crash {
            Some((writes @ 1.., _)) => *writes = writes.saturating_sub(written()),
            Some((_, 0)) => return Poll::Ready(None),
            Some((_, turns)) => *turns -= 1,
            None => {}
        }
        handling.as_mut().poll(context).map(Some)
    }))
}

/// The dead job's locks are removed, in place of the wait until they expire.
fn restart(world: &mut World) {
    world.bot = world.second_node();
    let files = std::fs::read_dir(world.in_bucket("")).unwrap().map(|entry| entry.unwrap().path());
    for lock in files.filter(|path| path.extension().is_some_and(|extension| extension == "lock")) {
        std::fs::remove_file(lock).unwrap();
    }
}
