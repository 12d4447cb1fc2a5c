//! As much of AWS as can lose a resource: invented identifiers, names that conflict, objects in use,
//! client tokens, and requests that finish whether or not anybody is still asking.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use carina_core::provider::{
    AccountId, ClientToken, CloudError, ErrorKind, Identifier, Progress, Provider, RepeatedCreate, Request,
    RequestHandle,
};
use carina_schema::{Attributes, Data, PathCursor, ResourceType, Shape};
use tokio::time::Instant;

use super::{CATALOG, Quirks, World, Write};

const ACCOUNT: &str = "111122223333";

#[derive(Clone, Default)]
pub struct Cloud {
    pub objects: BTreeMap<Key, Attributes>,
    /// How long a request takes, at most.
    pub slowness: Duration,
    /// Requests of these types fail.
    pub refused_types: Vec<&'static str>,
    pub quirks: Quirks,
    created: HashMap<Key, Instant>,
    operations: Vec<Operation>,
    by_token: HashMap<ClientToken, usize>,
    /// Positions in `operations`.
    running: Vec<usize>,
}

/// A type without its provider, and an identifier.
pub type Key = (String, String);

#[derive(Clone)]
struct Operation {
    ty: Arc<ResourceType>,
    request: Request,
    due: Instant,
    end: Option<Progress>,
}

