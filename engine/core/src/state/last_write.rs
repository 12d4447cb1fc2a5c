//! What was last written to a resource, and what the read after that write made of it.
//!
//! AWS does not return what it was sent. A cluster that was created as `Main` reads as `main`. With both
//! spellings kept, a later `main` is known to be no drift, and `Other` in the files is known to be an edit.

use carina_schema::{Attributes, Data, deserialize_attributes};
use serde::{Deserialize, Serialize};

/// Empty for an import, and for a row that Carina or an earlier release wrote. Secrets are digests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastWrite {
    #[serde(deserialize_with = "deserialize_attributes")]
    pub written: Attributes,
    /// Only the attributes that read otherwise than they were written.
    #[serde(deserialize_with = "deserialize_attributes", skip_serializing_if = "Attributes::is_empty")]
    pub read: Attributes,
    /// The read after the create failed, so `read` is yet to be learnt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
    /// What a later update sent that may or may not have landed.
    #[serde(deserialize_with = "deserialize_attributes", skip_serializing_if = "Attributes::is_empty")]
    pub attempted: Attributes,
}

impl LastWrite {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn first_read(&self, attribute: &str) -> Option<&Data> {
        self.read.get(attribute).or_else(|| self.written.get(attribute))
    }

    pub(crate) fn map(&self, mut rewrite: impl FnMut(&Attributes) -> Attributes) -> Self {
        Self {
            written: rewrite(&self.written),
            read: rewrite(&self.read),
            unread: self.unread,
            attempted: rewrite(&self.attempted),
        }
    }
}
