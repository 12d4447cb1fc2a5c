//! What the fake remembers.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::auth::TokenKind;
use super::events::Delivery;
use super::faults::Fault;
use super::git::Bare;
use super::installation::App;
use super::issues::Issue;
use super::lag::Lagging;
use super::users::Users;
use super::visibility::Visibility;

#[derive(Default)]
pub(super) struct State {
    pub app: App,
    pub users: Users,
    pub repos: BTreeMap<String, RepoState>,
    /// The names that renamed repositories had, with their IDs. Each redirects until another repository takes it.
    pub former_names: BTreeMap<String, u64>,
    pub tokens: BTreeMap<String, TokenKind>,
    /// The tokens that may write contents.
    pub writing_tokens: BTreeSet<String>,
    /// Whether a workflow's token may.
    pub workflows_may_write: bool,
    pub teams: BTreeSet<(String, String)>,
    pub outbox: Vec<Delivery>,
    pub requests: Vec<Request>,
    pub git_traffic: (usize, u64),
    pub faults: Vec<Fault>,
    pub omit_merge_commits: bool,
    pub lagging: Lagging,
    /// When each write came, if they are limited.
    pub writes: Option<Vec<std::time::Instant>>,
    pub is_on_personal_account: bool,
    last_id: u64,
}

impl State {
    /// Identifiers start above 32 bits, as GitHub's comments and checks have.
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        (1 << 32) + self.last_id
    }

    pub fn repo(&mut self, full_name: &str) -> &mut RepoState {
        self.repos.get_mut(full_name).expect("a repository that the test created")
    }
}

pub(super) struct RepoState {
    pub id: u64,
    pub full_name: String,
    pub visibility: Visibility,
    pub git: Bare,
    /// How each branch has moved, oldest first.
    pub moves: Vec<Move>,
    /// The commits that a fork has taken from its parent, each with the parent's pull request.
    pub synced: BTreeMap<String, u64>,
    pub roles: BTreeMap<String, String>,
    pub pulls: BTreeMap<u64, PullState>,
    pub issues: Vec<Issue>,
    pub has_issues: bool,
    pub comments: Vec<Comment>,
    pub checks: Vec<CheckRun>,
}

impl RepoState {
    pub fn pull(&mut self, number: u64) -> &mut PullState {
        self.pulls.get_mut(&number).expect("a pull request that the test opened")
    }
}

pub(super) struct PullState {
    pub number: u64,
    pub author: String,
    pub branch: String,
    pub base: String,
    pub base_sha: String,
    /// The branch on which its stack lands, if it is in one.
    pub stack_base: Option<String>,
    /// How many commits it has.
    pub commits: usize,
    /// Who last added it to the merge queue.
    pub queued_by: Option<String>,
    pub head_sha: String,
    pub from_fork: bool,
    pub draft: bool,
    pub open: bool,
    pub merge: Option<Merge>,
    pub reviews: Vec<Review>,
    /// To its branch, oldest first.
    pub pushes: Vec<Push>,
    /// How many more readings of the activity log lack the newest push.
    pub log_lag: Cell<usize>,
    pub updated_at: Timestamp,
}

impl PullState {
    /// It has one commit, on a branch of the repository that is named after its number.
    pub fn new(number: u64, author: &str, base: &str, base_sha: String, head_sha: String) -> Self {
        Self {
            number,
            author: author.to_owned(),
            branch: format!("change-{number}"),
            base: base.to_owned(),
            stack_base: None,
            commits: 1,
            queued_by: None,
            pushes: vec![Push { by: author.to_owned(), before: None, after: head_sha.clone() }],
            log_lag: 0.into(),
            base_sha,
            head_sha,
            from_fork: false,
            draft: false,
            open: true,
            merge: None,
            reviews: Vec::new(),
            updated_at: now(),
        }
    }
}

pub(super) struct Merge {
    pub by: String,
    pub at: Timestamp,
    /// The commits that the merge put on the base's first-parent line, oldest first.
    pub commits: Vec<String>,
    /// When it happened, among all that has an identifier.
    pub serial: u64,
}

pub(super) struct Move {
    pub branch: String,
    /// GitHub's `activity_type`.
    pub kind: &'static str,
    pub push: Push,
    pub at: Timestamp,
    pub serial: u64,
}

pub(super) struct Push {
    pub by: String,
    /// `None` if it created the branch.
    pub before: Option<String>,
    pub after: String,
}

pub(super) struct Review {
    pub id: u64,
    pub author: String,
    pub state: String,
    pub commit: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: u64,
    pub issue: u64,
    pub author: String,
    pub body: String,
    /// Earlier bodies, oldest first.
    pub history: Vec<String>,
    pub reactions: BTreeSet<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Comment {
    pub(super) fn new(id: u64, issue: u64, author: &str, body: &str) -> Self {
        Self {
            id,
            issue,
            author: author.to_owned(),
            body: body.to_owned(),
            history: Vec::new(),
            reactions: BTreeSet::new(),
            created_at: now(),
            updated_at: now(),
        }
    }

    pub(super) fn edit(&mut self, body: &str) {
        self.history.push(std::mem::replace(&mut self.body, body.to_owned()));
        self.updated_at = now();
    }
}

#[derive(Clone, Debug, Default)]
pub struct CheckRun {
    pub id: u64,
    pub name: String,
    pub head_sha: String,
    pub external_id: String,
    /// `None` until the run completes.
    pub conclusion: Option<String>,
    pub title: String,
    pub summary: String,
    pub text: String,
    pub annotations: Vec<Value>,
    pub actions: Vec<Value>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Without the API's base path and the query.
    pub path: String,
    pub status: u16,
}

/// GitHub's clock shows whole seconds.
pub(super) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).expect("the present is a valid time")
}
