//! What an update sends under `ignore_changes`: nothing, where AWS allows that. Write-only values are otherwise
//! sent again, and no read shows what they are now, so that would undo a password's rotation or a deployment.

use carina_lang::{AttrPath, Code, Diagnostic, Fields, Resource, Step, Value};
use carina_schema::{Attributes, Data, PathStep, ResourceType, Shape};

use super::{shows_digest, value_at};

/// What is asked of a resource that stays.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    /// As the files have it.
    pub resolved: &'a Fields,
    /// With what the resource holds at each ignored path.
    pub wanted: &'a Fields,
}

/// Makes `after` the same as `before`, which was read, at each ignored path, but for what must be sent again.
pub(crate) fn leave_out_ignored(resource: &Resource, asked: Asked, before: &Attributes, after: &mut Attributes) {
    for path in &resource.directives.ignore_changes {
        set(after, &path.0, read_at(before, &path.0).cloned());
    }
    for (path, value) in sent_again(resource, asked) {
        set(after, &path.0, value.expose().ok());
    }
}

pub(super) fn warnings_of_resending(resource: &Resource, asked: Asked) -> Vec<Diagnostic> {
    let warning = |(path, _)| {
        let message = format!("updating {} sends {path} again, despite ignore_changes", resource.address);
        let help = "AWS needs it in every update, and never shows the value that it has now. It is sent as state has \
                    it or, if state has no copy in clear, as it is written";
        Diagnostic::warning(Code("sent-again"), message).at(&resource.span).help(help)
    };
    sent_again(resource, asked).into_iter().map(warning).collect()
}

/// The ignored write-only values that AWS requires, or that are inside one which is sent whole.
fn sent_again(resource: &Resource, Asked { resolved, wanted }: Asked) -> Vec<(AttrPath, Value)> {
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
        let kept = written_at(wanted, &path).filter(|kept| !shows_digest(kept));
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
    value_at(fields.get(attribute)?, rest)
}

fn read_at<'a>(fields: &'a Attributes, path: &[Step]) -> Option<&'a Data> {
    match path {
        [Step::Key(key)] => fields.get(key),
        [Step::Key(key), rest @ ..] => read_at(fields.get(key)?.as_map()?, rest),
        _ => None,
    }
}

fn set(fields: &mut Attributes, path: &[Step], value: Option<Data>) {
    match (path, value) {
        ([Step::Key(key)], Some(value)) => drop(fields.insert(key.clone(), value)),
        ([Step::Key(key)], None) => drop(fields.remove(key)),
        ([Step::Key(key), rest @ ..], value) => {
            if let Some(Data::Map(inner)) = fields.get_mut(key) {
                set(inner, rest, value);
            }
        }
        _ => {}
    }
}
