//! How slow and unreliable the sandbox is. By default it is instant and never fails.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Quirks, file_error};

const FORMAT_VERSION: u32 = 1;

/// The account of a caller that has assumed no role.
pub const DEFAULT_ACCOUNT: &str = "123456789012";

/// The content of `conditions.json` in the sandbox's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    pub format_version: u32,
    pub account: String,
    /// How long each call takes to answer.
    pub call_ms: u64,
    /// How long a create, update or delete takes to finish.
    pub operation_ms: u64,
    /// The same for single types, named as `AWS::EC2::VPC`.
    pub operation_ms_by_type: BTreeMap<String, u64>,
    /// Cloud Control calls beyond this rate are throttled.
    pub calls_per_second: Option<u32>,
    /// The first that matches a call applies.
    pub faults: Vec<Fault>,
    /// IAM actions that a policy simulation reports as denied.
    pub denied_actions: Vec<String>,
    /// Left out of the file if there are none, so that a release that does not know the key can share the folder.
    #[serde(deserialize_with = "Quirks::deserialize_or_all", skip_serializing_if = "Quirks::is_none")]
    pub quirks: Quirks,
}

impl Default for Conditions {
    fn default() -> Conditions {
        Conditions {
            format_version: FORMAT_VERSION,
            account: DEFAULT_ACCOUNT.to_owned(),
            call_ms: 0,
            operation_ms: 0,
            operation_ms_by_type: BTreeMap::new(),
            calls_per_second: None,
            faults: Vec::new(),
            denied_actions: Vec::new(),
            quirks: Quirks::default(),
        }
    }
}

pub(crate) fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A call to Cloud Control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Read,
    Update,
    Delete,
    List,
    Poll,
    ListRequests,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub effect: Effect,
    /// Any action, if absent.
    pub action: Option<Action>,
    /// `AWS::EC2::VPC`. Any type, if absent.
    pub type_name: Option<String>,
    /// How many matching calls go through first.
    #[serde(default)]
    pub skip: u32,
    /// How many calls it then strikes. All, if absent.
    pub times: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Throttle,
    /// HTTP 500, with nothing done.
    ServerError,
    AccessDenied,
    /// The call takes effect, and the connection breaks before the answer.
    LoseResponse,
    /// The call takes effect, and is never answered.
    Hang,
    /// The operation ends as `FAILED` with this error code, and changes nothing.
    Fail(String),
    /// The operation does its work, and then ends as `FAILED` with this error code.
    FailAfterwards(String),
}

impl Fault {
    /// Strikes every such call on every type.
    pub fn on(action: Action, effect: Effect) -> Fault {
        Fault { effect, action: Some(action), type_name: None, skip: 0, times: None }
    }

    pub fn of_type(self, type_name: &str) -> Fault {
        Fault { type_name: Some(type_name.to_owned()), ..self }
    }

    pub fn after(self, skip: u32) -> Fault {
        Fault { skip, ..self }
    }

    pub fn times(self, times: u32) -> Fault {
        Fault { times: Some(times), ..self }
    }

    pub(crate) fn matches(&self, action: Action, type_name: &str) -> bool {
        self.action.is_none_or(|wanted| wanted == action)
            && self.type_name.as_deref().is_none_or(|wanted| wanted == type_name)
    }

    /// `earlier` is the number of matching calls before this one.
    pub(crate) fn strikes(&self, earlier: u32) -> bool {
        earlier.checked_sub(self.skip).is_some_and(|struck| self.times.is_none_or(|times| struck < times))
    }
}

impl Conditions {
    pub(crate) fn parse(json: &[u8], file: &Path) -> Result<Conditions, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let invalid = |cause: String| file_error(file)(io::Error::other(cause));
        let text = str::from_utf8(json).map_err(|_| invalid("it is not UTF-8; save it as that".to_owned()))?;
        let text = text.trim_start_matches('\u{feff}');
        // The version first, since a later one has fields that this one does not know.
        if let Ok(Versioned { format_version: found }) = serde_json::from_str(text)
            && found != FORMAT_VERSION
        {
            return Err(Error::Version { file: file.to_owned(), found });
        }
        let conditions: Conditions = serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
        if !is_account(&conditions.account) {
            return Err(invalid("`account` must be twelve digits".to_owned()));
        }
        Ok(conditions)
    }

    pub(crate) fn operation_time(&self, type_name: &str) -> u64 {
        self.operation_ms_by_type.get(type_name).copied().unwrap_or(self.operation_ms)
    }
}
