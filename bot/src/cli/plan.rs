//! `plan`.

use std::path::PathBuf;

use carina_core::plan::{JsonPlan, PlanOptions, Refresh, ReplaceRequest};

use super::format::{self, FormatArgs, Formats};
use super::saved_plan::SavedPlan;
use super::workspace::{Reach, Workspace};
use super::{Exit, Global, folder, plan_text, terminal};
use crate::render::{self, PlanPage, Size};
use crate::review::{self, AnnotatedPlan, MergeEffect};

#[derive(clap::Args)]
pub struct Args {
    /// The stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Plan every stack below DIR as one change
    #[arg(short, long, conflicts_with_all = ["out", "check_iam", "addresses"])]
    recursive: bool,
    #[command(flatten)]
    format: FormatArgs<Format>,
    /// Read every resource from AWS. With --refresh=false the plan rests on state alone
    #[arg(long, default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    refresh: bool,
    /// Exit with 2 if anything would change
    #[arg(long)]
    detailed_exitcode: bool,
    /// Save the plan, for `apply FILE`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Ask IAM's simulator whether you may do what the plan needs
    #[arg(long)]
    check_iam: bool,
    #[command(flatten)]
    replace: ReplaceArgs,
}

#[derive(clap::Args)]
pub struct ReplaceArgs {
    /// Replace this resource even if it could be updated: its name, or its type and name. May be repeated
    #[arg(long = "replace", value_name = "ADDRESS")]
    addresses: Vec<String>,
}

impl ReplaceArgs {
    pub fn requests(&self) -> Vec<ReplaceRequest> {
        self.addresses.iter().map(ReplaceRequest::new).collect()
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Html,
}

impl Formats for Format {
    const DEFAULT: &'static str = "text";
    const JSON: Self = Self::Json;
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let (refresh, reach) = if args.refresh { (Refresh::Live, Reach::Cloud) } else { (Refresh::Off, Reach::Offline) };
    let workspace = Workspace::open(&args.dir, global, reach)?;
    if args.recursive {
        return run_recursive(&args, &workspace, refresh).await;
    }
    let config = workspace.load()?;
    workspace.check_state_has_not_been_left_behind(&config.backend).await?;
    let options = PlanOptions { refresh, replace: args.replace.requests(), ..PlanOptions::default() };
    let mut stack = workspace.stack(&config.backend).await?;
    let plan = stack.plan(&config, &options).await?;
    // The process is about to end, and freeing these piece by piece would only delay that.
    std::mem::forget((stack, config.clone()));
    if let Some(file) = &args.out {
        SavedPlan::new(&config, &options, &plan)?.write(file)?;
    }
    let has_changes = plan.has_changes();
    let mut annotated = AnnotatedPlan::new(plan, Vec::new(), &workspace.settings());
    annotated.declared_in(config.clone());
    if refresh == Refresh::Live && !matches!(args.format.chosen(), Format::Json) {
        annotated.cost = Some(crate::cost::estimate(&annotated.exact, &config, &workspace.connector).await);
    }
    terminal::show_warnings(&annotated.shown.warnings);
    let to_simulate = args.check_iam.then(|| annotated.shown.clone());
    let dir = args.dir.display().to_string();
    terminal::print(&match args.format.chosen() {
        Format::Text => plan_text::render_annotated(&annotated, terminal::colour_of(&std::io::stdout())),
        Format::Json => format::json(&JsonPlan::from(&annotated.shown))?,
        Format::Markdown => render::plan_markdown(annotated, &dir),
        Format::Html => render::html_page("Carina plan", &[render::plan_markdown(annotated, &dir)]),
    })?;
    if let Some(plan) = to_simulate {
        match review::check_iam(&*workspace.connector, &config, &plan, None).await {
            Ok(permissions) => terminal::say(terminal::inert(&permissions.to_string()).trim_end()),
            Err(error) => terminal::warn(&format!("the permissions could not be simulated: {error}")),
        }
    }
    Ok(if args.detailed_exitcode && has_changes { Exit::Attention } else { Exit::Success })
}

async fn run_recursive(args: &Args, workspace: &Workspace, refresh: Refresh) -> anyhow::Result<Exit> {
    let review = folder::plan(workspace, refresh).await?.review;
    let markdown = || PlanPage::new(&review, None, MergeEffect::Unstated).body(Size::Whole);
    match args.format.chosen() {
        Format::Text => folder::show(&review)?,
        Format::Json => terminal::print(&(review.to_json()? + "\n"))?,
        Format::Markdown => terminal::print(&markdown())?,
        Format::Html => terminal::print(&render::html_page("Carina plan", &[markdown()]))?,
    }
    Ok(if !folder::is_sound(&review) {
        Exit::Failure
    } else if args.detailed_exitcode && review.has_changes() {
        Exit::Attention
    } else {
        Exit::Success
    })
}
