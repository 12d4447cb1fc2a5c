//! Records how a request ended. A fresh apply and the recovery of an interrupted one both end here.

use std::sync::Arc;
use std::time::Duration;

use carina_lang::{Fields, Suggestion, Value};
use carina_schema::{Attributes, Data, ResourceType};

use super::Outcome;
use super::pending_update::after_doubtful_update;
use super::read_back::{Baseline, Checked, Ended, ReadBack};
use super::request::{RequestOutcome, RequestRunner, UnknownOutcome};
use crate::diff::{KeyPath, data_at};
use crate::digest::holds_digest;
use crate::plan::AttrDiff;
use crate::planner::reads::NOT_SHOWN;
use crate::planner::{Decision, Existing, PlannedAction};
use crate::provider::{ClientToken, CloudError, ErrorKind, Identifier};
use crate::retry::Backoff;
use crate::secrets::{Redactor, SecretHasher};
use crate::state::journal::Entry;
use crate::state::{Intent, PartialRead, Purpose, ResourceState};

pub(super) struct ResultRecorder<'a> {
    pub runner: RequestRunner<'a>,
    pub hasher: SecretHasher<'a>,
    pub intent: &'a Intent,
    /// What was sent. After an interruption, a secret that is no longer to be had is still a digest.
    pub desired: &'a Fields,
    /// Only an update has one.
    pub baseline: Option<&'a Baseline>,
    /// The paths under `ignore_changes`.
    pub left_to_others: &'a [KeyPath],
    pub redactor: Redactor,
}

pub(super) struct JobResult {
    pub outcome: Outcome,
    pub identifier: Option<Identifier>,
    /// What references to the resource yield from now on.
    pub actual: Option<Decision>,
    pub stored_otherwise: Vec<AttrDiff>,
}

impl From<Outcome> for JobResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, identifier: None, actual: None, stored_otherwise: Vec::new() }
    }
}

