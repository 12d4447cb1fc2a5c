//! The files of one commit. Symbolic links are followed, and no path leaves the repository.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use carina_lang::{FILE_BYTES, FileKind, Files, is_source, outside_repository};
use sha2::{Digest, Sha256};

use super::blobs::Blobs;
use super::submodules::{self, Submodule};
use super::{GitError, ObjectId, SETTINGS_FILE};

const MAX_LINKS: usize = 40;
const LONGEST_LINK: usize = 4096;

pub struct Tree {
    /// The root is the empty path.
    dirs: HashMap<PathBuf, BTreeMap<String, Entry>>,
    blobs: Arc<Blobs>,
    /// The first of its objects that git could not read.
    damaged: OnceLock<ObjectId>,
    submodules: OnceLock<Result<Vec<Submodule>, String>>,
}

/// The error for a path that goes on in another repository.
#[derive(Clone, Debug, thiserror::Error)]
#[error("it is in the git submodule `{}`, at commit {}", path.display(), commit.short())]
pub(super) struct InSubmodule {
    pub path: PathBuf,
    pub commit: ObjectId,
    /// The path inside it.
    pub rest: PathBuf,
}

impl InSubmodule {
    pub fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

enum Entry {
    Dir,
    File(ObjectId, FileKind),
    Link(ObjectId),
    Submodule(ObjectId),
    /// Kept, because skipping a file would plan its resources as deletions.
    NameNotUtf8,
}

/// Stands for a part of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint([u8; 32]);

impl Tree {
    /// From the output of `git ls-tree -r -t -z`.
    pub(super) fn parse(listing: &[u8], blobs: Arc<Blobs>) -> Result<Self, GitError> {
        let mut dirs: HashMap<PathBuf, BTreeMap<String, Entry>> = HashMap::from([Default::default()]);
        for record in listing.split(|byte| *byte == 0) {
            let line = String::from_utf8_lossy(record);
            let Some((meta, path)) = line.split_once('\t') else { continue };
            let id = || meta.rsplit(' ').next().unwrap_or_default().to_owned().try_into();
            let entry = match meta.split(' ').next() {
                Some("040000") => Entry::Dir,
                _ if str::from_utf8(record).is_err() => Entry::NameNotUtf8,
                Some("120000") => Entry::Link(id()?),
                Some("160000") => Entry::Submodule(id()?),
                Some("100755") => Entry::File(id()?, FileKind::Executable),
                _ => Entry::File(id()?, FileKind::File),
            };
            if matches!(entry, Entry::Dir) {
                dirs.entry(path.into()).or_default();
            }
            let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
            dirs.entry(dir.into()).or_default().insert(name.to_owned(), entry);
        }
        Ok(Self { dirs, blobs, damaged: OnceLock::new(), submodules: OnceLock::new() })
    }

    /// Fails if git could not give a file that was asked for, or the settings. What has been made of the tree may then
    /// lack a stack or a rule.
    pub fn check_intact(&self) -> Result<(), GitError> {
        // Any other failure is for whoever parses the settings to report.
        let _ = self.read(Path::new(SETTINGS_FILE), FILE_BYTES);
        self.check_reads()
    }

    pub(super) fn check_reads(&self) -> Result<(), GitError> {
        self.damaged.get().map_or(Ok(()), |id| Err(GitError::Damaged(id.clone())))
    }

    pub(super) fn git_dir(&self) -> &Path {
        &self.blobs.git_dir
    }

    /// What `.gitmodules` says of the submodule at `path`, or else the mistake.
    pub(super) fn submodule(&self, path: &Path) -> Result<&Submodule, String> {
        let all = self.submodules.get_or_init(|| match self.resolve(Path::new(submodules::FILE)) {
            Ok((_, Entry::File(id, _))) => self
                .blob(id, FILE_BYTES)
                .and_then(|_| submodules::read(self.git_dir(), id))
                .map_err(|it| it.to_string()),
            _ => Ok(Vec::new()),
        });
        let all = all.as_ref().map_err(|cause| format!("{} cannot be read: {cause}", submodules::FILE))?;
        all.iter().find(|one| one.path == path).ok_or_else(|| format!("{} gives it no `url`", submodules::FILE))
    }

    /// Stands for what a failure to resolve a path hides. A commit decides all that is in a submodule.
    fn failure(&self, error: &io::Error) -> String {
        match InSubmodule::of(error) {
            Some(inside) => format!("{inside:?} {:?}", self.submodule(&inside.path)),
            None => error.to_string(),
        }
    }

    fn blob(&self, id: &ObjectId, limit: usize) -> io::Result<Vec<u8>> {
        let read = self.blobs.read(id, limit);
        if read.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::FileTooLarge) {
            self.damaged.get_or_init(|| id.clone());
        }
        read
    }

    /// Every directory that directly holds a `.crn` file.
    pub(super) fn source_dirs(&self) -> impl Iterator<Item = &Path> {
        self.dirs.keys().map(PathBuf::as_path).filter(|dir| self.sources(dir).next().is_some())
    }

    pub fn source_files(&self) -> impl Iterator<Item = PathBuf> {
        self.source_dirs().flat_map(|dir| self.sources(dir).map(|name| dir.join(name)))
    }

