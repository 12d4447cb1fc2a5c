//! Whether a statement that was there already allows what a new one does, so that narrowing a grant is no finding.
//!
//! In doubt it does not. An Unknown is covered only by a wildcard.

use carina_core::plan::PlanValue;

use super::subject::{HOLE, known, outline};
use crate::statements::{Condition, Effect, Leaf, Names, Policies, Statement};

/// About how many pairs of names the checks compare. Patterns cannot be looked up, so each of a policy's names is held
/// against all that it had before, and its actions against those that it denies.
pub(super) fn comparisons(old: &Policies, new: &Policies) -> usize {
    const NAME_BYTES: usize = 64;
    let size = |leaves: &[Leaf]| leaves.iter().map(|leaf| 1 + outline(&leaf.value).len() / NAME_BYTES).sum::<usize>();
    let whole = |one: &Statement| {
        let names = [&one.actions, &one.resources, &one.principals].map(|names| &names.leaves);
        1 + names
            .into_iter()
            .chain(one.conditions.iter().map(|one| &one.values))
            .map(|leaves| size(leaves))
            .sum::<usize>()
            + one.conditions.len()
    };
    let [had, has] = [old, new].map(|side| side.statements.iter().map(whole).sum::<usize>());
    let [allowed, denied] = [Effect::Allow, Effect::Deny].map(|effect| {
        let statements = new.statements.iter().filter(|one| one.effect == effect && !one.principals.leaves.is_empty());
        statements.map(|one| 1 + size(&one.actions.leaves)).sum::<usize>()
    });
    had.saturating_mul(has).saturating_add(allowed.saturating_mul(denied))
}

/// Whether `old` allows its actions wherever and whenever `new` does. Principals are the caller's to compare.
pub(super) fn reaches(old: &Statement, new: &Statement) -> bool {
    reaches_but_for_conditions(old, new) && lost_conditions(old, new).next().is_none()
}

pub(super) fn reaches_but_for_conditions(old: &Statement, new: &Statement) -> bool {
    old.effect == Effect::Allow && includes_all(&old.resources, &new.resources)
}

/// Whether each of `actions`, which are of `new`, is among those of one of `earlier`.
pub(super) fn had_actions(earlier: &[&Statement], new: &Statement, actions: &[Leaf]) -> bool {
    if new.actions.all_except {
        return actions.is_empty() || earlier.iter().any(|old| includes_all(&old.actions, &new.actions));
    }
    actions.iter().all(|action| earlier.iter().any(|old| has_action(&old.actions, &outline(&action.value))))
}

pub(super) fn has_action(names: &Names, action: &str) -> bool {
    let action = action.to_ascii_lowercase();
    let mut patterns = names.leaves.iter().map(|leaf| outline(&leaf.value).to_ascii_lowercase());
    match names.all_except {
        true => !patterns.any(|pattern| fits(&pattern, &action) || fits(&action, &pattern)),
        false => patterns.any(|pattern| fits(&pattern, &action)),
    }
}

/// The conditions of `old` that `new` lacks, or has in a looser form.
pub(super) fn lost_conditions<'a>(old: &'a Statement, new: &Statement) -> impl Iterator<Item = &'a Condition> {
    old.conditions.iter().filter(|old| !new.conditions.iter().any(|new| implies(new, old)))
}

fn implies(new: &Condition, old: &Condition) -> bool {
    let is_among = |leaf: &Leaf, all: &[Leaf]| all.iter().any(|other| is_same(&other.value, &leaf.value));
    let without_wildcards = || new.values.iter().all(|leaf| !outline(&leaf.value).contains(['*', '?', HOLE]));
    let is_as_strict = new.operator == old.operator
        || new.operator == old.operator.replace("like", "equals")
        || new.operator == old.operator.replace("equals", "like") && without_wildcards()
        || old.operator.strip_suffix("_if_exists") == Some(&new.operator);
    new.key.eq_ignore_ascii_case(&old.key)
        && is_as_strict
        && match old.operator.contains("not_") {
            true => old.values.iter().all(|leaf| is_among(leaf, &new.values)),
            false => new.values.iter().all(|leaf| takes(old, leaf)),
        }
}

/// Whether the condition lets that value through.
pub(super) fn takes(condition: &Condition, leaf: &Leaf) -> bool {
    let has_patterns = takes_patterns(condition);
    condition.values.iter().any(|own| {
        is_same(&own.value, &leaf.value) || has_patterns && fits(&outline(&own.value), &outline(&leaf.value))
    })
}

pub(super) fn takes_patterns(condition: &Condition) -> bool {
    condition.operator.contains("like") || condition.operator.contains("arn_")
}

/// AWS gives `true` back as `"true"`.
fn is_same(one: &PlanValue, other: &PlanValue) -> bool {
    one == other || known(one).is_some_and(|one| Some(one) == known(other))
}

fn includes_all(old: &Names, new: &Names) -> bool {
    let is_in = |leaf: &Leaf, names: &Names| {
        let text = outline(&leaf.value);
        names.leaves.iter().any(|other| other.value == leaf.value || fits(&outline(&other.value), &text))
    };
    match (old.all_except, new.all_except) {
        (false, false) => new.leaves.iter().all(|leaf| is_in(leaf, old)),
        (false, true) => old.leaves.iter().any(|leaf| outline(&leaf.value) == "*"),
        (true, true) => old.leaves.iter().all(|leaf| is_in(leaf, new)),
        (true, false) => false,
    }
}

/// A `*` in `pattern` stands for any text. A pattern that cannot be seen whole matches nothing.
pub(super) fn fits(pattern: &str, text: &str) -> bool {
    if pattern.contains(HOLE) {
        return false;
    }
    let pieces = Vec::from_iter(pattern.split('*'));
    let [first, middle @ .., last] = pieces.as_slice() else { return pattern == text };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
