//! The state while it is being changed. Changes are recorded at once in memory, and written in batches.
//!
//! Writing the whole state after each of 10,000 creates would send it 10,000 times. So changes go to the journal in
//! small segments, and the state itself is written now and then.

use std::sync::Arc;
use std::time::Duration;

use carina_lang::Address;
use futures::StreamExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::journal::{Entry, Intents, JOURNAL_VERSION, Segment, SegmentId};
use super::lock::Lease;
use super::retained::RetainedList;
use super::snapshot::{Snapshot, Stored};
use super::{ResourceState, State, format};
use crate::backend::{BackendError, Condition, StateStore, Version, get_with_retry, put_confirmed, with_retry};
use crate::error::Error;

/// Readers that know nothing of the journal, such as Carina, are never further behind than this.
const STATE_WRITTEN_EVERY: Duration = Duration::from_secs(30);
const FEWEST_ROWS_PER_STATE_WRITE: usize = 50;

pub(crate) struct StateWriter {
    store: StateStore,
    lease: Lease,
    buffer: Mutex<Buffer>,
    saved: tokio::sync::Mutex<SavedState>,
}

struct Buffer {
    state: State,
    intents: Intents,
    unwritten: Vec<Entry>,
    /// How many entries this run has recorded.
    recorded: u64,
    /// The state file lacks something that `state` has.
    behind: bool,
    rows_changed: usize,
    /// Why nothing more can be made durable.
    broken: Option<String>,
}

struct SavedState {
    version: Option<Version>,
    segments: Vec<SegmentId>,
    retained: RetainedList,
    next_sequence: u64,
    /// How many of the recorded entries are written.
    durable: u64,
    state_written: Instant,
}

impl StateWriter {
    pub fn new(store: StateStore, snapshot: Snapshot, lease: Lease) -> Self {
        let Snapshot { state, intents, stored, segments, retained } = snapshot;
        let (version, outdated) = match stored {
            Stored::Present { version, format } => (Some(version), format != format::WRITTEN_VERSION),
            Stored::Absent | Stored::NoBucket => (None, false),
        };
        let behind = outdated || !segments.is_empty();
        let next_sequence = segments.iter().map(|id| id.sequence + 1).max().unwrap_or_default();
        let buffer =
            Buffer { state, intents, unwritten: Vec::new(), recorded: 0, behind, rows_changed: 0, broken: None };
        let saved =
            SavedState { version, segments, retained, next_sequence, durable: 0, state_written: Instant::now() };
        Self { store, lease, buffer: Mutex::new(buffer), saved: tokio::sync::Mutex::new(saved) }
    }

    pub fn state(&self) -> State {
        self.buffer().state.clone()
    }

