//! `history`.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::bail;
use carina_core::apply::{Operation, Outcome, Status};
use carina_core::plan::{Action, Change, JsonPlan};
use carina_lang::{Address, BackendConfig, S3Config};
use futures::StreamExt;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::Serialize;

use super::format::{FormatArgs, TextOrJson, versioned_json};
use super::sources::Depth;
use super::workspace::{Reach, RecordsArgs, Workspace};
use super::{Exit, Global, sources, terminal};
use crate::finding::{Acceptance, FindingId};
use crate::forge::{Login, PullNumber, RepoName};
use crate::records::{History, HistoryEntry, HistoryFilter, RecordError, Records, TaskRecord};
use crate::render::{change_lines, change_notes, one_line, verb};
use crate::repo::{ObjectId, StackPath};

const STACKS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A stack's directory, or one that has stacks below it
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Take in the stacks below DIR, also if DIR is itself one
    #[arg(short, long)]
    recursive: bool,
    /// Only what changed this resource: its name, its type, both, its identifier, or the name of its loop or module
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    resource: Option<String>,
    /// Only from then on: a day in UTC such as 2027-01-31, a time such as 2027-01-31T14:00Z, or how long ago, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = start_of)]
    since: Option<Timestamp>,
    /// Only up to then. A day counts whole
    #[arg(long, value_name = "WHEN", value_parser = end_of)]
    until: Option<Timestamp>,
    /// Only what this person applied, approved, accepted or overrode
    #[arg(long, value_name = "PERSON", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    by: Option<String>,
    /// How many applies to list, newest first
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    format: FormatArgs<TextOrJson>,
    #[command(flatten)]
    records: RecordsArgs,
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
    command_line: bool,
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
    let (states, mut problems) = states(&workspace, args.recursive)?;
    let by = args.by.as_deref().map(|name| Login::new(name.trim().trim_start_matches('@')));
    let filter = HistoryFilter { resource: args.resource, since: args.since, until: args.until, by };
    let records = args.records.open(&workspace);
    let reads = Vec::from_iter(states.iter().map(|state| read(&records, state, &filter, args.limit)));
    let (mut reads, mut entries) = (futures::stream::iter(reads).buffered(STACKS_AT_ONCE), Vec::new());
    while let Some(read) = reads.next().await {
        match read {
            Ok(history) => {
                entries.extend(history.entries);
                problems.extend(history.damaged.iter().map(ToString::to_string));
            }
            Err(error) if states.len() == 1 => return Err(error.into()),
            Err(error) => problems.push(error.with_causes()),
        }
        entries.sort_by_key(|entry: &HistoryEntry| std::cmp::Reverse(entry.at));
        entries.truncate(args.limit);
    }
    let is_filtered = filter.resource.is_some() || filter.by.is_some() || filter.since.or(filter.until).is_some();
    terminal::print(&match args.format.chosen() {
        TextOrJson::Json => versioned_json(JsonHistory { applies: entries.iter().map(json).collect() })?,
        TextOrJson::Text if !entries.is_empty() || !problems.is_empty() => {
            terminal::inert(&Vec::from_iter(entries.iter().map(|entry| text(entry, states.len() > 1))).join("\n"))
        }
        TextOrJson::Text if is_filtered || args.limit == 0 => "No recorded apply fits that.\n".to_owned(),
        TextOrJson::Text if states.len() > 1 => "The bot has not applied these stacks.\n".to_owned(),
        TextOrJson::Text => "The bot has not applied this stack.\n".to_owned(),
    })?;
    problems.iter().for_each(|problem| terminal::fail(problem));
    Ok(if problems.is_empty() { Exit::Success } else { Exit::Failure })
}

/// With what kept a stack's state from being found.
fn states(workspace: &Workspace, is_recursive: bool) -> anyhow::Result<(Vec<S3Config>, Vec<String>)> {
    let summary = carina_lang::summarise(&workspace.loader, &workspace.dir);
    let has_files = sources::source_files(&workspace.dir, Depth::Flat).is_ok();
    if !is_recursive && has_files && (summary.is_stack || summary.may_be_stack) {
        let BackendConfig::S3(state) = workspace.backend()? else {
            bail!("{} keeps its state in a local file, so the bot has never applied it", workspace.dir.display())
        };
        return Ok((vec![state], Vec::new()));
    }
    let (mut states, mut problems) = (Vec::<S3Config>::new(), Vec::new());
    for dir in sources::stack_dirs(&workspace.loader, &workspace.dir)? {
        match carina_lang::summarise(&workspace.loader, &dir).backend {
            Some(BackendConfig::S3(state)) => states.push(state),
            Some(BackendConfig::Local { .. }) => {}
            None => {
                problems.push(format!("{} is left out: `carina-bot validate` says what is wrong there", dir.display()))
            }
        }
    }
    states.sort_by(|one, other| (&one.bucket, &one.key).cmp(&(&other.bucket, &other.key)));
    states.dedup_by(|one, other| (&one.bucket, &one.key) == (&other.bucket, &other.key));
    Ok((states, problems))
}

