//! Carries out one job of the schedule.
//!
//! A job evaluates its resource again, since a value that the plan had as unknown, such as a new VPC's ID, is known by
//! now. If that shows that an update would need a replacement, the job fails: nobody approved one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use carina_lang::{
    Address, AttrPath, Diagnostics, Facts, Fields, Mode, ProviderId, Reason, Resource, ResourceId, Step, UpstreamId,
    Value, WaitId,
};
use carina_schema::{Attributes, ResourceType};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::body::{self, HeldBody};
use super::last_word::LastWord;
use super::pending_update::before_update;
use super::read_back::Baseline;
use super::record::{JobResult, ResultRecorder, expose};
use super::request::{RequestOutcome, RequestRunner, Stop};
use super::retry::{Activity, Retries};
use super::{ApplyOptions, Approver, Event, Operation, Outcome, Task};
use crate::cloud::Cloud;
use crate::diff::{align, compare, describe, hash_last_write, omitted, overlap, restore};
use crate::plan::{Effect, waits_for};
use crate::planner::desired::{DesiredState, Namer, name_later, name_now};
use crate::planner::lookups::marked_answer;
use crate::planner::objects::check_not_state;
use crate::planner::reads::ObjectId;
use crate::planner::resending::{IgnoreInputs, ignored_paths, leave_out};
use crate::planner::{Current, Decision, Deletion, ExecutablePlan, Existing, PlannedAction, is_met};
use crate::provider::{ClientToken, CloudError, Creation, Identifier, Request};
use crate::secrets::{Agreement, Digests, Redactor, mark_secrets};
use crate::stack::query;
use crate::state::journal::Entry;
use crate::state::writer::StateWriter;
use crate::state::{Intent, Purpose, ResourceState};

const WAIT_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Jobs<'a> {
    pub executable: &'a ExecutablePlan,
    clouds: &'a [Arc<Cloud>],
    pub writer: &'a StateWriter,
    digests: &'a Digests,
    pub stop: &'a Stop,
    options: &'a ApplyOptions,
    last_word: LastWord<'a>,
    activity: Activity,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// What this apply has made of each resource so far.
    actual: HashMap<ResourceId, Arc<Decision>>,
    /// The objects that declared resources have. One of them is never deleted for another row's sake.
    in_service: HashSet<ObjectId>,
    /// The resources that have failed for a cause that may pass by itself.
    may_pass: HashSet<Address>,
    /// Those that data sources have fetched.
    read_secrets: Vec<Value>,
}

/// A value that the plan showed stays as it was shown. Only what it did not know is filled in.
impl Facts for Jobs<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let declared = &self.executable.config.resources[resource.0];
        let planned = self.executable.decisions[resource.0].lookup(declared, path);
        match self.actual(resource) {
            Some(actual) if planned.as_ref().is_none_or(|value| value.find_unknown().is_some()) => {
                actual.lookup(declared, path)
            }
            _ => planned,
        }
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.executable.context.exports(upstream)
    }
}

type Attempt = Result<JobResult, Outcome>;

impl<'a> Jobs<'a> {
    pub fn new(
        executable: &'a ExecutablePlan,
        clouds: &'a [Arc<Cloud>],
        writer: &'a StateWriter,
        digests: &'a Digests,
        stop: &'a Stop,
        options: &'a ApplyOptions,
        approver: &'a dyn Approver,
    ) -> Self {
        let jobs = Self {
            executable,
            clouds,
            writer,
            digests,
            stop,
            options,
            last_word: LastWord::new(approver, digests, &executable.plan),
            activity: Activity::default(),
            progress: Mutex::default(),
        };
        for (index, decision) in
            executable.decisions.iter().enumerate().filter(|(_, decision)| !decision.action.is_new())
        {
            jobs.put_in_service(ResourceId(index), decision);
        }
        jobs
    }

    pub fn actual(&self, id: ResourceId) -> Option<Arc<Decision>> {
        self.progress.lock().actual.get(&id).cloned()
    }

    pub fn failure_may_pass(&self, address: &Address) -> bool {
        self.progress.lock().may_pass.contains(address)
    }

