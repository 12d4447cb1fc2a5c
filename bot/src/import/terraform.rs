//! Reads a Terraform state for the objects that it names. It holds secrets in clear, so nothing but addresses and
//! identifiers leaves this file, not even in an error.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use carina_lang::{DiskFiles, Files};
use carina_schema::{Catalog, Lookup, ResourceType, is_arn_of_elsewhere};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::finder::Finder;
use super::object::{Object, Omission, Reason};
use super::wanted::{self, Wanted};

const TYPES: &str = include_str!("terraform.tsv");
const MAX_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
pub struct State {
    version: u32,
    resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    ty: String,
    name: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    index_key: Option<Json>,
    deposed: Option<String>,
    #[serde(default, alias = "attributes_flat")]
    attributes: Map<String, Json>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    Same,
    /// A second object that the resource may have, and that may be a resource of its own as well.
    Extra,
    Part,
}

impl State {
    pub fn read(file: &Path) -> anyhow::Result<State> {
        let shown = file.display();
        let bytes = DiskFiles.read(file, MAX_BYTES).with_context(|| format!("cannot read {shown}"))?;
        let advice = "`terraform state pull > FILE` writes one";
        // The parser's own message may quote a value.
        let state: State = serde_json::from_slice(&bytes).map_err(|error| {
            anyhow!("{shown}:{}:{}: this is not a Terraform state. {advice}", error.line(), error.column())
        })?;
        if state.version != 4 || state.resources.is_none() {
            bail!("{shown} is not a Terraform state of version 4. With Terraform 0.12 or later, {advice}");
        }
        Ok(state)
    }

    /// Every instance is among the objects' sources, or else among the omissions.
    pub async fn objects(&self, finder: &mut Finder<'_>, omissions: &mut Vec<Omission>) -> Vec<Object> {
        let mut mapped = Vec::new();
        for resource in self.resources.iter().flatten() {
            let mut omit = |subject, why: String| omissions.push(Omission { subject, reason: Reason::NotMapped(why) });
            if resource.instances.is_empty() {
                omit(resource.address(), "it has no instance".to_owned());
            }
            for instance in &resource.instances {
                let address =
                    resource.address() + &instance.index_key.as_ref().map(|key| format!("[{key}]")).unwrap_or_default();
                match map(resource, instance, &address, finder) {
                    Ok(found) => mapped.extend(found),
                    Err(why) => omit(address, why),
                }
            }
        }
        mapped.sort_by_key(|(relation, _)| *relation);
        let (relations, mut wanted): (Vec<Relation>, Vec<Wanted>) = mapped.into_iter().unzip();
        let parts = wanted.split_off(relations.partition_point(|relation| *relation != Relation::Part));
        let mut objects = Vec::new();
        for ((found, one), relation) in wanted::find(finder, &wanted).await.into_iter().zip(&wanted).zip(relations) {
            match found {
                Ok(object) if relation == Relation::Extra && object.is_made_by_aws => {}
                Ok(object) => objects.push(object),
                Err(why) => omissions
                    .push(Omission { subject: one.source.clone().unwrap_or_default(), reason: Reason::NotRead(why) }),
            }
        }
        for Wanted { ty, id, source, .. } in parts {
            // Its whole may be another state's, which is not ours to take.
            match objects.iter_mut().find(|whole| whole.ty.name == ty.name && whole.identifier.0 == id) {
                Some(whole) => whole.sources.extend(source),
                None => {
                    let why = format!("it is a setting of {} {id}, which is not imported from this state", ty.name);
                    omissions.push(Omission { subject: source.unwrap_or_default(), reason: Reason::NotMapped(why) });
                }
            }
        }
        objects
    }
}

impl Resource {
    fn address(&self) -> String {
        let module = self.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
        format!("{module}{}{}.{}", if self.mode == "data" { "data." } else { "" }, self.ty, self.name)
    }

    /// `this` says nothing inside a module, whose name says it all.
    fn name_of(&self, instance: &Instance) -> String {
        let module = self.module.as_deref().unwrap_or_default().replace("module.", "");
        let own = if self.name == "this" && !module.is_empty() { "" } else { &self.name };
        format!("{module} {own} {}", instance.index_key.as_ref().map(Json::to_string).unwrap_or_default())
    }
}

