//! `schema` and `sandbox`.

mod sandbox;
mod schema;

use std::path::Path;
use std::process::Command;

use carina_testkit::aws::isolate;
use carina_testkit::process::{NOWHERE, Ran};

/// The binary, working and caching in `home`. `words` are split at spaces.
fn command(home: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_carina-bot"));
    isolate(&mut command, NOWHERE).args(words.split(' ')).current_dir(home).env("XDG_CACHE_HOME", home);
    command
}

/// Standard output and standard error.
#[track_caller]
fn ends(code: i32, command: &mut Command) -> (String, String) {
    let Ran { stdout, stderr, .. } = Ran::of(command).exits(code);
    (stdout, stderr)
}

fn copy_fixture(name: &str, to: &Path) {
    std::fs::create_dir_all(to.parent().unwrap()).unwrap();
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cloud").join(name), to).unwrap();
}
