//! Takes a deposed object back, in place of making yet another.
//!
//! A VPC is replaced, the old one cannot be deleted, and the change is reverted. The files now describe the old VPC, in
//! which everything still runs. So its row gets it back, and the newer one is deposed and deleted.

use std::sync::Arc;

use carina_lang::{Fields, ResourceId};

use super::Planner;
use super::current::{Presence, read_or_request, rehashed_row};
use super::decision::Existing;
use super::desired::{DesiredState, name_later};
use super::reads::{Answer, ReadInput, ReadSubject};
use super::replace::need_to_replace;
use super::resource::shown_diffs;
use crate::diff::{Comparison, compare, restore};
use crate::identity::holds_state;
use crate::plan::{AttrDiff, Effect, Refresh};
use crate::state::ResourceState;

/// The deposed object that is to serve the resource again, if the alternative is a new one.
pub(super) fn take_back(
    planner: &mut Planner,
    id: ResourceId,
    resolved: &Fields,
    presence: &Presence,
) -> Option<Existing> {
    let inputs = planner.inputs;
    let (resource, address) = (&inputs.config.resources[id.0], &inputs.matching.addresses[id.0]);
    let stored = inputs.matching.state.rows.get(address).filter(|row| !row.deposed.is_empty())?;
    let route = inputs.matching.routes.get(address)?;
    if inputs.context.targets[route.0] != inputs.context.targets[resource.provider.0] {
        return None;
    }
    let row = match presence {
        // Its object would be deleted, and planning the replacement says why that is refused.
        Presence::Present(..)
            if resource.directives.prevent_destroy || holds_state(address, stored, &inputs.context.location) =>
        {
            return None;
        }
        Presence::Present(current, None) => {
            need_to_replace(planner, id, resolved, &differences(planner, id, resolved, current).1)?;
            ResourceState::clone(&current.row)
        }
        Presence::Vanished => stored.without(stored.identifier.as_ref()?),
        Presence::Absent => ResourceState::clone(stored),
        Presence::Present(_, Some(_)) | Presence::Unread(_) => return None,
    };
    let taken = row.deposed.iter().rev().find_map(|old| {
        let candidate = read(planner, id, row.taking_back(old), resolved)?;
        let (comparison, diffs) = differences(planner, id, resolved, &candidate);
        let fits = comparison.drifted.is_empty()
            && diffs.iter().all(|diff| diff.effect == Effect::InPlace)
            && need_to_replace(planner, id, resolved, &diffs).is_none();
        fits.then_some(candidate)
    })?;
    planner.vanished.retain(|other| other != address);
    planner.taken_back.insert(address.clone(), Arc::clone(&taken.row));
    Some(taken)
}

/// `None` if the object is gone, or has yet to be read.
fn read(planner: &mut Planner, id: ResourceId, row: ResourceState, resolved: &Fields) -> Option<Existing> {
    let inputs = planner.inputs;
    let (resource, address) = (&inputs.config.resources[id.0], &inputs.matching.addresses[id.0]);
    let row = rehashed_row(planner, address, resource, &Arc::new(row), resolved);
    if inputs.options.refresh != Refresh::Live {
        let current = row.attributes.clone();
        return Some(Existing::new(row, None, current));
    }
    let about = ReadSubject::Object(row.identifier.clone()?);
    let Answer::Found(observed) = read_or_request(planner, resource, address, about, ReadInput::Row(Arc::clone(&row)))?
    else {
        return None;
    };
    let current = restore(&resource.schema, &observed, &row);
    Some(Existing::new(row, Some(observed), current))
}

fn differences(
    planner: &Planner,
    id: ResourceId,
    resolved: &Fields,
    existing: &Existing,
) -> (Comparison, Vec<AttrDiff>) {
    let inputs = planner.inputs;
    let resource = &inputs.config.resources[id.0];
    let hasher = inputs.digests.for_row(&inputs.matching.addresses[id.0]);
    let desired = DesiredState::in_place(resource, resolved.clone(), existing, name_later).fields;
    let comparison = compare(&resource.schema, &desired, &existing.current, &existing.row, &[], hasher);
    let diffs = shown_diffs(planner, id, &comparison, &desired, existing);
    (comparison, diffs)
}
