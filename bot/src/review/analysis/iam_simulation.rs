//! Whether the apply will be allowed: the IAM actions that each handler lists, tried in IAM's simulator.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use carina_core::backend::StateLocation;
use carina_core::plan::{Action, Change, Plan, PlanValue};
use carina_core::provider::{CloudError, Connector, Denial};
use carina_lang::{Address, Config, Facts, Fields, Mode, ProviderSettings, ResourceId, Step, UpstreamId, Value};
use carina_schema::{Handler, ResourceType, Search};
use futures::future::try_join_all;

use crate::access::ApplyRole;

/// Advice is not worth a late comment.
const PATIENCE: Duration = Duration::from_secs(10);
/// IAM throttles simulations early. Changes beyond this many are tried without their ARNs.
const MAX_ARNS: usize = 12;
const CALLS_AT_ONCE: usize = 4;

/// Advice only: a handler lists every action that it may ever call, which is more than one change needs.
#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub denied: Vec<MissingPermissions>,
    /// Denied in a simulation that lacked an ARN or a condition's value, so the real call may be allowed.
    pub unsure: Vec<MissingPermissions>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingPermissions {
    pub actions: BTreeSet<String>,
    pub needed_by: Vec<Address>,
}

/// Simulates what `plan` needs, for `principal` or else the caller. A provider's `assume_role` overrides both.
pub async fn check_iam(
    cloud: &dyn Connector,
    config: &Config,
    plan: &Plan,
    principal: Option<&str>,
) -> Result<Permissions, CloudError> {
    simulate(cloud, config, plan, &BTreeMap::new(), principal).await
}

/// For the comment, which says nothing if the simulation cannot be run.
pub(in crate::review) async fn advise(
    cloud: &dyn Connector,
    config: &Config,
    plan: &Plan,
    upstream_exports: &BTreeMap<StateLocation, Fields>,
    role: &ApplyRole,
) -> Permissions {
    let principal = match role {
        ApplyRole::Unknown => return Permissions::default(),
        ApplyRole::Caller => None,
        ApplyRole::Arn(arn) => Some(arn.as_str()),
    };
    match tokio::time::timeout(PATIENCE, simulate(cloud, config, plan, upstream_exports, principal)).await {
        Ok(Ok(permissions)) => return permissions,
        Ok(Err(error)) => tracing::info!("the apply's permissions were not simulated: {error}"),
        Err(_) => tracing::info!("the apply's permissions were not simulated: IAM was too slow"),
    }
    Permissions::default()
}

/// One call to the simulator: a provider's position, and the resource's ARN if it is known.
type Question = (usize, Option<String>);

struct Need<'a> {
    address: &'a Address,
    question: Question,
    actions: Vec<String>,
}

async fn simulate(
    cloud: &dyn Connector,
    config: &Config,
    plan: &Plan,
    upstream_exports: &BTreeMap<StateLocation, Fields>,
    principal: Option<&str>,
) -> Result<Permissions, CloudError> {
    let exports = Upstreams(config.upstreams.iter().map(|up| upstream_exports.get(&(&up.backend).into())).collect());
    let providers: Vec<_> = config.providers.iter().map(|provider| provider.resolve(&exports).ok()).collect();
    let needs = needs(config, plan, &providers);
    let mut questions: BTreeMap<&Question, BTreeSet<String>> = BTreeMap::new();
    for need in &needs {
        questions.entry(&need.question).or_default().extend(need.actions.iter().cloned());
    }
    let mut denials: BTreeMap<&Question, Vec<Denial>> = BTreeMap::new();
    for batch in Vec::from_iter(questions).chunks(CALLS_AT_ONCE) {
        let mut calls = Vec::new();
        for ((provider, arn), actions) in batch {
            calls.push(ask(cloud, providers[*provider].as_ref(), principal, actions, arn.as_slice()));
        }
        let answers = try_join_all(calls).await?;
        denials.extend(batch.iter().map(|(question, _)| *question).zip(answers));
    }
    Ok(sort_out(&needs, &denials))
}

async fn ask(
    cloud: &dyn Connector,
    settings: Option<&ProviderSettings>,
    principal: Option<&str>,
    actions: &BTreeSet<String>,
    arns: &[String],
) -> Result<Vec<Denial>, CloudError> {
    let Some(settings) = settings else { return Ok(Vec::new()) };
    // It is named, since under `plan_instead` the caller is a read-only role and not the one that will apply.
    let principal = settings.assume_role.as_ref().map(|role| role.role_arn.as_str()).or(principal);
    cloud.provider(settings).await?.denied_actions(principal, &Vec::from_iter(actions.clone()), arns).await
}

