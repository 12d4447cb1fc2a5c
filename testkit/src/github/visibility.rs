//! Who can see a repository, and the tags by which others take modules from it.

use super::people::Repo;
use super::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// git needs no token.
    Public,
    /// What a new repository is.
    Private,
    /// Private, and out of every token's reach. GitHub then answers as if it did not exist.
    Hidden,
}

impl State {
    pub(super) fn visibility(&self, full_name: &str) -> Option<Visibility> {
        self.repos.get(full_name).map(|repo| repo.visibility)
    }
}

impl Repo {
    pub fn set_visibility(&self, visibility: Visibility) {
        self.shared.state().repo(&self.name).visibility = visibility;
    }

    /// Makes or moves an annotated tag, with no event.
    pub fn tag(&self, name: &str, commit: &str) {
        self.git.run(&["tag", "--force", "--message", name, name, commit]);
    }

    /// `reference` is in full, such as `refs/tags/v1`. Its commits stay, and can still be fetched by name.
    pub fn delete_ref(&self, reference: &str) {
        self.git.run(&["update-ref", "-d", reference]);
    }
}
