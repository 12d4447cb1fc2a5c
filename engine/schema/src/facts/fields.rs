//! The two ways in which a fact names a field.

use serde::Deserialize;

use super::matches_wildcard;

/// From the top of a resource, as in `rules.filter.prefix`. Lists and maps on the way take no step. Or, as in
/// `*subnet_ids`, every field with that ending at any depth.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct FieldPath(pub String);

impl FieldPath {
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.0.split('.')
    }

    pub fn ending(&self) -> Option<&str> {
        self.0.strip_prefix('*')
    }
}

/// At any depth: `status_code`, `RedirectConfig.status_code` for one struct's, or `*_json` for an ending.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct FieldName(pub String);

impl FieldName {
    pub fn matches(&self, structure: &str, field: &str) -> bool {
        match self.0.split_once('.') {
            Some(qualified) => qualified == (structure, field),
            None => matches_wildcard(&self.0, field),
        }
    }
}
