//! Under which name a repository's records lie in one bucket.
//!
//! They stay under the name that it had when they were first written, and an empty object in that folder has the
//! repository's ID in its key. So a rename moves nothing, and one listing finds the folder again.

use std::collections::{BTreeMap, BTreeSet};

use super::StackStatus;
use crate::forge::{RepoId, RepoName};

#[derive(Clone, Debug)]
pub enum Filing {
    /// Under the name that it has now.
    ByName,
    Under {
        name_now: RepoName,
        folder: RepoName,
    },
    /// The folder could not be looked up, for this reason. Nothing is read, since all would seem absent.
    Unknown(String),
}

impl Filing {
    pub fn new(name_now: &RepoName, folder: RepoName) -> Self {
        if folder.is_same(name_now) { Self::ByName } else { Self::Under { name_now: name_now.clone(), folder } }
    }

    pub(super) fn folder_of<'a>(&'a self, repo: &'a RepoName) -> &'a RepoName {
        match self {
            Self::Under { name_now, folder } if name_now.is_same(repo) => folder,
            _ => repo,
        }
    }

    /// A stored hold names its repository by the folder. The two names are swapped, on reading and on writing, so that
    /// the hold of a repository that had our name before is not taken for ours.
    pub(super) fn swap_names(&self, status: &mut StackStatus) {
        let (Self::Under { name_now, folder }, Some(hold)) = (self, &mut status.hold) else { return };
        if hold.repo.is_same(folder) {
            hold.repo = name_now.clone();
        } else if hold.repo.is_same(name_now) {
            hold.repo = folder.clone();
        }
    }
}

/// The repositories' folders in one bucket, each with the IDs that claim it.
pub struct Folders(BTreeMap<RepoName, BTreeSet<RepoId>>);

impl Folders {
    /// Each key is `OWNER/REPO/FILE`.
    pub(super) fn parse<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        let mut folders: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (folder, file) in keys.filter_map(|key| key.rsplit_once('/')) {
            if let Ok(folder) = RepoName::try_from(folder.to_owned()) {
                let id = file.strip_prefix("id-").and_then(|id| id.parse().ok()).map(RepoId);
                folders.entry(folder).or_default().extend(id);
            }
        }
        Self(folders)
    }

    pub(super) fn claim_file(id: RepoId) -> String {
        format!("id-{id}")
    }

    pub fn claimed_by(&self, id: RepoId) -> Option<&RepoName> {
        self.0.iter().find(|(_, ids)| ids.contains(&id)).map(|(folder, _)| folder)
    }

    /// Those that were written before folders had IDs.
    pub fn unclaimed(&self) -> impl Iterator<Item = &RepoName> {
        self.0.iter().filter(|(_, ids)| ids.is_empty()).map(|(folder, _)| folder)
    }

    /// Where to read, for someone who claims nothing. The folder of another repository that had the name is never given.
    pub fn filing_of(&self, name: &RepoName, id: RepoId) -> Filing {
        let own = self.claimed_by(id).or_else(|| self.unclaimed().find(|folder| folder.is_same(name)));
        Filing::new(name, own.cloned().unwrap_or_else(|| self.vacant(name, id)))
    }

    /// A folder for a repository that has none. Its name may have been another's, whose records must stay apart.
    pub fn vacant(&self, name: &RepoName, id: RepoId) -> RepoName {
        let mut folder = name.clone();
        while self.0.keys().any(|taken| taken.is_same(&folder)) {
            folder = folder.with_id(id);
        }
        folder
    }
}
