//! One job: a shallow checkout, the event's file, and the files that a step writes to.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};

use carina_testkit::github::{Delivery, TokenKind};
use carina_testkit::process::Ran;
use serde_json::json;
use tempfile::TempDir;

use crate::service::world::World;

pub struct Job {
    pub command: Command,
    dir: TempDir,
}

pub struct Step {
    pub ran: Ran,
    pub summary: String,
    pub outputs: BTreeMap<String, String>,
    /// The plan's file is in it.
    _dir: TempDir,
}

impl World {
    /// The job for the newest event of that name. The other events start none.
    pub fn job(&self, name: &str) -> Job {
        self.job_with(name, TokenKind::Workflow)
    }

    pub fn job_with(&self, name: &str, token: TokenKind) -> Job {
        let mut payload = match self.github.take_events().into_iter().rfind(|delivery| delivery.event == name) {
            Some(Delivery { payload, .. }) => payload,
            None if name == "schedule" => json!({ "schedule": "0 6 * * *" }),
            None => panic!("there is no {name} event"),
        };
        payload.as_object_mut().unwrap().remove("installation");
        let dir = TempDir::new().unwrap();
        let path = |name| dir.path().join(name);
        std::fs::write(path("event.json"), payload.to_string()).unwrap();
        std::fs::create_dir(path("checkout")).unwrap();
        self.repo.shallow_checkout(&path("checkout"));
        let mut command = self.binary(&["action"]);
        command.current_dir(path("checkout")).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.envs([
            ("GITHUB_EVENT_NAME", name),
            ("GITHUB_REPOSITORY", self.repo.name()),
            ("GITHUB_SHA", &self.repo.tip("main")),
            ("GITHUB_SERVER_URL", &self.github.url()),
            ("GITHUB_API_URL", &self.github.api_url()),
            ("GITHUB_TOKEN", &self.github.issue_token(token)),
        ]);
        command.envs([
            ("GITHUB_WORKSPACE", path("checkout")),
            ("GITHUB_EVENT_PATH", path("event.json")),
            ("GITHUB_OUTPUT", path("output")),
            ("GITHUB_STEP_SUMMARY", path("summary")),
            ("RUNNER_TEMP", path("")),
        ]);
        Job { command, dir }
    }
}

impl Job {
    pub fn with(mut self, name: &str, value: &str) -> Job {
        self.command.env(name, value);
        self
    }

    pub fn without_credentials(mut self) -> Job {
        self.command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        self.with("AWS_EC2_METADATA_DISABLED", "true")
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Step {
        let process = self.command.spawn().unwrap();
        self.finish(process, code)
    }

    #[track_caller]
    pub fn finish(self, process: Child, code: i32) -> Step {
        let ran = Ran::from(process).exits(code);
        let read = |name| std::fs::read_to_string(self.dir.path().join(name)).unwrap();
        let pair = |line: &str| line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).unwrap();
        Step { ran, summary: read("summary"), outputs: read("output").lines().map(pair).collect(), _dir: self.dir }
    }
}

impl Step {
    pub fn output<const N: usize>(&self, names: [&str; N]) -> [&str; N] {
        names.map(|name| self.outputs[name].as_str())
    }
}