impl Cloud {
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.operations.iter().map(|operation| &operation.request)
    }

    /// The requests after the first `earlier`, in the order of their arrival, whether or not they succeeded.
    pub fn writes_after(&self, earlier: usize) -> Vec<Write> {
        self.operations[earlier..].iter().map(|operation| Write::of(&operation.ty, &operation.request)).collect()
    }

    /// How long ago the newest object of a type was made.
    pub fn age_of_newest(&self, path: &str) -> Option<Duration> {
        self.created.iter().filter(|(key, _)| key.0 == path).map(|(_, created)| created.elapsed()).min()
    }

    fn read(&self, ty: &ResourceType, identifier: &str) -> Option<Attributes> {
        let key = key(ty, identifier);
        let is_shown = self.created.get(&key).is_none_or(|created| created.elapsed() >= self.quirks.hidden_for)
            && !(self.quirks.hidden_after_update && matches!(self.requests().last(), Some(Request::Update { .. })));
        self.objects.get(&key).filter(|_| is_shown).map(|held| as_read(ty, &self.quirks.respell(ty, held.clone())))
    }

    pub fn finish_what_is_due(&mut self) {
        let (due, running) = self.running.iter().partition(|index| self.operations[**index].due <= Instant::now());
        self.running = running;
        let mut due: Vec<usize> = due;
        due.sort_by_key(|index| self.operations[*index].due);
        for index in due {
            let Operation { ty, request, .. } = self.operations[index].clone();
            self.operations[index].end = Some(match self.perform(&ty, &request, index) {
                Ok(identifier) => {
                    let identifier = Some(Identifier(identifier));
                    match self.quirks.failure_after(&request) {
                        Some(kind) => Progress::Failed { identifier, error: error(kind) },
                        None => Progress::Succeeded { identifier },
                    }
                }
                Err(error) => Progress::Failed { identifier: None, error },
            });
        }
    }

    fn accept(&mut self, ty: &ResourceType, request: &Request, token: &ClientToken) -> Result<usize, CloudError> {
        if self.quirks.denied.is_some_and(|is_denied| is_denied(request)) {
            return Err(error(ErrorKind::AccessDenied));
        }
        if self.quirks.throttles_requests {
            return Err(error(ErrorKind::Throttled));
        }
        let knows_tokens = subject(request).is_some() || !self.quirks.tokenless.contains(&ty.name.path());
        if let Some(&earlier) = self.by_token.get(token).filter(|_| knows_tokens) {
            let is_same = sent(&self.operations[earlier].request) == sent(request);
            return if is_same { Ok(earlier) } else { Err(error(ErrorKind::TokenConflict)) };
        }
        if subject(request).is_some_and(|identifier| self.is_busy(identifier)) {
            return Err(error(ErrorKind::Busy));
        }
        let index = self.operations.len();
        let fixed = self.quirks.durations.iter().find(|(path, _)| *path == ty.name.path());
        let due = Instant::now() + fixed.map_or(self.slowness.mul_f64(fastrand::f64()), |(_, duration)| *duration);
        self.operations.push(Operation {
            ty: CATALOG.get(&ty.name).unwrap(),
            request: request.clone(),
            due,
            end: None,
        });
        self.by_token.insert(token.clone(), index);
        self.running.push(index);
        Ok(index)
    }

    fn is_busy(&self, identifier: &Identifier) -> bool {
        self.running.iter().any(|index| subject(&self.operations[*index].request) == Some(identifier))
    }

    fn progress(&self, index: usize) -> Progress {
        let operation = &self.operations[index];
        operation.end.clone().unwrap_or_else(|| Progress::Running {
            handle: RequestHandle(index.to_string()),
            identifier: None,
            retry_after: Some(operation.due - Instant::now()),
        })
    }

    fn perform(&mut self, ty: &ResourceType, request: &Request, number: usize) -> Result<String, CloudError> {
        if self.refused_types.contains(&ty.name.path()) {
            return Err(error(ErrorKind::Rejected));
        }
        if let Some(kind) = self.quirks.refusal.as_ref().and_then(|refuse| refuse(self, ty, request)) {
            return Err(self.quirks.refusal_message.map_or(error(kind), |text| CloudError::new(kind, "Invalid", text)));
        }
        match request {
            Request::Create { attributes } => self.create(ty, invent(ty, attributes.clone(), number)),
            Request::Update { identifier, before, after } => {
                let held = self.objects.get_mut(&key(ty, &identifier.0)).ok_or(error(ErrorKind::NotFound))?;
                let fixed = |name: &&String| ty.create_only.has_attribute(name) || ty.read_only.has_attribute(name);
                let read = self.quirks.respell(ty, held.clone());
                let is_kept = |name: &String| [&*held, &read].iter().any(|side| side.get(name) == after.get(name));
                if !held.keys().chain(after.keys()).filter(fixed).all(is_kept) {
                    return Err(error(ErrorKind::NotUpdatable));
                }
                let is_updated = |name: &String, sent| !fixed(&name) && !self.quirks.ignores(name, sent);
                let old = held.clone();
                patch(held, before, after);
                for name in old.keys().chain(after.keys()).filter(|name| !is_updated(name, after.get(*name))) {
                    held.remove(name);
                    held.extend(old.get(name).map(|value| (name.clone(), value.clone())));
                }
                Ok(identifier.0.clone())
            }
            Request::Delete { identifier, .. } => {
                let deleted = key(ty, &identifier.0);
                let is_user = |(other, held): (&Key, &Attributes)| *other != deleted && uses(held).contains(&deleted);
                if self.objects.iter().any(is_user) {
                    return Err(error(ErrorKind::InUse));
                }
                self.objects.remove(&key(ty, &identifier.0)).ok_or(error(ErrorKind::NotFound))?;
                Ok(identifier.0.clone())
            }
        }
    }

    fn create(&mut self, ty: &ResourceType, attributes: Attributes) -> Result<String, CloudError> {
        let identifier = ty.identifier_of(&attributes).unwrap();
        let path = ty.name.path();
        let has_its_range = |(other, held): (&Key, &Attributes)| {
            other.0 == path && ["vpc_id", "cidr_block"].iter().all(|name| held.get(*name) == attributes.get(*name))
        };
        if self.objects.contains_key(&key(ty, &identifier))
            || path == "ec2.Subnet" && self.objects.iter().any(has_its_range)
        {
            return Err(error(ErrorKind::AlreadyExists));
        }
        let is_missing = |used: &Key| used.1 != identifier && !self.objects.contains_key(used);
        if uses(&attributes).iter().any(is_missing) {
            return Err(error(ErrorKind::Rejected));
        }
        self.created.insert(key(ty, &identifier), Instant::now());
        self.objects.insert(key(ty, &identifier), attributes);
        Ok(identifier)
    }
}

/// What is sent back as it was read stays as it was written.
fn patch(held: &mut Attributes, before: &Attributes, after: &Attributes) {
    held.retain(|name, _| after.contains_key(name));
    for (name, sent) in after {
        match (held.get_mut(name), before.get(name), sent) {
            (_, Some(read), _) if read == sent => {}
            (Some(Data::Map(held)), Some(Data::Map(before)), Data::Map(after)) => patch(held, before, after),
            _ => _ = held.insert(name.clone(), sent.clone()),
        }
    }
}

fn invent(ty: &ResourceType, mut attributes: Attributes, number: usize) -> Attributes {
    let (service, kind) = (ty.name.service(), ty.name.resource().to_lowercase());
    let id = format!("{}-{number:08x}", if kind == "securitygroup" { "sg" } else { &kind });
    for field in &ty.root().fields {
        let is_identifier = ty.primary_identifier.iter().any(|part| part.as_attribute() == Some(&field.name));
        let value = match &field.shape {
            Shape::String(_) if field.name == "arn" => {
                format!("arn:aws:{service}:eu-west-1:{ACCOUNT}:{kind}/{id}").as_str().into()
            }
            Shape::String(_) if is_identifier || ty.read_only.has_attribute(&field.name) => id.as_str().into(),
            _ => match field.default_beside(&attributes) {
                Some(default) => default.clone(),
                None => continue,
            },
        };
        attributes.entry(field.name.clone()).or_insert(value);
    }
    attributes
}

