//! Git's tree objects in memory. Commits share the directories that they have in common, as they do in git.
//!
//! So forty commits of 100,000 files take little more than one, and a tree that names one subtree a million times is
//! small until somebody walks it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Weak};

use carina_lang::{Allowance, FileKind, is_source};
use parking_lot::Mutex;

use super::blobs::Blobs;
use super::partial::Filter;
use super::{GitError, ObjectId};

const DEEPEST: usize = 256;
/// What a directory takes in memory for each byte of its object, and apart from those.
const GROWTH: usize = 8;
const EMPTY_DIR: usize = 1024;
/// What it takes to come by an entry in a walk, apart from its path.
const VISIT: usize = 512;
/// The most that the links on one path may hold together. It is also the longest path that macOS takes.
pub(super) const LINK_BYTES: usize = 1024;
/// What it takes to read a link and to follow it, each time as far as those bytes allow.
const LINK: usize = 16 * LINK_BYTES;

pub(super) struct Dir {
    pub id: ObjectId,
    pub entries: BTreeMap<String, Entry>,
    /// There is a `.crn` file in it, at any depth.
    pub leads_to_sources: bool,
    /// It has only files and directories, at any depth, so its ID says all that can be read through it.
    pub is_plain: bool,
    height: usize,
    /// Its entries at any depth, the links among them, and the bytes of their paths.
    count: usize,
    links: usize,
    path_bytes: usize,
}

pub(super) enum Entry {
    Dir(Arc<Dir>),
    File(ObjectId, FileKind),
    Link(ObjectId),
    Submodule(ObjectId),
    /// Kept, because skipping a file would plan its resources as deletions.
    NameNotUtf8,
}

impl Entry {
    pub fn as_dir(&self) -> Option<&Dir> {
        if let Self::Dir(dir) = self { Some(dir) } else { None }
    }
}

impl Dir {
    fn new(id: ObjectId, entries: BTreeMap<String, Entry>) -> Self {
        let (mut leads_to_sources, mut is_plain, mut height) = (false, true, 0);
        let (mut count, mut links, mut path_bytes) = (0_usize, 0_usize, 0_usize);
        for (name, entry) in &entries {
            let mut within = 1_usize;
            if let Entry::Dir(dir) = entry {
                leads_to_sources |= dir.leads_to_sources;
                is_plain &= dir.is_plain;
                height = height.max(dir.height + 1);
                within = within.saturating_add(dir.count);
                links = links.saturating_add(dir.links);
                path_bytes = path_bytes.saturating_add(dir.path_bytes);
            } else {
                leads_to_sources |= is_source(name);
                is_plain &= matches!(entry, Entry::File(..));
                links = links.saturating_add(matches!(entry, Entry::Link(_)).into());
            }
            count = count.saturating_add(within);
            path_bytes = path_bytes.saturating_add(within.saturating_mul(name.len() + 1));
        }
        Self { id, entries, leads_to_sources, is_plain, height, count, links, path_bytes }
    }

    /// What a walk through all of it takes, in an [`Allowance`]'s bytes.
    pub fn weight(&self) -> usize {
        let links = self.links.saturating_mul(LINK);
        self.count.saturating_mul(VISIT).saturating_add(self.path_bytes).saturating_add(links)
    }

    pub fn subdirs(&self) -> impl Iterator<Item = (&String, &Dir)> {
        self.entries.iter().filter_map(|(name, entry)| Some((name, entry.as_dir()?)))
    }

    pub fn sources(&self) -> impl Iterator<Item = &String> {
        self.entries
            .iter()
            .filter(|(name, entry)| is_source(name) && !matches!(entry, Entry::Dir(_)))
            .map(|(name, _)| name)
    }
}

/// The directories of one repository that are in use.
#[derive(Default)]
pub(super) struct Dirs {
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Also by whether its path is UTF-8.
    dirs: HashMap<(ObjectId, bool), Weak<Dir>>,
    /// How many were alive when the others were last cleared out.
    alive: usize,
    /// Kept between jobs, so that the next reads only what has changed.
    latest: Option<Arc<Dir>>,
}

struct Reader<'a> {
    dirs: &'a Dirs,
    blobs: &'a Blobs,
    allowance: &'a Allowance,
    /// Those that git does not have.
    missing: Vec<ObjectId>,
    /// So that none is read twice while some are missing.
    read: HashMap<(ObjectId, bool), Option<Arc<Dir>>>,
}

