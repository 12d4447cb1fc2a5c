//! `demo`: a pull request from opening to merge, through the real workflow, on the sandbox.

mod dashboard;
mod repository;
mod stage;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anstyle::AnsiColor;
use anyhow::{Context, ensure};

use self::repository::BRANCH;
use self::stage::{CHANGE, FILES, Stage};
use super::{Exit, Global, terminal};
use crate::cloud::Cloud;
use crate::event::EventKind;
use crate::forge::Forge;
use crate::render::html_page;
use crate::workflow::Display;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the comments as a web page. By default, a new file in the temporary folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Show the dashboard instead, on a repository that has a stack of each status
    #[arg(long, conflicts_with = "out")]
    serve: bool,
    /// Where to serve it. It has no sign-in, so this must be a loopback address [default: 127.0.0.1 and a free port]
    #[arg(long, value_name = "ADDR", requires = "serve", value_parser = dashboard::loopback)]
    listen: Option<SocketAddr>,
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let sandbox_dir = global.sandbox.clone().unwrap_or_else(|| folder.path().join("cloud"));
    let cloud = Cloud::open(Some(&sandbox_dir), Arc::new(carina_schema::Catalog::bundled()))?;
    let sandbox = cloud.sandbox().context("the demo runs only on the sandbox")?;
    ensure!(sandbox.resources()?.is_empty(), "the demo needs an empty sandbox, and {} is not", sandbox_dir.display());
    if args.serve {
        return dashboard::serve(folder.path(), &cloud, args.listen).await;
    }
    let stage = Stage::set(folder.path(), &cloud, Display::Commands).await?;
    let repository = &stage.repository;

    step(1, "A repository has a network stack, an app stack that reads it, and a module")?;
    for (path, text) in FILES {
        repository.write(path, text)?;
        terminal::print(&format!("{path}\n"))?;
    }
    let pull = repository.open_pull("Add the shop")?;
    stage.handle(EventKind::PullChanged { pull }).await?;
    repository.merge(pull)?;
    stage.handle(EventKind::PullClosed { pull }).await?;
    terminal::print(&format!("\nThe simulated cloud now has their {} resources.\n", sandbox.resources()?.len()))?;

    step(2, "You open a pull request")?;
    stage.apply_patch()?;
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
