//! What a create, update or delete does when its time comes.

use carina_schema::{Catalog, Data, PathStep, ResourceType};
use fastrand::Rng;
use serde_json::Value as Json;

use crate::invent::Inventor;
use crate::links::Links;
use crate::patch::patched;
use crate::respell::respell;
use crate::store::{Accepted, Failure, Operation, Outcome, Request, Store, Stored};
use crate::{Action, Effect, Place, Quirks, Resource, consistency, model, objects, parents, secrets};

/// How often a create draws new random values after they collide with another resource's.
const DRAWS: usize = 4;

/// Finishes every operation that is due. Nothing runs in the background: each call does this first.
pub(crate) fn settle(store: Store, catalog: &Catalog, now: i64) -> rusqlite::Result<()> {
    for operation in store.due(now)? {
        store.finish(&operation.token, &run(store, catalog, &operation)?)?;
    }
    Ok(())
}

fn run(store: Store, catalog: &Catalog, operation: &Operation) -> rusqlite::Result<Outcome> {
    let Accepted { request, fault, quirks } = &operation.accepted;
    let injected = |code: &str| Some(Failure::new(code, "The sandbox was told to fail this operation"));
    let failed = |failure| Outcome { identifier: request.identifier.clone(), failure };
    let Some(ty) = catalog.by_cloud_name(&request.type_name) else {
        return Ok(failed(Some(Failure::new("InternalFailure", "The type is no longer known"))));
    };
    if let Some(Effect::Fail(code)) = fault {
        return Ok(failed(injected(code)));
    }
    if let Some(failure) = consistency::new_role_failure(store, quirks, &ty, request, operation.due)? {
        return Ok(failed(Some(failure)));
    }
    let mut outcome = match &request.identifier {
        None => create(store, &ty, quirks, request)?,
        Some(identifier) => failed(match find(store, quirks, &request.place, &request.type_name, identifier)? {
            None => Some(Failure::new("NotFound", not_found(&request.type_name, identifier))),
            Some(stored) if request.action == Action::Update => update(store, &ty, quirks, &stored, &request.document)?,
            Some(stored) => delete(store, &stored)?,
        }),
    };
    if let Some(Effect::FailAfterwards(code)) = fault {
        outcome.failure = outcome.failure.or(injected(code));
    }
    Ok(outcome)
}

/// An identifier is its parts joined by bars, or a JSON object of properties.
pub(crate) fn find(
    store: Store,
    quirks: &Quirks,
    place: &Place,
    type_name: &str,
    identifier: &str,
) -> rusqlite::Result<Option<Stored>> {
    match (store.resource(place, type_name, identifier)?, serde_json::from_str(identifier)) {
        (None, Ok(wanted @ Json::Object(_))) if wanted != Json::Object(Default::default()) => {
            let all = store.page(place, type_name, "", u32::MAX)?;
            Ok(all.into_iter().find(|stored| model::has_all(&stored.resource.properties, &wanted)))
        }
        (None, _) if quirks.fold_case => store.resource_in_any_case(place, type_name, identifier),
        (found, _) => Ok(found),
    }
}

pub(crate) fn not_found(type_name: &str, identifier: &str) -> String {
    format!("Resource of type '{type_name}' with identifier '{identifier}' was not found.")
}

pub(crate) fn create(store: Store, ty: &ResourceType, quirks: &Quirks, request: &Request) -> rusqlite::Result<Outcome> {
    // Case is folded for good, so that the identifier, the ARN and the claim to the name are all in lower case.
    let mut document = request.document.clone();
    respell(ty, &Quirks { fold_case: quirks.fold_case, ..Quirks::default() }, &mut document);
    if let Err(failure) = secrets::settle_value(&request.type_name, None, &mut document) {
        return Ok(Outcome { identifier: None, failure: Some(failure) });
    }
    parents::complete(store, &request.place, &request.type_name, &mut document)?;
    let mut taken = None;
    for _ in 0..DRAWS {
        let mut properties = document.clone();
        model::add_defaults(ty, &mut properties);
        Inventor::new(ty, &request.place, Rng::new()).complete(&mut properties);
        let attributes = ty.attributes_from(&properties);
        let identifier = identifier_of(ty, &Data::Map(attributes.clone()));
        let links = Links::of(ty, &request.place, &attributes);
        let no_code = objects::missing_code(store, &request.type_name, &properties)?;
        if let Some(failure) = missing_target(store, links.uses.iter())?.or(no_code) {
            return Ok(Outcome { identifier: None, failure: Some(failure) });
        }
        let holder = store.resource(&request.place, &request.type_name, &identifier)?;
        taken = holder.map_or_else(|| rival(store, &links, None), |holder| Ok(Some(holder)))?;
        if taken.is_none() {
            let (place, type_name) = (request.place.clone(), request.type_name.clone());
            let resource = Resource { place, type_name, identifier: identifier.clone(), properties };
            store.insert(&resource, &links)?;
            objects::take_code(store, &resource, &resource.properties)?;
            list_ipv6_block(store, &resource, |blocks, block| blocks.push(block.clone()))?;
            return Ok(Outcome { identifier: Some(identifier), failure: None });
        }
    }
    Ok(Outcome {
        failure: taken.as_ref().map(already_exists),
        identifier: taken.map(|holder| holder.resource.identifier),
    })
}

