//! What people do on GitHub, and what they see there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::events::{emit, emit_comment, emit_pull};
use super::git::{Bare, Edits, run_in};
use super::state::{CheckRun, Comment, Merge, Move, PullState, Push, RepoState, Review, State, now};
use super::{Issue, Shared, Visibility, issues, json};

/// A repository. `admin`, `maintainer`, `writer`, `reviewer` and `second-reviewer` may write to it,
/// `triager` has the triage role, and everyone else may read.
#[derive(Clone)]
pub struct Repo {
    pub(super) shared: Arc<Shared>,
    pub(super) name: String,
    pub(super) git: Bare,
}

#[derive(Clone)]
pub struct Pull {
    pub(super) repo: Repo,
    pub number: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum MergeStyle {
    Commit,
    Squash,
    Rebase,
}

impl Repo {
    pub(super) fn create(shared: Arc<Shared>, name: &str, files: &Edits) -> Self {
        let id = shared.state().next_id();
        let git = Bare::create(shared.root.path().join(format!("{id}.git")));
        git.serve_as(shared.root.path(), name);
        git.commit("refs/heads/main", None, files);
        let roles = [
            ("admin", "admin"),
            ("maintainer", "maintain"),
            ("writer", "write"),
            ("reviewer", "write"),
            ("second-reviewer", "write"),
            ("triager", "triage"),
        ];
        let repo = RepoState {
            id,
            full_name: name.to_owned(),
            visibility: Visibility::Private,
            git: git.clone(),
            moves: Vec::new(),
            synced: BTreeMap::new(),
            roles: roles.map(|(login, role)| (login.to_owned(), role.to_owned())).into(),
            pulls: BTreeMap::new(),
            issues: Vec::new(),
            has_issues: true,
            comments: Vec::new(),
            checks: Vec::new(),
        };
        shared.state().repos.insert(repo.full_name.clone(), repo);
        Self { shared, name: name.to_owned(), git }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn tip(&self, branch: &str) -> String {
        self.git.tip(branch)
    }

    pub fn set_role(&self, login: &str, role: &str) {
        self.shared.state().repo(&self.name).roles.insert(login.to_owned(), role.to_owned());
    }

    pub fn create_branch(&self, branch: &str) {
        self.git.point(&format!("refs/heads/{branch}"), &self.tip("main"));
    }

    /// With no event. Without `main` the repository is as one that nobody has pushed to.
    pub fn delete_branch(&self, branch: &str) {
        std::fs::remove_file(self.git.dir.join("refs/heads").join(branch)).expect("a branch that is not packed");
    }

    pub fn disable_issues(&self) {
        self.shared.state().repo(&self.name).has_issues = false;
    }

    /// Pushes one commit straight to a branch, and returns it.
    pub fn push(&self, branch: &str, by: &str, edits: &Edits) -> String {
        let before = self.tip(branch);
        let after = self.git.commit(&format!("refs/heads/{branch}"), Some(&before), edits);
        self.emit_push(&mut self.shared.state(), branch, by, "push", &before, &after);
        after
    }

    /// Moves a branch to any commit.
    pub fn force_push(&self, branch: &str, by: &str, commit: &str) {
        let before = self.tip(branch);
        self.git.point(&format!("refs/heads/{branch}"), commit);
        self.emit_push(&mut self.shared.state(), branch, by, "force_push", &before, commit);
    }

    pub(super) fn emit_push(
        &self,
        state: &mut State,
        branch: &str,
        by: &str,
        kind: &'static str,
        before: &str,
        after: &str,
    ) {
        let push = Push { by: by.to_owned(), before: Some(before.to_owned()), after: after.to_owned() };
        let moved = Move { branch: branch.to_owned(), kind, push, at: now(), serial: state.next_id() };
        state.repo(&self.name).moves.push(moved);
        let payload = json!({ "ref": format!("refs/heads/{branch}"), "before": before, "after": after });
        emit(state, &self.name, "push", by, payload);
    }

    pub fn open(&self, author: &str, edits: &Edits) -> Pull {
        self.open_with(author, "main", edits, false)
    }

    pub fn open_from_fork(&self, author: &str, edits: &Edits) -> Pull {
        self.open_with(author, "main", edits, true)
    }

    pub(super) fn open_with(&self, author: &str, base: &str, edits: &Edits, from_fork: bool) -> Pull {
        let mut state = self.shared.state();
        let pulls = &mut state.repo(&self.name).pulls;
        let number = pulls.len() as u64 + 1;
        let base_sha = self.tip(base);
        let head_sha = self.git.commit(&format!("refs/pull/{number}/head"), Some(&base_sha), edits);
        pulls.insert(number, PullState { from_fork, ..PullState::new(number, author, base, base_sha, head_sha) });
        emit_pull(&mut state, &self.name, number, "opened", author);
        Pull { repo: self.clone(), number }
    }

    /// Comments on an issue or pull request, and returns the comment's identifier.
    pub fn comment(&self, issue: u64, by: &str, body: &str) -> u64 {
        let mut state = self.shared.state();
        let id = state.next_id();
        let repo = state.repo(&self.name);
        let comment = Comment::new(id, issue, by, body);
        if let Some(pull) = repo.pulls.get_mut(&issue) {
            pull.updated_at = comment.created_at;
        }
        repo.comments.push(comment);
        emit_comment(&mut state, &self.name, id, "created");
        id
    }

    pub fn edit_comment(&self, id: u64, body: &str) {
        let mut state = self.shared.state();
        let comments = &mut state.repo(&self.name).comments;
        comments.iter_mut().find(|comment| comment.id == id).expect("an existing comment").edit(body);
        emit_comment(&mut state, &self.name, id, "edited");
    }

    pub fn delete_comment(&self, id: u64) {
        let mut state = self.shared.state();
        emit_comment(&mut state, &self.name, id, "deleted");
        state.repo(&self.name).comments.retain(|comment| comment.id != id);
    }

    pub fn comments(&self, issue: u64) -> Vec<Comment> {
        let mut state = self.shared.state();
        state.repo(&self.name).comments.iter().filter(|c| c.issue == issue).cloned().collect()
    }

    pub fn open_issue(&self, by: &str, title: &str, body: &str) {
        let fields = json!({ "title": title, "body": body });
        issues::open(self.shared.state().repo(&self.name), by, &fields).expect("a valid issue");
    }

    /// Open and closed, oldest first.
    pub fn issues(&self) -> Vec<Issue> {
        self.shared.state().repo(&self.name).issues.clone()
    }

    /// The newest run of that name on a commit, which is the one that GitHub shows.
    pub fn check(&self, commit: &str, name: &str) -> Option<CheckRun> {
        let mut state = self.shared.state();
        state.repo(&self.name).checks.iter().rfind(|c| c.head_sha == commit && c.name == name).cloned()
    }

    /// Clicks a check's "Re-run" link.
    pub fn rerun(&self, check: &CheckRun, by: &str) {
        let payload = json!({ "action": "rerequested", "check_run": json::check_run(check) });
        emit(&mut self.shared.state(), &self.name, "check_run", by, payload);
    }

    /// Clicks "Re-run all checks" on a commit. GitHub names no fork's pull request there.
    pub fn rerun_all(&self, commit: &str, by: &str) {
        let mut state = self.shared.state();
        let pulls =
            state.repo(&self.name).pulls.values().filter(|one| one.open && !one.from_fork && one.head_sha == commit);
        let pulls = Vec::from_iter(pulls.map(|pull| json!({ "number": pull.number })));
        let payload = json!({ "action": "rerequested", "check_suite": { "head_sha": commit, "pull_requests": pulls } });
        emit(&mut state, &self.name, "check_suite", by, payload);
    }

    /// Clicks the one button of a check.
    pub fn click(&self, check: &CheckRun, by: &str) {
        let [button] = check.actions.as_slice() else {
            panic!("expected one button on {check:?}");
        };
        let payload = json!({
            "action": "requested_action",
            "check_run": json::check_run(check),
            "requested_action": { "identifier": button["identifier"] },
        });
        emit(&mut self.shared.state(), &self.name, "check_run", by, payload);
    }

    /// Runs the workflow by hand on `main`.
    pub fn dispatch(&self, by: &str, inputs: serde_json::Value) {
        let payload = json!({ "ref": "refs/heads/main", "inputs": inputs });
        emit(&mut self.shared.state(), &self.name, "workflow_dispatch", by, payload);
    }

    /// Checks `main` out at depth one, with `origin` pointing at the fake and no stored credentials.
    pub fn shallow_checkout(&self, into: &Path) {
        let source = format!("file://{}", self.git.dir.display());
        run_in(into, &["clone", "--quiet", "--depth=1", "--template=", &source, "."]);
        run_in(into, &["remote", "set-url", "origin", &format!("{}/{}", self.shared.url(), self.name)]);
    }

    /// Clones every branch and pull request, the latter as the branches `pull/N`.
    pub fn full_checkout(&self, into: &Path) {
        run_in(into, &["clone", "--quiet", "--template=", &self.git.dir.to_string_lossy(), "."]);
        run_in(into, &["fetch", "--quiet", "origin", "refs/pull/*/head:refs/heads/pull/*"]);
    }
}

impl Pull {
    pub fn head(&self) -> String {
        self.with(|pull| pull.head_sha.clone())
    }

