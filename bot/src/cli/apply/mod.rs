//! `apply` and `destroy`.

mod recording;
mod recursive;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::bail;
use async_trait::async_trait;
use carina_core::apply::{ApplyOptions, ApplyReport, Approver, Operation, Outcome, Status};
use carina_core::plan::{Goal, Plan, PlanOptions};
use carina_lang::Config;

use self::recording::Recording;
use super::plan::ReplaceArgs;
use super::saved_plan::SavedPlan;
use super::workspace::{LockArgs, Reach, RecordsArgs, Workspace};
use super::{Exit, Global, on_interrupt, plan_text, progress, terminal};
use crate::masking;
use crate::records::Records;

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// The stack's directory, or a plan saved by `plan --out`
    #[arg(default_value = ".", value_name = "DIR|PLANFILE")]
    source: PathBuf,
    /// Apply every stack below DIR as one change
    #[arg(short, long, conflicts_with = "addresses")]
    recursive: bool,
    #[command(flatten)]
    replace: ReplaceArgs,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(clap::Args)]
pub struct DestroyArgs {
    /// The stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Also destroy resources that have prevent_destroy
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(clap::Args)]
struct SharedArgs {
    /// Do not ask first
    #[arg(long)]
    auto_approve: bool,
    /// How many requests may be under way at once
    #[arg(long, value_name = "N", default_value_t = ApplyOptions::DEFAULT_PARALLELISM as u32, value_parser = clap::value_parser!(u32).range(1..=1024))]
    parallelism: u32,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    records: RecordsArgs,
}

pub async fn apply(args: ApplyArgs, global: &Global) -> anyhow::Result<Exit> {
    let mut options = PlanOptions { replace: args.replace.requests(), ..PlanOptions::default() };
    if !args.source.exists() {
        bail!(
            "{} does not exist. Give a stack's directory, or a file from `carina-bot plan --out`",
            args.source.display()
        );
    }
    if args.recursive {
        return recursive::apply(&Workspace::open(&args.source, global, Reach::Cloud)?, &args.shared).await;
    }
    if !args.source.is_file() {
        return run(&args.source, options, None, &args.shared, global).await;
    }
    if !options.replace.is_empty() {
        bail!("--replace cannot change a saved plan. Pass it to `plan --out`");
    }
    let saved = SavedPlan::read(&args.source)?;
    if !saved.dir.is_dir() {
        bail!(
            "the saved plan was made from {}, which is not there. Put the files back, or plan again",
            saved.dir.display()
        );
    }
    options.replace.clone_from(&saved.replace);
    run(&saved.dir, options, Some(&saved), &args.shared, global).await
}

pub async fn destroy(args: DestroyArgs, global: &Global) -> anyhow::Result<Exit> {
    let goal = if args.force { Goal::ForceDestroy } else { Goal::Destroy };
    run(&args.dir, PlanOptions { goal, ..PlanOptions::default() }, None, &args.shared, global).await
}

async fn run(
    dir: &Path,
    plan: PlanOptions,
    saved: Option<&SavedPlan>,
    args: &SharedArgs,
    global: &Global,
) -> anyhow::Result<Exit> {
    let workspace = Workspace::open(dir, global, Reach::Cloud)?;
    let config = workspace.load()?;
    saved.map_or(Ok(()), |saved| saved.check_data_files(&config))?;
    workspace.check_state_has_not_been_left_behind(&config.backend).await?;
    let (goal, auto_approve) = (plan.goal, args.auto_approve);
    let person = Person { goal, saved, auto_approve, staleness: OnceLock::new(), was_asked: false.into() };
    let options = ApplyOptions { plan, rescue_dir: dir.to_owned(), ..args.options()? };
    let report = apply_with_progress(&workspace, &args.records.open(&workspace), config, options, &person).await;
    match (report, person.staleness.into_inner()) {
        (_, Some(why)) => bail!("the saved plan is stale: {why}. Plan again"),
        (Err(carina_core::Error::Interrupted), _) => Ok(Exit::Interrupted),
        (report, None) => conclude(&report?),
    }
}

impl SharedArgs {
    /// It starts to listen for signals.
    fn options(&self) -> std::io::Result<ApplyOptions> {
        let (locking, parallelism) = (self.lock.locking(), self.parallelism as usize);
        Ok(ApplyOptions { locking, parallelism, interrupt: on_interrupt()?, ..ApplyOptions::new("") })
    }
}

