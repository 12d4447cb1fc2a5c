//! Records how a request ended. A fresh apply and the settling of an interrupted one both end here.

use std::sync::Arc;
use std::time::Duration;

use carina_lang::{Address, Fields};
use carina_schema::{Attributes, Data, ResourceType};

use super::Outcome;
use super::courier::{Courier, Doubt, End};
use super::precaution::after_doubtful_update;
use crate::backoff::Backoff;
use crate::diff::{KeyPath, compare, omitted, restore};
use crate::plan::{Decision, Existing, Verdict};
use crate::provider::{ClientToken, CloudError, ErrorKind, Identifier};
use crate::secrets::{Agreement, Echoes, Sealer, mark};
use crate::state::journal::Entry;
use crate::state::{Intent, PartialRead, Purpose, Row};

pub(super) struct Conclusion<'a> {
    pub courier: Courier<'a>,
    pub sealer: Sealer<'a>,
    pub intent: &'a Intent,
    /// What was sent. After an interruption, a secret that is no longer to be had is still a digest.
    pub written: &'a Fields,
    /// For an update, what it changes.
    pub changed: &'a [KeyPath],
    pub echoes: Echoes,
}

pub(super) struct Concluded {
    pub outcome: Outcome,
    pub identifier: Option<Identifier>,
    /// What references to the resource yield from now on.
    pub actual: Option<Decision>,
}

impl From<Outcome> for Concluded {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, identifier: None, actual: None }
    }
}

