//! Where the inputs of a type's listing come from. Schemas name the inputs and not their sources, so a parent follows
//! from names, unless the facts give it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::facts::Facts;
use crate::identifiers::ends_with_words;
use crate::listing::{ACCOUNT_INPUTS, PARENT_ENDINGS};
use crate::{Attributes, Catalog, Data, Origin, ProviderKind, ResourceType, Shape, TypeName, snake};

impl Origin {
    pub fn parent_type(&self) -> Option<TypeName> {
        self.parent.as_deref().map(|path| TypeName::new(ProviderKind::Awscc, path))
    }

    /// The inputs of each listing under one parent. There are none if the parent lacks a value, and several if it has a
    /// list of them.
    pub fn inputs_under(&self, parent: &Attributes, account: &str) -> Vec<Attributes> {
        let taken = self.inputs.iter().map(|(input, source)| match parent.get(source) {
            Some(Data::List(values)) => (input, values.clone()),
            value => (input, Vec::from_iter(value.cloned())),
        });
        let tried = self.each.iter().map(|(input, values)| (input, values.iter().cloned().map(Data::from).collect()));
        let own = self.account_inputs.iter().map(|input| (input, vec![Data::from(account)]));
        taken.chain(tried).chain(own).fold(vec![Attributes::new()], |sets, (input, values)| {
            let with = |set: &Attributes, value: &Data| {
                set.clone().into_iter().chain([(input.clone(), value.clone())]).collect::<Attributes>()
            };
            sets.iter().flat_map(|set| values.iter().map(move |value| with(set, value))).collect()
        })
    }
}

impl TypeName {
    /// The facts say how to find its objects, which its schema does not.
    pub fn has_known_origins(&self) -> bool {
        Facts::of(self).any(|facts| !facts.found_under.is_empty())
    }
}

impl Catalog {
    /// The ways to find all of a type's objects, to be taken together. Empty if there is none.
    pub fn origins(&self, ty: &ResourceType) -> Vec<Origin> {
        if ty.name.has_known_origins() {
            return Facts::of(&ty.name).all(|facts| &facts.found_under).cloned().collect();
        }
        match (&ty.handlers.list, &ty.list_inputs.needs[..]) {
            (None, _) => Vec::new(),
            (Some(_), []) => vec![Origin::default()],
            (Some(_), groups) => groups.iter().find_map(|group| self.origin_of(ty, group)).into_iter().collect(),
        }
    }

    fn origin_of(&self, ty: &ResourceType, group: &[String]) -> Option<Origin> {
        let (mut origin, mut from_parent) = (Origin::default(), Vec::new());
        for input in group {
            let field = ty.attribute(input)?;
            match &field.shape {
                _ if ACCOUNT_INPUTS.contains(&field.cloud_name.as_str()) => origin.account_inputs.push(input.clone()),
                Shape::Enum(choices) if !choices.values.is_empty() => {
                    origin.each.insert(input.clone(), choices.values.iter().map(|value| value.api.clone()).collect());
                }
                _ => from_parent.push(input.as_str()),
            }
        }
        if from_parent.is_empty() {
            return Some(origin);
        }
        let (parent, inputs) = self.possible_parents(ty, &from_parent).find_map(|parent| {
            let source = |input: &&str| Some(((*input).to_owned(), source_in(&parent, input)?));
            Some((parent.name.path().to_owned(), from_parent.iter().map(source).collect::<Option<BTreeMap<_, _>>>()?))
        })?;
        Some(Origin { parent: Some(parent), inputs, ..origin })
    }

    /// The types of the service that an input is named after, the shortest name first.
    fn possible_parents(&self, ty: &ResourceType, inputs: &[&str]) -> impl Iterator<Item = Arc<ResourceType>> {
        let mut names = self.of_service(ty.name.service());
        names.retain(|name| *name != ty.name && inputs.iter().any(|input| ending_after(name, input).is_some()));
        names.sort_by_key(|name| name.resource().len());
        names.into_iter().filter_map(|name| self.get(&name))
    }
}

/// `_id`, for the type `RestApi` and the input `api_id`.
fn ending_after<'a>(parent: &TypeName, input: &'a str) -> Option<&'a str> {
    let mut endings = PARENT_ENDINGS.iter().map(|ending| format!("_{}", ending.to_lowercase()));
    let noun = snake(parent.resource());
    // `domain_name` is a `DomainName`, and not the name of a `Domain`.
    let stem = endings.find_map(|ending| input.strip_suffix(&ending)).filter(|_| input != noun).unwrap_or(input);
    (ends_with_words(&noun, stem) || ends_with_words(stem, &noun)).then(|| &input[stem.len()..])
}

/// The parent's attribute that has the value for an input.
fn source_in(parent: &ResourceType, input: &str) -> Option<String> {
    let noun = snake(parent.name.resource());
    let own = match ending_after(&parent.name, input) {
        None => Vec::new(),
        Some("_arn") => vec!["arn".to_owned(), format!("{noun}_arn")],
        Some("_name" | "") => parent.unique_name.iter().cloned().chain(["name".to_owned()]).collect(),
        Some(_) => {
            let identifier = parent.primary_identifier.last().map(ToString::to_string);
            ["id".to_owned(), format!("{noun}_id")].into_iter().chain(identifier).collect()
        }
    };
    let is_read = |name: &String| parent.attribute(name).is_some() && !parent.write_only.has_attribute(name);
    [input.to_owned()].into_iter().chain(own).find(is_read)
}