    pub fn push(&self, edits: &Edits) {
        self.push_as(&self.author(), edits);
    }

    pub fn push_as(&self, by: &str, edits: &Edits) {
        self.move_head(by, self.repo.git.commit(&self.reference(), Some(&self.head()), edits));
    }

    /// Replaces the branch by one commit on the base's tip.
    pub fn force_push(&self, edits: &Edits) {
        self.move_head(&self.author(), self.repo.git.commit(&self.reference(), Some(&self.base_tip()), edits));
    }

    pub fn rebase(&self) {
        self.rebase_as(&self.author());
    }

    pub fn rebase_as(&self, by: &str) {
        let head = self.repo.git.replay(&self.base_tip(), &self.head()).pop().expect("a commit");
        self.repo.git.point(&self.reference(), &head);
        self.move_head(by, head);
    }

    fn move_head(&self, by: &str, head: String) {
        let (base, push) =
            (self.base_tip(), Push { by: by.to_owned(), before: Some(self.head()), after: head.clone() });
        let commits = self.repo.git.run(&["rev-list", &head, "--not", &base]).lines().count();
        self.with(|pull| {
            pull.pushes.push(push);
            pull.commits = commits;
        });
        self.change("synchronize", |pull| (pull.head_sha, pull.base_sha) = (head, base));
    }

