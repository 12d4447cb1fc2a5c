//! Which resources are parts of another, and go when it is deleted, as a policy does with its role. Schemas do
//! not say, so it follows from names.

use crate::facts::Facts;
use crate::{BucketSetting, Field, ResourceType, TypeName, snake};

impl ResourceType {
    /// The attributes that make it a part of the resource of type `whole` whose identifier they hold.
    pub fn attributes_naming(&self, whole: &TypeName) -> Vec<&str> {
        let facts = Facts::of(&self.name);
        if let Some(attribute) = facts.first(|facts| facts.part_of.get(whole.path())) {
            return vec![attribute];
        }
        if whole.service() != self.name.service() || facts.any(|facts| facts.outlives_its_source) {
            return Vec::new();
        }
        let identifying = self.primary_identifier.iter().filter_map(|part| part.as_attribute());
        // A function's alias is identified by an ARN, and yet can neither lack its function nor change it.
        let is_for_life = |field: &&Field| field.required && self.create_only.has_attribute(&field.name);
        let for_life = self.root().fields.iter().filter(is_for_life).map(|field| field.name.as_str());
        // A bucket's setting passes on its bucket's name, and is replaced with that bucket.
        let kind = snake(if BucketSetting::of(whole).is_some() { "Bucket" } else { whole.resource() });
        let noun = kind.rsplit('_').next().unwrap_or_default();
        // A database may well be called the same as its parameter group, and is no part of it.
        let is_about_whole = |name: &&str| name.contains(noun) && self.unique_name.as_deref() != Some(name);
        identifying.chain(for_life).filter(is_about_whole).collect()
    }
}
