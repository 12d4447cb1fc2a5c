//! Has policies run in child processes, a few at a time, and makes a finding of whatever goes wrong there.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::child::{Answer, COMMAND, Limits, Request};
use super::{PolicyError, PolicySet, Subject, verdict};
use crate::finding::{Finding, FindingId, Level, Source};

const FAILED: &str = "policy-failed";
const CHILDREN_AT_ONCE: usize = 4;
const LARGEST_ANSWER: u64 = 4 << 20;
/// For a child that gets no share of the processor, and so never reaches its limit.
const LONGEST_WAIT: Duration = Duration::from_mins(2);
const SIGABRT: i32 = 6;
const SIGXCPU: i32 = 24;

/// Its clones share one limit on children.
#[derive(Clone)]
pub struct Evaluator {
    /// `None` if this process's own binary cannot be found.
    program: Option<PathBuf>,
    limits: Limits,
    operator: PolicySet,
    turns: Arc<Semaphore>,
}

impl Default for Evaluator {
    fn default() -> Self {
        Self {
            program: std::env::current_exe().ok(),
            limits: Limits::default(),
            operator: PolicySet::default(),
            turns: Arc::new(Semaphore::new(CHILDREN_AT_ONCE)),
        }
    }
}

impl Evaluator {
    /// For a process that is not `carina-bot` itself.
    pub fn running(program: &Path, limits: Limits) -> Self {
        Self { program: Some(program.to_owned()), limits, ..Self::default() }
    }

    /// Reads and checks the operator's policies, if there is a folder of them.
    pub async fn with_policy_dir(self, dir: Option<&Path>) -> anyhow::Result<Self> {
        let Some(dir) = dir else { return Ok(self) };
        let unusable = || format!("cannot use the policies in {}", dir.display());
        std::fs::read_dir(dir).with_context(unusable)?;
        let operator = PolicySet::of_operator(dir);
        self.check(&operator).await.with_context(unusable)?;
        Ok(Self { operator, ..self })
    }

    /// Whether any policy would be asked, given the repository's.
    pub fn has_policies(&self, repository: &PolicySet) -> bool {
        !self.operator.is_empty() || !repository.is_empty()
    }

    /// Finds the mistakes that show without a plan.
    pub async fn check(&self, set: &PolicySet) -> Result<(), PolicyError> {
        self.ask(set, None::<()>).await.map(drop)
    }

    /// Those of the operator's policies, and of the repository's. They have no location in the stack's files yet.
    pub async fn findings(&self, repository: &PolicySet, subject: Subject<'_>) -> Vec<Finding> {
        if !self.has_policies(repository) || !subject.plan.has_changes() {
            return Vec::new();
        }
        let (plan, masked) = subject.masked_plan();
        let input = subject.input(&plan);
        let answers = tokio::join!(self.ask(&self.operator, Some(&input)), self.ask(repository, Some(&input)));
        let mut findings = Vec::new();
        for (source, answer) in [(Source::Operator, answers.0), (Source::Repository, answers.1)] {
            match answer {
                Ok(verdicts) => findings.extend(verdict::findings(verdicts, source, &plan, &masked)),
                Err(error) => findings.push(failure(source, &masked.redact(&error.to_string()))),
            }
        }
        findings
    }

    async fn ask(&self, set: &PolicySet, input: Option<impl Serialize>) -> Answer {
        if set.is_empty() {
            return Ok(Vec::new());
        }
        let request = Request { limits: self.limits, sources: &*set.0.clone()?, input };
        let _turn = self.turns.acquire().await;
        match tokio::time::timeout(LONGEST_WAIT, self.run(&request)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => Err(PolicyError::new(format!("{error:#}"))),
            Err(_) => Err(PolicyError::new("they gave no answer in two minutes")),
        }
    }

    async fn run(&self, request: &impl Serialize) -> anyhow::Result<Answer> {
        let request = serde_json::to_vec(request)?;
        let mut command = Command::new(self.program.as_ref().context("carina-bot cannot find its own binary")?);
        // By default the allocator sets a gibibyte aside at the start, which the limit would then not cover.
        command.arg(COMMAND).env_clear().env("MIMALLOC_ARENA_RESERVE", "32MiB");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child = command.spawn().context("carina-bot cannot start its own binary")?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        // If it has died, its status says more than the broken pipe.
        let _ = stdin.write_all(&request).await;
        drop(stdin);
        let mut answer = Vec::new();
        stdout.take(LARGEST_ANSWER).read_to_end(&mut answer).await?;
        anyhow::ensure!((answer.len() as u64) < LARGEST_ANSWER, "they gave over 4 MiB of findings");
        let (status, Limits { seconds, mebibytes }) = (child.wait().await?, self.limits);
        match status.signal() {
            Some(SIGXCPU) => anyhow::bail!("they ran for over {seconds} s, and were stopped"),
            Some(SIGABRT) => {
                anyhow::bail!("they needed over {mebibytes} MiB of memory or nested too deep, and were stopped")
            }
            _ => anyhow::ensure!(status.success(), "their process ended with {status}"),
        }
        Ok(serde_json::from_slice(&answer)?)
    }
}

fn failure(source: Source, cause: &str) -> Finding {
    let whose = if source == Source::Operator { "The operator's policies" } else { "The repository's policies" };
    Finding {
        id: FindingId(FAILED.to_owned()),
        level: Level::Deny,
        source,
        message: format!("{whose} could not be asked: {cause}"),
        resource: None,
        path: None,
        location: None,
        acceptance: None,
    }
}
