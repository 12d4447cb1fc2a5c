//! What planning is told about the world outside the configuration and the state: where each provider points, and what
//! the upstream stacks export. Both identity and the planner read it.

use carina_lang::{Address, Code, Config, Diagnostic, Facts, Fields, ProviderId, ResourceId, Step, UpstreamId, Value};

use crate::backend::StateLocation;
use crate::plan::AccountRegion;
use crate::state::ResourceState;

pub(crate) const WRONG_TARGET: Code = Code("wrong-target");

#[derive(Clone)]
pub(crate) struct PlanContext {
    pub location: StateLocation,
    /// By provider.
    pub targets: Vec<AccountRegion>,
    /// By upstream: its exports, if it has a state.
    pub upstreams: Vec<Option<Fields>>,
}

impl PlanContext {
    /// The provider through which a row is reached. Asking in the wrong place would find nothing, and
    /// plan to create everything again.
    pub fn route(&self, config: &Config, address: &Address, row: &ResourceState) -> Result<ProviderId, Diagnostic> {
        let kind = address.ty.provider();
        let of_kind = || {
            let kinds = address.ty.managing_providers().iter();
            kinds.flat_map(|kind| config.providers.iter().enumerate().filter(|(_, provider)| provider.kind == *kind))
        };
        let instance = &row.directives.provider_instance;
        let own = of_kind().find(|(_, provider)| provider.instance == *instance);
        let others = of_kind().filter(|_| row.region.is_some());
        let agrees = |target: &AccountRegion| {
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
                let recorded = AccountRegion {
                    account: row.account.clone(),
                    region: row.region.clone().unwrap_or(now.region.clone()),
                };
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
impl Facts for PlanContext {
    fn attribute(&self, _: ResourceId, _: &[Step]) -> Option<Value> {
        None
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.upstreams[upstream.0].as_ref()
    }
}
