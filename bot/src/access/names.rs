//! The names and patterns in the operator's settings, checked as they are read.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use carina_lang::AssumeRole;
use globset::GlobMatcher;
use serde::Deserialize;

use crate::access::Purpose;
use crate::forge::RepoName;

/// The bot's own credentials, which a plan would print.
const NEVER_READ: [&str; 11] = [
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CARINA_GITHUB_CLIENT_SECRET",
    "CARINA_GITHUB_PRIVATE_KEY",
    "CARINA_NOTIFY_SECRET",
    "CARINA_NOTIFY_URL",
    "CARINA_WEBHOOK_SECRET",
    "GITHUB_TOKEN",
];

macro_rules! read_from_text {
    ($($name:ident),*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}

read_from_text!(RepoPattern, RolePattern, RoleArn, VariableName);

/// `acme/infra` or `acme/*`. As on GitHub, case does not matter.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct RepoPattern(GlobMatcher);

impl RepoPattern {
    pub fn matches(&self, repo: &RepoName) -> bool {
        self.0.is_match(repo.as_str())
    }
}

impl FromStr for RepoPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_part = |part: &str| !part.is_empty() && !part.contains(['/', ':', ' ']);
        if text != "*" && !text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name)) {
            return Err(format!("{text:?} is not OWNER/REPO or a pattern such as \"acme/*\""));
        }
        crate::glob::compile(text, |builder| _ = builder.case_insensitive(true)).map(Self)
    }
}

impl fmt::Display for RepoPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}

/// Whether a location means the same to a pattern, to S3 and to every proxy between them.
pub(super) fn is_plain(bucket: &str, key: &str) -> bool {
    bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
        && bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
        && key.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct RoleArn(String);

impl RoleArn {
    /// The session's name tells plans from applies in CloudTrail.
    pub fn session(&self, purpose: Purpose) -> AssumeRole {
        let name = match purpose {
            Purpose::Plan => "carina-bot-plan",
            Purpose::Apply => "carina-bot-apply",
        };
        AssumeRole { role_arn: self.0.clone(), session_name: Some(name.to_owned()), external_id: None, duration: None }
    }
}

impl FromStr for RoleArn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_account = |account: &str| account.len() == 12 && account.bytes().all(|c| c.is_ascii_digit());
        let is_role = |role: &str| role.strip_prefix("role/").is_some_and(|name| !name.is_empty());
        match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "iam", "", account, role] if is_account(account) && is_role(role) && !role.contains('*') => {
                Ok(Self(text.to_owned()))
            }
            _ => Err(format!("{text:?} is not a role's ARN, such as \"arn:aws:iam::123456789012:role/carina-plan\"")),
        }
    }
}

impl Borrow<str> for RoleArn {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RoleArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `NAMED=READ_ONLY`: a role that an `assume_role` names, and the one that plans assume in its place.
#[derive(Clone, Debug)]
pub struct PlanInstead {
    pub named: RoleArn,
    pub read_only: RoleArn,
}

impl FromStr for PlanInstead {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A role's name may hold `=` too.
        let Some((named, rest)) = text.split_once("=arn:") else {
            return Err(format!(
                "{text:?} is not two roles' ARNs joined by `=`, with no space and the read-only one last"
            ));
        };
        Ok(Self { named: named.parse()?, read_only: format!("arn:{rest}").parse()? })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct RolePattern(GlobMatcher);

impl RolePattern {
    pub fn matches(&self, arn: &str) -> bool {
        self.0.is_match(arn)
    }
}

impl FromStr for RolePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with("arn:") {
            return Err(format!("{text:?} matches no role; write an ARN, as in \"arn:aws:iam::*:role/deploy\""));
        }
        crate::glob::compile(text, |_| ()).map(Self)
    }
}

/// A variable that `env()` may read.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(String);

impl FromStr for VariableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!("{name:?} is not a variable's name; list each name in full"));
        }
        if NEVER_READ.contains(&name) {
            return Err(format!("{name} is one of the bot's own credentials, and any pull request could print it"));
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for VariableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_that_a_proxy_could_rewrite_is_not_plain() {
        assert!(is_plain("acme.state-1", "web/app.v2.json"));
        for key in ["web/../billing/app.json", "web/./app.json", "web//app.json", "/app.json", "web/..\\x", ""] {
            assert!(!is_plain("acme", key), "{key}");
        }
        for bucket in ["acme/web", "arn:aws:s3:us-east-1:1:accesspoint", "..", ""] {
            assert!(!is_plain(bucket, "app.json"), "{bucket}");
        }
    }

    #[test]
    fn a_repository_pattern_ignores_case_and_keeps_to_its_owner() {
        let matches =
            |repo: &str| "Acme/*".parse::<RepoPattern>().unwrap().matches(&repo.to_owned().try_into().unwrap());
        assert!(matches("acme/Infra"));
        assert!(!matches("acme-labs/infra"));
    }
}
