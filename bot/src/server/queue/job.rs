//! What the queue stores.

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::event::{Event, Lane};
use crate::forge::{InstallationId, PullNumber, RepoName};
use crate::github::Installed;
use crate::repo::ObjectId;
use crate::versioned;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedJob {
    /// The webhook's delivery, or the timer's tick, that led to it.
    pub delivery: String,
    pub task: Task,
    /// A pull request's head when the event was sent. Once that has moved on, a later job does this one's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Event(Event),
    /// Look for what lost webhooks would have asked for.
    CatchUp(Installed),
    Drift(Installed),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format_version: u32,
    job: T,
}

impl QueuedJob {
    pub fn new(delivery: &str, task: Task) -> Self {
        Self { delivery: delivery.to_owned(), task, head: None }
    }

    pub fn encode(&self) -> serde_json::Result<String> {
        serde_json::to_string(&Envelope { format_version: FORMAT_VERSION, job: self })
    }

    pub fn decode(body: &str) -> anyhow::Result<Self> {
        let envelope: Envelope<Self> =
            versioned::decode(body.as_bytes(), FORMAT_VERSION).context("cannot read the job")?;
        Ok(envelope.job)
    }
}

impl Task {
    pub fn repo(&self) -> &RepoName {
        match self {
            Self::Event(event) => &event.repo,
            Self::CatchUp(installed) | Self::Drift(installed) => &installed.repo,
        }
    }

    pub fn installation(&self) -> Option<InstallationId> {
        match self {
            Self::Event(event) => event.installation,
            Self::CatchUp(installed) | Self::Drift(installed) => Some(installed.installation),
        }
    }

    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::Event(event) => event.kind.pull(),
            Self::CatchUp(_) | Self::Drift(_) => None,
        }
    }

    /// For the log.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Event(event) => event.kind.lane().name(),
            Self::CatchUp(_) => "catch-up",
            Self::Drift(_) => "drift",
        }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Event(event) => event.kind.lane(),
            Self::CatchUp(_) | Self::Drift(_) => Lane::Plan,
        }
    }

    /// Tasks of one group run one at a time. GitHub's events do not always agree on a name's case.
    pub fn group(&self) -> String {
        let group = match self {
            Self::Event(event) => event.group(),
            Self::CatchUp(installed) => format!("{}/catch-up", installed.repo),
            Self::Drift(installed) => format!("{}/drift", installed.repo),
        };
        group.to_ascii_lowercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_jobs_of_version_1_are_read_and_written_alike() {
        let first = include_str!("../../../tests/fixtures/jobs-v1.jsonl");
        let later = [
            include_str!("../../../tests/fixtures/jobs-v1-guardrails.jsonl"),
            include_str!("../../../tests/fixtures/jobs-v1-status.jsonl"),
            include_str!("../../../tests/fixtures/jobs-v1-rerun-all.jsonl"),
        ];
        for line in first.lines().chain(later.into_iter().flat_map(str::lines)) {
            assert_eq!(QueuedJob::decode(line).unwrap().encode().unwrap(), line);
        }
    }

    #[test]
    fn a_newer_job_asks_for_an_upgrade() {
        let error = QueuedJob::decode(r#"{"format_version":2,"jobs":[]}"#).unwrap_err();
        assert_eq!(format!("{error:#}"), "cannot read the job: it has format version 2; upgrade carina-bot");
    }
}
