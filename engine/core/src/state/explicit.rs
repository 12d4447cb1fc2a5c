//! Which parts of a resource the user wrote. It tells a removed field from one that was never set.

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_lang::{Fields, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Explicit {
    /// Written, with nothing known about its parts.
    #[default]
    Leaf,
    Struct {
        /// Shared, since the rows of a loop all have the same.
        #[serde(default)]
        children: Arc<BTreeMap<String, Explicit>>,
    },
    /// One node for each element of the stored list.
    ListElements {
        elements: Vec<Explicit>,
    },
    /// What any element had.
    List {
        element: Box<Explicit>,
    },
    Unrecorded,
}

impl Explicit {
    pub(crate) fn of_resource(written: &Fields) -> Self {
        if written.is_empty() { Self::Unrecorded } else { Self::of_fields(written) }
    }

    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Map(fields) => Self::of_fields(fields),
            Value::List(items) if items.iter().any(|item| matches!(item, Value::Map(_) | Value::List(_))) => {
                Self::ListElements { elements: items.iter().map(Self::of).collect() }
            }
            _ => Self::Leaf,
        }
    }

    fn of_fields(fields: &Fields) -> Self {
        Self::with_children(fields.iter().map(|(key, field)| (key.clone(), Self::of(field))))
    }

    pub(crate) fn with_children(children: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Struct { children: Arc::new(children.into_iter().collect()) }
    }

    pub(crate) fn children(&self) -> Option<&BTreeMap<String, Explicit>> {
        if let Self::Struct { children } = self { Some(children) } else { None }
    }

    pub fn child(&self, key: &str) -> Option<&Explicit> {
        self.children()?.get(key)
    }

    /// The node of the stored list's element at `index`.
    pub(crate) fn element(&self, index: Option<usize>) -> Option<&Explicit> {
        match self {
            Self::ListElements { elements } => elements.get(index?),
            Self::List { element } => Some(element),
            _ => None,
        }
    }

    /// Everything that either has written.
    pub(crate) fn union(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Struct { children }, Self::Struct { children: others }) => {
                let mut children = (**children).clone();
                for (key, other) in others.iter() {
                    let both = children.get(key).map_or_else(|| other.clone(), |child| child.union(other));
                    children.insert(key.clone(), both);
                }
                Self::Struct { children: children.into() }
            }
            (Self::Leaf | Self::Unrecorded, _) => other.clone(),
            (_, Self::Leaf | Self::Unrecorded) => self.clone(),
            _ => Self::List { element: Box::new(self.any_element().union(&other.any_element())) },
        }
    }

    /// Takes over what `other` has at a path of keys.
    pub(crate) fn copy_from(&mut self, other: &Self, path: &[String]) {
        let Some((key, rest)) = path.split_first() else { return *self = other.clone() };
        let Some(other) = other.child(key) else { return };
        if *self == Self::Unrecorded {
            *self = Self::with_children([]);
        }
        if let Self::Struct { children } = self {
            Arc::make_mut(children).entry(key.clone()).or_insert(Self::Unrecorded).copy_from(other, rest);
        }
    }

    /// For when the stored lists may no longer be in the order that this was made for.
    pub(crate) fn without_positions(&self) -> Self {
        match self {
            Self::Struct { children } => {
                Self::with_children(children.iter().map(|(key, child)| (key.clone(), child.without_positions())))
            }
            Self::ListElements { .. } => Self::List { element: Box::new(self.any_element().without_positions()) },
            other => other.clone(),
        }
    }

    pub(crate) fn any_element(&self) -> Self {
        match self {
            Self::ListElements { elements } => elements.iter().fold(Self::Unrecorded, |all, one| all.union(one)),
            Self::List { element } => (**element).clone(),
            single => single.clone(),
        }
    }
}
