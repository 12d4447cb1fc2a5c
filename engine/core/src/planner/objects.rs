//! What may be an object's key.
//!
//! A put would succeed on any key that the role may write, so nothing in AWS keeps two resources from overwriting each
//! other, or one from overwriting a state.

use carina_lang::{Address, BackendConfig, Code, Config, Diagnostic, Fields, Reason, Resource, Value};
use carina_schema::object::{self, BUCKET, KEY};
use hashbrown::HashMap;

use super::preview::{Placeholders, symbolic};
use super::{Existing, Planner};
use crate::backend::RECORDS_PREFIX;
use crate::identity::has_row;

const TAKEN: Code = Code("key-taken");

/// Fails if it is a state that the stack knows of, or something that is kept beside one.
pub(crate) fn check_not_state(config: &Config, resource: &Resource, desired: &Fields) -> Result<(), Diagnostic> {
    let (Some(Value::String(bucket)), Some(Value::String(key))) = (desired.get(BUCKET), desired.get(KEY)) else {
        return Ok(());
    };
    let is_kept_there = |backend: &BackendConfig| {
        let BackendConfig::S3(state) = backend else { return false };
        // The lock, the journal and the backups all have the state's key and an ending.
        let is_of_state = key.strip_prefix(&state.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        state.bucket == *bucket && (is_of_state || key.split_once('/').is_some_and(|(top, _)| top == RECORDS_PREFIX))
    };
    let mut backends = config.upstreams.iter().map(|upstream| &upstream.backend).chain([&config.backend]);
    if !object::is_object(&resource.schema.name) || !backends.any(is_kept_there) {
        return Ok(());
    }
    let message = format!("s3://{bucket}/{key} is kept for a stack's state, its lock, its journal or its records");
    Err(Diagnostic::error(TAKEN, message).at(&resource.span).help("choose another key, or another bucket"))
}

/// A bucket that is still to be made is known by the reference to it.
pub(super) fn check_keys(planner: &mut Planner) {
    let (config, matching) = (planner.inputs.config, planner.inputs.matching);
    let mut owners: HashMap<(String, String), &Address> = HashMap::new();
    for ((resource, address), decision) in config.resources.iter().zip(&matching.addresses).zip(&planner.decisions) {
        let is_object = object::is_object(&resource.schema.name) && has_row(resource);
        let Some(desired) = decision.as_ref().filter(|_| is_object).map(|decision| &decision.desired) else { continue };
        planner.errors.extend(check_not_state(config, resource, desired).err());
        let Some((bucket, key)) = spelt_out(desired, BUCKET).zip(spelt_out(desired, KEY)) else { continue };
        if let Some(first) = owners.insert((bucket.clone(), key.clone()), address) {
            let message = format!("{address} and {first} are both s3://{bucket}/{key}");
            planner.errors.push(Diagnostic::error(TAKEN, message).at(&resource.span).help("give each its own key"));
        }
    }
}

fn spelt_out(desired: &Fields, attribute: &str) -> Option<String> {
    let value = desired.get(attribute)?;
    let names_one_value = |reason: &Reason| matches!(reason, Reason::AfterApply { .. });
    // A value that is only built from a reference shows as the reference, so two such keys may still differ.
    let is_exact = value.find_unknown().is_none_or(|it| attribute == BUCKET && it.reasons().all(names_one_value));
    if let (true, Value::String(text)) = (is_exact, symbolic(value, Placeholders::All)) { Some(text) } else { None }
}

/// Whether a replacement gets a bucket or key that no older object has. If one that is not known yet turns out to be
/// the same, the create fails and nothing is lost.
pub(super) fn moves_to_another_key(resource: &Resource, desired: &Fields, existing: &Existing) -> bool {
    let mut older = existing.row.deposed.iter().map(|old| &old.attributes).chain([&*existing.current]);
    object::is_object(&resource.schema.name)
        && older
            .all(|old| [BUCKET, KEY].iter().any(|part| desired.get(*part) != old.get(*part).map(Value::from).as_ref()))
}
