//! Each repository's workflow and git cache. All of it can be thrown away and fetched again.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use carina_core::recent_reads::RecentReads;
use carina_schema::Catalog;
use tokio::sync::Mutex;

use crate::access::AccessControl;
use crate::forge::RepoName;
use crate::github::OpenPull;
use crate::notify::Courier;
use crate::policy::Evaluator;
use crate::workflow::{Display, Runtime, Workflow};

/// An open repository keeps a git process.
const CLOSE_WHEN_IDLE_FOR: Duration = Duration::from_hours(1);
/// A network can fail a fetch, but a cache that keeps failing is more likely damaged.
const FAILURES_BEFORE_DISCARDING: u32 = 3;

pub(super) struct Repositories {
    root: PathBuf,
    max_bytes: u64,
    access_control: Arc<dyn AccessControl>,
    catalog: Arc<Catalog>,
    evaluator: Evaluator,
    display: Display,
    courier: Arc<Courier>,
    recent_reads: RecentReads,
    /// By folder, with when each was last asked for.
    open: Mutex<HashMap<PathBuf, (Arc<Repository>, Instant)>>,
}

pub(super) struct Repository {
    pub workflow: Workflow,
    /// Those found with a plan, which catching up need not ask GitHub about again.
    pub planned: Mutex<HashSet<OpenPull>>,
    git_failures: AtomicU32,
}

impl Repository {
    pub fn suspect_damage(&self) {
        self.git_failures.fetch_add(1, Ordering::Relaxed);
    }
}

impl Repositories {
    pub fn new(
        root: PathBuf,
        max_bytes: u64,
        access_control: Arc<dyn AccessControl>,
        catalog: Arc<Catalog>,
        evaluator: Evaluator,
        display: Display,
        courier: Arc<Courier>,
    ) -> Self {
        Self {
            root,
            max_bytes,
            access_control,
            catalog,
            evaluator,
            display,
            courier,
            recent_reads: RecentReads::default(),
            open: Mutex::default(),
        }
    }

    pub async fn open(&self, repo: &RepoName) -> anyhow::Result<Arc<Repository>> {
        // No name holds a plus sign.
        let folder = self.root.join(format!("{}.git", repo.as_str().to_ascii_lowercase().replace('/', "+")));
        let mut open = self.open.lock().await;
        if let Some((repository, used)) = open.get_mut(&folder) {
            if is_in_use(repository) || repository.git_failures.load(Ordering::Relaxed) < FAILURES_BEFORE_DISCARDING {
                *used = Instant::now();
                return Ok(Arc::clone(repository));
            }
            tracing::warn!("git keeps failing, so the repository is fetched afresh");
            open.remove(&folder);
            discard(&folder).await;
        }
        remove_locks(&folder);
        let (access_control, catalog) = (Arc::clone(&self.access_control), Arc::clone(&self.catalog));
        let mut workflow = match Workflow::open(repo.clone(), &folder, access_control, catalog, Runtime::Service).await
        {
            Ok(workflow) => workflow,
            Err(error) => {
                discard(&folder).await;
                return Err(error);
            }
        };
        workflow.set_evaluator(self.evaluator.clone());
        workflow.set_display(self.display.clone());
        workflow.set_courier(Arc::clone(&self.courier));
        workflow.set_recent_reads(self.recent_reads.clone());
        let repository = Arc::new(Repository { workflow, planned: Mutex::default(), git_failures: AtomicU32::new(0) });
        open.insert(folder, (Arc::clone(&repository), Instant::now()));
        Ok(repository)
    }

    /// Deletes the caches that were fetched into longest ago until the rest fit, and returns their size.
    pub async fn trim(&self) -> u64 {
        self.recent_reads.trim();
        self.trim_to(self.max_bytes).await
    }

    /// For a full disk, which these may have filled.
    pub async fn discard_idle(&self) {
        self.trim_to(0).await;
    }

    async fn trim_to(&self, max_bytes: u64) -> u64 {
        let root = self.root.clone();
        let mut caches = tokio::task::spawn_blocking(move || measure(&root)).await.unwrap_or_default();
        caches.sort_by_key(|cache| cache.written);
        let mut total = caches.iter().map(|cache| cache.bytes).sum();
        let mut open = self.open.lock().await;
        open.retain(|_, (repository, used)| is_in_use(repository) || used.elapsed() < CLOSE_WHEN_IDLE_FOR);
        for Cache { folder, bytes, .. } in caches {
            if total > max_bytes && !open.get(&folder).is_some_and(|(repository, _)| is_in_use(repository)) {
                open.remove(&folder);
                discard(&folder).await;
                total -= bytes;
            }
        }
        total
    }
}

fn is_in_use(repository: &Arc<Repository>) -> bool {
    Arc::strong_count(repository) > 1
}

async fn discard(folder: &Path) {
    if let Err(error) = tokio::fs::remove_dir_all(folder).await {
        tracing::warn!("cannot delete {}: {error}", folder.display());
    }
}

/// A git that was killed leaves its locks, and they would fail every later fetch.
fn remove_locks(folder: &Path) {
    let top = entries(folder).map(|entry| entry.path());
    let references = files_in(&folder.join("refs")).into_iter().map(|(path, _)| path);
    for lock in top.chain(references).filter(|path| path.extension().is_some_and(|ending| ending == "lock")) {
        let _ = std::fs::remove_file(lock);
    }
}

struct Cache {
    folder: PathBuf,
    bytes: u64,
    written: Option<SystemTime>,
}

fn measure(root: &Path) -> Vec<Cache> {
    let cache = |folder: PathBuf| {
        let files = files_in(&folder);
        let written = files.iter().filter_map(|(_, file)| file.modified().ok()).max();
        Cache { folder, bytes: files.iter().map(|(_, file)| file.len()).sum(), written }
    };
    entries(root).map(|entry| cache(entry.path())).collect()
}

fn files_in(folder: &Path) -> Vec<(PathBuf, std::fs::Metadata)> {
    let mut files = Vec::new();
    for entry in entries(folder) {
        match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => files.extend(files_in(&entry.path())),
            Ok(metadata) => files.push((entry.path(), metadata)),
            Err(_) => {}
        }
    }
    files
}

/// Git adds and removes files while we look, so what cannot be read is passed over.
fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}
