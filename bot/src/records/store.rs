//! The records in one bucket, by what they are about.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::backend::StateLocation;
use carina_core::provider::Connector;
use carina_lang::{BackendConfig, S3Config};
use futures::future::join_all;

use super::history_filter::Sieve;
use super::keys::{Keys, stack_id, stack_id_in, time_in};
use super::objects::{Listing, Objects, READS_AT_ONCE, RecordError};
use super::outbox::{Announced, Delivery};
use super::{
    Cursor, Filing, Folders, FullPlan, History, HistoryEntry, HistoryFilter, ListedStack, PendingApply, PullPlans,
    RecordLocation, Removals, StackList, StackNote, StackStatus, Trigger,
};
use crate::forge::{PullNumber, RepoId, RepoName};
use crate::repo::StackPath;

#[derive(Clone)]
pub struct RecordStore {
    objects: Objects,
    id: RecordLocation,
    region: Option<String>,
    auto_create: bool,
    /// It holds the records of states in other buckets too.
    is_central: bool,
    filing: Filing,
}

/// A record, and the store in which it was found.
#[derive(Clone)]
pub struct Located<T> {
    pub store: RecordStore,
    pub record: T,
}

impl RecordStore {
    pub(super) async fn open(
        connector: &dyn Connector,
        id: RecordLocation,
        config: S3Config,
        is_central: bool,
    ) -> Result<Self, RecordError> {
        let (region, auto_create) = (config.region.clone(), config.auto_create);
        let site = connector.backend(&BackendConfig::S3(config)).await;
        let place = format!("s3://{}", id.bucket);
        let site = site.map_err(|source| RecordError::Backend { doing: "open", place, source })?;
        let objects = Objects { backend: site.backend, bucket: id.bucket.clone(), not_filed: None };
        Ok(Self { objects, id, region, auto_create, is_central, filing: Filing::ByName })
    }

    pub fn filed(self, filing: Filing) -> Self {
        let not_filed = match &filing {
            Filing::Unknown(reason) => Some(reason.clone()),
            Filing::ByName | Filing::Under { .. } => None,
        };
        Self { filing, objects: Objects { not_filed, ..self.objects }, ..self }
    }

    pub async fn folders(&self) -> Result<Folders, RecordError> {
        let prefix = format!("{}/branches/", self.id.prefix);
        Ok(Folders::parse(self.objects.list(&prefix).await?.iter().filter_map(|key| key.strip_prefix(&prefix))))
    }

    pub async fn claim_folder(&self, folder: &RepoName, id: RepoId) -> Result<(), RecordError> {
        let key = self.keys().folder("branches", folder) + &Folders::claim_file(id);
        self.objects.mark(&key).await
    }

    pub fn id(&self) -> &RecordLocation {
        &self.id
    }

    pub fn locate<T>(&self, records: Vec<T>) -> Vec<Located<T>> {
        records.into_iter().map(|record| Located { store: self.clone(), record }).collect()
    }

    /// Makes the state's bucket if it is missing and its stack asks for that. A plan must not call this.
    pub async fn ensure_bucket(&self) -> Result<(), RecordError> {
        if !self.auto_create {
            return Ok(());
        }
        self.objects.ensure_bucket(&self.keys().absent()).await
    }

    /// A state's bucket may not be made yet. One that was named for the records and is missing is a mistake.
    pub async fn check_named_bucket(&self) -> Result<(), RecordError> {
        if self.is_central { self.objects.check_bucket(&self.keys().absent()).await } else { Ok(()) }
    }

    pub async fn pull_plans(&self, repo: &RepoName, pull: PullNumber) -> Result<Listing<PullPlans>, RecordError> {
        let belongs = |key: &str, plans: &PullPlans| {
            self.speaks_for(&plans.location) && key == self.keys().plans(repo, plans.pull, &plans.location)
        };
        self.objects.read_all(&format!("{}{pull}/", self.keys().folder("reviews", repo)), belongs).await
    }

    /// The pull requests that have plans for any of these stacks.
    pub async fn pulls_that_plan(
        &self,
        repo: &RepoName,
        locations: &[StateLocation],
    ) -> Result<BTreeSet<PullNumber>, RecordError> {
        let folder = self.keys().folder("reviews", repo);
        let stacks: BTreeSet<_> = locations.iter().map(stack_id).collect();
        let pull_of = |key: &String| {
            let (pull, stack) = key.strip_prefix(&folder)?.strip_suffix(".json")?.split_once('/')?;
            pull.parse().ok().filter(|_| stacks.contains(stack)).map(PullNumber)
        };
        Ok(self.objects.list(&folder).await?.iter().filter_map(pull_of).collect())
    }

