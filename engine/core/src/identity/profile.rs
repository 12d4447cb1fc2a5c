//! A resource or a row as a set of features: one for each leaf, so that one edited tag is one difference.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use carina_lang::{Fields, Value};
use carina_schema::{Data, PathCursor, ResourceType};

use crate::digest::is_digest;
use crate::state::{Explicit, ResourceState};

/// A path and its value, hashed. They are compared within one run and never stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Feature {
    /// It cannot change in place, or it tells instances apart.
    pub fixed: bool,
    hash: u64,
}

#[derive(Default)]
pub(super) struct Profile {
    /// Sorted, as is `held`.
    pub written: Vec<Feature>,
    /// For a row: everything in it, written or not.
    pub held: Vec<Feature>,
}

/// How a resource and a row compare.
#[derive(Clone, Copy, Default)]
pub(super) struct Likeness {
    pub fixed_equal: usize,
    pub other_equal: usize,
    pub different: usize,
    pub dropped: usize,
    /// The row could become the resource without being replaced.
    pub in_place: bool,
}

impl Profile {
    pub fn of_resource(ty: &ResourceType, written: &Fields, prefixes: &BTreeMap<String, String>) -> Self {
        let mut profile = Self::of_prefixes(ty, prefixes);
        for (name, value) in written {
            profile.add(value, Site::attribute(ty, name), Some(&Explicit::Leaf));
        }
        profile.sorted()
    }

    pub fn of_row(ty: &ResourceType, row: &ResourceState) -> Self {
        let mut profile = Self::of_prefixes(ty, &row.prefixes);
        for (name, data) in row.attributes.iter().filter(|(name, _)| !row.prefixes.contains_key(*name)) {
            let original = row.name_overrides.get(name).and_then(|name| name.original()).map(Data::from);
            let site = Site::attribute(ty, name);
            // Where AWS has its own spelling, the files are likelier to have the one that was written.
            match row
                .last_write
                .written
                .get(name)
                .filter(|_| original.is_none() && row.last_write.read.contains_key(name))
            {
                Some(written) => {
                    profile.add(&written.into(), site, Some(&Explicit::Leaf));
                    profile.add(&data.into(), site, None);
                }
                None => profile.add(&original.as_ref().unwrap_or(data).into(), site, row.explicit.child(name)),
            }
        }
        profile.sorted()
    }

    pub fn likeness(&self, row: &Profile) -> Likeness {
        let mut likeness = Likeness { in_place: true, ..Likeness::default() };
        for feature in &self.written {
            match (row.held.binary_search(feature).is_ok(), feature.fixed) {
                (true, true) => likeness.fixed_equal += 1,
                (true, false) => likeness.other_equal += 1,
                (false, fixed) => {
                    likeness.different += 1;
                    likeness.in_place &= !fixed;
                }
            }
        }
        for feature in row.written.iter().filter(|feature| self.written.binary_search(feature).is_err()) {
            likeness.dropped += 1;
            likeness.in_place &= !feature.fixed;
        }
        likeness
    }

    fn of_prefixes(ty: &ResourceType, prefixes: &BTreeMap<String, String>) -> Self {
        let feature = |(name, prefix): (&String, _)| Site::attribute(ty, name).feature(("prefix", prefix));
        let written: Vec<Feature> = prefixes.iter().map(feature).collect();
        Self { held: written.clone(), written }
    }

    /// `explicit` is `None` for what was not written.
    fn add(&mut self, value: &Value, site: Site, explicit: Option<&Explicit>) {
        let feature = match value {
            Value::Map(fields) => {
                for (key, field) in fields {
                    let child =
                        explicit.and_then(|node| if node.children().is_some() { node.child(key) } else { Some(node) });
                    self.add(field, site.field(key), child);
                }
                return;
            }
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.add(item, site.element(), explicit.map(|node| node.element(Some(index)).unwrap_or(node)));
                }
                return;
            }
            // A secret never goes through a fast hash.
            Value::Secret(_) => site.feature("secret"),
            Value::Unknown(_) => site.feature("unknown"),
            scalar => match scalar.expose() {
                Ok(data) if !is_digest(&data) => site.feature(("value", data.scalar_text())),
                _ => site.feature("secret"),
            },
        };
        self.held.push(feature);
        self.written.extend(explicit.map(|_| feature));
    }

    fn sorted(mut self) -> Self {
        for features in [&mut self.written, &mut self.held] {
            features.sort_unstable();
            features.dedup();
        }
        self
    }
}

/// A path without its indexes, since a list may be stored in another order.
#[derive(Clone, Copy)]
struct Site<'a> {
    path: u64,
    identifying: bool,
    create_only: PathCursor<'a>,
}

impl<'a> Site<'a> {
    fn attribute(ty: &'a ResourceType, name: &str) -> Self {
        let identifying = ty.identifying.iter().any(|other| other == name);
        Self { path: 0, identifying, create_only: ty.create_only.cursor() }.field(name)
    }

    fn field(self, key: &str) -> Self {
        Self { path: hash((self.path, key)), create_only: self.create_only.field(key), ..self }
    }

    fn element(self) -> Self {
        Self { create_only: self.create_only.element(), ..self }
    }

    fn feature(self, value: impl Hash) -> Feature {
        Feature { fixed: self.identifying || self.create_only.is_covered(), hash: hash((self.path, value)) }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
