//! The records in one bucket.
//!
//! ```text
//! PREFIX/reviews/OWNER/REPO/PULL/STACK.json      PullPlans
//! PREFIX/runs/OWNER/REPO/TRIGGER/STACK.json      PendingApply
//! PREFIX/branches/OWNER/REPO/cursor.json         Cursor
//! PREFIX/branches/OWNER/REPO/id-ID               Empty; see `Filing`
//! PREFIX/outbox/OWNER/REPO/ID.json               Delivery
//! PREFIX/stacks/STACK/announced.json             Announced
//! PREFIX/stacks/STACK/ledger.json                StackStatus
//! PREFIX/stacks/STACK/history/TIME-ID.json       HistoryEntry
//! PREFIX/branches/OWNER/REPO/stacks.json         StackList
//! PREFIX/plans/OWNER/REPO/PULL.json              FullPlan
//! PREFIX/resources/STACK.json                    Inventory
//! PREFIX/drift/STACK.json                        DriftNote
//! PREFIX/progress/STACK.json                     ProgressNote
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::backend::{
    Backend, BackendError, Condition, StateLocation, Version, get_with_retry, put_confirmed, with_retry,
};
use carina_core::provider::Connector;
use carina_lang::{BackendConfig, S3Config};
use futures::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::history_filter::Sieve;
use super::outbox::{Announced, Delivery};
use super::{
    Cursor, Filing, Folders, FullPlan, History, HistoryEntry, HistoryFilter, ListedStack, PendingApply, PullPlans,
    RecordLocation, StackList, StackNote, StackStatus, Trigger,
};
use crate::forge::{PullNumber, RepoId, RepoName};
use crate::stored::Storable;
use crate::versioned::{Unreadable, decode};

const FORMAT_VERSION: u32 = 1;
const MAX_RACES: usize = 20;
const READS_AT_ONCE: usize = 32;
const HISTORY_TIME: &str = "%Y%m%dT%H%M%S%.6fZ";

#[derive(Clone)]
pub struct RecordStore {
    backend: Arc<dyn Backend>,
    id: RecordLocation,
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

/// The records under one prefix. One that cannot be read is an error only for its own stack.
pub struct Listing<T> {
    pub records: Vec<T>,
    pub damaged: Vec<Damaged>,
}

/// A record that cannot be read. Only its key says what it is about.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{place} is not a record that this version of carina-bot can read: {problem}{}",
    if *.is_newer { "" } else { ". Restore an earlier version of it, or delete it" }
)]
pub struct Damaged {
    place: String,
    problem: String,
    /// A later release wrote it, so it is never overwritten.
    is_newer: bool,
}

impl Damaged {
    pub fn is_for(&self, location: &StateLocation) -> bool {
        self.place.ends_with(&format!("/{}.json", stack_id(location)))
    }

    pub fn is_of(&self, trigger: &Trigger) -> bool {
        self.place.rsplit('/').nth(1) == Some(&trigger.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("cannot {doing} {place}")]
    Backend {
        doing: &'static str,
        place: String,
        #[source]
        source: BackendError,
    },
    #[error(transparent)]
    Unreadable(Damaged),
    #[error("cannot find this repository's records: {0}")]
    NotFiled(String),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format_version: u32,
    /// Makes each body unique, so that a write whose answer was lost can be recognised.
    write_id: Uuid,
    record: T,
}

impl RecordStore {
    pub(super) async fn open(
        connector: &dyn Connector,
        id: RecordLocation,
        config: S3Config,
        is_central: bool,
    ) -> Result<Self, RecordError> {
        let auto_create = config.auto_create;
        let site = connector.backend(&BackendConfig::S3(config)).await;
        let place = format!("s3://{}", id.bucket);
        let site = site.map_err(|source| RecordError::Backend { doing: "open", place, source })?;
        Ok(Self { backend: site.backend, id, auto_create, is_central, filing: Filing::ByName })
    }

