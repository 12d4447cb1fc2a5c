//! What we know of types beyond their schemas, from `facts.toml`.

mod fields;
mod section;
mod stakes;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::RwLock;

pub(crate) use fields::{FieldName, FieldPath};
pub use section::{Condition, Duplicate, InlineElement, InlineList, Origin};
pub(crate) use section::{Likeness, Section};
pub use stakes::{Hazard, Remaking, Stakes, Switch};

use crate::{ProviderKind, TypeName, aws};

const FILE: &str = include_str!("../../facts.toml");

/// The sections that apply to one type, the most specific first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts(Arc<[&'static Section]>);

impl Facts {
    /// A plan asks for each resource, and finding the sections goes through the whole file.
    pub fn of(name: &TypeName) -> Facts {
        /// More than there are types. The rest are mistakes in files.
        const MOST_KEPT: usize = 8192;
        static KNOWN: RwLock<BTreeMap<TypeName, Facts>> = RwLock::new(BTreeMap::new());
        if let Some(facts) = KNOWN.read().get(name) {
            return facts.clone();
        }
        let (facts, mut known) = (Self::find(name), KNOWN.write());
        if known.len() < MOST_KEPT {
            known.insert(name.clone(), facts.clone());
        }
        facts
    }

    /// A type of the `aws` provider has the facts of the type that serves it.
    fn find(name: &TypeName) -> Facts {
        let path = match name.provider() {
            ProviderKind::Awscc => name.path(),
            ProviderKind::Aws => aws::base_path(name.path()).unwrap_or(name.path()),
        };
        let mut found: Vec<(Reach, &Entry)> =
            entries().iter().filter_map(|entry| Some((entry.reach(path)?, entry))).collect();
        found.sort_by_key(|(reach, _)| *reach);
        Facts(found.into_iter().map(|(_, entry)| entry.section()).collect())
    }

    /// Whether any section says so.
    pub fn any(&self, fact: impl Fn(&'static Section) -> bool) -> bool {
        self.0.iter().copied().any(fact)
    }

    /// What the most specific section says, of those that say anything.
    pub fn first<T>(&self, fact: impl Fn(&'static Section) -> Option<T>) -> Option<T> {
        self.0.iter().copied().find_map(fact)
    }

    /// What all the sections list, the most specific last so that it can overwrite the others.
    pub fn all<I: IntoIterator>(&self, fact: impl Fn(&'static Section) -> I) -> impl Iterator<Item = I::Item> {
        self.0.iter().rev().copied().flat_map(fact)
    }
}

/// For those who have a name and no catalog, as a saved plan or a row of state does.
impl TypeName {
    /// No apply can bring back what is in it.
    pub fn holds_data(&self) -> bool {
        Facts::of(self).any(|facts| facts.holds_data)
    }

    /// A backend can keep state in it.
    pub fn can_hold_state(&self) -> bool {
        Facts::of(self).any(|facts| facts.can_hold_state)
    }
}

/// One section of the file. A run needs few of them, so each is parsed on first use.
struct Entry {
    scope: &'static str,
    body: &'static str,
    parsed: OnceLock<Section>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Type,
    Service,
    Pattern,
    All,
}

fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let sections = FILE.split("\n[").skip(1).filter_map(|text| text.split_once(']'));
        sections.map(|(scope, body)| Entry { scope: scope.trim_matches('"'), body, parsed: OnceLock::new() }).collect()
    });
    &ENTRIES
}

impl Entry {
    fn reach(&self, path: &str) -> Option<Reach> {
        match self.scope {
            "*" => Some(Reach::All),
            scope if scope == path => Some(Reach::Type),
            scope if path.strip_prefix(scope).is_some_and(|rest| rest.starts_with('.')) => Some(Reach::Service),
            scope => matches_wildcard(scope, path).then_some(Reach::Pattern),
        }
    }

    fn section(&self) -> &Section {
        // The file is part of the binary, and a test parses every section.
        let parse = || toml::from_str(self.body).unwrap_or_else(|error| panic!("facts of {}: {error}", self.scope));
        self.parsed.get_or_init(parse)
    }
}

/// A `*` at either end of `pattern` stands for any text.
fn matches_wildcard(pattern: &str, text: &str) -> bool {
    pattern == text
        || pattern.strip_prefix('*').is_some_and(|ending| text.ends_with(ending))
        || pattern.strip_suffix('*').is_some_and(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests;
