//! `carina-modules.lock`: the commit that each tag of another repository stands for.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use crate::directory::unreadable_file;
use crate::{Code, CommitId, Diagnostic, Files, Release, Span, codes, read_file};

pub const LOCK_FILE: &str = "carina-modules.lock";
/// That of a lock file which a later release wrote, and which must not be written over.
pub const LATER_LOCK: Code = Code("later-lock");
pub(crate) const MEND: &str = "run `carina-bot modules update`, and commit carina-modules.lock";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModuleLock(pub BTreeMap<Release, CommitId>);

#[derive(Deserialize)]
struct Header {
    version: Spanned<u32>,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    module: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    repository: Spanned<String>,
    #[serde(rename = "ref")]
    reference: Spanned<String>,
    commit: Spanned<String>,
}

impl ModuleLock {
    /// The nearest one in `dir` or above it, inside the repository.
    pub fn find(files: &dyn Files, dir: &Path) -> Result<Option<PathBuf>, Diagnostic> {
        let mut dir = dir.to_owned();
        loop {
            match files.find(&dir, LOCK_FILE) {
                Ok(path) => return Ok(Some(path)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(unreadable_file(&dir.join(LOCK_FILE), &error)),
            }
            match files.find(&dir, "..") {
                Ok(parent) if parent != dir => dir = parent,
                _ => return Ok(None),
            }
        }
    }

    pub fn read(files: &dyn Files, path: PathBuf) -> Result<Self, Diagnostic> {
        let file = Arc::new(read_file(files, path)?);
        let at = |range| Span { file: Arc::clone(&file), range };
        let damaged = |(cause, range): (&str, Range<usize>)| {
            Diagnostic::error(codes::MODULE, format!("the lock file is damaged: {cause}")).at(&at(range)).help(MEND)
        };
        let unparsed = |error: toml::de::Error| damaged((error.message(), error.span().unwrap_or_default()));
        let Header { version } = toml::from_str(&file.text).map_err(unparsed)?;
        if *version.get_ref() > VERSION {
            let error = Diagnostic::error(LATER_LOCK, format!("the lock file is of version {version}"));
            return Err(error.at(&at(version.span())).help("use a later carina-bot"));
        }
        let mut pins = BTreeMap::new();
        for entry in toml::from_str::<Stored>(&file.text).map_err(unparsed)?.module {
            let repository = parsed(&entry.repository).map_err(damaged)?;
            let release = Release { repository, reference: parsed(&entry.reference).map_err(damaged)? };
            let commit: CommitId = parsed(&entry.commit).map_err(damaged)?;
            if *pins.entry(release).or_insert_with(|| commit.clone()) != commit {
                return Err(damaged(("it gives this ref two commits", entry.reference.span())));
            }
        }
        Ok(Self(pins))
    }
}

fn parsed<T: FromStr<Err = &'static str>>(text: &Spanned<String>) -> Result<T, (&'static str, Range<usize>)> {
    text.get_ref().parse().map_err(|cause| (cause, text.span()))
}

/// No name holds a character that TOML would have to escape.
impl fmt::Display for ModuleLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by `carina-bot modules update`. Commit it.\nversion = {VERSION}")?;
        for (Release { repository, reference }, commit) in &self.0 {
            writeln!(f, "\n[[module]]\nrepository = \"{repository}\"\nref = \"{reference}\"\ncommit = \"{commit}\"")?;
        }
        Ok(())
    }
}
