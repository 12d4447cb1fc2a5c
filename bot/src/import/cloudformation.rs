//! The objects of a CloudFormation stack, and which stack owns an object. No template is read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use carina_core::Survey;
use carina_core::provider::{CloudError, StackMember};
use carina_schema::{Catalog, Lookup, TypeName};
use futures::{StreamExt, TryStreamExt, stream};

use super::finder::Finder;
use super::object::{Object, Omission, Reason};
use super::wanted::{self, Wanted};

const STACK: &str = "AWS::CloudFormation::Stack";
const STACK_TAG: &str = "aws:cloudformation:stack-name";
/// CloudFormation takes far fewer calls than Cloud Control.
const STACKS_AT_ONCE: usize = 4;

/// Those of its nested stacks too.
pub async fn objects(
    stack: &str,
    finder: &mut Finder<'_>,
    omissions: &mut Vec<Omission>,
) -> anyhow::Result<Vec<Object>> {
    let (mut stacks, mut seen, mut wanted) = (vec![(stack.to_owned(), String::new())], BTreeSet::new(), Vec::new());
    while let Some((stack, path)) = stacks.pop() {
        let members = finder.survey.inventory()?.stack_members(&stack).await;
        let members = members.with_context(|| format!("cannot read the stack {stack} in {}", finder.survey.region))?;
        for StackMember { logical_id, cloud_name, physical_id } in members {
            let source = format!("{path}{logical_id}");
            let mut omit = |why| omissions.push(Omission { subject: source.clone(), reason: Reason::NotMapped(why) });
            match (physical_id, finder.catalog.by_cloud_name(&cloud_name)) {
                (None, _) => omit("CloudFormation has not created it".to_owned()),
                (Some(id), _) if cloud_name == STACK => {
                    stacks.extend(seen.insert(id.clone()).then(|| (id.0, format!("{source}/"))))
                }
                (Some(_), None) => omit(unmappable(&cloud_name, finder.catalog)),
                (Some(id), Some(ty)) => {
                    let name = Some(without_hash(&logical_id).to_owned());
                    wanted.push(Wanted { ty, id: id.0, name, source: Some(source), is_loose: true });
                }
            }
        }
    }
    let mut objects = Vec::new();
    for (found, one) in wanted::find(finder, &wanted).await.into_iter().zip(wanted) {
        match found {
            Ok(object) => objects.push(object),
            Err(why) => {
                omissions.push(Omission { subject: one.source.unwrap_or_default(), reason: Reason::NotRead(why) })
            }
        }
    }
    Ok(objects)
}

fn unmappable(cloud_name: &str, catalog: &Catalog) -> String {
    let cause = format!("Cloud Control cannot manage {cloud_name}");
    match TypeName::from_cloud_name(cloud_name).map(|name| catalog.lookup(&name.to_string())) {
        Some(Lookup::NotProvisionable { alternative: Some(other), .. }) => format!("{cause}. {other} does its job"),
        _ => cause,
    }
}

/// The CDK ends a logical ID with eight hex digits.
fn without_hash(logical_id: &str) -> &str {
    let is_hash = |hash: &str| {
        hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'A'..=b'F'))
            && hash.contains(|c: char| c.is_ascii_digit())
    };
    match logical_id.len().checked_sub(8).and_then(|end| logical_id.split_at_checked(end)) {
        Some((name, hash)) if !name.is_empty() && is_hash(hash) => name,
        _ => logical_id,
    }
}

/// Many types have no tags, so the stacks themselves are asked.
#[derive(Default)]
pub struct Ownership {
    /// By type and physical ID.
    stacks: BTreeMap<(String, String), String>,
    with_members: BTreeSet<String>,
}

impl Ownership {
    pub async fn read(survey: &Survey) -> Result<Ownership, CloudError> {
        let inventory = survey.inventory()?;
        let members = async |stack: String| Ok::<_, CloudError>((inventory.stack_members(&stack).await?, stack));
        let mut stacks = stream::iter(inventory.stack_names().await?).map(members).buffered(STACKS_AT_ONCE);
        let mut ownership = Ownership::default();
        while let Some((members, stack)) = stacks.try_next().await? {
            for StackMember { cloud_name, physical_id, .. } in members {
                ownership.stacks.extend(physical_id.map(|id| ((cloud_name, id.0), stack.clone())));
                ownership.with_members.insert(stack.clone());
            }
        }
        Ok(ownership)
    }

    pub fn owner_of<'a>(&'a self, object: &'a Object) -> Option<&'a str> {
        let Object { ty, identifier, attributes, .. } = object;
        let handles = ty.handles(attributes).into_iter().map(|handle| handle.value);
        let mut ids = [identifier.0.as_str()].into_iter().chain(identifier.0.split('|')).chain(handles);
        let cloud_name = &ty.translation.as_ref().map_or(ty, |translation| &translation.base).cloud_name;
        let listed = ids.find_map(|id| self.stacks.get(&(cloud_name.clone(), id.to_owned())));
        listed.map(String::as_str).or_else(|| ty.tag_of(attributes, STACK_TAG))
    }

    /// Such a stack and its resources cannot both be imported, since deleting the one would delete the others.
    pub fn is_stack_with_members(&self, object: &Object) -> bool {
        let name = object.attributes.get("stack_name").and_then(|name| name.as_str());
        object.ty.cloud_name == STACK && name.is_some_and(|name| self.with_members.contains(name))
    }
}
