//! The files that an object is made of: one as it is, or a folder as a zip.
//!
//! Loading keeps only their digests, so that planning many stacks holds none of their bytes. An apply reads the files
//! again, and refuses any that no longer has the digest that was planned.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::limits::{ARCHIVE_ENTRIES, UPLOAD_BYTES, UPLOADS_BYTES, UPLOADS_ENTRIES};
use crate::{FileKind, Files};

const LONGEST_NAME: usize = 1024;
/// Of each file's digest, in a manifest. It only tells a reader which files changed.
const SHORT_DIGEST: usize = 16;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";

pub struct Upload {
    packing: Packing,
    /// Sorted by name.
    members: Vec<Member>,
    digest: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    AsItIs,
    Zip,
}

struct Member {
    /// Below the folder, with `/` between its steps.
    name: String,
    path: PathBuf,
    mode: u32,
    bytes: usize,
    digest: String,
}

impl Upload {
    /// A file's SHA-256. A folder's is that of its files' names, modes and digests, so no compressor has a say in it.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Before compression.
    pub fn size(&self) -> usize {
        self.members.iter().map(|member| member.bytes).sum()
    }

    /// A line for each file. See [`changed_files`].
    pub(crate) fn manifest(&self) -> String {
        listing(&self.members, SHORT_DIGEST)
    }

    /// The object's bytes, from the `files` that it was loaded from.
    pub fn pack(&self, files: &dyn Files) -> io::Result<Vec<u8>> {
        if let (Packing::AsItIs, [only]) = (self.packing, self.members.as_slice()) {
            return only.read_again(files);
        }
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .last_modified_time(DateTime::default());
        for member in &self.members {
            zip.start_file(member.name.as_str(), options.unix_permissions(member.mode))?;
            zip.write_all(&member.read_again(files)?)?;
        }
        Ok(zip.finish()?.into_inner())
    }
}

impl Member {
    fn read_again(&self, files: &dyn Files) -> io::Result<Vec<u8>> {
        let path = self.path.display();
        match files.read(&self.path, self.bytes) {
            Ok(bytes) if sha256(&bytes) == self.digest => Ok(bytes),
            Err(error) if !matches!(error.kind(), io::ErrorKind::FileTooLarge | io::ErrorKind::NotFound) => {
                Err(io::Error::other(format!("cannot read {path}: {error}")))
            }
            _ => Err(io::Error::other(format!("{path} has changed since the plan was made"))),
        }
    }
}

fn listing(members: &[Member], digits: usize) -> String {
    members.iter().map(|member| format!("{} {:o} {}\n", &member.digest[..digits], member.mode, member.name)).collect()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    Added,
    Edited,
    MadeExecutable,
    NoLongerExecutable,
    Removed,
}

/// What differs between two manifests, by name.
pub fn changed_files<'a>(before: &'a str, after: &'a str) -> BTreeMap<&'a str, FileChange> {
    let parse = |manifest: &'a str| -> BTreeMap<&'a str, (&'a str, &'a str)> {
        let line = |line: &'a str| {
            let (digest, rest) = line.split_once(' ')?;
            rest.split_once(' ').map(|(mode, name)| (name, (digest, mode)))
        };
        manifest.lines().filter_map(line).collect()
    };
    let (before, after) = (parse(before), parse(after));
    let change = |name: &&'a str| {
        let change = match (before.get(name), after.get(name)) {
            (old, new) if old == new => return None,
            (None, _) => FileChange::Added,
            (_, None) => FileChange::Removed,
            (Some((old, _)), Some((new, _))) if old != new => FileChange::Edited,
            (_, Some((_, "755"))) => FileChange::MadeExecutable,
            _ => FileChange::NoLongerExecutable,
        };
        Some((*name, change))
    };
    before.keys().chain(after.keys()).filter_map(change).collect()
}

/// Why a file or folder cannot be uploaded.
#[derive(Clone)]
pub(crate) struct Refusal {
    /// The entry of the folder that it is about. Empty for the path itself.
    pub name: String,
    pub cause: Cause,
}

#[derive(Clone)]
pub(crate) enum Cause {
    Missing,
    Unreadable(String),
    IsFolder,
    IsFile,
    Empty,
    HoldsTheStack,
    LinkLoop,
    BadName,
    LfsPointer,
    TooLarge,
    TooMany,
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Cause {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Cause::Missing,
            io::ErrorKind::FileTooLarge => Cause::TooLarge,
            _ => Cause::Unreadable(error.to_string()),
        }
    }
}

/// Those of one configuration, each read once. What was read for one that failed counts against the limits too.
#[derive(Clone, Default)]
pub(crate) struct Uploads {
    /// By the path as written, joined to the directory that it is written in.
    read: HashMap<(PathBuf, Packing), Result<Arc<Upload>, Refusal>>,
    bytes: usize,
    entries: usize,
}

