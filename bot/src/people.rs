//! Users and teams, as both the forge and a repository's settings name them.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A user's name. As on GitHub, case does not tell two apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Login(String);

impl Login {
    pub fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// What GitHub shows for a deleted account.
    pub fn ghost() -> Self {
        Self::new("ghost")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Login {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.to_ascii_lowercase().cmp(&other.0.to_ascii_lowercase())
    }
}

impl PartialOrd for Login {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Login {}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Team {
    pub org: String,
    pub slug: String,
}

/// A user or a team on one of the settings' lists.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub enum Applier {
    User(Login),
    Team(Team),
}

impl From<String> for Applier {
    fn from(text: String) -> Self {
        let name = text.trim_start_matches('@');
        match name.split_once('/') {
            Some((org, slug)) => Self::Team(Team { org: org.to_owned(), slug: slug.to_owned() }),
            None => Self::User(Login::new(name)),
        }
    }
}

impl From<Applier> for String {
    fn from(applier: Applier) -> Self {
        applier.to_string()
    }
}

impl fmt::Display for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(login) => login.fmt(f),
            Self::Team(team) => write!(f, "{}/{}", team.org, team.slug),
        }
    }
}
