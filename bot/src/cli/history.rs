//! `history`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::bail;
use carina_core::apply::{Operation, Outcome, Status};
use carina_core::plan::JsonPlan;
use carina_lang::{Address, BackendConfig};
use jiff::Timestamp;
use serde::Serialize;

use super::format::{FormatArgs, TextOrJson, versioned_json};
use super::workspace::{Reach, Workspace};
use super::{Exit, Global, terminal};
use crate::finding::{Acceptance, FindingId};
use crate::forge::{Login, PullNumber, RepoName};
use crate::records::{HistoryEntry, Records, RecordsHome, TaskRecord};
use crate::repo::{ObjectId, StackPath};

#[derive(clap::Args)]
pub struct Args {
    /// The stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// How many applies to list, newest first
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    format: FormatArgs<TextOrJson>,
    /// Where the bot keeps its records, if not in the state's bucket
    #[arg(long, env = "CARINA_RECORDS", value_name = "s3://BUCKET/PREFIX")]
    records: Option<RecordsHome>,
}

#[derive(Serialize)]
struct JsonHistory<'a> {
    applies: Vec<JsonApply<'a>>,
}

#[derive(Serialize)]
struct JsonApply<'a> {
    at: Timestamp,
    repository: &'a RepoName,
    path: &'a StackPath,
    commit: &'a ObjectId,
    pull_requests: &'a BTreeSet<PullNumber>,
    before_merge: bool,
    appliers: &'a BTreeSet<Login>,
    approvers: &'a BTreeSet<Login>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accepted_findings: Vec<JsonAccepted<'a>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    freeze_overriders: &'a BTreeSet<Login>,
    status: Status,
    plan: JsonPlan<'a>,
    steps: Vec<JsonStep<'a>>,
}

#[derive(Serialize)]
struct JsonAccepted<'a> {
    id: &'a FindingId,
    message: &'a str,
    #[serde(flatten)]
    resource: Option<&'a Address>,
    by: &'a Login,
    reason: &'a str,
}

/// Apart from the stored step, so that the records can change and this need not.
#[derive(Serialize)]
struct JsonStep<'a> {
    action: Operation,
    #[serde(flatten)]
    address: &'a Address,
    identifier: Option<&'a str>,
    outcome: &'static str,
    detail: Option<&'a str>,
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let workspace = Workspace::open(&args.dir, global, Reach::Offline)?;
    let backend = workspace.backend()?;
    let BackendConfig::S3(state) = &backend else {
        bail!("{} keeps its state in a local file, so the bot has never applied it", args.dir.display())
    };
    let store = Records::new(workspace.connector.clone(), args.records).store(state).await?;
    let records = store.history(&(&backend).into(), args.limit).await?;
    terminal::print(&match args.format.chosen() {
        TextOrJson::Text if records.is_empty() => "The bot has not applied this stack.\n".to_owned(),
        TextOrJson::Text => terminal::inert(&records.iter().map(text).collect::<Vec<_>>().join("\n")),
        TextOrJson::Json => versioned_json(JsonHistory { applies: records.iter().map(json).collect() })?,
    })?;
    Ok(Exit::Success)
}

fn json(record: &HistoryEntry) -> JsonApply<'_> {
    JsonApply {
        at: record.at,
        repository: &record.repo,
        path: &record.path,
        commit: &record.commit,
        pull_requests: &record.pulls,
        before_merge: record.before_merge,
        appliers: &record.appliers,
        approvers: &record.approvers,
        accepted_findings: accepted(record).collect(),
        freeze_overriders: &record.freeze_overriders,
        status: record.status,
        plan: JsonPlan::from(&record.plan),
        steps: record.tasks.iter().map(json_step).collect(),
    }
}

fn accepted(record: &HistoryEntry) -> impl Iterator<Item = JsonAccepted<'_>> {
    record.accepted_findings.iter().filter_map(|finding| {
        let Acceptance { by, reason } = finding.acceptance.as_ref()?;
        Some(JsonAccepted {
            id: &finding.id,
            message: &finding.message,
            resource: finding.resource.as_ref(),
            by,
            reason,
        })
    })
}

fn json_step(step: &TaskRecord) -> JsonStep<'_> {
    let (outcome, detail) = match &step.outcome {
        Outcome::Done => ("done", None),
        Outcome::Partial { detail } => ("partial", Some(detail.as_str())),
        Outcome::Failed { error, .. } => ("failed", Some(error.as_str())),
        Outcome::Unsettled { detail } => ("unsettled", Some(detail.as_str())),
        Outcome::Skipped { .. } => ("skipped", None),
    };
    let identifier = step.identifier.as_deref();
    JsonStep { action: step.task.operation, address: &step.task.address, identifier, outcome, detail }
}

fn text(record: &HistoryEntry) -> String {
    let status = match record.status {
        Status::Applied => "applied",
        Status::Partial => "applied, not all confirmed",
        Status::Declined => "stopped at what was not reviewed",
        Status::Failed => "failed",
        Status::Interrupted => "interrupted",
    };
    let mut text = format!("{}  {status}  {}@{}", record.at.strftime("%F %T UTC"), record.repo, record.commit.short());
    for pull in &record.pulls {
        let _ = write!(text, " #{pull}");
    }
    let names = |people: &BTreeSet<Login>| match people.iter().map(Login::as_str).collect::<Vec<_>>() {
        names if names.is_empty() => "nobody".to_owned(),
        names => names.join(", "),
    };
    let when = if record.before_merge { ", before the merge" } else { "" };
    let _ = writeln!(text, "\n  by {}{when}; approved by {}", names(&record.appliers), names(&record.approvers));
    if !record.freeze_overriders.is_empty() {
        let _ = writeln!(text, "  freeze overridden by {}", names(&record.freeze_overriders));
    }
    for JsonAccepted { id, resource, by, reason, .. } in accepted(record) {
        let on = resource.map(|resource| format!(" on {resource}")).unwrap_or_default();
        let _ = writeln!(text, "  {id}{on} accepted by {by}: {reason}");
    }
    for TaskRecord { task, outcome, .. } in &record.tasks {
        let verb = match task.operation {
            Operation::Create => "create",
            Operation::Update => "update",
            Operation::Delete => "delete",
            Operation::Read => "read",
            Operation::Wait => "wait for",
        };
        let result = match outcome {
            Outcome::Done => String::new(),
            Outcome::Failed { error, .. } => format!(": failed: {error}"),
            Outcome::Partial { detail } | Outcome::Unsettled { detail } => format!(": not confirmed: {detail}"),
            Outcome::Skipped { .. } => ": skipped".to_owned(),
        };
        let _ = writeln!(text, "  {verb} {}{result}", task.address);
    }
    text
}
