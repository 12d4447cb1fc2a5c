//! Adds to a type the facts about what AWS does with it. A fact about a field that the type lacks is passed over: it
//! may be for another type of the service, or a fetched schema may have lost the field.

use super::{Located, fields_at};
use crate::facts::{Facts, FieldPath};
use crate::{Additions, Data, Field, ListShape, ResourceType, Shape};

pub(super) fn add(ty: &mut ResourceType, facts: &Facts) {
    ty.holds_data = facts.any(|facts| facts.holds_data);
    ty.grants_access = facts.any(|facts| facts.grants_access);
    ty.inline_lists = facts.all(|facts| &facts.inline_lists).cloned().collect();
    ty.changed_by_updates = facts.all(|facts| &facts.changed_by_updates).collect();
    let duplicates = facts.all(|facts| &facts.duplicates);
    let has = |name: &str| ty.structs.iter().any(|structure| structure.field(name).is_some());
    ty.duplicates = duplicates.filter(|pair| has(&pair.field) && has(&pair.copy)).cloned().collect();
    let once = facts.all(|facts| &facts.sent_only_when_changed).filter_map(|path| Located::by_path(&ty.structs, path));
    ty.sent_only_when_changed = once.map(|found| found.pattern).collect();
    add_read_rules(ty, facts);
    add_defaults(ty, facts);
    if let Some(copied) = facts.first(|facts| facts.copies_object.as_ref()) {
        crate::object::add_object_digest(ty, copied);
    }
}

fn add_read_rules(ty: &mut ResourceType, facts: &Facts) {
    for path in facts.all(|facts| &facts.unordered) {
        edit_list(ty, path, |list| list.ordered = false);
    }
    for (path, additions) in facts.all(|facts| &facts.additions) {
        edit_list(ty, path, |list| (list.additions, list.ordered) = (additions.clone(), false));
    }
    for (path, rule) in facts.all(|facts| &facts.read_back) {
        edit(ty, path, |field| {
            if let Some(string) = field.shape.string_mut() {
                string.read_back = rule.clone();
            }
        });
    }
    for path in facts.all(|facts| &facts.read_in_milliseconds) {
        edit(ty, path, |field| {
            if let Shape::Float(number) = &mut field.shape {
                number.read_in_milliseconds = true;
            }
        });
    }
    for (path, other) in facts.all(|facts| &facts.read_as) {
        edit(ty, path, |field| field.read_as = Some(other.clone()));
    }
    for (path, condition) in facts.all(|facts| &facts.ignored_unless) {
        edit(ty, path, |field| field.ignored_unless = Some(condition.clone()));
    }
}

fn add_defaults(ty: &mut ResourceType, facts: &Facts) {
    for (path, default) in facts.all(|facts| &facts.defaults) {
        edit(ty, path, |field| {
            // A fetched schema is newer than the facts.
            if !field.required {
                field.default.get_or_insert_with(|| default.clone());
            }
        });
    }
    for (path, other) in facts.all(|facts| &facts.default_unless) {
        edit(ty, path, |field| field.default_unless = Some(other.clone()));
    }
    for (path, default) in facts.all(|facts| &facts.sent_defaults) {
        edit(ty, path, |field| (field.default, field.default_is_sent) = (Some(default.clone()), true));
    }
    for (path, values) in facts.all(|facts| &facts.default_elements) {
        edit_list(ty, path, |list| {
            let Additions::ByKey(key_field) = &list.additions else { return };
            let element = |(key, value): (&String, &String)| {
                Data::Map(
                    [(key_field.clone(), key.as_str().into()), ("value".to_owned(), value.as_str().into())].into(),
                )
            };
            list.default_elements = values.iter().map(element).collect();
        });
    }
}

fn edit(ty: &mut ResourceType, path: &FieldPath, change: impl Fn(&mut Field)) {
    fields_at(&mut ty.structs, path).into_iter().for_each(change);
}

fn edit_list(ty: &mut ResourceType, path: &FieldPath, change: impl Fn(&mut ListShape)) {
    edit(ty, path, |field| {
        if let Shape::List(list) = &mut field.shape {
            change(list);
        }
    });
}
