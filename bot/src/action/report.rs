//! What a step hands back: its outputs, its summary and its status.

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use super::applied::Applied;
use super::environment::{temp_dir, variable};
use super::log;
use crate::forge::Conclusion;
use crate::review::Review;

/// GitHub drops a larger summary whole.
const LARGEST_SUMMARY: usize = 1_000_000;

/// From the mildest to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepResult {
    #[default]
    Skipped,
    Success,
    /// Something is held back until a person confirms it.
    Waiting,
    Failure,
    Interrupted,
}

impl StepResult {
    fn name(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Success => "success",
            Self::Waiting => "waiting",
            Self::Failure => "failure",
            Self::Interrupted => "interrupted",
        }
    }
}

#[derive(Default)]
pub(super) struct Report {
    pub result: StepResult,
    pub applied: Arc<Mutex<Applied>>,
    summary: String,
    review: Option<Review>,
}

impl Report {
    pub fn add(&mut self, conclusion: Option<Conclusion>, summary: &str, review: Option<Review>) {
        self.result = self.result.max(match conclusion {
            None | Some(Conclusion::Cancelled) => StepResult::Skipped,
            Some(Conclusion::Success) => StepResult::Success,
            Some(Conclusion::ActionRequired) => StepResult::Waiting,
            Some(Conclusion::Failure) => StepResult::Failure,
        });
        log::text(summary);
        if !summary.is_empty() && self.summary.len() + summary.len() < LARGEST_SUMMARY {
            self.summary.extend([summary, "\n"]);
        }
        self.review = review.or(self.review.take());
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        log::annotate("error", &format!("{error:#}"));
        self.result = self.result.max(StepResult::Failure);
    }

    pub fn publish(mut self) -> StepResult {
        if self.result == StepResult::Waiting {
            log::annotate("warning", "Something was not applied, and waits for a person. The summary says what.");
        }
        let written =
            append("GITHUB_STEP_SUMMARY", &self.summary).and_then(|()| append("GITHUB_OUTPUT", &self.outputs()?));
        if let Err(error) = written {
            self.fail(&error);
        }
        self.result
    }

    /// Every value is one line long, so none needs a delimiter.
    fn outputs(&self) -> anyhow::Result<String> {
        let totals = self.review.as_ref().map(Review::totals).unwrap_or_default();
        let outputs = [
            ("result", self.result.name().to_owned()),
            ("has-changes", self.review.as_ref().is_some_and(Review::has_changes).to_string()),
            ("create", totals.create.to_string()),
            ("update", totals.update.to_string()),
            ("replace", totals.replace.to_string()),
            ("delete", totals.delete.to_string()),
            ("plan-json-file", self.review.as_ref().map(save).transpose()?.unwrap_or_default()),
        ];
        let outputs = outputs.into_iter().chain(self.applied.lock().outputs());
        Ok(outputs.map(|(name, value)| format!("{name}={value}\n")).collect())
    }
}

/// Returns the file's path.
fn save(review: &Review) -> anyhow::Result<String> {
    let path = temp_dir().join(format!("carina-plan-{}.json", uuid::Uuid::new_v4().simple())).display().to_string();
    ensure!(!path.contains(['\r', '\n']), "RUNNER_TEMP holds a line break");
    std::fs::write(&path, review.to_json()?).with_context(|| format!("cannot write the plan to {path}"))?;
    Ok(path)
}

fn append(file_variable: &str, text: &str) -> anyhow::Result<()> {
    let Some(path) = variable(file_variable) else { return Ok(()) };
    let file = OpenOptions::new().append(true).create(true).open(&path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(|| format!("cannot write to {path}"))
}
