//! A stateful fake GitHub on loopback: the REST API, git over HTTP and signed webhooks.
//!
//! Tests act as people through [`Repo`] and [`Pull`]. Each act queues the events that GitHub would
//! send, and the test decides when, how often and in which order they arrive.

mod api;
mod auth;
mod budget;
mod events;
mod faults;
mod git;
mod installation;
mod issues;
mod json;
mod lag;
mod landing;
mod limits;
mod people;
mod server;
mod state;
mod transcript;
mod users;
mod visibility;
mod writing;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub use auth::{APP_ID, APP_LOGIN, INSTALLATION_ID, TokenKind, WORKFLOW_LOGIN, private_key_pem};
pub use events::{Delivery, WEBHOOK_SECRET};
pub use faults::{Effect, Gate};
pub use git::Edits;
pub use issues::Issue;
pub use lag::Lag;
pub use landing::MERGE_QUEUE_LOGIN;
pub use people::{MergeStyle, Pull, Repo};
pub use state::{CheckRun, Comment, Request};
pub use users::{CLIENT_ID, CLIENT_SECRET};
pub use visibility::Visibility;

use faults::Fault;
use state::State;

/// The server. It stops when dropped.
pub struct FakeGitHub {
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

struct Shared {
    address: SocketAddr,
    root: TempDir,
    state: Mutex<State>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl FakeGitHub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let shared = Arc::new(Shared {
            address: listener.local_addr().expect("a bound address"),
            root: TempDir::new().expect("a temporary folder"),
            state: Mutex::default(),
        });
        let runtime = server::spawn(listener, shared.clone());
        Self { shared, runtime: Some(runtime) }
    }

    /// Where git fetches `OWNER/REPO.git`.
    pub fn url(&self) -> String {
        self.shared.url()
    }

    /// The REST base. It carries a path, as Enterprise Server's does.
    pub fn api_url(&self) -> String {
        format!("{}{}", self.url(), server::API_PATH)
    }

    /// Creates `OWNER/REPO` with one commit on `main`, and no event.
    pub fn create_repo(&self, full_name: &str, files: &Edits) -> Repo {
        Repo::create(self.shared.clone(), full_name, files)
    }

    /// A token such as the runner hands to a workflow.
    pub fn issue_token(&self, kind: TokenKind) -> String {
        auth::issue(&mut self.shared.state(), kind)
    }

    /// Ends the life of every installation token, whatever its stated expiry.
    pub fn expire_tokens(&self) {
        self.shared.state().tokens.retain(|_, kind| *kind != TokenKind::Installation);
    }

    /// The events not yet handed out, oldest first.
    pub fn take_events(&self) -> Vec<Delivery> {
        let events = std::mem::take(&mut self.shared.state().outbox);
        events.iter().for_each(|delivery| transcript::event(&delivery.event, &delivery.payload));
        events
    }

    /// The REST requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.state().requests)
    }

    /// Applies `effect` to the next `times` requests whose `METHOD path` starts with `method` and
    /// holds `path`.
    pub fn inject(&self, method: &str, path: &str, times: usize, effect: Effect) {
        self.shared.state().faults.push(Fault::new(method, path, times, effect));
    }

    /// Holds the next matching request until the gate is dropped.
    pub fn pause(&self, method: &str, path: &str) -> Gate {
        let (gate, effect) = Gate::new();
        self.inject(method, path, 1, effect);
        gate
    }

    /// How often git has begun a fetch, and the bytes that it has been sent.
    pub fn git_traffic(&self) -> (usize, u64) {
        self.shared.state().git_traffic
    }

    /// Makes `login` an active member of `ORG/TEAM`.
    pub fn add_to_team(&self, team: &str, login: &str) {
        self.shared.state().teams.insert((team.to_owned(), login.to_owned()));
    }

    /// Leaves `merge_commit_sha` out of every pull request, as the newest API version does.
    pub fn omit_merge_commits(&self) {
        self.shared.state().omit_merge_commits = true;
    }
}

impl Drop for FakeGitHub {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
