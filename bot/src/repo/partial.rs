//! A cache that is given only commits at first, and fetches trees and files as they are needed.
//!
//! Git is told that it may fetch by itself only for a merge. Every other command sees an ordinary repository, so asking
//! whether a commit is here fetches nothing, and a missing object is an error.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use parking_lot::Mutex;

use super::command::{checked, git};
use super::{GitError, ObjectId, Remote};

/// The name by which git knows the remote, for the length of one command.
pub(super) const NAME: &str = "origin";
/// Of one request.
const MOST_OBJECTS: usize = 20_000;

/// What to leave out, of all that the objects which are asked for lead to.
#[derive(Clone, Copy)]
pub(super) enum Filter {
    NoFiles,
    NoTrees,
}

impl Filter {
    pub fn option(self) -> &'static str {
        match self {
            Self::NoFiles => "--filter=blob:none",
            Self::NoTrees => "--filter=tree:0",
        }
    }
}

pub(super) struct Source {
    git_dir: PathBuf,
    /// That of the latest fetch of commits.
    remote: Mutex<Option<Remote>>,
    /// Two stacks that want the same files would otherwise both fetch them.
    fetching: Mutex<()>,
}

impl Source {
    pub fn new(git_dir: &Path) -> Self {
        Self { git_dir: git_dir.to_owned(), remote: Mutex::default(), fetching: Mutex::default() }
    }

    pub fn set_remote(&self, remote: &Remote) {
        *self.remote.lock() = Some(remote.clone());
    }

    /// A git that knows where to get what is missing. Given a filter here, it writes none of this to its settings.
    pub fn git(&self) -> Command {
        let mut command = git(&self.git_dir);
        if let Some(remote) = &*self.remote.lock() {
            remote.connect(&mut command);
            for setting in
                [format!("url={}", remote.url), "promisor=true".into(), "partialCloneFilter=blob:none".into()]
            {
                command.arg("-c").arg(format!("remote.{NAME}.{setting}"));
            }
        }
        command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
        command
    }

    /// Fetches those of `objects` that are not here. One that a merge has made is nowhere else.
    pub fn fetch(&self, filter: Filter, objects: &[ObjectId]) -> Result<(), GitError> {
        let _fetching = self.fetching.lock();
        let args = ["cat-file", "--batch-check"];
        let listing = checked(&args, feed(git(&self.git_dir).args(args), objects.iter().map(ObjectId::as_str))?)?;
        let listing = String::from_utf8_lossy(&listing);
        let mut missing = Vec::from_iter(listing.lines().filter_map(|line| line.strip_suffix(" missing")));
        missing.sort_unstable();
        missing.dedup();
        for some in missing.chunks(MOST_OBJECTS) {
            let mut command = self.git();
            command.args(["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags"]);
            command.args(["--no-write-fetch-head", "--no-recurse-submodules", filter.option(), "--stdin", NAME]);
            let fetched = checked(&["fetch"], feed(&mut command, some.iter().copied())?);
            fetched.map_err(|error| GitError::NotFetched(error.to_string()))?;
        }
        Ok(())
    }
}

fn feed<'a>(command: &mut Command, lines: impl Iterator<Item = &'a str>) -> Result<Output, GitError> {
    let input: String = lines.flat_map(|line| [line, "\n"]).collect();
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(GitError::CannotRun)?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        // If git stops reading, its own error says why.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        child.wait_with_output().map_err(GitError::CannotRun)
    })
}
