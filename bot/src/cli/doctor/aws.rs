//! The queue, the roles and the buckets.

use std::collections::BTreeSet;

use carina_core::backend::{Backend, BackendError, Condition, StateLocation, Version, get_with_retry};
use carina_core::provider::Connector;
use carina_lang::{BackendConfig, ProviderSettings, S3Config};
use carina_schema::ProviderKind;

use super::Findings;
use crate::access::{AccessControl, AccessOptions, ApplyRole, Purpose, RuleBasedAccess};
use crate::cloud::Cloud;
use crate::forge::RepoName;
use crate::records::RecordsHome;
use crate::repo::StackPath;
use crate::server::SqsQueue;

pub(super) async fn check_queue(findings: &mut Findings, url: &str) {
    let fix = "Check `queue_url`, and allow the service sqs:GetQueueAttributes, SendMessage, ReceiveMessage, \
               ChangeMessageVisibility and DeleteMessage on it.";
    match findings.or_fail("the queue", SqsQueue::open(url).await, fix) {
        Some(queue) if queue.has_dead_letter_queue() => findings.pass("the queue answers, and has a dead-letter queue"),
        Some(_) => findings.warn(
            "the queue has no dead-letter queue, so a job that keeps failing is only logged",
            "Give it a redrive policy with a maxReceiveCount of 12.",
        ),
        None => {}
    }
}

pub(super) async fn check_identities(findings: &mut Findings, cloud: &Cloud, access: &AccessOptions) {
    let fix = "Give the service a task or instance role, or set the AWS SDK's usual variables.";
    let Some(own) = findings.or_fail("the service's AWS credentials", account(cloud).await, fix) else { return };
    findings.pass(format!("the service has AWS credentials, in account {own}"));
    if access.rules.is_empty() {
        let problem = "every repository plans and applies with those credentials";
        findings.warn(problem, "Add [[access]] to the settings, with a read-only plan role and an apply role.");
    }
    let mut tried = BTreeSet::new();
    for rule in &access.rules {
        for (role, purpose) in [(Some(&rule.plan_role), Purpose::Plan), (rule.apply_role.as_ref(), Purpose::Apply)] {
            let Some(role) = role.filter(|role| tried.insert(*role)) else { continue };
            let assumed = account(&cloud.assuming(role.session(purpose))).await;
            let fix = "Allow the service sts:AssumeRole on it, and name the service's role in its trust policy.";
            if findings.or_fail(&role.to_string(), assumed, fix).is_some() {
                findings.pass(format!("{role} can be assumed"));
            }
        }
    }
}

async fn account(cloud: &Cloud) -> anyhow::Result<String> {
    let settings = ProviderSettings {
        kind: ProviderKind::Awscc,
        region: std::env::var("AWS_REGION").unwrap_or_else(|_| "us-east-1".to_owned()),
        allowed_account_ids: Vec::new(),
        forbidden_account_ids: Vec::new(),
        assume_role: None,
    };
    Ok(cloud.provider(&settings).await?.account().await?.to_string())
}

/// Checks states, and writes to each bucket once for each role.
pub(super) struct States {
    cloud: Cloud,
    records: Option<RecordsHome>,
    probed: BTreeSet<(String, String)>,
}

impl States {
    pub fn new(cloud: Cloud, access: &AccessOptions) -> Self {
        Self { cloud, records: access.records.clone(), probed: BTreeSet::new() }
    }

