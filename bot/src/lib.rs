//! Plans Carina pull requests and applies them on merge.

pub mod access;
mod action;
pub mod cli;
pub mod cloud;
pub mod forge;
pub mod github;
pub mod policy;
pub mod records;
pub mod render;
pub mod repo;
pub mod review;
mod server;
mod state_pattern;
mod toml_text;
mod versioned;
pub mod workflow;
