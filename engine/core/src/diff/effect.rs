//! Turns a comparison into the differences that a plan shows, each with what it leads to.

use carina_lang::{AttrPath, Fields, Step, Unknown, Value};
use carina_schema::{Attributes, Data, PathCursor, ResourceType, Shape};

use super::pairing::text;
use super::{Comparison, KeyPath, comparable, data_at, field_at, holds_unknown, shape_at};
use crate::plan::{AttrDiff, Effect};
use crate::secrets::SecretHasher;
use crate::state::{Explicit, ResourceState};

/// `current` has its secrets marked, and `row` says what was written last time.
pub(crate) fn describe(
    ty: &ResourceType,
    comparison: &Comparison,
    written: &Fields,
    current: &Fields,
    row: &ResourceState,
    hasher: SecretHasher,
) -> Vec<AttrDiff> {
    let mut diffs: Vec<AttrDiff> = Vec::new();
    for changed in &comparison.changed {
        let effect = effect_of(ty, changed, written, current, row, hasher);
        // The keys inside a secret are secret too.
        let depth = (1..changed.len())
            .find(|&n| [written, current].iter().any(|side| matches!(at(side, &changed[..n]), Some(Value::Secret(_)))));
        let keys = &changed[..depth.unwrap_or(changed.len())];
        let path = AttrPath(keys.iter().cloned().map(Step::Key).collect());
        if let Some(same) = depth.and_then(|_| diffs.iter_mut().find(|diff| diff.path == path)) {
            same.effect = same.effect.max(effect);
            continue;
        }
        let after = at(written, keys);
        let before = at(current, keys).map(|before| as_shown(ty, keys, before, after, row));
        // A removal that sends the default in its place shows what it sends.
        let default = field_at(ty, keys).and_then(|field| field.default.as_ref()).filter(|_| after.is_none());
        let default = default.filter(|default| data_at(&comparison.merged, keys) == Some(default)).map(Value::from);
        diffs.push(AttrDiff {
            path,
            before: before.map(|value| hasher.show(&keys[0], &value)),
            after: after.or(default.as_ref()).map(|value| hasher.show(&keys[0], value)),
            effect,
            undoes_drift: false,
            location: None,
        });
    }
    diffs.sort_by(|a, b| a.path.cmp(&b.path));
    diffs
}

fn effect_of(
    ty: &ResourceType,
    path: &KeyPath,
    written: &Fields,
    current: &Fields,
    row: &ResourceState,
    hasher: SecretHasher,
) -> Effect {
    let after = exposed_at(written, path);
    let before =
        exposed_at(current, path).map(|before| comparable(&as_written(ty, path, before, after, &row.explicit)));
    let after = after.map(comparable);
    let attribute = &path[0];
    // A list's element may change in place while AWS merely respells a create-only field of it.
    let is_unedited = |cursor: PathCursor| {
        let Some(last) = row.last_write.written.get(attribute) else { return false };
        let last = hasher.restore_secrets(&Attributes::from([(attribute.clone(), last.clone())]), written);
        let covered =
            |side: &Fields| covered_values(side.get(attribute).map(comparable).as_ref(), cursor.field(attribute));
        covered(&last) == covered(written)
    };
    let touches = |root: PathCursor| {
        let cursor = path.iter().fold(root, |cursor, key| cursor.field(key));
        cursor.is_covered()
            || covered_values(before.as_ref(), cursor)
                .is_none_or(|before| Some(before) != covered_values(after.as_ref(), cursor))
                && !is_unedited(root)
    };
    if touches(ty.create_only.cursor()) {
        Effect::ForcesReplacement
    } else if touches(ty.conditional_create_only.cursor()) {
        Effect::MayNeedReplacing
    } else {
        Effect::InPlace
    }
}

/// Every leaf that the cursor's set covers, with its path and in no order. `None` if one is not known.
fn covered_values(data: Option<&Data>, cursor: PathCursor) -> Option<Vec<String>> {
    let mut found = Vec::new();
    let mut pending: Vec<_> = data.map(|data| (String::new(), data, cursor)).into_iter().collect();
    while let Some((path, data, cursor)) = pending.pop() {
        match data {
            _ if !cursor.is_touched() => {}
            Data::Map(fields) => {
                pending.extend(fields.iter().map(|(key, field)| (format!("{path}.{key}"), field, cursor.field(key))))
            }
            Data::List(items) => pending.extend(items.iter().map(|item| (path.clone(), item, cursor.element()))),
            _ if holds_unknown(data) => return None,
            _ if cursor.is_covered() => {
                found.push(format!("{path}={}", data.scalar_text().unwrap_or_else(|| text(data))))
            }
            _ => {}
        }
    }
    found.sort();
    Some(found)
}

/// A changed list without the fields that only the cloud has ever set, which would read as removals.
fn as_written(ty: &ResourceType, path: &[String], before: &Value, after: Option<&Value>, explicit: &Explicit) -> Value {
    let in_document = (1..=path.len()).any(|n| matches!(shape_at(ty, &path[..n]), Some(Shape::Document(_)) | None));
    let (Value::List(_), Some(after), false) = (before, after, in_document) else { return before.clone() };
    let past = path.iter().try_fold(explicit, |node, key| node.child(key));
    prune(before, &past.unwrap_or(&Explicit::Unrecorded).union(&Explicit::of(after)))
}

