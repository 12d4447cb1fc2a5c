//! Stand-ins that the tests run against, and the helpers that they share.

pub mod aws;
pub mod browser;
pub mod editor;
pub mod gateway;
pub mod github;
pub mod machine;
pub mod process;
pub mod receiver;
pub mod text;
