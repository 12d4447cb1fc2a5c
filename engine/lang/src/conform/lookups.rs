//! Checks what a `read` is given.

use carina_schema::{DataSource, PathCursor, ResourceType, Search, SearchObstacle};

use crate::term::{Field, Kind, Term};
use crate::{Diagnostic, Span, codes};

/// Whether a `read` can find an object by these attributes, which are in the type's shape. `head` is its type's name.
pub(super) fn search_errors(ty: &ResourceType, given: &[Field], head: &Span) -> Vec<Diagnostic> {
    let is_given = |name: &str| given.iter().any(|field| &*field.key == name);
    let identifier = ty.identifier_inputs().iter();
    let is_sent =
        |field: &Field| ty.list_inputs.includes(&field.key) || identifier.clone().any(|name| **name == *field.key);
    let unreadable =
        given.iter().filter(|field| !is_sent(field)).filter_map(|field| write_only(field, ty.write_only.cursor()));
    let mut errors: Vec<Diagnostic> = unreadable.collect();

    let lacking: Vec<&str> = identifier.map(String::as_str).filter(|name| !is_given(name)).collect();
    let lacking = format!("`{}`", lacking.join("` and `"));
    let missing = |message: String| Diagnostic::error(codes::MISSING_ATTRIBUTE, message).at(head);
    errors.extend(Search::obstacle(ty, is_given).map(|obstacle| {
        match obstacle {
            SearchObstacle::NotListable => {
                missing(format!("{} cannot be listed, so a `read` of it needs {lacking}", ty.name))
                    .help("AWS finds it only by its identifier: add that")
            }
            SearchObstacle::ListInputsMissing => missing(format!("a `read` of {} needs {}", ty.name, ty.list_inputs))
                .help("AWS cannot list its objects without that: add it"),
            SearchObstacle::NothingGiven => missing(format!("{} needs {lacking}", ty.name))
                .help("add that, or other attributes or tags to find it by"),
        }
    }));
    errors
}

fn write_only(field: &Field, holder: PathCursor) -> Option<Diagnostic> {
    let cursor = holder.field(&field.key);
    if !cursor.is_covered() {
        return write_only_inside(&field.value, cursor);
    }
    let message = format!("`{}` is write-only, so AWS does not return it and nothing can be found by it", field.key);
    Some(Diagnostic::error(codes::INVALID_VALUE, message).at(&field.key_span).help("use another attribute"))
}

fn write_only_inside(value: &Term, cursor: PathCursor) -> Option<Diagnostic> {
    match &value.kind {
        Kind::Map(fields) => fields.iter().find_map(|field| write_only(field, cursor)),
        Kind::List(items) => items.iter().find_map(|item| write_only_inside(item, cursor.element())),
        _ => None,
    }
}

/// What is found, and what an error lists, would tell of the secret. An identifier may be one: the planner then keeps the
/// error secret, and the answer too if the secret was read from AWS.
pub(crate) fn secret_input(
    ty: &ResourceType,
    name: &str,
    is_given: impl Fn(&str) -> bool,
    span: &Span,
) -> Option<Diagnostic> {
    let identifies = || !Search::lists(ty, is_given) && ty.identifier_inputs().iter().any(|part| part == name);
    if ty.data_source.map_or_else(identifies, DataSource::takes_secrets) {
        return None;
    }
    let error = Diagnostic::error(codes::TYPE, format!("`{name}` is secret, so nothing can be looked up by it"));
    Some(error.at(span).help("what is found would give it away: use a value that is not secret"))
}
