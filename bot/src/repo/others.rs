//! The other repositories that modules and submodules come from, each fetched when a stack first needs it.
//!
//! Each has a bare cache of its own, with only its branches and tags. Evaluation is not asynchronous, so a fetch blocks
//! the thread that evaluates.
//!
//! A refusal is an error of the stacks that need the repository. A failure that may pass fails the whole job, since
//! what the module would have read is unknown, and so is which stacks a change affects.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use carina_lang::{CommitId, Release, RepositoryName};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::tree::InSubmodule;
use super::{GitError, ObjectId, Remote, Repository, Tree};

/// For one job or command.
const MAX_REPOSITORIES: usize = 100;
const MAX_COMMITS: usize = 1000;

/// Says whether a repository may be read, and how it is fetched.
#[async_trait]
pub trait Origins: Send + Sync {
    /// That of the GitHub which they are on.
    fn server_url(&self) -> String;

    /// That of the repository which asks, if it is known.
    fn own_name(&self) -> Option<RepositoryName>;

    async fn origin(&self, name: &RepositoryName) -> Result<Origin, Unfetched>;
}

#[derive(Clone)]
pub struct Origin {
    /// The name of its cache. A repository's own name would not do: another can take it.
    pub folder: String,
    pub remote: Remote,
    pub fetch: Fetch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fetch {
    /// So that every node says the same of a commit whose branch has been deleted.
    Always,
    IfMissing,
    Never,
}

/// Each holds the cause and the way out.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unfetched {
    #[error("{0}")]
    Refused(String),
    /// Trying again may work.
    #[error("{0}")]
    Failed(String),
}

impl From<GitError> for Unfetched {
    fn from(error: GitError) -> Self {
        Self::Failed(format!("{:#}", anyhow::Error::from(error)))
    }
}

/// The bare caches under one folder. They outlast jobs.
pub struct RepositoryCaches {
    dir: PathBuf,
    open: Mutex<HashMap<String, Arc<Repository>>>,
}

impl RepositoryCaches {
    pub fn new(dir: PathBuf) -> Arc<Self> {
        Arc::new(Self { dir, open: Mutex::default() })
    }

    /// The file keeps other jobs and commands out of the cache until it is dropped.
    async fn open(&self, folder: &str) -> Result<(Arc<Repository>, File), GitError> {
        let lock =
            std::fs::create_dir_all(&self.dir).and_then(|()| File::create(self.dir.join(format!("{folder}.busy"))));
        let lock = lock.and_then(|file| file.lock().map(|()| file));
        let lock = lock.map_err(|error| GitError::CannotCreate(self.dir.join(folder), error))?;
        if let Some(known) = self.open.lock().get(folder) {
            return Ok((Arc::clone(known), lock));
        }
        let repository = Arc::new(Repository::bare(&self.dir.join(format!("{folder}.git"))).await?);
        self.open.lock().insert(folder.to_owned(), Arc::clone(&repository));
        Ok((repository, lock))
    }
}

/// What one job, or one command, has seen of them.
pub struct OtherRepositories {
    caches: Arc<RepositoryCaches>,
    origins: Box<dyn Origins>,
    runtime: Handle,
    asked: tokio::sync::Mutex<Asked>,
    trees: Mutex<HashMap<(Place, ObjectId), Arc<Tree>>>,
    failure: OnceLock<(RepositoryName, String)>,
}

#[derive(Default)]
struct Asked {
    origins: HashMap<RepositoryName, Result<Origin, Unfetched>>,
    mirrored: HashMap<RepositoryName, Result<(), Unfetched>>,
    commits: HashSet<ObjectId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Remote(RepositoryName),
    /// The git folder of a submodule that the user has checked out.
    Local(PathBuf),
}

impl OtherRepositories {
    pub fn new(caches: Arc<RepositoryCaches>, origins: impl Origins + 'static) -> Arc<Self> {
        let (asked, trees, failure) = Default::default();
        Arc::new(Self { caches, origins: Box::new(origins), runtime: Handle::current(), asked, trees, failure })
    }

    pub(super) fn own_name(&self) -> Option<RepositoryName> {
        self.origins.own_name()
    }

    /// Fails if something could not be read that another attempt may get.
    pub fn check_intact(&self) -> Result<(), GitError> {
        if let Some((repository, cause)) = self.failure.get() {
            return Err(GitError::OtherRepository { repository: repository.to_string(), cause: cause.clone() });
        }
        self.trees.lock().values().try_for_each(|tree| tree.check_reads())
    }

    /// The commit that a tag, or else a branch, names now.
    pub fn resolve(&self, Release { repository, reference }: &Release) -> Result<CommitId, Unfetched> {
        self.wait_for(async {
            let asked = &mut *self.asked.lock().await;
            let origin = self.origin(asked, repository).await?;
            let (git, _lock) = self.caches.open(&origin.folder).await?;
            mirror(asked, repository, &git, &origin).await?;
            let commit = git.mirrored(reference).await?.and_then(|commit| commit.as_str().parse().ok());
            commit.ok_or_else(|| Unfetched::Refused(format!("{repository} has no tag or branch {reference}")))
        })
    }

