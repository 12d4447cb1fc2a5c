//! The operator's map from repositories and state locations to roles, as a [`Policy`].

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use carina_core::backend::{BackendError, StateLocation, StateSite};
use carina_core::provider::{CloudError, Connector, ErrorKind, Provider};
use carina_lang::{AssumeRole, BackendConfig, ProviderSettings};
use serde::Deserialize;

use crate::cloud::Cloud;
use crate::forge::RepoName;
use crate::policy::{ApplyRole, Environment, Forbidden, Policy, Purpose};
use crate::records::{Records, RecordsHome};
use crate::state_pattern::StatePatterns;

mod names;

pub use names::{RepoPattern, RoleArn, RolePattern, VariableName};

/// One `[[access]]` table. The first that matches a repository and a state decides.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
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
}

/// Clones share their clients and credentials.
#[derive(Clone)]
pub struct Access(Arc<Rules>);

struct Rules {
    ambient: Cloud,
    /// What plans when there are no grants.
    ambient_plan: Cloud,
    grants: Vec<Granted>,
    records: Option<RecordsHome>,
    allowed_env: Vec<VariableName>,
    ambient_apply_role: ApplyRole,
}

struct Granted {
    grant: Grant,
    plan: Cloud,
    apply: Option<Cloud>,
}

pub struct AccessOptions {
    /// With none, the ambient credentials serve every stack.
    pub grants: Vec<Grant>,
    pub records: Option<RecordsHome>,
    pub allowed_env: Vec<VariableName>,
    /// What plans assume when there are no grants, so that they cannot use what only applies may.
    pub ambient_plan_role: Option<RoleArn>,
    /// Who applies when there are no grants.
    pub ambient_apply_role: ApplyRole,
}

impl Access {
    pub fn new(ambient: Cloud, options: AccessOptions) -> Self {
        let AccessOptions { grants, records, allowed_env, ambient_plan_role, ambient_apply_role } = options;
        let ambient_plan =
            ambient_plan_role.map_or_else(|| ambient.clone(), |role| ambient.assuming(role.session(Purpose::Plan)));
        let granted = |grant: Grant| Granted {
            plan: ambient.assuming(grant.plan_role.session(Purpose::Plan)),
            apply: grant.apply_role.as_ref().map(|role| ambient.assuming(role.session(Purpose::Apply))),
            grant,
        };
        let grants = grants.into_iter().map(granted).collect();
        Self(Arc::new(Rules { ambient, ambient_plan, grants, records, allowed_env, ambient_apply_role }))
    }

    fn grants_of(&self, repo: &RepoName) -> impl Iterator<Item = &Granted> {
        self.0.grants.iter().filter(|granted| granted.grant.repositories.iter().any(|pattern| pattern.matches(repo)))
    }

    /// `None` when the operator has made no map.
    fn granted(&self, repo: &RepoName, location: &StateLocation) -> Result<Option<&Granted>, Forbidden> {
        let StateLocation::S3 { bucket, key } = location else {
            return Err(Forbidden(
                "the bot reads no local state; give the stack that it belongs to a `backend s3` block".to_owned(),
            ));
        };
        if !names::is_plain(bucket, key) {
            return Err(Forbidden(format!(
                "{location} could stand for another place; write the bucket's bare name, \
                 and a key with no empty, `.` or `..` part"
            )));
        }
        if RecordsHome::covers(self.0.records.as_ref(), bucket, key) {
            return Err(Forbidden(format!("{location} is among the bot's own records; choose another key")));
        }
        if self.0.grants.is_empty() {
            return Ok(None);
        }
        let covers = |granted: &&Granted| granted.grant.state.iter().any(|pattern| pattern.surely_matches(location));
        self.grants_of(repo).find(covers).map(Some).ok_or_else(|| {
            Forbidden(format!(
                "{repo} may not use the state at {location}; whoever runs the bot can allow it under `[[access]]`"
            ))
        })
    }
}

