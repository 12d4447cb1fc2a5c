//! One description of a mistake, for the terminal, the pull request and the editor.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use carina_syntax::SyntaxError;

use crate::{SourceFile, Span, Suggestion, codes};

/// How much of a line is shown on each side of the start of a mistake.
const CONTEXT_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// Names a kind of mistake, such as `unknown-attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub &'static str);

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub span: Option<Span>,
    /// The way out.
    pub help: Option<String>,
    pub fix: Option<Box<Fix>>,
    /// The block that `help` advises.
    pub suggestion: Option<Box<Suggestion>>,
}

/// An edit that mends the mistake.
#[derive(Clone, Debug)]
pub struct Fix {
    pub span: Span,
    pub replacement: String,
}

impl Diagnostic {
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            code,
            message: message.into(),
            span: None,
            help: None,
            fix: None,
            suggestion: None,
        }
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    pub fn syntax(error: &SyntaxError, file: &Arc<SourceFile>) -> Self {
        let span = Some(Span { file: Arc::clone(file), range: error.range.into() });
        Self { span, help: error.help.map(str::to_owned), ..Self::error(codes::SYNTAX, &error.message) }
    }

    #[must_use]
    pub fn at(mut self, span: &Span) -> Self {
        self.span = Some(span.clone());
        self
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    #[must_use]
    pub fn fix(mut self, span: &Span, replacement: impl Into<String>) -> Self {
        self.fix = Some(Box::new(Fix { span: span.clone(), replacement: replacement.into() }));
        self
    }

    #[must_use]
    pub fn suggest(mut self, suggestion: Suggestion) -> Self {
        self.suggestion = Some(Box::new(suggestion));
        self
    }

    pub(crate) fn older_spelling(what: &str, span: &Span, modern: &str) -> Self {
        let warning = Self::warning(codes::OLDER_SPELLING, format!("{what} is an older spelling")).at(span);
        warning.help(format!("write `{modern}`")).fix(span, modern)
    }

    /// Offers the candidate that `written` is likely a typo of, with a fix if `span` ends in `written`.
    pub(crate) fn suggesting<'a>(
        self,
        written: &str,
        span: &Span,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let Some(meant) = closest(written, candidates) else { return self };
        let offered = self.help(format!("did you mean `{meant}`?"));
        if !span.text().ends_with(written) || !crate::is_plain_key(&meant.replace('.', "_")) {
            return offered;
        }
        let range = span.range.end - written.len()..span.range.end;
        offered.fix(&Span { range, ..span.clone() }, meant)
    }

    /// Gives the choices as the way out, if they are few enough to read.
    pub(crate) fn listing(self, names: &[impl AsRef<str>]) -> Self {
        const MAX_LISTED: usize = 24;
        let listed: Vec<&str> = names.iter().take(MAX_LISTED).map(AsRef::as_ref).collect();
        match names.len() - listed.len() {
            _ if names.is_empty() => self,
            0 => self.help(format!("the choices are `{}`", listed.join("`, `"))),
            more => self.help(format!("the choices are `{}` and {more} more", listed.join("`, `"))),
        }
    }

    /// The message with `file:line:column` and the source line, in which secrets are masked.
    pub fn render(&self, colour: Colour) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(inert(&self.message)).id(self.code.0));
        if let Some(span) = &self.span {
            let location = span.location();
            let path = inert(&location.path.display().to_string());
            group = match excerpt(span) {
                Some((line, marked)) => {
                    let snippet = Snippet::source(line).line_start(location.line as usize).path(path);
                    group.element(snippet.annotation(AnnotationKind::Primary.span(marked)))
                }
                None => {
                    group.element(Origin::path(path).line(location.line as usize).char_column(location.column as usize))
                }
            };
        }
        let renderer = match colour {
            Colour::Plain => Renderer::plain(),
            Colour::Ansi => Renderer::styled(),
        };
        match &self.help {
            None => renderer.render(&[group]),
            // The renderer would draw a margin beside no source.
            Some(help) if self.span.is_none() => format!("{}\n  = help: {}", renderer.render(&[group]), inert(help)),
            Some(help) => renderer.render(&[group.element(Level::HELP.message(inert(help)))]),
        }
    }
}

/// On one line, for where it becomes part of another message.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = self.span.as_ref().map(|span| format!("{}: ", span.location())).unwrap_or_default();
        let help = self.help.as_ref().map(|help| format!(" (help: {help})")).unwrap_or_default();
        f.write_str(&inert(&format!("{place}{}{help}", self.message)))
    }
}

/// Comparing takes time by the product of two lengths, so it stops after a fixed amount of work.
pub(crate) fn closest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_WORK: usize = 200_000;
    const MAX_EDITS: usize = 6;
    let mut work = 0_usize;
    let affordable = candidates.into_iter().take_while(|name| {
        let is_near = name.len().abs_diff(written.len()) <= MAX_EDITS;
        work = work.saturating_add(if is_near { name.len().saturating_mul(written.len()) } else { 1 });
        work <= MAX_WORK
    });
    carina_schema::nearest(written, affordable.filter(|name| *name != written))
}

/// The first line of a span with its secrets masked, and the span's part of it. Each masked character
/// becomes one `*`, so that columns stay true. A mistake far along a line gets no excerpt.
fn excerpt(span: &Span) -> Option<(String, Range<usize>)> {
    let (_, line) = span.file.line_at(span.range.start);
    if span.range.start > line.start + CONTEXT_BYTES {
        return None;
    }
    let (mut shown, mut marked) = (String::new(), 0..0);
    for (offset, character) in span.file.text[line.clone()].char_indices() {
        let offset = line.start + offset;
        if offset > span.range.start + CONTEXT_BYTES {
            break;
        }
        shown.push(if span.file.is_secret(offset) { '*' } else { visible(character) });
        if offset < span.range.start {
            marked.start = shown.len();
        }
        if offset < span.range.end {
            marked.end = shown.len();
        }
    }
    Some((shown, marked))
}

/// Text from a file must not be able to move the cursor.
fn inert(text: &str) -> String {
    text.chars().map(visible).collect()
}

fn visible(character: char) -> char {
    if character.is_control() && character != '\t' { char::REPLACEMENT_CHARACTER } else { character }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Plain,
    Ansi,
}

/// At least one error, with any warnings.
#[derive(Clone, Debug)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    /// For where a secret may have decided which expressions fail. All the errors together could spell it out.
    #[must_use]
    pub fn first_error(self) -> Diagnostics {
        Diagnostics(self.0.into_iter().filter(|found| found.severity == Severity::Error).take(1).collect())
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl std::fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|diagnostic| writeln!(f, "{}", diagnostic.render(Colour::Plain)))
    }
}

impl std::error::Error for Diagnostics {}
