//! Carina's lock, so that its command line and ours exclude each other.
//!
//! The lock is an object beside the state that is written only if it is absent. It expires unless it is renewed, so a
//! process that dies holds up the next for a minute and a half at most.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::backend::{BackendError, Condition, StateLocation, StateStore, Version, get_with_retry, put_confirmed};
use crate::error::Error;
use crate::lock_info::LockInfo;
use crate::moment::Moment;

/// Short, so that the lock of a dead process frees itself soon.
const LIFE: Duration = Duration::from_secs(90);
const RENEW_EVERY: Duration = Duration::from_secs(15);
/// No work starts this close to the expiry, because clocks differ.
const MARGIN: Duration = Duration::from_secs(20);
/// How long work waits for the renewal of a lease that has lapsed.
const LAST_RENEWAL: Duration = Duration::from_secs(5);
const TAKEOVER_LIFE: Duration = Duration::from_secs(30);
const MAX_RACES: usize = 20;

/// What to ask for, and how long to wait for it.
pub(crate) struct LockRequest<'a> {
    pub operation: &'static str,
    pub who: &'a str,
    pub wait: Duration,
    pub interrupt: &'a CancellationToken,
    /// Called once for each holder that is waited for.
    pub on_wait: &'a (dyn Fn(&LockInfo) + Sync),
}

/// A held lock. It renews itself until it is released or dropped.
pub(crate) struct Lock {
    store: StateStore,
    id: String,
    lease: Lease,
    renewal: tokio::task::JoinHandle<()>,
}

/// Says whether the lock is still ours.
///
/// A lease lapses when its time is up, as it seems to be after a suspension or a step of the clock. Work then pauses for
/// one renewal. If the lock still has our ID, nobody has held it meanwhile, and the work goes on.
#[derive(Clone)]
pub(crate) struct Lease {
    /// `None` for a run with no lock.
    stored: Option<Arc<StoredLock>>,
}

struct StoredLock {
    store: StateStore,
    id: String,
    /// When the last renewal that succeeded began. `None` once the lock is lost.
    renewed: watch::Sender<Option<Moment>>,
    has_lapsed: Notify,
    /// When the last look at it began.
    looked_at: tokio::sync::Mutex<Instant>,
}

fn is_running(renewed: Moment) -> bool {
    renewed.elapsed() + MARGIN < LIFE
}

impl Lease {
    pub fn unlimited() -> Self {
        Self { stored: None }
    }

    fn of(store: &StateStore, held: &LockInfo, asked: Moment) -> Self {
        let stored = StoredLock {
            store: store.clone(),
            id: held.id.clone(),
            renewed: watch::Sender::new(Some(asked)),
            has_lapsed: Notify::new(),
            looked_at: Instant::now().into(),
        };
        Self { stored: Some(Arc::new(stored)) }
    }

    /// It has neither lapsed nor been lost.
    pub fn is_held(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| stored.renewed.borrow().is_some_and(is_running))
    }

    /// Waits for the renewal if it has lapsed. Once this is false, it stays so.
    pub async fn is_kept(&self) -> bool {
        let Some(stored) = self.stored.as_deref().filter(|_| !self.is_held()) else { return true };
        stored.has_lapsed.notify_one();
        let mut renewals = stored.renewed.subscribe();
        let settled = async { renewals.wait_for(|renewed| renewed.is_none_or(is_running)).await.map(drop) };
        let _ = tokio::time::timeout(LAST_RENEWAL, settled).await;
        let is_kept = self.is_held();
        if !is_kept {
            self.lose();
        }
        is_kept
    }

    /// Reads the lock, unless that was done within `max_age`, since it may have been forced open before its time. Callers
    /// that arrive during a read share the next one. If it cannot be read, its expiry alone decides.
    pub async fn verify(&self, max_age: Duration) {
        let Some(StoredLock { store, id, looked_at, .. }) = self.stored.as_deref() else { return };
        let asked = Instant::now();
        let mut looked_at = looked_at.lock().await;
        if *looked_at + max_age > asked || !self.is_held() {
            return;
        }
        *looked_at = Instant::now();
        if read(store, &store.lock_key).await.is_ok_and(|found| found.is_none_or(|(holder, _)| holder.id != *id)) {
            self.lose();
        }
    }

    /// Runs `work` only while the lock is ours. It is checked each time the work goes on, and so before each of its calls.
    pub async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let checked = |context: &mut Context| {
                if self.is_held() { work.as_mut().poll(context).map(Some) } else { Poll::Ready(None) }
            };
            let done = std::future::poll_fn(checked).await;
            if done.is_some() || !self.is_kept().await {
                return done;
            }
        }
    }

    /// A lock that was found to be another's does not come back with the late answer to a renewal.
    fn extend(&self, from: Moment) {
        if let Some(stored) = &self.stored {
            stored.renewed.send_modify(|renewed| *renewed = renewed.and(Some(from)));
        }
    }

    fn lose(&self) {
        if let Some(stored) = &self.stored {
            stored.renewed.send_replace(None);
        }
    }

    /// Gives `false` if there is nothing left to renew.
    async fn until_renewal_is_due(&self) -> bool {
        let Some(stored) = &self.stored else { return false };
        let _ = tokio::time::timeout(RENEW_EVERY, stored.has_lapsed.notified()).await;
        stored.renewed.borrow().is_some()
    }
}

