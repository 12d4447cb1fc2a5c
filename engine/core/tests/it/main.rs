//! The engine against a model of the cloud and of the store, in memory and on a simulated clock.

mod differences;
mod editions;
mod facts;
mod identity;
mod locking;
mod model;
mod previews;
mod properties;
mod recent_reads;
mod replacement;
mod respelling;
mod scenario;
mod secrets;
mod simulation;
mod stack;
mod state_blocks;
mod updates;
mod waiting;
mod write_only;
