//! What Cloud Control must be told before it lists a type's objects.

use std::fmt;

use crate::Struct;
use crate::source::{HandlerSchema, Source};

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
