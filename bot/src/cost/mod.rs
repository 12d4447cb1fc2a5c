//! What a plan does to the fixed monthly cost. It is advice, and no part of what was reviewed.
//!
//! `inventory` has the stack before and after the plan, `types` says what each resource is charged for, and `estimate`
//! looks those charges up in the price list.

mod charge;
mod estimate;
mod inventory;
mod json;
mod types;
mod values;

use carina_lang::Address;

pub use estimate::estimate;
pub use json::JsonCost;

/// Of one stack's changed resources. Those of a type that has no fixed cost are left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cost {
    pub priced: Vec<Priced>,
    pub unpriced: Vec<Unpriced>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Priced {
    pub resource: Address,
    pub before: Dollars,
    pub after: Dollars,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unpriced {
    pub resource: Address,
    /// Plain text, to follow "not priced: ".
    pub reason: String,
}

/// US dollars for a month of 730 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, serde::Serialize)]
#[serde(transparent)]
pub struct Dollars(pub f64);

impl Cost {
    pub fn before(&self) -> Dollars {
        Dollars(self.priced.iter().fold(0.0, |sum, one| sum + one.before.0))
    }

    pub fn after(&self) -> Dollars {
        Dollars(self.priced.iter().fold(0.0, |sum, one| sum + one.after.0))
    }
}
