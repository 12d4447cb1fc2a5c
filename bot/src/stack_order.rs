//! The order in which the stacks of one change are applied.
//!
//! Each stack has two steps. The first does all that it can, after the stacks that it reads. The second deletes what
//! the first had to put off, after the stacks that read it have let go, so those steps run the other way. A new network
//! is made, the application moves there, and the old network is deleted.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use petgraph::Direction;
use petgraph::algo::{has_path_connecting, tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

const STEPS_AT_ONCE: usize = 8;

/// How one stack is tied to others. A name that is no stack of the change is passed over.
pub struct Links<K> {
    pub stack: K,
    pub reads: Vec<K>,
    /// What it read before the change, and no longer does.
    pub formerly_read: Vec<K>,
    pub is_deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Apply,
    CleanUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Its position among the [`Links`], as everywhere here.
    pub stack: usize,
    pub phase: Phase,
}

pub struct StackOrder {
    steps: DiGraph<Step, ()>,
    /// From each stack to those that read it, or used to.
    readers: DiGraph<(), ()>,
    follows: Vec<Vec<usize>>,
}

impl StackOrder {
    pub fn new<K: Ord>(stacks: &[Links<K>]) -> Self {
        let position: BTreeMap<&K, usize> = stacks.iter().enumerate().map(|(at, one)| (&one.stack, at)).collect();
        let pairs = |upstreams: fn(&Links<K>) -> &Vec<K>| {
            let mut pairs = BTreeSet::new();
            for (reader, links) in stacks.iter().enumerate() {
                pairs.extend(upstreams(links).iter().filter_map(|name| Some((*position.get(name)?, reader))));
            }
            pairs
        };
        let mut order =
            Self { steps: DiGraph::new(), readers: DiGraph::new(), follows: vec![Vec::new(); stacks.len()] };
        for stack in 0..stacks.len() {
            let [first, second] =
                [Phase::Apply, Phase::CleanUp].map(|phase| order.steps.add_node(Step { stack, phase }));
            order.steps.add_edge(first, second, ());
            order.readers.add_node(());
        }
        order.add_readers(&pairs(|links| &links.reads));
        // A deleted stack can do nothing before its readers have let go, so it gets the first choice.
        let mut former = Vec::from_iter(pairs(|links| &links.formerly_read));
        former.sort_by_key(|(upstream, _)| !stacks[*upstream].is_deleted);
        for (upstream, reader) in former.into_iter().filter(|(upstream, reader)| upstream != reader) {
            order.add_former_reader(upstream, reader);
            if stacks[upstream].is_deleted && order.goes_before(reader, upstream) {
                order.follows[upstream].push(reader);
            }
        }
        order
    }

    /// The reads within a cycle order nothing, and loading its stacks reports it.
    fn add_readers(&mut self, reads: &BTreeSet<(usize, usize)>) {
        for (upstream, reader) in reads {
            self.readers.add_edge(NodeIndex::new(*upstream), NodeIndex::new(*reader), ());
        }
        let mut component_of = vec![0; self.follows.len()];
        for (component, members) in tarjan_scc(&self.readers).into_iter().enumerate() {
            members.into_iter().for_each(|member| component_of[member.index()] = component);
        }
        for &(upstream, reader) in reads.iter().filter(|(one, other)| component_of[*one] != component_of[*other]) {
            self.steps.add_edge(node(upstream, Phase::Apply), node(reader, Phase::Apply), ());
            self.steps.add_edge(node(reader, Phase::CleanUp), node(upstream, Phase::CleanUp), ());
            self.follows[reader].push(upstream);
        }
    }

    /// A stack that stops reading another goes first, as far as it can: it may still read it through a third.
    fn add_former_reader(&mut self, upstream: usize, reader: usize) {
        self.readers.add_edge(NodeIndex::new(upstream), NodeIndex::new(reader), ());
        let choices =
            [(Phase::CleanUp, Phase::Apply), (Phase::CleanUp, Phase::CleanUp), (Phase::Apply, Phase::CleanUp)];
        let mut edges = choices.into_iter().map(|(first, then)| (node(reader, first), node(upstream, then)));
        if let Some((first, then)) = edges.find(|(first, then)| !has_path_connecting(&self.steps, *then, *first, None))
        {
            self.steps.add_edge(first, then, ());
        }
    }

    /// Has `then` begin only once `first` is done, deletes and all if that can be. False if `first` waits for `then`.
    pub fn put_after(&mut self, first: usize, then: usize) -> bool {
        let begins = node(then, Phase::Apply);
        let mut ends = [Phase::CleanUp, Phase::Apply].into_iter().map(|phase| node(first, phase));
        let end = ends.find(|end| !has_path_connecting(&self.steps, begins, *end, None));
        end.map(|end| self.steps.add_edge(end, begins, ())).is_some()
    }

    /// The stacks without which this one cannot begin: those that it reads or, if it is deleted, those that read it.
    pub fn follows(&self, stack: usize) -> &[usize] {
        &self.follows[stack]
    }

    /// The stacks that may use its objects: all that read it or used to, also through others.
    pub fn users(&self, stack: usize) -> Vec<usize> {
        let reached = Dfs::new(&self.readers, NodeIndex::new(stack)).iter(&self.readers);
        reached.map(NodeIndex::index).filter(|other| *other != stack).collect()
    }

    /// Whether `first` is done, deletes and all, before `then` begins.
    pub fn goes_before(&self, first: usize, then: usize) -> bool {
        has_path_connecting(&self.steps, node(first, Phase::CleanUp), node(then, Phase::Apply), None)
    }

    /// Whether `first` has had its first step before `then` begins.
    pub fn begins_before(&self, first: usize, then: usize) -> bool {
        has_path_connecting(&self.steps, node(first, Phase::Apply), node(then, Phase::Apply), None)
    }

    /// Every step, each after those that it waits for.
    pub fn steps(&self) -> Vec<Step> {
        let sorted = toposort(&self.steps, None).expect("no edge that closes a cycle is added");
        sorted.into_iter().map(|step| self.steps[step]).collect()
    }

    /// For each stack, from 1. The stacks of one wave begin independently of each other.
    pub fn waves(&self) -> Vec<usize> {
        let mut waves = vec![0; self.steps.node_count()];
        for Step { stack, phase } in self.steps() {
            let earlier = self.steps.neighbors_directed(node(stack, phase), Direction::Incoming);
            let latest = earlier.map(|step| waves[step.index()]).max().unwrap_or(0);
            waves[node(stack, phase).index()] = latest + usize::from(phase == Phase::Apply);
        }
        (0..self.follows.len()).map(|stack| waves[node(stack, Phase::Apply).index()]).collect()
    }

    /// Runs every step once those that it waits for have ended, and several at once where they are independent.
    pub async fn run<'a>(&self, work: impl Fn(Step) -> BoxFuture<'a, ()>) {
        let waits_for = |step| self.steps.neighbors_directed(step, Direction::Incoming).count();
        let mut waits: Vec<_> = self.steps.node_indices().map(waits_for).collect();
        let mut ready: BTreeSet<_> = self.steps.node_indices().filter(|step| waits[step.index()] == 0).collect();
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < STEPS_AT_ONCE
                && let Some(step) = ready.pop_first()
            {
                let job = work(self.steps[step]);
                running.push(async move { (step, job.await) });
            }
            let Some((ended, ())) = running.next().await else { return };
            for next in self.steps.neighbors(ended) {
                waits[next.index()] -= 1;
                ready.extend((waits[next.index()] == 0).then_some(next));
            }
        }
    }
}

