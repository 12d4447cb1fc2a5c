//! The comment on a pull request that was applied and then closed without merging.

use askama::Template;

use super::budget::{Size, fit};
use super::diff::DiffBlock;
use super::section::ProblemView;
use super::text::{Code, Truncated, count};
use crate::markers::CommentKey;
use crate::review::Review;

#[derive(Template)]
#[template(path = "apply/still_live.md")]
struct StillLive {
    default_branch: Code,
    stacks: Truncated<(Code, Result<DiffBlock, Truncated<ProblemView>>)>,
}

/// `revert` plans the default branch over what it applied.
pub fn still_live(key: &CommentKey, revert: &Review, default_branch: &str) -> String {
    let body = fit(Size::Comment, |detail| {
        let stacks = Truncated::of(&revert.stacks, detail.stack_sections).map(|stack| {
            let outcome = match &stack.outcome {
                Ok(annotated) => Ok(DiffBlock::new(&annotated.shown, &[], detail)),
                Err(problems) => Err(Truncated::of(problems, detail.severe_rows)
                    .map(|problem| ProblemView::new(problem, detail.line_width))),
            };
            (Code::new(&stack.affected.path), outcome)
        });
        super::markdown(&StillLive { default_branch: Code::new(default_branch), stacks })
    });
    format!("{key}\n{body}")
}
