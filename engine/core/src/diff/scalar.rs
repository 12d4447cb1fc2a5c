//! When two spellings are one value.

use carina_schema::{Data, Shape, same_in_policy};

pub(super) fn equal(shape: &Shape, in_policy: bool, written: &Data, current: &Data) -> bool {
    match (shape, written, current) {
        (_, Data::Float(value), _) if value.is_nan() => false,
        _ if written == current => true,
        (Shape::Float(rules), ..) if rules.read_in_milliseconds && is_in_milliseconds(written, current) => true,
        (_, Data::Int(int), Data::Float(float)) | (_, Data::Float(float), Data::Int(int)) => *int as f64 == *float,
        (Shape::Enum(choices), Data::String(written), Data::String(current)) => {
            choices.api_value(written).eq_ignore_ascii_case(&choices.api_value(current))
        }
        (Shape::String(rules), Data::String(written), Data::String(current)) if rules.same(written, current) => true,
        (_, Data::String(written), Data::String(current)) => in_policy && same_in_policy(written, current),
        // Handlers often answer with a number or a boolean in a string, and the other way round.
        _ => written.scalar_text().is_some_and(|text| Some(text) == current.scalar_text()),
    }
}

fn is_in_milliseconds(seconds: &Data, read: &Data) -> bool {
    let number = |data: &Data| data.scalar_text()?.parse::<f64>().ok();
    number(seconds).is_some_and(|seconds| Some((seconds * 1000.0).round()) == number(read))
}

/// Whether leaving it out says the same. An empty struct does not: `allow = {}` means something.
pub(super) fn is_blank(shape: &Shape, data: &Data) -> bool {
    data.is_blank() && (data.as_map().is_none() || matches!(shape, Shape::Map(_)))
}
