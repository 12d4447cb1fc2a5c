//! `status`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::PathBuf;

use anstyle::AnsiColor;
use anyhow::Context;
use carina_lang::BackendConfig;
use serde::Serialize;

use super::checkout::Checkout;
use super::format::{FormatArgs, TextOrJson, versioned_json};
use super::workspace::{Reach, RecordsArgs, Workspace};
use super::{Exit, Global, terminal};
use crate::forge::{PullNumber, RepoName};
use crate::records::{ListedStack, Records, UnusableStack};
use crate::render::{Reason, one_line, reasons};
use crate::repo::{ObjectId, StackPath};
use crate::status::{Extent, StackOverview, Status, add_locks, gather};

const WIDEST_ALIGNED_PATH: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// Show only the stacks below this directory [default: the whole git repository]
    dir: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs<TextOrJson>,
    #[command(flatten)]
    records: RecordsArgs,
}

#[derive(Serialize)]
struct JsonStatus<'a> {
    stacks: Vec<JsonStack<'a>>,
}

#[derive(Serialize)]
struct JsonStack<'a> {
    path: &'a StackPath,
    state: Option<String>,
    status: Status,
    commit: Option<&'a ObjectId>,
    pull_requests: BTreeSet<PullNumber>,
    locked_by: Option<&'a str>,
    reasons: Vec<JsonReason>,
}

#[derive(Serialize)]
struct JsonReason {
    why: String,
    next: Option<String>,
    command: Option<String>,
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let checkout = Checkout::around(args.dir.as_deref().unwrap_or(".".as_ref()))?;
    let checkout = checkout.context("`status` runs inside the git repository that has the stacks")?;
    let top = args.dir.as_ref().unwrap_or(&checkout.root);
    let workspace = Workspace::open(top, global, Reach::Offline)?;
    let (origin, _) = checkout.origin_and_head().await;
    let (mut stacks, mut problems) =
        read(&workspace, &checkout, &args.records.open(&workspace), origin.as_ref()).await?;
    // A stack that is only in the records may lie anywhere.
    let below = checkout.path_of(top);
    stacks.retain(|stack| stack.path.dir().starts_with(below.dir()));
    problems.extend(add_locks(&mut stacks, |_| Some(workspace.connector.clone())).await);
    terminal::print(&match args.format.chosen() {
        TextOrJson::Text => text(&stacks, origin.as_ref()),
        TextOrJson::Json => {
            versioned_json(JsonStatus { stacks: stacks.iter().map(|one| json(one, origin.as_ref())).collect() })?
        }
    })?;
    problems.iter().for_each(|problem| terminal::fail(problem));
    let unread = stacks.iter().filter(|stack| !stack.unreadable.is_empty()).count();
    if unread > 0 {
        terminal::fail(&format!("cannot read {}, shown as failed", terminal::count(unread, "stack")));
    }
    Ok(if unread + problems.len() == 0 { Exit::Success } else { Exit::Failure })
}

