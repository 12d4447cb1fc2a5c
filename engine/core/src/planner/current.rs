//! Finds what a resource is now: its row and its reading, or an import.

use std::sync::Arc;

use carina_lang::{Address, Code, Diagnostic, Diagnostics, Fields, ProviderId, Resource, ResourceId, Span, Value};
use carina_schema::object::imported_identifier;
use carina_schema::{Attributes, ResourceType};
use hashbrown::HashMap;

use super::decision::Existing;
use super::location_check::doubt_vanishing;
use super::reads::{Answer, ObjectId, ReadInput, ReadKey, ReadRequest, ReadSubject};
use super::{Inputs, Planner};
use crate::backend::StateLocation;
use crate::context::WRONG_TARGET;
use crate::diff::restore;
use crate::digest::holds_digest;
use crate::plan::{Import, Refresh};
use crate::provider::Identifier;
use crate::secrets::{Agreement, mark_secrets};
use crate::state::{Explicit, LastWrite, ResourceState};

const IMPORT: Code = Code("import");

pub(super) enum Presence {
    Absent,
    /// State has it, and the cloud does not.
    Vanished,
    Present(Existing, Option<Import>),
    /// To be imported, and not read.
    Unread(Identifier),
}

pub(super) fn find_presence(planner: &mut Planner, id: ResourceId, desired: &Fields) -> Result<Presence, Diagnostics> {
    let inputs = planner.inputs;
    let resource = &inputs.config.resources[id.0];
    let address = &inputs.matching.addresses[id.0];
    if resource.placeholder_for_loop.is_some() {
        return Ok(Presence::Absent);
    }
    let Some(row) = inputs.matching.state.rows.get(address).filter(|_| !inputs.matching.forgotten.contains(address))
    else {
        return find_import(planner, resource, address, desired);
    };
    let Some(managed) = &row.identifier else { return find_import(planner, resource, address, desired) };
    let wanted = &inputs.context.targets[resource.provider.0];
    let actual = inputs.matching.routes.get(address).map(|provider| &inputs.context.targets[provider.0]);
    if let Some(actual) = actual.filter(|actual| *actual != wanted) {
        let error =
            Diagnostic::error(WRONG_TARGET, format!("{address} is in {actual}, but is now declared in {wanted}"));
        return Err(error
            .at(&resource.span)
            .help("AWS cannot move it. Give it another name to create a new one there")
            .into());
    }
    let row = rehashed_row(planner, address, resource, row, desired);
    let other = import_of_another(planner, resource, managed);
    let Some(mut existing) = read_row(planner, address, &resource.schema, resource.provider, row)? else {
        return if other.is_some() { find_import(planner, resource, address, desired) } else { Ok(Presence::Vanished) };
    };
    if let Some((span, asked)) = other {
        let message = format!("{asked} is not imported, because {address} is {managed} already");
        let help = "delete this block, or give the declaration and the block a name that state does not have";
        planner.warnings.push(Diagnostic::warning(IMPORT, message).at(&span).help(help));
    }
    assume_unread(&mut existing, desired);
    Ok(Presence::Present(existing, None))
}

/// `None` if it has vanished.
pub(super) fn read_row(
    planner: &mut Planner,
    address: &Address,
    schema: &ResourceType,
    provider: ProviderId,
    mut row: Arc<ResourceState>,
) -> Result<Option<Existing>, Diagnostic> {
    let inputs = planner.inputs;
    let target = &inputs.context.targets[provider.0];
    let key = row.identifier.clone().map(|identifier| ReadKey {
        target: target.clone(),
        ty: address.ty.clone(),
        about: ReadSubject::Object(identifier),
    });
    let answer = key.filter(|_| inputs.options.refresh == Refresh::Live).and_then(|q| inputs.observations.0.get(&q));
    match answer {
        Some(Answer::Found(observed)) => {
            let current = restore(schema, observed, &row);
            return Ok(Some(Existing::new(row, Some(Arc::clone(observed)), current)));
        }
        Some(Answer::Gone) => {
            planner.warnings.extend(doubt_vanishing(address, schema, &row, target)?);
            planner.vanished.push(address.clone());
            return Ok(None);
        }
        Some(Answer::Unreadable(detail)) => {
            Arc::make_mut(&mut row).partial_read.iter_mut().for_each(|partial| partial.detail.clone_from(detail));
            let warning = Diagnostic::warning(
                Code("unreadable"),
                format!("{address} was created and still cannot be read: {detail}"),
            );
            planner.warnings.push(warning.help(format!(
                "it is assumed to be as it was created. If it is gone, `--replace {}` creates it again",
                address.name
            )));
        }
        None => {}
    }
    Ok(Some(Existing::unread(row)))
}

