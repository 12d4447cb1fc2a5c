//! What has been created and cannot be seen or used yet, and what has been deleted and can still be seen.
//!
//! A resource's age is that of the request that made it, so one that was planted, or whose request has expired, is old.

use carina_schema::ResourceType;
use serde_json::Value as Json;

use crate::store::{Failure, Request, Store};
use crate::{Action, Place, Quirks, Resource};

const ROLE: &str = "AWS::IAM::Role";
const INSTANCE_PROFILE: &str = "AWS::IAM::InstanceProfile";

/// Whether a read at `now` misses this resource.
pub(crate) fn is_unseen(store: Store, quirks: &Quirks, resource: &Resource, now: i64) -> rusqlite::Result<bool> {
    let is_it = |new: &New| {
        (&new.place, &new.type_name, &new.identifier) == (&resource.place, &resource.type_name, &resource.identifier)
    };
    Ok(created_within(store, quirks.not_found_ms, now)?.iter().any(is_it))
}

/// How a create or an update that ends at `now` fails, if it uses a role or an instance profile that is too new.
pub(crate) fn new_role_failure(
    store: Store,
    quirks: &Quirks,
    ty: &ResourceType,
    request: &Request,
    now: i64,
) -> rusqlite::Result<Option<Failure>> {
    for new in created_within(store, quirks.new_role_ms, now)? {
        if ![ROLE, INSTANCE_PROFILE].contains(&new.type_name.as_str()) || new.place.account != request.place.account {
            continue;
        }
        let Some(stored) = store.resource(&new.place, &new.type_name, &new.identifier)? else { continue };
        let Some(arn) = stored.resource.properties["Arn"].as_str() else { continue };
        let sent = sent_values(request);
        let message = if new.type_name == INSTANCE_PROFILE {
            let is_named = |text: &Text| text.value == arn || text.value == new.identifier && text.is_under("Profile");
            (ty.name.service() != "iam" && sent.iter().any(is_named)).then(|| {
                format!(
                    "Value ({}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name",
                    new.identifier
                )
            })
        } else {
            sent.iter().filter(|text| text.value == arn).find_map(|text| role_refusal(ty, text))
        };
        if let Some(message) = message {
            return Ok(Some(Failure::new("InvalidRequest", message)));
        }
    }
    Ok(None)
}

/// A policy may name any role as a resource or in a condition, but its principals must exist.
fn role_refusal(ty: &ResourceType, Text { path, value: arn }: &Text) -> Option<String> {
    let service = ty.cloud_name.split("::").nth(1).unwrap_or_default();
    if path.contains("/Statement") {
        path.contains("/Principal").then(|| format!("Invalid principal in policy: \"AWS\":\"{arn}\""))
    } else if !path.contains("Role") {
        None
    } else if service == "Lambda" {
        Some("The role defined for the function cannot be assumed by Lambda.".to_owned())
    } else {
        Some(format!("{service} is unable to assume role {arn}. Check the role's trust policy."))
    }
}

struct New {
    place: Place,
    type_name: String,
    identifier: String,
}

fn created_within(store: Store, ms: u64, now: i64) -> rusqlite::Result<Vec<New>> {
    if ms == 0 {
        return Ok(Vec::new());
    }
    let finished = store.finished_after(now.saturating_sub_unsigned(ms))?.into_iter();
    let new = finished.filter_map(|operation| {
        let Request { action, place, type_name, .. } = operation.accepted.request;
        let outcome = operation.outcome.filter(|outcome| action == Action::Create && outcome.failure.is_none())?;
        Some(New { place, type_name, identifier: outcome.identifier? })
    });
    Ok(new.collect())
}

/// A string that a request sends, and the names of the properties above it.
struct Text<'a> {
    path: String,
    value: &'a str,
}

impl Text<'_> {
    fn is_under(&self, name: &str) -> bool {
        self.path.contains(name)
    }
}

fn sent_values(request: &Request) -> Vec<Text<'_>> {
    let mut found = Vec::new();
    match &request.document {
        Json::Array(patch) => patch.iter().for_each(|operation| {
            collect(&operation["value"], operation["path"].as_str().unwrap_or_default(), &mut found);
        }),
        state => collect(state, "", &mut found),
    }
    found
}

fn collect<'a>(json: &'a Json, path: &str, found: &mut Vec<Text<'a>>) {
    match json {
        Json::String(value) => found.push(Text { path: path.to_owned(), value }),
        Json::Array(items) => items.iter().for_each(|item| collect(item, path, found)),
        Json::Object(object) => {
            object.iter().for_each(|(name, value)| collect(value, &format!("{path}/{name}"), found))
        }
        _ => {}
    }
}

/// The identifiers of what was deleted so lately that a listing still has it.
pub(crate) fn still_listed(
    store: Store,
    quirks: &Quirks,
    place: &Place,
    type_name: &str,
    now: i64,
) -> rusqlite::Result<Vec<String>> {
    if quirks.still_listed_ms == 0 {
        return Ok(Vec::new());
    }
    let lately = store.finished_after(now.saturating_sub_unsigned(quirks.still_listed_ms))?;
    let succeeded =
        lately.into_iter().filter(|operation| operation.outcome.as_ref().is_some_and(|end| end.failure.is_none()));
    let deletes = succeeded.map(|operation| operation.accepted.request).filter(|request| {
        request.action == Action::Delete && request.place == *place && request.type_name == type_name
    });
    Ok(deletes.filter_map(|request| request.identifier).collect())
}
