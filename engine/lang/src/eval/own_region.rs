//! The region that `read aws.meta.Region` gives. It is found while loading, so that it can be an index, a condition or a
//! prefix. If it comes from another stack, the planner supplies it.

use std::rc::Rc;
use std::sync::Arc;

use carina_schema::DEFAULT_REGION;

use super::{Evaluator, ROOT};
use crate::ResourceId;
use crate::term::Kind;
use crate::tree::{Entry, Form};

pub(super) fn region_of(evaluator: &mut Evaluator, read: ResourceId) -> Option<Arc<str>> {
    if let Some(known) = evaluator.regions.get(&read) {
        return known.clone();
    }
    evaluator.regions.insert(read, None);
    let region = find(evaluator, read);
    evaluator.regions.insert(read, region.clone());
    region
}

/// What is wrong on the way is reported when the provider and the `read` are finished.
fn find(evaluator: &mut Evaluator, read: ResourceId) -> Option<Arc<str>> {
    if evaluator.is_lone_module() {
        return None;
    }
    if evaluator.regions.len() == 1 {
        for (position, definition) in evaluator.directory(ROOT).definitions.iter().enumerate() {
            if definition.value().is_some_and(|value| matches!(value.form, Form::Provider { .. })) {
                evaluator.force(ROOT, position);
            }
        }
    }
    let declared = Rc::clone(&evaluator.resources[read.0]);
    let chosen = evaluator.body(&declared).1.provider.map(|(id, _)| id);
    let id = chosen.or_else(|| evaluator.default_provider(&declared.schema.name, declared.mode))?;
    let provider = Rc::clone(&evaluator.providers[id.0]);
    // Its other settings, such as its tags, may well use the region.
    let is_other = |entry: &Entry| !matches!(entry, Entry::Assign(setting) if &*setting.name.text == "region");
    let settings = evaluator.fields(&provider.body, &evaluator.scope(ROOT), &mut |_, entry, _| is_other(entry));
    let Some(setting) = settings.first() else { return Some(DEFAULT_REGION.into()) };
    match evaluator.provider_setting(setting, &provider).ok()?.kind {
        Kind::Enum(region) => Some(region),
        _ => None,
    }
}
