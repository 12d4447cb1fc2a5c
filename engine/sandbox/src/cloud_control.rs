//! Cloud Control's API.

use std::sync::Arc;

use carina_schema::{Catalog, Listing, ResourceType, TypeName};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::price_file::PriceFile;
use crate::store::{Accepted, Failure, Operation, Request, Store, Stored};
use crate::{
    Action, Call, Conditions, Effect, Place, consistency, handlers, images, model, parents, patch, sample, validate,
};

const MAX_DOCUMENT_CHARACTERS: usize = 262_144;
const CLIENT_TOKEN_LIFE_MS: i64 = 36 * 3_600_000;
const PAGE_SIZE: u32 = 100;

/// The members of every request.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Input {
    type_name: Option<String>,
    identifier: Option<String>,
    client_token: Option<String>,
    request_token: Option<String>,
    next_token: Option<String>,
    #[serde(alias = "PatchDocument", alias = "ResourceModel")]
    desired_state: Option<String>,
    #[serde(default)]
    resource_request_status_filter: RequestFilter,
}

/// An empty list allows everything.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RequestFilter {
    operations: Vec<String>,
    operation_statuses: Vec<String>,
}

pub(crate) struct Answer {
    pub result: Result<Json, Failure>,
    pub fault: Option<Effect>,
}

pub(crate) struct Session<'a> {
    pub store: Store<'a>,
    pub catalog: &'a Catalog,
    pub conditions: &'a Conditions,
    pub prices: &'a PriceFile,
    pub caller: &'a Place,
    pub now: i64,
}

enum Stop {
    Refused(Failure),
    Database(rusqlite::Error),
}

impl From<rusqlite::Error> for Stop {
    fn from(error: rusqlite::Error) -> Stop {
        Stop::Database(error)
    }
}

fn refuse(code: &str, message: impl Into<String>) -> Stop {
    Stop::Refused(Failure::new(code, message))
}

pub(crate) fn action_named(operation: &str) -> Option<Action> {
    Some(match operation {
        "CreateResource" => Action::Create,
        "GetResource" => Action::Read,
        "UpdateResource" => Action::Update,
        "DeleteResource" => Action::Delete,
        "ListResources" => Action::List,
        "GetResourceRequestStatus" => Action::Poll,
        "ListResourceRequests" => Action::ListRequests,
        _ => return None,
    })
}

