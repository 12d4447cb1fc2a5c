//! One resource in state, in the shape of Carina's version 10.

use std::collections::BTreeMap;

use carina_lang::ResourceName;
use carina_schema::{Attributes, deserialize_attributes};
use serde::{Deserialize, Serialize};

use super::{Explicit, LastWrite};
use crate::provider::{AccountId, Creation, Identifier};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceState {
    /// `None` when only deposed instances are left.
    #[serde(default)]
    pub identifier: Option<Identifier>,
    #[serde(deserialize_with = "deserialize_attributes")]
    pub attributes: Attributes,
    #[serde(default)]
    pub binding: Option<ResourceName>,
    #[serde(default)]
    pub dependency_bindings: Vec<ResourceName>,
    #[serde(default, alias = "lifecycle")]
    pub directives: StoredDirectives,
    #[serde(default)]
    pub explicit: Explicit,
    #[serde(default)]
    pub prefixes: BTreeMap<String, String>,
    #[serde(default)]
    pub name_overrides: BTreeMap<String, NameOverride>,
    #[serde(default)]
    pub protected: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub write_only_attributes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial_read: Option<PartialRead>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deposed: Vec<Deposed>,

    // The rest are ours. Carina drops them when it saves, so each is only a hint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The name that the configuration last gave it, where that is not its identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared_as: Option<ResourceName>,
    /// Paths that were sent and that reads leave out although the schema does not say so. `*` is any element.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreported: Vec<Vec<String>>,
    #[serde(default, skip_serializing_if = "LastWrite::is_empty")]
    pub last_write: LastWrite,
    /// Its create succeeded, and no read has found it since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_read: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creation: Option<Creation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredDirectives {
    pub force_delete: bool,
    pub create_before_destroy: bool,
    pub prevent_destroy: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_instance: Option<String>,
    /// It holds for the row's deposed objects too. Carina drops it, so it is also kept in a list beside the state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
}

/// A temporary name that a replacement was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NameOverride {
    Recorded {
        temp_value: String,
        original_value: Option<String>,
    },
    /// The oldest form, which always applies.
    Bare(String),
}

impl NameOverride {
    pub fn temporary(&self) -> &str {
        match self {
            Self::Recorded { temp_value: name, .. } | Self::Bare(name) => name,
        }
    }

    pub fn original(&self) -> Option<&str> {
        match self {
            Self::Recorded { original_value, .. } => original_value.as_deref(),
            Self::Bare(_) => None,
        }
    }
}

/// The resource exists, and the read after its create or update failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartialRead {
    pub detail: String,
    pub missing_attributes: Vec<String>,
}

/// An instance that was replaced and is not deleted yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deposed {
    pub key: String,
    pub identifier: Identifier,
    #[serde(deserialize_with = "deserialize_attributes")]
    pub attributes: Attributes,
    #[serde(default)]
    pub dependency_bindings: Vec<ResourceName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_instance: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creation: Option<Creation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Box<RowMemory>>,
}

/// What a row knew of its object beside the attributes, which it needs again if it takes the object back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RowMemory {
    explicit: Explicit,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    prefixes: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    name_overrides: BTreeMap<String, NameOverride>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    write_only_attributes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreported: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "LastWrite::is_empty")]
    last_write: LastWrite,
}

impl ResourceState {
    /// Carina records no account, and every row of ours has one.
    pub(crate) fn was_written_by_carina(&self) -> bool {
        self.account.is_none()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.identifier.is_none() && self.deposed.is_empty()
    }

    /// Then "not found" does not show that it was deleted: the identifier that its create gave may be one that no
    /// read understands. An older row says only that its last read failed.
    pub(crate) fn may_never_have_been_read(&self) -> bool {
        self.never_read || self.partial_read.is_some() && self.last_write.is_empty()
    }

    /// The row once the object `identifier`, current or deposed, is gone.
    pub(crate) fn without(&self, identifier: &Identifier) -> ResourceState {
        let mut row = self.clone();
        row.deposed.retain(|deposed| deposed.identifier != *identifier);
        if row.identifier.as_ref() == Some(identifier) {
            row.identifier = None;
            row.attributes.clear();
            row.partial_read = None;
            row.last_write = LastWrite::default();
            row.never_read = false;
            row.creation = None;
        }
        row
    }

    /// This row in the place of `previous`, whose own object is deposed unless it is the same one.
    pub(crate) fn succeeding(mut self, previous: Option<&ResourceState>) -> ResourceState {
        let Some(previous) = previous else { return self };
        self.protected |= previous.protected;
        self.deposed = previous.deposed.clone();
        self.deposed.extend(previous.as_deposed());
        self.deposed.retain(|deposed| Some(&deposed.identifier) != self.identifier.as_ref());
        self
    }

    pub(crate) fn as_deposed(&self) -> Option<Deposed> {
        Some(Deposed {
            key: crate::random_hex(12),
            identifier: self.identifier.clone()?,
            attributes: self.attributes.clone(),
            dependency_bindings: self.dependency_bindings.clone(),
            provider_instance: self.directives.provider_instance.clone(),
            creation: self.creation.clone(),
            memory: Some(Box::new(RowMemory {
                explicit: self.explicit.clone(),
                prefixes: self.prefixes.clone(),
                name_overrides: self.name_overrides.clone(),
                write_only_attributes: self.write_only_attributes.clone(),
                unreported: self.unreported.clone(),
                last_write: self.last_write.clone(),
            })),
        })
    }

    /// The row once `old` is its object again, and the one that it has now is deposed. An object that Carina or an
    /// earlier release deposed is compared as an import is.
    pub(crate) fn taking_back(&self, old: &Deposed) -> ResourceState {
        let unrecorded = || RowMemory { explicit: Explicit::Unrecorded, ..RowMemory::default() };
        let RowMemory { explicit, prefixes, name_overrides, write_only_attributes, unreported, last_write } =
            old.memory.as_deref().cloned().unwrap_or_else(unrecorded);
        let restored = ResourceState {
            identifier: Some(old.identifier.clone()),
            attributes: old.attributes.clone(),
            dependency_bindings: old.dependency_bindings.clone(),
            creation: old.creation.clone(),
            explicit,
            prefixes,
            name_overrides,
            write_only_attributes,
            unreported,
            last_write,
            partial_read: None,
            never_read: false,
            ..self.clone()
        };
        restored.succeeding(Some(self))
    }

    pub(crate) fn identifiers(&self) -> impl Iterator<Item = &Identifier> {
        self.identifier.iter().chain(self.deposed.iter().map(|old| &old.identifier))
    }
}
