//! Takes a field of a map or an element of a list.

use super::{Outcome, mismatch};
use crate::term::{Kind, Pending, Reference, Source, Term, path_text};
use crate::ty::{Miss, Ty};
use crate::{Diagnostic, Span, Step, codes};

/// What is not there is an error with the code `NO_VALUE`, which is what `??` catches.
pub(super) fn take(base: &Term, step: &Step, span: &Span) -> Result<Outcome, Diagnostic> {
    let absent = |message: String| Diagnostic::error(codes::NO_VALUE, message).at(span);
    match (&base.exposed().kind, step) {
        (Kind::Map(fields), Step::Key(key)) => match base.exposed().field(key) {
            Some(field) => Ok(Outcome::Done(field.value.clone())),
            None => {
                let keys = fields.iter().filter(|_| !base.is_secret()).map(|field| &*field.key);
                let error = absent(format!("the map has no key `{key}`")).help("`?? VALUE` gives a fallback");
                Err(error.suggesting(key, span, keys))
            }
        },
        (Kind::List(items), Step::Index(index)) => match items.get(*index) {
            Some(item) => Ok(Outcome::Done(item.clone())),
            None if base.is_secret() => Err(absent(format!("the list has no element {index}"))),
            None => {
                let error = absent(format!("the list has no element {index}: its length is {}", items.len()));
                Err(error.help("elements count from 0"))
            }
        },
        (Kind::Unknown(_), _) => Ok(Outcome::Waits(Ty::Any)),
        (Kind::Pending(pending), _) => match pending.ty.step(step) {
            Ok((step, ty)) => Ok(match extended(pending, step) {
                Some(source) => Outcome::Done(Term::pending(source, ty, span)),
                None => Outcome::Waits(ty),
            }),
            Err(Miss::WrongKind) => Err(wrong_kind(base, step).at(span)),
            Err(Miss::NoSuchField) => Err(miss(&name_of(pending), &pending.ty, step, span)),
        },
        _ => Err(wrong_kind(base, step).at(span)),
    }
}

/// A longer path is better than a step to take later: the planner may know a part and not the whole.
fn extended(pending: &Pending, step: Step) -> Option<Source> {
    let longer = |path: &[Step]| path.iter().cloned().chain([step.clone()]).collect();
    Some(match &pending.source {
        Source::Attribute(reference) => {
            Source::Attribute(Reference { path: longer(&reference.path), ..reference.clone() })
        }
        Source::Export { upstream, binding, path } => {
            Source::Export { upstream: *upstream, binding: binding.clone(), path: longer(path) }
        }
        Source::Placeholder { written, reason, of_loop } => {
            let written = path_text(written, &[step]).into();
            Source::Placeholder { written, reason: reason.clone(), of_loop: *of_loop }
        }
        Source::Operation(..) => return None,
    })
}

fn name_of(pending: &Pending) -> String {
    pending.source.text().map_or_else(|| "this value".to_owned(), |text| format!("`{text}`"))
}

/// For a field that a type lacks.
pub(crate) fn miss(owner: &str, ty: &Ty, step: &Step, span: &Span) -> Diagnostic {
    let Step::Key(key) = step else {
        return Diagnostic::error(codes::TYPE, format!("{owner} is not a list")).at(span);
    };
    let is_schema = matches!(ty, Ty::Schema(..));
    let (code, noun) = if is_schema { (codes::UNKNOWN_ATTRIBUTE, "attribute") } else { (codes::NO_VALUE, "field") };
    let names = ty.field_names();
    Diagnostic::error(code, format!("{owner} has no {noun} `{key}`"))
        .at(span)
        .listing(&names)
        .suggesting(key, span, names)
}

fn wrong_kind(base: &Term, step: &Step) -> Diagnostic {
    match step {
        Step::Key(key) => mismatch(&format!("`.{key}`"), "a map", base),
        Step::Index(index) => mismatch(&format!("`[{index}]`"), "a list", base),
    }
}
