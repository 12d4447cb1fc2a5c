//! What Cloud Control must be told before it lists a type's objects.

use std::fmt;

use crate::Struct;
use crate::source::{HandlerSchema, Source};

/// An input with one of these endings names another object, unless it is one of [`ACCOUNT_INPUTS`].
pub(crate) const PARENT_ENDINGS: [&str; 5] = ["Id", "Arn", "ARN", "Name", "Identifier"];
pub(crate) const ACCOUNT_INPUTS: [&str; 2] = ["AwsAccountId", "CatalogId"];

/// What a type's listing needs. The bundle's index has it, so that listing every type need not decode any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Plain,
    /// The ID, ARN or name of another object.
    UnderParent,
    /// Something else, such as a scope.
    WithInputs,
    Unsupported,
}

impl Listing {
    const ALL: [Listing; 4] = [Listing::Plain, Listing::UnderParent, Listing::WithInputs, Listing::Unsupported];

    pub(crate) fn of(source: &Source) -> Listing {
        let Some(list) = source.handlers.get("list") else { return Listing::Unsupported };
        let mut groups = list.handler_schema.as_ref().map(groups).unwrap_or_default();
        groups.retain(|group| group.iter().all(|input| source.root.properties.contains_key(input)));
        let names_parent = |input: &String| {
            !ACCOUNT_INPUTS.contains(&input.as_str()) && PARENT_ENDINGS.iter().any(|ending| input.ends_with(ending))
        };
        if groups.is_empty() || groups.iter().any(Vec::is_empty) {
            Listing::Plain
        } else if groups.iter().all(|group| group.iter().any(names_parent)) {
            Listing::UnderParent
        } else {
            Listing::WithInputs
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Listing::Plain => "plain",
            Listing::UnderParent => "parent",
            Listing::WithInputs => "inputs",
            Listing::Unsupported => "none",
        }
    }

    pub(crate) fn from_word(word: &str) -> Option<Listing> {
        Listing::ALL.into_iter().find(|listing| listing.word() == word)
    }
}

/// Top-level attributes, by name.
#[derive(Clone, Debug, Default)]
pub struct ListInputs {
    /// All of one of these groups must be given, unless there are no groups.
    pub needs: Vec<Vec<String>>,
    /// All that a listing can be narrowed by, needed or not.
    pub takes: Vec<String>,
}

impl ListInputs {
    pub(crate) fn of(source: &Source, root: &Struct) -> ListInputs {
        let Some(schema) = source.handlers.get("list").and_then(|list| list.handler_schema.as_ref()) else {
            return ListInputs::default();
        };
        let attribute = |property: &String| Some(root.field_by_cloud_name(property)?.name.clone());
        // A listener can also be listed by `ListenerArns`, which is no attribute and so cannot be written.
        let mut needs: Vec<Vec<String>> =
            groups(schema).iter().filter_map(|group| group.iter().map(attribute).collect()).collect();
        if needs.iter().any(Vec::is_empty) {
            needs.clear();
        }
        let mut takes: Vec<String> = schema.properties.keys().filter_map(attribute).chain(needs.concat()).collect();
        takes.sort();
        takes.dedup();
        ListInputs { needs, takes }
    }

    pub fn are_met(&self, is_given: impl Fn(&str) -> bool) -> bool {
        self.needs.is_empty() || self.needs.iter().any(|group| group.iter().all(|name| is_given(name)))
    }

    pub fn includes(&self, attribute: &str) -> bool {
        self.takes.iter().any(|name| name == attribute)
    }
}

fn groups(schema: &HandlerSchema) -> Vec<Vec<String>> {
    let alternatives: Vec<Vec<String>> = schema.one_of.iter().chain(&schema.any_of).flat_map(groups).collect();
    if alternatives.is_empty() {
        return vec![schema.required.clone()];
    }
    alternatives.into_iter().map(|group| [schema.required.clone(), group].concat()).collect()
}

/// What is needed: "`a` and `b`, or `c`".
impl fmt::Display for ListInputs {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let groups: Vec<String> = self.needs.iter().map(|group| format!("`{}`", group.join("` and `"))).collect();
        out.write_str(&groups.join(", or "))
    }
}
