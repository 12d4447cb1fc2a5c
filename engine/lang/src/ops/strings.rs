//! The built-in functions of strings.

use base64::Engine;
use sha2::{Digest, Sha256};

use super::call::{Call, Called, waits, waits_for_list};
use super::text;
use crate::Part;
use crate::limits::{self, ELEMENT_BYTES};
use crate::term::{Kind, Term};
use crate::ty::Ty;

pub(super) fn transform(call: &Call, change: impl Fn(&str) -> String) -> Called {
    let Some(text) = call.text(0)? else { return waits(Ty::STRING) };
    call.done(Kind::String(change(text).into()))
}

pub(super) fn base64(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

pub(super) fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

pub(super) fn replace(call: &Call) -> Called {
    let (Some(old), Some(new), Some(text)) = (call.text(0)?, call.text(1)?, call.text(2)?) else {
        return waits(Ty::STRING);
    };
    limits::check_size(text.matches(old).count().saturating_mul(new.len()), call.span)?;
    call.done(Kind::String(text.replace(old, new).into()))
}

pub(super) fn split(call: &Call) -> Called {
    let (Some(separator), Some(text)) = (call.text(0)?, call.text(1)?) else { return waits_for_list(Ty::STRING) };
    limits::check_size(text.matches(separator).count().saturating_mul(ELEMENT_BYTES), call.span)?;
    call.done(Kind::List(text.split(separator).map(|piece| Term::string(piece, call.span)).collect()))
}

pub(super) fn join(call: &Call) -> Called {
    let (Some(separator), Some(items)) = (call.text(0)?, call.list(1)?) else { return waits(Ty::STRING) };
    if call.arguments[1].is_secret() {
        let hidden: Vec<Term> = items.iter().map(|item| item.clone().secret()).collect();
        return text::concatenate(&call.subject, &hidden, separator, call.span);
    }
    text::concatenate(&call.subject, items, separator, call.span)
}

pub(super) fn starts_with(call: &Call) -> Called {
    has_edge(call, <[Part]>::first, |edge, text| text.starts_with(edge))
}

pub(super) fn ends_with(call: &Call) -> Called {
    has_edge(call, <[Part]>::last, |edge, text| text.ends_with(edge))
}

/// The known start or end of a partly known string may be enough to tell.
fn has_edge(call: &Call, outermost: fn(&[Part]) -> Option<&Part>, has: fn(&str, &str) -> bool) -> Called {
    let (Some(edge), text) = (call.text(0)?, call.text(1)?) else { return waits(Ty::Bool) };
    if let Some(text) = text {
        return call.done(Kind::Bool(has(edge, text)));
    }
    let Kind::Unknown(unknown) = &call.arguments[1].exposed().kind else { return waits(Ty::Bool) };
    match outermost(unknown.parts()) {
        Some(Part::Text(known)) if has(edge, known) => call.done(Kind::Bool(true)),
        Some(Part::Text(known)) if !has(known, edge) => call.done(Kind::Bool(false)),
        _ => waits(Ty::Bool),
    }
}

pub(super) fn substr(call: &Call) -> Called {
    let (Some(start), Some(length), Some(text)) = (call.count(0)?, call.count(1)?, call.text(2)?) else {
        return waits(Ty::STRING);
    };
    call.done(Kind::String(text.chars().skip(start).take(length).collect::<String>().into()))
}

pub(super) fn to_string(call: &Call) -> Called {
    text::interpolate(&call.subject, call.arguments, call.span).map_err(|error| {
        let is_collection = matches!(call.arguments[0].exposed().kind, Kind::List(_) | Kind::Map(_));
        if is_collection { error.help("`json_encode` makes text of a list or a map") } else { error }
    })
}
