//! What takes minutes on a real clock.

use std::time::Duration;

use carina_core::Error;
use carina_core::apply::{ApplyOptions, Locking, Outcome, Status};
use carina_core::state::LockInfo;
use tokio::time::{Instant, sleep};

use crate::model::{LOCK_KEY, STATE_KEY, World, load, simulate};

const SEED: u64 = 7;

/// Log groups, each of which waits for the one before.
fn chain(length: usize) -> String {
    let link = |index: usize| {
        let after = index.checked_sub(1).map(|before| format!("directives {{ depends_on = [g{before}] }}"));
        format!("let g{index} = awscc.logs.LogGroup {{ log_group_name = 'g{index}'  {} }}\n", after.unwrap_or_default())
    };
    (0..length).map(link).collect()
}

fn slow_world() -> World {
    let world = World::default();
    world.get().cloud.slowness = Duration::from_secs(60);
    world
}

#[test]
fn the_lock_is_short_lived_and_renewed_while_a_request_runs() {
    simulate(SEED, async {
        let (world, config) = (slow_world(), load(&chain(8)));
        let watch = async {
            let mut seen = Vec::new();
            for _ in 0..3 {
                sleep(Duration::from_secs(20)).await;
                let world = world.get();
                seen.push((world.store.lock().unwrap(), world.store.objects[LOCK_KEY].version.clone()));
            }
            seen
        };
        let (report, seen) = tokio::join!(world.apply(&config), watch);
        assert_eq!(report.unwrap().status, Status::Applied);
        for pair in seen.windows(2) {
            assert_eq!(pair[0].0.id, pair[1].0.id);
            assert_ne!(pair[0].1, pair[1].1);
            assert_eq!(pair[1].0.expires.duration_since(pair[1].0.created).as_secs(), 90);
        }
        assert_eq!(world.get().store.lock(), None);
    });
}

#[test]
fn a_holder_that_loses_the_lock_starts_nothing_more_and_leaves_the_new_lock_alone() {
    simulate(SEED, async {
        let (world, config) = (slow_world(), load(&chain(20)));
        let steal = async {
            sleep(Duration::from_secs(40)).await;
            let mut world = world.get();
            let thief = LockInfo { id: "thief".to_owned(), ..world.store.lock().unwrap() };
            world.store.write(LOCK_KEY, serde_json::to_vec(&thief).unwrap());
        };
        let report = tokio::join!(world.apply(&config), steal).0.unwrap();
        assert_eq!(report.status, Status::Failed);
        assert_eq!(report.problems, ["the lock on s3://states/state.json was lost"]);
        let done = report.results.iter().filter(|result| result.outcome == Outcome::Done).count();
        assert!((1..6).contains(&done), "{done}");
        assert_eq!(world.get().cloud.objects.len(), done);
        assert_eq!(world.get().store.lock().unwrap().id, "thief");
        assert_eq!(world.plan(&config).await.unwrap().summary().create, 20 - done);
    });
}

#[test]
fn a_throttled_request_is_not_sent_again_once_the_lock_has_passed_to_another_apply() {
    simulate(SEED, async {
        let group = |days: u32| load(&format!("let g = awscc.logs.LogGroup {{ retention_in_days = {days} }}"));
        let (world, stale, newer) = (World::default(), group(3), group(5));
        world.apply(&group(1)).await.unwrap();
        world.get().cloud.quirks.throttles_requests = true;
        let overtake = async {
            sleep(Duration::from_secs(3)).await;
            world.get().store.objects.remove(LOCK_KEY);
            world.get().cloud.quirks.throttles_requests = false;
            world.apply(&newer).await.unwrap()
        };
        let rescue = tempfile::tempdir().unwrap();
        let options = ApplyOptions { rescue_dir: rescue.path().to_owned(), ..ApplyOptions::new("tester") };
        let (overtaken, report) = tokio::join!(world.apply_with(&stale, &options), overtake);
        let overtaken = overtaken.unwrap();
        assert_eq!((overtaken.status, report.status), (Status::Failed, Status::Applied));
        assert!(matches!(overtaken.results[0].outcome, Outcome::Skipped { .. }), "{overtaken:?}");
        assert_eq!(world.get().cloud.requests().count(), 2);
        let plan = world.plan(&newer).await.unwrap();
        assert!(!plan.has_changes() && plan.warnings.is_empty(), "{plan:?}");
    });
}

#[test]
fn a_second_apply_is_refused_or_waits_its_turn() {
    simulate(SEED, async {
        let (world, config) = (slow_world(), load(&chain(3)));
        let second = async {
            sleep(Duration::from_secs(1)).await;
            let refused = world.apply(&config).await.unwrap_err();
            assert!(matches!(&refused, Error::Locked { holder, .. } if holder.who == "tester"), "{refused}");
            let locking = Locking::On { who: "patient".to_owned(), wait: Duration::from_secs(3600) };
            world.apply_with(&config, &ApplyOptions { locking, ..ApplyOptions::new("") }).await
        };
        let (first, second) = tokio::join!(world.apply(&config), second);
        assert_eq!((first.unwrap().results.len(), second.unwrap().results.len()), (3, 0));
    });
}