async fn apply_with_progress(
    workspace: &Workspace,
    records: &Records,
    config: Arc<Config>,
    options: ApplyOptions,
    approver: &dyn Approver,
) -> Result<ApplyReport, carina_core::Error> {
    let (events, received) = tokio::sync::mpsc::unbounded_channel();
    let display = tokio::spawn(progress::show(received));
    let options = ApplyOptions { events: Some(events), ..options };
    let (recording, goal) = (Recording::new(approver), options.plan.goal);
    let report =
        carina_core::apply::apply(Arc::clone(&workspace.connector), Arc::clone(&config), &options, &recording).await;
    drop(options);
    // Losing the display must not hide how the apply ended.
    let _ = display.await;
    if let Ok(report) = &report {
        recording.write(workspace, records, &config, goal, report).await;
    }
    report
}

/// Whoever is at the terminal, or who saved the plan.
struct Person<'a> {
    goal: Goal,
    saved: Option<&'a SavedPlan>,
    auto_approve: bool,
    staleness: OnceLock<String>,
    was_asked: AtomicBool,
}

#[async_trait]
impl Approver for Person<'_> {
    async fn approve(&self, plan: &Plan) -> bool {
        if self.saved.is_some() && self.was_asked.swap(true, Ordering::Relaxed) {
            terminal::warn("a loop has turned out to need changes that the saved plan does not have. Plan again");
            return false;
        }
        if let Some(why) = self.saved.and_then(|saved| saved.staleness(plan)) {
            let _ = self.staleness.set(why);
            return false;
        }
        let mut shown = plan.clone();
        masking::mask(&mut shown);
        terminal::show_warnings(&shown.warnings);
        let text = if self.goal == Goal::Converge || plan.has_changes() {
            plan_text::render(&shown, terminal::colour_of(&std::io::stdout()))
        } else {
            "Nothing to destroy.\n".to_owned()
        };
        let is_shown = terminal::print(&text).is_ok();
        !plan.has_changes() || self.auto_approve || self.saved.is_some() || is_shown && says_yes().await
    }
}

async fn says_yes() -> bool {
    terminal::say("\nType yes to go ahead:");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    if matches!(answer, Ok(None)) {
        terminal::warn("standard input ended with no answer. Where nobody can type one, pass --auto-approve");
    }
    matches!(answer, Ok(Some(Ok(line))) if line.trim() == "yes")
}

fn conclude(report: &ApplyReport) -> anyhow::Result<Exit> {
    let number = |wanted: &dyn Fn(Operation, &Outcome) -> bool| {
        report.results.iter().filter(|result| wanted(result.task.operation, &result.outcome)).count()
    };
    let done = |wanted| {
        number(&|operation, outcome| operation == wanted && matches!(outcome, Outcome::Done | Outcome::Partial { .. }))
    };
    let mut counts = format!(
        "{} created, {} updated, {} deleted",
        done(Operation::Create),
        done(Operation::Update),
        done(Operation::Delete)
    );
    for (number, what) in [
        (number(&|_, outcome| matches!(outcome, Outcome::Failed { .. })), "failed"),
        (number(&|_, outcome| matches!(outcome, Outcome::Unsettled { .. })), "left running"),
        (number(&|_, outcome| matches!(outcome, Outcome::Skipped { .. })), "skipped"),
    ] {
        if number > 0 {
            counts += &format!(", {number} {what}");
        }
    }
    report.problems.iter().for_each(|problem| terminal::fail(problem));
    let (line, exit) = match report.status {
        Status::Applied if report.results.is_empty() => return Ok(Exit::Success),
        Status::Declined if report.results.is_empty() => {
            ("Cancelled. The plan was not applied.".to_owned(), Exit::Success)
        }
        Status::Declined => (format!("Stopped: {counts}. The rest was not approved."), Exit::Attention),
        Status::Applied => (format!("Done: {counts}."), Exit::Success),
        Status::Partial => (format!("Done, with doubts: {counts}. See the warnings above."), Exit::Attention),
        Status::Failed => (format!("Failed: {counts}. Run it again to go on from here."), Exit::Failure),
        Status::Interrupted => (format!("Interrupted: {counts}. Run it again to go on from here."), Exit::Interrupted),
    };
    terminal::print(&format!("\n{line}\n"))?;
    Ok(exit)
}
