//! `file` and `template_file`.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::Evaluator;
use super::scope::Scope;
use super::values::not_known;
use crate::data_files::{DataFile, Unread};
use crate::directory::wide_encoding;
use crate::limits::{self, DATA_FILES, SOURCE_BYTES, VALUE_BYTES};
use crate::ops::{Builtin, Operation, mismatch};
use crate::term::{Kind, Source, Term};
use crate::tree::{Template, lower_template};
use crate::{Diagnostic, Part, SourceFile, Span, Step, codes, directory_of};

const RELATIVE: &str = "write a path inside the repository, relative to this file";

pub(super) fn call(
    evaluator: &mut Evaluator,
    builtin: Builtin,
    arguments: Vec<Term>,
    span: &Span,
    scope: &Scope,
) -> Result<Term, Diagnostic> {
    let path = &arguments[0];
    let Some(text) = known_path(evaluator, path, span, scope.is_tentative)? else {
        return evaluator.operate(Operation::Call(builtin), arguments, span);
    };
    let file = read(evaluator, text, &path.span, VALUE_BYTES)?;
    evaluator.shared.budget.spend_bytes(file.bytes.len(), span)?;
    match arguments.get(1) {
        None => Term::string(text_of(&file, &path.span)?, span).within_limits(),
        Some(values) => {
            let template = template(evaluator, &file, &path.span)?;
            fill(evaluator, &template, values, span, scope)
        }
    }
}

/// `None` if it is no text, or none yet. The folder that it will be in then counts as read.
pub(super) fn known_path<'a>(
    evaluator: &mut Evaluator,
    path: &'a Term,
    span: &Span,
    is_tentative: bool,
) -> Result<Option<&'a str>, Diagnostic> {
    if path.is_secret() {
        let error = Diagnostic::error(codes::TYPE, "a path cannot be a secret").at(span);
        return Err(error.help("it is shown in messages; for secret content, write `secret(file(...))`"));
    }
    if path.holds_pending() && !path.is_provisional() && !is_tentative {
        return Err(not_known("a path", path));
    }
    if path.is_open() && !evaluator.is_upstream() {
        let folder = known_start(path).rsplit_once('/').map_or("", |(folder, _)| folder);
        evaluator.shared.sources.data.note_use(directory_of(&path.span.file.path).join(folder));
    }
    Ok(path.text().map(|text| &**text))
}

/// The bytes of the file that `path` names, seen from the file in which it stands at `span`.
pub(super) fn read(evaluator: &mut Evaluator, path: &str, span: &Span, limit: usize) -> Result<DataFile, Diagnostic> {
    note_path(evaluator, path, span)?;
    let read = evaluator.shared.sources.data_file(directory_of(&span.file.path), path, limit);
    read.map_err(|unread| unread_error(unread, path, limit, span))
}

/// Checks how a path is written, and has a change to what it names plan the stack.
pub(super) fn note_path(evaluator: &mut Evaluator, path: &str, span: &Span) -> Result<(), Diagnostic> {
    const LONGEST_PATH: usize = 1024;
    if path.is_empty() || path.len() > LONGEST_PATH || path.contains(char::is_control) || Path::new(path).has_root() {
        return Err(Diagnostic::error(codes::FILE, "this is not a relative path").at(span).help(RELATIVE));
    }
    evaluator.shared.budget.spend_bytes(path.len(), span)?;
    if !evaluator.is_upstream() {
        evaluator.shared.sources.data.note_use(directory_of(&span.file.path).join(path));
    }
    Ok(())
}

