//! Writes into a stack's files the values that have been changed in AWS.

use std::collections::BTreeSet;

use carina_core::Drifted;
use carina_core::plan::{AttrDiff, Change, PlanOptions, PlanValue, Uncovered, uncovered};
use carina_edit::{Obstacle, rewrite_value};
use carina_lang::{Address, AttrPath};
use carina_schema::Data;

use super::{OpenStack, Patch, first_cause, patched};
use crate::masking::mask_drift;
use crate::problem::Problem;

/// Each value takes a plan of its own.
const MAX_VALUES: usize = 200;

/// A value that AWS has otherwise than the files.
struct Difference {
    address: Address,
    path: AttrPath,
    written: Option<PlanValue>,
    in_aws: Option<PlanValue>,
    /// The files have changed it too, since the last apply.
    is_edited: bool,
}

/// Adds its edits to `patch`.
pub async fn keep_values(stack: &mut OpenStack, options: &PlanOptions, patch: &mut Patch) {
    let mut now = match look(stack, options, patch).await {
        Ok(now) => now,
        Err(problems) => return patch.note_unplanned(&stack.path, &problems),
    };
    for address in &now.drift.vanished {
        patch.left.push(format!("{address} is gone from AWS. To leave it so, take out its declaration"));
    }
    let mut tried = BTreeSet::new();
    while let Some(next) =
        differences(&now).into_iter().find(|one| tried.insert((one.address.clone(), one.path.clone())))
    {
        if tried.len() > MAX_VALUES {
            return patch
                .left
                .push(format!("{} has more than {MAX_VALUES} such values. Ask again for the rest", stack.path));
        }
        let what = format!("{} of {}", next.path, next.address);
        match keep(stack, options, patch, &now, &next).await {
            Ok((edited, then)) => {
                (*patch, now) = (edited, then);
                patch.done.push(format!("{what} is now written as AWS has it"));
            }
            Err(why) => patch.left.push(format!("{what} {why}")),
        }
    }
}

async fn look(stack: &mut OpenStack, options: &PlanOptions, patch: &Patch) -> Result<Drifted, Vec<Problem>> {
    let config = patched(&stack.config, patch).await?;
    stack.state.drift(&config, options).await.map_err(Problem::from_engine)
}

/// They are taken from the plan as it would be shown, so that what is named like a secret counts as one.
fn differences(now: &Drifted) -> Vec<Difference> {
    let (mut plan, mut drift) = (now.plan.clone(), now.drift.clone());
    mask_drift(&mut drift, &mut plan);
    let difference = |change: &Change, diff: &AttrDiff| Difference {
        address: change.address.clone(),
        path: diff.path.clone(),
        written: None,
        in_aws: diff.after.clone(),
        is_edited: false,
    };
    let mut found = Vec::new();
    for change in plan.changes.iter().chain(&plan.kept_drift) {
        let drifted = || drift.changed.iter().filter(|one| one.address == change.address).flat_map(|one| &one.diffs);
        for diff in &change.diffs {
            let Some(since) = drifted().find(|other| other.path.overlaps(&diff.path)) else { continue };
            let applied = diff.path.0.strip_prefix(&since.path.0[..]).map(|rest| since.before.as_ref()?.at(rest));
            let (written, in_aws, is_edited) =
                (diff.after.clone(), diff.before.clone(), applied != Some(diff.after.as_ref()));
            found.push(Difference { written, in_aws, is_edited, ..difference(change, diff) });
        }
    }
    for change in &drift.unset {
        found.extend(change.diffs.iter().map(|diff| difference(change, diff)));
    }
    found
}

/// Gives the patch with that edit and the stack as it then is, or the reason why not.
async fn keep(
    stack: &mut OpenStack,
    options: &PlanOptions,
    patch: &Patch,
    now: &Drifted,
    Difference { address, path, written, in_aws, is_edited }: &Difference,
) -> Result<(Patch, Drifted), String> {
    let resource = now.declaration(address).ok_or("is no longer declared")?;
    let (written, in_aws) = (written.as_ref().map(plain).transpose()?, in_aws.as_ref().map(plain).transpose()?);
    if *is_edited {
        return Err("also has a change in the files that is not applied yet, which this would lose".to_owned());
    }
    if written.is_none() && in_aws.is_none() {
        return Err("is gone from AWS, and the files do not set it. `carina-bot state refresh` accepts that".to_owned());
    }
    let rewrites = rewrite_value(&now.config, resource, &path.0, written.as_ref(), in_aws.as_ref());
    let rewrites = rewrites.map_err(|obstacle| match obstacle {
        Obstacle::Computed(at) => format!("is computed, at {at}"),
        Obstacle::InModule(at) => format!("is written in a module, which others may share, at {at}"),
    })?;
    let mut edited = patch.clone();
    for rewrite in rewrites {
        let file = rewrite.file.path.clone();
        let editing = edited.edit(&*stack.config.loader.files, &file, |text| rewrite.apply(text));
        editing.map_err(|error| format!("is in {}, which cannot be read: {error}", file.display()))?;
    }
    let then = look(stack, options, &edited).await;
    let then = then.map_err(|problems| format!("cannot be written as AWS has it: {}", first_cause(&problems)))?;
    let others = uncovered(&then.plan, &[&now.plan]);
    if let Some(other) = others.iter().find_map(|one| shared_with(one, address, path)) {
        return Err(format!("is shared: the same edit would change {other}"));
    }
    let changes = then.plan.changes.iter().chain(&then.plan.kept_drift).filter(|change| change.address == *address);
    if !others.is_empty() || changes.flat_map(|change| &change.diffs).any(|diff| diff.path.overlaps(path)) {
        return Err("cannot be written so that the plan leaves it alone".to_owned());
    }
    Ok((edited, then))
}

fn plain(value: &PlanValue) -> Result<Data, &'static str> {
    let value = value.to_value().ok_or("is secret")?;
    let data = value.expose().map_err(|_| "is computed from what is not known yet")?;
    // Masking leaves this in a text of which only a part is secret.
    let is_masked = serde_json::to_string(&data).is_ok_and(|text| text.contains(crate::masking::MASK));
    if is_masked { Err("is secret") } else { Ok(data) }
}

fn shared_with(change: &Uncovered, edited: &Address, at: &AttrPath) -> Option<String> {
    match change {
        Uncovered::Attribute { address, path } if address == edited && path.overlaps(at) => None,
        Uncovered::Attribute { address, path } | Uncovered::Directive { address, path } => {
            Some(format!("{path} of {address}"))
        }
        Uncovered::Action { address } => Some(address.to_string()),
        Uncovered::Export { name } => Some(format!("the export {name}")),
    }
}
