//! Base, head, state and cloud in; a [`Review`] out, as data.
//!
//! `gather` plans each affected stack, `analysis` annotates each change, and `findings` decides what a reviewer must be
//! told first. `render` only puts that into words.

mod across_stacks;
mod analysis;
mod annotate;
mod findings;
mod folder;
mod gather;
mod inline;
mod model;

pub use analysis::exposure::Exposure;
pub use analysis::iam_diff::{Effect as PolicyEffect, Names, PolicyChange};
pub use analysis::iam_simulation::{MissingPermissions, Permissions, check_iam};
pub use findings::{Finding, FindingKind, Level, Loss, SourceLine, findings};
pub use folder::{Folder, order_of, review_folder};
pub use gather::Comparison;
pub use inline::{inline_text, inline_value};
pub use model::*;
