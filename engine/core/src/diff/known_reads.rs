//! What a type says of a field's read that only the field's neighbours can explain.

use std::borrow::Cow;

use carina_schema::{Attributes, Data, Field, Shape, Struct};

use super::holds_unknown;
use super::merge::Merger;
use super::place::{Past, Place, Written};
use crate::digest::is_digest;

/// A struct as it was read, put the way that the files put it.
pub(super) fn in_written_terms<'c, 'p>(
    merger: &Merger,
    at: Place,
    structure: Option<&Struct>,
    desired: &Attributes,
    current: &'c Attributes,
    past: impl Fn(&str) -> Past<'p>,
) -> Cow<'c, Attributes> {
    let mut terms = Cow::Borrowed(current);
    let Some(structure) = structure else { return terms };
    for field in &structure.fields {
        if let Some(other) = field.read_as.as_ref().filter(|other| !desired.contains_key(*other))
            && let Some(value) = current.get(other)
            && (desired.contains_key(&field.name) || matches!(past(&field.name).written, Written::As(_)))
        {
            terms.to_mut().remove(other);
            terms.to_mut().insert(field.name.clone(), value.clone());
        }
    }
    for (field, wanted) in desired.iter().filter_map(|(key, wanted)| Some((structure.field(key)?, wanted))) {
        let asks_for_default = || match (wanted.as_list(), field.default_beside(desired), current.get(&field.name)) {
            (Some([]), Some(default), Some(held)) => {
                merger.value(at.field(Some(structure), &field.name), default, held, Past::NONE).is_same()
            }
            _ => false,
        };
        if is_ignored(structure, field, desired) && !holds_unknown(wanted) || asks_for_default() {
            terms.to_mut().insert(field.name.clone(), wanted.clone());
        }
    }
    terms
}

/// A neighbour that is unknown or secret may be anything, so it excuses nothing.
fn is_ignored(structure: &Struct, field: &Field, desired: &Attributes) -> bool {
    let Some(condition) = &field.ignored_unless else { return false };
    let neighbour = desired.get(&condition.field).filter(|value| !holds_unknown(value) && !is_digest(value));
    let Some(text) = neighbour.and_then(Data::scalar_text) else { return false };
    let value = match structure.field(&condition.field).map(|neighbour| &neighbour.shape) {
        Some(Shape::Enum(choices)) => choices.api_value(&text),
        _ => text,
    };
    !condition.is.iter().any(|one| one.eq_ignore_ascii_case(&value))
}
