//! Finds the one object that a `read` of a managed type means: by its identifier, or else by listing.

use std::collections::BTreeSet;

use carina_core::provider::{CloudError, ErrorKind};
use carina_core::retry::retry_cloud_call;
use carina_schema::{Attributes, Data, ResourceType, Search, SearchObstacle, Shape};
use futures::{StreamExt, TryStreamExt, stream};

use crate::errors::rejected;
use crate::resources::implementation_of;
use crate::session::Session;

const CONCURRENT_READS: usize = 8;
/// Each plan reads them all again.
const MAX_CANDIDATES: usize = 2_000;
const MAX_NAMED: usize = 10;

pub(crate) async fn find(session: &Session, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError> {
    let is_given = |name: &str| inputs.contains_key(name);
    let needs = |what: String| rejected("InvalidRequest", format!("reading {} needs {what}", ty.name));
    // An input that was there when the files were checked may have turned out to be absent.
    match (ty.identifier_of(inputs), Search::obstacle(ty, is_given)) {
        (Some(identifier), _) => by_identifier(session, ty, &identifier, inputs).await,
        (None, None) if Search::lists(ty, is_given) => by_listing(session, ty, inputs).await,
        (None, Some(SearchObstacle::ListInputsMissing)) => Err(needs(ty.list_inputs.to_string())),
        (None, _) => {
            let parts: Vec<String> = ty.primary_identifier.iter().map(|part| format!("`{part}`")).collect();
            Err(needs(parts.join(" and ")))
        }
    }
}

async fn by_identifier(
    session: &Session,
    ty: &ResourceType,
    identifier: &str,
    inputs: &Attributes,
) -> Result<Attributes, CloudError> {
    let found = implementation_of(ty).find(session, ty, identifier, inputs).await?;
    let found =
        found.ok_or_else(|| not_found(format!("there is no {} `{identifier}` in {}", ty.name, session.region)))?;
    let differing: Vec<&str> = Search::new(ty, inputs).differences(&found).collect();
    if differing.is_empty() || !Search::is_offered_for(ty) {
        return Ok(found);
    }
    Err(not_found(format!("{} `{identifier}` does not match in `{}`", ty.name, differing.join("` and `"))))
}

async fn by_listing(session: &Session, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError> {
    let search = Search::new(ty, inputs);
    let listed = session.cloud.list(&ty.cloud_name, search.list_model().as_ref()).await?;
    // A page may repeat an object of the one before.
    let (mut candidates, mut others) = (BTreeSet::new(), BTreeSet::new());
    for object in listed {
        let is_out = search.rules_out(&ty.attributes_from(&object.properties));
        if is_out { &mut others } else { &mut candidates }.insert(object.identifier);
    }
    let place = format!("{} in {}", ty.name, session.region);
    if candidates.len() > MAX_CANDIDATES {
        let count = candidates.len();
        let message = format!(
            "there are {count} of {place} to compare, and the limit is {MAX_CANDIDATES}. Read it by its identifier"
        );
        return Err(rejected("TooManyToCompare", message));
    }
    let read = |identifier: String| async move {
        let found = retry_cloud_call(|| implementation_of(ty).find(session, ty, &identifier, inputs)).await;
        let found = found.map_err(|error| CloudError {
            message: format!(
                "`{identifier}` cannot be read, so there is no telling whether it matches: {}",
                error.message
            ),
            ..error
        })?;
        // One that has gone since it was listed is neither.
        Ok::<_, CloudError>(found.map(|object| (identifier, search.matches(&object).then_some(object))))
    };
    let compared: Vec<_> = stream::iter(candidates).map(read).buffered(CONCURRENT_READS).try_collect().await?;
    let mut matching = Vec::new();
    for (identifier, object) in compared.into_iter().flatten() {
        match object {
            Some(object) => matching.push((identifier, object)),
            None => _ = others.insert(identifier),
        }
    }
    if matching.len() > 1 {
        let (count, names) = (matching.len(), named(matching.iter().map(|(identifier, _)| identifier)));
        let message = format!("{count} of {place} match: {names}. Add an attribute or a tag that only one has");
        return Err(rejected("SeveralFound", message));
    }
    let Some((_, mut object)) = matching.pop() else {
        let others = if others.is_empty() {
            "There are none".to_owned()
        } else {
            format!("These do not: {}", named(others.iter()))
        };
        return Err(not_found(format!(
            "no {place} matches. {others}. If this stack makes it, refer to that resource instead"
        )));
    };
    sort_unordered(ty, &mut object);
    Ok(object)
}

/// Identifiers only, since any other value may be some stack's secret.
fn named<'a>(identifiers: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = identifiers.len().saturating_sub(MAX_NAMED);
    let shown: Vec<String> = identifiers.take(MAX_NAMED).map(|identifier| format!("`{identifier}`")).collect();
    shown.join(", ") + &if more == 0 { String::new() } else { format!(" and {more} more") }
}

/// So that an index into one means the same in the next plan.
fn sort_unordered(ty: &ResourceType, object: &mut Attributes) {
    for (name, value) in object {
        if let (Some(Shape::List(list)), Data::List(items)) = (ty.attribute(name).map(|field| &field.shape), value)
            && !list.ordered
            && items.iter().all(|item| item.as_str().is_some())
        {
            items.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
        }
    }
}

pub(crate) fn not_found(message: String) -> CloudError {
    CloudError::new(ErrorKind::NotFound, "NotFound", message)
}
