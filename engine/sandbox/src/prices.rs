//! The Price List API's `GetProducts`.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::cloud_control::Session;
use crate::price_file::{Item, PriceFile};
use crate::store::Failure;

const ENDPOINT_REGIONS: [&str; 3] = ["us-east-1", "eu-central-1", "ap-south-1"];
const MAX_FILTERS: usize = 50;
const MAX_VALUE_CHARACTERS: usize = 1024;
const MAX_RESULTS: usize = 100;
const BURST: i64 = 10;
const CALL_INTERVAL_MS: i64 = 200;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Input {
    service_code: String,
    #[serde(default)]
    filters: Vec<Filter>,
    format_version: Option<String>,
    max_results: Option<usize>,
    next_token: Option<String>,
}

#[derive(Deserialize, Hash)]
#[serde(rename_all = "PascalCase")]
struct Filter {
    r#type: Test,
    field: String,
    value: String,
}

#[derive(Deserialize, Hash)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Test {
    TermMatch,
    Equals,
    Contains,
    AnyOf,
    NoneOf,
}

pub(crate) fn get_products(session: &Session, body: &[u8]) -> rusqlite::Result<Result<Json, Failure>> {
    let Session { store, caller, now, .. } = *session;
    if !ENDPOINT_REGIONS.contains(&caller.region.as_str()) {
        let message = format!("The Price List API has no endpoint in {}", caller.region);
        return Ok(Err(Failure::new("InvalidSignatureException", message)));
    }
    if session.conditions.denied_actions.iter().any(|action| action == "pricing:GetProducts") {
        let message = format!("User: {} is not authorized to perform: pricing:GetProducts", caller.user_arn());
        return Ok(Err(Failure::new("AccessDeniedException", message)));
    }
    let counter = format!("prices drained at {} {}", caller.account, caller.region);
    let drained_at = store.counter(&counter)?.max(now) + CALL_INTERVAL_MS;
    if drained_at > now + BURST * CALL_INTERVAL_MS {
        return Ok(Err(Failure::new("ThrottlingException", "Rate exceeded")));
    }
    store.set_counter(&counter, drained_at)?;
    Ok(page(session.prices, body))
}

fn page(file: &PriceFile, body: &[u8]) -> Result<Json, Failure> {
    let invalid = |message: &str| Failure::new("InvalidParameterException", message);
    let input: Input = serde_json::from_slice(body).map_err(|error| invalid(&error.to_string()))?;
    let size = input.max_results.unwrap_or(MAX_RESULTS);
    if !(1..=MAX_RESULTS).contains(&size) {
        return Err(invalid("MaxResults must be from 1 to 100"));
    }
    let fits = |text: &String| (1..=MAX_VALUE_CHARACTERS).contains(&text.chars().count());
    if input.filters.len() > MAX_FILTERS || !input.filters.iter().all(|one| fits(&one.field) && fits(&one.value)) {
        return Err(invalid("There may be 50 filters, each with a field and a value of 1 to 1024 characters"));
    }
    if input.format_version.as_deref().is_some_and(|version| version != "aws_v1") {
        return Err(invalid("FormatVersion must be aws_v1"));
    }

    // A token holds only for the query that it came from.
    let mut hasher = DefaultHasher::new();
    (&input.service_code, &input.filters).hash(&mut hasher);
    let query = format!("{:x}-", hasher.finish());
    let start = input.next_token.as_ref().map_or(Some(0), |token| token.strip_prefix(&query)?.parse().ok());
    let start: usize = start.ok_or_else(|| Failure::new("InvalidNextTokenException", "The token is not valid"))?;

    let items = file.items()?;
    let matches = |item: &&Item| {
        item.service_code == input.service_code && input.filters.iter().all(|filter| filter.allows(item))
    };
    let mut found = items.iter().filter(matches).skip(start).map(|item| &item.line);
    let mut answer = json!({"FormatVersion": "aws_v1", "PriceList": Vec::from_iter(found.by_ref().take(size))});
    if found.next().is_some() {
        answer["NextToken"] = format!("{query}{}", start + size).into();
    }
    Ok(answer)
}

impl Filter {
    fn allows(&self, Item { service_code, product, .. }: &Item) -> bool {
        let held = match self.field.as_str() {
            "ServiceCode" => Some(service_code),
            "productFamily" => product.product_family.as_ref(),
            "sku" => product.sku.as_ref(),
            field => product.attributes.get(field),
        };
        let is_listed = || held.is_some_and(|held| self.value.split(',').any(|one| one == held));
        match self.r#type {
            Test::TermMatch | Test::Equals => held == Some(&self.value),
            Test::Contains => held.is_some_and(|held| held.contains(&self.value)),
            Test::AnyOf => is_listed(),
            Test::NoneOf => !is_listed(),
        }
    }
}
