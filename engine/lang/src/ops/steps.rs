//! Takes a field of a map or an element of a list.

use carina_schema::StructId;

use super::{Outcome, mismatch};
use crate::term::{Kind, Pending, Reference, Source, Term, path_text};
use crate::ty::{Miss, Ty};
use crate::{Diagnostic, Span, Step, codes};

/// What is not there is an error with the code `NO_VALUE`, which is what `??` catches.
pub(super) fn take(base: &Term, step: &Step, span: &Span) -> Result<Outcome, Diagnostic> {
    let absent = |message: String| Diagnostic::error(codes::NO_VALUE, message).at(span);
    match (&base.exposed().kind, step) {
        (Kind::Map(_), Step::Key(key)) => match base.exposed().field(key) {
            Some(field) => Ok(Outcome::Done(field.value.clone())),
            None => Err(absent(format!("the map has no key `{key}`")).help("`?? VALUE` gives a fallback")),
        },
        (Kind::List(items), Step::Index(index)) => match items.get(*index) {
            Some(item) => Ok(Outcome::Done(item.clone())),
            None if base.is_secret() => Err(absent(format!("the list has no element {index}"))),
            None => {
                let error = absent(format!("the list has no element {index}: its length is {}", items.len()));
                Err(error.help("elements count from 0"))
            }
        },
        (Kind::Absent, _) => {
            Err(absent("this is a part of an absent value".to_owned()).help("`?? VALUE` gives a fallback"))
        }
        (Kind::Unknown(_), _) => Ok(Outcome::Waits(Ty::Any)),
        (Kind::Pending(pending), _) => match pending.ty.step(step) {
            Ok((step, ty)) => Ok(match extended(pending, step) {
                Some(source) => Outcome::Done(Term::pending(source, ty, span)),
                None => Outcome::Waits(ty),
            }),
            Err(Miss::WrongKind) => Err(wrong_kind(base, step).at(span)),
            Err(Miss::NoSuchField) => Err(lacking(&name_of(pending), &pending.ty, step, span)),
        },
        _ => Err(wrong_kind(base, step).at(span)),
    }
}

pub(super) fn index(base: &Term, index: &Term, span: &Span) -> Result<Outcome, Diagnostic> {
    step_for(index)?.map_or(Ok(Outcome::Waits(Ty::Any)), |step| take(base, &step, span))
}

/// `None` if the index has not come yet.
pub(crate) fn step_for(index: &Term) -> Result<Option<Step>, Diagnostic> {
    let refusal = |message| Diagnostic::error(codes::TYPE, message).at(&index.span);
    Ok(Some(match &index.kind {
        Kind::Int(position) => {
            Step::Index(usize::try_from(*position).map_err(|_| refusal("an index cannot be negative"))?)
        }
        Kind::String(key) | Kind::Enum(key) => Step::Key(key.to_string()),
        Kind::Secret(_) => return Err(refusal("an index cannot be a secret").help("`lookup` takes a secret key")),
        Kind::Pending(_) | Kind::Unknown(_) => return Ok(None),
        _ => return Err(mismatch("an index", "an Int or a String", index)),
    }))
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
        Source::Variable { .. } | Source::Operation(..) => return None,
    })
}

fn name_of(pending: &Pending) -> String {
    pending.source.text().map_or_else(|| "this value".to_owned(), |text| format!("`{text}`"))
}

/// For a field that a type lacks, with what may have been meant.
pub(crate) fn miss(owner: &str, ty: &Ty, step: &Step, span: &Span) -> Diagnostic {
    let (error, names) = (lacking(owner, ty, step, span), ty.field_names());
    let Step::Key(key) = step else { return error };
    if let Ty::Schema(schema, StructId::ROOT) = ty
        && let Some(unserved) = schema.unserved.iter().find(|unserved| unserved.attribute == *key)
    {
        return error.help(&unserved.advice);
    }
    error.listing(&names).suggesting(key, span, names)
}

fn lacking(owner: &str, ty: &Ty, step: &Step, span: &Span) -> Diagnostic {
    let (code, complaint) = match (ty, step) {
        (_, Step::Index(_)) => (codes::TYPE, "is not a list".to_owned()),
        (Ty::Schema(..), Step::Key(key)) => (codes::UNKNOWN_ATTRIBUTE, format!("has no attribute `{key}`")),
        (_, Step::Key(key)) => (codes::NO_VALUE, format!("has no field `{key}`")),
    };
    Diagnostic::error(code, format!("{owner} {complaint}")).at(span)
}

fn wrong_kind(base: &Term, step: &Step) -> Diagnostic {
    match step {
        Step::Key(key) => mismatch(&format!("`.{key}`"), "a map", base),
        Step::Index(index) => mismatch(&format!("`[{index}]`"), "a list", base),
    }
}
