//! `review`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use carina_core::recent_reads::Recency;
use carina_lang::Allowance;
use jiff::Timestamp;

use super::format::{FormatArgs, Formats};
use super::{Exit, Global, terminal, workspace};
use crate::access::{AmbientAccess, ApplyRole, Environment};
use crate::cloud::{self, Cloud};
use crate::engine::{Caches, Engine, PlanMode};
use crate::forge::RepoName;
use crate::policy::{Evaluator, Guardrails, Subject};
use crate::render::{Notice, PlanPage, Revisions, Size, html_page};
use crate::repo::{Fetch, Merged, ObjectId, Repository, Settings, StackPath, affected_stacks, plan_only};
use crate::review::{Comparison, MergeEffect, Review, Scrutiny, SourceLines};

#[derive(clap::Args)]
pub struct Args {
    /// The branch or commit that would be merged into
    #[arg(long, value_name = "REV")]
    base: String,
    /// The branch or commit that would be merged. What is not committed is left out
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    head: String,
    #[command(flatten)]
    format: FormatArgs<Format>,
    /// The preview that a fork gets: nothing is read from state, AWS or the environment
    #[arg(long)]
    offline: bool,
    /// Leave nothing out of the markdown, even if GitHub would not take a comment so long
    #[arg(long)]
    full: bool,
    /// A folder of .rego files to ask besides the base's, as the operator's would be
    #[arg(long, env = "CARINA_POLICY_DIR", value_name = "DIR")]
    policy_dir: Option<PathBuf>,
    /// Print what policies get as `input` for the stack in this directory, in place of the comment
    #[arg(long, value_name = "STACK")]
    policy_input: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Json,
    Html,
}

impl Formats for Format {
    const DEFAULT: &'static str = "markdown";
    const JSON: Self = Self::Json;
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    terminal::show_engine_warnings();
    let git = Repository::containing(Path::new(".")).await.context("`review` runs inside a git repository")?;
    let (base, head) = (commit(&git, &args.base).await?, commit(&git, &args.head).await?);
    if base == head {
        terminal::warn(&format!(
            "{} is the same commit as {}. Commit your change on a branch first",
            args.head, args.base
        ));
    }
    let merged = match git.merge(&base, &head).await? {
        Merged::Clean(tree) => tree,
        Merged::Conflict(files) => {
            let notice = Notice::Conflict { base_branch: args.base.clone(), files };
            match args.format.chosen() {
                Format::Json => bail!("{} conflicts with {}, so there is nothing to plan", args.head, args.base),
                Format::Markdown => terminal::print(&notice.plan_comment(&head))?,
                Format::Html => terminal::print(&html_page("Carina plan", &[notice.body()]))?,
            }
            return Ok(Exit::Failure);
        }
    };
    let engine = local_engine(global, Evaluator::default().with_policy_dir(args.policy_dir.as_deref()).await?)?;
    let mode = if args.offline { PlanMode::Offline } else { PlanMode::Full };
    let base_tree = git.tree(&base).await?;
    let mut settings = Settings::read(&*base_tree).unwrap_or_default();
    settings.plan_only = plan_only::is_on(&git, &base, &base_tree).await?;
    let guardrails = Guardrails::read(settings.clone(), &base_tree);
    let others = workspace::other_repositories(Fetch::IfMissing);
    let before = engine.index(base_tree, &others, &settings, mode).await;
    let [finding, planning] = [(); 2].map(|()| Allowance::new(mode.limit(), || false));
    let merged = git.tree_within(&merged, &finding).await?;
    let after = engine.index_change(&before, merged, &others, &settings, &finding).await?;
    others.check_intact()?;
    let (replace, waiting) = (&BTreeMap::new(), &BTreeSet::new());
    let scrutiny = Some(Scrutiny::new(&guardrails, Timestamp::now()));
    let comparison = Comparison {
        engine: &engine,
        settings: &settings,
        mode,
        base: &before,
        head: &after,
        replace,
        waiting,
        scrutiny,
        finds_drift: false,
        recency: Recency::Fresh,
        allowance: &planning,
    };
    let mut review = comparison.review(&affected_stacks(&before, &after, &BTreeSet::new())).await?;
    if let Some(dir) = &args.policy_input {
        terminal::print(&(policy_input(&review, &engine.repo, dir)? + "\n"))?;
        return Ok(Exit::Success);
    }
    review.lines = SourceLines::of(&review, &after.tree, &git.tree(&head).await?, &before.tree).await;

    let merge_effect = match mode {
        PlanMode::Offline => MergeEffect::Preview,
        PlanMode::Full if settings.plan_only => MergeEffect::PlanOnly,
        PlanMode::Full => MergeEffect::MergeApplies,
    };
    let revisions = Revisions { head: head.clone(), base, base_branch: args.base, repo_url: None };
    let page = PlanPage::new(&review, Some(revisions), merge_effect);
    terminal::print(&match args.format.chosen() {
        Format::Markdown => page.comment(&page.stamp(&head, None), if args.full { Size::Whole } else { Size::Comment }),
        Format::Json => review.to_json()? + "\n",
        Format::Html => html_page("Carina plan", &[page.body(Size::Whole)]),
    })?;
    Ok(if page.has_failed() { Exit::Failure } else { Exit::Success })
}

fn policy_input(review: &Review, repo: &RepoName, dir: &Path) -> anyhow::Result<String> {
    let stack = &StackPath::new(&PathBuf::from_iter(dir.iter().filter(|step| *step != ".")));
    let Some((_, annotated)) = review.planned().find(|(one, _)| one.affected.path == *stack) else {
        let planned = Vec::from_iter(review.planned().map(|(one, _)| one.affected.path.as_str()));
        let known = if planned.is_empty() { "none".to_owned() } else { planned.join(", ") };
        bail!("the change has no plan of {stack}. Those that it has, from the top of the repository: {known}");
    };
    Ok(Subject { repo, stack, plan: &annotated.shown, cost: annotated.cost.as_ref(), pull_request: None }.to_json()?)
}

async fn commit(git: &Repository, revision: &str) -> anyhow::Result<ObjectId> {
    let found = git.resolve(revision).await.ok();
    found.with_context(|| format!("{revision:?} names no commit here. Check its spelling, or fetch it first"))
}

/// The user's own credentials and environment. They are not the apply's, so no permissions are simulated.
fn local_engine(global: &Global, evaluator: Evaluator) -> anyhow::Result<Engine> {
    let catalog = cloud::catalog();
    let ambient = AmbientAccess::new(Arc::new(Cloud::open(global.sandbox.as_deref(), catalog.clone())?));
    let access_control =
        Arc::new(AmbientAccess { environment: Environment::All, apply_role: ApplyRole::Unknown, ..ambient });
    let repo = RepoName::local();
    Ok(Engine { access_control, repo, catalog, caches: Caches::default(), evaluator, recent_reads: None })
}