impl ResultRecorder<'_> {
    pub async fn record(&self, token: ClientToken, end: RequestOutcome) -> JobResult {
        let (row, result) = match (self.intent.purpose, end) {
            (_, RequestOutcome::Unsettled(doubt)) => return self.unsettled(&doubt),
            (_, RequestOutcome::NotSent) => (None, Outcome::Skipped { after: None }.into()),
            (Purpose::Create, RequestOutcome::Succeeded(identifier)) => {
                match identifier.or_else(|| self.intent.identifier.clone()) {
                    Some(identifier) => self.written_to(identifier, None).await,
                    None => {
                        return Outcome::Unsettled { detail: "AWS reported success and no identifier".to_owned() }
                            .into();
                    }
                }
            }
            (Purpose::Create, RequestOutcome::Failed(Some(identifier), error))
                if error.kind != ErrorKind::AlreadyExists =>
            {
                self.written_to(identifier, Some(error)).await
            }
            (Purpose::Create, RequestOutcome::Failed(identifier, error)) => {
                (None, self.failed(&error, identifier.as_ref()).into())
            }
            (Purpose::Update, RequestOutcome::Succeeded(_)) => match self.intent.identifier.clone() {
                Some(identifier) => self.written_to(identifier, None).await,
                None => (None, Outcome::Done.into()),
            },
            (Purpose::Update, RequestOutcome::Failed(_, error)) => {
                (self.half_updated(), self.failed(&error, None).into())
            }
            (Purpose::Create | Purpose::Update, RequestOutcome::Refused(error)) => {
                (None, self.failed(&error, None).into())
            }
            (Purpose::Delete, RequestOutcome::Failed(_, error) | RequestOutcome::Refused(error))
                if error.kind != ErrorKind::NotFound =>
            {
                (None, self.failed(&error, None).into())
            }
            (Purpose::Delete, _) => {
                let row = self.previous().zip(self.intent.identifier.as_ref()).map(|(row, gone)| row.without(gone));
                (row, Outcome::Done.into())
            }
        };
        if !matches!(result.outcome, Outcome::Unsettled { .. }) {
            self.close(token, row);
        }
        JobResult { identifier: result.identifier.or_else(|| self.intent.identifier.clone()), ..result }
    }

    pub fn close(&self, token: ClientToken, row: Option<ResourceState>) {
        let row = row.map(|row| Entry::Row { address: self.intent.address.clone(), row: Arc::new(row) });
        self.runner.writer.record(row.into_iter().chain([Entry::Closed { token }]));
    }

    pub fn half_updated(&self) -> Option<ResourceState> {
        Some(after_doubtful_update(self.runner.ty, &*self.previous()?, &self.intent.row))
    }

    /// Reads back an object that a create or update has touched. `failure` is a create's.
    async fn written_to(
        &self,
        identifier: Identifier,
        failure: Option<CloudError>,
    ) -> (Option<ResourceState>, JobResult) {
        let sent = expose(self.desired);
        let read_back = ReadBack {
            ty: self.runner.ty,
            hasher: self.hasher,
            desired: self.desired,
            intended: ResourceState { identifier: Some(identifier.clone()), ..(*self.intent.row).clone() },
            previous: self.previous(),
            baseline: self.baseline,
            left_to_others: self.left_to_others,
        };
        let ended = if failure.is_some() { Ended::Failed } else { Ended::Succeeded };
        // A new object can take a moment to show, and so can a change.
        let mut until_found = Backoff::for_new_object();
        let mut until_changed = Backoff::new(Duration::from_millis(500), Duration::from_secs(1), 2);
        let read = loop {
            let Some(read) = self.runner.read(&identifier, &sent).await else {
                return (None, self.unsettled(&UnknownOutcome::Abandoned));
            };
            let read = read.map(|found| found.map(|observed| read_back.check(observed, ended)));
            let backoff = match &read {
                Ok(None) => &mut until_found,
                Ok(Some(checked)) if ended == Ended::Succeeded && !checked.ignored.is_empty() => &mut until_changed,
                _ => break read,
            };
            if self.runner.stop.starting.is_cancelled() || !backoff.wait().await {
                break read;
            }
        };
        let unconfirmed = |detail: String| {
            (self.unconfirmed(&read_back, ended, detail.clone()), Outcome::Partial { detail }, Vec::new())
        };
        let (existing, outcome, stored_otherwise) = match (read, &failure) {
            (Ok(None), Some(error)) => return (None, self.failed(error, None).into()),
            (Ok(Some(checked)), _) => {
                let outcome = self.outcome_of(&checked, failure.as_ref());
                (checked.existing, outcome, checked.stored_otherwise)
            }
            (Ok(None), None) => unconfirmed(NOT_SHOWN.to_owned()),
            (Err(error), None) => unconfirmed(self.redact(&error)),
            (Err(error), Some(failure)) => {
                unconfirmed(format!("{}. Reading it failed too: {}", self.redact(failure), self.redact(&error)))
            }
        };
        let row = (*existing.row).clone().succeeding(self.previous().as_deref());
        let actual = Decision { desired: self.desired.clone(), existing: Some(existing), action: PlannedAction::Keep };
        (Some(row), JobResult { outcome, identifier: Some(identifier), actual: Some(actual), stored_otherwise })
    }

    fn outcome_of(&self, checked: &Checked, failure: Option<&CloudError>) -> Outcome {
        match failure {
            Some(error) if checked.ignored.is_empty() => Outcome::Partial { detail: self.redact(error) },
            Some(error) => Outcome::Failed {
                error: self.redact(error),
                help: Some(
                    "it exists, unfinished, and is recorded in state. The next plan shows what it lacks".to_owned(),
                ),
            },
            None if checked.ignored.is_empty() && checked.disturbed.is_empty() => Outcome::Done,
            None => Outcome::Partial { detail: self.still_pending(checked) },
        }
    }

    fn still_pending(&self, checked: &Checked) -> String {
        let sent = expose(self.desired);
        let (changes, removals): (Vec<_>, Vec<_>) =
            checked.ignored.iter().partition(|path| data_at(&sent, path).is_some());
        // The keys inside a secret are secret too.
        let is_secret = |attribute: &String| {
            self.desired.get(attribute).is_some_and(Value::holds_secret)
                || checked.existing.row.attributes.get(attribute).is_some_and(holds_digest)
        };
        let names = |paths: Vec<&KeyPath>| {
            let name = |path: &KeyPath| if is_secret(&path[0]) { path[0].clone() } else { path.join(".") };
            let mut names: Vec<String> = paths.into_iter().map(name).collect();
            names.dedup();
            Some(names.join(", ")).filter(|names| !names.is_empty())
        };
        let sentences = [
            names(changes).map(|names| {
                format!(
                    "AWS accepted the update and ignored the change to {names}, which stays pending. To accept what \
                     AWS holds, write it as the next plan shows it"
                )
            }),
            names(removals).map(|names| {
                format!(
                    "AWS accepted the update and ignored the removal of {names}, which stays pending. Write the \
                     value that it should have"
                )
            }),
            names(checked.disturbed.iter().collect())
                .map(|names| format!("After the update, {names} is no longer as written. The next plan puts it back")),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(". ")
    }

    fn unconfirmed(&self, read_back: &ReadBack, ended: Ended, detail: String) -> Existing {
        let (mut row, sent) = (read_back.intended.clone(), expose(self.desired));
        let changed = self.baseline.map_or(&[][..], |baseline| &baseline.changed);
        let previous = self.previous().filter(|previous| previous.identifier == row.identifier);
        let mut lasting = previous.map(|previous| previous.attributes.clone()).unwrap_or_default();
        lasting.retain(|name, _| !changed.iter().any(|path| path[0] == *name));
        lasting.extend(row.identifier.iter().flat_map(|identifier| identifying(self.runner.ty, identifier)));
        let missing_attributes = sent.keys().cloned().collect();
        let mut current = lasting.clone();
        current.extend(sent);
        lasting.append(&mut row.attributes);
        row.attributes = lasting;
        row.partial_read = Some(PartialRead { detail, missing_attributes });
        row.last_write = read_back.unread_write();
        row.never_read = self.intent.purpose == Purpose::Create && ended == Ended::Succeeded;
        Existing::new(Arc::new(row), None, current)
    }

    fn failed(&self, error: &CloudError, identifier: Option<&Identifier>) -> Outcome {
        let address = &self.intent.address;
        let help = match self.intent.purpose {
            // An import does nothing where there is a row.
            Purpose::Create
                if error.kind == ErrorKind::AlreadyExists
                    && self.previous().is_some_and(|row| row.identifier.is_some()) =>
            {
                Some(
                    "if it is yours, as one that was retained is, declare it under another `let` and import it there"
                        .to_owned(),
                )
            }
            Purpose::Create if error.kind == ErrorKind::AlreadyExists => {
                let named = self.runner.ty.identifier_of(&self.intent.row.attributes).map(Identifier);
                Some(format!(
                    "if it is yours, adopt it with `{}`",
                    import_block(self.intent, identifier.or(named.as_ref()))
                ))
            }
            Purpose::Update if error.kind == ErrorKind::NotUpdatable => {
                Some(format!("AWS cannot make this change in place. Plan again with `--replace {}`", address.name))
            }
            _ => None,
        };
        Outcome::Failed { error: self.redact(error), help }
    }

    fn unsettled(&self, doubt: &UnknownOutcome) -> JobResult {
        Outcome::Unsettled { detail: self.redact(doubt) }.into()
    }

    fn previous(&self) -> Option<Arc<ResourceState>> {
        self.runner.writer.row(&self.intent.address)
    }

    fn redact(&self, message: &impl ToString) -> String {
        self.redactor.redact(&message.to_string())
    }
}

pub(super) fn import_block(intent: &Intent, identifier: Option<&Identifier>) -> Suggestion {
    let name = intent.row.declared_as.as_ref().unwrap_or(&intent.address.name);
    Suggestion::import(&intent.address.with_name(name.clone()), identifier.map_or("ITS ID", |identifier| &identifier.0))
}

/// The attributes that an identifier is made of, which dependents can use even if no read works.
fn identifying(ty: &ResourceType, identifier: &Identifier) -> Attributes {
    let parts: Vec<&str> = identifier.0.split('|').collect();
    let named = ty.primary_identifier.iter().zip(&parts).filter(|_| parts.len() == ty.primary_identifier.len());
    named.filter_map(|(path, part)| Some((path.as_attribute()?.to_owned(), Data::from(*part)))).collect()
}

/// The attributes that are wholly known, in clear.
pub(super) fn expose(desired: &Fields) -> Attributes {
    desired.iter().filter_map(|(name, value)| Some((name.clone(), value.expose().ok()?))).collect()
}
