//! Writing to a repository, which only `/carina fix` and `/carina keep` do.

use async_trait::async_trait;

use super::{ForgeError, PullNumber};
use crate::repo::ObjectId;

/// One commit, as what it changes in its parent.
pub struct NewCommit {
    pub parent: ObjectId,
    /// The parent's. Without it the commit would have nothing but `files`.
    pub parent_tree: ObjectId,
    pub message: String,
    pub files: Vec<NewFile>,
}

pub struct NewFile {
    pub path: String,
    pub text: String,
    pub is_executable: bool,
}

pub struct NewPull<'a> {
    pub branch: &'a str,
    pub base_branch: &'a str,
    pub title: String,
    pub body: String,
}

#[async_trait]
pub trait Writer: Send + Sync {
    /// It is on no branch yet.
    async fn commit(&self, commit: &NewCommit) -> Result<ObjectId, ForgeError>;

    /// Refuses unless `commit` comes after the branch's tip, so that nobody's push is lost.
    async fn advance_branch(&self, branch: &str, commit: &ObjectId) -> Result<(), ForgeError>;

    /// One that is there already stays as it is.
    async fn create_branch(&self, branch: &str, commit: &ObjectId) -> Result<(), ForgeError>;

    /// If the branch has an open one already, it gives that.
    async fn open_pull(&self, pull: &NewPull<'_>) -> Result<PullNumber, ForgeError>;
}
