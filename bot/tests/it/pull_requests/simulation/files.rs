//! The simulated repository: stacks that read each other, and the edits that people make to them.
//!
//! Each thing that can be edited is an item, with a file of its own name in one stack or more. So edits to different
//! items never conflict, and every mixture of them is valid.

use std::collections::BTreeMap;

use carina_testkit::github::Edits;

use super::focus::Focus;
use crate::pull_requests::world::{computed, log_group, parameter, source};

pub type Stack = &'static str;
/// An item's file in each stack that has one.
pub type Version = BTreeMap<Stack, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// A VPC, whose ID is exported. A new range replaces it.
    Network(Stack),
    /// Two parameters that are both exported, with one value. It has that of the stack's first upstream in it.
    Stamps(Stack),
    /// The first stack has a security group in the second's VPC, and a copy of its stamp.
    Link(Stack, Stack),
    /// In a diamond, one side has a security group in a spare VPC of the other, and reads nothing else from it. When
    /// it leaves, that VPC is replaced by deleting it first, which only works if the former reader goes first.
    Lease,
    /// It holds data, and comes and goes under one name.
    Logs(Stack),
    /// A parameter that any stack may have.
    Flag(usize),
    /// Only a comment.
    Note(Stack),
}

#[derive(Clone, Debug)]
pub struct Change {
    pub item: Item,
    pub version: Version,
    /// It takes a flag from this stack in a way that the check must refuse.
    pub wrongs: Option<Stack>,
}

pub struct Repository {
    pub focus: Focus,
    /// Each reads only those before it. Their names are in no such order.
    pub stacks: Vec<Stack>,
    first_upstream: BTreeMap<Stack, Stack>,
    /// Each item's versions on the default branch, oldest first.
    history: BTreeMap<Item, Vec<Version>>,
    counter: usize,
}

impl Item {
    pub fn name(&self) -> String {
        match self {
            Self::Network(stack) => format!("vpc_{stack}"),
            Self::Stamps(stack) => format!("stamp_{stack}"),
            Self::Link(reader, upstream) => format!("group_{reader}_{upstream}"),
            Self::Lease => "spare".to_owned(),
            Self::Logs(stack) => format!("logs_{stack}"),
            Self::Flag(number) => format!("flag_{number}"),
            Self::Note(stack) => format!("note_{stack}"),
        }
    }
}

impl Repository {
    /// A chain or a diamond, with its files and its settings.
    pub fn new(focus: Focus, random: &mut fastrand::Rng) -> (Self, Edits) {
        let mut stacks = vec!["ash", "elm", "fir", "oak"];
        random.shuffle(&mut stacks);
        let is_chain = focus != Focus::Leaving && random.bool();
        let reads: &[_] = if is_chain { &[(1, 0), (2, 1)] } else { &[(1, 0), (2, 0), (3, 1), (3, 2)] };
        stacks.truncate(reads[reads.len() - 1].0 + 1);
        let first_upstream = reads.iter().map(|(reader, upstream)| (stacks[*reader], stacks[*upstream])).collect();
        let mut repository =
            Self { focus, stacks: stacks.clone(), first_upstream, history: BTreeMap::new(), counter: 0 };
        let mut items =
            Vec::from_iter(reads.iter().map(|(reader, upstream)| Item::Link(stacks[*reader], stacks[*upstream])));
        items.extend(stacks.iter().flat_map(|stack| [Item::Network(stack), Item::Stamps(stack)]));
        items.extend([Item::Logs(stacks[1]), Item::Flag(0)]);
        items.extend((focus == Focus::Leaving).then_some(Item::Lease));
        let mut files = Edits::new();
        for item in items {
            let change = repository.edit(item, random);
            files = change.added_to(files, &stacks);
            repository.land(&change);
        }
        for stack in stacks {
            let exports = format!(
                "exports {{ vpc_id = vpc_{stack}.vpc_id  stamp = stamp_{stack}.value  twin = twin_{stack}.value }}\n"
            );
            files = files.write(&format!("{stack}/main.crn"), &source(stack, &exports));
        }
        (repository, files)
    }

    pub fn items(&self) -> Vec<Item> {
        let mut items = vec![Item::Flag(0), Item::Flag(0), Item::Flag(1)];
        for (position, stack) in self.stacks.iter().enumerate() {
            items.extend([Item::Network(stack), Item::Stamps(stack), Item::Logs(stack)]);
            items.extend(self.stacks[..position].last().map(|upstream| Item::Link(stack, upstream)));
        }
        items.extend([Item::Link(self.stacks[2], self.stacks[0]), Item::Network(self.stacks[0])]);
        if self.history.contains_key(&Item::Lease) {
            items.extend(vec![Item::Lease; 6]);
        }
        items.retain(|item| self.focus.includes(item));
        items
    }

    pub fn current(&self, item: &Item) -> Version {
        self.history.get(item).and_then(|versions| versions.last()).cloned().unwrap_or_default()
    }

    pub fn land(&mut self, change: &Change) {
        self.history.entry(change.item.clone()).or_default().push(change.version.clone());
    }

    pub fn revert(&self, item: Item) -> Change {
        let earlier = self.history.get(&item).and_then(|versions| versions.iter().rev().nth(1));
        Change { version: earlier.cloned().unwrap_or_else(|| self.current(&item)), item, wrongs: None }
    }

