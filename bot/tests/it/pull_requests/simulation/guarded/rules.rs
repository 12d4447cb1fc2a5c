//! The guardrails of one seed, and a judge who holds each write to them. It knows nothing of the bot's records.
//!
//! Each version of each change has a tag of its own in each stack, which is in all that it writes and all that is shown
//! of it.

use std::collections::{BTreeMap, BTreeSet};

use carina_sandbox::Write;
use carina_testkit::github::Edits;

use crate::pull_requests::policies::against;
use crate::pull_requests::world::{PARAMETER, World, computed, parameter};

pub const ACCEPTER: &str = "second-reviewer";
pub const OVERRIDER: &str = "admin";
pub const FROZEN: &str = "2027-03-27T12:00:00Z";
pub const THAWED: &str = "2027-03-30T12:00:00Z";

pub type Stack = &'static str;

#[derive(Debug)]
pub struct Rules {
    /// Their names are in no order.
    pub stacks: [Stack; 3],
    /// Each stack, with one that goes before it.
    after: Vec<(Stack, Stack)>,
    manual: BTreeSet<Stack>,
    frozen: BTreeSet<Stack>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Harmless,
    Denied,
    NeedsAcceptance,
}

/// One change's parameter in one stack.
#[derive(Clone, Debug)]
pub struct Part {
    pub change: usize,
    pub stack: Stack,
    pub version: usize,
    pub kind: Kind,
    /// Its value has a new VPC's ID in it, so no plan can tell what it is.
    pub is_late: bool,
}

#[derive(Default)]
pub struct Judge {
    parts: BTreeMap<String, Part>,
    /// What each merge and push has brought, oldest first.
    pub landed: Vec<Vec<Part>>,
    /// The tags that were on the page when someone with the right to do so gave each kind of command.
    pub accepted: BTreeSet<String>,
    pub released: BTreeSet<String>,
    pub overridden: BTreeSet<String>,
    /// The tags whose parameters have been written.
    pub applied: BTreeSet<String>,
    pub is_frozen: bool,
    pub judged: usize,
}

impl Rules {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let mut stacks = ["ash", "elm", "fir"];
        random.shuffle(&mut stacks);
        let orders: [&[(usize, usize)]; 3] = [&[(1, 0), (2, 1)], &[(2, 0), (2, 1)], &[(1, 0), (2, 0)]];
        let after = orders[random.usize(..3)].iter().map(|(then, first)| (stacks[*then], stacks[*first])).collect();
        let [manual, frozen] =
            [(); 2].map(|()| BTreeSet::from([stacks[random.usize(..3)], stacks[random.usize(1..3)]]));
        Self { stacks, after, manual: manual.into_iter().take(random.usize(1..3)).collect(), frozen }
    }

    pub fn files(&self) -> Edits {
        let state = |stack: &str| format!("'s3://state/{stack}.json'");
        let mut tables = vec![format!("policies = ['policy']\naccepters = ['{ACCEPTER}', 'writer']")];
        let rule = |stack, rest: &str| format!("[[rule]]\nstate = {}\n{rest}", state(stack));
        tables.extend(self.after.iter().map(|(then, first)| rule(then, &format!("after = {}", state(first)))));
        tables.extend(self.manual.iter().map(|stack| rule(stack, "apply = 'manual'")));
        let weekend = format!("weekly = 'Fri 15:00 - Mon 08:00'\ntime_zone = 'UTC'\noverriders = ['{OVERRIDER}']");
        tables.extend(self.frozen.iter().map(|stack| format!("[[freeze]]\nstate = {}\n{weekend}", state(stack))));
        let policies = Edits::new().write("policy/a.rego", &against("deny", "Denied"));
        policies.write("policy/b.rego", &against("confirm", "Needs")).write("carina-bot.toml", &tables.join("\n"))
    }

    pub fn before(&self, stack: &str) -> impl Iterator<Item = Stack> {
        self.after.iter().filter(move |(then, _)| *then == stack).map(|(_, first)| *first)
    }
}

impl Part {
    pub fn tag(&self) -> String {
        format!("tag-{}-{}", self.version, self.stack)
    }

    pub fn added_to(&self, edits: Edits) -> Edits {
        let (name, tag) = (format!("{}_{}", self.stack, self.change), self.tag());
        let value = format!("{:?} {tag}", self.kind);
        let mut text = parameter(&name, &value);
        if self.is_late {
            let vpc = format!("awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16'  tags = {{ Name = '{tag}' }} }}");
            text =
                computed(&name, &format!("\"{value} ${{vpc_{name}.vpc_id}}\"")) + &format!("let vpc_{name} = {vpc}\n");
        }
        edits.write(&format!("{}/{name}.crn", self.stack), &text)
    }

    fn is_same_file(&self, other: &Self) -> bool {
        (self.change, self.stack) == (other.change, other.stack)
    }
}

impl Judge {
    pub fn note(&mut self, parts: &[Part]) {
        self.parts.extend(parts.iter().map(|part| (part.tag(), part.clone())));
    }

    pub fn tags_in(&self, text: &str) -> Vec<String> {
        self.parts.keys().filter(|tag| text.contains(*tag)).cloned().collect()
    }

    /// What the default branch has of the first `count` landings.
    pub fn standing(&self, count: usize) -> Vec<&Part> {
        let is_rewritten =
            |at: usize, part| self.landed[at + 1..].iter().flatten().any(|later| later.is_same_file(part));
        let all =
            self.landed.iter().take(count).enumerate().flat_map(|(at, parts)| parts.iter().map(move |one| (at, one)));
        all.filter(|(at, part)| !is_rewritten(*at, part)).map(|(_, part)| part).collect()
    }

    /// After each job, also one that crashed.
    pub fn check(&mut self, world: &World, rules: &Rules) {
        for write in world.sandbox().writes().unwrap().split_off(self.judged) {
            self.judged += 1;
            let [tag] = self.tags_in(&write.document.to_string()).try_into().unwrap_or_else(|_| panic!("{write:?}"));
            self.check_write(&self.parts[&tag], &write, rules);
            if write.has_succeeded && write.type_name == PARAMETER {
                self.applied.insert(tag);
            }
        }
    }

    fn check_write(&self, part: &Part, write: &Write, rules: &Rules) {
        let tag = &part.tag();
        if write.type_name == PARAMETER {
            assert!(part.kind != Kind::Denied, "{tag} has passed a denial");
            assert!(part.kind == Kind::Harmless || self.accepted.contains(tag), "{tag} has passed unaccepted");
        }
        assert!(!rules.manual.contains(part.stack) || self.released.contains(tag), "{tag} has passed with no command");
        let is_frozen = self.is_frozen && rules.frozen.contains(part.stack);
        assert!(!is_frozen || self.overridden.contains(tag), "{tag} has passed a freeze");

        // Before its merge, a change comes after all that has landed.
        let landing = self.landed.iter().position(|parts| parts.iter().any(|one| one.tag() == *tag));
        let mut earlier = self.standing(landing.map_or(usize::MAX, |at| at + 1));
        earlier.extend(self.parts.values().filter(|one| landing.is_none() && one.version == part.version));
        for first in rules.before(part.stack) {
            let missing = earlier.iter().find(|one| one.stack == first && !self.applied.contains(&one.tag()));
            assert!(missing.is_none(), "{tag} has passed {missing:?}");
        }
    }
}