    /// The pull requests that have plans for any stack.
    pub async fn pulls_with_plans(&self, repo: &RepoName) -> Result<BTreeSet<PullNumber>, RecordError> {
        let folder = self.keys().folder("reviews", repo);
        let pull_of = |key: &String| key.strip_prefix(&folder)?.split_once('/')?.0.parse().ok().map(PullNumber);
        Ok(self.objects.list(&folder).await?.iter().filter_map(pull_of).collect())
    }

    /// Replaces the record by what `change` makes of it, and returns that. `change` may be called again.
    pub async fn update_pull_plans(
        &self,
        repo: &RepoName,
        pull: PullNumber,
        location: &StateLocation,
        change: impl Fn(Option<PullPlans>) -> Option<PullPlans>,
    ) -> Result<Option<PullPlans>, RecordError> {
        self.objects.update(&self.keys().plans(repo, pull, location), change).await
    }

    pub async fn pending_applies(&self, repo: &RepoName) -> Result<Listing<PendingApply>, RecordError> {
        let belongs = |key: &str, pending: &PendingApply| {
            self.speaks_for(&pending.location) && key == self.keys().pending(repo, &pending.trigger, &pending.location)
        };
        self.objects.read_all(&self.keys().folder("runs", repo), belongs).await
    }

    pub async fn pending_apply(
        &self,
        repo: &RepoName,
        trigger: &Trigger,
        location: &StateLocation,
    ) -> Result<Option<PendingApply>, RecordError> {
        Ok(self.objects.read(&self.keys().pending(repo, trigger, location)).await?.map(|(pending, _)| pending))
    }

    /// As [`RecordStore::update_pull_plans`].
    pub async fn update_pending_apply(
        &self,
        repo: &RepoName,
        trigger: &Trigger,
        location: &StateLocation,
        change: impl Fn(Option<PendingApply>) -> Option<PendingApply>,
    ) -> Result<Option<PendingApply>, RecordError> {
        self.objects.update(&self.keys().pending(repo, trigger, location), change).await
    }

    pub async fn deliveries(&self, repo: &RepoName) -> Result<Listing<Delivery>, RecordError> {
        let belongs =
            |key: &str, one: &Delivery| self.speaks_for(&one.location) && key == self.keys().delivery(repo, one);
        self.objects.read_all(&self.keys().folder("outbox", repo), belongs).await
    }

    /// As [`RecordStore::update_pull_plans`], for the stored delivery that has the ID of `delivery`.
    pub async fn update_delivery(
        &self,
        repo: &RepoName,
        delivery: &Delivery,
        change: impl Fn(Option<Delivery>) -> Option<Delivery>,
    ) -> Result<Option<Delivery>, RecordError> {
        self.objects.update(&self.keys().delivery(repo, delivery), change).await
    }

    pub async fn announced(&self, location: &StateLocation) -> Result<Announced, RecordError> {
        let read = self.objects.read(&self.keys().stack(location, "announced.json")).await?;
        Ok(read.map(|(announced, _)| announced).unwrap_or_default())
    }

    pub async fn update_announced(
        &self,
        location: &StateLocation,
        change: impl Fn(&mut Announced),
    ) -> Result<(), RecordError> {
        let changed = |announced: Option<Announced>| {
            let mut announced = announced.unwrap_or_default();
            change(&mut announced);
            Some(announced)
        };
        self.objects.update(&self.keys().stack(location, "announced.json"), changed).await.map(drop)
    }

    pub async fn cursor(&self, repo: &RepoName) -> Result<Option<Cursor>, RecordError> {
        Ok(self.objects.read(&self.keys().cursor(repo)).await?.map(|(cursor, _)| cursor))
    }

    pub async fn update_cursor(
        &self,
        repo: &RepoName,
        change: impl Fn(Option<Cursor>) -> Cursor,
    ) -> Result<(), RecordError> {
        self.objects.update(&self.keys().cursor(repo), |cursor| Some(change(cursor))).await.map(drop)
    }

    /// Writes over a cursor that cannot be read. One that has been mended meanwhile stays.
    pub async fn mend_cursor(&self, repo: &RepoName, cursor: &Cursor) -> Result<(), RecordError> {
        self.objects.mend(&self.keys().cursor(repo), cursor).await
    }