/// A part that is absent is empty.
fn identifier_of(ty: &ResourceType, attributes: &Data) -> String {
    let part = |steps: &[PathStep]| {
        let value = steps.iter().try_fold(attributes, |value, step| match step {
            PathStep::Field(name) => value.as_map()?.get(name),
            PathStep::Each => value.as_list()?.first(),
        })?;
        Some(value.scalar_text().unwrap_or_else(|| value.to_json().to_string()))
    };
    ty.primary_identifier.iter().map(|pattern| part(&pattern.0).unwrap_or_default()).collect::<Vec<_>>().join("|")
}

fn update(
    store: Store,
    ty: &ResourceType,
    quirks: &Quirks,
    stored: &Stored,
    patch: &Json,
) -> rusqlite::Result<Option<Failure>> {
    let mut properties = match patched(ty, quirks, &stored.resource, patch) {
        Ok(properties) => properties,
        Err(refusal) => return Ok(Some(Failure::new("InvalidRequest", refusal.message))),
    };
    if let Err(failure) = secrets::settle_value(&ty.cloud_name, Some(&stored.resource), &mut properties) {
        return Ok(Some(failure));
    }
    let [old, new] = [&stored.resource.properties, &properties]
        .map(|model| Links::of(ty, &stored.resource.place, &ty.attributes_from(model)));
    let taken = rival(store, &new, Some(stored.id))?;
    let failure = missing_target(store, new.uses.difference(&old.uses))?.or(taken.as_ref().map(already_exists));
    let failure = failure.or(objects::missing_code(store, &stored.resource.type_name, &properties)?);
    if failure.is_none() {
        objects::take_code(store, &stored.resource, &properties)?;
        store.replace(stored.id, &properties, &new)?;
    }
    Ok(failure)
}

fn delete(store: Store, stored: &Stored) -> rusqlite::Result<Option<Failure>> {
    let Resource { type_name, identifier, .. } = &stored.resource;
    if let Some(Stored { resource: user, .. }) = store.user_of(stored.id)? {
        let message = format!(
            "'{identifier}' has dependencies and cannot be deleted: {} '{}' uses it",
            user.type_name, user.identifier
        );
        return Ok(Some(Failure::new("InvalidRequest", message)));
    }
    if type_name == "AWS::S3::Bucket" && !store.objects(identifier, 1)?.is_empty() {
        return Ok(Some(Failure::new("GeneralServiceException", "The bucket you tried to delete is not empty")));
    }
    list_ipv6_block(store, &stored.resource, |blocks, block| blocks.retain(|other| other != block))?;
    store.remove(stored.id).map(|()| None)
}

/// A VPC lists the IPv6 blocks that are associated with it, although each is a resource of its own.
fn list_ipv6_block(store: Store, association: &Resource, edit: fn(&mut Vec<Json>, &Json)) -> rusqlite::Result<()> {
    let Resource { place, type_name, properties, .. } = association;
    if type_name == "AWS::EC2::VPCCidrBlock"
        && let (Some(vpc), Some(block)) = (properties["VpcId"].as_str(), properties.get("Ipv6CidrBlock"))
        && let Some(Stored { id, resource: mut vpc }) = store.resource(place, "AWS::EC2::VPC", vpc)?
        && let Some(Json::Array(blocks)) = vpc.properties.get_mut("Ipv6CidrBlocks")
    {
        edit(blocks, block);
        store.set_properties(id, &vpc.properties)?;
    }
    Ok(())
}

/// Another resource that already holds one of these claims.
fn rival(store: Store, links: &Links, own_id: Option<i64>) -> rusqlite::Result<Option<Stored>> {
    let holders: Vec<Option<Stored>> =
        links.claims.iter().map(|claim| store.claimant(claim)).collect::<Result<_, _>>()?;
    Ok(holders.into_iter().flatten().find(|holder| Some(holder.id) != own_id))
}

/// An ID that the sandbox never issued is taken on trust, as something that exists outside it.
fn missing_target<'a>(store: Store, uses: impl Iterator<Item = &'a String>) -> rusqlite::Result<Option<Failure>> {
    for handle in uses {
        if store.is_deleted(handle)? {
            return Ok(Some(Failure::new("InvalidRequest", format!("The ID '{handle}' does not exist"))));
        }
        if let Some(failure) = crate::certificates::refusal_to_use(store, handle)? {
            return Ok(Some(failure));
        }
    }
    Ok(None)
}

fn already_exists(holder: &Stored) -> Failure {
    let Resource { type_name, identifier, .. } = &holder.resource;
    Failure::new(
        "AlreadyExists",
        format!("Resource of type '{type_name}' with identifier '{identifier}' already exists."),
    )
}
