//! The limits that keep any input from exhausting time or memory. Each is far above real use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::term::Term;
use crate::{Allowance, Diagnostic, Span, allowance, codes};

pub const FILE_BYTES: usize = 8 << 20;
/// All files of a configuration together, with its modules, its upstreams and what it reads as data.
pub const SOURCE_BYTES: usize = 32 << 20;
/// Different paths that are read as data.
pub const DATA_FILES: usize = 10_000;
/// The files of one object, before compression. It is as much as Lambda unpacks.
pub const UPLOAD_BYTES: usize = 250 << 20;
/// The files and folders of one archive.
pub const ARCHIVE_ENTRIES: usize = 10_000;
/// The same two for all objects of a configuration together.
pub const UPLOADS_BYTES: usize = 512 << 20;
pub const UPLOADS_ENTRIES: usize = 50_000;
/// Of modules inside modules, and of upstreams of upstreams.
pub const DIRECTORY_DEPTH: usize = 32;
/// Resources, waits, loops and module instances, after expansion.
pub const DECLARATIONS: usize = 100_000;
/// One value, in which each element counts for [`ELEMENT_BYTES`] beside its text.
pub const VALUE_BYTES: usize = 4 << 20;
pub const ELEMENT_BYTES: usize = 32;
pub const VALUE_DEPTH: usize = carina_schema::Data::MAX_DEPTH;
/// A key that becomes part of a name in state.
pub const KEY_BYTES: usize = 1024;
/// Expressions that wait for one another, as in a chain of `let`s that each use the next.
pub const EVALUATION_DEPTH: usize = 40_000;
/// A step is one expression evaluated, or [`ELEMENT_BYTES`] of a value built or checked.
pub const STEPS: usize = 10_000_000;
/// Different ciphertexts, each of which is a request to KMS.
pub const DECRYPTIONS: usize = 1000;
pub const ERRORS: usize = 1000;

/// Loops and `if`s that hold one another's declarations, also by name.
pub const DECLARATION_DEPTH: usize = 512;

/// Runs `work` with enough stack for one level of evaluation, which may parse a module. Stack is added in pieces as
/// it is needed: all that [`EVALUATION_DEPTH`] can take would be hundreds of MiB of address space for each thread.
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    const ENOUGH: usize = 3 << 20;
    const PIECE: usize = 12 << 20;
    stacker::maybe_grow(ENOUGH, PIECE, work)
}

/// Counts steps.
pub(crate) struct Budget {
    spent: usize,
    allowance: Allowance,
    is_cut_short: bool,
}

impl Budget {
    pub fn new(allowance: &Allowance) -> Self {
        Self { spent: 0, allowance: allowance.clone(), is_cut_short: false }
    }

    pub fn spend(&mut self, steps: usize, span: &Span) -> Result<(), Diagnostic> {
        self.charge(steps);
        if self.is_exhausted() {
            self.allowance.check()?;
            let error = exceeded(format!("evaluation takes more than the limit of {STEPS} steps"), span);
            return Err(error.help("look for loops or calls that multiply, or split the configuration into stacks"));
        }
        Ok(())
    }

    /// For where no error can be returned. The next [`Budget::spend`] reports exhaustion.
    pub fn charge(&mut self, steps: usize) {
        self.spent = self.spent.saturating_add(steps);
        self.is_cut_short = self.allowance.charge(steps.saturating_mul(allowance::STEP)).is_err();
    }

    pub fn spend_bytes(&mut self, bytes: usize, span: &Span) -> Result<(), Diagnostic> {
        self.spend(bytes / ELEMENT_BYTES, span)
    }

    pub fn is_exhausted(&self) -> bool {
        self.spent > STEPS || self.is_cut_short
    }
}

/// Holds the resolving of all of a configuration's expressions to one budget. The planner resolves each
/// many times and keeps one result, so each counts with its dearest time.
pub(crate) struct Meter {
    own: AtomicUsize,
    all: Arc<AtomicUsize>,
    allowance: Allowance,
}

impl Meter {
    pub fn new(allowance: &Allowance) -> Meter {
        Meter { own: AtomicUsize::new(0), all: Arc::default(), allowance: allowance.clone() }
    }

    pub fn sibling(&self) -> Meter {
        Meter { own: AtomicUsize::new(0), all: Arc::clone(&self.all), allowance: self.allowance.clone() }
    }

    /// For work that is not held to the budget of all.
    pub fn budget_apart(&self) -> Budget {
        Budget::new(&self.allowance)
    }

    pub fn measure<T>(&self, work: impl FnOnce(&mut Budget) -> T) -> T {
        let by_others = self.all.load(Ordering::Relaxed).saturating_sub(self.own.load(Ordering::Relaxed));
        let mut budget = Budget { spent: by_others, ..self.budget_apart() };
        let result = work(&mut budget);
        let spent = budget.spent - by_others;
        let before = self.own.fetch_max(spent, Ordering::Relaxed);
        self.all.fetch_add(spent.saturating_sub(before), Ordering::Relaxed);
        result
    }
}

pub(crate) fn exceeded(message: String, span: &Span) -> Diagnostic {
    Diagnostic::error(codes::LIMIT, message).at(span)
}

pub(crate) fn check_size(bytes: usize, span: &Span) -> Result<(), Diagnostic> {
    if bytes > VALUE_BYTES {
        let error = exceeded(format!("this value is larger than the limit of {} MiB", VALUE_BYTES >> 20), span);
        return Err(error.help("look for a value that is repeated inside itself"));
    }
    Ok(())
}

pub(crate) fn check_depth(depth: usize, span: &Span) -> Result<(), Diagnostic> {
    if depth > VALUE_DEPTH {
        let message = format!("this value is nested deeper than the limit of {VALUE_DEPTH} levels");
        return Err(exceeded(message, span).help("make it flatter"));
    }
    Ok(())
}

pub(crate) fn check_nesting(declared: Term) -> Result<Term, Diagnostic> {
    if usize::from(declared.nesting()) > DECLARATION_DEPTH {
        let message = format!("loops and `if`s hold one another deeper than the limit of {DECLARATION_DEPTH} levels");
        return Err(exceeded(message, &declared.span).help("name an attribute of the other, and not the whole of it"));
    }
    Ok(declared)
}

/// Of a list or map that is being built, so that it is refused as soon as it is too large.
#[derive(Default)]
pub(crate) struct Size(usize);

impl Size {
    pub fn add(&mut self, part: Term) -> Result<Term, Diagnostic> {
        self.0 += part.bytes();
        check_size(self.0, &part.span).map(|()| part)
    }
}