    pub(super) fn tree(&self, name: &RepositoryName, commit: &ObjectId) -> Result<Arc<Tree>, Unfetched> {
        let tree = self.remembered(Place::Remote(name.clone()), commit, self.fetch(name, commit));
        if let Err(Unfetched::Failed(cause)) = &tree {
            self.failure.get_or_init(|| (name.clone(), cause.clone()));
        }
        tree
    }

    /// Its files, and the name from which its own submodules' relative URLs start.
    pub(super) fn submodule(
        &self,
        parent: &Tree,
        parent_name: Option<&RepositoryName>,
        InSubmodule { path, commit, .. }: &InSubmodule,
    ) -> Result<(Arc<Tree>, Option<RepositoryName>), Unfetched> {
        let submodule = parent.submodule(path).map_err(Unfetched::Refused)?;
        let name = submodule.repository(parent_name, &self.origins.server_url());
        if let Some(dir) = submodule.checked_out_under(parent.git_dir()) {
            let read = async { Ok(Repository::at(dir.clone()).tree(commit).await?) };
            if let Ok(tree) = self.remembered(Place::Local(dir.clone()), commit, read) {
                return Ok((tree, name));
            }
        }
        let elsewhere =
            "it is not checked out, and its `url` in .gitmodules is not that of a repository on this GitHub";
        let name = name.ok_or_else(|| Unfetched::Refused(elsewhere.to_owned()))?;
        Ok((self.tree(&name, commit)?, Some(name)))
    }

    fn remembered(
        &self,
        place: Place,
        commit: &ObjectId,
        read: impl Future<Output = Result<Arc<Tree>, Unfetched>>,
    ) -> Result<Arc<Tree>, Unfetched> {
        let key = (place, commit.clone());
        if let Some(known) = self.trees.lock().get(&key) {
            return Ok(Arc::clone(known));
        }
        let tree = self.wait_for(read)?;
        Ok(Arc::clone(self.trees.lock().entry(key).or_insert(tree)))
    }

    fn wait_for<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(work))
    }

    async fn fetch(&self, name: &RepositoryName, commit: &ObjectId) -> Result<Arc<Tree>, Unfetched> {
        let asked = &mut *self.asked.lock().await;
        let origin = self.origin(asked, name).await?;
        if asked.commits.len() >= MAX_COMMITS && !asked.commits.contains(commit) {
            return Err(Unfetched::Refused(format!("the limit is {MAX_COMMITS} commits of other repositories")));
        }
        asked.commits.insert(commit.clone());
        let (git, _lock) = self.caches.open(&origin.folder).await?;
        if origin.fetch == Fetch::Always || !git.mirrors(commit).await? {
            mirror(asked, name, &git, &origin).await?;
            if !git.mirrors(commit).await? {
                return Err(Unfetched::Refused(format!(
                    "{} is on no branch or tag of {name}; pin a commit that is, with `carina-bot modules update` or \
                     `git submodule`",
                    commit.short()
                )));
            }
        }
        Ok(git.tree(commit).await?)
    }

    async fn origin(&self, asked: &mut Asked, name: &RepositoryName) -> Result<Origin, Unfetched> {
        if let Some(known) = asked.origins.get(name) {
            return known.clone();
        }
        if asked.origins.len() >= MAX_REPOSITORIES {
            return Err(Unfetched::Refused(format!("the limit is {MAX_REPOSITORIES} other repositories")));
        }
        let origin = self.origins.origin(name).await;
        asked.origins.entry(name.clone()).or_insert(origin).clone()
    }
}

/// At most once for each repository.
async fn mirror(asked: &mut Asked, name: &RepositoryName, git: &Repository, origin: &Origin) -> Result<(), Unfetched> {
    if origin.fetch == Fetch::Never {
        return Err(Unfetched::Refused("it has not been fetched yet; `carina-bot validate` fetches it".to_owned()));
    }
    if let Some(known) = asked.mirrored.get(name) {
        return known.clone();
    }
    let mirrored = git.mirror(&origin.remote).await.map_err(|error| match &error {
        GitError::Failed { message, .. } if is_refusal(message) => {
            Unfetched::Refused(format!("{error}; check the repository's name, and that git's credentials may read it"))
        }
        _ => error.into(),
    });
    asked.mirrored.entry(name.clone()).or_insert(mirrored).clone()
}

/// Were these taken to pass, not even the pull request that removes the module could be planned.
fn is_refusal(message: &str) -> bool {
    ["' not found", "error: 403", "error: 451", "could not read Username"].iter().any(|words| message.contains(words))
}
