//! Reads objects through one long-lived `git cat-file --batch-command`.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use parking_lot::Mutex;

use super::ObjectId;
use super::command::git;
use super::partial::Source;

pub(super) struct Blobs {
    pub git_dir: PathBuf,
    /// Where to get what is not here, if only commits have been fetched.
    pub source: Option<Source>,
    batch: Mutex<Option<Batch>>,
    /// Those that could not be read, and have not been fetched again since.
    damaged: Mutex<BTreeSet<ObjectId>>,
}

pub(super) struct Object {
    pub is_commit: bool,
    pub content: Vec<u8>,
}

struct Batch {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

#[derive(Clone, Copy, PartialEq)]
struct Header {
    is_commit: bool,
    size: usize,
}

impl Blobs {
    pub fn new(git_dir: PathBuf, source: Option<Source>) -> Self {
        Self { git_dir, source, batch: Mutex::default(), damaged: Mutex::default() }
    }

    /// For an object that must be here.
    pub fn read(&self, id: &ObjectId, limit: usize) -> io::Result<Vec<u8>> {
        Ok(self.find(id, limit)?.ok_or_else(|| self.note_damaged(id))?.content)
    }

    /// `None` if git says that it has no such object.
    pub fn find(&self, id: &ObjectId, limit: usize) -> io::Result<Option<Object>> {
        let mut slot = self.batch.lock();
        // A process that has failed or stopped in mid-answer is not put back.
        let running = slot.take().and_then(|mut batch| matches!(batch.child.try_wait(), Ok(None)).then_some(batch));
        let mut batch = running.map_or_else(|| self.spawn(), Ok)?;
        let found = batch.read(id, limit);
        if found.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::FileTooLarge) {
            return Err(self.note_damaged(id));
        }
        *slot = Some(batch);
        found
    }

    pub fn note_damaged(&self, id: &ObjectId) -> io::Error {
        self.damaged.lock().insert(id.clone());
        io::Error::other(format!("its git object {id} is damaged or missing; fetch the repository afresh"))
    }

    pub fn damaged(&self) -> BTreeSet<ObjectId> {
        self.damaged.lock().clone()
    }

    /// The running process has not seen the new copies, so the next read starts another.
    pub fn note_repaired(&self, repaired: &BTreeSet<ObjectId>) {
        self.batch.lock().take();
        self.damaged.lock().retain(|id| !repaired.contains(id));
    }

    fn spawn(&self) -> io::Result<Batch> {
        let mut command = git(&self.git_dir);
        command
            .args(["cat-file", "--batch-command"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn()?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Batch { child, requests, answers: BufReader::new(answers) })
    }
}

impl Batch {
    /// The size is asked first, since only a new process would get past an object that is too large to read.
    fn read(&mut self, id: &ObjectId, limit: usize) -> io::Result<Option<Object>> {
        let Some(header) = self.ask("info", id)? else { return Ok(None) };
        if header.size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if self.ask("contents", id)? != Some(header) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut content = vec![0; header.size + 1];
        self.answers.read_exact(&mut content)?;
        content.pop();
        Ok(Some(Object { is_commit: header.is_commit, content }))
    }

    fn ask(&mut self, command: &str, id: &ObjectId) -> io::Result<Option<Header>> {
        self.requests.write_all(format!("{command} {id}\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "missing"] => Ok(None),
            [_, kind, size] => {
                Ok(Some(Header { is_commit: kind == "commit", size: size.parse().map_err(io::Error::other)? }))
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_too_large_costs_no_new_process() {
        let dir = tempfile::tempdir().unwrap();
        let (git_dir, file) = (dir.path().join("git"), dir.path().join("file"));
        std::fs::write(&file, "0123456789").unwrap();
        assert!(git(&git_dir).args(["init", "--bare", "--quiet"]).status().unwrap().success());
        let written = git(&git_dir).args(["hash-object", "-w"]).arg(file).output().unwrap().stdout;
        let id = ObjectId::try_from(String::from_utf8(written).unwrap().trim().to_owned()).unwrap();
        let blobs = Blobs::new(git_dir, None);
        let process = || blobs.batch.lock().as_ref().unwrap().child.id();
        assert_eq!(blobs.read(&id, 9).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        let first = process();
        assert_eq!(blobs.read(&id, 10).unwrap(), b"0123456789");
        assert_eq!(process(), first);
    }
}
