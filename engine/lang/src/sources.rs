//! What has been read from outside. Evaluating again with it gives the same result, whatever has
//! happened to the files and the environment since.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use crate::allowance::Reading;
use crate::data_files::{DataFile, DataFiles, Unread};
use crate::directory::Directory;
use crate::upload::Uploads;
use crate::{Answer, Diagnostic, Loader, ModuleLock, limits};

#[derive(Clone)]
pub(crate) struct Sources {
    pub loader: Loader,
    /// By path, and by the one file that is read in it, if so.
    directories: HashMap<(PathBuf, Option<String>), Arc<Directory>>,
    bytes: usize,
    pub data: DataFiles,
    pub uploads: Uploads,
    pub given_lock: Option<Arc<ModuleLock>>,
    /// By the directory of the stack that asks.
    locks: HashMap<PathBuf, Result<Option<Arc<ModuleLock>>, Diagnostic>>,
    variables: HashMap<String, Answer>,
    plaintexts: HashMap<(Vec<u8>, Option<String>), Answer>,
}

impl Sources {
    pub fn new(loader: &Loader) -> Sources {
        Sources {
            loader: loader.clone(),
            directories: HashMap::new(),
            bytes: 0,
            data: DataFiles::default(),
            uploads: Uploads::default(),
            given_lock: None,
            locks: HashMap::new(),
            variables: HashMap::new(),
            plaintexts: HashMap::new(),
        }
    }

    /// The directory that is evaluated first. If it cannot be located, reading it says why.
    pub fn root(&mut self, dir: &Path) -> Result<Arc<Directory>, Diagnostic> {
        let located = self.loader.files.locate(dir, ".").unwrap_or_else(|_| dir.to_owned());
        self.directory(&located, None)
    }

    pub fn directory(&mut self, path: &Path, only: Option<&str>) -> Result<Arc<Directory>, Diagnostic> {
        let key = (path.to_owned(), only.map(str::to_owned));
        if let Some(directory) = self.directories.get(&key) {
            return Ok(Arc::clone(directory));
        }
        let directory = Arc::new(Directory::read(&self.loader.charged(Reading::Source), path, only, self.room())?);
        self.bytes += directory.bytes;
        self.directories.insert(key, Arc::clone(&directory));
        Ok(directory)
    }

    /// The bytes of a file, if there are at most `limit`.
    pub fn data_file(&mut self, from: &Path, path: &str, limit: usize) -> Result<DataFile, Unread> {
        let limit = limit.min(self.room());
        self.data.read(&self.loader.charged(Reading::Data), from, path, limit)
    }

    /// `None` if there is no lock file.
    pub fn lock(&mut self, stack: &Path) -> Result<Option<Arc<ModuleLock>>, Diagnostic> {
        if self.given_lock.is_some() {
            return Ok(self.given_lock.clone());
        }
        let files = &self.loader.charged(Reading::Source);
        let read =
            || ModuleLock::find(files, stack)?.map(|path| ModuleLock::read(files, path).map(Arc::new)).transpose();
        self.locks.entry(stack.to_owned()).or_insert_with(read).clone()
    }

    fn room(&self) -> usize {
        limits::SOURCE_BYTES.saturating_sub(self.bytes + self.data.bytes)
    }

    pub fn directories(&self) -> impl Iterator<Item = &Arc<Directory>> {
        self.directories.values()
    }

    /// For a configuration that cannot be evaluated again. The trees take as much memory as the resources made from them.
    pub fn without_directories(&self) -> Sources {
        Sources { directories: HashMap::new(), ..self.clone() }
    }

    pub fn env(&mut self, name: &str) -> Answer {
        self.variables.entry(name.to_owned()).or_insert_with(|| self.loader.host.env(name)).clone()
    }

    pub fn decrypt(&mut self, ciphertext: &[u8], key: Option<&str>) -> Answer {
        let question = (ciphertext.to_vec(), key.map(str::to_owned));
        if self.plaintexts.len() >= limits::DECRYPTIONS && !self.plaintexts.contains_key(&question) {
            return Answer::Refused(format!("the limit is {} ciphertexts in one configuration", limits::DECRYPTIONS));
        }
        self.plaintexts.entry(question).or_insert_with(|| self.loader.host.decrypt(ciphertext, key)).clone()
    }
}
