//! State, planning and applying.
//!
//! Gathering ([`Stack`]), deciding ([`plan`]) and acting ([`apply`]) are apart. The cloud and the
//! store are behind the traits in [`provider`] and [`backend`].

pub mod apply;
pub mod backend;
mod backoff;
mod error;
pub mod plan;
pub mod provider;
mod secrets;
mod stack;
pub mod state;

pub use error::Error;
pub use secrets::Digest;
pub use stack::Stack;
