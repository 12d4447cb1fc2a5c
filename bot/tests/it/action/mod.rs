//! `action`, run as a runner would run it.

mod binary;
mod drift;
mod events;
mod runner;
mod under_act;
