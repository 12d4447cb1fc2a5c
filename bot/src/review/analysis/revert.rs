//! What would be left of a change after its pull request was reverted.

use carina_core::plan::{Action, Cause, Change, DeleteReason};
use carina_lang::AttrPath;

use crate::checks::{Check, Risk, rises_for_good};
use crate::review::ChangeAnnotations;

/// The worst first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lasting {
    /// What it holds is destroyed.
    Data,
    /// Older data or backups expire.
    History,
    /// AWS does not lower this attribute again.
    Risen(AttrPath),
    /// A value that somebody set in AWS is overwritten, and no commit has it.
    Drift,
    /// It would come back as another object.
    Identity,
    /// Nothing would declare it any more, so the revert would destroy it.
    Imported,
    /// The revert would take the `moved` block away too.
    Moved,
    /// It leaves state, so the revert would make a second one.
    Forgotten,
    /// It is new and has `on_delete = retain`.
    Retained,
    /// It is not this pull request's doing.
    FromBase,
}

pub(in crate::review) fn lasting(change: &Change, note: &ChangeAnnotations) -> Vec<Lasting> {
    let is_leftover = change.action == Action::Delete { reason: DeleteReason::Deposed };
    let loses_identity = change.destroys() && !is_leftover && change.address.ty.remaking().is_none();
    let kinds = [
        (note.loses_data, Lasting::Data),
        (loses_identity && !note.loses_data, Lasting::Identity),
        (change.imported.is_some(), Lasting::Imported),
        (change.moved_from.is_some(), Lasting::Moved),
        (change.retained || change.action == Action::Forget, Lasting::Forgotten),
        (note.cause == Some(Cause::Base), Lasting::FromBase),
    ];
    let kinds = kinds.into_iter().filter_map(|(holds, kind)| holds.then_some(kind));
    kinds.chain(rises_for_good(change).into_iter().map(Lasting::Risen)).collect()
}

/// This holds even if the settings turn the check off.
pub(in crate::review) fn lasting_of(risk: &Risk) -> Option<Lasting> {
    match risk.check {
        Check::ShorterRetention | Check::BackupsOff => Some(Lasting::History),
        Check::UndoesDrift if !risk.path.0.is_empty() => Some(Lasting::Drift),
        _ => None,
    }
}