fn node(stack: usize, phase: Phase) -> NodeIndex {
    NodeIndex::new(2 * stack + phase as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(stack: usize, reads: &[usize], formerly_read: &[usize]) -> Links<usize> {
        Links { stack, reads: reads.to_vec(), formerly_read: formerly_read.to_vec(), is_deleted: false }
    }

    fn place(steps: &[Step], stack: usize, phase: Phase) -> usize {
        steps.iter().position(|step| *step == Step { stack, phase }).unwrap()
    }

    #[test]
    fn a_chain_is_built_downstream_and_cleaned_up_upstream() {
        let order = StackOrder::new(&[links(0, &[2], &[]), links(1, &[], &[]), links(2, &[1], &[])]);
        let stacks: Vec<_> = order.steps().iter().map(|step| step.stack).collect();
        assert_eq!((stacks, order.waves()), (vec![1, 2, 0, 0, 2, 1], vec![3, 1, 2]));
        assert_eq!(order.users(1), [2, 0]);
    }

    #[test]
    fn a_former_reader_goes_first_unless_it_still_reads_through_another() {
        let order = StackOrder::new(&[links(0, &[], &[]), links(1, &[], &[0])]);
        assert!(order.goes_before(1, 0) && order.follows(0).is_empty());
        let order = StackOrder::new(&[links(0, &[], &[]), links(1, &[2], &[0]), links(2, &[0], &[])]);
        assert_eq!(order.waves(), [1, 3, 2]);
    }

    #[test]
    fn whatever_the_links_every_user_is_applied_before_what_it_used_is_cleaned_up() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut rank = Vec::from_iter(0..7);
            random.shuffle(&mut rank);
            let mut stacks = Vec::new();
            for stack in 0..7 {
                let reads = Vec::from_iter((0..7).filter(|other| rank[*other] < rank[stack] && random.u8(..3) == 0));
                let former = Vec::from_iter((0..7).filter(|other| !reads.contains(other) && random.u8(..12) == 0));
                stacks.push(links(stack, &reads, &former));
            }
            let steps = StackOrder::new(&stacks).steps();
            for Links { stack, reads, .. } in &stacks {
                for upstream in reads {
                    assert!(place(&steps, *upstream, Phase::Apply) < place(&steps, *stack, Phase::Apply), "{seed}");
                    assert!(place(&steps, *stack, Phase::CleanUp) < place(&steps, *upstream, Phase::CleanUp), "{seed}");
                }
            }
        }
    }
}