pub(super) fn unread_error(unread: Unread, path: &str, limit: usize, span: &Span) -> Diagnostic {
    let error = |code, cause: &str| Diagnostic::error(code, format!("cannot read `{path}`: {cause}")).at(span);
    match unread {
        Unread::Missing => error(codes::FILE, "there is no such file").help(RELATIVE),
        Unread::Other(cause) => error(codes::FILE, &cause).help(RELATIVE),
        Unread::TooLarge => error(codes::LIMIT, "it is too large").help(format!(
            "the limit is {} MiB for one file, and {} MiB for all that a stack reads",
            limit >> 20,
            SOURCE_BYTES >> 20
        )),
        Unread::TooMany => limits::exceeded(format!("this is more than the limit of {DATA_FILES} files"), span),
        Unread::Unforeseen => error(codes::FILE, "its path was not known while loading, and leaves its folder")
            .help("write the folder before the part that comes later, as in \"../policies/${name}.json\""),
    }
}

/// What is written before the first part that is still to come.
fn known_start(path: &Term) -> &str {
    match &path.kind {
        Kind::Pending(pending) => match &pending.source {
            Source::Operation(Operation::Interpolate, pieces) => pieces.first().map_or("", known_start),
            _ => "",
        },
        Kind::Unknown(unknown) => match unknown.parts() {
            [Part::Text(text), ..] => text,
            _ => "",
        },
        _ => path.text().map_or("", |text| text),
    }
}

/// Without a byte order mark, which is no part of the text. The error shows nothing of the file, which may be a key.
fn text_of<'a>(file: &'a DataFile, span: &Span) -> Result<&'a str, Diagnostic> {
    let cause = match (wide_encoding(&file.bytes), str::from_utf8(&file.bytes)) {
        (None, Ok(text)) => return Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
        (Some(encoding), _) => format!("is in {encoding}, not UTF-8"),
        (None, Err(error)) => {
            let line = 1 + file.bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            format!("is not UTF-8, from line {line}: it is in another encoding, or is not text")
        }
    };
    Err(Diagnostic::error(codes::FILE, format!("{} {cause}", file.path.display())).at(span).help("save it as UTF-8"))
}

fn template(evaluator: &mut Evaluator, file: &DataFile, span: &Span) -> Result<Rc<Template>, Diagnostic> {
    if let Some(known) = evaluator.shared.templates.get(&file.path) {
        return Ok(Rc::clone(known));
    }
    evaluator.shared.sources.loader.allowance.charge_source(&file.bytes)?;
    let source = SourceFile::new(file.path.clone(), text_of(file, span)?.to_owned());
    let template = Rc::new(lower_template(&Arc::new(source)));
    evaluator.shared.templates.insert(file.path.clone(), Rc::clone(&template));
    Ok(template)
}

fn fill(
    evaluator: &mut Evaluator,
    template: &Template,
    values: &Term,
    span: &Span,
    caller: &Scope,
) -> Result<Term, Diagnostic> {
    evaluator.spend(template.diagnostics.len(), span)?;
    evaluator.report.extend(template.diagnostics.iter().cloned());
    if values.holds_invalid() {
        return Ok(Term::invalid(span));
    }
    if !values.is_open() && !matches!(values.exposed().kind, Kind::Map(_)) {
        return Err(mismatch("`template_file`", "a map of values", &values.clone().at(span)));
    }
    let pieces = evaluator.values(&template.pieces, &caller.of_template(values.clone()));
    evaluator.operate(Operation::Interpolate, pieces, span)?.secret_if(values.holds_secret()).within_limits()
}

/// What a name means in a template.
pub(super) fn template_value(
    evaluator: &mut Evaluator,
    values: &Term,
    name: &str,
    span: &Span,
) -> Result<Option<Term>, Diagnostic> {
    if name == "null" {
        return Ok(None);
    }
    if !values.is_open() && values.exposed().field(name).is_none() && !values.lacks(name) {
        let error = Diagnostic::error(codes::NO_VALUE, format!("`{name}` is not among the template's values")).at(span);
        let call = values.span.location();
        return Err(error.help(format!("add it at {call}, or write `$${{` to keep `${{` as text")));
    }
    evaluator.step(values, Step::Key(name.to_owned()), span).map(Some)
}
