//! The files that a configuration reads as data, each read once.
//!
//! A change to any of them must plan the stack, so all must be known before a plan is made. The body of a loop whose
//! collection comes later may build a path from its element. Loading then notes the folder that is written before the
//! element, and the loop's instances may read only inside it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use crate::Files;
use crate::limits::DATA_FILES;

#[derive(Clone)]
pub(crate) struct DataFile {
    /// As it is shown.
    pub path: PathBuf,
    pub bytes: Arc<[u8]>,
}

#[derive(Clone)]
pub(crate) enum Unread {
    Missing,
    TooLarge,
    TooMany,
    /// Loading could not tell that it would be read.
    Unforeseen,
    Other(String),
}

#[derive(Clone, Default)]
pub(crate) struct DataFiles {
    /// By the path as written, joined to the directory that it is written in.
    read: HashMap<PathBuf, Result<DataFile, Unread>>,
    /// What the configuration itself has asked for, in the same form. An upstream's files are its own affair.
    pub used: BTreeSet<PathBuf>,
    /// Of all that was read, in order.
    digest: Sha256,
    pub bytes: usize,
    /// Loading has ended, and `used` can no longer grow.
    pub is_closed: bool,
}

impl DataFiles {
    /// Notes that a file, or anything in a folder, may be read.
    pub fn note_use(&mut self, path: PathBuf) {
        if !self.is_closed && self.used.len() <= DATA_FILES {
            self.used.insert(path);
        }
    }

    pub fn read(&mut self, files: &dyn Files, from: &Path, path: &str, limit: usize) -> Result<DataFile, Unread> {
        let written = from.join(path);
        if let Some(known) = self.read.get(&written) {
            return known.clone();
        }
        if self.read.len() >= DATA_FILES {
            return Err(Unread::TooMany);
        }
        self.check_use(&written)?;
        let read =
            files.find(from, path).and_then(|path| Ok(DataFile { bytes: files.read(&path, limit)?.into(), path }));
        if let Ok(file) = &read {
            self.bytes += file.bytes.len();
            self.digest.update(Sha256::digest(&file.bytes));
        }
        let read = read.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Unread::Missing,
            io::ErrorKind::FileTooLarge => Unread::TooLarge,
            _ => Unread::Other(error.to_string()),
        });
        self.read.entry(written).or_insert(read).clone()
    }

    /// Fails if a change to this path would not plan the stack.
    pub fn check_use(&self, written: &Path) -> Result<(), Unread> {
        if self.used.len() > DATA_FILES {
            return Err(Unread::TooMany);
        }
        if self.is_closed && !self.is_foreseen(written) { Err(Unread::Unforeseen) } else { Ok(()) }
    }

    fn is_foreseen(&self, written: &Path) -> bool {
        let mut folders = written.ancestors();
        // The search ends at a `..`, which leads out of whatever is written before it.
        folders
            .find(|path| self.used.contains(*path) || path.components().next_back() == Some(Component::ParentDir))
            .is_some_and(|path| self.used.contains(path))
    }

    /// `None` if nothing has been read.
    pub fn digest(&self) -> Option<String> {
        (!self.read.is_empty()).then(|| hex::encode(self.digest.clone().finalize()))
    }
}
