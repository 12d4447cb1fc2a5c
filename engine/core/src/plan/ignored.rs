//! Write-only values under `ignore_changes`. An update sends write-only values again, and no read shows what
//! they are now, so sending one of these would undo a password's rotation or a function's deployment.

use carina_lang::{AttrPath, Code, Diagnostic, Fields, Resource, Step, Value};
use carina_schema::{Attributes, Data, PathStep, Shape};

use super::value_at;

struct Ignored {
    path: AttrPath,
    /// AWS refuses an update without it.
    is_required: bool,
}

/// Takes them out of what an update sends. One that is required is sent as `resolved` has it.
pub(crate) fn leave_out_ignored(resource: &Resource, resolved: &Fields, after: &mut Attributes) {
    for Ignored { path, is_required } in ignored(resource) {
        let sent = is_required.then(|| written_at(resolved, &path)?.expose().ok()).flatten();
        set(after, &path.0, sent);
    }
}

pub(super) fn warnings_of_resending(resource: &Resource, resolved: &Fields) -> Vec<Diagnostic> {
    let warning = |Ignored { path, .. }| {
        let message = format!("updating {} sends {path} as it is written, despite ignore_changes", resource.address);
        let help = "AWS requires it in every update, and never shows the value that it has now";
        Diagnostic::warning(Code("sent-again"), message).at(&resource.span).help(help)
    };
    let is_sent = |ignored: &Ignored| ignored.is_required && written_at(resolved, &ignored.path).is_some();
    ignored(resource).into_iter().filter(is_sent).map(warning).collect()
}

fn ignored(resource: &Resource) -> Vec<Ignored> {
    let (schema, directive) = (&resource.schema, &resource.directives.ignore_changes);
    if directive.is_empty() {
        return Vec::new();
    }
    let examine = |steps: Vec<PathStep>| {
        let (mut path, mut field, mut structure) = (Vec::new(), None, Some(schema.root()));
        let mut create_only = schema.create_only.cursor();
        for step in steps {
            // A list is sent whole.
            let PathStep::Field(name) = step else { return None };
            field = structure?.field(&name);
            structure = if let Shape::Struct(id) = field?.shape { Some(schema.structure(id)) } else { None };
            create_only = create_only.field(&name);
            path.push(Step::Key(name));
        }
        let is_ignored = !create_only.is_covered() && directive.iter().any(|ignored| path.starts_with(&ignored.0));
        is_ignored.then_some(Ignored { path: AttrPath(path), is_required: field?.required })
    };
    schema.write_only.patterns().into_iter().filter_map(|pattern| examine(pattern.0)).collect()
}

fn written_at(resolved: &Fields, path: &AttrPath) -> Option<Value> {
    let [Step::Key(attribute), rest @ ..] = path.0.as_slice() else { return None };
    value_at(resolved.get(attribute)?, rest)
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