    fn redactor<'f>(&self, own: impl IntoIterator<Item = &'f Fields>) -> Redactor {
        Redactor::of(&self.executable.config, own).knowing(&self.progress.lock().read_secrets)
    }

    fn note_failure(&self, address: &Address, error: &CloudError) {
        self.progress.lock().may_pass.extend(error.kind.may_pass().then(|| address.clone()));
    }

    pub async fn resource(&self, id: ResourceId) -> JobResult {
        let decision = &self.executable.decisions[id.0];
        let attempt = match (&decision.action, &decision.existing) {
            (PlannedAction::ReadDuringApply, _) => self.read(id).await,
            (PlannedAction::Update(_), Some(existing)) => self.update(id, existing).await,
            _ => self.create(id).await,
        };
        self.remember(id, attempt)
    }

    /// What a new object is to have.
    fn fresh(&self, id: ResourceId, namer: Namer) -> Result<DesiredState, Outcome> {
        let action = &self.executable.decisions[id.0].action;
        let order = if let PlannedAction::Replace(order) = action { Some(order) } else { None };
        Ok(DesiredState::fresh(&self.executable.config.resources[id.0], self.resolve(id)?, order, namer))
    }

    /// The answer may take a while, and an interruption does not wait for it.
    async fn ask_approver(&self, id: ResourceId, desired: &Fields) -> Result<(), Outcome> {
        let asking = self.last_word.ask(&self.executable.matching.addresses[id.0], desired);
        self.stop.starting.run_until_cancelled(asking).await.ok_or(Outcome::Skipped { after: None })?
    }

    async fn create(&self, id: ResourceId) -> Attempt {
        let desired = self.fresh(id, name_now)?;
        let request = Request::Create { attributes: known(&desired.fields)? };
        Ok(self.write(id, &desired, None, &request, self.redactor([&desired.fields])).await)
    }

    async fn update(&self, id: ResourceId, existing: &Existing) -> Attempt {
        let resource = &self.executable.config.resources[id.0];
        let address = &self.executable.matching.addresses[id.0];
        let (ty, hasher) = (&*resource.schema, self.digests.for_row(address));
        let resolved = self.resolve(id)?;
        let desired = DesiredState::in_place(resource, resolved.clone(), existing, name_now);
        known(&desired.fields)?;
        let comparison = compare(ty, &desired.fields, &existing.current, &existing.row, &existing.siblings, hasher);
        let Some(identifier) = existing.row.identifier.clone().filter(|_| !comparison.changed.is_empty()) else {
            let existing =
                Existing { current: Current::Own(comparison.merged), drifted: comparison.drifted, ..existing.clone() };
            let row = super::state_only::unchanged_row(self.executable, id, &desired.fields, &existing, hasher);
            let row = ResourceState {
                deposed: self.writer.row(address).map(|row| row.deposed.clone()).unwrap_or_default(),
                ..row
            };
            let identifier = row.identifier.clone();
            self.writer.record([Entry::Row { address: address.clone(), row: Arc::new(row) }]);
            let actual = Decision { desired: desired.fields, existing: Some(existing), action: PlannedAction::Keep };
            return Ok(JobResult { identifier, actual: Some(actual), ..Outcome::Done.into() });
        };
        let current = mark_secrets(&existing.current, &desired.fields, &existing.row.attributes, Agreement::Unsure);
        let shown = mark_secrets(
            &comparison.shown(&existing.current),
            &desired.fields,
            &existing.row.attributes,
            Agreement::Unsure,
        );
        let diffs = describe(ty, &comparison, &desired.fields, &shown, &existing.row, hasher);
        if let Some(diff) = diffs.iter().find(|diff| diff.effect == Effect::ForcesReplacement) {
            return Err(failure(
                format!("{} turned out to need a replacement, which the plan did not have", diff.path),
                "plan again",
            ));
        }
        let before = match &existing.observed {
            Some(observed) => align(ty, observed, &existing.row.attributes),
            None => {
                return Err(failure(
                    "it cannot be read, so there is no telling what an update would change",
                    "apply again once AWS shows it, and this role may read it",
                ));
            }
        };
        let mut after = comparison.target(&existing.current);
        let asked = IgnoreInputs { resolved: &resolved, desired: &desired.fields };
        leave_out(resource, asked, &comparison.changed, &before, &mut after);
        let is_untouched = |path: &Vec<String>| !comparison.changed.iter().any(|changed| overlap(changed, path));
        let gaps =
            omitted(ty, &expose(&desired.fields), &before).into_iter().map(|(path, _)| path).filter(is_untouched);
        let baseline = Baseline {
            before: (*existing.current).clone(),
            shown: comparison.shown(&existing.current),
            gaps: gaps.chain(existing.row.unreported.iter().cloned()).collect(),
            changed: comparison.changed,
            siblings: existing.siblings.clone(),
        };
        let request = Request::Update { identifier: identifier.clone(), before, after };
        let redactor = self.redactor([&desired.fields, &resolved, &current]);
        Ok(self.write(id, &desired, Some((identifier, &baseline)), &request, redactor).await)
    }

    /// An update comes with its object and what it starts from.
    async fn write(
        &self,
        id: ResourceId,
        desired: &DesiredState,
        update: Option<(Identifier, &Baseline)>,
        request: &Request,
        redactor: Redactor,
    ) -> JobResult {
        let resource = &self.executable.config.resources[id.0];
        let address = &self.executable.matching.addresses[id.0];
        if let Err(outcome) = self.ask_approver(id, &desired.fields).await {
            return outcome.into();
        }
        let held = match self.body(resource, &desired.fields).await {
            Ok(held) => held,
            Err(outcome) => return outcome.into(),
        };
        let hasher = self.digests.for_row(address);
        let purpose = if update.is_some() { Purpose::Update } else { Purpose::Create };
        let (identifier, baseline) = update.unzip();
        let stored = self.writer.row(address).filter(|_| purpose == Purpose::Update);
        let creation =
            stored.as_ref().map_or_else(|| Some(Creation(crate::random_hex(16))), |row| row.creation.clone());
        let attributes = hasher.hash_all(&desired.fields);
        let row = ResourceState { attributes, creation, ..self.executable.row(id, desired) };
        if let Some(stored) = &stored {
            let guarded = before_update(&resource.schema, stored, &row);
            let last_write = hash_last_write(&guarded.last_write, &desired.fields, &guarded.attributes, hasher);
            self.amend(address, ResourceState { last_write, ..guarded });
        }
        let intent = Intent::new(address, purpose, row, identifier);
        let body = held.as_ref().map(|held| &held.body);
        let runner = RequestRunner { body, ..self.runner(resource.provider, &resource.schema) };
        let (token, end) = self.deliver(runner, &intent, request, Some(id)).await;
        if let (RequestOutcome::Refused(_), Some(stored)) = (&end, stored) {
            self.amend(address, Arc::unwrap_or_clone(stored));
        }
        let (desired, left_to_others) = (&desired.fields, &ignored_paths(resource));
        ResultRecorder { runner, hasher, intent: &intent, desired, baseline, left_to_others, redactor }
            .record(token, end)
            .await
    }

    /// An object's key is checked again, since the plan may not have known it.
    async fn body(&self, resource: &Resource, desired: &Fields) -> Result<Option<HeldBody>, Outcome> {
        let config = &self.executable.config;
        check_not_state(config, resource, desired)
            .map_err(|error| Outcome::Failed { error: error.message, help: error.help })?;
        let held = body::gather(config, &resource.schema, desired).await;
        match held.map_err(|error| failure(error.to_string(), "plan again"))? {
            // It may have waited long for its turn.
            Some(_) if self.stop.starting.is_cancelled() => Err(Outcome::Skipped { after: None }),
            held => Ok(held),
        }
    }

    /// `resource` is what is created or updated.
    async fn deliver(
        &self,
        runner: RequestRunner<'_>,
        intent: &Intent,
        request: &Request,
        resource: Option<ResourceId>,
    ) -> (ClientToken, RequestOutcome) {
        let config = &self.executable.config;
        let task = || Task { address: intent.address.clone(), operation: Operation::from(intent.purpose) };
        let retries = Retries::new(&self.activity, config, resource);
        let tell = |delay| self.options.tell(Event::Delayed(task(), delay));
        let (token, end) = runner.deliver(intent.clone(), request, retries, tell).await;
        match (&end, resource) {
            (RequestOutcome::Succeeded(_), Some(id)) => self.activity.note_write(config, id),
            (RequestOutcome::Succeeded(_), None) => self.activity.note_deleted(),
            (RequestOutcome::Failed(_, error) | RequestOutcome::Refused(error), _) => {
                self.note_failure(&intent.address, error);
            }
            _ => {}
        }
        (token, end)
    }

    /// Changes a row but for its deposed objects, which other jobs may be deleting.
    fn amend(&self, address: &Address, row: ResourceState) {
        let Some(held) = self.writer.row(address) else { return };
        let row = ResourceState { deposed: held.deposed.clone(), ..row };
        self.writer.record((row != *held).then(|| Entry::Row { address: address.clone(), row: Arc::new(row) }));
    }

    pub async fn delete(&self, deletion: &Deletion, successor: Option<ResourceId>) -> JobResult {
        let Deletion { address, identifier, .. } = deletion;
        if let Some(id) = successor
            && let Err(outcome) = self.check_successor(id).await
        {
            return outcome.into();
        }
        let target = &self.executable.context.targets[deletion.provider.0];
        let stored = self.writer.row(address).unwrap_or_default();
        let key = ObjectId::new(&address.ty, target, identifier);
        if self.progress.lock().in_service.contains(&key) {
            if self.executable.matching.orphans.binary_search(address).is_ok()
                || stored.identifier.as_ref() != Some(identifier)
            {
                self.writer
                    .record([Entry::Row { address: address.clone(), row: Arc::new(stored.without(identifier)) }]);
            }
            return Outcome::Done.into();
        }
        let place = ResourceState {
            account: target.account.clone(),
            region: Some(target.region.clone()),
            directives: stored.directives.clone(),
            ..ResourceState::default()
        };
        let intent = Intent::new(address, Purpose::Delete, place, Some(identifier.clone()));
        let request = Request::Delete {
            identifier: identifier.clone(),
            before: deletion.attributes.clone(),
            force: deletion.force,
        };
        let runner = self.runner(deletion.provider, &deletion.schema);
        let (token, end) = self.deliver(runner, &intent, &request, None).await;
        let desired = Fields::new();
        let redactor =
            self.redactor([&mark_secrets(&deletion.attributes, &desired, &stored.attributes, Agreement::Unsure)]);
        let hasher = self.digests.for_row(address);
        ResultRecorder {
            runner,
            hasher,
            intent: &intent,
            desired: &desired,
            baseline: None,
            left_to_others: &[],
            redactor,
        }
        .record(token, end)
        .await
    }

    /// Deleting first is pointless if it is already certain that the create cannot follow.
    async fn check_successor(&self, id: ResourceId) -> Result<(), Outcome> {
        let mut desired = self.fresh(id, name_later)?.fields;
        self.ask_approver(id, &desired).await?;
        desired.retain(|_, value| {
            value.find_unknown().is_some_and(|unknown| {
                unknown.reasons().any(|reason| matches!(reason, Reason::PostCreateReadIncomplete { .. }))
            })
        });
        known(&desired).map(drop)
    }

    async fn read(&self, id: ResourceId) -> Attempt {
        let desired = self.resolve(id)?;
        known(&desired)?;
        let answer = self.ask(id, &desired).await?;
        let action = PlannedAction::Answered(self.marked(id, &answer, &desired));
        Ok(JobResult { actual: Some(Decision { desired, existing: None, action }), ..Outcome::Done.into() })
    }

    fn marked(&self, id: ResourceId, answer: &Attributes, inputs: &Fields) -> Fields {
        let config = &self.executable.config;
        self.writer.with_state(|state| marked_answer(config, &config.resources[id.0], answer, inputs, state))
    }

    async fn ask(&self, id: ResourceId, inputs: &Fields) -> Result<Attributes, Outcome> {
        let resource = &self.executable.config.resources[id.0];
        let redactor = self.redactor([inputs]);
        let asking = query(&self.clouds[resource.provider.0], &resource.schema, inputs, &redactor);
        let answer = self.stop.starting.run_until_cancelled(asking).await.ok_or(Outcome::Skipped { after: None })?;
        answer.map_err(|error| {
            self.note_failure(&self.executable.matching.addresses[id.0], &error);
            Outcome::Failed { error: error.to_string(), help: None }
        })
    }

    pub async fn wait(&self, id: WaitId) -> JobResult {
        let target = self.executable.config.waits[id.0].target;
        let waiting = self.stop.starting.run_until_cancelled(self.poll_until_met(id)).await;
        self.remember(target, waiting.unwrap_or(Err(Outcome::Skipped { after: None })))
    }

    async fn poll_until_met(&self, id: WaitId) -> Attempt {
        let wait = &self.executable.config.waits[id.0];
        let resource = &self.executable.config.resources[wait.target.0];
        let actual = self.actual(wait.target);
        let last = actual.as_deref().unwrap_or(&self.executable.decisions[wait.target.0]);
        let started = Instant::now();
        loop {
            let (observed, existing) = match (resource.mode, &last.existing) {
                (Mode::Managed, Some(Existing { row, .. })) => {
                    let observed = self.reread(wait.target, row, &last.desired).await?;
                    let current = restore(&resource.schema, &observed, row);
                    (observed.clone(), Some(Existing::new(Arc::clone(row), Some(Arc::new(observed)), current)))
                }
                _ => (self.ask(wait.target, &self.resolve(wait.target)?).await?, None),
            };
            if is_met(wait, &observed) {
                let answer = || PlannedAction::Answered(self.marked(wait.target, &observed, &last.desired));
                let action = if existing.is_some() { PlannedAction::Keep } else { answer() };
                let actual = Decision { desired: last.desired.clone(), existing, action };
                return Ok(JobResult { actual: Some(actual), ..Outcome::Done.into() });
            }
            let Some(left) = wait.timeout.checked_sub(started.elapsed()).filter(|left| !left.is_zero()) else {
                let error =
                    format!("{} was not as expected after {} s", AttrPath(wait.path.clone()), wait.timeout.as_secs());
                return Err(failure(error, "apply again, or give the wait a longer timeout"));
            };
            sleep(WAIT_INTERVAL.min(left)).await;
        }
    }

    /// Brings what references to a resource yield up to date. If that fails, they stay as they were.
    pub async fn read_again(&self, id: ResourceId) {
        let resource = &self.executable.config.resources[id.0];
        let Some(actual) = self.actual(id) else { return };
        let Some(Existing { row, .. }) = &actual.existing else { return };
        let reading = self.reread(id, row, &actual.desired);
        if let Some(Ok(observed)) = self.stop.starting.run_until_cancelled(reading).await {
            let current = restore(&resource.schema, &observed, row);
            let existing = Some(Existing::new(Arc::clone(row), Some(Arc::new(observed)), current));
            let actual = Decision { desired: actual.desired.clone(), existing, action: PlannedAction::Keep };
            self.remember(id, Ok(JobResult { actual: Some(actual), ..Outcome::Done.into() }));
        }
    }

    async fn reread(&self, id: ResourceId, row: &ResourceState, desired: &Fields) -> Result<Attributes, Outcome> {
        let Resource { provider, schema: ty, .. } = &self.executable.config.resources[id.0];
        let gone = || failure("it no longer exists", "plan again");
        match self.clouds[provider.0].read(ty, row.identifier.as_ref().ok_or_else(gone)?, &expose(desired)).await {
            Ok(observed) => observed.ok_or_else(gone),
            Err(error) => {
                self.note_failure(&self.executable.matching.addresses[id.0], &error);
                Err(Outcome::Failed { error: self.redactor([desired]).redact(&error.to_string()), help: None })
            }
        }
    }

    fn resolve(&self, id: ResourceId) -> Result<Fields, Outcome> {
        let invalid = |diagnostics: Diagnostics| Outcome::Failed {
            error: diagnostics.to_string().trim_end().to_owned(),
            help: None,
        };
        self.executable.config.resources[id.0].resolve(self).map_err(invalid)
    }

    fn remember(&self, id: ResourceId, attempt: Attempt) -> JobResult {
        let mut result = attempt.unwrap_or_else(JobResult::from);
        if let Some(actual) = result.actual.take() {
            self.put_in_service(id, &actual);
            self.progress.lock().actual.insert(id, Arc::new(actual));
        }
        result
    }

    fn put_in_service(&self, id: ResourceId, decision: &Decision) {
        let resource = &self.executable.config.resources[id.0];
        self.progress.lock().read_secrets.extend(decision.read_secret(resource).cloned());
        let Some(identifier) = decision.existing.as_ref().and_then(|existing| existing.row.identifier.as_ref()) else {
            return;
        };
        let key =
            ObjectId::new(&resource.address.ty, &self.executable.context.targets[resource.provider.0], identifier);
        self.progress.lock().in_service.insert(key);
    }

    fn runner<'c>(&'c self, provider: ProviderId, ty: &'c ResourceType) -> RequestRunner<'c> {
        RequestRunner { writer: self.writer, cloud: &self.clouds[provider.0], ty, stop: self.stop, body: None }
    }
}

impl Intent {
    fn new(address: &Address, purpose: Purpose, row: ResourceState, identifier: Option<Identifier>) -> Self {
        Self {
            address: address.clone(),
            purpose,
            row: Arc::new(row),
            opened: jiff::Timestamp::now(),
            handle: None,
            identifier,
        }
    }
}

/// The last check before the cloud: nothing unknown gets past it.
fn known(desired: &Fields) -> Result<Attributes, Outcome> {
    let attribute = |(name, value): (&String, &Value)| match value.expose() {
        Ok(data) => Ok((name.clone(), data)),
        Err(unknown) => {
            let sources: Vec<&str> = unknown.reasons().filter_map(waits_for).collect();
            Err(failure(
                format!("{name} needs {}, which is still not known", sources.join(" and ")),
                "apply again once that can be read",
            ))
        }
    };
    desired.iter().map(attribute).collect()
}

fn failure(error: impl Into<String>, help: &str) -> Outcome {
    Outcome::Failed { error: error.into(), help: Some(help.to_owned()) }
}
