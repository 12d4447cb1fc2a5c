//! Plans Carina pull requests and applies them on merge.
//!
//! Start at [`workflow::Workflow::handle`], which takes each event. `docs/architecture.md` follows a merge from there.

pub mod access;
mod action;
mod blocking;
pub mod checks;
pub mod cli;
pub mod cloud;
pub mod conflicts;
pub mod cost;
pub mod engine;
pub mod event;
pub mod finding;
pub mod fixes;
pub mod forge;
pub mod gate;
pub mod github;
mod iam_policy;
mod import;
mod inline;
mod json_text;
pub mod markers;
pub mod masking;
mod neighbours;
mod origins;
mod people;
pub mod policy;
pub mod problem;
pub mod records;
pub mod render;
pub mod repo;
pub mod review;
mod server;
mod stack_order;
mod state_cache;
mod state_pattern;
mod statements;
pub mod stored;
mod toml_text;
mod versioned;
pub mod workflow;
