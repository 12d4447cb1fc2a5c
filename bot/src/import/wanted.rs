//! Finds the objects that somebody has named, by an identifier or by whatever else says which one is meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_core::Survey;
use carina_core::provider::{CloudError, ErrorKind, Identifier};
use carina_schema::{Attributes, ResourceType, is_arn_of_elsewhere};
use futures::{StreamExt, stream};

use super::finder::{CALLS_UNDER_WAY, Finder};
use super::object::{Object, Reason};

const MAX_NAMED: usize = 10;

pub struct Wanted {
    pub ty: Arc<ResourceType>,
    pub id: String,
    pub name: Option<String>,
    pub source: Option<String>,
    /// `id` may be a name or a part of the identifier, which takes a listing to find.
    pub is_loose: bool,
}

/// In the order of `wanted`. The error is a sentence.
pub async fn find(finder: &mut Finder<'_>, wanted: &[Wanted]) -> Vec<Result<Object, String>> {
    let (survey, progress) = (finder.survey, finder.progress);
    progress.begin("Objects to read", wanted.len());
    let read = async |one: &Wanted| {
        let read = by_identifier(survey, &one.ty, &one.id).await;
        progress.step();
        read
    };
    let direct: Vec<_> = stream::iter(wanted).map(read).buffered(CALLS_UNDER_WAY).collect().await;
    let is_missed = |answer: &Result<_, CloudError>| match answer {
        Ok(found) => Option::<Object>::is_none(found),
        Err(error) => error.kind == ErrorKind::Rejected,
    };
    let to_list = wanted.iter().zip(&direct).filter(|(one, answer)| one.is_loose && is_missed(answer));
    finder.load(to_list.map(|(one, _)| one.ty.name.clone()).collect()).await;
    let ids: BTreeSet<&str> = wanted.iter().map(|one| one.id.as_str()).collect();
    let settle = |(one, answer): (&Wanted, Result<Option<Object>, CloudError>)| {
        let object = match answer {
            Ok(Some(object)) => object,
            Err(error) if error.kind != ErrorKind::Rejected => return Err(error.to_string()),
            missed => by_listing(finder, one, &ids)?.ok_or_else(|| absence(finder, one, missed.err()))?,
        };
        let (name, sources) = (one.name.clone(), Vec::from_iter(one.source.clone()));
        Ok(Object { is_asked_for: true, name, sources, ..object })
    };
    wanted.iter().zip(direct).map(settle).collect()
}

async fn by_identifier(survey: &Survey, ty: &Arc<ResourceType>, id: &str) -> Result<Option<Object>, CloudError> {
    let read = async |identifier: &str| {
        let identifier = Identifier(identifier.to_owned());
        let found = survey.read(ty, &identifier).await?;
        Ok::<_, CloudError>(found.map(|attributes| Object::new(ty, identifier, attributes, &Attributes::new())))
    };
    let as_given = read(id).await;
    for other in ty.identifiers_meant_by(id, &survey.region, &survey.account().0) {
        // AWS reads some types by their ARN too, and the identifier is still the one to write.
        let is_worth_trying = match &as_given {
            Ok(Some(object)) => ty.identifier_of(&object.attributes).as_ref() == Some(&other),
            Ok(None) => true,
            Err(error) => error.kind == ErrorKind::Rejected,
        };
        if is_worth_trying
            && let Ok(Some(object)) = read(&other).await
            && ty.is_meant_by(id, &object.attributes)
        {
            return Ok(Some(object));
        }
    }
    as_given
}

/// Of several, the one whose parent is among `ids` is meant, as is the stage `prod` of a stack's own API.
fn by_listing(finder: &Finder, wanted: &Wanted, ids: &BTreeSet<&str>) -> Result<Option<Object>, String> {
    let Wanted { ty, id, .. } = wanted;
    let plain = |identifier: &str| {
        Vec::from_iter(identifier.split('|').map(|part| part.trim_end_matches('.').replace(r"\052", "*")))
    };
    let is_own_part = |object: &Object| {
        let mut parts = ty.attributes_in(&object.identifier.0).into_iter();
        parts.any(|(name, part)| {
            !ty.list_inputs.includes(&name) && part.as_str().is_some_and(|part| plain(part) == plain(id))
        })
    };
    let is_meant = |object: &&Object| {
        plain(&object.identifier.0) == plain(id) || is_own_part(object) || ty.is_called(id, &object.attributes)
    };
    let mut meant = Vec::from_iter(finder.objects_of(&ty.name).iter().filter(|_| wanted.is_loose).filter(is_meant));
    let has_wanted_parent =
        |object: &&Object| object.identifier.0.split('|').any(|part| part != id && ids.contains(part));
    if meant.iter().any(has_wanted_parent) {
        meant.retain(has_wanted_parent);
    }
    if meant.len() > 1 {
        let named = Vec::from_iter(meant.iter().take(MAX_NAMED).map(|object| object.identifier.0.as_str())).join(", ");
        return Err(format!("{id} could mean any of {} of {}, such as {named}", meant.len(), ty.name));
    }
    let is_partly_known = |(name, _): &&(_, _)| *name == ty.name && !finder.objects_of(name).is_empty();
    match (meant.pop(), finder.failures.iter().find(is_partly_known)) {
        (Some(_), Some((_, failure))) => {
            Err(format!("{id} may also mean {}, which cannot be looked at", failure.subject))
        }
        (object, _) => Ok(object.cloned()),
    }
}

fn absence(finder: &Finder, Wanted { ty, id, .. }: &Wanted, refusal: Option<CloudError>) -> String {
    let (region, account) = (&finder.survey.region, &finder.survey.account().0);
    let unlisted = finder.failures.iter().find_map(|(name, failure)| match &failure.reason {
        Reason::NotListed(why) | Reason::NotRead(why) if *name == ty.name => {
            Some(format!(". No search was possible: {why}"))
        }
        _ => None,
    });
    let cause = match refusal {
        _ if is_arn_of_elsewhere(id, region, account, ty.is_global()) => {
            format!("{id} is not in {region} in account {account}, where the provider points")
        }
        Some(error) => format!("{id} cannot be read as {}: {error}", ty.name),
        None => format!("there is no {} {id} in {region} in account {account}", ty.name),
    };
    cause + &unlisted.unwrap_or_default()
}
