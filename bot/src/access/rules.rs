//! The operator's map from repositories and state locations to roles, as an [`AccessControl`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use carina_core::backend::{BackendError, StateLocation, StateStore};
use carina_core::prices::{PriceQuery, Product};
use carina_core::provider::{CloudError, Connector, ErrorKind, Provider};
use carina_lang::{AssumeRole, BackendConfig, ProviderSettings};
use serde::Deserialize;

use super::{AccessControl, ApplyRole, Environment, Forbidden, Purpose};
use crate::cloud::Cloud;
use crate::forge::RepoName;
use crate::records::{Records, RecordsHome};
use crate::state_pattern::StatePatterns;

use super::names::{RepoPattern, RoleArn, RolePattern, VariableName, is_plain};

/// One `[[access]]` table. The first that matches a repository and a state decides.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccessRule {
    pub repositories: Vec<RepoPattern>,
    pub state: StatePatterns,
    pub plan_role: RoleArn,
    /// Without one, these stacks are only planned.
    pub apply_role: Option<RoleArn>,
    /// What a provider's `assume_role` may name.
    #[serde(default)]
    pub assume_roles: Vec<RolePattern>,
    /// The read-only role that a plan assumes in place of the one that `assume_role` names.
    #[serde(default)]
    pub plan_instead: BTreeMap<RoleArn, RoleArn>,
    #[serde(default)]
    pub allowed_env: Vec<VariableName>,
    /// Where these repositories may take modules from.
    #[serde(default)]
    pub module_repositories: Vec<RepoPattern>,
    /// Other repositories' states, whose exports these stacks may read with `plan_role`.
    pub upstream_states: Option<StatePatterns>,
}

impl AccessRule {
    fn may_read_exports_of(&self, location: &StateLocation) -> bool {
        self.upstream_states.iter().flat_map(StatePatterns::iter).any(|pattern| pattern.surely_matches(location))
    }
}

/// Clones share their clients and credentials.
#[derive(Clone)]
pub struct RuleBasedAccess(Arc<Rules>);

struct Rules {
    ambient: Cloud,
    /// What plans when there are no rules.
    ambient_plan: Cloud,
    ambient_plan_instead: BTreeMap<RoleArn, RoleArn>,
    rules: Vec<ConnectedRule>,
    records: Option<RecordsHome>,
    allowed_env: Vec<VariableName>,
    module_repositories: Vec<RepoPattern>,
    ambient_apply_role: ApplyRole,
}

struct ConnectedRule {
    rule: AccessRule,
    plan: Cloud,
    apply: Option<Cloud>,
}

pub struct AccessOptions {
    /// With none, the ambient credentials serve every stack.
    pub rules: Vec<AccessRule>,
    pub records: Option<RecordsHome>,
    pub allowed_env: Vec<VariableName>,
    /// Where every repository may take modules from.
    pub module_repositories: Vec<RepoPattern>,
    /// What plans assume when there are no rules, so that they cannot use what only applies may.
    pub ambient_plan_role: Option<RoleArn>,
    /// As a rule's `plan_instead`, for when there are none.
    pub ambient_plan_instead: BTreeMap<RoleArn, RoleArn>,
    /// Who applies when there are no rules.
    pub ambient_apply_role: ApplyRole,
}

impl RuleBasedAccess {
    pub fn new(ambient: Cloud, options: AccessOptions) -> Self {
        let AccessOptions {
            rules,
            records,
            allowed_env,
            module_repositories,
            ambient_plan_role,
            ambient_plan_instead,
            ambient_apply_role,
        } = options;
        let ambient_plan =
            ambient_plan_role.map_or_else(|| ambient.clone(), |role| ambient.assuming(role.session(Purpose::Plan)));
        let connected = |rule: AccessRule| ConnectedRule {
            plan: ambient.assuming(rule.plan_role.session(Purpose::Plan)),
            apply: rule.apply_role.as_ref().map(|role| ambient.assuming(role.session(Purpose::Apply))),
            rule,
        };
        let rules = rules.into_iter().map(connected).collect();
        Self(Arc::new(Rules {
            ambient,
            ambient_plan,
            ambient_plan_instead,
            rules,
            records,
            allowed_env,
            module_repositories,
            ambient_apply_role,
        }))
    }

