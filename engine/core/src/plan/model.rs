//! A plan, as data. It holds no secret in clear, so it can be shown, stored and compared.

use std::collections::BTreeMap;

use carina_lang::{Address, AttrPath, Fields, Location, ResourceName, Suggestion, Unknown, Value};
use serde::Serialize;

use super::value::{Object, PlanValue};
use crate::backend::StateLocation;
use crate::provider::{AccountId, Creation, Identifier};

#[derive(Clone, Debug)]
pub struct Plan {
    pub location: StateLocation,
    /// The state that was planned against, if there was one.
    pub state: Option<StateStamp>,
    /// Declared resources in dependency order, then what is deleted or forgotten.
    pub changes: Vec<Change>,
    /// Resources with values that changed in AWS and that only a replacement could put back. The plan leaves those as
    /// they are, so the action of each is [`Action::Record`].
    pub kept_drift: Vec<Change>,
    pub loops: Vec<PendingLoop>,
    pub waits: Vec<PlannedWait>,
    /// Every export, changed or not, but none that is secret.
    pub exports: BTreeMap<String, PlannedExport>,
    pub secret_exports: Vec<String>,
    /// The deletes among `changes` that wait for other stacks.
    pub put_off: Vec<PutOff>,
    /// Of the replacements that delete first, the values that are still unknown when the old object is deleted.
    pub unknown_at_delete: Vec<(Address, AttrPath)>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateStamp {
    pub lineage: String,
    pub serial: u64,
}

#[derive(Clone, Debug)]
pub struct Change {
    /// As state will know it.
    pub address: Address,
    pub action: Action,
    pub target: AccountRegion,
    /// The existing object that this acts on.
    pub identifier: Option<Identifier>,
    pub creation: Option<Creation>,
    /// The name that its row had until now.
    pub moved_from: Option<ResourceName>,
    pub imported: Option<Import>,
    /// The object was deposed, and serves the resource again. The one that had replaced it has a delete of its own.
    pub taken_back: bool,
    /// The object that is forgotten or replaced stays in the cloud, since it has `on_delete = retain`.
    pub retained: bool,
    /// The loop of unknown size for whose instances this stands. It is left out of the counts.
    pub placeholder_for_loop: Option<String>,
    /// Everything that the cloud holds now.
    pub before: Option<Object>,
    /// What the configuration says.
    pub after: Option<Object>,
    /// What differs, for an update or a replacement. A list differs as a whole.
    pub diffs: Vec<AttrDiff>,
    /// Directives that state will record differently.
    pub directives: Vec<AttrDiff>,
    /// The write-only values that an update sends although they have not changed.
    pub sent_again: Vec<AttrPath>,
    /// State does not say what was last written, so what forces this replacement may be AWS's spelling and no edit.
    pub may_be_respelling: bool,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Create {
        /// State has it, and the cloud no longer does.
        vanished: bool,
    },
    Update,
    Replace {
        reason: ReplaceReason,
        order: ReplaceOrder,
        /// The replaced resources whose new values lead to this.
        follows: Vec<Address>,
    },
    Delete {
        reason: DeleteReason,
    },
    /// Dropped from state and left in the cloud.
    Forget,
    /// A data source that can only be read during the apply.
    Read,
    /// Only state changes: a move, an import, a directive, or an object that is taken back.
    Record,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplaceReason {
    /// See the diffs with [`Effect::ForcesReplacement`].
    Attributes,
    /// The type cannot be updated at all.
    Immutable,
    /// It uses a resource that has to be deleted before its successor is made.
    Dependency,
    /// `--replace`.
    Requested,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ReplaceOrder {
    DeleteFirst,
    CreateFirst { temporary_name: Option<TemporaryName> },
}

/// The old object still holds the name, so the new one gets a random ending.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TemporaryName {
    pub attribute: String,
    pub renamed_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DeleteReason {
    /// Nothing declares it any more.
    Orphan,
    /// An earlier replacement left it behind, or the object that it replaced is taken back.
    Deposed,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Import {
    Block,
    /// The configuration declares the bucket that was made to hold its own state.
    StateBucket,
}

#[derive(Clone, Debug, Serialize)]
pub struct AttrDiff {
    pub path: AttrPath,
    pub before: Option<PlanValue>,
    pub after: Option<PlanValue>,
    pub effect: Effect,
    /// `before` is not what the last apply left there: it was changed in the cloud.
    #[serde(skip)]
    pub undoes_drift: bool,
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    InPlace,
    /// AWS updates it in some cases and refuses in others.
    MayNeedReplacing,
    ForcesReplacement,
}

/// Where a resource lives. The account is unknown to a plan that asks the cloud nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct AccountRegion {
    pub account: Option<AccountId>,
    pub region: String,
}

/// An object that is not deleted yet, since another stack still uses it or something that rests on it.
#[derive(Clone, Debug)]
pub struct PutOff {
    pub address: Address,
    pub identifier: Identifier,
    /// Empty if it only has to outlive another of these.
    pub uses: Vec<Use>,
    /// What cannot be made while it exists. Then no order of the stacks can work.
    pub blocks: Option<Address>,
}

/// A resource of another stack that names an object of this one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub state: StateLocation,
    pub address: Address,
    pub attribute: String,
    pub tie: Tie,
}

/// What deleting an object would mean to a resource that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    /// Perhaps nothing, as with an ID in a tag or a document.
    Mentions,
    /// AWS would let it happen, and the resource would stop working, as a function does without its role.
    Needs,
    /// AWS would refuse, as with an instance's subnet, or take the resource along, as a role does its policies.
    Holds,
}

/// A loop whose size is not known yet.
#[derive(Clone, Debug)]
pub struct PendingLoop {
    pub name: String,
    /// As written.
    pub collection: String,
    pub unknown: Unknown,
    /// Its instances in state, which are left alone until it is known.
    pub existing: Vec<Address>,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub struct PlannedWait {
    pub name: String,
    pub target: Address,
    pub path: AttrPath,
    pub expected: PlanValue,
    pub timeout_seconds: u64,
}

#[derive(Clone, Debug)]
pub struct PlannedExport {
    pub before: Option<PlanValue>,
    pub after: Option<PlanValue>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub message: String,
    pub help: Option<String>,
    /// The block that `help` advises.
    #[serde(skip)]
    pub suggestion: Option<Suggestion>,
    pub location: Option<Location>,
}

/// A resource that is moved or imported, and also changed, counts under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    pub delete: usize,
    pub import: usize,
    #[serde(rename = "move")]
    pub moved: usize,
    pub forget: usize,
}

impl Plan {
    pub fn empty(location: StateLocation) -> Self {
        let (changes, kept_drift, loops, waits, exports, secret_exports, put_off, warnings) = Default::default();
        let (state, unknown_at_delete) = Default::default();
        Self {
            location,
            state,
            changes,
            kept_drift,
            loops,
            waits,
            exports,
            secret_exports,
            put_off,
            unknown_at_delete,
            warnings,
        }
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for change in self.changes.iter().filter(|change| change.placeholder_for_loop.is_none()) {
            match change.action {
                Action::Create { .. } => summary.create += 1,
                Action::Update => summary.update += 1,
                Action::Replace { .. } => summary.replace += 1,
                Action::Delete { .. } => summary.delete += 1,
                Action::Forget => summary.forget += 1,
                Action::Read | Action::Record => {}
            }
            summary.import += usize::from(change.imported.is_some());
            summary.moved += usize::from(change.moved_from.is_some());
        }
        summary
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty() || !self.loops.is_empty() || self.changed_exports().next().is_some()
    }