    pub fn filed(self, filing: Filing) -> Self {
        Self { filing, ..self }
    }

    pub async fn folders(&self) -> Result<Folders, RecordError> {
        let prefix = format!("{}/branches/", self.id.prefix);
        Ok(Folders::parse(self.list(&prefix).await?.iter().filter_map(|key| key.strip_prefix(&prefix))))
    }

    pub async fn claim_folder(&self, folder: &RepoName, id: RepoId) -> Result<(), RecordError> {
        let key = self.folder("branches", folder) + &Folders::claim_file(id);
        put_confirmed(&*self.backend, &key, &[], &Condition::Absent).await.map(drop).map_err(self.failed("write", &key))
    }

    pub fn id(&self) -> &RecordLocation {
        &self.id
    }

    pub fn locate<T>(&self, records: Vec<T>) -> Vec<Located<T>> {
        records.into_iter().map(|record| Located { store: self.clone(), record }).collect()
    }

    /// Makes the state's bucket if it is missing and its stack asks for that. A plan must not call this.
    pub async fn ensure_bucket(&self) -> Result<(), RecordError> {
        // Under the prefix, since a role may be allowed nothing else.
        let absent = format!("{}/absent", self.id.prefix);
        match with_retry(|| self.backend.get(&absent)).await {
            Err(BackendError::NoBucket(_)) if self.auto_create => {
                self.backend.create().await.map_err(self.failed("create the bucket for", ""))
            }
            _ => Ok(()),
        }
    }

    pub async fn pull_plans(&self, repo: &RepoName, pull: PullNumber) -> Result<Listing<PullPlans>, RecordError> {
        let belongs = |key: &str, plans: &PullPlans| {
            self.speaks_for(&plans.location) && key == self.plans_key(repo, plans.pull, &plans.location)
        };
        self.read_all(&format!("{}{pull}/", self.folder("reviews", repo)), belongs).await
    }

    /// The pull requests that have plans for any of these stacks.
    pub async fn pulls_that_plan(
        &self,
        repo: &RepoName,
        locations: &[StateLocation],
    ) -> Result<BTreeSet<PullNumber>, RecordError> {
        let folder = self.folder("reviews", repo);
        let stacks: BTreeSet<_> = locations.iter().map(stack_id).collect();
        let pull_of = |key: &String| {
            let (pull, stack) = key.strip_prefix(&folder)?.strip_suffix(".json")?.split_once('/')?;
            pull.parse().ok().filter(|_| stacks.contains(stack)).map(PullNumber)
        };
        Ok(self.list(&folder).await?.iter().filter_map(pull_of).collect())
    }

    /// The pull requests that have plans for any stack.
    pub async fn pulls_with_plans(&self, repo: &RepoName) -> Result<BTreeSet<PullNumber>, RecordError> {
        let folder = self.folder("reviews", repo);
        let pull_of = |key: &String| key.strip_prefix(&folder)?.split_once('/')?.0.parse().ok().map(PullNumber);
        Ok(self.list(&folder).await?.iter().filter_map(pull_of).collect())
    }

    /// Replaces the record by what `change` makes of it, and returns that. `change` may be called again.
    pub async fn update_pull_plans(
        &self,
        repo: &RepoName,
        pull: PullNumber,
        location: &StateLocation,
        change: impl Fn(Option<PullPlans>) -> Option<PullPlans>,
    ) -> Result<Option<PullPlans>, RecordError> {
        self.update(&self.plans_key(repo, pull, location), change).await
    }

    pub async fn pending_applies(&self, repo: &RepoName) -> Result<Listing<PendingApply>, RecordError> {
        let belongs = |key: &str, pending: &PendingApply| {
            self.speaks_for(&pending.location) && key == self.pending_key(repo, &pending.trigger, &pending.location)
        };
        self.read_all(&self.folder("runs", repo), belongs).await
    }

