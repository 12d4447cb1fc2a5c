//! `action`, run as a runner would run it.

mod drift;
mod events;
mod runner;
