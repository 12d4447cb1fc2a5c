//! What follows from an object's key and content, either of which may come late.

use carina_schema::object::BEFORE_SECRET;

use super::{Outcome, mismatch, strings};
use crate::term::Term;
use crate::ty::Ty;
use crate::{Diagnostic, Span};

pub(super) fn content_type(names: &[Term], otherwise: &str, span: &Span) -> Outcome {
    for name in names {
        if name.is_open() {
            return Outcome::Waits(Ty::STRING);
        }
        if let Some(known) = name.exposed().text().and_then(|name| mime_guess::from_path(&**name).first_raw()) {
            return Outcome::Done(Term::string(known, span));
        }
    }
    Outcome::Done(Term::string(otherwise, span))
}

pub(super) fn content_digest(content: &Term, span: &Span) -> Result<Outcome, Diagnostic> {
    if content.is_open() {
        return Ok(Outcome::Waits(Ty::STRING));
    }
    let text = content.exposed().text().ok_or_else(|| mismatch("`content`", "a String", content))?;
    let before = if content.is_secret() { BEFORE_SECRET } else { "" };
    Ok(Outcome::Done(Term::string(strings::sha256(&format!("{before}{text}")), span)))
}
