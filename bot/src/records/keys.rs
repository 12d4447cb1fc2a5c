//! Where each record lies in its bucket.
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
//! PREFIX/branches/OWNER/REPO/removals.json       Removals
//! PREFIX/plans/OWNER/REPO/PULL.json              FullPlan
//! PREFIX/resources/STACK.json                    Inventory
//! PREFIX/drift/STACK.json                        DriftNote
//! PREFIX/progress/STACK.json                     ProgressNote
//! ```

use carina_core::backend::StateLocation;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Delivery, Filing, HistoryEntry, StackNote, Trigger};
use crate::forge::{PullNumber, RepoName};

const HISTORY_TIME: &str = "%Y%m%dT%H%M%S%.6fZ";

pub struct Keys<'a> {
    pub prefix: &'a str,
    pub filing: &'a Filing,
}

impl Keys<'_> {
    /// GitHub's names ignore case, and its events do not always agree on one.
    pub fn folder(&self, kind: &str, repo: &RepoName) -> String {
        format!("{}/{kind}/{}/", self.prefix, self.filing.folder_of(repo).as_str().to_ascii_lowercase())
    }

    pub fn plans(&self, repo: &RepoName, pull: PullNumber, location: &StateLocation) -> String {
        format!("{}{pull}/{}.json", self.folder("reviews", repo), stack_id(location))
    }

    pub fn pending(&self, repo: &RepoName, trigger: &Trigger, location: &StateLocation) -> String {
        format!("{}{trigger}/{}.json", self.folder("runs", repo), stack_id(location))
    }

    pub fn delivery(&self, repo: &RepoName, delivery: &Delivery) -> String {
        format!("{}{}.json", self.folder("outbox", repo), delivery.id())
    }

    pub fn cursor(&self, repo: &RepoName) -> String {
        format!("{}cursor.json", self.folder("branches", repo))
    }

    pub fn stack_list(&self, repo: &RepoName) -> String {
        format!("{}stacks.json", self.folder("branches", repo))
    }

    pub fn removals(&self, repo: &RepoName) -> String {
        format!("{}removals.json", self.folder("branches", repo))
    }

    /// No record has it. It is under the prefix, since a role may be allowed nothing else.
    pub fn absent(&self) -> String {
        format!("{}/absent", self.prefix)
    }

    pub fn full_plan(&self, repo: &RepoName, pull: PullNumber) -> String {
        format!("{}{pull}.json", self.folder("plans", repo))
    }

    pub fn note<T: StackNote>(&self, location: &StateLocation) -> String {
        format!("{}/{}/{}.json", self.prefix, T::FOLDER, stack_id(location))
    }

    pub fn stack(&self, location: &StateLocation, name: &str) -> String {
        format!("{}/stacks/{}/{name}", self.prefix, stack_id(location))
    }

    /// A new key at each call, which sorts by the time of the apply.
    pub fn new_history_entry(&self, entry: &HistoryEntry) -> String {
        let name = format!("history/{}-{}.json", entry.at.strftime(HISTORY_TIME), Uuid::new_v4().simple());
        self.stack(&entry.plan.location, &name)
    }
}

/// Stands for a state's location in keys.
pub fn stack_id(location: &StateLocation) -> String {
    hex::encode(&Sha256::digest(location.to_string())[..16])
}

pub fn stack_id_in(key: &str) -> Option<&str> {
    key.rsplit('/').next()?.strip_suffix(".json")
}

/// When the apply was whose history entry has that key.
pub fn time_in(key: &str) -> Option<Timestamp> {
    let (time, _) = key.rsplit('/').next()?.split_once('-')?;
    let time = jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S%.fZ", time).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
