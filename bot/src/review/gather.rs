//! Plans each affected stack: the head, and the base too, against one reading of the cloud.
//!
//! A change that the base's plan has too is not the pull request's doing. If it goes away when the base is planned
//! against state alone, it undoes drift. That is how each change gets its cause.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use carina_core::backend::StateLocation;
use carina_core::plan::{Action, Cause, Drift, Plan, PlanOptions, Refresh, ReplaceRequest};
use carina_core::provider::Connector;
use carina_core::recent_reads::{Recency, ReusedReads, Sharing};
use carina_core::{Stack, preview};
use carina_lang::{Allowance, Config, FILE_BYTES, Fields, Files, Loader};
use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::Mutex;

use super::across_stacks::{Planned, Survey};
use super::analysis::{causes, formatting, iam_simulation, renames};
use super::annotate::mask_across_stacks;
use super::{AnnotatedPlan, Basis, Permissions, Review, Scrutiny, StackReview, weight};
use crate::access::Purpose;
use crate::cost;
use crate::engine::{Engine, PlanMode, blocking, load_with};
use crate::neighbours::Neighbours;
use crate::problem::Problem;
use crate::repo::{AffectedStack, SETTINGS_FILE, Settings, SettingsError, StackIndex, StackPath};
use crate::stack_order::{Phase, StackOrder, Step};

/// What the allowance is charged for a stack, apart from its contents, and for each byte of changed settings.
const STACK_BYTES: usize = 128 << 10;
const SETTINGS_GROWTH: usize = 1024;

/// A change to review: the base, and the head merged into it.
pub struct Comparison<'a> {
    pub engine: &'a Engine,
    pub settings: &'a Settings,
    pub mode: PlanMode,
    pub base: &'a StackIndex,
    pub head: &'a StackIndex,
    pub replace: &'a BTreeMap<StackPath, Vec<ReplaceRequest>>,
    /// The states that earlier merges and pushes have yet to be applied to.
    pub waiting: &'a BTreeSet<StateLocation>,
    /// `None` for a plan that nobody is to merge.
    pub scrutiny: Option<Scrutiny<'a>>,
    /// Each stack is then planned on its own, against what the others have saved. The head must be the base.
    pub finds_drift: bool,
    pub recency: Recency,
    pub allowance: &'a Allowance,
}

type ExportsByState = BTreeMap<StateLocation, Fields>;

/// What a stack will export in each of the three worlds that are planned.
#[derive(Default)]
struct Exports {
    head: ExportsByState,
    base: ExportsByState,
    base_without_drift: ExportsByState,
}

/// What one stack's plans get from the other stacks.
struct Surroundings<'a> {
    exports: Exports,
    /// The stacks that read it or used to, also through others.
    readers: Vec<&'a StackPath>,
    neighbours: &'a Neighbours<'a>,
    /// Previews wait for nothing, so they take turns, and one pull request keeps one core busy.
    preview_turn: &'a Mutex<()>,
}

/// What the other stacks get from one stack's plans.
#[derive(Default)]
struct Yield {
    exports: Exports,
    base_plan: Option<Plan>,
    drift: Drift,
    reused_reads: Option<ReusedReads>,
    /// Of a plan that was made against the cloud.
    planned_with: Option<(Arc<Config>, Arc<dyn Connector>)>,
}

