//! The files of one commit. Symbolic links are followed, and no path leaves the repository.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use carina_lang::{FILE_BYTES, FileKind, Files, outside_repository};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::blobs::Blobs;
use super::dirs::{Dir, Entry, LINK_BYTES};
use super::foresight::Foresight;
use super::partial::Filter;
use super::submodules::{self, Submodule};
use super::{GitError, ObjectId, SETTINGS_FILE};

const MAX_LINKS: usize = 40;

pub struct Tree {
    /// A directory, whose path is empty.
    top: Entry,
    blobs: Arc<Blobs>,
    /// The first of its objects that git could not read.
    damaged: OnceLock<ObjectId>,
    /// Why the first of its files that could not be fetched could not.
    not_fetched: OnceLock<String>,
    foresight: Mutex<Foresight>,
    /// Where each link that has been read leads. Any number of paths may go through one.
    links: Mutex<HashMap<ObjectId, Arc<Path>>>,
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

/// Stands for a part of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint([u8; 32]);

impl Tree {
    pub(super) fn new(top: Arc<Dir>, blobs: Arc<Blobs>) -> Self {
        let (damaged, not_fetched, foresight, links, submodules) = Default::default();
        Self { top: Entry::Dir(top), blobs, damaged, not_fetched, foresight, links, submodules }
    }

    /// What a walk through all of it takes, in an allowance's bytes.
    pub fn weight(&self) -> usize {
        self.dir(Path::new("")).map_or(0, Dir::weight)
    }

    /// Fails if git could not give a file that was asked for, or the settings. What has been made of the tree may then
    /// lack a stack or a rule.
    pub fn check_intact(&self) -> Result<(), GitError> {
        // Any other failure is for whoever parses the settings to report.
        let _ = self.read(Path::new(SETTINGS_FILE), FILE_BYTES);
        self.check_reads()
    }

    pub(super) fn check_reads(&self) -> Result<(), GitError> {
        if let Some(cause) = self.not_fetched.get() {
            return Err(GitError::NotFetched(cause.clone()));
        }
        self.damaged.get().map_or(Ok(()), |id| Err(GitError::Damaged(id.clone())))
    }

    pub(super) fn git_dir(&self) -> &Path {
        &self.blobs.git_dir
    }

