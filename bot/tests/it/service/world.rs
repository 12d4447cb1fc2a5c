//! A repository with one stack, and everything around the bot.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use carina_sandbox::{Action, Conditions};
use carina_testkit::aws::{Bucket, Exchange, MINISTACK_ACCOUNT, MiniStack, Proxy, REGION, ServedSandbox};
use carina_testkit::github::{APP_ID, Edits, FakeGitHub, Pull, Repo, WEBHOOK_SECRET, private_key_pem};
use carina_testkit::process::Ran;
use serde_json::Value as Json;
use tempfile::TempDir;

pub const PLAN_CHECK: &str = "carina/plan";
pub const STATE_KEY: &str = "app.json";
pub const LOCK_KEY: &str = "app.json.lock";
pub const LOG_GROUP: &str = "AWS::Logs::LogGroup";

pub struct World {
    pub github: FakeGitHub,
    /// `acme/infra`, with an empty stack in `app`.
    pub repo: Repo,
    pub ministack: MiniStack,
    pub bucket: Bucket,
    /// In front of MiniStack.
    pub proxy: Proxy,
    pub cloud: ServedSandbox,
    dir: TempDir,
}

impl World {
    /// Edits that make `app` call a module of `acme/modules`, which declares the log group `shared`.
    pub fn using_a_module(&self) -> Edits {
        let module = "arguments { name: String }\nlet group = awscc.logs.LogGroup { log_group_name = name }\n";
        let commit = self.github.create_repo("acme/modules", &Edits::new().write("main.crn", module)).tip("main");
        let lock =
            format!("version = 1\nmodule = [{{ repository = 'acme/modules', ref = 'main', commit = '{commit}' }}]");
        let call = "let m = use { source = 'github.com/acme/modules?ref=main' }\nlet it = m { name = 'shared' }\n";
        Edits::new().write("app/main.crn", call).write("carina-modules.lock", &lock)
    }

