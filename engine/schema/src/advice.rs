//! What to write in place of a type that we cannot provision, or that another tool has, from `advice.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::folded;
use crate::{Catalog, Lookup};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    /// `awscc` paths, by Terraform's names.
    same: BTreeMap<String, String>,
    advice: Vec<Advice>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Advice {
    names: Vec<String>,
    say: String,
}

/// The file is part of the binary, and a test parses it.
static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("../advice.toml")).unwrap_or_else(|error| panic!("advice: {error}")));

/// For a name that is no type here, in our spelling, Terraform's or CloudFormation's.
pub fn advice(catalog: &Catalog, written: &str) -> Option<String> {
    let wanted = bare(written);
    let says = |is_meant: &dyn Fn(&str) -> bool| {
        let found = TABLE.advice.iter().find(|advice| advice.names.iter().any(|name| is_meant(name)));
        found.map(|advice| advice.say.clone())
    };
    let same = || {
        let (_, path) = TABLE.same.iter().find(|(name, _)| bare(name) == wanted)?;
        Some(format!("use `awscc.{path}`"))
    };
    // Most of Terraform's names are ours in another spelling.
    let respelt = || {
        let path = ["aws_", "awscc_"].iter().find_map(|prefix| written.strip_prefix(prefix))?;
        ["awscc", "aws"].iter().find_map(|provider| match catalog.lookup(&format!("{provider}.{path}")) {
            Lookup::Found(ty) | Lookup::Older(ty) if ty.managed => Some(format!("use `{}`", ty.name)),
            Lookup::Found(ty) | Lookup::Older(ty) => Some(format!("use `read {}`", ty.name)),
            Lookup::NotProvisionable { alternative: Some(other), .. } => Some(format!("use `{other}`")),
            Lookup::NotProvisionable { name, .. } => {
                Some(format!("Cloud Control cannot provision {name}: manage it with another tool"))
            }
            Lookup::NotServed { .. } | Lookup::Unknown { .. } => None,
        })
    };
    let is_family = |name: &str| name.strip_suffix('*').is_some_and(|start| spelt(written).starts_with(start));
    says(&|name| bare(name) == wanted).or_else(same).or_else(respelt).or_else(|| says(&is_family))
}

/// With dots, and without a provider.
fn spelt(name: &str) -> String {
    let name = name.replace("::", ".");
    let prefixes = ["aws_", "awscc_", "aws.", "awscc.", "AWS."];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name).to_owned()
}

/// What `aws_iam_policy`, `iam.Policy` and `AWS::IAM::Policy` have in common.
fn bare(name: &str) -> String {
    folded(&spelt(name))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{ResourceType, Shape};

    fn has(ty: &ResourceType, path: &str) -> bool {
        let mut structure = Some(ty.root());
        path.split('.').all(|name| {
            let Some(field) = structure.and_then(|structure| structure.field(name)) else { return false };
            let shape = if let Shape::List(list) = &field.shape { &list.element } else { &field.shape };
            structure = if let Shape::Struct(id) = shape { Some(ty.structure(*id)) } else { None };
            true
        })
    }

    /// A name in backticks is a type, or an attribute of the next type in the sentence. What has a bracket or a brace
    /// is the language's.
    fn mistakes(catalog: &Catalog, sentence: &str) -> Vec<String> {
        let (mut wrong, mut attributes) = (Vec::new(), Vec::new());
        for code in sentence.split('`').skip(1).step_by(2).filter(|code| !code.contains(['(', '{'])) {
            let name = code.strip_prefix("read ").unwrap_or(code);
            let Ok(parsed) = name.parse() else {
                attributes.push(code);
                continue;
            };
            match catalog.get(&parsed).filter(|ty| if name == code { ty.managed } else { ty.read.is_some() }) {
                Some(ty) => {
                    wrong.extend(attributes.drain(..).filter(|it| !has(&ty, it)).map(|it| format!("{name} lacks {it}")))
                }
                None => {
                    attributes.clear();
                    wrong.push(format!("there is no {code}"));
                }
            }
        }
        wrong.extend(attributes.into_iter().map(|attribute| format!("{attribute} is of no type")));
        wrong
    }

    #[test]
    fn advice_names_only_types_and_attributes_that_exist() {
        let catalog = Catalog::bundled();
        let same = TABLE.same.values().map(|path| format!("`awscc.{path}`"));
        let sentences = same.chain(TABLE.advice.iter().map(|advice| advice.say.clone()));
        let wrong: Vec<String> = sentences.flat_map(|sentence| mistakes(&catalog, &sentence)).collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert_eq!(mistakes(&catalog, "`nope` and `arn` of `awscc.iam.Role`, `aws.no.Such`, `x`").len(), 3);
    }

    #[test]
    fn each_name_has_one_piece_of_advice() {
        let mut seen = BTreeSet::new();
        let names = TABLE.same.keys().chain(TABLE.advice.iter().flat_map(|advice| &advice.names));
        assert_eq!(Vec::from_iter(names.filter(|name| !seen.insert(bare(name)))), [] as [&String; 0]);
    }
}
