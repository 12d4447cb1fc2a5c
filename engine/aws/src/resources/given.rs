//! From attributes to the SDK's builders, and from its answers back.

use carina_schema::{Attributes, Data};
use serde_json::Value as Json;

/// A struct of a request, which its schema has checked. One that was left out has no fields.
#[derive(Clone, Copy)]
pub(super) struct Given<'a>(pub &'a Attributes);

impl<'a> Given<'a> {
    pub fn part(self, name: &str) -> Option<Given<'a>> {
        self.0.get(name)?.as_map().map(Given)
    }

    pub fn part_or_empty(self, name: &str) -> Given<'a> {
        static EMPTY: Attributes = Attributes::new();
        self.part(name).unwrap_or(Given(&EMPTY))
    }

    pub fn parts(self, name: &str) -> impl Iterator<Item = Given<'a>> + use<'a> {
        self.0.get(name).and_then(Data::as_list).unwrap_or_default().iter().filter_map(Data::as_map).map(Given)
    }

    /// A string, or one of the SDK's enums.
    pub fn text<T: From<&'a str>>(self, name: &str) -> Option<T> {
        self.0.get(name)?.as_str().map(T::from)
    }

    pub fn texts<T: From<&'a str>>(self, name: &str) -> Option<Vec<T>> {
        Some(self.0.get(name)?.as_list()?.iter().filter_map(Data::as_str).map(T::from).collect())
    }

    pub fn number<T: TryFrom<i64>>(self, name: &str) -> Option<T> {
        if let Data::Int(number) = self.0.get(name)? { T::try_from(*number).ok() } else { None }
    }

    pub fn flag(self, name: &str) -> Option<bool> {
        if let Data::Bool(flag) = self.0.get(name)? { Some(*flag) } else { None }
    }
}

/// The attributes in an object, without its nulls.
pub(super) fn attributes_of(json: &Json) -> Attributes {
    if let Some(Data::Map(attributes)) = Data::from_json(json) { attributes } else { Attributes::new() }
}

/// Null for an empty list, which XML cannot tell from none.
pub(super) fn list<'a, T>(items: &'a [T], each: impl Fn(&'a T) -> Json) -> Json {
    if items.is_empty() { Json::Null } else { items.iter().map(each).collect() }
}

pub(super) fn word(value: Option<&impl AsRef<str>>) -> Json {
    value.map(AsRef::as_ref).into()
}