fn map(
    resource: &Resource,
    instance: &Instance,
    address: &str,
    finder: &Finder,
) -> Result<Vec<(Relation, Wanted)>, String> {
    if resource.mode != "managed" {
        return Err("a data source manages nothing".to_owned());
    }
    if instance.deposed.is_some() {
        return Err("it is deposed, and Terraform has yet to delete it".to_owned());
    }
    let (region, account, attributes) = (&finder.survey.region, &finder.survey.account().0, &instance.attributes);
    let mut mapped = Vec::new();
    for (ty, relation, template) in rows(&resource.ty, finder.catalog) {
        // A table of the same name in the provider's region would be another table.
        let arn = attributes.get("arn").and_then(Json::as_str);
        if arn.is_some_and(|arn| is_arn_of_elsewhere(arn, region, account, ty.is_global())) {
            return Err(format!("it is not in {region} in account {account}, where the provider points"));
        }
        let own = || identifier(template, &[attributes]);
        let lacking = || format!("the state lacks what its identifier is made of: {template}");
        let (relation, ids) = match relation.strip_prefix("each ") {
            Some(list) => {
                let elements =
                    attributes.get(list).and_then(Json::as_array).into_iter().flatten().filter_map(Json::as_object);
                (Relation::Extra, elements.filter_map(|element| identifier(template, &[element, attributes])).collect())
            }
            None if relation == "also" => (Relation::Extra, Vec::from_iter(own())),
            None if relation == "part" => (Relation::Part, vec![own().ok_or_else(lacking)?]),
            None => (Relation::Same, vec![own().ok_or_else(lacking)?]),
        };
        for id in ids {
            let name = (relation == Relation::Same).then(|| resource.name_of(instance));
            // Cloud Control may spell a part otherwise, as it does a record's name.
            let is_loose = id.contains('|');
            mapped
                .push((relation, Wanted { ty: Arc::clone(&ty), id, name, source: Some(address.to_owned()), is_loose }));
        }
    }
    if mapped.is_empty() { Err(format!("no type is known for {}", resource.ty)) } else { Ok(mapped) }
}

/// Terraform's `awscc` provider has Cloud Control's own types and identifiers.
fn rows(terraform_type: &str, catalog: &Catalog) -> Vec<(Arc<ResourceType>, &'static str, &'static str)> {
    if let Some(path) = terraform_type.strip_prefix("awscc_")
        && let Lookup::Found(ty) | Lookup::Older(ty) = catalog.lookup(&format!("awscc.{path}"))
    {
        return vec![(ty, "same", "{id}")];
    }
    let row = |line: &'static str| {
        let mut columns = line.strip_prefix(terraform_type)?.strip_prefix('\t')?.split('\t');
        Some((catalog.by_cloud_name(columns.next()?)?, columns.next()?, columns.next()?))
    };
    TYPES.lines().filter_map(row).collect()
}

/// `{a/b}` is the first of these that is set in any of `scopes`, and `{a/}` may be empty.
fn identifier(template: &str, scopes: &[&Map<String, Json>]) -> Option<String> {
    let value = |name: &str| match name {
        "" => Some(""),
        _ => scopes.iter().find_map(|scope| scope.get(name)?.as_str().filter(|text| !text.is_empty())),
    };
    let pieces = template.split(['{', '}']).enumerate();
    pieces
        .map(|(position, piece)| if position % 2 == 0 { Some(piece) } else { piece.split('/').find_map(value) })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_has_a_type_and_as_many_parts_as_its_identifier() {
        let catalog = Catalog::bundled();
        for line in TYPES.lines().filter(|line| !line.starts_with('#')) {
            let [_, cloud_name, relation, template] = Vec::from_iter(line.split('\t'))[..] else { panic!("{line}") };
            let ty = catalog.by_cloud_name(cloud_name).unwrap_or_else(|| panic!("{line}"));
            assert_eq!(template.split('|').count(), ty.primary_identifier.len(), "{line}");
            assert!(["same", "part", "also"].contains(&relation) || relation.starts_with("each "), "{line}");
        }
    }
}