/// Without write-only values, and with unordered lists in another order each time.
fn as_read(ty: &ResourceType, held: &Attributes) -> Attributes {
    let mut read = held.clone();
    withhold(&mut read, ty.write_only.cursor());
    for (name, value) in &mut read {
        if let (Some(Shape::List(list)), Data::List(items)) = (ty.attribute(name).map(|field| &field.shape), value)
            && !list.ordered
        {
            fastrand::shuffle(items);
        }
    }
    read
}

fn withhold(fields: &mut Attributes, write_only: PathCursor) {
    fields.retain(|name, _| !write_only.field(name).is_covered());
    fields.iter_mut().for_each(|(name, value)| withhold_inside(value, write_only.field(name)));
}

fn withhold_inside(value: &mut Data, write_only: PathCursor) {
    match value {
        Data::Map(fields) => withhold(fields, write_only),
        Data::List(items) => items.iter_mut().for_each(|item| withhold_inside(item, write_only.element())),
        _ => {}
    }
}

fn key(ty: &ResourceType, identifier: &str) -> Key {
    (ty.name.path().to_owned(), identifier.to_owned())
}

/// What must exist before an object does, and cannot be deleted while it does.
fn uses(attributes: &Attributes) -> Vec<Key> {
    let mut used = Vec::new();
    for (name, path) in [("vpc_id", "ec2.Vpc"), ("subnet_id", "ec2.Subnet"), ("subnets", "ec2.Subnet")] {
        let values = attributes.get(name).map(|value| value.as_list().unwrap_or(std::slice::from_ref(value)));
        used.extend(values.into_iter().flatten().filter_map(Data::as_str).map(|id| (path.to_owned(), id.to_owned())));
    }
    used
}

fn subject(request: &Request) -> Option<&Identifier> {
    match request {
        Request::Create { .. } => None,
        Request::Update { identifier, .. } | Request::Delete { identifier, .. } => Some(identifier),
    }
}

fn sent(request: &Request) -> (Option<&Identifier>, Option<&Attributes>) {
    match request {
        Request::Create { attributes } | Request::Update { after: attributes, .. } => {
            (subject(request), Some(attributes))
        }
        Request::Delete { .. } => (subject(request), None),
    }
}

fn error(kind: ErrorKind) -> CloudError {
    CloudError::new(kind, format!("{kind:?}"), "refused by the model")
}

#[async_trait]
impl Provider for World {
    fn repeated_create(&self, ty: &ResourceType) -> RepeatedCreate {
        if self.get().cloud.quirks.tokenless.contains(&ty.name.path()) {
            return RepeatedCreate::Duplicates;
        }
        RepeatedCreate::KnownByToken(Duration::from_secs(35 * 60 * 60))
    }

    async fn account(&self) -> Result<AccountId, CloudError> {
        self.call_cloud(|_| Ok(AccountId(ACCOUNT.to_owned()))).await
    }

    async fn read(&self, ty: &ResourceType, id: &Identifier, _: &Attributes) -> Result<Option<Attributes>, CloudError> {
        self.call_cloud(|cloud| {
            cloud.finish_what_is_due();
            Ok(cloud.read(ty, &id.0))
        })
        .await
    }

    async fn query(&self, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError> {
        let found = self.read(ty, &Identifier(ty.identifier_of(inputs).unwrap()), inputs).await?;
        found.ok_or(error(ErrorKind::NotFound))
    }

    async fn submit(&self, ty: &ResourceType, request: &Request, token: &ClientToken) -> Result<Progress, CloudError> {
        self.call_cloud(|cloud| {
            cloud.finish_what_is_due();
            cloud.accept(ty, request, token).map(|index| cloud.progress(index))
        })
        .await
    }

    async fn poll(&self, _: &ResourceType, handle: &RequestHandle) -> Result<Progress, CloudError> {
        self.call_cloud(|cloud| {
            cloud.finish_what_is_due();
            Ok(cloud.progress(handle.0.parse().unwrap()))
        })
        .await
    }

    async fn is_busy(&self, _: &ResourceType, id: &Identifier, _: &Attributes) -> Result<bool, CloudError> {
        self.call_cloud(|cloud| {
            cloud.finish_what_is_due();
            Ok(cloud.is_busy(id))
        })
        .await
    }
}
