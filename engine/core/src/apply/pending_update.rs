//! What a row must say before an update is sent, since the update may land whatever becomes of this run.
//!
//! Say that an update adds a secret, and the run dies. AWS may now return that secret in a read, so the row must
//! already say that its place is secret.

use carina_schema::{Attributes, Data, PathCursor, ResourceType};

use crate::diff::{is_keyed_list, pair};
use crate::digest::{Digest, holds_digest, is_digest};
use crate::state::ResourceState;

/// Whatever either version writes counts as written, and each place that gets a secret counts as secret.
pub(super) fn before_update(ty: &ResourceType, stored: &ResourceState, desired: &ResourceState) -> ResourceState {
    let mut row = stored.clone();
    row.explicit = row.explicit.union(&desired.explicit);
    row.dependency_bindings.extend(desired.dependency_bindings.iter().cloned());
    row.dependency_bindings.sort();
    row.dependency_bindings.dedup();
    note_keyed_elements(ty, &mut row.last_write.attempted, edited(stored, desired));
    hash_secrets(&mut row.attributes, &desired.attributes, ty.write_only.cursor(), ty.create_only.cursor());
    row
}

/// The row after an update that may have done some, all or none of its work: a write-only value that
/// differs is sent again.
pub(super) fn after_doubtful_update(
    ty: &ResourceType,
    stored: &ResourceState,
    desired: &ResourceState,
) -> ResourceState {
    let mut row = before_update(ty, stored, desired);
    let whole = edited(stored, desired).filter(|(name, _)| !is_keyed(ty, name));
    row.last_write.attempted.extend(whole.map(|(name, data)| (name.clone(), data.clone())));
    doubt(&mut row.attributes, &desired.attributes, ty.write_only.cursor(), ty.create_only.cursor());
    row
}

fn edited<'a>(stored: &ResourceState, desired: &'a ResourceState) -> impl Iterator<Item = (&'a String, &'a Data)> {
    desired.attributes.iter().filter(|(name, data)| stored.last_write.written.get(*name) != Some(data))
}

fn is_keyed(ty: &ResourceType, attribute: &str) -> bool {
    ty.attribute(attribute).is_some_and(|field| is_keyed_list(&field.shape))
}

/// AWS adds elements of its own to such a list, so only this can show later which ones were ours.
fn note_keyed_elements<'a>(
    ty: &ResourceType,
    attempted: &mut Attributes,
    edited: impl Iterator<Item = (&'a String, &'a Data)>,
) {
    for (name, data) in edited.filter(|(name, _)| is_keyed(ty, name)) {
        let earlier = attempted.entry(name.clone()).or_insert(Data::List(Vec::new()));
        if let (Data::List(earlier), Data::List(items)) = (earlier, data) {
            let new: Vec<Data> = items.iter().filter(|item| !earlier.contains(item)).cloned().collect();
            earlier.extend(new);
        }
    }
}

fn hash_secrets(stored: &mut Attributes, desired: &Attributes, write_only: PathCursor, create_only: PathCursor) {
    for (key, desired) in desired.iter().filter(|(_, desired)| holds_digest(desired)) {
        let (write_only, create_only) = (write_only.field(key), create_only.field(key));
        match (stored.get_mut(key), desired) {
            _ if create_only.is_covered() => {}
            (Some(held), _) if held == desired || is_digest(held) => {}
            (Some(Data::Map(held)), Data::Map(desired)) => hash_secrets(held, desired, write_only, create_only),
            // State has the only copy of such a value, and a doubt would plan a replacement.
            (Some(_), _) if write_only.is_touched() && create_only.is_touched() => {}
            // Every stored element guides the masking of every element that is read.
            (Some(Data::List(held)), Data::List(desired)) => {
                for item in desired.iter().filter(|item| holds_digest(item)) {
                    let doubted = doubted(item);
                    if !held.contains(item) && !held.contains(&doubted) {
                        held.push(doubted);
                    }
                }
            }
            _ => {
                stored.insert(key.clone(), doubted(desired));
            }
        }
    }
}

fn doubted(data: &Data) -> Data {
    match data {
        Data::List(items) => Data::List(items.iter().map(doubted).collect()),
        Data::Map(fields) => Data::Map(fields.iter().map(|(key, field)| (key.clone(), doubted(field))).collect()),
        _ if is_digest(data) => Digest::doubtful(),
        _ => data.clone(),
    }
}

fn doubt(stored: &mut Attributes, desired: &Attributes, write_only: PathCursor, create_only: PathCursor) {
    for (key, desired) in desired {
        let (write_only, create_only) = (write_only.field(key), create_only.field(key));
        match desired {
            _ if !write_only.is_touched() || create_only.is_covered() || stored.get(key) == Some(desired) => {}
            _ if write_only.is_covered() && !create_only.is_touched() => {
                drop(stored.insert(key.clone(), Digest::doubtful()))
            }
            Data::Map(desired) => {
                if let Data::Map(stored) = stored.entry(key.clone()).or_insert_with(|| Data::Map(Attributes::new())) {
                    doubt(stored, desired, write_only, create_only);
                }
            }
            Data::List(desired) => {
                let Some(Data::List(stored)) = stored.get_mut(key) else { continue };
                for (partner, desired) in pair(desired, stored).into_iter().zip(desired) {
                    if let (Some(Data::Map(stored)), Data::Map(desired)) = (partner.map(|at| &mut stored[at]), desired)
                    {
                        doubt(stored, desired, write_only.element(), create_only.element());
                    }
                }
            }
            _ => {}
        }
    }
}