impl Comparison<'_> {
    /// Fails with a [`CutShort`](carina_lang::CutShort) if the allowance ends, or if git fails to give a file.
    pub async fn review(&self, stacks: &[AffectedStack]) -> anyhow::Result<Review> {
        self.allowance.charge(stacks.len() * STACK_BYTES + self.changed_settings_bytes() * SETTINGS_GROWTH)?;
        let order = StackOrder::new(&Vec::from_iter(stacks.iter().map(AffectedStack::links)));
        let deleted = stacks.iter().filter(|stack| stack.deleted).map(|stack| (&stack.path, self.base));
        let neighbours = Neighbours::new(self.engine, self.head, deleted);
        let (mut stacks, base_plans) = self.gather_all(stacks, &order, &neighbours).await;
        self.allowance.check()?;
        self.base.tree.check_intact().and_then(|()| self.head.tree.check_intact())?;
        let waiting = self.note_waiting(&mut stacks);
        let planned = Planned { stacks: &stacks, base_plans: &base_plans, order: &order };
        let Survey { conflicts, unread } = planned.survey(&neighbours, &waiting, &self.engine.catalog).boxed().await;
        let last_deletes = planned.last_deletes();
        let mut review = Review { stacks, conflicts, unread, last_deletes, ..Review::default() };
        if let Some(scrutiny) = &self.scrutiny {
            scrutiny.judge(&mut review, self.engine, self.head, self.waiting).boxed().await;
        }
        mask_across_stacks(&mut review);
        match self.check_head_settings().await {
            Ok(idle) => review.idle_rules = idle,
            Err(error) => review.settings_error = Some(error),
        }
        if self.settings.check_format {
            let (base, head) = (self.base.tree.clone(), self.head.tree.clone());
            let (settings, catalog) = (self.settings.clone(), self.engine.catalog.clone());
            review.unformatted = blocking(move || formatting::unformatted(&base, &head, &settings, &catalog)).await;
        }
        renames::find(&mut review, &self.engine.catalog);
        Ok(review)
    }

    fn changed_settings_bytes(&self) -> usize {
        let (tree, file) = (&self.head.tree, Path::new(SETTINGS_FILE));
        if tree.shares(&self.base.tree, file) { 0 } else { tree.read(file, FILE_BYTES).map_or(0, |text| text.len()) }
    }

    /// Checks the settings as the change leaves them. Gives the rules that match no stack, if the change edits them.
    async fn check_head_settings(&self) -> Result<Vec<String>, SettingsError> {
        let (tree, file) = (&self.head.tree, Path::new(SETTINGS_FILE));
        let settings = Settings::read(&**tree)?;
        if let Some(scrutiny) = &self.scrutiny {
            scrutiny.check_head(&settings, self.engine, self.head).await?;
        }
        if tree.shares(&self.base.tree, file) {
            return Ok(Vec::new());
        }
        settings.check_types(&self.engine.catalog.names())?;
        Ok(settings.idle_rules(&Vec::from_iter(self.head.by_location().into_keys())))
    }

    /// Gives the stacks that wait and are not among `stacks`, and tells each of `stacks` which of them it reads.
    fn note_waiting(&self, stacks: &mut [StackReview]) -> BTreeSet<StackPath> {
        let waits = |path: &&StackPath| self.head.location(path).is_some_and(|state| self.waiting.contains(&state));
        let mut waiting: BTreeSet<_> = self.head.stacks.keys().filter(waits).cloned().collect();
        stacks.iter().for_each(|stack| _ = waiting.remove(&stack.affected.path));
        for stack in stacks {
            let upstreams = stack.outcome.iter().flat_map(|annotated| annotated.upstreams.values());
            stack.waiting_upstreams = upstreams.filter(|path| waiting.contains(*path)).cloned().collect();
        }
        waiting
    }

    /// Each stack's review, and its base's plan.
    async fn gather_all(
        &self,
        stacks: &[AffectedStack],
        order: &StackOrder,
        neighbours: &Neighbours<'_>,
    ) -> (Vec<StackReview>, Vec<Option<Plan>>) {
        let gathered = Vec::from_iter(stacks.iter().map(|_| OnceLock::<(StackReview, Yield)>::new()));
        let preview_turn = &Mutex::new(());
        let gather = |Step { stack, phase }| {
            let gathered = &gathered;
            async move {
                if phase == Phase::CleanUp || self.allowance.check().is_err() {
                    return;
                }
                let mut exports = Exports::default();
                for (_, upstream) in
                    order.follows(stack).iter().filter(|_| !self.finds_drift).filter_map(|first| gathered[*first].get())
                {
                    exports.head.extend(upstream.exports.head.clone());
                    exports.base.extend(upstream.exports.base.clone());
                    exports.base_without_drift.extend(upstream.exports.base_without_drift.clone());
                }
                let readers = order.users(stack).into_iter().map(|user| &stacks[user].path).collect();
                let _ = gathered[stack].set(
                    self.gather(&stacks[stack], Surroundings { exports, readers, neighbours, preview_turn }).await,
                );
            }
            .boxed()
        };
        order.run(gather).await;
        // All at once and last, so that a slow price list is waited for once and not in every wave.
        let price = async |(mut review, given): (StackReview, Yield)| {
            if let (Ok(annotated), Some((head, cloud))) = (&mut review.outcome, &given.planned_with) {
                annotated.cost = Some(cost::estimate(&annotated.exact, head, cloud).await);
            }
            (review, given.base_plan)
        };
        let pricing = Vec::from_iter(gathered.into_iter().filter_map(OnceLock::into_inner).map(price));
        join_all(pricing).await.into_iter().unzip()
    }

    async fn gather(&self, affected: &AffectedStack, around: Surroundings<'_>) -> (StackReview, Yield) {
        let basis = match (self.mode, &affected.location) {
            (PlanMode::Offline, _) => Basis::FilesOffline,
            (PlanMode::Full, Some(StateLocation::Local { .. })) => Basis::FilesLocalState,
            (PlanMode::Full, _) => Basis::Cloud,
        };
        let mut given = Yield::default();
        let _turn = if basis == Basis::Cloud { None } else { Some(around.preview_turn.lock().await) };
        let outcome = self.explain(affected, basis, around, &mut given).await;
        let problems = outcome.as_ref().err().into_iter().flatten();
        let texts = problems.map(|problem| if let Problem::Error { text, .. } = problem { text.len() } else { 0 });
        // The review as a whole reports an allowance that has ended.
        let _ = self.allowance.charge(2 * texts.sum::<usize>());
        (StackReview::new(affected.clone(), basis, outcome, self.settings), given)
    }

    async fn explain(
        &self,
        affected: &AffectedStack,
        basis: Basis,
        around: Surroundings<'_>,
        given: &mut Yield,
    ) -> Result<AnnotatedPlan, Vec<Problem>> {
        let purpose = (self.mode == PlanMode::Full).then_some(Purpose::Plan);
        self.engine.check_conflict(affected, self.head, purpose).await?;
        let (base, head) = self.configs(affected, basis).await?;
        let mut permissions = Permissions::default();
        let (plan, notes) = if basis == Basis::Cloud {
            let cloud = self.engine.cloud(&(&head.backend).into(), Purpose::Plan)?;
            let upstream_exports = around.exports.head.clone();
            let planned = self.plan_live(cloud.clone(), affected, base.as_ref(), &head, around, given).await;
            let (plan, notes) = planned.map_err(Problem::from_engine)?;
            // A drift issue shows neither permissions nor prices.
            if !self.finds_drift {
                let role = self.engine.access_control.apply_role(&self.engine.repo, &plan.location);
                permissions = iam_simulation::advise(&*cloud, &head, &plan, &upstream_exports, &role).await;
                given.planned_with = Some((head.clone(), cloud));
            }
            (plan, notes)
        } else {
            let (base, head) = (base.clone(), head.clone());
            let plan =
                blocking(move || preview(base.as_ref(), &head)).await.map_err(|e| Problem::from_diagnostics(&e))?;
            let notes = causes::attribute(&plan, None, None);
            (plan, notes)
        };
        weight::charge(&plan, self.allowance).map_err(|cause| vec![Problem::plain(&cause.into())])?;
        let mut annotated = AnnotatedPlan::within(plan, notes, self.settings, self.allowance);
        annotated.declared_in(head.clone());
        annotated.has_drifted(std::mem::take(&mut given.drift));
        annotated.permissions = permissions;
        annotated.reused_reads = given.reused_reads;
        annotated.upstreams =
            head.upstreams.iter().map(|up| (up.binding.clone(), self.head.upstream_path(up))).collect();
        let declared: BTreeMap<_, _> =
            base.iter().flat_map(|base| &base.resources).map(|r| (&r.address, &r.span)).collect();
        for (change, note) in annotated.exact.changes.iter().zip(&mut annotated.notes) {
            if matches!(change.action, Action::Delete { .. }) && note.cause == Some(Cause::PullRequest) {
                note.declared_at = declared.get(&change.address).map(|span| span.location());
            }
        }
        Ok(annotated)
    }

    /// A base that does not load is no obstacle: the change may be what mends it.
    async fn configs(
        &self,
        affected: &AffectedStack,
        basis: Basis,
    ) -> Result<(Option<Arc<Config>>, Arc<Config>), Vec<Problem>> {
        if affected.deleted {
            let base = self.load(self.base, &affected.path, basis).await?;
            let head = Arc::new(base.emptied());
            return Ok((Some(base), head));
        }
        let head = self.load(self.head, &affected.path, basis).await?;
        let base = match &affected.base_path {
            Some(_) if self.finds_drift => Some(head.clone()),
            Some(path) => self.load(self.base, path, basis).await.ok(),
            None => None,
        };
        Ok((base, head))
    }

    async fn load(&self, index: &StackIndex, path: &StackPath, basis: Basis) -> Result<Arc<Config>, Vec<Problem>> {
        match basis {
            Basis::Cloud => self.engine.load_within(index, path, Purpose::Plan, self.allowance).await,
            Basis::FilesOffline | Basis::FilesLocalState => {
                load_with(Loader { allowance: self.allowance.clone(), ..index.loader.clone() }, path).await
            }
        }
    }

    async fn plan_live(
        &self,
        cloud: Arc<dyn Connector>,
        affected: &AffectedStack,
        base: Option<&Arc<Config>>,
        head: &Arc<Config>,
        around: Surroundings<'_>,
        given: &mut Yield,
    ) -> Result<(Plan, Vec<super::ChangeAnnotations>), carina_core::Error> {
        let (Surroundings { exports: inputs, readers, neighbours, .. }, exports) = (around, &mut given.exports);
        // A reader whose state cannot be read fails to be planned itself.
        let others = Vec::from_iter(neighbours.others(&affected.path).await.into_values().flatten());
        let strangers = others.iter().filter(|other| !readers.contains(&&other.path));
        let shared = PlanOptions {
            settled_users: strangers.map(|other| other.location.clone()).collect(),
            users: others.into_iter().map(|other| (other.location, other.state)).collect(),
            ..PlanOptions::default()
        };
        let options = |refresh, upstream_exports| PlanOptions { refresh, upstream_exports, ..shared.clone() };
        let exported = |plan: &Plan| ExportsByState::from([(plan.location.clone(), plan.planned_exports())]);
        let mut stack = Stack::open(cloud, &head.backend, &self.engine.catalog).await?;
        neighbours.note(&affected.path, &stack);
        if let Some(reads) = &self.engine.recent_reads {
            // The repository and the state's location choose the role.
            let neighbours = shared.users.iter().map(|(location, state)| (location, &**state)).collect();
            stack.share_reads(reads, &Sharing { reader: self.engine.repo.as_str(), neighbours, recency: self.recency });
        }
        let replace = self.replace.get(&affected.path).cloned().unwrap_or_default();
        let own = PlanOptions { replace, ..options(Refresh::Live, inputs.head) };
        let plan = if self.finds_drift {
            let found = stack.drift(head, &own).await?;
            given.drift = found.drift;
            found.plan
        } else {
            stack.plan(head, &own).await?
        };
        exports.head = exported(&plan);

        let (mut pending, mut without_drift) = (None, None);
        if let Some(base) = base {
            pending = match self.finds_drift {
                true => Some(plan.clone()),
                false => stack.plan(base, &options(Refresh::Live, inputs.base)).await.ok(),
            };
            if pending.as_ref().is_some_and(Plan::has_changes) {
                without_drift = stack.plan(base, &options(Refresh::Stored, inputs.base_without_drift)).await.ok();
            }
        }
        exports.base = pending.as_ref().map(exported).unwrap_or_default();
        exports.base_without_drift = without_drift.as_ref().map(exported).unwrap_or_default();
        let notes = causes::attribute(&plan, pending.as_ref(), without_drift.as_ref());
        given.base_plan = pending;
        given.reused_reads = stack.reused_reads();
        Ok((plan, notes))
    }
}
