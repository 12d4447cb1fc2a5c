//! Finds and reads the `.rego` files of a set of policies.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_lang::{DiskFiles, FileKind, Files};

use super::PolicyError;
use crate::repo::Tree;

const LARGEST_FILE: usize = 1 << 20;
const LARGEST_SET: usize = 8 << 20;
const MOST_ENTRIES: usize = 10_000;

/// Each file's text, by the path that an error shows.
pub(super) type Sources = BTreeMap<String, String>;

/// The files that are evaluated together, or why they cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicySet(pub(super) Result<Arc<Sources>, PolicyError>);

impl Default for PolicySet {
    fn default() -> Self {
        Self(Ok(Arc::default()))
    }
}

impl PolicySet {
    pub(super) fn of_repository(tree: &Tree, folders: &[String]) -> Self {
        Self::read(tree, Path::new(""), folders)
    }

    /// Its paths are relative to `dir`, so that a comment shows nothing of the operator's machine.
    pub(super) fn of_operator(dir: &Path) -> Self {
        Self::read(&DiskFiles, dir, &[".".to_owned()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_ok_and(|sources| sources.is_empty())
    }

    fn read(files: &dyn Files, root: &Path, folders: &[String]) -> Self {
        let mut walk = Walk { files, sources: Sources::new(), seen: HashSet::new(), bytes: 0 };
        let read = folders.iter().try_for_each(|folder| walk.add_folder(root, folder));
        Self(read.map(|()| Arc::new(walk.sources)))
    }
}

struct Walk<'a> {
    files: &'a dyn Files,
    sources: Sources,
    /// By real path, since links can lead to a file twice, or round in a circle.
    seen: HashSet<PathBuf>,
    bytes: usize,
}

impl Walk<'_> {
    /// A folder with no policy is a mistake: whoever named it takes it to protect something.
    fn add_folder(&mut self, root: &Path, folder: &str) -> Result<(), PolicyError> {
        let shown = PathBuf::from_iter(Path::new(folder).iter().filter(|step| *step != "."));
        let real = self.files.find(root, folder).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                PolicyError::new(format!("there is no folder {folder:?}; add it, or correct its name"))
            }
            _ => unreadable(Path::new(folder), &error),
        })?;
        if self.files.kind(&real).map_err(|error| unreadable(&shown, &error))? != FileKind::Folder {
            return Err(PolicyError::new(format!("{folder:?} is a file; name the folder that holds it")));
        }
        let (mut pending, mut has_policy) = (vec![(real, shown)], false);
        let mut folders = HashSet::new();
        while let Some((dir, shown)) = pending.pop() {
            let mut names = self.files.entries(&dir, MOST_ENTRIES).map_err(|error| unreadable(&shown, &error))?;
            if names.len() + self.seen.len() + folders.len() >= MOST_ENTRIES {
                return Err(PolicyError::new(format!("{folder:?} is too large; name the folders of policies in it")));
            }
            names.sort();
            // Kubernetes keeps a second copy of what it mounts in a hidden folder.
            for name in names.into_iter().filter(|name| !name.starts_with('.')) {
                let shown = shown.join(&name);
                let found = self.files.find(&dir, &name).and_then(|real| Ok((self.files.kind(&real)?, real)));
                match found.map_err(|error| unreadable(&shown, &error))? {
                    (FileKind::Folder, real) => pending.extend(folders.insert(real.clone()).then_some((real, shown))),
                    (_, real) if is_policy(&name) => {
                        has_policy = true;
                        self.add_file(real, &shown)?;
                    }
                    _ => {}
                }
            }
        }
        if has_policy {
            Ok(())
        } else {
            Err(PolicyError::new(format!("there is no .rego file in {folder:?}; add one")))
        }
    }

    fn add_file(&mut self, real: PathBuf, shown: &Path) -> Result<(), PolicyError> {
        let (read, name) = (self.files.read(&real, LARGEST_FILE), shown.to_string_lossy());
        let text = String::from_utf8(read.map_err(|error| unreadable(shown, &error))?)
            .map_err(|_| PolicyError::in_file(&name, "save it as UTF-8"))?;
        if self.seen.insert(real) {
            self.bytes += text.len();
            self.sources.insert(name.into_owned(), text.trim_start_matches('\u{feff}').to_owned());
        }
        if self.bytes > LARGEST_SET { Err(PolicyError::new("the policies are over 8 MiB in all")) } else { Ok(()) }
    }
}

/// The tests that `opa test` runs are not policies.
fn is_policy(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with(".rego") && !name.ends_with("_test.rego")
}

fn unreadable(path: &Path, error: &io::Error) -> PolicyError {
    PolicyError::new(format!("cannot read {}: {error}", path.display()))
}