    /// The role that a plan of this stack assumes in place of `named`, if there is one.
    pub fn read_only_role(&self, repo: &RepoName, location: &StateLocation, named: &str) -> Option<&RoleArn> {
        let connected = self.connected(repo, location).ok()?;
        connected.map_or(&self.0.ambient_plan_instead, |connected| &connected.rule.plan_instead).get(named)
    }

    fn rules_of(&self, repo: &RepoName) -> impl Iterator<Item = &ConnectedRule> {
        self.0.rules.iter().filter(|connected| connected.rule.repositories.iter().any(|pattern| pattern.matches(repo)))
    }

    /// Refuses what no table can allow.
    fn check_location(&self, location: &StateLocation) -> Result<(), Forbidden> {
        let StateLocation::S3 { bucket, key } = location else {
            return Err(Forbidden(
                "the bot reads no local state; give the stack that it belongs to a `backend s3` block".to_owned(),
            ));
        };
        if !is_plain(bucket, key) {
            return Err(Forbidden(format!(
                "{location} could stand for another place; write the bucket's bare name, \
                 and a key with no empty, `.` or `..` part"
            )));
        }
        if RecordsHome::covers(self.0.records.as_ref(), bucket, key) {
            return Err(Forbidden(format!("{location} is among the bot's own records; choose another key")));
        }
        Ok(())
    }

    /// `None` when the operator has made no map.
    fn connected(&self, repo: &RepoName, location: &StateLocation) -> Result<Option<&ConnectedRule>, Forbidden> {
        self.check_location(location)?;
        if self.0.rules.is_empty() {
            return Ok(None);
        }
        let covers =
            |connected: &&ConnectedRule| connected.rule.state.iter().any(|pattern| pattern.surely_matches(location));
        self.rules_of(repo).find(covers).map(Some).ok_or_else(|| {
            Forbidden(format!(
                "{repo} may not use the state at {location}; whoever runs the bot can allow it under `[[access]]`"
            ))
        })
    }
}

impl AccessControl for RuleBasedAccess {
    fn cloud(
        &self,
        repo: &RepoName,
        location: &StateLocation,
        purpose: Purpose,
    ) -> Result<Arc<dyn Connector>, Forbidden> {
        let connected = self.connected(repo, location)?;
        let cloud = match (connected, purpose) {
            (None, Purpose::Plan) => &self.0.ambient_plan,
            (None, Purpose::Apply) => &self.0.ambient,
            (Some(connected), Purpose::Plan) => &connected.plan,
            (Some(connected), Purpose::Apply) => connected.apply.as_ref().ok_or_else(|| {
                Forbidden(format!("{location} is only planned; whoever runs the bot can give it an `apply_role`"))
            })?,
        };
        Ok(Arc::new(Confined {
            access: self.clone(),
            repo: repo.clone(),
            location: location.clone(),
            purpose,
            rule: connected.map(|connected| connected.rule.clone()),
            cloud: cloud.clone(),
        }))
    }

    fn records(&self, repo: &RepoName, location: &StateLocation) -> Result<Records, Forbidden> {
        self.connected(repo, location)?;
        Ok(self.all_records())
    }

    fn all_records(&self) -> Records {
        Records::new(Arc::new(self.0.ambient.clone()), self.0.records.clone())
    }

    fn state_buckets(&self, repo: &RepoName) -> Option<BTreeSet<String>> {
        if self.0.rules.is_empty() {
            return None;
        }
        let patterns = self.rules_of(repo).flat_map(|connected| connected.rule.state.iter());
        patterns.map(|pattern| pattern.only_bucket().map(str::to_owned)).collect()
    }

