//! `state ...` and `force-unlock`: the commands that work on a state, and change nothing in the cloud.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use carina_core::maintenance::{Maintenance, Overwrite};
use carina_core::provider::ClientToken;
use carina_lang::{BackendConfig, S3Config};

use super::terminal::{self, count, inert};
use super::workspace::{LockArgs, Reach, Workspace};
use super::{Exit, Global, inspect, on_interrupt};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the resources in state
    List {
        /// The stack's directory
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Show what state holds, for every resource or for one
    Show(inspect::ShowArgs),
    /// Read every resource from AWS and save what is found
    Refresh(Locked),
    /// Turn a state of Carina's version 21 into version 10, one way, keeping a backup
    Convert(Locked),
    /// Move a state to the backend that the configuration now names
    Migrate {
        /// Where it is now: s3://BUCKET/KEY or a file
        #[arg(long, value_name = "LOCATION")]
        from: String,
        /// The region of that bucket, if it is not the new backend's
        #[arg(long, value_name = "REGION")]
        from_region: Option<String>,
        #[command(flatten)]
        target: Locked,
    },
    /// Save a state file, such as the one that an apply kept when its backend failed
    Push {
        /// The state to save
        file: PathBuf,
        /// Write it even if it is older than the stored state, or is another stack's
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        target: Locked,
    },
    /// Give up a request that an interrupted apply left open and that cannot be settled
    Discard {
        /// The request's token, from the apply's error
        token: String,
        #[command(flatten)]
        target: Locked,
    },
}

#[derive(clap::Args)]
pub struct Locked {
    /// The stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    lock: LockArgs,
}

#[derive(clap::Args)]
pub struct UnlockArgs {
    /// The lock's id, from the error that named its holder
    id: String,
    /// The stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub async fn run(command: Command, global: &Global) -> anyhow::Result<Exit> {
    let result = match command {
        Command::List { dir } => return inspect::list(&dir, global).await,
        Command::Show(args) => return inspect::show(args, global).await,
        Command::Refresh(target) => {
            let refreshed = target.open(global)?.refresh().await?;
            for address in &refreshed.unplaced {
                terminal::warn(&format!(
                    "{address} was not found, and is kept because state does not say where it was. Check the region \
                     and the credentials. If it was deleted, the next apply puts state right"
                ));
            }
            let changed = refreshed.changed.iter().map(|address| format!("{address}: changed\n"));
            let lines: String =
                changed.chain(refreshed.vanished.iter().map(|address| format!("{address}: gone\n"))).collect();
            format!("{lines}Refreshed: {} changed, {} gone.", refreshed.changed.len(), refreshed.vanished.len())
        }
        Command::Convert(target) => {
            let backup = target.open(global)?.convert().await?;
            terminal::warn(
                "this is one way: a Carina that writes version 21 may refuse the state now, so stop using it on this stack",
            );
            format!("Converted to version 10. The original is beside it, as {backup}.")
        }
        Command::Migrate { from, from_region, target } => {
            let maintenance = target.open(global)?;
            let destination = &maintenance.config.backend;
            let source = backend_at(&from, from_region, destination)?;
            let moved = count(maintenance.migrate(&source).await?, "resource");
            let left = match source {
                BackendConfig::Local { .. } => "The old file is set aside",
                BackendConfig::S3(_) => "The old object is still there: delete it once nothing points at it",
            };
            format!("Moved {moved} to {}. {left}.", carina_core::backend::StateLocation::from(destination))
        }
        Command::Push { file, force, target } => {
            let body = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let overwrite = if force { Overwrite::Anything } else { Overwrite::OnlyOlder };
            format!("Saved {}.", count(target.open(global)?.push(&body, overwrite).await?, "resource"))
        }
        Command::Discard { token, target } => {
            let intent = target.open(global)?.discard(&ClientToken(token)).await?;
            format!("Discarded the request for {}.", intent.address)
        }
    };
    terminal::print(&inert(&(result + "\n")))?;
    Ok(Exit::Success)
}

pub async fn force_unlock(args: UnlockArgs, global: &Global) -> anyhow::Result<Exit> {
    let workspace = Workspace::open(&args.dir, global, Reach::Cloud)?;
    let store = carina_core::open_store(&*workspace.connector, &workspace.backend()?).await?;
    carina_core::state::force_unlock(&store, &args.id).await?;
    terminal::print(&inert(&format!("Unlocked {}.\n", store.location)))?;
    Ok(Exit::Success)
}

impl Locked {
    fn open(&self, global: &Global) -> anyhow::Result<Maintenance> {
        let workspace = Workspace::open(&self.dir, global, Reach::Cloud)?;
        let (config, connector) = (workspace.load()?, Arc::clone(&workspace.connector));
        Ok(Maintenance { connector, config, locking: self.lock.locking(), interrupt: on_interrupt()? })
    }
}

fn backend_at(location: &str, region: Option<String>, destination: &BackendConfig) -> anyhow::Result<BackendConfig> {
    let Some(object) = location.strip_prefix("s3://") else {
        return Ok(BackendConfig::Local { path: location.into() });
    };
    let Some((bucket, key)) = object.split_once('/').filter(|(bucket, key)| !bucket.is_empty() && !key.is_empty())
    else {
        bail!("{location} names no object. Write s3://BUCKET/KEY");
    };
    let region = region.or_else(|| if let BackendConfig::S3(s3) = destination { s3.region.clone() } else { None });
    Ok(BackendConfig::S3(S3Config {
        bucket: bucket.to_owned(),
        key: key.to_owned(),
        region,
        encryption: carina_lang::Encryption::default(),
        auto_create: false,
    }))
}
