//! One git process: how it is started, and what its ending means.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use carina_lang::CutShort;
use tokio::process::Command;

use super::ObjectId;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git; install git 2.38 or later")]
    CannotRun(#[source] std::io::Error),
    #[error("cannot create {}", .0.display())]
    CannotCreate(PathBuf, #[source] std::io::Error),
    #[error("git {command} failed: {message}")]
    Failed { command: String, message: String },
    #[error("{0:?} is not the name of a git object")]
    NotAnId(String),
    #[error("the git object {0} is damaged or missing in the bot's cache; the next attempt fetches it afresh")]
    Damaged(ObjectId),
    #[error("the git object {0} is not a well-formed directory")]
    NotATree(ObjectId),
    #[error("the repository's directories are nested deeper than the limit of {0}")]
    TooDeep(usize),
    #[error("cannot fetch files that are needed: {0}")]
    NotFetched(String),
    #[error(transparent)]
    CutShort(#[from] CutShort),
    #[error("cannot fetch {repository}, which a stack needs: {cause}")]
    OtherRepository { repository: String, cause: String },
    #[error("cannot repair the git cache {}; delete it", .0.display())]
    CannotRepair(PathBuf, #[source] std::io::Error),
}

impl GitError {
    /// Whether a fetch has failed because the remote has no such branch, as an empty repository has none.
    pub fn is_for_lack_of(&self, branch: &str) -> bool {
        let lack = format!("couldn't find remote ref refs/heads/{branch}");
        matches!(self, Self::Failed { message, .. } if message.trim_end().ends_with(&lack))
    }
}

pub(super) fn git(git_dir: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("git");
    command.envs(crate::authorities::git_variables());
    command.arg("--git-dir").arg(git_dir).args(["--no-replace-objects", "-c", "core.hooksPath=/dev/null"]);
    // Its errors are told from its warnings by their first word, which it would translate.
    command.env("LC_ALL", "C");
    for inherited in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        command.env_remove(inherited);
    }
    command
}

pub(super) async fn finish(command: &mut Command) -> Result<Output, GitError> {
    command.stdin(Stdio::null()).output().await.map_err(GitError::CannotRun)
}

/// git also exits with 1 when it cannot read a commit on the way, and then says `error:`. A warning is harmless.
pub(super) fn is_plain_no(output: &Output) -> bool {
    let is_error = |line: &str| line.starts_with("error:") || line.starts_with("fatal:");
    output.status.code() == Some(1) && !String::from_utf8_lossy(&output.stderr).lines().any(is_error)
}

pub(super) fn checked(args: &[&str], output: Output) -> Result<Vec<u8>, GitError> {
    if output.status.success() { Ok(output.stdout) } else { Err(failure(args, &output)) }
}

pub(super) fn failure(args: &[&str], output: &Output) -> GitError {
    let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    GitError::Failed { command: args[0].to_owned(), message }
}

pub(super) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned()
}
