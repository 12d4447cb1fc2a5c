//! IAM changes, statement by statement.

use std::collections::BTreeSet;

use carina_core::plan::{Action, Change, Object};
use carina_lang::Step;

use crate::inline::inline_text;
use crate::statements::{self, Condition, Effect, Leaf, Policies};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyChange {
    pub added: bool,
    pub statement: Statement,
}

/// A statement without its spelling: one value equals a list of one, and order does not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Statement {
    pub effect: Effect,
    pub actions: Names,
    pub resources: Names,
    pub principals: Names,
    pub conditions: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Names {
    /// From `NotAction`, `NotResource` or `NotPrincipal`.
    pub all_except: bool,
    pub names: BTreeSet<String>,
}

pub(in crate::review) fn changes(change: &Change) -> Vec<PolicyChange> {
    let is_whole = matches!(change.action, Action::Create { .. } | Action::Delete { .. });
    let is_touched = |name: &String| {
        is_whole || change.diffs.iter().any(|diff| matches!(diff.path.0.first(), Some(Step::Key(key)) if key == name))
    };
    let read = |side: &Option<Object>| Policies::of(side.iter().flatten().filter(|(name, _)| is_touched(name)));
    let (old, new) = (read(&change.before), read(&change.after));
    let [before, after] = [&old, &new].map(|side| BTreeSet::from_iter(side.statements.iter().map(Statement::from)));
    let listed = |added, statement: &Statement| PolicyChange { added, statement: statement.clone() };
    let added = after.difference(&before).map(|statement| listed(true, statement));
    // What seems removed may be among what cannot be read.
    let removed = before.difference(&after).filter(|_| new.unreadable.is_empty());
    added.chain(removed.map(|statement| listed(false, statement))).collect()
}

impl From<&statements::Statement> for Statement {
    fn from(written: &statements::Statement) -> Self {
        let names = |names: &statements::Names| Names { all_except: names.all_except, names: texts(&names.leaves) };
        let condition = |Condition { operator, key, values }: &Condition| {
            format!("{key} {operator} {}", Vec::from_iter(texts(values)).join(", ")).trim_start().to_owned()
        };
        Self {
            effect: written.effect,
            actions: names(&written.actions),
            resources: names(&written.resources),
            principals: names(&written.principals),
            conditions: written.conditions.iter().map(condition).collect(),
        }
    }
}

fn texts(leaves: &[Leaf]) -> BTreeSet<String> {
    leaves.iter().map(|leaf| inline_text(&leaf.value)).collect()
}
