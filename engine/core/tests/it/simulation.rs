//! Applies a random edit to a random configuration again and again, with a fault at each call in turn.
//!
//! `CARINA_TEST_SEEDS=0..10000` chooses the seeds.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use carina_core::Error;
use carina_core::apply::{ApplyOptions, Status};
use carina_core::maintenance::Maintenance;
use carina_core::provider::Request;
use carina_core::state::{ResourceState, Snapshot};
use carina_lang::Config;
use carina_schema::Attributes;
use fastrand::Rng;

use crate::model::{Fault, Quirks, STATE_KEY, World, load, simulate};
use crate::scenario::Scenario;

const USUAL_SEEDS: Range<u64> = 0..24;
const SLOWNESS: Duration = Duration::from_secs(6);
const FAULTS: [Fault; 6] =
    [Fault::CrashBefore, Fault::CrashAfter, Fault::LostResponse, Fault::Throttling, Fault::Outage, Fault::Interruption];

#[test]
fn no_fault_at_any_call_loses_or_doubles_a_resource() {
    explore_seeds(&Quirks::default());
}

#[test]
fn no_fault_at_any_call_does_so_on_a_cloud_that_misbehaves() {
    explore_seeds(&Quirks::all());
}

#[test]
fn no_fault_at_any_call_creates_twice_where_creates_have_no_token() {
    explore_seeds(&Quirks { tokenless: vec!["ec2.Vpc", "ec2.SecurityGroup", "logs.LogGroup"], ..Quirks::default() });
}

#[test]
fn no_fault_at_any_call_deletes_what_is_retained_or_forgets_that_it_is() {
    let network = |range: &str| {
        load(&format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '{range}'  directives {{ on_delete = retain }} }}"))
    };
    simulate(0, async {
        let (start, second) = (World::default(), network("10.1.0.0/16"));
        start.apply(&network("10.0.0.0/16")).await.unwrap();
        let untroubled = start.fork();
        untroubled.apply(&second).await.unwrap();
        let calls = untroubled.get().calls;
        for (call, fault) in (0..calls).flat_map(|call| FAULTS.map(|fault| (call, fault))) {
            let world = start.fork();
            world.apply_struck(&second, call, fault).await;
            world.get().store.let_lock_expire();
            assert_eq!(world.apply(&load("")).await.unwrap().status, Status::Applied, "{fault:?} at call {call}");
            let world = world.get();
            let deletes = world.cloud.requests().filter(|request| matches!(request, Request::Delete { .. })).count();
            assert_eq!((deletes, world.store.objects.len()), (0, 1), "{fault:?} at call {call}");
        }
    });
}

/// In this one an interruption leaves a create unread, AWS adds to its list, and the next edit replaces that list.
#[test]
fn an_element_that_aws_added_to_an_unread_create_is_no_ignored_removal() {
    assert!(simulate(95, explore(95, &Quirks::all())) > 0);
}

