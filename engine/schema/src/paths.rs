//! Sets of attribute paths, such as "everything that is create-only".

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathStep {
    /// A struct's field, by the user's name.
    Field(String),
    /// Every element of a list, or every value of a map.
    Each,
}

/// A path from the top of a resource: `rules[*].id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPattern(pub Vec<PathStep>);

impl PathPattern {
    pub fn attribute(name: &str) -> PathPattern {
        PathPattern(vec![PathStep::Field(name.to_owned())])
    }

    /// The name, if this is a top-level attribute.
    pub fn as_attribute(&self) -> Option<&str> {
        match self.0.as_slice() {
            [PathStep::Field(name)] => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Field(name) if position == 0 => out.write_str(name)?,
                PathStep::Field(name) => write!(out, ".{name}")?,
                PathStep::Each => out.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

/// Patterns as a tree, to be walked beside a value with a [`PathCursor`].
#[derive(Clone, Debug, Default)]
pub struct PathSet {
    listed: bool,
    fields: BTreeMap<String, PathSet>,
    each: Option<Box<PathSet>>,
}

impl PathSet {
    pub fn cursor(&self) -> PathCursor<'_> {
        PathCursor { node: Some(self), inside: false }
    }

    /// Whether this top-level attribute is in the set as a whole.
    pub fn has_attribute(&self, name: &str) -> bool {
        self.cursor().field(name).is_covered()
    }

    pub fn patterns(&self) -> Vec<PathPattern> {
        let mut found = Vec::new();
        self.collect(&mut Vec::new(), &mut found);
        found
    }

    pub fn insert(&mut self, pattern: &PathPattern) {
        let node = pattern.0.iter().fold(self, |node, step| match step {
            PathStep::Field(name) => node.fields.entry(name.clone()).or_default(),
            PathStep::Each => node.each.get_or_insert_default(),
        });
        node.listed = true;
    }

    fn collect(&self, path: &mut Vec<PathStep>, found: &mut Vec<PathPattern>) {
        if self.listed {
            found.push(PathPattern(path.clone()));
            return;
        }
        let fields = self.fields.iter().map(|(name, node)| (PathStep::Field(name.clone()), node));
        for (step, node) in fields.chain(self.each.as_deref().map(|node| (PathStep::Each, node))) {
            path.push(step);
            node.collect(path, found);
            path.pop();
        }
    }
}

impl FromIterator<PathPattern> for PathSet {
    fn from_iter<I: IntoIterator<Item = PathPattern>>(patterns: I) -> PathSet {
        let mut set = PathSet::default();
        patterns.into_iter().for_each(|pattern| set.insert(&pattern));
        set
    }
}

/// A position in a value, as a [`PathSet`] sees it.
#[derive(Clone, Copy, Debug)]
pub struct PathCursor<'a> {
    node: Option<&'a PathSet>,
    inside: bool,
}

impl<'a> PathCursor<'a> {
    /// Steps to a struct's field or a map's key.
    pub fn field(self, name: &str) -> PathCursor<'a> {
        self.step(|node| node.fields.get(name).or(node.each.as_deref()))
    }

    /// Steps to a list's element.
    pub fn element(self) -> PathCursor<'a> {
        self.step(|node| node.each.as_deref())
    }

    /// This position, or one above it, is in the set.
    pub fn is_covered(self) -> bool {
        self.inside || self.node.is_some_and(|node| node.listed)
    }

    /// This position is covered, or something below it is.
    pub fn is_touched(self) -> bool {
        self.inside || self.node.is_some()
    }

    fn step(self, next: impl FnOnce(&'a PathSet) -> Option<&'a PathSet>) -> PathCursor<'a> {
        PathCursor { node: self.node.and_then(next), inside: self.is_covered() }
    }
}