    pub async fn check(
        &mut self,
        findings: &mut Findings,
        access: &RuleBasedAccess,
        repo: &RepoName,
        path: &StackPath,
        state: &S3Config,
    ) {
        let config = BackendConfig::S3(state.clone());
        let (location, subject) = (StateLocation::from(&config), format!("{repo} {path}"));
        let fix = "Add its state to an [[access]] table, or list its directory under `exclude` in carina-bot.toml.";
        let Some(planner) = findings.or_fail(&subject, access.cloud(repo, &location, Purpose::Plan), fix) else {
            return;
        };
        let read = async { get_with_retry(&*planner.backend(&config).await?.backend, &state.key).await }.await;
        if matches!(read, Err(BackendError::NoBucket(_))) {
            let problem = format!("{subject}: the bucket {} does not exist", state.bucket);
            let fix = "Create it, with versioning on. Until then its plans may have nowhere to be recorded.";
            return if state.auto_create { findings.warn(problem, fix) } else { findings.fail(problem, fix) };
        }
        if findings.or_fail(&subject, read, "Allow the plan role s3:GetObject on the key, and s3:ListBucket.").is_none()
        {
            return;
        }
        findings.pass(format!("{subject}: plans can read {location}"));

        let applier = match access.apply_role(repo, &location) {
            ApplyRole::Arn(role) => role,
            _ => "the service".to_owned(),
        };
        if let Ok(cloud) = access.cloud(repo, &location, Purpose::Apply) {
            self.probe(findings, &*cloud, &applier, state, &format!("{}.", state.key)).await;
        }
        if self.records.is_none() {
            let home = RecordsHome::beside(state);
            self.probe_records(findings, &home.bucket_config(state), &home).await;
        }
    }

    pub async fn check_central_records(&mut self, findings: &mut Findings) {
        let Some(home) = self.records.clone() else { return };
        let bucket = home.place().0.to_owned();
        let config = S3Config {
            bucket,
            key: "records".to_owned(),
            region: None,
            encryption: home.encryption(),
            auto_create: false,
        };
        self.probe_records(findings, &config, &home).await;
    }

    async fn probe_records(&mut self, findings: &mut Findings, bucket: &S3Config, home: &RecordsHome) {
        let cloud = self.cloud.clone();
        self.probe(findings, &cloud, "the service, for its records,", bucket, &format!("{}/", home.place().1)).await;
    }

    async fn probe(
        &mut self,
        findings: &mut Findings,
        cloud: &dyn Connector,
        who: &str,
        bucket: &S3Config,
        prefix: &str,
    ) {
        if !self.probed.insert((bucket.bucket.clone(), who.to_owned())) {
            return;
        }
        let key = format!("{prefix}doctor-{}", uuid::Uuid::new_v4().simple());
        let tried =
            async { ignored_condition(&*cloud.backend(&BackendConfig::S3(bucket.clone())).await?.backend, &key).await };
        let place = format!("s3://{}/{prefix}*", bucket.bucket);
        let fix = "Allow s3:GetObject, s3:PutObject and s3:DeleteObject there, and s3:ListBucket on the bucket.";
        match findings.or_fail(&format!("{who} cannot write to {place}"), tried.await, fix) {
            Some(None) => findings.pass(format!("{who} can write to {place}, and conditional writes hold")),
            Some(Some(condition)) => findings.fail(
                format!("the bucket {} ignores {condition}, so two applies could overwrite each other", bucket.bucket),
                "Use Amazon S3, or a store that honours conditional requests.",
            ),
            None => {}
        }
    }
}

/// Writes a small object, tries three requests that must be refused, and deletes it.
async fn ignored_condition(store: &dyn Backend, key: &str) -> Result<Option<&'static str>, BackendError> {
    let body = || uuid::Uuid::new_v4().to_string().into_bytes();
    let stale = Version("\"00000000000000000000000000000000\"".to_owned());
    store.put(key, body(), Condition::Absent).await?;
    let tries = [
        ("If-None-Match", store.put(key, body(), Condition::Absent).await.map(drop)),
        ("If-Match", store.put(key, body(), Condition::Matches(stale.clone())).await.map(drop)),
        ("If-Match on a delete", store.delete(key, Some(&stale)).await),
    ];
    store.delete(key, None).await?;
    for (condition, answer) in tries {
        match answer {
            Err(BackendError::ConditionFailed) => {}
            other => return other.map(|()| Some(condition)),
        }
    }
    Ok(None)
}
