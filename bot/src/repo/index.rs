//! Finds the stacks of a tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_lang::{BackendConfig, Files, Loader, StackSummary};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::tree::Fingerprint;
use super::{Settings, Tree};

/// The base, the head and a few other pull requests each have their own version of a directory.
const VERSIONS_KEPT: usize = 4;
const DIRS_KEPT: usize = 20_000;

/// A stack's directory from the repository's root, which is `.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StackPath(String);

impl StackPath {
    pub fn new(dir: &Path) -> Self {
        let text = dir.to_string_lossy();
        Self(if text.is_empty() { ".".to_owned() } else { text.into_owned() })
    }

    pub fn dir(&self) -> &Path {
        Path::new(if self.0 == "." { "" } else { &self.0 })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StackPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The stacks of one tree, less those that the settings exclude.
pub struct StackIndex {
    pub tree: Arc<Tree>,
    /// Reads `tree`.
    pub loader: Loader,
    pub stacks: BTreeMap<StackPath, Arc<StackSummary>>,
}

impl StackIndex {
    /// `loader` is used for all but its files. `cache` must only ever see one kind of host.
    pub fn new(tree: Arc<Tree>, loader: &Loader, settings: &Settings, cache: &SummaryCache) -> Self {
        let loader = Loader { files: tree.clone(), ..loader.clone() };
        let mut stacks: BTreeMap<_, _> = tree
            .source_dirs()
            .filter(|dir| !settings.excludes(dir))
            .map(|dir| (StackPath::new(dir), cache.summarise(&tree, &loader, dir)))
            .filter(|(_, summary)| summary.is_stack || summary.may_be_stack)
            .collect();
        // What cannot be read counts as a stack, so that it fails by name. A module fails in the stacks that use it.
        let modules: BTreeSet<_> =
            stacks.values().flat_map(|stack| &stack.modules).map(|dir| StackPath::new(dir)).collect();
        stacks.retain(|path, summary| summary.is_stack || !modules.contains(path));
        Self { tree, loader, stacks }
    }

    /// `None` if there is no such stack, or its backend cannot be evaluated.
    pub fn location(&self, path: &StackPath) -> Option<StateLocation> {
        self.backend(path).map(StateLocation::from)
    }

    pub fn backend(&self, path: &StackPath) -> Option<&BackendConfig> {
        self.stacks.get(path)?.backend.as_ref()
    }

    pub fn by_location(&self) -> BTreeMap<StateLocation, Vec<&StackPath>> {
        let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for path in self.stacks.keys() {
            if let Some(location) = self.location(path) {
                found.entry(location).or_default().push(path);
            }
        }
        found
    }
}

/// Remembers summaries with what they read, so that an index parses only what has changed.
#[derive(Default)]
pub struct SummaryCache {
    dirs: Mutex<HashMap<PathBuf, Vec<Arc<Cached>>>>,
}

struct Cached {
    summary: Arc<StackSummary>,
    reads: Vec<Read>,
}

#[derive(Clone)]
enum Read {
    Dir(PathBuf, Fingerprint),
    Source { from: PathBuf, source: String, found: Option<PathBuf> },
    Data(PathBuf, Fingerprint),
}

impl SummaryCache {
    fn summarise(&self, tree: &Arc<Tree>, loader: &Loader, dir: &Path) -> Arc<StackSummary> {
        let dirs = || self.dirs.lock();
        let versions = dirs().get(dir).cloned().unwrap_or_default();
        if let Some(cached) = versions.iter().find(|cached| cached.reads.iter().all(|read| read.holds_in(tree))) {
            return cached.summary.clone();
        }
        let recorder = Arc::new(Recorder { tree: tree.clone(), reads: Mutex::default() });
        let summary = Arc::new(carina_lang::summarise(&Loader { files: recorder.clone(), ..loader.clone() }, dir));
        if let Some(reads) = recorder.finish() {
            let mut dirs = dirs();
            if dirs.len() >= DIRS_KEPT {
                dirs.clear();
            }
            let versions = dirs.entry(dir.to_owned()).or_default();
            versions.insert(0, Arc::new(Cached { summary: summary.clone(), reads }));
            versions.truncate(VERSIONS_KEPT);
        }
        summary
    }
}

impl Read {
    fn holds_in(&self, tree: &Tree) -> bool {
        match self {
            Self::Dir(dir, fingerprint) => tree.fingerprint(dir) == *fingerprint,
            Self::Source { from, source, found } => tree.locate(from, source).ok() == *found,
            Self::Data(path, fingerprint) => tree.content_fingerprint(path) == *fingerprint,
        }
    }
}

struct Recorder {
    tree: Arc<Tree>,
    /// A `None` stands for a read that failed, and might succeed another time.
    reads: Mutex<Vec<Option<Read>>>,
}

impl Recorder {
    fn record(&self, read: Option<Read>) {
        self.reads.lock().push(read);
    }

    fn finish(&self) -> Option<Vec<Read>> {
        self.reads.lock().drain(..).collect()
    }
}

impl Files for Recorder {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.record(Some(Read::Dir(dir.to_owned(), self.tree.fingerprint(dir))));
        self.tree.list(dir)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        self.tree.read(path, limit).inspect_err(|_| self.record(None))
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        let result = self.tree.locate(from, source);
        let found = result.as_ref().ok().cloned();
        self.record(Some(Read::Source { from: from.to_owned(), source: source.to_owned(), found }));
        result
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        let written = from.join(path);
        let fingerprint = self.tree.content_fingerprint(&written);
        self.record(Some(Read::Data(written, fingerprint)));
        self.tree.find(from, path)
    }
}
