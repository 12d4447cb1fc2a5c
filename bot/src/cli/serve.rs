//! `serve`.

use super::{Exit, Global, signals};
use crate::authorities;
use crate::cloud::{self, Cloud};
use crate::server::{self, Options, Settings};

pub async fn run(options: Options, global: &Global) -> anyhow::Result<Exit> {
    let (settings, cloud) = prepare(options, global)?;
    let stopping = signals::on_interrupt_with(|| tracing::info!("stopping: taking no more jobs"))?;
    server::run(settings, cloud, stopping).await?;
    Ok(Exit::Success)
}

/// `doctor` starts from this too, so that it tries what the service would get.
pub(super) fn prepare(options: Options, global: &Global) -> anyhow::Result<(Settings, Cloud)> {
    let settings = options.resolve()?;
    if global.sandbox.is_some() {
        settings.check_for_sandbox()?;
    }
    settings.ca_file.iter().try_for_each(|file| authorities::trust_with_git(file, &settings.data_dir))?;
    let cloud = Cloud::open(global.sandbox.as_deref(), cloud::catalog())?;
    Ok((settings, cloud))
}