impl Session<'_> {
    pub fn answer(&self, action: Action, input: &Input) -> rusqlite::Result<Answer> {
        let polled = input.request_token.as_deref().map(|token| self.store.operation(token)).transpose()?.flatten();
        let polled = polled.filter(|operation| operation.accepted.request.place.account == self.caller.account);
        let type_name =
            polled.as_ref().map(|operation| &operation.accepted.request.type_name).or(input.type_name.as_ref());
        let type_name = type_name.cloned().unwrap_or_default();
        let fault = if self.is_over_rate()? { Some(Effect::Throttle) } else { self.fault(action, &type_name)? };
        let result = match (&fault, action) {
            (Some(Effect::Throttle), _) => Err(refuse("ThrottlingException", "Rate exceeded")),
            (Some(Effect::ServerError), _) => {
                Err(refuse("ServiceInternalErrorException", "The sandbox was told to fail this call"))
            }
            (Some(Effect::AccessDenied), _) => Err(self.denied(action, &type_name)),
            (_, Action::Poll) => polled
                .map(|operation| progress(&operation))
                .ok_or_else(|| refuse("RequestTokenNotFoundException", "No such request")),
            (_, Action::Read) => self.read(input),
            (_, Action::List) => self.list(input),
            (_, Action::ListRequests) => self.list_requests(input),
            _ => self.submit(action, input, fault.clone()),
        };
        let result = match result {
            Ok(body) => Ok(body),
            Err(Stop::Refused(failure)) => Err(failure),
            Err(Stop::Database(error)) => return Err(error),
        };
        self.store.log(&Call {
            action,
            place: self.caller.clone(),
            type_name,
            identifier: input.identifier.clone(),
            document: input.desired_state.as_deref().and_then(|text| serde_json::from_str(text).ok()),
            refusal: result.as_ref().err().map(|failure| failure.code.clone()),
        })?;
        Ok(Answer { result, fault })
    }

    /// Logs a read that another service answers, under a type's name of its own. It gives the fault that refuses it.
    pub fn direct_read(
        &self,
        type_name: &str,
        subject: Option<&str>,
        permission: &str,
    ) -> rusqlite::Result<Option<Failure>> {
        let failure = match self.fault(Action::Read, type_name)? {
            Some(Effect::Throttle) => Some(Failure::new("ThrottlingException", "Rate exceeded")),
            Some(Effect::ServerError) => {
                Some(Failure::new("ServiceInternalErrorException", "The sandbox was told to fail this call"))
            }
            Some(Effect::AccessDenied) => {
                let message = format!("User: {} is not authorized to perform: {permission}", self.caller.user_arn());
                Some(Failure::new("AccessDeniedException", message))
            }
            _ => None,
        };
        self.store.log(&Call {
            action: Action::Read,
            place: self.caller.clone(),
            type_name: type_name.to_owned(),
            identifier: subject.map(str::to_owned),
            document: None,
            refusal: failure.as_ref().map(|failure| failure.code.clone()),
        })?;
        Ok(failure)
    }

    /// A leaky bucket that holds one second's calls.
    fn is_over_rate(&self) -> rusqlite::Result<bool> {
        let Some(rate) = self.conditions.calls_per_second else { return Ok(false) };
        let now_us = self.now * 1_000;
        let drained_at = self.store.counter("drained at")?.max(now_us) + 1_000_000 / i64::from(rate.max(1));
        let over = drained_at > now_us + 1_000_000;
        if !over {
            self.store.set_counter("drained at", drained_at)?;
        }
        Ok(over)
    }

    pub fn fault(&self, action: Action, type_name: &str) -> rusqlite::Result<Option<Effect>> {
        for (position, fault) in
            self.conditions.faults.iter().enumerate().filter(|(_, fault)| fault.matches(action, type_name))
        {
            let counter = format!("{position} {fault:?}");
            let earlier = self.store.counter(&counter)?;
            self.store.set_counter(&counter, earlier + 1)?;
            if fault.strikes(u32::try_from(earlier).unwrap_or(u32::MAX)) {
                return Ok(Some(fault.effect.clone()));
            }
        }
        Ok(None)
    }

    fn denied(&self, action: Action, type_name: &str) -> Stop {
        let permission = self.catalog.by_cloud_name(type_name).and_then(|ty| {
            let handler = match action {
                Action::Create => Some(&ty.handlers.create),
                Action::Read => Some(&ty.handlers.read),
                Action::Update => ty.handlers.update.as_ref(),
                Action::Delete => Some(&ty.handlers.delete),
                Action::List | Action::Poll | Action::ListRequests => None,
            };
            handler?.permissions.first().cloned()
        });
        let call = if action == Action::ListRequests { "ListResourceRequests" } else { "GetResourceRequestStatus" };
        let permission = permission.unwrap_or_else(|| format!("cloudformation:{call}"));
        refuse(
            "AccessDeniedException",
            format!("User: {} is not authorized to perform: {permission}", self.caller.user_arn()),
        )
    }

    fn ty(&self, input: &Input) -> Result<(Arc<ResourceType>, Place), Stop> {
        let name = input.type_name.as_deref().unwrap_or_default();
        let ty = self
            .catalog
            .by_cloud_name(name)
            .ok_or_else(|| refuse("TypeNotFoundException", format!("The type '{name}' cannot be found.")))?;
        let place = self.caller.home_of(&ty);
        Ok((ty, place))
    }

    fn find(&self, ty: &ResourceType, place: &Place, input: &Input) -> Result<Stored, Stop> {
        let identifier = input.identifier.as_deref().unwrap_or_default();
        let has_every_part =
            identifier.starts_with('{') || identifier.split('|').count() >= ty.primary_identifier.len();
        if identifier.is_empty() || !has_every_part {
            return Err(refuse(
                "ValidationException",
                format!("Identifier {identifier} is not valid for {}", ty.cloud_name),
            ));
        }
        let found = handlers::find(self.store, &self.conditions.quirks, place, &ty.cloud_name, identifier)?;
        found.ok_or_else(|| refuse("ResourceNotFoundException", handlers::not_found(&ty.cloud_name, identifier)))
    }

    fn read(&self, input: &Input) -> Result<Json, Stop> {
        let (ty, place) = self.ty(input)?;
        if let Some(name) = input.identifier.as_deref().filter(|_| ty.cloud_name == "AWS::SSM::Parameter")
            && let Some(public) = images::parameter(&place.region, name)
        {
            let description = json!({"Identifier": name, "Properties": public.to_string()});
            return Ok(json!({"TypeName": ty.cloud_name, "ResourceDescription": description}));
        }
        let Stored { resource, .. } = self.find(&ty, &place, input)?;
        let quirks = &self.conditions.quirks;
        if consistency::is_unseen(self.store, quirks, &resource, self.now)? {
            return Err(refuse("ResourceNotFoundException", handlers::not_found(&ty.cloud_name, &resource.identifier)));
        }
        let properties = model::as_read(&ty, quirks, &resource.properties).to_string();
        Ok(
            json!({"TypeName": ty.cloud_name, "ResourceDescription": {"Identifier": resource.identifier, "Properties": properties}}),
        )
    }

    /// Only identifiers are promised, so only they are given.
    fn list(&self, input: &Input) -> Result<Json, Stop> {
        if self.has_nothing_to_list(input)? {
            return Ok(json!({"TypeName": input.type_name, "ResourceDescriptions": []}));
        }
        let (ty, place) = self.ty(input)?;
        if ty.handlers.list.is_none() {
            return Err(refuse(
                "UnsupportedActionException",
                format!("Resource type {} does not support LIST action", ty.cloud_name),
            ));
        }
        let mut wanted = input.desired_state.as_ref().map(|_| document(input)).transpose()?.unwrap_or_default();
        let is_given = |name: &str| ty.attribute(name).is_some_and(|field| wanted.get(&field.cloud_name).is_some());
        if !ty.list_inputs.are_met(is_given) {
            let first =
                ty.list_inputs.needs.iter().flatten().find(|name| !is_given(name)).and_then(|name| ty.attribute(name));
            let key = first.map_or("", |field| &field.cloud_name);
            let message = format!(
                "Missing or invalid ResourceModel property in {} list handler request input. Required property: \
                 (#: required key [{key}] not found)",
                ty.cloud_name
            );
            return Err(refuse("InvalidRequestException", message));
        }
        // A handler narrows its listing by what it takes, and pays no heed to the rest.
        if let Json::Object(properties) = &mut wanted {
            let is_taken = |field: &carina_schema::Field| ty.list_inputs.includes(&field.name);
            properties.retain(|name, _| ty.root().field_by_cloud_name(name).is_some_and(is_taken));
        }
        let wanted = parents::as_stored(self.store, &place, &ty.cloud_name, wanted)?;
        let page =
            self.store.page(&place, &ty.cloud_name, input.next_token.as_deref().unwrap_or_default(), PAGE_SIZE)?;
        let next_token = page.get(PAGE_SIZE as usize - 1).map(|last| &last.resource.identifier);
        let descriptions = page
            .iter()
            .map(|stored| &stored.resource)
            .filter(|resource| parents::is_under(&resource.properties, &wanted))
            .map(|resource| {
                let key_fields = ty.primary_identifier.iter().filter_map(|part| ty.attribute(part.as_attribute()?));
                let keys: Json = key_fields
                    .map(|field| (field.cloud_name.clone(), resource.properties[&field.cloud_name].clone()))
                    .collect();
                json!({"Identifier": resource.identifier, "Properties": keys.to_string()})
            });
        let gone = match next_token {
            None => consistency::still_listed(self.store, &self.conditions.quirks, &place, &ty.cloud_name, self.now)?,
            Some(_) => Vec::new(),
        };
        let descriptions = descriptions.chain(gone.into_iter().map(|identifier| json!({"Identifier": identifier})));
        Ok(
            json!({"TypeName": ty.cloud_name, "ResourceDescriptions": descriptions.collect::<Json>(), "NextToken": next_token}),
        )
    }

    /// An import lists every type, and decoding each schema would take far longer than the rest of it.
    fn has_nothing_to_list(&self, input: &Input) -> rusqlite::Result<bool> {
        let type_name = input.type_name.as_deref().unwrap_or_default();
        let listing = TypeName::from_cloud_name(type_name).and_then(|name| self.catalog.listing(&name));
        Ok(listing.is_some_and(|(cloud_name, listing)| cloud_name == type_name && listing == Listing::Plain)
            && input.desired_state.is_none()
            && self.conditions.quirks.still_listed_ms == 0
            && !self.store.has_any(self.caller, type_name)?)
    }

    fn list_requests(&self, input: &Input) -> Result<Json, Stop> {
        let RequestFilter { operations, operation_statuses } = &input.resource_request_status_filter;
        let allows = |allowed: &[String], value: &Json| allowed.is_empty() || allowed.iter().any(|one| value == one);
        let is_callers =
            |place: &Place| place.account == self.caller.account && ["", &self.caller.region].contains(&&*place.region);
        let wants_finished = ["SUCCESS", "FAILED"].iter().any(|end| allows(operation_statuses, &json!(end)));
        let candidates = if wants_finished { self.store.operations()? } else { self.store.due(i64::MAX)? };
        let skipped = input.next_token.as_deref().and_then(|token| token.parse().ok()).unwrap_or(0usize);
        let mut events = candidates
            .iter()
            .filter(|operation| is_callers(&operation.accepted.request.place))
            .map(progress_event)
            .filter(|event| {
                allows(operations, &event["Operation"]) && allows(operation_statuses, &event["OperationStatus"])
            })
            .skip(skipped);
        let page: Vec<Json> = events.by_ref().take(PAGE_SIZE as usize).collect();
        let next_token = events.next().map(|_| (skipped + page.len()).to_string());
        Ok(json!({"ResourceRequestStatusSummaries": page, "NextToken": next_token}))
    }

    fn submit(&self, action: Action, input: &Input, fault: Option<Effect>) -> Result<Json, Stop> {
        let (ty, place) = self.ty(input)?;
        let document = if action == Action::Delete { Json::Null } else { document(input)? };
        let identifier = (action != Action::Create).then(|| input.identifier.clone().unwrap_or_default());
        let request = Request { action, place, type_name: ty.cloud_name.clone(), identifier, document };

        let client_token = input.client_token.as_deref().map(|token| self.scoped_token(token)).transpose()?;
        let earlier =
            client_token.as_deref().map(|token| self.store.latest_with_client_token(token)).transpose()?.flatten();
        match earlier.filter(|earlier| earlier.due + CLIENT_TOKEN_LIFE_MS > self.now) {
            Some(earlier) if earlier.accepted.request == request => return Ok(progress(&earlier)),
            Some(_) => {
                return Err(refuse("ClientTokenConflictException", "The client token was used for another request"));
            }
            None => {}
        }

        let target =
            request.identifier.as_ref().map(|identifier| format!("{:?} {} {identifier}", request.place, ty.cloud_name));
        if target.as_deref().map(|target| self.store.is_busy(target)).transpose()? == Some(true) {
            return Err(refuse(
                "ConcurrentOperationException",
                "Another operation is being performed on this resource",
            ));
        }
        self.check(&ty, &request, input)?;
        let duration =
            i64::try_from(self.conditions.operation_time(&ty.cloud_name)).unwrap_or(i64::MAX).min(CLIENT_TOKEN_LIFE_MS);
        let token = sample::uuid(&mut fastrand::Rng::new());
        let accepted = Accepted { request, fault, quirks: self.conditions.quirks.clone() };
        let operation = Operation { token, due: self.now + duration, accepted, outcome: None };
        self.store.begin(&operation, client_token.as_deref(), target.as_deref())?;
        Ok(progress(&operation))
    }

    /// What Cloud Control refuses at once, before any handler runs.
    fn check(&self, ty: &ResourceType, request: &Request, input: &Input) -> Result<(), Stop> {
        match request.action {
            Action::Create => validate::new_model(ty, &request.document)
                .map_err(|fault| refuse("ValidationException", format!("Model validation failed ({fault})"))),
            Action::Update if ty.immutable => Err(refuse(
                "UnsupportedActionException",
                format!("Resource type {} does not support UPDATE action", ty.cloud_name),
            )),
            Action::Update => {
                let Stored { resource, .. } = self.find(ty, &request.place, input)?;
                patch::patched(ty, &self.conditions.quirks, &resource, &request.document)
                    .map(drop)
                    .map_err(Stop::Refused)
            }
            _ => Ok(()),
        }
    }

    fn scoped_token(&self, token: &str) -> Result<String, Stop> {
        let valid =
            (1..=128).contains(&token.len()) && token.chars().all(|c| c.is_ascii_alphanumeric() || "-+/=".contains(c));
        if valid {
            Ok(format!("{:?} {token}", self.caller))
        } else {
            Err(refuse("ValidationException", "The client token is not valid"))
        }
    }
}

