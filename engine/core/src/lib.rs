//! State, planning and applying.
//!
//! Gathering ([`Stack`]), deciding (`planner`, which makes a [`plan::Plan`]) and acting ([`apply`]) are apart. The cloud
//! and the store are behind the traits in [`provider`] and [`backend`].

pub mod apply;
pub mod backend;
pub mod claims;
mod cloud;
mod context;
mod diff;
mod digest;
mod error;
mod identity;
mod lock_info;
pub mod maintenance;
mod moment;
pub mod plan;
mod planner;
pub mod prices;
pub mod provider;
pub mod recent_reads;
pub mod retry;
mod schedule;
mod secrets;
mod session;
mod stack;
pub mod state;
mod survey;

pub use digest::Digest;
pub use error::Error;
pub use planner::preview;
pub use secrets::digest_of;
pub use stack::{Drifted, Stack, has_moved_on, open_store};
pub use survey::Survey;

fn random_hex(digits: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect()
}

/// Two-space indent and a final newline, as Carina writes.
fn pretty_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut body = serde_json::to_vec_pretty(value).expect("stored types have only strings as keys");
    body.push(b'\n');
    body
}
