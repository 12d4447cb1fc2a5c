//! Sends notifications to Slack and to plain webhooks.
//!
//! They wait among the records, and not in the service's queue: so the Action has them retried too, any node can tell
//! whether one was sent, and a node of an earlier release never meets one. A job only writes them there. The
//! [`Courier`] sends them, in a task for each receiver.

mod attempt;
mod bodies;
mod courier;
mod receivers;
mod request;

pub use courier::Courier;
pub use receivers::{Format, Receivers, Rule};