#[test]
fn an_interruption_ends_the_run_within_seven_seconds_and_the_next_one_resumes() {
    simulate(SEED, async {
        let (world, config) = (slow_world(), load(&chain(3)));
        world.get().cloud.slowness = Duration::from_secs(3600);
        let options = ApplyOptions::new("tester");
        let interrupt = async {
            sleep(Duration::from_secs(1)).await;
            options.interrupt.cancel();
            Instant::now()
        };
        let (report, interrupted) = tokio::join!(world.apply_with(&config, &options), interrupt);
        assert!(interrupted.elapsed() < Duration::from_secs(7));
        assert_eq!(report.unwrap().status, Status::Interrupted);
        assert_eq!(world.get().store.lock(), None);

        assert_eq!(world.apply(&config).await.unwrap().status, Status::Applied);
        assert_eq!(world.get().cloud.requests().count(), 3);
    });
}

#[test]
fn a_state_written_behind_the_holders_back_is_not_overwritten_and_the_result_is_kept_locally() {
    simulate(SEED, async {
        let (world, config, rescue) = (slow_world(), load(&chain(1)), tempfile::tempdir().unwrap());
        let options = ApplyOptions { rescue_dir: rescue.path().to_owned(), ..ApplyOptions::new("tester") };
        let meddle = async {
            sleep(Duration::from_millis(1)).await;
            world.get().store.write(STATE_KEY, b"someone else's".to_vec());
        };
        let report = tokio::join!(world.apply_with(&config, &options), meddle).0.unwrap();
        assert_eq!(report.status, Status::Failed);
        assert!(report.problems.iter().any(|problem| problem.contains("carina-bot state push")), "{report:?}");
        assert_eq!(world.get().store.objects[STATE_KEY].body, b"someone else's");
        let kept = std::fs::read_dir(rescue.path()).unwrap().next().unwrap().unwrap().path();
        assert!(std::fs::read_to_string(kept).unwrap().contains(r#""identifier": "g0""#));
    });
}

#[test]
fn the_bytes_written_grow_in_step_with_the_resources() {
    for size in [200, 566, 1600] {
        let groups: String =
            (0..size).map(|n| format!("let g{n} = awscc.logs.LogGroup {{ log_group_name = 'g{n}' }}\n")).collect();
        let world = World::default();
        assert_eq!(simulate(SEED, world.apply(&load(&groups))).unwrap().status, Status::Applied);
        let store = &world.get().store;
        let (written, state) = (store.bytes_written, store.objects[STATE_KEY].body.len());
        // The state is written each time it doubles and once more at the end, which comes to between two and three
        // times its last size. The journal adds less than twice that size.
        assert!(written < state * 5, "{size} resources: {written} bytes written for a state of {state}");
    }
}

#[test]
fn requests_that_wait_for_a_journal_write_share_the_next_one() {
    simulate(SEED, async {
        let world = slow_world();
        world.get().cloud.slowness = Duration::from_secs(1);
        world.get().store.slowness = Duration::from_millis(100);
        let config = load(&(0..500).map(|n| format!("let g{n} = awscc.logs.LogGroup {{}}\n")).collect::<String>());
        assert_eq!(world.apply(&config).await.unwrap().status, Status::Applied);
        let writes = world.get().store.writes;
        assert!(writes < 125, "{writes} writes for 500 resources");
    });
}

#[test]
fn a_dead_holders_lock_from_before_the_clock_was_set_back_is_waited_for_only_as_long_as_it_was_to_live() {
    for life in [90, 900].map(Duration::from_secs) {
        simulate(SEED, async {
            let (world, config) = (World::default(), load(&chain(1)));
            let created = jiff::Timestamp::now() + Duration::from_hours(5);
            let [id, operation, who] = ["dead", "apply", "gone"].map(str::to_owned);
            let dead = LockInfo { id, operation, who, created, expires: created + life };
            world.get().store.write(LOCK_KEY, serde_json::to_vec(&dead).unwrap());
            let locking = Locking::On { who: "patient".to_owned(), wait: Duration::from_hours(1) };
            let started = Instant::now();
            let report = world.apply_with(&config, &ApplyOptions { locking, ..ApplyOptions::new("") }).await;
            assert_eq!(report.unwrap().status, Status::Applied);
            assert!((life..life + Duration::from_secs(5)).contains(&started.elapsed()), "{:?}", started.elapsed());
        });
    }
}

#[test]
fn a_holder_that_cannot_renew_stops_though_the_wall_clock_stands_still() {
    simulate(SEED, async {
        let (world, config) = (slow_world(), load(&chain(20)));
        let stall = async {
            sleep(Duration::from_secs(14)).await;
            world.get().store.slowness = Duration::from_secs(100);
        };
        let report = tokio::join!(world.apply(&config), stall).0.unwrap();
        assert_eq!(report.problems, ["the lock on s3://states/state.json was lost"]);
        assert!(!report.has_lasting_failure && world.get().cloud.objects.len() < 6);
    });
}