async fn read(
    workspace: &Workspace,
    checkout: &Checkout,
    records: &Records,
    origin: Option<&RepoName>,
) -> anyhow::Result<(Vec<StackOverview>, Vec<String>)> {
    let (mut stacks, mut problems, mut by_place) = (Vec::new(), Vec::new(), BTreeMap::new());
    for stack in checkout.stacks_below(&workspace.loader, &workspace.dir)? {
        match (stack.location(), stack.backend) {
            (_, Some(BackendConfig::S3(state))) => {
                let listed = ListedStack::new(stack.path, &state);
                by_place.entry(records.location_of(&state)).or_insert_with(|| (state, Vec::new())).1.push(listed);
            }
            (None, _) => stacks.push(StackOverview::unusable(UnusableStack::without_backend(stack.path))),
            (location, _) => {
                stacks.push(StackOverview { applied: Some(None), ..StackOverview::new(stack.path, location) })
            }
        }
    }
    let (mut seen, mut to_read) =
        (BTreeSet::from_iter(by_place.keys().cloned()), Vec::from_iter(by_place.into_values()));
    // The records may be under an earlier name of the repository, and a clone may have any `origin`.
    let mut names = Vec::from_iter(origin.cloned());
    while let Some((state, listed)) = to_read.pop() {
        let opening = async {
            let store = records.store(&state).await?;
            store.check_named_bucket().await?;
            let mut folders = store.folders_that_use(&listed).await?;
            for name in &names {
                if !folders.iter().any(|folder| folder.is_same(name)) {
                    folders.insert(name.clone());
                }
            }
            let mut removals = Vec::new();
            for folder in &folders {
                removals.extend(store.removals(folder).await?);
            }
            anyhow::Ok((store, folders, removals))
        };
        match opening.await {
            Ok((store, folders, removals)) => {
                for state in
                    removals.iter().filter_map(ListedStack::state).filter(|one| seen.insert(records.location_of(one)))
                {
                    to_read.insert(0, (state, Vec::new()));
                    names.extend(folders.iter().cloned());
                }
                let (found, damage) = gather(&store, &folders, listed, &Extent::Whole).await;
                stacks.extend(found);
                problems.extend(damage);
            }
            Err(error) if listed.is_empty() => problems.push(format!("{error:#}")),
            Err(error) => {
                stacks.extend(listed.into_iter().map(|stack| StackOverview::unread(stack, format!("{error:#}"))))
            }
        }
    }
    stacks.sort_by(|one, other| one.path.cmp(&other.path));
    Ok((stacks, problems))
}

fn json<'a>(stack: &'a StackOverview, repo: Option<&RepoName>) -> JsonStack<'a> {
    let reason = |reason: Reason| JsonReason {
        why: Vec::from_iter(reason.why.iter().map(ToString::to_string)).join(" "),
        next: reason.next.map(|next| next.to_string()),
        command: reason.command,
    };
    JsonStack {
        path: &stack.path,
        state: stack.location.as_ref().map(ToString::to_string),
        status: stack.status(),
        commit: stack.commit(),
        pull_requests: stack.pull_requests(),
        locked_by: stack.lock.as_ref().map(|lock| lock.who.as_str()),
        reasons: reasons(stack, repo).into_iter().map(reason).collect(),
    }
}

fn text(stacks: &[StackOverview], repo: Option<&RepoName>) -> String {
    let colour = terminal::colour_of(&std::io::stdout());
    let paths = Vec::from_iter(stacks.iter().map(|stack| one_line(stack.path.as_str(), usize::MAX)));
    let lengths = paths.iter().map(|path| path.chars().count()).filter(|length| *length <= WIDEST_ALIGNED_PATH);
    let width = lengths.fold("STACK".len(), usize::max);
    let mut text = format!("{:width$}  {:13}  APPLIED\n", "STACK", "STATUS");
    for (stack, path) in stacks.iter().zip(paths) {
        let tint = match stack.status() {
            Status::Failed => AnsiColor::Red,
            Status::Waiting | Status::Held | Status::Drifted => AnsiColor::Yellow,
            Status::Applying | Status::NeverApplied => AnsiColor::Cyan,
            Status::Current => AnsiColor::Green,
        };
        let status = terminal::paint(colour, tint, &format!("{:13}", stack.status().words()));
        let _ = writeln!(text, "{path:width$}  {status}  {}", stack.commit().map_or("-", ObjectId::short));
        for reason in reasons(stack, repo) {
            reason.why.iter().chain(&reason.next).for_each(|sentence| _ = writeln!(text, "    {sentence}"));
        }
        if let Some((note, tasks)) = stack.live_progress().and_then(|note| Some((note, note.tasks?))) {
            let _ = writeln!(text, "    {} of {} done.", note.finished, terminal::count(tasks, "step"));
        }
    }
    text
}