/// A digest is salted with its row's name, so a move must make it anew.
pub(super) fn rehashed_row(
    planner: &Planner,
    address: &Address,
    resource: &Resource,
    row: &Arc<ResourceState>,
    desired: &Fields,
) -> Arc<ResourceState> {
    let Inputs { matching, digests, context, observations, .. } = planner.inputs;
    let origin = matching.moves.get(address).filter(|_| row.attributes.values().any(holds_digest));
    let Some(origin) = origin else { return Arc::clone(row) };
    let rehash = |hashed: &Attributes, source: &Fields| {
        digests.for_row(address).hash_all(&digests.for_row(origin).restore_secrets(hashed, source))
    };
    // AWS's own spelling of a secret is to be had only from today's read.
    let key = row.identifier.clone().map(|identifier| ReadKey {
        target: context.targets[resource.provider.0].clone(),
        ty: address.ty.clone(),
        about: ReadSubject::Object(identifier),
    });
    let read = match key.and_then(|key| observations.0.get(&key)) {
        Some(Answer::Found(observed)) => mark_secrets(observed, desired, &row.attributes, Agreement::Unsure),
        _ => Fields::new(),
    };
    let last_write = row.last_write.map(|hashed| rehash(hashed, desired));
    let last_write = LastWrite { read: rehash(&last_write.read, &read), ..last_write };
    Arc::new(ResourceState { attributes: rehash(&row.attributes, desired), last_write, ..(**row).clone() })
}

/// The resource's `import` block and its id, if that is another than the row's.
fn import_of_another(planner: &Planner, resource: &Resource, managed: &Identifier) -> Option<(Span, String)> {
    let block = planner.imports.get(&resource.address)?;
    let Ok(Value::String(asked)) = block.identifier.resolve(planner.inputs.context) else { return None };
    let asked = imported_identifier(&resource.address.ty, asked);
    let is_it = asked == managed.0 || meant_by(planner, resource, &asked).contains(&managed.0);
    (!is_it).then(|| (block.span.clone(), asked))
}

fn find_import(
    planner: &mut Planner,
    resource: &Resource,
    address: &Address,
    desired: &Fields,
) -> Result<Presence, Diagnostics> {
    let inputs = planner.inputs;
    let block = planner.imports.get(&resource.address).copied();
    let (identifier, why) = match (block, &inputs.context.location) {
        (Some(block), _) => match block.identifier.resolve(inputs.context)? {
            Value::String(id) => (Identifier(imported_identifier(&address.ty, id)), Import::Block),
            _ if inputs.is_offline_preview => {
                return Ok(Presence::Unread(Identifier("(not known here)".to_owned())));
            }
            _ => {
                let error =
                    Diagnostic::error(IMPORT, format!("the id to import as {address} is not a known, plain string"));
                return Err(error.at(&block.span).help("if it comes from another stack, apply that one first").into());
            }
        },
        (None, StateLocation::S3 { bucket, .. }) if names_bucket(resource, desired, bucket) => {
            (Identifier(bucket.clone()), Import::StateBucket)
        }
        (None, _) => return Ok(Presence::Absent),
    };
    let span = block.map_or(&resource.span, |block| &block.span);
    let target = &inputs.context.targets[resource.provider.0];
    let (identifier, answer) = read_import(planner, resource, address, identifier, why);
    let owners = planner.owners.get_or_insert_with(|| owners(inputs));
    if let Some(other) = owners.insert(ObjectId::new(&address.ty, target, &identifier), address.clone()) {
        let error =
            Diagnostic::error(IMPORT, format!("{identifier} cannot also be {address}: it is managed as {other}"));
        return Err(error.at(span).help("to rename it, use a `moved` block").into());
    }
    let form = || resource.schema.identifier_form();
    match (answer, why) {
        (Some(Answer::Found(observed)), _) => {
            let row = ResourceState {
                identifier: Some(identifier),
                explicit: Explicit::Unrecorded,
                ..ResourceState::default()
            };
            let existing = Existing::new(Arc::new(row), Some(Arc::clone(&observed)), (*observed).clone());
            Ok(Presence::Present(existing, Some(why)))
        }
        (_, Import::StateBucket) => Ok(Presence::Absent),
        (None, Import::Block) => Ok(Presence::Unread(identifier)),
        (Some(Answer::Unreadable(detail)), Import::Block) => {
            let error = Diagnostic::error(IMPORT, format!("cannot read {identifier} as {address}: {detail}"));
            Err(error.at(span).help(form()).into())
        }
        (Some(Answer::Gone), Import::Block) => {
            let error = Diagnostic::error(IMPORT, format!("there is no {} {identifier} in {target}", address.ty));
            Err(error
                .at(span)
                .help(format!("check the id, or remove the block to create a new one: {}", form()))
                .into())
        }
    }
}