    pub async fn status(&self, location: &StateLocation) -> Result<StackStatus, RecordError> {
        let read = self.objects.read(&self.keys().stack(location, "ledger.json")).await?;
        let mut status = read.map(|(status, _)| status).unwrap_or_default();
        self.filing.swap_names(&mut status);
        Ok(status)
    }

    pub async fn update_status(
        &self,
        location: &StateLocation,
        change: impl Fn(&mut StackStatus),
    ) -> Result<(), RecordError> {
        let changed = |status: Option<StackStatus>| {
            let mut status = status.unwrap_or_default();
            self.filing.swap_names(&mut status);
            change(&mut status);
            self.filing.swap_names(&mut status);
            Some(status).filter(|status| *status != StackStatus::default())
        };
        self.objects.update(&self.keys().stack(location, "ledger.json"), changed).await.map(drop)
    }

    pub async fn add_history(&self, record: &HistoryEntry) -> Result<(), RecordError> {
        self.objects.add(&self.keys().new_history_entry(record), record).await
    }

    /// The newest `limit` applies that pass the filter, among the newest `most_read` in its span of time.
    pub async fn history(
        &self,
        location: &StateLocation,
        filter: &HistoryFilter,
        limit: usize,
        most_read: usize,
    ) -> Result<History, RecordError> {
        let mut keys = self.objects.list(&self.keys().stack(location, "history/")).await?;
        keys.retain(|key| time_in(key).is_none_or(|at| filter.covers(at)));
        keys.reverse();
        let (mut history, mut sieve, mut looked_at) = (History::default(), Sieve::new(filter), 0);
        'reading: for keys in keys[..most_read.min(keys.len())].chunks(limit.clamp(1, READS_AT_ONCE)) {
            if history.entries.len() == limit {
                break;
            }
            for read in join_all(keys.iter().map(|key| self.objects.read(key))).await {
                if history.entries.len() == limit {
                    break 'reading;
                }
                match read {
                    Ok(entry) => history.entries.extend(entry.and_then(|(entry, _)| sieve.pass(entry))),
                    Err(RecordError::Unreadable(damaged)) => history.damaged.push(damaged),
                    Err(error) => return Err(error),
                }
                looked_at += 1;
            }
        }
        if looked_at < keys.len() {
            history.goes_on_before = keys[..looked_at].iter().rev().find_map(|key| time_in(key));
        }
        Ok(history)
    }

    /// The stacks whose newest apply was this repository's. It reads one record for each stack of the whole bucket.
    pub async fn stacks_in_history(&self, repo: &RepoName) -> Result<Listing<ListedStack>, RecordError> {
        let keys = self.objects.list(&format!("{}/stacks/", self.id.prefix)).await?;
        let newest: BTreeMap<_, _> =
            keys.iter().filter_map(|key| Some((key.split_once("/history/")?.0, key))).collect();
        let is_ours = |_: &str, entry: &HistoryEntry| {
            self.speaks_for(&entry.plan.location) && entry.repo.is_same(self.filing.folder_of(repo))
        };
        let Listing { records, damaged } =
            self.objects.read_each(Vec::from_iter(newest.into_values().cloned()), is_ours).await?;
        let listed = |entry: HistoryEntry| ListedStack::at(entry.path, entry.plan.location);
        Ok(Listing { records: records.into_iter().map(listed).collect(), damaged })
    }

    /// The stacks for which some pull request has plans. Only a record of a stack that is not `known` is read.
    pub async fn planned_stacks(
        &self,
        repo: &RepoName,
        known: &[ListedStack],
    ) -> Result<Vec<ListedStack>, RecordError> {
        let keys = self.objects.list(&self.keys().folder("reviews", repo)).await?;
        let mut by_id: BTreeMap<_, _> = keys.iter().filter_map(|key| Some((stack_id_in(key)?, key))).collect();
        let mut planned =
            Vec::from_iter(known.iter().filter(|one| by_id.remove(&*stack_id(&one.location)).is_some()).cloned());
        let belongs = |_: &str, plans: &PullPlans| self.speaks_for(&plans.location);
        let others = self.objects.read_each(Vec::from_iter(by_id.into_values().cloned()), belongs).await?.records;
        planned.extend(others.into_iter().map(|one| ListedStack::at(one.path, one.location)));
        Ok(planned)
    }

    /// The folders of the repositories that have a pending apply or a plan for any of these states.
    pub async fn folders_that_use(&self, stacks: &[ListedStack]) -> Result<BTreeSet<RepoName>, RecordError> {
        let (ids, mut folders) =
            (BTreeSet::from_iter(stacks.iter().map(|one| stack_id(&one.location))), BTreeSet::new());
        for kind in ["runs", "reviews"] {
            let prefix = format!("{}/{kind}/", self.id.prefix);
            let folder_in =
                |key: &String| RepoName::try_from(key.strip_prefix(&prefix)?.rsplitn(3, '/').nth(2)?.to_owned()).ok();
            let keys = self.objects.list(&prefix).await?;
            folders.extend(
                keys.iter().filter(|key| stack_id_in(key).is_some_and(|id| ids.contains(id))).filter_map(folder_in),
            );
        }
        Ok(folders)
    }

    pub async fn stack_list(&self, repo: &RepoName) -> Result<Option<StackList>, RecordError> {
        let mut list = self.objects.read::<StackList>(&self.keys().stack_list(repo)).await?.map(|(list, _)| list);
        list.iter_mut().for_each(|list| list.stacks.retain(|stack| self.speaks_for(&stack.location)));
        Ok(list)
    }

    pub async fn put_stack_list(&self, repo: &RepoName, list: &StackList) -> Result<(), RecordError> {
        self.objects.redo(&self.keys().stack_list(repo), |_| Some(list.clone())).await
    }

    pub async fn removals(&self, repo: &RepoName) -> Result<Vec<ListedStack>, RecordError> {
        let read = self.objects.read::<Removals>(&self.keys().removals(repo)).await?;
        Ok(read.map(|(removals, _)| removals.stacks).unwrap_or_default())
    }

    /// Replaces what is noted of the stacks that have their records in `others` by `waiting`.
    pub async fn note_removals(
        &self,
        repo: &RepoName,
        others: &[RecordStore],
        waiting: &[ListedStack],
    ) -> Result<(), RecordError> {
        let change = |old: Option<Removals>| {
            let mut stacks = old.unwrap_or_default().stacks;
            stacks.retain(|stack| !others.iter().any(|store| store.speaks_for(&stack.location)));
            stacks.extend_from_slice(waiting);
            (!stacks.is_empty()).then_some(Removals { stacks })
        };
        self.objects.redo(&self.keys().removals(repo), change).await
    }

    /// For a stack that is known only from a record here.
    pub fn listed(&self, path: StackPath, location: StateLocation) -> ListedStack {
        ListedStack { region: self.region.clone(), ..ListedStack::at(path, location) }
    }

    pub async fn full_plan(&self, repo: &RepoName, pull: PullNumber) -> Result<Option<FullPlan>, RecordError> {
        Ok(self.objects.read(&self.keys().full_plan(repo, pull)).await?.map(|(plan, _)| plan))
    }

    pub async fn put_full_plan(&self, repo: &RepoName, pull: PullNumber, plan: &FullPlan) -> Result<(), RecordError> {
        self.objects.redo(&self.keys().full_plan(repo, pull), |_| Some(plan.clone())).await
    }

    pub async fn note<T: StackNote>(&self, location: &StateLocation) -> Result<Option<T>, RecordError> {
        Ok(self.objects.read(&self.keys().note::<T>(location)).await?.map(|(note, _)| note))
    }

    /// Those of `stacks` that have such a note, from one listing.
    pub async fn noted<T: StackNote>(&self, stacks: &[ListedStack]) -> Result<BTreeSet<StateLocation>, RecordError> {
        let keys = BTreeSet::from_iter(self.objects.list(&format!("{}/{}/", self.id.prefix, T::FOLDER)).await?);
        let locations = stacks.iter().map(|stack| &stack.location);
        Ok(locations.filter(|location| keys.contains(&self.keys().note::<T>(location))).cloned().collect())
    }

    /// As [`RecordStore::update_pull_plans`]. One that is damaged is taken for none.
    pub async fn update_note<T: StackNote>(
        &self,
        location: &StateLocation,
        change: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<(), RecordError> {
        self.objects.redo(&self.keys().note::<T>(location), change).await
    }

    /// A pull request may name any bucket, so what one bucket says about another's state counts for nothing.
    pub fn speaks_for(&self, location: &StateLocation) -> bool {
        self.is_central || matches!(location, StateLocation::S3 { bucket, .. } if *bucket == self.id.bucket)
    }

    fn keys(&self) -> Keys<'_> {
        Keys { prefix: &self.id.prefix, filing: &self.filing }
    }
}
