//! A stack in a temporary folder, on a sandbox of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use carina_sandbox::Conditions;
use carina_testkit::aws::isolate;
use carina_testkit::process::NOWHERE;
use tempfile::TempDir;

use crate::measure::{self, Cost};
use crate::workloads::PROVIDER;

pub struct Stack {
    binary: PathBuf,
    root: TempDir,
}

impl Stack {
    pub fn new(binary: &Path, resources: &str) -> anyhow::Result<Stack> {
        let stack = Stack { binary: binary.to_owned(), root: TempDir::new()? };
        std::fs::create_dir(stack.sandbox())?;
        std::fs::write(stack.path("provider.crn"), PROVIDER)?;
        std::fs::write(stack.path("main.crn"), resources)?;
        Ok(stack)
    }

    pub fn applied(binary: &Path, resources: &str) -> anyhow::Result<Stack> {
        let stack = Stack::new(binary, resources)?;
        stack.apply()?;
        Ok(stack)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn sandbox(&self) -> PathBuf {
        self.path("sandbox")
    }

    pub fn set_conditions(&self, conditions: &Conditions) -> anyhow::Result<()> {
        Ok(std::fs::write(self.sandbox().join("conditions.json"), serde_json::to_vec(conditions)?)?)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.binary);
        isolate(&mut command, NOWHERE).env("CARINA_SANDBOX", self.sandbox()).env("XDG_CACHE_HOME", self.path("cache"));
        command.args(words.split(' ')).current_dir(self.root.path());
        command
    }

    pub fn apply(&self) -> anyhow::Result<Cost> {
        measure::run(&mut self.command("apply --auto-approve"), 0)
    }
}
