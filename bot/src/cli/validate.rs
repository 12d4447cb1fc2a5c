//! `validate`.

use std::path::PathBuf;

use super::workspace::{Reach, Workspace};
use super::{Exit, Global, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A stack's or a module's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let workspace = Workspace::open(&args.dir, global, Reach::Offline)?;
    let validated = carina_lang::validate(&workspace.loader, &args.dir)?;
    terminal::show_diagnostics(&validated.warnings);
    terminal::print(&format!("The configuration is valid: {}.\n", terminal::count(validated.resources, "resource")))?;
    Ok(Exit::Success)
}