    pub async fn pending_apply(
        &self,
        repo: &RepoName,
        trigger: &Trigger,
        location: &StateLocation,
    ) -> Result<Option<PendingApply>, RecordError> {
        Ok(self.read(&self.pending_key(repo, trigger, location)).await?.map(|(pending, _)| pending))
    }

    /// As [`RecordStore::update_pull_plans`].
    pub async fn update_pending_apply(
        &self,
        repo: &RepoName,
        trigger: &Trigger,
        location: &StateLocation,
        change: impl Fn(Option<PendingApply>) -> Option<PendingApply>,
    ) -> Result<Option<PendingApply>, RecordError> {
        self.update(&self.pending_key(repo, trigger, location), change).await
    }

    pub async fn deliveries(&self, repo: &RepoName) -> Result<Listing<Delivery>, RecordError> {
        let belongs = |key: &str, one: &Delivery| self.speaks_for(&one.location) && key == self.delivery_key(repo, one);
        self.read_all(&self.folder("outbox", repo), belongs).await
    }

    /// As [`RecordStore::update_pull_plans`], for the stored delivery that has the ID of `delivery`.
    pub async fn update_delivery(
        &self,
        repo: &RepoName,
        delivery: &Delivery,
        change: impl Fn(Option<Delivery>) -> Option<Delivery>,
    ) -> Result<Option<Delivery>, RecordError> {
        self.update(&self.delivery_key(repo, delivery), change).await
    }

    pub async fn announced(&self, location: &StateLocation) -> Result<Announced, RecordError> {
        let read = self.read(&self.stack_key(location, "announced.json")).await?;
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
        self.update(&self.stack_key(location, "announced.json"), changed).await.map(drop)
    }

    pub async fn cursor(&self, repo: &RepoName) -> Result<Option<Cursor>, RecordError> {
        Ok(self.read(&self.cursor_key(repo)).await?.map(|(cursor, _)| cursor))
    }

    pub async fn update_cursor(
        &self,
        repo: &RepoName,
        change: impl Fn(Option<Cursor>) -> Cursor,
    ) -> Result<(), RecordError> {
        self.update(&self.cursor_key(repo), |cursor| Some(change(cursor))).await.map(drop)
    }

    /// Writes over a cursor that cannot be read. One that has been mended meanwhile stays.
    pub async fn mend_cursor(&self, repo: &RepoName, cursor: &Cursor) -> Result<(), RecordError> {
        let key = self.cursor_key(repo);
        let object = get_with_retry(&*self.backend, &key).await.map_err(self.failed("read", &key))?;
        let condition = match object.map(|object| (self.decode::<Cursor>(&key, &object.body), object.version)) {
            Some((Ok(_), _)) => return Ok(()),
            Some((Err(damaged), _)) if damaged.is_newer => return Err(RecordError::Unreadable(damaged)),
            Some((Err(_), version)) => Condition::Matches(version),
            None => Condition::Absent,
        };
        self.write(&key, cursor, &condition).await.map_err(self.failed("write", &key))
    }

    pub async fn status(&self, location: &StateLocation) -> Result<StackStatus, RecordError> {
        let read = self.read(&self.stack_key(location, "ledger.json")).await?;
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
        self.update(&self.stack_key(location, "ledger.json"), changed).await.map(drop)
    }

    pub async fn add_history(&self, record: &HistoryEntry) -> Result<(), RecordError> {
        let name = format!("history/{}-{}.json", record.at.strftime(HISTORY_TIME), Uuid::new_v4().simple());
        let key = self.stack_key(&record.plan.location, &name);
        self.write(&key, record, &Condition::Absent).await.map_err(self.failed("write", &key))
    }

