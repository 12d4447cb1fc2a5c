//! `fmt`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use carina_lang::{Diagnostics, Loader, directory_of, path_in};
use similar::TextDiff;

use super::sources::{Depth, replace, source_files};
use super::{Exit, terminal, workspace};

#[derive(clap::Args)]
pub struct Args {
    /// A directory of .crn files, or one file
    #[arg(default_value = ".", value_name = "DIR|FILE")]
    path: PathBuf,
    /// Change nothing, list the files that would change, and fail if there are any
    #[arg(short, long)]
    check: bool,
    /// Change nothing, and print what would change
    #[arg(long)]
    diff: bool,
    /// Take subdirectories too, except hidden ones and links
    #[arg(short, long)]
    recursive: bool,
    /// Also rewrite older spellings in today's form
    #[arg(long)]
    upgrade: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let loader = workspace::offline_loader();
    let (mut has_changes, mut has_failed) = (false, false);
    for (dir, names) in sources(&args)? {
        let mut upgraded = if args.upgrade { carina_edit::upgrade(&loader, &dir) } else { Default::default() };
        for name in names {
            let path = path_in(&dir, &name);
            match format_file(&args, &loader, &path, upgraded.remove(&name)) {
                Ok(changes) => has_changes |= changes,
                Err(error) => {
                    terminal::show_error(&error);
                    has_failed = true;
                }
            }
        }
    }
    Ok(if has_failed || (args.check && has_changes) { Exit::Failure } else { Exit::Success })
}

/// Whether the file was not as it should be.
fn format_file(args: &Args, loader: &Loader, path: &Path, upgraded: Option<String>) -> anyhow::Result<bool> {
    let text = carina_lang::read_file(&*loader.files, path.to_owned()).map_err(Diagnostics::from)?.text;
    let formatted = carina_edit::format(path, upgraded.as_ref().unwrap_or(&text), &loader.catalog)?;
    if formatted == text {
        return Ok(false);
    }
    let name = terminal::inert(&path.display().to_string());
    if args.diff {
        terminal::print(&TextDiff::from_lines(&text, &formatted).unified_diff().header(&name, &name).to_string())?;
        return Ok(true);
    }
    if !args.check {
        replace(path, &formatted).with_context(|| format!("cannot write {name}"))?;
    }
    terminal::print(&format!("{name}\n"))?;
    Ok(true)
}

/// Each directory with the names of its files, in order.
fn sources(args: &Args) -> anyhow::Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    if let Some(name) = args.path.file_name().filter(|_| args.path.is_file()) {
        return Ok(vec![(directory_of(&args.path).to_owned(), vec![name.into()])]);
    }
    source_files(&args.path, if args.recursive { Depth::Recursive } else { Depth::Flat })
}
