//! `json_encode` and `json_decode`.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::call::{Call, Called, waits};
use super::text::{from_parts, push_text};
use super::{Outcome, comparison, mismatch};
use crate::limits::{self, Budget, ELEMENT_BYTES};
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Part};

/// An Unknown becomes a hole in the text, and everything around it stays known.
pub(super) fn encode(call: &Call) -> Called {
    let value = &call.arguments[0];
    comparison::check(&call.subject, value)?;
    if value.holds_pending() {
        return waits(Ty::STRING);
    }
    let mut parts = Vec::new();
    write(call, value, &mut parts)?;
    Ok(Outcome::Done(from_parts(parts, call.span)))
}

fn write(call: &Call, value: &Term, out: &mut Vec<Part>) -> Result<(), Diagnostic> {
    let value = value.exposed();
    match &value.kind {
        Kind::Bool(truth) => push_text(out, &truth.to_string()),
        Kind::Int(number) => push_text(out, &number.to_string()),
        Kind::Float(number) => push_text(out, &float(*number)),
        Kind::String(text) | Kind::Enum(text) => push_text(out, &quoted(text)),
        Kind::List(items) => {
            push_text(out, "[");
            for (position, item) in items.iter().enumerate() {
                push_text(out, if position == 0 { "" } else { "," });
                write(call, item, out)?;
            }
            push_text(out, "]");
        }
        Kind::Map(fields) => {
            push_text(out, "{");
            for (position, field) in fields.iter().enumerate() {
                push_text(out, &format!("{}{}:", if position == 0 { "" } else { "," }, quoted(&field.key)));
                write(call, &field.value, out)?;
            }
            push_text(out, "}");
        }
        Kind::Unknown(unknown) => {
            // What may turn out to be a number or a list gets no quotes: its hole stands for those too.
            let quote = if value.marks.is_text || unknown.is_partly_known() { "\"" } else { "" };
            push_text(out, quote);
            for part in unknown.parts() {
                match part {
                    Part::Text(text) => {
                        let text = quoted(text);
                        push_text(out, &text[1..text.len() - 1]);
                    }
                    Part::Hole(_) => out.push(part.clone()),
                }
            }
            push_text(out, quote);
        }
        Kind::Duration(_) => {
            return Err(mismatch(&call.subject, "data", value).help("write the number in the unit that is meant"));
        }
        _ => return Err(mismatch(&call.subject, "data", value)),
    }
    Ok(())
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// As Python writes it, with a sign and two digits in an exponent. The text is sent to AWS, so it must not change with
/// a library's version.
fn float(number: f64) -> String {
    let shortest = format!("{number:?}");
    match shortest.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => shortest,
    }
}

pub(super) fn decode(call: &Call, budget: &mut Budget) -> Called {
    let Some(text) = call.text(0)? else { return waits(Ty::Any) };
    let whole = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| malformed(call, &error))?;
    let value = read(call, whole, 0, budget)?;
    value.map(Outcome::Done).ok_or_else(|| no_value(call))
}

pub(super) fn no_value(call: &Call) -> Diagnostic {
    call.refusal(0, "found nothing but null, and the language has no null").help("write `{}` for an empty map")
}

/// Not even a position is told of a secret.
fn malformed(call: &Call, error: &serde_json::Error) -> Diagnostic {
    let cause = if call.arguments[0].is_secret() { String::new() } else { format!(": {error}") };
    call.refusal(0, &format!("was given text that is not JSON{cause}")).help("mend the text")
}

/// `None` for null. It goes a level at a time, which keeps each number's digits: read in one go, an integer beyond 64
/// bits would be rounded without a word.
fn read(call: &Call, json: &RawValue, depth: usize, budget: &mut Budget) -> Result<Option<Term>, Diagnostic> {
    let (text, span) = (json.get(), call.span);
    limits::check_depth(depth, span)?;
    budget.spend(1 + text.len() / ELEMENT_BYTES, span)?;
    let malformed = |error| malformed(call, &error);
    let too_large = || call.refusal(0, "found a number beyond 64 bits").help("put it in quotes");
    let mut size = limits::Size::default();
    let kind = match text.as_bytes().first() {
        Some(b'n') => return Ok(None),
        Some(first @ (b't' | b'f')) => Kind::Bool(*first == b't'),
        Some(b'"') => Kind::String(serde_json::from_str::<String>(text).map_err(malformed)?.into()),
        Some(b'[') => {
            let mut items = Vec::new();
            for item in serde_json::from_str::<Vec<&RawValue>>(text).map_err(malformed)? {
                items.extend(read(call, item, depth + 1, budget)?.map(|item| size.add(item)).transpose()?);
            }
            Kind::List(items.into())
        }
        Some(b'{') => {
            let mut fields = Vec::new();
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).map_err(malformed)? {
                if let Some(value) = read(call, value, depth + 1, budget)? {
                    fields.push(Field::new(key, size.add(value)?));
                }
            }
            Kind::Map(fields.into())
        }
        _ if text.contains(['.', 'e', 'E']) => {
            Kind::Float(text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(too_large)?)
        }
        _ => Kind::Int(text.parse().map_err(|_| too_large())?),
    };
    Ok(Some(Term::new(kind, span)))
}
