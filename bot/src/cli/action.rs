//! `action`.

use super::{Exit, Global, signals};
use crate::action::{self, StepResult};
use crate::cloud::{self, Cloud};

pub async fn run(global: &Global) -> anyhow::Result<Exit> {
    action::start_log();
    let shutdown = signals::on_interrupt()?;
    Ok(match action::run(Cloud::open(global.sandbox.as_deref(), cloud::catalog()), &shutdown).await {
        StepResult::Skipped | StepResult::Success | StepResult::Waiting => Exit::Success,
        StepResult::Failure => Exit::Failure,
        StepResult::Interrupted => Exit::Interrupted,
    })
}