    /// Looks at the state without copying it.
    pub fn with_state<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.buffer().state)
    }

    pub fn intents(&self) -> Intents {
        self.buffer().intents.clone()
    }

    pub fn row(&self, address: &Address) -> Option<Arc<ResourceState>> {
        self.buffer().state.rows.get(address).cloned()
    }

    /// The entries are written together or not at all.
    pub fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        let buffer = &mut *self.buffer();
        for entry in entries {
            buffer.rows_changed += usize::from(matches!(entry, Entry::Row { .. }));
            buffer.behind = true;
            buffer.recorded += 1;
            buffer.unwritten.push(entry.clone());
            entry.apply(&mut buffer.state, &mut buffer.intents);
        }
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Why no new work may start.
    pub async fn trouble(&self) -> Option<String> {
        let is_kept = self.lease.is_kept().await;
        let lost = || (!is_kept).then(|| format!("the lock on {} was lost", self.store.location));
        self.buffer().broken.clone().or_else(lost)
    }

    /// Makes everything recorded so far durable. Callers that arrive during a write share the next one.
    pub async fn flush(&self) -> Result<(), String> {
        let needed = self.buffer().recorded;
        tokio::task::yield_now().await;
        let mut saved = self.saved.lock().await;
        let (entries, recorded, serial, lineage, state_is_due) = {
            let mut buffer = self.buffer();
            if let Some(why) = &buffer.broken {
                return Err(why.clone());
            }
            // Writing the state once half of it has changed keeps the total linear.
            let enough = buffer.rows_changed >= (buffer.state.rows.len() / 2).max(FEWEST_ROWS_PER_STATE_WRITE);
            let stale = buffer.rows_changed > 0 && saved.state_written.elapsed() >= STATE_WRITTEN_EVERY;
            let due = enough || stale || saved.version.is_none();
            if saved.durable >= needed && !stale {
                return Ok(());
            }
            (
                std::mem::take(&mut buffer.unwritten),
                buffer.recorded,
                buffer.state.serial,
                buffer.state.lineage.clone(),
                due,
            )
        };
        let written = if state_is_due {
            self.write_state(&mut saved).await
        } else {
            self.write_segment(&mut saved, serial, lineage, entries).await.map(|()| saved.durable = recorded)
        };
        written.map_err(|error| {
            let why = crate::error::chain(&self.explain(error));
            self.buffer().broken = Some(why.clone());
            why
        })
    }

    /// Writes the state file, if it lacks anything.
    pub async fn save(&self) -> Result<(), Error> {
        let mut saved = self.saved.lock().await;
        if !self.buffer().behind {
            return Ok(());
        }
        self.write_state(&mut saved).await.map_err(|error| self.explain(error))
    }

    /// Writes the state file even if it is the same, so that any earlier holder's next write fails.
    pub async fn claim(&self) -> Result<(), Error> {
        self.buffer().behind = true;
        self.save().await
    }

    async fn write_state(&self, saved: &mut SavedState) -> Result<(), BackendError> {
        let (mut state, intents, recorded) = {
            let mut buffer = self.buffer();
            buffer.unwritten.clear();
            buffer.rows_changed = 0;
            buffer.behind = false;
            (buffer.state.clone(), buffer.intents.clone(), buffer.recorded)
        };
        let Some(serial) = state.serial.checked_add(1) else {
            return Err(BackendError::Failed("its serial cannot grow any further".to_owned()));
        };
        state.serial = serial;
        let written = async {
            let body = format::encode_readable(&state).map_err(unreadable)?;
            // Open intents go first, so that they are there whether or not the state's write lands. An
            // earlier attempt may have left a list that is out of date.
            if !intents.is_empty() || saved.segments.iter().any(|id| id.serial >= serial) {
                self.check_not_overtaken(saved).await?;
                self.write_segment(saved, serial, state.lineage.clone(), vec![Entry::StillOpen { intents }]).await?;
            }
            saved.retained.update(&self.store, &state).await?;
            let condition = saved.version.clone().map_or(Condition::Absent, Condition::Matches);
            put_confirmed(&*self.store.backend, &self.store.state_key, &body, &condition).await
        };
        saved.version = Some(written.await.inspect_err(|_| self.buffer().behind = true)?);
        saved.durable = recorded;
        saved.state_written = Instant::now();
        self.buffer().state.serial = serial;
        self.sweep(saved, serial).await;
        Ok(())
    }

    /// A segment's write says nothing of the state. If another holder has written the next one, our list of open intents
    /// would pass for theirs.
    async fn check_not_overtaken(&self, saved: &SavedState) -> Result<(), BackendError> {
        if self.lease.is_held() {
            return Ok(());
        }
        let stored = get_with_retry(&*self.store.backend, &self.store.state_key).await?;
        if stored.map(|object| object.version) == saved.version { Ok(()) } else { Err(BackendError::ConditionFailed) }
    }

    async fn write_segment(
        &self,
        saved: &mut SavedState,
        serial: u64,
        lineage: String,
        entries: Vec<Entry>,
    ) -> Result<(), BackendError> {
        let id = SegmentId { serial, sequence: saved.next_sequence };
        saved.next_sequence += 1;
        saved.segments.push(id);
        let segment =
            Segment { format_version: JOURNAL_VERSION, lineage, write_id: uuid::Uuid::new_v4().to_string(), entries };
        let body = serde_json::to_vec(&segment).map_err(|error| BackendError::Failed(error.to_string()))?;
        serde_json::from_slice::<Segment>(&body).map_err(unreadable)?;
        put_confirmed(&*self.store.backend, &id.key(&self.store.state_key), &body, &Condition::Absent).await.map(drop)
    }

    /// Deletes the segments that the state now holds. One that stays is ignored, and deleted another time.
    async fn sweep(&self, saved: &mut SavedState, serial: u64) {
        let (spent, current): (Vec<SegmentId>, _) = saved.segments.iter().partition(|id| id.serial < serial);
        saved.segments = current;
        let delete = |id: SegmentId| async move {
            let key = id.key(&self.store.state_key);
            with_retry(|| self.store.backend.delete(&key, None)).await.err().map(|_| id)
        };
        let left: Vec<_> = futures::stream::iter(spent).map(delete).buffer_unordered(32).collect().await;
        saved.segments.extend(left.into_iter().flatten());
    }

    fn explain(&self, error: BackendError) -> Error {
        match error {
            BackendError::ConditionFailed => self.store.unsettled("another run has written it meanwhile"),
            error => self.store.failed("write", error),
        }
    }

    fn buffer(&self) -> MutexGuard<'_, Buffer> {
        self.buffer.lock()
    }
}

fn unreadable(error: serde_json::Error) -> BackendError {
    BackendError::Failed(format!("it could not be read back ({error}), so what is stored was left as it is"))
}
