//! Stand-ins that the tests run against.

pub mod aws;
pub mod editor;
pub mod github;
