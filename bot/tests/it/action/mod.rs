//! `action`, run as a runner would run it.

mod binary;
mod bootstrap;
mod drift;
mod events;
mod notifications;
mod overlapping;
mod runner;
mod under_act;
