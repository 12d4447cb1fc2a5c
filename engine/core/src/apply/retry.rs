//! Which failed requests are worth sending again, and for how long.
//!
//! AWS refuses some requests only for now: a role is seconds old, a name was just freed, or what uses a resource is
//! still being deleted. Its wording varies, so what this apply has just done counts as well. Every wait is bounded.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use carina_lang::{Config, Node, ResourceId};
use carina_schema::ResourceType;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::Delay;
use crate::planner::{as_resource, depends_on};
use crate::provider::ErrorKind;
use crate::state::Purpose;

/// How long other services may take to see a change of access.
const PROPAGATION: Duration = Duration::from_secs(120);
/// A queue's name is kept for a minute, and a bucket's for longer.
const NAME_KEPT: Duration = Duration::from_secs(10 * 60);
const BUSY: Duration = Duration::from_secs(5 * 60);
const SERVICE_TROUBLE: Duration = Duration::from_secs(25);
/// Counted from the end of the last other delete. A NAT gateway lets go of its address within about a minute.
const LETTING_GO: Duration = Duration::from_secs(60);
/// ACM hears late that a distribution or a load balancer has moved to another certificate.
const SLOW_LETTING_GO: Duration = Duration::from_secs(20 * 60);
/// A transit gateway's attachments can take over half an hour.
const LONGEST_LETTING_GO: Duration = Duration::from_secs(40 * 60);

/// What this apply has done that may explain a refusal.
#[derive(Default)]
pub(super) struct Activity(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    access_changed: HashMap<ResourceId, Instant>,
    /// Only first tries count, or two deletes that are both stuck would keep each other waiting.
    deletes_running: usize,
    delete_ended: Option<Instant>,
}

impl Activity {
    /// A policy changes what its role may do, though what uses the role does not depend on the policy.
    pub fn note_write(&self, config: &Config, id: ResourceId) {
        let grants_access = |id: &ResourceId| config.resources[id.0].schema.grants_access;
        if grants_access(&id) {
            let holders =
                config.resources[id.0].depends_on.iter().copied().filter_map(as_resource).filter(grants_access);
            self.recent().access_changed.extend(holders.chain([id]).map(|id| (id, Instant::now())));
        }
    }

    /// A delete counts as running until this is dropped.
    pub fn deleting(&self) -> RunningDelete<'_> {
        self.recent().deletes_running += 1;
        RunningDelete(self)
    }

    pub fn note_deleted(&self) {
        self.recent().delete_ended = Some(Instant::now());
    }

    /// The latest change of access among all that a resource depends on.
    fn access_changed(&self, config: &Config, id: ResourceId) -> Option<Instant> {
        let changed = &self.recent().access_changed;
        let (mut seen, mut pending) = (HashSet::new(), vec![Node::Resource(id)]);
        while let Some(node) = pending.pop().filter(|_| !changed.is_empty()) {
            pending.extend(depends_on(config, node).iter().filter(|next| seen.insert(**next)));
        }
        seen.into_iter().filter_map(as_resource).filter_map(|id| changed.get(&id).copied()).max()
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.0.lock()
    }
}

pub(super) struct RunningDelete<'a>(&'a Activity);

impl Drop for RunningDelete<'_> {
    fn drop(&mut self) {
        self.0.recent().deletes_running -= 1;
    }
}

/// The tries of one request.
pub(super) struct Retries<'a> {
    pub activity: &'a Activity,
    config: &'a Config,
    /// What is created or updated.
    resource: Option<ResourceId>,
    first_met: HashMap<Delay, Instant>,
}

/// How far a failed request got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reached {
    /// It was refused as it arrived, before any service saw it.
    Door,
    Service,
}

impl<'a> Retries<'a> {
    pub fn new(activity: &'a Activity, config: &'a Config, resource: Option<ResourceId>) -> Self {
        Self { activity, config, resource, first_met: HashMap::new() }
    }

    /// What to wait for before the next try. `None` if waiting will not help, or has gone on long enough.
    pub fn delay(&mut self, ty: &ResourceType, purpose: Purpose, kind: ErrorKind, reached: Reached) -> Option<Delay> {
        let now = Instant::now();
        let access_changed = || self.activity.access_changed(self.config, self.resource?);
        let delay = match (kind, purpose) {
            (ErrorKind::Throttled | ErrorKind::Transient, _) => Delay::Service,
            (ErrorKind::Busy, _) => Delay::Busy,
            (ErrorKind::InUse, Purpose::Delete) => Delay::InUse,
            (_, Purpose::Delete) => return None,
            (ErrorKind::NameNotFree, _) => Delay::Name,
            (ErrorKind::AccessNotReady, _) => Delay::Access,
            (ErrorKind::AccessDenied | ErrorKind::Rejected, _) | (ErrorKind::NotFound, Purpose::Create)
                if reached == Reached::Service =>
            {
                return access_changed().filter(|changed| now < *changed + PROPAGATION).map(|_| Delay::Access);
            }
            _ => return None,
        };
        let since = *self.first_met.entry(delay).or_insert(now);
        let deadline = match delay {
            Delay::Service => since + SERVICE_TROUBLE,
            Delay::Busy => since + BUSY,
            Delay::Name => since + NAME_KEPT,
            Delay::Access => since + PROPAGATION,
            Delay::InUse => {
                let recent = self.activity.recent();
                let last_delete = if recent.deletes_running > 0 { Some(now) } else { recent.delete_ended };
                let patience = if ty.is_let_go_slowly() { SLOW_LETTING_GO } else { LETTING_GO };
                (last_delete.map_or(since, |last| last.max(since)) + patience).min(since + LONGEST_LETTING_GO)
            }
        };
        (now < deadline).then_some(delay)
    }
}