    /// Keeps the newest push out of that many readings of the activity log.
    pub fn delay_log(&self, readings: usize) {
        self.with(|pull| pull.log_lag.set(readings));
    }

    /// Deletes the branch, which closes the pull request, and then undoes both.
    pub fn delete_and_restore_branch(&self, by: &str) {
        let deletion = Push { by: by.to_owned(), before: Some(self.head()), after: "0".repeat(40) };
        let creation = Push { by: by.to_owned(), before: None, after: self.head() };
        self.close();
        self.with(|pull| pull.pushes.extend([deletion, creation]));
        self.reopen();
    }

    pub fn retarget(&self, base: &str) {
        let tip = self.repo.tip(base);
        let from = self.with(|pull| pull.base.clone());
        self.change("edited", |pull| (pull.base, pull.base_sha) = (base.to_owned(), tip));
        let mut state = self.repo.shared.state();
        let event = state.outbox.last_mut().expect("the event just queued");
        event.payload["changes"] = json!({ "base": { "ref": { "from": from } } });
    }

    pub fn set_draft(&self, draft: bool) {
        self.change(if draft { "converted_to_draft" } else { "ready_for_review" }, |pull| pull.draft = draft);
    }

    pub fn close(&self) {
        self.change("closed", |pull| pull.open = false);
    }

    pub fn reopen(&self) {
        self.change("reopened", |pull| pull.open = true);
    }

