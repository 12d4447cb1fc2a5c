//! Plans what is deleted without a successor, and what is forgotten.

use std::sync::Arc;

use carina_lang::{Address, Diagnostic, Fields, ProviderId, Resource, ResourceName};
use carina_schema::{Attributes, ResourceType};
use hashbrown::HashMap;

use super::Planner;
use super::current::read_row;
use super::location_check::was_in;
use super::replace::PROTECTED;
use crate::identity::{has_row, holds_state};
use crate::plan::{AccountRegion, Action, Change, DeleteReason, Goal, object};
use crate::provider::{Creation, Identifier};
use crate::secrets::{Agreement, mark_secrets};
use crate::state::ResourceState;

/// An object to delete.
#[derive(Clone)]
pub(crate) struct Deletion {
    pub address: Address,
    pub schema: Arc<ResourceType>,
    pub provider: ProviderId,
    pub identifier: Identifier,
    pub attributes: Attributes,
    /// The names of what it uses, which must outlive it.
    pub dependencies: Vec<ResourceName>,
    pub force: bool,
}

pub(super) fn plan_deletions(planner: &mut Planner) {
    let inputs = planner.inputs;
    let matching = inputs.matching;
    let resources = inputs.config.resources.iter().zip(&matching.addresses);
    let mut declared: HashMap<&Address, &Resource> = HashMap::with_capacity(resources.len());
    declared.extend(resources.filter(|(r, _)| has_row(r)).map(|(r, address)| (address, r)));
    let is_orphan = |address| matching.orphans.binary_search(address).is_ok();
    for (address, row) in &matching.state.rows {
        if matching.forgotten.contains(address) {
            add_forget(planner, address, row);
            continue;
        }
        let (Some(&provider), Some(schema)) =
            (matching.routes.get(address), inputs.config.loader.catalog.get(&address.ty))
        else {
            continue;
        };
        let row = &Arc::clone(planner.taken_back.get(address).unwrap_or(row));
        let resource = declared.get(address).copied();
        let force = resource.map_or(row.directives.force_delete, |resource| resource.directives.force_delete);
        let is_retained = resource.map_or(row.directives.retain, |resource| resource.directives.retain);
        let end = |reason| if is_retained { Action::Forget } else { Action::Delete { reason } };
        let deletion = |identifier: &Identifier, attributes: Attributes, dependencies: &[ResourceName]| Deletion {
            address: address.clone(),
            schema: Arc::clone(&schema),
            provider,
            identifier: identifier.clone(),
            attributes,
            dependencies: dependencies.to_vec(),
            force,
        };
        for old in &row.deposed {
            let deletion = deletion(&old.identifier, old.attributes.clone(), &old.dependency_bindings);
            add_removal(planner, deletion, &old.attributes, old.creation.clone(), end(DeleteReason::Deposed));
        }
        let reason = match inputs.options.goal {
            Goal::Converge if is_orphan(address) => DeleteReason::Orphan,
            Goal::Destroy | Goal::ForceDestroy | Goal::Reread
                if !holds_state(address, row, &inputs.context.location) =>
            {
                DeleteReason::Destroy
            }
            _ => continue,
        };
        let Some(identifier) = &row.identifier else { continue };
        match read_row(planner, address, &schema, provider, Arc::clone(row)) {
            Ok(Some(existing)) => {
                planner.errors.extend(protection(address, row, resource, inputs.options.goal).filter(|_| !is_retained));
                add_removal(
                    planner,
                    deletion(identifier, (*existing.current).clone(), &row.dependency_bindings),
                    &row.attributes,
                    row.creation.clone(),
                    end(reason),
                );
            }
            Ok(None) if was_in(&schema, row, &inputs.context.targets[provider.0]) => {}
            // It may be alive elsewhere, so dropping its row is a change to approve.
            Ok(None) => add_forget(planner, address, row),
            Err(error) => planner.errors.push(error),
        }
    }
}

fn add_removal(
    planner: &mut Planner,
    deletion: Deletion,
    stored: &Attributes,
    creation: Option<Creation>,
    action: Action,
) {
    let inputs = planner.inputs;
    let before = mark_secrets(&deletion.attributes, &Fields::new(), stored, Agreement::Unsure);
    let before = inputs.digests.for_row(&deletion.address).show_all(&before);
    let target = inputs.context.targets[deletion.provider.0].clone();
    let retained = action == Action::Forget;
    let change = bare_change(&deletion.address, action, target);
    planner.changes.push(Change {
        identifier: Some(deletion.identifier.clone()),
        creation,
        retained,
        before: Some(before),
        ..change
    });
    if retained { &mut planner.retained } else { &mut planner.deletions }.push(deletion);
}

fn add_forget(planner: &mut Planner, address: &Address, row: &ResourceState) {
    let target = AccountRegion { account: row.account.clone(), region: row.region.clone().unwrap_or_default() };
    let block = planner.inputs.config.removals.iter().find(|removed| removed.from == *address);
    planner.changes.push(Change {
        identifier: row.identifier.clone(),
        creation: row.creation.clone(),
        before: Some(object(&row.attributes)),
        location: block.map(|removed| removed.span.location()),
        ..bare_change(address, Action::Forget, target)
    });
}

/// A declaration has the last word. Without one, what state recorded holds.
fn protection(address: &Address, row: &ResourceState, declared: Option<&Resource>, goal: Goal) -> Option<Diagnostic> {
    let is_protected = declared.map_or(row.directives.prevent_destroy, |resource| resource.directives.prevent_destroy);
    let help = match goal {
        Goal::Converge => "declare it again and apply without the directive first, or keep it with a `removed` block",
        Goal::Destroy => "remove the directive, or pass --force",
        Goal::ForceDestroy | Goal::Reread => return None,
    };
    let mut error =
        Diagnostic::error(PROTECTED, format!("{address} would be deleted, but it has prevent_destroy")).help(help);
    error.span = declared.map(|resource| resource.span.clone());
    is_protected.then_some(error)
}

pub(super) fn bare_change(address: &Address, action: Action, target: AccountRegion) -> Change {
    Change {
        address: address.clone(),
        action,
        target,
        identifier: None,
        creation: None,
        moved_from: None,
        imported: None,
        taken_back: false,
        retained: false,
        placeholder_for_loop: None,
        before: None,
        after: None,
        diffs: Vec::new(),
        directives: Vec::new(),
        sent_again: Vec::new(),
        may_be_respelling: false,
        location: None,
    }
}
