//! The reads of the cloud that the planner asks for, and their answers.

use std::sync::Arc;

use carina_lang::{Address, Fields, ProviderId, Span};
use carina_schema::{Attributes, ResourceType, TypeName};
use hashbrown::HashMap;

use crate::plan::AccountRegion;
use crate::provider::Identifier;
use crate::state::ResourceState;

/// Why a resource that was created has not been read.
pub(crate) const NOT_SHOWN: &str = "AWS does not show it yet";

/// Every answer that the cloud has given.
#[derive(Default)]
pub(crate) struct Observations(pub HashMap<ReadKey, Answer>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ReadKey {
    pub target: AccountRegion,
    pub ty: TypeName,
    pub about: ReadSubject,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ReadSubject {
    Object(Identifier),
    /// A data source, by its inputs as JSON.
    Query(String),
}

#[derive(Clone)]
pub(crate) enum Answer {
    Found(Arc<Attributes>),
    Gone,
    /// Only for a row that could not be read when it was made, either, and for an id that AWS refuses.
    Unreadable(String),
}

/// A read that has not been made yet, with what it takes to make it.
pub(crate) struct ReadRequest {
    pub key: ReadKey,
    pub provider: ProviderId,
    pub schema: Arc<ResourceType>,
    pub address: Address,
    pub input: ReadInput,
}

pub(crate) enum ReadInput {
    Row(Arc<ResourceState>),
    /// An `import` block's id, which may be of the wrong form.
    Import,
    /// A data source's, and where it is declared.
    Inputs(Fields, Span),
}

/// One object in the cloud.
pub(crate) type ObjectId = Unique<Identifier>;

/// A key that only one object of a type can have in an account and region, whichever provider manages it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Unique<Key> {
    type_path: String,
    target: AccountRegion,
    key: Key,
}

impl<Key> Unique<Key> {
    pub fn new(ty: &TypeName, target: &AccountRegion, key: &(impl ToOwned<Owned = Key> + ?Sized)) -> Self {
        Self { type_path: ty.path().to_owned(), target: target.clone(), key: key.to_owned() }
    }
}