impl Policy for Access {
    fn cloud(
        &self,
        repo: &RepoName,
        location: &StateLocation,
        purpose: Purpose,
    ) -> Result<Arc<dyn Connector>, Forbidden> {
        let granted = self.granted(repo, location)?;
        let cloud = match (granted, purpose) {
            (None, Purpose::Plan) => &self.0.ambient_plan,
            (None, Purpose::Apply) => &self.0.ambient,
            (Some(granted), Purpose::Plan) => &granted.plan,
            (Some(granted), Purpose::Apply) => granted.apply.as_ref().ok_or_else(|| {
                Forbidden(format!("{location} is only planned; whoever runs the bot can give it an `apply_role`"))
            })?,
        };
        Ok(Arc::new(Confined {
            access: self.clone(),
            repo: repo.clone(),
            location: location.clone(),
            purpose,
            grant: granted.map(|granted| granted.grant.clone()),
            cloud: cloud.clone(),
        }))
    }

    fn records(&self, repo: &RepoName, location: &StateLocation) -> Result<Records, Forbidden> {
        self.granted(repo, location)?;
        Ok(Records::new(Arc::new(self.0.ambient.clone()), self.0.records.clone()))
    }

    fn environment(&self, repo: &RepoName, stack: Option<&StateLocation>) -> Environment {
        let grants: Vec<_> = match stack {
            Some(location) => self.granted(repo, location).into_iter().flatten().collect(),
            None => self.grants_of(repo).collect(),
        };
        let names = grants.iter().flat_map(|granted| &granted.grant.allowed_env).chain(&self.0.allowed_env);
        Environment::only(names.map(ToString::to_string))
    }

    fn apply_role(&self, repo: &RepoName, location: &StateLocation) -> ApplyRole {
        match self.granted(repo, location) {
            Ok(None) => self.0.ambient_apply_role.clone(),
            Ok(Some(Granted { grant: Grant { apply_role: Some(role), .. }, .. })) => ApplyRole::Arn(role.to_string()),
            _ => ApplyRole::Unknown,
        }
    }
}

/// One stack's connection. Its files choose what is asked of it, so each request is checked.
struct Confined {
    access: Access,
    repo: RepoName,
    location: StateLocation,
    purpose: Purpose,
    grant: Option<Grant>,
    cloud: Cloud,
}

#[async_trait]
impl Connector for Confined {
    async fn provider(&self, settings: &ProviderSettings) -> Result<Arc<dyn Provider>, CloudError> {
        let (Some(grant), Some(named)) = (&self.grant, &settings.assume_role) else {
            return self.cloud.provider(settings).await;
        };
        if !grant.assume_roles.iter().any(|pattern| pattern.matches(&named.role_arn)) {
            let message = format!(
                "this stack may not assume {}; whoever runs the bot can list it under `assume_roles`",
                named.role_arn
            );
            return Err(CloudError::new(ErrorKind::AccessDenied, "RoleNotAllowed", message));
        }
        let role_arn = match (self.purpose, grant.plan_instead.get(named.role_arn.as_str())) {
            (Purpose::Plan, Some(read_only)) => read_only.to_string(),
            _ => named.role_arn.clone(),
        };
        let assume_role = Some(AssumeRole { role_arn, ..named.clone() });
        self.cloud.provider(&ProviderSettings { assume_role, ..settings.clone() }).await
    }

    /// Another stack's state is only ever read, and so with that stack's plan role.
    async fn backend(&self, config: &BackendConfig) -> Result<StateSite, BackendError> {
        let location = StateLocation::from(config);
        match self.access.granted(&self.repo, &location).map_err(|Forbidden(why)| BackendError::Denied(why))? {
            Some(other) if location != self.location => other.plan.backend(config).await,
            _ => self.cloud.backend(config).await,
        }
    }

    async fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Result<Vec<u8>, CloudError> {
        self.cloud.decrypt(ciphertext, key).await
    }
}
