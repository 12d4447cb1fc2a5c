//! `serve`, `setup` and `doctor`, against the fake GitHub, MiniStack and the sandbox on a port.

pub mod access;
mod cluster;
mod dashboard;
mod deployment;
mod doctor;
mod drift;
mod emulate;
mod encryption;
mod github_as_it_is;
mod growth;
mod guardrails;
#[cfg(target_os = "linux")]
mod machine;
mod manual;
mod network;
mod node;
mod notifications;
mod notifying;
mod octocrab;
mod pull_requests;
mod queueing;
mod quirks;
mod rare_requests;
mod recovery;
mod routes;
mod settings;
mod setup;
mod upgrade;
pub mod world;
