//! A request that the cloud took, in a form that a test can compare.

use carina_core::provider::Request;
use carina_schema::ResourceType;
use serde_json::Value as Json;

#[derive(Debug)]
pub struct Write {
    /// Its action and the last part of its type: `Create Vpc`.
    pub step: String,
    /// Of the existing object that it acts on.
    pub identifier: Option<String>,
    /// The JSON Patch that Cloud Control is sent for an update.
    pub patch: Option<Json>,
}

impl Write {
    pub(super) fn of(ty: &ResourceType, request: &Request) -> Self {
        let (action, identifier, patch) = match request {
            Request::Create { .. } => ("Create", None, None),
            Request::Update { identifier, before, after } => {
                ("Update", Some(identifier), Some(ty.patch(before, after)))
            }
            Request::Delete { identifier, .. } => ("Delete", Some(identifier), None),
        };
        Self {
            step: format!("{action} {}", ty.name.resource()),
            identifier: identifier.map(ToString::to_string),
            patch: patch.map(|patch| serde_json::to_value(patch).unwrap()),
        }
    }
}
