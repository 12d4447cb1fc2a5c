//! What planning is told about the world outside the configuration and the state.

use std::collections::HashMap;
use std::sync::Arc;

use carina_lang::{Address, Code, Config, Diagnostic, Facts, Fields, ProviderId, ResourceId, Step, UpstreamId, Value};
use carina_schema::{Attributes, ResourceType, TypeName};

use super::Target;
use crate::backend::StateLocation;
use crate::provider::Identifier;
use crate::state::Row;

pub(crate) const WRONG_TARGET: Code = Code("wrong-target");
/// Why a resource that was created has not been read.
pub(crate) const NOT_SHOWN: &str = "AWS does not show it yet";

#[derive(Clone)]
pub(crate) struct Surroundings {
    pub location: StateLocation,
    /// By provider.
    pub targets: Vec<Target>,
    /// By upstream: its exports, if it has a state.
    pub upstreams: Vec<Option<Fields>>,
}

impl Surroundings {
    /// The provider through which a row is reached. Asking in the wrong place would find nothing, and
    /// plan to create everything again.
    pub fn route(&self, config: &Config, address: &Address, row: &Row) -> Result<ProviderId, Diagnostic> {
        let kind = address.ty.provider();
        let of_kind = || config.providers.iter().enumerate().filter(|(_, provider)| provider.kind == kind);
        let instance = &row.directives.provider_instance;
        let own = of_kind().find(|(_, provider)| provider.instance == *instance);
        let others = of_kind().filter(|_| row.region.is_some());
        let agrees = |target: &Target| {
            row.region.as_ref().is_none_or(|region| *region == target.region)
                && row.account.as_ref().zip(target.account.as_ref()).is_none_or(|(stored, now)| stored == now)
        };
        if let Some((index, _)) = own.into_iter().chain(others).find(|(index, _)| agrees(&self.targets[*index])) {
            return Ok(ProviderId(index));
        }
        let forget = "To leave it where it is and stop managing it, use a `removed` block";
        Err(match own {
            Some((index, provider)) => {
                let now = &self.targets[index];
                let recorded =
                    Target { account: row.account.clone(), region: row.region.clone().unwrap_or(now.region.clone()) };
                Diagnostic::error(
                    WRONG_TARGET,
                    format!("{address} is in {recorded}, but its provider now points at {now}"),
                )
                .at(&provider.span)
                .help(format!("check the region and the credentials. {forget}"))
            }
            None => {
                let name = instance
                    .as_ref()
                    .map_or_else(|| format!("provider {}", kind.as_str()), |name| format!("provider {name}"));
                Diagnostic::error(
                    WRONG_TARGET,
                    format!("{address} is in state, and its `{name}` is no longer declared"),
                )
                .help(format!("keep the provider until its resources are deleted. {forget}"))
            }
        })
    }
}

/// For what may read other stacks and no resource.
impl Facts for Surroundings {
    fn attribute(&self, _: ResourceId, _: &[Step]) -> Option<Value> {
        None
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.upstreams[upstream.0].as_ref()
    }
}

/// Every answer that the cloud has given.
#[derive(Default)]
pub(crate) struct Observations(pub HashMap<Question, Answer>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Question {
    pub target: Target,
    pub ty: TypeName,
    pub about: Subject,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Object(Identifier),
    /// A data source, by its inputs as JSON.
    Query(String),
}

#[derive(Clone)]
pub(crate) enum Answer {
    Found(Arc<Attributes>),
    Gone,
    /// Only for a row that could not be read when it was made, either.
    Unreadable(String),
}

/// A question that has no answer yet, with what it takes to ask it.
pub(crate) struct Need {
    pub question: Question,
    pub provider: ProviderId,
    pub schema: Arc<ResourceType>,
    pub address: Address,
    pub given: Given,
}

pub(crate) enum Given {
    Row(Arc<Row>),
    Inputs(Fields),
}

/// One object in the cloud.
pub(crate) type ObjectId = Unique<Identifier>;

/// A key that only one object of a type can have in an account and region, whichever provider manages it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Unique<Key> {
    type_path: String,
    target: Target,
    key: Key,
}

impl<Key> Unique<Key> {
    pub fn new(ty: &TypeName, target: &Target, key: &(impl ToOwned<Owned = Key> + ?Sized)) -> Self {
        Self { type_path: ty.path().to_owned(), target: target.clone(), key: key.to_owned() }
    }
}
