//! The less common ways in which commits land, and a repository's change of name.

use serde_json::json;

use super::events::emit;
use super::git::Edits;
use super::people::{MergeStyle, Pull, Repo};

/// Who may be named as having merged what went through the merge queue.
pub const MERGE_QUEUE_LOGIN: &str = "github-merge-queue[bot]";

impl Repo {
    /// Gives the repository another name. Handles to it and to its pull requests must be got again from the one returned.
    pub fn rename(&self, name: &str) -> Repo {
        let mut state = self.shared.state();
        let mut repo = state.repos.remove(&self.name).expect("a repository that has this name");
        name.clone_into(&mut repo.full_name);
        state.former_names.insert(self.name.clone(), repo.id);
        state.repos.insert(name.to_owned(), repo);
        self.git.serve_as(self.shared.root.path(), name);
        Repo { name: name.to_owned(), ..self.clone() }
    }

    pub fn pull(&self, number: u64) -> Pull {
        Pull { repo: self.clone(), number }
    }

    /// Takes a commit from the repository that this one is a fork of, where pull request `number` merged it.
    pub fn sync_fork(&self, by: &str, number: u64, edits: &Edits) -> String {
        let commit = self.push("main", by, edits);
        self.shared.state().repo(&self.name).synced.insert(commit.clone(), number);
        commit
    }

    /// What a workflow sends to start another, as its token's pushes do not.
    pub fn send_dispatch(&self, by: &str, event_type: &str) {
        let payload = json!({ "action": event_type, "branch": "main", "client_payload": {} });
        emit(&mut self.shared.state(), &self.name, "repository_dispatch", by, payload);
    }

    /// Pushes that many commits to `main` at once. They change no file.
    pub fn push_many(&self, by: &str, count: usize) {
        let before = self.tip("main");
        self.git.commit_many("refs/heads/main", &before, count);
        self.emit_push(&mut self.shared.state(), "main", by, "push", &before, &self.tip("main"));
    }

    /// Merges a stack's pull requests at once, the lowest first. As a merge commit they land as one.
    pub fn merge_stack(&self, by: &str, stack: &[&Pull], style: MergeStyle) -> String {
        let before = self.tip("main");
        let top = stack.last().expect("a pull request").head();
        let mut landed: Vec<Vec<String>> = Vec::new();
        for pull in stack {
            let parent = landed.last().and_then(|commits| commits.last()).unwrap_or(&before);
            landed.push(match (style, landed.first()) {
                (MergeStyle::Commit, Some(shared)) => shared.clone(),
                (MergeStyle::Commit, None) => vec![self.git.merge(&before, &top, &[&before, &top])],
                (MergeStyle::Squash | MergeStyle::Rebase, _) => vec![self.git.merge(&before, &pull.head(), &[parent])],
            });
        }
        let after = landed.concat().pop().expect("a commit");
        self.git.point("refs/heads/main", &after);
        for (pull, commits) in stack.iter().zip(landed) {
            pull.mark_merged(by, commits);
        }
        self.emit_push(&mut self.shared.state(), "main", by, "pr_merge", &before, &after);
        after
    }
}

impl Pull {
    /// Opens a pull request whose base is this one's branch.
    pub fn open_above(&self, author: &str, edits: &Edits) -> Pull {
        let branch = format!("change-{}", self.number);
        self.repo.git.point(&format!("refs/heads/{branch}"), &self.head());
        self.repo.open_with(author, &branch, edits, false)
    }

    /// Makes it a part of a stack that lands on `main`.
    pub fn join_stack(&self) {
        self.change("stacked", |pull| pull.stack_base = Some("main".to_owned()));
    }
}
