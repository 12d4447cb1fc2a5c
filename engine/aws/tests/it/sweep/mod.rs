//! Takes every type through its whole life on the sandbox, from a generated configuration.
//!
//! By default it takes a sample. `CARINA_SWEEP=all` takes every type, and any other value those whose names contain
//! one of its comma-separated parts. `CARINA_SWEEP_SEED` gives other values, and another sample.

mod generate;
mod removals;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use carina_core::Stack;
use carina_core::apply::{ApplyOptions, ApplyReport, Approver, Locking, Status, apply};
use carina_core::plan::{Action, Goal, Plan, PlanOptions};
use carina_core::provider::Connector;
use carina_lang::{Colour, Config, Diagnostics, FixedHost, Loader, MemoryFiles};
use carina_sandbox::{Quirks, Sandbox};
use carina_schema::{ResourceType, TypeName};
use generate::{Version, declaration};

use crate::world::{CATALOG, connector_to, new_sandbox};

const ONE_IN: usize = 20;

/// Always in the sample: a default outside its own range, an identifier that is translated, a list that keeps AWS's
/// own elements when it is removed, and elements whose unset structs are read back empty.
const AWKWARD: [&str; 4] =
    ["awscc.quicksight.DataSource", "aws.route53.RecordSet", "awscc.ec2.SecurityGroup", "awscc.iotsitewise.AssetModel"];

#[tokio::test]
async fn each_type_applies_plans_to_empty_and_is_destroyed() {
    sweep(&Quirks::default()).await;
}

/// The quirks that pass with time are off, since each would only add the same wait to every type.
#[tokio::test]
async fn so_it_does_when_the_sandbox_misbehaves() {
    sweep(&Quirks { new_role_ms: 0, not_found_ms: 0, ..Quirks::all() }).await;
}

async fn sweep(quirks: &Quirks) {
    let seed = std::env::var("CARINA_SWEEP_SEED").map_or(0, |seed| seed.parse().expect("a number as the seed"));
    let filter = std::env::var("CARINA_SWEEP").ok();
    let is_chosen = |(position, name): &(usize, TypeName)| match filter.as_deref() {
        None => position % ONE_IN == seed % ONE_IN || AWKWARD.contains(&name.to_string().as_str()),
        Some("all") => true,
        Some(parts) => parts.split(',').any(|part| name.to_string().contains(part)),
    };
    // ACM wants real domain names, which the schema of a certificate does not say.
    let names = CATALOG.names().into_iter().filter(|name| name.to_string() != "aws.acm.Certificate");
    let chosen = names.enumerate().filter(is_chosen);
    // A type that Cloud Control does not serve has tests of its own.
    let is_swept = |ty: &Arc<ResourceType>| ty.managed && !ty.cloud_name.is_empty();
    let types: Vec<_> = chosen.map(|(_, name)| CATALOG.get(&name).unwrap()).filter(is_swept).collect();
    assert!(!types.is_empty(), "CARINA_SWEEP matches no type");

    let mut failed = Vec::new();
    for ty in &types {
        if let Err(error) = live(ty, quirks, seed as u64).await {
            println!("FAILED {}: {error:#}\n", ty.name);
            failed.push(ty.name.to_string());
        }
    }
    println!("{} of {} types passed", types.len() - failed.len(), types.len());
    assert_eq!(failed, [] as [&str; 0]);
}

