//! Brings to an end the requests that an earlier run left open, so that nothing is made twice or forgotten.
//!
//! A request with a handle is followed. A create without one is sent again under its token, where its type's
//! `RepeatedCreate` says that this cannot make a second object; otherwise a person must look. An update or delete without one is never sent
//! again: once nothing is running on its object, the next read shows what became of it.

use std::sync::Arc;
use std::time::Duration;

use carina_lang::{Config, Fields, Resource};
use futures::future::join_all;
use tokio::time::Instant;

use super::read_back::Baseline;
use super::record::{ResultRecorder, expose, import_block};
use super::request::{RequestOutcome, RequestRunner, Stop, UnknownOutcome};
use super::{ApplyOptions, Event, Outcome, Task, TaskResult};
use crate::diff::compare;
use crate::digest::{holds_digest, shows_digest};
use crate::error::Error;
use crate::plan::{Goal, PlanOptions, Refresh, object};
use crate::planner::resending::ignored_paths;
use crate::provider::{ClientToken, ErrorKind, Progress, RepeatedCreate, Request};
use crate::secrets::Redactor;
use crate::stack::Stack;
use crate::state::writer::StateWriter;
use crate::state::{Intent, Purpose};

pub(super) async fn recover(
    stack: &mut Stack,
    writer: &StateWriter,
    config: &Arc<Config>,
    options: &ApplyOptions,
    stop: &Stop,
) -> Result<(), Error> {
    let intents = writer.intents();
    if intents.is_empty() {
        return Ok(());
    }
    let connected = stack.connect(config, &options.plan).await?;
    let secrets = secrets_of(stack, config, options, intents.values()).await;
    let mut recovering = Vec::new();
    for ((token, intent), source) in intents.iter().zip(secrets) {
        let provider = connected.context.route(config, &intent.address, &intent.row)?;
        let unknown_type =
            || stack.store.problem(format!("a request for {} is open, and its type is unknown here", intent.address));
        let ty = config.loader.catalog.get(&intent.address.ty).ok_or_else(unknown_type)?;
        let (cloud, hasher) = (&*connected.clouds[provider.0], stack.digests.for_row(&intent.address));
        recovering.push(async move {
            let desired = hasher.restore_secrets(&intent.row.attributes, &source);
            // Without its bytes, an object's create can still be found to have arrived.
            let held = match intent.purpose {
                Purpose::Create => super::body::gather(config, &ty, &desired).await.ok().flatten(),
                _ => None,
            };
            let runner = RequestRunner { writer, cloud, ty: &ty, stop, body: held.as_ref().map(|held| &held.body) };
            let stored = writer.row(&intent.address).filter(|_| intent.purpose == Purpose::Update);
            let baseline = stored.map(|row| {
                let comparison = compare(&ty, &desired, &row.attributes, &row, &[], hasher);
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
            let (baseline, redactor) = (baseline.as_ref(), Redactor::of(config, [&desired]));
            let recorder =
                ResultRecorder { runner, hasher, intent, desired: &desired, baseline, left_to_others, redactor };
            recover_one(&recorder, token, config, options).await
        });
    }
    let problems: Vec<String> = join_all(recovering).await.into_iter().filter_map(Result::err).collect();
    match problems.is_empty() {
        _ if stop.starting.is_cancelled() => Err(Error::Interrupted),
        true => Ok(()),
        false => Err(stack.store.unsettled(writer.trouble().await.unwrap_or_else(|| problems.join("\n")))),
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
    let executable = if is_needed { stack.prepare(config, &stored).await.ok() } else { None };
    let desired = |intent: &Intent| {
        let (executable, _) = executable.as_ref()?;
        let index = executable.matching.addresses.iter().position(|address| *address == intent.address)?;
        Some(executable.decisions[index].desired.clone())
    };
    intents.map(|intent| desired(intent).unwrap_or_default()).collect()
}

/// An `Err` says why it is still open, and the way out.
async fn recover_one(
    recorder: &ResultRecorder<'_>,
    token: &ClientToken,
    config: &Config,
    options: &ApplyOptions,
) -> Result<(), String> {
    let ResultRecorder { runner, intent, .. } = recorder;
    let (task, started) = (Task { address: intent.address.clone(), operation: intent.purpose.into() }, Instant::now());
    options.tell(Event::Recovering(task.clone()));

    let mut end = None;
    if let Some(handle) = intent.handle.clone() {
        let running =
            Progress::Running { handle, identifier: intent.identifier.clone(), retry_after: Some(Duration::ZERO) };
        end = match runner.follow(intent.purpose, running, token).await {
            RequestOutcome::Unsettled(UnknownOutcome::NoAnswer(error)) if error.kind == ErrorKind::UnknownRequest => {
                None
            }
            end => Some(end),
        };
    }
    let end = match (end, intent.purpose) {
        (Some(end), _) => Ok(end),
        (None, Purpose::Create) => repeat_create(recorder, token).await,
        (None, purpose) => match wait_for_in_flight(recorder).await {
            Ok(()) => {
                let row = if purpose == Purpose::Update { recorder.half_updated() } else { None };
                recorder.close(token.clone(), row);
                return Ok(());
            }
            Err(doubt) => Ok(RequestOutcome::Unsettled(doubt)),
        },
    };
    let why = match end {
        Ok(end) => {
            let result = recorder.record(token.clone(), runner.apart_from(&expose(recorder.desired), end)).await;
            let (outcome, identifier) = (result.outcome.clone(), result.identifier);
            let row = runner.writer.row(&intent.address).filter(|_| !result.stored_otherwise.is_empty());
            options.tell(Event::Finished(TaskResult {
                task,
                outcome,
                identifier,
                attributes: row.map(|row| object(&row.attributes)),
                stored_otherwise: result.stored_otherwise,
                elapsed: started.elapsed(),
            }));
            let Outcome::Unsettled { detail } = result.outcome else { return Ok(()) };
            detail
        }
        Err(why) => why,
    };
    let declared = intent.row.declared_as.as_ref().unwrap_or(&intent.address.name);
    let is_imported =
        config.imports.iter().any(|import| import.to.ty == intent.address.ty && import.to.name == *declared);
    // An import does nothing where there is a row, as there is during a replacement.
    let has_row = runner.writer.row(&intent.address).is_some_and(|row| row.identifier.is_some());
    let is_stopping = runner.stop.starting.is_cancelled() || runner.writer.trouble().await.is_some();
    if intent.purpose == Purpose::Create && is_imported && !has_row && !is_stopping {
        recorder.close(token.clone(), None);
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
async fn wait_for_in_flight(recorder: &ResultRecorder<'_>) -> Result<(), UnknownOutcome> {
    let ResultRecorder { runner, intent, .. } = recorder;
    let Some(identifier) = &intent.identifier else { return Ok(()) };
    let stored = runner.writer.row(&intent.address).unwrap_or_default();
    match runner.wait_until_idle(intent.purpose, identifier, &stored.attributes).await {
        // Waiting would not bring the permission, and no object is at stake: the plan reads it either way.
        Err(UnknownOutcome::NoAnswer(error)) if matches!(error.kind, ErrorKind::AccessDenied | ErrorKind::Rejected) => {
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

async fn repeat_create(recorder: &ResultRecorder<'_>, token: &ClientToken) -> Result<RequestOutcome, String> {
    let ResultRecorder { runner, intent, desired, .. } = recorder;
    let obstacle = match runner.cloud.repeated_create(runner.ty) {
        RepeatedCreate::Harmless => None,
        RepeatedCreate::KnownByToken(life) => {
            let is_expired = intent.opened.checked_add(life).is_ok_and(|expiry| expiry < jiff::Timestamp::now());
            is_expired.then_some("AWS no longer knows its token")
        }
        RepeatedCreate::Duplicates => Some("its answer was lost, and sending it again could make a second object"),
    };
    match (obstacle, &intent.identifier) {
        (None, _) => {}
        (Some(why), None) => return Err(why.to_owned()),
        (Some(_), Some(identifier)) => {
            return match runner.read(identifier, &expose(desired)).await {
                Some(Ok(None)) => Ok(RequestOutcome::NotSent),
                _ => Err("AWS no longer knows the request".to_owned()),
            };
        }
    }
    if desired.values().any(shows_digest) {
        return Err("it held a secret that the configuration no longer gives".to_owned());
    }
    match runner.send(Purpose::Create, &Request::Create { attributes: expose(desired) }, token).await {
        // Being turned away at the door says nothing about the first attempt.
        RequestOutcome::Refused(error) | RequestOutcome::Failed(None, error)
            if matches!(error.kind, ErrorKind::AccessDenied | ErrorKind::Throttled)
                && !was_accepted(recorder, token) =>
        {
            Ok(RequestOutcome::Unsettled(UnknownOutcome::NoAnswer(error)))
        }
        RequestOutcome::NotSent => Ok(RequestOutcome::Unsettled(UnknownOutcome::Abandoned)),
        end => Ok(end),
    }
}

fn was_accepted(recorder: &ResultRecorder<'_>, token: &ClientToken) -> bool {
    recorder.runner.writer.intents().get(token).is_some_and(|intent| intent.handle.is_some())
}
