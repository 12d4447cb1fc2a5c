//! Carries out one job of the schedule.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use carina_lang::{
    Address, AttrPath, Diagnostics, Facts, Fields, Mode, ProviderId, Reason, ResourceId, Step, UpstreamId, Value,
    WaitId,
};
use carina_schema::{Attributes, ResourceType};
use tokio::time::{Instant, sleep};

use super::conclusion::{Concluded, Conclusion, expose};
use super::courier::{Courier, End, Stop};
use super::precaution::before_update;
use super::read_back::Baseline;
use super::retry::{Activity, Retries};
use super::{ApplyOptions, Event, Operation, Outcome, Task};
use crate::cloud::Cloud;
use crate::diff::{align, compare, describe, omitted, overlap, restore, seal_last_write};
use crate::plan::resending::{Asked, ignored_paths, leave_out};
use crate::plan::surroundings::ObjectId;
use crate::plan::wanted::{Wanted, name_now};
use crate::plan::{Decision, Doomed, Effect, Existing, Prepared, Verdict, is_met, waits_for};
use crate::provider::{ClientToken, Identifier, Request};
use crate::secrets::{Agreement, Digests, Echoes, mark, mark_answer};
use crate::stack::query;
use crate::state::journal::Entry;
use crate::state::ledger::Ledger;
use crate::state::{Intent, Purpose, Row};

const WAIT_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Jobs<'a> {
    pub prepared: &'a Prepared,
    clouds: &'a [Arc<Cloud>],
    pub ledger: &'a Ledger,
    digests: &'a Digests,
    pub stop: &'a Stop,
    options: &'a ApplyOptions,
    activity: Activity,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// What this apply has made of each resource so far.
    actual: HashMap<ResourceId, Arc<Decision>>,
    /// The objects that declared resources have. One of them is never deleted for another row's sake.
    in_service: HashSet<ObjectId>,
}

/// A value that the plan showed stays as it was shown. Only what it did not know is filled in.
impl Facts for Jobs<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let declared = &self.prepared.config.resources[resource.0];
        let planned = self.prepared.decisions[resource.0].lookup(declared, path);
        match self.actual(resource) {
            Some(actual) if planned.as_ref().is_none_or(|value| value.find_unknown().is_some()) => {
                actual.lookup(declared, path)
            }
            _ => planned,
        }
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.prepared.around.exports(upstream)
    }
}

type Attempt = Result<Concluded, Outcome>;

impl<'a> Jobs<'a> {
    pub fn new(
        prepared: &'a Prepared,
        clouds: &'a [Arc<Cloud>],
        ledger: &'a Ledger,
        digests: &'a Digests,
        stop: &'a Stop,
        options: &'a ApplyOptions,
    ) -> Self {
        let jobs = Self {
            prepared,
            clouds,
            ledger,
            digests,
            stop,
            options,
            activity: Activity::default(),
            progress: Mutex::default(),
        };
        for (index, decision) in
            prepared.decisions.iter().enumerate().filter(|(_, decision)| !decision.verdict.is_new())
        {
            jobs.put_in_service(ResourceId(index), decision);
        }
        jobs
    }

