//! Brings to an end the requests that an earlier run left open, so that nothing is made twice or forgotten.
//!
//! A request with a handle is followed. A create without one is sent again under its token, which AWS
//! answers with the first request if that arrived. An update or delete without one is never sent
//! again: once nothing is running on its object, the next read shows what became of it.

use std::sync::Arc;
use std::time::Duration;

use carina_lang::{Config, Fields, Resource};
use futures::future::join_all;
use tokio::time::Instant;

use super::conclusion::{Conclusion, expose, import_block};
use super::courier::{Courier, Doubt, End, Stop};
use super::read_back::Baseline;
use super::{ApplyOptions, Event, Outcome, Task, TaskResult};
use crate::diff::compare;
use crate::error::Error;
use crate::plan::resending::ignored_paths;
use crate::plan::{Goal, PlanOptions, Refresh, object, shows_digest};
use crate::provider::{ClientToken, ErrorKind, Progress, Request};
use crate::secrets::{Echoes, holds_digest};
use crate::stack::Stack;
use crate::state::ledger::Ledger;
use crate::state::{Intent, Purpose};

/// AWS forgets a client token after 36 hours, and would then create a second object.
const TOKEN_LIFE: Duration = Duration::from_secs(35 * 60 * 60);

pub(super) async fn settle(
    stack: &mut Stack,
    ledger: &Ledger,
    config: &Arc<Config>,
    options: &ApplyOptions,
    stop: &Stop,
) -> Result<(), Error> {
    let intents = ledger.intents();
    if intents.is_empty() {
        return Ok(());
    }
    let connected = stack.connect(config, &options.plan).await?;
    let secrets = secrets_of(stack, config, options, intents.values()).await;
    let mut settling = Vec::new();
    for ((token, intent), source) in intents.iter().zip(secrets) {
        let provider = connected.around.route(config, &intent.address, &intent.row)?;
        let unknown_type =
            || stack.site.problem(format!("a request for {} is open, and its type is unknown here", intent.address));
        let ty = config.loader.catalog.get(&intent.address.ty).ok_or_else(unknown_type)?;
        let (cloud, sealer) = (&*connected.clouds[provider.0], stack.digests.for_row(&intent.address));
        settling.push(async move {
            let written = sealer.unseal(&intent.row.attributes, &source);
            let courier = Courier { ledger, cloud, ty: &ty, stop };
            let stored = ledger.row(&intent.address).filter(|_| intent.purpose == Purpose::Update);
            let baseline = stored.map(|row| {
                let comparison = compare(&ty, &written, &row.attributes, &row, &[], sealer);
                Baseline {
                    before: row.attributes.clone(),
                    shown: comparison.shown(&row.attributes),
                    changed: comparison.changed,
                    gaps: row.unreported.clone(),
                    siblings: Vec::new(),
                }
            });
            let declared = intent.row.declared_as.as_ref().unwrap_or(&intent.address.name);
            let is_it =
                |resource: &&Resource| resource.address.ty == intent.address.ty && resource.address.name == *declared;
            let left_to_others = &config.resources.iter().find(is_it).map(ignored_paths).unwrap_or_default();
            let (baseline, echoes) = (baseline.as_ref(), Echoes::of([&written]));
            let conclusion =
                Conclusion { courier, sealer, intent, written: &written, baseline, left_to_others, echoes };
            settle_one(&conclusion, token, config, options).await
        });
    }
    let problems: Vec<String> = join_all(settling).await.into_iter().filter_map(Result::err).collect();
    match problems.is_empty() {
        _ if stop.starting.is_cancelled() => Err(Error::Interrupted),
        true => Ok(()),
        false => Err(stack.site.problem(problems.join("\n"))),
    }
}

/// For each intent, what the configuration now writes for its resource. The journal has only digests.
async fn secrets_of<'a>(
    stack: &mut Stack,
    config: &Arc<Config>,
    options: &ApplyOptions,
    intents: impl Iterator<Item = &'a Intent> + Clone,
) -> Vec<Fields> {
    let stored =
        PlanOptions { refresh: Refresh::Stored, goal: Goal::Converge, replace: Vec::new(), ..options.plan.clone() };
    let is_needed = intents.clone().any(|intent| intent.row.attributes.values().any(holds_digest));
    let prepared = if is_needed { stack.prepare(config, &stored).await.ok() } else { None };
    let written = |intent: &Intent| {
        let (prepared, _) = prepared.as_ref()?;
        let index = prepared.matching.addresses.iter().position(|address| *address == intent.address)?;
        Some(prepared.decisions[index].written.clone())
    };
    intents.map(|intent| written(intent).unwrap_or_default()).collect()
}