fn needs<'a>(config: &'a Config, plan: &'a Plan, providers: &[Option<ProviderSettings>]) -> Vec<Need<'a>> {
    let declared: BTreeMap<_, _> = config.resources.iter().map(|r| (&r.address, r.provider.0)).collect();
    let mut needs = Vec::new();
    let mut arns = 0;
    for change in &plan.changes {
        let serves = |settings: &Option<ProviderSettings>| {
            settings.as_ref().is_some_and(|s| {
                change.address.ty.managing_providers().contains(&s.kind) && s.region == change.target.region
            })
        };
        let provider = declared.get(&change.address).copied().or_else(|| providers.iter().position(serves));
        let (Some(provider), Some(schema)) = (provider, config.loader.catalog.get(&change.address.ty)) else {
            continue;
        };
        let arn = own_arn(change).filter(|_| arns < MAX_ARNS);
        arns += usize::from(arn.is_some());
        for (handler, acts_on_existing) in handlers(change, &schema) {
            // An action of another service acts on some other resource, such as the role that is passed.
            let service = arn.filter(|_| acts_on_existing).and_then(|arn| arn.split(':').nth(2));
            let (own, other): (Vec<_>, Vec<_>) =
                handler.permissions.iter().cloned().partition(|action| action.split(':').next() == service);
            for (arn, actions) in [(arn, own), (None, other)].into_iter().filter(|(_, actions)| !actions.is_empty()) {
                needs.push(Need { address: &change.address, question: (provider, arn.map(str::to_owned)), actions });
            }
        }
    }
    // An apply plans afresh, so it reads every data source, and not only those that the plan leaves to it.
    let sources = config.resources.iter().filter(|resource| resource.mode == Mode::Read && !plan.changes.is_empty());
    for source in sources {
        let handlers = &source.schema.handlers;
        let lists = Search::lists(&source.schema, |name| source.attributes.contains_key(name));
        let used = handlers.list.iter().filter(|_| lists).chain([&handlers.read]);
        let actions: Vec<String> = used.flat_map(|handler| handler.permissions.clone()).collect();
        if !actions.is_empty() {
            needs.push(Need { address: &source.address, question: (source.provider.0, None), actions });
        }
    }
    needs
}

/// Each handler that a change runs, and whether it acts on the object that exists now.
fn handlers<'a>(change: &Change, schema: &'a ResourceType) -> Vec<(&'a Handler, bool)> {
    let handlers = &schema.handlers;
    match change.action {
        Action::Create { .. } => vec![(&handlers.create, false)],
        Action::Update => handlers.update.iter().map(|update| (update, true)).collect(),
        Action::Replace { .. } if change.retained => vec![(&handlers.create, false)],
        Action::Replace { .. } => vec![(&handlers.create, false), (&handlers.delete, true)],
        Action::Delete { .. } => vec![(&handlers.delete, true)],
        Action::Forget | Action::Read | Action::Record => Vec::new(),
    }
}

fn own_arn(change: &Change) -> Option<&str> {
    let named = format!("{}_arn", carina_schema::snake(change.address.ty.resource()));
    let in_attributes = ["arn", &named].into_iter().find_map(|name| match change.before.as_ref()?.get(name)? {
        PlanValue::String(arn) => Some(arn.as_str()),
        _ => None,
    });
    in_attributes.or(change.identifier.as_ref().map(|identifier| &*identifier.0)).filter(|arn| arn.starts_with("arn:"))
}

fn sort_out(needs: &[Need<'_>], denials: &BTreeMap<&Question, Vec<Denial>>) -> Permissions {
    let mut by_resource: BTreeMap<(bool, &Address), BTreeSet<String>> = BTreeMap::new();
    for need in needs {
        for denial in denials[&need.question].iter().filter(|denial| need.actions.contains(&denial.action)) {
            let is_sure = !denial.missing_context && (denial.explicit || need.question.1.is_some());
            by_resource.entry((is_sure, need.address)).or_default().insert(denial.action.clone());
        }
    }
    let mut by_actions: BTreeMap<(bool, BTreeSet<String>), Vec<Address>> = BTreeMap::new();
    for ((is_sure, address), actions) in by_resource {
        by_actions.entry((is_sure, actions)).or_default().push(address.clone());
    }
    let mut permissions = Permissions::default();
    for ((is_sure, actions), needed_by) in by_actions {
        let list = if is_sure { &mut permissions.denied } else { &mut permissions.unsure };
        list.push(MissingPermissions { actions, needed_by });
    }
    permissions
}

struct Upstreams<'a>(Vec<Option<&'a Fields>>);

impl Facts for Upstreams<'_> {
    fn attribute(&self, _: ResourceId, _: &[Step]) -> Option<Value> {
        None
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.0[upstream.0]
    }
}