fn explore_seeds(quirks: &Quirks) {
    let chosen = std::env::var("CARINA_TEST_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("CARINA_TEST_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let seeds = chosen.unwrap_or(USUAL_SEEDS);
    let runs: Vec<usize> = seeds.clone().map(|seed| simulate(seed, explore(seed, quirks))).collect();
    let stopped = runs.iter().filter(|runs| **runs == 0).count();
    println!("seeds {seeds:?}: {} faults survived; {stopped} edits stopped as ambiguous", runs.iter().sum::<usize>());
    assert!(stopped <= runs.len() / 10, "{stopped} edits were ambiguous");
}

struct Revision {
    scenario: Scenario,
    config: Arc<Config>,
}

impl From<Scenario> for Revision {
    fn from(scenario: Scenario) -> Self {
        Self { config: load(&scenario.source()), scenario }
    }
}

/// Gives the number of faults that were tried.
async fn explore(seed: u64, quirks: &Quirks) -> usize {
    let mut rng = Rng::with_seed(seed);
    let first = Revision::from(Scenario::random(&mut rng));
    let second = Revision::from(first.scenario.edited(&mut rng));
    let third = Revision::from(second.scenario.edited(&mut rng));
    let story = [&first, &second, &third].map(|revision| revision.scenario.source()).join("\n# then\n");
    let fail = |when: &str, problem: String| -> ! { panic!("seed {seed}, {when}: {problem}\n{story}") };

    let start = World::default();
    start.get().cloud.slowness = SLOWNESS;
    start.get().cloud.quirks = quirks.clone();
    converge(&start, &first).await.unwrap_or_else(|problem| fail("at first", problem));
    let untroubled = start.fork();
    if is_ambiguous(&untroubled, &second).await {
        return 0;
    }
    untroubled.apply(&second.config).await.unwrap();
    let calls = untroubled.get().calls;
    verify(&untroubled, &second).await.unwrap_or_else(|problem| fail("with no fault", problem));

    for call in 0..calls {
        let fault = FAULTS[(call + seed as usize) % FAULTS.len()];
        let when = format!("{fault:?} at call {call}");
        let world = start.fork();
        let ended = world.apply_struck(&second.config, call, fault).await;
        if fault == Fault::Throttling || fault == Fault::LostResponse && quirks.tokenless.is_empty() {
            let status = ended.map(|ended| ended.map(|report| report.status).map_err(|error| error.to_string()));
            assert_eq!(status, Some(Ok(Status::Applied)), "seed {seed}, {when}\n{story}");
            verify(&world, &second).await.unwrap_or_else(|problem| fail(&when, problem));
            continue;
        }
        world.get().store.let_lock_expire();
        // Whoever recovers may come at once, and may have edited the files again.
        tokio::time::sleep(SLOWNESS * rng.u32(..2)).await;
        if !quirks.tokenless.is_empty() {
            settle_by_hand(&world, &second).await.unwrap_or_else(|problem| fail(&when, problem));
        }
        let (next, then) =
            if rng.bool() && !is_ambiguous(&world, &third).await { (&third, "edited") } else { (&second, "again") };
        converge(&world, next).await.unwrap_or_else(|problem| fail(&format!("{when}, then {then}"), problem));
    }
    calls
}

/// Does as a person would whom an apply tells of a create that it cannot settle: looks in the cloud, deletes what that
/// one request may have made, and gives it up. A second object is thus left for `verify` to find.
async fn settle_by_hand(world: &World, revision: &Revision) -> Result<(), String> {
    let Err(error) = world.apply(&revision.config).await else { return Ok(()) };
    if !error.to_string().contains("could make a second object") {
        return Err(error.to_string());
    }
    tokio::time::sleep(SLOWNESS).await;
    world.get().cloud.finish_what_is_due();
    let Snapshot { state, intents, .. } = world.stack(&revision.config).await.unwrap().snapshot().clone();
    let rows = state.rows.values();
    let known = rows.flat_map(|row| row.identifier.iter().chain(row.deposed.iter().map(|old| &old.identifier)));
    let known = Vec::from_iter(known.map(|identifier| &identifier.0));
    let maintenance = Maintenance {
        connector: Arc::new(world.clone()),
        config: Arc::clone(&revision.config),
        locking: ApplyOptions::new("person").locking,
        interrupt: Default::default(),
    };
    for (token, intent) in &intents {
        let is_its = |(key, held): &(&(String, String), &Attributes)| {
            !known.contains(&&key.1) && held.get("tags") == intent.row.attributes.get("tags")
        };
        let made = world.get().cloud.objects.iter().find(is_its).map(|(key, _)| key.clone());
        world.get().cloud.objects.retain(|key, _| Some(key) != made.as_ref());
        maintenance.discard(token).await.map_err(|error| error.to_string())?;
    }
    Ok(())
}

async fn is_ambiguous(world: &World, revision: &Revision) -> bool {
    // Settling an open request can bring about the doubt, so a plan is not enough to find out.
    let tried = world.fork().apply(&revision.config).await;
    matches!(tried, Err(Error::Config(errors)) if errors.0.iter().all(|error| error.code.0 == "ambiguous-identity"))
}

async fn converge(world: &World, revision: &Revision) -> Result<(), String> {
    // What AWS does not show yet cannot be updated, and the error says to come back.
    let is_unread = |row: &Arc<ResourceState>| row.never_read;
    if world.stack(&revision.config).await.unwrap().snapshot().state.rows.values().any(is_unread) {
        tokio::time::sleep(SLOWNESS).await;
    }
    let report = world.apply(&revision.config).await.map_err(|error| error.to_string())?;
    if report.status != Status::Applied {
        let outcomes: Vec<_> = report.results.iter().map(|result| (&result.task, &result.outcome)).collect();
        return Err(format!("the apply ended as {:?}: {:?} {outcomes:#?}", report.status, report.problems));
    }
    verify(world, revision).await
}

async fn verify(world: &World, revision: &Revision) -> Result<(), String> {
    tokio::time::sleep(SLOWNESS).await;
    world.get().cloud.finish_what_is_due();
    revision.scenario.check(&world.get().cloud)?;
    let plan = world.plan(&revision.config).await.map_err(|error| error.to_string())?;
    if plan.has_changes() {
        return Err(format!("the next plan is not empty: {:#?}", plan.changes));
    }
    let left: Vec<String> = world.get().store.objects.keys().filter(|key| *key != STATE_KEY).cloned().collect();
    if left.is_empty() { Ok(()) } else { Err(format!("{left:?} are left in the store")) }
}