/// The same, but with those among such fields that somebody may have meant. A changed element is sent as written, so an
/// imported lifecycle rule whose filter the files lack would come to cover the whole bucket.
fn as_shown(ty: &ResourceType, path: &[String], before: &Value, after: Option<&Value>, row: &ResourceState) -> Value {
    let (written, last) = (as_written(ty, path, before, after, &row.explicit), &row.last_write);
    let Some(shape) = shape_at(ty, path).filter(|_| written != *before && !last.unread) else { return written };
    // What AWS filled into an object that we made, it will fill in again.
    let first_read = data_at(&last.read, path).filter(|_| row.creation.is_some());
    let filled = first_read.map(|read| Explicit::of(&read.into()));
    let read_only = path.iter().fold(ty.read_only.cursor(), |cursor, key| cursor.field(key));
    with_losses(ty, shape, read_only, before, written, filled.as_ref())
}

/// Gives `pruned` back what `whole` has beyond it, except for defaults, blanks, outputs and what is `filled` in.
fn with_losses(
    ty: &ResourceType,
    shape: &Shape,
    read_only: PathCursor,
    whole: &Value,
    pruned: Value,
    filled: Option<&Explicit>,
) -> Value {
    match (shape, whole, pruned) {
        (Shape::List(list), Value::List(whole), Value::List(pruned)) => {
            let filled = filled.map(Explicit::any_element);
            let each =
                |(whole, pruned)| with_losses(ty, &list.element, read_only.element(), whole, pruned, filled.as_ref());
            Value::List(whole.iter().zip(pruned).map(each).collect())
        }
        (_, Value::Map(whole), Value::Map(mut fields)) => {
            for (key, value) in whole {
                let (read_only, filled) = (read_only.field(key), filled.and_then(|filled| filled.child(key)));
                let Some(inner) = ty.shape_of_entry(shape, key) else { continue };
                let field = if let Shape::Struct(id) = shape { ty.structure(*id).field(key) } else { None };
                let is_default =
                    field.and_then(|field| field.default.as_ref()).is_some_and(|one| *one == comparable(value));
                let kept = match fields.remove(key) {
                    Some(pruned) => with_losses(ty, inner, read_only, value, pruned, filled),
                    None if filled.is_some() || read_only.is_covered() || is_default || is_blank(value) => continue,
                    None => value.clone(),
                };
                fields.insert(key.clone(), kept);
            }
            Value::Map(fields)
        }
        (.., pruned) => pruned,
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Map(fields) => fields.values().all(is_blank),
        Value::Secret(_) | Value::Float(_) => false,
        other => other.expose().is_ok_and(|data| data.is_blank()),
    }
}

fn prune(value: &Value, keep: &Explicit) -> Value {
    match (value, keep.children()) {
        (Value::List(items), _) => {
            let keep = keep.any_element();
            Value::List(items.iter().map(|item| prune(item, &keep)).collect())
        }
        (Value::Map(fields), Some(children)) => Value::Map(
            fields.iter().filter_map(|(key, field)| Some((key.clone(), prune(field, children.get(key)?)))).collect(),
        ),
        _ => value.clone(),
    }
}

fn at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter()
        .try_fold(fields.get(first)?, |value, key| if let Value::Map(fields) = value { fields.get(key) } else { None })
}

fn exposed_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a Value> {
    let expose = |value: &'a Value| if let Value::Secret(secret) = value { secret.expose() } else { value };
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(expose(fields.get(first)?), |value, key| match value {
        Value::Map(fields) => fields.get(key).map(expose),
        _ => None,
    })
}

/// Whether some whole field is an Unknown that `wanted` accepts. A mention in a tag, a document or
/// the middle of a string does not keep a resource in use, so those do not count.
pub(crate) fn holds_reference(ty: &ResourceType, written: &Fields, wanted: &dyn Fn(&Unknown) -> bool) -> bool {
    if ty.only_lists_others() {
        return false;
    }
    let mut pending: Vec<(&Shape, &Value)> =
        written.iter().filter_map(|(name, value)| Some((&ty.attribute(name)?.shape, value))).collect();
    while let Some((shape, value)) = pending.pop() {
        match (shape, value) {
            (Shape::Map(_) | Shape::Json | Shape::Document(_), _) => {}
            (_, Value::Unknown(unknown)) if unknown.parts().len() == 1 && wanted(unknown) => return true,
            (_, Value::Secret(secret)) => pending.push((shape, secret.expose())),
            (Shape::Union(members), _) => pending.extend(members.iter().map(|member| (member, value))),
            (Shape::List(list), Value::List(items)) => pending.extend(items.iter().map(|item| (&*list.element, item))),
            (Shape::OneOrMany(element), Value::List(items)) => {
                pending.extend(items.iter().map(|item| (&**element, item)))
            }
            (Shape::Struct(id), Value::Map(fields)) => {
                pending.extend(
                    fields.iter().filter_map(|(key, field)| Some((&ty.structure(*id).field(key)?.shape, field))),
                );
            }
            _ => {}
        }
    }
    false
}