impl Conclusion<'_> {
    pub async fn record(&self, token: ClientToken, end: End) -> Concluded {
        let (row, concluded) = match (self.intent.purpose, end) {
            (_, End::Unsettled(doubt)) => return self.unsettled(&doubt),
            (_, End::NotSent) => (None, Outcome::Skipped { after: None }.into()),
            (Purpose::Create, End::Succeeded(identifier)) => {
                match identifier.or_else(|| self.intent.identifier.clone()) {
                    Some(identifier) => self.written_to(identifier, None).await,
                    None => {
                        return Outcome::Unsettled { detail: "AWS reported success and no identifier".to_owned() }
                            .into();
                    }
                }
            }
            (Purpose::Create, End::Failed(Some(identifier), error)) if !is_someone_elses(&error) => {
                self.written_to(identifier, Some(error)).await
            }
            (Purpose::Create, End::Failed(identifier, error)) => {
                (None, self.failed(&error, identifier.as_ref()).into())
            }
            (Purpose::Update, End::Succeeded(_)) => match self.intent.identifier.clone() {
                Some(identifier) => self.written_to(identifier, None).await,
                None => (None, Outcome::Done.into()),
            },
            (Purpose::Update, End::Failed(_, error)) => (self.half_updated(), self.failed(&error, None).into()),
            (Purpose::Create | Purpose::Update, End::Refused(error)) => (None, self.failed(&error, None).into()),
            (Purpose::Delete, End::Failed(_, error) | End::Refused(error)) if error.kind != ErrorKind::NotFound => {
                (None, self.failed(&error, None).into())
            }
            (Purpose::Delete, _) => {
                let row = self.previous().zip(self.intent.identifier.as_ref()).map(|(row, gone)| row.without(gone));
                (row, Outcome::Done.into())
            }
        };
        if !matches!(concluded.outcome, Outcome::Unsettled { .. }) {
            self.close(token, row);
        }
        Concluded { identifier: concluded.identifier.or_else(|| self.intent.identifier.clone()), ..concluded }
    }

    pub fn close(&self, token: ClientToken, row: Option<Row>) {
        let row = row.map(|row| Entry::Row { address: self.intent.address.clone(), row: Arc::new(row) });
        self.courier.ledger.record(row.into_iter().chain([Entry::Closed { token }]));
    }

    pub fn half_updated(&self) -> Option<Row> {
        Some(after_doubtful_update(self.courier.ty, &*self.previous()?, &self.intent.row))
    }

    /// Reads back an object that a create or update has touched. `failure` is a create's.
    async fn written_to(&self, identifier: Identifier, failure: Option<CloudError>) -> (Option<Row>, Concluded) {
        let sent = expose(self.written);
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(4), 4);
        let read = loop {
            match self.courier.read(&identifier, &sent).await {
                None => return (None, self.unsettled(&Doubt::Abandoned)),
                // A new object can take a moment to show.
                Some(Ok(None))
                    if !self.courier.stop.starting.is_cancelled() && failure.is_none() && backoff.wait().await => {}
                Some(read) => break read,
            }
        };
        let template = Row { identifier: Some(identifier.clone()), ..(*self.intent.row).clone() };
        let (existing, outcome) = match (read, &failure) {
            (Ok(None), Some(error)) => return (None, self.failed(error, None).into()),
            (Ok(Some(observed)), _) => self.confirmed(template, &sent, observed, failure.as_ref()),
            (Ok(None), None) => self.unconfirmed(template, sent, "AWS does not show it yet".to_owned()),
            (Err(error), None) => self.unconfirmed(template, sent, self.redact(&error)),
            (Err(error), Some(failure)) => self.unconfirmed(
                template,
                sent,
                format!("{}. Reading it failed too: {}", self.redact(failure), self.redact(&error)),
            ),
        };
        let row = (*existing.row).clone().succeeding(self.previous().as_deref());
        let actual = Decision { written: self.written.clone(), existing: Some(existing), verdict: Verdict::Keep };
        (Some(row), Concluded { outcome, identifier: Some(identifier), actual: Some(actual) })
    }

    fn confirmed(
        &self,
        mut row: Row,
        sent: &Attributes,
        observed: Attributes,
        failure: Option<&CloudError>,
    ) -> (Existing, Outcome) {
        let ty = self.courier.ty;
        let known_gaps = self.previous().map(|previous| previous.unreported.clone()).unwrap_or_default();
        let was_changed =
            |path: &KeyPath| self.changed.iter().any(|changed| path.starts_with(changed) || changed.starts_with(path));
        let (dropped, unreported): (Vec<_>, Vec<_>) =
            omitted(ty, sent, &observed).into_iter().partition(|(path, matters)| {
                *matters && (failure.is_some() || was_changed(path) && !known_gaps.contains(path))
            });
        row.unreported = unreported.into_iter().map(|(path, _)| path).collect();
        let sealed = std::mem::replace(&mut row.attributes, sent.clone());
        let mut current = restore(ty, &observed, &row);
        let comparison = compare(ty, self.written, &current, &row, self.sealer);
        let agreement = if comparison.changed.is_empty() { Agreement::InSync } else { Agreement::Unsure };
        if agreement == Agreement::InSync {
            current = comparison.merged;
        }
        // A position that once held a secret stays sealed after the configuration stops setting it.
        let mut guide = self.previous().map(|previous| previous.attributes.clone()).unwrap_or_default();
        guide.extend(sealed.into_iter().filter(|(_, data)| crate::secrets::holds_digest(data)));
        row.attributes = self.sealer.seal_all(&mark(&current, self.written, &guide, agreement));
        let outcome = match failure {
            Some(error) if agreement == Agreement::InSync => Outcome::Partial { detail: self.redact(error) },
            Some(error) => Outcome::Failed {
                error: self.redact(error),
                help: Some(
                    "it exists, unfinished, and is recorded in state. The next plan shows what it lacks".to_owned(),
                ),
            },
            None if dropped.is_empty() => Outcome::Done,
            None => {
                let names: Vec<String> = dropped.iter().map(|(path, _)| path[0].clone()).collect();
                Outcome::Partial { detail: format!("AWS accepted the update and does not show {}", names.join(", ")) }
            }
        };
        (Existing { row: Arc::new(row), observed: Some(Arc::new(observed)), current }, outcome)
    }

    fn unconfirmed(&self, mut row: Row, sent: Attributes, detail: String) -> (Existing, Outcome) {
        let previous = self.previous().filter(|previous| previous.identifier == row.identifier);
        let mut lasting = previous.map(|previous| previous.attributes.clone()).unwrap_or_default();
        lasting.retain(|name, _| !self.changed.iter().any(|path| path[0] == *name));
        lasting.extend(row.identifier.iter().flat_map(|identifier| identifying(self.courier.ty, identifier)));
        let missing_attributes = sent.keys().cloned().collect();
        let mut current = lasting.clone();
        current.extend(sent);
        lasting.append(&mut row.attributes);
        row.attributes = lasting;
        row.partial_read = Some(PartialRead { detail: detail.clone(), missing_attributes });
        (Existing { row: Arc::new(row), observed: None, current }, Outcome::Partial { detail })
    }

    fn failed(&self, error: &CloudError, identifier: Option<&Identifier>) -> Outcome {
        let address = &self.intent.address;
        let help = match self.intent.purpose {
            Purpose::Create if is_someone_elses(error) => {
                let named = self.courier.ty.identifier_of(&self.intent.row.attributes).map(Identifier);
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

    fn unsettled(&self, doubt: &Doubt) -> Concluded {
        Outcome::Unsettled { detail: self.redact(doubt) }.into()
    }

    fn previous(&self) -> Option<Arc<Row>> {
        self.courier.ledger.row(&self.intent.address)
    }

    fn redact(&self, message: &impl ToString) -> String {
        self.echoes.redact(&message.to_string())
    }
}

/// Some handlers report a name that is taken under a general code.
fn is_someone_elses(error: &CloudError) -> bool {
    let message = error.message.to_lowercase().replace(' ', "");
    error.kind == ErrorKind::AlreadyExists
        || ["alreadyexist", "alreadyowned", "duplicate"].iter().any(|sign| message.contains(sign))
}

pub(super) fn import_block(intent: &Intent, identifier: Option<&Identifier>) -> String {
    let name = intent.row.declared_as.clone().unwrap_or_else(|| intent.address.name.clone());
    let to = crate::identity::quoted(&Address { ty: intent.address.ty.clone(), name });
    format!("import {{ to = {to}  id = '{}' }}", identifier.map_or("ITS ID", |identifier| &identifier.0))
}

/// The attributes that an identifier is made of, which dependents can use even if no read works.
fn identifying(ty: &ResourceType, identifier: &Identifier) -> Attributes {
    let parts: Vec<&str> = identifier.0.split('|').collect();
    let named = ty.primary_identifier.iter().zip(&parts).filter(|_| parts.len() == ty.primary_identifier.len());
    named.filter_map(|(path, part)| Some((path.as_attribute()?.to_owned(), Data::from(*part)))).collect()
}

/// The attributes that are wholly known, in clear.
pub(super) fn expose(written: &Fields) -> Attributes {
    written.iter().filter_map(|(name, value)| Some((name.clone(), value.expose().ok()?))).collect()
}
