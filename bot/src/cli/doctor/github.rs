//! The App, its installations, and what git finds through them.

use std::path::Path;
use std::sync::Arc;

use carina_lang::{BackendConfig, Config, S3Config};
use carina_schema::Catalog;

use super::Findings;
use crate::access::{Purpose, RuleBasedAccess};
use crate::engine::{Caches, Engine, PlanMode};
use crate::forge::{Forge, ForgeError};
use crate::github::{AppClient, EVENTS, Installed, PERMISSIONS, Powers};
use crate::origins::AllowedOrigins;
use crate::policy::Evaluator;
use crate::repo::{GitError, OtherRepositories, Repository, RepositoryCaches, Settings, StackPath};
use crate::server::Served;

/// Returns the served repositories that the App can reach.
pub(super) async fn check_app(findings: &mut Findings, client: &AppClient, served: &Served) -> Vec<Installed> {
    let profile = client.profile().await;
    let fix = match profile {
        Err(ForgeError::Rejected(_)) => {
            "Check that `github_app_id` and the private key belong to one App, and that this machine's clock is right."
        }
        _ => {
            "Check `github_api_url`, and that this machine can reach it. A proxy goes in HTTPS_PROXY, and a private \
             certificate authority in `ca_file`."
        }
    };
    let Some(profile) = findings.or_fail("the App", profile, fix) else { return Vec::new() };
    findings.pass(format!("GitHub knows the key as the App {}", profile.slug));
    let installations = findings.or_fail("the installations", client.installations().await, fix).unwrap_or_default();
    let is_of_use = |name: &str| installations.is_empty() || installations.iter().any(|one| one.can_grant(name));
    let add = "Add that under the App's \"Permissions & events\".";
    let app_is_sound = check_powers(findings, "the App", &profile.powers, is_of_use, add);

    let mut installed = Vec::new();
    for installation in &installations {
        let (subject, page) = (format!("installation {}", installation.id), &installation.html_url);
        if installation.suspended_at.is_some() {
            findings.warn(format!("{subject} is suspended"), format!("Unsuspend it at {page}"));
            continue;
        }
        if app_is_sound {
            let accept = format!("Accept the App's request at {page}");
            check_powers(findings, &subject, &installation.powers, |name| installation.can_grant(name), &accept);
        }
        installed
            .extend(findings.or_fail(&subject, client.repositories(installation.id).await, fix).unwrap_or_default());
    }
    for pattern in served.0.iter().filter(|pattern| !installed.iter().any(|one| pattern.matches(&one.repo))) {
        let fix = format!("Install it at {}/installations/new, or correct `repositories`.", profile.html_url);
        findings.fail(format!("the App is installed on no repository that matches {pattern}"), fix);
    }
    installed.retain(|one| served.includes(&one.repo));
    installed
}

fn check_powers(
    findings: &mut Findings,
    subject: &str,
    powers: &Powers,
    is_needed: impl Fn(&str) -> bool,
    fix: &str,
) -> bool {
    let permissions = PERMISSIONS
        .iter()
        .filter(|(name, level, _)| is_needed(name) && powers.permissions.get(*name) < Some(level))
        .map(|(name, level, purpose)| format!("{level} access to {name} (for {purpose})"));
    let events = EVENTS.iter().filter(|event| !powers.events.iter().any(|has| has == *event));
    let missing: Vec<_> = permissions.chain(events.map(|event| format!("the {event} event"))).collect();
    if missing.is_empty() {
        findings.pass(format!("{subject} has the permissions and events that it needs"));
    } else {
        findings.fail(format!("{subject} lacks {}", missing.join(", ")), fix);
    }
    missing.is_empty()
}

pub(super) struct FoundStack {
    pub path: StackPath,
    pub state: S3Config,
    /// `None` if its files do not load.
    pub config: Option<Arc<Config>>,
}

/// The stacks on the default branch that keep their state in S3.
pub(super) async fn stacks(
    findings: &mut Findings,
    client: &AppClient,
    installed: &Installed,
    scratch: &Path,
    access: &RuleBasedAccess,
    catalog: &Arc<Catalog>,
) -> Vec<FoundStack> {
    let Installed { repo, default_branch, installation } = installed;
    let fetch = async {
        let git = Repository::bare(&scratch.join(repo.as_str())).await?;
        let remote = client.repository(*installation, repo).remote().await?;
        let tip = git.fetch(&remote, &format!("refs/heads/{default_branch}"), &[]).await?;
        anyhow::Ok(git.tree(&tip).await?)
    };
    let fetched = fetch.await;
    let cause = fetched.as_ref().err().and_then(|error| error.downcast_ref::<GitError>());
    if cause.is_some_and(|cause| cause.is_for_lack_of(default_branch)) {
        findings.warn(format!("{repo} has no branch {default_branch} yet"), "It is served from its first commit on.");
        return Vec::new();
    }
    let fix = "Check `github_url`, and that the App may read contents.";
    let Some(tree) = findings.or_fail(repo.as_str(), fetched, fix) else { return Vec::new() };
    let settings = findings.or_fail(repo.as_str(), Settings::read(&*tree), "Correct that file on the default branch.");
    let (access_control, catalog) = (Arc::new(access.clone()), Arc::clone(catalog));
    let engine = Engine {
        access_control,
        repo: repo.clone(),
        catalog,
        caches: Caches::default(),
        evaluator: Evaluator::default(),
        recent_reads: None,
    };
    let origins = AllowedOrigins::new(&engine, &client.repository(*installation, repo), PlanMode::Full);
    let others = OtherRepositories::new(RepositoryCaches::new(scratch.join("other repositories")), origins);
    let index = engine.index(tree, &others, &settings.unwrap_or_default(), PlanMode::Full).await;
    findings.pass(format!("{repo} can be fetched, and has {}", super::terminal::count(index.stacks.len(), "stack")));

    let mut found = Vec::new();
    for path in index.stacks.keys() {
        match index.backend(path) {
            Some(BackendConfig::S3(state)) => {
                let config = engine.load(&index, path, Purpose::Plan).await.ok();
                found.push(FoundStack { path: path.clone(), state: state.clone(), config });
            }
            Some(BackendConfig::Local { .. }) => findings.warn(
                format!("{repo} {path} keeps its state in a local file, so it is only previewed"),
                "Give it a `backend s3` block.",
            ),
            None => findings.fail(
                format!("{repo} {path} has a `backend` block that cannot be evaluated"),
                "Run `carina-bot validate` there, and list what it reads with `env()` under `allowed_env`.",
            ),
        }
    }
    found
}
