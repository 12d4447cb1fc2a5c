//! Gathers diagnostics, so that one run tells each mistake once.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use crate::directory::Directory;
use crate::limits::ERRORS;
use crate::sources::Sources;
use crate::{Diagnostic, Severity, SourceFile, Span, codes};

/// A mistake in a loop or a module is met once for each instance.
const MAX_MET: usize = 20 * ERRORS;
const MAX_WARNINGS: usize = 100 * ERRORS;
const MAX_SUGGESTIONS: usize = 50;

type Place = (*const SourceFile, Range<usize>);

#[derive(Default)]
pub(crate) struct Report {
    diagnostics: Vec<Diagnostic>,
    seen: HashSet<(Option<Place>, String)>,
    errors: usize,
    errors_met: usize,
    /// A limit has been reached, and nothing more is evaluated.
    is_closed: bool,
}

impl Report {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        let is_error = diagnostic.severity == Severity::Error;
        if self.is_closed || (!is_error && self.diagnostics.len() >= MAX_WARNINGS) {
            return;
        }
        self.errors_met += usize::from(is_error);
        self.is_closed = diagnostic.code == codes::LIMIT;
        let place = diagnostic.span.as_ref().map(|span| (Arc::as_ptr(&span.file), span.range.clone()));
        if self.seen.insert((place, diagnostic.message.clone())) {
            self.errors += usize::from(is_error);
            self.diagnostics.push(diagnostic);
        }
        if self.errors >= ERRORS || self.errors_met >= MAX_MET {
            let error = Diagnostic::error(codes::LIMIT, "checking stopped at the limit on errors");
            self.diagnostics.push(error.help("mend these, and run it again"));
            self.is_closed = true;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn take(&mut self) -> Vec<Diagnostic> {
        std::mem::take(self).diagnostics
    }

    /// In the order of the files, and without what is likely an echo of a syntax error.
    pub fn finish(&mut self, sources: &Sources) -> Vec<Diagnostic> {
        let mut homes = HashMap::new();
        for directory in sources.directories() {
            homes.extend(directory.files.iter().map(|file| (Arc::as_ptr(file), directory)));
        }
        let home = |diagnostic: &Diagnostic| {
            let span = diagnostic.span.as_ref()?;
            Some((span.clone(), *homes.get(&Arc::as_ptr(&span.file))?))
        };
        let mut diagnostics = self.take();
        let is_cause = |diagnostic: &Diagnostic| [codes::SYNTAX, codes::FILE, codes::LIMIT].contains(&diagnostic.code);
        if diagnostics.iter().any(is_cause) {
            diagnostics.retain(|found| {
                is_cause(found) || !home(found).is_some_and(|(span, home)| is_echo(found, &span, home))
            });
        }
        diagnostics.sort_by_cached_key(|diagnostic| {
            let place = diagnostic.span.as_ref().map(|span| (span.file.path.clone(), span.range.start));
            (place.is_none(), place)
        });
        let undefined = diagnostics.iter_mut().filter(|found| found.code == codes::UNDEFINED && found.fix.is_none());
        for diagnostic in undefined.take(MAX_SUGGESTIONS) {
            if let Some((span, home)) = home(diagnostic).filter(|(span, home)| !home.bound.contains(span.text())) {
                let mut names: Vec<&str> = home.bound.iter().map(|name| &**name).collect();
                names.sort_unstable();
                *diagnostic = diagnostic.clone().suggesting(span.text(), &span, names);
            }
        }
        diagnostics
    }
}

impl Extend<Diagnostic> for Report {
    fn extend<T: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: T) {
        diagnostics.into_iter().for_each(|diagnostic| self.add(diagnostic));
    }
}

/// A name that seems to be missing or unused may be in the part that could not be read.
fn is_echo(diagnostic: &Diagnostic, span: &Span, home: &Directory) -> bool {
    let is_damaged = home.is_incomplete || !home.broken.is_empty();
    (is_damaged && [codes::UNDEFINED, codes::UNUSED, codes::PROVIDER].contains(&diagnostic.code))
        || home.is_broken_at(span)
}
