//! Makes a resource's row from the read after a write, and checks that read against what was sent.
//!
//! AWS stores `Main` as `main`, and it also accepts some updates that it then ignores. The first must be remembered, so
//! that the next plan is empty. The second must not, so that the change stays pending.

use std::sync::Arc;

use carina_lang::Fields;
use carina_schema::{Attributes, ResourceType, object};

use super::pending_update::after_doubtful_update;
use super::record::expose;
use crate::diff::{
    Comparison, KeyPath, Lesson, Sibling, Update, compare, data_at, describe, hash_last_write, material_differences,
    omitted, overlap, restore, set_data,
};
use crate::digest::holds_digest;
use crate::plan::AttrDiff;
use crate::planner::Existing;
use crate::secrets::{Agreement, SecretHasher, mark_secrets};
use crate::state::{LastWrite, ResourceState};

/// What an update started from.
pub(super) struct Baseline {
    /// What the resource held.
    pub before: Attributes,
    /// The same, as the plan showed it.
    pub shown: Attributes,
    pub changed: Vec<KeyPath>,
    /// The written paths that reads left out.
    pub gaps: Vec<KeyPath>,
    pub siblings: Vec<Sibling>,
}

pub(super) struct ReadBack<'a> {
    pub ty: &'a ResourceType,
    pub hasher: SecretHasher<'a>,
    pub desired: &'a Fields,
    /// The row as the write meant it to be, with what was sent.
    pub intended: ResourceState,
    /// The row as it stands, which after a replacement's create is that of the old object.
    pub previous: Option<Arc<ResourceState>>,
    /// `None` for a create.
    pub baseline: Option<&'a Baseline>,
    /// Those under `ignore_changes`.
    pub left_to_others: &'a [KeyPath],
}

/// How the write ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ended {
    Succeeded,
    /// A create that left an object behind.
    Failed,
}

pub(super) struct Checked {
    pub existing: Existing,
    /// Sent, and without effect. After a failed create, what the object lacks.
    pub ignored: Vec<KeyPath>,
    /// Not part of the update, and yet no longer as written.
    pub disturbed: Vec<KeyPath>,
    /// From what was sent to what AWS made of it.
    pub stored_otherwise: Vec<AttrDiff>,
}

