//! `action`.

use super::{Exit, Global, signals};
use crate::action::{self, Verdict};
use crate::cloud::{self, Cloud};

pub async fn run(global: &Global) -> anyhow::Result<Exit> {
    action::start_log();
    let shutdown = signals::on_interrupt()?;
    Ok(match action::run(Cloud::open(global.sandbox.as_deref(), cloud::catalog()), &shutdown).await {
        Verdict::Skipped | Verdict::Success | Verdict::Waiting => Exit::Success,
        Verdict::Failure => Exit::Failure,
        Verdict::Interrupted => Exit::Interrupted,
    })
}