    fn sources(&self, dir: &Path) -> impl Iterator<Item = &String> {
        let entries = self.dirs.get(dir).into_iter().flatten();
        entries.filter(|(name, entry)| is_source(name) && !matches!(entry, Entry::Dir)).map(|(name, _)| name)
    }

    pub(super) fn has_dir(&self, real_path: &Path) -> bool {
        self.dirs.contains_key(real_path)
    }

    pub(super) fn has_sources(&self, dir: &Path) -> bool {
        self.sources(dir).next().is_some()
    }

    /// Changes whenever the `.crn` files of a directory do, or the submodule that they are in.
    pub(super) fn fingerprint(&self, dir: &Path) -> Fingerprint {
        let mut hash = Sha256::new();
        if let Some(error) = self.resolve(dir).err().filter(|error| InSubmodule::of(error).is_some()) {
            hash.update(self.failure(&error));
        }
        for name in self.sources(dir) {
            hash.update(name);
            hash.update(b"\0");
            match self.resolve(&dir.join(name)) {
                Ok((_, Entry::File(id, _))) => hash.update(id.as_str()),
                Ok(_) => {}
                Err(error) => hash.update(self.failure(&error)),
            }
            hash.update(b"\0");
        }
        Fingerprint(hash.finalize().into())
    }

    /// Changes whenever reading `path` as data would give something else. A folder stands for all that is in it.
    pub(super) fn content_fingerprint(&self, path: &Path) -> Fingerprint {
        let mut hash = Sha256::new();
        let (mut pending, mut seen) = (vec![path.to_owned()], HashSet::new());
        while let Some(path) = pending.pop() {
            match self.resolve(&path) {
                Ok((_, Entry::File(id, kind))) => hash.update(format!("{id} {kind:?}")),
                Ok((real, _)) if seen.insert(real.clone()) => {
                    for name in self.dirs.get(&real).into_iter().flat_map(BTreeMap::keys) {
                        hash.update(format!("{name}/"));
                        pending.push(real.join(name));
                    }
                }
                Ok((real, _)) => hash.update(real.as_os_str().as_encoded_bytes()),
                Err(error) => hash.update(self.failure(&error)),
            }
            hash.update(b"\0");
        }
        Fingerprint(hash.finalize().into())
    }

    /// Whether both trees hold the same file at `path`.
    pub fn shares(&self, other: &Tree, path: &Path) -> bool {
        matches!((self.resolve(path), other.resolve(path)), (Ok((_, Entry::File(ours, _))), Ok((_, Entry::File(theirs, _)))) if ours == theirs)
    }

    /// The real path of what `path` names, and what is there.
    fn resolve(&self, path: &Path) -> io::Result<(PathBuf, &Entry)> {
        let mut pending = steps(path)?;
        let (mut real, mut found, mut links) = (PathBuf::new(), &Entry::Dir, 0);
        while let Some(step) = pending.pop() {
            if !matches!(found, Entry::Dir) {
                return Err(io::ErrorKind::NotADirectory.into());
            }
            if step == ".." {
                if !real.pop() {
                    return Err(outside_repository());
                }
                continue;
            }
            match self.dirs.get(&real).and_then(|entries| entries.get(&step)).ok_or(io::ErrorKind::NotFound)? {
                Entry::Link(_) if links == MAX_LINKS => {
                    return Err(io::Error::other("its symbolic links form a loop"));
                }
                Entry::Link(id) => {
                    links += 1;
                    let target = self.blob(id, LONGEST_LINK)?;
                    pending.extend(steps(Path::new(&*String::from_utf8_lossy(&target)))?);
                }
                Entry::Submodule(commit) => {
                    let (path, rest) = (real.join(step), pending.iter().rev().collect());
                    return Err(io::Error::other(InSubmodule { path, commit: commit.clone(), rest }));
                }
                Entry::NameNotUtf8 => return Err(io::Error::other("its name is not UTF-8; rename it")),
                entry => {
                    real.push(step);
                    found = entry;
                }
            }
        }
        Ok((real, found))
    }

    fn resolve_dir(&self, path: &Path) -> io::Result<PathBuf> {
        match self.resolve(path)? {
            (real, Entry::Dir) => Ok(real),
            _ => Err(io::ErrorKind::NotADirectory.into()),
        }
    }
}

/// The steps of a relative path, last first.
fn steps(path: &Path) -> io::Result<Vec<String>> {
    let steps = path.components().rev().filter(|step| *step != Component::CurDir);
    steps
        .map(|step| match step {
            Component::RootDir | Component::Prefix(_) => Err(outside_repository()),
            _ => Ok(step.as_os_str().to_string_lossy().into_owned()),
        })
        .collect()
}

impl Files for Tree {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let entries = self.dirs.get(&self.resolve_dir(dir)?).into_iter().flatten();
        Ok(entries.filter(|(_, entry)| !matches!(entry, Entry::Dir)).map(|(name, _)| name.clone()).collect())
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        match self.resolve(path)? {
            (_, Entry::File(id, _)) => self.blob(id, limit),
            _ => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        self.resolve_dir(&from.join(source))
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        Ok(self.resolve(&from.join(path))?.0)
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        Ok(self.dirs.get(&self.resolve_dir(dir)?).into_iter().flat_map(BTreeMap::keys).take(limit).cloned().collect())
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        Ok(if let (_, Entry::File(_, kind)) = self.resolve(path)? { *kind } else { FileKind::Folder })
    }
}
