//! The bare repositories behind the fake, and git's smart HTTP protocol.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Body;
use axum::response::Response;

use super::server::Incoming;

/// The content of one commit, relative to its parent.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// Commands for `git fast-import`.
    script: String,
}

impl Edits {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn write(self, path: &str, content: &str) -> Self {
        self.blob("100644", path, content)
    }

    pub fn executable(self, path: &str, content: &str) -> Self {
        self.blob("100755", path, content)
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.blob("120000", path, target)
    }

    pub fn submodule(mut self, path: &str, commit: &str) -> Self {
        let _ = writeln!(self.script, "M 160000 {commit} {}", quoted(path));
        self
    }

    /// Removes a file or a whole directory.
    pub fn remove(mut self, path: &str) -> Self {
        let _ = writeln!(self.script, "D {}", quoted(path));
        self
    }

    pub fn rename(mut self, from: &str, to: &str) -> Self {
        let _ = writeln!(self.script, "R {} {}", quoted(from), quoted(to));
        self
    }

    fn blob(mut self, mode: &str, path: &str, content: &str) -> Self {
        let _ = writeln!(self.script, "M {mode} inline {}\ndata {}\n{content}", quoted(path), content.len());
        self
    }
}

fn quoted(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[derive(Clone)]
pub(super) struct Bare {
    pub dir: PathBuf,
}

impl Bare {
    pub fn create(dir: PathBuf) -> Self {
        std::fs::create_dir_all(&dir).expect("a folder for the repository");
        let bare = Self { dir };
        bare.run(&["init", "--quiet", "--bare", "--template=", "--initial-branch=main"]);
        bare.run(&["config", "uploadpack.allowAnySHA1InWant", "true"]);
        bare.run(&["config", "uploadpack.allowFilter", "true"]);
        // GitHub serves only `blob:none`, `blob:limit` and `tree:0`.
        bare.run(&["config", "uploadpackfilter.tree.maxDepth", "0"]);
        bare
    }

    /// Has git answer for `OWNER/REPO` from here, whichever repository had that name before.
    pub fn serve_as(&self, root: &Path, name: &str) {
        let link = root.join(format!("{name}.git"));
        std::fs::create_dir_all(link.parent().expect("an owner")).expect("a folder for the owner");
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(&self.dir, link).expect("a link to the repository");
    }

    /// Puts that many empty commits on top of `parent`.
    pub fn commit_many(&self, reference: &str, parent: &str, count: usize) {
        let mut script = format!("reset {reference}\nfrom {parent}\n");
        for _ in 0..count {
            let (message, time) = unique_message_and_time();
            let committer = format!("committer writer <writer@example.test> {time} +0000");
            let _ = writeln!(script, "commit {reference}\n{committer}\ndata {}\n{message}", message.len());
        }
        stdout(feed(self.git().args(["fast-import", "--quiet", "--force"]), script.as_bytes()));
    }

    /// Commits `edits` on top of `parent`, points `reference` at the commit and returns it.
    pub fn commit(&self, reference: &str, parent: Option<&str>, edits: &Edits) -> String {
        let (message, time) = unique_message_and_time();
        let from = parent.map(|parent| format!("from {parent}\n")).unwrap_or_default();
        let script = format!(
            "commit {reference}\nmark :1\ncommitter writer <writer@example.test> {time} +0000\n\
             data {}\n{message}\n{from}{}\nget-mark :1\n",
            message.len(),
            edits.script,
        );
        stdout(feed(self.git().args(["fast-import", "--quiet", "--force"]), script.as_bytes()))
    }

    /// A commit with the given parents whose tree is `head` merged into `base`.
    pub fn merge(&self, base: &str, head: &str, parents: &[&str]) -> String {
        let tree = self.run(&["merge-tree", "--write-tree", base, head]);
        self.commit_tree(&tree, &unique_message_and_time().0, parents)
    }

    /// Puts the commits that `head` has and `base` lacks on top of `base`, and returns the copies.
    pub fn replay(&self, base: &str, head: &str) -> Vec<String> {
        let mut copies: Vec<String> = Vec::new();
        for commit in self.run(&["rev-list", "--reverse", head, "--not", base]).lines() {
            let parent = copies.last().map_or(base, String::as_str);
            copies.push(self.merge(base, commit, &[parent]));
        }
        copies
    }

    pub fn tip(&self, branch: &str) -> String {
        self.run(&["rev-parse", "--verify", &format!("refs/heads/{branch}")])
    }

    pub fn point(&self, reference: &str, commit: &str) {
        self.run(&["update-ref", reference, commit]);
    }

    pub fn find_branch(&self, branch: &str) -> Option<String> {
        Some(self.run(&["for-each-ref", "--format=%(objectname)", &format!("refs/heads/{branch}")]))
            .filter(|tip| !tip.is_empty())
    }

    /// The tree of `base`, or an empty one, with these files in it. Each has a mode, a path and a content.
    pub fn write_tree(&self, base: Option<&str>, files: &[[&str; 3]]) -> String {
        let parent = base.map(|tree| self.run(&["commit-tree", tree, "-m", "base"]));
        let edits = files.iter().fold(Edits::new(), |edits, [mode, path, text]| edits.blob(mode, path, text));
        self.run(&["update-ref", "-d", "refs/scratch"]);
        self.run(&["rev-parse", &format!("{}^{{tree}}", self.commit("refs/scratch", parent.as_deref(), &edits))])
    }

    pub fn commit_tree(&self, tree: &str, message: &str, parents: &[&str]) -> String {
        let mut command = self.git();
        command.args(["commit-tree", tree, "-m", message]).args(parents.iter().flat_map(|parent| ["-p", parent]));
        stdout(feed(command.env("GIT_COMMITTER_DATE", format!("{} +0000", unique_message_and_time().1)), b""))
    }

    pub fn has_commit(&self, sha: &str) -> bool {
        feed(self.git().args(["cat-file", "-e", &format!("{sha}^{{commit}}")]), b"").status.success()
    }

    pub fn run(&self, args: &[&str]) -> String {
        run_in(&self.dir, args)
    }

    fn git(&self) -> Command {
        git_in(&self.dir)
    }
}

/// Two commits with the same content must still differ, and git's walks rely on rising dates.
fn unique_message_and_time() -> (String, u64) {
    static COMMITS: AtomicU64 = AtomicU64::new(0);
    let count = COMMITS.fetch_add(1, Ordering::Relaxed);
    (format!("Change {count}"), 1_700_000_000 + count)
}

pub(super) fn run_in(dir: &Path, args: &[&str]) -> String {
    stdout(feed(git_in(dir).args(args), b""))
}

fn git_in(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "writer").env(format!("GIT_{role}_EMAIL"), "writer@example.test");
    }
    command
}

fn feed(command: &mut Command, input: &[u8]) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("git to be installed");
    let mut stdin = child.stdin.take().expect("a pipe");
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().expect("git to finish")
    })
}

fn stdout(output: Output) -> String {
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "git failed: {text}{}", String::from_utf8_lossy(&output.stderr));
    text.trim().to_owned()
}

/// Answers a fetch through git's own CGI program.
pub(super) fn serve(root: &Path, request: &Incoming) -> Response {
    let mut command = git_in(root);
    command.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", request.header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ("GIT_PROTOCOL", request.header("git-protocol")),
    ]);
    let output = feed(&mut command, &request.body).stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").expect("CGI headers");
    let mut response = Response::builder();
    for (name, value) in String::from_utf8_lossy(&output[..end]).lines().filter_map(|l| l.split_once(": ")) {
        response = match name {
            "Status" => response.status(&value[..3]),
            _ => response.header(name, value),
        };
    }
    response.body(Body::from(output[end + 4..].to_vec())).expect("valid CGI headers")
}
