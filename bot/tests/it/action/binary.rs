//! How `action.yml` comes by its binary.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use carina_testkit::aws::{Server, respond};
use carina_testkit::process::Ran;
use carina_testkit::text::assert_says;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/action-binary");
const RELEASED: &str = "#!/bin/sh\necho the released binary\n";
const RELEASED_COMMIT: &str = "70c44e88d5f30ccb28edfdb297075891dddb7beb";
const TAG_OBJECT: &str = "50378c32250daed5961c65f62ce791fe22ab1a26";

struct Runner {
    temp: TempDir,
    releases: Server,
}

impl Runner {
    /// The release of our version lists the checksum of [`RELEASED`], and serves `asset`. With none there is no release.
    fn new(asset: Option<&'static str>) -> Runner {
        let platform = Ran::of(Command::new("uname").arg("-sm")).text().trim().replace(' ', "-");
        let releases = Server::start(move |request| {
            let release = concat!("/acme/carina-bot/releases/download/v", env!("CARGO_PKG_VERSION"), "/");
            let sums = format!("{}  carina-bot-{platform}\n", hex::encode(Sha256::digest(RELEASED)));
            std::future::ready(Ok(match (request.uri().path().strip_prefix(release), asset) {
                (Some("SHA256SUMS"), Some(_)) => respond(200, sums),
                (Some(name), Some(asset)) if name == format!("carina-bot-{platform}") => respond(200, asset),
                _ if request.uri().path() == "/acme/carina-bot.git/info/refs" => {
                    let tag = concat!("refs/tags/v", env!("CARGO_PKG_VERSION"));
                    respond(200, format!("{TAG_OBJECT}\t{tag}\n{RELEASED_COMMIT}\t{tag}^{{}}\n"))
                }
                _ => respond(404, ""),
            }))
        });
        Runner { temp: TempDir::new().unwrap(), releases }
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(SCRIPT);
        let path = format!("{}:{}", self.temp.path().display(), std::env::var("PATH").unwrap());
        command.arg(verb).env_clear().env("PATH", path).current_dir(self.temp.path());
        command.env("RUNNER_TEMP", self.temp.path()).env("GITHUB_OUTPUT", self.temp.path().join("output"));
        command.env("GITHUB_SERVER_URL", self.releases.url()).env("ACTION_REPOSITORY", "acme/carina-bot");
        command.env("ACTION_REF", concat!("v", env!("CARGO_PKG_VERSION")));
        command
    }

    fn output(&self, name: &str) -> Option<String> {
        let outputs = std::fs::read_to_string(self.temp.path().join("output")).ok()?;
        outputs.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    fn add_program(&self, name: &str, text: &str) {
        let path = self.temp.path().join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
}

#[test]
fn the_release_is_used_if_its_checksum_matches() {
    let runner = Runner::new(Some(RELEASED));
    Ran::of(&mut runner.script("find")).exits(0);
    assert_eq!(std::fs::read_to_string(runner.output("path").unwrap()).unwrap(), RELEASED);
    assert_eq!(runner.output("build-key"), None);
}

#[test]
fn whoever_pins_the_releases_commit_gets_it_too_and_no_nested_action_is_unpinned() {
    let runner = Runner::new(Some(RELEASED));
    Ran::of(runner.script("find").env("ACTION_REF", RELEASED_COMMIT)).exits(0).says(&["the released binary"]);
    assert_eq!(runner.output("build-key"), None);
    for line in include_str!("../../../../action.yml").lines().filter(|line| line.contains("uses:")) {
        let pin = line.split(['@', ' ']).find(|word| word.len() == 40 && hex::decode(word).is_ok());
        assert!(pin.is_some(), "{line}");
    }
}

#[test]
fn enterprise_server_takes_the_release_from_where_it_is_told() {
    let (runner, enterprise) = (Runner::new(Some(RELEASED)), Runner::new(None));
    let find = |from: &str| {
        Ran::of(runner.script("find").env("GITHUB_SERVER_URL", enterprise.releases.url()).env("RELEASES_FROM", from))
    };
    find(&format!("{}/acme/carina-bot/", runner.releases.url())).exits(0).says(&["the released binary"]);
    find("").exits(0).says(&["built from source", "the input 'releases-from'"]);
    find("acme/carina-bot\n::error::").exits(1).says(&["is not a repository's URL"]);
}

#[test]
fn any_other_ref_is_built() {
    for reference in ["main", "3efe73ad6205082102e46ca6a693df06ed32f6b3", "v0", ""] {
        let runner = Runner::new(Some(RELEASED));
        Ran::of(runner.script("find").env("ACTION_REF", reference)).exits(0).says(&["built from source"]);
        assert!(runner.output("build-key").is_some());
    }
}

#[test]
fn an_altered_release_is_never_run() {
    let runner = Runner::new(Some("#!/bin/sh\necho the altered binary\n"));
    let ran = Ran::of(&mut runner.script("find")).exits(1).says(&["does not match its checksum"]);
    assert!(!ran.text().contains("altered binary"));
}

#[test]
fn with_no_release_it_is_built_without_the_jobs_credentials() {
    let runner = Runner::new(None);
    Ran::of(&mut runner.script("find")).exits(0).says(&["built from source"]);
    assert!(runner.output("build-key").is_some());
    let toolchain = "#!/bin/sh\nfor target; do :; done\nmkdir -p \"$target/release\"\n\
                     echo \"$* with [$AWS_SECRET_ACCESS_KEY]\" >\"$target/release/carina-bot\"\n";
    runner.add_program("rustup", toolchain);
    runner.add_program("cargo", "#!/bin/sh\nexit 1\n");
    Ran::of(runner.script("build").env("AWS_SECRET_ACCESS_KEY", "secret")).exits(0);
    let built = std::fs::read_to_string(runner.output("path").unwrap()).unwrap();
    assert_says(&built, &[env!("CARGO_PKG_RUST_VERSION"), "cargo build --release --locked", "with []"]);
}

#[test]
fn a_given_binary_is_only_ever_a_path() {
    let runner = Runner::new(None);
    Ran::of(runner.script("find").env("GIVEN_BINARY", "x\nbuild-key=y")).exits(1).says(&["not name an executable"]);
    runner.add_program("a $(b) c", RELEASED);
    Ran::of(runner.script("find").env("GIVEN_BINARY", "a $(b) c")).exits(0);
    assert!(runner.output("path").unwrap().ends_with("/a $(b) c"));
}