    fn environment(&self, repo: &RepoName, stack: Option<&StateLocation>) -> Environment {
        let rules: Vec<_> = match stack {
            Some(location) => self.connected(repo, location).into_iter().flatten().collect(),
            None => self.rules_of(repo).collect(),
        };
        let names = rules.iter().flat_map(|connected| &connected.rule.allowed_env).chain(&self.0.allowed_env);
        Environment::only(names.map(ToString::to_string))
    }

    fn may_take_modules_from(&self, repo: &RepoName, other: &RepoName) -> bool {
        let own = self.rules_of(repo).flat_map(|connected| &connected.rule.module_repositories);
        own.chain(&self.0.module_repositories).any(|pattern| pattern.matches(other))
    }

    fn apply_role(&self, repo: &RepoName, location: &StateLocation) -> ApplyRole {
        match self.connected(repo, location) {
            Ok(None) => self.0.ambient_apply_role.clone(),
            Ok(Some(ConnectedRule { rule: AccessRule { apply_role: Some(role), .. }, .. })) => {
                ApplyRole::Arn(role.to_string())
            }
            _ => ApplyRole::Unknown,
        }
    }
}

/// One stack's connection. Its files choose what is asked of it, so each request is checked.
struct Confined {
    access: RuleBasedAccess,
    repo: RepoName,
    location: StateLocation,
    purpose: Purpose,
    rule: Option<AccessRule>,
    cloud: Cloud,
}

#[async_trait]
impl Connector for Confined {
    async fn provider(&self, settings: &ProviderSettings) -> Result<Arc<dyn Provider>, CloudError> {
        let Some(named) = &settings.assume_role else {
            return self.cloud.provider(settings).await;
        };
        let is_listed = |rule: &AccessRule| rule.assume_roles.iter().any(|pattern| pattern.matches(&named.role_arn));
        if !self.rule.as_ref().is_none_or(is_listed) {
            let message = format!(
                "this stack may not assume {}; whoever runs the bot can list it under `assume_roles`",
                named.role_arn
            );
            return Err(CloudError::new(ErrorKind::AccessDenied, "RoleNotAllowed", message));
        }
        let role_arn = match (self.purpose, self.access.read_only_role(&self.repo, &self.location, &named.role_arn)) {
            (Purpose::Plan, Some(read_only)) => read_only.to_string(),
            _ => named.role_arn.clone(),
        };
        let assume_role = Some(AssumeRole { role_arn, ..named.clone() });
        self.cloud.provider(&ProviderSettings { assume_role, ..settings.clone() }).await
    }

    /// Another stack's state is only ever read, and so with that stack's plan role. Another repository's is read with
    /// this stack's.
    async fn backend(&self, config: &BackendConfig) -> Result<StateStore, BackendError> {
        let location = StateLocation::from(config);
        let denied = |Forbidden(why)| BackendError::Denied(why);
        self.access.check_location(&location).map_err(denied)?;
        match self.access.connected(&self.repo, &location) {
            Ok(Some(other)) if location != self.location => other.plan.backend(config).await,
            Ok(_) => self.cloud.backend(config).await,
            Err(Forbidden(why)) => {
                let own = self.access.connected(&self.repo, &self.location).map_err(denied)?;
                let own = own.filter(|own| own.rule.may_read_exports_of(&location));
                let unlisted =
                    || BackendError::Denied(format!("{why}, where `upstream_states` allows only its exports"));
                own.ok_or_else(unlisted)?.plan.backend(config).await
            }
        }
    }

    async fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Result<Vec<u8>, CloudError> {
        self.cloud.decrypt(ciphertext, key).await
    }

    async fn prices(&self, query: &PriceQuery) -> Result<Arc<[Product]>, CloudError> {
        self.cloud.prices(query).await
    }
}
