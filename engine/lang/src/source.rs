//! Where files and the environment come from.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A tree of files: the disk, or one commit of a repository.
pub trait Files: Send + Sync {
    /// The names of the files directly inside `dir`, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;

    /// Fails with [`io::ErrorKind::FileTooLarge`], without loading it, on a file above `limit` bytes.
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>>;

    /// The directory that a `source` written in `from` names. One directory always gives one path.
    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf>;
}

/// Answers `env()` and `decrypt()`.
pub trait Host: Send + Sync {
    fn env(&self, name: &str) -> Answer;
    fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Answer;
}

pub enum Answer {
    Plain(String),
    Secret(String),
    /// This run may not look, so the value is Unknown.
    Withheld,
    /// The cause and the way out, for a diagnostic at the call.
    Refused(String),
}

pub struct SourceFile {
    /// As it is shown to the user.
    pub path: PathBuf,
    pub text: String,
}

/// A range of bytes in a file.
#[derive(Clone)]
pub struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn location(&self) -> Location {
        todo!()
    }
}

impl std::fmt::Debug for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{:?}", self.file.path.display(), self.range)
    }
}

/// The start of a [`Span`], without the file's text. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Location {
    pub path: PathBuf,
    pub line: u32,
    pub column: u32,
}
