//! Chooses which files to fetch along with one that is missing, so that a job makes few requests.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use carina_lang::{LOCK_FILE, is_source};

use super::ObjectId;
use super::dirs::{Dir, Entry};

/// So many files of one kind are fetched one by one.
const SINGLY: usize = 3;

/// What has been asked of one tree.
#[derive(Default)]
pub(super) struct Foresight {
    /// The folders that are being packed into archives.
    packed: HashSet<PathBuf>,
    /// By their ending: how many data files were missing, and the folder that holds them all.
    missed: HashMap<OsString, (usize, PathBuf)>,
}

/// The files of some kind in a folder, at any depth.
pub(super) struct Batch {
    pub folder: PathBuf,
    kind: Kind,
}

enum Kind {
    /// What finding the stacks reads of the whole tree.
    Configuration,
    Ending(OsString),
    Any,
}

impl Foresight {
    pub fn note_packing(&mut self, folder: &Path) {
        self.packed.insert(folder.to_owned());
    }

    /// `None` if nothing suggests that more will be read than the file at `path`.
    pub fn along_with(&mut self, path: &Path, entry: &Entry) -> Option<Batch> {
        if let Some(folder) = path.ancestors().filter(|folder| self.packed.contains(*folder)).last() {
            return Some(Batch { folder: folder.to_owned(), kind: Kind::Any });
        }
        if Kind::Configuration.has(path.file_name()?.to_str()?, entry) {
            return Some(Batch { folder: PathBuf::new(), kind: Kind::Configuration });
        }
        let ending = path.extension().unwrap_or_default();
        let (count, folder) = self.missed.entry(ending.to_owned()).or_insert_with(|| (0, path.with_file_name("")));
        while !path.starts_with(&folder) && folder.pop() {}
        *count += 1;
        (*count > SINGLY).then(|| Batch { folder: folder.clone(), kind: Kind::Ending(ending.to_owned()) })
    }
}

impl Batch {
    /// `dir` is its folder.
    pub fn files(&self, dir: &Dir) -> Vec<ObjectId> {
        let (mut pending, mut seen, mut files) = (vec![dir], HashSet::new(), Vec::new());
        while let Some(dir) = pending.pop() {
            for (name, entry) in &dir.entries {
                match entry {
                    Entry::Dir(inner) if seen.insert(&inner.id) => pending.push(inner),
                    Entry::File(id, _) | Entry::Link(id) if self.kind.has(name, entry) => files.push(id.clone()),
                    _ => {}
                }
            }
        }
        files
    }
}

impl Kind {
    fn has(&self, name: &str, entry: &Entry) -> bool {
        match self {
            Self::Configuration => {
                matches!(entry, Entry::Link(_)) || is_source(name) || name.ends_with(".rego") || name == LOCK_FILE
            }
            Self::Ending(ending) => Path::new(name).extension().unwrap_or_default() == ending,
            Self::Any => true,
        }
    }
}