/// Reads what an id means, and gives its identifier. AWS reads some types by their ARN too, and state must still hold
/// the identifier, or the object could be imported twice.
fn read_import(
    planner: &mut Planner,
    resource: &Resource,
    address: &Address,
    given: Identifier,
    why: Import,
) -> (Identifier, Option<Answer>) {
    let others = if why == Import::Block { meant_by(planner, resource, &given.0) } else { Vec::new() };
    let mut read = |identifier: &Identifier| {
        let input = if why == Import::Block { ReadInput::Import } else { ReadInput::Row(Arc::default()) };
        read_or_request(planner, resource, address, ReadSubject::Object(identifier.clone()), input)
    };
    let as_given = read(&given);
    let worth_trying = |other: &String| match &as_given {
        None => false,
        Some(Answer::Found(observed)) => resource.schema.identifier_of(observed).as_ref() == Some(other),
        Some(Answer::Gone | Answer::Unreadable(_)) => true,
    };
    for other in others.into_iter().filter(worth_trying).map(Identifier) {
        match read(&other) {
            None => return (given, None),
            Some(Answer::Found(observed)) if resource.schema.is_meant_by(&given.0, &observed) => {
                return (other, Some(Answer::Found(observed)));
            }
            Some(_) => {}
        }
    }
    (given, as_given)
}

fn meant_by(planner: &Planner, resource: &Resource, id: &str) -> Vec<String> {
    let target = &planner.inputs.context.targets[resource.provider.0];
    // A plan that asks the cloud nothing takes an ARN's account on trust.
    let account = target.account.as_ref().map(|account| account.0.as_str()).or(id.split(':').nth(4));
    resource.schema.identifiers_meant_by(id, &target.region, account.unwrap_or_default())
}

/// `None` if this plan may not ask, or has not asked yet.
pub(super) fn read_or_request(
    planner: &mut Planner,
    resource: &Resource,
    address: &Address,
    about: ReadSubject,
    input: ReadInput,
) -> Option<Answer> {
    let inputs = planner.inputs;
    if inputs.options.refresh == Refresh::Off {
        return None;
    }
    let key = ReadKey { target: inputs.context.targets[resource.provider.0].clone(), ty: address.ty.clone(), about };
    let answer = inputs.observations.0.get(&key).cloned();
    if answer.is_none() {
        let (provider, schema) = (resource.provider, Arc::clone(&resource.schema));
        planner.reads.push(ReadRequest { key, provider, schema, address: address.clone(), input });
    }
    answer
}

fn owners(inputs: &Inputs) -> HashMap<ObjectId, Address> {
    let mut owners = HashMap::new();
    for (address, provider) in &inputs.matching.routes {
        for identifier in inputs.matching.state.rows[address].identifiers() {
            owners.insert(ObjectId::new(&address.ty, &inputs.context.targets[provider.0], identifier), address.clone());
        }
    }
    owners
}

fn names_bucket(resource: &Resource, desired: &Fields, bucket: &str) -> bool {
    let name = || desired.get(resource.schema.primary_identifier.first()?.as_attribute()?);
    resource.schema.can_hold_state() && matches!(name(), Some(Value::String(name)) if name == bucket)
}

/// What could never be read is taken to be as it is written: not knowing is no reason to replace.
fn assume_unread(existing: &mut Existing, desired: &Fields) {
    let Some(partial) = &existing.row.partial_read else { return };
    let mut current = (*existing.current).clone();
    for name in &partial.missing_attributes {
        if let (false, Some(Ok(data))) = (current.contains_key(name), desired.get(name).map(Value::expose)) {
            current.insert(name.clone(), data);
        }
    }
    existing.set_current(current);
}
