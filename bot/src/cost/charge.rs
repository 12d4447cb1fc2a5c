//! One line of a bill: which product, and how much of it in a month.

use std::collections::BTreeMap;

use carina_core::prices::{PriceQuery, Product};

use super::values::{Found, Gap};

const HOURS: f64 = 730.0;

/// Products that have all the attributes of an ordinary one, and are never meant.
const LOOK_ALIKES: [(&str, &str); 3] =
    [("locationType", "AWS Outposts"), ("deploymentModel", "Custom"), ("marketoption", "CapacityBlock")];

/// What AWS is asked is kept wide where the answer is short, so that many charges share one query.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    /// To follow "its": `storage`.
    what: &'static str,
    service: &'static str,
    asked: BTreeMap<&'static str, String>,
    is_global: bool,
    /// Tried on the answer.
    tests: Vec<Test>,
    /// Units in a month.
    quantity: f64,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Usage(String),
    UsageHas(String),
    UsageLacks(&'static str),
    UsageEnds(String),
    Attribute(&'static str, String),
}

impl Charge {
    pub fn monthly(what: &'static str, service: &'static str) -> Self {
        Self { what, service, asked: BTreeMap::new(), is_global: false, tests: Vec::new(), quantity: 1.0 }
    }

    pub fn hourly(what: &'static str, service: &'static str) -> Self {
        Self::monthly(what, service).times(HOURS)
    }

    pub fn times(self, count: f64) -> Self {
        Self { quantity: self.quantity * count, ..self }
    }

    pub fn family(self, family: &str) -> Self {
        self.asking("productFamily", family)
    }

    /// A filter for AWS to apply.
    pub fn asking(mut self, attribute: &'static str, value: &str) -> Self {
        self.asked.insert(attribute, value.to_owned());
        self
    }

    /// The product belongs to no region.
    pub fn global(self) -> Self {
        Self { is_global: true, ..self }
    }

    /// The whole `usagetype` after its region.
    pub fn usage(self, usage: &str) -> Self {
        self.testing(Test::Usage(usage.to_owned()))
    }

    pub fn usage_has(self, part: &str) -> Self {
        self.testing(Test::UsageHas(part.to_owned()))
    }

    pub fn usage_lacks(self, part: &'static str) -> Self {
        self.testing(Test::UsageLacks(part))
    }

    /// In any case of letters.
    pub fn usage_ends(self, ending: &str) -> Self {
        self.testing(Test::UsageEnds(ending.to_ascii_lowercase()))
    }

    /// In any case of letters.
    pub fn having(self, attribute: &'static str, value: &str) -> Self {
        self.testing(Test::Attribute(attribute, value.to_owned()))
    }

    fn testing(mut self, test: Test) -> Self {
        self.tests.push(test);
        self
    }

    pub fn is_nothing(&self) -> bool {
        self.quantity <= 0.0
    }

    pub fn query(&self, region: &str) -> PriceQuery {
        let mut attributes = self.asked.clone();
        attributes.extend((!self.is_global).then(|| ("regionCode", region.to_owned())));
        PriceQuery { region: region.to_owned(), service: self.service, attributes }
    }

    /// Dollars a month, given the answer to [`Charge::query`]. A free tier and a discount for volume belong to the
    /// whole account, so the first tier that costs something is taken.
    pub fn amount(&self, region: &str, products: &[Product]) -> Found<f64> {
        let what = self.what;
        let none = || Gap(format!("AWS lists no price for its {what} in {region}"));
        match Vec::from_iter(products.iter().filter(|product| self.is_for(product, region)))[..] {
            [] => Err(none()),
            [only] => Ok(only.tiers.iter().find(|price| **price > 0.0).ok_or_else(none)? * self.quantity),
            ref several => Err(Gap(format!("AWS lists {} prices that fit its {what} in {region}", several.len()))),
        }
    }

    fn is_for(&self, product: &Product, region: &str) -> bool {
        let attribute = |name: &str| product.attributes.get(name).map_or("", String::as_str);
        let usage = without_region(attribute("usagetype"), region);
        let passes = |test: &Test| match test {
            Test::Usage(whole) => usage == whole,
            Test::UsageHas(part) => usage.contains(part),
            Test::UsageLacks(part) => !usage.contains(part),
            Test::UsageEnds(ending) => usage.to_ascii_lowercase().ends_with(ending),
            Test::Attribute(name, value) => attribute(name).eq_ignore_ascii_case(value),
        };
        self.tests.iter().all(passes) && !LOOK_ALIKES.iter().any(|(name, value)| attribute(name) == *value)
    }
}

/// A `usagetype` starts with `EU-`, `USE1-`, `us-east-1-` or nothing. The `TS-` of a trust store's hours is no region.
fn without_region<'a>(usage: &'a str, region: &str) -> &'a str {
    let is_code = |code: &str| {
        let letters = code.strip_suffix(|last: char| last.is_ascii_digit());
        code == "EU" || letters.is_some_and(|letters| letters.chars().all(|c| c.is_ascii_uppercase()))
    };
    let after_name = usage.strip_prefix(region).and_then(|rest| rest.strip_prefix('-'));
    after_name.or(usage.split_once('-').filter(|(code, _)| is_code(code)).map(|(_, rest)| rest)).unwrap_or(usage)
}
