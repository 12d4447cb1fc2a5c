//! The roles that providers assume, tried as a plan and an apply would try them.

use std::collections::HashSet;

use carina_core::backend::StateLocation;
use carina_core::provider::Connector;
use carina_core::state::read_exports;
use carina_lang::{Config, Facts, Fields, ProviderSettings, ResourceId, Step, UpstreamId, Value};

use super::Findings;
use super::github::FoundStack;
use crate::access::{AccessControl, Purpose, RuleBasedAccess};
use crate::forge::RepoName;

pub(super) async fn check(findings: &mut Findings, access: &RuleBasedAccess, repo: &RepoName, stack: &FoundStack) {
    let location = StateLocation::S3 { bucket: stack.state.bucket.clone(), key: stack.state.key.clone() };
    // A state that is not allowed has been reported already.
    let Ok(planner) = access.cloud(repo, &location, Purpose::Plan) else { return };
    let subject = format!("{repo} {}", stack.path);
    let Some(config) = &stack.config else {
        let fix = "Run `carina-bot validate` there, and list what it reads with `env()` under `allowed_env`.";
        return findings.warn(format!("{subject} does not load, so its providers' roles are not checked"), fix);
    };
    let (upstreams, mut tried) = (Upstreams::read(&*planner, config).await, HashSet::new());
    for provider in &config.providers {
        let Ok(settings) = provider.resolve(&upstreams) else {
            let problem = format!("{subject}: a provider's settings are not known yet, so its role is not checked");
            findings.warn(problem, "Apply the stacks that it reads, and let its plan role read their states.");
            continue;
        };
        let Some(role) = settings.assume_role.as_ref().filter(|role| tried.insert((*role).clone())) else { continue };
        let named = &role.role_arn;
        let read_only = access.read_only_role(repo, &location, named).map(ToString::to_string);
        let can_plan =
            try_role(findings, &*planner, &settings, &subject, Purpose::Plan, read_only.as_ref().unwrap_or(named));
        let can_plan = can_plan.await;
        let Ok(applier) = access.cloud(repo, &location, Purpose::Apply) else { continue };
        if try_role(findings, &*applier, &settings, &subject, Purpose::Apply, named).await
            && can_plan
            && read_only.is_none()
        {
            findings.warn(
                format!("{subject}: plans assume {named}, as applies do"),
                "Name a read-only role for it under `plan_instead` in its [[access]] table.",
            );
        }
    }
}

async fn try_role(
    findings: &mut Findings,
    cloud: &dyn Connector,
    settings: &ProviderSettings,
    subject: &str,
    purpose: Purpose,
    role: &str,
) -> bool {
    let (work, who) = if purpose == Purpose::Plan { ("plan", "plans") } else { ("apply", "applies") };
    let account = async { cloud.provider(settings).await?.account().await }.await;
    let fix = format!(
        "List the provider's role under `assume_roles`. Allow the {work} role sts:AssumeRole on {role}, and name the \
         {work} role in that one's trust policy."
    );
    let assumed = findings.or_fail(&format!("{subject}: {who} cannot assume {role}"), account, &fix).is_some();
    if assumed {
        findings.pass(format!("{subject}: {who} can assume {role}"));
    }
    assumed
}

/// The saved exports of each stack that is read, where they can be had. A role's ARN may be among them.
struct Upstreams(Vec<Option<Fields>>);

impl Upstreams {
    async fn read(cloud: &dyn Connector, config: &Config) -> Self {
        let mut all = Vec::new();
        for upstream in &config.upstreams {
            let saved = async { read_exports(&cloud.backend(&upstream.backend).await.ok()?).await.ok()? }.await;
            all.push(saved.map(|saved| saved.iter().map(|(name, value)| (name.clone(), value.into())).collect()));
        }
        Self(all)
    }
}

impl Facts for Upstreams {
    fn attribute(&self, _: ResourceId, _: &[Step]) -> Option<Value> {
        None
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.0[upstream.0].as_ref()
    }
}
