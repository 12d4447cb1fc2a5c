//! Reads the attributes that a price depends on, and says which one is in the way.

use carina_core::plan::{Object, PlanValue};

/// Why a resource is not priced. It never quotes a value, since the plan that is priced is not masked.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap(pub String);

pub type Found<T> = Result<T, Gap>;

/// No real size or count comes near it, and products of a few such numbers stay finite.
const LARGEST: f64 = 1e12;

/// A resource's attributes, or one block of them. A path is names joined by dots.
#[derive(Clone, Copy)]
pub struct Values<'a>(pub &'a Object);

impl<'a> Values<'a> {
    /// The value as it is, also if it is unknown or secret.
    pub fn raw(self, path: &str) -> Found<Option<&'a PlanValue>> {
        let Some((first, rest)) = path.split_once('.') else { return Ok(self.0.get(path)) };
        self.block(first)?.map_or(Ok(None), |block| block.raw(rest))
    }

    fn known(self, path: &str) -> Found<Option<&'a PlanValue>> {
        self.raw(path)?.map(|value| known(value, path)).transpose()
    }

    pub fn block(self, path: &str) -> Found<Option<Values<'a>>> {
        self.known(path)?.map(|value| block(value, path)).transpose()
    }

    pub fn text(self, path: &str) -> Found<Option<&'a str>> {
        self.known(path)?.map(|value| text(value, path)).transpose()
    }

    pub fn needed_text(self, path: &str) -> Found<&'a str> {
        self.text(path)?.ok_or_else(|| not_set(path))
    }

    /// Some types hold their numbers as text.
    pub fn number(self, path: &str) -> Found<Option<f64>> {
        let number = match self.known(path)? {
            None => return Ok(None),
            Some(PlanValue::Int(number)) => Some(*number as f64),
            Some(PlanValue::Float(number)) => Some(*number),
            Some(PlanValue::String(text)) => text.trim().parse().ok(),
            Some(_) => None,
        };
        number.filter(|number| (0.0..LARGEST).contains(number)).map(Some).ok_or_else(|| unusable(path))
    }

    pub fn needed_number(self, path: &str) -> Found<f64> {
        self.number(path)?.ok_or_else(|| not_set(path))
    }

    pub fn is_on(self, path: &str) -> Found<bool> {
        Ok(self.known(path)? == Some(&PlanValue::Bool(true)))
    }

    /// The elements may be unknown, as the IDs of new subnets are.
    pub fn count(self, path: &str) -> Found<f64> {
        Ok(self.list(path)?.len() as f64)
    }

    pub fn blocks(self, path: &str) -> Found<Vec<Values<'a>>> {
        self.list(path)?.iter().map(|item| block(known(item, path)?, path)).collect()
    }

    pub fn texts(self, path: &str) -> Found<Vec<&'a str>> {
        self.list(path)?.iter().map(|item| text(known(item, path)?, path)).collect()
    }

    fn list(self, path: &str) -> Found<&'a [PlanValue]> {
        match self.known(path)? {
            None => Ok(&[]),
            Some(PlanValue::List(items)) => Ok(items),
            Some(_) => Err(unusable(path)),
        }
    }
}

pub fn not_set(path: &str) -> Gap {
    Gap(format!("{path} is not set"))
}

pub fn unusable(path: &str) -> Gap {
    Gap(format!("no price is known for this {path}"))
}

pub fn known<'a>(value: &'a PlanValue, path: &str) -> Found<&'a PlanValue> {
    match value {
        PlanValue::Unknown(_) => Err(Gap(format!("{path} is not known yet"))),
        PlanValue::Secret(_) => Err(Gap(format!("{path} is secret"))),
        _ => Ok(value),
    }
}

fn block<'a>(value: &'a PlanValue, path: &str) -> Found<Values<'a>> {
    if let PlanValue::Map(fields) = value { Ok(Values(fields)) } else { Err(unusable(path)) }
}

fn text<'a>(value: &'a PlanValue, path: &str) -> Found<&'a str> {
    if let PlanValue::String(text) = value { Ok(text) } else { Err(unusable(path)) }
}
