//! The ways in which the sandbox can depart from what it was sent, as AWS does. By default it has none.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

/// `quirks` in `conditions.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// A list that its schema calls ordered is read sorted. The order is descending, as few lists are written so.
    pub reorder_lists: bool,
    /// A list is read with elements that nobody wrote, the same ones each time.
    pub add_elements: bool,
    /// Names, identifiers and the like are read in lower case, and found in any.
    pub fold_case: bool,
    /// An ARN is read as the name in it, where the schema allows that.
    pub shorten_arns: bool,
    /// What is not set is read as `""`, `[]` or `{}`, and an update is judged by the whole patched read.
    pub empty_values: bool,
    /// An update that removes a property succeeds, and the old value stays.
    pub ignore_removals: bool,
    /// An update leaves these top-level properties, named as `Description`, as they are, and succeeds.
    pub ignore_changes: Vec<String>,
    /// For how long after its create a role or an instance profile cannot be used.
    pub new_role_ms: u64,
    /// For how long after its create a read does not find a resource.
    pub not_found_ms: u64,
    /// For how long after its delete a listing still has a resource.
    #[serde(skip_serializing_if = "is_zero")]
    pub still_listed_ms: u64,
}

impl Quirks {
    /// All but `ignore_changes`, under which no update could ever take effect.
    pub fn all() -> Quirks {
        Quirks {
            reorder_lists: true,
            add_elements: true,
            fold_case: true,
            shorten_arns: true,
            empty_values: true,
            ignore_removals: true,
            ignore_changes: Vec::new(),
            new_role_ms: 2_000,
            not_found_ms: 500,
            still_listed_ms: 2_000,
        }
    }

    pub(crate) fn is_none(&self) -> bool {
        *self == Quirks::default()
    }

    /// Reads an object of switches, or the word `"all"`.
    pub(crate) fn deserialize_or_all<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Quirks, D::Error> {
        match Json::deserialize(deserializer)? {
            Json::String(word) if word == "all" => Ok(Quirks::all()),
            switches @ Json::Object(_) => Quirks::deserialize(switches).map_err(D::Error::custom),
            _ => Err(D::Error::custom("`quirks` must be \"all\" or an object of switches")),
        }
    }
}

fn is_zero(milliseconds: &u64) -> bool {
    *milliseconds == 0
}
