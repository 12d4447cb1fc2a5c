//! The commands that work on one stack's directory.

mod aws_answers;
mod bucket_settings;
mod certificates;
mod checks;
mod commands;
mod cost;
mod drift;
mod encrypt;
mod failures;
mod folders;
mod iam_policy;
mod identity;
mod import;
mod import_sources;
mod locking;
mod lookups;
mod modules;
mod objects;
mod project;
mod replacement;
mod retaining;
mod saved_plans;
mod secret_values;
mod secrets;
mod state_blocks;
mod stored_formats;

pub use certificates::site_with_certificate;
pub use objects::running;
pub use project::Project;