impl ReadBack<'_> {
    pub fn check(&self, observed: Attributes, ended: Ended) -> Checked {
        let Self { ty, hasher, desired, .. } = *self;
        let sent = expose(desired);
        let siblings = self.baseline.map_or(&[][..], |baseline| &baseline.siblings);
        let mut row = ResourceState { attributes: sent.clone(), ..self.intended.clone() };
        let previous = self.previous.as_deref().filter(|_| self.baseline.is_some());
        let gaps = omitted(ty, &sent, &observed);
        let gaps_where = |is_normal: &dyn Fn(&KeyPath) -> bool| {
            let normal = gaps.iter().filter(|(path, matters)| !matters || is_normal(path));
            normal.map(|(path, _)| path.clone()).collect::<Vec<_>>()
        };
        let was_gap = |path: &KeyPath| self.baseline.is_some_and(|baseline| baseline.gaps.contains(path));

        // First by what was known before this write, to see what can be learnt from it.
        let known = ResourceState {
            unreported: gaps_where(&|path| was_gap(path) || self.baseline.is_none() && ended == Ended::Succeeded),
            explicit: previous.map_or(&row.explicit, |previous| &previous.explicit).union(&row.explicit),
            last_write: match (previous, ended) {
                (Some(previous), _) => previous.last_write.clone(),
                (None, Ended::Succeeded) => LastWrite::default(),
                (None, Ended::Failed) => LastWrite { written: sent.clone(), unread: true, ..LastWrite::default() },
            },
            ..row.clone()
        };
        let after = restore(ty, &observed, &known);
        let found = compare(ty, desired, &after, &known, siblings, hasher);
        let lesson = Lesson { ty, sent: &sent, read: &after, siblings };
        let (ignored, disturbed) = match (self.baseline, ended) {
            (Some(baseline), _) => {
                let as_before = ResourceState {
                    attributes: baseline.before.clone(),
                    unreported: baseline.gaps.clone(),
                    ..known.clone()
                };
                let after = &restore(ty, &observed, &as_before);
                let (before, shown, last_write) = (&baseline.before, &baseline.shown, &known.last_write);
                let update = Update { ty, sent: &sent, before, shown, after, read: lesson.read, last_write, hasher };
                let is_part = |path: &&KeyPath| baseline.changed.iter().any(|changed| overlap(changed, path));
                let (sent, rest): (Vec<_>, Vec<_>) = found.changed.iter().partition(is_part);
                let ignored = sent.into_iter().filter(|path| update.was_ignored(path));
                (ignored.cloned().collect(), rest.into_iter().cloned().collect())
            }
            (None, Ended::Succeeded) => (Vec::new(), Vec::new()),
            (None, Ended::Failed) => (found.changed.clone(), Vec::new()),
        };

        let pending = [ignored.as_slice(), &disturbed].concat();
        let is_pending = |path: &KeyPath| pending.iter().any(|pending| overlap(pending, path));
        row.unreported = gaps_where(&|path| was_gap(path) || ended == Ended::Succeeded && !is_pending(path));
        pending.iter().for_each(|path| row.explicit.copy_from(&known.explicit, path));
        let read = restore(ty, &observed, &row);
        let mut unlearnt = [pending.as_slice(), &found.drifted].concat();
        unlearnt.extend(self.left_to_others.iter().filter(|_| self.baseline.is_some()).cloned());
        row.last_write = Lesson { read: &read, ..lesson }.learn(&known.last_write, &unlearnt);

        // A position that once held a secret stays hashed after the configuration stops setting it.
        let mut guide = self.previous.as_ref().map(|previous| previous.attributes.clone()).unwrap_or_default();
        // No read has these, so they hold only what the files say.
        guide.retain(|name, _| {
            name != object::OBJECT_DIGEST && !(object::is_object(&ty.name) && name == object::CONTENT)
        });
        guide.extend(self.intended.attributes.clone().into_iter().filter(|(_, data)| holds_digest(data)));
        let learnt: Vec<KeyPath> = found.changed.iter().filter(|path| !is_pending(path)).cloned().collect();
        let (mut changed, mut stored) = (material_differences(&sent, &read, &learnt), read.clone());
        // From here on it passes for a value that no read shows, though AWS may have dropped it.
        for (path, _) in
            gaps.iter().filter(|(path, matters)| *matters && !was_gap(path) && row.unreported.contains(path))
        {
            changed.extend(data_at(&sent, path).map(|_| path.clone()));
            set_data(&mut stored, path, None);
        }
        let stored_otherwise = self.differences(Comparison { changed, ..Comparison::default() }, &stored, &guide, &row);

        let now = compare(ty, desired, &read, &row, siblings, hasher);
        let agreement = if now.changed.is_empty() { Agreement::InSync } else { Agreement::Unsure };
        let mut current = now.merged;
        for path in &now.changed {
            set_data(&mut current, path, data_at(&read, path).cloned());
        }
        row.attributes = hasher.hash_all(&mark_secrets(&current, desired, &guide, agreement));
        row.last_write = hash_last_write(&row.last_write, desired, &guide, hasher);
        let existing = Existing::new(Arc::new(row), Some(Arc::new(observed)), current);
        Checked { existing, ignored, disturbed, stored_otherwise }
    }

    fn differences(
        &self,
        comparison: Comparison,
        read: &Attributes,
        guide: &Attributes,
        row: &ResourceState,
    ) -> Vec<AttrDiff> {
        if comparison.changed.is_empty() {
            return Vec::new();
        }
        let held = mark_secrets(read, self.desired, guide, Agreement::Unsure);
        let diffs = describe(self.ty, &comparison, self.desired, &held, row, self.hasher);
        diffs.into_iter().map(|diff| AttrDiff { before: diff.after, after: diff.before, ..diff }).collect()
    }

    /// What a row remembers of a write that no read has followed. AWS may have ignored an update, so that counts only
    /// as tried.
    pub fn unread_write(&self) -> LastWrite {
        match self.previous.as_deref().filter(|_| self.baseline.is_some()) {
            Some(previous) => after_doubtful_update(self.ty, previous, &self.intended).last_write,
            None => LastWrite { written: self.intended.attributes.clone(), unread: true, ..LastWrite::default() },
        }
    }
}
