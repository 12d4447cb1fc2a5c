//! Finds the stacks of a tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_lang::{Allowance, BackendConfig, FileKind, Files, Loader, StackSummary, Upstream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::tree::Fingerprint;
use super::{Settings, Tree};

/// The base, the head and a few other pull requests each have their own version of a directory.
const VERSIONS_KEPT: usize = 4;
const DIRS_KEPT: usize = 20_000;
/// What an allowance is charged for a directory that has to be looked at, apart from its files.
const DIR_BYTES: usize = 32 << 10;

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
    /// Reads `tree`, and what that takes from other repositories.
    pub loader: Loader,
    pub stacks: BTreeMap<StackPath, Arc<StackSummary>>,
    /// Those of this tree's directories. A change to it is indexed from these, so that it is charged only for what it
    /// changes, and leaves nothing behind in the cache that outlasts jobs.
    pub summaries: Arc<SummaryCache>,
}

impl StackIndex {
    /// `cache` must only ever see one kind of host. The index is incomplete if the loader's allowance has ended.
    pub fn new(tree: Arc<Tree>, loader: Loader, settings: &Settings, cache: &SummaryCache) -> Self {
        let summaries = Arc::<SummaryCache>::default();
        let mut stacks: BTreeMap<_, _> = tree
            .source_dirs()
            .take_while(|_| loader.allowance.check().is_ok())
            .filter(|dir| !settings.excludes(dir))
            .map(|dir| (StackPath::new(&dir), cache.summarise(&tree, &loader, &dir, &summaries)))
            .filter(|(_, summary)| summary.is_stack || summary.may_be_stack)
            .collect();
        // What cannot be read counts as a stack, so that it fails by name. A module fails in the stacks that use it.
        let modules: BTreeSet<_> =
            stacks.values().flat_map(|stack| &stack.modules).map(|dir| StackPath::new(dir)).collect();
        stacks.retain(|path, summary| summary.is_stack || !modules.contains(path));
        let mut index = Self { tree, loader: Loader { allowance: Allowance::default(), ..loader }, stacks, summaries };
        index.link_states();
        index
    }

    /// A stack of this repository that is read by bucket and key is an upstream like any other.
    fn link_states(&mut self) {
        let owner = |(location, paths): (_, Vec<&StackPath>)| (location, paths[0].dir().to_owned());
        let owners: BTreeMap<StateLocation, PathBuf> = self.by_location().into_iter().map(owner).collect();
        for (path, summary) in self.stacks.iter_mut().filter(|(_, summary)| !summary.upstream_states.is_empty()) {
            let StackSummary { upstreams, upstream_states, .. } = Arc::make_mut(summary);
            let dirs = upstream_states.iter().filter_map(|state| owners.get(&state.into()));
            upstreams.extend(dirs.filter(|dir| *dir != path.dir()).cloned());
            upstreams.sort();
            upstreams.dedup();
        }
    }

    /// The stack that an `upstream_state` reads. One of another repository goes by where its state is.
    pub fn upstream_path(&self, upstream: &Upstream) -> StackPath {
        if !upstream.is_named_by_state {
            return StackPath::new(&upstream.dir);
        }
        let location = StateLocation::from(&upstream.backend);
        let owner = self.stacks.keys().find(|path| self.location(path).as_ref() == Some(&location));
        owner.cloned().unwrap_or_else(|| StackPath(location.to_string()))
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
    Path { from: PathBuf, path: String, found: Result<PathBuf, io::ErrorKind> },
    Data(PathBuf, Fingerprint),
}

impl SummaryCache {
    /// Leaves a copy in `used`.
    fn summarise(&self, tree: &Arc<Tree>, loader: &Loader, dir: &Path, used: &Self) -> Arc<StackSummary> {
        let versions = self.dirs.lock().get(dir).cloned().unwrap_or_default();
        if let Some(cached) =
            versions.iter().find(|cached| cached.reads.iter().all(|read| read.holds_in(tree, &*loader.files)))
        {
            used.keep(dir, cached);
            return cached.summary.clone();
        }
        // If this ends the allowance, evaluating does nothing.
        let _ = loader.allowance.charge(DIR_BYTES);
        let recorder = Arc::new(Recorder { tree: tree.clone(), files: loader.files.clone(), reads: Mutex::default() });
        let summary = Arc::new(carina_lang::summarise(&Loader { files: recorder.clone(), ..loader.clone() }, dir));
        if let Some(reads) =
            recorder.finish().filter(|_| loader.allowance.check().is_ok() && tree.check_reads().is_ok())
        {
            let cached = Arc::new(Cached { summary: summary.clone(), reads });
            [self, used].into_iter().for_each(|cache| cache.keep(dir, &cached));
        }
        summary
    }

    fn keep(&self, dir: &Path, cached: &Arc<Cached>) {
        let mut dirs = self.dirs.lock();
        if dirs.len() >= DIRS_KEPT {
            dirs.clear();
        }
        let versions = dirs.entry(dir.to_owned()).or_default();
        versions.insert(0, cached.clone());
        versions.truncate(VERSIONS_KEPT);
    }
}

impl Read {
    /// Following a path again also asks again whether the repository that it leads to may be read.
    fn holds_in(&self, tree: &Tree, files: &dyn Files) -> bool {
        match self {
            Self::Dir(dir, fingerprint) => tree.fingerprint(dir) == *fingerprint,
            Self::Data(path, fingerprint) => tree.content_fingerprint(path) == *fingerprint,
            Self::Source { from, source, found } => files.locate(from, source).ok() == *found,
            Self::Path { from, path, found } => files.find(from, path).map_err(|error| error.kind()) == *found,
        }
    }
}

struct Recorder {
    tree: Arc<Tree>,
    files: Arc<dyn Files>,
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
        self.files.list(dir)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        self.files.read(path, limit).inspect_err(|_| self.record(None))
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        let result = self.files.locate(from, source);
        let found = result.as_ref().ok().cloned();
        self.record(Some(Read::Source { from: from.to_owned(), source: source.to_owned(), found }));
        result
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        let result = self.files.find(from, path);
        let found = result.as_ref().cloned().map_err(io::Error::kind);
        if let Some(file) = found.as_ref().ok().filter(|found| !self.tree.has_dir(found)) {
            self.record(Some(Read::Data(file.clone(), self.tree.content_fingerprint(file))));
        }
        self.record(Some(Read::Path { from: from.to_owned(), path: path.to_owned(), found }));
        result
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        self.record(Some(Read::Data(dir.to_owned(), self.tree.content_fingerprint(dir))));
        self.files.entries(dir, limit)
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        self.record(Some(Read::Data(path.to_owned(), self.tree.content_fingerprint(path))));
        self.files.kind(path)
    }
}
