//! A stack's directory, a cloud of its own, and the binary run against them.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use carina_sandbox::{Call, Conditions, Sandbox};
use carina_schema::Catalog;
use carina_testkit::aws::{Bucket, MINISTACK_ACCOUNT, MiniStack, Proxy, REGION, ServedSandbox, isolate};
use carina_testkit::process::NOWHERE;
pub use carina_testkit::process::{Ran, wait_until};
use serde_json::Value as Json;
use tempfile::TempDir;

pub const STATE_KEY: &str = "app.json";
pub const LOCK_KEY: &str = "app.json.lock";

pub struct Project {
    root: TempDir,
    pub cloud: Sandbox,
    remote: Option<Remote>,
}

/// Cloud Control on a port, and MiniStack's S3 behind a proxy.
pub struct Remote {
    pub bucket: Bucket,
    pub proxy: Proxy,
    served: ServedSandbox,
}

impl Project {
    /// Under `--sandbox`.
    pub fn new() -> Project {
        let root = TempDir::new().unwrap();
        let cloud = Sandbox::open(&root.path().join("sandbox"), Arc::new(Catalog::bundled())).unwrap();
        Project { root, cloud, remote: None }
    }

    /// A copy of a folder that has `app` and `sandbox`.
    pub fn copy_of(folder: &str) -> Project {
        let root = TempDir::new().unwrap();
        assert!(Command::new("cp").args(["-R", &format!("{folder}/.")]).arg(root.path()).status().unwrap().success());
        let cloud = Sandbox::open(&root.path().join("sandbox"), Arc::new(Catalog::bundled())).unwrap();
        Project { root, cloud, remote: None }
    }

    /// With `resources` written and applied.
    pub fn with(resources: &str) -> Project {
        let project = Project::new();
        project.write(resources).apply();
        project
    }

    pub fn over_http(bucket: fn(&MiniStack) -> Bucket) -> Project {
        let (ministack, served) = (MiniStack::from_environment(), ServedSandbox::start());
        let cloud = served.sandbox.clone();
        let remote = Remote { bucket: bucket(&ministack), proxy: Proxy::start(ministack.url()), served };
        Project { root: TempDir::new().unwrap(), cloud, remote: Some(remote) }
    }

    pub fn remote(&self) -> &Remote {
        self.remote.as_ref().expect("a project over HTTP")
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn write(&self, resources: &str) -> &Project {
        let bucket = self.remote.as_ref().map_or("states", |remote| &remote.bucket.name);
        self.write_file(
            "app/provider.crn",
            &format!("provider awscc {{ region = aws.Region.{} }}\n", REGION.replace('-', "_")),
        )
        .write_file("app/backend.crn", &format!("backend s3 {{ bucket = '{bucket}'  key = '{STATE_KEY}' }}\n"))
        .write_file("app/main.crn", resources)
    }

    pub fn write_file(&self, relative: &str, text: &str) -> &Project {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    /// Replaces text that must be in `main.crn`.
    pub fn edit(&self, old: &str, new: &str) -> &Project {
        let text = std::fs::read_to_string(self.path("app/main.crn")).unwrap();
        assert!(text.contains(old), "{old:?} is not in {text}");
        self.write_file("app/main.crn", &text.replace(old, new))
    }

    pub fn set_conditions(&self, conditions: Conditions) {
        let account = if self.remote.is_some() { MINISTACK_ACCOUNT.to_owned() } else { conditions.account };
        self.cloud.set_conditions(&Conditions { account, ..conditions }).unwrap();
    }

    /// `words` are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_carina-bot"));
        match &self.remote {
            Some(remote) => remote.served.isolate(&mut command, remote.proxy.url()),
            None => isolate(&mut command, NOWHERE).env("CARINA_SANDBOX", self.path("sandbox")),
        };
        command.args(words.split(' ')).current_dir(self.path("app")).env("XDG_CACHE_HOME", self.path("cache"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, words: &str) -> Ran {
        Ran::from(self.command(words).spawn().unwrap())
    }

    #[track_caller]
    pub fn plan(&self) -> Json {
        serde_json::from_str(&self.run("plan --format json").succeeds()).unwrap()
    }

    /// Each change as its action and name.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        let text =
            |change: &Json| format!("{} {}", change["action"].as_str().unwrap(), change["name"].as_str().unwrap());
        self.plan()["changes"].as_array().unwrap().iter().map(text).collect()
    }

    /// Applies, checks that nothing is left to do, and gives the writes that the cloud took.
    #[track_caller]
    pub fn apply(&self) -> Vec<Call> {
        self.writes();
        self.run("apply --auto-approve").succeeds();
        let writes = self.writes();
        assert_eq!(self.run("plan").succeeds(), "No changes. Infrastructure is up-to-date.\n");
        writes
    }

    /// Since this was last asked.
    pub fn writes(&self) -> Vec<Call> {
        self.cloud.take_calls().unwrap().into_iter().filter(|call| call.is_write() && call.refusal.is_none()).collect()
    }

    /// The properties of every resource of a type, oldest first.
    pub fn existing(&self, type_name: &str) -> Vec<Json> {
        let resources = self.cloud.resources().unwrap().into_iter();
        resources.filter(|resource| resource.type_name == type_name).map(|resource| resource.properties).collect()
    }

    pub fn state_file(&self) -> PathBuf {
        self.path("sandbox/s3/states").join(STATE_KEY)
    }

    pub fn state(&self) -> Json {
        let text = match &self.remote {
            Some(remote) => remote.bucket.get(STATE_KEY).unwrap(),
            None => std::fs::read_to_string(self.state_file()).unwrap(),
        };
        serde_json::from_str(&text).unwrap()
    }

    pub fn set_state(&self, text: &str) -> &Project {
        self.write_file(&format!("sandbox/s3/states/{STATE_KEY}"), text)
    }
}

/// Each call as its action and the last part of its type: `Create VPC`.
pub fn steps(calls: &[Call]) -> Vec<String> {
    calls.iter().map(|call| format!("{:?} {}", call.action, call.type_name.rsplit("::").next().unwrap())).collect()
}

pub fn log_group(name: &str) -> String {
    format!("let {name} = awscc.logs.LogGroup {{ log_group_name = '{name}' }}\n")
}

pub const LOG_GROUP: &str = "AWS::Logs::LogGroup";

pub const NETWORK: &str = "
let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
let subnet = awscc.ec2.Subnet { vpc_id = vpc.vpc_id  cidr_block = '10.0.1.0/24' }
";
