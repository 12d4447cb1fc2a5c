//! A cost as `review --format json` prints it, and as policies read it. Programs rely on this shape, so it only grows.

use carina_lang::Address;
use serde::Serialize;

use super::{Cost, Dollars};

#[derive(Serialize)]
pub struct JsonCost<'a> {
    monthly_before: Dollars,
    monthly_after: Dollars,
    resources: Vec<JsonPriced<'a>>,
    unpriced: Vec<JsonUnpriced<'a>>,
}

#[derive(Serialize)]
struct JsonPriced<'a> {
    #[serde(flatten)]
    resource: &'a Address,
    monthly_before: Dollars,
    monthly_after: Dollars,
}

#[derive(Serialize)]
struct JsonUnpriced<'a> {
    #[serde(flatten)]
    resource: &'a Address,
    reason: &'a str,
}

impl<'a> From<&'a Cost> for JsonCost<'a> {
    fn from(cost: &'a Cost) -> Self {
        let resources = cost.priced.iter().map(|one| JsonPriced {
            resource: &one.resource,
            monthly_before: rounded(one.before),
            monthly_after: rounded(one.after),
        });
        let unpriced = cost.unpriced.iter().map(|one| JsonUnpriced { resource: &one.resource, reason: &one.reason });
        Self {
            monthly_before: rounded(cost.before()),
            monthly_after: rounded(cost.after()),
            resources: resources.collect(),
            unpriced: unpriced.collect(),
        }
    }
}

/// Keeps a fraction of a cent, and drops the noise of binary arithmetic: 0.107 for 730 hours is 78.11 exactly.
fn rounded(Dollars(amount): Dollars) -> Dollars {
    Dollars((amount * 1e6).round() / 1e6)
}