async fn live(ty: &ResourceType, quirks: &Quirks, seed: u64) -> anyhow::Result<()> {
    let (sandbox, folder) = new_sandbox();
    let connector: Arc<dyn Connector> = Arc::new(connector_to(&sandbox));
    let mut last = None;
    for version in [Version::Full, Version::Edited, Version::Trimmed, Version::Minimal] {
        let declared = declaration(ty, version, seed).map_err(anyhow::Error::msg)?;
        let text = format!("provider {} {{\n  region = 'eu-west-1'\n}}\n\n{declared}", ty.name.provider());
        let config = load(folder.path(), text).with_context(|| format!("validating {version:?}"))?;
        sandbox.set_quirks(quirks.clone())?;
        converge(ty, &sandbox, &connector, &config).await.with_context(|| format!("at {version:?}"))?;
        let held = sandbox.resources()?.iter().filter(|resource| resource.type_name == ty.cloud_name).count();
        ensure!(held == 1, "after {version:?} the cloud holds {held} of them");
        last = Some(config);
    }
    carry_out(&connector, &last.unwrap(), Goal::Destroy)
        .await
        .and_then(|report| ended(&report, Status::Applied))
        .context("destroying")?;
    ensure!(sandbox.resources()?.is_empty(), "the destroy left something behind");
    Ok(())
}

/// A removal that the cloud ignores must be reported and stay pending, until the cloud does as it is told.
async fn converge(
    ty: &ResourceType,
    sandbox: &Sandbox,
    connector: &Arc<dyn Connector>,
    config: &Arc<Config>,
) -> anyhow::Result<()> {
    let (quirks, before) = (sandbox.conditions()?.quirks, sandbox.resources()?);
    let mut report = carry_out(connector, config, Goal::Converge).await?;
    let calls = sandbox.take_calls()?;
    let ignored = removals::ignored(ty, &before, &calls, &sandbox.resources()?);
    if quirks.ignore_removals && (!ignored.certainly.is_empty() || report.status == Status::Partial) {
        ended(&report, Status::Partial).with_context(|| format!("{ignored:?}"))?;
        removals::ensure_reported(&ignored, &report)?;
        removals::ensure_only_pending(&ignored, &plan(connector, config).await?).with_context(|| outcomes(&report))?;
        sandbox.set_quirks(Quirks { ignore_removals: false, ..quirks })?;
        report = carry_out(connector, config, Goal::Converge).await?;
        sandbox.take_calls()?;
    }
    ended(&report, Status::Applied)?;
    let plan = plan(connector, config).await?;
    let changes: Vec<(&Action, _)> = plan.changes.iter().map(|change| (&change.action, &change.diffs)).collect();
    ensure!(!plan.has_changes(), "the next plan has {}", serde_json::to_string(&changes)?);
    Ok(())
}

fn load(dir: &Path, text: String) -> anyhow::Result<Arc<Config>> {
    let files = MemoryFiles::from_iter([(dir.join("main.crn"), text)]);
    let loader = Loader::new(Arc::new(files), Arc::new(FixedHost::default()), Arc::clone(&CATALOG));
    let shown = |Diagnostics(all)| anyhow!(all.iter().map(|one| one.render(Colour::Plain)).collect::<String>());
    carina_lang::load(&loader, dir).map(Arc::new).map_err(shown)
}

struct Anything;

#[async_trait]
impl Approver for Anything {
    async fn approve(&self, _: &Plan) -> bool {
        true
    }
}

async fn carry_out(connector: &Arc<dyn Connector>, config: &Arc<Config>, goal: Goal) -> anyhow::Result<ApplyReport> {
    let plan = PlanOptions { goal, ..PlanOptions::default() };
    let options = ApplyOptions { plan, locking: Locking::Off, ..ApplyOptions::new("sweep") };
    Ok(apply(Arc::clone(connector), Arc::clone(config), &options, &Anything).await?)
}

fn ended(report: &ApplyReport, status: Status) -> anyhow::Result<()> {
    ensure!(report.status == status, outcomes(report));
    Ok(())
}

fn outcomes(report: &ApplyReport) -> String {
    let outcomes: Vec<_> = report.results.iter().map(|result| (result.task.operation, &result.outcome)).collect();
    format!("the apply ended as {:?}: {outcomes:?} {:?}", report.status, report.problems)
}

async fn plan(connector: &Arc<dyn Connector>, config: &Arc<Config>) -> anyhow::Result<Plan> {
    let mut stack = Stack::open(Arc::clone(connector), &config.backend, &CATALOG).await?;
    Ok(stack.plan(config, &PlanOptions::default()).await?)
}
