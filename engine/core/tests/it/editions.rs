//! Telling from a listing whether states are as they were read. A page of the model's has four keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_core::backend::StateStore;
use carina_core::state::{Edition, Snapshot, unchanged};
use carina_lang::S3Config;
use carina_schema::Catalog;

use crate::model::{World, simulate};

const STATE: &str = r#"{"version":10,"serial":1,"lineage":"l","carina_version":"v","resources":[]}"#;
const RETAINED: &str = r#"{"format_version":1,"write_id":"w","objects":[]}"#;

async fn edition(world: &World, key: &str) -> Edition {
    let (bucket, encryption) = ("states".to_owned(), Default::default());
    let config = S3Config { bucket, key: key.to_owned(), region: None, encryption, auto_create: false };
    let store = StateStore::in_bucket(Arc::new(world.clone()), &config);
    Edition::of(&Snapshot::read(&store, &Catalog::bundled()).await.unwrap(), key).unwrap()
}

#[test]
fn a_state_that_has_changed_in_any_way_is_never_taken_for_unchanged() {
    // Some sort between another's state and its journal.
    let keys = ["a", "a.j", "a.json", "d/a", "d/a-b", "d/b", "e/é"];
    let mut recognised = 0;
    for seed in 0..300 {
        simulate(seed, async {
            let (world, mut editions) = (World::default(), BTreeMap::new());
            let write = |key: &str, body: &str| _ = world.get().store.write(key, body.into());
            for key in keys.into_iter().filter(|_| fastrand::u8(..4) > 0) {
                write(key, STATE);
                if fastrand::bool() {
                    write(&format!("{key}.journal/retained.json"), RETAINED);
                }
            }
            for key in keys {
                editions.insert(key.to_owned(), edition(&world, key).await);
            }
            let changed = fastrand::choose_multiple(keys, 2);
            for key in &changed {
                match fastrand::u8(..4) {
                    0 => write(&format!("{key}.journal/0000000001-0000000000.json"), "{}"),
                    1 => write(&format!("{key}.journal/retained.json"), RETAINED),
                    2 if world.get().store.objects.remove(*key).is_some() => {}
                    _ => write(key, STATE),
                }
            }
            let same = unchanged(&world, &editions).await.unwrap();
            assert!(changed.iter().all(|key| !same.contains(*key)), "seed {seed}: {changed:?} among {same:?}");
            recognised += same.len();
        });
    }
    assert!(recognised > 300 * 3, "{recognised}");
}

#[test]
fn what_else_the_bucket_holds_is_not_listed() {
    simulate(0, async {
        let (world, keys, mut editions) = (World::default(), ["app.json", "base.json", "web.json"], BTreeMap::new());
        for key in (0..1000).map(|number| format!("history/{number}")).chain(keys.map(str::to_owned)) {
            world.get().store.write(&key, STATE.into());
        }
        for key in keys {
            editions.insert(key.to_owned(), edition(&world, key).await);
        }
        world.get().calls = 0;
        assert_eq!(unchanged(&world, &editions).await.unwrap(), keys.map(str::to_owned).into());
        assert_eq!(world.get().calls, 2);
    });
}
