//! `fix` and `drift`, which take every stack below a directory.

use std::path::PathBuf;

use anyhow::Context;
use carina_core::plan::PlanOptions;

use super::workspace::{Reach, Workspace};
use super::{Exit, Global, folder, sources, terminal};
use crate::fixes::{OpenStack, Patch, keep_values, write_blocks};
use crate::masking::mask_drift;
use crate::problem::Problem;
use crate::render::drift_lines;
use crate::repo::StackPath;

#[derive(clap::Args)]
pub struct FixArgs {
    /// A stack's directory, or a folder of stacks. An object is handed over only between stacks below it
    #[arg(default_value = ".")]
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct DriftArgs {
    /// A stack's directory, or a folder of stacks
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Write what AWS has into the files
    #[arg(long)]
    keep: bool,
    /// Exit with 2 if anything has drifted
    #[arg(long, conflicts_with = "keep")]
    detailed_exitcode: bool,
}

pub async fn fix(args: FixArgs, global: &Global) -> anyhow::Result<Exit> {
    let (top, mut patch) = (Workspace::open(&args.dir, global, Reach::Cloud)?, Patch::default());
    let stacks = open_all(&top, &mut patch).await?;
    write_blocks(stacks, &top.loader.catalog, &mut patch).await;
    save(&patch, "No plan suggests a block.")
}

pub async fn drift(args: DriftArgs, global: &Global) -> anyhow::Result<Exit> {
    let (top, mut patch) = (Workspace::open(&args.dir, global, Reach::Cloud)?, Patch::default());
    let mut stacks = open_all(&top, &mut patch).await?;
    let states = stacks.iter().map(|one| ((&one.config.backend).into(), one.state.snapshot().state.clone().into()));
    let (all, mut drifted) = (PlanOptions { users: states.collect(), ..PlanOptions::default() }, 0);
    for stack in &mut stacks {
        let mut options = all.clone();
        options.users.remove(&(&stack.config.backend).into());
        let looking = async {
            let found = stack.state.drift(&stack.config, &options).await?;
            Ok((stack.state.has_moved_on(&top.loader.catalog).await?, found))
        };
        match looking.await.map_err(Problem::from_engine) {
            Err(problems) => patch.note_unplanned(&stack.path, &problems),
            Ok((true, _)) => {
                patch.left.push(format!("{} is being applied. Look again when that has ended", stack.path));
                patch.is_partial = true;
            }
            Ok((false, found)) if found.drift.count() == 0 => {}
            Ok((false, mut found)) => {
                drifted += found.drift.count();
                mask_drift(&mut found.drift, &mut found.plan);
                folder::heading(&stack.path, "")?;
                terminal::print(&terminal::inert(&(drift_lines(&found.drift).join("\n") + "\n\n")))?;
                if args.keep {
                    keep_values(stack, &options, &mut patch).await;
                }
            }
        }
    }
    if drifted > 0 {
        terminal::print(&format!("{} changed in AWS.\n", terminal::count(drifted, "resource")))?;
    }
    Ok(match save(&patch, if drifted == 0 { "No drift." } else { "" })? {
        Exit::Success if args.detailed_exitcode && drifted > 0 => Exit::Attention,
        exit => exit,
    })
}

async fn open_all(top: &Workspace, patch: &mut Patch) -> anyhow::Result<Vec<OpenStack>> {
    let mut stacks = Vec::new();
    for dir in sources::stack_dirs(&top.loader, &top.dir)? {
        let (path, workspace) = (StackPath::new(&dir), top.at(&dir));
        let opening = async {
            let config = folder::load(&workspace).await?;
            let state = workspace.stack(&config.backend).await.map_err(|error| vec![Problem::plain(&error)])?;
            Ok::<_, Vec<Problem>>(OpenStack { path: path.clone(), config, state, is_deleted: false })
        };
        match opening.await {
            Ok(stack) => stacks.push(stack),
            Err(problems) => patch.note_unplanned(&path, &problems),
        }
    }
    Ok(stacks)
}

/// `if_nothing` is said when there is nothing else to say.
fn save(patch: &Patch, if_nothing: &str) -> anyhow::Result<Exit> {
    for (path, edit) in &patch.files {
        let now = std::fs::read_to_string(path).ok();
        anyhow::ensure!(now == edit.before, "{} has changed meanwhile, so nothing was written", path.display());
    }
    // An `import` with no `removed` is refused, but a `removed` with no `import` would leave its object with no owner.
    let mut files = Vec::from_iter(&patch.files);
    files.sort_by_key(|(_, edit)| edit.after.contains("removed {"));
    for (path, edit) in files {
        let writing = match edit.before {
            Some(_) => sources::replace(path, &edit.after),
            None => std::fs::write(path, &edit.after),
        };
        writing.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let done = patch.done.iter().map(|line| format!("Written: {line}\n"));
    let left = patch.left.iter().map(|line| format!("Left: {line}\n"));
    let report = String::from_iter(done.chain(left));
    let is_silent = report.is_empty() && !if_nothing.is_empty();
    terminal::print(&terminal::inert(&if is_silent { format!("{if_nothing}\n") } else { report }))?;
    Ok(if patch.is_partial {
        Exit::Failure
    } else if patch.left.is_empty() {
        Exit::Success
    } else {
        Exit::Attention
    })
}
