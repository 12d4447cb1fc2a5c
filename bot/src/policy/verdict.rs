//! What a rule gives, and how that becomes a finding.

use std::collections::HashMap;

use carina_core::plan::{Change, Plan};
use carina_lang::{AttrPath, Step};
use serde::{Deserialize, Serialize};

use crate::finding::{Finding, FindingId, Level, Source};
use crate::masking::Masked;

const DEFAULT_ID: &str = "policy";
const LONGEST_ID: usize = 100;

/// One element of `deny`, `confirm` or `warn`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Verdict {
    id: Option<String>,
    message: String,
    name: Option<String>,
    #[serde(rename = "type")]
    ty: Option<String>,
    path: Option<WrittenPath>,
}

/// `rules[0].port`, or `["rules", 0, "port"]` as `walk` gives it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected `path` to be a text or a list")]
enum WrittenPath {
    Text(String),
    Steps(AttrPath),
}

impl Verdict {
    /// A text alone is a message, as in conftest.
    pub fn read(element: serde_json::Value) -> Result<Self, String> {
        let verdict = match element {
            serde_json::Value::String(message) => Self { message, ..Self::default() },
            object @ serde_json::Value::Object(_) => {
                serde_json::from_value(object).map_err(|error| error.to_string())?
            }
            _ => return Err("it is neither an object nor a text".to_owned()),
        };
        let can_be_typed = |id: &str| {
            id.len() <= LONGEST_ID
                && id.starts_with(char::is_alphanumeric)
                && id.chars().all(|c| c.is_alphanumeric() || "-_./:".contains(c))
        };
        match &verdict.id {
            Some(id) if !can_be_typed(id) => Err("its `id` must be one short word, such as \"open-ssh\"".to_owned()),
            _ => Ok(verdict),
        }
    }
}

/// `masked` has the values that `plan` hides. A verdict that names none of its changes is about the whole stack.
pub(super) fn findings(verdicts: Vec<(Level, Verdict)>, source: Source, plan: &Plan, masked: &Masked) -> Vec<Finding> {
    let mut by_name: HashMap<&str, Vec<&Change>> = HashMap::new();
    for change in &plan.changes {
        by_name.entry(change.address.name.as_str()).or_default().push(change);
    }
    let finding = |(level, Verdict { id, message, name, ty, path })| {
        let namesakes = name.as_deref().and_then(|name: &str| by_name.get(name)).into_iter().flatten();
        let mut meant = namesakes.filter(|one| ty.as_ref().is_none_or(|ty: &String| one.address.ty.to_string() == *ty));
        let first = meant.next().map(|change| change.address.clone());
        // One name can be under two types, when a declaration changes its type.
        let resource = first.filter(|first| meant.all(|other| other.address == *first));
        let message = match name.as_ref().filter(|_| resource.is_none()) {
            Some(name) => format!("{name}: {message}"),
            None => message,
        };
        let redacted = |step| if let Step::Key(key) = step { Step::Key(masked.redact(&key)) } else { step };
        let path = path.map(WrittenPath::into_steps).filter(|steps| resource.is_some() && !steps.is_empty());
        Finding {
            id: FindingId(masked.redact(id.as_deref().unwrap_or(DEFAULT_ID))),
            level,
            source,
            message: masked.redact(&message),
            resource,
            path: path.map(|steps| AttrPath(steps.into_iter().map(redacted).collect())),
            location: None,
            acceptance: None,
        }
    };
    verdicts.into_iter().map(finding).collect()
}

impl WrittenPath {
    fn into_steps(self) -> Vec<Step> {
        match self {
            Self::Steps(path) => path.0,
            Self::Text(text) => steps(&text).unwrap_or_else(|| vec![Step::Key(text)]),
        }
    }
}

/// Reads a path as the plan's JSON prints it.
fn steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_empty() {
        if let Some(inside) = text.strip_prefix('[') {
            let mut values = serde_json::Deserializer::from_str(inside).into_iter::<Step>();
            steps.push(values.next()?.ok()?);
            text = inside[values.byte_offset()..].strip_prefix(']')?;
        } else {
            let key = text.strip_prefix('.').unwrap_or(text);
            let (key, rest) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
            steps.push(Step::Key(Some(key).filter(|key| !key.is_empty())?.to_owned()));
            text = rest;
        }
    }
    Some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_reads_back_as_it_is_printed() {
        for text in ["cidr_ip", "rules[0].port", "tags[\"a.b[c]\"].x", "a[10][2]", "[\"a-b\"]"] {
            assert_eq!(AttrPath(steps(text).unwrap()).to_string(), text);
        }
        for text in ["a..b", "a[", "a[x]", "a[0", "a."] {
            assert_eq!(steps(text), None, "{text}");
        }
    }
}
