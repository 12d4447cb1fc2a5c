//! The files that a stack sees: its own repository's, and those of the modules and submodules that it takes from others.
//!
//! A path that has entered another repository cannot leave it again, by `..` or by a link.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_lang::{DiskFiles, FileKind, Files, RepositoryName, Revision, outside_repository};

use super::tree::InSubmodule;
use super::{OtherRepositories, Tree};

pub struct RepositoryFiles {
    /// `None` for the disk, where a submodule is a directory like any other.
    own: Option<Arc<Tree>>,
    /// What a submodule's relative URL starts from.
    name: Option<RepositoryName>,
    others: Arc<OtherRepositories>,
}

impl RepositoryFiles {
    pub fn of_tree(tree: Arc<Tree>, others: Arc<OtherRepositories>) -> Self {
        Self { own: Some(tree), name: others.own_name(), others }
    }

    pub fn of_disk(others: Arc<OtherRepositories>) -> Self {
        Self { own: None, name: None, others }
    }

    /// Does `work` in the repository that `path` leads to. Also gives the path of that repository's top.
    fn within<T>(&self, path: &Path, work: impl Fn(&Tree, &Path) -> io::Result<T>) -> io::Result<(PathBuf, T)> {
        let (mut top, mut tree, mut name, mut rest) = match (Revision::holding(path), &self.own) {
            (Some((revision, rest)), _) => {
                let commit = revision.commit.to_string().try_into().map_err(io::Error::other)?;
                let tree = self.others.tree(&revision.repository, &commit).map_err(io::Error::other)?;
                (revision.root(), tree, Some(revision.repository), rest.to_owned())
            }
            (None, Some(own)) => (PathBuf::new(), Arc::clone(own), self.name.clone(), path.to_owned()),
            (None, None) => return Err(outside_repository()),
        };
        loop {
            let error = match work(&tree, &rest) {
                Ok(done) => return Ok((top, done)),
                Err(error) => error,
            };
            let Some(inside) = InSubmodule::of(&error) else { return Err(error) };
            let entered = self.others.submodule(&tree, name.as_ref(), inside);
            (tree, name) = entered.map_err(|cause| io::Error::other(format!("{inside}: {cause}")))?;
            top.push(&inside.path);
            rest.clone_from(&inside.rest);
        }
    }

    fn follow(
        &self,
        from: &Path,
        path: &str,
        work: impl Fn(&Tree, &Path) -> io::Result<PathBuf>,
    ) -> io::Result<PathBuf> {
        // Only the lock file leads into another repository's commit.
        if Path::new(path).has_root() {
            return Err(outside_repository());
        }
        let (top, inside) = self.within(&from.join(path), work)?;
        Ok(top.iter().chain(&inside).collect())
    }

    fn is_on_disk(&self, path: &Path) -> bool {
        self.own.is_none() && Revision::holding(path).is_none()
    }
}

impl Files for RepositoryFiles {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        if self.is_on_disk(dir) { DiskFiles.list(dir) } else { Ok(self.within(dir, Tree::list)?.1) }
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        if self.is_on_disk(path) {
            return DiskFiles.read(path, limit);
        }
        Ok(self.within(path, |tree, path| tree.read(path, limit))?.1)
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        if self.is_on_disk(from) {
            return DiskFiles.locate(from, source);
        }
        self.follow(from, source, |tree, path| tree.locate(path, "."))
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        if self.is_on_disk(from) {
            return DiskFiles.find(from, path);
        }
        self.follow(from, path, |tree, path| tree.find(path, "."))
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        if self.is_on_disk(dir) {
            return DiskFiles.entries(dir, limit);
        }
        let entries = |tree: &Tree, dir: &Path| tree.entries(dir, limit).inspect(|_| tree.note_packing(dir));
        Ok(self.within(dir, entries)?.1)
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        if self.is_on_disk(path) { DiskFiles.kind(path) } else { Ok(self.within(path, Tree::kind)?.1) }
    }
}
