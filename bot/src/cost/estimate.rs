//! Prices a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use carina_core::Stack;
use carina_core::plan::Plan;
use carina_core::prices::{PriceQuery, Product};
use carina_core::provider::{CloudError, Connector, ErrorKind};
use carina_core::state::State;
use carina_lang::Config;
use futures::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::charge::Charge;
use super::inventory::{Entry, Inventory, Side, Source, Subject};
use super::values::{Found, Gap};
use super::{Cost, Dollars, Priced, Unpriced, types};

/// Advice is not worth a late comment. Estimates that run side by side wait this long together.
const PATIENCE: Duration = Duration::from_secs(4);

/// What `plan`, which was made from `config`, does to the fixed monthly cost. It cannot fail, takes no lock, and makes no
/// call if nothing that it could price changes. The plan need not be masked: the result quotes none of its values.
pub async fn estimate(plan: &Plan, config: &Config, cloud: &Arc<dyn Connector>) -> Cost {
    let deadline = Instant::now() + PATIENCE;
    let state = unchanged_resources(plan, config, cloud, deadline).await;
    let bills = bills(&Inventory::new(plan, &state, types::is_priced));
    let queries = BTreeSet::from_iter(bills.iter().flat_map(Bill::queries));
    let asking = Vec::from_iter(queries.into_iter().map(|query| ask(&**cloud, query, deadline)));
    let answers = BTreeMap::from_iter(join_all(asking).await);

    let mut cost = Cost::default();
    for bill in bills {
        match bill.amounts(&answers) {
            Ok([before, after]) => cost.priced.push(Priced { resource: bill.resource, before, after }),
            // A new image leaves a service's cost as it is, whatever that is.
            Err(_) if bill.charges.as_ref().is_ok_and(|[before, after]| before == after) => {}
            Err(Gap(reason)) => cost.unpriced.push(Unpriced { resource: bill.resource, reason }),
        }
    }
    cost
}

/// The state, if a price may rest on a resource that the plan leaves alone, or the other way round.
async fn unchanged_resources(
    plan: &Plan,
    config: &Config,
    cloud: &Arc<dyn Connector>,
    deadline: Instant,
) -> Found<Option<State>> {
    let is_tied = |address| Source::of(address).is_some() || types::rests_on_another(address);
    if plan.state.is_none() || !plan.changes.iter().any(|change| is_tied(&change.address)) {
        return Ok(None);
    }
    match timeout_at(deadline, Stack::open(Arc::clone(cloud), &config.backend, &config.loader.catalog)).await {
        Ok(Ok(stack)) => Ok(Some(stack.snapshot().state.clone())),
        _ => Err(Gap("the stack's other resources could not be read".to_owned())),
    }
}

type Answers = BTreeMap<PriceQuery, Found<Arc<[Product]>>>;

async fn ask(cloud: &dyn Connector, query: PriceQuery, deadline: Instant) -> (PriceQuery, Found<Arc<[Product]>>) {
    let late = || Gap("the price list did not answer in time".to_owned());
    let explain = |error: CloudError| {
        tracing::info!("the prices of {} were not had: {error}", query.service);
        match error.kind {
            ErrorKind::AccessDenied => Gap("AWS refused the price list, which takes pricing:GetProducts".to_owned()),
            kind if kind.may_pass() => late(),
            // That message may quote a filter's value.
            _ if error.code == "InvalidParameterException" => Gap("the price list refused the query".to_owned()),
            _ => Gap(error.message),
        }
    };
    let answer = timeout_at(deadline, cloud.prices(&query)).await;
    let answer = answer.map_err(|_| late()).and_then(|answer| answer.map_err(explain));
    (query, answer)
}

/// What one resource is charged for, before and after.
struct Bill {
    resource: carina_lang::Address,
    region: String,
    charges: Found<[Vec<Charge>; 2]>,
}

fn bills(inventory: &Inventory<'_>) -> Vec<Bill> {
    let bill = |entry: &Entry<'_>| {
        let charges = |side| Subject::new(inventory, entry, side).map_or(Ok(Vec::new()), types::charges);
        let (before, after) = (charges(Side::Before), charges(Side::After));
        let is_free = |charges: &Found<Vec<Charge>>| charges.as_ref().is_ok_and(Vec::is_empty);
        if (entry.change.is_none() && before == after) || (is_free(&before) && is_free(&after)) {
            return None;
        }
        let charges = match (entry.change, before, after) {
            (Some(change), ..) if change.placeholder_for_loop.is_some() => {
                Err(Gap("how many there will be is not known yet".to_owned()))
            }
            (_, _, Err(gap)) | (_, Err(gap), _) => Err(gap),
            // The object that is replaced stays in AWS, and on the bill.
            (Some(change), Ok(before), Ok(after)) if change.retained => Ok([before.clone(), [before, after].concat()]),
            (_, Ok(before), Ok(after)) => Ok([before, after]),
        };
        Some(Bill { resource: entry.address.clone(), region: entry.region.to_owned(), charges })
    };
    inventory.entries.iter().filter_map(bill).collect()
}

impl Bill {
    fn queries(&self) -> impl Iterator<Item = PriceQuery> {
        self.charges.iter().flatten().flatten().map(|charge| charge.query(&self.region))
    }

    fn amounts(&self, answers: &Answers) -> Found<[Dollars; 2]> {
        let total = |charges: &[Charge]| {
            charges.iter().try_fold(Dollars(0.0), |Dollars(sum), charge| {
                let products = answers[&charge.query(&self.region)].clone()?;
                Ok(Dollars(sum + charge.amount(&self.region, &products)?))
            })
        };
        let [before, after] = self.charges.as_ref().map_err(Gap::clone)?;
        Ok([total(before)?, total(after)?])
    }
}
