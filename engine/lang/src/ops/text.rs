//! Makes one string of several values.

use super::{Operation, Outcome, mismatch};
use crate::term::{Kind, Source, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Part, Span, Unknown, limits};

pub(super) fn interpolate(subject: &str, pieces: &[Term], span: &Span) -> Result<Outcome, Diagnostic> {
    if let Some(duration) = pieces.iter().find(|piece| matches!(piece.exposed().kind, Kind::Duration(_))) {
        return Err(mismatch(subject, WANTED, duration).help("write the number in the unit that is meant"));
    }
    match concatenate(subject, pieces, "", span)? {
        Outcome::Waits(ty) => {
            // Splicing keeps a chain of interpolations from nesting ever deeper.
            let spliced = pieces.iter().flat_map(pieces_of).cloned().collect();
            Ok(Outcome::Done(Term::pending(Source::Operation(Operation::Interpolate, spliced), ty, span)))
        }
        done => Ok(done),
    }
}

fn pieces_of(term: &Term) -> &[Term] {
    if let Kind::Pending(pending) = &term.kind
        && let Source::Operation(Operation::Interpolate, pieces) = &pending.source
    {
        return pieces;
    }
    std::slice::from_ref(term)
}

const WANTED: &str = "a String, a number or a Bool";

/// What is known of the string is kept, even if some pieces are Unknown.
pub(super) fn concatenate(subject: &str, pieces: &[Term], between: &str, span: &Span) -> Result<Outcome, Diagnostic> {
    let bytes = pieces.iter().fold(0_usize, |sum, piece| sum.saturating_add(piece.bytes() + between.len()));
    limits::check_size(bytes, span)?;
    let mut parts = Vec::new();
    let mut is_pending = false;
    for (position, piece) in pieces.iter().enumerate() {
        if position > 0 {
            push_text(&mut parts, between);
        }
        match &piece.exposed().kind {
            Kind::String(text) | Kind::Enum(text) => push_text(&mut parts, text),
            Kind::Int(value) => push_text(&mut parts, &value.to_string()),
            Kind::Float(value) => push_text(&mut parts, &value.to_string()),
            Kind::Bool(value) => push_text(&mut parts, &value.to_string()),
            Kind::Duration(seconds) => push_text(&mut parts, &duration(*seconds)),
            Kind::Unknown(unknown) => unknown.parts().iter().for_each(|part| match part {
                Part::Text(text) => push_text(&mut parts, text),
                hole => parts.push(hole.clone()),
            }),
            Kind::Pending(pending) if !matches!(pending.ty, Ty::List(_)) && !pending.ty.is_map() => is_pending = true,
            _ => return Err(mismatch(subject, WANTED, piece)),
        }
    }
    if is_pending {
        return Ok(Outcome::Waits(Ty::STRING));
    }
    Ok(Outcome::Done(from_parts(parts, span).secret_if(pieces.iter().any(Term::is_secret))))
}

/// A string, or an Unknown if there is a hole among the parts.
pub(super) fn from_parts(parts: Vec<Part>, span: &Span) -> Term {
    match parts.as_slice() {
        [] => Term::string("", span),
        [Part::Text(text)] => Term::string(text.as_str(), span),
        _ => Term::unknown(Unknown::from_parts(parts), &Ty::STRING, span),
    }
}

pub(super) fn push_text(parts: &mut Vec<Part>, text: &str) {
    match parts.last_mut() {
        _ if text.is_empty() => {}
        Some(Part::Text(last)) => last.push_str(text),
        _ => parts.push(Part::Text(text.to_owned())),
    }
}

fn duration(seconds: i64) -> String {
    match seconds {
        0 => "0s".to_owned(),
        _ if seconds % 3600 == 0 => format!("{}h", seconds / 3600),
        _ if seconds % 60 == 0 => format!("{}min", seconds / 60),
        _ => format!("{seconds}s"),
    }
}
