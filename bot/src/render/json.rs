//! A review as `--format json` prints it. Programs rely on this shape, so it only ever grows.

use carina_core::plan::JsonPlan;
use carina_lang::Location;
use serde::Serialize;

use super::problem_text;
use crate::review::{Basis, Explained, Review, StackReview};

#[derive(Serialize)]
struct JsonReview<'a> {
    format_version: u32,
    stacks: Vec<JsonStack<'a>>,
}

#[derive(Serialize)]
struct JsonStack<'a> {
    path: &'a str,
    /// The head was compared with the base's files only.
    preview: bool,
    /// Null if there are errors.
    plan: Option<JsonPlan<'a>>,
    errors: Vec<JsonError<'a>>,
}

#[derive(Serialize)]
struct JsonError<'a> {
    message: String,
    location: Option<&'a Location>,
}

impl Review {
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(&JsonReview { format_version: 1, stacks: self.stacks.iter().map(stack).collect() })
    }
}

fn stack(stack: &StackReview) -> JsonStack<'_> {
    let problems = stack.outcome.as_ref().err().into_iter().flatten();
    JsonStack {
        path: stack.target.path.as_str(),
        preview: stack.basis != Basis::Cloud,
        plan: stack.outcome.as_ref().ok().map(plan),
        errors: problems
            .map(|problem| JsonError { message: problem_text(problem), location: problem.location() })
            .collect(),
    }
}

fn plan(explained: &Explained) -> JsonPlan<'_> {
    let mut plan = JsonPlan::from(&explained.shown);
    let listed = explained.changes().filter(|(change, _)| change.template_of.is_none());
    for (json, (_, note)) in plan.changes.iter_mut().zip(listed) {
        json.cause = note.cause;
    }
    plan
}
