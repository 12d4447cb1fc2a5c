//! The names of modules in other repositories.
//!
//! Nothing here fetches. A commit's files have paths of their own, under [`Revision::root`], and a [`Files`](crate::Files)
//! that can fetch them answers for those.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// It stands for the GitHub that is configured, which may be an Enterprise Server.
pub const MODULE_HOST: &str = "github.com";

/// `OWNER/REPO`, in lower case, since GitHub ignores case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepositoryName(String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommitId(String);

/// A tag or a branch. git takes it for nothing else.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RefName(String);

/// What the lock file pins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    pub repository: RepositoryName,
    pub reference: RefName,
}

/// `github.com/OWNER/REPO//DIR?ref=TAG`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemoteSource {
    pub release: Release,
    /// Empty for the repository's top.
    pub dir: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    pub repository: RepositoryName,
    pub commit: CommitId,
}

impl Revision {
    /// `/github.com/OWNER/REPO@COMMIT`. No path in a commit is absolute, so none can be mistaken for it.
    pub fn root(&self) -> PathBuf {
        format!("/{MODULE_HOST}/{}@{}", self.repository, self.commit).into()
    }

    /// The revision that a path is in, and the path inside it.
    pub fn holding(path: &Path) -> Option<(Revision, &Path)> {
        let mut steps = path.strip_prefix("/").ok()?.strip_prefix(MODULE_HOST).ok()?.iter();
        let (owner, (name, commit)) = (steps.next()?.to_str()?, steps.next()?.to_str()?.split_once('@')?);
        let revision = Revision { repository: format!("{owner}/{name}").parse().ok()?, commit: commit.parse().ok()? };
        Some((revision, steps.as_path()))
    }
}

impl RemoteSource {
    /// Whether a `source` that names no local directory was meant to name a repository.
    pub fn is_meant(text: &str) -> bool {
        let is_url = ["git::", "git@", "https://", "http://", "ssh://"].iter().any(|start| text.starts_with(start));
        is_url || text.contains("?ref=") || text.starts_with(&format!("{MODULE_HOST}/"))
    }
}

impl FromStr for RemoteSource {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.strip_prefix(MODULE_HOST).and_then(|rest| rest.strip_prefix('/'));
        let rest = rest.ok_or("it does not start with `github.com/`")?;
        let (place, reference) = rest.split_once("?ref=").ok_or("it names no tag")?;
        let (repository, dir) = place.split_once("//").unwrap_or((place, ""));
        if dir.starts_with('/') || dir.split('/').any(|step| step == "..") || dir.contains(char::is_control) {
            return Err("its directory is not a plain path inside the repository");
        }
        let release = Release { repository: repository.parse()?, reference: reference.parse()? };
        Ok(Self { release, dir: dir.to_owned() })
    }
}

impl FromStr for RepositoryName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.len() <= 100
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let name = text.strip_suffix(".git").unwrap_or(text);
        match name.split_once('/') {
            Some((owner, repository)) if is_name(owner) && is_name(repository) => Ok(Self(name.to_ascii_lowercase())),
            _ => Err("the repository is not OWNER/REPO"),
        }
    }
}

impl FromStr for CommitId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_id = text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_id { Ok(Self(text.to_ascii_lowercase())) } else { Err("the commit is not 40 hexadecimal digits") }
    }
}

impl FromStr for RefName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./+@".contains(c)) && !text.contains("..");
        if is_plain && (1..=255).contains(&text.len()) {
            Ok(Self(text.to_owned()))
        } else {
            Err("the ref is not a tag's name, of letters, digits and `-_./+@`")
        }
    }
}

macro_rules! shown_as_text {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

shown_as_text!(RepositoryName, CommitId, RefName);

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.repository, self.reference)
    }
}

impl fmt::Display for RemoteSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Release { repository, reference }, between) = (&self.release, if self.dir.is_empty() { "" } else { "//" });
        write!(f, "{MODULE_HOST}/{repository}{between}{}?ref={reference}", self.dir)
    }
}