/// An `Err` says why it is still open, and the way out.
async fn settle_one(
    conclusion: &Conclusion<'_>,
    token: &ClientToken,
    config: &Config,
    options: &ApplyOptions,
) -> Result<(), String> {
    let Conclusion { courier, intent, .. } = conclusion;
    let (task, started) = (Task { address: intent.address.clone(), operation: intent.purpose.into() }, Instant::now());
    options.tell(Event::Settling(task.clone()));

    let mut end = None;
    if let Some(handle) = intent.handle.clone() {
        let running =
            Progress::Running { handle, identifier: intent.identifier.clone(), retry_after: Some(Duration::ZERO) };
        end = match courier.follow(intent.purpose, running, token).await {
            End::Unsettled(Doubt::NoAnswer(error)) if error.kind == ErrorKind::UnknownRequest => None,
            end => Some(end),
        };
    }
    let end = match (end, intent.purpose) {
        (Some(end), _) => Ok(end),
        (None, Purpose::Create) => repeat_create(conclusion, token).await,
        (None, purpose) => match outlast(conclusion).await {
            Ok(()) => {
                let row = if purpose == Purpose::Update { conclusion.half_updated() } else { None };
                conclusion.close(token.clone(), row);
                return Ok(());
            }
            Err(doubt) => Ok(End::Unsettled(doubt)),
        },
    };
    let why = match end {
        Ok(end) => {
            let concluded =
                conclusion.record(token.clone(), courier.apart_from(&expose(conclusion.written), end)).await;
            let (outcome, identifier) = (concluded.outcome.clone(), concluded.identifier);
            let row = courier.ledger.row(&intent.address).filter(|_| !concluded.stored_otherwise.is_empty());
            options.tell(Event::Finished(TaskResult {
                task,
                outcome,
                identifier,
                attributes: row.map(|row| object(&row.attributes)),
                stored_otherwise: concluded.stored_otherwise,
                elapsed: started.elapsed(),
            }));
            let Outcome::Unsettled { detail } = concluded.outcome else { return Ok(()) };
            detail
        }
        Err(why) => why,
    };
    let declared = intent.row.declared_as.as_ref().unwrap_or(&intent.address.name);
    let is_imported =
        config.imports.iter().any(|import| import.to.ty == intent.address.ty && import.to.name == *declared);
    // An import does nothing where there is a row, as there is during a replacement.
    let has_row = courier.ledger.row(&intent.address).is_some_and(|row| row.identifier.is_some());
    if intent.purpose == Purpose::Create && is_imported && !has_row && !courier.stop.starting.is_cancelled() {
        conclusion.close(token.clone(), None);
        return Ok(());
    }
    let adopt =
        format!("If it exists in AWS, add `{}`. If it does not", import_block(intent, intent.identifier.as_ref()));
    Err(format!(
        "an earlier request for {}, of {:.0}, cannot be settled: {why}. {}, run `carina-bot state discard {token}`",
        intent.address,
        intent.opened,
        if intent.purpose == Purpose::Create { adopt.as_str() } else { "Apply again later or, to give it up" },
    ))
}

/// A read made while the request is still running would miss what it is about to do.
async fn outlast(conclusion: &Conclusion<'_>) -> Result<(), Doubt> {
    let Conclusion { courier, intent, .. } = conclusion;
    let Some(identifier) = &intent.identifier else { return Ok(()) };
    let stored = courier.ledger.row(&intent.address).unwrap_or_default();
    match courier.wait_until_idle(intent.purpose, identifier, &stored.attributes).await {
        // Waiting would not bring the permission, and no object is at stake: the plan reads it either way.
        Err(Doubt::NoAnswer(error)) if matches!(error.kind, ErrorKind::AccessDenied | ErrorKind::Rejected) => {
            tracing::warn!(
                "an earlier request for {} may still be running, and no later plan would take back what it adds, so \
                 check it in AWS. To have it waited for, allow cloudformation:ListResourceRequests ({error})",
                intent.address
            );
            Ok(())
        }
        waited => waited,
    }
}

async fn repeat_create(conclusion: &Conclusion<'_>, token: &ClientToken) -> Result<End, String> {
    let Conclusion { courier, intent, written, .. } = conclusion;
    let is_expired = intent.opened.checked_add(TOKEN_LIFE).is_ok_and(|expiry| expiry < jiff::Timestamp::now());
    if let (true, Some(identifier)) = (is_expired, &intent.identifier) {
        return match courier.read(identifier, &expose(written)).await {
            Some(Ok(None)) => Ok(End::NotSent),
            _ => Err("AWS no longer knows the request".to_owned()),
        };
    }
    if is_expired {
        return Err("AWS no longer knows its token".to_owned());
    }
    if written.values().any(shows_digest) {
        return Err("it held a secret that the configuration no longer gives".to_owned());
    }
    match courier.send(Purpose::Create, &Request::Create { attributes: expose(written) }, token).await {
        // Being turned away at the door says nothing about the first attempt.
        End::Refused(error) | End::Failed(None, error)
            if matches!(error.kind, ErrorKind::AccessDenied | ErrorKind::Throttled)
                && !was_accepted(conclusion, token) =>
        {
            Ok(End::Unsettled(Doubt::NoAnswer(error)))
        }
        end => Ok(end),
    }
}

fn was_accepted(conclusion: &Conclusion<'_>, token: &ClientToken) -> bool {
    conclusion.courier.ledger.intents().get(token).is_some_and(|intent| intent.handle.is_some())
}
