//! Which write-only values an update sends although they have not changed.
//!
//! AWS patches what it can read, so a write-only value that is left out is usually lost. But some act each time they
//! are sent: they make a new password, or deploy code. Those are left out where the type says that it is safe, and so
//! is whatever `ignore_changes` names, where AWS allows that. The plan lists the rest.

use carina_lang::{AttrPath, Code, Diagnostic, Fields, Resource, Step, Value};
use carina_schema::{Attributes, PathCursor, PathStep, ResourceType, Shape};

use crate::diff::{KeyPath, data_at, overlap, set_data};
use crate::digest::shows_digest;

/// What is asked of a resource that stays.
#[derive(Clone, Copy)]
pub(crate) struct IgnoreInputs<'a> {
    /// As the files have it.
    pub resolved: &'a Fields,
    /// With what the resource holds at each ignored path.
    pub desired: &'a Fields,
}

/// Makes `after` the same as `before`, which was read, wherever the update is to send nothing.
pub(crate) fn leave_out(
    resource: &Resource,
    asked: IgnoreInputs,
    changed: &[KeyPath],
    before: &Attributes,
    after: &mut Attributes,
) {
    let acting = covered_paths(asked.desired, resource.schema.sent_only_when_changed.cursor());
    let unchanged = acting.into_iter().filter(|path| !changed.iter().any(|changed| overlap(changed, path)));
    for path in unchanged.chain(ignored_paths(resource)) {
        set_data(after, &path, data_at(before, &path).cloned());
    }
    for (path, value) in ignored_but_sent(resource, asked) {
        if let Some(path) = keys(&path) {
            set_data(after, &path, value.expose().ok());
        }
    }
}

/// Those under `ignore_changes` have a warning of their own. A list stands for the values in its elements.
pub(super) fn sent_again(resource: &Resource, desired: &Fields, changed: &[KeyPath]) -> Vec<AttrPath> {
    let ty = &resource.schema;
    let ignored = ignored_paths(resource);
    let is_in =
        |cursor: PathCursor, path: &KeyPath| path.iter().fold(cursor, |cursor, key| cursor.field(key)).is_covered();
    let is_sent_again = |path: &KeyPath| {
        ![&ty.create_only, &ty.read_only, &ty.sent_only_when_changed].iter().any(|set| is_in(set.cursor(), path))
            && !ignored.iter().any(|ignored| path.starts_with(ignored))
            && !changed.iter().any(|changed| overlap(changed, path))
    };
    let paths = covered_paths(desired, ty.write_only.cursor()).into_iter().filter(is_sent_again);
    paths.map(|path| AttrPath(path.into_iter().map(Step::Key).collect())).collect()
}

pub(crate) fn ignored_paths(resource: &Resource) -> Vec<KeyPath> {
    resource.directives.ignore_changes.iter().filter_map(keys).collect()
}

fn keys(path: &AttrPath) -> Option<KeyPath> {
    path.0.iter().map(|step| if let Step::Key(key) = step { Some(key.clone()) } else { None }).collect()
}

/// The written paths that the cursor's set covers. A list or a secret is not entered: its keys may be secret too.
fn covered_paths(fields: &Fields, cursor: PathCursor) -> Vec<KeyPath> {
    let mut found = Vec::new();
    for (key, value) in fields {
        let cursor = cursor.field(key);
        match value {
            Value::Map(inner) if !cursor.is_covered() => {
                found.extend(covered_paths(inner, cursor).into_iter().map(|rest| [vec![key.clone()], rest].concat()))
            }
            _ if holds_covered(value, cursor) => found.push(vec![key.clone()]),
            _ => {}
        }
    }
    found
}

fn holds_covered(value: &Value, cursor: PathCursor) -> bool {
    match value {
        _ if cursor.is_covered() || !cursor.is_touched() => cursor.is_covered(),
        Value::Map(fields) => fields.iter().any(|(key, field)| holds_covered(field, cursor.field(key))),
        Value::List(items) => items.iter().any(|item| holds_covered(item, cursor.element())),
        Value::Secret(secret) => holds_covered(secret.expose(), cursor),
        _ => false,
    }
}

pub(super) fn warnings_of_resending(resource: &Resource, asked: IgnoreInputs) -> Vec<Diagnostic> {
    let warning = |(path, _)| {
        let message = format!("updating {} sends {path} again, despite ignore_changes", resource.address);
        let help = "AWS needs it in every update, and never shows the value that it has now. It is sent as state has \
                    it or, if state has no copy in clear, as it is written";
        Diagnostic::warning(Code("sent-again"), message).at(&resource.span).help(help)
    };
    ignored_but_sent(resource, asked).into_iter().map(warning).collect()
}

/// The ignored write-only values that AWS requires, or that are inside one which is sent whole.
fn ignored_but_sent(resource: &Resource, IgnoreInputs { resolved, desired }: IgnoreInputs) -> Vec<(AttrPath, Value)> {
    let ignored = &resource.directives.ignore_changes;
    if ignored.is_empty() {
        return Vec::new();
    }
    let mut paths = Vec::new();
    for (path, is_required) in write_only(&resource.schema) {
        if !ignored.iter().any(|ignored| path.0.starts_with(&ignored.0)) {
            paths.extend(ignored.iter().filter(|ignored| ignored.0.starts_with(&path.0)).cloned());
        } else if is_required {
            paths.push(path);
        }
    }
    let with_value = |path: AttrPath| {
        let kept = written_at(desired, &path).filter(|kept| !shows_digest(kept));
        kept.or_else(|| written_at(resolved, &path)).map(|value| (path, value))
    };
    paths.into_iter().filter_map(with_value).collect()
}

/// Each write-only path that an update can send by itself, and whether it is required.
fn write_only(schema: &ResourceType) -> impl Iterator<Item = (AttrPath, bool)> {
    schema.write_only.patterns().into_iter().filter_map(|pattern| {
        let (mut path, mut field, mut structure) = (Vec::new(), None, Some(schema.root()));
        let mut create_only = schema.create_only.cursor();
        for step in pattern.0 {
            // A list's elements have no lasting positions.
            let PathStep::Field(name) = step else { return None };
            field = structure?.field(&name);
            structure = if let Shape::Struct(id) = field?.shape { Some(schema.structure(id)) } else { None };
            create_only = create_only.field(&name);
            path.push(Step::Key(name));
        }
        (!create_only.is_covered()).then_some((AttrPath(path), field?.required))
    })
}

fn written_at(fields: &Fields, path: &AttrPath) -> Option<Value> {
    let [Step::Key(attribute), rest @ ..] = path.0.as_slice() else { return None };
    fields.get(attribute)?.at(rest)
}
