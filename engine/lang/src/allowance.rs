//! What several evaluations and plans may take together, such as all those of one pull request.
//!
//! The [`limits`](crate::limits) hold for one stack, and a pull request can add any number of stacks. So all that is read,
//! evaluated and planned is also charged here, at about the memory that it takes. Nothing is ever given back, which
//! bounds the time as well.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{fmt, io};

use crate::{Diagnostic, FileKind, Files, Value, codes};

/// One step of evaluation, which may leave a term behind.
pub(crate) const STEP: usize = 128;
/// A resource, a wait, a loop or a module call, apart from its values.
pub(crate) const DECLARATION: usize = 2048;
/// One level of the evaluator's stack.
pub(crate) const LEVEL: usize = 8192;
pub(crate) const DIAGNOSTIC: usize = 2048;
/// Following a path.
const LOOK_UP: usize = 512;
/// Whether the work is still wanted is asked once in so many bytes.
const ASKED_EVERY: usize = 1 << 16;

/// Clones share one account. The default has no limit, and is never stopped.
#[derive(Clone, Default)]
pub struct Allowance(Option<Arc<Account>>);

struct Account {
    limit: usize,
    used: AtomicUsize,
    is_unwanted: Box<dyn Fn() -> bool + Send + Sync>,
    is_stopped: AtomicBool,
}

/// Why work was cut short. Whatever it has made is incomplete, and must not be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutShort {
    TooLarge { limit: usize },
    Stopped,
}

impl Allowance {
    /// The work also ends soon after `is_unwanted` says so.
    pub fn new(limit: usize, is_unwanted: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let (used, is_stopped) = Default::default();
        Self(Some(Arc::new(Account { limit, used, is_unwanted: Box::new(is_unwanted), is_stopped })))
    }

    pub fn used(&self) -> usize {
        self.0.as_ref().map_or(0, |account| account.used.load(Relaxed))
    }

    pub fn left(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, |account| account.limit.saturating_sub(self.used()))
    }

    /// Once this has failed, it always does. So a caller that cannot report the failure may leave that to a later one.
    pub fn charge(&self, bytes: usize) -> Result<(), CutShort> {
        let Some(account) = &self.0 else { return Ok(()) };
        let before = account.used.update(Relaxed, Relaxed, |used| used.saturating_add(bytes));
        let used = before.saturating_add(bytes);
        if before / ASKED_EVERY != used / ASKED_EVERY { self.check() } else { account.standing(used) }
    }

    pub fn check(&self) -> Result<(), CutShort> {
        let Some(account) = &self.0 else { return Ok(()) };
        account.is_stopped.fetch_or((account.is_unwanted)(), Relaxed);
        account.standing(self.used())
    }

    /// For a value that is kept so many times.
    pub fn charge_value(&self, value: &Value, copies: usize) -> Result<(), CutShort> {
        if self.0.is_some() { self.charge(copies * bytes_of(value)) } else { Ok(()) }
    }

    /// For a text that is about to be parsed.
    pub(crate) fn charge_source(&self, text: &[u8]) -> Result<(), CutShort> {
        const BYTE: usize = 4;
        const TOKEN: usize = 96;
        let is_in_word = |byte: u8| byte.is_ascii_alphabetic() || byte == b'_';
        let goes_on = |pair: &&[u8]| pair[0] == b' ' && pair[1] == b' ' || is_in_word(pair[0]) && is_in_word(pair[1]);
        let tokens = || text.windows(2).filter(|pair| !goes_on(pair)).count();
        if self.0.is_some() { self.charge(BYTE * text.len() + TOKEN * tokens()) } else { Ok(()) }
    }
}

impl Account {
    fn standing(&self, used: usize) -> Result<(), CutShort> {
        match (self.is_stopped.load(Relaxed), used > self.limit) {
            (true, _) => Err(CutShort::Stopped),
            (false, true) => Err(CutShort::TooLarge { limit: self.limit }),
            (false, false) => Ok(()),
        }
    }
}

fn bytes_of(value: &Value) -> usize {
    /// A map takes room for eleven entries at a time.
    const MAP: usize = 640;
    const ENTRY: usize = 64;
    const UNKNOWN: usize = 256;
    size_of::<Value>()
        + match value {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => 0,
            Value::String(text) => text.len(),
            Value::List(items) => items.iter().map(bytes_of).sum(),
            Value::Map(fields) => {
                MAP + fields.iter().map(|(key, field)| ENTRY + key.len() + bytes_of(field)).sum::<usize>()
            }
            Value::Secret(secret) => ENTRY + bytes_of(secret.expose()),
            Value::Unknown(unknown) => UNKNOWN + unknown.bytes(),
        }
}

impl fmt::Display for CutShort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { limit } => {
                write!(f, "the stacks of this change together take more than the limit of {} MiB to plan", limit >> 20)
            }
            Self::Stopped => f.write_str("the plan is no longer wanted"),
        }
    }
}

impl std::error::Error for CutShort {}

impl From<CutShort> for Diagnostic {
    fn from(cause: CutShort) -> Self {
        Diagnostic::error(codes::LIMIT, cause.to_string())
    }
}

/// What a file is read for.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    Source,
    Data,
    /// Only its digest is kept.
    Upload,
}

/// Files whose every use is charged.
pub(crate) struct ChargedFiles<'a> {
    pub files: &'a dyn Files,
    pub allowance: &'a Allowance,
    pub reading: Reading,
}

impl ChargedFiles<'_> {
    fn look_up(&self, path: &Path) -> io::Result<()> {
        self.allowance.charge(LOOK_UP + 4 * path.as_os_str().len()).map_err(io::Error::other)
    }
}

impl Files for ChargedFiles<'_> {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        self.look_up(path)?;
        let left = self.allowance.left();
        let read = self.files.read(path, limit.min(left));
        let charged = match (&read, self.reading) {
            (Ok(bytes), Reading::Source) => self.allowance.charge_source(bytes),
            (Ok(bytes), Reading::Data) => self.allowance.charge(bytes.len()),
            (Ok(bytes), Reading::Upload) => self.allowance.charge(bytes.len() / 4),
            (Err(error), _) if error.kind() == io::ErrorKind::FileTooLarge && left < limit => {
                self.allowance.charge(limit)
            }
            (Err(_), _) => Ok(()),
        };
        charged.map_err(io::Error::other).and(read)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.look_up(dir)?;
        let names = self.files.list(dir)?;
        self.allowance.charge(names.iter().map(|name| STEP + name.len()).sum()).map_err(io::Error::other)?;
        Ok(names)
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        self.look_up(from)?;
        self.files.locate(from, source)
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        self.look_up(from)?;
        self.files.find(from, path)
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        self.look_up(dir)?;
        self.files.entries(dir, limit)
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        self.files.kind(path)
    }
}
