//! The process in which policies run. It reads one [`Request`] from standard input, and prints one [`Answer`].

use std::io;

use regorus::{Engine, Value};
use rlimit::Resource;
use serde::{Deserialize, Serialize};

use super::files::Sources;
use super::verdict::Verdict;
use super::{Place, PolicyError};
use crate::finding::Level;

/// The binary's only argument. It is no command for people, and both ends are always of one version.
pub const COMMAND: &str = "--evaluate-policies";
const PACKAGE: &str = "data.carina";
const RULES: [(&str, Level); 3] = [("deny", Level::Deny), ("confirm", Level::Confirm), ("warn", Level::Warn)];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Of the processor's time, so that a busy machine denies nothing.
    pub seconds: u64,
    pub mebibytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seconds: 10, mebibytes: 512 }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request<S, I> {
    pub limits: Limits,
    pub sources: S,
    /// With none, the policies are only checked.
    pub input: Option<I>,
}

pub(super) type Answer = Result<Vec<(Level, Verdict)>, PolicyError>;

pub fn main() -> anyhow::Result<()> {
    let Request::<Sources, Value> { limits, sources, input } = serde_json::from_reader(io::stdin().lock())?;
    lower(Resource::CORE, 0, 0)?;
    lower(Resource::CPU, limits.seconds, limits.seconds + 1)?;
    // macOS does not count mapped memory under this limit, and refuses a low one.
    if cfg!(target_os = "linux") {
        lower(Resource::DATA, limits.mebibytes << 20, limits.mebibytes << 20)?;
    }
    Ok(serde_json::to_writer(io::stdout().lock(), &evaluate(sources, input))?)
}

/// A limit that is lower already stays.
fn lower(resource: Resource, soft: u64, hard: u64) -> io::Result<()> {
    let (old_soft, old_hard) = resource.get()?;
    resource.set(soft.min(old_soft), hard.min(old_hard))
}

fn evaluate(sources: Sources, input: Option<Value>) -> Answer {
    let mut engine = Engine::new();
    let mut declared = Vec::new();
    for (file, text) in sources {
        let text = as_opa_reads_it(&file, text).map_err(|error| placed(&error, Some(&file)))?;
        let package = engine.add_policy(file.clone(), text).map_err(|error| placed(&error, Some(&file)))?;
        for (rule, level) in RULES {
            if !engine.has_declared_rule_rooted_at(&file, rule).map_err(|error| placed(&error, Some(&file)))? {
                continue;
            }
            if package != PACKAGE {
                let message = format!("`{rule}` would never be asked in this package; write `package carina`");
                return Err(PolicyError::in_file(&file, message));
            }
            if !declared.contains(&(rule, level)) {
                declared.push((rule, level));
            }
        }
    }
    if declared.is_empty() {
        return Err(PolicyError::new("no policy has a rule `deny`, `confirm` or `warn` in `package carina`"));
    }
    let Some(input) = input else {
        // Any query has the rules analysed.
        return engine.eval_query("true".to_owned(), false).map(|_| Vec::new()).map_err(|error| placed(&error, None));
    };
    engine.set_input(input);
    let mut verdicts = Vec::new();
    for (rule, level) in declared {
        let value = engine.eval_rule(format!("{PACKAGE}.{rule}")).map_err(|error| placed(&error, None))?;
        verdicts.extend(read_verdicts(rule, &value)?.into_iter().map(|verdict| (level, verdict)));
    }
    Ok(verdicts)
}

fn as_opa_reads_it(file: &str, text: String) -> anyhow::Result<String> {
    let mut alone = Engine::new();
    alone.add_policy(file.to_owned(), text.clone())?;
    Ok(alone.get_modules().first().map(|module| super::heads::with_plain_heads(&text, module)).unwrap_or(text))
}

fn read_verdicts(rule: &str, value: &Value) -> Result<Vec<Verdict>, PolicyError> {
    if *value == Value::Undefined {
        return Ok(Vec::new());
    }
    let Ok(serde_json::Value::Array(elements)) = serde_json::to_value(value) else {
        return Err(PolicyError::new(format!("`{rule}` is not a set; write `{rule} contains {{...}} if {{...}}`")));
    };
    let wrong = |why| PolicyError::new(format!("`{rule}` gave something that is not a finding: {why}"));
    elements.into_iter().map(|element| Verdict::read(element).map_err(wrong)).collect()
}

/// Regorus gives an error's place only in its text: `--> FILE:LINE:COLUMN`, the source, and `error: MESSAGE`.
fn placed(error: &anyhow::Error, file: Option<&str>) -> PolicyError {
    let text = format!("{error:#}");
    let place = text.lines().find_map(|line| {
        let (rest, column) = line.strip_prefix("--> ")?.rsplit_once(':')?;
        let (file, line) = rest.rsplit_once(':')?;
        Some(Place { file: file.to_owned(), line: line.parse().ok()?, column: column.parse().ok()? })
    });
    let said = text.lines().filter_map(|line| line.strip_prefix("error: ")).rfind(|line| !line.trim().is_empty());
    let message = said.unwrap_or(text.trim()).to_owned();
    match (place, file) {
        (None, Some(file)) => PolicyError::in_file(file, message),
        (place, _) => PolicyError { place, message },
    }
}
