//! What can be said about a change beyond the plan: why it happens, and what it does to access.

pub(super) mod causes;
pub(super) mod formatting;
pub(super) mod iam_diff;
pub(super) mod iam_simulation;
pub(super) mod renames;
pub(super) mod revert;