fn document(input: &Input) -> Result<Json, Stop> {
    let text = input.desired_state.as_deref().unwrap_or_default();
    if text.chars().count() > MAX_DOCUMENT_CHARACTERS {
        return Err(refuse(
            "ValidationException",
            format!("The document must have length less than or equal to {MAX_DOCUMENT_CHARACTERS}"),
        ));
    }
    serde_json::from_str(text).map_err(|_| refuse("ValidationException", "The document is not valid JSON"))
}

fn progress(operation: &Operation) -> Json {
    json!({"ProgressEvent": progress_event(operation)})
}

fn progress_event(operation: &Operation) -> Json {
    let request = &operation.accepted.request;
    let name = match request.action {
        Action::Create => "CREATE",
        Action::Update => "UPDATE",
        _ => "DELETE",
    };
    let mut event = json!({"TypeName": request.type_name, "RequestToken": operation.token, "Operation": name});
    let (status, identifier) = match &operation.outcome {
        None => {
            event["RetryAfter"] = json!(operation.due as f64 / 1_000.0);
            ("IN_PROGRESS", &request.identifier)
        }
        Some(outcome) => (if outcome.failure.is_some() { "FAILED" } else { "SUCCESS" }, &outcome.identifier),
    };
    event["OperationStatus"] = json!(status);
    if let Some(identifier) = identifier {
        event["Identifier"] = json!(identifier);
    }
    if let Some(failure) = operation.outcome.as_ref().and_then(|outcome| outcome.failure.as_ref()) {
        event["ErrorCode"] = json!(failure.code);
        event["StatusMessage"] = json!(failure.message);
    }
    event
}
