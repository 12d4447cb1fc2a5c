//! Properties of planning and of the executor, over random configurations.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_core::Error;
use carina_core::apply::{Operation, Outcome, Status};
use carina_core::plan::{Action, uncovered};
use carina_lang::{Code, Config};
use carina_schema::Data;
use fastrand::Rng;

use crate::model::{World, load, simulate};
use crate::scenario::Scenario;

const SEEDS: u64 = 150;

/// Why a case stopped before its last check.
enum Unfinished {
    Refused(Error),
    NoResources,
}

impl From<Error> for Unfinished {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Gives each test a world in which a random configuration is applied. At least `floor` cases must run to their end.
fn for_each_seed(floor: u64, test: impl AsyncFn(&mut Rng, World, Scenario, Arc<Config>) -> Result<(), Unfinished>) {
    let mut finished = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let (world, scenario) = (World::default(), Scenario::random(&mut rng));
        let config = load(&scenario.source());
        let ended = simulate(seed, async {
            assert_eq!(world.apply(&config).await.unwrap().status, Status::Applied);
            test(&mut rng, world, scenario, config).await
        });
        match ended {
            Ok(()) => finished += 1,
            Err(Unfinished::Refused(error)) => assert!(is_ambiguity(&error), "{error}"),
            Err(Unfinished::NoResources) => {}
        }
    }
    println!("{finished} of {SEEDS} cases ran to their end");
    assert!(finished >= floor, "only {finished} of {SEEDS} cases ran to their end");
}

/// The one refusal that a random edit may earn: it can leave an anonymous resource equally like two in state.
fn is_ambiguity(error: &Error) -> bool {
    matches!(error, Error::Config(errors) if errors.0.iter().all(|error| error.code == Code("ambiguous-identity")))
}

#[test]
fn an_apply_does_what_its_plan_said_and_no_more() {
    for_each_seed(145, async |rng, world, scenario, _| {
        let config = load(&scenario.edited(rng).source());
        let plan = world.plan(&config).await?;
        assert_eq!(uncovered(&world.plan(&config).await.unwrap(), &[&plan]), []);
        let planned: BTreeSet<_> = plan
            .changes
            .iter()
            .flat_map(|change| {
                operations(&change.action).iter().map(|operation| format!("{operation:?} {}", change.address))
            })
            .collect();
        let report = world.apply(&config).await.unwrap();
        let done = report.results.iter().map(|result| format!("{:?} {}", result.task.operation, result.task.address));
        assert_eq!(done.collect::<BTreeSet<_>>(), planned);
        Ok(())
    });
}

fn operations(action: &Action) -> &'static [Operation] {
    match action {
        Action::Create { .. } => &[Operation::Create],
        Action::Update => &[Operation::Update],
        Action::Replace { .. } => &[Operation::Create, Operation::Delete],
        Action::Delete { .. } => &[Operation::Delete],
        Action::Forget | Action::Read | Action::Record => &[],
    }
}

#[test]
fn what_others_add_is_no_change_and_survives_an_update() {
    for_each_seed(145, async |rng, world, scenario, config| {
        for held in world.get().cloud.objects.values_mut() {
            let Some(Data::Map(tags)) = held.get_mut("tags") else { panic!("every resource has tags") };
            tags.insert("CostCentre".to_owned(), "42".into());
        }
        assert!(!world.plan(&config).await.unwrap().has_changes());

        let requests = world.get().cloud.requests().count();
        let report = world.apply(&load(&scenario.edited(rng).source())).await?;
        assert_eq!(report.status, Status::Applied);
        for request in world.get().cloud.requests().skip(requests) {
            if let carina_core::provider::Request::Update { after, .. } = request {
                assert!(after["tags"].as_map().unwrap().contains_key("CostCentre"));
            }
        }
        Ok(())
    });
}

#[test]
fn drift_in_a_written_value_is_found_and_undone() {
    for_each_seed(120, async |rng, world, scenario, config| {
        let victim = rng.choice(world.get().cloud.objects.keys().cloned().collect::<Vec<_>>());
        let victim = victim.ok_or(Unfinished::NoResources)?;
        world.get().cloud.objects.get_mut(&victim).unwrap().remove("tags");
        let plan = world.plan(&config).await.unwrap();
        let changed: Vec<_> =
            plan.changes.iter().map(|change| (&change.action, &change.identifier.as_ref().unwrap().0)).collect();
        assert_eq!(changed, [(&Action::Update, &victim.1)]);
        world.apply(&config).await.unwrap();
        assert_eq!(scenario.check(&world.get().cloud), Ok(()));
        Ok(())
    });
}

#[test]
fn a_failure_skips_only_what_depends_on_it_and_the_next_apply_finishes() {
    for_each_seed(145, async |rng, world, scenario, _| {
        let edited = scenario.edited(rng);
        let config = load(&edited.source());
        let refused = rng.choice(["ec2.Vpc", "ec2.Subnet", "iam.Role", "ssm.Parameter"]).unwrap();
        world.get().cloud.refused_types = vec![refused];
        let report = world.apply(&config).await?;
        for result in report.results {
            match result.outcome {
                Outcome::Done => {}
                Outcome::Failed { .. } => assert_eq!(result.task.address.ty.path(), refused),
                Outcome::Skipped { after } => assert_eq!(after.unwrap().ty.path(), refused),
                other => panic!("{other:?}"),
            }
        }
        world.get().cloud.refused_types.clear();
        assert_eq!(world.apply(&config).await.unwrap().status, Status::Applied);
        assert_eq!(edited.check(&world.get().cloud), Ok(()));
        Ok(())
    });
}
