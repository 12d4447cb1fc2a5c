//! Properties of planning and of the executor, over random configurations.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_core::apply::{Operation, Outcome, Status};
use carina_core::plan::{Action, uncovered};
use carina_lang::Config;
use carina_schema::Data;
use fastrand::Rng;

use crate::model::{World, load, simulate};
use crate::scenario::Scenario;

/// Gives each test a world in which a random configuration is applied.
fn for_each_seed(test: impl AsyncFn(&mut Rng, World, Scenario, Arc<Config>)) {
    for seed in 0..150 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let (world, scenario) = (World::default(), Scenario::random(&mut rng));
        let config = load(&scenario.source());
        simulate(seed, async {
            assert_eq!(world.apply(&config).await.unwrap().status, Status::Applied);
            test(&mut rng, world, scenario, config).await;
        });
    }
}

#[test]
fn an_apply_does_what_its_plan_said_and_no_more() {
    for_each_seed(async |rng, world, scenario, _| {
        let config = load(&scenario.edited(rng).source());
        let Ok(plan) = world.plan(&config).await else { return };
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
    for_each_seed(async |rng, world, scenario, config| {
        for held in world.get().cloud.objects.values_mut() {
            let Some(Data::Map(tags)) = held.get_mut("tags") else { panic!("every resource has tags") };
            tags.insert("CostCentre".to_owned(), "42".into());
        }
        assert!(!world.plan(&config).await.unwrap().has_changes());

        let requests = world.get().cloud.requests().count();
        let Ok(_) = world.apply(&load(&scenario.edited(rng).source())).await else { return };
        for request in world.get().cloud.requests().skip(requests) {
            if let carina_core::provider::Request::Update { after, .. } = request {
                assert!(after["tags"].as_map().unwrap().contains_key("CostCentre"));
            }
        }
    });
}

#[test]
fn drift_in_a_written_value_is_found_and_undone() {
    for_each_seed(async |rng, world, scenario, config| {
        let victim = rng.choice(world.get().cloud.objects.keys().cloned().collect::<Vec<_>>());
        let Some(victim) = victim else { return };
        world.get().cloud.objects.get_mut(&victim).unwrap().remove("tags");
        let plan = world.plan(&config).await.unwrap();
        let changed: Vec<_> =
            plan.changes.iter().map(|change| (&change.action, &change.identifier.as_ref().unwrap().0)).collect();
        assert_eq!(changed, [(&Action::Update, &victim.1)]);
        world.apply(&config).await.unwrap();
        assert_eq!(scenario.check(&world.get().cloud), Ok(()));
    });
}

#[test]
fn a_failure_skips_only_what_depends_on_it_and_the_next_apply_finishes() {
    for_each_seed(async |rng, world, scenario, _| {
        let edited = scenario.edited(rng);
        let config = load(&edited.source());
        let refused = rng.choice(["ec2.Vpc", "ec2.Subnet", "iam.Role", "ssm.Parameter"]).unwrap();
        world.get().cloud.refused_types = vec![refused];
        let Ok(report) = world.apply(&config).await else { return };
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
    });
}
