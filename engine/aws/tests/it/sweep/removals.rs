//! Which removals the sandbox ignored, judged from what it was sent and what it holds, and what must follow.

use std::collections::BTreeSet;

use anyhow::ensure;
use carina_core::apply::{ApplyReport, Outcome};
use carina_core::plan::{Action, AttrDiff, Plan};
use carina_sandbox::{Call, Resource};
use carina_schema::{ResourceType, snake};
use serde_json::Value as Json;

/// The top-level attributes in which a patch removed a value that is still there.
#[derive(Debug, Default)]
pub struct Ignored {
    pub certainly: BTreeSet<String>,
    /// The value is hollow, or no read shows what was written in it, so a read may not tell it from none.
    pub perhaps: BTreeSet<String>,
}

pub fn ignored(ty: &ResourceType, before: &[Resource], calls: &[Call], after: &[Resource]) -> Ignored {
    let operations = calls.iter().filter_map(|call| call.document.as_ref()?.as_array()).flatten();
    let removed = operations.filter(|operation| operation["op"] == "remove").filter_map(|one| one["path"].as_str());
    let held = |resources: &[Resource], path: &str| {
        resources.iter().find(|resource| resource.type_name == ty.cloud_name)?.properties.pointer(path).cloned()
    };
    let mut ignored = Ignored::default();
    for path in removed.filter(|path| held(before, path).is_some()) {
        let (Some(value), Some(property)) = (held(after, path), path.split('/').nth(1)) else { continue };
        let name = name_of(ty, property);
        let is_unseen = is_hollow(&value) || shows_nothing_written(ty, &name, &value);
        if is_unseen { &mut ignored.perhaps } else { &mut ignored.certainly }.insert(name);
    }
    ignored
}

/// The attribute for a top-level property, which a type of the `aws` provider may have under another name.
fn name_of(ty: &ResourceType, property: &str) -> String {
    let name = ty.root().field_by_cloud_name(property).map_or_else(|| snake(property), |field| field.name.clone());
    let mut moved = ty.translation.iter().flat_map(|translation| translation.moved_attributes());
    moved.find(|(_, path)| path.split('.').next() == Some(&name)).map_or(name, |(own, _)| own.to_owned())
}

/// A struct that has only write-only values, and the read-only ones that AWS adds.
fn shows_nothing_written(ty: &ResourceType, name: &str, value: &Json) -> bool {
    let is_hidden = |key: &String| {
        [&ty.write_only, &ty.read_only].iter().any(|paths| paths.cursor().field(name).field(&snake(key)).is_covered())
    };
    value.as_object().is_some_and(|fields| fields.keys().all(is_hidden))
}

fn is_hollow(value: &Json) -> bool {
    match value {
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.iter().all(is_hollow),
        Json::Object(object) => object.values().all(is_hollow),
        _ => false,
    }
}

pub fn ensure_reported(ignored: &Ignored, report: &ApplyReport) -> anyhow::Result<()> {
    let details = report.results.iter().filter_map(|result| match &result.outcome {
        Outcome::Partial { detail } => Some(detail.as_str()),
        _ => None,
    });
    let said: String = details.collect();
    let unnamed: Vec<_> = ignored.certainly.iter().filter(|name| !said.contains(*name)).collect();
    ensure!(unnamed.is_empty(), "the apply does not name {unnamed:?}: {said}");
    Ok(())
}

pub fn ensure_only_pending(ignored: &Ignored, plan: &Plan) -> anyhow::Result<()> {
    let actions: Vec<&Action> = plan.changes.iter().map(|change| &change.action).collect();
    ensure!(actions == [&Action::Update], "after {ignored:?} the next plan has {actions:?}");
    let diffs: Vec<&AttrDiff> = plan.changes.iter().flat_map(|change| &change.diffs).collect();
    let is_in = |diff: &AttrDiff, name: &String| diff.path.to_string().split(['.', '[']).next() == Some(name);
    let lost: Vec<_> = ignored.certainly.iter().filter(|name| !diffs.iter().any(|diff| is_in(diff, name))).collect();
    ensure!(lost.is_empty(), "ignored and not pending: {lost:?}");
    let is_expected = |diff: &AttrDiff| ignored.certainly.union(&ignored.perhaps).any(|name| is_in(diff, name));
    let extra: Vec<_> = diffs.into_iter().filter(|diff| !is_expected(diff)).collect();
    ensure!(extra.is_empty(), "pending and not ignored: {}", serde_json::to_string(&extra)?);
    Ok(())
}
