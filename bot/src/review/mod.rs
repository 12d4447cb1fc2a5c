//! Base, head, state and cloud in; a [`Review`] out, as data.

mod causes;
mod embedded;
mod engine;
mod exposure;
mod formatting;
mod gather;
mod inline;
mod lookalikes;
mod mask;
mod model;
mod order;
mod permissions;
mod policies;
mod risk;
mod sameness;

pub use engine::{Access, Engine, Outlines};
pub use exposure::Exposure;
pub use gather::Comparison;
pub use inline::{inline_text, inline_value};
pub use mask::{mask, mask_value, stored_otherwise};
pub use model::*;
pub use order::in_dependency_order;
pub use permissions::{Permissions, Shortage, check_iam};
pub use policies::{Effect as PolicyEffect, Names, PolicyChange};
pub use risk::{destroys, holds_data, needs_leave};
pub use sameness::{PlanDelta, same_plan};
