//! The list of objects that have `on_delete = retain`, kept beside the state.
//!
//! Rows say so too, but Carina drops our fields when it saves. If the declaration then went, the object would be deleted.
//! The list names objects and not rows, so it also holds when Carina has moved a row. It lies in the journal's folder,
//! which every reader lists and may read: a stack that retains nothing needs no further request and no new permission.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_lang::Address;
use serde::{Deserialize, Serialize};

use super::journal::SegmentId;
use super::{ResourceState, State};
use crate::backend::{BackendError, Condition, StateStore, Version, get_with_retry, put_confirmed, with_retry};
use crate::error::Error;
use crate::provider::Identifier;

const FORMAT_VERSION: u32 = 1;

/// The list as it is stored.
#[derive(Clone, Default)]
pub(crate) struct RetainedList {
    objects: BTreeSet<RetainedObject>,
    /// `None` if there is no list.
    pub version: Option<Version>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct RetainedObject {
    resource_type: String,
    identifier: Identifier,
    /// Two regions or accounts can have an object of one name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provider_instance: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    format_version: u32,
}

#[derive(Serialize, Deserialize)]
struct Document {
    format_version: u32,
    write_id: String,
    objects: BTreeSet<RetainedObject>,
}

impl RetainedList {
    /// `listed` has the keys in the journal's folder.
    pub async fn read(store: &StateStore, listed: &[String]) -> Result<Self, Error> {
        let key = key_in(store);
        if !listed.contains(&key) {
            return Ok(Self::default());
        }
        let object = get_with_retry(&*store.backend, &key).await.map_err(|error| store.failed("read", error))?;
        let Some(object) = object else { return Ok(Self::default()) };
        let damaged = |error| {
            store.problem(format!(
                "{key}, the list of what is retained, is damaged: {error}. Restore an earlier version of it"
            ))
        };
        match serde_json::from_slice::<Header>(&object.body).map_err(damaged)?.format_version {
            FORMAT_VERSION => {
                let Document { objects, .. } = serde_json::from_slice(&object.body).map_err(damaged)?;
                Ok(Self { objects, version: Some(object.version) })
            }
            later => Err(store.problem(format!("{key} has version {later}. Use a later carina-bot"))),
        }
    }

    /// Gives the directive back to each row that has a listed object.
    pub fn restore(&self, state: &mut State) {
        if self.objects.is_empty() {
            return;
        }
        for (address, row) in &mut state.rows {
            if objects_of(address, row).any(|object| self.objects.contains(&object)) {
                Arc::make_mut(row).directives.retain = true;
            }
        }
    }

    /// Brings the stored list up to `state`.
    pub async fn update(&mut self, store: &StateStore, state: &State) -> Result<(), BackendError> {
        let retaining = state.rows.iter().filter(|(_, row)| row.directives.retain);
        let objects: BTreeSet<_> = retaining.flat_map(|(address, row)| objects_of(address, row)).collect();
        if objects == self.objects {
            return Ok(());
        }
        let key = key_in(store);
        if objects.is_empty() {
            with_retry(|| store.backend.delete(&key, self.version.as_ref())).await.or_else(|error| match error {
                // The first attempt has landed, or another run's list is there. The state's own write will tell.
                BackendError::ConditionFailed => Ok(()),
                error => Err(error),
            })?;
            *self = Self::default();
            return Ok(());
        }
        let document = Document { format_version: FORMAT_VERSION, write_id: uuid::Uuid::new_v4().to_string(), objects };
        let condition = self.version.clone().map_or(Condition::Absent, Condition::Matches);
        let version = put_confirmed(&*store.backend, &key, &crate::pretty_json(&document), &condition).await?;
        *self = Self { objects: document.objects, version: Some(version) };
        Ok(())
    }
}

fn key_in(store: &StateStore) -> String {
    key_beside(&store.state_key)
}

pub(super) fn key_beside(state_key: &str) -> String {
    format!("{}retained.json", SegmentId::prefix(state_key))
}

fn objects_of<'a>(address: &'a Address, row: &'a ResourceState) -> impl Iterator<Item = RetainedObject> + 'a {
    row.identifiers().map(|identifier| RetainedObject {
        resource_type: address.ty.path().to_owned(),
        identifier: identifier.clone(),
        provider_instance: row.directives.provider_instance.clone(),
    })
}
