//! The comment that stands while an apply runs, until its result takes its place.

use std::collections::BTreeMap;

use askama::Template;
use carina_core::apply::{Delay, Task};

use super::text::{Code, Truncated, count};
use crate::markers::{CommentKey, PENDING};
use crate::repo::StackPath;

/// How far one stack's apply has got.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub waiting_for: Option<String>,
    pub tasks: Option<usize>,
    pub finished: usize,
    pub running: Vec<Task>,
    /// Those of `running` that AWS has refused for now.
    pub delayed: Vec<(Task, Delay)>,
}

#[derive(Template)]
#[template(path = "apply/progress.md")]
struct Progress<'a> {
    stacks: Truncated<(&'a StackPath, &'a Activity)>,
    interrupted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Running,
    Interrupted,
}

pub fn progress(key: &CommentKey, stacks: &BTreeMap<StackPath, Activity>, stage: Stage) -> String {
    let interrupted = stage == Stage::Interrupted;
    format!("{key}\n{PENDING}\n{}", super::markdown(&Progress { stacks: Truncated::of(stacks, 20), interrupted }))
}

fn running_names(activity: &Activity) -> Truncated<Code> {
    Truncated::codes(activity.running.iter().map(|task| &task.address.name), 4)
}
