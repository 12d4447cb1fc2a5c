//! The file that `plan --out` writes. It is a record of what was seen, not a script: `apply` plans
//! afresh from the same directory, and goes ahead only if it finds the same plan.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use carina_core::plan::{Plan, PlanOptions, ReplaceRequest, Uncovered, uncovered};
use carina_lang::Config;
use serde::Deserialize;

use super::workspace::{absolute, is_same_place};
use crate::stored::{self, Storable, stored_form};

const FORMAT_VERSION: u32 = 1;

pub struct SavedPlan {
    carina_bot_plan: u32,
    pub dir: PathBuf,
    pub replace: Vec<ReplaceRequest>,
    plan: Plan,
    /// A digest of the files that were read as data. The plan alone would not do: it shows nothing of a template
    /// inside `base64_encode` while one of its values is unknown.
    data_files: Option<String>,
}

stored_form! {
    struct PlanFile for SavedPlan {
        carina_bot_plan: u32,
        dir: PathBuf,
        replace: Vec<stored::plan::ReplaceRequest>,
        plan: stored::plan::Plan,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        data_files: Option<String>,
    }
}

impl SavedPlan {
    pub fn new(config: &Config, options: &PlanOptions, plan: &Plan) -> anyhow::Result<Self> {
        let mut plan = Plan { location: absolute(&plan.location), ..plan.clone() };
        // The comparison has no use for everything else that AWS holds.
        plan.changes.iter_mut().for_each(|change| change.before = None);
        let (dir, replace) = (config.dir.canonicalize()?, options.replace.clone());
        Ok(Self { carina_bot_plan: FORMAT_VERSION, dir, replace, plan, data_files: data_files(config) })
    }

    pub fn check_data_files(&self, config: &Config) -> anyhow::Result<()> {
        if self.data_files != data_files(config) {
            bail!("the saved plan is stale: what `file` or `template_file` reads has changed. Plan again");
        }
        Ok(())
    }

    pub fn write(&self, file: &Path) -> anyhow::Result<()> {
        let body = serde_json::to_vec_pretty(&self.to_stored())?;
        let created = std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file);
        let written = created.and_then(|mut out| {
            // The mode above counts only for a new file.
            if out.metadata()?.is_file() {
                out.set_permissions(Permissions::from_mode(0o600))?;
            }
            out.write_all(&body)
        });
        written.with_context(|| format!("cannot write {}", file.display()))
    }

    pub fn read(file: &Path) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            carina_bot_plan: u32,
        }
        let body = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        match serde_json::from_slice(&body) {
            Ok(Header { carina_bot_plan: FORMAT_VERSION }) => serde_json::from_slice(&body)
                .map(Self::from_stored)
                .with_context(|| format!("{} is damaged: plan again", file.display())),
            Ok(Header { carina_bot_plan: later }) => {
                bail!("{} is a plan of version {later}: use a later carina-bot", file.display())
            }
            Err(_) => bail!(
                "{} is not a saved plan. Give a stack's directory, or a file from `carina-bot plan --out`",
                file.display()
            ),
        }
    }

    /// Why it no longer holds, if it does not.
    pub fn staleness(&self, fresh: &Plan) -> Option<String> {
        if !is_same_place(&self.plan.location, &fresh.location) {
            return Some(format!("it was made for {}, and the state is now at {}", self.plan.location, fresh.location));
        }
        if self.plan.state != fresh.state {
            return Some("the state has been written since it was made".to_owned());
        }
        let saved = Plan { location: fresh.location.clone(), ..self.plan.clone() };
        let mut fresh = fresh.clone();
        // A plan made with --refresh=false does not know the account.
        if saved.changes.iter().all(|change| change.target.account.is_none()) {
            fresh.changes.iter_mut().for_each(|change| change.target.account = None);
        }
        let describe = |difference| match difference {
            Uncovered::Action { address } => address.to_string(),
            Uncovered::Attribute { address, path } | Uncovered::Directive { address, path } => {
                format!("{path} of {address}")
            }
            Uncovered::Export { name } => format!("the export {name}"),
        };
        let differences = uncovered(&fresh, &[&saved]).into_iter().chain(uncovered(&saved, &[&fresh]));
        let differences: Vec<String> =
            differences.map(describe).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        (!differences.is_empty())
            .then(|| format!("the files or AWS have changed, and it now differs in {}", differences.join(", ")))
    }
}

fn data_files(config: &Config) -> Option<String> {
    config.data_digest().map(|plain| carina_core::digest_of("data_files", &plain).as_str().to_owned())
}
