//! `serve`, `setup` and `doctor`, against the fake GitHub, MiniStack and the sandbox on a port.

pub mod access;
mod cluster;
mod deployment;
mod doctor;
mod drift;
mod emulate;
mod encryption;
mod growth;
mod guardrails;
mod manual;
mod node;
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
