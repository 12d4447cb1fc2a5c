//! A git repository as data: its objects, its stacks, its settings and what a change affects.
//!
//! Nothing here checks a file out or runs anything that a repository holds.

mod ancestry;
mod blobs;
mod command;
mod dirs;
mod files;
mod foresight;
mod freeze;
mod git;
mod index;
mod object_id;
mod others;
mod partial;
pub mod plan_only;
mod scope;
mod settings;
mod submodules;
mod tree;

pub use ancestry::Ancestry;
pub use command::GitError;
pub use files::RepositoryFiles;
pub use freeze::FreezePeriod;
pub use git::{CommitRange, Merged, Remote, Repository};
pub use index::{StackIndex, StackPath, SummaryCache};
pub use object_id::ObjectId;
pub use others::{Fetch, Origin, Origins, OtherRepositories, RepositoryCaches, Unfetched};
pub use scope::{AffectedStack, PlannedBecause, StateConflict, affected_stacks};
pub use settings::{ApplyMode, SETTINGS_FILE, Settings, SettingsError};
pub use tree::Tree;

pub use crate::people::Applier;
