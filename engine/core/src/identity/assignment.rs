//! Pairs two groups by score, all at once, so that order plays no part.

use hashbrown::{HashMap, HashSet};

use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Assignment {
    pub pairs: Vec<(usize, usize)>,
    /// Each left item that ties, with the right items that it could be.
    pub ties: BTreeMap<usize, Vec<usize>>,
}

/// Goes from the best score down. A pair is made when neither side has an equally good alternative.
pub(super) fn assign<S: Ord>(mut candidates: Vec<(S, usize, usize)>) -> Assignment {
    candidates.sort_by(|a, b| b.0.cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));
    let mut assignment = Assignment::default();
    let (mut lefts_done, mut rights_done) = (HashSet::new(), HashSet::new());
    for level in candidates.chunk_by(|a, b| a.0 == b.0) {
        let open: Vec<(usize, usize)> = level
            .iter()
            .map(|(_, left, right)| (*left, *right))
            .filter(|(left, right)| !lefts_done.contains(left) && !rights_done.contains(right))
            .collect();
        let (mut left_options, mut right_options) = (HashMap::<usize, usize>::new(), HashMap::<usize, usize>::new());
        for (left, right) in &open {
            *left_options.entry(*left).or_default() += 1;
            *right_options.entry(*right).or_default() += 1;
        }
        for (left, right) in open {
            if left_options[&left] == 1 && right_options[&right] == 1 {
                assignment.pairs.push((left, right));
            } else {
                assignment.ties.entry(left).or_default().push(right);
            }
            lefts_done.insert(left);
            rights_done.insert(right);
        }
    }
    assignment
}
