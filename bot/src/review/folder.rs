//! Plans all the stacks of a folder as one change, for `plan -r` and `apply -r`.
//!
//! There is no base here to tell which stacks used to read which. So any stack may be a user of any other, and one
//! whose state names what another deletes is ordered as a former reader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use carina_core::Stack;
use carina_core::backend::StateLocation;
use carina_core::plan::{PlanOptions, Refresh};
use carina_core::provider::Connector;
use carina_lang::{Config, Upstream};
use carina_schema::Catalog;
use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::Mutex;

use super::across_stacks::Planned;
use super::annotate::mask_across_stacks;
use super::{AnnotatedPlan, Basis, Review, StackReview};
use crate::cost;
use crate::neighbours::Neighbour;
use crate::problem::Problem;
use crate::repo::{AffectedStack, PlannedBecause, Settings, StackPath};
use crate::stack_order::{Phase, StackOrder, Step};

type Outcome<T> = Result<T, Vec<Problem>>;

/// Each stack's files, or what is wrong with them.
pub type Folder = BTreeMap<StackPath, Outcome<Arc<Config>>>;

pub async fn review_folder(
    folder: &Folder,
    cloud: &Arc<dyn Connector>,
    catalog: &Catalog,
    refresh: Refresh,
    settings: &Settings,
) -> Review {
    let mut stacks = linked(folder);
    let opened = join_all(stacks.iter().map(|stack| open(stack, &stacks, folder, cloud, catalog))).await;
    let mut known = BTreeMap::new();
    for (stack, opened) in stacks.iter().zip(&opened) {
        if let (Some(location), Ok((_, state))) = (&stack.location, opened) {
            let neighbour = Neighbour::new(&stack.path, location.clone(), &*state.lock().await, catalog);
            known.insert(stack.path.clone(), neighbour);
        }
    }
    let mut outcomes = plan_all(&stacks, &opened, &known, refresh, settings).await;
    if refresh == Refresh::Live {
        join_all(stacks.iter().zip(&mut outcomes).map(|(stack, outcome)| price(outcome, &folder[&stack.path], cloud)))
            .await;
    }
    add_former_readers(&mut stacks, &outcomes);
    let waves = order_of(&stacks).waves();
    let mut reviews = Vec::new();
    for ((stack, outcome), wave) in stacks.into_iter().zip(outcomes).zip(waves) {
        reviews.push(StackReview::new(AffectedStack { wave, ..stack }, Basis::Cloud, outcome, &Settings::default()));
    }
    reviews.sort_by_key(|stack| stack.affected.wave);

    let order = order_of(reviews.iter().map(|stack| &stack.affected));
    let planned = Planned { stacks: &reviews, base_plans: &vec![None; reviews.len()], order: &order };
    let (conflicts, last_deletes) = (planned.conflicts(&known, catalog), planned.last_deletes());
    let mut review = Review { stacks: reviews, conflicts, last_deletes, ..Review::default() };
    mask_across_stacks(&mut review);
    review
}

pub fn order_of<'a>(stacks: impl IntoIterator<Item = &'a AffectedStack>) -> StackOrder {
    StackOrder::new(&Vec::from_iter(stacks.into_iter().map(AffectedStack::links)))
}

fn linked(folder: &Folder) -> Vec<AffectedStack> {
    let loaded = || folder.iter().filter_map(|(path, config)| Some((path, config.as_ref().ok()?)));
    let by_state: BTreeMap<StateLocation, _> =
        loaded().map(|(path, config)| ((&config.backend).into(), path)).collect();
    let link = |(path, config): (&StackPath, &Outcome<Arc<Config>>)| {
        let upstreams = config.iter().flat_map(|config| &config.upstreams);
        let after: BTreeSet<_> = upstreams.filter_map(|one| by_state.get(&(&one.backend).into())).collect();
        AffectedStack {
            because: Vec::from_iter(after.iter().map(|path| PlannedBecause::Reads((**path).clone()))),
            after: after.into_iter().map(|path| (*path).clone()).collect(),
            ..AffectedStack::alone(path.clone(), config.as_ref().ok().map(|config| (&config.backend).into()))
        }
    };
    folder.iter().map(link).collect()
}