impl Uploads {
    /// `stack` is the directory of the configuration.
    pub fn read(
        &mut self,
        files: &dyn Files,
        stack: &Path,
        from: &Path,
        path: &str,
        packing: Packing,
    ) -> Result<Arc<Upload>, Refusal> {
        let key = (from.join(path), packing);
        if let Some(known) = self.read.get(&key) {
            return known.clone();
        }
        let bytes = UPLOAD_BYTES.min(UPLOADS_BYTES - self.bytes);
        let entries = ARCHIVE_ENTRIES.min(UPLOADS_ENTRIES - self.entries);
        let mut reader = Reader { files, stack: files.find(stack, ".").ok(), bytes, entries, members: Vec::new() };
        let read = reader.upload(from, path, packing).map(Arc::new);
        self.bytes += bytes - reader.bytes;
        self.entries += entries - reader.entries;
        self.read.entry(key).or_insert(read).clone()
    }
}

struct Reader<'a> {
    files: &'a dyn Files,
    stack: Option<PathBuf>,
    /// How many more it may read.
    bytes: usize,
    entries: usize,
    members: Vec<Member>,
}

impl Reader<'_> {
    fn upload(&mut self, from: &Path, path: &str, packing: Packing) -> Result<Upload, Refusal> {
        let refusal = |cause| Refusal { name: String::new(), cause };
        let (found, kind) = self.find(from, path).map_err(refusal)?;
        let digest = match (packing, kind) {
            (Packing::AsItIs, FileKind::Folder) => return Err(refusal(Cause::IsFolder)),
            (Packing::AsItIs, _) => {
                self.count(1).map_err(refusal)?;
                let name = path.rsplit('/').next().unwrap_or(path);
                self.file(name, found, FileKind::File).map_err(refusal)?;
                self.members[0].digest.clone()
            }
            (Packing::Zip, FileKind::Folder) => {
                self.folder("", &mut vec![found])?;
                if self.members.is_empty() {
                    return Err(refusal(Cause::Empty));
                }
                self.members.sort_by(|a, b| a.name.cmp(&b.name));
                sha256(listing(&self.members, 2 * Sha256::output_size()).as_bytes())
            }
            (Packing::Zip, _) => return Err(refusal(Cause::IsFile)),
        };
        Ok(Upload { packing, members: std::mem::take(&mut self.members), digest })
    }

    /// Adds all that is in the last of `trail`, which are the folders that have led to it.
    fn folder(&mut self, name: &str, trail: &mut Vec<PathBuf>) -> Result<(), Refusal> {
        let dir = trail.last().cloned().unwrap_or_default();
        for entry in self.entries_of(&dir).map_err(|cause| Refusal { name: name.to_owned(), cause })? {
            let name = if name.is_empty() { entry.clone() } else { format!("{name}/{entry}") };
            let refusal = |cause| Refusal { name: name.clone(), cause };
            // An unpacker may take a backslash for a separator, and git can be made to hold a `..`.
            let is_plain = !entry.contains(|c: char| c.is_control() || c == '\\') && entry != ".." && entry != ".";
            if !is_plain || name.len() > LONGEST_NAME {
                return Err(refusal(Cause::BadName));
            }
            match self.find(&dir, &entry).map_err(refusal)? {
                (found, FileKind::Folder) if trail.contains(&found) => return Err(refusal(Cause::LinkLoop)),
                (found, FileKind::Folder) => {
                    trail.push(found);
                    self.folder(&name, trail)?;
                    trail.pop();
                }
                (found, kind) => self.file(&name, found, kind).map_err(refusal)?,
            }
        }
        Ok(())
    }

    /// Sorted, so that the same mistake is met first everywhere.
    fn entries_of(&mut self, dir: &Path) -> Result<Vec<String>, Cause> {
        // It would hold a local state and its lock, which no commit has and every apply changes.
        if self.stack.as_deref() == Some(dir) {
            return Err(Cause::HoldsTheStack);
        }
        let mut entries = self.files.entries(dir, self.entries + 2)?;
        // A submodule has one on disk, and none in git.
        entries.retain(|entry| !entry.eq_ignore_ascii_case(".git"));
        self.count(entries.len())?;
        entries.sort();
        Ok(entries)
    }

    fn count(&mut self, entries: usize) -> Result<(), Cause> {
        let left = self.entries.checked_sub(entries);
        self.entries = left.unwrap_or(0);
        left.map(drop).ok_or(Cause::TooMany)
    }

    fn find(&self, from: &Path, path: &str) -> Result<(PathBuf, FileKind), Cause> {
        let found = self.files.find(from, path)?;
        let kind = self.files.kind(&found)?;
        Ok((found, kind))
    }

    fn file(&mut self, name: &str, path: PathBuf, kind: FileKind) -> Result<(), Cause> {
        let bytes = self.files.read(&path, self.bytes)?;
        self.bytes -= bytes.len();
        if bytes.starts_with(LFS_POINTER) {
            return Err(Cause::LfsPointer);
        }
        let mode = if kind == FileKind::Executable { 0o755 } else { 0o644 };
        self.members.push(Member { name: name.to_owned(), path, mode, bytes: bytes.len(), digest: sha256(&bytes) });
        Ok(())
    }
}
