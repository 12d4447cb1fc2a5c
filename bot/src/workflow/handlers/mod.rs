//! One function for each kind of event, grouped by feature. Each reads the present state of things first, since an event
//! may be late or repeated.

mod accept;
mod answer;
mod apply_command;
mod before_merge;
pub(super) mod command;
pub(super) mod confirm;
pub(super) mod drift;
mod drift_commands;
mod fix;
pub(super) mod merge_group;
mod plan_command;
pub(super) mod pull_changed;
pub(super) mod pull_closed;
pub(super) mod push;
mod status;
mod unlock;
