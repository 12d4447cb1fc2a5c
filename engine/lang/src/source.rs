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

    /// The file or directory that a relative `path` written in `from` names, to be read as data. Fails with
    /// [`outside_repository`](crate::outside_repository) if a step or a link leaves the repository that holds `from`.
    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf>;

    /// The names of all that is directly inside a directory that [`Files::find`] has given, in any order. If there are
    /// more than `limit`, any `limit` of them.
    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>>;

    /// What is at a path that [`Files::find`] has given.
    fn kind(&self, path: &Path) -> io::Result<FileKind>;
}

/// As much as git records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Folder,
    File,
    Executable,
}

/// Answers `env()` and `decrypt()`.
pub trait Host: Send + Sync {
    fn env(&self, name: &str) -> Answer;
    fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Answer;
}

#[derive(Clone)]
pub enum Answer {
    Plain(String),
    Secret(String),
    /// This run may not look, so the value is Unknown.
    Withheld,
    /// The cause and the way out, for a diagnostic at the call.
    Refused(String),
}

const STRIDE: usize = 256;

pub struct SourceFile {
    /// As it is shown to the user.
    pub path: PathBuf,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
    /// How many characters come before each [`STRIDE`] bytes, so that a column far along a line is found quickly.
    characters: OnceLock<Vec<usize>>,
    secrets: OnceLock<Vec<Range<usize>>>,
}

impl SourceFile {
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, line_starts: OnceLock::new(), characters: OnceLock::new(), secrets: OnceLock::new() }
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

    fn characters_before(&self, offset: usize) -> usize {
        let count = |bytes: &[u8]| bytes.iter().filter(|byte| !matches!(byte, 0x80..=0xbf)).count();
        let (bytes, offset) = (self.text.as_bytes(), offset.min(self.text.len()));
        let totals = self.characters.get_or_init(|| {
            let mut totals = vec![0];
            bytes.chunks(STRIDE).for_each(|chunk| totals.push(totals[totals.len() - 1] + count(chunk)));
            totals
        });
        totals[offset / STRIDE] + count(&bytes[offset - offset % STRIDE..offset])
    }

    pub(crate) fn is_secret(&self, offset: usize) -> bool {
        let secrets = self.secrets();
        let next = secrets.partition_point(|secret| secret.end <= offset);
        secrets.get(next).is_some_and(|secret| secret.contains(&offset))
    }

    /// The literals that must not be shown, in the order of the text.
    fn secrets(&self) -> &[Range<usize>] {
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
    /// For a file whose text is not to be had.
    pub(crate) fn start_of(path: &Path) -> Span {
        Span { file: Arc::new(SourceFile::new(path.to_owned(), String::new())), range: 0..0 }
    }

    /// It may hold a secret.
    pub fn text(&self) -> &str {
        self.file.text.get(self.range.clone()).unwrap_or_default()
    }

    pub(crate) fn masked_text(&self) -> String {
        let shown = |(offset, character)| if self.file.is_secret(self.range.start + offset) { '*' } else { character };
        self.text().char_indices().map(shown).collect()
    }

    /// Whether `text` holds a literal that becomes a secret somewhere in this file.
    pub(crate) fn may_show_secret(&self, text: &str) -> bool {
        const MAX_COMPARED: usize = 1000;
        let secrets = self.file.secrets();
        secrets.len() > MAX_COMPARED || secrets.iter().any(|secret| text.contains(&self.file.text[secret.clone()]))
    }

    pub(crate) fn contains(&self, other: &Span) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
            && self.range.start <= other.range.start
            && other.range.end <= self.range.end
    }

    pub(crate) fn shares_directory(&self, other: &Span) -> bool {
        Arc::ptr_eq(&self.file, &other.file) || self.file.path.parent() == other.file.path.parent()
    }

    pub(crate) fn is_before(&self, other: &Span) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.range.end <= other.range.start
    }

    /// From the start of this one to the end of `last`, which is in the same file.
    pub(crate) fn through(&self, last: &Span) -> Span {
        Span { file: Arc::clone(&self.file), range: self.range.start..last.range.end }
    }

    pub fn location(&self) -> Location {
        let (number, line) = self.file.line_at(self.range.start);
        let before =
            self.file.characters_before(self.range.start).saturating_sub(self.file.characters_before(line.start));
        Location { path: self.file.path.clone(), line: number as u32 + 1, column: before as u32 + 1 }
    }
}

impl std::fmt::Debug for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{:?}", self.file.path.display(), self.range)
    }
}

/// The start of a [`Span`], without the file's text. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Location {
    pub path: PathBuf,
    pub line: u32,
    pub column: u32,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.path.display(), self.line, self.column)
    }
}
