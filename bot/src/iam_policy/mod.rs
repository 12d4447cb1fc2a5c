//! The IAM policy that planning or applying some stacks takes, worked out from their files alone.
//!
//! A type's handlers list every action that they may call, and no resource, so most actions are allowed on `*`. The
//! exceptions are those that would let a role read data or act as another role: `handlers` narrows them to what the files
//! name. `foresight` says what the files name, and `policy` gathers the statements and fits them into IAM's limits.

mod foresight;
mod handlers;
mod policy;
mod roles;

use std::collections::BTreeMap;

use carina_lang::{BackendConfig, Config, Encryption, S3Config};

pub use foresight::Foresight;
pub use policy::Policy;

use crate::access::{Purpose, RoleArn, RolePattern};
use crate::records::RecordsHome;
use policy::Scope;

/// Whose policy is wanted.
pub struct Request {
    pub purpose: Purpose,
    /// A role that providers assume. By default, the one that the bot starts with.
    pub role: Option<RoleArn>,
    pub plan_instead: BTreeMap<RoleArn, RoleArn>,
    /// Only the Action's roles keep records. The service does so as itself.
    pub records: Option<Records>,
}

pub enum Records {
    BesideEachState,
    At(RecordsHome),
}

impl Request {
    /// Adds what one stack takes. `keys` are those that its `decrypt()` calls name, or do not.
    pub fn add(&self, policy: &mut Policy, config: &Config, foresight: &mut Foresight, keys: &[Option<String>]) {
        let known = foresight.of(config);
        let mut is_served = Vec::new();
        for provider in &config.providers {
            let Some(assumed) = known.assumed_role(provider) else {
                let place = provider.span.location();
                policy.note(format!(
                    "the provider at {}:{} rests on a value that the files do not give, so its resources and any role \
                     that it assumes are left out",
                    place.path.display(),
                    place.line
                ));
                is_served.push(false);
                continue;
            };
            is_served.push(match (&assumed, &self.role) {
                (Some(named), Some(role)) => stands_for(named, role),
                (named, role) => named.is_none() && role.is_none(),
            });
            if let Some(named) = assumed.filter(|_| self.role.is_none()) {
                self.allow_assuming(policy, &named);
            }
        }
        if is_served.contains(&true) {
            policy.allow(["iam:SimulatePrincipalPolicy"], Scope::anything());
        }
        for (position, resource) in config.resources.iter().enumerate() {
            if is_served.get(resource.provider.0) == Some(&true) {
                handlers::allow(policy, self.purpose, resource, known.resource(position));
            }
        }
        if self.role.is_none() {
            self.allow_own_calls(policy, config, keys);
        }
    }

    fn allow_assuming(&self, policy: &mut Policy, named: &str) {
        let read_only =
            self.plan_instead.iter().filter(|(role, _)| self.purpose == Purpose::Plan && stands_for(named, role));
        let mut roles = Vec::from_iter(read_only.map(|(_, read_only)| read_only.to_string()));
        if roles.is_empty() {
            roles.push(named.to_owned());
            if self.purpose == Purpose::Plan {
                policy.note(format!("plans will assume {named}, as applies do. --plan-instead names a read-only role"));
            }
        }
        policy.allow(["sts:AssumeRole"], Scope::of(roles));
    }

    /// These are made before any provider's `assume_role`.
    fn allow_own_calls(&self, policy: &mut Policy, config: &Config, keys: &[Option<String>]) {
        let applies = self.purpose == Purpose::Apply;
        policy.allow(["pricing:GetProducts"], Scope::anything());
        for key in keys {
            if key.is_none() {
                policy.note(
                    "a decrypt() names no key, so kms:Decrypt is allowed on every key. Give it its key".to_owned(),
                );
            }
            policy.allow(["kms:Decrypt"], key.as_deref().map_or_else(Scope::anything, key_scope));
        }
        for upstream in &config.upstreams {
            if let BackendConfig::S3(state) = &upstream.backend {
                allow_state(policy, state, Use::Read);
            }
        }
        let BackendConfig::S3(state) = &config.backend else { return };
        allow_state(policy, state, if applies { Use::Write } else { Use::Read });
        let home = match &self.records {
            None => return,
            Some(Records::BesideEachState) => RecordsHome::beside(state),
            Some(Records::At(home)) => home.clone(),
        };
        let (bucket, prefix) = home.place();
        let under = |folder: &str| Scope::of([object_arn(bucket, &format!("{prefix}/{folder}*"))]);
        allow_bucket(policy, bucket, &home.encryption(), Use::Write);
        policy.allow(["s3:GetObject"], under(""));
        policy.allow(["s3:PutObject", "s3:DeleteObject"], under(if applies { "" } else { "reviews/" }));
        if !applies {
            policy.allow(["s3:PutObject"], under("branches/"));
        }
    }
}

/// An ARN that comes from another stack's role has a hole for its account.
fn stands_for(named: &str, role: &RoleArn) -> bool {
    named.parse::<RolePattern>().is_ok_and(|pattern| pattern.matches(&role.to_string()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Read,
    Write,
}

/// The lock and the journal have the state's key and a further ending.
fn allow_state(policy: &mut Policy, state: &S3Config, usage: Use) {
    let objects = Scope::of([&state.key, &format!("{}.*", state.key)].map(|key| object_arn(&state.bucket, key)));
    policy.allow(["s3:GetObject"], objects.clone());
    if usage == Use::Write {
        policy.allow(["s3:PutObject", "s3:DeleteObject"], objects);
    }
    allow_bucket(policy, &state.bucket, &state.encryption, usage);
}

/// Without `s3:ListBucket`, S3 answers 403 and not 404 for an object that does not exist yet.
fn allow_bucket(policy: &mut Policy, bucket: &str, encryption: &Encryption, usage: Use) {
    policy.allow(["s3:GetEncryptionConfiguration", "s3:ListBucket"], Scope::of([format!("arn:*:s3:::{bucket}")]));
    if let Encryption::KmsKey(key) = encryption {
        let actions = ["kms:Decrypt"].into_iter().chain((usage == Use::Write).then_some("kms:GenerateDataKey"));
        policy.allow(actions, key_scope(key).like("kms:ViaService", ["s3.*"]));
    }
}

fn object_arn(bucket: &str, key: &str) -> String {
    format!("arn:*:s3:::{bucket}/{key}")
}

/// A policy cannot name a key by its alias, but a condition can.
fn key_scope(key: &str) -> Scope {
    match key.find("alias/") {
        Some(start) => Scope::anything().any_like("kms:ResourceAliases", [&key[start..]]),
        None if key.starts_with("arn:") => Scope::of([key]),
        None => Scope::of([format!("arn:*:kms:*:*:key/{key}")]),
    }
}