    pub fn actual(&self, id: ResourceId) -> Option<Arc<Decision>> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner).actual.get(&id).cloned()
    }

    pub async fn resource(&self, id: ResourceId) -> Concluded {
        let decision = &self.prepared.decisions[id.0];
        let attempt = match (&decision.verdict, &decision.existing) {
            (Verdict::ReadDuringApply, _) => self.read(id).await,
            (Verdict::Update(_), Some(existing)) => self.update(id, existing).await,
            _ => self.create(id).await,
        };
        self.remember(id, attempt)
    }

    async fn create(&self, id: ResourceId) -> Attempt {
        let resource = &self.prepared.config.resources[id.0];
        let order =
            if let Verdict::Replace(order) = &self.prepared.decisions[id.0].verdict { Some(order) } else { None };
        let wanted = Wanted::fresh(resource, self.resolve(id)?, order, name_now);
        let request = Request::Create { attributes: known(&wanted.written)? };
        Ok(self.write(id, &wanted, None, &request, Echoes::of([&wanted.written])).await)
    }

    async fn update(&self, id: ResourceId, existing: &Existing) -> Attempt {
        let resource = &self.prepared.config.resources[id.0];
        let address = &self.prepared.matching.addresses[id.0];
        let (ty, sealer) = (&*resource.schema, self.digests.for_row(address));
        let resolved = self.resolve(id)?;
        let wanted = Wanted::in_place(resource, resolved.clone(), existing, name_now);
        known(&wanted.written)?;
        let comparison = compare(ty, &wanted.written, &existing.current, &existing.row, &existing.siblings, sealer);
        let Some(identifier) = existing.row.identifier.clone().filter(|_| !comparison.changed.is_empty()) else {
            let existing = Existing { current: comparison.merged, drifted: comparison.drifted, ..existing.clone() };
            let row = super::bookkeeping::unchanged_row(self.prepared, id, &wanted.written, &existing, sealer);
            let row =
                Row { deposed: self.ledger.row(address).map(|row| row.deposed.clone()).unwrap_or_default(), ..row };
            let identifier = row.identifier.clone();
            self.ledger.record([Entry::Row { address: address.clone(), row: Arc::new(row) }]);
            let actual = Decision { written: wanted.written, existing: Some(existing), verdict: Verdict::Keep };
            return Ok(Concluded { identifier, actual: Some(actual), ..Outcome::Done.into() });
        };
        let current = mark(&existing.current, &wanted.written, &existing.row.attributes, Agreement::Unsure);
        let shown =
            mark(&comparison.shown(&existing.current), &wanted.written, &existing.row.attributes, Agreement::Unsure);
        let diffs = describe(ty, &comparison, &wanted.written, &shown, &existing.row, sealer);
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
        let asked = Asked { resolved: &resolved, wanted: &wanted.written };
        leave_out(resource, asked, &comparison.changed, &before, &mut after);
        let is_untouched = |path: &Vec<String>| !comparison.changed.iter().any(|changed| overlap(changed, path));
        let gaps =
            omitted(ty, &expose(&wanted.written), &before).into_iter().map(|(path, _)| path).filter(is_untouched);
        let baseline = Baseline {
            before: existing.current.clone(),
            shown: comparison.shown(&existing.current),
            gaps: gaps.chain(existing.row.unreported.iter().cloned()).collect(),
            changed: comparison.changed,
            siblings: existing.siblings.clone(),
        };
        let request = Request::Update { identifier: identifier.clone(), before, after };
        let echoes = Echoes::of([&wanted.written, &resolved, &current]);
        Ok(self.write(id, &wanted, Some((identifier, &baseline)), &request, echoes).await)
    }

    /// An update comes with its object and what it starts from.
    async fn write(
        &self,
        id: ResourceId,
        wanted: &Wanted,
        update: Option<(Identifier, &Baseline)>,
        request: &Request,
        echoes: Echoes,
    ) -> Concluded {
        let resource = &self.prepared.config.resources[id.0];
        let address = &self.prepared.matching.addresses[id.0];
        let sealer = self.digests.for_row(address);
        let row = Row { attributes: sealer.seal_all(&wanted.written), ..self.prepared.row(id, wanted) };
        let purpose = if update.is_some() { Purpose::Update } else { Purpose::Create };
        let (identifier, baseline) = update.unzip();
        let stored = self.ledger.row(address).filter(|_| purpose == Purpose::Update);
        if let Some(stored) = &stored {
            let guarded = before_update(&resource.schema, stored, &row);
            let last_write = seal_last_write(&guarded.last_write, &wanted.written, &guarded.attributes, sealer);
            self.amend(address, Row { last_write, ..guarded });
        }
        let intent = Intent::new(address, purpose, row, identifier);
        let courier = self.courier(resource.provider, &resource.schema);
        let (token, end) = self.deliver(courier, &intent, request, Some(id)).await;
        if let (End::Refused(_), Some(stored)) = (&end, stored) {
            self.amend(address, Arc::unwrap_or_clone(stored));
        }
        let (written, left_to_others) = (&wanted.written, &ignored_paths(resource));
        Conclusion { courier, sealer, intent: &intent, written, baseline, left_to_others, echoes }
            .record(token, end)
            .await
    }

    /// `resource` is what is created or updated.
    async fn deliver(
        &self,
        courier: Courier<'_>,
        intent: &Intent,
        request: &Request,
        resource: Option<ResourceId>,
    ) -> (ClientToken, End) {
        let config = &self.prepared.config;
        let task = || Task { address: intent.address.clone(), operation: Operation::from(intent.purpose) };
        let retries = Retries::new(&self.activity, config, resource);
        let tell = |delay| self.options.tell(Event::Delayed(task(), delay));
        let (token, end) = courier.deliver(intent.clone(), request, retries, tell).await;
        match (&end, resource) {
            (End::Succeeded(_), Some(id)) => self.activity.note_write(config, id),
            (End::Succeeded(_), None) => self.activity.note_deleted(),
            _ => {}
        }
        (token, end)
    }

    /// Changes a row but for its deposed objects, which other jobs may be deleting.
    fn amend(&self, address: &Address, row: Row) {
        let Some(held) = self.ledger.row(address) else { return };
        let row = Row { deposed: held.deposed.clone(), ..row };
        self.ledger.record((row != *held).then(|| Entry::Row { address: address.clone(), row: Arc::new(row) }));
    }

    pub async fn delete(&self, doomed: &Doomed, successor: Option<ResourceId>) -> Concluded {
        let Doomed { address, identifier, .. } = doomed;
        if let Err(outcome) = successor.map_or(Ok(()), |id| self.check_successor(id)) {
            return outcome.into();
        }
        let target = &self.prepared.around.targets[doomed.provider.0];
        let stored = self.ledger.row(address).unwrap_or_default();
        let key = ObjectId::new(&address.ty, target, identifier);
        if self.progress.lock().unwrap_or_else(PoisonError::into_inner).in_service.contains(&key) {
            if self.prepared.matching.orphans.binary_search(address).is_ok()
                || stored.identifier.as_ref() != Some(identifier)
            {
                self.ledger
                    .record([Entry::Row { address: address.clone(), row: Arc::new(stored.without(identifier)) }]);
            }
            return Outcome::Done.into();
        }
        let place = Row {
            account: target.account.clone(),
            region: Some(target.region.clone()),
            directives: stored.directives.clone(),
            ..Row::default()
        };
        let intent = Intent::new(address, Purpose::Delete, place, Some(identifier.clone()));
        let request =
            Request::Delete { identifier: identifier.clone(), before: doomed.attributes.clone(), force: doomed.force };
        let courier = self.courier(doomed.provider, &doomed.schema);
        let (token, end) = self.deliver(courier, &intent, &request, None).await;
        let written = Fields::new();
        let echoes = Echoes::of([&mark(&doomed.attributes, &written, &stored.attributes, Agreement::Unsure)]);
        let sealer = self.digests.for_row(address);
        Conclusion { courier, sealer, intent: &intent, written: &written, baseline: None, left_to_others: &[], echoes }
            .record(token, end)
            .await
    }

    /// Deleting first is pointless if it is already certain that the create cannot follow.
    fn check_successor(&self, id: ResourceId) -> Result<(), Outcome> {
        let mut written = self.resolve(id)?;
        written.retain(|_, value| {
            value.find_unknown().is_some_and(|unknown| {
                unknown.reasons().any(|reason| matches!(reason, Reason::PostCreateReadIncomplete { .. }))
            })
        });
        known(&written).map(drop)
    }

    async fn read(&self, id: ResourceId) -> Attempt {
        let written = self.resolve(id)?;
        known(&written)?;
        let answer = self.ask(id, &written).await?;
        let verdict = Verdict::Answered(self.marked(id, &answer, &written));
        Ok(Concluded { actual: Some(Decision { written, existing: None, verdict }), ..Outcome::Done.into() })
    }

    fn marked(&self, id: ResourceId, answer: &Attributes, inputs: &Fields) -> Fields {
        let schema = &self.prepared.config.resources[id.0].schema;
        self.ledger.with_state(|state| mark_answer(schema, answer, inputs, state))
    }

    async fn ask(&self, id: ResourceId, inputs: &Fields) -> Result<Attributes, Outcome> {
        let resource = &self.prepared.config.resources[id.0];
        let asking = query(&self.clouds[resource.provider.0], &resource.schema, inputs);
        let answer = self.stop.starting.run_until_cancelled(asking).await.ok_or(Outcome::Skipped { after: None })?;
        answer.map_err(|error| Outcome::Failed { error: error.to_string(), help: None })
    }

    pub async fn wait(&self, id: WaitId) -> Concluded {
        let target = self.prepared.config.waits[id.0].target;
        let waiting = self.stop.starting.run_until_cancelled(self.poll_until_met(id)).await;
        self.remember(target, waiting.unwrap_or(Err(Outcome::Skipped { after: None })))
    }

    async fn poll_until_met(&self, id: WaitId) -> Attempt {
        let wait = &self.prepared.config.waits[id.0];
        let resource = &self.prepared.config.resources[wait.target.0];
        let actual = self.actual(wait.target);
        let last = actual.as_deref().unwrap_or(&self.prepared.decisions[wait.target.0]);
        let started = Instant::now();
        loop {
            let (observed, existing) = match (resource.mode, &last.existing) {
                (Mode::Managed, Some(Existing { row, .. })) => {
                    let observed = self.reread(resource.provider, &resource.schema, row, &last.written).await?;
                    let current = restore(&resource.schema, &observed, row);
                    (observed.clone(), Some(Existing::new(Arc::clone(row), Some(Arc::new(observed)), current)))
                }
                _ => (self.ask(wait.target, &self.resolve(wait.target)?).await?, None),
            };
            if is_met(wait, &observed) {
                let answer = || Verdict::Answered(self.marked(wait.target, &observed, &last.written));
                let verdict = if existing.is_some() { Verdict::Keep } else { answer() };
                let actual = Decision { written: last.written.clone(), existing, verdict };
                return Ok(Concluded { actual: Some(actual), ..Outcome::Done.into() });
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
        let resource = &self.prepared.config.resources[id.0];
        let Some(actual) = self.actual(id) else { return };
        let Some(Existing { row, .. }) = &actual.existing else { return };
        let reading = self.reread(resource.provider, &resource.schema, row, &actual.written);
        if let Some(Ok(observed)) = self.stop.starting.run_until_cancelled(reading).await {
            let current = restore(&resource.schema, &observed, row);
            let existing = Some(Existing::new(Arc::clone(row), Some(Arc::new(observed)), current));
            let actual = Decision { written: actual.written.clone(), existing, verdict: Verdict::Keep };
            self.remember(id, Ok(Concluded { actual: Some(actual), ..Outcome::Done.into() }));
        }
    }

    async fn reread(
        &self,
        provider: ProviderId,
        ty: &ResourceType,
        row: &Row,
        written: &Fields,
    ) -> Result<Attributes, Outcome> {
        let gone = || failure("it no longer exists", "plan again");
        match self.clouds[provider.0].read(ty, row.identifier.as_ref().ok_or_else(gone)?, &expose(written)).await {
            Ok(observed) => observed.ok_or_else(gone),
            Err(error) => Err(Outcome::Failed { error: Echoes::of([written]).redact(&error.to_string()), help: None }),
        }
    }

    fn resolve(&self, id: ResourceId) -> Result<Fields, Outcome> {
        let invalid = |diagnostics: Diagnostics| Outcome::Failed {
            error: diagnostics.to_string().trim_end().to_owned(),
            help: None,
        };
        self.prepared.config.resources[id.0].resolve(self).map_err(invalid)
    }

    fn remember(&self, id: ResourceId, attempt: Attempt) -> Concluded {
        let mut concluded = attempt.unwrap_or_else(Concluded::from);
        if let Some(actual) = concluded.actual.take() {
            self.put_in_service(id, &actual);
            self.progress.lock().unwrap_or_else(PoisonError::into_inner).actual.insert(id, Arc::new(actual));
        }
        concluded
    }

    fn put_in_service(&self, id: ResourceId, decision: &Decision) {
        let Some(identifier) = decision.existing.as_ref().and_then(|existing| existing.row.identifier.as_ref()) else {
            return;
        };
        let resource = &self.prepared.config.resources[id.0];
        let key = ObjectId::new(&resource.address.ty, &self.prepared.around.targets[resource.provider.0], identifier);
        self.progress.lock().unwrap_or_else(PoisonError::into_inner).in_service.insert(key);
    }

    fn courier<'c>(&'c self, provider: ProviderId, ty: &'c ResourceType) -> Courier<'c> {
        Courier { ledger: self.ledger, cloud: &self.clouds[provider.0], ty, stop: self.stop }
    }
}

impl Intent {
    fn new(address: &Address, purpose: Purpose, row: Row, identifier: Option<Identifier>) -> Self {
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
fn known(written: &Fields) -> Result<Attributes, Outcome> {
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
    written.iter().map(attribute).collect()
}

fn failure(error: impl Into<String>, help: &str) -> Outcome {
    Outcome::Failed { error: error.into(), help: Some(help.to_owned()) }
}
