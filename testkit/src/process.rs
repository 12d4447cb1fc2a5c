//! Running programs, and waiting for what they do.

use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

use crate::text::assert_says;

/// Nothing listens there, so a call that escapes the stand-ins fails.
pub const NOWHERE: &str = "http://127.0.0.1:9";

/// How a command ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        command.output().expect("a program that starts").into()
    }

    /// Standard output, and then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Each of `phrases` must be on one stream or the other.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Ran {
        assert_says(&self.text(), phrases);
        self
    }

    /// Each of `saying` must be on standard error.
    #[track_caller]
    pub fn ends(self, code: i32, saying: &[&str]) -> Ran {
        let ran = self.exits(code);
        assert_says(&ran.stderr, saying);
        ran
    }

    #[track_caller]
    pub fn fails(self, saying: &[&str]) -> Ran {
        self.ends(1, saying)
    }

    /// Gives standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.exits(0).stdout
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes| String::from_utf8(bytes).expect("output in UTF-8");
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl From<Child> for Ran {
    fn from(child: Child) -> Ran {
        child.wait_with_output().expect("a child to wait for").into()
    }
}

#[track_caller]
pub fn wait_until(condition: impl FnMut() -> bool) {
    assert!(happens_within(Duration::from_mins(2), Duration::from_millis(20), condition), "it never happened");
}

/// Asks `condition` again after each `pause`.
#[must_use]
pub fn happens_within(limit: Duration, pause: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > limit {
            return false;
        }
        std::thread::sleep(pause);
    }
    true
}

/// `name` is such as `TERM`.
pub fn signal(process: u32, name: &str) {
    Ran::of(Command::new("sh").args(["-c", &format!("kill -{name} {process}")])).exits(0);
}
