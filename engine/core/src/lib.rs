//! State, planning and applying.
//!
//! Gathering ([`Stack`]), deciding ([`plan`]) and acting ([`apply`]) are apart. The cloud and the
//! store are behind the traits in [`provider`] and [`backend`].

pub mod apply;
pub mod backend;
mod backoff;
mod cloud;
mod diff;
mod error;
mod identity;
pub mod maintenance;
pub mod plan;
pub mod provider;
mod secrets;
mod session;
mod stack;
pub mod state;

pub use error::Error;
pub use secrets::Digest;
pub use stack::{Stack, open_site};

fn random_hex(digits: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect()
}

/// Two-space indent and a final newline, as Carina writes.
fn pretty_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut body = serde_json::to_vec_pretty(value).expect("stored types have only strings as keys");
    body.push(b'\n');
    body
}
