//! An [`Event`] in; plans, answers and applies out. The service, the Action and the demo share all of it.

mod command;
mod event;

pub use command::{Command, Mistake, parse as parse_command};
pub use event::*;
