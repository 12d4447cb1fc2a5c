//! The dashboard, as `serve` and `demo --serve` give it.

mod access;
mod in_chromium;
mod pages;
pub mod site;
