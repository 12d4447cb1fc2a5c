//! Turns reviews and results into markdown, through the files in `templates/`, and a review into JSON.
//!
//! Text from a repository, a person or AWS reaches a page only through one of the types in [`text`], which
//! show it as code. So it can start no link, mention, command or HTML.

mod alerts;
mod blocking;
mod budget;
mod change_notes;
mod change_rows;
mod checks;
mod conflict;
mod cost;
mod diff;
mod drift;
mod findings;
mod footer;
mod html;
mod json;
mod notification;
mod patch;
mod permissions;
mod plan;
mod progress;
mod reasons;
mod reply;
mod result;
mod revert;
mod section;
mod sentence;
mod status;
mod still_live;
mod text;
mod unknowns;
mod value;

pub use budget::Size;
pub use change_notes::change_notes;
pub use checks::{plan_annotations, plan_check};
pub use conflict::conflict_text;
pub use cost::monthly_change;
pub use drift::{
    DriftKey, DriftStatus, drift_copy, drift_gone, drift_issue, drift_lines, drift_summary, last_comment_before,
    shows_the_same, with_last_comment,
};
pub use findings::finding_text;
pub use html::html_page;
pub use json::JsonDiagnostic;
pub use notification::{drift_details, notification_lines, notification_title, outcome_details};
pub use patch::{Delivered, NotCommitted, keep_pull};
pub use plan::{PlanPage, Revisions, SinceLastPush, plan_markdown};
pub use progress::{Activity, Stage, progress};
pub use reasons::{Reason, reasons, verb};
pub use reply::{Notice, Refusal, Retry};
pub use result::{ResultKind, ResultPage};
pub use section::problem_text;
pub use sentence::{Piece, Sentence, Subject};
pub use status::StatusPage;
pub use still_live::still_live;
pub use text::{count, one_line};
pub use value::{Line, both_values, change_lines, difference_lines, sent_and_stored};

pub use crate::review::inline_value;

/// Renders a template, leaving at most one blank line in a row.
fn markdown(template: &impl askama::Template) -> String {
    let text = template.render().expect("writing plain values to a string does not fail");
    let mut tidy = String::with_capacity(text.len());
    for line in text.trim().lines().map(str::trim_end) {
        if !(line.is_empty() && tidy.ends_with("\n\n")) {
            tidy.push_str(line);
            tidy.push('\n');
        }
    }
    tidy
}