async fn open(
    stack: &AffectedStack,
    all: &[AffectedStack],
    folder: &Folder,
    cloud: &Arc<dyn Connector>,
    catalog: &Catalog,
) -> Outcome<(Arc<Config>, Mutex<Stack>)> {
    let config = folder[&stack.path].clone()?;
    if let Some(other) = all.iter().find(|other| other.location == stack.location && other.path != stack.path) {
        return Err(vec![Problem::SharedState { with: other.path.clone() }]);
    }
    let opened = Stack::open(cloud.clone(), &config.backend, catalog).await.map_err(Problem::from_engine)?;
    Ok((config, Mutex::new(opened)))
}

/// Each is planned against what the stacks that it reads would export.
async fn plan_all(
    stacks: &[AffectedStack],
    opened: &[Outcome<(Arc<Config>, Mutex<Stack>)>],
    known: &BTreeMap<StackPath, Neighbour>,
    refresh: Refresh,
    settings: &Settings,
) -> Vec<Outcome<AnnotatedPlan>> {
    let order = order_of(stacks);
    let outcomes = Vec::from_iter(stacks.iter().map(|_| OnceLock::<Outcome<AnnotatedPlan>>::new()));
    let plan = async |stack: usize| {
        let (config, state) = opened[stack].as_ref().map_err(Vec::clone)?;
        let upstreams = order.follows(stack).iter().filter_map(|first| outcomes[*first].get()?.as_ref().ok());
        let others = known.values().filter(|other| other.path != stacks[stack].path);
        let options = PlanOptions {
            refresh,
            upstream_exports: upstreams.map(|one| (one.exact.location.clone(), one.exact.planned_exports())).collect(),
            users: others.map(|other| (other.location.clone(), other.state.clone())).collect(),
            ..PlanOptions::default()
        };
        let plan = state.lock().await.plan(config, &options).await.map_err(Problem::from_engine)?;
        let mut annotated = AnnotatedPlan::new(plan, Vec::new(), settings);
        annotated.declared_in(config.clone());
        let owner = |upstream: &Upstream| known.values().find(|one| one.location == (&upstream.backend).into());
        let owners = config.upstreams.iter().filter_map(|up| Some((up.binding.clone(), owner(up)?.path.clone())));
        annotated.upstreams = owners.collect();
        Ok(annotated)
    };
    let take = |Step { stack, phase }| {
        let (planning, outcome) = (plan(stack), &outcomes[stack]);
        async move {
            if phase == Phase::Apply {
                let _ = outcome.set(planning.await);
            }
        }
        .boxed()
    };
    order.run(take).await;
    outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
}

async fn price(outcome: &mut Outcome<AnnotatedPlan>, config: &Outcome<Arc<Config>>, cloud: &Arc<dyn Connector>) {
    if let (Ok(annotated), Ok(config)) = (outcome, config) {
        annotated.cost = Some(cost::estimate(&annotated.exact, config, cloud).await);
    }
}

fn add_former_readers(stacks: &mut [AffectedStack], outcomes: &[Outcome<AnnotatedPlan>]) {
    for (position, outcome) in outcomes.iter().enumerate() {
        let uses = outcome.iter().flat_map(|annotated| &annotated.exact.put_off).flat_map(|one| &one.uses);
        let (states, path) = (BTreeSet::from_iter(uses.map(|one| &one.state)), stacks[position].path.clone());
        for user in stacks.iter_mut().filter(|user| user.location.as_ref().is_some_and(|at| states.contains(at))) {
            if !user.after.contains(&path) {
                user.formerly_read.push(path.clone());
            }
        }
    }
}
