//! Plans that share their reads.

use std::sync::Arc;
use std::time::Duration;

use carina_core::plan::PlanOptions;
use carina_core::recent_reads::{Recency, RecentReads, Sharing};
use carina_lang::Config;
use futures::future::join_all;
use tokio::time::sleep;

use crate::model::{Fault, World, load, simulate};

fn groups(count: usize) -> Arc<Config> {
    let group = |n| format!("let g{n} = awscc.logs.LogGroup {{ log_group_name = 'g{n}'  retention_in_days = 7 }}\n");
    load(&(0..count).map(group).collect::<String>())
}

fn sharing(reader: &str) -> Sharing<'_> {
    Sharing { reader, neighbours: Vec::new(), recency: Recency::Recent }
}

/// How many updates the plan has, and how many reads of what age in seconds it has reused.
async fn plan(world: &World, config: &Arc<Config>, reads: &RecentReads, reader: &str) -> (usize, Option<(usize, u64)>) {
    let mut stack = world.stack(config).await.unwrap();
    stack.share_reads(reads, &sharing(reader));
    let plan = stack.plan(config, &PlanOptions::default()).await.unwrap();
    (plan.summary().update, stack.reused_reads().map(|reused| (reused.count, reused.age.as_secs())))
}

#[test]
fn a_read_serves_the_same_reader_for_five_minutes_however_often_it_is_used() {
    simulate(1, async {
        let (world, config, reads) = (World::default(), groups(3), RecentReads::default());
        world.apply(&config).await.unwrap();
        assert_eq!(plan(&world, &config, &reads, "one").await, (0, None));
        for object in world.get().cloud.objects.values_mut() {
            object.insert("retention_in_days".to_owned(), 30.into());
        }
        sleep(Duration::from_secs(299)).await;
        assert_eq!(plan(&world, &config, &reads, "one").await, (0, Some((3, 299))));
        assert_eq!(plan(&world, &config, &reads, "another").await, (3, None));
        sleep(Duration::from_secs(1)).await;
        assert_eq!(plan(&world, &config, &reads, "one").await, (3, None));
    });
}

#[test]
fn plans_that_run_at_once_read_each_object_once() {
    for seed in 0..4 {
        simulate(seed, async {
            let (world, config) = (World::default(), groups(300));
            world.apply(&config).await.unwrap();
            let calls_of = async |plans: usize, reads: &RecentReads| {
                world.get().calls = 0;
                join_all((0..plans).map(|_| plan(&world, &config, reads, "one"))).await;
                world.get().calls
            };
            let besides_reads = calls_of(1, &RecentReads::default()).await - 300;
            assert_eq!(calls_of(5, &RecentReads::default()).await, 300 + 5 * besides_reads);
        });
    }
}

#[test]
fn wherever_an_apply_dies_a_plan_with_recent_reads_is_the_plan_without() {
    let (before, after) =
        (groups(2), load("let g0 = awscc.logs.LogGroup { log_group_name = 'g0'  retention_in_days = 1 }"));
    for call in 0.. {
        let has_ended = simulate(1, async {
            let (world, reads) = (World::default(), RecentReads::default());
            world.apply(&before).await.unwrap();
            world.get().cloud.slowness = Duration::from_secs(30);
            plan(&world, &before, &reads, "one").await;
            let has_ended = world.apply_struck(&after, call, Fault::CrashAfter).await.is_some();
            // What the dead run has sent takes effect between these two.
            plan(&world, &before, &reads, "one").await;
            sleep(Duration::from_secs(60)).await;
            let fresh = world.plan(&before).await.unwrap().summary().update;
            assert_eq!(plan(&world, &before, &reads, "one").await.0, fresh, "at call {call}");
            has_ended
        });
        if has_ended {
            return assert!(call > 10);
        }
    }
}