impl Dirs {
    /// The top directory of a commit or tree.
    pub fn top(&self, blobs: &Blobs, id: &ObjectId, allowance: &Allowance) -> Result<Arc<Dir>, GitError> {
        let mut reader = Reader { dirs: self, blobs, allowance, missing: Vec::new(), read: HashMap::new() };
        let id = reader.tree_of(id)?;
        let mut top = reader.dir(&id, true, 0)?;
        if let (None, Some(source)) = (&top, &blobs.source) {
            source.fetch(Filter::NoFiles, &std::mem::take(&mut reader.missing))?;
            reader.read.retain(|_, dir| dir.is_some());
            top = reader.dir(&id, true, 0)?;
        }
        let top = top.ok_or_else(|| {
            reader.missing.iter().for_each(|id| _ = blobs.note_damaged(id));
            GitError::Damaged(reader.missing.first().unwrap_or(&id).clone())
        })?;
        let known = &mut *self.known.lock();
        known.latest = Some(Arc::clone(&top));
        if known.dirs.len() > 2 * known.alive {
            known.dirs.retain(|_, dir| dir.strong_count() > 0);
            known.alive = known.dirs.len();
        }
        Ok(top)
    }
}

impl Reader<'_> {
    fn tree_of(&self, id: &ObjectId) -> Result<ObjectId, GitError> {
        let object = self.blobs.find(id, self.allowance.left() / GROWTH).map_err(|error| self.unread(id, &error))?;
        let absent = || GitError::Failed { command: "cat-file".to_owned(), message: format!("it has no object {id}") };
        let object = object.ok_or_else(absent)?;
        if !object.is_commit {
            return Ok(id.clone());
        }
        let first_line = object.content.split(|byte| *byte == b'\n').next().unwrap_or_default();
        String::from_utf8_lossy(first_line.strip_prefix(b"tree ").unwrap_or_default()).into_owned().try_into()
    }

    /// `None` if it is missing, or any directory in it is.
    fn dir(&mut self, id: &ObjectId, is_utf8: bool, depth: usize) -> Result<Option<Arc<Dir>>, GitError> {
        let key = (id.clone(), is_utf8);
        let shared = self.dirs.known.lock().dirs.get(&key).and_then(Weak::upgrade);
        if depth + shared.as_ref().map_or(0, |dir| dir.height) > DEEPEST {
            return Err(GitError::TooDeep(DEEPEST));
        }
        if let Some(known) = shared.map(Some).or_else(|| self.read.get(&key).cloned()) {
            return Ok(known);
        }
        let object = self.blobs.find(id, self.allowance.left() / GROWTH).map_err(|error| self.unread(id, &error))?;
        let dir = match object {
            Some(object) => self.parse(id, &object.content, is_utf8, depth)?.map(Arc::new),
            None => {
                self.missing.push(id.clone());
                None
            }
        };
        self.dirs.known.lock().dirs.extend(dir.as_ref().map(|dir| (key.clone(), Arc::downgrade(dir))));
        self.read.insert(key, dir.clone());
        Ok(dir)
    }

    /// Each entry is its mode in octal, a space, its name, a zero and the bytes of its ID.
    fn parse(&mut self, id: &ObjectId, mut rest: &[u8], is_utf8: bool, depth: usize) -> Result<Option<Dir>, GitError> {
        self.allowance.charge(EMPTY_DIR + GROWTH * rest.len())?;
        let (mut entries, mut is_whole) = (Vec::new(), true);
        while !rest.is_empty() {
            let (mode, name, object);
            (mode, name, object, rest) =
                next_entry(rest, id.as_str().len() / 2).ok_or_else(|| GitError::NotATree(id.clone()))?;
            let (object, is_utf8) = (ObjectId::of_bytes(object), is_utf8 && str::from_utf8(name).is_ok());
            let entry = match mode & 0o170_000 {
                0o040_000 => self.dir(&object, is_utf8, depth + 1)?.map(Entry::Dir),
                _ if !is_utf8 => Some(Entry::NameNotUtf8),
                0o100_000 if mode & 0o100 != 0 => Some(Entry::File(object, FileKind::Executable)),
                0o100_000 => Some(Entry::File(object, FileKind::File)),
                0o120_000 => Some(Entry::Link(object)),
                _ => Some(Entry::Submodule(object)),
            };
            is_whole &= entry.is_some();
            entries.extend(entry.map(|entry| (String::from_utf8_lossy(name).into_owned(), entry)));
        }
        Ok(is_whole.then(|| Dir::new(id.clone(), entries.into_iter().collect())))
    }

    fn unread(&self, id: &ObjectId, error: &io::Error) -> GitError {
        let is_too_large = error.kind() == io::ErrorKind::FileTooLarge;
        let past_the_limit = is_too_large.then(|| self.allowance.charge(usize::MAX).err()).flatten();
        past_the_limit.map_or_else(|| GitError::Damaged(id.clone()), GitError::from)
    }
}

/// Its mode, name and ID, and what follows it.
type RawEntry<'a> = (u32, &'a [u8], &'a [u8], &'a [u8]);

fn next_entry(bytes: &[u8], id_bytes: usize) -> Option<RawEntry<'_>> {
    let (head, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == 0)?);
    let (mode, name) = head.split_at(head.iter().position(|byte| *byte == b' ')?);
    let (id, rest) = rest[1..].split_at_checked(id_bytes)?;
    let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
    (name.len() > 1).then(|| (mode, &name[1..], id, rest))
}
