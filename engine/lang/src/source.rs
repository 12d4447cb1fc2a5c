//! Where files and the environment come from.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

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
    line_starts: OnceLock<Vec<usize>>,
    secrets: OnceLock<Vec<Range<usize>>>,
}

impl SourceFile {
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, line_starts: OnceLock::new(), secrets: OnceLock::new() }
    }

    /// The number, from 0, of the line that holds a byte, and that line's bytes without its line break.
    pub fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts.get_or_init(|| {
            let first = if self.text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
            std::iter::once(first).chain(self.text.match_indices('\n').map(|(end, _)| end + 1)).collect()
        });
        let number = starts.partition_point(|start| *start <= offset).saturating_sub(1);
        let line = &self.text[starts[number]..starts.get(number + 1).copied().unwrap_or(self.text.len())];
        (number, starts[number]..starts[number] + line.trim_end_matches(['\r', '\n']).len())
    }

    /// The literals that must not be shown, in the order of the text.
    pub(crate) fn secrets(&self) -> &[Range<usize>] {
        self.secrets.get_or_init(|| crate::masking::secret_literals(&self.text))
    }
}

/// A range of bytes in a file.
#[derive(Clone)]
pub struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn location(&self) -> Location {
        let (number, line) = self.file.line_at(self.range.start);
        let before = self.file.text.get(line.start..self.range.start).unwrap_or_default();
        Location { path: self.file.path.clone(), line: number as u32 + 1, column: before.chars().count() as u32 + 1 }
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