async fn read(
    records: &Records,
    state: &S3Config,
    filter: &HistoryFilter,
    limit: usize,
) -> Result<History, RecordError> {
    let location = (&BackendConfig::S3(state.clone())).into();
    let store = records.store(state).await?;
    store.check_named_bucket().await?;
    store.history(&location, filter, limit, usize::MAX).await
}

fn start_of(text: &str) -> Result<Timestamp, String> {
    moment(text, Ok)
}

fn end_of(text: &str) -> Result<Timestamp, String> {
    moment(text, Date::tomorrow)
}

/// `day` gives the day with whose start a bare date is taken.
fn moment(text: &str, day: fn(Date) -> Result<Date, jiff::Error>) -> Result<Timestamp, String> {
    let text = text.trim();
    // A date's own parser would drop the time from `2027-01-31T14:00`.
    let date = || Ok(day(Date::strptime("%F", text)?)?.to_zoned(TimeZone::UTC)?.timestamp());
    let ago = || Ok(Timestamp::now().to_zoned(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs())?.timestamp());
    let parsed: Result<_, jiff::Error> = text.parse().or_else(|_| date()).or_else(|_: jiff::Error| ago());
    parsed.map_err(|_| {
        "write a day as 2027-01-31, a time with its zone as 2027-01-31T14:00Z, or how long ago as 7d".to_owned()
    })
}

fn json(record: &HistoryEntry) -> JsonApply<'_> {
    JsonApply {
        at: record.at,
        repository: &record.repo,
        path: &record.path,
        commit: &record.commit,
        pull_requests: &record.pulls,
        before_merge: record.before_merge,
        command_line: record.command_line.is_some(),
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

fn text(record: &HistoryEntry, names_stack: bool) -> String {
    let mut text = format!("{}  {}  {}", record.at.strftime("%F %T UTC"), record.ending(), record.repo);
    if !record.commit.is_null() {
        let _ = write!(text, "@{}", record.commit.short());
    }
    for pull in &record.pulls {
        let _ = write!(text, " #{pull}");
    }
    if names_stack {
        let _ = write!(text, "  {}", one_line(record.path.as_str(), usize::MAX));
    }
    text.push('\n');
    record.credits().iter().for_each(|line| _ = writeln!(text, "  {}", one_line(line, usize::MAX)));
    let mut untold: HashMap<&Address, Vec<&Change>> = HashMap::new();
    record.plan.changes.iter().for_each(|change| untold.entry(&change.address).or_default().push(change));
    let values = |text: &mut String, changes: Vec<&Change>| {
        for line in changes.into_iter().flat_map(change_lines) {
            let _ = writeln!(
                text,
                "      {} {} = {}",
                if line.sign == '!' { '~' } else { line.sign },
                line.path,
                line.value
            );
        }
    };
    for TaskRecord { task, outcome, .. } in &record.tasks {
        let result = match outcome {
            Outcome::Done => String::new(),
            Outcome::Failed { error, .. } => format!(": failed: {error}"),
            Outcome::Partial { detail } | Outcome::Unsettled { detail } => format!(": not confirmed: {detail}"),
            Outcome::Skipped { .. } => ": skipped".to_owned(),
        };
        let _ =
            writeln!(text, "  {}", one_line(&format!("{} {}{result}", verb(task.operation), task.address), usize::MAX));
        if matches!(task.operation, Operation::Create | Operation::Update) {
            values(&mut text, untold.remove(&task.address).unwrap_or_default());
        }
    }
    // These took no request to AWS.
    for change in record.plan.changes.iter().filter(|change| matches!(change.action, Action::Record | Action::Forget)) {
        let notes = String::from_iter(change_notes(&record.plan, change).iter().map(|note| format!(" ({note})")));
        let _ = writeln!(text, "  record {}", one_line(&format!("{}{notes}", change.address), usize::MAX));
        values(&mut text, vec![change]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_counts_whole_and_a_time_needs_its_zone() {
        assert_eq!(start_of("2027-01-31").unwrap().to_string(), "2027-01-31T00:00:00Z");
        assert_eq!(end_of("2027-01-31").unwrap().to_string(), "2027-02-01T00:00:00Z");
        assert_eq!(end_of("2027-01-31T14:00+02:00").unwrap().to_string(), "2027-01-31T12:00:00Z");
        let week_ago = start_of("7d").unwrap();
        assert_eq!(Timestamp::now().duration_since(week_ago).as_hours(), 7 * 24);
        for text in ["2027-01-31T14:00", "31.1.2027", "7", "", "9999-12-31"] {
            assert!(end_of(text).is_err(), "{text}");
        }
    }
}
