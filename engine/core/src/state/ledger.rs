//! The state while it is being changed. Changes are recorded at once in memory, and written in batches.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use carina_lang::Address;
use futures::StreamExt;
use tokio::time::Instant;

use super::journal::{Entry, Intents, JOURNAL_VERSION, Segment, SegmentId};
use super::lock::Lease;
use super::snapshot::{Snapshot, Stored};
use super::{Row, State, format};
use crate::backend::{BackendError, Condition, StateSite, Version, patiently, put_confirmed};
use crate::error::Error;

/// Readers that know nothing of the journal, such as Carina, are never further behind than this.
const STATE_WRITTEN_EVERY: Duration = Duration::from_secs(30);
const FEWEST_ROWS_PER_STATE_WRITE: usize = 50;

pub(crate) struct Ledger {
    site: StateSite,
    lease: Lease,
    book: Mutex<Book>,
    writer: tokio::sync::Mutex<Writer>,
}

struct Book {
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

struct Writer {
    version: Option<Version>,
    segments: Vec<SegmentId>,
    next_sequence: u64,
    /// How many of the recorded entries are written.
    durable: u64,
    state_written: Instant,
}

impl Ledger {
    pub fn new(site: StateSite, snapshot: Snapshot, lease: Lease) -> Self {
        let Snapshot { state, intents, stored, segments } = snapshot;
        let (version, outdated) = match stored {
            Stored::Present { version, format } => (Some(version), format != format::WRITTEN_VERSION),
            Stored::Absent | Stored::NoBucket => (None, false),
        };
        let behind = outdated || !segments.is_empty();
        let next_sequence = segments.iter().map(|id| id.sequence + 1).max().unwrap_or_default();
        let book = Book { state, intents, unwritten: Vec::new(), recorded: 0, behind, rows_changed: 0, broken: None };
        let writer = Writer { version, segments, next_sequence, durable: 0, state_written: Instant::now() };
        Self { site, lease, book: Mutex::new(book), writer: tokio::sync::Mutex::new(writer) }
    }

    pub fn state(&self) -> State {
        self.book().state.clone()
    }

    /// Looks at the state without copying it.
    pub fn with_state<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.book().state)
    }

    pub fn intents(&self) -> Intents {
        self.book().intents.clone()
    }

    pub fn row(&self, address: &Address) -> Option<Arc<Row>> {
        self.book().state.rows.get(address).cloned()
    }

    /// The entries are written together or not at all.
    pub fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        let book = &mut *self.book();
        for entry in entries {
            book.rows_changed += usize::from(matches!(entry, Entry::Row { .. }));
            book.behind = true;
            book.recorded += 1;
            book.unwritten.push(entry.clone());
            entry.apply(&mut book.state, &mut book.intents);
        }
    }

    /// Why no new work may start.
    pub fn trouble(&self) -> Option<String> {
        let lost = || (!self.lease.is_held()).then(|| format!("the lock on {} was lost", self.site.location));
        self.book().broken.clone().or_else(lost)
    }

    /// Makes everything recorded so far durable. Callers that arrive during a write share the next one.
    pub async fn flush(&self) -> Result<(), String> {
        let needed = self.book().recorded;
        tokio::task::yield_now().await;
        let mut writer = self.writer.lock().await;
        let (entries, recorded, serial, lineage, state_is_due) = {
            let mut book = self.book();
            if let Some(why) = &book.broken {
                return Err(why.clone());
            }
            // Writing the state once half of it has changed keeps the total linear.
            let enough = book.rows_changed >= (book.state.rows.len() / 2).max(FEWEST_ROWS_PER_STATE_WRITE);
            let stale = book.rows_changed > 0 && writer.state_written.elapsed() >= STATE_WRITTEN_EVERY;
            let due = enough || stale || writer.version.is_none();
            if writer.durable >= needed && !stale {
                return Ok(());
            }
            (std::mem::take(&mut book.unwritten), book.recorded, book.state.serial, book.state.lineage.clone(), due)
        };
        let written = if state_is_due {
            self.write_state(&mut writer).await
        } else {
            self.write_segment(&mut writer, serial, lineage, entries).await.map(|()| writer.durable = recorded)
        };
        written.map_err(|error| {
            let why = crate::error::chain(&self.explain(error));
            self.book().broken = Some(why.clone());
            why
        })
    }

    /// Writes the state file, if it lacks anything.
    pub async fn save(&self) -> Result<(), Error> {
        let mut writer = self.writer.lock().await;
        if !self.book().behind {
            return Ok(());
        }
        self.write_state(&mut writer).await.map_err(|error| self.explain(error))
    }

    /// Writes the state file even if it is the same, so that any earlier holder's next write fails.
    pub async fn claim(&self) -> Result<(), Error> {
        self.book().behind = true;
        self.save().await
    }

    async fn write_state(&self, writer: &mut Writer) -> Result<(), BackendError> {
        let (mut state, intents, recorded) = {
            let mut book = self.book();
            book.unwritten.clear();
            book.rows_changed = 0;
            book.behind = false;
            (book.state.clone(), book.intents.clone(), book.recorded)
        };
        let Some(serial) = state.serial.checked_add(1) else {
            return Err(BackendError::Failed("its serial cannot grow any further".to_owned()));
        };
        state.serial = serial;
        let written = async {
            // Open intents go first, so that they are there whether or not the state's write lands. An
            // earlier attempt may have left a list that is out of date.
            if !intents.is_empty() || writer.segments.iter().any(|id| id.serial >= serial) {
                self.write_segment(writer, serial, state.lineage.clone(), vec![Entry::StillOpen { intents }]).await?;
            }
            let condition = writer.version.clone().map_or(Condition::Absent, Condition::Matches);
            put_confirmed(&*self.site.backend, &self.site.state_key, &format::encode(&state), &condition).await
        };
        writer.version = Some(written.await.inspect_err(|_| self.book().behind = true)?);
        writer.durable = recorded;
        writer.state_written = Instant::now();
        self.book().state.serial = serial;
        self.sweep(writer, serial).await;
        Ok(())
    }

    async fn write_segment(
        &self,
        writer: &mut Writer,
        serial: u64,
        lineage: String,
        entries: Vec<Entry>,
    ) -> Result<(), BackendError> {
        let id = SegmentId { serial, sequence: writer.next_sequence };
        writer.next_sequence += 1;
        writer.segments.push(id);
        let segment =
            Segment { format_version: JOURNAL_VERSION, lineage, write_id: uuid::Uuid::new_v4().to_string(), entries };
        let body = serde_json::to_vec(&segment).map_err(|error| BackendError::Failed(error.to_string()))?;
        put_confirmed(&*self.site.backend, &id.key(&self.site.state_key), &body, &Condition::Absent).await.map(drop)
    }

    /// Deletes the segments that the state now holds. One that stays is ignored, and deleted another time.
    async fn sweep(&self, writer: &mut Writer, serial: u64) {
        let (spent, current): (Vec<SegmentId>, _) = writer.segments.iter().partition(|id| id.serial < serial);
        writer.segments = current;
        let delete = |id: SegmentId| async move {
            let key = id.key(&self.site.state_key);
            patiently(|| self.site.backend.delete(&key, None)).await.err().map(|_| id)
        };
        let left: Vec<_> = futures::stream::iter(spent).map(delete).buffer_unordered(32).collect().await;
        writer.segments.extend(left.into_iter().flatten());
    }

    fn explain(&self, error: BackendError) -> Error {
        match error {
            BackendError::ConditionFailed => self.site.problem("another run has written it meanwhile"),
            error => self.site.failed("write", error),
        }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