    /// The newest `limit` applies that pass the filter, among the newest `most_read` in its span of time.
    pub async fn history(
        &self,
        location: &StateLocation,
        filter: &HistoryFilter,
        limit: usize,
        most_read: usize,
    ) -> Result<History, RecordError> {
        let mut keys = self.list(&self.stack_key(location, "history/")).await?;
        keys.retain(|key| time_in(key).is_none_or(|at| filter.covers(at)));
        keys.reverse();
        let (mut history, mut sieve, mut looked_at) = (History::default(), Sieve::new(filter), 0);
        'reading: for keys in keys[..most_read.min(keys.len())].chunks(limit.clamp(1, READS_AT_ONCE)) {
            if history.entries.len() == limit {
                break;
            }
            for read in join_all(keys.iter().map(|key| self.read(key))).await {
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
        let keys = self.list(&format!("{}/stacks/", self.id.prefix)).await?;
        let newest: BTreeMap<_, _> =
            keys.iter().filter_map(|key| Some((key.split_once("/history/")?.0, key))).collect();
        let is_ours = |_: &str, entry: &HistoryEntry| {
            self.speaks_for(&entry.plan.location) && entry.repo.is_same(self.filing.folder_of(repo))
        };
        let Listing { records, damaged } =
            self.read_each(Vec::from_iter(newest.into_values().cloned()), is_ours).await?;
        let listed = |entry: HistoryEntry| ListedStack::at(entry.path, entry.plan.location);
        Ok(Listing { records: records.into_iter().map(listed).collect(), damaged })
    }

    /// The stacks for which some pull request has plans. Only a record of a stack that is not `known` is read.
    pub async fn planned_stacks(
        &self,
        repo: &RepoName,
        known: &[ListedStack],
    ) -> Result<Vec<ListedStack>, RecordError> {
        let keys = self.list(&self.folder("reviews", repo)).await?;
        let mut by_id: BTreeMap<_, _> = keys.iter().filter_map(|key| Some((stack_id_in(key)?, key))).collect();
        let mut planned =
            Vec::from_iter(known.iter().filter(|one| by_id.remove(&*stack_id(&one.location)).is_some()).cloned());
        let belongs = |_: &str, plans: &PullPlans| self.speaks_for(&plans.location);
        let others = self.read_each(Vec::from_iter(by_id.into_values().cloned()), belongs).await?.records;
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
            let keys = self.list(&prefix).await?;
            folders.extend(
                keys.iter().filter(|key| stack_id_in(key).is_some_and(|id| ids.contains(id))).filter_map(folder_in),
            );
        }
        Ok(folders)
    }

    pub async fn stack_list(&self, repo: &RepoName) -> Result<Option<StackList>, RecordError> {
        let mut list = self.read::<StackList>(&self.stack_list_key(repo)).await?.map(|(list, _)| list);
        list.iter_mut().for_each(|list| list.stacks.retain(|stack| self.speaks_for(&stack.location)));
        Ok(list)
    }

    pub async fn put_stack_list(&self, repo: &RepoName, list: &StackList) -> Result<(), RecordError> {
        self.redo(&self.stack_list_key(repo), |_| Some(list.clone())).await
    }

    pub async fn full_plan(&self, repo: &RepoName, pull: PullNumber) -> Result<Option<FullPlan>, RecordError> {
        Ok(self.read(&self.full_plan_key(repo, pull)).await?.map(|(plan, _)| plan))
    }

    pub async fn put_full_plan(&self, repo: &RepoName, pull: PullNumber, plan: &FullPlan) -> Result<(), RecordError> {
        self.redo(&self.full_plan_key(repo, pull), |_| Some(plan.clone())).await
    }

    pub async fn note<T: StackNote>(&self, location: &StateLocation) -> Result<Option<T>, RecordError> {
        Ok(self.read(&self.note_key::<T>(location)).await?.map(|(note, _)| note))
    }

