//! A plan as data: its changes and values, its JSON, and how two plans compare.
//!
//! The planner makes these, and everything else only reads them. So code that shows, stores or judges a plan needs
//! nothing of how it was made.

mod coverage;
mod drift;
mod json;
mod model;
mod options;
mod sameness;
mod value;

use carina_lang::Reason;

pub(crate) use coverage::covers;
pub use coverage::{Uncovered, fits, uncovered};
pub use drift::Drift;
pub use json::{Cause, JsonChange, JsonPlan, Plain};
pub use model::*;
pub use options::{Goal, PlanOptions, Refresh, ReplaceRequest};
pub use sameness::{PlanDelta, same_plan};
pub use value::{Object, PlanValue, object};

/// The reference or the source that an Unknown waits for, as it is written.
pub fn waits_for(reason: &Reason) -> Option<&str> {
    match reason {
        Reason::GeneratedName => None,
        Reason::AfterApply { reference }
        | Reason::UpstreamRef { reference, .. }
        | Reason::PostCreateReadIncomplete { reference, .. }
        | Reason::LoopElement { collection: reference, .. }
        | Reason::Withheld { source: reference } => Some(reference),
    }
}