    pub fn changed_exports(&self) -> impl Iterator<Item = (&String, &PlannedExport)> {
        self.exports.iter().filter(|(_, export)| export.before != export.after)
    }

    /// What a downstream stack will read once this plan is applied.
    pub fn planned_exports(&self) -> Fields {
        let value = |export: &PlannedExport| export.after.as_ref().and_then(PlanValue::to_value);
        self.exports
            .iter()
            .filter_map(|(name, export)| Some((name.clone(), value(export)?)))
            .collect::<BTreeMap<_, Value>>()
    }
}

impl Change {
    /// Whether it deletes an object, with or without a successor.
    pub fn destroys(&self) -> bool {
        !self.retained && matches!(self.action, Action::Delete { .. } | Action::Replace { .. })
    }

    /// The attribute with the name that the files chose, if the successor gets a random ending there and keeps it.
    pub fn renamed_for_good(&self) -> Option<&str> {
        let Action::Replace { order: ReplaceOrder::CreateFirst { temporary_name: Some(name) }, .. } = &self.action
        else {
            return None;
        };
        (!name.renamed_back).then_some(&name.attribute)
    }

    pub fn is_to_same_object(&self, other: &Self) -> bool {
        self.identifier == other.identifier && self.creation == other.creation
    }

    /// Each Unknown in `after`, with its place.
    pub fn unknowns(&self) -> Vec<(AttrPath, &Unknown)> {
        self.after.as_ref().map(super::value::unknowns).unwrap_or_default()
    }
}

impl From<&carina_lang::Diagnostic> for Warning {
    fn from(diagnostic: &carina_lang::Diagnostic) -> Self {
        Self {
            message: diagnostic.message.clone(),
            help: diagnostic.help.clone(),
            suggestion: diagnostic.suggestion.as_deref().cloned(),
            location: diagnostic.span.as_ref().map(carina_lang::Span::location),
        }
    }
}

impl std::fmt::Display for AccountRegion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.account {
            Some(account) => write!(f, "{} in account {account}", self.region),
            None => f.write_str(&self.region),
        }
    }
}