    /// Those of `stacks` that have such a note, from one listing.
    pub async fn noted<T: StackNote>(&self, stacks: &[ListedStack]) -> Result<BTreeSet<StateLocation>, RecordError> {
        let keys = BTreeSet::from_iter(self.list(&format!("{}/{}/", self.id.prefix, T::FOLDER)).await?);
        let locations = stacks.iter().map(|stack| &stack.location);
        Ok(locations.filter(|location| keys.contains(&self.note_key::<T>(location))).cloned().collect())
    }

    /// As [`RecordStore::update_pull_plans`]. One that is damaged is taken for none.
    pub async fn update_note<T: StackNote>(
        &self,
        location: &StateLocation,
        change: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<(), RecordError> {
        self.redo(&self.note_key::<T>(location), change).await
    }

    /// [`RecordStore::update`] for what can be made again, and so is written over if it is damaged.
    async fn redo<T: Storable>(&self, key: &str, change: impl Fn(Option<T>) -> Option<T>) -> Result<(), RecordError> {
        match self.update(key, &change).await {
            Err(RecordError::Unreadable(damaged)) if !damaged.is_newer => {
                with_retry(|| self.backend.delete(key, None)).await.map_err(self.failed("write", key))?;
                self.update(key, &change).await.map(drop)
            }
            updated => updated.map(drop),
        }
    }

    /// A pull request may name any bucket, so what one bucket says about another's state counts for nothing.
    pub fn speaks_for(&self, location: &StateLocation) -> bool {
        self.is_central || matches!(location, StateLocation::S3 { bucket, .. } if *bucket == self.id.bucket)
    }

    /// GitHub's names ignore case, and its events do not always agree on one.
    fn folder(&self, kind: &str, repo: &RepoName) -> String {
        format!("{}/{kind}/{}/", self.id.prefix, self.filing.folder_of(repo).as_str().to_ascii_lowercase())
    }

    fn plans_key(&self, repo: &RepoName, pull: PullNumber, location: &StateLocation) -> String {
        format!("{}{pull}/{}.json", self.folder("reviews", repo), stack_id(location))
    }

    fn pending_key(&self, repo: &RepoName, trigger: &Trigger, location: &StateLocation) -> String {
        format!("{}{trigger}/{}.json", self.folder("runs", repo), stack_id(location))
    }

    fn delivery_key(&self, repo: &RepoName, delivery: &Delivery) -> String {
        format!("{}{}.json", self.folder("outbox", repo), delivery.id())
    }

    fn cursor_key(&self, repo: &RepoName) -> String {
        format!("{}cursor.json", self.folder("branches", repo))
    }

    fn stack_list_key(&self, repo: &RepoName) -> String {
        format!("{}stacks.json", self.folder("branches", repo))
    }

    fn full_plan_key(&self, repo: &RepoName, pull: PullNumber) -> String {
        format!("{}{pull}.json", self.folder("plans", repo))
    }

    fn note_key<T: StackNote>(&self, location: &StateLocation) -> String {
        format!("{}/{}/{}.json", self.id.prefix, T::FOLDER, stack_id(location))
    }

    fn stack_key(&self, location: &StateLocation, name: &str) -> String {
        format!("{}/stacks/{}/{name}", self.id.prefix, stack_id(location))
    }

    async fn read_all<T: Storable>(
        &self,
        prefix: &str,
        belongs: impl Fn(&str, &T) -> bool,
    ) -> Result<Listing<T>, RecordError> {
        self.read_each(self.list(prefix).await?, belongs).await
    }

    async fn read_each<T: Storable>(
        &self,
        keys: Vec<String>,
        belongs: impl Fn(&str, &T) -> bool,
    ) -> Result<Listing<T>, RecordError> {
        let mut found = Listing { records: Vec::new(), damaged: Vec::new() };
        for keys in keys.chunks(READS_AT_ONCE) {
            for (key, read) in keys.iter().zip(join_all(keys.iter().map(|key| self.read::<T>(key))).await) {
                match read {
                    Ok(record) => {
                        found.records.extend(record.map(|(record, _)| record).filter(|one| belongs(key, one)))
                    }
                    Err(RecordError::Unreadable(damaged)) => found.damaged.push(damaged),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(found)
    }

    fn ensure_filed(&self) -> Result<(), RecordError> {
        match &self.filing {
            Filing::Unknown(reason) => Err(RecordError::NotFiled(reason.clone())),
            Filing::ByName | Filing::Under { .. } => Ok(()),
        }
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, RecordError> {
        self.ensure_filed()?;
        match with_retry(|| self.backend.list(prefix)).await {
            Err(BackendError::NoBucket(_)) => Ok(Vec::new()),
            listed => listed.map_err(self.failed("list", prefix)),
        }
    }

    async fn read<T: Storable>(&self, key: &str) -> Result<Option<(T, Version)>, RecordError> {
        self.ensure_filed()?;
        let object = match get_with_retry(&*self.backend, key).await {
            Ok(None) | Err(BackendError::NoBucket(_)) => return Ok(None),
            Ok(Some(object)) => object,
            Err(source) => return Err(self.failed("read", key)(source)),
        };
        Ok(Some((self.decode(key, &object.body).map_err(RecordError::Unreadable)?, object.version)))
    }

    fn decode<T: Storable>(&self, key: &str, body: &[u8]) -> Result<T, Damaged> {
        let Envelope { record, .. } = decode(body, FORMAT_VERSION).map_err(|problem| Damaged {
            place: self.place(key),
            problem: problem.to_string(),
            is_newer: matches!(problem, Unreadable::Version(_)),
        })?;
        Ok(T::from_stored(record))
    }

    async fn write<T: Storable>(&self, key: &str, record: &T, condition: &Condition) -> Result<(), BackendError> {
        let envelope =
            Envelope { format_version: FORMAT_VERSION, write_id: Uuid::new_v4(), record: record.to_stored() };
        let body = serde_json::to_vec(&envelope).map_err(|error| BackendError::Failed(error.to_string()))?;
        // Reading has limits that writing lacks, such as how deep a value may nest.
        decode::<Envelope<T::Stored>>(&body, FORMAT_VERSION)
            .map_err(|problem| BackendError::Failed(format!("it could not be read back: {problem}")))?;
        put_confirmed(&*self.backend, key, &body, condition).await.map(drop)
    }

    async fn update<T: Storable>(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<Option<T>, RecordError> {
        for _ in 0..MAX_RACES {
            let (old, version) = self.read::<T>(key).await?.unzip();
            let before = serde_json::to_vec(&old.to_stored()).ok();
            let new = change(old);
            let written = match (&new, version) {
                _ if before.is_some() && before == serde_json::to_vec(&new.to_stored()).ok() => Ok(()),
                (Some(record), version) => {
                    self.write(key, record, &version.map_or(Condition::Absent, Condition::Matches)).await
                }
                (None, version) => with_retry(|| self.backend.delete(key, version.as_ref())).await,
            };
            if !matches!(written, Err(BackendError::ConditionFailed)) {
                return written.map(|()| new).map_err(self.failed("write", key));
            }
        }
        Err(self.failed("write", key)(BackendError::ConditionFailed))
    }

    fn place(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.id.bucket)
    }

    fn failed(&self, doing: &'static str, key: &str) -> impl FnOnce(BackendError) -> RecordError {
        let place = self.place(key);
        move |source| RecordError::Backend { doing, place, source }
    }
}

/// Stands for a state's location in keys.
fn stack_id(location: &StateLocation) -> String {
    hex::encode(&Sha256::digest(location.to_string())[..16])
}

fn stack_id_in(key: &str) -> Option<&str> {
    key.rsplit('/').next()?.strip_suffix(".json")
}

/// When the apply was whose history entry has that key.
fn time_in(key: &str) -> Option<Timestamp> {
    let (time, _) = key.rsplit('/').next()?.split_once('-')?;
    let time = jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S%.fZ", time).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
