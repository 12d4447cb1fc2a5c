//! Base, head, state and cloud in; a [`Review`] out, as data.
//!
//! `gather` plans each affected stack, `analysis` annotates each change, and `alerts` decides what a reviewer must be
//! told first. `render` only puts that into words.

mod across_stacks;
mod alerts;
mod analysis;
mod annotate;
mod declarations;
mod folder;
mod gather;
mod guardrails;
mod lines;
mod model;
mod weight;

pub use alerts::{Alert, AlertKind, Loss, SourceLine, Urgency, alerts};
pub use analysis::iam_diff::{Names, PolicyChange};
pub use analysis::iam_simulation::{MissingPermissions, Permissions, check_iam};
pub use analysis::renames::lookalikes;
pub use analysis::revert::Lasting;
pub use folder::{Folder, order_of, review_folder};
pub use gather::Comparison;
pub use guardrails::Scrutiny;
pub use lines::{Line, SourceLines};
pub use model::*;

pub use crate::inline::{inline_text, inline_value};
pub use crate::statements::Effect as PolicyEffect;
