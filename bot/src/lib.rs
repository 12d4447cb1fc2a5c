//! Plans Carina pull requests and applies them on merge.

pub mod cli;
pub mod cloud;
