//! `schema` and `sandbox`.

mod sandbox;
mod schema;

use std::path::Path;
use std::process::Command;

use carina_testkit::aws::isolate;

/// Nothing listens there.
const NOWHERE: &str = "http://127.0.0.1:9";

/// The binary, working and caching in `home`. `words` are split at spaces.
fn command(home: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_carina-bot"));
    isolate(&mut command, NOWHERE).args(words.split(' ')).current_dir(home).env("XDG_CACHE_HOME", home);
    command
}

/// Standard output and standard error.
#[track_caller]
fn ends(code: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{stdout}\n{stderr}");
    (stdout, stderr)
}

fn copy_fixture(name: &str, to: &Path) {
    std::fs::create_dir_all(to.parent().unwrap()).unwrap();
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cloud").join(name), to).unwrap();
}
