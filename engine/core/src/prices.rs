//! Questions to the cloud's price list, and its answers. Planning and applying use neither.

use std::collections::BTreeMap;

/// Asks for the products of one service that have all of these attributes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PriceQuery {
    /// Where the resource lives. It chooses the endpoint, and filters nothing.
    pub region: String,
    /// `AmazonEC2`
    pub service: &'static str,
    pub attributes: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub attributes: BTreeMap<String, String>,
    /// US dollars for one unit on demand, in each tier from the first to the last.
    pub tiers: Vec<f64>,
}