    /// What `.gitmodules` says of the submodule at `path`, or else the mistake.
    pub(super) fn submodule(&self, path: &Path) -> Result<&Submodule, String> {
        let all = self.submodules.get_or_init(|| match self.resolve(Path::new(submodules::FILE)) {
            Ok((real, entry @ Entry::File(id, _))) => self
                .blob(&real, entry, FILE_BYTES)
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

    /// What a file holds, or where a link leads.
    fn blob(&self, real_path: &Path, entry: &Entry, limit: usize) -> io::Result<Vec<u8>> {
        let (Entry::File(id, _) | Entry::Link(id)) = entry else { return Err(io::ErrorKind::IsADirectory.into()) };
        if let Some(source) = &self.blobs.source {
            match self.blobs.find(id, limit) {
                Ok(Some(object)) => return Ok(object.content),
                Ok(None) => {
                    // One outage is not waited for again with each file.
                    self.check_reads().map_err(io::Error::other)?;
                    let batch = self.foresight.lock().along_with(real_path, entry);
                    let mut wanted =
                        batch.and_then(|batch| Some(batch.files(self.dir(&batch.folder)?))).unwrap_or_default();
                    wanted.push(id.clone());
                    source.fetch(Filter::NoFiles, &wanted).map_err(|error| self.note_not_fetched(error))?;
                }
                Err(_) => {}
            }
        }
        let read = self.blobs.read(id, limit);
        if read.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::FileTooLarge) {
            self.damaged.get_or_init(|| id.clone());
        }
        read
    }

    fn note_not_fetched(&self, error: GitError) -> io::Error {
        let cause = if let GitError::NotFetched(cause) = error { cause } else { error.to_string() };
        io::Error::other(GitError::NotFetched(self.not_fetched.get_or_init(|| cause).clone()))
    }

    /// Says that all in a folder is about to be read.
    pub(super) fn note_packing(&self, real_path: &Path) {
        self.foresight.lock().note_packing(real_path);
    }

    /// Every directory that directly holds a `.crn` file.
    pub(super) fn source_dirs(&self) -> impl Iterator<Item = PathBuf> {
        let mut pending = Vec::from_iter(self.dir(Path::new("")).map(|top| (PathBuf::new(), top)));
        let all = std::iter::from_fn(move || {
            let (path, dir) = pending.pop()?;
            let promising = dir.subdirs().filter(|(_, inner)| inner.leads_to_sources);
            pending.extend(promising.map(|(name, inner)| (path.join(name), inner)));
            Some((path, dir))
        });
        all.filter(|(_, dir)| dir.sources().next().is_some()).map(|(path, _)| path)
    }

    pub fn source_files(&self) -> impl Iterator<Item = PathBuf> {
        self.source_dirs().flat_map(|dir| Vec::from_iter(self.sources(&dir).map(|name| dir.join(name))))
    }

    fn sources<'a>(&'a self, dir: &Path) -> impl Iterator<Item = &'a String> + use<'a> {
        self.dir(dir).into_iter().flat_map(Dir::sources)
    }

    /// It follows no link.
    fn dir(&self, real_path: &Path) -> Option<&Dir> {
        let top = self.top.as_dir()?;
        real_path.iter().try_fold(top, |dir, name| dir.entries.get(name.to_str()?)?.as_dir())
    }

    pub(super) fn has_dir(&self, real_path: &Path) -> bool {
        self.dir(real_path).is_some()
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
                Ok((_, Entry::Dir(dir))) if dir.is_plain => hash.update(dir.id.as_str()),
                Ok((real, Entry::Dir(dir))) if seen.insert(real.clone()) => {
                    for name in dir.entries.keys() {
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
        let (mut real, mut found, mut links, mut room) = (PathBuf::new(), &self.top, 0, LINK_BYTES);
        let mut above = Vec::new();
        while let Some(step) = pending.pop() {
            let dir = found.as_dir().ok_or(io::ErrorKind::NotADirectory)?;
            if step == ".." {
                found = above.pop().ok_or_else(outside_repository)?;
                real.pop();
                continue;
            }
            match dir.entries.get(&step).ok_or(io::ErrorKind::NotFound)? {
                Entry::Link(_) if links == MAX_LINKS => {
                    return Err(io::Error::other("its symbolic links form a loop"));
                }
                link @ Entry::Link(id) => {
                    let known = self.links.lock().get(id).cloned();
                    let target = known.map_or_else(|| self.read_link(&real.join(&step), link, id), Ok)?;
                    links += 1;
                    room = room.checked_sub(target.as_os_str().len()).ok_or_else(links_too_long)?;
                    pending.extend(steps(&target)?);
                }
                Entry::Submodule(commit) => {
                    let (path, rest) = (real.join(step), pending.iter().rev().collect());
                    return Err(io::Error::other(InSubmodule { path, commit: commit.clone(), rest }));
                }
                Entry::NameNotUtf8 => return Err(io::Error::other("its name is not UTF-8; rename it")),
                entry => {
                    real.push(step);
                    above.push(std::mem::replace(&mut found, entry));
                }
            }
        }
        Ok((real, found))
    }

    fn read_link(&self, real_path: &Path, link: &Entry, id: &ObjectId) -> io::Result<Arc<Path>> {
        let bytes = self.blob(real_path, link, LINK_BYTES).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => links_too_long(),
            _ => error,
        })?;
        let target = Arc::from(Path::new(&*String::from_utf8_lossy(&bytes)));
        self.links.lock().insert(id.clone(), Arc::clone(&target));
        Ok(target)
    }

    fn resolve_dir(&self, path: &Path) -> io::Result<(PathBuf, &Dir)> {
        let (real, entry) = self.resolve(path)?;
        Ok((real, entry.as_dir().ok_or(io::ErrorKind::NotADirectory)?))
    }
}

fn links_too_long() -> io::Error {
    io::Error::other(format!(
        "its symbolic links are over {LINK_BYTES} bytes long together, or form a loop; shorten them"
    ))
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
        let entries = self.resolve_dir(dir)?.1.entries.iter();
        Ok(entries.filter(|(_, entry)| entry.as_dir().is_none()).map(|(name, _)| name.clone()).collect())
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let (real, entry) = self.resolve(path)?;
        self.blob(&real, entry, limit)
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        Ok(self.resolve_dir(&from.join(source))?.0)
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        Ok(self.resolve(&from.join(path))?.0)
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        Ok(self.resolve_dir(dir)?.1.entries.keys().take(limit).cloned().collect())
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        Ok(if let (_, Entry::File(_, kind)) = self.resolve(path)? { *kind } else { FileKind::Folder })
    }
}
