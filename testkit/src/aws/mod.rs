//! Stand-ins for AWS, all on loopback: MiniStack for S3, STS, KMS and IAM, and the sandbox for Cloud Control.
//!
//! Everything here blocks, and runs on threads of its own, so it serves both plain and async tests.

mod ministack;
mod proxy;
mod server;

use std::process::Command;
use std::sync::Arc;

use carina_sandbox::{Conditions, Sandbox};
use carina_schema::Catalog;
pub use ministack::{Bucket, MINISTACK_ACCOUNT, MiniStack, unique_name};
pub use proxy::{EncryptionPolicy, Exchange, Proxy, Rule, Trouble};
pub use server::{Request, Response, Server, fetch, respond};
use tempfile::TempDir;

pub const REGION: &str = "us-east-1";

/// Points `command` at `endpoint` for every service, with dummy credentials and none of the caller's AWS settings.
pub fn isolate<'a>(command: &'a mut Command, endpoint: &str) -> &'a mut Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
        command.env_remove(name);
    }
    command.env_remove("CARINA_SANDBOX").envs([
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_REGION", REGION),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ])
}

/// An empty sandbox on a port, in MiniStack's account.
pub struct ServedSandbox {
    pub sandbox: Sandbox,
    server: Server,
    _folder: TempDir,
}

impl ServedSandbox {
    pub fn start() -> ServedSandbox {
        let folder = TempDir::new().expect("a temporary folder");
        let sandbox = Sandbox::open(folder.path(), Arc::new(Catalog::bundled())).expect("a new sandbox");
        let conditions = Conditions { account: MINISTACK_ACCOUNT.to_owned(), ..Conditions::default() };
        sandbox.set_conditions(&conditions).expect("a writable sandbox");
        let answering = sandbox.clone();
        let server = Server::start(move |request| {
            let sandbox = answering.clone();
            async move { sandbox.call(request).await }
        });
        ServedSandbox { sandbox, server, _folder: folder }
    }

    pub fn url(&self) -> &str {
        self.server.url()
    }

    /// Like [`isolate`], with Cloud Control here and the other services at `endpoint`.
    pub fn isolate<'a>(&self, command: &'a mut Command, endpoint: &str) -> &'a mut Command {
        isolate(command, endpoint).env("AWS_ENDPOINT_URL_CLOUDCONTROL", self.url())
    }
}
