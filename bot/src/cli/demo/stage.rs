//! The demo's repository, with the real workflow behind it.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;

use super::repository::{BRANCH, DemoRepository};
use crate::access::{AccessControl, AmbientAccess};
use crate::cloud::Cloud;
use crate::event::{Event, EventKind};
use crate::forge::{Conclusion, RepoName};
use crate::workflow::{Display, Job, Runtime, Workflow};

pub const FILES: [(&str, &str); 3] = [
    ("stacks/network/main.crn", include_str!("../../../../examples/shop/stacks/network/main.crn")),
    ("stacks/app/main.crn", include_str!("../../../../examples/shop/stacks/app/main.crn")),
    ("modules/worker_queue/main.crn", include_str!("../../../../examples/shop/modules/worker_queue/main.crn")),
];
pub const CHANGE: &str = include_str!("../../../../examples/shop.patch");

pub struct Stage {
    pub repo: RepoName,
    pub repository: DemoRepository,
    pub access_control: Arc<dyn AccessControl>,
    pub workflow: Workflow,
}

impl Stage {
    pub async fn set(folder: &Path, cloud: &Cloud, display: Display) -> anyhow::Result<Self> {
        let repo = RepoName::try_from("demo/shop".to_owned()).map_err(anyhow::Error::msg)?;
        let access_control = Arc::new(AmbientAccess::new(Arc::new(cloud.clone())));
        let (cache, catalog) = (folder.join("cache"), cloud.catalog().clone());
        let mut workflow =
            Workflow::open(repo.clone(), &cache, access_control.clone(), catalog, Runtime::Service).await?;
        workflow.set_display(display);
        Ok(Self { repo, repository: DemoRepository::create(folder.join("shop"))?, access_control, workflow })
    }

    /// Makes [`CHANGE`] to the files.
    pub fn apply_patch(&self) -> anyhow::Result<()> {
        let patch = self.repository.dir.with_file_name("change.patch");
        std::fs::write(&patch, CHANGE)?;
        self.repository.git(&["apply", &patch.to_string_lossy()]).map(drop)
    }

    /// Returns what the bot said.
    pub async fn handle(&self, kind: EventKind) -> anyhow::Result<String> {
        self.expect(Conclusion::Success, kind).await
    }

    /// As [`Stage::handle`], for an event that is meant to end otherwise.
    pub async fn expect(&self, conclusion: Conclusion, kind: EventKind) -> anyhow::Result<String> {
        let event = Event { repo: self.repo.clone(), default_branch: BRANCH.to_owned(), installation: None, kind };
        let handled = self.workflow.handle(&Job::new(&event, &self.repository)).await?;
        ensure!(handled.conclusion == Some(conclusion), "the demo did not go as planned:\n{}", handled.summary);
        Ok(format!("{}\n", handled.summary.trim_end()))
    }
}
