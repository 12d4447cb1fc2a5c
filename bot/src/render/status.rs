//! The answer to `/carina status`.

use askama::Template;

use super::budget::{Size, fit};
use super::reasons::reasons;
use super::text::{Code, Truncated, count};
use crate::forge::RepoName;
use crate::status::{StackOverview, Status};

#[derive(Debug)]
pub struct StatusPage {
    pub repo: RepoName,
    pub stacks: Vec<StackOverview>,
    pub problems: Vec<String>,
    pub dashboard_url: Option<String>,
}

#[derive(Template)]
#[template(path = "reply/status.md")]
struct StatusView<'a> {
    counts: Vec<(usize, Status)>,
    problems: Truncated<Code>,
    explained: Truncated<Explained>,
    rows: Truncated<&'a StackOverview>,
    dashboard_url: Option<&'a str>,
}

struct Explained {
    path: Code,
    status: Status,
    /// Markdown, a line each.
    reasons: Truncated<String>,
}

impl StatusPage {
    pub(super) fn markdown(&self) -> String {
        let mut stacks = Vec::from_iter(&self.stacks);
        stacks.sort_by_key(|stack| stack.status());
        let number = |status| (stacks.iter().filter(|stack| stack.status() == status).count(), status);
        let is_notable = |stack: &&&StackOverview| stack.needs_attention() || stack.status() == Status::Applying;
        fit(Size::Comment, |detail| {
            let explain = |stack: &&StackOverview| Explained {
                path: Code::new(&stack.path),
                status: stack.status(),
                reasons: Truncated::of(reasons(stack, Some(&self.repo)), detail.in_sentence).map(|reason| {
                    Vec::from_iter(reason.why.iter().chain(&reason.next).map(|one| one.markdown())).join(" ")
                }),
            };
            super::markdown(&StatusView {
                counts: Status::ALL.into_iter().map(number).filter(|(number, _)| *number > 0).collect(),
                problems: Truncated::of(&self.problems, detail.in_sentence).map(Code::long),
                explained: Truncated::of(stacks.iter().filter(is_notable), detail.stack_sections).map(explain),
                rows: Truncated::of(stacks.iter().copied(), detail.table_rows),
                dashboard_url: self.dashboard_url.as_deref(),
            })
        })
    }
}
