//! The git repository around a directory, as far as records need it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use carina_core::backend::StateLocation;
use carina_lang::{BackendConfig, Loader};

use crate::forge::RepoName;
use crate::repo::{ObjectId, Repository, StackPath};

pub struct Checkout {
    pub root: PathBuf,
}

/// A stack as its files are on disk.
pub struct StackOnDisk {
    /// From the top of the repository.
    pub path: StackPath,
    /// `None` if it cannot be evaluated.
    pub backend: Option<BackendConfig>,
}

impl Checkout {
    /// `None` outside any repository.
    pub fn around(dir: &Path) -> anyhow::Result<Option<Self>> {
        let real = dir.canonicalize().with_context(|| format!("cannot read the directory {}", dir.display()))?;
        Ok(carina_lang::repository_root(&real).map(|root| Self { root: root.to_owned() }))
    }

    pub fn path_of(&self, dir: &Path) -> StackPath {
        let real = dir.canonicalize().unwrap_or_else(|_| carina_lang::real_path(dir));
        StackPath::new(real.strip_prefix(&self.root).unwrap_or(dir))
    }

    /// The repository that `origin` names, and the commit that is checked out.
    pub async fn origin_and_head(&self) -> (Option<RepoName>, Option<ObjectId>) {
        let Ok(git) = Repository::containing(&self.root).await else { return (None, None) };
        (git.origin_url().await.ok().and_then(|url| name_in(&url)), git.resolve("HEAD").await.ok())
    }

    pub fn stacks_below(&self, loader: &Loader, top: &Path) -> anyhow::Result<Vec<StackOnDisk>> {
        let stack = |dir: PathBuf| StackOnDisk {
            path: self.path_of(&dir),
            backend: carina_lang::summarise(loader, &dir).backend,
        };
        Ok(super::sources::stack_dirs(loader, top)?.into_iter().map(stack).collect())
    }
}

impl StackOnDisk {
    pub fn location(&self) -> Option<StateLocation> {
        self.backend.as_ref().map(StateLocation::from)
    }
}

/// Only the last two parts of the path are taken, so a token in the URL goes nowhere.
fn name_in(url: &str) -> Option<RepoName> {
    let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
    let (name, owner) = (parts.next()?, parts.next()?);
    RepoName::try_from(format!("{owner}/{name}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_named_by_any_form_of_its_url() {
        for url in
            ["git@github.com:acme/infra.git", "https://x:token@github.com/acme/infra/", "ssh://git@host:22/acme/infra"]
        {
            assert_eq!(name_in(url).unwrap().as_str(), "acme/infra", "{url}");
        }
        assert_eq!(name_in("https://x:token@host/infra"), None);
    }
}
