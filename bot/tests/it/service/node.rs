//! A running `serve`.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command};

use carina_testkit::process::{signal, wait_until};
use serde_json::Value as Json;
use tempfile::NamedTempFile;

use super::world::{World, get};

/// It is killed when dropped.
pub struct Node {
    pub address: String,
    process: Child,
    log: NamedTempFile,
    queue_file: PathBuf,
}

impl World {
    /// A single node that has caught up.
    pub fn serve(&self) -> Node {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, variables: &[(&str, &str)]) -> Node {
        let node = Node::start(self, self.configured("serve").envs(variables.iter().copied()));
        if !variables.contains(&("CARINA_CATCH_UP_INTERVAL", "off")) {
            wait_until(|| node.finished("catch-up") > 0);
        }
        node.wait_until_idle();
        node
    }
}

impl Node {
    /// Returns once it listens.
    pub fn start(world: &World, command: &mut Command) -> Node {
        let log = NamedTempFile::new().unwrap();
        let process = command.stderr(File::create(log.path()).unwrap()).spawn().unwrap();
        let mut node = Node { address: String::new(), process, log, queue_file: world.path("data/queue.sqlite") };
        wait_until(|| {
            assert_eq!(node.process.try_wait().unwrap(), None, "the service has ended");
            let listening = |entry: &Json| Some(entry["message"].as_str()?.strip_prefix("listening on ")?.to_owned());
            node.entries().iter().find_map(listening).map(|address| node.address = address).is_some()
        });
        node
    }

    /// Sends every event that GitHub has ready.
    pub fn send(&self, world: &World) {
        for delivery in world.github.take_events() {
            let status = delivery.send(&self.address);
            assert!(matches!(status, 200 | 202), "{status} for {delivery:?}");
        }
    }

    /// Sends them, and waits until all that follows from them is done.
    pub fn deliver(&self, world: &World) {
        self.send(world);
        self.wait_until_idle();
    }

    pub fn wait_until_idle(&self) {
        wait_until(|| self.count("jobs") == 0);
    }

    /// The rows of a table in the single node's queue.
    pub fn count(&self, table: &str) -> u32 {
        let queue = rusqlite::Connection::open(&self.queue_file).unwrap();
        queue.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn entries(&self) -> Vec<Json> {
        let log = self.log();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
    }

    /// How many jobs of a kind this node has done.
    pub fn finished(&self, task: &str) -> usize {
        self.entries().iter().filter(|entry| entry["message"] == "done" && entry["span"]["task"] == task).count()
    }

    pub fn metrics(&self) -> String {
        get(&self.address, "/metrics").1
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn terminate(&self) {
        signal(self.id(), "TERM");
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until(|| self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().code()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("The service's log ends:\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(6000))..]);
        }
    }
}
