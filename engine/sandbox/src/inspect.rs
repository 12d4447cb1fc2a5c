//! Looking at the simulated cloud, and changing it behind the engine's back.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::links::Links;
use crate::store::{Operation, Request, Store, Stored};
use crate::{Action, Conditions, Error, Place, Sandbox, handlers};

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub place: Place,
    /// `AWS::EC2::VPC`
    pub type_name: String,
    pub identifier: String,
    /// In AWS's spelling, write-only values included.
    pub properties: Json,
}

/// A call that reached Cloud Control.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub action: Action,
    pub place: Place,
    pub type_name: String,
    pub identifier: Option<String>,
    /// The desired state of a create, or the patch of an update.
    pub document: Option<Json>,
    /// The exception that it was answered with.
    pub refusal: Option<String>,
}

impl Call {
    pub fn is_write(&self) -> bool {
        matches!(self.action, Action::Create | Action::Update | Action::Delete)
    }
}

/// A create, update or delete that was accepted. Sending it again with the same client token makes no second one.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub action: Action,
    pub type_name: String,
    /// A create has one once it has succeeded.
    pub identifier: Option<String>,
    /// The desired state of a create, or the patch of an update.
    pub document: Json,
    pub has_succeeded: bool,
}

impl Sandbox {
    /// Oldest first.
    pub fn writes(&self) -> Result<Vec<Write>, Error> {
        let write = |Operation { accepted, outcome, .. }| {
            let Request { action, type_name, identifier, document, .. } = accepted.request;
            let has_succeeded = outcome.as_ref().is_some_and(|outcome| outcome.failure.is_none());
            let identifier = identifier.or(outcome.and_then(|outcome| outcome.identifier));
            Write { action, type_name, identifier, document, has_succeeded }
        };
        self.transact(|store, _| Ok(store.operations()?.into_iter().map(write).collect()))
    }

    /// Everything that exists, oldest first.
    pub fn resources(&self) -> Result<Vec<Resource>, Error> {
        self.transact(|store, _| Ok(store.resources()?.into_iter().map(|stored| stored.resource).collect()))
    }

    /// The calls since this was last asked, by any process.
    pub fn take_calls(&self) -> Result<Vec<Call>, Error> {
        self.transact(|store, _| Ok(store.take_calls()?))
    }

    /// Makes a resource as someone else would, and returns its identifier.
    pub fn plant(&self, region: &str, type_name: &str, properties: Json) -> Result<String, Error> {
        let ty = self
            .0
            .catalog
            .by_cloud_name(type_name)
            .ok_or_else(|| Error::Refused(format!("there is no type {type_name}")))?;
        let Conditions { account, quirks, .. } = self.conditions()?;
        let place = Place { account, region: region.to_owned() }.home_of(&ty);
        let request = Request {
            action: Action::Create,
            place,
            type_name: type_name.to_owned(),
            identifier: None,
            document: properties,
        };
        let outcome = self.transact(|store, _| Ok(handlers::create(store, &ty, &quirks, &request)?))?;
        outcome
            .failure
            .map_or(Ok(outcome.identifier.unwrap_or_default()), |failure| Err(Error::Refused(failure.message)))
    }

    /// Edits a resource's properties with no checks.
    pub fn tamper(&self, type_name: &str, identifier: &str, edit: impl FnOnce(&mut Json)) -> Result<(), Error> {
        let ty = self
            .0
            .catalog
            .by_cloud_name(type_name)
            .ok_or_else(|| Error::Refused(format!("there is no type {type_name}")))?;
        self.transact(|store, _| {
            let Stored { id, mut resource } = find(store, type_name, identifier)?;
            edit(&mut resource.properties);
            Ok(store.replace(
                id,
                &resource.properties,
                &Links::of(&ty, &resource.place, &ty.attributes_from(&resource.properties)),
            )?)
        })
    }

    /// Deletes a resource even if it is in use.
    pub fn vanish(&self, type_name: &str, identifier: &str) -> Result<(), Error> {
        self.transact(|store, _| Ok(store.remove(find(store, type_name, identifier)?.id)?))
    }

    /// Puts an object in a bucket, which then cannot be deleted until it is emptied.
    pub fn put_object(&self, bucket: &str, key: &str) -> Result<(), Error> {
        self.transact(|store, _| Ok(store.put_object(bucket, key)?))
    }

    pub fn objects(&self) -> crate::Objects<'_> {
        crate::Objects(self)
    }

    /// Forgets finished requests and their client tokens, as AWS does after some days.
    pub fn expire_requests(&self) -> Result<(), Error> {
        self.transact(|store, _| Ok(store.forget_finished_operations()?))
    }
}

fn find(store: Store, type_name: &str, identifier: &str) -> Result<Stored, Error> {
    let found = store
        .resources()?
        .into_iter()
        .find(|stored| stored.resource.type_name == type_name && stored.resource.identifier == identifier);
    found.ok_or_else(|| Error::Refused(handlers::not_found(type_name, identifier)))
}
