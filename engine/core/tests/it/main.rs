//! The engine against a model of the cloud and of the store, in memory and on a simulated clock.

mod facts;
mod locking;
mod model;
mod properties;
mod respelling;
mod scenario;
mod simulation;
mod stack;
mod updates;
mod waiting;
