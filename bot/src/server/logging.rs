//! The service's log, on standard error.

use std::io::IsTerminal;

use anyhow::Context;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::settings::LogFormat;

/// Only our own crates are heard: at their lower levels, HTTP libraries print tokens and state.
pub(super) fn start(format: Option<LogFormat>) -> anyhow::Result<()> {
    let by_default = if std::io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_target(false);
    let lines = match format.unwrap_or(by_default) {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let ours = Targets::new().with_target("carina", Level::INFO).with_default(LevelFilter::OFF);
    tracing_subscriber::registry().with(lines).with(ours).try_init().context("cannot start the log")?;
    std::panic::set_hook(Box::new(|panic| tracing::error!("this is a fault in carina-bot; please report it: {panic}")));
    Ok(())
}