    pub fn new() -> World {
        let (github, ministack) = (FakeGitHub::start(), MiniStack::from_environment());
        let bucket = ministack.new_bucket();
        let repo = github.create_repo("acme/infra", &stack(Edits::new(), "app", &bucket.name, STATE_KEY));
        let (proxy, dir) = (Proxy::start(ministack.url()), TempDir::new().unwrap());
        std::fs::write(dir.path().join("app.pem"), private_key_pem()).unwrap();
        World { github, repo, ministack, bucket, proxy, cloud: ServedSandbox::start(), dir }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), text).unwrap();
        self.path(relative)
    }

    /// A program with only stand-ins in reach.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path("home"));
        self.cloud.isolate(&mut command, self.proxy.url()).current_dir(self.dir.path()).stdin(Stdio::null());
        command
    }

    pub fn binary(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_carina-bot"));
        command.args(arguments);
        command
    }

    /// `serve` or `doctor`, with the settings that it cannot do without.
    pub fn configured(&self, command: &str) -> Command {
        let mut command = self.binary(&[command, "--listen", "127.0.0.1:0"]);
        command.env("CARINA_GITHUB_APP_ID", APP_ID.to_string()).envs([
            ("CARINA_GITHUB_PRIVATE_KEY_FILE", "app.pem"),
            ("CARINA_WEBHOOK_SECRET", WEBHOOK_SECRET),
            ("CARINA_GITHUB_API_URL", &self.github.api_url()),
            ("CARINA_GITHUB_URL", &self.github.url()),
            ("CARINA_REPOSITORIES", "acme/*"),
            ("CARINA_DATA_DIR", "data"),
            // Ticks fall on the clock's multiples, so any interval might strike during a test.
            ("CARINA_CATCH_UP_INTERVAL", "366d"),
            ("CARINA_DRIFT_INTERVAL", "off"),
        ]);
        command
    }

    /// A pull request that adds one log group to `app`.
    pub fn propose(&self, name: &str) -> Pull {
        self.repo.open("writer", &log_group("app", name))
    }

    /// The names of the log groups that exist, sorted.
    pub fn log_groups(&self) -> Vec<String> {
        let resources = self.cloud.sandbox.resources().unwrap().into_iter().filter(|one| one.type_name == LOG_GROUP);
        let mut names: Vec<_> = resources.map(|one| one.identifier).collect();
        names.sort();
        names
    }

    /// Since the cloud's calls were last taken.
    pub fn creates(&self) -> usize {
        self.cloud.sandbox.take_calls().unwrap().iter().filter(|call| call.action == Action::Create).count()
    }

    pub fn make_operations_take(&self, time: Duration) {
        let (account, operation_ms) = (MINISTACK_ACCOUNT.to_owned(), time.as_millis().try_into().unwrap());
        self.cloud.sandbox.set_conditions(&Conditions { account, operation_ms, ..Conditions::default() }).unwrap();
    }

    /// Stands for the 90 seconds after which a dead process's lock frees itself.
    pub fn let_lock_expire(&self, key: &str) {
        let Some(lock) = self.bucket.get(key) else { return };
        let mut lock: Json = serde_json::from_str(&lock).unwrap();
        lock["expires"] = "2020-01-01T00:00:00Z".into();
        self.bucket.put(key, lock.to_string());
    }

    /// Exactly these exist, in the cloud and in the state; the lock is gone; and the next plan is empty.
    #[track_caller]
    pub fn assert_applied(&self, names: &[&str]) {
        assert_eq!(self.log_groups(), names);
        let state: Json = serde_json::from_str(&self.bucket.get(STATE_KEY).expect("a state")).unwrap();
        assert_eq!(state["resources"].as_array().unwrap().len(), names.len());
        assert_eq!(self.bucket.get(LOCK_KEY), None);
        let checkout = TempDir::new().unwrap();
        self.repo.shallow_checkout(checkout.path());
        let plan = Ran::of(self.binary(&["plan", "--detailed-exitcode", "app"]).current_dir(checkout.path()));
        plan.exits(0).says(&["No changes"]);
    }
}

/// Adds a stack with no resources.
pub fn stack(edits: Edits, dir: &str, bucket: &str, key: &str) -> Edits {
    edits
        .write(&format!("{dir}/provider.crn"), &format!("provider awscc {{ region = '{REGION}' }}\n"))
        .write(&format!("{dir}/backend.crn"), &format!("backend s3 {{\n  bucket = '{bucket}'\n  key = '{key}'\n}}\n"))
}

pub fn log_group(dir: &str, name: &str) -> Edits {
    let text =
        format!("let {name} = awscc.logs.LogGroup {{\n  log_group_name = '{name}'\n  retention_in_days = 7\n}}\n");
    Edits::new().write(&format!("{dir}/{name}.crn"), &text)
}

/// The one plan comment.
#[track_caller]
pub fn plan_comment(pull: &Pull) -> String {
    let mut plans = pull.bot_comments();
    plans.retain(|comment| comment.body.starts_with("<!-- carina-bot:plan -->"));
    assert_eq!(plans.len(), 1, "pull request {} has {plans:#?}", pull.number);
    plans.remove(0).body
}

pub fn plan_conclusion(pull: &Pull) -> Option<String> {
    pull.check(PLAN_CHECK)?.conclusion
}

/// With the process's own credentials, and not those of a role that it assumed.
pub fn is_signed_as_itself(request: &Exchange) -> bool {
    request.headers["authorization"].to_str().unwrap().contains("Credential=test/")
}

/// Sends a request as it is written, and returns the status and the whole response.
pub fn exchange(address: &str, request_line: &str, rest: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{request_line} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{rest}").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response.split(' ').nth(1).unwrap().parse().unwrap(), response)
}

pub fn get(address: &str, path: &str) -> (u16, String) {
    exchange(address, &format!("GET {path}"), "\r\n")
}
