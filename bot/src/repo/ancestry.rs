//! Which of some commits come after which, from one walk of the history between them.
//!
//! Asking git about each pair of forty commits would take 1,600 processes.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{GitError, ObjectId};

#[derive(Default)]
pub struct Ancestry {
    /// For each commit that is here, the others that it has.
    ancestors: HashMap<ObjectId, BTreeSet<ObjectId>>,
}

impl Ancestry {
    /// Each line of `listing` is a commit and its parents. It has every commit that lies between two of `commits`.
    pub(super) fn new(commits: &BTreeSet<&ObjectId>, listing: &str) -> Result<Self, GitError> {
        let parents: HashMap<&str, &str> =
            listing.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        let mut ancestors = HashMap::new();
        for commit in commits {
            if !parents.contains_key(commit.as_str()) {
                return Err(GitError::Failed { command: "rev-list".to_owned(), message: format!("it omits {commit}") });
            }
            let (mut pending, mut reached) = (vec![commit.as_str()], HashSet::new());
            while let Some(next) = pending.pop() {
                let earlier = parents.get(next).into_iter().flat_map(|parents| parents.split_whitespace());
                pending.extend(earlier.filter(|parent| reached.insert(*parent)));
            }
            let had = commits.iter().filter(|other| reached.contains(other.as_str()));
            ancestors.insert((*commit).clone(), had.map(|other| (*other).clone()).collect());
        }
        Ok(Self { ancestors })
    }

    /// As [`Repository::contains`](super::Repository::contains), for two of the commits that it was made for.
    pub fn contains(&self, descendant: &ObjectId, ancestor: &ObjectId) -> bool {
        descendant == ancestor || self.ancestors.get(descendant).is_some_and(|had| had.contains(ancestor))
    }
}
