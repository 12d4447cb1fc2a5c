//! `demo`: a pull request from opening to merge, through the real workflow, on the sandbox.

mod repository;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anstyle::AnsiColor;
use anyhow::{Context, ensure};

use self::repository::{BRANCH, DemoRepository};
use super::{Exit, Global, terminal};
use crate::access::AmbientAccess;
use crate::cloud::Cloud;
use crate::event::{Event, EventKind};
use crate::forge::{Conclusion, Forge, RepoName};
use crate::render::html_page;
use crate::workflow::{Job, Runtime, Workflow};

const FILES: [(&str, &str); 3] = [
    ("stacks/network/main.crn", include_str!("../../../../examples/shop/stacks/network/main.crn")),
    ("stacks/app/main.crn", include_str!("../../../../examples/shop/stacks/app/main.crn")),
    ("modules/worker_queue/main.crn", include_str!("../../../../examples/shop/modules/worker_queue/main.crn")),
];
const CHANGE: &str = include_str!("../../../../examples/shop.patch");

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the comments as a web page. By default, a new file in the temporary folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

struct Stage {
    repo: RepoName,
    repository: DemoRepository,
    workflow: Workflow,
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let sandbox_dir = global.sandbox.clone().unwrap_or_else(|| folder.path().join("cloud"));
    let cloud = Cloud::open(Some(&sandbox_dir), Arc::new(carina_schema::Catalog::bundled()))?;
    let sandbox = cloud.sandbox().context("the demo runs only on the sandbox")?;
    ensure!(sandbox.resources()?.is_empty(), "the demo needs an empty sandbox, and {} is not", sandbox_dir.display());
    let stage = Stage::set(folder.path(), &cloud).await?;
    let repository = &stage.repository;

    step(1, "A repository has a network stack, an app stack that reads it, and a module")?;
    for (path, text) in FILES {
        let file = repository.dir.join(path);
        std::fs::create_dir_all(file.parent().unwrap_or(&repository.dir))?;
        std::fs::write(file, text)?;
        terminal::print(&format!("{path}\n"))?;
    }
    let pull = repository.open_pull("Add the shop")?;
    stage.handle(EventKind::PullChanged { pull }).await?;
    repository.merge(pull)?;
    stage.handle(EventKind::PullClosed { pull }).await?;
    terminal::print(&format!("\nThe simulated cloud now has their {} resources.\n", sandbox.resources()?.len()))?;

    step(2, "You open a pull request")?;
    let patch = folder.path().join("change.patch");
    std::fs::write(&patch, CHANGE)?;
    repository.git(&["apply", &patch.to_string_lossy()])?;
    terminal::print(CHANGE)?;
    let pull = repository.open_pull("Make room for more workers")?;

    step(3, "The bot comments with the plan")?;
    terminal::print(&stage.handle(EventKind::PullChanged { pull }).await?)?;

    step(4, "You merge, and the bot applies that plan")?;
    repository.merge(pull)?;
    terminal::print(&stage.handle(EventKind::PullClosed { pull }).await?)?;

    step(5, "Every stack is planned again")?;
    let review = stage.workflow.review_branch(repository, BRANCH).await?;
    ensure!(review.failures() == 0 && !review.has_changes(), "the plan after the apply is not empty");
    for stack in &review.stacks {
        terminal::print(&format!("{}: no changes\n", stack.affected.path))?;
    }

    let comments: Vec<_> = repository.comments(pull).await?.into_iter().map(|comment| comment.body).collect();
    let page = write_page(args.out, &html_page("Make room for more workers", &comments))?;
    terminal::print(&format!("\nTo see the comments as a reviewer would, open {}\n", page.display()))?;
    Ok(Exit::Success)
}

impl Stage {
    async fn set(folder: &Path, cloud: &Cloud) -> anyhow::Result<Self> {
        let repo = RepoName::try_from("demo/shop".to_owned()).map_err(anyhow::Error::msg)?;
        let access_control = Arc::new(AmbientAccess::new(Arc::new(cloud.clone())));
        let (cache, catalog) = (folder.join("cache"), cloud.catalog().clone());
        let workflow = Workflow::open(repo.clone(), &cache, access_control, catalog, Runtime::Service).await?;
        Ok(Self { repo, repository: DemoRepository::create(folder.join("shop"))?, workflow })
    }

    /// Returns what the bot said.
    async fn handle(&self, kind: EventKind) -> anyhow::Result<String> {
        let event = Event { repo: self.repo.clone(), default_branch: BRANCH.to_owned(), installation: None, kind };
        let handled = self.workflow.handle(&Job::new(&event, &self.repository)).await?;
        ensure!(
            handled.conclusion == Some(Conclusion::Success),
            "the demo did not go as planned:\n{}",
            handled.summary
        );
        Ok(format!("{}\n", handled.summary.trim_end()))
    }
}

fn step(number: usize, title: &str) -> std::io::Result<()> {
    let colour = terminal::colour_of(&std::io::stdout());
    let gap = if number == 1 { "" } else { "\n" };
    terminal::print(&format!(
        "{gap}{}\n\n",
        terminal::paint(colour, AnsiColor::Cyan, &format!("==> {number}. {title}"))
    ))
}

fn write_page(out: Option<PathBuf>, html: &str) -> anyhow::Result<PathBuf> {
    let path = match out {
        Some(path) => path,
        None => tempfile::Builder::new().prefix("carina-demo-").suffix(".html").tempfile()?.keep()?.1,
    };
    std::fs::write(&path, html).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
