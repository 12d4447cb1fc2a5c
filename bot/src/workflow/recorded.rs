//! Reads the plans that a pull request has recorded, and keeps what could not be read apart from what is absent.

use std::collections::BTreeMap;

use carina_core::backend::StateLocation;
use futures::future::join_all;

use crate::forge::{PullNumber, RepoName};
use crate::records::{Damaged, Located, PullPlans, RecordLocation, RecordStore};
use crate::repo::{StackIndex, StackPath};

#[derive(Default)]
pub(super) struct RecordedPlans {
    pub plans: Vec<Located<PullPlans>>,
    pub unreadable: Vec<UnreadablePlans>,
    /// The stores that did not answer.
    pub out_of_reach: BTreeMap<RecordLocation, anyhow::Error>,
}

/// A stack for which the pull request has a record, of which nothing more is known.
pub(super) struct UnreadablePlans {
    pub path: StackPath,
    pub location: StateLocation,
    pub store: RecordStore,
    pub damage: Damaged,
}

impl RecordedPlans {
    /// A damaged record counts if it is for a stack of `indexes`. The first of them that has the stack gives its path.
    pub async fn read(repo: &RepoName, stores: &[RecordStore], pull: PullNumber, indexes: [&StackIndex; 2]) -> Self {
        let reads = Vec::from_iter(stores.iter().map(|store| store.pull_plans(repo, pull)));
        let mut found = Self::default();
        for (store, read) in stores.iter().zip(join_all(reads).await) {
            let listing = match read {
                Ok(listing) => listing,
                Err(error) => {
                    found.out_of_reach.insert(store.id().clone(), error.into());
                    continue;
                }
            };
            found.plans.extend(store.locate(listing.records));
            for damage in listing.damaged {
                tracing::warn!("{damage}");
                if let Some((path, location)) = indexes.iter().find_map(|index| stack_of(&damage, index)) {
                    found.unreadable.push(UnreadablePlans { path, location, store: store.clone(), damage });
                }
            }
        }
        found
    }

    /// Each stack that has a record, readable or not.
    pub fn stacks(&self) -> Vec<(StackPath, StateLocation, RecordStore)> {
        let read = self.plans.iter().map(|one| (&one.record.path, &one.record.location, &one.store));
        let all = read.chain(self.unreadable.iter().map(|one| (&one.path, &one.location, &one.store)));
        all.map(|(path, location, store)| (path.clone(), location.clone(), store.clone())).collect()
    }
}

fn stack_of(damage: &Damaged, index: &StackIndex) -> Option<(StackPath, StateLocation)> {
    index.stacks.keys().find_map(|path| Some((path.clone(), index.location(path).filter(|one| damage.is_for(one))?)))
}