    /// Merges, and returns the base's new tip.
    pub fn merge(&self, by: &str, style: MergeStyle) -> String {
        let (git, base, head) = (&self.repo.git, self.base_tip(), self.head());
        let commits = match style {
            MergeStyle::Commit => vec![git.merge(&base, &head, &[&base, &head])],
            MergeStyle::Squash => vec![git.merge(&base, &head, &[&base])],
            MergeStyle::Rebase => git.replay(&base, &head),
        };
        self.land(by, commits)
    }

    /// Adds the pull request to the merge queue, and returns the group's commit.
    pub fn enqueue(&self, by: &str) -> String {
        let (git, base) = (&self.repo.git, self.base_tip());
        let commit = git.merge(&base, &self.head(), &[&base]);
        let reference = format!("refs/heads/gh-readonly-queue/main/pr-{}-{base}", self.number);
        git.point(&reference, &commit);
        self.with(|pull| pull.queued_by = Some(by.to_owned()));
        let group =
            json!({ "head_sha": commit, "head_ref": reference, "base_sha": base, "base_ref": "refs/heads/main" });
        let payload = json!({ "action": "checks_requested", "merge_group": group });
        emit(&mut self.repo.shared.state(), &self.repo.name, "merge_group", by, payload);
        commit
    }

    /// Moves the base to the last of `commits`, as a merge or the merge queue does.
    pub fn land(&self, by: &str, commits: Vec<String>) -> String {
        let before = self.base_tip();
        let after = commits.last().expect("a commit to land").clone();
        let (branch, was_queued) = self.with(|pull| (pull.base.clone(), pull.queued_by.is_some()));
        self.repo.git.point(&format!("refs/heads/{branch}"), &after);
        self.mark_merged(by, commits);
        let kind = if was_queued { "merge_queue_merge" } else { "pr_merge" };
        self.repo.emit_push(&mut self.repo.shared.state(), &branch, by, kind, &before, &after);
        after
    }

    pub(super) fn mark_merged(&self, by: &str, commits: Vec<String>) {
        let mut state = self.repo.shared.state();
        let serial = state.next_id();
        let pull = state.repo(&self.repo.name).pull(self.number);
        (pull.open, pull.updated_at) = (false, now());
        pull.merge = Some(Merge { by: by.to_owned(), at: now(), commits, serial });
        emit_pull(&mut state, &self.repo.name, self.number, "closed", by);
    }

    pub fn comment(&self, by: &str, body: &str) -> u64 {
        self.repo.comment(self.number, by, body)
    }

    pub fn approve(&self, by: &str) {
        self.review(by, "APPROVED", &self.head());
    }

    /// Submits a review of `commit` with one of GitHub's upper-case states.
    pub fn review(&self, by: &str, verdict: &str, commit: &str) {
        let id = self.repo.shared.state().next_id();
        let review =
            Review { id, author: by.to_owned(), state: verdict.to_owned(), commit: commit.to_owned(), at: now() };
        self.with(|pull| pull.reviews.push(review));
    }

    /// The comments of apps and workflows, oldest first.
    pub fn bot_comments(&self) -> Vec<Comment> {
        let mut comments = self.repo.comments(self.number);
        comments.retain(|comment| comment.author.ends_with("[bot]"));
        comments
    }

    pub fn check(&self, name: &str) -> Option<CheckRun> {
        self.repo.check(&self.head(), name)
    }

    fn author(&self) -> String {
        self.with(|pull| pull.author.clone())
    }

    fn reference(&self) -> String {
        format!("refs/pull/{}/head", self.number)
    }

    fn base_tip(&self) -> String {
        self.repo.tip(&self.with(|pull| pull.base.clone()))
    }

    fn with<T>(&self, act: impl FnOnce(&mut PullState) -> T) -> T {
        act(self.repo.shared.state().repo(&self.repo.name).pull(self.number))
    }

    pub(super) fn change(&self, action: &str, act: impl FnOnce(&mut PullState)) {
        let author = self.with(|pull| {
            act(pull);
            pull.updated_at = now();
            pull.author.clone()
        });
        emit_pull(&mut self.repo.shared.state(), &self.repo.name, self.number, action, &author);
    }
}
