//! Files with edits that are not saved.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_lang::{FileKind, Files};

#[derive(Clone)]
pub struct Overlay {
    pub saved: Arc<dyn Files>,
    /// By paths whose directories are as [`Files::locate`] gives them.
    pub unsaved: BTreeMap<PathBuf, Arc<str>>,
}

impl Overlay {
    pub fn new(saved: Arc<dyn Files>) -> Self {
        Self { saved, unsaved: BTreeMap::new() }
    }
}

/// A file of the working directory goes by its bare name.
pub(crate) fn is_in(file: &Path, dir: &Path) -> bool {
    file.parent() == Some(dir) || carina_lang::directory_of(file) == dir
}

impl Files for Overlay {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names = self.saved.list(dir)?;
        let unsaved = self.unsaved.keys().filter(|path| is_in(path, dir));
        names.extend(unsaved.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())));
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        match self.unsaved.get(path) {
            Some(text) if text.len() > limit => Err(io::ErrorKind::FileTooLarge.into()),
            Some(text) => Ok(text.as_bytes().to_vec()),
            None => self.saved.read(path, limit),
        }
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        self.saved.locate(from, source)
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        self.saved.find(from, path)
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        self.saved.entries(dir, limit)
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        self.saved.kind(path)
    }
}
