//! A git repository as data: its objects, its stacks, its settings and what a change affects.
//!
//! Nothing here checks a file out or runs anything that a repository holds.

mod blobs;
mod git;
mod scope;
mod settings;
mod survey;
mod tree;

pub use git::{Advance, GitError, Merged, ObjectId, Remote, Repository};
pub use scope::{Conflict, PlannedBecause, Target, affected};
pub use settings::{Applier, SETTINGS_FILE, Settings, SettingsError};
pub use survey::{OutlineCache, StackPath, Survey};
pub use tree::Tree;
