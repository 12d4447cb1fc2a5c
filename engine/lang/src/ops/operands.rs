//! Reads operands of a wanted type. `None` stands for one that has not come yet.

use std::sync::Arc;

use crate::eval::Handle;
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;
use crate::{Diagnostic, codes};

/// `subject` is what takes the value, such as "`upper`".
pub(crate) fn mismatch(subject: &str, wanted: &str, found: &Term) -> Diagnostic {
    let error = |code, message: String| Diagnostic::error(code, message).at(&found.span);
    let general = || error(codes::TYPE, format!("{subject} takes {wanted}, not {}", found.description()));
    match &found.kind {
        Kind::Word(word) if !word.contains('.') => {
            let help = match &**word {
                "null" => "there is no null: leave the attribute out, or write `if CONDITION { VALUE }`",
                _ => "define it with `let`, or put it in quotes if it is text",
            };
            error(codes::UNDEFINED, format!("`{word}` is not defined, and {subject} takes {wanted}")).help(help)
        }
        Kind::Word(_) => general().help("an enum's word is no text: write the value in quotes"),
        Kind::Absent => general().help("give a fallback with `??`, or test for it with `!= null`"),
        Kind::Handle(name, Handle::Loop(_) | Handle::Deferred(..)) => {
            general().help(format!("take an attribute of each instance: `for x in {name} {{ x.ATTRIBUTE }}`"))
        }
        Kind::Handle(name, Handle::Module(_)) => {
            general().help(format!("call it first: `let instance = {name} {{ ... }}`"))
        }
        Kind::Handle(name, Handle::Provider(_)) => {
            general().help(format!("a resource chooses it with `directives {{ provider = {name} }}`"))
        }
        Kind::Handle(_, Handle::Nothing) => general().help("its condition is false: put this under the same `if`"),
        Kind::Handle(name, _) => general().help(format!("name one of its attributes: `{name}.ATTRIBUTE`")),
        Kind::Closure(_) => general().help("give the function the rest of its arguments"),
        _ => general(),
    }
}

fn awaited<T>(subject: &str, wanted: &str, ty: &Ty, term: &Term) -> Result<Option<T>, Diagnostic> {
    match &term.exposed().kind {
        Kind::Unknown(_) => Ok(None),
        Kind::Pending(pending) if pending.ty.may_fit(ty) => Ok(None),
        _ => Err(mismatch(subject, wanted, term)),
    }
}

pub(super) fn text<'a>(subject: &str, term: &'a Term) -> Result<Option<&'a str>, Diagnostic> {
    match term.exposed().text() {
        Some(text) => Ok(Some(text)),
        None => awaited(subject, "a String", &Ty::STRING, term),
    }
}

pub(super) fn int(subject: &str, term: &Term) -> Result<Option<i64>, Diagnostic> {
    match term.exposed().kind {
        Kind::Int(value) => Ok(Some(value)),
        _ => awaited(subject, "an Int", &Ty::Int, term),
    }
}

pub(super) fn number(subject: &str, term: &Term) -> Result<Option<f64>, Diagnostic> {
    match term.exposed().kind {
        Kind::Int(value) => Ok(Some(value as f64)),
        Kind::Float(value) => Ok(Some(value)),
        _ => awaited(subject, "a number", &Ty::Float, term),
    }
}

pub(super) fn boolean(subject: &str, term: &Term) -> Result<Option<bool>, Diagnostic> {
    match term.exposed().kind {
        Kind::Bool(value) => Ok(Some(value)),
        _ => awaited(subject, "a Bool", &Ty::Bool, term),
    }
}

pub(super) fn list<'a>(subject: &str, term: &'a Term) -> Result<Option<&'a [Term]>, Diagnostic> {
    match &term.exposed().kind {
        Kind::List(items) => Ok(Some(items)),
        _ => awaited(subject, "a list", &Ty::List(Arc::new(Ty::Any)), term),
    }
}

pub(super) fn map<'a>(subject: &str, term: &'a Term) -> Result<Option<&'a [Field]>, Diagnostic> {
    match &term.exposed().kind {
        Kind::Map(fields) => Ok(Some(fields)),
        _ => awaited(subject, "a map", &Ty::Map(Arc::new(Ty::Any)), term),
    }
}
