//! Leaves a record of an apply from the command line where the bot keeps its own, so that a stack has one history.

use async_trait::async_trait;
use carina_core::apply::{ApplyReport, Approver};
use carina_core::plan::{Change, Goal, Plan};
use carina_lang::{BackendConfig, Config, S3Config};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::cli::checkout::Checkout;
use crate::cli::terminal;
use crate::cli::workspace::{Workspace, who};
use crate::forge::{Login, RepoName};
use crate::masking::mask_to_keep;
use crate::records::{CommandLine, HistoryEntry, Inventory, Records, Work};
use crate::repo::{ObjectId, StackPath};

/// Passes every question on, and keeps the first plan that was approved.
pub(super) struct Recording<'a> {
    approver: &'a dyn Approver,
    approved: Mutex<Option<Plan>>,
}

#[async_trait]
impl Approver for Recording<'_> {
    async fn approve(&self, plan: &Plan) -> bool {
        let is_approved = self.approver.approve(plan).await;
        if is_approved && plan.has_changes() && matches!(plan.location, carina_core::backend::StateLocation::S3 { .. })
        {
            self.approved.lock().get_or_insert_with(|| plan.clone());
        }
        is_approved
    }

    async fn approve_request(&self, change: &Change) -> Result<(), String> {
        self.approver.approve_request(change).await
    }

    async fn finished(&self, report: &ApplyReport) {
        self.approver.finished(report).await;
    }
}

impl<'a> Recording<'a> {
    pub fn new(approver: &'a dyn Approver) -> Self {
        Self { approver, approved: Mutex::default() }
    }

    /// Someone who may write a state may not be allowed the records, and their apply is no worse for that.
    pub async fn write(
        self,
        workspace: &Workspace,
        records: &Records,
        config: &Config,
        goal: Goal,
        report: &ApplyReport,
    ) {
        let (Some(plan), BackendConfig::S3(state)) = (self.approved.into_inner(), &config.backend) else { return };
        let writing = async { write(workspace, records, state, entry(config, plan, goal, report).await?).await };
        if let Err(error) = writing.await {
            terminal::warn(&format!("this apply is saved in state, but is not in the stack's history: {error:#}"));
        }
    }
}

async fn entry(config: &Config, mut plan: Plan, goal: Goal, report: &ApplyReport) -> anyhow::Result<HistoryEntry> {
    let tasks = Work::of(&[], report, &[]).tasks;
    mask_to_keep(&mut plan);
    let (path, (origin, head)) = match Checkout::around(&config.dir.join("."))? {
        Some(checkout) => (checkout.path_of(&config.dir), checkout.origin_and_head().await),
        None => (StackPath::new(&config.dir), (None, None)),
    };
    Ok(HistoryEntry {
        at: Timestamp::now(),
        repo: origin.unwrap_or_else(RepoName::local),
        path,
        commit: head.unwrap_or_else(ObjectId::null),
        pulls: Default::default(),
        before_merge: false,
        appliers: [Login::new(&who())].into(),
        approvers: Default::default(),
        accepted_findings: Vec::new(),
        freeze_overriders: Default::default(),
        plan,
        status: report.status,
        tasks,
        command_line: Some(CommandLine { is_destroy: goal != Goal::Converge }),
    })
}

async fn write(workspace: &Workspace, records: &Records, state: &S3Config, entry: HistoryEntry) -> anyhow::Result<()> {
    let (store, location) = (records.store(state).await?, &entry.plan.location);
    store.add_history(&entry).await?;
    // Only a dashboard keeps one. If this fails, its next look for drift brings it up to date.
    let updating = async {
        if store.note::<Inventory>(location).await?.is_some() {
            let new = Inventory::of(&workspace.stack(&BackendConfig::S3(state.clone())).await?.snapshot().state);
            store.update_note(location, |old| Some(new.unless_behind(old))).await?;
        }
        anyhow::Ok(())
    };
    updating
        .await
        .unwrap_or_else(|error| terminal::warn(&format!("the dashboard's list of resources is behind: {error:#}")));
    Ok(())
}
