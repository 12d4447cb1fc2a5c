//! Finds which element of one list is which of another.
//!
//! AWS may return a security group's rules in any order, with fields added. Compared by position, every rule would seem
//! to have changed.

use std::collections::{HashMap, VecDeque};

use carina_schema::Data;

use super::likeness::text_resembles;

/// Above this many candidate pairs, elements that are not identical are paired in order.
const MAX_PAIRS_WEIGHED: usize = 250_000;

/// For each element of `from`, its partner in `to`: identical ones first, then the most alike.
pub(crate) fn pair(from: &[Data], to: &[Data]) -> Vec<Option<usize>> {
    if from == to || from.len() == 1 && to.len() == 1 {
        return (0..from.len()).map(Some).collect();
    }
    let mut partners = vec![None; from.len()];
    let mut free: Vec<usize> = (0..to.len()).collect();
    // The second pass keeps a long list linear when AWS has folded the case of every element.
    for key in [text, |item: &Data| text(item).to_lowercase()] {
        let mut by_key: HashMap<String, VecDeque<usize>> = HashMap::new();
        for index in free {
            by_key.entry(key(&to[index])).or_default().push_back(index);
        }
        for (item, partner) in from.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = by_key.get_mut(&key(item)).and_then(VecDeque::pop_front);
        }
        free = by_key.into_values().flatten().collect();
        free.sort_unstable();
    }

    let lonely: Vec<usize> = (0..from.len()).filter(|&index| partners[index].is_none()).collect();
    let mut candidates: Vec<(usize, usize)> = if lonely.len() * free.len() > MAX_PAIRS_WEIGHED {
        lonely.into_iter().zip(free).collect()
    } else {
        lonely.iter().flat_map(|&a| free.iter().map(move |&b| (a, b))).collect()
    };
    // An element with nothing in it agrees with any other in no leaf, and belongs with one that has nothing either.
    let weight = |a: &Data, b: &Data| likeness(a, b).max(usize::from(is_hollow(a) && is_hollow(b)));
    candidates.sort_by_cached_key(|&(a, b)| (std::cmp::Reverse(weight(&from[a], &to[b])), a.abs_diff(b)));
    let mut taken = vec![false; to.len()];
    for (a, b) in candidates {
        if partners[a].is_none() && !std::mem::replace(&mut taken[b], true) {
            partners[a] = Some(b);
        }
    }
    partners
}

/// Whether the partners come in their own order.
pub(super) fn is_ascending(partners: &[Option<usize>]) -> bool {
    partners.iter().flatten().is_sorted()
}

pub(super) fn text(data: &Data) -> String {
    serde_json::to_string(data).unwrap_or_default()
}

pub(super) fn is_hollow(data: &Data) -> bool {
    match data {
        Data::Map(fields) => fields.values().all(is_hollow),
        Data::List(items) => items.iter().all(is_hollow),
        _ => data.as_str() == Some(""),
    }
}

/// How many leaves agree.
pub(super) fn likeness(a: &Data, b: &Data) -> usize {
    match (a, b) {
        (Data::Map(a), Data::Map(b)) => a.iter().filter_map(|(key, a)| Some(likeness(a, b.get(key)?))).sum(),
        (Data::List(a), Data::List(b)) if a.len() * b.len() <= 64 => {
            a.iter().filter_map(|a| b.iter().map(|b| likeness(a, b)).max()).sum()
        }
        (Data::List(a), Data::List(b)) => a.iter().zip(b).map(|(a, b)| likeness(a, b)).sum(),
        (Data::String(a), Data::String(b)) => usize::from(a == b || text_resembles(a, b)),
        _ => usize::from(a == b),
    }
}

/// The largest one-to-one matching in which every pair `agrees`. `likely` is tried first, and is all
/// that is tried for long lists. A greedy choice is not enough: an element with a server default can
/// satisfy two written ones, and be needed by the second.
pub(super) fn best_matching(
    likely: &[Option<usize>],
    right: usize,
    mut agrees: impl FnMut(usize, usize) -> bool,
) -> Vec<Option<usize>> {
    let mut owner: Vec<Option<usize>> = vec![None; right];
    let mut lonely = Vec::new();
    for (a, partner) in likely.iter().enumerate() {
        match partner.filter(|&b| agrees(a, b)) {
            Some(b) => owner[b] = Some(a),
            None => lonely.push(a),
        }
    }
    if likely.len() * right <= 10_000 {
        for a in lonely {
            augment(a, &mut owner, &mut vec![false; right], &mut agrees);
        }
    }
    let mut partners = vec![None; likely.len()];
    for (b, a) in owner.into_iter().enumerate() {
        if let Some(a) = a {
            partners[a] = Some(b);
        }
    }
    partners
}

fn augment(
    a: usize,
    owner: &mut [Option<usize>],
    tried: &mut [bool],
    agrees: &mut impl FnMut(usize, usize) -> bool,
) -> bool {
    for b in 0..owner.len() {
        if tried[b] || !agrees(a, b) {
            continue;
        }
        tried[b] = true;
        if owner[b].is_none_or(|other| augment(other, owner, tried, agrees)) {
            owner[b] = Some(a);
            return true;
        }
    }
    false
}
