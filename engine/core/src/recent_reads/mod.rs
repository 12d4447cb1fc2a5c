//! What plans have read of the cloud in the last minutes, for other plans of the same state.
//!
//! Only a stack that is given them uses them, which an apply's never is. A read is kept if it found an object that is in
//! state and has nothing secret. Data sources, imports, failures and objects that are gone are read every time.

mod secrecy;
mod shelf;

use std::sync::Arc;
use std::time::Duration;

use carina_lang::AssumeRole;
use carina_schema::Attributes;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub(crate) use self::secrecy::Secrecy;
use self::shelf::Shelf;
use crate::backend::StateLocation;
use crate::error::Error;
use crate::moment::Moment;
use crate::planner::reads::{Answer, ReadKey};
use crate::state::{Snapshot, State, Stored};

const LONGEST_KEPT: Duration = Duration::from_mins(5);
const MOST_BYTES: usize = 64 << 20;

/// Clones share what they keep.
#[derive(Clone)]
pub struct RecentReads(Arc<Mutex<Shelf<Key>>>);

/// Which reads a plan may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recency {
    /// None from before it began. Later plans get its reads in place of the older ones.
    Fresh,
    Recent,
}

/// What a plan took that was read before it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReusedReads {
    pub count: usize,
    pub oldest_at: Timestamp,
    /// Of the oldest, when the plan began.
    pub age: Duration,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    scope: Arc<Scope>,
    role: Option<AssumeRole>,
    /// It has the account and the region.
    read: ReadKey,
}

#[derive(PartialEq, Eq, Hash)]
struct Scope {
    reader: String,
    location: StateLocation,
    /// Of the state's version, and those of its neighbours.
    versions: [u8; 32],
}

/// One stack's use of the recent reads.
pub(crate) struct Reuse {
    reads: RecentReads,
    scope: Arc<Scope>,
    began: Moment,
    reused: Mutex<Option<ReusedReads>>,
}

/// Who shares a stack's reads, and until when.
pub struct Sharing<'a> {
    /// Stands for the credentials with which this state is planned.
    pub reader: &'a str,
    /// An apply of any of these may have changed this stack's objects too, as a rule does its security group.
    pub neighbours: Vec<(&'a StateLocation, &'a State)>,
    pub recency: Recency,
}

impl Default for RecentReads {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Shelf::new(LONGEST_KEPT, MOST_BYTES))))
    }
}

impl RecentReads {
    /// For after an apply, which may have changed any object or found it changed.
    pub fn forget_all(&self) {
        self.0.lock().forget(|_| true);
    }

    /// Frees what is too old. No such read is handed out, whether or not this is called.
    pub fn trim(&self) {
        self.0.lock().trim();
    }

    /// `None` while an apply is running or after one has died, since the cloud then changes and the state's version does not.
    pub(crate) fn reuse(&self, location: &StateLocation, snapshot: &Snapshot, sharing: &Sharing) -> Option<Reuse> {
        let began = Moment::now();
        if sharing.recency == Recency::Fresh {
            self.0.lock().forget(|key| key.scope.location == *location);
        }
        let Stored::Present { version, .. } = &snapshot.stored else { return None };
        if !snapshot.segments.is_empty() {
            return None;
        }
        // A stack that a pull request adds has no state, and makes up another lineage each time.
        let applied = sharing.neighbours.iter().filter(|(_, state)| state.serial > 0);
        let states = applied.copied().chain([(location, &snapshot.state)]);
        let mut stamps = Vec::from_iter(states.map(|(location, state)| (location, &state.lineage, state.serial)));
        stamps.sort();
        let versions = Sha256::digest(crate::pretty_json(&(&version.0, stamps))).into();
        let scope = Arc::new(Scope { reader: sharing.reader.to_owned(), location: location.clone(), versions });
        Some(Reuse { reads: self.clone(), scope, began, reused: Mutex::default() })
    }
}

impl Reuse {
    pub fn reused(&self) -> Option<ReusedReads> {
        *self.reused.lock()
    }

    /// Of the plans that want one object at once, one reads it and the others wait. If that one fails or is dropped, the
    /// next reads it.
    pub async fn read(
        &self,
        role: Option<AssumeRole>,
        read: ReadKey,
        may_keep: impl FnOnce(&Attributes) -> bool,
        ask: impl Future<Output = Result<Answer, Error>>,
    ) -> Result<Answer, Error> {
        let key = Arc::new(Key { scope: Arc::clone(&self.scope), role, read });
        let slot = self.reads.0.lock().slot(&key);
        let mut kept = slot.attributes.lock().await;
        if let Some(attributes) = &*kept {
            self.note(slot.asked);
            return Ok(Answer::Found(Arc::clone(attributes)));
        }
        let answer = ask.await?;
        if let Answer::Found(attributes) = &answer
            && may_keep(attributes)
        {
            *kept = Some(Arc::clone(attributes));
            self.reads.0.lock().weigh(&key, &slot, attributes);
        }
        Ok(answer)
    }

    fn note(&self, asked: Moment) {
        if asked.monotonic >= self.began.monotonic {
            return;
        }
        let this = ReusedReads { count: 0, oldest_at: asked.wall, age: self.began.since(asked) };
        let mut reused = self.reused.lock();
        let so_far = reused.unwrap_or(this);
        *reused = Some(ReusedReads { count: so_far.count + 1, ..if this.age > so_far.age { this } else { so_far } });
    }
}