    pub fn edit(&mut self, item: Item, random: &mut fastrand::Rng) -> Change {
        self.counter += 1;
        let (name, number, is_absent) = (item.name(), self.counter, self.current(&item).is_empty());
        let file = match item {
            Item::Network(stack) => {
                let range = format!("cidr_block = '10.{number}.0.0/16'");
                Some((stack, format!("let {name} = awscc.ec2.Vpc {{ {range}  tags = {{ Name = '{name}' }} }}\n")))
            }
            Item::Stamps(stack) => {
                let (binding, value) = match self.first_upstream.get(stack) {
                    Some(upstream) => (reading("first", upstream), format!("\"v{number} ${{first.stamp}}\"")),
                    None => (String::new(), format!("'v{number}'")),
                };
                Some((stack, binding + &computed(&name, &value) + &computed(&format!("twin_{stack}"), &value)))
            }
            Item::Link(reader, upstream) => is_absent.then(|| {
                let fields = format!("group_description = '{name}'  vpc_id = {upstream}.vpc_id");
                let group = format!("let {name} = awscc.ec2.SecurityGroup {{ {fields} }}\n");
                let copy = computed(&format!("copy_{reader}_{upstream}"), &format!("{upstream}.stamp"));
                (reader, reading(upstream, upstream) + &group + &copy)
            }),
            Item::Lease => return self.edit_lease(),
            Item::Logs(stack) => is_absent.then(|| (stack, log_group(&name))),
            Item::Flag(_) => return self.edit_flag(item, random),
            Item::Note(stack) => Some((stack, format!("# {number}\n"))),
        };
        Change { item, version: file.into_iter().collect(), wrongs: None }
    }

    fn edit_lease(&self) -> Change {
        let (upstream, reader) = (self.stacks[1], self.stacks[2]);
        let mut version = self.current(&Item::Lease);
        if version.contains_key(reader) {
            return self.end_lease();
        }
        version.entry(upstream).or_insert_with(|| spare_network(self.counter));
        let group = "let tenant = awscc.ec2.SecurityGroup { group_description = 'tenant'  vpc_id = lessor.spare_id }\n";
        version.insert(reader, reading("lessor", upstream) + group);
        Change { item: Item::Lease, version, wrongs: None }
    }

    /// Also what the comments advise if the reader has come back before the replacement was done.
    pub fn end_lease(&self) -> Change {
        Change { item: Item::Lease, version: [(self.stacks[1], spare_network(self.counter))].into(), wrongs: None }
    }

    fn edit_flag(&self, item: Item, random: &mut fastrand::Rng) -> Change {
        let (name, owner) = (item.name(), self.owner(&item));
        let declared = parameter(&name, &format!("v{}", self.counter));
        let other =
            random.choice(Vec::from_iter(self.stacks.iter().copied().filter(|one| Some(*one) != owner))).unwrap();
        let (files, wrongs) = match (owner, random.u8(..6)) {
            (None, _) => (vec![(other, declared)], None),
            (Some(_), 0) => (Vec::new(), None),
            (Some(owner), 1) => (vec![(owner, declared)], None),
            (Some(owner), 2) => (vec![(other, declared)], Some(owner)),
            (Some(owner), 3) => (vec![(other, declared + &import(&name))], Some(owner)),
            (Some(owner), _) => (vec![(other, declared + &import(&name)), (owner, removed(&name))], None),
        };
        Change { item, version: files.into_iter().collect(), wrongs }
    }

    /// What the comments advise when stacks quarrel over a flag: its owner imports it, and the others let go.
    pub fn settle_flag(&self, item: Item, exists: bool) -> Change {
        let mut version = Version::from_iter(self.stacks.iter().map(|stack| (*stack, removed(&item.name()))));
        if let Some(owner) = self.owner(&item) {
            let adoption = if exists { import(&item.name()) } else { String::new() };
            version.insert(owner, parameter(&item.name(), "settled") + &adoption);
        }
        Change { item, version, wrongs: None }
    }

    pub fn owner(&self, item: &Item) -> Option<Stack> {
        self.current(item).into_iter().find(|(_, text)| text.contains("let ")).map(|(stack, _)| stack)
    }

    /// The stack whose files declare a flag, and whether they import it.
    pub fn claimant(&self, name: &str) -> Option<(Stack, bool)> {
        let item = self.history.keys().find(|item| matches!(item, Item::Flag(_)) && item.name() == name)?;
        let owner = self.owner(item)?;
        Some((owner, self.current(item)[owner].contains(&import(name))))
    }
}

impl Change {
    pub fn added_to(&self, edits: Edits, stacks: &[Stack]) -> Edits {
        stacks.iter().fold(edits, |edits, stack| {
            let path = format!("{stack}/{}.crn", self.item.name());
            match self.version.get(stack) {
                Some(text) => edits.write(&path, text),
                None => edits.remove(&path),
            }
        })
    }
}

fn spare_network(number: usize) -> String {
    let fields = format!("cidr_block = '10.{number}.0.0/16'  tags = {{ Name = 'spare' }}");
    let network = format!("let spare = awscc.ec2.Vpc {{ {fields}  directives {{ delete_before_create = true }} }}\n");
    network + "exports { spare_id = spare.vpc_id }\n"
}

fn reading(binding: &str, upstream: Stack) -> String {
    format!("let {binding} = upstream_state {{ source = '../{upstream}' }}\n")
}

fn import(name: &str) -> String {
    format!("import {{ to = awscc.ssm.Parameter '{name}'  id = '{name}' }}\n")
}

fn removed(name: &str) -> String {
    format!("removed {{ from = awscc.ssm.Parameter '{name}' }}\n")
}
