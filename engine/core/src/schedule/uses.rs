//! Finds where the states of other stacks name the objects that a plan deletes.
//!
//! It goes by the values themselves and not by the exports, since those change as soon as the successors exist. So an
//! apply that comes after a crash finds the same uses, and so does one that reads a value through a third stack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use carina_lang::Address;
use carina_schema::{Attributes, Data, ResourceType, Shape};

use crate::backend::StateLocation;
use crate::plan::{AccountRegion, Tie, Use};
use crate::planner::{Deletion, ExecutablePlan};
use crate::state::{ResourceState, State};

/// A shorter output, such as a status or an account's ID, says nothing of which object is meant.
const SHORTEST_OUTPUT: usize = 13;

/// A text by which others can name one of the deleted objects.
struct Handle<'a> {
    text: &'a str,
    deletion: usize,
    /// It is the ID or the ARN that AWS gave, so nothing else has it by chance.
    is_own_id: bool,
}

/// The uses of each of `deletions`.
pub(super) fn find_uses(
    deletions: &[&Deletion],
    executable: &ExecutablePlan,
    users: &BTreeMap<StateLocation, Arc<State>>,
) -> Vec<Vec<Use>> {
    let handles: Vec<_> = deletions.iter().enumerate().flat_map(|(at, deletion)| handles_of(deletion, at)).collect();
    let search = AhoCorasick::new(handles.iter().map(|handle| handle.text)).expect("a state is far below its limits");
    let mut found = vec![BTreeSet::new(); deletions.len()];
    for (location, address, row) in users.iter().flat_map(|(location, state)| rows_of(location, state)) {
        let Some(ty) = executable.config.loader.catalog.get(&address.ty) else { continue };
        for (attribute, text, is_field) in declared_texts(&ty, row) {
            for hit in search.find_overlapping_iter(text).filter(|hit| stands_alone(text, hit.start(), hit.end())) {
                let handle = &handles[hit.pattern()];
                let Deletion { schema: deleted, provider, .. } = deletions[handle.deletion];
                if !handle.is_own_id && is_elsewhere(row, deleted, &executable.context.targets[provider.0]) {
                    continue;
                }
                let tie = if !is_field || hit.len() != text.len() {
                    Tie::Mentions
                } else if handle.is_own_id && deleted.can_be_held()
                    || ty.attributes_naming(&deleted.name).contains(&attribute)
                {
                    Tie::Holds
                } else if handle.is_own_id {
                    Tie::Needs
                } else {
                    Tie::Mentions
                };
                let (state, address, attribute) = (location.clone(), address.clone(), attribute.to_owned());
                found[handle.deletion].insert(Use { state, address, attribute, tie });
            }
        }
    }
    found.into_iter().map(Vec::from_iter).collect()
}

fn handles_of(deletion: &Deletion, position: usize) -> Vec<Handle<'_>> {
    let ty = &deletion.schema;
    let handle = |text, is_own_id| Handle { text, deletion: position, is_own_id };
    let mut handles = vec![handle(deletion.identifier.0.as_str(), ty.is_identified_by_aws())];
    for (name, text) in deletion.attributes.iter().filter_map(|(name, data)| Some((name, data.as_str()?))) {
        if ty.read_only.has_attribute(name) && text.len() >= SHORTEST_OUTPUT {
            let identifies = ty.primary_identifier.iter().any(|part| part.as_attribute() == Some(name));
            handles.push(handle(text, identifies || name == "arn"));
        } else if ty.unique_name.as_ref() == Some(name) {
            handles.push(handle(text, false));
        }
    }
    handles.retain(|handle| !handle.text.is_empty());
    handles
}

fn rows_of<'a>(
    location: &'a StateLocation,
    state: &'a State,
) -> impl Iterator<Item = (&'a StateLocation, &'a Address, &'a ResourceState)> {
    state.rows.iter().map(move |(address, row)| (location, address, &**row))
}

/// In another account or region, the same name means another object.
fn is_elsewhere(user: &ResourceState, deleted: &ResourceType, place: &AccountRegion) -> bool {
    let is_other_account = user.account.iter().zip(&place.account).any(|(one, other)| one != other);
    is_other_account || !deleted.is_global() && user.region.as_ref().is_some_and(|region| *region != place.region)
}

/// What the files did not write is AWS's echo of something that they did, and ends with that: a load balancer's
/// `subnet_mappings` follow its `subnets`, and a security group lists the rules that are resources of their own.
fn declared_texts<'a>(ty: &ResourceType, row: &'a ResourceState) -> Vec<(&'a str, &'a str, bool)> {
    let written = &row.last_write.written;
    let sent = [written, &row.last_write.attempted].map(|attributes| texts_of(ty, attributes)).concat();
    let mut texts = texts_of(ty, &row.attributes);
    texts.retain(|(attribute, text, _)| match written.get(*attribute) {
        Some(Data::List(items)) if items.iter().all(|item| matches!(item, Data::Map(_))) => {
            sent.iter().any(|(_, other, _)| other == text)
        }
        _ => row.explicit.children().is_none_or(|declared| declared.contains_key(*attribute)),
    });
    // A deposed object is still in AWS, and still uses what it did.
    texts.extend(row.deposed.iter().flat_map(|old| texts_of(ty, &old.attributes)));
    texts
}

/// Each text with its attribute, and whether it is in a field that can tie the object to another.
fn texts_of<'a>(ty: &ResourceType, attributes: &'a Attributes) -> Vec<(&'a str, &'a str, bool)> {
    let can_refer = |name: &str| !ty.only_lists_others() && !ty.is_free_text(name);
    let mut pending: Vec<(&str, Option<&Shape>, &Data)> = Vec::new();
    for (name, data) in attributes.iter().filter(|(name, _)| !ty.read_only.has_attribute(name)) {
        pending.push((name, ty.attribute(name).map(|field| &field.shape).filter(|_| can_refer(name)), data));
    }
    let mut texts = Vec::new();
    while let Some((attribute, shape, data)) = pending.pop() {
        match data {
            Data::String(text) => {
                let is_field = !matches!(shape, None | Some(Shape::Json | Shape::Document(_)));
                texts.push((attribute, text.as_str(), is_field));
            }
            Data::List(items) => {
                let element = match shape {
                    Some(Shape::List(list)) => Some(&*list.element),
                    Some(Shape::OneOrMany(element)) => Some(&**element),
                    _ => None,
                };
                pending.extend(items.iter().map(|item| (attribute, element, item)));
            }
            Data::Map(fields) => pending.extend(fields.iter().map(|(key, field)| {
                let known = if let Some(Shape::Struct(id)) = shape { ty.structure(*id).field(key) } else { None };
                (attribute, known.map(|known| &known.shape).filter(|_| can_refer(key)), field)
            })),
            Data::Bool(_) | Data::Int(_) | Data::Float(_) => {}
        }
    }
    texts
}

/// `web` is named in `role/web`, and not in `web-2` or `cobweb`.
fn stands_alone(text: &str, start: usize, end: usize) -> bool {
    let goes_on = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    !text[..start].ends_with(goes_on) && !text[end..].starts_with(goes_on)
}
