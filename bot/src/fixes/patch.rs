//! Edits to files, with what they do and what had to be left.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_edit::Overlay;
use carina_lang::{FILE_BYTES, Files, is_sensitive, secret_literals};
use similar::TextDiff;

use super::first_cause;
use crate::problem::Problem;
use crate::repo::StackPath;

/// The least that `git apply` takes. Each further line is one more that could hold a secret.
const CONTEXT_LINES: usize = 1;

#[derive(Clone, Default)]
pub struct Patch {
    pub files: BTreeMap<PathBuf, FileEdit>,
    pub done: Vec<String>,
    /// What is not edited, each with the reason.
    pub left: Vec<String>,
    /// A stack could not be planned, so there may be more to do.
    pub is_partial: bool,
}

#[derive(Clone)]
pub struct FileEdit {
    /// `None` for a new file.
    pub before: Option<String>,
    pub after: String,
}

/// A file may hold a secret.
impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.files.keys()).finish()
    }
}

impl Patch {
    pub fn note_unplanned(&mut self, stack: &StackPath, problems: &[Problem]) {
        self.left.push(format!("{stack} could not be planned: {}", first_cause(problems)));
        self.is_partial = true;
    }

    /// A file that does not exist is given as empty.
    pub(super) fn edit(&mut self, files: &dyn Files, path: &Path, edit: impl FnOnce(&str) -> String) -> io::Result<()> {
        let (before, now) = match self.files.remove(path) {
            Some(FileEdit { before, after }) => (before, after),
            None => match files.read(path, FILE_BYTES) {
                Err(error) if error.kind() == ErrorKind::NotFound => (None, String::new()),
                read => String::from_utf8(read?).map(|text| (Some(text.clone()), text)).map_err(io::Error::other)?,
            },
        };
        self.files.insert(path.to_owned(), FileEdit { before, after: edit(&now) });
        Ok(())
    }

    pub(super) fn over(&self, saved: Arc<dyn Files>) -> Overlay {
        let unsaved = self.files.iter().map(|(path, edit)| (path.clone(), edit.after.as_str().into()));
        Overlay { saved, unsaved: unsaved.collect() }
    }

    /// As `git apply` takes it.
    pub fn unified_diff(&self) -> String {
        let one = |(path, edit): (&PathBuf, &FileEdit)| {
            let old = edit.before.as_ref().map_or_else(|| "/dev/null".to_owned(), |_| format!("a/{}", path.display()));
            let diff = TextDiff::from_lines(edit.before.as_deref().unwrap_or_default(), &edit.after);
            diff.unified_diff().context_radius(CONTEXT_LINES).header(&old, &format!("b/{}", path.display())).to_string()
        };
        self.files.iter().map(one).collect()
    }

    /// Whether a line of the diff has a secret that is written in the file.
    pub fn shows_secret(&self) -> bool {
        self.files.values().any(|edit| {
            let before = edit.before.as_deref().unwrap_or_default();
            let (diff, lines) = (TextDiff::from_lines(before, &edit.after), secret_lines(before));
            let shown = diff.grouped_ops(CONTEXT_LINES);
            shown.iter().flatten().any(|step| lines.iter().any(|line| step.old_range().contains(line)))
        })
    }
}

/// Those with a literal that becomes a secret, or with a string that is given to something named like one.
fn secret_lines(text: &str) -> Vec<usize> {
    let (literals, mut start) = (secret_literals(text), 0);
    let is_secret = |(_, line): &(usize, &str)| {
        start += line.len();
        let names_one = |(at, _): (usize, &str)| {
            let key = line[..at].split_whitespace().next_back().unwrap_or_default();
            is_sensitive(key.trim_matches(['\'', '"', '{'])) && line[at + 1..].trim_start().starts_with(['\'', '"'])
        };
        literals.iter().any(|one| one.start < start && start - line.len() < one.end)
            || line.match_indices('=').any(names_one)
    };
    text.split_inclusive('\n').enumerate().filter(is_secret).map(|(number, _)| number).collect()
}
