//! The Price List API: one call for equal queries, within the quota, and remembered for a day.
//!
//! Prices are advice, so nothing here is patient. After a failure that is not the query's own, every query that is not
//! in the cache fails at once for a while. Otherwise a hundred stacks, applied in turn, would each wait out a timeout.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_pricing::Client;
use aws_sdk_pricing::operation::get_products::GetProductsOutput;
use aws_sdk_pricing::types::{Filter, FilterType};
use carina_core::prices::{PriceQuery, Product};
use carina_core::provider::{CloudError, ErrorKind};
use carina_core::retry::Backoff;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout};

use crate::errors::{from_sdk, rejected};

const KEPT_FOR: Duration = Duration::from_hours(24);
const MAX_KEPT: usize = 2_000;
/// AWS allows a burst of 10, and then 5 a second. The margin is for calls that arrive closer together than they left.
const BURST: u32 = 8;
const CALL_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_QUEUE: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(2);
const PAGE_SIZE: i32 = 100;
const MAX_PAGES: usize = 10;

type Answer = Result<Arc<[Product]>, CloudError>;

/// The price list as one set of credentials reaches it.
#[derive(Clone, Default)]
pub(crate) struct PriceList {
    shared: Arc<Mutex<Shared>>,
    failure: Arc<Mutex<Option<(Instant, CloudError)>>>,
}

/// Prices are public, so every role has the same.
#[derive(Default)]
struct Shared {
    answers: HashMap<PriceQuery, (Instant, Arc<OnceCell<Answer>>)>,
    /// When the calls so far will have been paid for at the steady rate.
    drained_at: Option<Instant>,
}

/// The nearest of the three regions that serve the API. China's prices are in yuan, and no other partition has it.
pub(crate) fn endpoint_region(region: &str) -> Result<&'static str, CloudError> {
    if carina_schema::partition_of(region) != "aws" {
        return Err(rejected("NoPriceList", format!("there are no prices in dollars for {region}")));
    }
    Ok(match region.split('-').next() {
        Some("eu") => "eu-central-1",
        Some("ap") => "ap-south-1",
        _ => "us-east-1",
    })
}

impl PriceList {
    /// The same cache and quota. One role's refusal says nothing about another's.
    pub fn for_another_role(&self) -> PriceList {
        PriceList { shared: Arc::clone(&self.shared), failure: Arc::default() }
    }

    /// The call goes on if the caller gives up, so that the next plan finds its answer.
    pub async fn products(&self, client: Client, query: &PriceQuery) -> Answer {
        let (list, place, query) = (self.clone(), self.place_of(query), query.clone());
        let asking = async move { place.get_or_try_init(|| list.ask(&client, &query)).await?.clone() };
        tokio::spawn(asking).await.map_err(|error| rejected("Interrupted", error.to_string()))?
    }

    fn place_of(&self, query: &PriceQuery) -> Arc<OnceCell<Answer>> {
        let answers = &mut self.shared.lock().answers;
        if let Some((_, place)) = answers.get(query).filter(|(since, _)| since.elapsed() < KEPT_FOR) {
            return Arc::clone(place);
        }
        if answers.len() >= MAX_KEPT {
            answers.clear();
        }
        let place = Arc::default();
        answers.insert(query.clone(), (Instant::now(), Arc::clone(&place)));
        place
    }

    /// An inner error is what this query will always get, and so is kept.
    async fn ask(&self, client: &Client, query: &PriceQuery) -> Result<Answer, CloudError> {
        let (mut products, mut token) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page = match self.page(client, query, token).await {
                Err(error) if is_about_the_query(&error) => return Ok(Err(error)),
                page => page?,
            };
            for item in page.price_list() {
                products.push(product(item)?);
            }
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(Ok(products.into()));
            }
        }
        Ok(Err(rejected("TooManyProducts", format!("over {} products match", products.len()))))
    }

    async fn page(
        &self,
        client: &Client,
        query: &PriceQuery,
        token: Option<String>,
    ) -> Result<GetProductsOutput, CloudError> {
        let mut request = client.get_products().service_code(query.service).format_version("aws_v1");
        for (field, value) in &query.attributes {
            let filter = Filter::builder().r#type(FilterType::TermMatch).field(*field).value(value).build();
            request = request.filters(filter.map_err(|error| rejected("InvalidRequest", error.to_string()))?);
        }
        let request = request.max_results(PAGE_SIZE).set_next_token(token);
        // Other processes share the quota.
        let mut throttled = Backoff::new(Duration::from_millis(400), Duration::from_secs(1), 5);
        let mut broken = Backoff::new(Duration::from_millis(200), Duration::from_secs(1), 1);
        loop {
            self.check_for_failure()?;
            sleep_until(self.next_turn()?).await;
            self.check_for_failure()?;
            let (error, may_repeat) = match timeout(CALL_TIMEOUT, request.clone().send()).await {
                Ok(Ok(page)) => return Ok(page),
                Ok(Err(error)) => (from_sdk(error), true),
                Err(_) => (CloudError::new(ErrorKind::Transient, "Timeout", "there was no answer"), false),
            };
            let backoff = if error.kind == ErrorKind::Throttled { &mut throttled } else { &mut broken };
            if may_repeat && error.kind.may_pass() && backoff.wait().await {
                continue;
            }
            if !is_about_the_query(&error) {
                *self.failure.lock() = Some((Instant::now(), error.clone()));
            }
            return Err(error);
        }
    }

    fn check_for_failure(&self) -> Result<(), CloudError> {
        match &*self.failure.lock() {
            Some((since, error)) if since.elapsed() < PAUSE_AFTER_FAILURE => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn next_turn(&self) -> Result<Instant, CloudError> {
        let (mut shared, now) = (self.shared.lock(), Instant::now());
        let drained_at = shared.drained_at.map_or(now, |at| at.max(now)) + CALL_INTERVAL;
        let wait = (drained_at - now).saturating_sub(CALL_INTERVAL * BURST);
        if wait > LONGEST_QUEUE {
            return Err(CloudError::new(ErrorKind::Throttled, "Throttling", "too many queries are waiting"));
        }
        shared.drained_at = Some(drained_at);
        Ok(now + wait)
    }
}

fn is_about_the_query(error: &CloudError) -> bool {
    matches!(error.code.as_str(), "InvalidParameterException" | "NotFoundException")
}

#[derive(Deserialize)]
struct Item {
    product: Description,
    #[serde(default)]
    terms: Terms,
}

#[derive(Deserialize)]
struct Description {
    #[serde(default)]
    attributes: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Terms {
    #[serde(default, rename = "OnDemand")]
    on_demand: BTreeMap<String, Term>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    begin_range: Option<String>,
    price_per_unit: BTreeMap<String, String>,
}

fn product(item: &str) -> Result<Product, CloudError> {
    let unreadable = |why: String| rejected("UnusableAnswer", format!("a product cannot be read: {why}"));
    let Item { product, terms } = serde_json::from_str(item).map_err(|error| unreadable(error.to_string()))?;
    let number = |text: &str| {
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        number.ok_or_else(|| unreadable(format!("{text:?} is not an amount")))
    };
    let mut tiers = Vec::new();
    for dimension in terms.on_demand.values().flat_map(|term| term.price_dimensions.values()) {
        if let Some(dollars) = dimension.price_per_unit.get("USD") {
            tiers.push((number(dimension.begin_range.as_deref().unwrap_or("0"))?, number(dollars)?));
        }
    }
    tiers.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(Product { attributes: product.attributes, tiers: tiers.into_iter().map(|(_, dollars)| dollars).collect() })
}