/// The holder that is being waited for, and since when its lock has said the same.
#[derive(Default)]
struct Watch(Option<(LockInfo, Instant)>);

impl Watch {
    /// A lock that was written before the clock was set back seems to live that much longer. So one that has not been
    /// renewed for all the life that it gave itself is dead, whatever the clock says.
    fn is_live(&mut self, holder: &LockInfo) -> bool {
        self.0.take_if(|(seen, _)| seen != holder);
        let (_, since) = self.0.get_or_insert_with(|| (holder.clone(), Instant::now()));
        let life = holder.expires.duration_since(holder.created).unsigned_abs().max(LIFE);
        holder.is_live() && since.elapsed() <= life
    }
}

impl Lock {
    pub async fn acquire(store: &StateStore, request: &LockRequest<'_>) -> Result<Self, Error> {
        let now = Timestamp::now();
        let id = uuid::Uuid::new_v4().to_string();
        let wanted =
            LockInfo { id, operation: request.operation.into(), who: request.who.into(), created: now, expires: now };
        let started = Instant::now();
        let (mut announced, mut watch) = (None, Watch::default());
        let (held, asked) = loop {
            let asked = Moment::now();
            let holder = match try_once(store, &wanted, &mut watch).await? {
                Ok(held) => break (held, asked),
                Err(holder) => holder,
            };
            let Some(left) = request.wait.checked_sub(started.elapsed()).filter(|left| !left.is_zero()) else {
                return Err(Error::Locked { location: store.location.clone(), holder: Box::new(holder) });
            };
            if announced.replace(holder.id.clone()).as_ref() != Some(&holder.id) {
                (request.on_wait)(&holder);
            }
            let pause = Duration::from_millis(fastrand::u64(300..1500)).min(left);
            request.interrupt.run_until_cancelled(sleep(pause)).await.ok_or(Error::Interrupted)?;
        };
        let lease = Lease::of(store, &held, asked);
        let renewal = tokio::spawn(keep_renewing(store.clone(), held.clone(), lease.clone()));
        let lock = Self { store: store.clone(), id: held.id.clone(), lease, renewal };
        match probe_conditions(store, &held).await {
            Ok(()) => Ok(lock),
            Err(error) => {
                // The refusal matters more than a lock that frees itself.
                let _ = lock.release().await;
                Err(error)
            }
        }
    }

    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    /// A lock that someone else has taken over is left alone.
    pub async fn release(self) -> Result<(), Error> {
        self.renewal.abort();
        remove(&self.store, &self.id).await.map(drop)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

/// The lock, unless there is none or it has expired.
pub async fn live_lock(store: &StateStore) -> Result<Option<LockInfo>, Error> {
    match read(store, &store.lock_key).await {
        Err(Error::Backend { source: BackendError::NoBucket(_), .. }) => Ok(None),
        found => Ok(found?.map(|(holder, _)| holder).filter(LockInfo::is_live)),
    }
}

/// Removes the lock `id`, whoever holds it.
pub async fn force_unlock(store: &StateStore, id: &str) -> Result<(), Error> {
    let problem = match remove(store, id).await? {
        Removal::Done => return Ok(()),
        Removal::NoLock => "it is not locked".to_owned(),
        Removal::Other(holder) => format!("the lock is {}, held by {holder}, so it was left alone", holder.id),
    };
    Err(store.problem(problem))
}

enum Removal {
    Done,
    NoLock,
    Other(LockInfo),
}

async fn remove(store: &StateStore, id: &str) -> Result<Removal, Error> {
    let mut failure = None;
    for _ in 0..5 {
        let version = match read(store, &store.lock_key).await? {
            Some((holder, version)) if holder.id == id => version,
            _ if failure.is_some() => return Ok(Removal::Done),
            Some((holder, _)) => return Ok(Removal::Other(holder)),
            None => return Ok(Removal::NoLock),
        };
        match store.backend.delete(&store.lock_key, Some(&version)).await {
            Ok(()) => return Ok(Removal::Done),
            Err(error @ (BackendError::ConditionFailed | BackendError::Transient(_))) => failure = Some(error),
            Err(error) => return Err(store.failed("unlock", error)),
        }
    }
    Err(store.failed("unlock", failure.unwrap_or(BackendError::ConditionFailed)))
}

/// Gives the lock as written, or its live holder.
async fn try_once(
    store: &StateStore,
    wanted: &LockInfo,
    watch: &mut Watch,
) -> Result<Result<LockInfo, LockInfo>, Error> {
    for _ in 0..MAX_RACES {
        // Reading first keeps a store that ignores conditions from overwriting a live lock.
        let condition = match read(store, &store.lock_key).await? {
            Some((holder, _)) if watch.is_live(&holder) => return Ok(Err(holder)),
            Some((_, version)) => Condition::Matches(version),
            None => Condition::Absent,
        };
        let guard = match guard_takeover(store, wanted, &condition).await? {
            Ok(guard) => guard,
            Err(holder) => return Ok(Err(holder)),
        };
        let ours = wanted.lasting(LIFE);
        let written = write(store, &store.lock_key, &ours, &condition).await;
        if let Some(key) = guard {
            store.backend.delete(&key, None).await.map_err(|error| store.failed("lock", error))?;
        }
        if written? {
            return Ok(Ok(ours));
        }
    }
    Err(store.problem("its lock keeps changing hands. Try again"))
}

/// On disk, Carina announces the takeover of an expired lock in a second file, and others stand back.
/// Gives the key of our own announcement, or who is taking over.
async fn guard_takeover(
    store: &StateStore,
    wanted: &LockInfo,
    condition: &Condition,
) -> Result<Result<Option<String>, LockInfo>, Error> {
    if !matches!(store.location, StateLocation::Local { .. }) {
        return Ok(Ok(None));
    }
    let key = format!("{}.recover", store.lock_key);
    for _ in 0..MAX_RACES {
        let guard_condition = match read(store, &key).await? {
            Some((other, _)) if other.is_live() => return Ok(Err(other)),
            _ if *condition == Condition::Absent => return Ok(Ok(None)),
            Some((_, version)) => Condition::Matches(version),
            None => Condition::Absent,
        };
        if write(store, &key, &wanted.lasting(TAKEOVER_LIFE), &guard_condition).await? {
            return Ok(Ok(Some(key)));
        }
    }
    Err(store.problem("its lock keeps changing hands. Try again"))
}

async fn keep_renewing(store: StateStore, held: LockInfo, lease: Lease) {
    while lease.until_renewal_is_due().await {
        let (asked, renewed) = (Moment::now(), held.lasting(LIFE));
        let outcome = match read(&store, &store.lock_key).await {
            Ok(Some((holder, version))) if holder.id == held.id => {
                write(&store, &store.lock_key, &renewed, &Condition::Matches(version)).await
            }
            Ok(_) => return lease.lose(),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(true) => lease.extend(asked),
            // The next round finds out who holds it. Meanwhile the lease runs out by itself.
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "the lock could not be renewed"),
        }
    }
}

/// Some stores that speak S3's protocol accept conditions and ignore them. No lock is safe there.
async fn probe_conditions(store: &StateStore, held: &LockInfo) -> Result<(), Error> {
    if matches!(store.location, StateLocation::Local { .. }) {
        return Ok(());
    }
    let (backend, key, body) = (&store.backend, &store.lock_key, crate::pretty_json(held));
    let stale = Version("\"00000000000000000000000000000000\"".to_owned());
    let ignored = if backend.put(key, body.clone(), Condition::Absent).await.is_ok() {
        "If-None-Match on a write"
    } else if backend.put(key, body, Condition::Matches(stale.clone())).await.is_ok() {
        "If-Match on a write"
    } else if backend.delete(key, Some(&stale)).await.is_ok() {
        "If-Match on a delete"
    } else {
        return Ok(());
    };
    Err(store.problem(format!(
        "this store ignores {ignored}, so two runs could overwrite each other. Keep the state in Amazon S3, or in \
         a store with the same conditional requests"
    )))
}

async fn read(store: &StateStore, key: &str) -> Result<Option<(LockInfo, Version)>, Error> {
    let mut unreadable = None;
    // Carina makes a local lock file first and fills it afterwards, so a second look may succeed.
    for _ in 0..2 {
        let object =
            get_with_retry(&*store.backend, key).await.map_err(|error| store.failed("read the lock of", error))?;
        let Some(object) = object else { return Ok(None) };
        match serde_json::from_slice(&object.body) {
            Ok(holder) => return Ok(Some((holder, object.version))),
            Err(error) => unreadable = Some(error),
        }
        sleep(Duration::from_millis(150)).await;
    }
    let cause = unreadable.map(|error| error.to_string()).unwrap_or_default();
    Err(store.problem(format!("{key} is not a lock ({cause}). If nothing is running, delete it")))
}

/// `false` if someone else was first.
async fn write(store: &StateStore, key: &str, lock: &LockInfo, condition: &Condition) -> Result<bool, Error> {
    match put_confirmed(&*store.backend, key, &crate::pretty_json(lock), condition).await {
        Ok(_) => Ok(true),
        Err(BackendError::ConditionFailed) => Ok(false),
        Err(error) => Err(store.failed("lock", error)),
    }
}
