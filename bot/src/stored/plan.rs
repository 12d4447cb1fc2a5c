//! Version 1 of a plan, as the records and the file of `plan --out` hold it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use carina_core::provider::{AccountId, Creation, Identifier};
use carina_core::{Digest, backend, plan};
use carina_lang::{self as lang, ResourceName};
use carina_schema::TypeName;
use serde::{Deserialize, Serialize};

use super::{Storable, stored_as_is, stored_form};

stored_as_is!(AccountId, Creation, Digest, Identifier, ResourceName, TypeName);

stored_form! {
    struct Plan for plan::Plan {
        location: StateLocation,
        state: Option<StateStamp>,
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        kept_drift: Vec<Change>,
        loops: Vec<PendingLoop>,
        waits: Vec<PlannedWait>,
        exports: BTreeMap<String, PlannedExport>,
        warnings: Vec<Warning>,
    } without secret_exports, put_off, unknown_at_delete
}

stored_form! {
    #[serde(tag = "kind")]
    enum StateLocation for backend::StateLocation {
        Local { path: PathBuf },
        S3 { bucket: String, key: String },
    }
}

stored_form! { struct StateStamp for plan::StateStamp { lineage: String, serial: u64, } }

stored_form! {
    struct Change for plan::Change {
        address: Address,
        action: Action,
        target: AccountRegion,
        identifier: Option<Identifier>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        creation: Option<Creation>,
        moved_from: Option<ResourceName>,
        imported: Option<Import>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        taken_back: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        retained: bool,
        #[serde(rename = "template_of")]
        placeholder_for_loop: Option<String>,
        before: Option<BTreeMap<String, Value>>,
        after: Option<BTreeMap<String, Value>>,
        diffs: Vec<AttrDiff>,
        directives: Vec<AttrDiff>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sent_again: Vec<Vec<Step>>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        may_be_respelling: bool,
        location: Option<Location>,
    }
}

stored_form! {
    struct Address for lang::Address {
        #[serde(rename = "type")]
        ty: TypeName,
        name: ResourceName,
    }
}

stored_form! {
    #[serde(tag = "kind")]
    enum Action for plan::Action {
        Create { vanished: bool },
        Update,
        Replace { reason: ReplaceReason, order: ReplaceOrder, follows: Vec<Address> },
        Delete { reason: DeleteReason },
        Forget,
        Read,
        Record,
    }
}

stored_form! { enum ReplaceReason for plan::ReplaceReason { Attributes, Immutable, Dependency, Requested, } }

stored_form! {
    #[serde(tag = "kind")]
    enum ReplaceOrder for plan::ReplaceOrder {
        DeleteFirst,
        CreateFirst { temporary_name: Option<TemporaryName> },
    }
}

stored_form! { struct TemporaryName for plan::TemporaryName { attribute: String, renamed_back: bool, } }
stored_form! { enum DeleteReason for plan::DeleteReason { Orphan, Deposed, Destroy, } }
stored_form! { enum Import for plan::Import { Block, StateBucket, } }
stored_form! { struct AccountRegion for plan::AccountRegion { account: Option<AccountId>, region: String, } }

stored_form! {
    struct AttrDiff for plan::AttrDiff {
        path: Vec<Step>,
        before: Option<Value>,
        after: Option<Value>,
        effect: Effect,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        undoes_drift: bool,
        location: Option<Location>,
    }
}

stored_form! { enum Effect for plan::Effect { InPlace, MayNeedReplacing, ForcesReplacement, } }
stored_form! { struct Location for lang::Location { path: PathBuf, line: u32, column: u32, } }
stored_form! { #[serde(untagged)] enum Step for lang::Step { Index(index: usize), Key(key: String), } }

impl Storable for lang::AttrPath {
    type Stored = Vec<Step>;

    fn to_stored(&self) -> Vec<Step> {
        self.0.to_stored()
    }

    fn from_stored(steps: Vec<Step>) -> Self {
        Self(Storable::from_stored(steps))
    }
}

stored_form! {
    enum Value for plan::PlanValue {
        Bool(value: bool),
        Int(value: i64),
        Float(value: f64),
        String(text: String),
        List(items: Vec<Value>),
        Map(fields: BTreeMap<String, Value>),
        Secret(digest: Digest),
        Unknown(parts: Vec<Part>),
    }
}

impl Storable for lang::Unknown {
    type Stored = Vec<Part>;

    fn to_stored(&self) -> Vec<Part> {
        self.parts().iter().map(Storable::to_stored).collect()
    }

    fn from_stored(parts: Vec<Part>) -> Self {
        Self::from_parts(Storable::from_stored(parts))
    }
}

stored_form! { enum Part for lang::Part { Text(text: String), Hole(reason: Reason), } }

stored_form! {
    #[serde(tag = "reason")]
    enum Reason for lang::Reason {
        GeneratedName,
        AfterApply { reference: String },
        LoopElement { name: String, collection: String },
        UpstreamRef { binding: String, reference: String },
        PostCreateReadIncomplete { reference: String, detail: String },
        Withheld { source: String },
    }
}

stored_form! {
    struct PendingLoop for plan::PendingLoop {
        name: String,
        collection: String,
        unknown: Vec<Part>,
        existing: Vec<Address>,
        location: Location,
    }
}

stored_form! {
    struct PlannedWait for plan::PlannedWait {
        name: String,
        target: Address,
        path: Vec<Step>,
        expected: Value,
        timeout_seconds: u64,
    }
}

stored_form! { struct PlannedExport for plan::PlannedExport { before: Option<Value>, after: Option<Value>, } }

/// It has no suggestion, since only a fresh plan's comment offers one.
#[derive(Serialize, Deserialize)]
pub struct Warning {
    message: String,
    help: Option<String>,
    location: Option<Location>,
}

impl Storable for plan::Warning {
    type Stored = Warning;

    fn to_stored(&self) -> Warning {
        Warning { message: self.message.clone(), help: self.help.clone(), location: self.location.to_stored() }
    }

    fn from_stored(Warning { message, help, location }: Warning) -> Self {
        Self { message, help, suggestion: None, location: Storable::from_stored(location) }
    }
}

stored_form! {
    struct ReplaceRequest for plan::ReplaceRequest {
        address: String,
        identifier: Option<Identifier>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        creation: Option<Creation>,
    }
}

stored_form! {
    #[serde(tag = "kind")]
    enum Uncovered for plan::Uncovered {
        Action { address: Address },
        Attribute { address: Address, path: Vec<Step> },
        Directive { address: Address, path: Vec<Step> },
        Export { name: String },
    }
}
